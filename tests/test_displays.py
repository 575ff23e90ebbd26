import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullErrorDisplay,
    HullOutlierDetector,
    Pipeline,
    WaveletTransformer,
)
from skhull.inspection import (
    FarthestSamplesDisplay,
    HullBoundaryDisplay,
    HullDistanceDisplay,
    PerturbationDisplay,
    SupportDisplay,
)

pytestmark = pytest.mark.usefixtures("pyplot")
IMAGE_DISPLAYS = [FarthestSamplesDisplay, PerturbationDisplay, SupportDisplay]
TRIANGLE = [[0, 0], [4, 0], [0, 4]]

# None of these changes a distance.
ISOMETRIC = {
    "bare": lambda last: last,
    "alone in a pipeline": lambda last: Pipeline([last]),
    "wavelets": lambda last: Pipeline([WaveletTransformer(wavelet="db2"), last]),
    "scikit-learn's, nested, with a shift": lambda last: make_pipeline(
        WaveletTransformer(), "passthrough", make_pipeline(StandardScaler(with_std=False), last)
    ),
}


@pytest.fixture(params=ISOMETRIC)
def wrap(request):
    return ISOMETRIC[request.param]


@pytest.fixture(params=["grey", "colour"])
def images(request, rng):
    if request.param == "grey":
        images = load_digits().images[:66]
    else:
        images = rng.integers(256, size=(66, 4, 6, 3), dtype=np.uint8)
    return images[:60], images[60:]


def lengths(images):
    return np.linalg.norm(images.reshape(len(images), -1), axis=1)


def texts(display):
    return [text.get_text() for text in display.ax_.texts if text.get_text()]


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def heights(display):
    return [bar.get_height() for bar in display.bars_]


def test_histogram_counts_every_query_and_overlays():
    hull = ConvexHullProjector(output="weights").fit(TRIANGLE)
    first = HullDistanceDisplay.from_estimator(
        hull, [[1, 1], [7, 0], [0, -1]], name="A", bins=2
    )
    assert_allclose(first.distances, [0, 3, 1])
    assert (heights(first), first.ax_.get_ylabel()) == ([2, 1], "Queries")
    second = HullDistanceDisplay([[0.0], [0.0]]).plot(first.ax_)
    assert legend(second) == ["A: 2 of 3 outside", "0 of 2 outside"]


def test_histograms_share_bins_and_compare_shares():
    few = HullDistanceDisplay([0.5, 1.5]).plot(bins=4, color="grey")
    many = HullDistanceDisplay([0.5] * 100 + [4] * 300).plot(few.ax_)
    assert_allclose([heights(few), heights(many)], [[50, 50, 0, 0], [25, 0, 0, 75]])
    assert [bar.get_x() for bar in few.bars_] == [bar.get_x() for bar in many.bars_]
    assert few.ax_.get_ylabel() == "Share of each set (%)"
    assert len(few.ax_.patches) == 2 * (4 + 1)  # The first drawing has gone.
    assert few.ax_.get_ylim()[1] < 110
    HullDistanceDisplay([1]).plot(few.ax_, density=True)
    assert (few.ax_.get_ylabel(), sum(heights(many))) == ("Density", 1)
    few.ax_.clear()
    assert heights(few.plot(few.ax_, bins=1)) == [2]


def test_a_far_outlier_is_counted_and_squeezes_no_histogram(rng):
    display = HullDistanceDisplay(np.r_[rng.uniform(0, 2, 999), 1e9]).plot()
    assert (sum(heights(display)), heights(display)[-1]) == (1000, 1)
    assert max(heights(display)) < 150
    assert display.ax_.get_xlabel() == "Distance to the hull (log scale above 3)"


def test_a_penalised_distance_is_not_called_the_distance_to_the_hull():
    X = np.eye(4).reshape(4, 2, 2)
    hull, inside = ConvexHullProjector(locality=0.5).fit(X), [0.7 * X[0] + 0.3 * X[1]]
    histogram = HullDistanceDisplay.from_estimator(hull, inside)
    assert (histogram.ax_.get_xlabel(), legend(histogram)) == (
        "Penalised distance",
        ["1 in all"],
    )
    with pytest.raises(ValueError, match="cannot share an axis"):
        HullDistanceDisplay([1.0]).plot(histogram.ax_)
    model = DummyRegressor().fit(X, range(4))
    errors = HullErrorDisplay.from_estimator(model, inside, [0], hull=hull)
    assert errors.ax_.get_xlabel() == "Penalised distance"
    assert "penalised" in FarthestSamplesDisplay.from_estimator(hull, inside).ax_.get_title()
    assert "distance" not in SupportDisplay.from_estimator(hull, inside).ax_.get_title()
    shown = PerturbationDisplay.from_estimator(hull, inside)
    assert_allclose(shown.distances, np.linalg.norm(shown.images - shown.projections))


def test_a_detector_is_drawn_by_its_score(rng):
    X, Q = rng.normal(size=(100, 3, 2)), 2 * rng.normal(size=(30, 3, 2))
    detector = HullOutlierDetector().fit(X)
    display = HullDistanceDisplay.from_estimator(detector, X[:9] + 0.01, name="Near")
    display = HullDistanceDisplay.from_estimator(detector, Q, ax=display.ax_)
    assert legend(display)[1] == f"{np.sum(detector.predict(Q) == -1)} of 30 flagged"
    assert display.ax_.get_xlabel().startswith("Outlier score")
    assert [line.get_xdata()[0] for line in display.ax_.lines] == [-detector.offset_]
    with pytest.raises(ValueError, match="cannot share an axis"):
        HullDistanceDisplay([1.0]).plot(display.ax_)
    with pytest.raises(ValueError, match="Negate"):
        HullDistanceDisplay(detector.score_samples(Q))
    farthest = FarthestSamplesDisplay.from_estimator(detector, Q)
    assert farthest.indices[0] == detector.score_samples(Q).argmin()
    assert texts(farthest)[0].startswith("score ")


def test_histogram_and_farthest_agree_with_pixels(wrap, images):
    train, test = images
    expected = ConvexHullProjector().fit(train).project(test).distances
    model = wrap(ConvexHullProjector()).fit(train)
    assert_allclose(HullDistanceDisplay.from_estimator(model, test).distances, expected)
    display = FarthestSamplesDisplay.from_estimator(model, test, n_samples=3)
    assert_array_equal(display.indices, np.argsort(-expected)[:3])
    assert_array_equal(display.images, test[display.indices])
    assert len(display.tiles_) == 3


def test_perturbations_have_the_stated_lengths(wrap, images):
    train, test = images
    display = PerturbationDisplay.from_estimator(wrap(ConvexHullProjector()).fit(train), test)
    nearest = [lengths(train - query.astype(float)).argmin() for query in test]
    assert_allclose(display.images, test, atol=1e-9)
    assert_allclose(display.neighbors, train[nearest], atol=1e-9)
    assert_allclose(lengths(test - display.projections), display.distances)
    assert_allclose(lengths(test - display.neighbors), display.neighbor_distances)


def test_perturbations_by_class(wrap, images):
    train, test = images
    y = np.array(["b", "a", "c"] * 20)
    model = wrap(HullDistanceClassifier()).fit(train, y)
    display = PerturbationDisplay.from_estimator(model, test[:2])
    assert display.titles == ["All classes", "a", "b", "c"] * 2
    for column, rows in enumerate([train, *(train[y == label] for label in "abc")]):
        expected = ConvexHullProjector().fit(rows).project(test[:2])
        assert_allclose(display.distances[column::4], expected.distances)
        assert_allclose(
            display.projections[column::4].reshape(2, -1), expected.points, atol=1e-8
        )
        nearest = lengths(rows - test[1].astype(float)).argmin()
        assert_allclose(display.neighbors[4 + column], rows[nearest], atol=1e-9)


def test_support_adds_up_to_the_projection(wrap, images):
    train, test = images
    model = wrap(ConvexHullProjector()).fit(train)
    display = SupportDisplay.from_estimator(model, test[:1], n_terms=2)
    assert_allclose(display.supports, train[display.indices], atol=1e-9)
    assert_allclose(
        np.tensordot(display.weights, display.supports, 1), display.projection, atol=1e-9
    )
    assert (np.diff(display.weights) <= 0).all()
    assert len(display.tiles_) == 4
    assert f"{len(display.weights) - 2} more" in texts(display)


def test_sparse_rows_draw_the_same_by_class():
    X, y = load_digits(n_class=3, return_X_y=True)
    dense, kept = (
        PerturbationDisplay.from_estimator(
            HullDistanceClassifier().fit(rows[:30], y[:30]), rows[30:32], image_shape=(8, 8)
        )
        for rows in (X, sparse.csr_array(X))
    )
    assert_allclose(kept.projections, dense.projections, atol=1e-9)
    assert_array_equal(kept.neighbors, dense.neighbors)


def test_a_subset_of_wavelets_shows_what_it_keeps(images):
    train, test = images
    model = Pipeline([WaveletTransformer(n_coefficients=12), ConvexHullProjector()]).fit(train)
    display = PerturbationDisplay.from_estimator(model, test)
    assert_allclose(lengths(display.images - display.projections), model.transform(test)[:, 0])


def test_shades_are_shared_and_zero_is_the_middle():
    train = np.array([[[0, 0], [0, 0]], [[8, 0], [0, 0]]])
    hull = ConvexHullProjector().fit(train)
    tiles = PerturbationDisplay.from_estimator(hull, [[[2, 4], [0, 0]]]).tiles_
    image, perturbation, projection = (tile.get_array() for tile in tiles[:3])
    assert_allclose(image, [[0.5, 1], [0, 0]])
    assert_allclose(perturbation, [[0.5, 1], [0.5, 0.5]])
    assert_allclose(projection, [[0.5, 0], [0, 0]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("Display", IMAGE_DISPLAYS)
@pytest.mark.parametrize("form", ["flat", "list", "sparse", "frame", "first", "by the step"])
def test_every_layout_draws_the_same(Display, form, rng):
    images = rng.random((21, 4, 6, 3))
    rows, shape, steps = images.reshape(21, -1), (4, 6, 3), []
    if form == "frame":
        rows = pytest.importorskip("pandas").DataFrame(rows).add_prefix("x")
    elif form == "first":
        rows, shape = np.moveaxis(images, -1, 1), None
    elif form == "by the step":
        steps, shape = [WaveletTransformer(image_shape=shape)], None
    else:
        rows = {"flat": np.array, "list": np.ndarray.tolist, "sparse": sparse.csr_array}[form](
            rows
        )
    expected = Display.from_estimator(ConvexHullProjector().fit(images[:20]), images[20:])
    model = Pipeline([*steps, ConvexHullProjector()]).fit(rows[:20])
    drawn = Display.from_estimator(model, rows[20:], image_shape=shape)
    for ours, theirs in zip(drawn.tiles_, expected.tiles_, strict=True):
        assert_allclose(ours.get_array(), theirs.get_array(), atol=1e-9)


@pytest.mark.parametrize("Display", [*IMAGE_DISPLAYS, HullDistanceDisplay])
def test_draws_on_the_given_axes_and_again_elsewhere(Display, pyplot):
    blank = np.zeros((2, 3, 5))
    _, ax = pyplot.subplots()
    display = Display.from_estimator(ConvexHullProjector().fit(blank), blank[:1], ax=ax)
    assert (display.ax_, display.figure_, len(pyplot.get_fignums())) == (ax, ax.figure, 1)
    assert display.plot().ax_ is not ax
    display.figure_.canvas.draw()


def test_a_step_without_an_inverse():
    X = load_digits().data[:41]
    model, shape = Pipeline([Normalizer(), ConvexHullProjector()]).fit(X[:40]), (8, 8)
    with pytest.raises(ValueError, match="Normalizer has no inverse_transform"):
        PerturbationDisplay.from_estimator(model, X[40:], image_shape=shape)
    with pytest.raises(ValueError, match="Pass X_train"):
        SupportDisplay.from_estimator(model, X[40:], image_shape=shape)
    display = SupportDisplay.from_estimator(model, X[40:], X_train=X[:40], image_shape=shape)
    blend = model.project(X[40:]).weights @ X[:40]
    assert_allclose(display.tiles_[1].get_array().ravel(), blend[0] / 16)
    assert display.projection is None
    assert "Pixel blend" in texts(display)
    assert "Projection" not in texts(display)


def test_precomputed_features_are_shown_by_their_images(rng):
    train, test = rng.random((2, 3, 4, 4))
    hull, features = ConvexHullProjector().fit(TRIANGLE), [[1, 1], [2, 4], [5, 0]]
    names = pd.Series(["ant", "bee", "cat"], index=[2, 1, 0])
    farthest = FarthestSamplesDisplay.from_estimator(hull, features, names, samples=test)
    assert_array_equal(farthest.images, test[[1, 2, 0]])
    assert texts(farthest)[:4] == ["distance 1.41", "row 1\nbee", "distance 1", "row 2\ncat"]
    support = SupportDisplay.from_estimator(
        hull, features[1:2], ["fly"], samples=test[1:2], X_train=train, y_train=names
    )
    assert_array_equal(support.supports, train[[2, 1]])
    assert {"fly", "weight 0.75", "row 2\ncat", "row 1\nbee"} < set(texts(support))
    assert "distance 1.41" in support.ax_.get_title()


@pytest.mark.parametrize(
    "convert", [list, np.array, pl.Series, partial(pd.Series, index=[2, 1, 0])]
)
def test_texts_are_shown_as_a_table(convert):
    train = convert(["red red", "blue blue", r"$\nosuch$ green"])
    test = convert(["red", "red " * 900, "red red red blue blue"])
    words = CountVectorizer(vocabulary=["red", "blue", "green"])
    pipe = Pipeline([words, ConvexHullProjector()]).fit(train)
    farthest = FarthestSamplesDisplay.from_estimator(pipe, test, [0.123456, 1.0, 2.0])
    assert farthest.texts == [list(test)[row] for row in (1, 2, 0)]
    assert {"Distance", "898", "0.1235"} < set(texts(farthest))
    assert farthest.texts_[0].get_text().endswith("…")
    support = SupportDisplay.from_estimator(pipe, test[2:], X_train=train)
    assert_allclose(support.weights, [0.75, 0.25])
    assert [text.get_text() for text in support.texts_[1:]] == ["red red", "blue blue"]
    assert support.plot(n_terms=1).texts_[-1].get_text() == "(1 more)"
    FarthestSamplesDisplay.from_estimator(pipe, train).figure_.canvas.draw()


def test_samples_that_do_not_match_are_named():
    hull, words = ConvexHullProjector().fit(TRIANGLE), ["a", "b", "c"]
    for options, message in [
        ({}, "pass the images or texts as samples"),
        ({"samples": words}, "samples must have an entry for each"),
        ({"samples": "a"}, "got a string"),
        ({"samples": {"input_ids": [[1]]}}, "Pass the texts as samples"),
        ({"samples": ["a"], "y": [1, 2]}, "y must have an entry for each"),
    ]:
        with pytest.raises(ValueError, match=message):
            FarthestSamplesDisplay.from_estimator(hull, [[5, 5]], **options)
        with pytest.raises(ValueError, match=message):
            SupportDisplay.from_estimator(hull, [[5, 5]], X_train=words, **options)
    with pytest.raises(ValueError, match="X_train too"):
        SupportDisplay.from_estimator(hull, [[5, 5]], samples=["a"])


def test_signed_images_have_a_colour_bar():
    train = np.array([[[0, 0], [0, 0]], [[8, 0], [0, 0]]])
    query = np.array([[[2, 4], [0, 0]]])
    hull, signed = ConvexHullProjector().fit(train), ConvexHullProjector().fit(train - 3)
    bars = PerturbationDisplay.from_estimator(hull, query).colorbars_
    assert [(bar.vmin, bar.vmax) for bar in bars] == [(-4, 4)] * 2
    assert FarthestSamplesDisplay.from_estimator(hull, query).colorbars_ == []
    (bar,) = SupportDisplay.from_estimator(signed, query - 3).colorbars_
    assert (bar.vmin, bar.vmax) == (-3, 5)


@pytest.mark.parametrize("Display", IMAGE_DISPLAYS)
def test_bad_input_is_named(Display):
    X = load_digits().data[:10]
    with pytest.raises(NotFittedError):
        Display.from_estimator(ConvexHullProjector(), X[:1])
    with pytest.raises(TypeError, match=r"ConvexHullProjector.*got StandardScaler"):
        Display.from_estimator(StandardScaler().fit(X), X[:1])
    hull = ConvexHullProjector().fit(X)
    with pytest.raises(ValueError, match="pass image_shape"):
        Display.from_estimator(hull, X[:1])
    with pytest.raises(ValueError, match="holds 49 values"):
        Display.from_estimator(hull, X[:1], image_shape=(7, 7))


def test_too_many_queries_are_refused():
    images = load_digits().images
    hull = ConvexHullProjector().fit(images[:10])
    with pytest.raises(ValueError, match="Pass a few"):
        PerturbationDisplay.from_estimator(hull, images)
    with pytest.raises(ValueError, match="one query"):
        SupportDisplay.from_estimator(hull, images[:2])
    with pytest.raises(ValueError, match="the 10 samples"):
        SupportDisplay.from_estimator(hull, images[:1], X_train=images)


@pytest.mark.filterwarnings("error")
def test_boundary_lies_under_the_hull(pyplot):
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame({"a": [0, 4, 0, 1], "b": [0, 0, 400, 100]})
    model = make_pipeline(StandardScaler(), LinearRegression()).fit(X, X.a + X.b)
    display = HullBoundaryDisplay.from_estimator(model, X, margin=1, grid_resolution=5)
    grid = display.boundary
    assert sorted(display.vertices.tolist()) == [[0, 0], [0, 400], [4, 0]]
    assert (display.ax_.get_xlim(), display.ax_.get_ylim()) == ((-4, 8), (-400, 800))
    assert_allclose(grid.response, grid.xx0 + grid.xx1, atol=1e-9)
    assert (grid.ax_, display.ax_.get_xlabel()) == (display.ax_, "a")
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_boundary_of_a_classifier(n_classes, method):
    model = LogisticRegression().fit(TRIANGLE, np.arange(3) % n_classes)
    display = HullBoundaryDisplay.from_estimator(
        model, TRIANGLE, response_method=method, grid_resolution=10
    )
    assert display.boundary.response.shape[:2] == (10, 10)
    assert display.outline_ in display.ax_.patches


@pytest.mark.parametrize(
    ("X", "corners"),
    [
        ([[1, 5], [0, 6], [3, 3]], [[0, 6], [3, 3]]),
        ([[2, 1], [2, 0]], [[2, 0], [2, 1]]),
        ([[2, 1]], [[2, 1], [2, 1]]),
        ([[0, 0], [1e18, 0], [0, 1], [1e17, 0.1]], [[0, 0], [0, 1], [1e18, 0]]),
    ],
)
def test_flat_and_stretched_hulls(X, corners):
    assert sorted(HullBoundaryDisplay(X).plot().vertices.tolist()) == corners


def test_boundary_needs_two_columns():
    with pytest.raises(ValueError, match="2 columns"):
        HullBoundaryDisplay(np.eye(3))


def test_import_needs_no_matplotlib():
    code = "import sys, skhull.inspection; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("display", [*IMAGE_DISPLAYS, HullDistanceDisplay])
def test_frozen_estimators(display, images):
    train, test = images
    pipe = Pipeline([WaveletTransformer(), ConvexHullProjector()]).fit(train)
    field = "weights" if display is SupportDisplay else "distances"
    expected = getattr(display.from_estimator(pipe, test[:1]), field)
    for frozen in (FrozenEstimator(pipe), Pipeline([FrozenEstimator(step) for step in pipe])):
        assert_array_equal(getattr(display.from_estimator(frozen, test[:1]), field), expected)


def arrow_table(X):
    return pa.table(list(X.T), names=[f"x{k}" for k in range(X.shape[1])])


def tracked_tensor(X):
    torch = pytest.importorskip("torch")
    return torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.DataFrame, arrow_table, tracked_tensor, lambda X: [*tracked_tensor(X)]],
)
def test_any_container_is_drawn(convert):
    X = load_digits().data[:46]
    train, test, shape = convert(X[:40]), convert(X[40:]), {"image_shape": (8, 8)}
    hull, images = ConvexHullProjector().fit(train), X.reshape(-1, 8, 8)
    farthest = FarthestSamplesDisplay.from_estimator(hull, test, **shape)
    assert_array_equal(farthest.images, images[40 + farthest.indices])
    assert_array_equal(
        PerturbationDisplay.from_estimator(hull, test, **shape).images, images[40:]
    )
    support = SupportDisplay.from_estimator(hull, test[:1], X_train=train, **shape)
    assert_array_equal(support.supports, images[support.indices])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, tracked_tensor])
def test_any_container_gives_a_boundary(convert):
    X = convert(np.array([*TRIANGLE, [1, 1]], float))
    model = HullDistanceClassifier().fit(X, [0, 1, 1, 0])
    display = HullBoundaryDisplay.from_estimator(model, X, grid_resolution=np.uint8(20))
    assert sorted(display.vertices.tolist()) == sorted(TRIANGLE)
    assert display.boundary.response.shape == (20, 20)
