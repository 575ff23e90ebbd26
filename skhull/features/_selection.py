"""Rules that choose wavelet coefficients, without holding those of the whole set.

Each takes the basis, the flat training rows and a count, and gives that many columns.
For the centred coefficients C, with columns cⱼ, the rules prefer:

- variance: the largest |cⱼ|², which keeps the most of the mean squared distance between rows.
- qr: in turn, the cⱼ farthest from the span of those before it (Businger and Golub, 1965).
- laplacian: the least cⱼᵀ (D − W) cⱼ / cⱼᵀ D cⱼ, for the weights W of a neighbour graph and
  their row sums D, by which cⱼ is centred (He, Cai and Niyogi, 2005).
- coarsest: the coarsest levels, and within one level the largest |cⱼ|².
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dsyrk
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches

from .._typing import Array
from ._basis import WaveletBasis

_SAMPLE_VALUES = 2**25  # 256 MiB of coefficients.
_GRAM_COLUMNS = 4096  # 128 MiB of Gram matrix.
_GRAM_BLOCK_ROWS = 1024
_GRAPH_ROWS = 4000
_GRAPH_NEIGHBORS = 5
# A coefficient that should be constant still varies by rounding (symlets, by 1e-11).
_NOISE_VARIANCE = 1e-20


def by_variance(basis: WaveletBasis, rows: Array, count: int) -> Array:
    """Choose the coefficients that vary most."""
    _, variance = _moments(basis, rows)
    return _lowest(count, -variance)


def by_coarseness(basis: WaveletBasis, rows: Array, count: int) -> Array:
    """Choose whole levels, coarse to fine, and what varies most of the next one."""
    _, variance = _moments(basis, rows)
    # The orientations of a level rank together, so that no direction is favoured.
    fineness = np.full(basis.size, -np.inf)
    for band in basis.bands[1:]:
        fineness[band.columns] = -band.level
    return _lowest(count, fineness, -variance)


def by_pivoted_qr(basis: WaveletBasis, rows: Array, count: int) -> Array:
    """Choose, one by one, the coefficient that those before it explain least.

    These are the pivots of a QR factorisation of the centred coefficients. They are also
    those of a Cholesky factorisation of the Gram matrix, which can stop after ``count``.
    """
    squares, gram_column = _gram(basis, rows, count)
    unexplained = squares.copy()  # Each column's squared distance from the pivots' span.
    rounding = basis.size * np.finfo(float).eps * squares
    factor = np.empty((count, basis.size))
    pivot_step = np.full(basis.size, count)
    for step in range(count):
        unexplained[unexplained <= rounding] = 0
        pivot = int(unexplained.argmax())
        if unexplained[pivot] == 0:
            break
        # The next row of R in Cᵀ C = Rᵀ R: the pivot's column, less what the rows above give.
        column = gram_column(pivot) - factor[:step, pivot] @ factor[:step]
        factor[step] = column / np.sqrt(unexplained[pivot])
        unexplained -= factor[step] ** 2
        unexplained[pivot] = 0
        pivot_step[pivot] = step
    # Past the rank of the data there are no pivots, and variance decides.
    return _lowest(count, pivot_step, -squares)


def by_laplacian_score(basis: WaveletBasis, rows: Array, count: int) -> Array:
    """Choose the coefficients that differ least between neighbours, for their variance."""
    limit = np.clip(_SAMPLE_VALUES // basis.size, 20 * _GRAPH_NEIGHBORS, _GRAPH_ROWS)
    sample = _centred_sample(basis, rows, int(limit))
    if not sample.any():
        return by_variance(basis, rows, count)
    graph = _neighbor_graph(sample)
    degrees = graph.sum(axis=1)
    sample -= degrees @ sample / degrees.sum()
    variance = np.einsum("i,ij,ij->j", degrees, sample, sample)
    agreement = np.einsum("ij,ij->j", sample, graph @ sample)
    # The score ignores scale, so rounding noise would compete with real coefficients.
    varies = variance > _NOISE_VARIANCE * variance.max()
    score = np.full(basis.size, np.inf)
    score[varies] = 1 - agreement[varies] / variance[varies]
    return _lowest(count, score)


SELECTIONS = {
    "variance": by_variance,
    "qr": by_pivoted_qr,
    "laplacian": by_laplacian_score,
    "coarsest": by_coarseness,
}


def _lowest(count: int, *keys: Array) -> Array:
    """Give the ``count`` lowest columns, in order of place. Later keys break ties."""
    return np.sort(np.lexsort(keys[::-1])[:count])


def _moments(basis: WaveletBasis, rows: Array) -> tuple[Array, Array]:
    """Give the mean and the variance of each coefficient, in one pass."""
    # Measured from one of the rows, the squares do not cancel on data far from 0.
    origin = basis.decompose(rows[:1])[0]
    sums, squares = np.zeros((2, basis.size))
    for block in basis.blocks(len(rows)):
        offsets = basis.decompose(rows[block])
        offsets -= origin
        sums += offsets.sum(axis=0)
        squares += np.einsum("ij,ij->j", offsets, offsets)
    shift = sums / len(rows)
    return origin + shift, squares / len(rows) - shift**2


def _centred_sample(basis: WaveletBasis, rows: Array, limit: int) -> Array:
    """Give the centred coefficients of at most ``limit`` rows, drawn with a fixed seed."""
    if len(rows) > limit:
        drawn = np.random.default_rng(0).choice(len(rows), limit, replace=False)
        rows = rows[np.sort(drawn)]
    sample = basis.decompose(rows)
    sample -= sample[0].copy()  # Leaves a constant column exactly 0, as a mean may not.
    sample -= sample.mean(axis=0)
    return sample


def _gram(basis: WaveletBasis, rows: Array, count: int) -> tuple[Array, Callable[[int], Array]]:
    """Give the diagonal of the centred coefficients' Gram matrix, and a way to a column."""
    if basis.size > _GRAM_COLUMNS:
        sample = _centred_sample(basis, rows, max(_SAMPLE_VALUES // basis.size, 2 * count))
        return np.einsum("ij,ij->j", sample, sample), lambda j: sample[:, j] @ sample
    mean, _ = _moments(basis, rows)
    upper = np.zeros((basis.size, basis.size), order="F")
    for block in gen_batches(len(rows), _GRAM_BLOCK_ROWS):
        centred = basis.decompose(rows[block])
        centred -= mean
        upper = dsyrk(1.0, centred.T, beta=1.0, c=upper, overwrite_c=True)
    return upper.diagonal(), lambda j: np.concatenate([upper[:j, j], upper[j, j:]])


def _neighbor_graph(sample: Array) -> sparse.csr_array:
    """Join rows if either is near the other, with heat-kernel weights."""
    n_neighbors = min(_GRAPH_NEIGHBORS, len(sample) - 1)
    search = NearestNeighbors(n_neighbors=n_neighbors).fit(sample)
    graph = sparse.csr_array(search.kneighbors_graph(mode="distance"))
    squared = graph.data**2
    graph.data = np.exp(-squared / (squared.mean() or 1.0))
    return graph.maximum(graph.T)
