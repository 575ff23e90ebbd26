"""One fitted state, and one rule for options, on every estimator."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.preprocessing import StandardScaler

from skhull import (
    ConvexHullProjector,
    HilbertKernelRegressor,
    HullDistanceClassifier,
    HullMembership,
    HullOutlierDetector,
    InterpolatingNeighborsClassifier,
    InterpolatingNeighborsRegressor,
    Pipeline,
    SimplicialClassifier,
    SimplicialRegressor,
    WaveletTransformer,
)

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(300, 8)), rng.normal(size=(12, 8)) * np.c_[[0.2, 1.5] * 6]
y = np.arange(300) % 3

# Each estimator, a method, and options that change what it gives.
CASES = {
    ConvexHullProjector: ("transform", {"output": "residual", "solver": "greedy", "tol": 0.5}),
    HullMembership: ("contains", {"tol": 50.0}),
    HullDistanceClassifier: ("transform", {"n_neighbors": 2, "locality": 0.5}),
    HullOutlierDetector: ("decision_function", {"false_alarm_rate": 0.5, "n_neighbors": 2}),
    SimplicialRegressor: ("predict", {"outside": "nan"}),
    SimplicialClassifier: ("predict_proba", {"outside": "nearest"}),
    InterpolatingNeighborsRegressor: ("predict", {"n_neighbors": 2, "power": 9}),
    InterpolatingNeighborsClassifier: ("predict_proba", {"n_neighbors": 2}),
    HilbertKernelRegressor: ("predict", {}),
    WaveletTransformer: ("transform", {"wavelet": "db2", "level": 2}),
}
every_estimator = pytest.mark.parametrize("estimator", CASES)


def having(option):
    return [estimator for estimator in CASES if option in estimator().get_params()]


def answer(model):
    return getattr(model, CASES[type(model)][0])(Q)


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def interrupt(*arguments):
    raise KeyboardInterrupt


@every_estimator
def test_an_interrupted_fit_changes_nothing(estimator, monkeypatch):
    fresh, fitted = estimator(), estimator().fit(X, y)
    expected = answer(fitted)
    with monkeypatch.context() as patch:
        patch.setattr(estimator, "_freeze", interrupt)  # The last thing that a fit does.
        for model in (fresh, fitted):
            with pytest.raises(KeyboardInterrupt):
                model.fit(X[:99, :4] + 5, y[:99] + 1)
    assert vars(fresh) == vars(estimator())
    with pytest.raises(NotFittedError):
        answer(reloaded(fresh))
    assert_array_equal(answer(fitted), expected)
    assert_array_equal(answer(reloaded(fitted)), expected)


@pytest.mark.parametrize(
    ("estimator", "method", "arguments", "message"),
    [
        (HullDistanceClassifier, "fit", (X + 5, y[:9]), "inconsistent"),
        (SimplicialRegressor, "fit", (X[:, :3], y[:9]), "inconsistent"),
        (HilbertKernelRegressor, "fit", ([[1e308], [0]], [0, 1]), "overflow"),
        (HullMembership, "fit", ([[1e308], [0]],), "overflow"),
        (HullOutlierDetector, "fit", (X + 5, None, 0 * y), "one group"),
        (ConvexHullProjector, "fit_transform", (X[:1],), "1 sample"),
        (HullDistanceClassifier, "fit_transform", (X + 5, y, y[:9]), "groups"),
        (WaveletTransformer, "fit_transform", (np.ones((2, 3, 9, 9)),), "channels first"),
    ],
)
def test_a_failed_refit_keeps_the_old_fit(estimator, method, arguments, message):
    model = estimator().fit(X, y)
    expected = answer(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(*arguments)
    assert_array_equal(answer(model), expected)
    assert_array_equal(answer(reloaded(model)), expected)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_a_failed_refit_keeps_every_step_of_a_pipeline(method):
    pipe = Pipeline([Pipeline([StandardScaler()]), HullDistanceClassifier()]).fit(X, y)
    expected = pipe.transform(Q)
    with pytest.raises(ValueError, match="inconsistent"):
        getattr(pipe, method)(3 * X + 5, y[:9])
    assert_array_equal(pipe.transform(Q), expected)


@every_estimator
def test_fitted_arrays_are_read_only_and_the_users_are_not(estimator):
    rows, labels = X.copy(), y.copy()
    model = estimator().fit(rows, labels)
    for each in (model, reloaded(model)):
        arrays = [value for value in vars(each).values() if isinstance(value, np.ndarray)]
        assert {array.flags.writeable for array in arrays} == {False}
    assert rows.flags.writeable
    assert labels.flags.writeable


@pytest.mark.parametrize("estimator", [each for each in CASES if CASES[each][1]])
def test_options_take_effect_at_the_next_fit(estimator):
    model, options = estimator().fit(X, y), CASES[estimator][1]
    before, after = answer(model), answer(estimator(**options).fit(X, y))
    assert not np.array_equal(before, after)
    for changes in (dict.fromkeys(options, "nonsense"), options):
        model.set_params(**changes)
        assert_array_equal(answer(model), before)
        assert_array_equal(answer(reloaded(model)), before)
    assert_array_equal(answer(reloaded(model).fit(X, y)), after)


def test_editing_an_option_in_place_waits_for_the_next_fit_too():
    model = ConvexHullProjector(output=["distance"]).fit(X)
    model.output.append("residual")
    assert model.transform(Q).shape == (12, 1)


@pytest.mark.parametrize("estimator", having("max_steps"))
def test_resources_apply_and_are_checked_at_once(estimator):
    model = estimator().fit(X, y)
    for name, value in [("max_steps", 0), ("n_jobs", 0), ("verbose", "no"), ("device", "?")]:
        with pytest.raises((TypeError, ValueError), match=name):
            answer(reloaded(model).set_params(**{name: value}))
    with pytest.warns(ConvergenceWarning):
        answer(model.set_params(max_steps=1))


@pytest.mark.parametrize(
    ("estimator", "option", "odd", "plain"),
    [
        (estimator, option, odd, plain)
        for option, odd, plain in [
            ("n_neighbors", np.uint8(200), 200),
            ("n_neighbors", np.int8(127), 127),
            ("n_neighbors", 10**30, 300),
            ("max_steps", np.uint8(255), 255),
            ("max_steps", 10**30, None),
            ("n_jobs", np.int8(-1), -1),
            ("n_jobs", 10**30, 2),
            ("level", 10**30, None),
            ("n_coefficients", np.uint8(3), 3),
        ]
        for estimator in having(option)
    ],
)
def test_any_integer_acts_as_the_plain_one(estimator, option, odd, plain):
    results = (answer(estimator(**{option: value}).fit(X, y)) for value in (odd, plain))
    np.testing.assert_allclose(*results, rtol=1e-12, atol=1e-12)


def warned_from(call, *arguments, category=ConvergenceWarning):
    with pytest.warns(category) as caught:
        call(*arguments)
    return {warning.filename for warning in caught}


@pytest.mark.parametrize("estimator", having("max_steps"))
def test_warnings_point_at_the_caller(estimator):
    methods = "transform predict predict_proba decision_function score_samples project "
    methods += "contains separate weights p_values report"
    pipe = Pipeline([StandardScaler(), estimator()]).fit(X, y)
    pipe[-1].set_params(max_steps=1)
    for model in (pipe, pipe[-1]):
        for method in filter(partial(hasattr, model), methods.split()):
            assert warned_from(getattr(model, method), Q) == {__file__}


def test_warnings_in_fit_point_at_the_caller():
    pipe = Pipeline([ConvexHullProjector(max_steps=1), StandardScaler()])
    assert warned_from(clone(pipe).set_output(transform="pandas").fit, X) == {__file__}
    for model in (HullOutlierDetector(), WaveletTransformer(wavelet="bior2.2")):
        assert warned_from(Pipeline([model]).fit, X[:9], category=UserWarning) == {__file__}


@pytest.mark.parametrize("outside", ["project", "nearest", "nan"])
def test_simplicial_weights_have_the_indices_that_scikit_learn_takes(outside):
    weights = SimplicialRegressor(outside=outside).fit(X, y).weights(Q)
    assert weights.indices.dtype == weights.indptr.dtype == np.int32
