"""The primal iterate of each query: a point of the hull, as convex weights on a few rows."""

from typing import NamedTuple

import numpy as np

from ..data.rows import Rows, read_edge, read_row, write_edge
from ..runtime.jit import inlined, routine
from ..runtime.vectors import Array, Record, add, copy, dot, largest, norm, prefetch_row
from ..tolerances import NEGLIGIBLE_MOVE, SHORTEST_LENGTH, ZERO

STATE = np.dtype(
    [
        ("size", np.intp),  # The number of rows in the support.
        ("steps", np.intp),
        ("distance", np.float64),  # The root of the objective.
        ("dual_value", np.float64),  # What the dual iterate proves if no row violates it.
        # The residual is carried from step to step, and with it the rounding of every face
        # since it was last computed from the weights. This is the largest extent of those.
        ("extent", np.float64),
        ("is_inside", np.bool_),  # The residual is no longer than that rounding.
        ("uses_qr", np.bool_),  # See `face`.
        ("is_rough", np.bool_),  # See `rough`. It has no distance or extent yet.
        ("is_thin", np.bool_),  # The weights are sensitive to rounding.
    ],
    align=True,
)


class Points(NamedTuple):
    """The points of m queries."""

    states: Array  # (m,) of STATE
    queries: Array  # (m, d), in the user's units
    supports: Array  # (m, capacity)
    weights: Array  # (m, capacity)
    residuals: Array  # (m, d), the edge from each point to its query, to within rounding


class Point(NamedTuple):
    """A view of one of them."""

    state: Record
    query: Array
    support: Array
    weights: Array
    residual: Array


class Ruler(NamedTuple):
    """Scratch space for `measure`."""

    origin: Array  # (d,) The heaviest row.
    target: Array  # (d,) The edge from it to the query.
    edge: Array  # (d,)
    lengths: Array  # (capacity,) Of the edges from it to the other rows.


def new_points(queries: Array) -> Points:
    """Give points that have no support yet."""
    m, d = queries.shape
    supports, weights = np.empty((m, 0), np.intp), np.empty((m, 0))
    return Points(np.zeros(m, STATE), queries, supports, weights, np.zeros((m, d)))


def with_capacity(points: Points, capacity: int) -> Points:
    """Make room for supports of this size."""
    m, old = points.supports.shape
    if capacity <= old:
        return points
    supports, weights = np.empty((m, capacity), np.intp), np.empty((m, capacity))
    supports[:, :old], weights[:, :old] = points.supports, points.weights
    return points._replace(supports=supports, weights=weights)


def used_places(points: Points) -> Array:
    """Mark the places in ``supports`` and ``weights`` that hold a row."""
    return np.arange(points.supports.shape[1]) < points.states["size"][:, None]


def new_ruler(capacity: int, d: int) -> Ruler:
    origin, target, edge = np.empty((3, d))
    return Ruler(origin, target, edge, np.empty(capacity))


@inlined
def point_of(points: Points, i: int) -> Point:
    return Point(
        points.states[i],
        points.queries[i],
        points.supports[i],
        points.weights[i],
        points.residuals[i],
    )


@routine
def is_zero(length: float, extent: float) -> bool:
    """Tell whether a residual is mere rounding, for faces of this extent."""
    return length <= max(ZERO * extent, SHORTEST_LENGTH)


@routine
def move_to_row(point: Point, rows: Rows, j: int, ruler: Ruler) -> None:
    point.state.size, point.support[0], point.weights[0] = 1, j, 1.0
    measure(point, rows, ruler, point.residual)


@routine
def put_heaviest_last(point: Point) -> None:
    support, weights = point.support, point.weights
    last, heaviest = point.state.size - 1, largest(weights[: point.state.size])
    support[last], support[heaviest] = support[heaviest], support[last]
    weights[last], weights[heaviest] = weights[heaviest], weights[last]


@routine
def measure(point: Point, rows: Rows, ruler: Ruler, residual: Array) -> tuple[float, float]:
    """Compute the residual from the weights alone. Give the extent and Σ αᵢ |xᵢ - q|².

    With edges from the heaviest row, the residual is t - Σ αᵢ eᵢ. Its rounding is in
    proportion to the *extent*, |t| + Σ αᵢ |eᵢ|.
    """
    put_heaviest_last(point)
    last = point.state.size - 1
    read_row(rows, point.support[last], ruler.origin)
    write_edge(rows, ruler.origin, point.query, ruler.target)
    write_edge(rows, ruler.origin, point.query, residual)
    extent = norm(ruler.target)
    moment = point.weights[last] * extent**2
    for i in range(last):
        prefetch_row(rows.data[point.support[i + 1]])
        read_edge(rows, point.support[i], ruler.origin, ruler.edge)
        add(residual, -point.weights[i], ruler.edge)
        ruler.lengths[i] = norm(ruler.edge)
        extent += point.weights[i] * ruler.lengths[i]
        add(ruler.edge, -1.0, ruler.target)
        moment += point.weights[i] * dot(ruler.edge, ruler.edge)
    return extent, moment


@routine
def refresh_residual(
    point: Point, rows: Rows, ruler: Ruler, fresh: Array, ratio: float, least_extent: float
) -> bool:
    """Recompute a residual that has been through faces ``ratio`` times as large as its own.

    Tell whether it had. Its own counts as having at least ``least_extent``.
    """
    extent = max(measure(point, rows, ruler, fresh)[0], least_extent)
    is_stale = point.state.extent > ratio * extent
    if is_stale:
        point.state.extent = extent
        copy(point.residual, fresh)
    return is_stale


@routine
def drop_negligible_rows(
    point: Point, rows: Rows, ruler: Ruler, residual: Array, spreads: Array
) -> bool:
    """After `measure`, give the heaviest row the weights that are only rounding, if any."""
    support, weights, last = point.support, point.weights, point.state.size - 1
    total_move = dot(weights[:last], ruler.lengths)
    is_at_row = not norm(ruler.target)
    size, rest = 0, 1.0
    for i in range(last):
        is_needed = weights[i] * ruler.lengths[i] > NEGLIGIBLE_MOVE * total_move
        if not is_needed:  # Unless it is a narrow column that needs it.
            read_edge(rows, support[i], ruler.origin, ruler.edge)
            for k in range(len(residual)):
                loss = abs(residual[k] + weights[i] * ruler.edge[k]) - abs(residual[k])
                is_needed |= loss > ZERO * (spreads[k] + abs(ruler.target[k]))
        if is_needed and not is_at_row:
            support[size], weights[size] = support[i], weights[i]
            size, rest = size + 1, rest - weights[i]
    support[size], weights[size], point.state.size = support[last], rest, size + 1
    return size < last
