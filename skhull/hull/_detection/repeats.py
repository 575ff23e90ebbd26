"""What equal rows mean, and so which rows count and which are left out together.

Equal rows may be *copies*, as when every image was stored twice. Then they count once, and
a new sample will equal none of them. Or they may be *draws* from few possibilities, as with
three categorical columns. Then each counts, and a new sample is expected to repeat one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..._engine import BaseTable, Matrix, SparseTable, Table, as_dense, as_sparse, chunks
from ..._typing import Array
from .cells import cellwise
from .schema import INFINITE

_MOST_COPIES = 10
_MOST_SORT_KEYS = 64
_MOST_SHUFFLED_CELLS = 2**22


@dataclass(frozen=True)
class Tally:
    """The training rows that count, in an order that does not depend on the given one."""

    rows: Array
    groups: Array  # (n,) Of all rows, from 0.
    are_draws: bool = False

    @classmethod
    def of_copies(cls, table: BaseTable, groups: Array | None, keys: Array) -> Self:
        """Count equal rows once, in the order of ``keys`` and in the least of their groups."""
        rows = table.distinct[np.argsort(keys[table.distinct])]
        least = np.empty(len(table), np.intp)
        least[rows] = np.arange(len(rows)) if groups is None else groups[rows]
        if groups is not None:
            np.minimum.at(least, table.representatives, groups)
        return cls(rows, least[table.representatives])

    @classmethod
    def of(cls, cells: Matrix, table: BaseTable, groups: Array | None) -> Self:
        """Count equal rows as draws if the frequencies in the columns explain their repeats."""
        keys = _sort_keys(cells, table)
        counts = np.bincount(keys)
        # A factor common to the counts of many rows comes from copying the whole table.
        copies = int(np.gcd.reduce(counts))
        copies = copies if copies < len(counts) else 1
        order = (
            np.argsort(keys, kind="stable") if groups is None else np.lexsort((groups, keys))
        )
        rows = order[::copies]
        if len(rows) == len(counts) or len(counts) == 1 or not _repeat_by_chance(cells, rows):
            return cls.of_copies(table, groups, keys)
        return cls(rows, np.argsort(order) // copies if groups is None else groups, True)


def identities(cells: Matrix) -> BaseTable:
    """Give a table in which rows are equal if their cells are, missing ones included."""
    if sparse.issparse(cells):
        cells = as_sparse(cells)
        return SparseTable(cellwise(lambda x, *_: np.nan_to_num(x, nan=2 * INFINITE), cells))
    if any(np.isnan(cells[part]).any() for part in chunks(*cells.shape)):
        cells = np.nan_to_num(cells.astype(np.float64), copy=False, nan=2 * INFINITE)
    return Table(np.ascontiguousarray(cells))


def thinned(rows: Array, size: int) -> Array:
    """Take at most ``size`` rows, evenly."""
    return rows if len(rows) <= size else rows[np.arange(size) * len(rows) // size]


def _sort_keys(cells: Matrix, table: BaseTable) -> Array:
    """Number the distinct rows in lexical order, which no change of units alters."""
    keys = np.zeros(len(table), np.intp)
    leading = as_dense(cells if cells.shape[1] <= _MOST_SORT_KEYS else cells[:, :8]).T
    for values in (*leading, table.hashes, table.representatives):
        ranks = np.unique(values, return_inverse=True)[1]
        keys = np.unique(keys * len(table) + ranks, return_inverse=True)[1]
        if keys.max() + 1 == len(table.distinct):
            break
    return keys


def _repeat_by_chance(cells: Matrix, rows: Array) -> bool:
    """Tell whether the columns' own frequencies could explain the repeats.

    They do if shuffling each column on its own leaves nearly as many. Related columns repeat
    more than that, so less is asked of rows that recur more often than copies are apt to.
    """
    rng = np.random.default_rng(0)
    size = max(2, _MOST_SHUFFLED_CELLS // cells.shape[1])
    sample = as_dense(cells[rng.permutation(rows)[:size]])
    table, shuffled = identities(sample), identities(rng.permuted(sample, axis=0))
    found, by_chance = len(sample) - len(table.distinct), len(sample) - len(shuffled.distinct)
    if np.bincount(table.representatives)[table.representatives].mean() < _MOST_COPIES:
        return by_chance >= 0.9 * found > 0
    is_coarse = all(2 * len(np.unique(values)) <= len(table.distinct) for values in sample.T)
    return is_coarse or 2 * by_chance >= found
