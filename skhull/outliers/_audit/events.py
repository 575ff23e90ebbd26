"""Counting events in a batch, and testing each count against training's.

Everything that the verdict rests on is the share of rows that show some event: being flagged,
empty or a repeat, or having in one column a missing, far, unseen or stuck value, or one above a
decile. A change counts only if it is large enough to matter, and is then tested.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._engine import Matrix, as_dense, chunks
from ..._typing import Array
from .._score.checks import FEWEST_EMPTY_COLUMNS
from .._score.fitted import Fitted
from .._score.space import ROUNDING, numbers_of
from .._table.order import thinned
from .._table.repeats import fingerprints, has_company, rounded
from .._table.schema import Batch, Schema
from .bins import EMPTY, MISSING, UNREADABLE, Bins, Event, LevelBins, NumberBins
from .usual import Usual, chance_of_as_many, effect_sizes

# Cohen's h for a change that is small but matters.
MATTERS = 0.2
# Beyond this many columns, rows are only compared as wholes.
MOST_COLUMNS = 4096
_MOST_ROWS, _MOST_CELLS = 20_000, 2**22
# The flagged rows get this share of the level of the tests, and all other events the rest.
_SHARE_OF_FLAGGED = 0.25
_TWO_SIDED = ("shift", "missing")


class Change(NamedTuple):
    """An event whose share has changed by ``size``. Its p-value allows for all the tests."""

    event: Event
    share: float
    usual: float
    size: float
    p_value: float


class Reference:
    """A sample of the training rows in their order, and the events that it shows."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.schema, cells = fitted, fitted.schema, fitted.scorer.cells
        (order, groups, self.are_dependent), (n, d) = fitted.order, cells.shape
        self.places = thinned(np.arange(n), int(np.clip(_MOST_CELLS // d, 1000, _MOST_ROWS)))
        rows, before = order[self.places], order[self.places - 1]
        self.density = len(rows) / n if self.are_dependent else None

        prints = fingerprints(cells, self.schema.scored)
        self.known, self._gaps = np.unique(prints), _gaps(prints[order])[self.places]
        # Copies are in one group, but a batch of the same data could well repeat them.
        is_repeat = has_company(prints, np.arange(n))[rows]
        is_empty = are_empty(self.schema, cells[rows])
        self.events, happened = (
            [Event("empty"), Event("leaked")],
            [is_empty, is_repeat & ~is_empty],
        )
        sizes = [len(rows)] * 2
        self.bins: list[Bins] = []
        self.histograms: list[Array] = []
        self.sample = as_dense(cells[rows]) if d <= MOST_COLUMNS else np.empty((len(rows), 0))
        previous = as_dense(cells[before]) if d <= MOST_COLUMNS else self.sample
        for column, values in enumerate(self.sample.T):
            is_same = rounded(values) == rounded(previous[:, column])
            if column in self.schema.levels:  # A level of one group alone is unseen without it.
                is_known = has_company(cells[:, column], groups)[rows] | np.isnan(values)
                values = np.where(is_known, values, len(self.schema.levels[column]))
            bins = (LevelBins if column in self.schema.levels else NumberBins)(
                self.schema, column, values
            )
            found = np.where(is_empty, EMPTY, bins.of(values))
            self.bins.append(bins)
            self.histograms.append(np.bincount(found, minlength=len(bins)))
            for event in self._events_of(bins):
                applies = found >= event.first_applicable
                self.events.append(event)
                happened.append(
                    is_same & applies if event.kind == "stuck" else _is_in(found, event, bins)
                )
                sizes.append(int(applies.sum()))
        self.usual = Usual(np.column_stack(happened), self.density, np.array(sizes))
        self.kinds = np.array([event.kind for event in self.events])
        self.columns = np.array([-1 if x.column is None else x.column for x in self.events])

    def repeats(self, n_rows: int) -> tuple[int, Usual]:
        """Cut the rows into pieces like a batch; count those that repeat one in their piece."""
        n = len(self.fitted.order.rows)
        size = max(2, min(n_rows, n // 5 if self.are_dependent else n))
        happened = (self._gaps <= self.places % size)[self.places < n - n % size]
        return size, Usual(happened[:, None], self.density)

    def _events_of(self, bins: Bins) -> Iterator[Event]:
        column = bins.column
        yield from (
            Event("missing", column, (MISSING,)),
            Event("unreadable", column, (UNREADABLE,)),
        )
        yield from bins.events()
        if self.schema.kinds[column] in ("number", "category"):
            yield Event("stuck", column)


class Tally:
    """The counts of all events in some parts of a batch: the whole, and then each period."""

    def __init__(
        self,
        reference: Reference,
        batch: Batch,
        flagged: Array,
        usual_flagged: Usual,
        parts: list[Array],
    ) -> None:
        self.reference, self.parts, self.flagged, self.usual_flagged = (
            reference,
            parts,
            flagged,
            usual_flagged,
        )
        schema = reference.schema
        self._cells = cells = as_dense(batch.cells) if reference.bins else batch.cells
        self._prints = fingerprints(cells, schema.scored)
        is_empty = are_empty(schema, cells)
        for column in batch.unreadable:
            is_empty &= ~batch.is_unreadable(column)
        self._is_empty = is_empty
        rows, sizes = np.concatenate(parts), np.array([len(part) for part in parts])
        owners, starts = np.repeat(np.arange(len(parts)), sizes), np.cumsum(sizes) - sizes
        is_leaked = np.isin(self._prints, reference.known) & ~is_empty
        self.counts = np.zeros((len(parts), len(reference.events)))
        self.sizes = np.tile(sizes[:, None].astype(float), len(reference.events))
        for k, happened in enumerate((is_empty, is_leaked)):
            self.counts[:, k] = np.add.reduceat(happened[rows].astype(np.intp), starts)
        self.histograms = []
        firsts = np.searchsorted(reference.columns, np.arange(len(reference.bins) + 1))
        for column, bins in enumerate(reference.bins):
            found = np.where(batch.is_unreadable(column), UNREADABLE, bins.of(cells[:, column]))
            found = owners * len(bins) + np.where(is_empty, EMPTY, found)[rows]
            histograms = np.bincount(found, minlength=len(parts) * len(bins)).reshape(
                len(parts), -1
            )
            self.histograms.append(histograms[0])
            for k in range(firsts[column], firsts[column + 1]):
                event = reference.events[k]
                self.sizes[:, k] = histograms[:, event.first_applicable :].sum(axis=1)
                self.counts[:, k] = histograms[:, event.bins].sum(axis=1) if event.bins else 0
                if event.kind == "stuck":  # Each row but the first then equals the one before.
                    values = np.where(is_empty, np.nan, cells[:, column].astype(np.float64))[
                        rows
                    ]
                    low, high = (each.reduceat(values, starts) for each in (np.fmin, np.fmax))
                    n_values = histograms[:, UNREADABLE + 1 :].sum(axis=1)
                    is_stuck = (low + ROUNDING * np.abs(low) >= high) & (n_values > 1)
                    self.counts[:, k] = self.sizes[:, k] = is_stuck * (n_values - 1)

    def shifts(self) -> Array:
        """Give for each column the greatest change of a share, in the whole batch."""
        reference, sizes = self.reference, self.sizes[0]
        changes = np.abs(self.counts[0] / np.maximum(sizes, 1) - reference.usual.shares)
        counts = (sizes > 0) & (reference.kinds != "stuck") & (reference.columns >= 0)
        shifts = np.full(len(reference.schema.kinds), 0.0 if reference.bins else np.nan)
        np.maximum.at(shifts, reference.columns[counts], changes[counts])
        return shifts

    def changes(self, part: int) -> list[Change]:
        """Test the changes that matter: in each column, the clearest of each kind."""
        reference, rows = self.reference, self.parts[part]
        usual, kinds, columns = reference.usual, reference.kinds, reference.columns
        counts, sizes, is_two_sided = (
            self.counts[part],
            self.sizes[part],
            np.isin(kinds, _TWO_SIDED),
        )
        weight = (1 - _SHARE_OF_FLAGGED) / (len(kinds) + is_two_sided.sum() + 1)
        span = self._span(rows)

        correlations, is_shift = usual.correlations(span), kinds == "shift"
        if is_shift.any():  # A rare level may have had no run in training only by chance.
            pooled = np.bincount(columns[is_shift], correlations[is_shift]) / np.maximum(
                np.bincount(columns[is_shift]), 1
            )
            correlations[is_shift] = np.maximum(
                correlations[is_shift], pooled[columns[is_shift]]
            )
        effects = effect_sizes(counts / np.maximum(sizes, 1), usual.shares)
        effects = np.where(is_two_sided, np.abs(effects), effects) * (sizes > 0)
        clarity = effects / np.sqrt(1 / np.maximum(sizes, 1) + correlations)
        clearest = {}
        for k in np.argsort(clarity):
            if effects[k] >= MATTERS and (usual.sizes[k] or kinds[k] == "far"):
                clearest[columns[k], kinds[k]] = k
        found = [
            self._tested(
                reference.events[k], counts[k], sizes[k], usual, k, correlations[k], weight
            )
            for k in clearest.values()
        ]

        size, repeats = reference.repeats(len(rows))
        mixed = rows if reference.are_dependent else np.random.default_rng(0).permutation(rows)
        prints = self._prints[mixed[~self._is_empty[mixed]]]
        n_repeats = np.sum(_gaps(prints) <= np.arange(len(prints)) % size)
        for event, count, n_rows, of_training, its_weight in [
            (Event("repeated"), n_repeats, max(len(prints), 1), repeats, weight),
            (
                Event("flagged"),
                self.flagged[rows].sum(),
                len(rows),
                self.usual_flagged,
                _SHARE_OF_FLAGGED,
            ),
        ]:
            if effect_sizes(count / n_rows, of_training.shares[0]) >= MATTERS:
                correlation = of_training.correlations(span)[0]
                found.append(
                    self._tested(event, count, n_rows, of_training, 0, correlation, its_weight)
                )
        return found

    def _span(self, rows: Array) -> int:
        """Give the length of the stretches to compare with; 0 for rows from all over training."""
        reference, clock = self.reference, self.reference.schema.clock
        if clock is None or not reference.bins:
            return len(rows)
        moments = np.sort(reference.sample[:, clock])
        places = np.searchsorted(moments, self._cells[rows, clock]) / len(moments)
        first, last = np.quantile(places, [0.25, 0.75])
        is_mixed = 0.15 < first < 0.35 and 0.65 < last < 0.85
        return 0 if is_mixed else len(rows)

    def _tested(
        self,
        event: Event,
        count: float,
        size: float,
        usual: Usual,
        k: int,
        correlation: float,
        weight: float,
    ) -> Change:
        share, before = count / size, float(usual.shares[k])
        tested = np.array([count, size, usual.counts[k], usual.sizes[k]], float)
        if share < before:
            tested[[0, 2]] = tested[[1, 3]] - tested[[0, 2]]
        # Copies are one piece of evidence. So are a row and its repeat, or two pairs with one row.
        tested /= self.reference.fitted.redundancy * (1 + (event.kind in ("stuck", "repeated")))
        p_value = min(1.0, chance_of_as_many(*tested, correlation=correlation) / weight)
        return Change(event, share, before, float(abs(effect_sizes(share, before))), p_value)


def are_empty(schema: Schema, cells: Matrix) -> Array:
    """Mark the rows in which nothing that is scored is present, or many numbers are all 0."""
    if sparse.issparse(cells):
        return np.diff(cells.indptr) == 0
    marks = np.empty(len(cells), bool)
    for part in chunks(*cells.shape):
        marks[part] = np.isnan(cells[part][:, schema.scored]).all(axis=1)
        if len(schema.numbers) >= FEWEST_EMPTY_COLUMNS and not schema.levels:
            marks[part] |= ~numbers_of(schema, cells[part]).any(axis=1)
    return marks


def _is_in(found: Array, event: Event, bins: Bins) -> Array:
    is_member = np.zeros(len(bins), bool)
    is_member[list(event.bins)] = True
    return is_member[found]


def _gaps(prints: Array) -> Array:
    """Give how many rows ago each row last came, or infinity."""
    order, gaps = np.argsort(prints, kind="stable"), np.full(len(prints), np.inf)
    is_repeat = prints[order[1:]] == prints[order[:-1]]
    gaps[order[1:][is_repeat]] = np.diff(order)[is_repeat]
    return gaps
