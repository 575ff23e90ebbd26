"""``rescale`` on the simplicial estimators."""

import pickle
import tracemalloc
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator
from sklearn.datasets import load_digits
from sklearn.metrics import r2_score

from benchmarks.rescaling import piston
from skhull import HullMembership, SimplicialClassifier, SimplicialRegressor

UNITS = np.array([1e-3, 7, 3e4])

each_mode = pytest.mark.parametrize("rescale", ["auto", True])


def fit(X, y=None, **options):
    return SimplicialRegressor(**options).fit(X, np.zeros(len(X)) if y is None else y)


def test_a_piston_in_physical_units():
    automatic, by_range, raw = (
        fit(*piston(1000), rescale=rescale).score(*piston(1000, seed=1))
        for rescale in ("auto", True, False)
    )
    assert min(automatic, by_range) > 0.93
    assert raw < 0.5


@pytest.mark.parametrize("rescale", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_agrees_with_scipy(rescale, dtype, rng):
    X, Q = ((5 + rng.random((2, 300, 3))) * [0.1, 1, 30]).astype(dtype)
    y = rng.random(300)
    expected = LinearNDInterpolator(X, y, rescale=rescale)(Q)
    assert_allclose(fit(X, y, outside="nan", rescale=rescale).predict(Q), expected, atol=1e-9)
    nearest = NearestNDInterpolator(X, y, rescale=rescale)(Q)
    predicted = fit(X, y, outside="nearest", rescale=rescale).predict(Q)
    assert_allclose(predicted, np.where(np.isnan(expected), nearest, expected), atol=1e-9)


@each_mode
@pytest.mark.parametrize("size", [1, 1e-280, 1e280])
def test_it_is_the_model_of_the_divided_columns(rescale, size, rng):
    (X, Q), y = rng.normal(size=(2, 200, 3)) * UNITS * size, rng.random(200)
    model = fit(X, y, rescale=rescale)
    expected = fit(X / model.scale_, y, rescale=False).predict(Q / model.scale_)
    assert_allclose(model.predict(Q), expected, atol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Q), model.predict(Q))


@pytest.mark.parametrize(("ratio", "is_rescaled"), [(1, False), (9, False), (11, True)])
@pytest.mark.parametrize("n", [3, 500])
def test_auto_waits_for_a_factor_of_ten(ratio, is_rescaled, n, rng):
    column = rng.random(n)
    X = np.c_[column, ratio * rng.permutation(column)]
    assert (fit(X).scale_ is not None) == is_rescaled


@pytest.mark.parametrize("n", [20, 100, 1797])
def test_auto_leaves_digits_alone(n):
    assert (
        SimplicialClassifier().fit(*(a[:n] for a in load_digits(return_X_y=True))).scale_
        is None
    )


@pytest.mark.parametrize("n", [50, 5000])
def test_auto_leaves_mnist_alone(n, data_file):
    assert fit(np.load(data_file("mnist.npz"))["X_train"][:n].reshape(n, -1)).scale_ is None


@pytest.mark.parametrize(
    "extra",
    [
        lambda rng: np.full(500, 1e9),
        lambda rng: rng.choice([0.3, 0.1 + 0.2], 500),
        lambda rng: rng.random(500) < 0.01,
        lambda rng: (rng.random(500) < 0.01) + 1e-16 * rng.normal(size=500),
    ],
    ids=["constant", "rounded constant", "rare flag", "rare flag with noisy zeros"],
)
def test_a_column_that_hardly_varies_starts_no_rescaling(extra, rng):
    assert fit(np.c_[100 * rng.random((500, 2)), extra(rng)]).scale_ is None


@pytest.mark.parametrize("noise", [0, 1e-16])
def test_flags_and_one_hot_columns_keep_their_unit(noise, rng):
    flags = np.c_[np.eye(30)[rng.integers(30, size=900)], rng.random(900) < 0.005]
    X = np.c_[1e5 * rng.random(900), flags + noise * rng.normal(size=flags.shape)]
    assert_array_equal(fit(X).scale_[1:], 1)


@each_mode
def test_a_constant_column_counts_for_nothing(rescale, rng):
    (X, Q), y = rng.normal(size=(2, 200, 3)) * UNITS, rng.random(200)
    model = fit(np.c_[X, np.zeros(200)], y, rescale=rescale)
    expected = fit(X, y, rescale=rescale).predict(Q)
    assert_allclose(model.predict(np.c_[Q, np.full(200, 1e12)]), expected, atol=1e-9)
    assert fit([[1, 2]] * 3, [3, 4, 5], rescale=rescale).predict([[0, 0]]) == 4


def test_a_rounded_constant_is_not_blown_up(rng):
    (X, Q), y = rng.normal(size=(2, 200, 3)) * UNITS, rng.random(200)
    rounded = np.c_[X, rng.choice([0.3, 0.1 + 0.2], 200)]
    predicted = fit(rounded, y).predict(np.c_[Q, np.full(200, 0.3)])
    assert_allclose(predicted, fit(X, y).predict(Q), atol=1e-9)


@pytest.mark.parametrize("fill", [-999, 1e20])
@pytest.mark.parametrize("share", [0.01, 0.3])
def test_fill_values_do_not_squash_their_column(fill, share, rng):
    X, Q = rng.random((2, 600, 3))
    y, truth = (np.sin(6 * rows).prod(axis=1) for rows in (X, Q))
    X[rng.random(600) < share, 1] = fill
    assert r2_score(truth, fit(X * UNITS, y).predict(Q * UNITS)) > 0.8


@each_mode
def test_a_lattice_has_one_triangulation_in_any_order(rescale, rng):
    X = np.array(list(product(range(6), repeat=3))) * UNITS + [0.1, 0, 1e6]
    y, order = rng.random(len(X)), rng.permutation(len(X))
    path = np.linspace(*rng.uniform(X[0], X[-1], (2, 3)), 3000)
    values = fit(X, y, rescale=rescale).predict(path)
    assert np.abs(np.diff(values)).max() < 0.01  # Switching diagonals would jump.
    assert_array_equal(fit(X[order], y[order], rescale=rescale).predict(path), values)


@each_mode
@pytest.mark.parametrize("outside", ["project", "nearest", "nan"])
def test_training_rows_keep_their_targets_exactly(rescale, outside, rng):
    X, y = rng.normal(size=(300, 3)) * UNITS, rng.normal(size=300)
    X[:30] = X[0] + np.arange(30)[:, None] * np.spacing(X[0])  # One rounding apart.
    X[30:33] = [[1e-30, 0, 0], [2e-30, 0, 0], [0, 0, 0]]  # Equal, once they are centred.
    assert_array_equal(fit(X, y, rescale=rescale, outside=outside).predict(X), y)


@each_mode
def test_outside_is_judged_on_the_raw_values(rescale, rng):
    X = ((100 + rng.random((40, 3))) * UNITS).astype(np.float32)
    corners = X[X.argmax(axis=0)].astype(float)
    Q = np.vstack([corners * (1 + step) for step in np.geomspace(1e-9, 1e-5, 30)])
    inside = HullMembership().fit(X).contains(Q)
    assert 0 < inside.mean() < 1
    assert_array_equal(np.isfinite(fit(X, rescale=rescale, outside="nan").predict(Q)), inside)


@pytest.mark.parametrize(("rescale", "peaks"), [("auto", [3, 255]), (True, [255, 255])])
def test_narrow_rows_are_not_widened(rescale, peaks, rng):
    X = rng.integers(peaks * 50, size=(20_000, 100), endpoint=True).astype(np.uint8)
    fit(X[:9])  # Compile first.
    tracemalloc.start()
    model = fit(X, rescale=rescale)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert model.scale_ is not None
    assert kept < 2 * X.nbytes


@pytest.mark.parametrize("rescale", ["always", None, 1])
def test_a_bad_value_is_named(rescale):
    with pytest.raises((TypeError, ValueError), match="rescale"):
        fit(np.eye(3), rescale=rescale)
