"""`augmented` vectors rounded to bytes, with what the rounding can have cost.

Write a row's coordinates as z = s a + e, and a dual iterate's as p = g (b + δ), where a and b
are vectors of small integers. Then

    p · z = g (s b · a + b · e + δ · z) ≤ g (s b · a + |b| |e| + |δ| |z|).

The product b · a is exact, and the rest takes two numbers from each side. Most rows of uint8
serve as they are, with e = 0. See "Integer bounds" in ``docs/numerics.rst``.
"""

from typing import NamedTuple

import numpy as np

from ..data.hull import Hull
from ..runtime.batching import chunks
from ..runtime.byte_dots import byte_dot
from ..runtime.jit import kernel, routine, vectorised
from ..runtime.threads import map_in_threads
from ..runtime.vectors import Array, aligned
from ..tolerances import FLOAT32_UNDERFLOW, QUANTISING_ERROR, SMALLEST_STEP, float32_error
from ..tuning import LEAST_BYTE_THICKNESS, THICKNESS_SAMPLE
from .augmented import N_EXTRA, SQUARE, AugmentedDuals, augmented_rows, frame_of

# A row's terms are s, its augmented square, |e| and |z|. A dual iterate's multiply the last
# three. In the first place a sweep keeps the least bound that it wants.
STEP, LEAST, BEND, LOSS, LENGTH, N_TERMS = 0, 0, 1, 2, 3, 4
_ZERO_BYTE = 128


class ByteRows(NamedTuple):
    data: Array  # (n, d rounded up to a multiple of 4) uint8, read-only: a + zeros
    zeros: Array  # (the same width,) uint8
    terms: Array  # (n, N_TERMS) float32


class RoughRows(NamedTuple):
    """The bytes of a whole table, and how their coordinates were taken."""

    rounded: ByteRows
    centre: Array  # (d,) in the user's units
    scale: Array  # (d,)


class ByteDuals(NamedTuple):
    """A row's violation is at most ``gain * bound + shift``; see `write_bounds`."""

    data: Array  # (m, as wide as the rows) int16: b
    offsets: Array  # (m,) b · zeros
    terms: Array  # (m, N_TERMS) float32
    gains: Array
    shifts: Array
    are_bounds: bool  # Otherwise the terms for the rounding are 0, and these are estimates.


def padded_width(d: int) -> int:
    return -(-d // 4) * 4


def has_own_bytes(hull: Hull) -> bool:
    """Tell whether the table itself can be the ``data`` of its `ByteRows`."""
    d, is_plain = len(hull.scale), (hull.factors == 1).all()
    return hull.table.dtype == np.uint8 and d == padded_width(d) and bool(is_plain)


def suits_bytes(hull: Hull) -> bool:
    """Tell whether the rows are thick beside what rounding them to bytes loses.

    Their *thickness* is a typical row's distance from the span of a few others. It is too small
    for flat data, far clusters, sentinels or one huge column. Nearly every row would then be
    in doubt, and each pass would be made again in float32.
    """
    if has_own_bytes(hull):
        return True
    n, d = len(hull.distinct), len(hull.scale)
    sample = augmented_rows(hull, hull.distinct[:: 1 + n // THICKNESS_SAMPLE].copy())
    edges = sample[:, :d].astype(np.float64)
    basis, others = np.linalg.qr(edges[::2][: d // 4].T)[0], edges[1::2]
    thickness = np.median(np.linalg.norm(others - others @ basis @ basis.T, axis=1))
    return bool(thickness > LEAST_BYTE_THICKNESS * quantise_rows(sample).terms[:, LOSS].mean())


def byte_rows(hull: Hull, indices: Array | None = None, n_threads: int = 1) -> ByteRows:
    """Give the bytes of some rows of a hull's table, by default of all."""
    d, is_own = len(hull.scale), indices is None and has_own_bytes(hull)
    chosen = np.arange(len(hull.table)) if indices is None else indices
    data = aligned((0 if is_own else len(chosen), padded_width(d)), np.uint8)
    terms = np.empty((len(chosen), N_TERMS), np.float32)

    def quantise(part: slice) -> None:
        _quantise_rows(augmented_rows(hull, chosen[part]), data[part], terms[part])

    map_in_threads(quantise, list(chunks(len(chosen), d)), n_threads)
    if not is_own:
        return _finished(data, terms)
    terms[:, STEP] = hull.scale[0]
    return ByteRows(hull.rows.data, hull.cached(frame_of).centre.astype(np.uint8), terms)


def quantise_rows(augmented: Array) -> ByteRows:
    n, d = len(augmented), augmented.shape[1] - N_EXTRA
    data, terms = aligned((n, padded_width(d)), np.uint8), np.empty((n, N_TERMS), np.float32)
    _quantise_rows(augmented, data, terms)
    return _finished(data, terms)


def _finished(data: Array, terms: Array) -> ByteRows:
    data.flags.writeable = False
    return ByteRows(data, np.full(data.shape[1], _ZERO_BYTE, np.uint8), terms)


def quantise_duals(
    augmented: AugmentedDuals, zeros: Array, largest: int, *, as_bounds: bool = True
) -> ByteDuals:
    """Round to integers up to ``largest`` in size, for bounds or else for mere estimates."""
    m = len(augmented.gains)
    data, terms = aligned((m, len(zeros)), np.int16), np.empty((m, N_TERMS), np.float32)
    duals = ByteDuals(
        data, np.empty(m, np.int32), terms, augmented.gains.copy(), augmented.shifts, as_bounds
    )
    _quantise_duals(augmented.vectors, zeros, largest, duals)
    if not as_bounds:
        terms[:, LOSS] = terms[:, LENGTH] = 0
    return duals


def finest(d: int) -> int:
    """Give the largest integers of which d products with bytes still fit in 32 bits."""
    return min(2**23 // d, 2**14)


@routine
def write_bounds(rows: ByteRows, places: Array, duals: ByteDuals, k: int, out: Array) -> None:
    """Write s b · a plus the products of the other terms, for some rows and dual iterate k."""
    b, offset = duals.data[k], duals.offsets[k]
    loss, length, bend = duals.terms[k, LOSS], duals.terms[k, LENGTH], duals.terms[k, BEND]
    for r in range(len(places)):
        row, terms = rows.data[np.uintp(places[r])], rows.terms[np.uintp(places[r])]
        rest = terms[LOSS] * loss + terms[LENGTH] * length + terms[BEND] * bend
        out[r] = terms[STEP] * np.float32(byte_dot(row, b) - offset) + rest


@kernel
def _quantise_rows(augmented: Array, data: Array, terms: Array) -> None:
    """Write the rows' terms, and their bytes if there is room for any."""
    d = augmented.shape[1] - N_EXTRA
    margin = 1 + 2 * float32_error(d)  # For a float32 sum of squares.
    for j in range(len(augmented)):
        z, square, step, loss = augmented[j, :d], augmented[j, SQUARE], np.float32(0), 0.0
        if len(data):
            step = np.float32(max(_peak(z) / 127, SMALLEST_STEP))
            data[j, d:] = _ZERO_BYTE
            loss = float(step) * _round(z, step, _ZERO_BYTE, data[j])[1] * margin
        length = np.sqrt(d * FLOAT32_UNDERFLOW - 2 * square) * margin
        terms[j, STEP], terms[j, LOSS] = step, loss + QUANTISING_ERROR * length
        terms[j, LENGTH], terms[j, BEND] = length, square


@kernel
def _quantise_duals(vectors: Array, zeros: Array, largest: int, out: ByteDuals) -> None:
    d = vectors.shape[1] - N_EXTRA
    margin = 1 + 2 * float32_error(d)
    for i in range(len(vectors)):
        p, terms = vectors[i, :d], out.terms[i]
        gain = np.float32(max(_peak(p) / largest, SMALLEST_STEP))
        length, loss = _round(p, gain, 0, out.data[i])
        terms[LOSS] = length * margin
        terms[LENGTH] = (loss + QUANTISING_ERROR * length) * margin
        terms[BEND] = vectors[i, SQUARE] / gain * (1 - QUANTISING_ERROR)
        out.offsets[i] = byte_dot(zeros, out.data[i])
        out.gains[i] *= gain


@vectorised
def _round(values: Array, step: np.float32, zero: int, out: Array) -> tuple[float, float]:
    """Write the nearest whole numbers of steps. Give their length, and that of the rest."""
    inverse, square, rest_square = np.float32(1) / step, np.float32(0), np.float32(0)
    for k in range(len(values)):
        steps = values[k] * inverse
        whole = np.rint(steps)
        out[k] = np.int32(whole) + zero
        square += whole * whole
        rest_square += (steps - whole) * (steps - whole)
    return np.sqrt(float(square)), np.sqrt(rest_square + len(values) * FLOAT32_UNDERFLOW)


@routine
def _peak(values: Array) -> float:
    """Give the largest size among some float32 values."""
    # Sizes are in the order of their bits, and a maximum of integers is vectorised.
    peak = np.int32(0)
    for k in range(len(values)):
        peak = max(peak, np.float32(abs(values[k])).view(np.int32))
    return float(np.int32(peak).view(np.float32))
