import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

from skhull import ConvexHullProjector, HullErrorDisplay, HullOutlierDetector, Pipeline

pytestmark = pytest.mark.usefixtures("pyplot")


def test_bins_and_artists(pyplot):
    distances, errors = [0, 0, 1, 2, 3, 4], [0, 2, 3, 5, 6, 10]
    _, ax = pyplot.subplots()
    display = HullErrorDisplay(distances=distances, errors=errors, n_bins=2).plot(ax)
    assert_allclose(display.bin_distances, [0, 1.5, 3.5])
    assert_allclose(display.bin_errors, [1, 4, 8])
    assert_allclose(display.bin_standard_errors, [1, 1, 2])
    ranks = np.corrcoef([1.5, 1.5, 3, 4, 5, 6], range(6))[0, 1]
    assert display.correlation == pytest.approx(ranks)
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert_array_equal(display.scatter_.get_offsets(), np.c_[distances, errors])
    assert_allclose(display.errorbar_[0].get_xydata(), [[0, 1], [1.5, 4], [3.5, 8]])


@pytest.mark.parametrize(("error", "power"), [(None, 1), ("squared", 2)])
def test_a_regressor(error, power):
    X, Q = np.array([[0.0], [1.0]]), np.array([[0.5], [2], [4]])
    model, hull = LinearRegression().fit(X, [0, 1]), ConvexHullProjector().fit(X)
    display = HullErrorDisplay.from_estimator(model, Q, Q**2, hull=hull, error=error)
    assert_allclose(display.distances, [0, 1, 3])
    assert_allclose(display.errors, np.array([0.25, 2, 12]) ** power)


def test_a_classifier_and_a_detector_in_a_pipeline(rng):
    X, Q = rng.normal(size=(2, 40, 2))
    y = pd.Series(np.where(Q[:, 0] > 0, "yes", "no"), index=range(40, 0, -1))
    model = DummyClassifier().fit(X, ["no"] * 40)
    hull = Pipeline([StandardScaler(), HullOutlierDetector()]).fit(X)
    display = HullErrorDisplay.from_estimator(model, Q, y, hull=hull)
    assert_array_equal(display.errors, Q[:, 0] > 0)
    assert_array_equal(display.distances, -hull.score_samples(Q))
    assert display.ax_.get_ylabel() == "Error rate"


def test_outputs_are_averaged_and_never_wrap():
    true, predicted = np.uint8([[0, 0], [5, 5]]), np.uint8([[1, 3], [5, 1]])
    display = HullErrorDisplay.from_predictions(true, predicted, distances=[[1], [2]])
    assert_array_equal(display.errors, [2, 2])


@pytest.mark.filterwarnings("error")
def test_all_samples_inside():
    display = HullErrorDisplay.from_predictions([1, 2], [0, 0], distances=[0, 0])
    assert np.isnan(display.correlation)
    assert_array_equal(display.bin_errors, [1.5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"distances": [-1, -2]}, "negative"),
        ({"distances": [1, np.nan]}, "NaN"),
        ({"distances": [1, 2, 3]}, "inconsistent"),
        ({"distances": np.ones((2, 2))}, "one value a sample"),
        ({"y_pred": np.ones((2, 2))}, "shape"),
        ({"error": "huber"}, "one of"),
        ({"n_bins": 0}, "n_bins"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"y_true": [1, 2], "y_pred": [1, 3], "distances": [0, 1]}
    with pytest.raises(ValueError, match=message):
        HullErrorDisplay.from_predictions(**good | change)
