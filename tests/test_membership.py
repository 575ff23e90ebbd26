import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import SQUARE, TRIANGLE, assert_proved
from scipy.spatial import Delaunay
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from skhull import HullMembership

CROSS = np.vstack([np.eye(40), -np.eye(40)])


def contains(X, Q, **options):
    test = HullMembership(**options).fit(X)
    separation = test.separate(Q)
    if not options:
        assert_proved(separation, X, Q)
    assert_array_equal(test.contains(Q), separation.inside)
    assert_array_equal(test.predict(Q), 2 * separation.inside - 1)
    return separation.inside.tolist()


@pytest.mark.parametrize(
    ("X", "Q", "expected"),
    [
        (CROSS, [[0.02] * 40, [0.1] * 40], [True, False]),
        (np.c_[2 * SQUARE, [7] * 4], [[1, 1, 7], [1, 1, 10], [1, 1, 7 + 1e-12]], [1, 0, 0]),
        ([[3000], [3010]], [[3010.9]], [False]),
        (SQUARE, [*SQUARE, [1, 1]], [True] * 5),
        (SQUARE * [8.5e17, 0.5], [[8e17, 1.001], [8e17, 0.999]], [False, True]),
        ([[0, 0], [1, 0]], [[0.5, 1e-200], [0.5, 0]], [False, True]),
        ([[5, 5]], [[5, 5], [5, 6]], [True, False]),
        (TRIANGLE, [[1e200, -1e200]], [False]),
        *[(TRIANGLE * u, [[3 * u] * 2], [False]) for u in (1e-20, 1e-10, 1e-4, 1e5, 1e290)],
    ],
)
def test_known_answers(X, Q, expected):
    assert contains(X, Q) == expected


@pytest.mark.parametrize("d", [2, 3, 5])
def test_agrees_with_qhull_in_any_units(d, rng):
    X, Q = rng.normal(size=(300, d)), 1.3 * rng.normal(size=(400, d))
    expected = (Delaunay(X).find_simplex(Q) >= 0).tolist()
    units = 10.0 ** rng.integers(-40, 40, d)
    assert contains(X, Q) == contains((X + 50) * units, (Q + 50) * units) == expected


@pytest.mark.parametrize("outlier", [1e9, 1e14, 1e30])
def test_an_outlier_hides_nothing(outlier, rng):
    X = rng.dirichlet(np.ones(4), 200)[:, :3]
    X = np.vstack([X, np.eye(3), [0, 0, 0], [-outlier] * 3])
    Q = rng.dirichlet(np.ones(3), 40) * np.c_[[0.9999, 1.0001] * 20]
    assert contains(X, Q) == [True, False] * 20


def test_many_outliers_hide_nothing(rng):
    X = np.vstack([np.eye(8), np.zeros(8), rng.dirichlet(np.ones(9), 17_000)[:, :8]])
    X[-1300:] *= -1e12  # More than fill the sketch, so every search starts far away.
    Q = rng.dirichlet(np.ones(8), 40) * np.c_[[0.9999, 1.0001] * 20]
    assert contains(X, Q) == [True, False] * 20


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 100])
def test_rows_and_mixtures_are_inside_in_their_own_dtype(dtype, offset, rng):
    X = (rng.normal(size=(50, 80)) + offset).astype(dtype)
    mixtures = rng.dirichlet(np.full(50, 0.1), 30).astype(np.float64) @ X
    assert all(contains(X, np.vstack([X, mixtures.astype(dtype)])))
    assert not any(contains(X, (rng.normal(size=(5, 80)) + offset).astype(dtype)))


def test_float32_arithmetic_stays_inside(rng):
    X = softmax(5 * rng.normal(size=(500, 30)).astype(np.float32), axis=1)
    weights = softmax(9 * rng.normal(size=(100, 500)).astype(np.float32), axis=1)
    assert HullMembership().fit(X).contains(weights @ X).all()


def test_the_offset_is_in_mid_gap(rng):
    X, Q = rng.normal(size=(3000, 20)), rng.normal(size=(50, 20))
    proof = HullMembership().fit(X).separate(Q)
    out = ~proof.inside
    normals = proof.normals[out]
    middles = ((X @ normals.T).max(axis=0) + (Q[out] * normals).sum(axis=1)) / 2
    assert out.sum() > 30
    assert_allclose(proof.offsets[out], middles, rtol=1e-10)
    assert_allclose(np.linalg.norm(normals, axis=1), 1)


def test_tol_widens_the_hull():
    Q = [[2.01, 2.01], [-0.01, 1], [3, 3]]
    assert contains(TRIANGLE, Q) == [False] * 3
    assert contains(TRIANGLE, Q, tol=0.01) == [True, True, False]


def test_undecided_queries_warn_and_are_not_called_outside(rng):
    X = rng.normal(size=(400, 10))
    with pytest.warns(ConvergenceWarning, match="without a proof"):
        proof = HullMembership(max_steps=2).fit(X).separate([np.zeros(10), np.full(10, 9)])
    assert proof.inside.tolist() == [True, False]
    assert proof.converged.tolist() == [False, True]
