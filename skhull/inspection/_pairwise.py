"""The greatest, mean and least distance between the rows of a data set.

A product gives each squared distance s with an error of at most E (see `product_error`). A pair
is *settled* if s ± E lies between the squares of the extremes found so far, and E is small
beside s. Such a pair is no new extreme, and √s is within E / √s of its distance, which
counts towards the error of the mean. Other pairs are *doubtful*, and are measured from their
differences.

Equal rows are swept once. If row i stands for a share pᵢ of the n rows, the mean over all pairs
is 2 n / (n − 1) times the sum of pᵢ pⱼ |xᵢ − xⱼ| over the distinct i < j.
"""

from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import gen_batches

from .._distances import Frame, measurable, paired_distances, product_error
from .._engine import Table, allocating_kernel
from .._typing import Array, Data
from .._validation import check_rows

_LARGEST_TILE = 2048
# Below this many multiplications float32 saves no time worth having.
_SMALL_JOB = 2**28
# A tile in which float32 leaves a greater share of pairs in doubt is redone in float64.
_MOST_DOUBTFUL = 1 / 32


@dataclass(frozen=True)
class PairwiseSummary:
    """The distances between all pairs of rows, as :func:`pairwise_summary` gives them.

    Attributes
    ----------
    diameter : float
        The greatest distance, which is also the diameter of the convex hull.
    mean_distance : float
        The mean over all pairs i < j.
    min_distance : float
        The least distance; 0 if a row is duplicated.
    farthest_pair : tuple of int
        Rows i < j that are ``diameter`` apart.
    closest_pair : tuple of int
        Rows i < j that are ``min_distance`` apart.
    mean_error : float
        A worst-case bound on the rounding error of ``mean_distance``.
    """

    diameter: float
    mean_distance: float
    min_distance: float
    farthest_pair: tuple[int, int]
    closest_pair: tuple[int, int]
    mean_error: float


def pairwise_summary(X: Data) -> PairwiseSummary:
    """Give the greatest, mean and least Euclidean distance between rows.

    With many features, the time is close to that of half the float32 product
    ``X @ X.T``, which is never held whole.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_samples, ...)
        At least two rows. Images are flattened.

    Returns
    -------
    PairwiseSummary
        The three distances, and the pairs of rows that reach the extremes.

    Notes
    -----
    Products only propose the extremes. Every pair that their rounding leaves in doubt
    is measured from its differences in float64, so the extremes are exact to float64
    rounding.

    The mean is summed from the products, and is within ``mean_error`` of the truth.
    For d features that bound is typically (d + 8) × 1e-7 of the mean, and far less for a
    small data set. It supposes that all roundings agree in sign; in practice about
    seven digits are right.

    Examples
    --------
    >>> from skhull import pairwise_summary
    >>> summary = pairwise_summary([[0, 0], [4, 0], [0, 3]])
    >>> summary.diameter, summary.mean_distance, summary.min_distance
    (5.0, 4.0, 3.0)
    >>> summary.farthest_pair, summary.closest_pair
    ((1, 2), (0, 2))
    """
    rows = measurable(check_rows(BaseEstimator(), X, reset=True))
    if len(rows) < 2:
        raise ValueError("pairwise_summary needs at least 2 rows; got 1.")
    return _Sweep(Table(rows)).run()


class _Pair(NamedTuple):
    distance: float
    rows: tuple[int, int]


class _Band(NamedTuple):
    """Some of the distinct rows, ready for a product."""

    indices: Array
    shares: Array
    placed: Array
    norms: Array


class _Sweep:
    """One pass over all pairs of distinct rows, a square tile at a time."""

    def __init__(self, table: Table) -> None:
        self.rows, self.distinct, self.frame = table.X, table.distinct, Frame.around(table)
        self.originals = table.representatives
        # Shares, not counts, so that the sum over all pairs cannot overflow.
        self.shares = np.bincount(self.originals) / len(table)
        self.closest, self.farthest = _Pair(np.inf, (0, 0)), _Pair(-np.inf, (0, 0))
        self.total = self.error = 0.0

    def run(self) -> PairwiseSummary:
        self._guess_extremes()
        n_distinct, n_features = len(self.distinct), self.rows.shape[1]
        dtype = np.float64 if n_distinct**2 * n_features < _SMALL_JOB else np.float32
        bands = [self.distinct[s] for s in gen_batches(n_distinct, _tile_size(n_features))]
        for position, indices in enumerate(bands):
            left = self._band(indices, dtype)
            self._add_tile(left, left)
            for later in bands[position + 1 :]:
                self._add_tile(left, self._band(later, dtype))
        to_mean = 2 * len(self.rows) / (len(self.rows) - 1)
        # Distances from differences, and the sums themselves, are rounded too.
        rounding = product_error(n_features + n_distinct, np.float64) * self.total
        return PairwiseSummary(
            diameter=self.farthest.distance,
            mean_distance=float(self.total * to_mean),
            min_distance=self.closest.distance,
            farthest_pair=self.farthest.rows,
            closest_pair=self.closest.rows,
            mean_error=float((self.error + rounding) * to_mean),
        )

    def measure(self, i: Array, j: Array) -> Array:
        """Give the exact distances of pairs of rows i < j, and keep any new extreme."""
        distances = paired_distances(self.rows, self.rows, i, j)
        for k in (distances.argmin(), distances.argmax()) if len(distances) else ():
            pair = _Pair(float(distances[k]), (int(i[k]), int(j[k])))
            if pair.distance < self.closest.distance:
                self.closest = pair
            if pair.distance > self.farthest.distance:
                self.farthest = pair
        return distances

    def _guess_extremes(self) -> None:
        """Start from extremes that few pairs beat, so that few are measured."""
        # A duplicate and its original are a closest pair, which the sweep would not meet.
        duplicate = np.flatnonzero(self.originals != np.arange(len(self.rows)))[:1]
        self.measure(self.originals[duplicate], duplicate)
        self.measure(self.distinct[:-1], self.distinct[1:])
        # The row farthest from one end of a long pair is likely to make a longer one.
        for end in range(2):
            row = self.farthest.rows[end]
            others = self.distinct[self.distinct != row]
            self.measure(np.minimum(row, others), np.maximum(row, others))

    def _band(self, indices: Array, dtype: DTypeLike) -> _Band:
        placed, norms = self.frame.place(self.rows[indices], dtype)
        return _Band(indices, self.shares[indices], placed, norms)

    def _add_tile(self, left: _Band, right: _Band) -> None:
        total, error, doubtful = self._screen(left, right)
        crowded = np.count_nonzero(doubtful) > _MOST_DOUBTFUL * doubtful.size
        if crowded and left.placed.dtype == np.float32:
            wide = self._band(left.indices, np.float64)
            other = wide if right is left else self._band(right.indices, np.float64)
            total, error, doubtful = self._screen(wide, other)
        i, j = np.divmod(np.flatnonzero(doubtful), doubtful.shape[1])
        distances = self.measure(left.indices[i], right.indices[j])
        self.total += total + (left.shares[i] * right.shares[j]) @ distances
        self.error += error

    def _screen(self, left: _Band, right: _Band) -> tuple[float, float, Array]:
        """Sum the pairs that the product settles, with an error bound; mark the rest."""
        n_features, dtype = self.rows.shape[1], left.placed.dtype.type
        # Pairs that tie with an extreme to float64 rounding need no measuring.
        tie = 8 * product_error(n_features, np.float64)
        extremes = np.array([self.closest.distance, self.farthest.distance])
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            products = left.placed @ right.placed.T
            low, high = (extremes / self.frame.unit) ** 2 * [1 - tie, 1 + tie]
        doubtful = np.zeros(products.shape, bool)
        share = product_error(n_features, dtype)
        underflow = n_features * float(np.finfo(dtype).tiny)
        total, error = _sum_settled(
            products, left, right, right is left, low, high, share, underflow, doubtful
        )
        return total * self.frame.unit, error * self.frame.unit, doubtful


def _tile_size(n_features: int) -> int:
    """Give the side of a tile that fits ``working_memory`` even if all is in doubt."""
    floats = int(get_config()["working_memory"] * 2**20) // 8
    # A doubtful pair takes up to 16 floats of indices and distances, and a row 8 copies.
    return max(16, min(_LARGEST_TILE, isqrt(floats // 16), floats // (8 * n_features)))


@allocating_kernel
def _sum_settled(
    products: Array,
    left: _Band,
    right: _Band,
    diagonal: bool,
    low: float,
    high: float,
    share: float,
    underflow: float,
    doubtful: Array,
) -> tuple[float, float]:
    """Sum the pairs that have not cancelled and whose squares lie in (low, high)."""
    total = total_error = 0.0
    # A square this many times its error has kept half of the product's digits.
    least_ratio = 1 / np.sqrt(share)
    for i in range(len(products)):
        start = i + 1 if diagonal else 0
        row, marks = products[i, start:], doubtful[i, start:]
        norms, shares = right.norms[start:], right.shares[start:]
        own_norm, row_total, row_error = left.norms[i], 0.0, 0.0
        for j in range(len(row)):
            square = own_norm + norms[j] - 2.0 * row[j]
            error = share * (own_norm + norms[j]) + underflow
            # An overflow, whether it gave infinity or NaN, fails one of these.
            settled = (
                (square > least_ratio * error)
                & (square - error > low)
                & (square + error < high)
            )
            marks[j] = not settled
            # Times the square, this gives the distance; times the error, a bound on that of it.
            weight = shares[j] / np.sqrt(square)
            row_total += weight * square if settled else 0.0
            row_error += weight * error if settled else 0.0
        total += left.shares[i] * row_total
        total_error += left.shares[i] * row_error
    return total, total_error
