"""An audit that holds the model."""

import narwhals as nw
import numpy as np
import pandas as pd
import pytest
from houses import FAULTY, FORMS, FRESH, TRAIN
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from skhull import HullOutlierDetector, Pipeline


@pytest.fixture(scope="module")
def detector():
    return HullOutlierDetector().fit(TRAIN)


class Spy:
    """Predicts the age, and keeps what it was last asked about."""

    def predict(self, X):
        self.last = X
        return np.array(X["age"].to_numpy(), float)


@pytest.mark.parametrize(
    "form", ["polars", "polars categorical", "arrow", "nullable", "python dates", "zoned"]
)
def test_the_model_gets_mended_rows_in_the_users_own_types(form):
    batch, model = FORMS[form](FAULTY), Spy()
    rows = HullOutlierDetector().fit(FORMS[form](TRAIN)).audit(batch, model=model).rows
    assert type(model.last) is type(batch)
    assert nw.from_native(model.last).schema == nw.from_native(batch).schema
    assert "Paris" not in list(model.last["town"].to_numpy())
    assert rows["prediction"].iloc[3] == 500
    assert 18 <= rows["mended_prediction"].iloc[3] <= 68
    assert_allclose(
        rows["prediction_shift"], abs(rows["prediction"] - rows["mended_prediction"])
    )
    assert not rows["prediction_shift"][~rows["flagged"]].any()
    assert batch["age"].to_numpy()[3] == 500


def test_errors_on_flagged_rows_and_the_others(rng):
    X, Q = rng.normal(size=(300, 2)), 2 * rng.normal(size=(100, 2))
    model, y = LinearRegression().fit(X, X[:, 0] ** 3), Q[:, 0] ** 3
    audit = Pipeline([HullOutlierDetector()]).fit(X).audit(Q, y, model=model)
    errors, flagged = np.abs(model.predict(Q) - y), audit.rows["flagged"].to_numpy()
    assert_allclose(audit.errors["error"], [errors[flagged].mean(), errors[~flagged].mean()])
    assert list(audit.errors["rows"]) == [flagged.sum(), 100 - flagged.sum()]
    assert "Mean absolute error" in audit.to_html()


def test_a_classifier_of_several_outputs(rng):
    X = rng.integers(9, size=(100, 4))
    model, Q = DecisionTreeClassifier().fit(X, X[:, :2] > 4), X[:6] * [1, 1, 1, 50]
    rows = HullOutlierDetector().fit(X).audit(Q, X[:6, :2] > 4, model=model).rows
    assert rows["flagged"].any()
    assert list(rows["prediction"]) == (X[:6, :2] > 4).tolist()
    assert not rows["error"].any()


def test_a_classifier_that_refuses_unseen_levels(detector):
    columns = make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["age"]))
    labels = [np.where(each["age"] > 43, "old", "young") for each in (TRAIN, FAULTY)]
    model = make_pipeline(columns, LogisticRegression()).fit(TRAIN, labels[0])
    with pytest.warns(
        UserWarning, match="so 1 row will have no prediction.*unknown categories"
    ):
        audit = detector.audit(FAULTY, labels[1], model=model)
    assert list(audit.rows.index[audit.rows["prediction"].isna()]) == ["house 4"]
    assert audit.rows["prediction_shift"].max() <= 1
    assert audit.errors["rows"].sum() == 39
    assert audit.verdict != "ok"
    assert "The model fails on the batch, so 1 row got no prediction." in audit.findings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": None}, "needs a batch"),
        ({"X": FRESH[:0]}, "0 sample"),
        ({"y": np.zeros(40)}, "pass model too"),
        ({"y": np.zeros(3), "model": Spy()}, "y has 3 targets"),
        ({"model": "ridge"}, "predict method"),
    ],
)
def test_bad_arguments_are_named(detector, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        detector.audit(**{"X": FAULTY} | arguments)


def linear(*columns):
    model = make_pipeline(
        make_column_transformer(("passthrough", list(columns))), LinearRegression()
    )
    return model.fit(TRAIN, price(TRAIN))


def price(X):
    return 3 * X["area"] + 20 * X["age"] + np.random.default_rng(len(X)).normal(0, 100, len(X))


def test_dependence_is_that_of_the_coefficients(detector):
    found = detector.audit(FRESH, model=linear("area", "age")).columns["dependence"]
    expected = (TRAIN[["area", "age"]].std() * [3, 20] / price(TRAIN).std()).reindex(
        found.index
    )
    assert_allclose(found, expected.fillna(0), atol=0.05)
    assert not found.drop(["area", "age"]).any()


def test_a_fault_in_an_ignored_column_is_a_warning_that_says_so(detector):
    batch = FRESH.assign(age=10 * FRESH["age"])
    assert detector.audit(batch).verdict == "alarm"
    assert detector.audit(batch, model=linear("area", "age")).verdict == "alarm"
    audit = detector.audit(batch, model=linear("area"))
    assert audit.verdict == "warning"
    assert all("model ignores" in each for each in audit.findings[:2])


def test_findings_are_ranked_by_what_they_do_to_predictions(detector):
    batch = FRESH.assign(age=10 * FRESH["age"], rooms=10 * FRESH["rooms"])
    for first, columns in [("rooms", ["rooms", "age"]), ("age", ["area", "age"])]:
        assert detector.audit(batch, model=linear(*columns)).findings[0].startswith(first)


def test_a_model_that_uses_time_extrapolates(detector):
    class Trend:
        def predict(self, X):
            return X["area"] + (X["sold"] - pd.Timestamp("2020-01-01")).dt.days

    later = FRESH.assign(sold=FRESH["sold"] + pd.Timedelta(days=800))
    assert detector.audit(later, model=linear("area")).verdict == "ok"
    audit = detector.audit(later, model=Trend())
    assert audit.verdict == "warning"
    assert audit.findings[0].startswith("The model is extrapolating in time: it uses sold")


@pytest.mark.parametrize(
    ("targets", "verdict", "finding"),
    [
        (price(FRESH), "ok", "Taken as time"),
        (np.e * price(FRESH), "alarm", "The model is biased"),
        (price(FRESH) + price(TRAIN).std() / 3, "warning", "The model is biased"),
        (price(FRESH)[::-1], "alarm", "no better than a constant"),
    ],
    ids=["right", "scaled", "shifted", "unrelated"],
)
def test_targets_judge_the_model(detector, targets, verdict, finding):
    audit = detector.audit(FRESH, targets.to_numpy(), model=linear("area", "age"))
    assert audit.verdict == verdict
    assert any(finding in each for each in audit.findings)


def test_a_classifier_whose_labels_are_swapped(detector):
    columns = make_column_transformer(("passthrough", ["age"]))
    model = make_pipeline(columns, LogisticRegression()).fit(TRAIN, TRAIN["age"] > 43)
    assert detector.audit(FRESH, FRESH["age"] > 43, model=model).verdict == "ok"
    assert detector.audit(FRESH, FRESH["age"] <= 43, model=model).verdict == "alarm"
    with pytest.raises(TypeError, match="y has labels like 'yes', but the model has False"):
        detector.audit(FRESH, ["yes"] * 200, model=model)


def test_a_model_that_wants_other_input_is_told_what_it_gets():
    pipe = Pipeline([TfidfVectorizer(), HullOutlierDetector()]).fit(TRAIN["deed"])
    model = make_pipeline(TfidfVectorizer(), LinearRegression()).fit(
        TRAIN["deed"], TRAIN["age"]
    )
    with pytest.raises(AttributeError, match="in a Pipeline, the transformed rows"):
        pipe.audit(FRESH["deed"], model=model)


class Formula:
    def __init__(self, formula):
        self.predict = formula


def test_a_column_that_is_rarely_set_is_not_taken_as_ignored(rng):
    X = pd.DataFrame({"x": rng.normal(size=3000), "blocked": np.arange(3000) % 1000 == 500})
    batch, model = (
        X[:200].assign(blocked=np.arange(200) < 140),
        Formula(lambda X: X["x"] + 20 * X["blocked"]),
    )
    audit = HullOutlierDetector().fit(X).audit(batch, model=model)
    assert audit.verdict == "alarm"
    assert "ignores" not in repr(audit)


@pytest.mark.filterwarnings("ignore:The model refuses")
@pytest.mark.parametrize(
    ("model", "cell"),
    [
        (Formula(lambda X: 3 * X["area"] + 20 * X["age"]), np.nan),
        (linear("area", "age"), np.inf),
    ],
    ids=["passes NaN on", "refuses infinity"],
)
def test_rows_without_a_prediction_spoil_no_others(detector, model, cell):
    batch = FRESH.assign(age=FRESH["age"].mask(np.arange(200) < 5, cell))
    audit = detector.audit(batch, 10 * price(FRESH), model=model)
    assert audit.findings[0].startswith("The model is biased")
    assert "The model fails on the batch, so 5 rows got no prediction." in audit.findings
    assert "ignores" not in repr(audit)


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_good_models_of_other_sorts_are_ok():
    X, Q = (each[["area", "age"]] for each in (TRAIN, FRESH))
    labels, detector = (
        [(each > [1300, 43]).to_numpy(int) for each in (X, Q)],
        HullOutlierDetector().fit(X),
    )
    several = OneVsRestClassifier(DecisionTreeClassifier()).fit(X, labels[0])
    assert detector.audit(Q, labels[1], model=several).verdict == "ok"
    unnamed = LinearRegression().fit(X.to_numpy(), price(TRAIN))
    assert detector.audit(Q[["age", "area"]], price(FRESH), model=unnamed).verdict == "ok"
    rule = Formula(lambda X: np.where(X["age"] > 43, "old", "young"))
    assert detector.audit(Q, model=rule).columns["dependence"].to_dict() == {
        "area": 0,
        "age": 1,
    }
