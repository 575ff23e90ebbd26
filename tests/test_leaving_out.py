"""``fit_transform`` gives the next step features like those of new rows."""

from importlib import import_module
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import nnls_distances
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from skhull import ConvexHullProjector, HullDistanceClassifier, Pipeline
from skhull._engine import leaving_out

engine = import_module("skhull._engine.solve")
both = pytest.mark.parametrize("estimator", [ConvexHullProjector, HullDistanceClassifier])


@pytest.fixture
def data(rng):
    return rng.normal(size=(60, 6)), np.arange(60) % 3, np.arange(60) // 6


@pytest.mark.parametrize("is_grouped", [False, True])
def test_class_distances_are_to_the_other_rows(is_grouped, data):
    X, y, groups = data
    distances = HullDistanceClassifier().fit_transform(X, y, groups if is_grouped else None)
    groups = groups if is_grouped else np.arange(60)
    expected = [
        [nnls_distances(X[(y == k) & (groups != groups[i])], X[[i]])[0] for k in range(3)]
        for i in range(60)
    ]
    assert_allclose(distances, expected, atol=1e-10)


def test_local_hulls_leave_out_as_a_refit_does(data):
    X, y, groups = data
    model = HullDistanceClassifier(n_neighbors=4, locality=0.2)
    distances = model.fit_transform(X, y, groups)
    assert_allclose(distances[:6], model.fit(X[6:], y[6:]).transform(X[:6]))


@pytest.fixture
def uneven(rng):
    """Two large groups apart, and many small ones; shuffled, with copies within and across."""
    groups = rng.permutation(np.r_[[0] * 700, [1] * 400, 2 + np.arange(100) // 2])
    X = rng.normal(size=(1200, 3)) + 10 * (groups == 1)[:, None]
    X[-60:] = X[:60]
    return X, groups


@pytest.mark.parametrize(
    "model", [ConvexHullProjector(), HullDistanceClassifier(n_neighbors=5)], ids=repr
)
def test_no_pass_goes_through_a_large_group_of_its_own(model, uneven):
    X, groups = uneven
    skips, generate = [], engine.ColumnGeneration

    def counted(pricer, queries, problem, max_steps):
        if problem.groups:
            sizes = np.bincount(problem.groups.of_rows)
            skips.append(sizes[problem.groups.of_queries].sum())
        return generate(pricer, queries, problem, max_steps)

    with patch.object(engine, "ColumnGeneration", counted):
        model.fit_transform(X, np.zeros(len(X)), groups)
    assert sum(skips) == 100 * 2


@pytest.mark.parametrize("room_for_a_copy", [0, 2**30])
def test_large_groups_get_the_answers_of_small_ones(room_for_a_copy, uneven):
    X, groups = uneven
    projector = ConvexHullProjector().fit(X)
    with patch.object(leaving_out, "memory_budget", return_value=room_for_a_copy):
        found = projector.project(groups=groups)
    with patch.object(leaving_out, "SKIPS_PER_INDEXED_ROW", np.inf):
        expected = projector.project(groups=groups)
    assert abs(found.weights - expected.weights).max() < 1e-9
    assert_allclose(found.residuals, expected.residuals, atol=1e-12)
    by_hand = nnls_distances(X[groups != 1], X[groups == 1])
    assert_allclose(found.distances[groups == 1], by_hand, atol=1e-10)


def test_labels_do_not_leak(rng):
    X, y = rng.normal(size=(200, 30)), np.arange(200) % 2
    assert np.mean(HullDistanceClassifier().fit_transform(X, y).argmin(axis=1) == y) < 0.65
    leaked = HullDistanceClassifier(leave_one_out=False).fit_transform(X, y)
    assert_array_equal(leaked[np.arange(200), y], 0)


def test_a_class_left_out_whole_is_as_far_as_the_farthest():
    X, y = [[0], [2], [3], [10], [11]], list("abbcc")
    assert_allclose(HullDistanceClassifier().fit_transform(X, y)[0], [10, 2, 10])
    by_class = HullDistanceClassifier().fit_transform(X, y, groups=y)
    assert_allclose(by_class[[1, 4]], [[2, 8, 8], [11, 8, 11]])


@both
def test_groups_pass_through_a_pipeline(estimator, data):
    X, y, groups = data
    means = estimator().fit_transform(X, y, groups).mean(axis=0)
    pipe = Pipeline([("hull", estimator()), StandardScaler(), LogisticRegression()])
    assert_allclose(pipe.fit(X, y, hull__groups=groups)[1].mean_, means)
    assert np.all(pipe.fit(X, y)[1].mean_ < means)
    with config_context(enable_metadata_routing=True):
        pipe[0].set_fit_request(groups=True)
        assert_allclose(pipe.fit(X, y, groups=groups)[1].mean_, means)
        assert pipe[:1].fit(X, y, groups=groups).transform(X).min(axis=1).max() == 0


@both
def test_what_cannot_be_left_out_is_refused(estimator, data):
    X, y, groups = data
    with pytest.raises(ValueError, match="only 1 sample"):
        estimator().fit_transform(X[:1], y[:1])
    with pytest.raises(ValueError, match="groups has only one label"):
        estimator().fit_transform(X, y, 0 * groups)
    with pytest.raises(ValueError, match="leave_one_out=False"):
        estimator(leave_one_out=False).fit_transform(X, y, groups)
    assert_array_equal(estimator(leave_one_out=False).fit_transform(X[:1], y[:1]), [[0]])
