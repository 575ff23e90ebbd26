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
    assert display.ax_.get_xlabel() == "Outlier score"
    assert_array_equal(display.flagged, hull.predict(Q) == -1)
    assert display.ax_.lines[-1].get_xdata()[0] == -hull[-1].offset_


def on_the_axes(display, points):
    """Give where points are drawn, from (0, 0) at the lower left to (1, 1)."""
    display.figure_.canvas.draw()
    return (display.ax_.transData - display.ax_.transAxes).transform(points)


def test_flagged_samples_have_their_own_colour():
    display = HullErrorDisplay([1, 2, 3], [4, 5, 6], threshold=2).plot()
    first, second, third = display.scatter_.get_facecolors().tolist()
    assert first == second != third
    assert "Flagged: 1 of 3" in display.ax_.get_legend_handles_labels()[1]


def test_one_outlier_leaves_the_trend_readable():
    values = np.r_[np.linspace(0.1, 2, 199), 1e6]
    display = HullErrorDisplay(values, values).plot()
    assert_allclose(display.bin_median_errors, display.bin_distances)
    trend = on_the_axes(display, np.c_[display.bin_distances, display.bin_median_errors])
    assert (np.ptp(trend, axis=0) > 0.3).all()
    assert (on_the_axes(display, [[1e6, 1e6]]) < 1).all()


def test_rare_errors_fill_the_axis():
    errors = np.isin(np.arange(1000), [600, 900, 901, 902, 903, 904])
    display = HullErrorDisplay(np.arange(1, 1001), errors).plot()
    trend = on_the_axes(display, np.c_[display.bin_distances, display.bin_errors])
    assert np.ptp(trend[:, 1]) > 0.5
    assert display.ax_.get_xlim()[0] < 1 < 1000 < display.ax_.get_xlim()[1]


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
