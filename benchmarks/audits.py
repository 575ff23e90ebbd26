"""The audit's verdict on ordinary and on broken batches, with default settings.

Run as ``python -m benchmarks.audits [ordinary] [broken] [shifted]``; by default all three.
``speed`` needs a quiet machine.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from time import process_time

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

from skhull import HullOutlierDetector

from .datasets import find
from .tables import encoder, mixed_table, series
from .timing import print_table, seconds

DATES = {"bike": "dteday", "hotel": "arrival_date"}
SHUFFLED = ("diamonds", "churn", "credit")
Case = tuple[str, HullOutlierDetector, pd.DataFrame, list[pd.DataFrame]]


def later_weeks() -> Iterator[Case]:
    """Fit on the first 70% of the rows, and give each whole week after them."""
    for name, date in DATES.items():
        table = pd.read_csv(find(f"{name}.csv"))
        train, rest = np.split(np.arange(len(table)), [int(0.7 * len(table))])
        train, rest = table.iloc[train], table.iloc[rest]
        weeks = [rows for _, rows in rest.groupby(pd.to_datetime(rest[date]).dt.to_period("W"))]
        yield (
            f"{name.title()}, later weeks",
            HullOutlierDetector().fit(train),
            train,
            weeks[1:-1],
        )


def shuffled_batches(size: int, count: int) -> Iterator[Case]:
    """Fit on half of the rows, and draw batches from the others."""
    for name in SHUFFLED:
        table = pd.read_csv(find(f"{name}.csv"), na_values=" ").sample(frac=1, random_state=0)
        train, rest = table[: len(table) // 2], table[len(table) // 2 :]
        batches = [rest.sample(min(size, len(rest)), random_state=k) for k in range(count)]
        yield f"{name.title()}, shuffled", HullOutlierDetector().fit(train), train, batches


def tally(verdicts: list[str]) -> list[str]:
    return [str(verdicts.count(each)) for each in ("ok", "warning", "alarm")]


def ordinary() -> None:
    def rows() -> Iterator[list[str]]:
        for name, detector, _, weeks in later_weeks():
            yield [name, *tally([detector.audit(week).verdict for week in weeks])]
        for name, detector, _, batches in shuffled_batches(2000, 15):
            audits = [
                detector.audit(batch[:size])
                for batch in batches
                for size in (20, 100, 500, 2000)
            ]
            yield [f"{name}, 20 to 2,000 rows", *tally([each.verdict for each in audits])]
        verdicts = defaultdict(list)
        for seed in range(20):
            detector = HullOutlierDetector().fit(mixed_table(2000, 2 * seed, 8, 2))
            batch = mixed_table(50_000 if seed < 5 else 5000, 2 * seed + 1, 8, 2)
            verdicts["Mixed, 5,000 or 50,000 rows"].append(detector.audit(batch).verdict)
            detector = HullOutlierDetector().fit(series(4000, 2 * seed, 4))
            for size in (50, 200, 1000):
                verdict = detector.audit(series(size, 100 * size + seed, 4)).verdict
                verdicts["Series, 50 to 1,000 rows"].append(verdict)
        yield from ([name, *tally(each)] for name, each in verdicts.items())

    print_table(["Ordinary batches", "ok", "warning", "alarm"], rows())


def breakages(batch: pd.DataFrame, column: str, scored: pd.Index) -> dict[str, pd.DataFrame]:
    texts = batch[scored].select_dtypes(exclude="number").columns
    values, rng = batch[column].astype(float), np.random.default_rng(0)
    is_fifth, is_half = (
        rng.permutation(len(batch)) < share * len(batch) for share in (0.2, 0.5)
    )
    faults = {
        "Times 100": batch.assign(**{column: 100 * values}),
        "A fifth times 100": batch.assign(**{column: values.mask(is_fifth, 100 * values)}),
        "Zeroed": batch.assign(**{column: 0}),
        "Stuck feed": batch.assign(**batch[scored].iloc[0]),
        "Half empty": batch.assign(
            **batch[scored].mask(np.tile(is_half[:, None], len(scored)))
        ),
    }
    return faults | (
        {"New levels": batch.assign(**dict.fromkeys(texts, "new"))} if len(texts) else {}
    )


def measurements(detector: HullOutlierDetector, train: pd.DataFrame) -> list[str]:
    """Give the columns of numbers in which at least a tenth of the values are not 0."""
    numbers = train.loc[:, detector.column_kinds_ == "number"]
    return list(numbers.columns[(numbers.fillna(0) != 0).mean() >= 0.1])


def broken() -> None:
    found: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for name, detector, train, batches in [*later_weeks(), *shuffled_batches(200, 20)]:
        columns = measurements(detector, train)
        scored = train.columns[np.isin(detector.column_kinds_, ["number", "category"])]
        for k, batch in enumerate(batches):  # Each batch has its faults in the next column.
            for fault, rows in breakages(batch, columns[k % len(columns)], scored).items():
                found[fault][name].append(detector.audit(rows).verdict == "alarm")
    names = list(found["Zeroed"])
    rows = (
        [fault, *(f"{sum(each[x])} of {len(each[x])}" if each[x] else None for x in names)]
        for fault, each in found.items()
    )
    print_table(["Alarms", *names], rows)


def shifted() -> None:
    def count(detector, train, batches) -> str:
        columns, verdicts = measurements(detector, train), []
        for k, batch in enumerate(batches):
            column = columns[k % len(columns)]
            batch = batch.assign(**{column: batch[column] + train[column].std() / 2})
            verdicts.append(detector.audit(batch).verdict)
        return f"{len(verdicts) - verdicts.count('ok')} of {len(verdicts)}"

    rows = ([name, count(*case)] for name, *case in shuffled_batches(500, 30))
    print_table(["Half a deviation in one column of 500 rows", "At least a warning"], rows)


def speed() -> None:
    def cpu_per_row(work, n_rows: int) -> float:
        start = process_time()
        work()
        return 1000 * (process_time() - start) / n_rows

    def rows() -> Iterator[list[object]]:
        diamonds = pd.read_csv(find("diamonds.csv")).drop(columns="price")
        noisy = diamonds.sample(305_000, replace=True, random_state=0, ignore_index=True)
        noisy[list("xyz")] += np.random.default_rng(0).normal(0, 0.02, (len(noisy), 3))
        for name, table in [
            ("Diamonds, 9 columns", noisy),
            ("Mixed, 30 columns", mixed_table(305_000, 1)),
        ]:
            train, batch = table[:300_000], table[300_000:]
            column = train.select_dtypes("number").columns[1]
            model = make_pipeline(encoder(train), HistGradientBoostingRegressor())
            model.fit(train[:20_000], train[column][:20_000])
            detector = HullOutlierDetector().fit(train)
            wrong = batch.assign(**{column: 100 * batch[column]})
            times = [
                cpu_per_row(
                    lambda d=detector, m=model, x=x: d.audit(x, model=m).to_html(), len(x)
                )
                for x in (batch, batch, wrong)
            ]
            yield [
                name,
                *times,
                cpu_per_row(lambda d=detector, x=batch: d.audit(x[:500]).rows, 500),
            ]

    HullOutlierDetector().fit(mixed_table(2000, 0)).audit(mixed_table(200, 1)).rows  # noqa: B018
    print("CPU milliseconds a row: 5,000 rows and a model, against 300,000 training rows\n")
    print_table(["Table", "First audit", "Next audit", "Broken batch", "``rows``"], rows())

    bike = pd.read_csv(find("bike.csv"))
    detector, year = HullOutlierDetector().fit(bike[:8700]), bike[8700:]
    times = [
        [seconds(lambda by=by: detector.audit(year, by=by), repeats=1) for by in (None, "W")]
        for _ in range(5)
    ]
    whole, weekly = np.min(times, axis=0)
    print_table(
        ["A year of Bike, s", "By weeks, s", "Ratio"], [[whole, weekly, weekly / whole]]
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ordinary, broken, shifted, speed)}
    for part in sys.argv[1:] or list(parts)[:-1]:
        parts[part]()
