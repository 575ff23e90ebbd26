"""Working on cells that may be sparse, in time and memory that follow the stored values."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..._engine import Matrix, chunks
from ..._typing import Array


def cellwise(
    function: Callable[[Array, Array, Array], Array], cells: Matrix, full: Array | None = None
) -> Matrix:
    """Give ``function(values, rows, columns)``, whose arguments broadcast, for every cell.

    Sparse cells stay sparse. A 0 must then give 0, except in the columns that ``full`` marks.
    """
    m, d = cells.shape
    if not sparse.issparse(cells):
        return function(cells, np.arange(m)[:, None], np.arange(d)[None])
    always, parts = np.empty(0, np.intp) if full is None else np.flatnonzero(full), []
    for part in list(chunks(m, len(always) + cells.nnz // max(m, 1))) or [slice(0, 0)]:
        some = cells[part].tocoo()
        zeros = np.zeros((some.shape[0], len(always)), some.dtype)
        rows, places = np.indices(zeros.shape).reshape(2, -1)
        entries = np.r_[some.row, rows], np.r_[some.col, always[places]]
        padded = sparse.csr_array((np.r_[some.data, zeros.ravel()], entries), some.shape)
        padded.data = function(padded.data, part.start + padded.tocoo().row, padded.indices)
        padded.eliminate_zeros()
        parts.append(padded)
    return sparse.vstack(parts)


def gaps_in(cells: Matrix) -> Matrix:
    return cellwise(lambda values, *_: np.isnan(values), cells)


def widened(values: Matrix, columns: Array, d: int) -> Matrix:
    """Put values into some of d columns, which are in rising order. The others are 0."""
    shape = values.shape[0], d
    if sparse.issparse(values):
        return sparse.csr_array((values.data, columns[values.indices], values.indptr), shape)
    wide = np.zeros(shape, values.dtype)
    wide[:, columns] = values
    return wide
