"""The evidence that a cell gives on its own, or the length of a row.

A check that fails gives a *fault*, whose strength is above 1 where it would be surprising.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._engine import Matrix, chunks
from ..._typing import Array
from .._table.schema import Batch, Schema
from .._table.values import spelling
from .space import NORMAL_DEVIATION, ROUNDING, Space, lengths, numbers_of

# A strength of 1 is an event that this share of the training rows show, a value this many
# spreads beyond the range, or a row whose log length is this far from the usual.
MARGINS = {"share": 0.05, "spreads": 0.03, "log_length": 0.7}
# In fewer columns, or among signed numbers, a row of zeros is a row like any other.
FEWEST_EMPTY_COLUMNS = 8
_STRONGEST = 1e15

WHOLE_ROW = -1
# ``low`` and ``high`` are training's range, or both its count of such events or its length.
FAULT = np.dtype(
    [(name, np.intp) for name in ("row", "column", "check")]
    + [(name, float) for name in ("strength", "low", "high")]
)


class Check(IntEnum):
    """Where a cell fails several, the first is the one to tell."""

    MALFORMED = 0  # An unreadable value, a respelt level or an absurd time.
    UNSEEN = 1
    MISSING = 2
    RANGE = 3
    EMPTY = 4
    LENGTH = 5


@dataclass(frozen=True)
class Census:
    """What some training rows contain. Sparse rows are counted only as wholes."""

    n_rows: int
    n_empty: int
    n_missing: Array
    low: Array
    high: Array
    # For each number that has a hole, the values on either side of that.
    below: Array
    above: Array
    level_counts: dict[int, Array]
    # For each category, the rows whose level no other fold has.
    n_unseen: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, schema: Schema, space: Space, cells: Matrix, rows: Array) -> Self:
        if sparse.issparse(cells):
            n_empty, nothing = np.sum(np.diff(cells.indptr)[rows] == 0), np.empty(0)
            return cls(len(rows), int(n_empty), nothing, nothing, nothing, nothing, nothing, {})
        parts = chunks(len(rows), cells.shape[1], limit=2**20)
        return cls.joined([cls._of_dense(schema, space, cells[rows[part]]) for part in parts])

    @classmethod
    def _of_dense(cls, schema: Schema, space: Space, cells: Array) -> Self:
        is_missing, counts = np.isnan(cells), {}
        for column, levels in schema.levels.items():
            codes = cells[~is_missing[:, column], column].astype(np.intp)
            counts[column] = np.bincount(codes, minlength=len(levels))
        holed = np.flatnonzero(~np.isnan(space.holes))
        values, middles = cells[:, schema.numbers[holed]].astype(np.float64), space.holes[holed]
        return cls(
            len(cells),
            int(np.sum(~numbers_of(schema, cells).any(axis=1))),
            is_missing.sum(axis=0) if is_missing.any() else np.zeros(cells.shape[1], np.intp),
            np.fmin(np.fmin.reduce(cells).astype(np.float64), np.inf),
            np.fmax(np.fmax.reduce(cells).astype(np.float64), -np.inf),
            np.max(values, axis=0, where=values <= middles, initial=-np.inf),
            np.min(values, axis=0, where=values > middles, initial=np.inf),
            counts,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        counts = {
            j: np.array([x.level_counts[j] for x in parts]) for j in parts[0].level_counts
        }
        return cls(
            sum(part.n_rows for part in parts),
            sum(part.n_empty for part in parts),
            np.sum([part.n_missing for part in parts], axis=0),
            np.min([part.low for part in parts], axis=0),
            np.max([part.high for part in parts], axis=0),
            np.max([part.below for part in parts], axis=0),
            np.min([part.above for part in parts], axis=0),
            {j: each.sum(axis=0) for j, each in counts.items()},
            {j: int(x[:, np.count_nonzero(x, axis=0) == 1].sum()) for j, x in counts.items()},
        )

    def for_own_row(self, others: Self) -> Self:
        """Give a training row the other folds' ranges and levels, and all other rows' counts.

        If its fold were left out of the counts too, a long outage would look unheard of.
        """
        return replace(
            others,
            n_rows=self.n_rows - 1,
            n_empty=max(self.n_empty - 1, 0),
            n_missing=np.maximum(self.n_missing - 1, 0),
            n_unseen={j: max(count - 1, 0) for j, count in self.n_unseen.items()},
        )


@dataclass(frozen=True)
class Checks:
    """Checks rows against a census. ``length`` is the median length of a training row."""

    schema: Schema
    space: Space
    census: Census
    length: float
    margins: dict[str, float]

    def faults(self, batch: Batch) -> Array:
        found = list(self._of_rows(batch.cells))
        if sparse.issparse(batch.cells):
            entries = batch.cells.tocoo()
            rows, columns = (each[np.isnan(entries.data)] for each in entries.coords)
            found.append(self._events(rows, columns, Check.MISSING, 0))
        else:
            found += [*self._of_missing(batch), *self._of_levels(batch), *self._of_times(batch)]
            if self.space.metric == "table":
                found += self._of_ranges(batch)
        return np.concatenate([np.empty(0, FAULT), *found])

    def _of_rows(self, cells: Matrix) -> Iterator[Array]:
        is_cosine, columns = self.space.metric == "cosine", self.schema.numbers
        if not is_cosine and (
            len(columns) < FEWEST_EMPTY_COLUMNS or self.census.low[columns].min() < 0
        ):
            return
        numbers = numbers_of(self.schema, cells)
        is_empty = np.asarray((numbers != 0).sum(axis=1)) == 0
        yield self._events(
            np.flatnonzero(is_empty), WHOLE_ROW, Check.EMPTY, self.census.n_empty
        )
        if is_cosine and self.length:
            found = lengths(numbers)
            rows = np.flatnonzero(found)
            strengths = np.abs(np.log(found[rows] / self.length)) / self.margins["log_length"]
            yield _faults(rows, WHOLE_ROW, Check.LENGTH, strengths, self.length, found[rows])

    def _of_missing(self, batch: Batch) -> Iterator[Array]:
        is_missing = np.isnan(batch.cells)
        for column in batch.unreadable:
            rows = np.flatnonzero(batch.is_unreadable(column))
            is_missing[rows, column] = False
            yield self._events(rows, column, Check.MALFORMED, 0)
        rows, columns = np.nonzero(is_missing)
        counts = self.census.n_missing[columns] if len(self.census.n_missing) else 0
        yield self._events(rows, columns, Check.MISSING, counts)

    def _of_levels(self, batch: Batch) -> Iterator[Array]:
        for column, counts in self.census.level_counts.items():
            cells = batch.cells[:, column]
            is_known = np.r_[counts > 0, False][np.fmin(cells, len(counts)).astype(np.intp)]
            if not len(rows := np.flatnonzero(~is_known & ~np.isnan(cells))):
                continue
            yield self._events(rows, column, Check.UNSEEN, self.census.n_unseen[column])
            twins = self.schema.spellings[column]
            levels = (self.schema.level(batch, column, cell) for cell in cells[rows])
            is_respelt = [counts[twins.get(spelling(level), [])].any() for level in levels]
            yield self._events(rows[is_respelt], column, Check.MALFORMED, 0)

    def _of_times(self, batch: Batch) -> Iterator[Array]:
        for column, (low, high) in self.schema.limits.items():
            cells = batch.cells[:, column].astype(np.float64)
            rows = np.flatnonzero((cells < low) | (cells > high))
            faults = self._events(rows, column, Check.MALFORMED, 0)
            faults["low"], faults["high"] = self.census.low[column], self.census.high[column]
            yield faults

    def _of_ranges(self, batch: Batch) -> Iterator[Array]:
        """Find the numbers beyond their range, and those in its hole."""
        census = self.census
        columns = self.schema.numbers
        numbers = numbers_of(self.schema, batch.cells)
        low, high = census.low[columns], census.high[columns]
        rows, places = np.nonzero((numbers < low) | (numbers > high))
        yield self._beyond(batch, rows, places, low[places], high[places])
        holed = np.flatnonzero(~np.isnan(self.space.holes))
        below = np.maximum(census.below, low[holed])
        above = np.minimum(census.above, high[holed])
        rows, k = np.nonzero((numbers[:, holed] > below) & (numbers[:, holed] < above))
        yield self._beyond(batch, rows, holed[k], below[k], above[k])

    def _beyond(
        self, batch: Batch, rows: Array, places: Array, low: Array, high: Array
    ) -> Array:
        """Give the faults of numbers whose nearest training value is one of two ends."""
        columns = self.schema.numbers[places]
        values = batch.cells[rows, columns].astype(np.float64)
        spreads = self.space.spreads[places]
        with np.errstate(all="ignore"):  # A value or an end may be infinite.
            excess = np.fmin(np.abs(values - low), np.abs(values - high))
            # In a constant column, the value's own deviation would set the spread.
            spreads = np.where((spreads > 0) & (low < high), spreads, excess / NORMAL_DEVIATION)
            strengths = np.fmin(np.sqrt(excess / spreads / self.margins["spreads"]), _STRONGEST)
        precision = np.broadcast_to(batch.precision, batch.cells.shape[1])[columns]
        is_real = excess >= np.maximum(ROUNDING, 2 * precision) * np.abs(values)
        return _faults(rows, columns, Check.RANGE, strengths, low, high)[is_real]

    def _events(self, rows: Array, columns: Any, check: int, counts: Any) -> Array:
        """Give faults of a kind that ``counts`` training rows showed."""
        strengths = np.sqrt(self.margins["share"] * self.census.n_rows / (counts + 0.1))
        return _faults(rows, columns, check, strengths, counts, counts)


def novelties(faults: Array) -> Array:
    """Give the cells that training had nothing like: unreadable, unseen or newly missing."""
    is_first = (faults["check"] == Check.MISSING) & (faults["low"] == 0)
    return np.unique(faults[is_first | (faults["check"] <= Check.UNSEEN)][["row", "column"]])


def _faults(rows: Array, *fields: Any) -> Array:
    faults = np.empty(len(rows), FAULT)
    for name, values in zip(FAULT.names or (), (rows, *fields), strict=True):
        faults[name] = values
    return faults
