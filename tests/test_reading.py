"""Columns as users save them: each is read as what it is, or refused by name."""

import io
import json
from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from houses import FRESH, ORDINARY, TRAIN, flagged, reasons
from numpy.testing import assert_array_equal
from scipy import sparse

from skhull import HullOutlierDetector

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
N = 300


@pytest.fixture(scope="module")
def detector():
    return HullOutlierDetector().fit(TRAIN)


def beside_noise(**columns):
    return pd.DataFrame({"x": np.random.default_rng(1).normal(size=N), **columns})


def fit(X, **options):
    return HullOutlierDetector(**options).fit(X)


@pytest.mark.parametrize("name", ["amount_paid", "AMOUNT_PAID", "BID", "LIPID", "valid"])
def test_a_name_that_only_ends_in_id_is_scored(rng, name):
    X = beside_noise(**{name: 1000 + rng.choice(90_000, N, replace=False)})
    assert flagged(fit(X), X.assign(**{name: 100 * X[name]})) == 1


@pytest.mark.parametrize("name", ["id", "customerID", "ORDER_ID"])
def test_an_identifier_is_named_in_the_audit(rng, name):
    X = beside_noise(**{name: rng.choice(10**7, N, replace=False)})
    assert f"checked only for missing values: {name}." in fit(X).audit(X).findings[-1]


def test_a_sweep_is_checked_and_named_or_else_scored():
    X = beside_noise(step=np.arange(N))
    audit = fit(X).audit(X[:1].assign(step=10**6))
    assert (
        audit.flagged_rows["reason"].item()
        == "step is 1,000,000, far beyond its training values"
    )
    assert audit.findings[-1].endswith("checked only for missing and absurd values: step.")
    assert flagged(fit(X, column_kinds={"step": "number"}), X.assign(step=400)) == 1


def test_declarations_override_every_inference():
    kinds = {"rooms": "category", "age": "time", "town": "ignore", "sold": "number"}
    kinds |= {"serial": "number"}
    detector = fit(TRAIN, column_kinds=kinds, categorical_features=["deed"])
    found = dict(zip(TRAIN, detector.column_kinds_, strict=True))
    assert found.items() >= (kinds | {"deed": "category"}).items()
    assert "Ignored: town." in detector.audit(FRESH.drop(columns="town")).findings


def test_something_must_be_scored():
    with pytest.raises(ValueError, match="Every column of X is an identifier"):
        fit(TRAIN[["deed", "sold"]])


@pytest.mark.parametrize(
    "write",
    [
        "US${:,.2f}".format,
        lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")),
        "{:.2f} €".format,
        "{:.1f} kmpl".format,
        "{:.0f} sq ft".format,
        "{:.1f} m2".format,
        "AUD {:.2f}".format,
        lambda x: f"{x // 600:.0f}h {x % 60:.0f}m",
        lambda x: f"{pd.Timestamp('2024-01-01') + pd.Timedelta(hours=x):%d/%b/%Y:%H:%M:%S}",
        lambda x: f"{pd.Timestamp('2024-01-01') + pd.Timedelta(hours=x):%Y%m%dT%H%M%S}",
        lambda x: f"{pd.Timestamp('2024-01-01') + pd.Timedelta(hours=x):%Y-%b-%d}",
        "{:.0f}%".format,
        lambda x: f"{pd.Timestamp('2015-12-31') + pd.Timedelta(days=int(x) % 900):%d-%m-%Y}",
        lambda x: f"{pd.Timestamp('2015-12-31') + pd.Timedelta(days=int(x) % 900):%b %d, %Y}",
    ],
)
def test_ambiguous_text_is_refused_by_name(rng, write):
    X = beside_noise(saved=list(map(write, rng.uniform(1000, 50_000, N))))
    with pytest.raises(
        ValueError, match=r"Column 'saved' of X looks like.*column_kinds"
    ) as seen:
        fit(X)
    assert any(repr(value) in str(seen.value) for value in X["saved"])
    assert fit(X, column_kinds={"saved": "category"}).column_kinds_[1] == "category"


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_file_that_was_read_with_the_wrong_separator(separator):
    saved = beside_noise(y=1).to_csv(sep=separator, decimal=",", index=False)
    with pytest.raises(ValueError, match=r"single column, named 'x.+y'.*as the separator"):
        fit(pd.read_csv(io.StringIO(saved)))


def test_the_value_at_fault_is_the_one_quoted(rng):
    X = beside_noise(saved=[*rng.normal(size=N - 1).astype(str), "see notes"])
    with pytest.raises(ValueError, match="'see notes' is not a plain number"):
        fit(X)


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"])
def test_blank_amounts_are_missing(data_file, read_csv):
    table = read_csv(data_file("churn.csv"))
    column = fit(table[:2000]).audit(table).columns.loc["Total Charges"]
    assert (column["kind"], column["missing"]) == ("number", 11)


@pytest.mark.parametrize("cell", ["?", "N/A", "1.234,56", [40]], ids=str)
def test_a_bad_cell_flags_its_row_alone(detector, cell):
    batch = FRESH.assign(age=[cell, *FRESH["age"][1:]])
    rows = detector.audit(batch).rows
    assert rows["reason"].iloc[0] == f'age is "{cell}", which is not a number'
    assert_array_equal(rows["p_value"][1:], detector.p_values(FRESH)[1:])


def test_a_changed_type_flags_its_rows(detector):
    assert reasons(detector, ORDINARY.assign(sold=17)) == ["sold is 17, which is not a date"]
    assert reasons(detector, ORDINARY.assign(town=3)) == ["town is 3, which training never had"]


BATCHES = {
    "records from JSON": lambda X: json.loads(
        X.to_json(None, orient="records", date_format="iso")
    ),
    "a dict of lists": lambda X: X.to_dict("list"),
    "records without gaps": lambda X: [row.dropna().to_dict() for _, row in X.iterrows()],
    "text": lambda X: X.astype(str).mask(X.isna(), " "),
    "NA left as text": lambda X: pl.read_csv(io.StringIO(X.to_csv(na_rep="NA"))),
    "CSV in pandas": lambda X: pd.read_csv(io.StringIO(X.to_csv())),
    "CSV in polars": lambda X: pl.read_csv(io.StringIO(X.to_csv())),
    "another order": lambda X: X.iloc[:, ::-1].assign(extra=object()),
    "no identifier": lambda X: X.drop(columns="deed"),
    "RecordBatch": pa.RecordBatch.from_pandas,
    "Int128": lambda X: pl.from_pandas(X).cast({"age": pl.Int128}),
    "string_view": lambda X: pa.table(pl.from_pandas(X)),
}


@pytest.mark.parametrize("form", BATCHES)
def test_a_batch_in_any_form_is_the_typed_frame(detector, form):
    assert_array_equal(detector.p_values(BATCHES[form](FRESH)), detector.p_values(FRESH))


def test_one_record(detector):
    assert detector.p_values(FRESH.iloc[0].to_dict() | {"tags": [1, 2]}) == detector.p_values(
        FRESH[:1]
    )


def test_integer_labels_are_names(rng):
    X, Q = map(pd.DataFrame, rng.normal(size=(2, N, 3)) * [1, 100, 10_000])
    assert_array_equal(fit(X).p_values(Q[[2, 0, 1]]), fit(X).p_values(Q))


def test_what_cannot_be_matched_is_named_without_its_values(detector):
    with pytest.raises(ValueError, match=r"lacks 1 of the columns that training had: 'age'\.$"):
        detector.predict(FRESH.drop(columns="age"))
    with pytest.raises(TypeError, match="Call collect"):
        detector.predict(pl.from_pandas(FRESH).lazy())


CODES = 617700169958293503 + np.arange(3)
DAYS = pd.date_range("2020-01-01", periods=3)


@pytest.mark.parametrize(
    ("levels", "again"),
    [
        (["1", "2", "3", "4+"], [1, 2, 3]),
        ([123, 456], ["123", "456"]),
        ([1, 2], [1.0, 2.0]),
        ([True, False], ["true", "False"]),
        ([0.1, 0.7], np.float32([0.1, 0.7])),
        (DAYS.as_unit("ns"), DAYS.as_unit("us")),
        (DAYS, DAYS.astype(str)),
    ],
    ids=str,
)
def test_a_level_is_the_same_in_any_type(levels, again):
    X = beside_noise(level=pd.Series(np.resize(levels, N)).astype("category"))
    detector, rows = fit(X), X[: len(again)].assign(x=0.0)
    assert_array_equal(detector.p_values(rows.assign(level=again)), detector.p_values(rows))
    assert flagged(detector, rows) == 0


@pytest.mark.parametrize(
    "frame", [pl.DataFrame, lambda x: pd.DataFrame(x).convert_dtypes(), pd.DataFrame, dict]
)
def test_a_null_among_long_codes_flags_only_its_row(rng, frame):
    detector = fit(beside_noise(cell=rng.choice(CODES, N)), categorical_features=["cell"])
    batch = frame({"x": [0.0] * 4, "cell": [None, *CODES.tolist()]})
    assert list(detector.predict(batch)) == [-1, 1, 1, 1]


@pytest.mark.parametrize("blur", [np.float32, lambda x: np.nextafter(x, 1)])
def test_rounding_changes_nothing_among_discrete_values(rng, blur):
    X, Q = rng.choice([0.1, 0.2, 0.3, 0.7], (2, 1000, 3))
    detector = fit(X)
    assert_array_equal(detector.predict(blur(Q)), detector.predict(Q))
    assert detector.audit(blur(Q)).drift_p_value == detector.audit(Q).drift_p_value > 0.05


def test_times_of_day_are_scored(rng):
    X = beside_noise(at=[time(h, m) for h, m in rng.integers([9, 0], [17, 60], (N, 2))])
    [reason] = reasons(fit(X), {"x": 0, "at": "03:00"})
    assert reason.startswith("at is 03:00:00; training ran from 09:0")


def test_periods_are_times():
    assert fit(beside_noise(month=pd.period_range("1990-01", periods=N, freq="M"))).time_column_


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_short_durations_are_kept(rng, unit):
    X = beside_noise(wait=pd.to_timedelta(np.r_[100, 200, rng.integers(100, 200, N - 2)], unit))
    batch, seen = X[:1].assign(wait=pd.Timedelta(950, unit)), []

    class Model:
        def predict(self, X):
            seen.append(X["wait"])
            return X["wait"] / pd.Timedelta(1, unit)

    row = fit(X).audit(batch, model=Model()).flagged_rows.iloc[0]
    assert row["reason"] == f"wait is 950 {unit}; training ran from 100 {unit} to 200 {unit}"
    assert 100 <= row["mended_prediction"] <= 200


def test_a_reason_gives_times_in_their_own_zone():
    X = beside_noise(at=pd.date_range("2020-01-01 09:00", periods=N, freq="h", tz="Asia/Tokyo"))
    [reason] = reasons(fit(X), X[:1].assign(at=pd.Timestamp("1970-01-01", tz="UTC")))
    assert reason.startswith(
        "at is 1970-01-01 09:00:00 JST; training ran from 2020-01-01 09:00"
    )
    X["at"] = [each.isoformat() for each in X["at"]]
    [reason] = reasons(fit(X), X[:1].assign(at="1970-01-01T00:00Z"))
    assert reason.startswith(
        "at is 1970-01-01 09:00:00 UTC+09:00; training ran from 2020-01-01 09"
    )


def test_sparse_queries_of_a_table(rng):
    X, Q = rng.normal(size=(2, N, 4)) * (rng.random((2, N, 4)) < 0.5)
    for form in (np.asarray, sparse.csr_array):
        assert reasons(fit(form(X)), sparse.csr_array(Q)) == reasons(fit(X), Q)
