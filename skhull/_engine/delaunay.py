"""The most local weights of a point of the hull: its simplex in the Delaunay triangulation.

They minimise Σ αᵢ |xᵢ - p|² subject to Σ αᵢ xᵢ = p. The dual of this linear programme
looks for a sphere that passes through the support and has no row inside.

The walk below starts from a sphere that touches one row. It projects the point on the rows
that the sphere touches, and pushes the centre along the residual until one more touches.
That is Wolfe's method with another choice of entering row, so the residual shrinks at every
step: the walk cannot cycle, and needs no special case for flat data or for queries outside.
"""

import numpy as np

from .face import Face, aim, append, close_face, extent, load, open_face, settle, start_at
from .jit import inlined, routine
from .pool import JITTER, price, set_opening
from .rows import Rows, read_edge, tie_breaker
from .state import Block, Goal
from .vectors import EPS, Array, Record, add, bring_forward, copy, dot, largest, norm
from .wolfe import ZERO, put_down, set_probe

_NOISE = 16 * EPS


@routine
def may_have_rivals(state: Record, violations: Array) -> bool:
    """Tell whether other weights could give the same point as a certified support."""
    if not state.upper:
        return state.size > 1
    # Only rows on the supporting hyperplane can, and the normal of a short gap is inexact.
    window = (2.0**-30 + ZERO * state.extent / state.length) * state.length
    n_touching = 0
    for k in range(state.count):
        n_touching += violations[k] > -window
    return n_touching > state.size or n_touching == state.count


@inlined
def localise(face: Face, rows: Rows, block: Block, i: int, goal: Goal) -> bool:
    """Find the most local weights among the pool and the support. Return False on failure.

    The sphere becomes the probe, for the next pass to find empty.
    """
    state, query, residual = block.states[i], block.queries[i], block.residuals[i]
    origin, normal, centre = block.origins[i], block.normals[i], face.centre
    pool, support = block.pools[i, : state.count], block.supports[i, : state.size]
    is_first = not state.curvature
    _choose_sphere(face, rows, block, i)
    if is_first and not state.upper and not goal.pool_only and state.size > 8:
        # A large simplex of the wrong rows takes many rounds to mend. Get neighbours first.
        state.opening = -np.inf
        return True

    candidates = face.slot_rows[: len(pool) + len(support)]
    copy(candidates[: len(pool)], pool)
    copy(candidates[len(pool) :], support)
    price(rows, candidates, state, origin, normal, face.work)
    start_at(face, rows, query, candidates[largest(face.work[: len(candidates)])])
    add(face.residual, -1.0, residual)  # Make for the point, which is not to move.
    face.head.careful, state.extent = True, max(state.extent, norm(face.residual))

    while True:
        open_face(face, rows, query, 0.0)
        for k in range(len(centre)):
            centre[k] += (origin[k] - face.origin[k]) * rows.scale[k]
        set_probe(face, rows, block, i, centre, 1.0)
        load(face, rows, pool)
        load(face, rows, support)
        state.lift = state.jitter * tie_breaker(rows, face.head.anchor)
        _walk(face, rows, state, goal, block.supports.shape[1])
        close_face(face)
        if face.head.anchor >= 0:
            break
    if norm(face.off_face) > 4 * ZERO * max(state.extent, extent(face)):
        return False

    copy(face.residual, residual)
    state.has_walked = True
    put_down(face, block, i)
    set_probe(face, rows, block, i, centre, 1.0)
    # What rounding has left inside this sphere is no reason to walk again.
    state.noise, violations = _NOISE, face.work[: face.head.loaded]
    price(rows, face.slot_rows[: face.head.loaded], state, origin, normal, violations)
    state.slack = 2 * max(violations[largest(violations)], 0.0)
    set_opening(state, violations)
    return True


@routine
def is_too_coarse(face: Face, rows: Rows, block: Block, i: int) -> bool:
    """Tell whether the last walk broke ties on the scale of a far larger simplex."""
    return block.states[i].jitter > 2**8 * JITTER * _typical_square(face, rows, block, i)


@routine
def _typical_square(face: Face, rows: Rows, block: Block, i: int) -> float:
    """Give the median squared edge of a support, which a few far rows do not move."""
    size = block.states[i].size
    for k in range(size):
        read_edge(rows, block.supports[i, k], block.origins[i], face.direction)
        face.work[k] = dot(face.direction, face.direction)
    middle = (size + 1) // 2  # One edge is the origin's own.
    bring_forward(face.work[:size], face.members[:size], middle)
    return face.work[middle - 1]


@inlined
def _choose_sphere(face: Face, rows: Rows, block: Block, i: int) -> None:
    """Set the centre from which to walk, as a probe and as an edge from its origin."""
    state, centre = block.states[i], face.centre
    copy(face.origin, block.origins[i])
    square = _typical_square(face, rows, block, i)
    state.jitter, state.noise, state.slack = JITTER * square, 0.0, 0.0

    if state.curvature:  # Go on from the last walk.
        for k in range(len(centre)):
            centre[k] = block.normals[i, k] / rows.scale[k] if rows.scale[k] else 0.0
        return
    # Begin at the point, or for a query outside, so far out that little but its face is near.
    push = 64 * np.sqrt(square) / state.length if state.upper else 0.0
    for k in range(len(centre)):
        centre[k] = (block.queries[i, k] - face.origin[k]) * rows.scale[k]
    add(centre, push - 1, block.residuals[i])
    set_probe(face, rows, block, i, centre, 1.0)


@inlined
def _walk(face: Face, rows: Rows, state: Record, goal: Goal, capacity: int) -> None:
    """Walk until the face reaches its point, loses its anchor, or can go no farther."""
    loaded, noise = face.head.loaded, _NOISE
    clearances = face.pulls[:loaded]  # A careful face has no other use for these.
    for slot in range(loaded):
        jitter = state.jitter * tie_breaker(rows, face.slot_rows[slot]) - state.lift
        clearances[slot] = face.squares[slot] / 2 + jitter - dot(face.centre, face.edges[slot])

    while state.steps < goal.max_steps and face.head.rank + 2 <= capacity:
        aim(face, 0.0)
        length = norm(face.direction)
        if length <= ZERO * max(state.extent, extent(face)):
            return
        speeds, best, shortest = face.work[:loaded], -1, np.inf
        for slot in range(loaded):
            speed = speeds[slot] = dot(face.direction, face.edges[slot])
            gap = max(clearances[slot], 0.0)
            if gap < shortest * speed and speed > noise * length * np.sqrt(face.squares[slot]):
                best, shortest = slot, gap / speed
        if best < 0:
            return
        add(face.centre, shortest, face.direction)
        add(clearances, -shortest, speeds)
        state.steps += 1
        append(face, best)
        if not settle(face, 0.0):
            return
        if not face.head.rank or face.members[face.head.rank - 1] != best:
            noise *= 2
