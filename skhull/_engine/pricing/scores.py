"""Scoring rows in float64. Every pricer's answer rests on this one routine.

A row's *score* is its violation less the optimality tolerance, so a row may enter the support
exactly if its score is positive. It is then lowered by a tiny share that depends on the row's
hash. So no two rows tie, and the best k rows are the same in whatever order they are met.
See "Float64 scores" in ``docs/numerics.rst``.
"""

import numpy as np

from ..data.rows import Rows, for_any_dtype, tie_breaker, widen
from ..runtime.intrinsics import prefetch
from ..runtime.jit import routine
from ..runtime.vectors import Array, Record
from ..tolerances import CRUDE_BOUND_LOSS, ZERO_TIE_BREAK, float64_error
from .duals import Dual


@for_any_dtype
def score_rows(
    X: Array, rows: Rows, dual: Dual, indices: Array, scores: Array, needs_tight_bound: bool
) -> float:
    """Write the scores of some rows. Give a bound, at least 0, on their exact violations."""
    terms, origin, normal = dual
    d, ahead = len(origin), 1 + 1024 // rows.data.shape[1]
    # No column spans more than 1, so for any edge Σ |vₖ eₖ| ≤ |v| |e| ≤ |v| √d. Where that
    # is near enough for a hyperplane's tolerance and rounding, a row is read only once.
    crude, error = terms.length * np.sqrt(d), float64_error(d)
    is_plane = not terms.curvature
    crude_tolerance = is_plane and terms.relative_tolerance * crude < terms.absolute_tolerance
    crude_rounding = not needs_tight_bound or error * crude < CRUDE_BOUND_LOSS * terms.length**2
    bound = 0.0
    for position in range(len(indices)):
        if position + ahead < len(indices):
            upcoming = rows.data[indices[position + ahead]]
            for byte in range(0, min(len(upcoming), 4096), 64):
                prefetch(upcoming, byte)
        j = indices[position]
        row, along = X[j], 0.0
        if terms.length:
            for k in range(d):
                along += (widen(row[k]) - origin[k]) * normal[k]

        square, size = 0.0, 0.0  # |e|² and Σ |vₖ eₖ|, if they can matter.
        if terms.is_neighbour_search:
            for k in range(d):
                square += _square(widen(row[k]) - origin[k], rows.scale[k])
        elif not is_plane or along >= -error * crude:
            size = crude
            if not (crude_tolerance and crude_rounding):
                size = 0.0
                for k in range(d):
                    difference = widen(row[k]) - origin[k]
                    square += _square(difference, rows.scale[k])
                    size += abs(difference * normal[k])
            square = d if crude_tolerance else square
        scores[position], ceiling = _score(terms, along, square, size, tie_breaker(rows, j), d)
        bound = max(bound, ceiling)

        # Squares underflow, but a row that equals the query must still come first.
        if terms.is_neighbour_search and not square:
            is_equal = True
            for k in range(d):
                is_equal &= widen(row[k]) == origin[k]
            if is_equal:
                scores[position] = 0.0
    return bound


@routine
def _square(difference: float, scale: float) -> float:
    # In a routine of its own, as reordering these products could overflow.
    edge = difference * scale
    return edge * edge


@routine
def _score(
    terms: Record, along: float, square: float, size: float, h: float, d: int
) -> tuple[float, float]:
    """Give a row's score, and a bound on its exact violation."""
    bend = terms.curvature * square
    violation = along - bend / 2 + (terms.anchor_perturbation - terms.perturbation * h)
    tolerance = terms.relative_tolerance * (np.sqrt(square) * terms.length + bend)
    score = break_tie(terms, violation - tolerance - terms.absolute_tolerance, h)
    return score - ZERO_TIE_BREAK * (1 + h), violation + float64_error(d) * (size + bend / 2)


@routine
def break_tie(terms: Record, score: float, h: float) -> float:
    """Lower a score. This keeps its sign, and takes a bound on it to a bound on the result."""
    return score * (1 - np.copysign(terms.tie_break * h, score))
