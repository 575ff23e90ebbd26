"""Distances between rows: from matrix products where those can be trusted, else exact.

A product gives the squared distance as s = |a|² + |b|² − 2 a·b. Each of its three sums has d
terms, so with a unit roundoff u = eps / 2 it errs by at most d u times the sum of their sizes
(Higham, "Accuracy and Stability of Numerical Algorithms", section 3.1). As 2 |a| |b| is at most
|a|² + |b|², the error of s is at most d eps (|a|² + |b|²), to first order.

That is large beside s when two rows are close to each other and far from the origin. So
products are taken in a `Frame` at the middle of the data, and pairs that still cancel are
measured from their differences.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from ._engine import Table, allocating_kernel, check_peak
from ._typing import Array

# Sums of squares between these have neither overflowed nor lost digits to underflow.
SMALLEST_SQUARE, LARGEST_SQUARE = 1e-280, 1e280
# A squared distance below this share of |a|² + |b|² has lost 12 bits, and is measured again.
_CANCELLED = 2.0**-12


def measurable(rows: Array) -> Array:
    """Give ``rows`` in a form that the kernels take, or refuse values that overflow."""
    if rows.dtype == np.float64:
        check_peak(max(rows.max(), -rows.min()))
    return np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float16 else None)


def product_error(n_features: int, dtype: type[np.floating]) -> float:
    """Bound the rounding of a squared distance, as a share of |a|² + |b|² in a frame.

    The 8 covers rounding a and b into the frame, and the two additions that join the sums.
    """
    return (n_features + 8) * float(np.finfo(dtype).eps)


class Frame(NamedTuple):
    """An origin and a unit of length in which a typical value is of order one."""

    origin: Array
    unit: float

    @classmethod
    def around(cls, table: Table) -> Self:
        """Take the columns' medians, and the power of two above their typical spread."""
        medians, spreads, _ = table.columns
        _, exponent = np.frexp(np.median(spreads[spreads > 0]) if spreads.any() else 1)
        return cls(medians, 2.0 ** max(int(exponent), -1000))  # 1 / unit must be finite.

    def place(self, rows: Array, dtype: DTypeLike = np.float64) -> tuple[Array, Array]:
        """Give coordinates and squared norms; those of a far row may be infinite."""
        placed, norms = np.empty(rows.shape, dtype), np.empty(len(rows))
        _place(rows, self.origin, 1 / self.unit, placed, norms)
        return placed, norms


class DistanceScan:
    """Distances from queries to every site, at the speed of a float64 product."""

    def __init__(self, sites: Array) -> None:
        self.sites = sites
        self.frame = Frame.around(Table(sites))
        self.placed, self.norms = self.frame.place(sites)
        # A square that is kept is above _CANCELLED (|a|² + |b|²), which bounds its own error.
        self.relative_error = product_error(sites.shape[1], np.float64) / _CANCELLED

    def distances(self, queries: Array) -> Array:
        """Give (m, n) distances within ``relative_error``, and exactly 0 at a site."""
        placed, norms = self.frame.place(queries)
        with np.errstate(over="ignore", invalid="ignore"):
            products = placed @ self.placed.T
        _finish(products, norms, self.norms, self.frame.unit, queries, self.sites)
        return products


def paired_distances(A: Array, B: Array, i: Array | int, j: Array | int) -> Array:
    """Give |A[i] − B[j]| from differences, in the shape to which i and j broadcast."""
    shape = np.broadcast_shapes(np.shape(i), np.shape(j))
    first, second = (np.broadcast_to(index, shape).flatten() for index in (i, j))
    return _paired_distances(A, B, first, second).reshape(shape)


@allocating_kernel
def _place(rows: Array, origin: Array, scale: float, placed: Array, norms: Array) -> None:
    for i in range(len(rows)):
        total = 0.0
        for k in range(len(origin)):
            value = (rows[i, k] - origin[k]) * scale
            placed[i, k] = value
            total += value * value
        norms[i] = total


@allocating_kernel
def _finish(
    products: Array, norms_a: Array, norms_b: Array, unit: float, A: Array, B: Array
) -> None:
    """Turn products into distances in place."""
    for i in range(len(A)):
        row = products[i]
        # Pairs that have cancelled or overflowed are marked with −1, and measured in a second
        # loop, so that this one can run on vectors.
        for j in range(len(B)):
            norms = norms_a[i] + norms_b[j]
            square = norms - 2 * row[j]
            is_sound = (square > _CANCELLED * norms + SMALLEST_SQUARE) & (square < np.inf)
            row[j] = np.sqrt(square) * unit if is_sound else -1.0
        for j in range(len(B)):
            if row[j] < 0:
                row[j] = _distance(A[i], B[j])


@allocating_kernel
def _paired_distances(A: Array, B: Array, first: Array, second: Array) -> Array:
    distances = np.empty(len(first))
    for pair in range(len(first)):
        distances[pair] = _distance(A[first[pair]], B[second[pair]])
    return distances


@allocating_kernel
def _distance(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(a)):
        total += (np.float64(a[k]) - np.float64(b[k])) ** 2
    if SMALLEST_SQUARE < total < LARGEST_SQUARE:
        return np.sqrt(total)
    length = 0.0  # The squares are out of range. hypot is slower, but never forms them.
    for k in range(len(a)):
        length = np.hypot(length, np.float64(a[k]) - np.float64(b[k]))
    return length
