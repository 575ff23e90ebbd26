"""Data as it comes out of other software. Each family draws n rows from a generator."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.preprocessing import PolynomialFeatures, StandardScaler


def flagged(rng, n):
    x = rng.normal(size=n)
    return np.c_[x, x + 0.05 * rng.normal(size=n), rng.random((n, 3)) < 0.03]


def round_trip(X):
    pca = PCA(svd_solver="full").fit(X)
    return pca.inverse_transform(pca.transform(X))


def noisy_zeros(rng, n):
    return round_trip(flagged(rng, n))


def noisy_zeros_float32(rng, n):
    return round_trip(flagged(rng, n).astype(np.float32))


def noisy_zeros_in_odd_units(rng, n):
    return noisy_zeros(rng, n) * 10.0 ** rng.integers(-20, 20, 5)


def scaled_one_hot(rng, n):
    one_hot = [np.eye(k)[rng.choice(k, n, p=rng.dirichlet(np.ones(k)))] for k in (2, 3, 4)]
    return round_trip(StandardScaler().fit_transform(np.c_[rng.normal(size=n), *one_hot]))


def fill_values(rng, n):
    X = rng.normal(size=(n, 6))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    fill = rng.choice([-9999, 1e12, 1e20, 9.96921e36])
    X[:, 2:][rng.random((n, 4)) < rng.choice([0.003, 0.03, 0.2])] = fill
    return X


def fill_rows(rng, n):
    X = rng.normal(size=(n, 4))
    X[rng.random(n) < 0.02] = rng.choice([-999, 1e20])
    return X


def clipped_infinities(rng, n):
    X = rng.normal(size=(n, 4)).astype(np.float32)
    X[rng.choice(n, 4, replace=False), [2, 3, 3, 3]] = np.inf, np.inf, -np.inf, np.inf
    return np.nan_to_num(X)


def probabilities(rng, n):
    return softmax(rng.choice([3, 10, 100]) * rng.normal(size=(n, 6)), axis=1)


def probabilities_float32(rng, n):
    return softmax(10 * rng.normal(size=(n, 6)).astype(np.float32), axis=1)


def probabilities_float16(rng, n):
    return softmax(5 * rng.normal(size=(n, 6)), axis=1).astype(np.float16)


def p_values(rng, n):
    return 10 ** -rng.exponential(rng.choice([3, 100]), (n, 3)).clip(0, 300)


def unit_vectors(rng, n):
    X = rng.normal(size=(n, rng.choice([3, 8, 30]))).astype(np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def counts_and_flags(rng, n):
    counts = rng.poisson([0.05, 1, 30], (n, 3))
    return np.c_[counts, rng.random((n, 4)) < [0.5, 0.5, 0.1, 0.01]].astype(float)


def wide_flags(rng, n):
    return (rng.random((n, 40)) < 0.1).astype(np.uint8)


def polynomial_features(rng, n):
    n_inputs, degree = [(1, 6), (2, 3), (3, 2)][rng.integers(3)]
    return PolynomialFeatures(degree).fit_transform(rng.uniform(0, 10, (n, n_inputs)))


def near_copies(rng, n):
    X = rng.choice(rng.normal(size=(n // 10, rng.choice([4, 28]))), n)
    return X * (1 + 10 ** rng.uniform(-17, -6, (n, 1)) * rng.normal(size=X.shape))


def far_clusters(rng, n):
    centres = 10 ** rng.uniform(4, 11) * rng.normal(size=(3, 4))
    return rng.choice(centres, n, p=[0.6, 0.35, 0.05]) + rng.normal(size=(n, 4))


def heavy_tails(rng, n):
    return np.c_[rng.standard_cauchy((n, 2)) ** 3, rng.lognormal(0, 8, (n, 3))]


def map_coordinates(rng, n):
    return (rng.normal(size=(n, 3)) * [30, 30, 1] + [5e5, 6e6, 0]).astype(np.float32)


FAMILIES = {
    family.__name__: family
    for family in (
        *(noisy_zeros, noisy_zeros_float32, noisy_zeros_in_odd_units, scaled_one_hot),
        *(fill_values, fill_rows, clipped_infinities),
        *(probabilities, probabilities_float32, probabilities_float16, p_values),
        *(unit_vectors, counts_and_flags, wide_flags, polynomial_features),
        *(near_copies, far_clusters, heavy_tails, map_coordinates),
    )
}
N_EACH = 5


class Case(NamedTuple):
    """The queries are, five of each: rows of X, midpoints, means of 40 rows, new rows, and
    new rows with their columns shuffled."""

    X: np.ndarray
    Q: np.ndarray
    labels: np.ndarray
    targets: np.ndarray


def draw(family, seed):
    rng = np.random.default_rng([seed, *family.encode()])
    n = int(rng.choice([150, 600]))
    X, new = np.split(FAMILIES[family](rng, n + 2 * N_EACH), [n])
    means = [rng.choice(X, (k, N_EACH)).mean(axis=0, dtype=float) for k in (2, 40)]
    shuffled = rng.permuted(new[N_EACH:], axis=0)
    dtype = X.dtype if X.dtype.kind == "f" else float
    Q = np.vstack([X[:N_EACH], *means, new[:N_EACH], shuffled]).astype(dtype)
    return Case(X, Q, rng.integers(3, size=n), rng.normal(size=n))
