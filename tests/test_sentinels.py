"""No value in one column, however extreme, decides an answer in the others.

``SKHULL_SEEDS=50`` runs the property with that many seeds in place of one.
"""

import os
import warnings
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from hard_cases import cases
from numpy.testing import assert_allclose, assert_array_equal
from oracles import TRIANGLE, nnls_distances, spread
from routes import ROUTES, staying_sparse, taking
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits
from sklearn.exceptions import ConvergenceWarning

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullMembership,
    SimplicialRegressor,
    hull_gap,
)

SEEDS = range(int(os.environ.get("SKHULL_SEEDS", 1)))
KINDS = ["constant", "rare", "binary", "busy"]
WAYS = [*ROUTES, "sparse"]


class Planted(NamedTuple):
    X: np.ndarray
    Q: np.ndarray
    distances: np.ndarray
    other_class: np.ndarray
    other_distances: np.ndarray


def plant(case, kind, rng):
    """Give a hard case one more column, with a few extreme values and known distances.

    The case's rows have 0 in that column, and only copies of them have more. So the hull's
    slice at 0 is the old hull, and the rest of it is no nearer to a query at or below 0.
    """
    X, Q, distances = case.X.astype(float), case.Q.astype(float), case.distances
    n_copies = {"constant": 0, "rare": 3, "binary": len(X), "busy": 4 * len(X)}[kind]
    values = np.ones(n_copies) if kind == "binary" else 1 + 3 * rng.random(n_copies)
    rows = np.vstack([np.c_[X, 0 * X[:, 0]], np.c_[rng.choice(X, n_copies), values]])
    extremes = 10 ** rng.uniform(9, 37, rng.integers(2, 5))
    is_double = case.X.dtype == np.float64
    extremes *= max(spread(X), *distances, 1) if is_double else 1
    signs, levels = rng.choice(["above", "below", "both"]), [0]
    if signs == "both":  # The row nearest a query is left only as a mixture of extreme rows.
        nearest = X[np.linalg.norm(X - Q[-1], axis=1).argmin()]
        rows = rows[(rows != np.r_[nearest, 0]).any(axis=1)]
        hosts, extremes[0] = np.tile(nearest, (len(extremes), 1)), -extremes[0]
    else:  # Queries host them. That tempts a solver, but brings the hull only 1e-9 nearer.
        hosts = rng.choice(Q[np.argsort(distances)[:3]], rng.integers(1, len(extremes) + 1))
        extremes = extremes[: len(hosts)] * (1 if signs == "above" else -1)
        levels += [-1, -2.5] * (signs == "above")
    rows = rng.permutation(np.vstack([rows, np.c_[hosts, extremes]]))

    levels = np.resize(levels, len(Q))
    parts = rows, np.c_[Q, levels], np.c_[X, np.full(len(X), -3)]
    mirror = np.r_[np.ones(X.shape[1]), rng.choice([-1, 1])]
    rows, Q, other = ((part * mirror).astype("f8" if is_double else "f4") for part in parts)
    return Planted(rows, Q, np.hypot(distances, levels), other, np.hypot(distances, levels + 3))


def check_planted(case, kind, way, rng):
    X, Q, distances, other, other_distances = plant(case, kind, rng)
    slack = 1e-8 * distances + 2e-9 * (spread(case.X) or 1)
    stored = sparse.csr_array if way == "sparse" else np.asarray
    both, labels = np.vstack([other, X]), np.repeat([0, 1], [len(other), len(X)])
    with staying_sparse() if way == "sparse" else taking(way):
        projector, membership = ConvexHullProjector().fit(stored(X)), HullMembership()
        classifier = HullDistanceClassifier().fit(stored(both), labels)
        membership.fit(stored(X))
        for which in (np.arange(len(Q)), rng.integers(len(Q), size=1)):
            queries, expected = stored(Q[which]), distances[which]
            result = projector.project(queries)
            for found in (result.distances, projector.transform(queries)[:, 0]):
                assert np.all(np.abs(found - expected) <= slack[which])
                assert_array_equal(found == 0, expected == 0)
            assert np.all(np.abs(result.lower_bounds - expected) <= slack[which])
            assert_rebuilt(result, X, Q[which])

            is_clear = (expected == 0) | (expected > 1e-6 * min(spread(case.X) or 1, 1e5))
            assert_array_equal(membership.contains(queries)[is_clear], expected[is_clear] == 0)
            lead = other_distances[which] - expected
            is_clear = np.abs(lead) > 1e-5 * expected
            is_clear &= len(both) > 5  # Or nearly all rows are extreme, and so are usual.
            assert_array_equal(classifier.predict(queries)[is_clear], lead[is_clear] > 0)


def assert_rebuilt(result, X, Q):
    """Where the distance is 0, the weights give each column to within its own rounding."""
    X = X.astype(float)
    for i in np.flatnonzero(result.distances == 0):
        weights, edges = result.weights[[i]], X - Q[i]
        typical = np.minimum(np.abs(edges), np.r_[np.full(X.shape[1] - 1, np.inf), 4]).max(0)
        sizes = weights @ np.abs(edges) + typical
        assert np.all(np.abs(weights @ edges) <= 1e-11 * sizes)


@pytest.mark.parametrize(("seed", "kind"), list(product(SEEDS, KINDS)))
def test_extreme_values_planted_in_each_hard_family(seed, kind):
    """Each family takes another route for each kind and seed."""
    for number, case in enumerate(cases(seed)):
        if case.X.size > 50_000 and kind != KINDS[(seed + number) % 4]:
            continue  # The large families are slow, and take turns.
        rng = np.random.default_rng([number, KINDS.index(kind), seed])
        way = WAYS[(number + 3 * KINDS.index(kind) + seed) % len(WAYS)]
        try:
            check_planted(case, kind, way, rng)
        except Exception as error:
            error.add_note(f"In {case.name}, by the route {way!r}.")
            raise


@pytest.mark.parametrize("seed", SEEDS)
def test_extreme_values_in_several_columns_give_true_bounds(seed):
    """A few queries may stay open, if one of those columns has both signs."""
    rng, converged = np.random.default_rng(seed), []
    for _ in range(20):
        Q, X = np.split(rng.permutation(load_diabetes().data), [30])
        places = rng.choice(len(X), 5, replace=False), rng.integers(X.shape[1], size=5)
        X[places] = rng.choice([-1, 1], 5) * 10 ** rng.uniform(9, 37, 5)
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = ConvexHullProjector().fit(X).project(Q)
        assert bool(caught) != result.converged.all()
        converged.extend(result.converged)
        for i, weights in enumerate(result.weights.toarray()):
            edges, bound, normal = Q[i] - X, result.lower_bounds[i], result.residuals[i]
            rounding = 2e-12 * (weights @ np.abs(edges) + 1)
            miss = np.maximum(np.abs(weights @ edges) - rounding, 0)
            assert np.linalg.norm(miss) <= result.distances[i] * (1 + 1e-9)
            if bound:
                assert (edges @ normal).min() >= bound * np.linalg.norm(normal) * (1 - 1e-9)
        assert_allclose(
            *np.c_[result.distances, result.lower_bounds][result.converged].T, atol=1e-9
        )
    assert np.mean(converged) > 0.95


@pytest.fixture(scope="module")
def digits():
    return load_digits(return_X_y=True)


@pytest.mark.parametrize("value", [1e12, 1e20, -9.97e36])
def test_one_cell_in_a_blank_pixel_changes_no_distance(value, digits):
    X, Q = digits[0][:300].copy(), digits[0][-297:]
    expected = nnls_distances(np.delete(X, 5, axis=0), Q[:40])
    X[5, 0] = value
    projector = ConvexHullProjector().fit(X)
    result = projector.project(Q)
    assert_allclose(result.distances[0], 21.181, atol=5e-4)
    for found in (result.distances, result.lower_bounds, projector.transform(Q)[:, 0]):
        assert_allclose(found[:40], expected, rtol=1e-9)


@pytest.mark.parametrize("value", [1e12, 1e20])
def test_one_cell_in_a_blank_pixel_changes_no_label_or_verdict(value, digits):
    (X, Q), (y, labels) = (np.split(each.copy(), [1500]) for each in digits)
    X[5, 0] = value
    assert_allclose(HullDistanceClassifier().fit(X, y).score(Q, labels), 0.949, atol=5e-4)
    below = X[:20] - 1000 * np.eye(64)[0] * (X[:20, :1] == 0)
    assert_array_equal(HullMembership().fit(X).contains(below), np.arange(20) == 5)


@pytest.mark.parametrize(("one", "value"), [(1, 1e15), (1, 1e20), (1e-9, -999)])
def test_sentinels_that_outnumber_the_other_deviations(one, value, rng):
    X, Q = np.split(one * rng.normal(size=(420, 21)), [400])
    X[:, -1], Q[:, -1] = np.repeat([0, one, value], [340, 20, 40]), 0
    expected = nnls_distances(X[:340], Q)
    # Rows with the flag can do no better than if their flag cost nothing.
    least = nnls_distances(X[:360, :-1], Q[:, :-1])
    distances = ConvexHullProjector().fit(X).transform(Q)[:, 0]
    assert least.min() > 0.6 * one
    assert np.all((least * (1 - 1e-9) <= distances) & (distances <= expected * (1 + 1e-9)))
    beyond = X[:20] - np.sign(value) * 2 * one * np.eye(21)[-1]
    assert not HullMembership().fit(X).contains(np.vstack([Q, beyond])).any()


def test_a_sample_that_misses_the_rare_values(rng):
    X = rng.normal(size=(100_000, 8)).astype(np.float32)
    X[:, 0] = 0
    X[:21, 0] = *rng.integers(1, 5, 20), 99_999_999
    membership = HullMembership().fit(X)
    X[:20, 0] = 0  # Now any sample does.
    for test in (membership, HullMembership().fit(X)):
        assert test.contains(np.float32([[-3] + [0] * 7, [3] + [0] * 7])).tolist() == [0, 1]


@pytest.mark.parametrize("huge", ["equal", "distinct"])
def test_a_ratio_that_is_mostly_zero_and_sometimes_huge(huge, rng):
    X = np.c_[rng.normal(size=(2000, 3)), np.zeros(2000)]
    X[:40, 3] = rng.random(40)
    X[40:100, 3] = np.finfo("f4").max if huge == "equal" else 1e15 * rng.random(60)
    Q = np.c_[X[100:200, :3], np.full(100, -1000)]
    assert not HullMembership().fit(X).contains(Q).any()
    assert HullMembership().fit(X).contains(X[::10]).all()
    assert_allclose(ConvexHullProjector().fit(X).transform(Q), 1000, rtol=1e-12)


@pytest.mark.parametrize("share", [0.45, 0.7])
def test_a_column_that_is_mostly_missing(share, rng):
    X = np.vstack([TRIANGLE, rng.dirichlet(np.ones(3), 500) @ TRIANGLE])
    X[3:][rng.random(500) < share, 1] = -1e20
    Q = [[1, 2.999], [1, 3.001], [1, -1e19]]
    assert HullMembership().fit(X).contains(Q).tolist() == [True, False, True]
    distances = ConvexHullProjector().fit(X).transform(Q)[:, 0]
    assert_allclose(distances, [0, 0.001 / np.sqrt(2), 0], rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"n_neighbors": 7}], ids=str)
@pytest.mark.parametrize("width", [1e9, 1e15, 1e30])
def test_a_wide_column_hides_no_miss_in_the_narrow_ones(width, options, rng):
    """The rows span a prism, and the queries are along it."""
    X = np.c_[np.tile(TRIANGLE, (3, 1)), np.repeat([0, width, 9 * width], 3)]
    Q = np.c_[[[3, 3], [1, 1], [1, -1e-4]] * 10, width * rng.random(30)]
    model = HullDistanceClassifier(**options).fit(X, np.zeros(9))
    assert_allclose(model.transform(Q)[:, 0], [np.sqrt(2), 0, 1e-4] * 10, rtol=1e-8)


@pytest.mark.parametrize("value", [1e12, 1e20, 1e37])
def test_the_gap_between_hulls(value, digits):
    A, B = (digits[0][digits[1] == label][:60].copy() for label in (3, 8))
    differences = (A[1:, None] - B).reshape(-1, 64)
    A[0, 0] = value
    gap = hull_gap(A, B)
    expected = nnls_distances(differences, np.zeros((1, 64)))[0]
    assert_allclose([gap.distance, gap.lower_bound], expected, rtol=1e-9)


@pytest.mark.parametrize("solver", ["gradient_projection", "greedy"])
def test_a_reference_solver_is_right_or_says_that_it_is_not(solver, digits):
    X, Q = digits[0][:100].copy(), digits[0][-10:]
    expected = nnls_distances(np.delete(X, 5, axis=0), Q)
    X[5, 0] = 1e20
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = ConvexHullProjector(solver=solver, max_steps=500).fit(X).project(Q)
    assert result.converged.any()
    errors = (result.distances - expected)[result.converged]
    assert np.all(np.abs(errors) <= (2 if solver == "greedy" else 1e-4))


def test_one_cell_in_a_blank_pixel_changes_no_interpolant(digits):
    (X, Q), y = (digits[0][:300].copy(), digits[0][-20:]), digits[1][:300]
    expected = SimplicialRegressor().fit(np.delete(X, 5, axis=0), np.delete(y, 5)).predict(Q)
    X[5, 0] = 1e20
    assert_allclose(SimplicialRegressor().fit(X, y).predict(Q), expected, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"locality": 0.1}], ids=str)
def test_one_cell_in_a_blank_pixel_changes_no_left_out_distance(options, digits):
    X, groups = digits[0][:200].copy(), np.arange(200) // 4
    projector = ConvexHullProjector(**options)
    expected = projector.fit_transform(X[1:], groups=groups[1:])
    X[0, 0] = 1e20
    assert_allclose(projector.fit_transform(X, groups=groups), [[1e20], *expected], rtol=1e-9)


def test_rows_on_a_cluster(digits):
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    X = digits[0][:200].copy()
    Q = 0.9 * X[5] + 0.1 * digits[0][-8:]
    X[4] = X[5]
    expected = nnls_distances(X, Q)
    X[4:6, 0] = 1e30, -1e15  # Only together do they give that row.
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with distributed.Client(n_workers=1, dashboard_address=None, **local):
        result = ConvexHullProjector().fit(da.from_array(X, chunks=(100, 64))).project(Q)
    assert_allclose([result.distances, result.lower_bounds], [expected] * 2, rtol=1e-9)


def test_rows_of_sentinels_with_both_signs_warn(rng):
    """The hull is a needle along no column, and float64 cannot place a plane beside it."""
    X = np.vstack([rng.normal(size=(50, 3)), np.full((2, 3), [[1e20], [-1e20]])])
    with pytest.warns(ConvergenceWarning):
        result = ConvexHullProjector().fit(X).project([[9, -9, 0]])
    across = X[:50] - X[:50].mean(axis=1, keepdims=True)
    assert result.lower_bounds <= nnls_distances(across, [[9, -9, 0]]) <= result.distances
