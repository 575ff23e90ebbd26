"""What the other solvers share: a block's points, their bounds, and passes over the rows."""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np

from ..pricing import Pricer
from ..rows import Rows
from ..state import DESCENDING, Block, new_block, widened, with_pools
from ..vectors import EPS, Array

_POOL = 32
# A residual that is recomputed from weights turns with their rounding, so it can be relied
# on to prove only about half as many digits as they have.
_PROVABLE = 1e-6

# Given a working set's edges (k, d) from the present point, the residual (d,) and the
# weights (k,), it yields better weights after each of its steps.
Improver = Callable[[Array, Array, Array], Iterator[Array]]


class Accuracy(NamedTuple):
    """When to stop. Lengths are in the hull's unit."""

    relative: float
    absolute: float
    spread: float
    max_steps: int

    def wanted(self, distances: Array) -> Array:
        """Give the gap between the bounds at which to stop."""
        return np.maximum(self.relative * distances, self.absolute)

    def accepted(self, distances: Array) -> Array:
        """Give the gap that counts as converged."""
        provable = _PROVABLE * np.maximum(distances, self.spread)
        return np.maximum(self.wanted(distances), provable)


def price_residuals(
    pricer: Pricer, rows: Rows, block: Block, active: Array
) -> Generator[None, None, Array]:
    """Pool the rows that reach farthest along some residuals, none of which may be 0.

    Return the gap that each leaves between its query and the rows, its origin among them.
    """
    states, residuals = block.states, block.residuals[active]
    lengths = np.linalg.norm(residuals, axis=1)
    states["stage"][active], states["curvature"][active] = DESCENDING, 0
    states["length"][active], block.normals[active] = lengths, residuals * rows.scale
    yield from pricer(block, active)
    targets = (block.queries[active] - block.origins[active]) * rows.scale
    levels = np.einsum("ij,ij->i", residuals, targets)
    return np.maximum(levels - states["highest"][active], 0) / lengths


def best_of_pools(block: Block, active: Array) -> Array:
    """Give the row with the largest violation in each pool, none of which may be empty."""
    is_filled = np.arange(block.pools.shape[1]) < block.states["count"][active, None]
    violations = np.where(is_filled, block.violations[active], -np.inf)
    return block.pools[active, violations.argmax(axis=1)]


class Search:
    """A block of queries on their way. Its generators yield wherever they may stop."""

    def __init__(
        self, X: Array, rows: Rows, queries: Array, groups: Array | int, accuracy: Accuracy
    ) -> None:
        self.X, self.rows, self.accuracy = X, rows, accuracy
        self.block = new_block(queries, _POOL)
        self.states = self.block.states
        self.states["group"] = groups

    def start(self, pricer: Pricer, pool_size: int) -> Iterator[None]:
        """Put each query that has no point yet at its nearest row, if it may use any."""
        self.block = with_pools(self.block, pool_size)
        self.states["count"] = 0
        if len(active := np.flatnonzero(self.states["size"] == 0)):
            yield from pricer(self.block, active)
        active = active[self.states["count"][active] > 0]
        for i, row in zip(active.tolist(), best_of_pools(self.block, active), strict=True):
            self.move(i, np.array([row]), np.ones(1))

    def price(self, pricer: Pricer, active: Array) -> Iterator[None]:
        """Make a pass along the residuals, which renews the pools and the lower bounds."""
        if len(active := active[self.states["upper"][active] > 0]):
            gaps = yield from price_residuals(pricer, self.rows, self.block, active)
            self.states["lower"][active] = np.maximum(self.states["lower"][active], gaps)

    def unfinished(self, active: Array) -> Array:
        """Keep the queries whose bounds are too far apart, and that have steps left."""
        states = self.states[active]
        is_open = states["upper"] - states["lower"] > self.accuracy.wanted(states["upper"])
        return active[is_open & (states["steps"] < self.accuracy.max_steps)]

    def descend(self, pricer: Pricer, improve: Improver) -> Iterator[None]:
        """Improve on working sets and check on all rows, until the bounds meet or stall."""
        yield from self.start(pricer, _POOL)
        upper, lower = self.states["upper"], self.states["lower"]
        lower[:] = 0  # A bound for fewer rows does not hold for these.
        yield from self.price(pricer, np.flatnonzero(self.states["count"] == 0))
        active = self.unfinished(np.flatnonzero(self.states["size"]))
        # A first pool of neighbours may be of no help, which is not yet a stall.
        gaps = np.full(len(upper), np.inf)
        while len(active):
            for i in active:
                yield from self._improve(i, improve)
            yield from self.price(pricer, active)
            # Once the gap would do, only quick progress is worth another pass.
            bars = np.where(upper - lower <= self.accuracy.accepted(upper), gaps / 2, gaps)
            active = self.unfinished(active[(upper - lower < bars)[active]])
            gaps = upper - lower

    def support(self, i: int) -> tuple[Array, Array]:
        """Give the rows that make the point of query i, and their weights."""
        size = self.states["size"][i]
        return self.block.supports[i, :size], self.block.mixtures[i, :size]

    def edges(self, indices: Array, origins: Array) -> Array:
        return (self.X[indices] - origins) * self.rows.scale

    def move(self, i: int, indices: Array, weights: Array) -> None:
        """Give query i these weights, and work out its residual from them alone."""
        indices, weights = indices[weights > 0], weights[weights > 0]
        weights, size = weights / weights.sum(), len(weights)
        self.make_room(size)
        block = self.block
        block.supports[i, :size], block.mixtures[i, :size] = indices, weights
        origin = block.origins[i] = self.X[indices[weights.argmax()]].astype(np.float64)
        target = (block.queries[i] - origin) * self.rows.scale
        residual = block.residuals[i] = target - weights @ self.edges(indices, origin)
        self.states["size"][i], self.states["upper"][i] = size, np.linalg.norm(residual)

    def make_room(self, size: int) -> None:
        if size > self.block.supports.shape[1]:
            self.block = widened(self.block, 2 * size)

    def _improve(self, i: int, improve: Improver) -> Iterator[None]:
        """Work on the support and the pool of query i; keep the result unless it is worse."""
        state, (support, mixture) = self.states[i], self.support(i)
        guests = np.setdiff1d(self.block.pools[i, : state["count"]], support)
        indices = np.concatenate([support, guests])
        if len(indices) == 1:
            return
        before = weights = np.concatenate([mixture, np.zeros(len(guests))])
        edges = self.edges(indices, self.block.origins[i])
        edges -= before @ edges
        for weights in improve(edges, self.block.residuals[i], before):  # noqa: B007
            state["steps"] += 1
            yield
            if state["steps"] >= self.accuracy.max_steps:
                break
        distance = state["upper"]
        self.move(i, indices, weights)
        if state["upper"] > distance + 4 * EPS * max(distance, 1):
            self.move(i, indices, before)
