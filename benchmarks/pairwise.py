"""``pairwise_summary`` against the float32 products that it needs.

Run as ``python -m benchmarks.pairwise``. Times are in seconds. Each pair of rows is
needed once, so the products are half of ``X @ X.T``.
"""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from skhull import pairwise_summary

from .datasets import load
from .timing import floor, print_table


def data_sets() -> Iterator[tuple[str, np.ndarray]]:
    yield "CIFAR-10", load("cifar10", flat=True).X_train
    yield "MNIST", load("mnist", flat=True).X_train
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 256))
    yield "Gaussian", X
    yield "Gaussian + 1e12", X + 1e12
    yield "Gaussian, one row times 1e30", np.vstack([X[1:], 1e30 * X[0]])
    yield "Gaussian, every row twice", np.repeat(X[:10_000], 2, axis=0)
    yield "Two clusters 1e4 apart", X + 1e4 * rng.integers(2, size=(len(X), 1))
    yield "One-hot, 8 x 32", np.eye(32)[rng.integers(32, size=(len(X), 8))].reshape(X.shape)


def rows() -> Iterator[list[object]]:
    for name, X in data_sets():
        pairwise_summary(X[:5000])  # compiles
        start = perf_counter()
        summary = pairwise_summary(X)
        ours = perf_counter() - start
        products = floor(X, X) * len(X) / 2
        figures = summary.diameter, summary.mean_distance, summary.min_distance
        yield [
            name,
            *X.shape,
            *(f"{f:,.6g}" for f in figures),
            ours,
            products,
            ours / products,
        ]


if __name__ == "__main__":
    figures = ["Diameter", "Mean", "Closest"]
    print_table(["Data", "Rows", "Features", *figures, "Time", "Products", "Ratio"], rows())
