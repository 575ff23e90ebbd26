"""Wolfe's minimum-norm-point method, on the working set of one query.

P. Wolfe, "Finding the nearest point in a polytope", Mathematical Programming 11, 1976.

The objective is f(α) = (1 - λ) |Σ αᵢ xᵢ - q|² + λ Σ αᵢ |xᵢ - q|² over convex weights α. At the
best point of a face, let r be the residual, t the target, and v = (1 - λ) r + λ t. Moving
weight to the row at the end of an edge e then lowers f at twice the rate

    v · e - λ |e|² / 2,

which is its violation of the dual iterate with direction v and curvature λ. A *major cycle*
lets the row of steepest violation enter the support. The *minor cycles* of `face` then move to
the best point of the new face. f falls each time, so no face comes twice.

In floating point it may not fall. Then the query switches from Cholesky to QR, and after that
its relative tolerance doubles each time, so that the solve ends. Neither can make an answer
wrong, since `certificate` judges that afresh.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..certificate import dual_value, lower_bound
from ..data.rows import Rows
from ..pricing.duals import Dual, set_dual
from ..pricing.scores import score_rows
from ..runtime.jit import routine
from ..runtime.vectors import Array, Record, add, bring_forward, copy, dot, norm
from ..tolerances import (
    ABSOLUTE_OPTIMALITY,
    FAR_EDGE,
    LARGEST_TILT,
    MOST_RESTARTS,
    STALE_EXTENT,
    STALE_ZERO_EXTENT,
    THIN_PIVOT,
    TILT_MARGIN,
    ZERO,
    float64_error,
)
from ..tuning import BATCH_OF_ENTRANTS
from .face import (
    Face,
    append,
    extent,
    factorise,
    has_kept,
    load,
    run_minor_cycles,
    solve_forward,
    store,
    unload,
    write_direction,
)
from .points import Point, Ruler, is_zero, refresh_residual


class Goal(NamedTuple):
    """What to minimise, and when a working set has given enough."""

    locality: float
    tol: float
    max_steps: int
    spread: float  # That of the hull.
    seeds_only: bool  # The hull is that of the first working set: the nearest rows.


class WolfeScratch(NamedTuple):
    direction: Array  # (d,) v
    vector: Array  # (d,)
    products: Array  # (slots,) v · e


@register_jitable
def most_entrants(support_size: int) -> int:
    """Give how many rows are loaded beside a support at once."""
    return max(BATCH_OF_ENTRANTS, support_size // 4)


@routine
def descend(
    face: Face,
    ruler: Ruler,
    scratch: WolfeScratch,
    rows: Rows,
    point: Point,
    dual: Dual,
    members: Array,
    scores: Array,
    goal: Goal,
    threshold: float,
) -> float:
    """Improve a point until no row of its working set helps, and renew its dual iterate.

    Give a bound on the violations that are left among its ``members``, and write their scores.
    """
    state = point.state
    # The dual iterate may pass the working set as it is, and then nothing need be factored.
    has_dual = not (dual.terms.is_neighbour_search or state.is_rough)
    is_factored, n_restarts = False, 0
    while True:
        n_entrants = 0
        if has_dual:
            if state.is_inside:
                return 0.0
            bound = score_rows(rows, dual, members, scores, goal.seeds_only)
            for score in scores:
                n_entrants += score > 0
            if not n_entrants or _has_done_enough(state, dual, bound, goal, threshold):
                return bound
            n_entrants = min(n_entrants, most_entrants(state.size))
            bring_forward(scores, members, n_entrants)

        if not is_factored:
            factorise(face, rows, point, goal.locality)
        has_stalled = False
        if n_entrants:
            unload(face)
            load(face, rows, members[:n_entrants])
            has_stalled = not _run_major_cycles(face, scratch, state, dual.terms, goal)
            if has_stalled and face.head.uses_qr:
                dual.terms.relative_tolerance *= 2  # Ask for less, so that the solve ends.
            if not face.head.has_anchor:
                store(face, point)
                factorise(face, rows, point, goal.locality)

        is_strained = _update_dual(face, scratch, rows, point, dual, goal.locality)
        # If Cholesky stalled or was strained, factor the same face again, with QR.
        must_switch = (has_stalled or is_strained) and not face.head.uses_qr
        state.uses_qr |= must_switch
        has_dual = is_factored = not must_switch

        # A residual that carries the rounding of far larger faces is recomputed and refactored.
        is_suspect = n_restarts < MOST_RESTARTS and _may_carry_rounding(face, point)
        ratio = STALE_ZERO_EXTENT if state.is_inside else STALE_EXTENT
        if is_suspect and refresh_residual(point, rows, ruler, scratch.vector, ratio, 0.0):
            has_dual, is_factored, n_restarts = False, False, n_restarts + 1


@routine
def _may_carry_rounding(face: Face, point: Point) -> bool:
    """Tell cheaply whether `refresh_residual` is worth asking."""
    state = point.state
    # Seen from an anchor that has hardly any weight, a face may look far larger than it is.
    has_light_anchor = point.weights[state.size - 1] * state.size < 1 / STALE_EXTENT
    return state.is_inside or has_light_anchor or state.extent > STALE_EXTENT * extent(face)


@routine
def _has_done_enough(
    state: Record, dual: Dual, violation_bound: float, goal: Goal, threshold: float
) -> bool:
    """Tell whether the working set's bounds meet the goal, with room for the other rows."""
    allowed = max(goal.tol * state.distance, state.distance - threshold)
    gap = state.distance - lower_bound(dual.terms, state.dual_value, violation_bound)
    is_near_enough = allowed > 0 and gap < allowed / 4 and not goal.seeds_only
    return is_near_enough or state.steps >= goal.max_steps


@routine
def _run_major_cycles(
    face: Face, scratch: WolfeScratch, state: Record, terms: Record, goal: Goal
) -> bool:
    """Let loaded rows enter until none violates. Give False if that made no progress."""
    has_moved = False
    # Each loaded row can enter and leave a couple of times. More than that is suspect.
    stop = min(state.steps + 4 * face.head.n_loaded, goal.max_steps)
    while state.steps < stop:
        slot = _steepest_slot(face, scratch, state, terms.relative_tolerance, goal.locality)
        state.steps += slot >= 0 or not has_moved  # A stall counts too, so that it cannot last.
        if slot < 0 or not append(face, slot):
            return has_moved
        run_minor_cycles(face, goal.locality)
        if not face.head.has_anchor:
            return True
        if not has_kept(face, slot):
            return has_moved
        has_moved = True
    return face.head.uses_qr  # A Cholesky face that takes this long may be cycling.


@routine
def _steepest_slot(
    face: Face, scratch: WolfeScratch, state: Record, tolerance: float, locality: float
) -> int:
    """Give the slot with the largest violation for its length, or -1 if none may enter.

    With QR that is the test of `scores`, on the factor's own products. If rounding makes the
    two disagree, the query stalls and its tolerance grows.
    """
    products = scratch.products[: face.head.n_loaded]
    if face.head.uses_qr:
        write_direction(face, locality, scratch.direction)
        length = norm(scratch.direction)
        if not locality and is_zero(length, max(state.extent, extent(face))):
            return -1
        least_slope, least_violation = tolerance * length, _absolute_tolerance(length)
        # A far row on the hyperplane could only help by cancelling another, at a rounding
        # that would swamp the distance.
        far = FAR_EDGE * extent(face)
        least_far_slope = 2 * TILT_MARGIN * float64_error(len(face.target)) * length
        for slot in range(len(products)):
            products[slot] = dot(scratch.direction, face.edges[slot])
    else:
        # v = t - (1 - λ) E a. Formed so, its products are only as good as the extent allows.
        least_slope, least_violation = ZERO * state.extent, 0.0
        far, least_far_slope = np.inf, 0.0
        copy(products, face.target_products)
        for i in range(face.head.rank):
            add(products, (locality - 1) * face.weights[i], face.gram[face.column_slots[i]])

    best, steepest = -1, least_slope
    for slot in range(len(products)):
        square = face.squares[slot]
        excess = products[slot] - locality * square * (0.5 + tolerance) - least_violation
        if excess > 0:
            slope = excess / np.sqrt(square)
            if slope > steepest and (square < far * far or slope > least_far_slope):
                best, steepest = slot, slope
    return best


@routine
def _absolute_tolerance(length: float) -> float:
    return ABSOLUTE_OPTIMALITY * min(length, 1.0) * length


@routine
def _update_dual(
    face: Face, scratch: WolfeScratch, rows: Rows, point: Point, dual: Dual, locality: float
) -> bool:
    """Store the face's point and its dual iterate. Tell whether Cholesky would not do."""
    state, terms, direction = point.state, dual.terms, scratch.direction
    if face.head.uses_qr:
        write_direction(face, locality, direction)
    store(face, point)
    if not face.head.uses_qr:
        for k in range(len(direction)):
            direction[k] = (1 - locality) * point.residual[k] + locality * face.target[k]

    face_extent = extent(face)
    moment, longest, least_pivot = 0.0, 0.0, np.inf
    for i in range(face.head.rank):
        square = face.squares[face.column_slots[i]]
        moment, longest = moment + face.weights[i] * square, max(longest, np.sqrt(square))
        least_pivot = min(least_pivot, face.factor[i, i])
    state.extent = max(state.extent, face_extent)
    state.is_thin = least_pivot < THIN_PIVOT * face_extent

    has_far_edge = not locality and longest > FAR_EDGE * face_extent
    if has_far_edge and face.head.uses_qr:
        _tilt(face, direction, FAR_EDGE * face_extent)
    set_dual(dual, face.origin, direction, locality)
    terms.absolute_tolerance = _absolute_tolerance(terms.length)
    value, rounding = dual_value(direction, face.target, locality)
    state.dual_value = value - rounding

    if locality:  # f = |r|² + λ (Σ aᵢ |eᵢ|² - |E a|²)
        move = scratch.vector
        copy(move, face.target)
        add(move, -1.0, point.residual)
        objective = dot(point.residual, point.residual) + locality * (moment - dot(move, move))
        state.distance, state.is_inside = np.sqrt(max(objective, 0.0)), not objective > 0
    else:
        copy(point.residual, direction)  # The same but for rounding, and the proof needs this.
        state.distance, state.is_inside = terms.length, is_zero(terms.length, state.extent)
    # At the best point of a face, the primal and dual values agree.
    return has_far_edge or abs(state.distance**2 - value) > terms.absolute_tolerance


@routine
def _tilt(face: Face, direction: Array, far: float) -> None:
    """Turn a QR face's normal just enough to leave its edges longer than ``far`` behind it.

    A far row on the hyperplane proves nothing, as the rounding of its violation may exceed
    the whole gap. So add the shortest vector u with e · u = -margin |e| |v| for those edges
    and 0 for the others, which is Q R⁻ᵀ of that. See "Far rows" in ``docs/numerics.rst``.
    """
    tilt, length = face.step[: face.head.rank], norm(direction)
    margin = TILT_MARGIN * float64_error(len(direction))
    for i in range(len(tilt)):
        edge_length = np.sqrt(face.squares[face.column_slots[i]])
        tilt[i] = -margin * edge_length * length if edge_length > far else 0.0
    solve_forward(face.factor, tilt)
    if norm(tilt) <= LARGEST_TILT * length:
        for i in range(len(tilt)):
            add(direction, tilt[i], face.basis[i])
