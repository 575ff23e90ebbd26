"""The unit in which each column is measured, and the hull of the sites in those units.

The Delaunay triangulation, and the nearest point of a hull, depend on the metric
|x|² = Σₖ (xₖ / sₖ)². With all sₖ = 1, a column in pascals hides one in cubic metres: simplices
are short along the first, and span the whole of the second. Whether a query is inside the
hull does not depend on s, nor does the interpolant of an affine function there.

``rescale=True`` takes the range of column k for sₖ, as SciPy's ``LinearNDInterpolator`` does.
``"auto"`` takes the power of two nearest to its spread, which outliers do not stretch and
which rounds no value.
"""

import numpy as np

from .._containers import Precision
from .._engine import Hull, Table
from .._typing import Array

# A column is narrow if the widest spread is more than this many times its own.
_NARROW = 10
# Narrow columns matter if they vary in this share of the rows, each in at least so many. Those
# of a table vary in most rows. The faint pixels at the border of an image vary in a few.
_SHARE_OF_ROWS, _FEWEST_ROWS = 0.2, 5
# A deviation below this share of its column's spread may be the rounding of float32.
_NOISE = 2.0**-20
# The inverse of a unit must be finite.
_LEAST_UNIT = 2.0**-1000


def choose_scale(table: Table, rescale: bool | str, precision: Precision) -> Array | None:
    """Give the unit of each column, or None if they stay as they are."""
    if rescale == "auto":
        return _automatic_scale(table, precision)
    if not rescale:
        return None
    ranges = table.box[1] - table.box[0]
    return np.where(ranges > 0, np.maximum(ranges, _LEAST_UNIT), 1)


def _automatic_scale(table: Table, precision: Precision) -> Array | None:
    sample, medians = table.sample(), table.columns.medians
    spreads = _spreads_without_sentinels(table, sample)
    # Rounding moves a constant by a few units in its last place, as in 0.1 + 0.2 against 0.3.
    # Half precision is so coarse that such steps can be real, so it is treated as single.
    varies = spreads > 4 * np.minimum(precision, 2.0**-23) * np.abs(medians)
    deviates = np.abs(sample - medians) > _NOISE * spreads
    is_active = deviates.sum(axis=0) >= min(_FEWEST_ROWS, len(sample) / 2)
    # A few sentinels in a blank column make no other column narrow.
    is_real = is_active | (table.columns.safe_spreads >= spreads)
    is_narrow = varies & (spreads < spreads.max(where=varies & is_real, initial=0) / _NARROW)
    if deviates[:, is_narrow & is_active].any(axis=1).mean() < _SHARE_OF_ROWS:
        return None
    # A constant is measured by its own size, so that its rounding stays negligible.
    units = np.where(varies, spreads, np.where(medians == 0, 1, np.abs(medians)))
    return np.exp2(np.round(np.log2(np.maximum(units, _LEAST_UNIT))))


def _spreads_without_sentinels(table: Table, sample: Array) -> Array:
    """Give the spreads, mending any that a common code such as −999 has stretched.

    Such a code is the least or the greatest value of its column. The *inner* values, between
    those two, are then narrow beside it. If few rows have one, or they differ only by noise,
    the column is a flag instead.
    """
    (least, greatest), (medians, spreads, _) = table.box, table.columns
    inner = np.where((least < sample) & (sample < greatest), sample, medians)
    inner_spreads = np.ptp(inner, axis=0) / 2
    are_common = np.mean(np.abs(inner - medians) > _NOISE * spreads, axis=0) >= _SHARE_OF_ROWS
    return np.where(are_common & (inner_spreads < spreads / _NARROW), inner_spreads, spreads)


class RescaledHull:
    """The hull of some sites, with each column in the unit that ``scale`` gives it.

    The engine applies powers of two itself, exactly and without a copy. Only if the units
    differ by more than those are the sites stretched by the rest, into a copy in float64.

    Attributes
    ----------
    raw : Hull
        The hull of the sites as they are.
    rescaled : Hull
        The same hull in the new metric. Its queries must go through `stretched`.
    """

    def __init__(self, table: Table, scale: Array | None) -> None:
        self.raw = self.rescaled = Hull(table)
        self._stretch: Array | None = None
        varies = table.box[1] > table.box[0]
        if scale is None or not varies.any():
            return
        mantissas, exponents = np.frexp(scale)  # scale = mantissa × 2^exponent
        # A constant column adds the same to every squared distance, so it counts for nothing.
        factors = np.ldexp(varies.astype(float), -exponents)
        if np.ptp(mantissas[varies]):
            self._stretch = 1 / mantissas
            table = Table(self.stretched(table.X))
        self.rescaled = Hull(table, factors=factors)

    def stretched(self, rows: Array) -> Array:
        """Give rows in the coordinates of the ``rescaled`` hull."""
        if self._stretch is None:
            return rows
        # Centred first, or the product would round in proportion to a large offset.
        return np.subtract(rows, self.raw.table.columns.medians, order="C") * self._stretch

    def is_merged_site(self, queries: Array) -> Array:
        """Mark the queries that equal a site which stretching has rounded onto another."""
        table = self.rescaled.table
        if len(table.distinct) == len(table):
            return np.zeros(len(queries), bool)
        has_copies = np.bincount(table.representatives)[table.representatives] > 1
        merged = self.raw.table[has_copies]
        both = Table(np.ascontiguousarray(np.vstack([merged, queries])))
        return both.representatives[len(merged) :] < len(merged)
