"""The detector on tables as they come, with default settings."""

import pickle
import tracemalloc
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from houses import FORMS, FRESH, ORDINARY, TRAIN, flagged
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import false_discovery_control
from sklearn import clone, config_context
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline as SklearnPipeline
from sklearn.preprocessing import normalize

from benchmarks.table_faults import faulty
from benchmarks.tables import mixed_table
from skhull import HullMembership, HullOutlierDetector, Pipeline

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def detector():
    return HullOutlierDetector().fit(TRAIN)


def test_each_column_is_read_as_what_it_is(detector):
    kinds = "number number number category time number number ignore time"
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
        ({"sold": pd.Timestamp("2023-05-04"), "serial": 90_000}, ""),
        ({"town": "Paris"}, 'town is "Paris", which training never had'),
        (
            {"town": "AMES "},
            'town is "AMES ", which differs from "Ames" only in case or spaces',
        ),
        (
            {"sold": pd.Timestamp("2041-05-04")},
            "sold is 2041-05-04; training ran from 2020-01-0",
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
    assert not (reason and row["inside"]) or change.keys() <= {"deed", "sold"}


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
    columns["goal"] = 3 * carrier + rng.geometric(0.3, n) % 8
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
    assert len(thrice.calibration_scores_) == len(np.unique(X, axis=0))
    assert abs(flagged(thrice, Q) - flagged(once, Q)) < 0.03
    uneven = HullOutlierDetector().fit(np.repeat(X, rng.integers(1, 6, 300), axis=0))
    assert flagged(uneven, Q) < 0.1


@pytest.mark.parametrize("width", [24, 300])
def test_an_empty_fingerprint_is_not_ordinary(rng, width):
    X = sparse.csr_array(rng.random((300, width)) < 0.3)
    row = HullOutlierDetector().fit(X).report(np.zeros((1, width))).iloc[0]
    assert row["reason"].startswith("every number is 0")


@pytest.mark.parametrize("shape", [(20, 10), (90, 30)], ids=str)
def test_false_alarms_on_wide_short_tables(shape):
    tables = (mixed_table(260, seed, *shape) for seed in range(20))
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
        'kind is "odd", which hardly any other row had'
    }


def test_calibrating_on_held_out_rows(rng):
    X, held_out, Q = rng.normal(size=(3, 400, 5)) * np.c_[[0.7, 1, 1]][..., None]
    pipe = Pipeline([HullOutlierDetector()]).fit(X)
    scores, before = pipe.score_samples(held_out), flagged(pipe, Q)
    assert pipe.calibrate(held_out) is pipe
    assert flagged(pipe, Q) < 0.09 < 0.2 < before
    assert_array_equal(pipe.score_samples(held_out), scores)
    as_low = np.sum(scores <= pipe.score_samples(Q)[:, None], axis=1)
    assert_allclose(
        pickle.loads(pickle.dumps(pipe)).p_values(Q), (as_low + 1) / 401, atol=1 / 400
    )
    with pytest.raises(ValueError, match="features"):
        pipe.calibrate(Q[:, :2])
    assert flagged(pipe, Q) < 0.09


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


def test_infinite_ratios_hide_nothing(rng):
    ratio = np.select([np.arange(1000) < 20, np.arange(1000) < 50], [rng.random(1000), np.inf])
    X = pd.DataFrame({"x": rng.normal(size=1000), "ratio": rng.permutation(ratio)})
    report = HullOutlierDetector().fit(X).report(X[:40].assign(ratio=-1000.0))
    assert report["flagged"].all()
    assert not report["inside"].any()
    assert list(report["out_of_range"]) == [["ratio"]] * 40


@pytest.mark.parametrize("share", [1, 0.1])
def test_near_copies_are_left_out_together(rng, share):
    X, Q = rng.normal(size=(2, 1000, 8))
    some = X[: int(share * len(X))]
    X = rng.permutation(np.vstack([X, some + 1e-6 * rng.normal(size=some.shape)]))
    audit = HullOutlierDetector().fit(X).audit(Q)
    assert 25 < len(audit.flagged_rows) < 80
    assert audit.verdict == "ok"


@pytest.mark.parametrize(("width", "unit"), [(32, 1), (33, 1), (40, 1000), (64, 1), (64, 1000)])
def test_a_broken_relation_is_caught_at_any_width(rng, width, unit):
    X = rng.normal(size=(1500, width))
    X[:, 1], X[:, 2] = X[:, 0] + 0.3 * X[:, 1], unit * X[:, 2]
    X[1000:, 1] *= -1
    table = pd.DataFrame(X).add_prefix("x")
    detector = HullOutlierDetector().fit(table[:1000])
    assert detector.metric_ == ("cosine" if (width, unit) == (64, 1) else "table")
    assert 0.52 < flagged(detector, table[1000:]) < 0.72


def test_alike_outliers_do_not_vouch_for_each_other(rng):
    X, odd = rng.normal(size=(2000, 5)), rng.choice(2000, 20, replace=False)
    X[odd] = 10 + 0.1 * X[odd]
    report = HullOutlierDetector().fit(X).report().iloc[odd]
    assert report["flagged"].all()
    assert report["reason"].str.startswith("the row is far from most training rows").all()


def test_p_values_go_low_enough_for_benjamini_hochberg(rng):
    X, Q = rng.normal(size=(50_000, 3)), rng.normal(size=(10_000, 3))
    Q[:20, 0] += 30
    found = false_discovery_control(HullOutlierDetector().fit(X).p_values(Q)) <= 0.1
    assert found[:20].all()
    assert found.sum() <= 26


def test_the_reason_for_a_vector_names_its_nearest_rows(rng):
    X = pd.DataFrame(rng.normal(size=(300, 8)) @ rng.normal(size=(8, 80)))
    detector, query = HullOutlierDetector().fit(X.rename("text {}".format)), rng.normal(size=80)
    query *= np.linalg.norm(X, axis=1).mean() / np.linalg.norm(query)
    [reason] = detector.report(query[None])["reason"]
    assert detector.metric_ == "cosine"
    assert "the nearest training rows are text " in reason
    assert f"text {np.argmax(normalize(X) @ query)}" in reason
    [reason] = detector.report(100 * X[:1])["reason"]
    assert reason.startswith("the row's length is")


def test_a_learnt_vocabulary_does_not_bias_the_p_values(data_file):
    texts = np.load(data_file("banking77.npz"))["text_train"]
    texts = np.random.default_rng(0).permutation(texts).tolist()
    steps = [("words", TfidfVectorizer()), ("hull", HullOutlierDetector())]
    ours, naive = (clone(each(steps)).fit(texts[:1000]) for each in (Pipeline, SklearnPipeline))
    rates = [flagged(each, texts[1000:]) for each in (ours, naive)]
    assert rates[1] < 0.02 < rates[0] < 0.07


def test_learnt_components_do_not_bias_the_p_values(rng):
    X, Q = rng.normal(size=(2, 300, 100))
    steps = [("pca", PCA(10, whiten=True, random_state=0)), ("hull", HullOutlierDetector())]
    ours, naive = (clone(each(steps)).fit(X) for each in (Pipeline, SklearnPipeline))
    assert 0.42 < np.mean(ours.p_values(Q)) < 0.58
    assert np.mean(naive[-1].p_values(naive[0].transform(Q))) > 0.8
