"""Rows and dual iterates as float32 vectors, whose inner product bounds a violation.

Let z be a row's edge from the centre of the data, and o the origin's. With p = v + κ o,

    violation = p · z - κ |z|² / 2 - offset,    offset = v · o + κ |o|² / 2.

So the *augmented* row and dual iterate

    [z, -(1 - γ) |z|² / 2, |z / w|]    and    [p, κ, γ |p * w|]

have an inner product that exceeds the first two terms by γ (κ |z|² / 2 + |p * w| |z / w|). By
Cauchy-Schwarz that covers the rounding of a float32 sum in any order, whatever the weights w
of the columns. Their spreads make it tight. See "Float32 bounds" in ``docs/numerics.rst``.
"""

from typing import NamedTuple

import numpy as np

from ..data.hull import Hull
from ..data.rows import Rows, read_edge
from ..runtime.jit import kernel, vectorised
from ..runtime.vectors import Array, norm
from ..tolerances import (
    FLOAT32_UNDERFLOW,
    FLOAT32_WIDTH,
    FLOAT32_WIDTH_SHARE,
    float32_error,
    float64_error,
)
from .duals import Duals, dual_of

# The columns that follow the d coordinates.
SQUARE, ERROR, N_EXTRA = -2, -1, 2


class Frame(NamedTuple):
    """The coordinates of augmented rows."""

    centre: Array  # (d,) in the user's units
    widths: Array  # (d,) w, 0 for a constant column
    inverse_widths: Array  # (d,) float32, 0 likewise


class AugmentedDuals(NamedTuple):
    """A row's violation is at most ``gain * (vector @ augmented row) + shift``."""

    vectors: Array  # (m, d + 2) float32
    gains: Array  # (m,)
    shifts: Array  # (m,)


def frame_of(hull: Hull) -> Frame:
    medians, spreads, _ = hull.table.columns
    ranges = hull.table.box[1] - hull.table.box[0]
    # The floors keep float32 from overflowing on an outlier.
    widths = np.maximum(spreads, FLOAT32_WIDTH_SHARE * ranges) * hull.scale
    widths = np.where(ranges > 0, np.maximum(widths, FLOAT32_WIDTH), 0)
    inverses = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 0)
    return Frame(medians, widths, inverses.astype(np.float32))


def augmented_rows(hull: Hull, indices: Array) -> Array:
    augmented = np.empty((len(indices), len(hull.scale) + N_EXTRA), np.float32)
    write_augmented_rows(hull.rows, hull.cached(frame_of), indices, augmented)
    return augmented


def augmented_duals(hull: Hull, duals: Duals, queries: Array) -> AugmentedDuals:
    m, d = len(queries), len(hull.scale)
    augmented = AugmentedDuals(np.empty((m, d + N_EXTRA), np.float32), *np.empty((2, m)))
    frame, queries = hull.cached(frame_of), np.ascontiguousarray(queries)
    _write_augmented_duals(hull.scale, frame, duals, queries, augmented, np.empty((2, d)))
    return augmented


@kernel
def write_augmented_rows(rows: Rows, frame: Frame, indices: Array, augmented: Array) -> None:
    d = len(frame.centre)
    for position in range(len(indices)):
        row = augmented[position]
        read_edge(rows, indices[position], frame.centre, row)
        plain, weighted = _squares(row, frame.inverse_widths)
        row[SQUARE] = (float32_error(d) - 1) * plain / 2
        row[ERROR] = np.sqrt(weighted + d * FLOAT32_UNDERFLOW)


@vectorised
def _squares(z: Array, inverse_widths: Array) -> tuple[float, float]:
    """Give |z|² and |z / w|²."""
    plain = weighted = np.float32(0)
    for k in range(len(inverse_widths)):
        plain += z[k] * z[k]
        weighted += (z[k] * inverse_widths[k]) * (z[k] * inverse_widths[k])
    return plain, weighted  # type: ignore[return-value]


@kernel
def _write_augmented_duals(
    scale: Array,
    frame: Frame,
    duals: Duals,
    queries: Array,
    out: AugmentedDuals,
    scratch: Array,
) -> None:
    o, p, d = scratch[0], scratch[1], len(scale)
    for position in range(len(queries)):
        dual, vector = dual_of(duals, queries[position]), out.vectors[position]
        curvature = dual.terms.curvature
        for k in range(d):
            o[k] = (dual.origin[k] - frame.centre[k]) * scale[k]
        along, size, origin_square = _add_origin(dual.direction, curvature, o, p)

        # Dividing by the gain brings every coordinate into [-1, 1].
        gain = max(norm(p), curvature)
        weighted_square = _write_coordinates(p, 1 / gain, frame.widths, vector)
        vector[SQUARE] = curvature / gain
        vector[ERROR] = float32_error(d) * np.sqrt(weighted_square) + FLOAT32_UNDERFLOW

        offset = along + curvature * origin_square / 2
        rounding = 2 * float64_error(d) * (size + curvature * origin_square)
        underflow = (d + 8) * FLOAT32_UNDERFLOW * gain
        out.gains[position] = gain
        out.shifts[position] = rounding + underflow + dual.terms.anchor_perturbation - offset


@vectorised
def _add_origin(v: Array, curvature: float, o: Array, p: Array) -> tuple[float, float, float]:
    """Write p. Give v · o, Σ |vₖ oₖ| and |o|²."""
    along = size = square = 0.0
    for k in range(len(p)):
        p[k] = v[k] + curvature * o[k]
        along, size, square = along + v[k] * o[k], size + abs(v[k] * o[k]), square + o[k] ** 2
    return along, size, square


@vectorised
def _write_coordinates(p: Array, factor: float, widths: Array, vector: Array) -> float:
    """Write p times a factor, and give the squared length of that times w."""
    square = 0.0
    for k in range(len(p)):
        vector[k] = p[k] * factor
        square += (vector[k] * widths[k]) ** 2
    return square
