"""scikit-learn's own checks, on the estimators that use the engine."""

import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullMembership,
    SimplicialClassifier,
    SimplicialRegressor,
)

TRANSFORMERS = [
    ConvexHullProjector(),
    ConvexHullProjector(output=("distance", "projection", "residual"), tol=1e-12),
    HullDistanceClassifier(),
    HullDistanceClassifier(n_neighbors=8, locality=0.1),
]
ESTIMATORS = [
    *TRANSFORMERS,
    ConvexHullProjector(output="weights"),
    ConvexHullProjector(leave_one_out=False),
    HullDistanceClassifier(leave_one_out=False),
    HullMembership(),
    HullMembership(tol=0.1),
    SimplicialClassifier(),
    SimplicialRegressor(),
    SimplicialRegressor(outside="nearest", rescale=True),
]


def expected_failures(estimator):
    failures = {}
    if getattr(estimator, "leave_one_out", False):
        checks = ["check_transformer_general", "check_transformer_data_not_an_array"]
        failures |= dict.fromkeys(checks, "fit_transform leaves each row out")
    if isinstance(estimator, HullDistanceClassifier) and estimator.locality:
        reason = "decisions compare distances, and probabilities their squares"
        failures["check_decision_proba_consistency"] = reason
    return failures


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency("", estimator)


@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_names_out(estimator):
    estimator_checks.check_transformer_get_feature_names_out("", estimator)
    estimator_checks.check_transformer_get_feature_names_out_pandas("", estimator)
    estimator_checks.check_set_output_transform_pandas("", estimator)
