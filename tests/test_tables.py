"""The detector on tables as they come, with default settings."""

import pickle
import tracemalloc
import warnings
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context

from benchmarks.table_faults import faulty
from benchmarks.tables import mixed_table
from skhull import HullMembership, HullOutlierDetector, Pipeline

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def houses(n, seed=0):
    rng = np.random.default_rng(seed)
    rooms = rng.integers(2, 10, n)
    table = {
        "rooms": rooms,
        "area": np.rint(230 * rooms + rng.normal(0, 60, n)),
        "age": np.r_[18, 68, rng.integers(18, 69, n - 2)],
        "town": rng.choice(["Ames", "Boone", "Nevada"], n),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D"),
        "garage": rng.random(n) < 0.7,
        "lot": np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(8, 1, n)),
        "deed": [f"D-{seed}-{k}" for k in range(n)],
        "serial": 10_000 * seed + np.arange(n),
    }
    return pd.DataFrame(table, index=[f"house {k}" for k in range(n)])


TRAIN, FRESH = houses(500), houses(200, seed=1)
ORDINARY = FRESH[:1].assign(rooms=6, area=1380.0, age=40, town="Ames", garage=True, lot=3e3)


@pytest.fixture(scope="module")
def detector():
    return HullOutlierDetector().fit(TRAIN)


def flagged(detector, X):
    return np.mean(detector.predict(X) == -1)


def test_each_column_is_read_as_what_it_is(detector):
    kinds = "number number number category date boolean number identifier identifier"
    assert list(detector.column_kinds_) == kinds.split()
    assert detector.levels_ == {3: ("Ames", "Boone", "Nevada")}
    assert 0.01 < flagged(detector, FRESH) < 0.1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, ""),
        ({"lot": np.nan}, ""),
        ({"age": 150}, "age is 150; training ran from 18 to 68"),
        ({"age": -999}, "age is -999; training ran from 18 to 68"),
        ({"age": np.inf}, "age is infinity; training ran from 18 to 68"),
        ({"age": None}, "age is missing, which it never was in training"),
        ({"deed": None}, "deed is missing, which it never was in training"),
        (
            {"age": np.nan, "area": pd.NA},
            "area and age are missing, which they never were in training",
        ),
        ({"town": "Paris"}, 'town is "Paris", which training never had'),
        (
            {"town": "AMES "},
            'town is "AMES ", which differs from "Ames" only in case or spaces',
        ),
        (
            {"sold": pd.Timestamp("2031-05-04")},
            "sold is 2031-05-04; training ran from 2020-01-0",
        ),
        (
            {"rooms": 9, "area": 700},
            (
                "area of 700 is low for rooms of 9; similar rows have about 2,",
                "rooms of 9 is high for area of 700; similar rows have about 3",
            ),
        ),
    ],
    ids=str,
)
def test_reasons(detector, change, reason):
    row = detector.report(ORDINARY.assign(**change)).iloc[0]
    assert row["flagged"] == bool(reason) == bool(row["reason"]) == bool(row["blame"])
    assert row["reason"].startswith(reason)
    assert set(row["blame"]) == (set(change) if reason else set())
    assert not (reason and row["inside"])


def test_faults_are_caught_and_blamed(detector):
    train, fresh = (each.astype({"town": object}) for each in (TRAIN, FRESH[:60]))
    faults = faulty(train.drop(columns=["serial", "deed"]), fresh)
    for kind in ("just out of range", "sentinel", "unseen level", "newly missing", "dead feed"):
        rows, columns = faults[kind]
        report = detector.report(rows)
        assert all(
            true - {"lot"} <= set(found)
            for found, true in zip(report["blame"], columns, strict=True)
        )
    assert flagged(detector, FRESH.assign(rooms=2 + (FRESH["rooms"] + 2) % 8)) > 0.95


def to_polars(frame):
    return pl.from_pandas(frame).with_columns(pl.col("sold").cast(pl.Date))


FORMS = {
    "polars": to_polars,
    "polars categorical": lambda X: to_polars(X).cast({"town": pl.Categorical}),
    "arrow": lambda X: to_polars(X).to_arrow(),
    "nullable": lambda X: X.convert_dtypes(),
    "categorical": lambda X: X.astype(
        {"town": pd.CategoricalDtype(["Nevada", "x", "Boone", "Ames"])}
    ),
    "python dates": lambda X: X.assign(sold=X["sold"].dt.date),
    "zoned": lambda X: X.assign(
        sold=X["sold"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "decimals": lambda X: X.assign(area=X["area"].map(Decimal)),
    "other units": lambda X: X.assign(area=X["area"] * 2.0**-70, lot=X["lot"] * 2.0**90),
    "reversed": lambda X: X[::-1] if len(X) == len(TRAIN) else X,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_p_values(detector, form):
    before = TRAIN.copy()
    other = HullOutlierDetector().fit(FORMS[form](TRAIN))
    assert_array_equal(other.p_values(FORMS[form](FRESH)), detector.p_values(FRESH))
    pd.testing.assert_frame_equal(TRAIN, before)


def test_one_answer_alone_and_after_pickling(detector):
    stored = pickle.dumps(detector)
    assert len(stored) < 2 * detector.rows_.nbytes
    loaded = pickle.loads(stored)
    alone = [loaded.p_values(FRESH[k : k + 1])[0] for k in range(20)]
    assert_array_equal(alone, detector.p_values(FRESH)[:20])


def test_an_array_of_objects_is_a_table():
    X, Q = (each[["area", "town", "lot"]] for each in (TRAIN, FRESH))
    expected = HullOutlierDetector().fit(X).p_values(Q)
    assert_array_equal(
        HullOutlierDetector().fit(X.to_numpy()).p_values(Q.to_numpy().tolist()), expected
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"age": "40"},
            "'age' of X held numbers in training, but now holds text, such as '40'",
        ),
        ({"town": 3}, "'town' of X held text"),
        ({"sold": "2020-05-01"}, "'sold' of X held dates"),
        ({"sold": 17}, "'sold' of X held dates in training, but now holds numbers"),
        ({"area": datetime(2020, 1, 1, tzinfo=UTC)}, "'area' of X held numbers"),
        ({"extra": 1}, "extra"),
    ],
    ids=str,
)
def test_a_changed_type_is_named(detector, change, message):
    with pytest.raises(ValueError, match=message):
        detector.p_values(FRESH.assign(**change))


def test_numbers_and_dates_as_text_are_named():
    X = TRAIN[["rooms", "area", "sold"]][:100]
    with pytest.raises(ValueError, match="'area' of X holds numbers as text"):
        HullOutlierDetector().fit(X.astype({"area": str}))
    for column, kind in (("rooms", "numbers"), ("sold", "dates")):
        with pytest.warns(UserWarning, match=f"'{column}' of X holds {kind} as text"):
            HullOutlierDetector().fit(X.astype({column: str}))
    listed = HullOutlierDetector(categorical_features=["rooms"]).fit(X.astype({"rooms": str}))
    assert listed.column_kinds_[0] == "category"


@pytest.mark.parametrize(
    "option", ["from_dtype", ["code"], [1], np.array([False, True])], ids=str
)
def test_integer_codes(rng, option):
    X = pd.DataFrame({"x": rng.normal(size=200), "code": rng.choice([10, 12, 500], 200)})
    X = X.astype({"code": "category"}) if isinstance(option, str) else X
    detector = HullOutlierDetector(categorical_features=option).fit(X)
    report = detector.report(pd.DataFrame({"x": 0.0, "code": [12, 11]}))
    assert list(report["reason"]) == ["", "code is 11, which training never had"]


def test_odd_columns(rng):
    X = pd.DataFrame({"x": rng.normal(size=100), "empty": np.nan, "fixed": 0.3})
    X["wait"] = pd.to_timedelta(rng.integers(1, 4, 100), "D")
    X.loc[0, "x"] = np.inf
    row = {"x": 0.0, "empty": None, "fixed": 0.1 + 0.2, "wait": timedelta(2)}
    changes = [{}, {"empty": "yes"}, {"fixed": 0.30001}, {"wait": timedelta(30)}]
    report = HullOutlierDetector().fit(X).report(pd.DataFrame([row | each for each in changes]))
    assert list(report["reason"]) == [
        "",
        'empty is "yes"; in training it was always missing',
        "fixed is 0.30001; in training it was always 0.3",
        "wait is 30 days; training ran from 1 day to 3 days",
    ]


def test_years_and_lone_counters_are_not_identifiers(rng):
    years = pd.DataFrame({"year": np.arange(1950, 2020), "x": rng.normal(size=70)})
    report = HullOutlierDetector().fit(years).report(pd.DataFrame({"year": [2100], "x": 0.0}))
    assert report["reason"][0] == "year is 2100; training ran from 1950 to 2019"
    assert HullOutlierDetector().fit(years[["year"]] - 1950).predict(years[["year"]][:1]) == [
        -1
    ]
    with pytest.raises(ValueError, match="Every column of X is an identifier"):
        HullOutlierDetector().fit(TRAIN[["deed"]])


def test_an_identifier_may_have_gaps():
    X = TRAIN.assign(serial=TRAIN["serial"].mask(TRAIN["age"] > 66))
    assert flagged(HullOutlierDetector().fit(X), FRESH) < 0.1


def test_a_number_is_not_mended_into_a_gap(detector):
    rng = np.random.default_rng(0)
    report = detector.report(FRESH.assign(lot=rng.uniform(0.6, 0.9, 200) * TRAIN["lot"].max()))
    reasons = report["reason"][report["reason"].str.startswith("lot")]
    assert len(reasons) > 20
    assert reasons.str.contains("is high for").mean() > 0.95


def test_sentinels_in_training_hide_nothing():
    X = TRAIN.assign(age=np.where(np.arange(500) % 10, TRAIN["age"], 9999))
    Q = pd.concat([ORDINARY.assign(age=age) for age in (40, 9999, 150)])
    assert_array_equal(HullOutlierDetector().fit(X).predict(Q), [1, 1, -1])


def test_many_levels_take_little_memory_and_respelling_is_still_caught(rng):
    def draw(n):
        shops = [f"shop {k}" for k in rng.integers(12_000, size=n)]
        return pd.DataFrame({"x": rng.normal(size=n), "shop": shops})

    X, Q = draw(12_000), draw(300)
    tracemalloc.start()
    detector = HullOutlierDetector().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # One-hot columns would take 700 MB.
    assert flagged(detector, Q) < 0.1
    assert flagged(detector, X[:50].assign(shop=X["shop"].str.upper())) == 1


def routes(n, seed):
    rng = np.random.default_rng(seed)
    carrier = rng.integers(8, size=n)
    columns = {"carrier": carrier, "origin": (carrier + rng.integers(2, size=n)) % 4}
    columns["goal"] = 5 * carrier + rng.geometric(0.3, n) % 12
    return pd.DataFrame({name: [f"{name} {k}" for k in each] for name, each in columns.items()})


def test_repeats_that_are_draws_give_power():
    X, Q = routes(4000, 0), routes(500, 1)
    detector = HullOutlierDetector().fit(X)
    assert flagged(detector, Q) < 0.075
    mixed = Q.assign(goal=Q["goal"].to_numpy()[::-1])
    is_new = ~pd.MultiIndex.from_frame(mixed).isin(pd.MultiIndex.from_frame(X))
    report = detector.report(mixed[is_new])
    assert is_new.mean() > 0.5
    assert report["flagged"].all()
    assert report["reason"].all()


@pytest.mark.parametrize("discrete", [False, True])
def test_repeats_that_are_copies_change_nothing(rng, discrete):
    X, Q = rng.integers(4, size=(2, 300, 5)) if discrete else rng.normal(size=(2, 300, 5))
    once, thrice = (HullOutlierDetector().fit(np.repeat(X, k, axis=0)) for k in (1, 3))
    assert_array_equal(thrice.p_values(Q), once.p_values(Q))
    uneven = HullOutlierDetector().fit(np.repeat(X, rng.integers(1, 6, 300), axis=0))
    assert flagged(uneven, Q) < 0.1


@pytest.mark.parametrize("width", [24, 300])
def test_an_empty_fingerprint_is_not_ordinary(rng, width):
    X = sparse.csr_array(rng.random((300, width)) < 0.3)
    row = HullOutlierDetector().fit(X).report(np.zeros((1, width))).iloc[0]
    assert row["reason"].startswith("every number is 0")


@pytest.mark.parametrize("shape", [(20, 10), (90, 30)], ids=str)
def test_false_alarms_on_wide_short_tables(shape):
    tables = (mixed_table(260, seed, *shape) for seed in range(6))
    rates = [flagged(HullOutlierDetector().fit(each[:60]), each[60:]) for each in tables]
    assert 0.015 < np.mean(rates) < 0.08


def test_outliers_among_the_training_rows():
    X = TRAIN.copy()
    X.loc["house 7", "age"], X.loc["house 9", "town"] = 150, "ames"
    detector = HullOutlierDetector().fit(X)
    report = detector.report()
    assert report.index.equals(X.index)
    assert_array_equal(report["p_value"], detector.p_values())
    assert_array_equal(report["flagged"], report["p_value"] <= 0.05)
    assert report["flagged"].sum() == 25
    assert report.loc["house 7", "reason"] == "age is 150; training ran from 18 to 68"
    assert report.loc["house 7", "out_of_range"] == ["age"]
    assert report.loc["house 9", "reason"].endswith("only in case or spaces")
    assert not any(label in support for label, support in report["support"].items())


def test_a_group_cannot_vouch_for_its_own_rows(rng):
    groups = np.repeat(np.arange(100), 3)
    X = pd.DataFrame({"x": rng.normal(size=300), "y": rng.normal(size=300), "kind": "usual"})
    X.loc[groups == 5, "x"], X.loc[groups == 6, "kind"] = 30.0, "odd"
    report = Pipeline([HullOutlierDetector()]).fit(X, groups=groups).report()
    high = X["x"][groups != 5].max()
    assert all(each.endswith(f"to {high:.4g}") for each in report["reason"][groups == 5])
    assert set(report["reason"][groups == 6]) == {
        'kind is "odd", which no other training row had'
    }


def test_calibrating_on_held_out_rows(rng):
    X, held_out, Q = rng.normal(size=(3, 400, 5)) * np.c_[[0.7, 1, 1]][..., None]
    pipe = Pipeline([HullOutlierDetector()]).fit(X)
    scores, before = pipe.score_samples(held_out), flagged(pipe, Q)
    assert pipe.calibrate(held_out) is pipe
    assert flagged(pipe, Q) < 0.09 < 0.2 < before
    assert_array_equal(pipe.score_samples(held_out), scores)
    as_low = np.sum(scores <= pipe.score_samples(Q)[:, None], axis=1)
    assert_allclose(pickle.loads(pickle.dumps(pipe)).p_values(Q), (as_low + 1) / 401)
    with pytest.raises(ValueError, match="features"):
        pipe.calibrate(Q[:, :2])
    assert flagged(pipe, Q) < 0.09


def test_a_time_series_is_told_to_pass_groups(rng):
    X = rng.normal(size=(1000, 6))
    for step in range(1, 1000):
        X[step] += 0.95 * X[step - 1]
    with pytest.warns(UserWarning, match="as in a time series.*Pass groups"):
        HullOutlierDetector().fit(X)
    with warnings.catch_warnings(action="error"):
        HullOutlierDetector().fit(X, groups=np.arange(1000) // 50)
        HullOutlierDetector().fit(rng.permutation(X))


def test_the_report_of_numbers_is_of_their_hull(rng):
    X, Q = rng.normal(size=(2, 200, 3)) * [1e-6, 1, 1e9]
    report = HullOutlierDetector().fit(X).report(Q)
    assert_array_equal(report["inside"], HullMembership().fit(X).contains(Q))
    inside = report[report["inside"]]
    points = [row.weights @ X[row.support] for row in inside.itertuples()]
    assert_allclose(points, Q[inside.index], rtol=1e-6)


def test_a_memory_map_gives_the_same_answers(rng, tmp_path):
    X, Q = rng.normal(size=(2, 150, 40)).astype(np.float32)
    np.save(tmp_path / "rows.npy", X)
    with config_context(working_memory=0.02):
        mapped = HullOutlierDetector().fit(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    assert mapped.rows_file_
    assert_array_equal(mapped.p_values(Q), HullOutlierDetector().fit(X).p_values(Q))
