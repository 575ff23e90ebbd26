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

from ..certificate import dual_value
from ..pricing.duals import Dual, set_dual, set_initial_cutoff
from ..pricing.quantised import BEND, LOSS, STEP, ByteRows, RoughRows, padded_width
from ..runtime.byte_dots import byte_dot, four_byte_dots
from ..runtime.interrupts import interrupt_flag, stop_if_interrupted
from ..runtime.jit import routine, vectorised
from ..runtime.vectors import Array, aligned, bring_forward, copy, dot, largest, prefetch_row
from ..tolerances import SHORTEST_LENGTH
from ..tuning import MOST_ROUGH_ROUNDS, ROUGH_ENTRANTS, ROUGH_NOISE, ROUGH_ZERO
from .points import Point
from .quadratic import factorise, new_scratch, resume


class RoughScratch(NamedTuple):
    target: Array  # (d,) t
    direction: Array  # (d,) v
    mixture: Array  # (d,) float32, y
    integers: Array  # (4, d) int16 Vectors to multiply the bytes by,
    steps: Array  # (4,) and what one of each stands for.
    # Slots hold the support, and the rows that may enter it.
    slot_rows: Array
    linear: Array  # b of `quadratic`, or -inf for a free slot
    gram: Array  # Times 1 - λ.
    support: Array  # Slots; behind them, those of the entrants.
    weights: Array
    descents: Array  # Of the support.
    factor: Array
    work: Array
    interrupt: Array


def new_rough_scratch(capacity: int, d: int) -> RoughScratch:
    n = capacity + max(ROUGH_ENTRANTS, capacity)
    target, direction = np.empty((2, d))
    linear, weights, descents = np.empty((3, n))
    slot_rows, support = np.empty((2, n), np.intp)
    vectors = (
        target,
        direction,
        np.empty(d, np.float32),
        aligned((4, padded_width(d)), np.int16),
        np.empty(4),
    )
    slots = slot_rows, linear, np.zeros((n, n)), support, weights, descents
    solver = *new_scratch(n, capacity), interrupt_flag()
    return RoughScratch(*vectors, *slots, *solver)


@routine
def descend_roughly(
    scratch: RoughScratch,
    rows: RoughRows,
    point: Point,
    dual: Dual,
    members: Array,
    scores: Array,
    locality: float,
    threshold: float,
) -> int:
    """Improve a point on its working set, and renew its dual iterate and the scores.

    Give how many rows entered.
    """
    size, support, descents = point.state.size, point.support, scratch.descents
    for k in range(len(scratch.target)):
        scratch.target[k] = (point.query[k] - rows.centre[k]) * rows.scale[k]
    n_slots = n_entered = 0
    is_stuck, is_zero, level, shift = False, False, 0.0, 0.0
    for number in range(MOST_ROUGH_ROUNDS + 1):
        gain, length, is_zero = _write_direction(scratch, rows.rounded, point, locality)
        _score(rows.rounded, scratch.integers[0], gain, locality, support[:size], descents)
        _score(rows.rounded, scratch.integers[0], gain, locality, members, scores)
        level, n_entrants = descents[largest(descents[:size])], 0
        for k in range(len(scores)):
            scores[k] -= level
            n_entrants += scores[k] > 0
        if not n_entrants or is_zero or is_stuck or number == MOST_ROUGH_ROUNDS:
            break
        # As in `wolfe`, the working set should clear a threshold with room for the other rows.
        if (
            number
            and not locality
            and scores[largest(scores)] < length * (length - threshold) / 4
        ):
            break

        if not n_slots:
            n_slots = size
            size, shift = _factor_support(scratch, rows.rounded, point, level, locality)
        n_entrants = min(n_entrants, max(ROUGH_ENTRANTS, size // 2))
        bring_forward(scores, members, n_entrants)
        n_slots = _load(
            scratch, rows.rounded, size, n_slots, members[:n_entrants], scores, locality
        )
        n_new, is_solved = _solve(scratch, point, size, n_slots, shift, members[:n_entrants])
        size, n_entered, is_stuck = (
            point.state.size,
            n_entered + n_new,
            not (is_solved and n_new),
        )

    point.state.uses_qr = False  # QR would trust the residual.
    point.state.is_rough, point.state.is_inside = True, is_zero
    set_dual(dual, rows.centre, scratch.direction, locality)
    set_initial_cutoff(dual.terms, scores, size, -level)
    value, rounding = dual_value(scratch.direction, scratch.target, locality)
    point.state.dual_value = value - rounding
    copy(point.residual, scratch.direction)
    return n_entered


@routine
def _write_direction(
    scratch: RoughScratch, rows: ByteRows, point: Point, locality: float
) -> tuple[float, float, bool]:
    """Write v, also as integers b. Give v / b, |v|, and whether v is mere rounding."""
    mixture, direction, d = scratch.mixture, scratch.direction, len(scratch.direction)
    mixture[:] = 0
    mean_step = variance = 0.0
    for i in range(point.state.size):
        share = np.float32(point.weights[i] * rows.terms[point.support[i], STEP])
        _add_bytes(mixture, share, rows.data[point.support[i]])
        mean_step += float(share)
        variance += (point.weights[i] * rows.terms[point.support[i], LOSS]) ** 2
    for k in range(d):
        y = mixture[k] - mean_step * np.int32(rows.zeros[k])
        direction[k] = scratch.target[k] - (1 - locality) * y
    # By Cauchy-Schwarz, no product of b with bytes overflows if |b| ≤ 2²² / √d.
    length = np.sqrt(dot(direction, direction))
    gain = max(length / min(2.0**22 / np.sqrt(d), 32000.0), SHORTEST_LENGTH)
    for k in range(d):
        scratch.integers[0, k] = np.int32(np.rint(direction[k] * (1 / gain)))
    # Flat rows are not flat as bytes, and a descent could go on fitting their errors.
    return gain, length, length < max(ROUGH_ZERO * mean_step, ROUGH_NOISE * np.sqrt(variance))


@vectorised
def _add_bytes(out: Array, factor: np.float32, row: Array) -> None:
    for k in range(len(out)):
        out[k] += factor * np.float32(np.int32(row[k]))


@routine
def _score(
    rows: ByteRows,
    direction: Array,
    gain: float,
    locality: float,
    indices: Array,
    descents: Array,
) -> None:
    """Write the descents of some rows."""
    offset = byte_dot(rows.zeros, direction)
    for k in range(len(indices)):
        if k + 4 < len(indices):
            prefetch_row(rows.data[indices[k + 4]])
        j = indices[k]
        along = (byte_dot(rows.data[j], direction) - offset) * gain * rows.terms[j, STEP]
        descents[k] = along + locality * rows.terms[j, BEND]


@routine
def _factor_support(
    scratch: RoughScratch, rows: ByteRows, point: Point, level: float, locality: float
) -> tuple[int, float]:
    """Put the support in the first slots. Give how many are independent, and the shift."""
    size, gram, linear = point.state.size, scratch.gram, scratch.linear
    for i in range(size):
        scratch.slot_rows[i], scratch.support[i] = point.support[i], i
        scratch.weights[i] = point.weights[i]
    _write_gram(scratch, rows, 0, size, locality)
    shift = 0.0
    for i in range(size):  # A descent is b - G a, and adding a constant to all changes nothing.
        linear[i] = scratch.descents[i] - level + dot(point.weights[:size], gram[i])
        shift += point.weights[i] * gram[i, i]
    shift += rows.terms[point.support[0], STEP] ** 2  # A row at the centre has no length.
    support, weights = scratch.support, scratch.weights
    size = factorise(gram, shift, linear, support, weights, size, scratch.factor, scratch.work)
    return size, shift


@routine
def _load(
    scratch: RoughScratch,
    rows: ByteRows,
    size: int,
    n_slots: int,
    entrants: Array,
    scores: Array,
    locality: float,
) -> int:
    """Put some rows in the slots that the support leaves free. Give the number of slots."""
    support, linear, kept = scratch.support, scratch.linear, scratch.descents
    n_slots = max(n_slots, size + len(entrants))
    for i in range(size):
        kept[i] = linear[support[i]]
    linear[:n_slots] = -np.inf
    for i in range(size):
        linear[support[i]] = kept[i]
    slot = 0
    for k in range(len(entrants)):
        while linear[slot] > -np.inf:
            slot += 1
        support[size + k], scratch.slot_rows[slot], slot = slot, entrants[k], slot + 1

    _write_gram(scratch, rows, size, size + len(entrants), locality)
    level = linear[support[0]] - _pull(scratch, size, support[0])
    for k in range(len(entrants)):
        linear[support[size + k]] = level + scores[k] + _pull(scratch, size, support[size + k])
    return n_slots


@vectorised
def _pull(scratch: RoughScratch, size: int, slot: int) -> float:
    """Give one entry of G a."""
    total = 0.0
    for i in range(size):
        total += scratch.weights[i] * scratch.gram[slot, np.uintp(scratch.support[i])]
    return total


@routine
def _write_gram(
    scratch: RoughScratch, rows: ByteRows, start: int, stop: int, locality: float
) -> None:
    """Multiply the rows at some places of the support by those up to them, four at a time."""
    support, slot_rows, integers = scratch.support, scratch.slot_rows, scratch.integers
    for first in range(start, stop, 4):
        stop_if_interrupted(scratch.interrupt)
        last = min(first + 4, stop) - 1  # It stands in for those beyond it.
        slots = (
            support[first],
            support[min(first + 1, last)],
            support[min(first + 2, last)],
            support[last],
        )
        for i in range(4):
            _subtract_bytes(rows.data[slot_rows[slots[i]]], rows.zeros, integers[i])
            scratch.steps[i] = (1 - locality) * rows.terms[slot_rows[slots[i]], STEP]
        offsets = four_byte_dots(rows.zeros, integers)
        for other in support[: last + 1]:
            j, column = np.uintp(slot_rows[other]), np.uintp(other)
            products = four_byte_dots(rows.data[j], integers)
            for i in range(4):
                product = (products[i] - offsets[i]) * scratch.steps[i] * rows.terms[j, STEP]
                scratch.gram[np.uintp(slots[i]), column] = product
                scratch.gram[column, np.uintp(slots[i])] = product


@routine
def _subtract_bytes(row: Array, zeros: Array, out: Array) -> None:
    for k in range(len(out)):
        out[k] = np.int16(row[k]) - np.int16(zeros[k])


@routine
def _solve(
    scratch: RoughScratch, point: Point, size: int, n_slots: int, shift: float, entrants: Array
) -> tuple[int, bool]:
    """Move the point to the best on the slots. Give how many entered, and if that is sure."""
    support, weights, linear = scratch.support, scratch.weights, scratch.linear[:n_slots]
    solver = (scratch.factor, scratch.work, scratch.interrupt)
    size, is_solved = resume(
        scratch.gram, shift, linear, support, weights, size, 4 * n_slots, *solver
    )
    point.state.size, n_new = size, 0
    for i in range(size):
        j = point.support[i] = scratch.slot_rows[support[i]]
        point.weights[i] = weights[i]
        for entrant in entrants:
            n_new += j == entrant
    return n_new, is_solved
