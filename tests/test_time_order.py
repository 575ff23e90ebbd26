"""Rows in time order: dates say when, not what, and neighbours do not vouch for each other."""

import numpy as np
import pandas as pd
import pytest
from houses import flagged, reasons

from benchmarks.tables import later_rows, series
from skhull import HullOutlierDetector

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
STEPS = np.arange(1500)
HOURS = pd.date_range("2023-03-01", periods=len(STEPS), freq="7h")


def noise(**columns):
    values = np.random.default_rng(0).normal(size=(len(STEPS), 3))
    return pd.DataFrame(values, columns=list("xyz")).assign(**columns)


@pytest.mark.parametrize("name", ["bike", "hotel"])
def test_later_rows_of_real_tables(data_file, name):
    ordinary, faulty = later_rows(pd.read_csv(data_file(f"{name}.csv")), 0.8)
    assert ordinary <= 0.1
    assert faulty >= 0.95


def test_a_series_is_left_out_in_stretches():
    X, Q = series(2000, 0), series(2000, 1)
    detector = HullOutlierDetector().fit(X)
    assert detector.is_ordered_
    assert flagged(detector, Q) <= 0.1
    assert flagged(detector, Q + np.eye(10)[0] * 10 * X.std()) == 1


def test_the_user_can_say_that_rows_are_independent():
    X = series(500, 0)
    detector = HullOutlierDetector().fit(X, groups=range(len(X)))
    assert not detector.is_ordered_
    assert flagged(detector, series(500, 1)) > 0.5


CLOCKS = {
    "dates": HOURS,
    "dates as text": HOURS.astype(str),
    "dates as digits": HOURS.strftime("%Y%m%d").astype(int),
    "seconds": HOURS.as_unit("s").asi8,
    "nanoseconds": HOURS.as_unit("ns").asi8,
    "a float counter": 0.25 * STEPS,
    "three rows an order": 70_000 + STEPS // 3,
    "a countdown": 5000 - STEPS,
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_clock_is_not_scored_but_checked(clock):
    X = noise(when=CLOCKS[clock])
    detector = HullOutlierDetector().fit(X[:1000])
    assert detector.time_column_ == "when"
    assert 0.015 < flagged(detector, X[1000:]) < 0.09
    [reason] = reasons(detector, X[-1:].assign(when=None))
    assert reason == "when is missing, which it never was in training"


def test_a_date_of_zero_is_absurd():
    X = noise(when=HOURS)
    [reason] = reasons(HullOutlierDetector().fit(X), X[:1].assign(when="1970-01-01"))
    assert reason.startswith("when is 1970-01-01; training ran from 2023-03-01 to 2024-")


def test_a_year_beside_its_dates_is_time_and_a_month_that_wraps_is_scored():
    X = noise(when=HOURS, year=HOURS.year, month=HOURS.month, day=HOURS.day)
    detector = HullOutlierDetector().fit(X)
    assert list(detector.column_kinds_[3:]) == ["time", "time", "number", "number"]
    report = detector.report(X[:1].assign(when=pd.Timestamp("2099-01-04"), month=40))
    assert set(report["blame"].item()) == {"when", "month"}


def test_a_column_whose_daily_median_is_constant_is_no_clock():
    X = noise(day=HOURS[::10].repeat(10), rain=np.where(STEPS % 7, 0, STEPS % 11))
    assert HullOutlierDetector().fit(X).column_kinds_[-1] == "number"


def test_a_table_sorted_by_price_has_no_clock(rng):
    X = noise(price=np.sort(rng.lognormal(5, 1, len(STEPS)).round()))
    detector = HullOutlierDetector().fit(X)
    assert (detector.time_column_, detector.is_ordered_) == (None, False)
    assert flagged(detector, X.assign(price=2 * X["price"].max())) == 1


def test_vectors_stored_class_by_class_are_not_ordered(rng):
    X = rng.normal(size=(10, 80)).repeat(50, axis=0) + rng.normal(size=(500, 80))
    assert not HullOutlierDetector().fit(X).is_ordered_


@pytest.mark.parametrize("factor", [0, 0.001, 100])
def test_a_measurement_that_grows_like_a_counter_is_still_checked(factor):
    X = noise(day=HOURS, population=200_000 + 70.0 * STEPS + STEPS % 9)
    detector, later = HullOutlierDetector().fit(X[:1400]), X[1400:]
    assert detector.audit(later).verdict == "ok"
    audit = detector.audit(later.assign(population=factor * later["population"]))
    assert audit.verdict == "alarm"
    assert audit.findings[0].startswith("population is far beyond")


def test_a_counter_that_stops_is_an_alarm():
    X = noise(day=HOURS, step=STEPS)
    audit = HullOutlierDetector().fit(X[:1400]).audit(X[1400:].assign(step=0))
    assert audit.verdict == "alarm"
    assert audit.findings[0].startswith("step has one and the same value")


@pytest.mark.parametrize("dates", [{}, {"day": HOURS}], ids=["alone", "beside dates"])
def test_the_months_of_one_year_are_time_and_end_at_twelve(dates):
    X = noise(month=HOURS.month, **dates)
    detector, later = HullOutlierDetector().fit(X[:600]), X[600:]
    assert flagged(detector, later) < 0.1
    assert (
        flagged(detector, later.assign(month=13)) == flagged(detector, X.assign(month=0)) == 1
    )


def test_years_order_a_panel():
    X = noise(town=np.char.add("town ", (STEPS // 30).astype(str)), year=1990 + STEPS % 30)
    detector, later = HullOutlierDetector().fit(X.query("year < 2015")), X.query("year >= 2015")
    assert detector.time_column_ == "year"
    assert flagged(detector, later) < 0.1
    assert HullOutlierDetector().fit(X.sample(frac=1, random_state=0)).time_column_ is None


def test_a_table_stored_town_by_town_does_not_make_new_towns_usual(rng):
    X = noise(town=np.char.add("town ", (STEPS // 50).astype(str)))
    X["x"] += rng.normal(0, 3, 30).repeat(50)
    detector, later = HullOutlierDetector().fit(X[STEPS % 50 < 40]), X[STEPS % 50 >= 40]
    assert detector.is_ordered_
    assert detector.audit(later).verdict == "ok"
    assert flagged(detector, later.assign(town="elsewhere")) == 1


def test_a_long_record_may_go_on_for_as_long_again():
    X = noise(month=pd.date_range("1900-01-01", periods=len(STEPS), freq="MS"))
    assert flagged(HullOutlierDetector().fit(X[:1000]), X[1000:]) < 0.1


def test_a_stuck_feed_is_found_while_its_hour_runs_on():
    X = noise(when=HOURS, hour=HOURS.hour, day=HOURS.day)
    batch = X[1400:].copy()
    batch.loc[1430:, ["x", "y", "z"]] = batch.loc[1430, ["x", "y", "z"]].to_numpy(float)
    audit = HullOutlierDetector().fit(X[:1400]).audit(batch)
    assert audit.verdict == "alarm"
    assert audit.findings[0].startswith("69% of the rows repeat another's measurements")


def test_a_table_sorted_by_tenure_has_no_clock(data_file):
    table = pd.read_csv(data_file("churn.csv")).sort_values("Tenure Months")
    detector = HullOutlierDetector().fit(table[::3])
    assert detector.time_column_ is None
    assert detector.audit(table[1::20].assign(**{"Tenure Months": 0})).verdict == "alarm"


def test_a_sentinel_among_the_dates_hides_no_absurd_one():
    X = noise(when=HOURS.astype(str))
    X.loc[7, "when"] = "9999-12-31 00:00:00"
    detector, later = HullOutlierDetector().fit(X[:1400]), X[1400:]
    assert (
        "The batch lies after the training period, by when." in detector.audit(later).findings
    )
    assert flagged(detector, later.assign(when="1970-01-01")) == 1


def test_the_newest_rows_may_come_first():
    X = noise(month=HOURS.month)
    assert flagged(HullOutlierDetector().fit(X[:600][::-1]), X[600:]) < 0.1


@pytest.mark.parametrize("clock", ["dates as text", "dates as digits", "seconds"])
def test_periods_of_dates_in_any_form(clock):
    X = noise(when=CLOCKS[clock])
    periods = HullOutlierDetector().fit(X[:1000]).audit(X[1000:], by="M").periods
    assert periods["rows"].to_dict() == HOURS[1000:].to_period("M").value_counts().to_dict()


def test_the_only_year_of_training_is_time():
    X = noise(when=HOURS, yr=HOURS.year - 2023)
    assert flagged(HullOutlierDetector().fit(X[:900]), X.query("yr == 1")) < 0.1
