"""The supports of a classifier's two nearest classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    Pipeline,
    SupportDisplay,
    WaveletTransformer,
)

pytestmark = pytest.mark.usefixtures("pyplot")


def digits(n_classes):
    data = load_digits(n_class=n_classes)
    return data.images[:60], data.target[:60], data.images[-1:]


def words(display):
    return {" ".join(text.get_text().split()) for text in display.ax_.texts}


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_neighbors", [None, 3])
@pytest.mark.parametrize("locality", [0, 0.2])
def test_each_class_agrees_with_a_projector_on_its_rows(n_classes, n_neighbors, locality):
    X, y, query = digits(n_classes)
    model = HullDistanceClassifier(n_neighbors=n_neighbors, locality=locality).fit(X, y)
    display = SupportDisplay.from_estimator(model, query, n_terms=1)
    distances = model.transform(query)[0]
    assert display.hull_class == model.predict(query)[0]
    for part, label in zip([display, display.runner_up], distances.argsort(), strict=False):
        rows = np.flatnonzero(y == label)
        rows = rows[np.linalg.norm(X[rows] - query, axis=(1, 2)).argsort()[:n_neighbors]]
        expected = ConvexHullProjector(locality=locality).fit(X[rows]).project(query)
        assert (part.hull_class, part.penalised) == (label, locality > 0)
        assert_array_equal(part.indices, rows[expected.supports()["row"]])
        assert_allclose(part.weights, expected.supports()["weight"], atol=1e-9)
        assert_allclose(part.distance, [expected.distances[0], distances[label]])
        assert_allclose(part.projection.ravel(), expected.points[0], atol=1e-9)
        assert_array_equal(part.supports, X[part.indices])
    kind = "penalised distance" if locality else "distance"
    assert f"Runner-up: {label}, at {kind} {distances[label]:.3g}" in words(display)
    assert len(display.tiles_) == 2 * 3


@pytest.mark.parametrize("form", ["pipeline", "frozen", "sparse"])
def test_any_form_of_the_classifier_gives_the_same(form):
    X, y, query = digits(3)
    expected = SupportDisplay.from_estimator(
        HullDistanceClassifier().fit(X, y), query, n_terms=1
    )
    steps = [] if form == "sparse" else [WaveletTransformer()]
    if form == "sparse":
        X, query = (sparse.csr_array(each.reshape(-1, 64)) for each in (X, query))
    model = Pipeline([*steps, HullDistanceClassifier()]).fit(X, y)
    model = FrozenEstimator(model) if form == "frozen" else model
    display = SupportDisplay.from_estimator(model, query, image_shape=(8, 8), n_terms=1)
    for ours, theirs in (display, expected), (display.runner_up, expected.runner_up):
        assert_array_equal(ours.indices, theirs.indices)
        assert_allclose(ours.projection, theirs.projection, atol=1e-9)


def test_texts_are_listed_under_their_class():
    train = ["red red", "blue blue", "green", "pink " * 9]
    pipe = Pipeline([CountVectorizer(), HullDistanceClassifier()])
    pipe.fit(train, ["flag", "flag", "leaf", "rose"])
    display = SupportDisplay.from_estimator(pipe, ["red red red blue blue"], X_train=train)
    assert [text.get_text() for text in display.texts_[1:]] == train[:3]
    headings = {"Predicted: flag, at distance 2.12", "Runner-up: leaf, at distance 3.74"}
    assert headings < words(display)
    assert "Class: leaf, at distance 3.74" in words(display.runner_up.plot())


def test_a_query_inside_two_hulls_goes_to_the_predicted_class():
    X, names = [[-9], [9], [-1], [1]], list("abcd")
    model = HullDistanceClassifier().fit(X, [0, 0, 1, 1])
    display = SupportDisplay.from_estimator(model, [[0]], samples=["q"], X_train=names)
    assert (display.hull_class, display.distance, display.runner_up.distance) == (1, 0, 0)


def test_a_lone_class_has_no_runner_up():
    X, y, query = digits(1)
    display = SupportDisplay.from_estimator(
        HullDistanceClassifier().fit(X, y), query, n_terms=1
    )
    assert (display.hull_class, display.runner_up) == (0, None)
