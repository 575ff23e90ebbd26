"""A sample of the training rows in their order, and the events that it shows."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..._engine import Matrix, as_dense, chunks
from ..._typing import Array
from .._score.checks import FEWEST_EMPTY_COLUMNS
from .._score.fitted import Fitted
from .._score.space import numbers_of
from .._table.order import N_STRETCHES, thinned
from .._table.repeats import fingerprints, gaps_between_repeats, has_company, rounded
from .._table.schema import Schema
from .bins import EMPTY, MISSING, UNREADABLE, Bins, Event, LevelBins, NumberBins
from .usual import LONGEST_STRETCH, Usual

# Beyond this many columns, rows are only compared as wholes.
MOST_COLUMNS = 4096
_MOST_ROWS, _MOST_CELLS = 20_000, 2**22


class Reference:
    """How often training shows each of the ``events`` of columns, and those of whole rows."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.schema, cells = fitted, fitted.schema, fitted.scorer.cells
        (order, _, self.are_dependent), (n, d) = fitted.order, cells.shape
        self._places = thinned(np.arange(n), int(np.clip(_MOST_CELLS // d, 1000, _MOST_ROWS)))
        self._rows = order[self._places]
        self._density = len(self._rows) / n if self.are_dependent else None
        self._is_empty = are_empty(self.schema, cells[self._rows])
        self.empty = self._usual(self._is_empty)

        prints = fingerprints(cells, self.schema.scored)[order]
        self.known = np.unique(prints)
        self._gaps = {"repeated": gaps_between_repeats(prints)[self._places]}
        self.measurements = _measurements(self.schema, cells[self._rows], self.are_dependent)
        if len(self.measurements):
            gaps = gaps_between_repeats(fingerprints(cells, self.measurements)[order])
            self._gaps["frozen"] = gaps[self._places]
        # A batch from all over training may repeat any row; a later one, only other stretches.
        self.leaked, self.leaked_later = (
            self._usual(has_company(prints, groups)[self._places] & ~self._is_empty)
            for groups in (np.arange(n), np.arange(n) * N_STRETCHES // n)
        )

        # The first and last value of each time column, apart from sentinels.
        self.ends = {j: ends(cells[:, j], x) for j, x in self.schema.limits.items()}
        self.bins: list[Bins] = []
        self.histograms: list[Array] = []
        self.events: list[Event] = []
        self.sample = as_dense(cells[self._rows, : d * (d <= MOST_COLUMNS)])
        before = as_dense(cells[order[self._places - 1], : self.sample.shape[1]])
        found = [x for j in range(self.sample.shape[1]) for x in self._add(j, before[:, j])]
        happened = np.array([marks for marks, _ in found], bool).reshape(-1, len(self._rows))
        self.of_columns = Usual(
            happened.T, self._density, np.array([size for _, size in found])
        )
        self.kinds = np.array([event.kind for event in self.events], str)
        self.columns = np.array([event.column for event in self.events], np.intp)

    def repeated(self, kind: str, n_rows: int) -> tuple[int, Usual]:
        """Cut the rows into pieces like a batch; count those that repeat one in their piece."""
        n = len(self.fitted.order.rows)
        size = max(2, min(n_rows, int(LONGEST_STRETCH * n) if self.are_dependent else n))
        happened = (self._gaps[kind] <= self._places % size) & ~self._is_empty
        return size, self._usual(happened[self._places < n - n % size])

    def spans(self, cells: Array) -> bool:
        """Tell whether rows come from all over the training period, as a random split does."""
        if (clock := self.schema.clock) is None or not self.bins:
            return False
        moments = np.sort(self.sample[:, clock])
        quartiles = np.quantile(np.searchsorted(moments, cells[:, clock]), [0.25, 0.75])
        return np.allclose(quartiles / len(moments), [0.25, 0.75], rtol=0, atol=0.15)

    def _usual(self, happened: Array) -> Usual:
        return Usual(happened[:, None], self._density)

    def _add(self, column: int, before: Array) -> Iterator[tuple[Array, int]]:
        """Bin a column. Give for each event the rows that show it, and how many could have."""
        schema, values = self.schema, self.sample[:, column]
        bins: Bins
        if column in schema.levels:  # A level that one group alone has is unseen without it.
            is_known = has_company(
                self.fitted.scorer.cells[:, column], self.fitted.order.groups
            )
            codes = np.where(is_known[self._rows] | np.isnan(values), values, np.inf)
            bins = LevelBins(schema, column, codes)
        else:
            bins, codes = NumberBins(schema, column, values), values
        found = np.where(self._is_empty, EMPTY, bins.of(codes))
        self.bins.append(bins)
        self.histograms.append(np.bincount(found, minlength=len(bins)))
        events = [
            Event("missing", column, (MISSING,)),
            Event("unreadable", column, (UNREADABLE,)),
        ]
        events += bins.events()
        if schema.kinds[column] != "ignore":
            events.append(Event("stuck", column))
        for event in events:
            applies, is_member = found >= event.first_applicable, np.zeros(len(bins), bool)
            is_member[list(event.bins)] = True
            marks = is_member[found]
            if event.kind == "stuck":
                marks, applies = rounded(values) == rounded(before), applies & ~np.isnan(before)
            self.events.append(event)
            yield marks & applies, int(applies.sum())


def ends(times: Array, limits: tuple[float, float]) -> tuple[float, float]:
    sensible = times[(times >= limits[0]) & (times <= limits[1])].astype(np.float64)
    return sensible.min(initial=np.inf), sensible.max(initial=-np.inf)


def _measurements(schema: Schema, sample: Matrix, are_dependent: bool) -> Array:
    """Give the numbers that cannot be an hour or a day, which run on while a feed is stuck.

    There are none to give if those are all the scored columns, or rows are not in order.
    """
    if not are_dependent or sparse.issparse(sample):
        return np.empty(0, np.intp)
    values = np.nan_to_num(numbers_of(schema, sample), posinf=-1, neginf=-1)
    found = schema.numbers[((values % 1 > 0) | (values < 0) | (values > 60)).any(axis=0)]
    return found if len(found) < len(schema.scored) else found[:0]


def are_empty(schema: Schema, cells: Matrix) -> Array:
    """Mark the rows in which nothing that is scored is present, or many numbers are all 0."""
    has_zeros = len(schema.numbers) >= FEWEST_EMPTY_COLUMNS and not schema.levels
    if sparse.issparse(cells):
        return (np.diff(cells.indptr) == 0) & has_zeros
    marks = np.empty(len(cells), bool)
    for part in chunks(*cells.shape):
        marks[part] = np.isnan(cells[part][:, schema.scored]).all(axis=1)
        if has_zeros:
            marks[part] |= ~numbers_of(schema, cells[part]).any(axis=1)
    return marks
