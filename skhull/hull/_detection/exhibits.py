"""What the audit's page shows beyond its tables, as plain values and text."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._engine import as_dense
from ..._typing import Array
from .columns import Kind
from .drift import Drift, training_sample
from .effects import Effects
from .report import Assessment, labelled
from .wording import Wording, share

if TYPE_CHECKING:
    import pandas as pd

DRIFT_LEVEL = 0.05
_MOST_CHARTS, _MOST_CASES, _MOST_CASE_COLUMNS, _BARS = 6, 10, 5, 6


class Comparison(NamedTuple):
    """The shares of the training rows and of the batch in some bins of a column."""

    title: str
    bins: list[str]
    training: Array
    batch: Array


class Case(NamedTuple):
    """One of the worst rows, above its nearest training rows, in a few columns."""

    position: int
    names: list[str]
    n_blamed: int
    values: list[str]
    neighbors: list[tuple[Any, list[str]]]


class Exhibits(NamedTuple):
    n_training_rows: int
    false_alarm_rate: float
    score_p_value: float
    names: list[str]
    ranking: Array  # The columns, the most troubled first.
    comparisons: list[Comparison]
    cases: list[Case]
    shift_name: str | None
    error_name: str | None


def gather_exhibits(
    found: Assessment,
    columns: "pd.DataFrame",
    drift: Drift,
    rate: float,
    effects: Effects | None,
) -> Exhibits:
    scorer, words = found.blame.scorer, found.wording
    has_drifted, blamed = drift.of_columns < DRIFT_LEVEL, columns["blamed"].to_numpy()
    ranking = np.lexsort((-drift.shifts, -blamed, -drift.shifts * has_drifted))
    charted = [j for j in ranking if (has_drifted[j] or blamed[j]) and drift.shifts[j]]
    sample, _ = training_sample(scorer)
    return Exhibits(
        scorer.cells.shape[0],
        rate,
        drift.of_scores,
        [words.name(j) for j in range(len(columns))],
        ranking,
        [_compare(words, j, sample[:, j], has_drifted[j]) for j in charted[:_MOST_CHARTS]],
        _worst_cases(found),
        *(effects[1:] if effects else (None, None)),
    )


def summary(words: Wording, column: int, cells: Array, ends: Any = None) -> str:
    """Describe a column by its median and its range, or by its commonest level."""
    known, kind = cells[~np.isnan(cells)], words.schema.kinds[column]
    if not len(known):
        return "always missing"
    if kind == Kind.IDENTIFIER:
        return "not compared"
    if kind in (Kind.CATEGORY, Kind.BOOLEAN):
        values, counts = np.unique(known, return_counts=True)
        commonest = words.value(column, values[counts.argmax()])
        return f"{commonest} in {share(counts.max() / len(cells))}"
    low, high = (words.value(column, x) for x in ends or (known.min(), known.max()))
    middle = words.value(column, np.quantile(known, 0.5, method="lower"))
    return f"always {low}" if low == high else f"{middle} ({low} to {high})"


def _compare(words: Wording, column: int, before: Array, has_drifted: bool) -> Comparison:
    samples = [before.astype(np.float64), words.batch.cells[:, column].astype(np.float64)]
    known = [each[~np.isnan(each)] for each in samples]
    distinct = np.unique(np.concatenate(known))
    if column in words.schema.levels or len(distinct) <= _BARS + 2:
        bins, counts = _level_bins(words, column, known, distinct)
    else:
        bins, counts = _range_bins(words, column, known)
    gaps = [np.isnan(each).sum() for each in samples]
    bins, counts = [*bins, "missing"], np.column_stack([counts, gaps])
    used = counts.any(axis=0)
    shares = counts[:, used] / counts.sum(axis=1, keepdims=True)
    title = f"{words.name(column)}: {'shifted' if has_drifted else 'blamed, but not shifted'}"
    return Comparison(title, np.array(bins, object)[used].tolist(), *shares)


def _level_bins(
    words: Wording, column: int, known: list[Array], distinct: Array
) -> tuple[list[str], Array]:
    """Show every value of a few, and otherwise the levels whose shares changed most."""
    counts = np.array(
        [np.bincount(distinct.searchsorted(x), minlength=len(distinct)) for x in known]
    )
    shown = np.arange(len(distinct))
    if len(distinct) > _BARS + 2:
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        shown = np.argsort(-np.ptp(shares, axis=0), kind="stable")[:_BARS]
    others = counts.sum(axis=1) - counts[:, shown].sum(axis=1)
    bins = [*(words.value(column, value) for value in distinct[shown]), "all others"]
    return bins, np.column_stack([counts[:, shown], others])


def _range_bins(words: Wording, column: int, known: list[Array]) -> tuple[list[str], Array]:
    """Cut at training's quantiles, with a bin for each side beyond its range."""
    edges = np.unique(np.quantile(known[0], np.linspace(0, 1, _BARS), method="lower"))
    texts = [words.value(column, edge) for edge in edges]
    inner = [f"{'over ' * (a != texts[0])}{a} to {b}" for a, b in pairwise(texts)] or texts
    bins = [f"below {texts[0]}", *inner, f"above {texts[-1]}"]
    cuts = np.r_[np.nextafter(edges[0], -np.inf), edges[1:] if len(edges) > 1 else edges]
    return bins, np.array(
        [np.bincount(cuts.searchsorted(x), minlength=len(bins)) for x in known]
    )


def _worst_cases(found: Assessment) -> list[Case]:
    """Take the lowest scores, but first the worst row of each set of blamed columns."""
    blame, words, flagged = found.blame, found.wording, np.flatnonzero(found.flagged)
    order = np.argsort(found.scores[flagged], kind="stable").tolist()
    firsts = {frozenset(blame.columns(row)): row for row in reversed(order)}
    is_repeat = ~np.isin(order, list(firsts.values()))
    chosen = np.array(order, np.intp)[
        np.sort(np.argsort(is_repeat, kind="stable")[:_MOST_CASES])
    ]
    if not len(chosen):
        return []
    similar = list(blame.similar_rows(chosen))
    informative = np.flatnonzero(words.schema.kinds != Kind.IDENTIFIER)[:_MOST_CASE_COLUMNS]
    cases = []
    for row, rows, labels in zip(
        chosen, similar, labelled(similar, found.row_labels), strict=True
    ):
        blamed = blame.columns(row)[:_MOST_CASE_COLUMNS]
        partners = [each.partner for each in blame.findings[row] if each.partner is not None]
        shown = list(dict.fromkeys([*blamed, *partners, *informative]))[:_MOST_CASE_COLUMNS]
        own, *others = (
            [words.value(j, cells[j]) for j in shown]
            for cells in (blame.batch.cells[row], *as_dense(blame.scorer.cells[rows]))
        )
        names, neighbors = list(map(words.name, shown)), list(zip(labels, others, strict=True))
        cases.append(Case(int(flagged[row]), names, len(blamed), own, neighbors))
    return cases
