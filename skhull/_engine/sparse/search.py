"""Column generation for one query on sparse rows.

1. **Descend.** Propose weights on a working set, form their residual in float64, price all rows
   against it, and repeat. If the bounds of `certificate` meet, that is the answer.
   So is a distance of 0, if the weights rebuild the query in every column.
2. **Refine.** Rounding keeps them apart if the residual is short or the face thin. A large
   support then gets one step of iterative refinement, which mends the first of those.
3. **Settle.** Otherwise the dense engine solves on the working set, in the columns that it and
   the query touch. Its certificate covers those rows, and a sparse pass the others. Rows that
   spoil the bound join, until none does.

The most local weights can differ from others only on rows that touch the hyperplane and are
affinely dependent. The dense engine chooses among those, by its own rules. No step depends on
the batch or on the order of the rows, so every search is reproducible.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .. import tuning
from ..certificate import (
    Accuracy,
    alternative_window,
    column_rounding,
    dual_bound,
    dual_value,
    proves_distance,
)
from ..data.hull import Hull
from ..data.table import Table
from ..problem import Problem, Resources, Solution
from ..runtime.interrupts import check_interrupt
from ..runtime.jit import kernel
from ..runtime.vectors import Array, norm
from ..tolerances import NEIGHBOUR_TIE_BREAK, RELATIVE_GAP, ZERO
from .edges import (
    Frame,
    Target,
    as_array,
    can_cancel,
    gather,
    price,
    residual_of,
    squared_distances,
)
from .table import Matrix, SparseTable
from .weights import Programme, improve, is_tangled, is_thin, refinement

DenseSolve = Callable[[Hull, Array, Problem, Resources], Solution]


@dataclass
class Answer:
    """What is known of a query, in the hull's unit."""

    support: Array  # Places in `Search.rows`.
    weights: Array
    columns: Array
    residual: Array  # In those columns; 0 in the others.
    distance: float
    radius: float
    lower_bound: float = 0.0
    converged: bool = False
    out_of_steps: bool = False


class Workshop:
    """What the searches of one thread share."""

    def __init__(
        self, hull: Hull, dense_solve: DenseSolve, resources: Resources, memory: int
    ) -> None:
        self.hull, self.frame, self.dense_solve = hull, hull.cached(Frame), dense_solve
        max_steps, self.shortages = resources.max_steps, resources.shortages
        self.resources, self.most_values = Resources(max_steps, n_jobs=1), memory // 8
        self.max_steps = min(max_steps or tuning.MOST_SPARSE_STEPS, tuning.MOST_SPARSE_STEPS)
        # Both are 0 between uses, so that no step takes time in proportion to the columns.
        self.direction = np.zeros(len(hull.scale))
        self.places = np.zeros(len(hull.scale), np.uint32)


class Search:
    """Solves the ``problem`` of one query, on some ``rows`` of the frame."""

    def __init__(self, shop: Workshop, problem: Problem, target: Target, rows: Array) -> None:
        self.shop, self.problem, self.target, self.rows = shop, problem, target, rows
        self.edges, self.locality = shop.frame.edges, float(problem.locality)
        self.threshold = np.inf
        if problem.thresholds is not None:
            self.threshold = problem.thresholds[0] / shop.hull.unit
        # A penalty makes the weights local already.
        self.most_local = problem.most_local and not self.locality
        # Bounds on each row's violation in the last pass. The first is a neighbour search.
        self.lows, self.highs = self._price(target.columns, target.values, 1.0)
        if (problem.n_neighbors or len(rows)) < len(rows):
            nearest = self._nearest(int(problem.n_neighbors or 0))
            self.rows, self.highs = rows[nearest], self.highs[nearest]

    def run(self, Q: Matrix, i: int) -> Answer:
        """Give the answer. The query itself is row i of ``Q``."""
        answer = self._descend()
        if not answer.converged and len(answer.support) > tuning.MOST_SETTLED_ROWS:
            answer = self._refine(answer)
        if answer.converged and self.most_local:
            answer = self._localise(answer)
        return answer if answer.converged else self._settle(Q[[i]], answer)

    def _descend(self) -> Answer:
        """Solve by sparse products alone, for as long as they make progress."""
        n_seeds = tuning.SPARSE_SEEDS
        if self.threshold < np.inf:
            n_seeds = tuning.SPARSE_THRESHOLD_SEEDS
        working, start, gap = self._best(n_seeds, np.empty(0, np.intp)), np.empty(0), 1.0
        for _ in range(min(tuning.MOST_SPARSE_PASSES, self.shop.max_steps)):
            programme, columns = self._programme(working)
            accuracy = max(gap / 64, RELATIVE_GAP / 4)
            weights = improve(
                programme, start, self.shop.max_steps, accuracy, self.shop.most_values
            )
            answer = _measured(programme, working, weights, columns)
            extent = np.sqrt(answer.weights @ self.edges.squares[self.rows[answer.support]])
            if answer.distance <= tuning.SHORT_RESIDUAL * extent:
                answer = self._zero_if_rebuilt(answer)
                break
            answer.lower_bound = self._bound(answer, np.empty(0, np.intp))
            # With no absolute gap, since a short distance needs the dense engine's edges.
            answer.converged = self._is_proved(answer, answer.lower_bound, 0.0)
            if answer.converged:
                break
            support, last_gap = answer.support, gap
            gap = 1 - answer.lower_bound / answer.distance
            if gap >= last_gap / 2 and self.highs.argmax() in working:  # Rounding is to blame.
                break
            entrants = self._best(max(len(support), tuning.SPARSE_SEEDS), support)
            working, start = np.concatenate([support, entrants]), answer.weights
        return answer

    def _refine(self, answer: Answer) -> Answer:
        """Try to prove a large support, whose dense solve would be slow, by one more solve."""
        if self.locality:
            return answer
        programme, columns = self._programme(answer.support)
        residual = residual_of(programme.edges, answer.weights, programme.target)
        change = refinement(programme.edges, residual)
        if (answer.weights + change).min() < -ZERO:
            return answer
        refined = _measured(programme, answer.support, answer.weights + change, columns)
        refined = self._zero_if_rebuilt(refined)
        if not refined.converged:
            # Unlike the measured residual, this one is normal to the face however short it is.
            refined.residual = residual_of(programme.edges, change, residual)
            refined.lower_bound = self._bound(refined, np.empty(0, np.intp))
            refined.converged = self._is_proved(
                refined, refined.lower_bound, self.shop.hull.spread
            )
        return refined if refined.converged else answer

    def _zero_if_rebuilt(self, answer: Answer) -> Answer:
        """Call the distance 0 if each column misses by no more than its least rounding."""
        roundings = column_rounding(self._safe_spreads(answer.columns), 0.0)
        if self.locality or (np.abs(answer.residual) > roundings).any():
            return answer
        return replace(answer, residual=0 * answer.residual, distance=0.0, converged=True)

    def _settle(self, query: Matrix, answer: Answer) -> Answer:
        """Solve densely, beginning with an answer's support."""
        working = answer.support
        while (found := self._solve_densely(query, working)) is not None:
            answer, entrants = found, np.empty(0, np.intp)
            if answer.distance:
                of_others = min(self._bound(answer, working), answer.distance)
                answer.lower_bound = min(answer.lower_bound, of_others)
                # With a penalty, an absolute gap is one of squares, and would forgive too much.
                size = 0.0 if self.locality else self.shop.hull.spread
                if not self._is_proved(answer, of_others, size):
                    answer.converged = False
                    entrants = self._best(max(len(working), tuning.SPARSE_SEEDS), working)
            if self.most_local and not len(entrants):
                entrants = self._alternatives(answer, working)
            if not len(entrants):
                return answer
            if answer.out_of_steps:
                break
            working = np.concatenate([working, entrants])
        return replace(answer, converged=False)

    def _solve_densely(self, query: Matrix, working: Array) -> Answer | None:
        """Give the dense engine's answer on some rows, or None if they do not fit in memory."""
        shop, hull, rows = self.shop, self.shop.hull, self.rows[working]
        touched = gather(self.edges, rows, self.target, shop.places)[1]
        columns = np.union1d(touched, [shop.frame.widest])  # That one keeps the hull's unit.
        if len(rows) * len(columns) > shop.most_values:
            shop.shortages.append(16 * len(rows) * len(columns) / 2**20)  # It may take half.
            return None
        assert isinstance(hull.table, SparseTable)
        table = hull.table.excerpt(shop.frame.rows[rows], columns)
        part = Hull(table, factors=hull.factors[columns])
        problem = replace(
            self.problem, n_neighbors=None, groups=None, starts=None, with_residuals=True
        )
        found = shop.dense_solve(part, query[:, columns].toarray(), problem, shop.resources)
        assert found.residuals is not None
        return Answer(
            support=working[found.weights.indices],
            weights=found.weights.data,
            columns=columns,
            residual=found.residuals[0] / hull.unit,
            distance=found.distances[0] / hull.unit,
            radius=found.radii[0] / hull.unit,
            lower_bound=found.lower_bounds[0] / hull.unit,
            converged=found.converged[0],
            out_of_steps=found.out_of_steps[0],
        )

    def _price(self, columns: Array, direction: Array, curvature: float) -> Array:
        check_interrupt()
        self.shop.direction[columns] = direction
        bounds = price(self.edges, self.rows, self.shop.direction, curvature)
        self.shop.direction[columns] = 0
        return bounds

    def _bound(self, answer: Answer, covered: Array) -> float:
        """Make a pass, and give the lower bound of all rows that are not ``covered``."""
        spread_out = self.shop.direction  # The pass overwrites these columns, and clears them.
        spread_out[self.target.columns] = self.target.values
        target = spread_out[answer.columns]
        direction = (1 - self.locality) * answer.residual + self.locality * target
        self.lows, self.highs = self._price(answer.columns, direction, self.locality)
        others = np.delete(self.highs, covered) if len(covered) else self.highs
        if not len(others):
            return np.inf
        return _lower_bound(direction, target, self.locality, others.max())

    def _is_proved(self, answer: Answer, bound: float, size: float) -> bool:
        """Tell whether a bound is enough, among edges of this size and with no doubt of 0."""
        normal, accuracy = answer.residual / answer.distance, Accuracy(self.problem.tol)
        spreads = self._safe_spreads(answer.columns)
        return bound > self.threshold or proves_distance(
            answer.distance, bound, accuracy, self.locality, size, normal, spreads
        )

    def _best(self, count: int, taken: Array) -> Array:
        """Give the rows of highest violation, of those that are not taken."""
        scores, count = -self.highs, min(count, len(self.rows) - len(taken))
        scores[taken] = np.inf
        return np.argpartition(scores, count - 1)[:count]

    def _nearest(self, count: int) -> Array:
        """Give the nearest rows, with ties broken by their hashes as in `scores`."""
        last = -np.partition(-self.lows, count - 1)[count - 1]
        # A violation is (|t|² - |e - t|²) / 2.
        square = self.target.values @ self.target.values
        margin = NEIGHBOUR_TIE_BREAK * (square + 2 * abs(last))
        near = np.flatnonzero(self.highs >= last - margin)
        keys = squared_distances(self.edges, self.rows[near], self.target)
        keys *= 1 + NEIGHBOUR_TIE_BREAK * 2.0**-64 * self._hashes(near)
        return near[np.argsort(keys, kind="stable")[:count]]

    def _alternatives(self, answer: Answer, taken: Array) -> Array:
        """Give the rows, other than those taken, that could carry weight at the same point."""
        support = self.rows[answer.support]
        if answer.distance:  # They lie on the hyperplane of the last pass.
            extent = np.sqrt(self.edges.squares[support].max()) + answer.radius
            window = alternative_window(answer.distance, extent, 1.0)
            near = np.flatnonzero(self.highs > self.lows[answer.support].min() - window)
        elif len(support) > 1:
            near = np.arange(len(self.rows))
        else:  # The query is a row.
            return taken[:0]
        if np.isin(near, taken).all():
            return taken[:0]
        is_free = np.zeros(len(self.shop.places), bool)
        is_free[gather(self.edges, support, self.target, self.shop.places)[1]] = True
        return np.setdiff1d(near[can_cancel(self.edges, self.rows[near], is_free)], taken)

    def _localise(self, answer: Answer) -> Answer:
        """Share out anew the weight of rows that are dependent, or leave that to `_settle`."""
        touching = np.concatenate([answer.support, self._alternatives(answer, answer.support)])
        weights = np.zeros(len(touching))
        weights[: len(answer.weights)] = answer.weights
        programme, columns = self._programme(touching)
        tangled = np.flatnonzero(is_tangled(programme.edges, len(programme.target)))
        if len(tangled) < 2 or not (total := weights[tangled].sum()):
            return answer
        part, _ = self._programme(touching[tangled])
        (k, d), most_values = (len(tangled), len(part.target)), self.shop.most_values
        if k * k <= most_values and not is_thin(part.edges, d):
            return answer
        # With few rows, `_settle` also resolves a thin face.
        if k * max(k, d) > most_values or len(touching) <= tuning.MOST_SETTLED_ROWS:
            return replace(answer, converged=False)
        table = Table(as_array(part.edges, len(part.target)))
        table.hashes = self._hashes(touching[tangled])
        point = weights[None, tangled] / total @ table.X
        shop, problem = self.shop, Problem(most_local=True)
        found = shop.dense_solve(Hull(table), point, problem, shop.resources)
        weights[tangled] = total * found.weights.toarray()[0]

        local = _measured(programme, touching, weights, columns)
        if not answer.distance:
            return self._zero_if_rebuilt(local) if found.converged[0] else local
        # The old residual is the normal of the lower bound, so it stays too.
        local.columns = answer.columns
        local.residual, local.lower_bound = answer.residual, answer.lower_bound
        local.converged = found.converged[0] and self._is_proved(local, local.lower_bound, 0.0)
        return local

    def _programme(self, some: Array) -> tuple[Programme, Array]:
        """Give the problem on some rows, and the columns that it has."""
        edges, columns = gather(self.edges, self.rows[some], self.target, self.shop.places)
        target = np.zeros(len(columns))
        target[: len(self.target.values)] = self.target.values
        squares = squared_distances(self.edges, self.rows[some], self.target)
        return Programme(edges, target, squares, self.locality), columns

    def _safe_spreads(self, columns: Array) -> Array:
        hull = self.shop.hull
        return hull.table.columns.safe_spreads[columns] * hull.scale[columns]

    def _hashes(self, some: Array) -> Array:
        return self.shop.hull.table.hashes[self.shop.frame.rows[self.rows[some]]]


def _measured(programme: Programme, rows: Array, weights: Array, columns: Array) -> Answer:
    """Give the upper bound that some weights prove."""
    used = weights > ZERO  # The others are rounding.
    weights = weights * used / (weights @ used)
    residual = residual_of(programme.edges, weights, programme.target)
    distance = np.sqrt(programme.objective(weights, residual))
    radius = np.sqrt(np.sum(weights * programme.squares))
    return Answer(rows[used], weights[used], columns, residual, distance, radius)


@kernel
def _lower_bound(direction: Array, target: Array, locality: float, violation: float) -> float:
    value, rounding = dual_value(direction, target, locality)
    return dual_bound(value - rounding, violation, norm(direction), locality)
