"""Wolfe's minimum-norm-point method on a query's pool.

P. Wolfe, "Finding the nearest point in a polytope", Mathematical Programming 11, 1976.
The objective is |p - q|² + locality Σ αᵢ |xᵢ - p|², where p = Σ αᵢ xᵢ.
"""

import numpy as np

from .face import (
    Face,
    aim,
    append,
    close_face,
    extent,
    load,
    measure,
    open_face,
    settle,
    unload,
)
from .jit import inlined, routine
from .pool import price, set_opening
from .rows import Rows
from .state import DESCENDING, Block, Goal
from .vectors import Array, Record, add, bring_forward, copy, dot, norm

# A residual this much shorter than its face is rounding error: the query is inside.
ZERO = 2.0**-44
# Violations this small, relative to the distance and to the data's spread, are let be.
SLACK = 1e-12


@inlined
def descend(face: Face, rows: Rows, block: Block, i: int, goal: Goal) -> bool:
    """Improve query i until no row of its pool helps. Return False if it needs more room."""
    state, query = block.states[i], block.queries[i]
    pool, violations = block.pools[i, : state.count], block.violations[i, : state.count]
    origin, normal = block.origins[i], block.normals[i]
    # A published probe may well pass the pool as it is, and then nothing need be factored.
    is_open, is_published, is_fresh = False, state.stage == DESCENDING, False
    while True:
        n_new = 0
        if is_published:
            if not state.upper:
                return True
            state.highest = 0.0
            price(rows, pool, state, origin, normal, violations)
            for violation in violations:
                n_new += violation > 0
            if not n_new or state.steps >= goal.max_steps or _is_near_enough(state, goal):
                set_opening(state, violations)
                return True
            n_new = min(n_new, max(goal.n_candidates, state.size // 4))
            if state.size + n_new > block.supports.shape[1]:
                return False
            bring_forward(violations, pool, n_new)

        if not is_open:
            take_up(face, block, i)
            open_face(face, rows, query, goal.locality)
        if n_new:
            unload(face)
            load(face, rows, pool[:n_new])
            if not _take_steps(face, state, goal):
                # Rounding hides the way down: work more carefully, or expect less.
                state.noise *= 2 if face.head.careful else 1
                state.careful = True
            if face.head.anchor < 0:
                close_face(face)
                open_face(face, rows, query, goal.locality)
        _publish(face, rows, block, i, goal)
        # At the best point of a face its own rows have no violation. Check a quick one.
        state.careful |= face.head.careful or abs(state.upper**2 - state.level) > state.slack
        is_open = is_published = state.careful == face.head.careful
        if not state.upper and not is_fresh and state.extent > 2**10 * extent(face):
            # This 0 may be the rounding of a far larger face. Look again, once.
            state.extent = extent(face)
            measure(face, rows, query)
            put_down(face, block, i)
            is_open, is_published, is_fresh = False, False, True


@inlined
def _take_steps(face: Face, state: Record, goal: Goal) -> bool:
    """Run major cycles on the loaded rows. Return whether any row entered the support."""
    moved = False
    stop = min(state.steps + 4 * face.head.loaded, goal.max_steps)
    while state.steps < stop:
        if face.head.careful:
            aim(face, goal.locality)
        slot = _steepest_slot(face, state, goal.locality)
        state.steps += slot >= 0 or not moved
        if slot < 0 or not append(face, slot):
            return moved
        if not settle(face, goal.locality):
            return True
        # In exact arithmetic, the row that enters always keeps some weight.
        if not face.head.rank or face.members[face.head.rank - 1] != slot:
            return moved
        moved = True
    return face.head.careful  # A quick face that takes this long may be cycling.


@routine
def _steepest_slot(face: Face, state: Record, locality: float) -> int:
    """Give the slot with the largest violation for its length, or -1 if none violates."""
    along = face.work[: face.head.loaded]
    if face.head.careful:
        length = norm(face.direction)
        if not locality and length <= ZERO * max(state.extent, extent(face)):
            return -1
        noise, slack = state.noise * length, SLACK * min(length, 1.0) * length
        for slot in range(len(along)):
            along[slot] = dot(face.direction, face.edges[slot])
    else:
        noise, slack = ZERO * state.extent, 0.0
        copy(along, face.pulls)
        for i in range(face.head.rank):
            add(along, (locality - 1) * face.weights[i], face.gram[face.members[i]])

    best, steepest = -1, 0.0
    for slot in range(len(along)):
        square = face.squares[slot]
        excess = along[slot] - locality * square * (0.5 + state.noise) - slack
        if excess > 0:
            slope = excess / np.sqrt(square)
            if slope > noise and slope > steepest:
                best, steepest = slot, slope
    return best


@inlined
def _publish(face: Face, rows: Rows, block: Block, i: int, goal: Goal) -> None:
    """Store the face's point, its objective, and the probe that could certify it."""
    state, locality = block.states[i], goal.locality
    aim(face, locality)
    if face.head.careful:
        close_face(face)
    if not locality:
        copy(face.residual, face.direction)  # The same, but exactly normal to the face.
    put_down(face, block, i)
    set_probe(face, rows, block, i, face.direction, locality)
    state.stage, state.extent = DESCENDING, max(state.extent, extent(face))
    state.slack = SLACK * min(state.length, 1.0) * state.length
    if locality:
        target, residual = face.target, face.residual
        moment = 0.0
        for k in range(face.head.rank):
            moment += face.weights[k] * face.squares[face.members[k]]
        offset = face.basis[face.head.rank]  # Not in use.
        copy(offset, target)
        add(offset, -1.0, residual)
        square = dot(residual, residual) + locality * (moment - dot(offset, offset))
        state.upper = np.sqrt(max(square, 0.0))
        state.level = square + 2 * dot(face.direction, offset) - locality * moment
    else:
        state.upper = state.length if state.length > ZERO * state.extent else 0.0
        state.level = dot(face.direction, face.target)
    if goal.rounding and state.upper:
        # The most that rounding each value of the query and the support can move the gap.
        total, query = 0.0, block.queries[i]
        for k in range(len(query)):
            total += abs(block.normals[i, k]) * (abs(query[k]) + goal.magnitudes[k])
        state.blur = goal.rounding * total / state.length


@routine
def lower_bound(state: Record) -> float:
    """Bound the distance from below, given that no violation exceeds ``state.highest``."""
    if state.curvature:
        return np.sqrt(max(state.level - 2 * state.highest, 0.0))
    return max(state.level - state.highest, 0.0) / state.length


@routine
def _is_near_enough(state: Record, goal: Goal) -> bool:
    """Tell whether the pool's bounds meet the goal with room for the rows outside it."""
    allowed = max(goal.tol * state.upper, state.upper - state.bar - state.blur)
    return not goal.pool_only and state.upper - lower_bound(state) < allowed / 4


@routine
def take_up(face: Face, block: Block, i: int) -> None:
    """Copy the point of query i into a closed face."""
    size = face.head.size = block.states[i].size
    face.head.careful = block.states[i].careful
    copy(face.support[:size], block.supports[i])
    copy(face.mixture[:size], block.mixtures[i])
    copy(face.residual, block.residuals[i])


@routine
def put_down(face: Face, block: Block, i: int) -> None:
    """Make a closed face the point of query i."""
    size = block.states[i].size = face.head.size
    copy(block.supports[i, :size], face.support)
    copy(block.mixtures[i, :size], face.mixture)
    copy(block.residuals[i], face.residual)


@routine
def set_probe(
    face: Face, rows: Rows, block: Block, i: int, direction: Array, curvature: float
) -> None:
    """Make query i probe from the face's anchor."""
    state = block.states[i]
    state.length, state.curvature = norm(direction), curvature
    copy(block.origins[i], face.origin)
    normal = block.normals[i]
    for k in range(len(normal)):
        normal[k] = direction[k] * rows.scale[k]
