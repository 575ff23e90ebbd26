"""Looking for cliffs, on unusual shapes: ``python -m benchmarks.shapes [name ...]``.

Each is timed with its fit, then with ten times the rows, and ten times the queries.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np

from skhull import ConvexHullProjector, HullDistanceClassifier
from tests.hard_cases import cases

from .timing import floor, print_table, seconds

rng = np.random.default_rng(1)


def gaussian(d: int, shrink: float = 1) -> Callable:
    return lambda n, m: (rng.normal(size=(n, d)), shrink * rng.normal(size=(m, d)))


def mixed(draw: Callable) -> Callable:
    """Query some rows at the means of 2 to 30 of them, on the hull's faces or within it."""

    def make(n: int, m: int) -> tuple[np.ndarray, np.ndarray]:
        X = draw(n)  # The smaller timings fit only its first tenth.
        counts = rng.integers(2, 31, size=m)
        return X, np.array([rng.choice(X[: n // 10], k).mean(axis=0) for k in counts])

    return make


powers = mixed(lambda n: rng.random((n, 1)) ** np.arange(1, 13))
twin_of_powers = mixed(lambda n: rng.normal(size=(n, 12)))


def one_hot(n: int, m: int) -> list[np.ndarray]:
    X = np.hstack([np.eye(k)[rng.integers(k, size=n + m)] for k in (2, 3, 5, 10, 20, 40)])
    return np.split(X, [n])


def embeddings(n: int, m: int) -> list[np.ndarray]:
    """Imitate text embeddings: unit vectors around 200 topics, with a decaying spectrum."""
    X = rng.normal(size=(200, 384))[rng.integers(200, size=n + m)]
    X = (X + rng.normal(size=X.shape)) / np.sqrt(10 + np.arange(384))
    return np.split((X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), [n])


def distances(X: np.ndarray, Q: np.ndarray) -> object:
    return ConvexHullProjector().fit(X).transform(Q)


def projections(X: np.ndarray, Q: np.ndarray) -> object:
    return ConvexHullProjector().fit(X).project(Q)


def many_classes(X: np.ndarray, Q: np.ndarray) -> object:
    means, y = (
        np.random.default_rng(0).normal(size=(1000, X.shape[1])),
        np.arange(len(X)) % 1000,
    )
    return HullDistanceClassifier().fit(X + means[y], y).predict(Q + means[y[: len(Q)]])


SHAPES = {
    "large supports": (distances, gaussian(1000, 0.1), 3000, 50),
    "deep inside": (distances, gaussian(100, 0.05), 10_000, 200),
    "deep inside, weights": (projections, gaussian(100, 0.05), 10_000, 50),
    "powers, weights": (projections, powers, 17_000, 30),
    "Gaussian twin": (projections, twin_of_powers, 17_000, 30),
    "1,000 classes": (many_classes, gaussian(64), 20_000, 200),
    "one-hot": (distances, one_hot, 10_000, 300),
    "one-hot, weights": (projections, one_hot, 10_000, 100),
    "embeddings": (distances, embeddings, 20_000, 500),
    "wide": (distances, gaussian(20_000), 100, 50),
    "tall": (distances, gaussian(5), 1_000_000, 10_000),
}


def measure(name: str) -> tuple:
    work, make, n, m = SHAPES[name]
    X, Q = make(10 * n, 10 * m)
    base, rows, queries = (
        seconds(lambda i=i, j=j: work(X[:i], Q[:j]), budget=2)
        for i, j in [(n, m), (10 * n, m), (n, 10 * m)]
    )
    size, floors = f"{n:,} x {X.shape[1]:,}", queries / len(Q) / floor(X[:n], Q)
    return name, size, len(Q), 1e3 * queries / len(Q), floors, rows / base, queries / base


def hard_cases() -> Iterator[tuple]:
    """Grow each family by midpoints of its rows, which leave its hull as it is."""
    for case in cases(0):
        X, Q = case.X.astype(np.float64), np.tile(case.Q, (10, 1))
        grown = np.vstack([X, rng.choice(X, (2, 9 * len(X))).mean(axis=0)])
        base, rows, queries = (
            seconds(lambda A=A, B=B: projections(A, B), budget=1)
            for A, B in [(X, Q), (grown, Q), (X, np.tile(Q, (10, 1)))]
        )
        size, time = f"{len(X):,} x {X.shape[1]:,}", queries / len(Q) / 10
        yield case.name, size, 10 * len(Q), 1e3 * time, None, rows / base, queries / base


def main(names: list[str]) -> None:
    for count in (9, 200):  # Load the kernels.
        projections(*gaussian(2)(2000, count))
    rows = (
        row for name in names for row in (hard_cases() if name == "hard" else [measure(name)])
    )
    header = ["Shape", "Rows", "Queries", "ms a query", "Floors", "10 x rows", "10 x queries"]
    print_table(header, rows)


if __name__ == "__main__":
    main(sys.argv[1:] or [*SHAPES, "hard"])
