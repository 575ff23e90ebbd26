"""Pricing rows exactly, and keeping the best rows of a pass. All pricers end here."""

import numpy as np

from .intrinsics import prefetch
from .jit import routine
from .rows import Rows, for_any_dtype, tie_breaker, widen
from .state import SEEDING
from .vectors import EPS, Array, Record, bring_forward

# The relative size of the perturbation that breaks ties between equally near rows.
JITTER = 2.0**-32


@for_any_dtype
def price(
    X: Array,
    rows: Rows,
    indices: Array,
    state: Record,
    origin: Array,
    normal: Array,
    out: Array,
) -> None:
    """Write some rows' violations in float64, less what rounding could account for.

    ``state.highest`` is raised to cover each violation plus its rounding.
    """
    scale, d = rows.scale, len(origin)
    ahead = 1 + 1024 // rows.data.shape[1]
    # No edge is longer than √d. That is near enough if it leaves the tolerance as it is.
    is_lenient = not state.curvature and state.noise * np.sqrt(d) * state.length < state.slack
    for position in range(len(indices)):
        if position + ahead < len(indices):
            upcoming = rows.data[indices[position + ahead]]
            for byte in range(0, min(len(upcoming), 4096), 64):
                prefetch(upcoming, byte)
        j = indices[position]
        row, along, square = X[j], 0.0, 0.0
        if state.length:
            for k in range(d):
                along += (widen(row[k]) - origin[k]) * normal[k]
        if state.curvature or along >= -state.slack:
            if is_lenient:
                square = d
            else:
                for k in range(d):
                    square += _square(widen(row[k]), origin[k], scale[k])
            along = _discounted(along, square, tie_breaker(rows, j), state)
        out[position] = along


@routine
def _square(value: float, origin: float, scale: float) -> float:
    # In a routine of its own, as reordering these products could overflow.
    edge = (value - origin) * scale
    return edge * edge


@routine
def _discounted(along: float, square: float, tie_breaker: float, state: Record) -> float:
    violation = along - state.curvature * square / 2
    if state.stage == SEEDING:
        return violation * (1 + JITTER * tie_breaker)
    violation += state.lift - state.jitter * tie_breaker
    magnitude = np.sqrt(square) * state.length + state.curvature * square
    state.highest = max(state.highest, violation + 2 * EPS * magnitude)
    return violation - state.noise * magnitude - state.slack


@routine
def begin_pass(state: Record) -> None:
    state.count, state.cutoff, state.highest = 0, state.opening, 0.0


@routine
def set_opening(state: Record, violations: Array) -> None:
    """Spare the next pass the rows that would be in the worse half of the present pool."""
    total = 0.0
    for violation in violations:
        total += min(violation, 0.0)
    ties = 2.0**-20 * (state.length + state.curvature * state.extent)
    state.opening = total / len(violations) - ties * state.extent
    if len(violations) < 3 * state.size:  # Too few of them are off the face to tell.
        state.opening = -np.inf


@routine
def offer(
    state: Record, pool: Array, violations: Array, size: int, j: int, violation: float
) -> None:
    """Let a row join the pool. It fills to twice its ``size``, and is then halved."""
    if violation > state.cutoff:
        pool[state.count], violations[state.count] = j, violation
        state.count += 1
        if state.count == 2 * size:
            trim(state, pool, violations, size)


@routine
def trim(state: Record, pool: Array, violations: Array, size: int) -> None:
    if state.count > size:
        bring_forward(violations[: state.count], pool[: state.count], size)
        state.count, state.cutoff = size, violations[size - 1]
