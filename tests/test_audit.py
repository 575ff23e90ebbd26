from html.parser import HTMLParser

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from test_tables import FORMS, FRESH, TRAIN, houses

from skhull import HullOutlierDetector, Pipeline

FAULTY = FRESH[:40].copy()
FAULTY.loc["house 3", "age"], FAULTY.loc["house 4", "town"] = 500, "Paris"
FAULTY.loc["house 5", "sold"] = pd.Timestamp("1999-01-01")


@pytest.fixture(scope="module")
def detector():
    return HullOutlierDetector().fit(TRAIN)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), {}, ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= attributes

    def handle_data(self, data):
        self.text += data


class Spy:
    """Predicts the age, and keeps what it was last asked about."""

    def predict(self, X):
        self.last = X
        return np.array(X["age"].to_numpy(), float)


def test_the_table_by_column(detector):
    audit = detector.audit(FAULTY)
    pd.testing.assert_frame_equal(audit.rows, detector.report(FAULTY))
    columns = audit.columns
    assert list(columns.index) == list(TRAIN)
    assert columns.loc["age", "training"].endswith("(18 to 68)")
    assert columns.loc["age", "shift"] == pytest.approx(
        ks_2samp(TRAIN["age"], FAULTY["age"])[0]
    )
    assert columns.loc["age", "out_of_range"] == columns.loc["town", "unseen"] == 1
    assert_array_equal(columns["missing"], FAULTY.isna().sum())
    blamed = audit.rows["blame"].explode().value_counts().reindex(TRAIN.columns, fill_value=0)
    assert_array_equal(columns["blamed"], blamed)
    assert audit.errors is None


def test_no_drift_is_seldom_found(detector):
    sizes = [2, 10, 60, 150] * 4
    p_values = [detector.audit(houses(n, 2 + k)).drift_p_value for k, n in enumerate(sizes)]
    assert np.sum(np.array(p_values) < 0.05) <= 1


@pytest.mark.parametrize(
    "change",
    [
        {"age": FRESH["age"].clip(lower=35)},
        {"town": FRESH["town"].replace("Boone", "Ames")},
        {"lot": FRESH["lot"].where(np.arange(200) % 3 > 0)},
        {"garage": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_drift_within_the_hull_names_its_column(detector, change):
    audit = detector.audit(FRESH.assign(**change))
    assert audit.drift_p_value < 0.01
    assert list(audit.columns.query("drift_p_value < 0.05").index) == list(change)
    assert f"1 column shifted: {next(iter(change))}." in repr(audit)


def test_drift_of_a_relation_alone(detector):
    audit = detector.audit(FRESH.assign(area=FRESH["area"].to_numpy()[::-1]))
    assert audit.drift_p_value < 1e-6 < 0.05 < audit.columns["drift_p_value"].min()


def test_new_groups_are_no_drift(rng):
    def draw():
        return np.repeat(rng.normal(size=(40, 3)), 10, axis=0) + rng.normal(0, 0.1, (400, 3))

    detector = HullOutlierDetector().fit(draw(), groups=np.arange(400) // 10)
    assert sum(detector.audit(draw()).drift_p_value < 0.05 for _ in range(5)) <= 1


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
    assert "mean absolute error" in Page(audit.to_html()).text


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
    with pytest.warns(UserWarning, match="model refuses the batch.*unknown categories"):
        audit = detector.audit(FAULTY, labels[1], model=model)
    assert list(audit.rows.index[audit.rows["prediction"].isna()]) == ["house 4"]
    assert audit.rows["prediction_shift"].max() <= 1
    assert audit.errors["rows"].sum() == 39
    assert "no prediction for 1 row" in Page(audit.to_html()).text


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


def test_users_text_stays_text(tmp_path):
    markup = '<script>alert("é")</script><img src=x>&amp;'
    X, Q = (
        each[["area", "town"]]
        .rename(columns={"town": markup})
        .rename(lambda label: f"{markup}{label}")
        for each in (TRAIN, FRESH[:30])
    )
    audit = HullOutlierDetector().fit(X).audit(Q.assign(**{markup: markup}))
    html = audit.to_html(tmp_path / "audit.html")
    assert (tmp_path / "audit.html").read_text(encoding="utf-8") == html
    page = Page(html)
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes.keys() & {"src", "href"}
    assert f'{markup} is "{markup}", which training never had' in page.text
    assert f"Training row {markup}house" in page.text
    framed = Page(audit._repr_html_())
    assert (framed.tags, framed.attributes["srcdoc"]) == ({"iframe"}, html)


@pytest.mark.parametrize("metric", ["auto", "euclidean"])
@pytest.mark.parametrize("shape", [(1,), (3,), (6, 6)], ids=str)
def test_one_row_of_any_shape(rng, metric, shape):
    detector = HullOutlierDetector(metric=metric).fit(rng.normal(size=(100, *shape)))
    for value, n_flagged in ((0.1, 0), (50, 1)):
        audit = detector.audit(np.full((1, *shape), value))
        assert f"{n_flagged} of 1 row" in Page(audit.to_html()).text


def test_a_batch_with_nothing_in_it(detector):
    audit = detector.audit(pl.DataFrame({name: [None] * 5 for name in TRAIN}))
    assert audit.rows["flagged"].all()
    assert set(audit.columns["batch"]) == {"always missing"}
    assert "more columns are missing" in Page(audit.to_html()).text
