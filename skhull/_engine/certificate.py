"""The evidence for every answer that leaves the engine, whichever solver and pricer found it.

**The upper bound** is the objective of the weights, computed afresh from them and the rows.

**The lower bound** is weak duality. Take any dual iterate with direction v and curvature λ,
let t be the edge from its origin to the query, and let no row violate it by more than V.

- For λ = 0, every point x of the hull has v · (q - x) ≥ v · t - V, so the distance is at
  least (v · t - V) / |v|.
- For λ > 0, let u = v - λ t. A residual r has (1 - λ) |r|² ≥ 2 u · r - |u|² / (1 - λ). Put
  that in the objective, which is then at least 2 u · t - |u|² / (1 - λ) + λ |t|² - 2 V.

Neither asks how v was found. Every route then applies the same three rules, which live here:
`has_converged`, `column_rounding` for what counts as 0, and `alternative_window`. In none can a
wide column lend its tolerance to a narrow one.

**Membership** has a `Tolerance`: an *inner set* of errors in the query that are forgiven, and
a slightly larger *outer set*. A query is outside if a hyperplane separates the rows from all of
its inner set, and inside if weights miss it by an error in the outer set. A distance is no
evidence for either. See ``docs/numerics.rst``.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from scipy import sparse

from .active_set.points import (
    Point,
    Points,
    Ruler,
    drop_negligible_rows,
    measure,
    new_ruler,
    point_of,
    used_places,
)
from .data.columns import Columns
from .data.hull import Hull, power_of_two
from .data.rows import Rows, read_edge
from .data.table import BaseTable
from .pricing.duals import Duals
from .pricing.protocol import Pricer, WorkingSets
from .problem import Problem, Solution, weight_matrix
from .runtime.batching import chunks
from .runtime.jit import kernel, routine, vectorised
from .runtime.vectors import Array, Record, copy, dot, norm
from .sparse.table import SparseTable, mixed_edges
from .tolerances import (
    ABSOLUTE_GAP,
    ABSOLUTE_TIE,
    ALTERNATIVE_DISTANCE,
    CERTIFIED_ZERO,
    EPS,
    NARROWEST_WIDTH,
    OUTER_ROUNDING,
    OUTER_TOLERANCE,
    RELATIVE_GAP,
    RELATIVE_TIE,
    SOLVE_ROUNDING,
    VALUE_ROUNDING,
    WIDEST_RATIO,
    ZERO,
    float64_error,
)

_FLOAT16_EPS, _FLOAT16_SPACING = 2.0**-10, 2.0**-24


@vectorised
def dual_value(direction: Array, target: Array, locality: float) -> tuple[float, float]:
    """Give the part of the lower bound that no row enters, and a bound on its rounding."""
    gain = loss = size = 0.0
    if locality:
        for k in range(len(direction)):
            u, t = direction[k] - locality * target[k], target[k]
            gain, loss = gain + (2 * u + locality * t) * t, loss + u * u
            size += (2 * abs(u) + locality * abs(t)) * abs(t)
        loss /= 1 - locality
    else:
        for k in range(len(direction)):
            gain, size = gain + direction[k] * target[k], size + abs(direction[k] * target[k])
    return gain - loss, float64_error(len(direction)) * (size + loss)


@routine
def lower_bound(terms: Record, value: float, violation_bound: float) -> float:
    """Bound the distance from below, given a `dual_value` less its rounding."""
    return dual_bound(value, violation_bound, terms.length, terms.curvature)


@routine
def dual_bound(value: float, violation_bound: float, length: float, curvature: float) -> float:
    """Give the `lower_bound` of a dual iterate with this |v| and λ."""
    if curvature:
        return np.sqrt(max(value - 2 * violation_bound, 0.0))
    return max(value - violation_bound, 0.0) / length


def plane_bounds(points: Points, duals: Duals, sets: WorkingSets, scale: Array) -> Array:
    """Give the lower bounds of a certified pass along the points' residuals."""
    bounds = np.empty(len(sets.headers))
    targets = (points.queries - duals.origins) * scale
    _write_plane_bounds(points.residuals, targets, duals.terms, sets.headers, bounds)
    return bounds


@kernel
def _write_plane_bounds(
    residuals: Array, targets: Array, terms: Array, headers: Array, bounds: Array
) -> None:
    for position in range(len(headers)):
        i, violation_bound = headers[position].query, headers[position].violation_bound
        value, rounding = dual_value(residuals[i], targets[i], 0.0)
        bounds[position] = lower_bound(terms[i], value - rounding, violation_bound)


class Accuracy(NamedTuple):
    """Bounds have met if they are within either of these, besides working precision."""

    relative: float
    absolute: float = 0.0  # In the hull's unit.


@register_jitable
def has_converged(
    distance: float,
    bound: float,
    accuracy: Accuracy,
    locality: float,
    d: int,
    size: float,
    own_size: float,
) -> bool:
    """Tell whether a distance and its lower bound meet, given d columns.

    The gap may hold the rounding of edges of this ``size``, but not if those are long only in
    other columns than the residual's. ``own_size`` is its `size_along`, or anything less.
    """
    error = float64_error(d)
    # A lower bound that is too high by more than rounding is no convergence either.
    excess = abs(distance - bound) - (RELATIVE_GAP + 2 * error) * distance
    excess -= max(accuracy.relative * distance, accuracy.absolute)
    if excess <= 0:
        return True
    if locality:  # Then it is the squares that agree so closely.
        size = min(size, np.sqrt(WIDEST_RATIO) * (distance + own_size))
        return excess * max(distance, EPS * size) <= (ABSOLUTE_GAP + 4 * error) * size**2
    # Without a hyperplane, the query may be inside. Only a miss of next to nothing will do.
    size = min(size, (WIDEST_RATIO if bound > 0 else 1.0) * (distance + own_size))
    return excess <= (ABSOLUTE_GAP + 4 * error) * size


@register_jitable
def may_be_zero(distance: float, bound: float) -> bool:
    """Tell whether a bound proves so little of a distance that it could all be rounding."""
    return bound <= distance / 2


def proves_distance(
    distance: float,
    bound: float,
    accuracy: Accuracy,
    locality: float,
    size: float,
    normal: Array,
    sizes: Array,
) -> bool:
    """Tell, outside a kernel, whether a distance above 0 has converged along a unit normal."""
    if may_be_zero(distance, bound):
        return False
    own_size = float(np.abs(normal) @ sizes)
    return bool(has_converged(distance, bound, accuracy, locality, len(sizes), size, own_size))


@vectorised
def size_along(residual: Array, sizes: Array, locality: float) -> float:
    """Weight the columns' sizes by a residual's direction. With a penalty, all count."""
    if locality:
        return norm(sizes)
    total = 0.0
    for k in range(len(residual)):
        total += abs(residual[k]) * sizes[k]
    return total / norm(residual) if total else 0.0


@register_jitable
def column_rounding(size: Any, value: Any) -> Any:
    """Give the miss that counts as 0 in a column, or in each, where a query has this value.

    A column's *size* is its safe spread, plus the weighted sizes of the support's edges in it.
    Where that is within the rounding of the value, the column is a constant, and gets this.
    """
    of_value = VALUE_ROUNDING * abs(value)
    return CERTIFIED_ZERO * size + of_value * (size <= of_value)


@register_jitable
def alternative_window(length: float, extent: float, radius: float) -> float:
    """Give how much less than the support a row can violate, and still lie on its hyperplane.

    Such a row may belong to an *alternative optimum*: other weights for the same point.
    ``length`` is |v|, and ``radius`` bounds the rows' edges where those exceed the unit.
    """
    # The normal of a short residual is uncertain by the angle ZERO extent / |v|.
    return (ALTERNATIVE_DISTANCE * length + ZERO * extent) * max(radius, 1.0)


def with_ties(hull: Hull, distances: Array) -> Array:
    """Give the largest distances to parts of a hull that tie with these, on any path.

    The window is that of the hull's spread only if `has_converged` could allow as much.
    """
    spreads, widest = hull.safe_spreads * hull.unit, hull.spread * hull.unit
    narrowest = spreads.min(where=spreads > 0, initial=widest)
    sizes = np.minimum(narrowest + WIDEST_RATIO * np.minimum(distances, widest), widest)
    return distances * (1 + RELATIVE_TIE) + ABSOLUTE_TIE * sizes


class Claims(NamedTuple):
    """What a solver hands in for m queries. Lengths are in the hull's unit."""

    points: Points
    lower_bounds: Array  # From `lower_bound`.
    is_unfinished: Array  # Something was asked for that the bounds do not show, and it failed.
    accuracy: Accuracy
    max_steps: int


class _Standard(NamedTuple):
    """What claims are judged by."""

    locality: float
    accuracy: Accuracy
    safe_spreads: Array  # (d,)
    thresholds: Array  # (m,)


_MEASURES = np.dtype(
    [("distance", np.float64), ("radius", np.float64), ("converged", np.bool_)], align=True
)


def certify(pricer: Pricer, problem: Problem, claims: Claims) -> Solution:
    """Measure a solver's weights, and judge them against its lower bounds."""
    hull, points = pricer.hull, claims.points
    (m, d), lower_bounds = points.queries.shape, np.array(claims.lower_bounds)
    measures, ruler = np.empty(m, _MEASURES), new_ruler(points.supports.shape[1], d)
    thresholds = np.inf if problem.thresholds is None else problem.thresholds
    thresholds = np.full(m, thresholds / hull.unit)
    standard = _Standard(
        float(problem.locality), claims.accuracy, hull.safe_spreads, thresholds
    )
    _judge(pricer.rows, points, standard, lower_bounds, measures, ruler, *np.empty((2, d)))

    above_threshold = lower_bounds > thresholds
    used = used_places(points)
    support = pricer.row_numbers(points.supports[used])
    return Solution(
        distances=measures["distance"] * hull.unit,
        lower_bounds=lower_bounds * hull.unit,
        converged=above_threshold | (measures["converged"] & ~claims.is_unfinished),
        above_threshold=above_threshold,
        out_of_steps=points.states["steps"] >= claims.max_steps,
        weights=weight_matrix(
            points.states["size"], support, points.weights[used], len(hull.table)
        ),
        radii=measures["radius"] * hull.unit,
        residuals=points.residuals * hull.unit if problem.with_residuals else None,
    )


def certify_only_row(hull: Hull, queries: Array, problem: Problem) -> Solution:
    """Give the solution on a table whose rows are all equal, and so have no unit."""
    residuals = (queries - hull.table.box[0]) * hull.factors
    distances, rows = lengths(residuals), np.repeat(hull.distinct, len(queries))
    lower_bounds = distances * (1 - float64_error(len(hull.factors)))
    thresholds = np.inf if problem.thresholds is None else problem.thresholds
    return replace(
        Solution.at_rows(rows, hull.table.shape, with_residuals=False),
        distances=distances,
        lower_bounds=lower_bounds,
        above_threshold=lower_bounds > thresholds,
        radii=distances,
        residuals=residuals if problem.with_residuals else None,
    )


@kernel
def _judge(
    rows: Rows,
    points: Points,
    standard: _Standard,
    lower_bounds: Array,
    measures: Array,
    ruler: Ruler,
    residual: Array,
    sizes: Array,
) -> None:
    locality, accuracy, d = standard.locality, standard.accuracy, len(residual)
    for i in range(len(measures)):
        point, bound = point_of(points, i), lower_bounds[i]
        if point.state.is_rough:  # It has cleared its threshold, and claims no distance.
            measures[i].distance = measures[i].radius = np.inf
            measures[i].converged = False
            continue
        moment = measure(point, rows, ruler, residual)[1]
        while drop_negligible_rows(point, rows, ruler, residual, standard.safe_spreads):
            moment = measure(point, rows, ruler, residual)[1]
        distance = np.sqrt((1 - locality) * dot(residual, residual) + locality * moment)
        size = max(norm(ruler.target), 1.0) if locality else 1.0
        for k in range(point.state.size - 1):
            size = max(size, ruler.lengths[k])

        # Most answers need no look at single columns.
        converged = has_converged(distance, bound, accuracy, locality, d, size, 0.0)
        if not (converged and bound > 0) and bound <= standard.thresholds[i]:
            _write_sizes(point, rows, ruler, standard.safe_spreads, sizes)
            if not locality:
                distance = _without_rounding(point, rows, bound, sizes, residual)
            own_size = size_along(point.residual if bound else residual, sizes, locality)
            converged = has_converged(distance, bound, accuracy, locality, d, size, own_size)
        measures[i].distance, measures[i].radius = distance, np.sqrt(moment)
        measures[i].converged, lower_bounds[i] = converged, min(bound, distance)


@routine
def _write_sizes(point: Point, rows: Rows, ruler: Ruler, spreads: Array, sizes: Array) -> None:
    """After `measure`, write the size of each column, as `column_rounding` takes it."""
    for k in range(len(sizes)):
        sizes[k] = spreads[k] + abs(ruler.target[k])
    for i in range(point.state.size - 1):
        read_edge(rows, point.support[i], ruler.origin, ruler.edge)
        for k in range(len(sizes)):
            sizes[k] += point.weights[i] * abs(ruler.edge[k])


@routine
def _without_rounding(
    point: Point, rows: Rows, bound: float, sizes: Array, residual: Array
) -> float:
    """Clear a measured residual of each column's own rounding, and give its length.

    The lower bound proves a residual: that far along the normal, which for a bound of 0 is
    none. Where the measured one differs from that by rounding, the proved one stands. So a
    wide column's rounding hides no miss in a narrow one, and is not taken for a distance.
    """
    gain = bound / norm(point.residual) if bound else 0.0
    for k in range(len(residual)):
        proved, value = gain * point.residual[k], point.query[k] * rows.scale[k]
        if abs(residual[k] - proved) <= column_rounding(sizes[k], value):
            residual[k] = proved
    distance = norm(residual)
    if not bound and (point.state.is_inside or not distance):
        copy(point.residual, residual)
    return distance


class Tolerance:
    """The errors in a query that a membership test forgives, in the user's units.

    The inner set is the sum of an ellipsoid, with half-axes of ``tol`` spreads, and a box, the
    *input-rounding margin*. ``precision`` (d,) is the machine epsilon of each column. The
    spreads are the safe ones of the table, unless other ``columns`` are given.
    """

    def __init__(
        self, table: BaseTable, tol: float, precision: Array, columns: Columns | None = None
    ) -> None:
        self.medians, spreads, safe_spreads = columns or table.columns
        self.table, self.tol = table, tol
        narrowest = NARROWEST_WIDTH * (table.box[1] - table.box[0])
        spreads = np.clip(narrowest, safe_spreads, spreads)
        # The spreads, rounded up to powers of two.
        self.units = np.where(spreads > 0, power_of_two(spreads), 0)
        # Mixing rows in their own dtype rounds more than storing them. Half precision is summed
        # in float32. Then comes the float64 dot product with which a user checks a proof.
        self._shares = np.where(precision >= _FLOAT16_EPS, 1, 2) * precision
        self._shares += float64_error(len(precision)) / 2
        # Below its normal range, float16 has a fixed spacing.
        spacing = np.where(precision == _FLOAT16_EPS, _FLOAT16_SPACING, 0)
        self._floors = self._shares * 4 * spreads + spacing

    def margins(self, Q: Array) -> Array:
        """Give the half-widths of each query's box."""
        # The query's size counts again for the rows around it. The median may be a sentinel.
        return 2 * self._shares * np.abs(Q, dtype=np.float64) + self._floors

    def is_out_of_range(self, Q: Array) -> Array:
        """Mark the values that are beyond the rows' range by more than is forgiven."""
        box = self.table.box
        allowed = self.tol * self.units + self.margins(box)
        return (box[0] - allowed[0] > Q) | (box[1] + allowed[1] < Q)

    def outer_margins(self, Q: Array) -> Array:
        """Give those of the outer box, which also has room for the rounding of a solve."""
        deviations = np.minimum(np.abs(Q - self.medians), np.abs(Q)) + 4 * self.units
        return OUTER_ROUNDING * self.margins(Q) + SOLVE_ROUNDING * deviations

    def outer_radii(self, Q: Array, factors: Array) -> Array:
        """Give the radius of a ball around each outer set, with columns times ``factors``."""
        box = self.outer_margins(Q) * factors
        ellipsoid = OUTER_TOLERANCE * self.tol * (self.units * factors).max()
        return ellipsoid + np.sqrt(np.einsum("ij,ij->i", box, box))

    def reach(self, Q: Array, normals: Array) -> Array:
        """Give how far each inner set reaches along a normal."""
        ellipsoid = self.tol * lengths(normals * self.units)
        return ellipsoid + np.einsum("ij,ij->i", np.abs(normals), self.margins(Q))

    def covers(self, Q: Array, misses: Array, *, outer: bool) -> Array:
        """Tell whether each error is in its query's inner set, or in its outer one."""
        excess = np.maximum(misses - (self.outer_margins(Q) if outer else self.margins(Q)), 0)
        # A constant column is judged by the range of the rows alone.
        excess = np.divide(excess, self.units, out=np.zeros_like(excess), where=self.units > 0)
        return lengths(excess) <= self.tol * (OUTER_TOLERANCE if outer else 1)


def misses(hull: Hull, Q: Array, weights: sparse.csr_array) -> tuple[Array, Array]:
    """Bound |Σ αᵢ (xᵢ - q)| in each column, rounding included. Give Σ αᵢ |xᵢ - q| too."""
    (m, d), sizes = Q.shape, np.diff(weights.indptr)
    sums, moments = np.empty((2, m, d))
    if isinstance(hull.table, SparseTable):
        for i, (start, stop) in enumerate(pairwise(weights.indptr)):
            rows = hull.table[weights.indices[start:stop]]
            sums[i], moments[i] = mixed_edges(rows, weights.data[start:stop], Q[i])
        return np.abs(sums) + 2 * (sizes[:, None] + 2) * EPS * moments, moments
    for part in chunks(m, d * int(sizes.max(initial=1))):
        starts = weights.indptr[part.start : part.stop + 1]
        entries = slice(starts[0], starts[-1])
        rows, queries = hull.table[weights.indices[entries]], Q[part].astype(np.float64)
        edges = rows - queries[np.repeat(np.arange(len(starts) - 1), sizes[part])]
        mixer = (weights.data[entries], np.arange(edges.shape[0]), starts - starts[0])
        mixer = sparse.csr_array(mixer, (len(starts) - 1, edges.shape[0]))
        sums[part], moments[part] = mixer @ edges, mixer @ abs(edges)
    return np.abs(sums) + (sizes[:, None] + 2) * EPS / 2 * moments, moments


def lengths(vectors: Array) -> Array:
    """Give the length of each row, whatever its magnitude."""
    peaks = power_of_two(np.abs(vectors).max(axis=1, initial=0))
    return peaks * np.linalg.norm(vectors / peaks[:, None], axis=1)
