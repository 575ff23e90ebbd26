"""Projection beside its peers and the floor: ``python -m benchmarks.projection``.

skhull is timed with default settings from ``fit`` to the last of all the test queries.
SPAMS and nnls are timed on the first few, without their set-up.
"""

import argparse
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
    yield name, "float32 `Q @ X.T`", None, 1e3 * unit, 1.0, unit / ours, None

    def own(count: int, **options: object) -> peers.Timed:
        start = perf_counter()
        answers = ConvexHullProjector(**options).fit(X).transform(Q[:count])[:, 0]
        return (perf_counter() - start) / count, answers

    for label, run in {
        "SPAMS `decompSimplex`": lambda: peers.spams(X, Q[: 256 if X.size < 1e5 else 16]),
        "SciPy `nnls`": lambda: peers.nnls(X, Q[: 2 if X.size > 1e7 else 8]),
        "`solver='quadprog'`": lambda: own(64, solver="quadprog"),
        "`solver='gradient_projection'`": lambda: own(8, solver="gradient_projection"),
        "`solver='greedy', tol=0.05`": lambda: own(16, solver="greedy", tol=0.05),
        "`tol=0.05`": lambda: own(2000, tol=0.05),
    }.items():
        if (timed := run()) is None:
            yield name, label, None, "timed out", None, None, None
            continue
        time, answers = timed
        error = np.abs(answers - distances[: len(answers)]).max() / distances.max()
        yield name, label, len(answers), 1e3 * time, time / unit, time / ours, f"{error:.0e}"


def draw(rows: list[tuple], path: str) -> None:
    import matplotlib.pyplot as plt

    labels = ["float32 `Q @ X.T`", "**skhull**", "SPAMS `decompSimplex`", "SciPy `nnls`"]
    figure, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
    for label, marker, color in zip(labels, "|osD", ["k", "C3", "C0", "C7"], strict=True):
        timed = [row for row in rows if row[1] == label and row[4] is not None]
        times, names = [row[3] for row in timed], [row[0] for row in timed]
        text = label.replace("`", "").replace("*", "")
        ax.plot(times, names, marker, color=color, markersize=9, label=text)
    ax.set(xscale="log", xlabel="milliseconds a query")
    ax.invert_yaxis()
    ax.grid(axis="y", alpha=0.4)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--chart", help="a picture to write")
    options, rows = parser.parse_args(), []
    X = np.random.default_rng(0).random((5000, 200)) ** np.arange(200)
    ConvexHullProjector().fit(X).transform(1 + X[:9])  # Load the kernels.
    header = ["Rows", "Method", "Queries", "ms a query", "Floors", "Times skhull", "Differs by"]
    measured = (row for name in options.sets for row in measure(name))
    print_table(header, (rows.append(row) or row for row in measured))
    if options.chart:
        draw(rows, options.chart)


if __name__ == "__main__":
    main()
