"""What an audit shows beside its verdict, as plain values and text."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._engine import as_dense
from ..._typing import Array
from .._score.space import ROUNDING
from .bins import FEWEST_OF_A_LEVEL, FIRST, MISSING, LevelBins
from .reference import MOST_COLUMNS, ends
from .tally import Change
from .verdict import Judge, Judgement
from .wording import Wording, counted, share

if TYPE_CHECKING:
    import pandas as pd

_MOST_CHARTS, _MOST_LEVELS, _MOST_CASES, _MOST_CASE_COLUMNS, _MOST_SIMILAR = 6, 7, 8, 5, 3
_MEANINGS = {
    "ok": "OK: nothing differs from training by more than is usual.",
    "warning": "Warning: the batch differs from training.",
    "alarm": "Alarm: do not rely on predictions for this batch.",
}


class Extent(NamedTuple):
    rows: int
    dates: list[str] | None


class Chart(NamedTuple):
    """The shares of the training rows and of the batch in some bins of a column."""

    title: str
    bins: list[str]
    training: Array
    batch: Array


class Case(NamedTuple):
    """One of the worst rows above similar training rows, in a few columns, the blamed first."""

    label: Any
    reason: str
    predictions: tuple[Any, Any] | None
    names: list[str]
    n_blamed: int
    values: list[list[str]]


class Exhibits(NamedTuple):
    meaning: str
    training: Extent
    batch: Extent
    flagged: str
    charts: list[Chart]
    cases: list[Case]
    names: list[str]
    named: list[int]  # The columns that the findings name, in their order.
    error_name: str | None

    @property
    def headline(self) -> str:
        return f"{self.meaning} {self.flagged}"


def gather_exhibits(judge: Judge, judgement: Judgement, table: "pd.DataFrame") -> Exhibits:
    found, reference, words = judge.found, judge.tally.reference, judge.words
    named = [each.column for each in judgement.findings if each.column is not None]
    blamed = [j for each in judgement.findings for j in each.blamed if reference.bins]
    named = list(dict.fromkeys(named + blamed))
    n_flagged, n_rows = len(found.blame.rows), len(found.batch)
    return Exhibits(
        _MEANINGS[judgement.verdict],
        _extent(words, found.fitted.scorer.cells),
        _extent(words, found.batch.cells),
        f"{n_flagged:,} of {counted(n_rows, 'row')} ({share(n_flagged / n_rows)}) "
        f"{'is' if 1 in (n_flagged, n_rows) else 'are'} flagged; "
        f"{share(round(judge.tally.usual_flagged.shares[0], 3))} is usual.",
        [_chart(judge, column) for column in named[:_MOST_CHARTS]],
        _worst_cases(judge, table),
        [words.name(column) for column in range(len(reference.bins))],
        named,
        judge.model.error_name if judge.model else None,
    )


def notes(judge: Judge) -> list[str]:
    """Say what the verdict does not weigh."""
    words, schema, found = judge.words, judge.words.schema, []
    if (clock := schema.clock) is not None:
        _, last = judge.tally.reference.ends[clock]
        if (later := np.mean(judge.found.batch.cells[:, clock] > last)) >= 0.5:
            subject = "The batch" if later > 0.9 else f"{share(later)} of the batch"
            found.append(f"{subject} lies after the training period, by {words.name(clock)}.")
    identifiers, unread = (
        [j for j, form in schema.forms.items() if form == each]
        for each in ("identifier", "unread")
    )
    for columns, remark in [
        (
            sorted(schema.limits),
            "Taken as time, and checked only for missing and absurd values",
        ),
        (identifiers, "Taken as identifiers, and checked only for missing values"),
        (unread, "Ignored"),
    ]:
        if columns:
            found.append(f"{remark}: {words.names(columns, len(columns))}.")
    if not judge.tally.reference.bins:
        found.append(f"With over {MOST_COLUMNS:,} columns, rows are only compared as wholes.")
    return found


def by_column(judge: Judge, changes: list[Change]) -> "pd.DataFrame":
    import pandas as pd

    words, blame, reference = judge.words, judge.found.blame, judge.tally.reference
    schema, d, training = words.schema, len(words.schema.kinds), judge.found.fitted.scorer.cells
    p_values, counts = np.ones(d), np.zeros((3, d), np.intp)
    for change in changes:
        if (column := change.event.column) is not None:
            p_values[column] = min(p_values[column], change.p_value)
    summaries = np.full((2, d), "not compared", object)
    if reference.bins:
        cells, checks = as_dense(judge.found.batch.cells), judge.found.fitted.norms.checks
        has_census = checks is not None and len(checks.census.low)
        box = (
            (checks.census.low, checks.census.high)
            if checks and has_census
            else [
                as_dense(each(axis=0)).ravel().astype(np.float64)
                for each in (training.min, training.max)
            ]
        )
        for column, (low, high) in enumerate(zip(*box, strict=True)):
            values = cells[:, column].astype(np.float64)
            summaries[:, column] = (
                _summary(words, column, reference.sample[:, column], (low, high)),
                _summary(
                    words, column, values, (np.fmin.reduce(values), np.fmax.reduce(values))
                ),
            )
            counts[2, column] = np.isnan(values).sum()
            if column in schema.levels:
                counts[1, column] = np.sum(values >= len(schema.levels[column]))
            elif schema.kinds[column] == "number":
                nearer = values * (1 - ROUNDING), values * (1 + ROUNDING)
                counts[0, column] = np.sum(
                    (np.maximum(*nearer) < low) | (np.minimum(*nearer) > high)
                )
    blamed = [column for row in range(len(blame.rows)) for column in blame.columns(row)]
    table = {
        "kind": schema.kinds,
        "training": summaries[0],
        "batch": summaries[1],
        "shift": judge.tally.shifts(),
        "drift_p_value": p_values,
        **dict(zip(("out_of_range", "unseen", "missing"), counts, strict=True)),
        "blamed": np.bincount(np.array(blamed, np.intp), minlength=d),
    }
    table |= {"dependence": judge.model.dependence} if judge.model else {}
    return pd.DataFrame(table, index=pd.Index(schema.labels, tupleize_cols=False))


def _extent(words: Wording, cells: Any) -> Extent:
    clock, dates = words.schema.clock, None
    if clock is not None and clock in words.schema.seconds:
        first, last = ends(cells[:, clock], words.schema.limits[clock])
        dates = [words.value(clock, first), words.value(clock, last)] if first <= last else None
    return Extent(cells.shape[0], dates)


def _summary(words: Wording, column: int, cells: Array, box: tuple[float, float]) -> str:
    """Describe a column by its median and its range, or by its commonest level."""
    schema, known = words.schema, cells[~np.isnan(cells)]
    if not len(known):
        return "always missing"
    if schema.kinds[column] in ("time", "ignore"):
        return "not scored"
    if column in schema.levels or schema.form(column) == "boolean":
        values, counts = np.unique(known, return_counts=True)
        if column in schema.levels and counts.max() < FEWEST_OF_A_LEVEL:  # It may name someone.
            return counted(len(values), "level")
        commonest = words.value(column, values[counts.argmax()])
        return f"{commonest} in {share(counts.max() / len(cells))}"
    low, high = (words.value(column, end) for end in box)
    middle = words.value(column, np.partition(known, len(known) // 2)[len(known) // 2])
    return f"always {low}" if low == high else f"{middle} ({low} to {high})"


def _chart(judge: Judge, column: int) -> Chart:
    tally, bins = judge.tally, judge.tally.reference.bins[column]
    counts = np.array([each.histograms[column] for each in (tally.reference, tally)])
    shares = counts / counts.sum(axis=1, keepdims=True)
    labels = ["empty row", "missing", "unreadable", *bins.labels(judge.words)]
    values = np.arange(FIRST, len(bins))
    if isinstance(bins, LevelBins):  # Show the levels that changed most.
        changed = values[:-1][
            np.argsort(-np.ptp(shares[:, values[:-1]], axis=0), kind="stable")
        ]
        shares[:, -1] += shares[:, changed[_MOST_LEVELS:]].sum(axis=1)
        values = np.r_[changed[:_MOST_LEVELS], values[-1]]
    shown = [k for k in (*values, *range(FIRST - 1, MISSING - 2, -1)) if shares[:, k].any()]
    return Chart(judge.words.name(column), [labels[k] for k in shown], *shares[:, shown])


def _public(judge: Judge, column: int, cell: float) -> str:
    """Write a training row's value. A rare level may be a name or a customer's number."""
    bins = judge.tally.reference.bins
    is_level = column in judge.words.schema.levels and not np.isnan(cell)
    if is_level and not (bins and cell in getattr(bins[column], "common", ())):
        return "a rare level"
    return judge.words.value(column, cell)


def _worst_cases(judge: Judge, table: "pd.DataFrame") -> list[Case]:
    """Take the lowest scores, but first the worst row of each set of blamed columns."""
    blame, schema = judge.found.blame, judge.words.schema
    order = np.argsort(judge.found.evidence.scores[blame.rows], kind="stable")
    firsts = {frozenset(blame.columns(row)): row for row in reversed(order.tolist())}
    is_repeat = ~np.isin(order, list(firsts.values()))
    chosen = order[np.sort(np.argsort(is_repeat, kind="stable")[:_MOST_CASES])]
    cases = []
    for row, similar in zip(chosen.tolist(), blame.similar_rows(chosen), strict=True):
        position, values = blame.rows[row], []
        blamed = [j for j in blame.columns(row) if schema.kinds[j] in ("number", "category")]
        shown = list(dict.fromkeys([*blamed, *schema.scored[:_MOST_CASE_COLUMNS].tolist()]))
        shown = [] if blame.are_vectors else shown[:_MOST_CASE_COLUMNS]
        if shown:
            theirs = judge.found.fitted.scorer.cells[similar[:_MOST_SIMILAR]]
            own = as_dense(blame.batch.cells[[row]])[0]
            values = [[judge.words.value(j, own[j]) for j in shown]]
            values += [[_public(judge, j, x[j]) for j in shown] for x in as_dense(theirs)]
        predictions = None
        if "prediction" in table and not np.isnan(table["prediction_shift"].iloc[position]):
            predictions = (
                table["prediction"].iloc[position],
                table["mended_prediction"].iloc[position],
            )
        label, names = table.index[[position]].tolist()[0], list(map(judge.words.name, shown))
        cases.append(Case(label, blame.reason(row), predictions, names, len(blamed), values))
    return cases
