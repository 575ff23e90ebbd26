"""Proposing weights for one working set of sparse rows. Nothing here proves anything.

With E the edges and t the target, the objective is 2 (aᵀG a / 2 - bᵀa) plus a constant, where
G = (1 - λ) E Eᵀ and bᵢ = (1 - λ) eᵢ · t - λ |eᵢ - t|² / 2. Usually G is formed.

A query that shares little with any row, such as an empty document, gives weight to thousands.
They are then nearly orthogonal, which suits projected gradient steps, with momentum that
restarts (B. O'Donoghue and E. Candès, "Adaptive restart for accelerated gradient schemes",
Foundations of Computational Mathematics 15, 2015). Those need only products with E. One
long column that all rows share makes them crawl, and then G is formed after all, if it fits.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.sparse.linalg import LinearOperator, lsmr

from .. import tuning
from ..active_set.quadratic import minimise, new_scratch
from ..runtime.interrupts import check_interrupt, interrupt_flag
from ..runtime.jit import kernel
from ..runtime.vectors import Array
from ..tolerances import EPS, THIN_PIVOT
from .edges import Edges, gram_matrix, products, residual_of


class Programme(NamedTuple):
    """The problem of one query on k rows, in the columns that they touch."""

    edges: Edges
    target: Array
    squares: Array  # (k,) |eᵢ - t|²
    locality: float

    def descents(self, residual: Array) -> Array:
        """Give b - G a, for the weights that leave this residual."""
        along = products(self.edges, residual)
        return (1 - self.locality) * along - self.locality / 2 * self.squares

    def objective(self, weights: Array, residual: Array) -> float:
        moment = weights @ self.squares
        return (1 - self.locality) * (residual @ residual) + self.locality * moment


def improve(
    programme: Programme, start: Array, max_steps: int, accuracy: float, most_values: int
) -> Array:
    """Give weights (k,), from those of the first few rows.

    A search may stop once no row's violation is above ``accuracy`` times the objective.
    """
    k = len(programme.squares)
    weights = np.concatenate([start, np.zeros(k - len(start))])
    if k > tuning.MOST_SPARSE_GRAM_ROWS:
        weights, is_accurate = _follow_gradient(programme, weights, max_steps, accuracy)
        if is_accurate or 2 * k * k > most_values:
            return weights
    gram = gram_matrix(programme.edges, len(programme.target))
    linear = programme.descents(programme.target) / (1 - programme.locality)
    support, scratch = np.argsort(weights == 0, kind="stable"), new_scratch(k, k)
    weights, size = weights[support], int(np.count_nonzero(weights))
    size = _minimise(
        gram, linear, support, weights, size, max_steps, *scratch, interrupt_flag()
    )
    return np.bincount(support[:size], weights[:size], k)


def refinement(edges: Edges, residual: Array) -> Array:
    """Give the change in weights, of sum 0, that takes most off a residual.

    Its error is relative to that residual, and not to the rows, which may be far longer.
    """

    def mix(change: Array) -> Array:
        check_interrupt()
        return residual_of(edges, change.mean() - change, np.zeros(len(residual)))

    def spread(vector: Array) -> Array:
        along = products(edges, vector)
        return along - along.mean()

    operator = LinearOperator((len(residual), len(edges.squares)), mix, spread, dtype=float)
    change = lsmr(operator, residual, atol=EPS, btol=EPS, maxiter=tuning.MOST_SPARSE_STEPS)[0]
    return change - change.mean()


def is_tangled(edges: Edges, n_columns: int) -> Array:
    """Mark the rows that are left if those with columns of their own are removed, repeatedly.

    A column that one row alone has fixes that row's weight.
    """
    pattern = edges._replace(values=np.ones(len(edges.values)))
    squared = edges._replace(values=edges.values**2)
    least = THIN_PIVOT**2 * (edges.squares + edges.squares.mean())
    remains = np.ones(len(least), bool)
    while True:
        counts = -residual_of(pattern, remains.astype(float), np.zeros(n_columns))
        is_fixed = remains & (products(squared, (counts == 1).astype(float)) > least)
        if not is_fixed.any():
            return remains
        remains &= ~is_fixed


def is_thin(edges: Edges, n_columns: int) -> bool:
    """Tell whether rows are so near to affine dependence that rounding moves their weights."""
    gram = gram_matrix(edges, n_columns)
    gram += edges.squares.mean() or 1.0  # As in `quadratic`.
    lengths = np.sqrt(gram.diagonal())
    factor, failure = dpotrf(gram.T, overwrite_a=True, clean=False)
    return bool(failure or (factor.diagonal() < THIN_PIVOT * lengths).any())


@kernel
def _minimise(
    gram: Array,
    linear: Array,
    support: Array,
    weights: Array,
    size: int,
    max_steps: int,
    factor: Array,
    work: Array,
    flag: Array,
) -> int:
    return minimise(gram, linear, support, weights, size, max_steps, factor, work, flag)[0]


def _follow_gradient(
    programme: Programme, weights: Array, max_steps: int, accuracy: float
) -> tuple[Array, bool]:
    """Give better weights, and whether they have the accuracy."""
    edges, target = programme.edges, programme.target
    paces = 1 / (edges.squares + edges.squares.mean() / 16)  # Long rows take short steps.
    descents = programme.descents(residual_of(edges, weights, target))
    ahead, descents_ahead, run = weights, descents, 0
    for _ in range(max_steps):
        check_interrupt()
        new = _onto_simplex(ahead + paces * descents_ahead, paces)
        residual = residual_of(edges, new, target)
        new_descents, step = programme.descents(residual), new - ahead
        if step @ (descents_ahead - new_descents) > step @ (step / paces):  # Too long a step.
            paces /= 2
            continue
        violation = new_descents.max() - new @ new_descents
        objective = programme.objective(new, residual)
        # Inside the hull the objective falls faster than the violation, down to its rounding.
        if violation <= accuracy * objective or objective <= EPS**2 * (new @ edges.squares):
            return new, True
        run = 0 if (step / paces) @ (new - weights) < 0 else run + 1
        momentum = run / (run + 3)
        ahead = new + momentum * (new - weights)
        descents_ahead = new_descents + momentum * (new_descents - descents)
        weights, descents = new, new_descents
    return weights, False


def _onto_simplex(goals: Array, paces: Array) -> Array:
    """Give the convex weights of least Σ (aᵢ - goalᵢ)² / paceᵢ, by Michelot's method."""
    is_used = np.ones(len(goals), bool)
    while True:
        weights = goals - paces * ((goals @ is_used - 1) / (paces @ is_used))
        if not (is_used & (weights <= 0)).any():
            return np.where(is_used, weights, 0.0)
        is_used &= weights > 0
