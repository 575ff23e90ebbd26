"""``fit_transform`` gives the next step features like those of new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import nnls_distances
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from skhull import ConvexHullProjector, HullDistanceClassifier, Pipeline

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
