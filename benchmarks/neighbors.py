"""The neighbour scheme against scikit-learn, and the Hilbert kernel against its product.

Run as ``python -m benchmarks.neighbors``. Times are fit plus predict, in seconds.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsRegressor

from skhull import HilbertKernelRegressor, InterpolatingNeighborsRegressor

from .datasets import load
from .timing import print_table, seconds

Problem = tuple[str, np.ndarray, np.ndarray]


def gaussian(n: int, m: int, d: int) -> Problem:
    rng = np.random.default_rng(0)
    return "Gaussian", rng.normal(size=(n, d)), rng.normal(size=(m, d))


def binary(n: int, m: int, d: int) -> Problem:
    """Nearly every query has a tie for its last neighbour."""
    _, X, Q = gaussian(n, m, d)
    return "Binary", (X > 0).astype(float), (Q > 0).astype(float)


def mnist(m: int) -> Problem:
    split = load("mnist", flat=True)
    return "MNIST", split.X_train, split.X_test[:m]


def fit_and_predict(model: BaseEstimator, X: np.ndarray, Q: np.ndarray) -> float:
    y = np.random.default_rng(0).normal(size=len(X))
    model.fit(X[:100], y[:100]).predict(Q[:10])  # compiles
    return seconds(lambda: model.fit(X, y).predict(Q), budget=3)


def product(X: np.ndarray, Q: np.ndarray) -> float:
    """Give the seconds of ``Q @ X.T`` in float64, which a power as high as d needs."""
    X, block = X.astype(float), Q[:500].astype(float)
    out = np.zeros((len(block), len(X)))
    return seconds(lambda: np.matmul(block, X.T, out=out)) * len(Q) / len(block)


def neighbor_rows() -> Iterator[list[object]]:
    for name, X, Q in [
        gaussian(100_000, 100_000, 2),
        gaussian(50_000, 5_000, 8),
        gaussian(50_000, 5_000, 64),
        binary(50_000, 5_000, 64),
        mnist(5_000),
    ]:
        ours = fit_and_predict(InterpolatingNeighborsRegressor(), X, Q)
        rival = KNeighborsRegressor(10, weights="distance")
        theirs = fit_and_predict(rival, X.astype(float), Q.astype(float))
        yield [name, *X.shape, len(Q), ours, theirs, ours / theirs]


def hilbert_rows() -> Iterator[list[object]]:
    for name, X, Q in [
        gaussian(20_000, 5_000, 8),
        gaussian(20_000, 5_000, 64),
        mnist(2_000),
    ]:
        ours, floor = fit_and_predict(HilbertKernelRegressor(), X, Q), product(X, Q)
        yield [name, *X.shape, len(Q), ours, floor, ours / floor]


if __name__ == "__main__":
    sizes = ["Data", "Rows", "Features", "Queries"]
    print_table([*sizes, "Neighbours", "KNeighborsRegressor", "Ratio"], neighbor_rows())
    print_table([*sizes, "Hilbert kernel", "float64 product", "Ratio"], hilbert_rows())
