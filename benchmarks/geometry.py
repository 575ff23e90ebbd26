"""Depth and envelopes against HiGHS, vertices against Qhull, and gaps against an SVM.

    python -m benchmarks.geometry [rays] [vertices] [gaps]

Times include the fit. HiGHS, Qhull and libsvm have only one thread, and skhull has all.
"""

import sys
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.spatial import ConvexHull
from sklearn.svm import SVC

from skhull import ConvexHullProjector, HullMembership, SimplicialRegressor, hull_gap

from .datasets import load
from .timing import print_table

N_QUERIES, N_PROGRAMMES = 1000, 10
MOST_QHULL_COLUMNS = 7  # With 8 it takes minutes.
PAIRS = [
    ("cifar10_resnet64", 0, 1),
    ("cifar10_resnet64", 3, 5),
    ("mnist", 0, 1),
    ("mnist", 2, 6),
]
MOST_SVM_ITERATIONS = 500_000


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = perf_counter()
    result = work(*arguments)
    return perf_counter() - start, result


def depth(X: np.ndarray, y: np.ndarray, Q: np.ndarray) -> np.ndarray:
    return HullMembership().fit(X).depth(Q)


def envelope(X: np.ndarray, y: np.ndarray, Q: np.ndarray) -> np.ndarray:
    return np.transpose(SimplicialRegressor().fit(X, y).envelope(Q))


def highs_depth(X: np.ndarray, y: np.ndarray, Q: np.ndarray) -> list[float]:
    mean = X.mean(axis=0)
    return [1 - linprog(np.ones(len(X)), A_eq=(X - mean).T, b_eq=q - mean).fun for q in Q]


def highs_envelope(X: np.ndarray, y: np.ndarray, Q: np.ndarray) -> list[list[float]]:
    equations = np.vstack([X.T, np.ones(len(X))])
    return [
        [sign * linprog(sign * y, A_eq=equations, b_eq=np.r_[q, 1]).fun for sign in (1, -1)]
        for q in Q
    ]


def vertices(X: np.ndarray) -> np.ndarray:
    return ConvexHullProjector().fit(X).vertices()


def ray_rows() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    for d in (10, 30):
        X = rng.normal(size=(5000, d))
        y = np.sin(X[:, 0]) + X[:, 1] ** 2 + 0.1 * rng.normal(size=len(X))
        fresh = rng.normal(size=(N_QUERIES, d))
        mixtures = rng.choice(X, (N_QUERIES, 4)).mean(axis=1)  # An envelope's are inside.
        for ours, theirs, Q in [
            (depth, highs_depth, fresh),
            (envelope, highs_envelope, mixtures),
        ]:
            ours(X, y, Q[:10])  # Loads the kernels.
            time, answers = timed(ours, X, y, Q)
            highs_time, expected = timed(theirs, X, y, Q[:N_PROGRAMMES])
            each, highs_each = 1e3 * time / N_QUERIES, 1e3 * highs_time / N_PROGRAMMES
            error = np.abs(answers[:N_PROGRAMMES] - expected).max()
            yield [ours.__name__, d, each, highs_each, highs_each / each, f"{error:.0e}"]


def vertex_rows() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    vertices(rng.normal(size=(5000, 2)))
    for d in (2, 3, 4, 5, 6, 7, 20):
        X = rng.normal(size=(100_000, d))
        time, found = timed(vertices, X)
        qhull: list[object] = [None] * 3
        if d <= MOST_QHULL_COLUMNS:
            qhull_time, hull = timed(ConvexHull, X)
            qhull = [qhull_time, qhull_time / time, set(found) == set(hull.vertices)]
        yield [d, len(found), time, *qhull]


def gap_rows() -> Iterator[list[object]]:
    hull_gap(*np.random.default_rng(0).normal(size=(2, 5000, 64)))
    for name, first, second in PAIRS:
        data = load(name, flat=True)
        A, B = (data.X_train[data.y_train == label][:5000] for label in (first, second))
        time, gap = timed(hull_gap, A, B)
        svm: list[object] = [None] * 3
        if gap.lower_bound > 0:
            model = SVC(kernel="linear", C=1e10, max_iter=MOST_SVM_ITERATIONS)
            svm_time, _ = timed(
                model.fit, np.vstack([A, B]), np.repeat([0, 1], [len(A), len(B)])
            )
            svm = [svm_time, svm_time / time, float(2 / np.linalg.norm(model.coef_))]
        yield [name, f"{first}, {second}", gap.distance, time, *svm]


TABLES = {
    "rays": (["", "Columns", "ms a query", "HiGHS", "Ratio", "Largest difference"], ray_rows),
    "vertices": (["Columns", "Vertices", "Seconds", "Qhull", "Ratio", "Same"], vertex_rows),
    "gaps": (["Data", "Classes", "Gap", "Seconds", "SVC", "Ratio", "Its gap"], gap_rows),
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        header, rows = TABLES[table]
        print_table(header, rows())
