"""Queries that one Euclidean solve cannot settle, as some columns are far wider than the rest.

Beside a sentinel of 1e20, a solve may take a miss of 2 for rounding, overlook that two far rows
cancel, or find a hyperplane that no far row is provably behind. `certificate` accepts none of
those. So the query is solved again with the wide columns *shrunk*:

- Shrinking lengthens no residual. So a lower bound in the new metric holds in the true one.
- A column that is still far wider than the distance acts as a constraint, in either metric. So
  the weights rebuild it, and the nearest point hardly moves.

Two choices take turns. The first shrinks the columns in which the latest support is wide. The
second shrinks the whole range of those that the residual hardly uses, which brings far rows
into play. The best weights and the best bound are kept, and are judged in the true metric.
See "Wide columns" in ``docs/numerics.rst``.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from .active_set.points import new_points
from .certificate import Claims, certify, column_rounding, lengths, misses
from .data.hull import Hull
from .loop import ColumnGeneration, starting_at
from .pricing.protocol import Pricer
from .problem import Problem, Solution
from .runtime.batching import batches_by_key
from .runtime.vectors import Array
from .tolerances import IDLE_COLUMNS, SHRUNK_WIDTHS, SLIGHT_MISS

# It gives a solution, and which of its queries may have more local weights.
Solver = Callable[[Hull, Array, Problem], tuple[Solution, Array]]


def is_open(solution: Solution) -> Array:
    """Mark the answers that are unproved, or may yet be 0."""
    return ~solution.converged | ((solution.distances > 0) & (solution.lower_bounds == 0))


def settle(
    pricer: Pricer,
    problem: Problem,
    claims: Claims,
    solution: Solution,
    which: Array,
    solve: Solver,
) -> Solution:
    """Give better answers for some queries, whose claims were judged to be this solution."""
    normals = claims.points.residuals[which] * pricer.hull.unit
    shrinking = _Shrinking(
        pricer,
        replace(problem.of_queries(which), with_residuals=True),
        claims,
        which,
        replace(solution.of_queries(which), residuals=normals),
    )
    for width, idle_share in zip(SHRUNK_WIDTHS, IDLE_COLUMNS, strict=True):
        for idle in (None, idle_share, None):
            if len(queries := np.flatnonzero(is_open(shrinking.best))):
                shrinking.attempt(queries, solve, width, idle)
    best = shrinking.best
    return replace(
        best,
        out_of_steps=solution.out_of_steps[which] & ~best.converged,
        residuals=best.residuals if problem.with_residuals else None,
    )


class _Shrinking:
    """The best answers so far of some queries, and what was last tried for each."""

    def __init__(
        self, pricer: Pricer, problem: Problem, claims: Claims, which: Array, first: Solution
    ) -> None:
        self.pricer, self.hull, self.problem, self.claims = pricer, pricer.hull, problem, claims
        self.Q, self.owes_locality = claims.points.queries[which], claims.is_unfinished[which]
        self.best = self.latest = first
        self.shares = np.ones(self.Q.shape)  # What the latest solve left of each column.

    def attempt(self, queries: Array, solve: Solver, width: float, idle: float | None) -> None:
        """Solve once more, and keep what is better.

        A column's width is that of the latest support. But if its share of the residual is
        below ``idle``, it is the whole range.
        """
        shares, is_slight = self._choose(queries, width, idle)
        is_new = (shares != self.shares[queries]).any(axis=1)
        queries, shares, is_slight = queries[is_new], shares[is_new], is_slight[is_new]
        self.shares[queries] = shares
        has_own_rows = (self.problem.n_neighbors or np.inf) < len(self.hull.distinct)
        for group in batches_by_key(np.c_[shares, is_slight, queries * has_own_rows]):
            some, hull = queries[group], self.hull
            starts = None if idle else self.latest.weights[some]
            problem = replace(self.problem.of_queries(some), reproducible=True, starts=starts)
            if has_own_rows:  # They stay those that are nearest in the true metric.
                rows = ColumnGeneration(self.pricer, self.Q[some], problem, 1).nearest_rows()
                hull, problem = hull.part(rows), replace(problem, n_neighbors=None, groups=None)
            if is_slight[group[0]]:  # Another metric would have other most local weights.
                problem = replace(problem, most_local=False, starts=self.best.weights[some])
            hull = hull.rescaled(hull.factors * shares[group[0]])
            found, owes_locality = solve(hull, self.Q[some], problem)
            self._keep(some, found, owes_locality | is_slight[group] & self.owes_locality[some])

    def _choose(self, queries: Array, width: float, idle: float | None) -> tuple[Array, Array]:
        """Give the shares (m, d) to which columns shrink, and which weights nearly do."""
        hull, Q, (low, high) = self.hull, self.Q[queries], self.hull.table.box
        spreads, distances = hull.table.columns.safe_spreads, self.best.distances[queries]
        errors, moments = misses(hull, Q, self.best.weights[queries])
        errors[errors <= column_rounding(spreads + moments, Q)] = 0
        errors *= hull.factors
        # The size of the columns that the residual is in, as `size_along` gives it.
        directions = errors / np.maximum(lengths(errors), np.finfo(float).tiny)[:, None]
        own_sizes = distances + (directions * (spreads + moments)) @ hull.factors
        widest = width * np.sqrt(distances) * np.sqrt(own_sizes)
        if idle:
            moments = np.where(directions < idle, high - low, moments)
        else:
            moments = misses(hull, Q, self.latest.weights[queries])[1]
        widths = np.maximum(moments, 4 * spreads) * hull.factors
        # Coarse powers of two, so that many queries get the same metric.
        halvings = np.frexp(widths)[1] // 2 - np.frexp(widest)[1][:, None] // 2
        halvings *= (widths > 0) & (distances > 0)[:, None]
        return np.ldexp(1.0, -2 * halvings.clip(0)), distances <= SLIGHT_MISS * own_sizes

    def _keep(self, some: Array, found: Solution, owes_locality: Array) -> None:
        """Take what is better of a solution in the latest metric."""
        best = self.best.of_queries(some)
        assert found.residuals is not None
        assert best.residuals is not None
        is_higher = found.lower_bounds > best.lower_bounds
        bounds = np.maximum(found.lower_bounds, best.lower_bounds)
        normals = found.residuals * self.shares[some]
        normals = np.where(is_higher[:, None], normals, best.residuals)
        old = self._judged(some, best.weights, bounds, normals, self.owes_locality[some])
        new = self._judged(some, found.weights, bounds, normals, owes_locality)
        is_better = is_open(old) & (~is_open(new) | (new.distances < old.distances))
        better = np.flatnonzero(is_better)
        self.owes_locality[some[better]] = owes_locality[better]
        self.best = self.best.amended(some, old.amended(better, new.of_queries(better)))
        self.latest = self.latest.amended(some, found)

    def _judged(
        self, some: Array, weights: sparse.csr_array, bounds: Array, normals: Array, owes: Array
    ) -> Solution:
        points = starting_at(new_points(self.Q[some]), weights, self.pricer)
        points.residuals[:], points.states["is_inside"] = normals / self.hull.unit, bounds == 0
        claims = self.claims._replace(
            points=points, lower_bounds=bounds / self.hull.unit, is_unfinished=owes
        )
        return certify(self.pricer, self.problem.of_queries(some), claims)
