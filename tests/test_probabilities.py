import pickle
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import nnls_distances
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics import log_loss

from benchmarks.classifier import calibration_error
from benchmarks.datasets import load
from skhull import HullDistanceClassifier


def blobs(n, spread=6.0):
    return make_blobs(n, 30, centers=3, cluster_std=spread, center_box=(-4, 4), random_state=0)


def probabilities(X, y, Q, groups=None):
    return HullDistanceClassifier().fit(X, y, groups).predict_proba(Q)


def test_it_is_a_softmax_as_confident_as_left_out_rows_are_right():
    (X, Q), (y, _) = (np.split(each, [45]) for each in blobs(60))

    def squares(rows, labels, queries):
        return np.transpose([nnls_distances(rows[labels == k], queries) ** 2 for k in range(3)])

    own = np.vstack([squares(np.delete(X, i, 0), np.delete(y, i), X[[i]]) for i in range(45)])
    accuracy = (np.sum(own.argmin(axis=1) == y) + 1) / 47
    temperature = brentq(lambda t: softmax(-own / t, 1).max(axis=1).mean() - accuracy, 1, 1e4)
    hotter = temperature * np.exp(np.arange(0, 5, 0.1))
    likelihoods = [
        np.log(softmax(-own / t, 1)[np.arange(45), y] + 45**-2).sum() for t in hotter
    ]
    expected = softmax(-squares(X, y, Q) / hotter[np.argmax(likelihoods)], 1)
    assert_allclose(probabilities(X, y, Q), expected, 1e-6)


@pytest.mark.parametrize("name", ["digits", "banking77", "cifar10_resnet64"])
def test_the_calibration_error_on_real_data(data_file, name):
    if name == "digits":
        (X, Q), (y, z) = (np.split(each, [1000]) for each in load_digits(return_X_y=True))
    else:
        data_file(f"{name}.npz")
        X, y, Q, z = load(name)
    model = HullDistanceClassifier().fit(X[:5000], y[:5000])
    assert calibration_error(model, Q[:2000], z[:2000]) <= 0.04


def test_inside_several_hulls_the_likeliest_class_is_the_predicted_one():
    (X, Q), (y, z) = (np.split(x, [400]) for x in make_moons(1400, noise=0.3, random_state=0))
    model = HullDistanceClassifier().fit(X, y)
    assert np.mean(model.transform(Q).max(axis=1) == 0) > 0.3
    assert_array_equal(model.predict_proba(Q).argmax(axis=1), model.predict(Q))
    assert log_loss(z, model.predict_proba(Q)) < 0.45  # Guessing has 0.69.


def test_no_unit_order_copy_or_container_changes_it(rng):
    (X, Q), (y, _) = (np.split(each, [90]) for each in blobs(120))
    expected, order = probabilities(X, y, Q), rng.permutation(np.tile(np.arange(90), 2))
    assert_allclose(probabilities(X[order], y[order], Q), expected, 1e-6)
    assert_allclose(probabilities(1e-150 * X, y, 1e-150 * Q), expected, 1e-6)
    assert_allclose(probabilities(sparse.csr_array(X), y, sparse.csr_array(Q)), expected, 1e-6)
    stored = pickle.dumps(HullDistanceClassifier().fit(X, y))
    assert_allclose(pickle.loads(stored).predict_proba(Q), expected)


def test_groups_are_left_out_together(rng):
    (X, Q), (y, _) = (np.split(each, [60]) for each in blobs(160, spread=12))
    groups = np.arange(60).repeat(4)
    copies = X[groups] + 0.01 * rng.normal(size=(240, 30))
    expected = probabilities(X, y, Q)
    assert_allclose(probabilities(copies, y[groups], Q, groups), expected, atol=0.03)
    assert (
        probabilities(copies, y[groups], Q).max(axis=1).mean()
        > expected.max(axis=1).mean() + 0.1
    )


@pytest.mark.parametrize(
    ("X", "y"), [([[0]], [0]), ([[0], [1]], [0, 1]), ([[1], [1]], [0, 1]), ([[0], [3]], [7, 7])]
)
@pytest.mark.filterwarnings("ignore:Too few rows in each class")
def test_too_few_rows_still_give_probabilities(X, y):
    model, Q = HullDistanceClassifier().fit(X, y), [[0.2], [1e30]]
    assert_allclose(model.predict_proba(Q).sum(axis=1), 1)
    assert_array_equal(model.classes_[model.predict_proba(Q).argmax(axis=1)], model.predict(Q))


def test_one_row_of_each_class_is_said_to_be_too_few():
    with pytest.warns(UserWarning, match="Too few rows in each class"):
        probabilities(np.eye(3), [0, 1, 2], np.eye(3))


def test_only_the_first_call_for_probabilities_fits_the_temperature():
    X, y = blobs(60)
    with patch("skhull.hull._classifier.fit_width", return_value=1.0) as fit_width:
        model = HullDistanceClassifier().fit(X, y)
        model.predict(X)
        assert fit_width.call_count == 0
        model.predict_proba(X), model.predict_proba(X)
        assert fit_width.call_count == 1
        model.fit(X, y).predict_proba(X)
        assert fit_width.call_count == 2
