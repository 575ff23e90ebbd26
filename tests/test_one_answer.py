"""Ties, near ties and copies, on which an answer easily depends on how it was asked for."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from routes import ROUTES, taking
from scipy.special import softmax
from sklearn import config_context
from sklearn.datasets import load_digits
from sklearn.naive_bayes import GaussianNB

from skhull import (
    ConvexHullProjector,
    HilbertKernelClassifier,
    HullDistanceClassifier,
    HullMembership,
    HullOutlierDetector,
    InterpolatingNeighborsClassifier,
    SimplicialClassifier,
    SimplicialRegressor,
)


def one_by_one(method, Q):
    return np.concatenate([method(q[None]) for q in Q])


def unit_vectors(rng):
    X = rng.normal(size=(1500, 8)).astype(np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def peaked_probabilities(rng):
    return softmax(10 * rng.normal(size=(3000, 6)), axis=1)


@pytest.fixture(scope="module")
def naive_bayes():
    X, y = load_digits(return_X_y=True)
    return GaussianNB().fit(X, y).predict_proba(X), y


@pytest.mark.parametrize("make", [unit_vectors, peaked_probabilities])
def test_near_ties_between_simplices(make, rng):
    X = make(rng)
    y, Q = rng.random(len(X)), rng.choice(X, (40, 120)).mean(axis=0)
    model, order = SimplicialRegressor().fit(X, y), rng.permutation(len(X))
    expected = model.predict(Q)
    assert_array_equal(one_by_one(model.predict, Q), expected)
    weights = ConvexHullProjector().fit(X[order]).project(Q).weights
    assert_allclose(weights @ y[order], expected, atol=1e-12)
    for n_jobs in (1, 3):
        assert_array_equal(model.set_params(n_jobs=n_jobs).predict(Q), expected)
    for route in ROUTES:
        with taking(route):
            assert_array_equal(model.predict(Q), expected)


def test_predict_is_the_argmax_on_p_values(rng):
    X, Q = np.split(10 ** -rng.exponential(100, (400, 3)).clip(0, 300), [300])
    model = HullDistanceClassifier().fit(X, rng.integers(3, size=300))
    assert_array_equal(model.predict(Q), model.decision_function(Q).argmax(axis=1))


@pytest.mark.parametrize("estimator", [HullDistanceClassifier, SimplicialClassifier])
def test_labels_on_saturated_probabilities(estimator, naive_bayes):
    X, y = naive_bayes
    model = estimator().fit(X[200:], y[200:])
    assert_array_equal(one_by_one(model.predict, X[:200]), model.predict(X[:200]))


def test_own_targets_on_saturated_probabilities(naive_bayes, rng):
    X = np.unique(naive_bayes[0], axis=0)
    y = rng.random(len(X))
    assert_array_equal(SimplicialRegressor().fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    "model",
    [
        SimplicialClassifier(),
        InterpolatingNeighborsClassifier(n_neighbors=64),
        HilbertKernelClassifier(),
    ],
    ids=repr,
)
def test_an_exact_tie_goes_to_the_first_class(model, rng):
    X = np.unique(rng.random((2000, 6)) < 0.5, axis=0)
    y = X[:, 0] ^ X[:, 1]
    Q = rng.choice(X, (2, 300)).mean(axis=0)
    shares = model.fit(X, y).predict_proba(Q)
    is_tied = np.isclose(shares[:, 0], 0.5, rtol=0, atol=1e-12)
    assert is_tied.sum() > 50
    assert not model.predict(Q)[is_tied].any()
    assert_array_equal(model.predict(Q), shares.argmax(axis=1))


@pytest.mark.parametrize("solver", ["auto", "gradient_projection"])
def test_equal_rows_share_their_weight(solver):
    projector = ConvexHullProjector(output="weights", solver=solver)
    X, expected = [[2], [-0.0], [2], [0], [2]], [[1 / 12, 3 / 8, 1 / 12, 3 / 8, 1 / 12]]
    assert_allclose(projector.fit(X).transform([[0.5]]).toarray(), expected)
    assert_allclose(projector.project([[0.5]]).weights.toarray(), expected)
    assert_allclose(HullMembership().fit(X).separate([[0.5]]).weights.toarray(), expected)


def test_a_treatment_effect_ignores_the_order_of_equal_rows(rng):
    controls, treated = rng.integers(3, size=(400, 3)), rng.integers(3, size=(50, 3))
    outcomes = rng.normal(size=400)
    expected = [outcomes[(controls == row).all(axis=1)].mean() for row in treated]
    for order in (np.arange(400), rng.permutation(400)):
        weights = ConvexHullProjector().fit(controls[order]).project(treated).weights
        assert_allclose(weights @ outcomes[order], expected)


def test_copies_in_the_group_or_in_another_class_get_no_share():
    X, groups = [[0], [0], [0], [0], [4]], [0, 0, 1, 2, 3]
    weights = ConvexHullProjector(output="weights").fit_transform(X, groups=groups).toarray()
    assert_allclose(weights[[0, 2]], [[0, 0, 1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 0, 1 / 3, 0]])
    classifier = HullDistanceClassifier()
    projections = classifier.fit(X, list("abbab")).project([[0]])
    assert_allclose(projections["b"].weights.toarray(), [[0, 1 / 2, 1 / 2, 0, 0]])
    distances = classifier.fit_transform(X, list("aaabb"), groups=groups)
    assert_allclose(distances, [[0, 0], [0, 0], [0, 0], [0, 4], [4, 4]])


def test_shares_take_only_their_own_room_and_are_refused_beyond_it():
    X = np.arange(4000)[:, None] % 2
    projector = ConvexHullProjector(output="weights").fit(X)
    projector.transform(X[:2000])  # Load the kernels first.
    with config_context(working_memory=48):
        tracemalloc.start()
        weights = projector.transform(X[:2000])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        with pytest.raises(ValueError, match=r"8,000,000 weights.*working_memory of 48 MiB"):
            projector.transform(X)
    assert_allclose(weights @ X, X[:2000])
    assert peak < 1.25 * 12 * weights.nnz


def test_a_large_calibration_ignores_the_order_of_the_rows(rng):
    X, Q = np.split(rng.normal(size=(5050, 3)), [5000])
    first, second = (HullOutlierDetector().fit(rows).p_values(Q) for rows in (X, X[::-1]))
    assert_array_equal(first, second)


def test_predict_with_many_classes_keeps_to_the_working_memory(rng):
    centres = 20 * rng.normal(size=(500, 8))
    X, Q = (np.repeat(centres, k, axis=0) + rng.normal(size=(500 * k, 8)) for k in (2, 8))
    model = HullDistanceClassifier().fit(X, np.arange(1000) // 2)
    model.predict(Q[:9])
    with config_context(working_memory=16):
        # Compiling is traced too, so a twin first loads every kernel that this size needs.
        HullDistanceClassifier().fit(X, np.arange(1000) // 2).predict(Q)
        tracemalloc.start()
        labels = model.predict(Q)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 16 * 2**20
    assert_array_equal(labels, np.arange(4000) // 8)
