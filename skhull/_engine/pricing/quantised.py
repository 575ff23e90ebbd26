"""`augmented` vectors rounded to bytes, with what the rounding can have cost.

Write a row's coordinates in units of the columns' widths as y = s a + e, and a dual iterate's
in the inverse units as p = g (b + δ), where a and b are vectors of small integers. Then

    p · y = g (s b · a + b · e + δ · y) ≤ g (s b · a + |b| |e| + |δ| |y|).

The product b · a is exact, and the rest takes two numbers from each side. Rows of uint8 serve
as they are, with s = 1 and e = 0. See "Integer bounds" in ``docs/numerics.rst``.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel, vectorised
from ..runtime.vectors import Array
from ..tolerances import FLOAT32_UNDERFLOW, QUANTISING_ERROR, float32_error
from .augmented import ERROR, N_EXTRA, SQUARE, AugmentedDuals, Frame

# A row's terms are s, |e|, |y| and its square. A dual iterate's multiply all but the first,
# in whose place it keeps the least bound that is wanted.
STEP, LEAST, LOSS, LENGTH, BEND, N_TERMS = 0, 0, 1, 2, 3, 4
ZERO_BYTE = 128  # Rounded rows are unsigned, and hold a + 128.


class ByteRows(NamedTuple):
    data: Array  # (any number, d rounded up to a multiple of 4) uint8, read-only
    places: Array  # (n,) Where each row is in that.
    terms: Array  # (n, N_TERMS) float32


class ByteDuals(NamedTuple):
    """A row's violation is at most ``gain * bound + shift``, with `bound` as below."""

    data: Array  # (m, as the rows) int8
    offsets: Array  # (m,) int32; b · a is this plus the product with the row's bytes.
    terms: Array  # (m, N_TERMS) float32
    gains: Array
    shifts: Array


def padded_width(d: int) -> int:
    return -(-d // 4) * 4


def quantise_duals(
    augmented: AugmentedDuals, frame: Frame, zeros: Array, largest: int
) -> ByteDuals:
    """Round to integers up to ``largest``, for rows in which the bytes ``zeros`` mean 0."""
    m, d = len(augmented.gains), len(frame.widths)
    duals = ByteDuals(
        data=np.zeros((m, padded_width(d)), np.int8),
        offsets=np.empty(m, np.int32),
        terms=np.empty((m, N_TERMS), np.float32),
        gains=augmented.gains.copy(),
        shifts=augmented.shifts,
    )
    _quantise_duals(augmented.vectors, frame.widths, zeros, largest, duals)
    return duals


@kernel
def _quantise_duals(
    vectors: Array, widths: Array, zeros: Array, largest: int, out: ByteDuals
) -> None:
    for i in range(len(vectors)):
        vector, terms = vectors[i], out.terms[i]
        # The floor keeps the terms finite where the direction is next to nothing.
        peak = max(_peak(vector, widths), vector[ERROR], vector[SQUARE] * 2.0**-60)
        gain = peak / largest
        square, loss_square, offset = _round_dual(vector, widths, zeros, gain, out.data[i])
        length, loss = np.sqrt(square), np.sqrt(loss_square)
        terms[LOSS] = length * (1 + QUANTISING_ERROR)
        terms[LENGTH] = (loss + vector[ERROR] / gain) * (1 + QUANTISING_ERROR)
        terms[LENGTH] += length * QUANTISING_ERROR
        terms[BEND] = vector[SQUARE] / gain * (1 - QUANTISING_ERROR)
        out.offsets[i] = -offset
        out.gains[i] *= gain


@vectorised
def _round_dual(
    vector: Array, widths: Array, zeros: Array, gain: float, out: Array
) -> tuple[float, float, float]:
    """Write b. Give |b|², |δ|² and b · zeros."""
    square = loss_square = offset = 0.0
    inverse = 1 / gain
    for k in range(len(widths)):
        exact = vector[k] * widths[k] * inverse
        whole = np.rint(exact)
        out[k] = np.int32(whole)
        square, loss_square = square + whole * whole, loss_square + (exact - whole) ** 2
        offset += whole * np.int32(zeros[k])
    return square, loss_square, offset


@kernel
def quantise_rows(augmented: Array, inverse_widths: Array, data: Array, terms: Array) -> None:
    """Write the bytes of some augmented rows and their terms; with no ``data``, exact ones."""
    d = augmented.shape[1] - N_EXTRA
    for j in range(len(augmented)):
        row, step, loss_square = augmented[j], np.float32(1), np.float32(0)
        if len(data):
            step = np.float32(max(_peak(row, inverse_widths), 2.0**-100) / 127)
            loss_square = _round_row(row, inverse_widths, step, data[j])
        length = row[ERROR] * (1 + float32_error(d))
        loss = step * np.sqrt(loss_square + d * FLOAT32_UNDERFLOW) * (1 + float32_error(d))
        terms[j, STEP], terms[j, LOSS] = step, loss + length * QUANTISING_ERROR
        terms[j, LENGTH], terms[j, BEND] = length, row[SQUARE]


@vectorised
def _round_row(row: Array, inverse_widths: Array, step: np.float32, out: Array) -> np.float32:
    """Write a + 128, and give |e / s|²."""
    loss_square, inverse = np.float32(0), np.float32(1) / step
    for k in range(len(inverse_widths)):
        exact = row[k] * inverse_widths[k] * inverse
        whole = np.rint(exact)
        out[k] = np.int32(whole) + ZERO_BYTE
        loss_square += (exact - whole) * (exact - whole)
    return loss_square


@vectorised
def _peak(values: Array, factors: Array) -> float:
    """Give the largest size of a product, rounded to float32."""
    # Such numbers are in the order of their bits, and a maximum of integers is vectorised.
    peak = np.int32(0)
    for k in range(len(factors)):
        peak = max(peak, np.float32(abs(values[k] * factors[k])).view(np.int32))
    return float(np.int32(peak).view(np.float32))
