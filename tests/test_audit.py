"""The verdict on a batch."""

import re

import numpy as np
import pandas as pd
import pytest
from houses import FAULTY, FRESH, TRAIN
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import fisher_exact, ks_2samp
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.audits import breakages
from benchmarks.tables import mixed_table, series
from skhull import HullOutlierDetector, Pipeline
from skhull.outliers._audit.usual import chance_of_as_many


@pytest.fixture(scope="module")
def detector():
    return HullOutlierDetector().fit(TRAIN)


MIXED, BATCH = mixed_table(2000, 0, 3, 1), mixed_table(500, 1, 3, 1)


@pytest.fixture(scope="module")
def mixed():
    return HullOutlierDetector().fit(MIXED)


@pytest.fixture(
    scope="module",
    params=[("bike", "dteday", "temp"), ("hotel", "arrival_date", "lead_time")],
    ids=["bike", "hotel"],
)
def in_time_order(request, data_file):
    """A detector of the first 70% of a real table, the weeks after, and a number's name."""
    name, date, number = request.param
    table = pd.read_csv(data_file(f"{name}.csv"))
    train, rest = table[: int(0.7 * len(table))], table[int(0.7 * len(table)) :]
    weeks = [rows for _, rows in rest.groupby(pd.to_datetime(rest[date]).dt.to_period("W"))]
    return HullOutlierDetector().fit(train), weeks[1:-1], number


def assert_verdict(audit, verdict, finding=""):
    assert audit.verdict == verdict
    assert (audit.drift_p_value > 0.05) == (verdict == "ok")
    assert not finding or any(finding in each for each in audit.findings)


def test_the_table_by_column(detector):
    audit = detector.audit(FAULTY)
    pd.testing.assert_frame_equal(audit.rows, detector.report(FAULTY))
    columns = audit.columns
    assert list(columns.index) == list(TRAIN)
    assert columns.loc["age", "training"].endswith("(18 to 68)")
    older = FRESH.assign(age=FRESH["age"] + 15)
    expected = ks_2samp(TRAIN["age"], older["age"]).statistic
    assert detector.audit(older).columns.loc["age", "shift"] == pytest.approx(
        expected, abs=0.05
    )
    assert columns.loc["age", "out_of_range"] == columns.loc["town", "unseen"] == 1
    assert_array_equal(columns["missing"], FAULTY.isna().sum())
    blamed = audit.rows["blame"].explode().value_counts().reindex(TRAIN.columns, fill_value=0)
    assert_array_equal(columns["blamed"], blamed)
    assert audit.errors is None


def test_independent_rows_get_fishers_exact_test():
    for count, usual in [(12, 30), (3, 0), (40, 500)]:
        expected = fisher_exact([[count, 50 - count], [usual, 900 - usual]], "greater").pvalue
        assert chance_of_as_many(np.array([[count, 50], [usual, 900]]), 0) == pytest.approx(
            expected
        )


def test_ordinary_batches_are_ok(mixed):
    sizes = [20, 60, 200, 1000] * 5 + [20_000]
    verdicts = [mixed.audit(mixed_table(n, 2 + k, 3, 1)).verdict for k, n in enumerate(sizes)]
    assert verdicts.count("ok") >= 20
    assert verdicts[-1] == "ok"


def test_windows_of_a_stationary_series_are_ok():
    detector = HullOutlierDetector().fit(series(4000, 0, 4))
    assert [detector.audit(series(200, k, 4)).verdict for k in range(1, 21)].count("ok") >= 18


def test_ordinary_later_weeks_raise_no_alarm(in_time_order):
    detector, weeks, _ = in_time_order
    audit = detector.audit(pd.concat(weeks), by="W")
    assert list(audit.periods["rows"]) == list(map(len, weeks))
    assert np.mean(audit.periods["verdict"] == "alarm") <= 0.1
    assert any("lies after the training period" in each for each in audit.findings)
    alone = [detector.audit(week).drift_p_value for week in weeks[:3]]
    assert_allclose(audit.periods["drift_p_value"][:3], alone)


def test_a_broken_week_is_an_alarm(in_time_order):
    detector, weeks, number = in_time_order
    scored = weeks[5].columns[np.isin(detector.column_kinds_, ["number", "category"])]
    for batch in breakages(weeks[5], number, scored).values():
        assert_verdict(detector.audit(batch), "alarm")


def test_weeks_as_groups_hide_no_fault(data_file):
    bike = pd.read_csv(data_file("bike.csv"))[:6000]
    train, week = bike[:-168], bike[-168:]
    detector = HullOutlierDetector().fit(train, groups=np.arange(len(train)) // 168)
    for temp in (100 * week["temp"], 0):
        assert_verdict(detector.audit(week.assign(temp=temp)), "alarm", "temp ")


@pytest.mark.parametrize(
    ("batch", "verdict", "finding"),
    [
        (BATCH.iloc[[0] * 500], "alarm", "repeat another row of the batch"),
        (BATCH.iloc[[*range(100)] + [0] * 400], "alarm", "repeat another row of the batch"),
        (BATCH[:250].reindex(BATCH.index), "alarm", "50% of the rows are empty"),
        (BATCH.assign(x3="new"), "alarm", "x3 has an unseen level in 100%"),
        (BATCH.assign(x1="?"), "alarm", "x1 cannot be read as a number in 100%"),
        (MIXED[:500], "warning", "100% of the rows repeat a training row"),
        (pd.concat([MIXED[:150], BATCH[:350]]), "warning", "30% of the rows repeat a training"),
        (BATCH.assign(x1=BATCH["x1"] + MIXED["x1"].std() / 2), "warning", "x1 has shifted"),
    ],
    ids=["stuck", "copies", "empty", "levels", "text", "leaked", "partly leaked", "shifted"],
)
def test_what_is_wrong_is_said(mixed, batch, verdict, finding):
    assert_verdict(mixed.audit(batch), verdict, finding)


def test_half_of_the_embeddings_zero(rng):
    X, Q = rng.normal(size=(2, 400, 96))
    Q[::2] = 0
    assert_verdict(HullOutlierDetector().fit(X).audit(Q), "alarm", "50% of the rows are empty")


def test_repeats_that_training_has_too_are_usual(rng):
    texts = [f"remark {k}" for k in rng.integers(10**6, size=3000)]
    table = pd.DataFrame(rng.integers(4, size=(3000, 3)), columns=list("abc"))
    table = table.assign(ticket_id=rng.choice(10**8, 3000, replace=False), text=texts)
    detector = HullOutlierDetector().fit(table[:2000])
    assert_verdict(detector.audit(table[2000:]), "ok")


def test_unseen_levels_are_compared_with_their_usual_share(rng):
    table = pd.DataFrame({"x": rng.normal(size=3500), "shop": rng.integers(1500, size=3500)})
    detector = HullOutlierDetector(column_kinds={"shop": "category"}).fit(table[:3000])
    assert_verdict(detector.audit(table[3000:]), "ok")
    batch = table[3000:].assign(shop=table["shop"] + 1500)
    assert_verdict(detector.audit(batch), "alarm", "shop has an unseen level in 100%")


def test_a_rare_flag_that_vanishes(rng):
    table = pd.DataFrame({"x": rng.normal(size=7000), "fraud": rng.random(7000) < 0.02})
    audit = HullOutlierDetector().fit(table[:5000]).audit(table[5000:].assign(fraud=False))
    assert_verdict(audit, "warning", "fraud ")


def test_a_shift_too_small_to_matter_is_ok(rng):
    X, Q = rng.normal(size=(2, 30_000, 2))
    assert ks_2samp(X[:, 0], Q[:, 0] + 0.05).pvalue < 1e-4
    assert_verdict(HullOutlierDetector().fit(X).audit(Q + 0.05), "ok")


@pytest.mark.parametrize("n_rows", [1, 2, 4])
def test_never_ok_with_half_of_the_rows_flagged(mixed, n_rows):
    order = np.argsort(mixed.p_values(BATCH))
    half = (n_rows + 1) // 2
    assert (
        mixed.audit(
            BATCH.iloc[np.r_[order[10 : 10 + half], order[300 : 300 + n_rows - half]]]
        ).verdict
        != "ok"
    )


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
    assert audit.findings[0].startswith(next(iter(change)))


def test_drift_of_a_relation_alone(detector):
    audit = detector.audit(FRESH.assign(area=FRESH["area"].to_numpy()[::-1]))
    assert audit.drift_p_value < 1e-6 < 0.05 < audit.columns["drift_p_value"].min()


def test_new_groups_are_no_drift(rng):
    def draw():
        return np.repeat(rng.normal(size=(40, 3)), 10, axis=0) + rng.normal(0, 0.1, (400, 3))

    detector = HullOutlierDetector().fit(draw(), groups=np.arange(400) // 10)
    assert sum(detector.audit(draw()).drift_p_value < 0.05 for _ in range(5)) <= 1


@pytest.mark.parametrize("by", ["shop", np.arange(500) // 100], ids=["column", "labels"])
def test_one_broken_period_is_an_alarm(mixed, by):
    shop = np.arange(500) // 100
    audit = mixed.audit(BATCH.assign(shop=shop, x1=BATCH["x1"].mask(shop == 3)), by=by)
    assert list(audit.periods["verdict"]) == ["ok", "ok", "ok", "alarm", "ok"]
    assert_verdict(audit, "alarm", "1 of 5 periods raised an alarm. The clearest is 3: x1 is")


@pytest.mark.parametrize(
    ("by", "message"), [("shop", "neither a column"), ([1, 2], "one label for each")]
)
def test_bad_periods_are_named(detector, by, message):
    with pytest.raises(ValueError, match=message):
        detector.audit(FRESH, by=by)


@pytest.mark.parametrize("by", ["town", list(FRESH["town"])], ids=["name", "labels"])
def test_slices_by_a_scored_column_are_not_stuck_in_it(detector, by):
    audit = detector.audit(FRESH, by=by)
    assert {audit.verdict, *audit.periods["verdict"]} == {"ok"}
    batch = FRESH.assign(age=FRESH["age"].mask(FRESH["town"] == "Ames"))
    assert list(detector.audit(batch, by=by).periods["verdict"]) == ["alarm", "ok", "ok"]


def test_a_constant_with_gaps_is_not_stuck(rng):
    table = pd.DataFrame(
        {"x": rng.normal(size=5000), "late": np.where(rng.random(5000) < 0.1, np.nan, 0)}
    )
    assert_verdict(HullOutlierDetector().fit(table[:3000]).audit(table[3000:]), "ok")


def test_flagged_rows_say_what_they_blame(detector):
    audit = detector.audit(FRESH.assign(area=FRESH["area"].to_numpy()[::-1]))
    assert re.search("They most often blame (area and rooms|rooms and area)", audit.findings[0])


def test_what_learnt_features_do_to_all_new_rows_is_usual(rng):
    """Texts that differ only in a new word are equal once that is dropped."""

    def texts(n):
        words = [" ".join(f"w{k}" for k in rng.integers(40, size=5)) for _ in range(n)]
        return [
            f"u{rng.integers(10**9)} {'thanks' if rng.random() < 0.15 else x}" for x in words
        ]

    pipe = Pipeline([CountVectorizer(), HullOutlierDetector()]).fit(texts(1500))
    assert_verdict(pipe.audit(texts(300)), "ok")
    assert_verdict(pipe.audit(texts(1) * 300), "alarm", "repeat another row")


def test_a_shift_that_held_out_rows_showed_is_usual(rng):
    X, held_out, batch = rng.normal(size=(3, 1000, 3)) + np.c_[[0, 0.6, 0.6]][..., None]
    detector = HullOutlierDetector().fit(X)
    assert_verdict(detector.audit(batch), "warning", "has shifted")
    assert_verdict(detector.calibrate(held_out).audit(batch), "ok")
    assert_verdict(
        detector.audit(batch + np.array([1, 0, 0])), "warning", "column 0 has shifted"
    )


def test_held_out_rows_excuse_only_the_columns_that_they_changed(rng):
    X, held_out, batch = rng.normal(size=(3, 1000, 2)) + np.array(
        [[[0, 0]], [[1, 0]], [[0, 0.6]]]
    )
    audit = HullOutlierDetector().fit(X).calibrate(held_out).audit(batch)
    assert_verdict(audit, "warning", "column 1 has shifted")


def test_many_equally_likely_levels_are_ok(rng):
    table = pd.DataFrame({"x": rng.normal(size=4000), "shop": rng.integers(100, size=4000)})
    detector = HullOutlierDetector(column_kinds={"shop": "category"}).fit(table[:1000])
    assert_verdict(detector.audit(table[1000:]), "ok")
