"""Dropping the empty columns of sparse rows that have more columns than stored values.

A hull keeps several numbers for each column, and hashed features may have 2²⁵ of them. But all
rows are 0 in the empty columns, so a query's values there matter only through their length.
Those columns are therefore packed into one, which holds that length. For each query this is a
rotation that leaves the rows in place, so it changes no distance, weight or verdict.
"""

import math

import numpy as np
from scipy import sparse

from ..data.table import Table
from ..problem import stacked
from ..runtime.batching import chunks
from ..runtime.vectors import Array
from ..tuning import MOST_UNPACKED_COLUMNS
from .table import (
    Matrix,
    SparseTable,
    as_dense,
    as_sparse,
    check_dense_copy,
    hashes_of,
    table_of,
)


class Packing:
    """The columns in which some rows are solved. Most rows keep their own, and are not touched.

    Attributes
    ----------
    used : ndarray or None
        If the rows are packed, the columns that are not empty. One more follows them.
    """

    def __init__(self, *rows: Matrix) -> None:
        self.used: Array | None = None
        if all(map(sparse.issparse, rows)):
            n_stored = sum(each.nnz for each in rows)
            if rows[0].shape[1] > max(n_stored, MOST_UNPACKED_COLUMNS):
                self.used = np.unique(np.concatenate([each.indices for each in rows]))

    def table_of(self, rows: Matrix) -> Table | SparseTable:
        """Give the table of the packed rows, whose ties are broken as they would have been."""
        table = table_of(self.pack(rows))
        if self.used is not None:
            table.hashes = hashes_of(rows)
        return table

    def pack(self, Q: Matrix) -> Matrix:
        """Give queries in the packed columns; sparse if they were."""
        if self.used is None:
            return Q
        if not sparse.issparse(Q):
            parts = list(chunks(*Q.shape)) or [slice(0)]
            return stacked([self.pack(as_sparse(Q[part])).toarray() for part in parts])
        places, is_stray = self._places(Q)
        kept = _entries(Q, ~is_stray, places, len(self.used))
        lengths = sparse.csr_array(_lengths(_entries(Q, is_stray, Q.indices, Q.shape[1])))
        packed = sparse.hstack([kept, lengths], format="csr")
        return packed if lengths.nnz else packed.astype(Q.dtype)

    def unpack(self, vectors: Matrix, Q: Matrix) -> Matrix:
        """Turn a packed point or direction for each query back; sparse if those were."""
        if self.used is None:
            return vectors
        if sparse.issparse(Q) and not sparse.issparse(vectors):
            check_dense_copy(Q, "X")
        Q = as_sparse(Q)
        strays = _entries(Q, self._places(Q)[1], Q.indices, Q.shape[1])
        lengths = _lengths(strays)
        factors = as_dense(vectors[:, [-1]]) / np.where(lengths > 0, lengths, 1)
        if not sparse.issparse(vectors):  # A row of NaN stays one.
            unpacked = strays.toarray()
            unpacked *= factors
            unpacked[:, self.used] = vectors[:, :-1]
            return unpacked
        kept = vectors[:, :-1].sorted_indices()
        strays.data *= np.repeat(factors, np.diff(strays.indptr))
        return strays + sparse.csr_array(
            (kept.data, self.used[kept.indices], kept.indptr), Q.shape
        )

    def _places(self, Q: sparse.csr_array) -> tuple[Array, Array]:
        """Give the packed column of each stored value, and mark those in empty columns."""
        assert self.used is not None
        places = np.searchsorted(self.used, Q.indices).astype(Q.indices.dtype)
        return places, np.append(self.used, -1)[places] != Q.indices


def _entries(Q: sparse.csr_array, is_taken: Array, columns: Array, d: int) -> sparse.csr_array:
    """Give some of the stored values, in the ``columns`` that are given for all."""
    starts = np.r_[0, np.cumsum(is_taken)].astype(Q.indptr.dtype)[Q.indptr]
    return sparse.csr_array((Q.data[is_taken], columns[is_taken], starts), (Q.shape[0], d))


def _lengths(Q: sparse.csr_array) -> Array:
    """Give the rows' lengths (m, 1). That of `math.hypot` is within an ulp for any row."""
    lengths = np.zeros((Q.shape[0], 1))
    for i in np.flatnonzero(np.diff(Q.indptr)):
        lengths[i] = math.hypot(*Q.data[Q.indptr[i] : Q.indptr[i + 1]].tolist())
    return lengths
