"""Sparse rows, and the choice between keeping them so and making them dense."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from .. import tuning
from ..data.columns import Columns, describe_columns
from ..data.rows import hash_sparse_rows
from ..data.table import BaseTable, Table, check_peak
from ..runtime.batching import chunks, memory_budget
from ..runtime.vectors import Array

# Sparse rows are a `csr_array` with sorted columns, none repeated, and no stored zero.
Matrix = Any  # Those, or an array.


class SparseTable(BaseTable):
    """Sparse rows ``X``, which must not change. All that it tells is as for their `Table`."""

    has_sparse_results = True

    def __init__(self, X: sparse.csr_array) -> None:
        self.X, self.shape, self.dtype = X, X.shape, X.dtype
        (n, d), values = X.shape, X.data.astype(np.float64)
        self.hashes = hashes_of(X)
        is_full = np.bincount(X.indices, minlength=d) == n
        self.box = np.where(is_full, [[np.inf], [-np.inf]], 0.0)
        np.minimum.at(self.box[0], X.indices, values)
        np.maximum.at(self.box[1], X.indices, values)
        check_peak(np.abs(self.box).max())
        self.representatives = self._first_copies(np.arange(n))

    def __getitem__(self, indices: Any) -> Matrix:
        return self.X[indices]

    @property
    def row_size(self) -> int:
        return 1 + self.X.nnz // len(self)

    @cached_property
    def columns(self) -> Columns:
        return Columns(*by_column(describe_columns, self.sample(), self.box))

    def excerpt(self, rows: Array, columns: Array) -> Table:
        """Give some distinct rows as a dense table, which is measured as this one is."""
        table = Table(self.X[rows][:, columns].toarray())
        table.hashes, table.box = self.hashes[rows], self.box[:, columns]
        table.columns = Columns(*(each[columns] for each in self.columns))
        return table


def hashes_of(X: sparse.csr_array) -> Array:
    hashes, values = np.empty(X.shape[0], np.uint64), X.data.astype(np.float64)
    hash_sparse_rows(X.indptr.astype(int), X.indices.astype(int), values, X.shape[1], hashes)
    return hashes


def table_of(rows: Matrix) -> Table | SparseTable:
    """Give the table on which solves are fastest."""
    if not sparse.issparse(rows):
        return Table(rows)
    return dense_table(rows) if is_faster_dense(rows) else SparseTable(rows)


def is_faster_dense(rows: sparse.csr_array) -> bool:
    """Tell whether a dense copy of sparse rows would pay, and fits in memory."""
    n, d = rows.shape
    pays = n * d <= max(tuning.SMALL_DENSE_COPY, tuning.CELLS_PER_NONZERO * rows.nnz)
    return pays and n * d * rows.dtype.itemsize <= memory_budget()


def dense_table(rows: sparse.csr_array) -> Table:
    table = Table(rows.toarray())
    table.has_sparse_results = True
    return table


def check_dense_copy(rows: sparse.csr_array, name: str) -> None:
    """Refuse to make rows dense if they would not fit in memory."""
    needed = np.prod(rows.shape, dtype=float) * rows.dtype.itemsize / 2**20
    if needed > (allowed := get_config()["working_memory"]):
        raise ValueError(
            f"Sparse {name} of shape {rows.shape} must be made dense, which takes "
            f"{needed:,.0f} MiB, more than scikit-learn's working_memory of {allowed:,} "
            "MiB. Reduce its columns (with TruncatedSVD, say), or raise the limit with "
            "sklearn.set_config."
        )


def by_column(describe: Callable[..., Any], rows: Matrix, *others: Array) -> Array:
    """Give ``describe(rows, *others)``, which treats each column on its own, as one array.

    Sparse rows are made dense a few columns at a time. One 0 stands for an empty column.
    """
    if not sparse.issparse(rows):
        return np.array(describe(rows, *others), np.float64)
    rows = sparse.csc_array(rows)
    found = by_column(describe, np.zeros((1, rows.shape[1]), rows.dtype), *others)
    used = np.flatnonzero(np.diff(rows.indptr))
    for some in (used[part] for part in chunks(len(used), rows.shape[0], limit=2**18)):
        found[..., some] = describe(rows[:, some].toarray(), *(x[..., some] for x in others))
    return found


def less_row(rows: Matrix, row: Array) -> Matrix:
    """Give ``rows - row``. Sparse rows stay sparse, so the row (d,) should be mostly 0."""
    if not sparse.issparse(rows):
        return rows - row
    return rows - as_sparse(row[None])[np.zeros(rows.shape[0], np.intp)]


def mixed_edges(rows: sparse.csr_array, weights: Array, query: Array) -> tuple[Array, Array]:
    """Give Σ αᵢ (xᵢ - q) and Σ αᵢ |xᵢ - q|, with no copy of the query for each row.

    The rows that store nothing in a column all have the edge -q there, so only their total
    weight is needed. That is found by subtraction, which rounds up to four times as much as a
    plain sum while it leaves over a half. The few other columns get their edges written out.
    """
    rows, query = as_sparse(rows), query.astype(np.float64)

    def by_columns(values: Array | float) -> Array:
        shares = np.repeat(weights, np.diff(rows.indptr))
        return np.bincount(rows.indices, shares * values, len(query))

    stored = by_columns(1.0)
    is_common = stored > 1 / 2
    rows, query = less_row(rows, query * is_common), query * ~is_common
    edges, of_others = rows.data - query[rows.indices], (weights.sum() - stored) * query
    return by_columns(edges) - of_others, by_columns(np.abs(edges)) + np.abs(of_others)


def as_dense(rows: Matrix) -> Array:
    return rows.toarray() if sparse.issparse(rows) else rows


def as_sparse(rows: Matrix) -> sparse.csr_array:
    """Give rows as sparse float64, which SciPy can hold whatever their dtype was."""
    return sparse.csr_array(rows.astype(np.float64, copy=False))
