"""Answers and checks that share no code with skhull."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import linprog, nnls

TRIANGLE = np.array([[0.0, 0], [4, 0], [0, 4]])
SQUARE = np.array([[0.0, 0], [2, 0], [0, 2], [2, 2]])


def spread(X):
    X = np.asarray(X, float)
    return np.linalg.norm(X - X.mean(axis=0), axis=1).max()


def nnls_distances(X, Q):
    """Least squares on the cone over the rows; normalising its answer gives the projection."""
    distances = []
    for q in np.asarray(Q, float):
        edges = np.asarray(X, float) - q
        system = np.vstack([edges.T, np.full(len(X), spread(X) or 1)])
        weights = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(X))[0]
        distances.append(np.linalg.norm(weights @ edges) / weights.sum())
    return np.array(distances)


def highs_weights(X, point):
    """The convex weights that give a point with the least Σ αᵢ |xᵢ - point|²."""
    edges = X - point
    equations = np.vstack([edges.T, np.ones(len(X))])
    result = linprog((edges**2).sum(axis=1), A_eq=equations, b_eq=np.eye(len(equations))[-1])
    assert result.success
    return result.x


def assert_convex(weights, X):
    """Weights are convex, on at most d + 1 distinct rows."""
    assert weights.data.min(initial=1) > 0
    assert_allclose(weights.sum(axis=1), 1, rtol=1e-13)
    for support in np.split(weights.indices, weights.indptr[1:-1]):
        if len(support) > X.shape[1] + 1:
            assert len(np.unique(X[support] + 0.0, axis=0)) <= X.shape[1] + 1


def with_dense_parts(result):
    """Give a result for sparse rows in the form that dense rows would have given."""
    if hasattr(result, "points"):
        return replace(
            result, points=result.points.toarray(), residuals=result.residuals.toarray()
        )
    assert result.normals[np.flatnonzero(result.inside)].nnz == 0
    return replace(
        result, normals=np.where(result.inside[:, None], np.nan, result.normals.toarray())
    )


def assert_certified(result, X, Q):
    """Recompute both halves of the proof of a converged projection."""
    X, Q = np.asarray(X, float), np.asarray(Q, float)
    slack = 1e-9 * result.distances + 1e-11 * spread(X)
    stored = 8 * np.finfo(float).eps * np.abs(X).max() * np.sqrt(X.shape[1])
    assert result.converged.all()
    assert_convex(result.weights, X)

    residuals = (Q - X[0]) - result.weights @ (X - X[0])
    assert np.all(np.abs(np.linalg.norm(residuals, axis=1) - result.distances) <= slack)
    assert np.all(np.linalg.norm(residuals - result.residuals, axis=1) <= slack)
    assert np.all(np.linalg.norm(Q - residuals - result.points, axis=1) <= slack + stored)
    assert np.all(result.lower_bounds <= result.distances)
    assert np.all(result.lower_bounds >= result.distances - slack)
    for i in np.flatnonzero(result.distances):
        normal = result.residuals[i] / np.linalg.norm(result.residuals[i])
        assert ((Q[i] - X) @ normal).min() >= result.distances[i] - slack[i]


def assert_solves(case, result):
    """Compare with the known distances of a hard case."""
    slack = 1e-9 * case.distances + 1e-11 * spread(case.X)
    assert np.all(np.abs(result.distances - case.distances) <= slack)
    assert np.all(result.distances[case.distances == 0] == 0)
    assert np.all(result.lower_bounds <= case.distances + slack / 1000)
    assert_certified(result, case.X, case.Q)


def assert_proved(separation, X, Q):
    """Check each verdict of a membership test as a user would."""
    eps = np.finfo(dtype if (dtype := np.asarray(Q).dtype).kind == "f" else float).eps
    X, Q, inside = np.asarray(X, float), np.asarray(Q, float), separation.inside
    assert separation.converged.all()
    for i in np.flatnonzero(~inside):
        normal = separation.normals[i]
        assert (X @ normal).max() <= separation.offsets[i] < Q[i] @ normal
    assert np.isnan(separation.normals[inside]).all()
    assert separation.weights[np.flatnonzero(~inside)].nnz == 0

    weights, Q = separation.weights[np.flatnonzero(inside)], Q[inside]
    assert_convex(weights, X)
    # A column's scale is its range, less any sentinels, which here are all beyond 1e11.
    medians = np.median(X, axis=0)
    deviations = np.abs(X - medians)
    is_fill = (deviations > 1e11) & (np.median(deviations, axis=0) > 0.01)
    is_fill &= np.median(deviations, axis=0) < 100
    scales = np.where(is_fill, 0, deviations).max(axis=0)
    sizes = np.abs(Q) + np.abs(medians) + 4 * scales
    allowed = 1e-8 * scales + 2e-11 * np.abs(Q - medians) + (4 * eps + 1e-14) * sizes
    misses = [weights[[i]] @ (X - q) for i, q in enumerate(Q)]
    assert np.all(np.abs(np.reshape(misses, Q.shape)) <= allowed)
