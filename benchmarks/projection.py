"""Projection beside its peers and the floor: ``python -m benchmarks.projection [set ...]``.

skhull is timed with default settings from ``fit`` to the last of all the test queries.
The peers are timed on the first few, without any set-up.
"""

import sys
from collections.abc import Iterator
from time import perf_counter

import numpy as np

from skhull import ConvexHullProjector

from . import datasets, peers
from .timing import floor, print_table, seconds

SETS = ["mnist", "cifar10", "cifar10_resnet64", "2000x8", "20000x512", "200000x10"]


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows and 10,000 queries of a data set, or Gaussian ones for ``"NxD"``."""
    if not name[0].isdigit():
        split = datasets.load(name, flat=True)
        return split.X_train, split.X_test
    n, d = map(int, name.split("x"))
    rng = np.random.default_rng(1)
    return rng.normal(size=(n, d)), rng.normal(size=(10_000, d))


def measure(name: str) -> Iterator[tuple]:
    X, Q = load(name)
    projector, results = ConvexHullProjector(), []
    ours = seconds(lambda: results.append(projector.fit(X).transform(Q)[:, 0])) / len(Q)
    unit, distances = floor(X, Q), results[-1]
    yield name, "**skhull**", len(Q), 1e3 * ours, ours / unit, 1.0, None
    yield "", "float32 `Q @ X.T`", None, 1e3 * unit, 1.0, unit / ours, None

    def own(count: int, **options: object) -> peers.Timed:
        start = perf_counter()
        answers = ConvexHullProjector(**options).fit(X).transform(Q[:count])[:, 0]
        return (perf_counter() - start) / count, answers

    for label, run in {
        "SPAMS `decompSimplex`": lambda: peers.spams(X, Q[: 256 if X.size < 1e5 else 16]),
        "SciPy `nnls`": lambda: peers.nnls(X, Q[: 2 if X.size > 1e7 else 8]),
        "`solver='quadprog'`": lambda: own(128, solver="quadprog"),
        "`solver='gradient_projection'`": lambda: own(16, solver="gradient_projection"),
        "`solver='greedy', tol=0.05`": lambda: own(64, solver="greedy", tol=0.05),
        "`tol=0.05`": lambda: own(len(Q) // 2, tol=0.05),
    }.items():
        if (timed := run()) is None:
            yield "", label, None, "timed out", None, None, None
            continue
        time, answers = timed
        error = np.abs(answers - distances[: len(answers)]).max() / distances.max()
        yield "", label, len(answers), 1e3 * time, time / unit, time / ours, f"{error:.0e}"


def main(names: list[str]) -> None:
    ConvexHullProjector().fit(np.eye(200)).transform(np.ones((9, 200)))  # Load the kernels.
    header = ["Rows", "Method", "Queries", "ms a query", "Floors", "Times skhull", "Differs by"]
    print_table(header, (row for name in names for row in measure(name)))


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
