"""What each query does after a pass: stop, or solve on its new pool."""

from collections.abc import Callable

import numpy as np

from .delaunay import is_too_coarse, localise, may_have_rivals
from .face import Face, measure
from .jit import inlined, kernel, routine
from .pool import trim
from .rows import Rows, read_edge
from .state import DONE, LOCALISING, SEEDING, Block, Goal
from .vectors import EPS, Array, Record, dot, largest, norm
from .wolfe import ZERO, descend, lower_bound, put_down, take_up

# A call of a kernel does about this many operations, so that Ctrl-C need not wait long.
_BUDGET = 2**26
# How many queries a kernel got through, and whether the next needs room for its support.
Progress = tuple[int, bool]
# A distance has converged when its bounds are this close: relative to itself, plus
# relative to the spread of the rows, which the scale has made about 1.
RELATIVE_GAP = 1e-10
ABSOLUTE_GAP = 1e-12


@kernel
def approach(face: Face, rows: Rows, block: Block, goal: Goal, active: Array) -> Progress:
    return _for_each(_approach, face, rows, block, goal, active)


@kernel
def triangulate(face: Face, rows: Rows, block: Block, goal: Goal, active: Array) -> Progress:
    return _for_each(_triangulate, face, rows, block, goal, active)


@kernel
def finish(face: Face, rows: Rows, block: Block, goal: Goal, active: Array) -> Progress:
    return _for_each(_finish, face, rows, block, goal, active)


@inlined
def _for_each(
    step: Callable[..., bool], face: Face, rows: Rows, block: Block, goal: Goal, active: Array
) -> Progress:
    """Take a step for each query, until one returns False for more room or time is up."""
    budget = _BUDGET
    for position in range(len(active)):
        state = block.states[active[position]]
        steps = state.steps
        if not step(face, rows, block, active[position], goal):
            return position, True
        budget -= (1 + state.steps - steps) * (state.size + 32) * len(face.origin)
        if budget < 0:
            return position + 1, False
    return len(active), False


@inlined
def _approach(face: Face, rows: Rows, block: Block, i: int, goal: Goal) -> bool:
    """Judge the pass of a query that seeks its nearest point, and solve on its pool."""
    state = block.states[i]
    certified, is_spent = state.certified, state.steps >= goal.max_steps
    is_optimal = _end_pass(block, i)
    if state.stage == SEEDING:
        if not state.size and not state.count:  # Its group is the whole of a sketch.
            return True
        if not state.size:
            nearest = block.pools[i, largest(block.violations[i, : state.count])]
            state.size, block.supports[i, 0], block.mixtures[i, 0] = 1, nearest, 1.0
        take_up(face, block, i)
        measure(face, rows, block.queries[i])
        put_down(face, block, i)
        state.noise, is_optimal = 4 * EPS, False
    elif certified:
        bound = lower_bound(state)
        state.separated = bound > state.bar + state.blur
        state.lower = bound if state.separated else max(state.lower, bound)
        if not is_optimal and (is_spent or _has_converged(state, goal, 0.0)):
            state.stage = DONE
            return True

    if not is_optimal:
        if not descend(face, rows, block, i, goal):
            return False
        if state.upper and not goal.pool_only:
            return True
        if state.upper:
            state.lower = lower_bound(state)
    has_rivals = goal.most_local and may_have_rivals(state, block.violations[i])
    state.stage = LOCALISING if has_rivals else DONE
    return True


@inlined
def _triangulate(face: Face, rows: Rows, block: Block, i: int, goal: Goal) -> bool:
    """Judge the pass of a query that seeks its most local weights, and walk on its pool."""
    state = block.states[i]
    if _end_pass(block, i) and state.has_walked and not is_too_coarse(face, rows, block, i):
        state.stage = DONE
    elif state.steps < goal.max_steps and localise(face, rows, block, i, goal):
        state.stage = DONE if goal.pool_only else LOCALISING
    elif state.steps < goal.max_steps and face.head.size >= block.supports.shape[1]:
        return False
    else:
        state.stage, state.gave_up = DONE, True
    return True


@routine
def _end_pass(block: Block, i: int) -> bool:
    """Tell whether the pass proved that no row violates the probe."""
    state = block.states[i]
    trim(state, block.pools[i], block.violations[i], block.pools.shape[1] // 2)
    violations = block.violations[i, : state.count]
    certified, state.certified = state.certified, False
    state.steps += 1
    return certified and (not state.count or violations[largest(violations)] <= 0)


@routine
def _has_converged(state: Record, goal: Goal, rounding: float) -> bool:
    return state.separated or state.upper - state.lower <= goal.tol * state.upper + rounding


@inlined
def _finish(face: Face, rows: Rows, block: Block, i: int, goal: Goal) -> bool:
    """Tidy the weights, and judge the answer by them and by its lower bound alone."""
    state = block.states[i]
    if state.separated:
        state.converged = True
        return True
    take_up(face, block, i)
    measure(face, rows, block.queries[i])
    moves, reach = face.work[: state.size - 1], 0.0
    for move in moves:
        reach += move
    read_edge(rows, face.support[len(moves)], block.queries[i], face.direction)
    negligible = 16 * EPS * reach if norm(face.direction) else np.inf

    # A row that moves the point by mere rounding gives its weight to the heaviest.
    support, mixture, size, rest = block.supports[i], block.mixtures[i], 0, 1.0
    for k in range(len(moves)):
        if moves[k] > negligible:
            support[size], mixture[size] = face.support[k], face.mixture[k]
            size, rest = size + 1, rest - face.mixture[k]
    support[size], mixture[size], state.size = face.support[len(moves)], rest, size + 1

    if goal.most_local:
        for k in range(state.size):
            read_edge(rows, support[k], block.queries[i], face.direction)
            state.radius += mixture[k] * dot(face.direction, face.direction)
        state.radius = np.sqrt(state.radius)

    spread = max(1.0, reach)
    if goal.locality:
        rounding = ABSOLUTE_GAP * spread**2 / max(state.upper, EPS)
    else:
        rounding, distance = ABSOLUTE_GAP * spread, norm(face.residual)
        # A short residual also counts as 0 if it leads neither to a row nor to a gap.
        is_stuck = not state.lower and state.steps < goal.max_steps
        is_noise = distance <= 16 * max(ZERO * state.extent, EPS)
        state.upper = 0.0 if is_noise and (is_stuck or not state.upper) else distance
    state.lower = min(state.lower, state.upper)
    rounding += RELATIVE_GAP * state.upper
    state.converged = _has_converged(state, goal, rounding) and not state.gave_up
    return True
