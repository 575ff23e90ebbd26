"""Taking one block of queries through its rounds: a pass over the rows, then a solve."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from .face import new_face
from .pricing import Pricer, Pricers
from .rounds import Progress, approach, finish, triangulate
from .rows import Rows
from .state import (
    DESCENDING,
    DONE,
    LOCALISING,
    SEEDING,
    Goal,
    new_block,
    used_places,
    widened,
    with_pools,
)
from .vectors import Array

# A query that took no more steps than this has had what rough passes can give it.
_FEW_STEPS = 4
# After this many exact passes, pools double with each. That ends any slow approach.
_PATIENCE = 4
# The usual and the largest size of a pool, and how many times its support it is at least.
_POOL, _LARGEST_POOL = 192, 4096
_DESCENTS, _WALKS = 3, 8


class Driver:
    """Holds a block and its scratch space. Its generators yield wherever they may stop."""

    def __init__(self, rows: Rows, n_rows: int, goal: Goal, queries: Array) -> None:
        self.rows, self.n_rows, self.goal = rows, n_rows, goal
        capacity = min(n_rows, queries.shape[1] + 1, 128) + goal.n_candidates + 1
        self.block = new_block(queries, capacity)
        self.states, self.walk_growth = self.block.states, 1
        self._make_face()

    def start_from(self, weights: sparse.csr_array) -> Iterator[None]:
        """Begin at these points of the hull, not at the nearest rows."""
        self.states["size"] = np.diff(weights.indptr)
        while self.states["size"].max() >= self.block.supports.shape[1]:
            self._widen()
        used = used_places(self.block)
        self.block.supports[used], self.block.mixtures[used] = weights.indices, weights.data
        yield from self._solve(np.flatnonzero(self.states["size"]))

    def run(self, pricers: Pricers, n_seeds: int, sketchy: bool) -> Iterator[None]:
        """Solve all queries, beginning with a pool of their ``n_seeds`` nearest rows."""
        stages, steps = self.states["stage"], self.states["steps"]
        active = np.flatnonzero(stages < LOCALISING)
        for _ in range(pricers.n_rough):
            if not pricers.rough or not len(active):
                break
            is_first, before = stages[active] == SEEDING, steps[active]
            yield from self._round(pricers.rough, active, n_seeds, 1, certified=False)
            is_busy = steps[active] - before > _FEW_STEPS
            is_busy = np.where(is_first, self.states["bar"][active] == np.inf, is_busy)
            active = active[is_busy & (stages[active] < LOCALISING)]

        if sketchy and pricers.rough:
            stages[stages == DESCENDING] = DONE

        n_passes = 0
        while len(active := np.flatnonzero(stages < DONE)):
            n_passes += 1
            growth = 2 ** min(max(n_passes - _PATIENCE, 0), 12)
            yield from self._round(pricers.exact, active, n_seeds, growth, certified=True)
        yield from self._each(finish, np.arange(len(stages)))

    def _round(
        self, pricer: Pricer, active: Array, n_seeds: int, growth: int, *, certified: bool
    ) -> Iterator[None]:
        states, d = self.states, self.block.queries.shape[1]
        size = n_seeds
        if support := int(states["size"][active].sum()) // len(active):
            # Many more rows come near a sphere through the support than near its plane.
            is_walking = self.goal.most_local and LOCALISING in states["stage"][active]
            if is_walking:  # A walk starts afresh each round, so few large pools are best.
                growth, self.walk_growth = max(growth, self.walk_growth), 2 * self.walk_growth
            size = (_WALKS if is_walking else _DESCENTS) * (support - 1)
            size = min(growth * max(size, min(4 * d + 8, 3 * n_seeds, _POOL)), _LARGEST_POOL)
        size = min(size, self.n_rows)
        if growth > 1:
            states["opening"] = -np.inf
        if 2 * size != self.block.pools.shape[1]:
            self.block = with_pools(self.block, size)
            if self.goal.most_local:
                self._make_face()
        yield from pricer(self.block, active)
        self.states["certified"][active] = certified
        yield from self._solve(active)

    def _solve(self, active: Array) -> Iterator[None]:
        stages = self.states["stage"]
        yield from self._each(approach, active[stages[active] < LOCALISING])
        if self.goal.most_local:
            yield from self._each(triangulate, active[stages[active] == LOCALISING])

    def _each(self, step: Callable[..., Progress], active: Array) -> Iterator[None]:
        while len(active):
            count, is_cramped = step(self.face, self.rows, self.block, self.goal, active)
            active = active[count:]
            if is_cramped:
                self._widen()
            yield

    def _widen(self) -> None:
        self.block = widened(self.block, 2 * self.block.supports.shape[1])
        self._make_face()

    def _make_face(self) -> None:
        capacity, d = self.block.supports.shape[1], self.block.queries.shape[1]
        n_slots = 2 * capacity + self.goal.most_local * self.block.pools.shape[1] // 2
        self.face = new_face(capacity, self.goal.n_candidates, n_slots, d)
