"""Telling which rows are equal, and what that means.

Equal rows may be *copies*, as when every image was stored twice, and a new row will then equal
none. Or they may be *draws* from few possibilities, as with three categorical columns, and a
new row is expected to repeat one.
"""

import numpy as np
from scipy import sparse

from ..._engine import Matrix, SparseTable, Table, as_dense, chunks
from ..._typing import Array

MOST_COPIES = 10
_LARGEST = float(np.finfo(np.float32).max)


def rounded(cells: Array) -> Array:
    """Round to float32, so that a value equals itself in any dtype, and a missing one too."""
    narrow = np.clip(cells, np.float64(-_LARGEST / 2), np.float64(_LARGEST / 2))
    return np.nan_to_num(narrow.astype(np.float32, order="C"), copy=False, nan=_LARGEST)


def fingerprints(cells: Matrix, columns: Array) -> Array:
    """Give each row a number, which it shares with the rows that equal it in some columns."""
    if sparse.issparse(cells):
        values = rounded(cells.data), cells.indices, cells.indptr
        return SparseTable(sparse.csr_array(values, cells.shape)[:, columns]).hashes
    parts = chunks(*cells.shape, limit=2**20)
    return np.concatenate([Table(rounded(cells[part][:, columns])).hashes for part in parts])


def are_draws(sample: Matrix) -> bool:
    """Tell whether the columns' own frequencies explain the repeats among some rows.

    They do if shuffling each column on its own leaves nearly as many. Related columns repeat
    more than that, so less is asked of rows that recur more often than copies are apt to.
    """
    n, columns = sample.shape[0], np.arange(sample.shape[1])
    found = n - len(np.unique(fingerprints(sample, columns)))
    if not found or (sparse.issparse(sample) and len(columns) > n):
        return False
    mixed = np.random.default_rng(0).permuted(as_dense(sample), axis=0)
    by_chance = n - len(np.unique(fingerprints(mixed, columns)))
    return by_chance >= found * (0.9 if n < MOST_COPIES * (n - found) else 0.5)


def has_company(labels: Array, groups: Array) -> Array:
    """Mark the rows whose label also occurs outside their own group."""
    codes = np.unique(labels, return_inverse=True)[1]
    owners = np.empty(len(labels), groups.dtype)
    owners[codes] = groups
    is_shared = np.zeros(len(labels), bool)
    is_shared[codes[owners[codes] != groups]] = True
    return is_shared[codes]


def gaps_between_repeats(prints: Array) -> Array:
    """Give how many rows ago each fingerprint last came, or infinity."""
    order, gaps = np.argsort(prints, kind="stable"), np.full(len(prints), np.inf)
    is_repeat = prints[order[1:]] == prints[order[:-1]]
    gaps[order[1:][is_repeat]] = np.diff(order)[is_repeat]
    return gaps
