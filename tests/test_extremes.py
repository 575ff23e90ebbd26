"""Legal input at the ends of float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import SQUARE, assert_proved, nnls_distances
from sklearn.exceptions import ConvergenceWarning

from skhull import ConvexHullProjector, HullDistanceClassifier, HullMembership


@pytest.mark.parametrize("locality", [1e-20, 1e-29, 1e-31, 1e-70, 1e-320])
def test_a_tiny_locality_is_next_to_none(locality, rng):
    X, Q = rng.normal(size=(200, 2)), 1.5 * rng.normal(size=(60, 2))
    scores = HullDistanceClassifier(locality=locality).fit(X, np.zeros(200)).transform(Q)
    assert_allclose(scores[:, 0], nnls_distances(X, Q), atol=1e-9)


@pytest.mark.parametrize(("fill", "unit"), [(1e30, 1e269), (1e100, 2.0**600), (1e100, 1e-300)])
def test_fill_values_in_extreme_units(fill, unit):
    X, Q = np.array([[0, 0], [1, 0], [0, 1], [fill, 0]]), np.array([[0.2, 0.2], [5, 3]])
    result = ConvexHullProjector().fit(X * unit).project(Q * unit)
    assert_allclose([result.distances / unit, result.lower_bounds / unit], [[0, 2]] * 2)
    assert HullMembership().fit(X * unit).contains(Q * unit).tolist() == [True, False]


def test_far_queries_in_a_tiny_unit(rng):
    X, Q, unit = rng.normal(size=(50, 3)), 1e10 * rng.normal(size=(9, 3)), 2.0**-1000
    usual, tiny = (ConvexHullProjector().fit(X * u).project(Q * u) for u in (1, unit))
    assert_allclose(tiny.lower_bounds / unit, usual.lower_bounds, rtol=1e-14)
    assert_allclose(tiny.weights.toarray(), usual.weights.toarray())


def test_fill_values_that_would_erase_all_distances_are_refused(rng):
    X, Q = rng.normal(size=(100, 3)), np.array([[0, 0, 0], [0, 1.5, 9]])
    X[0, 0] = 1e125
    with pytest.raises(ValueError, match="Replace those sentinels"):
        ConvexHullProjector().fit(X).transform(Q)
    with pytest.raises(ValueError, match="Replace those sentinels"):
        HullMembership().fit(X).contains(Q)


@pytest.mark.parametrize("locality", [0, 0.1])
def test_a_fill_value_does_not_excuse_a_solve_that_was_cut_short(locality, rng):
    X, Q = rng.normal(size=(500, 5)), rng.normal(size=(30, 5))
    X[0, 0] = 1e20
    model = HullDistanceClassifier(locality=locality, max_steps=1).fit(X, np.zeros(500))
    with pytest.warns(ConvergenceWarning, match="30 of 30"):
        model.transform(Q)


@pytest.mark.parametrize(
    ("row", "query", "distance"),
    [([1e200, 0], [1e200, 1], 1), ([1e-120], [1], 1), ([0], [1e-300], 1e-300)],
)
def test_one_row_has_no_unit(row, query, distance):
    result = ConvexHullProjector().fit([row, row]).project([query])
    assert_allclose([result.distances, result.lower_bounds], distance)
    assert_array_equal(result.weights.toarray(), [[0.5, 0.5]])


@pytest.mark.parametrize("unit", [1e-120, 1, 1e120])
def test_classes_with_one_mean(unit):
    X, y = (SQUARE - 1) * unit, [0, 1, 1, 0]
    assert_array_equal(HullDistanceClassifier().fit(X, y).predict(X), y)


@pytest.mark.parametrize("seed", range(3))
def test_queries_with_fill_values_among_many(seed):
    rng = np.random.default_rng(seed)
    X, Q = np.split(
        np.where(rng.random((1600, 17)) < 0.02, 1e20, rng.normal(size=(1600, 17))), [1500]
    )
    assert_proved(HullMembership().fit(X).separate(Q), X, Q)


def test_neighbours_whose_scores_collide():
    """All 6,000 rows are equally near, and two at the edge of the 12 round to one score."""
    rng = np.random.default_rng(12)
    X, model = rng.choice([-1.0, 1.0], (6000, 40)), HullDistanceClassifier(n_neighbors=12)
    scores = [
        model.fit(rng.permutation(X), np.zeros(6000)).transform(np.zeros((1, 40)))
        for _ in range(6)
    ]
    assert_array_equal(scores, scores[:1] * 6)
