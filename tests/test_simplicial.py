from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import SQUARE, TRIANGLE, highs_weights
from scipy.interpolate import LinearNDInterpolator
from sklearn.model_selection import KFold, cross_val_score

from skhull import SimplicialClassifier, SimplicialRegressor

GRID = np.array(list(product(range(3), repeat=2)))


def predict(X, y, Q, **options):
    return SimplicialRegressor(**options).fit(X, y).predict(Q)


@pytest.mark.parametrize("d", [2, 3, 4, 5])
def test_agrees_with_scipy(d, rng):
    X, y, Q = rng.random((300, d)), rng.random((300, 2)), rng.random((400, d))
    expected = LinearNDInterpolator(X, y)(Q)
    assert 0 < np.isnan(expected).mean() < 1
    assert_allclose(predict(X, y, Q, outside="nan"), expected, atol=1e-9)


@pytest.mark.parametrize("d", [8, 16, 32])
def test_agrees_with_highs(d, rng):
    X, y, Q = rng.normal(size=(600, d)), rng.random(600), 0.2 * rng.normal(size=(5, d))
    assert_allclose(predict(X, y, Q), [highs_weights(X, q) @ y for q in Q], atol=1e-9)


@pytest.mark.parametrize(("n", "offset"), [(2000, 0), (2000, 1e6), (20, 0)])
def test_reproduces_affine_functions(n, offset, rng):
    X, slope = rng.normal(size=(n, 30)), rng.normal(size=30)
    Q = rng.dirichlet(np.full(n, 20 / n), 20) @ X
    assert_allclose(predict(X + offset, X @ slope + 3, Q + offset), Q @ slope + 3, atol=1e-8)


def test_no_nan_along_an_edge():
    X = np.array([[0, 0], [0, 0.001], [7, -3]])
    assert_allclose(predict(X, np.ones(3), np.linspace(X[0], X[2], 101), outside="nan"), 1)


@pytest.mark.parametrize(
    ("outside", "value"), [("project", 5.8), ("nearest", 4), ("nan", np.nan)]
)
def test_outside(outside, value):
    Q = [[3.2, 2.8], [1, 2], [3.2, 2.8], [0, 0]]
    assert_allclose(predict(TRIANGLE, [0, 4, 8], Q, outside=outside), [value, 5, value, 0])
    assert_allclose(predict(TRIANGLE, [0, 4, 8], Q[:1], outside=outside), [value])


def test_outside_raises_by_the_membership_test():
    model = SimplicialRegressor(outside="raise").fit(SQUARE * [8.5e17, 0.5], np.ones(4))
    assert_allclose(model.predict([[8e17, 0.5]]), 1)
    with pytest.raises(ValueError, match=r"1 of 2 queries are outside.*position 1"):
        model.predict([[8e17, 0.5], [8e17, 1.001]])


def test_a_classifier_has_no_nan():
    with pytest.raises(ValueError, match="outside must be one of"):
        SimplicialClassifier(outside="nan").fit(TRIANGLE, [0, 0, 1])


def test_weights_can_be_reused():
    model = SimplicialRegressor().fit(TRIANGLE, [0, 4, 8])
    assert_allclose(model.weights([[1, 2]]).toarray(), [[0.25, 0.25, 0.5]])
    assert_allclose(model.weights([[3, 3]]) @ [0, 4, 8], [6])


def test_lattice():
    assert_allclose(predict(GRID, GRID @ [2, 3], [[0.5, 0.5]]), 2.5)


def test_a_lattice_has_one_triangulation(rng):
    X = np.array(list(product(range(6), repeat=3)))
    path = np.linspace(5 * rng.random(3), 5 * rng.random(3), 3000)
    values = predict(X, rng.random(len(X)), path)
    assert np.abs(np.diff(values)).max() < 0.01  # Switching diagonals would jump.


def test_tied_triangulations_ignore_row_order():
    y = np.array([0, 0, 0, 1])
    values = [predict(SQUARE[[*o]], y[[*o]], [[1, 1]])[0] for o in permutations(range(4))]
    assert set(np.round(values, 12)) in ({0}, {0.5})


def test_duplicate_sites_are_averaged():
    X, y = np.vstack([[1, 1], TRIANGLE, [1, 1]]), [2, 0, 0, 0, 6]
    model = SimplicialRegressor().fit(X, y)
    assert model.predict([[1, 1]]) == 4
    assert_allclose(model.weights([[1, 1]]).toarray(), [[0.5, 0, 0, 0, 0.5]])


@pytest.mark.parametrize(("n", "d"), [(3, 1), (2000, 2), (20_000, 9), (300, 40)])
def test_a_training_row_gets_its_own_value_exactly(n, d, rng):
    X, y = rng.normal(size=(n, d)) + 1000, rng.normal(size=n)
    assert_array_equal(predict(X, y, X[:300]), y[:300])
    assert_array_equal(SimplicialClassifier().fit(X, y > 0).predict(X[:90]), y[:90] > 0)


@pytest.mark.parametrize(
    ("name", "target"), [("airfoil", "sound_db"), ("concrete", "strength")]
)
def test_real_tables(name, target, data_file):
    X = pd.read_csv(data_file(f"{name}.csv"))
    y, folds = X.pop(target), KFold(5, shuffle=True, random_state=0)
    assert cross_val_score(SimplicialRegressor(), X, y, cv=folds).mean() > 0.8
    # Raw units differ by up to 1e7. That makes a poor model, but must still converge.
    raw = SimplicialRegressor(rescale=False)
    assert cross_val_score(raw, X, y, cv=folds, error_score="raise").mean() > 0
