"""What the reference solvers share: a block's points, their bounds, and pricing passes."""

from collections.abc import Callable, Iterator

import numpy as np

from ..active_set.points import new_points, with_capacity
from ..certificate import Accuracy, plane_bounds
from ..pricing.duals import neighbour_searches
from ..pricing.protocol import Guarantee, Pricer, WorkingSets, new_working_sets, trim_all
from ..problem import Groups
from ..runtime.interrupts import check_interrupt
from ..runtime.vectors import Array
from ..tolerances import EPS, TIE_BREAK

_WORKING_SET = 32

# Given a working set's edges (k, d) from the present point, the residual (d,) and the
# weights (k,), it yields better weights after each of its steps.
Improver = Callable[[Array, Array, Array], Iterator[Array]]


class Search:
    """A block of queries on their way.

    They stop when their bounds are as close as is ``wanted``, or if progress is slow, as close
    as is ``accepted``.
    """

    def __init__(
        self,
        pricer: Pricer,
        queries: Array,
        groups: Groups | None,
        wanted: Accuracy,
        accepted: Accuracy,
        max_steps: int,
    ) -> None:
        self.pricer, self.max_steps = pricer, max_steps
        self.wanted, self.accepted = wanted, accepted
        self.points = new_points(queries)
        self.duals = neighbour_searches(
            queries, groups.of_queries if groups else None, TIE_BREAK
        )
        self.distances, self.lower_bounds = np.zeros((2, len(queries)))

    def start(self, pricer: Pricer, size: int) -> None:
        """Put each query that has no point yet at its nearest row, if it may use any."""
        if len(active := np.flatnonzero(self.points.states["size"] == 0)):
            sets = self._make_pass(pricer, active, size)
            for i, rows in zip(active.tolist(), members(sets), strict=True):
                if len(rows):
                    self.move(i, rows[:1], np.ones(1))

    def price(self, pricer: Pricer, active: Array, size: int) -> WorkingSets:
        """Make a pass along some residuals, none of them 0, and raise their lower bounds."""
        terms, scale = self.duals.terms, pricer.hull.scale
        terms["is_neighbour_search"][active], terms["curvature"][active] = False, 0
        terms["length"][active] = self.distances[active]
        self.duals.directions[active] = self.points.residuals[active]
        sets = self._make_pass(pricer, active, size)
        bounds = plane_bounds(self.points, self.duals, sets, scale)
        self.lower_bounds[active] = np.maximum(self.lower_bounds[active], bounds)
        return sets

    def unfinished(self, active: Array) -> Array:
        """Keep the queries whose bounds are too far apart, and that have steps left."""
        has_steps = self.points.states["steps"] < self.max_steps
        return active[(~self._are_within(self.wanted) & has_steps)[active]]

    def descend(self, pricer: Pricer, improve: Improver) -> None:
        """Improve on working sets and check on all rows, until the bounds meet or stall."""
        self.start(pricer, 1)
        self.lower_bounds[:] = 0  # A bound for fewer rows does not hold for these.
        active, last_gaps = np.flatnonzero(self.distances), np.full(len(self.distances), np.inf)
        while len(active):
            sets = self.price(pricer, active, _WORKING_SET)
            gaps = self.distances - self.lower_bounds
            # Once the gap would do, only quick progress is worth another pass.
            is_moving = gaps < np.where(
                self._are_within(self.accepted), last_gaps / 2, last_gaps
            )
            working_sets = dict(zip(active.tolist(), members(sets), strict=True))
            active, last_gaps = self.unfinished(active[is_moving[active]]), gaps
            for i in active.tolist():
                self._improve(i, working_sets[i], improve)
            active = active[self.distances[active] > 0]

    def support(self, i: int) -> tuple[Array, Array]:
        """Give the rows that make the point of query i, and their weights."""
        size = self.points.states["size"][i]
        return self.points.supports[i, :size], self.points.weights[i, :size]

    def edges(self, indices: Array, origins: Array) -> Array:
        return (self.pricer.hull.table[indices] - origins) * self.pricer.hull.scale

    def move(self, i: int, indices: Array, weights: Array) -> None:
        """Give query i these weights, and work out its residual from them alone."""
        indices, weights = indices[weights > 0], weights[weights > 0]
        weights, size, hull = weights / weights.sum(), len(weights), self.pricer.hull
        points = self.points = with_capacity(self.points, size)
        points.states["size"][i] = size
        points.supports[i, :size], points.weights[i, :size] = indices, weights
        origin = self.duals.origins[i] = hull.table[indices[weights.argmax()]].astype(
            np.float64
        )
        target = (points.queries[i] - origin) * hull.scale
        points.residuals[i] = target - weights @ self.edges(indices, origin)
        self.distances[i] = np.linalg.norm(points.residuals[i])

    def _are_within(self, accuracy: Accuracy) -> Array:
        allowed = np.maximum(accuracy.relative * self.distances, accuracy.absolute)
        return self.distances - self.lower_bounds <= allowed

    def _make_pass(self, pricer: Pricer, active: Array, size: int) -> WorkingSets:
        sizes, groups = np.full(len(active), size), pricer.workload.groups
        sets = new_working_sets(active, sizes, -np.inf, Guarantee.RANKED, groups)
        pricer.price(self.duals, sets)
        trim_all(sets)
        return sets

    def _improve(self, i: int, working_set: Array, improve: Improver) -> None:
        """Work on the rows that query i has, and keep the result unless it is worse."""
        state, (support, old_weights) = self.points.states[i], self.support(i)
        guests = np.setdiff1d(working_set, support)
        indices = np.concatenate([support, guests])
        if len(indices) == 1:
            return
        before = weights = np.concatenate([old_weights, np.zeros(len(guests))])
        edges = self.edges(indices, self.duals.origins[i])
        edges -= before @ edges
        for weights in improve(edges, self.points.residuals[i], before):  # noqa: B007
            check_interrupt()
            state["steps"] += 1
            if state["steps"] >= self.max_steps:
                break
        distance = self.distances[i]
        self.move(i, indices, weights)
        if self.distances[i] > distance + 4 * EPS * max(distance, 1):
            self.move(i, indices, before)


def members(sets: WorkingSets) -> list[Array]:
    """Give the rows of each working set."""
    return [
        sets.rows[start : start + count] for start, count in sets.headers[["start", "count"]]
    ]


def best_rows(sets: WorkingSets) -> Array:
    """Give the row of each working set of size 1."""
    return sets.rows[sets.headers["start"]]
