"""Depth, clipping and envelopes, as rays in the coordinates of `affine`.

Depth and clipping follow the ray from a point of the hull through the query. An envelope
follows a vertical one, in the hull of the rows with their values as heights. The weights that
end a ray are checked once more in the user's columns, by the tolerance of membership.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..certificate import Tolerance, lengths
from ..data.hull import Hull, power_of_two
from ..data.table import Table
from ..membership import separate
from ..problem import Resources
from ..runtime.batching import blocks
from ..runtime.vectors import Array
from ..sparse.table import Matrix, as_dense
from ..tolerances import CERTIFIED_ZERO, DEFAULT_TOLERANCE, EPS
from .affine import AffineFrame
from .rays import cast

_LARGEST_BLOCK = 8192
# About the span of the heights, beside coordinates of spread 1. A lower hull takes fewer
# projections, but slower ones.
_HEIGHT = 4


class Answers(NamedTuple):
    """What was asked for each query, and whether its weights met its plane."""

    values: Array
    converged: Array


def depths(
    frame: AffineFrame, Q: Matrix, precision: Array, tol: float, resources: Resources
) -> Answers:
    """Give 1 - t, for the least t such that the hull, scaled by t about its mean, holds q.

    It is negative exactly where `separate` says outside, with no more than the default ``tol``.
    """
    tol = min(tol, DEFAULT_TOLERANCE)
    values, converged = np.empty(Q.shape[0]), np.empty(Q.shape[0], bool)
    for part in _blocks(*Q.shape):
        queries = frame.raw.as_queries(as_dense(Q[part]))
        verdict = separate(frame.raw, queries, resources.quietly(), tol, precision=precision)
        crossings = _cross(frame, None, queries, verdict.inside, precision, resources)
        with np.errstate(divide="ignore"):
            found = 1 - 1 / crossings.shares
        # Only its height above the span can keep out a query whose foot is well inside.
        is_off = frame.is_flat & (found > DEFAULT_TOLERANCE)
        outside = np.where(is_off, -np.inf, np.minimum(found, -np.finfo(float).tiny))
        inside = np.where(found > CERTIFIED_ZERO, found, 0.0)
        values[part] = np.where(verdict.inside, inside, outside)
        converged[part] = verdict.converged & crossings.converged
    return Answers(values, converged)


def clipped(
    frame: AffineFrame,
    Q: Matrix,
    towards: sparse.csr_array | None,
    precision: Array,
    resources: Resources,
) -> Answers:
    """Move the queries that are outside towards the point of weights (1, n), or the mean."""
    points, converged = np.empty(Q.shape), np.empty(Q.shape[0], bool)
    for part in _blocks(*Q.shape):
        points[part] = queries = frame.raw.as_queries(as_dense(Q[part]))
        verdict = separate(frame.raw, queries, resources.quietly(), precision=precision)
        converged[part], outside = verdict.converged, np.flatnonzero(~verdict.inside)
        resources.progress(len(queries) - len(outside))
        crossings = _cross(
            frame, towards, queries[outside], verdict.inside[outside], precision, resources
        )
        points[part][outside], converged[part][outside] = crossings.points, crossings.converged
    return Answers(points, converged)


def upper_envelope(
    frame: AffineFrame, values: Array, weights: sparse.csr_array, resources: Resources
) -> Answers:
    """Give the greatest mix of the rows' values (n,) at the points of some weights (m, n)."""
    size = power_of_two(np.abs(values).max() / 2)
    values = values / size  # So that no difference overflows.
    level = np.median(values)
    heights = values[frame.raw.distinct] - level
    top, peak = heights.max(), np.abs(heights).max()
    # Values far below the rest seldom matter, and would cost the others their digits. So they
    # set the unit only in a second attempt.
    spans = [top, peak] if EPS**2 * peak < top < peak else [peak]

    tops, converged = np.full(weights.shape[0], np.inf), np.zeros(weights.shape[0], bool)
    for attempt, span in ((each, span) for each in frame.attempts() for span in spans):
        unit, pending = power_of_two(span) / _HEIGHT, np.flatnonzero(~converged)
        lifted = Hull(Table(np.c_[attempt.coordinates, heights / unit]))
        for part in _blocks(len(pending), frame.raw.table.shape[1]):
            some = pending[part]
            found, converged[some] = _rise(attempt, lifted, weights[some], resources)
            tops[some] = level + unit * found
        if converged.all():
            break
        resources = resources.quietly()
    return Answers(np.clip(tops, values.min(), values.max()) * size, converged)


def _rise(
    frame: AffineFrame, lifted: Hull, weights: sparse.csr_array, resources: Resources
) -> Answers:
    """Give the height of a lifted hull above the points of some weights."""
    origins = frame.on_coordinates(weights) @ lifted.table[:]
    up = np.zeros_like(origins)
    up[:, -1] = 1
    moves = np.pad(frame.moves(frame.precision), [(0, 0), (0, 1)])  # The heights are exact.
    exits = cast(lifted, origins, up, frame.rounding, resources, moves)
    is_rebuilt = frame.rebuilds(frame.mixtures(weights), frame.on_table(exits.weights))
    return Answers(exits.points[:, -1], exits.converged & is_rebuilt)


class _Crossings(NamedTuple):
    """Where the rays from one point through m queries leave the hull."""

    shares: Array  # Of the way from that point to the query.
    points: Array  # (m, d) Those of the weights, which are in the hull even if they miss.
    converged: Array


def _cross(
    frame: AffineFrame,
    source: sparse.csr_array | None,
    Q: Array,
    is_inside: Array,
    precision: Array,
    resources: Resources,
) -> _Crossings:
    """Cast rays from the point of some weights (1, n), or the mean, through each query."""
    tolerance = frame.tolerance_for(precision)
    start, first_origin = frame.mean if source is None else frame.locate(source)
    # A ray that is off the span leaves at once, and one that has no direction never does.
    shares, points = np.where(is_inside, np.inf, 0), np.repeat(start, len(Q), axis=0)
    converged = frame.is_off(Q, tolerance) & ~is_inside
    most_shares = _shares_in_range(frame.raw, start, Q, precision)
    for attempt in frame.attempts():
        _, origin = attempt.mean if source is None else attempt.locate(source)
        directions = attempt.coordinates_of(Q) - origin
        sizes = lengths(directions)
        converged |= sizes == 0
        rays = np.flatnonzero(~converged)
        resources.progress(len(Q) - len(rays))

        origins = np.repeat(origin, len(rays), axis=0)
        directions = directions[rays] / sizes[rays, None]
        moves, longest = attempt.moves(precision), most_shares[rays] * sizes[rays]
        exits = cast(
            attempt.hull, origins, directions, attempt.rounding, resources, moves, longest
        )
        shares[rays] = exits.lengths / sizes[rays]
        weights = attempt.on_table(exits.weights)
        points[rays] = frame.mixtures(weights)
        travel = shares[rays, None] * (Q[rays] - start)
        gain = np.maximum(shares[rays, None], 1)  # Beyond its query, a ray magnifies rounding.
        converged[rays] = exits.converged & attempt.rebuilds(
            start + travel, weights, tolerance, travel=travel, gain=gain
        )
        if converged.all():
            break
        resources = resources.quietly()
    converged &= not frame.is_lost(first_origin)
    return _Crossings(shares, np.clip(points, *frame.raw.table.box), converged)


def _shares_in_range(hull: Hull, start: Array, Q: Array, precision: Array) -> Array:
    """Give the share of the way to each query at which a column of sentinels ends it, or inf.

    If such a column is otherwise constant, no frame sees a step that is short beside them.
    """
    _, spreads, safe_spreads = hull.table.columns
    is_beyond = Tolerance(hull.table, DEFAULT_TOLERANCE, precision).is_out_of_range(Q)
    is_beyond &= safe_spreads < spreads
    shares = np.full(Q.shape, np.inf)
    np.divide(np.clip(Q, *hull.table.box) - start, Q - start, out=shares, where=is_beyond)
    return shares.min(axis=1).clip(0)


def _blocks(m: int, d: int) -> list[slice]:
    return blocks(m, 128 * d, largest=_LARGEST_BLOCK)
