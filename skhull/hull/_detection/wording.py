"""Cells and findings in the user's own terms."""

from datetime import timedelta
from math import floor, isnan, log10
from typing import Any

import numpy as np

from ..._engine import by_column
from ..._typing import Array
from .blame import Blame, Finding
from .checks import Check
from .columns import EPOCH, SECOND, Kind, spelling
from .schema import INFINITE, Batch
from .score import Scorer

_MOST_CLAUSES = 3
_LONGEST_LEVEL = 60
_DAY = 86400


class Wording:
    """Writes the cells of a batch, and of the training rows, with their names and units."""

    def __init__(self, scorer: Scorer, batch: Batch, names: list[Any]) -> None:
        self.schema, self.batch, self.names = scorer.schema, batch, names
        self.scales = scorer.scales
        are_recent, self.are_days = by_column(_are_recent_and_days, scorer.sample()) > 0
        self.are_years = self.scales.are_whole & are_recent

    def name(self, column: int) -> str:
        name = self.names[column]
        return name if isinstance(name, str) else f"column {name}"

    def value(self, column: int, cell: float, digits: int = 4) -> str:
        kind, cell = self.schema.kinds[column], float(cell)
        if isnan(cell):
            return "missing"
        if kind == Kind.CATEGORY:
            return _level(self.schema.level(self.batch, column, cell))
        if kind == Kind.IDENTIFIER:
            return "present"
        if kind == Kind.BOOLEAN and cell in (0, 1):
            return str(bool(cell))
        if kind == Kind.DATE:
            moment = EPOCH + round(cell) * SECOND
            return str(moment.astype("M8[s]" if cell % _DAY else "M8[D]")).replace("T", " ")
        if kind == Kind.DURATION:
            span = timedelta(seconds=abs(cell))
            return "-" * (cell < 0) + str(span).removesuffix(", 0:00:00")
        return (
            f"{cell:.0f}" if self.are_years[column] and _is_year(cell) else number(cell, digits)
        )

    def about(self, column: int, cell: float) -> str:
        """Write an estimate, to no more digits than the column's spread warrants."""
        kind, spread = self.schema.kinds[column], self.scales.spreads[column]
        if isnan(cell):
            return "no value"
        if kind not in (Kind.NUMBER, Kind.DATE, Kind.DURATION) or not spread:
            return self.value(column, cell)
        if kind == Kind.NUMBER:
            cell = round(cell, 1 - floor(log10(np.clip(abs(cell), spread / 10, spread))))
        else:
            step = _DAY if self.are_days[column] or spread > 30 * _DAY else min(spread, 1)
            cell = round(cell / step) * step
        return f"about {self.value(column, cell, digits=12)}"

    def beyond(self, column: int, cell: float, low: float, high: float) -> str:
        """Write a value and the range that it left, to enough digits to tell them apart."""
        for digits in range(4, 18):
            value, *ends = (self.value(column, each, digits) for each in (cell, low, high))
            if value not in ends:
                break
        if low == high:
            return f"{self.name(column)} is {value}; in training it was always {ends[0]}"
        return f"{self.name(column)} is {value}; training ran from {ends[0]} to {ends[1]}"


class Reasons:
    """Writes one sentence for each row of a `Blame`."""

    def __init__(self, blame: Blame, wording: Wording) -> None:
        self.blame, self.words, self.checks = blame, wording, blame.scorer.checks
        self.n_rows = len(blame.scorer.tally.rows)

    def of(self, row: int) -> str:
        findings = self.blame.findings[row]
        if len(findings) > 1:  # A row with any other fault is rare too.
            findings = [each for each in findings if each.check != Check.RARE]
        gaps = [each for each in findings if each.check == Check.MISSING]
        if len(gaps) > 1:
            joined = Finding(Check.MISSING, tuple(each.columns[0] for each in gaps))
            findings = [joined, *(each for each in findings if each not in gaps)]
        clauses = [self._clause(row, each) for each in findings[:_MOST_CLAUSES]]
        if n_more := sum(len(each.columns) for each in findings[_MOST_CLAUSES:]):
            clauses.append(
                f"{counted(n_more, 'more column')} {'are' if n_more > 1 else 'is'} unusual"
            )
        return "; and ".join(clauses) or "the row is far from all training rows"

    def _clause(self, row: int, finding: Finding) -> str:
        if not finding.columns:
            return self._of_whole_row(row, finding.check)
        names = listed([self.words.name(j) for j in finding.columns])
        if finding.check == Check.MISSING:
            return self._of_gaps(names, finding.columns)
        if len(finding.columns) > 1:
            return f"the row is far from all training rows in many columns, led by {names}"
        [column] = finding.columns
        cell = float(self.blame.batch.cells[row, column])
        if finding.check in (Check.RESPELT, Check.UNSEEN) or self._is_unseen(column, cell):
            return self._of_new_level(column, cell)
        if finding.check == Check.HOLE:
            return self._of_hole(row, column, cell)
        low, high = self._bounds(row, column)
        if cell < low or cell > high:
            return self.words.beyond(column, cell, low, high)
        return self._of_misfit(row, column, finding.partner)

    def _of_whole_row(self, row: int, check: Check | None) -> str:
        assert self.checks
        if check == Check.BLANK:
            return "every number is 0, which training rarely or never had"
        assert self.checks.repeats
        [count] = self.checks.repeats.counts(self.blame.batch.cells[[row]], self._groups(row))
        few = f"only {count:,.0f}" if count else "none"
        return f"{few} of {self.n_rows:,} training rows had this combination of values"

    def _of_hole(self, row: int, column: int, cell: float) -> str:
        assert self.checks
        ends = self.checks.holes.around(column, np.array([cell]), self._groups(row))
        value, below, above = (self.words.value(column, x) for x in (cell, *np.ravel(ends)))
        name = self.words.name(column)
        return f"{name} is {value}; training had nothing between {below} and {above}"

    def _of_gaps(self, names: str, columns: tuple[int, ...]) -> str:
        assert self.checks
        n_gaps = self.checks.counts[Check.MISSING][list(columns)].max()
        how_often = "rarely" if n_gaps > (self.blame.groups is not None) else "never"
        if len(columns) > 1:
            return f"{names} are missing, which they {how_often} were in training"
        return f"{names} is missing, which it {how_often} was in training"

    def _of_new_level(self, column: int, cell: float) -> str:
        schema, start = self.words.schema, f"{self.words.name(column)} is "
        start += self.words.value(column, cell)
        level = schema.level(self.blame.batch, column, cell)
        if twins := [
            x for x in schema.spellings[column].get(spelling(level), ()) if x != level
        ]:
            return f"{start}, which differs from {_level(twins[0])} only in case or spaces"
        if not schema.levels[column]:
            return f"{start}; in training it was always missing"
        others = "training never" if self.blame.groups is None else "no other training row"
        return f"{start}, which {others} had"

    def _of_misfit(self, row: int, column: int, partner: int | None) -> str:
        words, cells = self.words, self.blame.batch.cells[row]
        cell, fitting = float(cells[column]), float(self.blame.mended[row, column])
        name, value = words.name(column), words.value(column, cell)
        context = "the rest of the row" if len(cells) > 1 else "the training rows"
        if partner is not None and np.array_equal(
            cells[partner], self.blame.mended[row, partner]
        ):
            is_number = words.schema.kinds[partner] == Kind.NUMBER
            link = " of " if is_number else " "
            context = f"{words.name(partner)}{link}{words.value(partner, cells[partner])}"
        if cell == fitting:
            return f"{name} of {value} is unusual for {context}"
        similar = f"similar rows have {words.about(column, fitting)}"
        kind = words.schema.kinds[column]
        if kind in (Kind.CATEGORY, Kind.BOOLEAN) or isnan(cell) or isnan(fitting):
            return f"{name} is {value}, which is unusual for {context}; {similar}"
        sides = ("early", "late") if kind == Kind.DATE else ("low", "high")
        return f"{name} of {value} is {sides[cell > fitting]} for {context}; {similar}"

    def _is_unseen(self, column: int, cell: float) -> bool:
        levels = self.words.schema.levels
        return column in levels and cell >= len(levels[column])

    def _bounds(self, row: int, column: int) -> tuple[float, float]:
        ranges = self.blame.scorer.ranges
        if column not in ranges.columns:
            return -np.inf, np.inf
        place = np.searchsorted(ranges.columns, [column])
        (low,), (high,) = ranges.bounds(place, self._groups(row))
        return (low, high) if low <= high else (-np.inf, np.inf)

    def _groups(self, row: int) -> Any:
        return None if self.blame.groups is None else self.blame.groups[[row]]


def number(value: float, digits: int = 4) -> str:
    """Write a number to so many significant digits, or to the unit if it has more."""
    if abs(value) >= INFINITE:
        return "infinity" if value > 0 else "-infinity"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def share(value: float) -> str:
    """Round to a whole percentage, unless that would make a few into none or most into all."""
    if 0 < value < 0.0005 or 0.9995 <= value < 1:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value:.1%}" if 0 < value < 0.095 or 0.995 <= value < 1 else f"{value:.0%}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def listed(names: list[str], most: int = 4) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more columns"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _are_recent_and_days(sample: Array) -> tuple[Array, Array]:
    are_recent = np.all(~((sample < 1500) | (sample > 2300)), axis=0)
    return are_recent, np.sum(sample.astype(np.float64) % _DAY > 0, axis=0) == 0


def _is_year(value: float) -> bool:
    return value.is_integer() and 0 < value < 10_000


def _level(level: Any) -> str:
    if isinstance(level, float):
        return f"{level:.15g}"
    if not isinstance(level, str):
        return str(level)
    return f'"{level}"' if len(level) <= _LONGEST_LEVEL else f'"{level[:_LONGEST_LEVEL]}…"'
