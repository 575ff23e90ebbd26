"""Coordinates in which a hull is round and has an interior.

Where a ray meets a hull, and which rows are its vertices, no affine map changes. But a solve
resolves them only if the hull is not thin, and a flat hull is thin by its rounding alone. So:

1. Each column is measured from a typical value, in units of its membership tolerance. If its
   rows have two scales, as flags among sentinels do, that of the smaller one is taken.
2. Far rows are drawn in, so that they set neither the centre nor the axes.
3. A principal axis along which no row leaves that tolerance is dropped: the hull is flat.
4. The other axes are scaled to a root mean square of 1.

That resolves the typical rows. A ray that ends out among the far ones sees those as a needle,
and gets a second frame, in which they count in full.

The coordinates are a float64 copy of the distinct rows, with at most one column for each.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..certificate import Tolerance, lengths, misses
from ..data.columns import Columns
from ..data.hull import Hull, power_of_two
from ..data.table import Table
from ..runtime.batching import chunks
from ..runtime.vectors import Array
from ..sparse.table import as_dense
from ..tolerances import (
    CERTIFIED_ZERO,
    DEFAULT_TOLERANCE,
    EPS,
    GROSS_DEVIATION,
    NARROWEST_WIDTH,
    SOLVE_ROUNDING,
)

_FAR, _VERY_FAR = 2.0**6, 2.0**24  # In spreads.


def affine_frame(hull: Hull, precision: Array | float) -> "AffineFrame":
    """Give the frame of a hull whose columns have these machine epsilons. It is kept."""
    return hull.cached(AffineFrame, np.full(hull.table.shape[1], precision).tobytes(), False)


def _resolved_columns(hull: Hull) -> Columns:
    """Describe each column by the smallest scale that its rows really have.

    A safe spread may be far below all of them, and a ray among the rows could not resolve it.
    """
    medians, spreads, safe_spreads = (each.copy() for each in hull.table.columns)
    if len(doubtful := np.flatnonzero(safe_spreads < spreads)):
        parts = chunks(len(hull.distinct), len(spreads))
        rows = np.vstack([as_dense(hull.table[hull.distinct[p]])[:, doubtful] for p in parts])
        for k, values in zip(doubtful, rows.T.astype(np.float64), strict=True):
            # Where most rows hold the sentinel, so does the median.
            for centre in (medians[k], values[np.abs(values).argmin()]):
                deviations = np.unique(np.abs(values - centre))
                deviations = np.maximum(deviations[deviations > 0], safe_spreads[k])
                is_step = deviations[1:] / GROSS_DEVIATION > deviations[:-1]
                if len(steps := deviations[:-1][is_step]) and steps[0] < spreads[k]:
                    medians[k], spreads[k] = centre, steps[0]
                    break
    return Columns(medians, spreads, spreads)


class AffineFrame:
    """The affine span of a hull's rows, with whitened coordinates.

    Attributes
    ----------
    raw : Hull
        The hull in the user's coordinates.
    coordinates : ndarray of shape (n_distinct, rank)
        Those of ``raw.distinct``. A single point gets one column of zeros.
    hull : Hull
        The hull of those.
    rounding : float
        About how far the rounding of a float64 row can move its coordinates, and no less
        than a solve resolves.
    """

    def __init__(self, raw: Hull, precision: bytes, heeds_far_rows: bool) -> None:
        raw.check_resolution()
        self.raw, self.precision = raw, np.frombuffer(precision)
        self._columns = raw.cached(_resolved_columns)
        self.tolerance = self.tolerance_for(self.precision)
        self._medians, units = self.tolerance.medians, self.tolerance.units
        ranges = raw.table.box[1] - raw.table.box[0]
        widths = DEFAULT_TOLERANCE * units + self.tolerance.margins(self._medians)
        narrowest = (DEFAULT_TOLERANCE if heeds_far_rows else NARROWEST_WIDTH) * ranges
        self._is_constant = ranges == 0
        self._widths = np.where(ranges > 0, np.maximum(widths, narrowest), np.inf)

        self._centre = np.zeros(len(ranges))  # Until it is known.
        shares = np.ones(len(raw.distinct)) if heeds_far_rows else self._shares()
        self._centre = (
            sum(shares[part] @ edges for part, edges in self._edges_of_rows()) / shares.sum()
        )
        self._axes, self._spreads = self._thick_axes(shares)
        self.is_flat = np.count_nonzero(self._axes.any(axis=0)) < np.count_nonzero(ranges)
        if (ranges > GROSS_DEVIATION * units).any() and not (self.is_flat or heeds_far_rows):
            # Turning the axes would spread the rounding of a sentinel to all columns.
            self._axes = np.eye(len(ranges))[:, ranges > 0]
            self._spreads = (units / self._widths)[ranges > 0]

        self.coordinates, self._thickness = np.empty((len(shares), len(self._spreads))), 0.0
        for part, edges in self._edges_of_rows():
            self.coordinates[part] = edges @ (self._axes / self._spreads)
            if self.is_flat:
                heights, radii = self._heights(edges)
                self._thickness = max(self._thickness, (lengths(heights) / radii).max())
        self.hull = Hull(Table(self.coordinates))
        moves = np.abs(self._moves(EPS, units)).sum(axis=0)
        self.rounding = max(float(np.linalg.norm(moves)), 4 * CERTIFIED_ZERO)

    def tolerance_for(self, precision: Array) -> Tolerance:
        """Give that of membership, but in the spreads by which the frame resolves a column."""
        return Tolerance(self.raw.table, DEFAULT_TOLERANCE, precision, self._columns)

    def moves(self, precision: Array) -> Array:
        """Give how the input's rounding in each column can move a typical row; (d, rank)."""
        safe_units = power_of_two(self.raw.table.columns.safe_spreads)
        return self._moves(precision, np.minimum(self.tolerance.units, safe_units))

    def attempts(self) -> Iterator["AffineFrame"]:
        """Give this frame and then, if it is asked for, the one that heeds far rows."""
        yield self
        if (np.ptp(self.raw.table.box, axis=0) > _FAR * self.tolerance.units).any():
            yield self.raw.cached(AffineFrame, self.precision.tobytes(), True)

    def is_lost(self, coordinates: Array) -> bool:
        """Tell whether a point is so far out on a needle that its rounding nears the width.

        Rows that are all sentinels make one. A needle along a column does no harm, as the
        other columns keep their digits, and in the frame that heeds far rows it is none.
        """
        if np.abs(coordinates).max() < _VERY_FAR:
            return False
        spreads = list(self.attempts())[-1]._spreads
        return len(spreads) < len(self._spreads) or spreads.max() > _VERY_FAR * spreads.min()

    def rows(self, indices: Array) -> Array:
        """Give some rows of the table, in the user's columns, as an array."""
        return as_dense(self.raw.table[indices])

    def coordinates_of(self, Q: Array) -> Array:
        """Give the coordinates of queries, or of their feet on the span."""
        return self._edges(Q) @ (self._axes / self._spreads)

    @cached_property
    def mean(self) -> tuple[Array, Array]:
        """The mean of all rows, as `locate` gives it."""
        n = len(self.raw.table)
        return self.locate(sparse.csr_array(np.full((1, n), 1 / n)))

    def locate(self, weights: sparse.csr_array) -> tuple[Array, Array]:
        """Give the points of weights on the table, in the user's columns and in coordinates."""
        return self.mixtures(weights), self.on_coordinates(weights) @ self.coordinates

    def mixtures(self, weights: sparse.csr_array) -> Array:
        """Give ``weights @ X``, summed about the medians so that an offset costs no digits."""
        rows, d = np.unique(weights.indices), len(self._medians)
        used, total = weights[:, rows].tocsc(), np.zeros((weights.shape[0], d))
        for part in chunks(len(rows), d):
            total += used[:, part] @ (self.rows(rows[part]) - self._medians)
        return self._medians + total

    def on_coordinates(self, weights: sparse.csr_array) -> sparse.csr_array:
        """Turn weights on the rows of the table into weights on the ``coordinates``."""
        rows = np.searchsorted(self.raw.distinct, self.raw.representatives[weights.indices])
        shape = weights.shape[0], len(self.coordinates)
        return sparse.csr_array((weights.data, rows, weights.indptr), shape)

    def on_table(
        self, weights: sparse.csr_array, rows: Array | None = None
    ) -> sparse.csr_array:
        """Do the reverse, for weights on all of the ``coordinates`` or on some ``rows``."""
        indices = self.raw.distinct[weights.indices if rows is None else rows[weights.indices]]
        shape = weights.shape[0], len(self.raw.table)
        return sparse.csr_array((weights.data, indices, weights.indptr), shape)

    def is_off(self, Q: Array, tolerance: Tolerance) -> Array:
        """Mark the queries that are off the span by more than any rounding explains."""
        is_off = np.asarray(tolerance.is_out_of_range(Q)[:, self._is_constant].any(axis=1))
        if not self.is_flat:
            return is_off
        heights, radii = self._heights(self._edges(Q))
        sizes = lengths(heights)
        normals = heights / np.where(sizes > 0, sizes, 1)[:, None] / self._widths
        return is_off | (sizes > tolerance.reach(Q, normals) + self._thickness * radii)

    def rebuilds(
        self,
        points: Array,
        weights: sparse.csr_array,
        tolerance: Tolerance | None = None,
        *,
        travel: Array | float = 0.0,
        gain: Array | float = 1.0,
    ) -> Array:
        """Tell whether weights on the table give points, in the user's columns.

        They may miss as in a membership test, times the ``gain`` (m, 1), and by the rounding
        of their own terms and of the ``travel`` (m, d) that led to the points.
        """
        errors, moments = misses(self.raw, points, weights)
        errors = np.maximum(errors - SOLVE_ROUNDING * (moments + np.abs(travel)), 0)
        return (tolerance or self.tolerance).covers(points, errors / gain, outer=True)

    def _moves(self, precision: Array | float, units: Array) -> Array:
        steps = precision * (np.abs(self._medians) + 4 * units) / self._widths
        return steps[:, None] * (self._axes / self._spreads)

    def _edges(self, Q: Array) -> Array:
        return (Q - self._medians) / self._widths - self._centre

    def _edges_of_rows(self) -> Iterator[tuple[slice, Array]]:
        """Give the edges of the distinct rows in chunks, with their places."""
        distinct, d = self.raw.distinct, len(self._widths)
        # A QR factorisation redoes d rows for each chunk, so those should be the lesser part.
        for part in chunks(len(distinct), d, limit=max(2**17, 4 * d * d)):
            yield part, self._edges(self.rows(distinct[part]))

    def _shares(self) -> Array:
        """Give the factor that draws each row in to at most four times the median length."""
        sizes = np.concatenate(
            [np.linalg.norm(edges, axis=1) for _, edges in self._edges_of_rows()]
        )
        # Most rows may be far, and then the median is too.
        far = _FAR * np.linalg.norm(self.tolerance.units / self._widths)
        limit = min(4 * np.median(sizes), far) or 1.0
        return limit / np.maximum(sizes, limit)

    def _thick_axes(self, shares: Array) -> tuple[Array, Array]:
        """Give the principal axes (d, rank) that are not flat, and the spread along each."""
        n, d = len(shares), len(self._widths)
        triangle: Any = np.empty((0, d))
        for part, edges in self._edges_of_rows():
            rows = np.vstack([triangle, edges * shares[part, None]])
            triangle = np.linalg.qr(rows, "r") if len(rows) > d else rows
        _, singular_values, axes = linalg.svd(triangle, full_matrices=False)
        extents = np.zeros(len(axes))
        for part, edges in self._edges_of_rows():
            extents = np.maximum(extents, np.abs(edges @ axes.T * shares[part, None]).max(0))
        # Two rows are on opposite sides, so each may use only half of the tolerance.
        is_thick = extents > self.tolerance.reach(self._medians[None], axes / self._widths) / 2
        is_thick &= singular_values > 4 * EPS * singular_values[0]
        if not is_thick.any():
            return np.zeros((d, 1)), np.ones(1)
        return axes[is_thick].T, singular_values[is_thick] / np.sqrt(n)

    def _heights(self, edges: Array) -> tuple[Array, Array]:
        """Give what the span leaves of edges, and the lever by which its tilt adds to that."""
        along = edges @ self._axes
        return edges - along @ self._axes.T, 1 + lengths(along / self._spreads)
