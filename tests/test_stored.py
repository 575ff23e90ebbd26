"""Pickles that earlier commits wrote, with ``stored/store.py``, must go on working."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullOutlierDetector,
    SimplicialRegressor,
)
from skhull.outliers._score.checks import MARGINS

STORED = Path(__file__).parent / "stored"

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning",
    "ignore:X does not have valid feature names",
)


def assert_same(actual, expected):
    actual, expected = (
        each.toarray() if sparse.issparse(each) else np.asarray(each)
        for each in (actual, expected)
    )
    if expected.dtype.kind == "f":
        assert_allclose(actual, expected, atol=1e-9)
    else:
        assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "name", sorted(path.relative_to(STORED).as_posix() for path in STORED.rglob("*.pickle"))
)
def test_what_was_stored_gives_its_answers(name, monkeypatch):
    monkeypatch.chdir((STORED / name).parent)
    for model, method, queries, answers in pickle.loads((STORED / name).read_bytes()):
        assert clone(model).get_params().keys() == model.get_params().keys()
        if method is None:
            with pytest.raises(NotFittedError):
                check_is_fitted(model)
            check_is_fitted(model.fit(np.random.default_rng(0).random((40, 4)), [0, 1] * 20))
            continue
        queries = pd.DataFrame(queries) if isinstance(queries, dict) else queries
        if name.startswith("version_3") and getattr(model, "metric", None) == "auto":
            answers = getattr(model, method)(queries)  # It was calibrated again; see below.
        else:
            assert_same(getattr(model, method)(queries), answers)
        assert_same(getattr(pickle.loads(pickle.dumps(model)), method)(queries), answers)


def test_a_detector_of_format_3_keeps_its_rows_columns_and_options():
    cases = pickle.loads((STORED / "version_3" / "table_detectors.pickle").read_bytes())
    for model, _, queries, old_answers in cases[1:4:2]:
        assert model.rows_.shape == (60, 5)
        assert list(model.feature_names_in_) == list(queries)
        assert model.levels_[1] == ("Ames", "Boone", "Nevada")
        assert model.column_kinds_[2] == ("category" if model.per_class else "number")
        assert model.time_column_ == "sold"
        assert_array_equal(model.predict(queries), old_answers)
        assert model.audit(queries).flagged_rows["reason"][2].startswith('town is "ames"')
    assert len(set(model.row_groups_)) == 30


def test_a_detector_of_format_3_keeps_its_false_alarm_rate():
    cases = pickle.loads((STORED / "version_3" / "detector_rates.pickle").read_bytes())
    for model, _, queries, old_answers in cases:
        assert abs(np.mean(model.predict(queries) == -1) - np.mean(old_answers == -1)) < 0.025
    # Without its held-out calibration, the second would flag far more.
    model, _, queries, _ = cases[1]
    assert np.mean(clone(model).fit(model.rows_).predict(queries) == -1) > 0.12


def test_retuning_moves_no_stored_score(monkeypatch, rng):
    X, Q = rng.standard_t(3, size=(2, 200, 4))
    detector = HullOutlierDetector().fit(X)
    stored, scores = pickle.dumps(detector), detector.decision_function(Q)
    monkeypatch.setattr("skhull.outliers._score.space._TAIL", 1.0)
    monkeypatch.setattr("skhull.outliers._score.scorer._RIDGE", 1.0)
    monkeypatch.setattr("skhull.outliers._score.yardsticks._FAR", 0.8)
    monkeypatch.setitem(MARGINS, "spreads", 1.0)
    assert_array_equal(pickle.loads(stored).decision_function(Q), scores)
    assert not np.allclose(clone(detector).fit(X).decision_function(Q), scores)


def stored_models(name):
    cases = pickle.loads((STORED / "version_1" / name).read_bytes())
    return [case[0] for case in cases]


def test_format_1_keeps_what_fit_transform_did():
    projectors = stored_models("projectors.pickle")
    assert [model.leave_one_out for model in projectors[:4]] == [False, False, False, True]
    models = stored_models("classifiers.pickle") + stored_models("unfitted.pickle")
    classifiers = [model for model in models if isinstance(model, HullDistanceClassifier)]
    assert {model.leave_one_out for model in classifiers} == {False}


@pytest.mark.parametrize("version", [1, 3])
def test_stored_classifiers_gain_probabilities(version):
    cases = pickle.loads((STORED / f"version_{version}" / "classifiers.pickle").read_bytes())
    for model, _, queries, _ in cases[::3]:
        refitted = clone(model).fit(model.rows_, model.classes_[model.row_classes_])
        assert_allclose(model.predict_proba(queries), refitted.predict_proba(queries))


def test_format_1_is_not_rescaled():
    models = stored_models("interpolators.pickle") + stored_models("unfitted.pickle")
    simplicial = [model for model in models if type(model).__name__.startswith("Simplicial")]
    assert {model.rescale for model in simplicial} == {False}


def test_format_1_has_the_precision_of_its_dtype():
    double, single, _ = stored_models("memberships.pickle")
    beyond = double.rows_[[double.rows_[:, 0].argmax()]] * (1 + 1e-7)
    assert (double.contains(beyond), single.contains(beyond)) == (False, True)
    assert not single.rows_.flags.writeable


def test_format_1_has_no_locality():
    models = stored_models("projectors.pickle") + stored_models("unfitted.pickle")
    projectors = [model for model in models if isinstance(model, ConvexHullProjector)]
    assert {model.get_params()["locality"] for model in projectors} == {0}


def test_format_1_has_envelopes():
    model = stored_models("interpolators.pickle")[0]
    refitted, Q = clone(model).fit(model.sites_, model.values_), model.sites_[:5] / 2
    assert_allclose(model.envelope(Q), refitted.envelope(Q), atol=1e-9)


def test_format_1_lacks_the_targets_of_equal_rows():
    state = SimplicialRegressor().fit([[0], [0], [1]], [0, 2, 1]).__getstate__()
    del state["value_ranges_"]
    model = SimplicialRegressor()
    model.__setstate__(state | {"_format": 1})
    assert model.predict([[0]]) == 1
    with pytest.raises(ValueError, match="Fit it again"):
        model.envelope([[0]])


@pytest.mark.parametrize(("version", "reason"), [(2, "never released"), (99, "later release")])
def test_other_formats_are_refused(version, reason):
    model = HullDistanceClassifier()
    with pytest.raises(ValueError, match=reason):
        model.__setstate__(model.__getstate__() | {"_format": version})
