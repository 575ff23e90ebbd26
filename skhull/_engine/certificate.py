"""The evidence for every answer that leaves the engine, whichever solver and pricer found it.

**The upper bound** is the objective of the weights, computed afresh from them and the rows.

**The lower bound** is weak duality. Take any dual iterate with direction v and curvature λ,
let t be the edge from its origin to the query, and let no row violate it by more than V.

- For λ = 0, every point x of the hull has v · (q - x) ≥ v · t - V, so the distance is at
  least (v · t - V) / |v|.
- For λ > 0, let u = v - λ t. A residual r has (1 - λ) |r|² ≥ 2 u · r - |u|² / (1 - λ). Put
  that in the objective, which is then at least 2 u · t - |u|² / (1 - λ) + λ |t|² - 2 V.

Neither asks how v was found. A distance has *converged* when the two bounds meet.

**Membership** has a `Tolerance`: an *inner set* of errors in the query that are forgiven, and
a slightly larger *outer set*. A query is outside if a hyperplane separates the rows from all of
its inner set, and inside if weights miss it by an error in the outer set. A distance is no
evidence for either. See ``docs/numerics.rst``.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .active_set.points import (
    Points,
    Ruler,
    drop_negligible_rows,
    measure,
    new_ruler,
    point_of,
    used_places,
)
from .data.hull import Hull, power_of_two
from .data.rows import Rows
from .data.table import BaseTable
from .pricing.duals import Duals
from .pricing.protocol import Pricer, WorkingSets
from .problem import Problem, Solution, weight_matrix
from .runtime.batching import chunks
from .runtime.jit import kernel, routine, vectorised
from .runtime.vectors import Array, Record, copy, dot, norm
from .tolerances import (
    ABSOLUTE_GAP,
    CERTIFIED_ZERO,
    EPS,
    OUTER_ROUNDING,
    OUTER_TOLERANCE,
    RELATIVE_GAP,
    SHORTEST_LENGTH,
    SOLVE_ROUNDING,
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
    spread: float
    accuracy: Accuracy
    max_steps: int


_MEASURES = np.dtype(
    [("distance", np.float64), ("radius", np.float64), ("converged", np.bool_)], align=True
)


def certify(pricer: Pricer, problem: Problem, claims: Claims) -> Solution:
    """Measure a solver's weights, and judge them against its lower bounds."""
    hull, points = pricer.hull, claims.points
    (m, d), lower_bounds = points.queries.shape, np.array(claims.lower_bounds)
    measures, ruler = np.empty(m, _MEASURES), new_ruler(points.supports.shape[1], d)
    standard = _Standard(
        float(problem.locality), hull.spread, claims.accuracy, claims.max_steps
    )
    _judge(pricer.rows, points, standard, lower_bounds, measures, ruler, np.empty(d))

    above_threshold = np.zeros(m, bool)
    if problem.thresholds is not None:
        above_threshold = lower_bounds > problem.thresholds / hull.unit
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
) -> None:
    locality, spread = standard.locality, standard.spread
    for i in range(len(measures)):
        point = point_of(points, i)
        if point.state.is_rough:  # It has cleared its threshold, and claims no distance.
            measures[i].distance = measures[i].radius = np.inf
            measures[i].converged = False
            continue
        extent, moment = measure(point, rows, ruler, residual)
        while drop_negligible_rows(point, ruler):
            extent, moment = measure(point, rows, ruler, residual)
        distance = np.sqrt((1 - locality) * dot(residual, residual) + locality * moment)

        if not locality:
            if is_rounding(distance, lower_bounds[i], extent, spread):
                distance = 0.0
                point.residual[:] = 0.0
            elif point.state.is_inside:  # The weights do not bear that out.
                copy(point.residual, residual)

        # A lower bound that is too high by more than rounding is no convergence either.
        gap = abs(distance - lower_bounds[i])
        size, (relative, absolute) = _size(point.state, ruler, standard), standard.accuracy
        allowed = allowed_gap(distance, size, len(residual), locality)
        measures[i].converged = gap <= max(relative * distance, absolute) + allowed
        measures[i].distance, measures[i].radius = distance, np.sqrt(moment)
        lower_bounds[i] = min(lower_bounds[i], distance)


@routine
def _size(state: Record, ruler: Ruler, standard: _Standard) -> float:
    """Give the length to which the gap of a point that has just been measured is relative."""
    longest = 1.0
    for k in range(state.size - 1):
        longest = max(longest, ruler.lengths[k])
    # A far row's rounding may keep a finished solve from proving more. It is no excuse for
    # one that was cut short.
    size = standard.spread if state.steps >= standard.max_steps else longest
    return max(size, norm(ruler.target)) if standard.locality else size


@routine
def is_rounding(distance: float, bound: float, extent: float, spread: float) -> bool:
    """Tell whether a measured distance counts as 0, given its lower bound."""
    is_short = distance <= max(CERTIFIED_ZERO * max(extent, spread), SHORTEST_LENGTH)
    return is_short and bound <= distance / 2


@routine
def allowed_gap(distance: float, size: float, d: int, locality: float) -> float:
    """Give how far apart the bounds may be at working precision, among edges of this size."""
    error = float64_error(d)
    if locality:  # Then it is the squares that agree so closely.
        size *= size / max(distance, EPS * size)
    return (ABSOLUTE_GAP + 4 * error) * size + (RELATIVE_GAP + 2 * error) * distance


class Tolerance:
    """The errors in a query that a membership test forgives, in the user's units.

    The inner set is the sum of an ellipsoid, with half-axes of ``tol`` spreads, and a box, the
    *input-rounding margin*. ``precision`` (d,) is the machine epsilon of each column.
    """

    def __init__(self, table: BaseTable, tol: float, precision: Array) -> None:
        self.table, self.tol = table, tol
        self.medians, spreads = table.columns
        # The spreads, rounded up to powers of two.
        self.units = np.where(spreads > 0, power_of_two(spreads), 0)
        # Mixing rows in their own dtype rounds more than storing them. Half precision is summed
        # in float32. Then comes the float64 dot product with which a user checks a proof.
        self._shares = np.where(precision >= _FLOAT16_EPS, 1, 2) * precision
        self._shares += float64_error(len(precision)) / 2
        # Below its normal range, float16 has a fixed spacing.
        spacing = np.where(precision == _FLOAT16_EPS, _FLOAT16_SPACING, 0)
        self._floors = self._shares * (np.abs(self.medians) + 4 * spreads) + spacing

    def margins(self, Q: Array) -> Array:
        """Give the half-widths of each query's box."""
        return self._shares * np.abs(Q, dtype=np.float64) + self._floors

    def is_out_of_range(self, Q: Array) -> Array:
        """Mark the values that are beyond the rows' range by more than is forgiven."""
        box = self.table.box
        allowed = self.tol * self.units + self.margins(box)
        return (box[0] - allowed[0] > Q) | (box[1] + allowed[1] < Q)

    def outer_margins(self, Q: Array) -> Array:
        """Give those of the outer box, which also has room for the rounding of a solve."""
        deviations = np.abs(Q - self.medians) + 4 * self.units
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
    for part in chunks(m, d * int(sizes.max(initial=1))):
        starts = weights.indptr[part.start : part.stop + 1]
        entries = slice(starts[0], starts[-1])
        queries = np.repeat(Q[part], sizes[part], axis=0)
        edges = np.subtract(hull.table[weights.indices[entries]], queries, dtype=np.float64)
        mixer = (weights.data[entries], np.arange(len(edges)), starts - starts[0])
        mixer = sparse.csr_array(mixer, (len(starts) - 1, len(edges)))
        sums[part], moments[part] = mixer @ edges, mixer @ np.abs(edges)
    return np.abs(sums) + (sizes[:, None] + 2) * EPS / 2 * moments, moments


def lengths(vectors: Array) -> Array:
    """Give the length of each row, whatever its magnitude."""
    peaks = power_of_two(np.abs(vectors).max(axis=1, initial=0))
    return peaks * np.linalg.norm(vectors / peaks[:, None], axis=1)
