import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skhull.interpolation import (
    HilbertKernelClassifier,
    HilbertKernelRegressor,
    InterpolatingNeighborsClassifier,
    InterpolatingNeighborsRegressor,
)
from skhull.interpolation._base import InterpolatingRegressorMixin

REGRESSORS = [InterpolatingNeighborsRegressor, HilbertKernelRegressor]
CLASSIFIERS = [InterpolatingNeighborsClassifier, HilbertKernelClassifier]
TRIANGLE = [[0, 0], [4, 0], [0, 4]]

each_regressor = pytest.mark.parametrize("Regressor", REGRESSORS)
each_classifier = pytest.mark.parametrize("Classifier", CLASSIFIERS)
tree_and_brute_force = pytest.mark.parametrize("d", [3, 40])


def by_definition(Regressor, X, y, queries):
    distances, d = cdist(queries, X), X.shape[1]
    if Regressor is HilbertKernelRegressor:
        return softmax(-d * np.log(distances), axis=1) @ y
    weights = distances ** -min(2, d / 4)
    weights[distances > np.sort(distances, axis=1)[:, [9]]] = 0
    return weights @ y / weights.sum(axis=1)


def problem(rng, d):
    return rng.normal(size=(200, d)), rng.normal(size=200), rng.normal(size=(30, d))


@parametrize_with_checks([Estimator() for Estimator in REGRESSORS + CLASSIFIERS])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("Estimator", REGRESSORS + CLASSIFIERS)
def test_column_names(Estimator):
    check_dataframe_column_names_consistency(Estimator.__name__, Estimator())


@each_regressor
@tree_and_brute_force
@pytest.mark.parametrize("scale", [1, 1e-290, 1e-160, 1e-20, 1e160, 1e290])
def test_matches_the_definition_at_any_scale(Regressor, d, scale, rng):
    X, y, queries = problem(rng, d)
    predicted = Regressor().fit(X * scale, y).predict(queries * scale)
    assert_allclose(predicted, by_definition(Regressor, X, y, queries), atol=1e-12)


@each_regressor
@tree_and_brute_force
@pytest.mark.parametrize("moved", [slice(None), slice(None, None, 2)], ids=["all", "half"])
@pytest.mark.parametrize("offset", [1e3, 1e7, 1e12])
def test_large_offsets(Regressor, d, moved, offset, rng):
    X, y, queries = problem(rng, d)
    X[moved] += offset
    queries[moved] += offset
    model = Regressor().fit(X, y)
    expected = by_definition(Regressor, X, y, queries)
    assert_allclose(model.predict(queries), expected, atol=1e-10)
    assert_array_equal(model.predict(X), y)


@each_regressor
@tree_and_brute_force
@pytest.mark.parametrize(("scale", "outlier"), [(1, 1e30), (1, 1e299), (1e-200, 1e200)])
def test_a_gross_outlier_changes_nothing_near_the_rest(Regressor, d, scale, outlier, rng):
    X, y, queries = problem(rng, d)
    far = np.full((1, d), outlier)
    model = Regressor().fit(np.vstack([X * scale, far]), np.append(y, 5))
    expected = by_definition(Regressor, X, y, queries)
    assert_allclose(model.predict(queries * scale), expected, atol=1e-12)
    assert model.predict(far) == 5
    assert_allclose(model.predict(far * (1 + 1e-14)), 5, rtol=1e-8)


@each_regressor
def test_singular_weights(Regressor):
    assert Regressor().fit([[0], [10], [20]], [5, 7, 9]).predict([[10]]) == 7


@each_regressor
@tree_and_brute_force
def test_rows_one_rounding_apart_keep_their_own_targets(Regressor, d, rng):
    X, y, _ = problem(rng, d)
    X[:30] = X[0] + np.arange(30)[:, None] * np.spacing(X[0])
    assert_array_equal(Regressor().fit(X, y).predict(X), y)


def test_overflowing_powers():
    X = np.zeros((2, 784))
    X[0, 0], X[1, 1] = 1000, 1001
    predicted = HilbertKernelRegressor().fit(X, [0, 1]).predict(np.zeros((1, 784)))
    assert_allclose(predicted, 0.313543, atol=5e-7)


@each_regressor
@pytest.mark.parametrize("copies", [1, 15])
def test_duplicate_sites_are_averaged_in_any_order(Regressor, copies, rng):
    X = np.array(TRIANGLE + [[1, 1]] * 2 * copies)
    y = np.array([0, 4, 8] + [2, 6] * copies)
    merged = Regressor().fit(X[:4], [0, 4, 8, 4]).predict([[2, 1]])
    for order in (rng.permutation(len(X)) for _ in range(3)):
        model = Regressor().fit(X[order], y[order])
        assert_allclose(model.predict([[1, 1], [2, 1]]), [4, *merged], rtol=1e-14)


@each_regressor
def test_agreeing_duplicates_keep_their_target_and_zeros_have_no_sign(Regressor):
    model = Regressor().fit([[1.0]] * 7 + [[0.0], [-0.0]], [0.1] * 7 + [2, 6])
    assert_array_equal(model.predict([[1], [0]]), [0.1, 4])


@pytest.mark.parametrize("d", [8, 24])
def test_tied_neighbours_depend_on_neither_order_nor_batch(d, rng):
    X, queries = rng.integers(2, size=(1500, d)), rng.integers(2, size=(40, d)) + 0.25
    y, order = rng.normal(size=1500), rng.permutation(1500)
    together = InterpolatingNeighborsRegressor().fit(X, y).predict(queries)
    model = InterpolatingNeighborsRegressor().fit(X[order].astype(np.uint8), y[order])
    assert_allclose([model.predict([q])[0] for q in queries], together, atol=1e-13)


@each_regressor
def test_several_outputs(Regressor, rng):
    X, y, queries = problem(rng, 3)
    expected = by_definition(Regressor, X, y, queries)[:, None] * [1, -2]
    assert_allclose(Regressor().fit(X, y[:, None] * [1, -2]).predict(queries), expected)
    assert Regressor().fit(X, y[:, None]).predict(queries).shape == (30, 1)


@tree_and_brute_force
def test_power_one_is_distance_weighting(d, rng):
    X, _, queries = problem(rng, d)
    labels = rng.integers(4, size=len(X))
    ours = InterpolatingNeighborsClassifier(n_neighbors=7, power=1).fit(X, labels)
    theirs = KNeighborsClassifier(7, weights="distance").fit(X, labels)
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))


@each_classifier
@pytest.mark.parametrize("classes", [["cat", "dog"], [False, True], [-7, 2**60 + 1]])
def test_training_rows_keep_their_labels(Classifier, classes, rng):
    X, _, queries = problem(rng, 3)
    labels = rng.choice(classes, size=len(X))
    model = Classifier().fit(X, labels)
    assert_array_equal(model.predict(X), labels, strict=True)
    assert_array_equal(model.predict_proba(X), labels[:, None] == model.classes_)
    assert_allclose(model.predict_proba(queries).sum(axis=1), 1)


@each_classifier
def test_duplicates_share_a_vote(Classifier):
    model = Classifier().fit([[0]] * 40 + [[1]], ["a"] * 10 + ["b"] * 30 + ["a"])
    assert_allclose(model.predict_proba([[0], [0.5]]), [[0.25, 0.75], [0.625, 0.375]])


@each_regressor
@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        sparse.csr_array,
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.float16),
        lambda X: X.reshape(-1, 4, 5),
    ],
)
def test_data_as_users_hold_it(Regressor, hold, rng):
    X, y = rng.integers(256, size=(80, 20)).astype(float), rng.normal(size=60)
    predicted = Regressor().fit(hold(X[:60]), y).predict(hold(X[60:]))
    assert_allclose(predicted, by_definition(Regressor, X[:60], y, X[60:]), atol=1e-12)


@each_regressor
def test_model_owns_its_data_and_pickles_it_once(Regressor, rng):
    X, y, queries = problem(rng, 40)
    expected = by_definition(Regressor, X, y, queries)
    model = Regressor().fit(X, y)
    X[:], y[:] = 0, 0
    stored = pickle.dumps(model)
    assert len(stored) < 1.2 * X.nbytes
    assert_allclose(model.predict(queries), expected)
    assert_allclose(pickle.loads(stored).predict(queries), expected)


@pytest.mark.parametrize("Estimator", REGRESSORS + CLASSIFIERS)
def test_follows_working_memory(Estimator, rng):
    X, queries = rng.normal(size=(500, 3)), rng.normal(size=(10_000, 3))
    model = Estimator().fit(X, rng.integers(2, size=500))
    expected = model.predict(queries)
    with config_context(working_memory=1):
        tracemalloc.start()
        predicted = model.predict(queries)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 1.5 * 2**20
    assert_allclose(predicted, expected, atol=1e-10)


def test_a_query_without_weights_is_predicted_as_nan():
    class FirstQueryOnly(InterpolatingRegressorMixin):
        def _weights(self, queries):
            return sparse.csr_array([[0.5, 0.5], [0, 0]])

    model = FirstQueryOnly().fit([[0], [2]], [1, 3])
    assert_array_equal(model.predict([[1], [5]]), [2, np.nan])


@pytest.mark.parametrize(
    "options",
    [{"n_neighbors": value} for value in (0, 2.5, True)]
    + [{"power": value} for value in (0, np.nan, np.inf, "d", None)],
)
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        InterpolatingNeighborsRegressor(**options).fit(TRIANGLE, [0, 4, 8])


@each_regressor
def test_values_whose_distances_overflow_are_refused(Regressor):
    with pytest.raises(ValueError, match="distances overflow"):
        Regressor().fit([[-1e308], [1e308]], [0, 1])


@each_regressor
@pytest.mark.parametrize("table", ["airfoil.csv", "concrete.csv"])
def test_beats_a_linear_model_on_real_tables(Regressor, table, data_file):
    data = np.loadtxt(data_file(table), delimiter=",", skiprows=1)

    def score(model):
        folds = KFold(5, shuffle=True, random_state=0)
        pipeline = make_pipeline(StandardScaler(), model)
        return cross_val_score(pipeline, data[:, :-1], data[:, -1], cv=folds).mean()

    assert score(Regressor()) > score(LinearRegression()) + 0.1
