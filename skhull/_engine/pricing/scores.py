"""Scoring rows in float64. Every pricer's answer rests on this one routine.

A row's *score* is its violation less the optimality tolerance, so a row may enter the support
exactly if its score is positive. It is then lowered by a tiny share that depends on the row's
hash. So rows do not tie, and the best k rows are the same in whatever order they are met.
See "Float64 scores" in ``docs/numerics.rst``.
"""

import numpy as np

from ..data.rows import Rows, for_any_dtype, tie_breaker, widen
from ..runtime.jit import routine
from ..runtime.vectors import Array, Record, prefetch_row
from ..tolerances import CRUDE_BOUND_LOSS, ZERO_TIE_BREAK, float64_error
from .duals import Dual


@for_any_dtype
def score_rows(
    X: Array, rows: Rows, dual: Dual, indices: Array, scores: Array, needs_tight_bound: bool
) -> float:
    """Write the scores of some rows. Give a bound, at least 0, on their exact violations."""
    terms, origin, direction = dual
    d, scale, ahead = len(origin), rows.scale, 1 + 1024 // rows.data.shape[1]
    # No column spans more than 1, so for any edge Σ |vₖ eₖ| ≤ |v| |e| ≤ |v| √d. Where that
    # is near enough for a hyperplane's tolerance and rounding, a row is read only once.
    crude, error = terms.length * np.sqrt(d), float64_error(d)
    is_plane = not terms.curvature
    crude_tolerance = is_plane and terms.relative_tolerance * crude < terms.absolute_tolerance
    crude_rounding = not needs_tight_bound or error * crude < CRUDE_BOUND_LOSS * terms.length**2
    bound = 0.0
    for position in range(len(indices)):
        if position + ahead < len(indices):
            prefetch_row(rows.data[indices[position + ahead]])
        j = indices[position]
        row, along, square, size = X[j], 0.0, 0.0, 0.0  # v · e, |e|² and Σ |vₖ eₖ|
        if is_plane:
            for k in range(d):
                along += _edge(widen(row[k]), origin[k], scale[k]) * direction[k]

        if is_plane and along < -error * crude:
            pass  # It is behind the hyperplane, whatever the rounding.
        elif crude_tolerance and crude_rounding:
            square, size = d, crude
        else:
            total = 0.0
            for k in range(d):
                edge = _edge(widen(row[k]), origin[k], scale[k])
                term = edge * direction[k]
                total, square, size = total + term, square + edge * edge, size + abs(term)
            along, square = along if is_plane else total, d if crude_tolerance else square
        scores[position], ceiling = _score(terms, along, square, size, tie_breaker(rows, j), d)
        bound = max(bound, ceiling)

        # Squares underflow, but a row that equals the query must still come first.
        if terms.is_neighbour_search and not square:
            k = 0
            while k < d and widen(row[k]) == origin[k]:
                k += 1
            if k == d:
                scores[position] = 0.0
    return bound


@routine
def _edge(value: float, origin: float, scale: float) -> float:
    # In a routine of its own, since reordering it with the next product could overflow.
    return (value - origin) * scale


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
