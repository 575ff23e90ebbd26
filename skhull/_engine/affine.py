"""Coordinates in which a hull is round and has an interior.

Where a ray meets a hull, and which rows are its vertices, no affine map changes. But a solve
resolves them only if the hull is not thin, and a flat hull is thin by its rounding alone. So:

1. Each column is measured from its median, in units of its membership tolerance.
2. Far rows are drawn in, so that they set neither the centre nor the axes.
3. A principal axis along which no row leaves that tolerance is dropped: the hull is flat.
4. The other axes are scaled to a root mean square of 1.

That resolves the typical rows. A ray that ends out among the far ones sees those as a needle,
and gets a second frame, in which they count in full.

The coordinates are a float64 copy of the distinct rows, with at most one column for each.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .certificate import Tolerance, lengths, misses
from .data.hull import Hull
from .data.table import Table
from .runtime.batching import chunks, memory_budget
from .runtime.vectors import Array
from .tolerances import (
    CERTIFIED_ZERO,
    DEFAULT_TOLERANCE,
    EPS,
    GROSS_DEVIATION,
    NARROWEST_WIDTH,
    SOLVE_ROUNDING,
)

_FAR = 2.0**6  # In spreads.


def affine_frame(hull: Hull, precision: Array | float) -> "AffineFrame":
    """Give the frame of a hull whose columns have these machine epsilons. It is kept."""
    return hull.cached(AffineFrame, np.full(hull.table.shape[1], precision).tobytes(), False)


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
        check_copy(len(raw.distinct), raw.table.shape[1])
        self.raw, self._precision = raw, precision
        self.tolerance = Tolerance(raw.table, DEFAULT_TOLERANCE, np.frombuffer(precision))
        self._medians, units = self.tolerance.medians, self.tolerance.units
        ranges = raw.table.box[1] - raw.table.box[0]
        widths = DEFAULT_TOLERANCE * units + self.tolerance.margins(self._medians)
        narrowest = (DEFAULT_TOLERANCE if heeds_far_rows else NARROWEST_WIDTH) * ranges
        self._is_constant = ranges == 0
        self._widths = np.where(ranges > 0, np.maximum(widths, narrowest), np.inf)

        edges = np.empty((len(raw.distinct), len(ranges)))
        for part in chunks(*edges.shape):
            edges[part] = (raw.table[raw.distinct[part]] - self._medians) / self._widths
        shares = np.ones(len(edges)) if heeds_far_rows else _shares(edges)
        self._centre = shares @ edges / shares.sum()
        edges -= self._centre
        self._axes, self._spreads = self._thick_axes(edges, shares)
        self.is_flat = np.count_nonzero(self._axes.any(axis=0)) < np.count_nonzero(ranges)
        if (ranges > GROSS_DEVIATION * units).any() and not (self.is_flat or heeds_far_rows):
            # Turning the axes would spread the rounding of a fill value to all columns.
            self._axes = np.eye(len(ranges))[:, ranges > 0]
            self._spreads = (units / self._widths)[ranges > 0]
        self.coordinates = edges @ (self._axes / self._spreads)
        self.hull = Hull(Table(self.coordinates))

        parts = chunks(*edges.shape) if self.is_flat else []
        self._thickness = max((self._slopes(edges[part]).max() for part in parts), default=0.0)
        steps = EPS * (np.abs(self._medians) + 4 * units) / self._widths
        moves = steps @ np.abs(self._axes / self._spreads)
        self.rounding = max(float(np.linalg.norm(moves)), 4 * CERTIFIED_ZERO)

    def attempts(self) -> Iterator["AffineFrame"]:
        """Give this frame and then, if it is asked for, the one that heeds far rows."""
        yield self
        if (np.ptp(self.raw.table.box, axis=0) > _FAR * self.tolerance.units).any():
            yield self.raw.cached(AffineFrame, self._precision, True)

    def coordinates_of(self, Q: Array) -> Array:
        """Give the coordinates of queries, or of their feet on the span."""
        return self._edges(Q) @ (self._axes / self._spreads)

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

    def _edges(self, Q: Array) -> Array:
        return (Q - self._medians) / self._widths - self._centre

    def _thick_axes(self, edges: Array, shares: Array) -> tuple[Array, Array]:
        """Give the principal axes (d, rank) that are not flat, and the spread along each."""
        n, d = edges.shape
        triangle: Any = np.empty((0, d))
        for part in chunks(n, d, limit=max(2**20, 4 * d * d)):
            rows = np.vstack([triangle, edges[part] * shares[part, None]])
            triangle = np.linalg.qr(rows, "r") if len(rows) > d else rows
        _, singular_values, axes = linalg.svd(triangle, full_matrices=False)
        extents = np.max(
            [np.abs(edges[part] @ axes.T * shares[part, None]).max(0) for part in chunks(n, d)],
            axis=0,
        )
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

    def _slopes(self, edges: Array) -> Array:
        heights, radii = self._heights(edges)
        return lengths(heights) / radii


def _shares(edges: Array) -> Array:
    """Give the factor that draws each row in to at most four times the median length."""
    sizes = np.sqrt(np.einsum("ij,ij->i", edges, edges))
    limit = 4 * np.median(sizes) or 1.0
    return limit / np.maximum(sizes, limit)


def check_copy(n: int, d: int) -> None:
    """Refuse to copy rows that may be in a file or on a cluster because of their size."""
    if (size := 8 * n * d) > 2 * memory_budget():
        raise ValueError(
            f"This needs a float64 copy of {n:,} rows of {d:,} columns in this process, "
            f"which takes {size / 2**20:,.0f} MiB: more than scikit-learn's working_memory. "
            "Raise that with sklearn.set_config, or use fewer rows or columns."
        )
