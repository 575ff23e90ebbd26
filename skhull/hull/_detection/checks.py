"""The evidence that a cell gives on its own: out of range, in a hole, missing, or unseen.

A check gives each cell a strength, which is above 1 where that would be surprising. With
``groups`` the cells are training rows, and each is checked against the other groups alone.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._engine import BaseTable, Matrix, as_dense, by_column, chunks
from ..._typing import Array
from .cells import cellwise, gaps_in, widened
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
        self, schema: Schema, cells: Matrix, table: BaseTable, tally: Tally, ranges: "Ranges"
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
            for rows in _in_chunks(tally.rows, table.row_size)
        ]
        members = _membership(tally.groups[tally.rows])
        self.group_counts = {
            check: members @ sparse.vstack([sparse.csr_array(part[check]) for part in parts])
            for check in parts[0]
        }
        self.counts = {check: each.sum(axis=0) for check, each in self.group_counts.items()}

    def strengths(self, batch: Batch, groups: Array | None = None) -> dict[Check, Matrix]:
        """Give (m, d) strengths for each check of cells, and (m, 1) for each of rows."""
        strengths = {}
        for check, happened in self._events(batch, groups).items():
            counts = self._others(check, groups)
            strengths[check] = happened * np.sqrt(_RARE * len(self.tally.rows) / (counts + 0.1))
        of_measures = self.ranges.strengths(batch, groups)
        strengths[Check.RANGE] = widened(
            of_measures, self.schema.measures, batch.cells.shape[1]
        )
        strengths[Check.HOLE] = self.holes.strengths(batch.cells, groups)
        strengths[Check.RARE] = np.zeros((len(batch), 1))
        if self.repeats:
            strengths[Check.RARE][:, 0] = (self.repeats.counts(batch.cells, groups) + 1) ** -0.5
        return strengths

    def novelties(self, batch: Batch, groups: Array | None) -> Matrix:
        """Mark the levels and the gaps that training never had."""
        events = self._events(batch, groups)
        is_first_gap = events[Check.MISSING] * (self._others(Check.MISSING, groups) == 0)
        return events[Check.UNSEEN] + is_first_gap

    def _others(self, check: Check, groups: Array | None) -> Array:
        """Count the rows of other groups that show an event, in each column."""
        if groups is None or not self.counts[check].any():
            return self.counts[check]
        return self.counts[check] - self.group_counts[check][groups].toarray()

    def _events(self, batch: Batch, groups: Array | None) -> dict[Check, Matrix]:
        unseen, respelt = self.levels.novelties(batch, groups)
        is_blank = (batch.cells != 0)[:, self.schema.measures].sum(axis=1)[:, None] == 0
        return {
            Check.RESPELT: respelt,
            Check.UNSEEN: unseen,
            Check.MISSING: gaps_in(batch.cells),
            Check.BLANK: is_blank & self.has_blanks,
        }


class Ranges:
    """The least and greatest value of some ``columns``, with and without any one group."""

    def __init__(
        self, cells: Matrix, columns: Array, tally: Tally, sample: Matrix, vectors: bool
    ) -> None:
        self.columns, self.n, self.vectors = columns, len(tally.rows), vectors
        self.margin = _VECTOR_MARGIN if vectors else _MARGIN
        # For the lower end, negated, and the upper: the extreme, its group, and the extreme
        # of the other groups.
        self.best: Array = np.full((2, len(columns)), -np.inf)
        self.second: Array = self.best.copy()
        self.owners = np.full((2, len(columns)), _SHARED)
        if sparse.issparse(cells):
            self._span_sparse(cells[tally.rows], tally.groups[tally.rows])
        else:
            for rows in _in_chunks(tally.rows, cells.shape[1]):
                self._extend(cells[rows][:, columns].astype(np.float64), tally.groups[rows])
        self.low, self.high = -self.best[0], self.best[1]

        scales = Scales.of(sample[:, columns])
        self.medians = scales.medians
        self.spreads = np.where(scales.spreads > 0, scales.spreads, self.high - self.low)
        self.variances = by_column(
            lambda *of: self._squares(*of).mean(axis=0),
            sample[:, columns],
            np.arange(len(columns)),
        )
        self.least_unit = 0.0
        if vectors:
            self.least_unit = float(np.median(self.spreads * np.sqrt(self.variances)))

    def bounds(self, places: Array, groups: Array | None) -> tuple[Array, Array]:
        """Give the ends of some columns, each without a group. The two broadcast."""
        ends = self.best[:, places]
        if groups is not None:
            ends = np.where(groups == self.owners[:, places], self.second[:, places], ends)
        return -ends[0], ends[1]

    def excess(self, batch: Batch, groups: Array | None) -> Matrix:
        """Give how far each value is beyond the range, or 0 if rounding could explain that."""
        return self._of_cells(self._excess, batch, groups)

    def strengths(self, batch: Batch, groups: Array | None) -> Matrix:
        """Give the excess in standard deviations, of the training rows with this one."""
        return self._of_cells(self._strengths, batch, groups)

    def _of_cells(
        self, function: Callable[..., Array], batch: Batch, groups: Array | None
    ) -> Matrix:
        precision = batch.precision_of(self.columns)

        def apply(values: Array, rows: Array, places: Array) -> Array:
            their_groups = None if groups is None else groups[rows]
            return function(values.astype(np.float64), places, their_groups, precision[places])

        may_lack_zero = self.second.min(axis=0) < 0
        return cellwise(apply, batch.cells[:, self.columns], may_lack_zero)

    def _excess(
        self, values: Array, places: Array, groups: Array | None, precision: Array
    ) -> Array:
        low, high = self.bounds(places, groups)
        excess = np.fmax(low - values, values - high)
        return np.where((excess > 4 * precision * np.abs(values)) & (low <= high), excess, 0)

    def _strengths(
        self, values: Array, places: Array, groups: Array | None, precision: Array
    ) -> Array:
        excess = self._excess(values, places, groups, precision)
        is_beyond = excess > 0
        beyond, columns = excess[is_beyond], np.broadcast_to(places, excess.shape)[is_beyond]
        variances = self.variances[columns]
        if groups is None:
            variances = variances + self._squares(values[is_beyond], columns) / self.n
        # Of a column that is constant, or is without this group, the value's own deviation is
        # the only measure.
        is_constant = np.broadcast_to(np.equal(*self.bounds(places, groups)), excess.shape)
        units = self.spreads[columns] * np.sqrt(np.maximum(variances, 1 / self.n))
        units = np.where(is_constant[is_beyond], beyond * np.sqrt(1 / self.n), units)
        with np.errstate(over="ignore"):
            excess[is_beyond] = beyond / np.maximum(units, self.least_unit) / self.margin
        return np.minimum(excess, 1e100)

    def _squares(self, values: Array, columns: Array) -> Array:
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

    def _span_sparse(self, cells: Matrix, groups: Array) -> None:
        """Find all ends at once, with one more entry for each column that has a 0."""
        d, sizes = cells.shape[1], np.bincount(groups)
        counts = (_membership(groups) @ (cells != 0)).tocoo()
        has_no_zero = counts.data == sizes[counts.row]
        of_columns, of_groups = counts.col[has_no_zero], counts.row[has_no_zero]
        n_with_zero = np.count_nonzero(sizes) - np.bincount(of_columns, minlength=d)
        # If that is one group, its number is what the others leave of the sum of all.
        only = np.flatnonzero(sizes).sum() - np.bincount(of_columns, of_groups, d).astype(int)
        zeros = np.flatnonzero(n_with_zero)
        columns, values = np.r_[cells.indices, zeros], np.r_[cells.data, np.zeros(len(zeros))]
        groups = np.repeat(groups, np.diff(cells.indptr))
        groups = np.r_[groups, np.where(n_with_zero == 1, only, _SHARED)[zeros]]
        for end, signed in enumerate((-values, values)):
            np.maximum.at(self.best[end], columns, signed)
            is_top = signed == self.best[end, columns]
            self.owners[end, columns[is_top]] = groups[is_top]
            is_other = groups != self.owners[end, columns]
            np.maximum.at(self.second[end], columns[is_other], signed[is_other])
        self.second = np.where(self.owners == _SHARED, self.best, self.second)


class _Values(NamedTuple):
    distinct: Array  # In rising order, between two infinities.
    owners: Array  # Of the finite ones.
    starts: Array  # Where each run of one owner starts.
    bulk: Array
    unit: float


class Holes:
    """The wide, empty stretches amid the values of a table's columns, as between clusters."""

    def __init__(self, cells: Matrix, tally: Tally, ranges: Ranges) -> None:
        self.columns: dict[int, _Values] = {}
        # Half of the widest gap that chance leaves at the edge of a normal column's bulk.
        self.by_chance = 5 * np.log(ranges.n) / ranges.n
        units = ranges.spreads * np.sqrt(ranges.variances)
        is_wanted = (units > 0) & (not ranges.vectors)
        if sparse.issparse(cells) and is_wanted.any():  # Most columns' bulk is all 0.
            is_wanted &= (cells[tally.rows] != 0).sum(axis=0) >= ranges.n // 25
            cells = sparse.csc_array(cells)
        columns, units = ranges.columns[is_wanted].tolist(), units[is_wanted]
        for column, unit in zip(columns, units, strict=True):
            values = as_dense(cells[:, column : column + 1])[tally.rows, 0].astype(np.float64)
            rows, values = tally.rows[~np.isnan(values)], values[~np.isnan(values)]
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

    def strengths(self, cells: Matrix, groups: Array | None) -> Matrix:
        columns = np.array(list(self.columns), np.intp)
        strengths = np.zeros((cells.shape[0], len(columns)))
        for k, values in enumerate(as_dense(cells[:, columns]).T):
            *_, bulk, unit = self.columns[columns[k]]
            below, above = self.around(columns[k], values, groups)
            is_amid = (below >= bulk[0]) & (above <= bulk[1]) & (above > below)
            clearance = np.minimum(values - below, above - values)
            strengths[is_amid, k] = (clearance[is_amid] / unit - self.by_chance) / _MARGIN
        as_cells = sparse.csr_array if sparse.issparse(cells) else np.asarray
        return widened(as_cells(np.fmax(strengths, 0)), columns, cells.shape[1])


class Levels:
    """Which levels a single group has, so that they are unseen when it is left out."""

    def __init__(self, schema: Schema, cells: Matrix, tally: Tally) -> None:
        self.schema, self.is_lone, self.has_twin = schema, {}, {}
        for column, levels in schema.levels.items():
            rows = tally.rows[~np.isnan(cells[tally.rows, column])]
            codes, groups = cells[rows, column].astype(np.intp), tally.groups[rows]
            alike = [len(schema.spellings[column][spelling(level)]) for level in levels]
            self.is_lone[column] = _owners(codes, groups, len(levels)) != _SHARED
            self.has_twin[column] = np.array(alike) > 1

    def novelties(self, batch: Batch, groups: Array | None) -> tuple[Array, Array]:
        """Mark the unseen levels, and those of them that differ only in case or spaces."""
        if sparse.issparse(batch.cells):  # They have no levels.
            return (sparse.csr_array(batch.cells.shape, dtype=bool),) * 2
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

    def __init__(self, table: BaseTable, tally: Tally) -> None:
        self.hashes, kinds = np.unique(table.hashes[tally.rows], return_inverse=True)
        self.totals = np.bincount(kinds)
        self.group_counts = _membership(tally.groups[tally.rows]) @ _membership(kinds).T

    def counts(self, cells: Matrix, groups: Array | None) -> Array:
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
