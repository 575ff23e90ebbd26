"""Descending on the rows' bytes, in heuristic passes, to find most of a support cheaply.

This is `wolfe` on the `quantised` rows z: score the working set, let its best rows enter, and
solve on their Gram matrix. A row is read as bytes and multiplied as integers, which costs a
fraction of doing so in float64. The weights that come out are only a start for the exact solve.

At the point y = Σ αᵢ zᵢ, with t the edge from the centre to the query, let v = t - (1 - λ) y.
Moving weight to a row then lowers the objective if its *descent* v · z - λ |z|² / 2 is above
that of the support.
"""

from typing import NamedTuple

import numpy as np

from ..pricing.duals import Dual, set_dual, set_initial_cutoff
from ..pricing.quantised import BEND, STEP, ByteRows, RoughRows
from ..runtime.interrupts import interrupt_flag
from ..runtime.jit import inlined, routine, vectorised
from ..runtime.vectors import Array, bring_forward, byte_dot, dot, largest, prefetch_row
from ..tuning import MOST_ROUGH_ROUNDS, ROUGH_ENTRANTS, ROUGH_ZERO
from .points import Point
from .quadratic import minimise, new_scratch


class RoughScratch(NamedTuple):
    target: Array  # (d,) t
    direction: Array  # (d,) v
    mixture: Array  # (d,) float32, y
    integers: Array  # (4, d) int16 Vectors to multiply the bytes by.
    # Slots hold the support, and then the rows that may enter it.
    slot_rows: Array
    slot_weights: Array
    descents: Array
    gram: Array  # Times 1 - λ.
    # For `quadratic`.
    support: Array
    weights: Array
    factor: Array
    work: Array
    interrupt: Array


def new_rough_scratch(capacity: int, d: int) -> RoughScratch:
    n = capacity + max(ROUGH_ENTRANTS, capacity)
    target, direction = np.empty((2, d))
    slot_weights, descents, weights = np.empty((3, n))
    slot_rows, support = np.empty((2, n), np.intp)
    vectors = target, direction, np.empty(d, np.float32), np.empty((4, d), np.int16)
    slots = slot_rows, slot_weights, descents, np.empty((n, n))
    solver = support, weights, *new_scratch(n, capacity), interrupt_flag()
    return RoughScratch(*vectors, *slots, *solver)


@inlined
def descend_roughly(
    scratch: RoughScratch,
    rows: RoughRows,
    point: Point,
    dual: Dual,
    members: Array,
    scores: Array,
    locality: float,
) -> int:
    """Improve a point on its working set, and renew its dual iterate and the scores.

    Give how many rows entered.
    """
    size, n_entered, d = point.state.size, 0, len(scratch.target)
    for k in range(d):
        scratch.target[k] = (point.query[k] - rows.centre[k]) * rows.scale[k]
    for i in range(size):
        scratch.slot_rows[i], scratch.slot_weights[i] = point.support[i], point.weights[i]
    n_loaded, is_stuck, is_zero, level = 0, False, False, 0.0
    for number in range(MOST_ROUGH_ROUNDS + 1):
        gain, offset, is_zero = _write_direction(scratch, rows.rounded, size, locality)
        direction, descents = scratch.integers[0], scratch.descents
        _score(rows.rounded, direction, gain, offset, locality, scratch.slot_rows[:size], descents)
        _score(rows.rounded, direction, gain, offset, locality, members, scores)
        level, n_entrants = descents[largest(descents[:size])], 0
        for k in range(len(scores)):
            scores[k] -= level
            n_entrants += scores[k] > 0
        if not n_entrants or is_zero or is_stuck or number == MOST_ROUGH_ROUNDS:
            break

        n_entrants = min(n_entrants, max(ROUGH_ENTRANTS, size // 2))
        bring_forward(scores, members, n_entrants)
        for k in range(n_entrants):
            scratch.slot_rows[size + k], descents[size + k] = members[k], scores[k] + level
        _write_gram(scratch, rows.rounded, n_loaded, size + n_entrants, 1 - locality)
        size, n_new, is_solved = _solve(scratch, size, size + n_entrants)
        n_loaded, n_entered, is_stuck = size, n_entered + n_new, not (is_solved and n_new)

    point.state.size, point.state.is_rough, point.state.is_inside = size, True, is_zero
    for i in range(size):
        point.support[i], point.weights[i] = scratch.slot_rows[i], scratch.slot_weights[i]
    set_dual(dual, rows.centre, scratch.direction, locality)
    set_initial_cutoff(dual.terms, scores, size, -level)
    return n_entered


@inlined
def _write_direction(
    scratch: RoughScratch, rows: ByteRows, size: int, locality: float
) -> tuple[float, int, bool]:
    """Write v, also as integers b. Give v / b, b · zeros, and whether v is mere rounding."""
    mixture, direction, d = scratch.mixture, scratch.direction, len(scratch.direction)
    mixture[:] = 0
    total = 0.0
    for i in range(size):
        j = scratch.slot_rows[i]
        share = np.float32(scratch.slot_weights[i] * rows.terms[j, STEP])
        _add_bytes(mixture, share, rows.data[j])
        total += share
    for k in range(d):
        y = mixture[k] - total * np.int32(rows.zeros[k])
        direction[k] = scratch.target[k] - (1 - locality) * y
    # By Cauchy-Schwarz, no product of b with bytes overflows if |b| ≤ 2²² / √d.
    length = np.sqrt(dot(direction, direction))
    gain = max(length / min(2.0**22 / np.sqrt(d), 32000.0), 2.0**-500)
    for k in range(d):
        scratch.integers[0, k] = np.int32(np.rint(direction[k] * (1 / gain)))
    return gain, byte_dot(rows.zeros, scratch.integers[0]), length < ROUGH_ZERO * total


@vectorised
def _add_bytes(out: Array, factor: np.float32, row: Array) -> None:
    for k in range(len(out)):
        out[k] += factor * np.float32(np.int32(row[k]))


@routine
def _score(
    rows: ByteRows,
    direction: Array,
    gain: float,
    offset: int,
    locality: float,
    indices: Array,
    descents: Array,
) -> None:
    for k in range(len(indices)):
        if k + 4 < len(indices):
            prefetch_row(rows.data[indices[k + 4]])
        j = indices[k]
        along = (byte_dot(rows.data[j], direction) - offset) * gain * rows.terms[j, STEP]
        descents[k] = along + locality * rows.terms[j, BEND]


@inlined
def _write_gram(
    scratch: RoughScratch, rows: ByteRows, start: int, stop: int, share: float
) -> None:
    """Multiply the rows in some slots by those up to them, four at a time."""
    slot_rows, integers = scratch.slot_rows, scratch.integers
    for first in range(start, stop, 4):
        count = min(4, stop - first)
        for i in range(count):
            _subtract_bytes(rows.data[slot_rows[first + i]], rows.zeros, integers[i])
        offsets = _four_dots(rows.zeros, integers)
        for other in range(first + count):
            products = _four_dots(rows.data[slot_rows[other]], integers)
            step = share * rows.terms[slot_rows[other], STEP]
            for i in range(4):
                if i < count:
                    slot = first + i
                    product = (products[i] - offsets[i]) * step * rows.terms[slot_rows[slot], STEP]
                    scratch.gram[slot, other] = scratch.gram[other, slot] = product


@routine
def _subtract_bytes(row: Array, zeros: Array, out: Array) -> None:
    for k in range(len(out)):
        out[k] = np.int16(row[k]) - np.int16(zeros[k])


@routine
def _four_dots(row: Array, vectors: Array) -> tuple[np.int32, np.int32, np.int32, np.int32]:
    """Do as `byte_dot` does for four vectors, reading the row once."""
    a = b = c = d = np.int32(0)
    for k in range(vectors.shape[1]):
        value = np.int32(row[k])
        a, b = np.int32(a + value * vectors[0, k]), np.int32(b + value * vectors[1, k])
        c, d = np.int32(c + value * vectors[2, k]), np.int32(d + value * vectors[3, k])
    return a, b, c, d


@inlined
def _solve(scratch: RoughScratch, size: int, n: int) -> tuple[int, int, bool]:
    """Solve on n slots, and move the support to the front.

    Give its size, how many of its rows are new, and whether the solve was finished.
    """
    gram, linear, support, weights = scratch.gram, scratch.descents[:n], scratch.support, scratch.weights
    for i in range(size):
        support[i], weights[i] = i, scratch.slot_weights[i]
    for slot in range(n):  # A descent is b - G a.
        linear[slot] += dot(weights[:size], gram[slot])
    new_size, is_solved = minimise(
        gram, linear, support, weights, size, 4 * n, scratch.factor, scratch.work, scratch.interrupt
    )

    scratch.slot_weights[:n] = 0
    for i in range(new_size):
        scratch.slot_weights[support[i]] = weights[i]
    new_size = n_new = 0
    for slot in range(n):
        if scratch.slot_weights[slot] > 0:
            support[new_size], n_new = slot, n_new + (slot >= size)
            scratch.slot_rows[new_size] = scratch.slot_rows[slot]
            scratch.slot_weights[new_size] = scratch.slot_weights[slot]
            new_size += 1
    for i in range(new_size):
        for k in range(new_size):
            gram[i, k] = gram[support[i], np.uintp(support[k])]
    return new_size, n_new, is_solved
