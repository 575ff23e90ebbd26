import pickle
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, pipeline
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler
from sklearn.utils import estimator_checks

from skhull import Pipeline, WaveletTransformer

METHODS = ["project", "contains", "separate", "weights", "p_values", "report"]


def echo(name):
    return lambda self, X=None, **params: (name, X, params)


class Echo(BaseEstimator):
    """Answers each hull method with what it was asked."""

    project, contains, separate, weights, p_values, report = map(echo, METHODS)

    def fit(self, X, y=None):
        self.rows_ = X
        return self


@pytest.fixture
def X(rng):
    return rng.normal(size=(12, 4, 6))


ESTIMATORS = [
    Pipeline([WaveletTransformer(), MaxAbsScaler()]),
    Pipeline([WaveletTransformer(level=2), ("last", LogisticRegression())]),
]
# scikit-learn's own Pipeline fails these too.
INHERITED_FAILURES = {
    "check_dont_overwrite_parameters": "fit replaces steps",
    "check_estimators_overwrite_params": "fit replaces steps",
}


@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda _: INHERITED_FAILURES
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ],
)
def test_checks_that_the_suite_omits(check):
    check("Pipeline", clone(ESTIMATORS[0]))


def test_steps_are_named():
    steps = [StandardScaler(), "passthrough", StandardScaler(), ("last", Echo())]
    given = list(steps)
    names = ["standardscaler-1", "passthrough", "standardscaler-2", "last"]
    assert list(Pipeline(steps).named_steps) == names
    assert list(Pipeline([]).set_params(steps=steps).named_steps) == names
    assert steps == given


def test_named_steps_are_kept_as_the_same_list():
    steps = [("scale", StandardScaler())]
    assert Pipeline(steps).steps is steps


def test_options_are_those_of_scikit_learn():
    assert Pipeline([]).get_params() == pipeline.Pipeline([]).get_params()


class Validated(Echo):
    def fit(self, X, y=None, X_val=None):
        self.rows_, self.validation_rows_ = X, X_val
        return self


@pytest.mark.skipif(
    not pipeline.Pipeline([]).transform_input, reason="needs scikit-learn 1.10 or later"
)
def test_validation_rows_are_transformed_by_default(X):
    with config_context(enable_metadata_routing=True):
        last = Validated().set_fit_request(X_val=True)
        pipe = Pipeline([StandardScaler(), last]).fit(X[:, 0], X_val=X[:3, 0])
    assert_allclose(pipe[-1].validation_rows_, pipe[-1].rows_[:3])


@pytest.mark.parametrize("method", METHODS)
def test_method_gets_transformed_queries_and_options(X, method):
    steps = [WaveletTransformer(), None, "passthrough", StandardScaler(), Echo()]
    pipe = Pipeline(steps).fit(X)
    name, queries, params = getattr(pipe, method)(X[:3], option=1)
    assert (name, params) == (method, {"option": 1})
    assert_allclose(queries, pipe[-1].rows_[:3])


@pytest.mark.parametrize("method", METHODS)
def test_method_exists_only_if_the_last_step_has_it(X, method):
    pipe = Pipeline([WaveletTransformer(), Echo()])
    with pytest.raises(NotFittedError):
        getattr(pipe, method)(X)
    assert not hasattr(pipe[:-1], method)
    assert not hasattr(pipe.set_params(echo="passthrough"), method)
    assert not hasattr(Pipeline([]), method)


@pytest.mark.parametrize("params", [{}, {"groups": [0, 1] * 6}])
def test_leaving_out_skips_the_transforms(X, params):
    calls = []
    pipe = Pipeline([FunctionTransformer(calls.append), Echo()])
    with pytest.raises(NotFittedError):
        pipe.project(**params)
    assert pipe.fit(X).project(**params) == ("project", None, params)
    assert len(calls) == 1


class Grouped(Echo):
    def fit(self, X, y=None, groups=None):
        self.groups_ = groups
        return self

    def transform(self, X):
        return X

    def fit_transform(self, X, y=None, groups=None):
        return self.fit(X, y, groups).transform(X)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_groups_reach_every_step_that_takes_them(X, method):
    pipe = Pipeline([WaveletTransformer(), Pipeline([Grouped()]), Grouped()])
    getattr(pipe, method)(X, groups=[0, 1] * 6)
    assert pipe[1][0].groups_ == pipe[2].groups_ == [0, 1] * 6
    with pytest.raises(ValueError, match="no step of the pipeline uses them"):
        getattr(pipe[:1], method)(X, groups=[0, 1] * 6)


@pytest.mark.parametrize("method", ["p_values", "report"])
def test_training_rows_are_scored_without_queries(X, method):
    pipe = Pipeline([WaveletTransformer(), Echo()]).fit(X)
    assert getattr(pipe, method)() == (method, None, {})


def test_single_step_and_nesting(X):
    assert Pipeline([Echo()]).fit(X).contains(X)[1] is X
    nested = Pipeline([WaveletTransformer(), Pipeline([StandardScaler(), Echo()])]).fit(X)
    assert_allclose(nested.project(X)[1], nested[-1][-1].rows_)
    assert nested.project() == ("project", None, {})


def test_clone_slice_and_pickle_keep_the_class(X):
    pipe = Pipeline([WaveletTransformer(), Echo()]).set_params(wavelettransformer__level=2)
    expected = WaveletTransformer(level=2).fit_transform(X)
    twin = pickle.loads(pickle.dumps(clone(pipe).fit(X)))
    assert_allclose(twin.project(X)[1], expected)
    assert_allclose(twin[1:].project(twin[:1].transform(X))[1], expected)
    assert not hasattr(pipe[-1], "rows_")


def test_column_names_reach_the_last_step(X):
    pipe = Pipeline([WaveletTransformer(), Echo()]).set_output(transform="pandas").fit(X)
    assert list(pipe.report(X)[1].columns[:2]) == ["aa1_0_0", "aa1_0_1"]


def test_grid_search_reuses_cached_transforms(tmp_path):
    digits = load_digits()
    steps = [WaveletTransformer(), KNeighborsClassifier()]
    grid = {
        "wavelettransformer__n_coefficients": [1, 30],
        "kneighborsclassifier__n_neighbors": [1, 3, 5],
    }
    search = GridSearchCV(Pipeline(steps, memory=str(tmp_path)), grid, cv=2, refit=False)
    search.fit(digits.images[:200], digits.target[:200])
    assert search.best_params_["wavelettransformer__n_coefficients"] == 30
    assert len(list(tmp_path.rglob("output.pkl"))) == 2 * 2


def test_importing_skhull_does_not_import_torch():
    code = "import sys, skhull; skhull.TorchEmbedder; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
