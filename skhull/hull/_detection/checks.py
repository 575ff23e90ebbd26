"""The evidence that a cell gives on its own: out of range, in a hole, missing, or unseen.

A check gives each cell a strength, which is above 1 where that would be surprising. With
``groups`` the cells are training rows, and each is checked against the other groups alone.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._engine import Table, chunks
from ..._typing import Array
from .columns import spelling
from .repeats import Tally, identities
from .schema import Batch, Schema
from .views import Scales

# A value this many standard deviations beyond the range has a strength of 1,
_MARGIN, _VECTOR_MARGIN = 0.25, 1.0
# and so has an event that this share of the training rows show.
_RARE = 0.05
# In a standard deviation, no value counts as more than this many spreads from the median.
_GROSS = 10
_FEWEST_BLANK_COLUMNS = 8
_SHARED = -1


class Check(IntEnum):
    """Where a cell fails several, the first is the one to tell."""

    RESPELT = 0
    UNSEEN = 1
    MISSING = 2
    RANGE = 3
    HOLE = 4
    # These two are of a whole row.
    BLANK = 5
    RARE = 6


class Checks:
    """All checks of queries against the training ``cells``."""

    def __init__(
        self, schema: Schema, cells: Array, table: Table, tally: Tally, ranges: "Ranges"
    ) -> None:
        self.schema, self.tally, self.ranges = schema, tally, ranges
        self.holes = Holes(cells, tally, ranges)
        self.levels = Levels(schema, cells, tally)
        self.repeats = Repeats(table, tally) if tally.are_draws else None
        can_be_empty = ranges.vectors or (ranges.low >= 0).all()
        self.has_blanks = can_be_empty and len(schema.measures) >= _FEWEST_BLANK_COLUMNS

        # For each event, the number of rows of each group that show it in each column.
        parts = [
            self._events(Batch(cells[rows], 0.0), tally.groups[rows])
            for rows in _in_chunks(tally.rows, cells.shape[1])
        ]
        members = _membership(tally.groups[tally.rows])
        self.group_counts = {
            check: members @ sparse.vstack([sparse.csr_array(part[check]) for part in parts])
            for check in parts[0]
        }
        self.counts = {check: each.sum(axis=0) for check, each in self.group_counts.items()}

    def strengths(self, batch: Batch, groups: Array | None = None) -> dict[Check, Array]:
        """Give (m, d) strengths for each check of cells, and (m, 1) for each of rows."""
        strengths = {}
        for check, happened in self._events(batch, groups).items():
            counts = self._others(check, groups)
            strengths[check] = happened * np.sqrt(_RARE * len(self.tally.rows) / (counts + 0.1))
        strengths[Check.RANGE] = np.zeros(batch.cells.shape)
        strengths[Check.RANGE][:, self.schema.measures] = self.ranges.strengths(batch, groups)
        strengths[Check.HOLE] = self.holes.strengths(batch.cells, groups)
        strengths[Check.RARE] = np.zeros((len(batch), 1))
        if self.repeats:
            strengths[Check.RARE][:, 0] = (self.repeats.counts(batch.cells, groups) + 1) ** -0.5
        return strengths

    def novelties(self, batch: Batch, groups: Array | None) -> Array:
        """Mark the levels and the gaps that training never had."""
        events = self._events(batch, groups)
        is_first_gap = events[Check.MISSING] & (self._others(Check.MISSING, groups) == 0)
        return events[Check.UNSEEN] | is_first_gap

    def _others(self, check: Check, groups: Array | None) -> Array:
        """Count the rows of other groups that show an event, in each column."""
        if groups is None or not self.counts[check].any():
            return self.counts[check]
        return self.counts[check] - self.group_counts[check][groups].toarray()

    def _events(self, batch: Batch, groups: Array | None) -> dict[Check, Array]:
        unseen, respelt = self.levels.novelties(batch, groups)
        is_blank = ~(batch.cells != 0)[:, self.schema.measures].any(axis=1, keepdims=True)
        return {
            Check.RESPELT: respelt,
            Check.UNSEEN: unseen,
            Check.MISSING: np.isnan(batch.cells),
            Check.BLANK: is_blank & self.has_blanks,
        }


class Ranges:
    """The least and greatest value of some ``columns``, with and without any one group."""

    def __init__(
        self, cells: Array, columns: Array, tally: Tally, sample: Array, vectors: bool
    ) -> None:
        self.columns, self.n, self.vectors = columns, len(tally.rows), vectors
        self.margin = _VECTOR_MARGIN if vectors else _MARGIN
        # For the lower end, negated, and the upper: the extreme, its group, and the extreme
        # of the other groups.
        self.best: Array = np.full((2, len(columns)), -np.inf)
        self.second: Array = self.best.copy()
        self.owners = np.full((2, len(columns)), _SHARED)
        for rows in _in_chunks(tally.rows, cells.shape[1]):
            self._extend(cells[rows][:, columns].astype(np.float64), tally.groups[rows])
        self.low, self.high = -self.best[0], self.best[1]

        scales = Scales.of(sample[:, columns])
        self.medians = scales.medians
        self.spreads = np.where(scales.spreads > 0, scales.spreads, self.high - self.low)
        self.variances = np.mean(self._squares(sample[:, columns]), axis=0)
        self.least_unit = 0.0
        if vectors:
            self.least_unit = float(np.median(self.spreads * np.sqrt(self.variances)))

    def bounds(self, groups: Array | None) -> tuple[Array, Array]:
        if groups is None:
            return self.low, self.high
        is_own = groups[:, None, None] == self.owners
        ends = np.where(is_own, self.second, self.best)
        return -ends[:, 0], ends[:, 1]

    def excess(self, batch: Batch, groups: Array | None) -> Array:
        """Give how far each value is beyond the range, or 0 if rounding could explain that."""
        values = batch.cells[:, self.columns].astype(np.float64)
        low, high = self.bounds(groups)
        excess = np.fmax(low - values, values - high)
        rounding = 4 * batch.precision_of(self.columns)
        return np.where((excess > rounding * np.abs(values)) & (low <= high), excess, 0)

    def strengths(self, batch: Batch, groups: Array | None) -> Array:
        """Give the excess in standard deviations, of the training rows with this one."""
        excess = self.excess(batch, groups)
        rows, columns = np.nonzero(excess)
        beyond, variances = excess[rows, columns], self.variances[columns]
        if groups is None:
            squares = self._squares(batch.cells[rows, self.columns[columns]], columns)
            variances = variances + squares / self.n
        # Of a constant column, the value's own deviation is the only measure.
        spreads = np.where(self.spreads[columns] > 0, self.spreads[columns], beyond)
        units = spreads * np.sqrt(np.maximum(variances, 1 / self.n))
        with np.errstate(over="ignore"):
            excess[rows, columns] = beyond / np.maximum(units, self.least_unit) / self.margin
        return np.minimum(excess, 1e100)

    def _squares(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        """Give squared deviations, in spreads. Those of gaps and of constant columns are 0."""
        spreads = self.spreads[columns]
        deviations = np.minimum(np.abs(values - self.medians[columns]), _GROSS * spreads)
        return np.nan_to_num(deviations / np.where(spreads > 0, spreads, 1)) ** 2

    def _extend(self, values: Array, groups: Array) -> None:
        for end, signed in enumerate((-values, values)):
            candidates = np.vstack([self.best[end], self.second[end], np.fmax(signed, -np.inf)])
            tops = candidates.argmax(axis=0)
            owners = np.where(tops < 2, self.owners[end], groups[np.maximum(tops - 2, 0)])
            self.best[end] = candidates.max(axis=0)
            candidates[0, self.owners[end] == owners] = -np.inf
            candidates[2:][groups[:, None] == owners] = -np.inf
            self.second[end], self.owners[end] = candidates.max(axis=0), owners


class _Values(NamedTuple):
    distinct: Array  # In rising order, between two infinities.
    owners: Array  # Of the finite ones.
    starts: Array  # Where each run of one owner starts.
    bulk: Array
    unit: float


class Holes:
    """The wide, empty stretches amid the values of a table's columns, as between clusters."""

    def __init__(self, cells: Array, tally: Tally, ranges: Ranges) -> None:
        self.columns: dict[int, _Values] = {}
        # Half of the widest gap that chance leaves at the edge of a normal column's bulk.
        self.by_chance = 5 * np.log(ranges.n) / ranges.n
        units = ranges.spreads * np.sqrt(ranges.variances)
        for column, unit in zip(ranges.columns.tolist(), units, strict=True):
            if unit > 0 and not ranges.vectors:
                rows = tally.rows[~np.isnan(cells[tally.rows, column])]
                values = cells[rows, column].astype(np.float64)
                # Tails are full of gaps that mean nothing.
                bulk = np.quantile(values, [0.05, 0.95], method="nearest")
                distinct, codes = np.unique(values, return_inverse=True)
                owners = _owners(codes, tally.groups[rows], len(distinct))
                starts = np.flatnonzero(np.diff(owners, prepend=-2, append=-2))
                self.columns[column] = _Values(
                    np.r_[-np.inf, distinct, np.inf], owners, starts, bulk, unit
                )

    def around(self, column: int, values: Array, groups: Array | None) -> tuple[Array, Array]:
        """Give the training values next below and above; both are the value if it occurs."""
        distinct, owners, starts, _, _ = self.columns[column]
        values = np.where(np.isnan(values), distinct[1], values.astype(np.float64))
        above = distinct.searchsorted(values)
        below = above - (distinct[above] != values)
        if groups is not None:
            # Skip the run of values that the row's own group alone has.
            run, is_own = (
                starts.searchsorted(above - 1, side="right"),
                owners[above - 1] == groups,
            )
            below = np.where(is_own, starts[run - 1], below)
            above = np.where(is_own, starts[run] + 1, above)
        return distinct[below], distinct[above]

    def strengths(self, cells: Array, groups: Array | None) -> Array:
        strengths = np.zeros(cells.shape)
        for column, (*_, bulk, unit) in self.columns.items():
            values = cells[:, column]
            below, above = self.around(column, values, groups)
            is_amid = (below >= bulk[0]) & (above <= bulk[1]) & (above > below)
            clearance = np.minimum(values - below, above - values)
            strengths[is_amid, column] = (clearance[is_amid] / unit - self.by_chance) / _MARGIN
        return np.fmax(strengths, 0)


class Levels:
    """Which levels a single group has, so that they are unseen when it is left out."""

    def __init__(self, schema: Schema, cells: Array, tally: Tally) -> None:
        self.schema, self.is_lone, self.has_twin = schema, {}, {}
        for column, levels in schema.levels.items():
            rows = tally.rows[~np.isnan(cells[tally.rows, column])]
            codes, groups = cells[rows, column].astype(np.intp), tally.groups[rows]
            alike = [len(schema.spellings[column][spelling(level)]) for level in levels]
            self.is_lone[column] = _owners(codes, groups, len(levels)) != _SHARED
            self.has_twin[column] = np.array(alike) > 1

    def novelties(self, batch: Batch, groups: Array | None) -> tuple[Array, Array]:
        """Mark the unseen levels, and those of them that differ only in case or spaces."""
        unseen, respelt = np.zeros((2, *batch.cells.shape), bool)
        for column in batch.unseen if groups is None else self.schema.levels:
            rows = np.flatnonzero(~np.isnan(batch.cells[:, column]))
            codes = batch.cells[rows, column].astype(np.intp)
            if groups is None:
                is_new = codes >= len(self.schema.levels[column])
                known = self.schema.spellings[column]
                has_twin = [
                    spelling(self.schema.level(batch, column, code)) in known
                    for code in codes[is_new]
                ]
            else:
                is_new = self.is_lone[column][codes]
                has_twin = self.has_twin[column][codes[is_new]].tolist()
            unseen[rows[is_new], column], respelt[rows[is_new], column] = True, has_twin
        return unseen, respelt


class Repeats:
    """How often each row was drawn."""

    def __init__(self, table: Table, tally: Tally) -> None:
        self.hashes, kinds = np.unique(table.hashes[tally.rows], return_inverse=True)
        self.totals = np.bincount(kinds)
        self.group_counts = _membership(tally.groups[tally.rows]) @ _membership(kinds).T

    def counts(self, cells: Array, groups: Array | None) -> Array:
        hashes = identities(cells).hashes
        kinds = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        own = 0 if groups is None else self.group_counts[groups, kinds]
        return np.where(self.hashes[kinds] == hashes, self.totals[kinds] - own, 0)


def _owners(codes: Array, groups: Array, n_codes: int) -> Array:
    """Give for each code the one group that has it, or `_SHARED`."""
    owners = np.zeros(n_codes, np.intp)
    owners[codes] = groups
    owners[codes[groups != owners[codes]]] = _SHARED
    return owners


def _in_chunks(rows: Array, width: int) -> Iterator[Array]:
    return (rows[part] for part in chunks(len(rows), width, limit=2**18))


def _membership(labels: Array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
