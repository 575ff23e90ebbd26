"""The solver on a Gram matrix, judged by its optimality conditions in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhull._engine.active_set import quadratic
from skhull._engine.runtime.interrupts import Interrupted, new_flag
from skhull._engine.runtime.jit import kernel
from skhull._engine.runtime.lapack import cholesky


@kernel
def _minimise(gram, linear, support, weights, size, max_steps, factor, work, flag):
    return quadratic.minimise(
        gram, linear, support, weights, size, max_steps, factor, work, flag
    )


@kernel
def _cholesky(matrix, size):
    return cholesky(matrix, size)


def minimise(X, linear, start=(), max_steps=10_000, capacity=None, flag=None):
    """Solve in the corner of a buffer of NaN. Give dense weights, and whether it finished."""
    (n, d), size = X.shape, len(start)
    gram = np.full((n + 3, n + 5), np.nan)
    gram[:n, :n] = X @ X.T
    support, weights = np.zeros(n, np.intp), np.ones(n)
    support[:size] = start
    scratch = quadratic.new_scratch(n, capacity or min(n, d + 2))
    flag = new_flag() if flag is None else flag
    size, is_solved = _minimise(gram, linear, support, weights, size, max_steps, *scratch, flag)
    assert len(set(support[:size])) == size
    assert weights[:size].min() > 0
    assert weights[:size].sum() == pytest.approx(1, abs=1e-11)
    return np.bincount(support[:size], weights[:size], n), is_solved


def duality_gap(X, linear, weights):
    descents = linear - X @ (weights @ X)
    used = weights > 0
    return (descents.max() - weights[used] @ descents[used]) / (X**2).sum(axis=1).mean()


def rows(kind, n, d, rng):
    X = rng.normal(size=(n, d))
    return {
        "gaussian": X,
        "collinear": X.cumsum(axis=1).cumsum(axis=1),
        "copies": X[rng.integers(n // 2, size=n)],
        "lattice": np.sign(X),
        "tiny": X * 1e-80,
    }[kind]


@pytest.mark.parametrize("kind", ["gaussian", "collinear", "copies", "lattice", "tiny"])
@pytest.mark.parametrize("shape", [(2, 1), (4, 50), (60, 3), (40, 50), (200, 60), (300, 200)])
@pytest.mark.parametrize("locality", [0, 0.1])
def test_optimal_from_any_start(kind, shape, locality):
    rng = np.random.default_rng(0)
    X, n = rows(kind, *shape, rng), shape[0]
    for noise in (0, 0.01, 0.1, 1):
        q = rng.dirichlet(np.ones(n)) @ X + noise * X.std() * rng.normal(size=shape[1])
        linear = (X @ q - locality * (X**2).sum(axis=1) / 2) / (1 - locality)
        for start in ((), rng.permutation(n)[: n // 2], np.arange(n)):
            weights, is_solved = minimise(X, linear, start)
            assert duality_gap(X, linear, weights) < 1e-11
            assert is_solved or kind != "gaussian"


def test_a_large_support_takes_few_steps_and_has_its_closed_form():
    q = np.random.default_rng(0).normal(size=400) / 200
    weights, is_solved = minimise(np.eye(400), q, max_steps=40)
    level = ((np.sort(q)[::-1].cumsum() - 1) / np.arange(1, 401)).max()
    assert is_solved
    assert np.count_nonzero(weights) > 200
    assert_allclose(weights, np.maximum(q - level, 0), atol=1e-13)


def test_barred_rows_stay_out():
    X = np.random.default_rng(0).normal(size=(150, 200))
    linear, allowed = X @ X.mean(axis=0), np.arange(150) % 3 > 0
    weights, _ = minimise(X, np.where(allowed, linear, -np.inf))
    assert not weights[~allowed].any()
    assert duality_gap(X[allowed], linear[allowed], weights[allowed]) < 1e-13


@pytest.mark.parametrize("limit", [{"max_steps": 3}, {"capacity": 5}, {"capacity": 50}])
def test_it_says_when_it_gave_up(limit):
    assert not minimise(np.eye(100), np.zeros(100), **limit)[1]


def test_it_can_be_interrupted():
    with pytest.raises(Interrupted):
        minimise(np.eye(3), np.zeros(3), flag=new_flag() + 1)


def test_cholesky_keeps_the_rows_before_a_failure():
    X = np.random.default_rng(0).normal(size=(300, 400))
    gram = X @ X.T
    expected = np.linalg.cholesky(gram)
    gram[250, 250] = 0
    assert _cholesky(gram.copy(), 250) == 250
    assert _cholesky(gram, 290) == 250
    assert_allclose(np.tril(gram)[:250], expected[:250], atol=1e-11)
