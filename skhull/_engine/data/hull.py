"""A convex hull: some rows of a table, and the metric in which they are measured."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn import get_config

from ..problem import Groups, weight_matrix
from ..runtime.batching import chunks, memory_budget
from ..runtime.threads import single_threaded_blas
from ..runtime.vectors import Array
from ..tolerances import FARTHEST_QUERY, SMALLEST_SPREAD
from .rows import Rows, as_rows
from .table import BaseTable, Table

Index = TypeVar("Index")

NEVER_LEFT_OUT = -1  # The group of a row that has copies in several.


class Hull:
    """The convex hull of rows of a table.

    Parameters
    ----------
    table : BaseTable
    members : ndarray, optional
        The rows that span the hull, in rising order; by default all. They keep their numbers.
    factors : ndarray of shape (d,), optional
        Powers of two, or 0, by which the columns are multiplied to measure lengths.

    Attributes
    ----------
    representatives : ndarray
        For each member, the first member that equals it.
    distinct : ndarray
        The members that are their own representatives. No others are ever priced.
    unit : float
        The length that kernels call 1. For them, no column spans more than that.
    scale : ndarray of shape (d,)
        ``factors / unit``, which turns a difference of rows into an edge.
    """

    def __init__(
        self, table: BaseTable, members: Array | None = None, factors: Array | None = None
    ) -> None:
        self.table, self._indexes = table, dict[Hashable, Any]()
        if members is None:
            self.representatives, self.distinct = table.representatives, table.distinct
        else:
            _, first, inverse = np.unique(
                table.representatives[members], return_index=True, return_inverse=True
            )
            self.representatives = members[first][inverse]
            self.distinct = np.sort(members[first])
        self._members = members
        self._whole: Hull | None = None
        self._is_rescaled = factors is not None and bool((factors != 1).any())
        self.factors = np.ones(table.shape[1]) if factors is None else factors
        widest = ((table.box[1] - table.box[0]) * self.factors).max()
        self.unit = float(power_of_two(widest))
        self.scale = self.factors / self.unit

    @property
    def members(self) -> Array:
        return np.arange(len(self.table)) if self._members is None else self._members

    @property
    def whole(self) -> "Hull":
        """The hull of which this is a `part`, or itself. It keeps what its parts share."""
        return self._whole or self

    @cached_property
    def rows(self) -> Rows:
        """The whole table as kernels see it, which must be in this process."""
        assert isinstance(self.table, Table)
        return as_rows(self.table.X, self.scale, self.table.hashes)

    @cached_property
    def spread(self) -> float:
        """The largest spread that no sentinel can have set, in the hull's unit."""
        _, spreads, safe_spreads = self.table.columns
        widths = spreads * self.scale
        if largest := widths.max(where=safe_spreads == spreads, initial=0):
            return float(largest)
        return float(widths.min(where=widths > 0, initial=widths.max()))

    @property
    def safe_spreads(self) -> Array:
        """Those of the columns, in the hull's unit."""
        return self.table.columns.safe_spreads * self.scale

    def part(self, members: Array) -> "Hull":
        """Give the hull of some rows of the table, in the same metric."""
        part = Hull(self.table, members, self.factors)
        part._whole = self.whole
        part.scale = self.scale  # One copy for all classes, as there may be a million columns.
        return part

    def rescaled(self, factors: Array) -> "Hull":
        """Give the hull of the same rows, in another metric."""
        return Hull(self.table, self._members, factors)

    def cached(self, build: Callable[..., Index], *key: Hashable, **hints: Any) -> Index:
        """Give ``build(self, *key, **hints)``, which is kept for each ``key``."""
        if (build, key) not in self._indexes:
            with single_threaded_blas():
                self._indexes[build, key] = build(self, *key, **hints)
        return self._indexes[build, key]

    def memory_share(self) -> int:
        """Give the bytes that one index may take: these rows' share of the budget."""
        return memory_budget() * len(self.distinct) // len(self.table)

    def check_resolution(self) -> None:
        """Refuse rows whose typical distances would underflow beside the largest."""
        if 0 < self.spread < SMALLEST_SPREAD and not self._is_rescaled:
            raise ValueError(
                f"X has values over {1 / SMALLEST_SPREAD:.0e} times the spread of its typical "
                "rows, whose distances would underflow beside them. Replace those sentinels."
            )

    def as_queries(self, Q: Array) -> Array:
        """Give queries as kernels need them, unless their distances could overflow."""
        with np.errstate(over="ignore", invalid="ignore"):
            extremes = np.array([Q.min(axis=0), Q.max(axis=0)])
            reach = (np.abs(extremes - self.table.box[0]) * self.scale).max()
        if not reach < FARTHEST_QUERY:
            raise ValueError(
                f"A query is more than {FARTHEST_QUERY:g} times as far from the training rows "
                "as they are from each other, so its distance would overflow."
            )
        return np.array(Q, np.float64, order="C")

    def priced_groups(self, of_rows: Array) -> Array:
        """Give the groups (n,) by which distinct rows are left out, for all their copies."""
        groups = of_rows.astype(np.intp)
        is_stray = of_rows[self.members] != of_rows[self.representatives]
        groups[self.representatives[is_stray]] = NEVER_LEFT_OUT
        return groups

    def is_emptied(self, groups: Groups) -> Array:
        """Tell which queries leave out every member."""
        present = groups.of_rows[self.members]
        return (groups.of_queries == present[0]) & (present == present[0]).all()

    def shared(
        self, weights: sparse.csr_array, groups: Groups | None = None
    ) -> sparse.csr_array:
        """Share each weight equally among the copies of its row that its query may use."""
        if len(self.distinct) == len(self.representatives):
            return weights
        order = np.argsort(self.representatives, kind="stable")
        copies, sorted_firsts = self.members[order], self.representatives[order]
        starts = np.searchsorted(sorted_firsts, weights.indices)
        counts = np.searchsorted(sorted_firsts, weights.indices, side="right") - starts
        ends = np.r_[0, np.cumsum(counts)][weights.indptr]
        _check_room(ends[-1], weights.nnz)

        # A few queries at a time, as the steps below take several times the room of the result.
        m, filled = weights.shape[0], 0
        sizes, data = np.empty(m, np.intp), np.empty(ends[-1])
        indices = np.empty(ends[-1], np.int32 if len(self.table) < 2**31 else np.int64)
        for part in chunks(m, int(np.diff(ends).max(initial=1)), limit=2**17):
            bounds = weights.indptr[part.start : part.stop + 1]
            old = slice(bounds[0], bounds[-1])
            # For each new weight: the old one that it is a share of, its row and its query.
            sources = np.repeat(np.arange(bounds[-1] - bounds[0]), counts[old])
            offsets = starts[old] + counts[old] - np.cumsum(counts[old])
            rows = copies[np.arange(len(sources)) + offsets[sources]]
            queries = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))[sources]
            if groups:
                is_usable = groups.of_rows[rows] != groups.of_queries[part][queries]
                sources, rows, queries = sources[is_usable], rows[is_usable], queries[is_usable]
            sizes[part] = np.bincount(queries, minlength=len(bounds) - 1)
            new, filled = slice(filled, filled + len(rows)), filled + len(rows)
            data[new] = weights.data[old][sources] / np.bincount(sources)[sources]
            indices[new] = rows
        return weight_matrix(sizes, indices[:filled], data[:filled], len(self.table))


def _check_room(n_shared: int, n_unshared: int) -> None:
    """Refuse to share weights if the new ones, of 12 bytes each, would not fit in memory."""
    needed, allowed = 12 * (n_shared - n_unshared) / 2**20, get_config()["working_memory"]
    if needed > allowed:
        raise ValueError(
            "Equal training rows share their weight, which for these queries makes "
            f"{n_shared:,} weights. They take {needed:,.0f} MiB, more than scikit-learn's "
            f"working_memory of {allowed:,} MiB. Ask about fewer queries at once, fit on the "
            "distinct rows, or raise the limit with sklearn.set_config."
        )


def power_of_two(x: Array | float) -> Array:
    """Give the next power of two above x, but one whose inverse is finite. 0 gives 1."""
    return np.ldexp(1.0, np.maximum(np.frexp(x)[1], -1000))
