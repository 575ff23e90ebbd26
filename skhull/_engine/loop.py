"""Column generation: the one loop of the engine.

A nearest point needs few rows, often a few dozen of tens of thousands. So each *pass* prices
all rows against a query's dual iterate and keeps the best as its *working set*. An active-set
method then solves on those and the support alone, which gives the next dual iterate.
`stages` says which method, and when a query is done.

In a *reproducible* run every pass is ranked, and every choice depends on the query's own
history alone. Its steps are then the same to the last bit in any batch, for any order of the
rows and with any pricer, so even a tie that rounding decides always goes the same way.
"""

import numpy as np
from scipy import sparse

from . import tuning
from .active_set.delaunay import new_walk_scratch
from .active_set.face import new_face
from .active_set.points import Points, new_points, new_ruler, used_places, with_capacity
from .active_set.rough import new_rough_scratch
from .active_set.wolfe import Goal, WolfeScratch, most_entrants
from .pricing.duals import neighbour_searches
from .pricing.protocol import (
    Guarantee,
    Pricer,
    WorkingSets,
    new_working_sets,
)
from .pricing.quantised import RoughRows
from .pricing.sample import add_sample
from .problem import Problem
from .runtime.interrupts import require_worker
from .runtime.jit import kernel
from .runtime.vectors import Array
from .stages import (
    DONE,
    LOCALISING,
    PROGRESS,
    SEEDING,
    Block,
    Settings,
    advance_descents,
    advance_roughly,
    advance_walks,
)
from .tolerances import (
    NEIGHBOUR_TIE_BREAK,
    RELATIVE_OPTIMALITY,
    SPARE_NEIGHBOURS,
    TIE_BREAK,
)


class ColumnGeneration:
    """Takes one block of queries to the stage DONE."""

    def __init__(
        self, pricer: Pricer, queries: Array, problem: Problem, max_steps: int
    ) -> None:
        self.pricer, self.problem = pricer, problem
        self.settings = _settings(pricer, problem, max_steps)
        progress, points = np.zeros(len(queries), PROGRESS), new_points(queries)
        if problem.starts is not None:
            points = starting_at(points, problem.starts, pricer)
        thresholds = np.inf if problem.thresholds is None else problem.thresholds
        progress["threshold"] = thresholds / pricer.hull.unit
        points.states["uses_qr"] = queries.shape[1] < tuning.FEWEST_CHOLESKY_COLUMNS
        groups = problem.groups.of_queries if problem.groups else None
        tie_break = NEIGHBOUR_TIE_BREAK if self.settings.goal.seeds_only else TIE_BREAK
        duals = neighbour_searches(queries, groups, tie_break)
        duals.terms["relative_tolerance"] = RELATIVE_OPTIMALITY
        self.block = Block(progress, points, duals)
        self._largest_support = self._largest_set = 0

    def run(self) -> Block:
        stages = self.block.progress["stage"]
        guarantee = Guarantee.CERTIFIED
        if self.settings.reproducible:
            guarantee = Guarantee.RANKED
        elif self.pricer.rough_rows is not None and self.problem.starts is None:
            self._make_rough_passes(self.pricer.rough_rows)
        else:
            self._make_heuristic_passes()
        while len(active := np.flatnonzero(stages != DONE)):
            self._advance(self._price(active, guarantee))
        return self.block

    def nearest_rows(self) -> Array:
        """Instead of running, give the ``n_neighbors`` of a block's only query, in order."""
        sets = self._price(np.arange(1), Guarantee.RANKED)
        count = sets.headers["count"][0]
        best = np.argsort(-sets.scores[:count])[: self.settings.n_seeds]
        return np.sort(self.pricer.row_numbers(sets.rows[best]))

    def _make_heuristic_passes(self) -> None:
        """Get near the answer cheaply, for as long as that keeps a query busy."""
        progress, steps = self.block.progress, self.block.points.states["steps"]
        active = np.arange(len(progress))
        for number in range(self.pricer.n_heuristic_passes):
            before = steps[active]
            self._advance(self._price(active, Guarantee.HEURISTIC))
            if number == 0:  # The nearest rows often suffice to clear a threshold.
                is_busy = progress["threshold"] == np.inf
            else:
                is_busy = steps[active] - before > tuning.FEW_STEPS
            if not len(active := active[is_busy & (progress["stage"][active] != DONE)]):
                return

    def _make_rough_passes(self, rows: RoughRows) -> None:
        """Do the same on the rows' bytes. Those can also prove that a threshold is cleared."""
        active, guarantee = np.arange(len(self.block.progress)), Guarantee.HEURISTIC
        for n_left in reversed(range(tuning.MOST_ROUGH_PASSES)):
            sets = self._price(active, guarantee)
            is_busy = np.empty(len(sets.headers), bool)
            advance_roughly(rows, self.block, sets, self.settings, self._rough_scratch, is_busy)
            is_busy &= n_left > 0
            if not is_busy.all():
                self._advance(sets._replace(headers=sets.headers[~is_busy]))
            if not len(active := sets.headers["query"][is_busy]):
                return
            guarantee = guarantee if self.problem.thresholds is None else Guarantee.BOUNDED

    def _price(self, active: Array, guarantee: Guarantee) -> WorkingSets:
        """Price the rows for some queries, or for as many of them as memory allows."""
        sizes = np.empty(len(active), np.intp)
        count, largest_support, largest_set = _plan(self.block, self.settings, active, sizes)
        duals, groups = self.block.duals, self.pricer.workload.groups
        active, sizes = active[:count], sizes[:count]
        cutoffs = duals.terms["initial_cutoff"][active]
        sets = new_working_sets(active, sizes, cutoffs, guarantee, groups)
        self.pricer.price(duals, sets)
        add_sample(self.pricer, duals, sets, self.block.progress["is_crowded"][active])

        self._make_room(largest_support, largest_set)
        return sets

    def _advance(self, sets: WorkingSets) -> None:
        """Solve on the working sets of a pass."""
        common = (self.pricer.rows, self.block, sets, self.settings, self._face, self._ruler)
        if advance_descents(*common, self._wolfe_scratch):
            advance_walks(*common, self._walk_scratch)

    def _make_room(self, largest_support: int, largest_set: int) -> None:
        """Allocate for the worst that a pass can bring, so that no solve is ever cut short."""
        d, spare = self.block.points.queries.shape[1], self.settings.usual_size
        if largest_support * max(largest_support, largest_set) * d > tuning.UNWATCHED_WORK:
            require_worker()
        if largest_support <= self._largest_support and largest_set <= self._largest_set:
            return
        # Leave room for the next pass too, as allocating is much of the cost of a lone query.
        support = max(largest_support, self._largest_support) + spare
        support = self._largest_support = min(support, d + 1, self.settings.n_rows)
        size = self._largest_set = max(largest_set, self._largest_set) + spare
        # A dependent row enters before another leaves, and `append` keeps one place spare.
        capacity = support + 2
        self.block = self.block._replace(points=with_capacity(self.block.points, capacity))
        n_slots = n_gram_slots = capacity + most_entrants(capacity)
        if self.settings.most_local and self.settings.reproducible:
            # A walk loads the working set and the old support, beside its own support.
            n_slots = max(n_slots, 2 * capacity + size)
            self._walk_scratch = new_walk_scratch(capacity, n_slots, d)
        self._face = new_face(capacity, n_gram_slots, n_slots, d)
        if self.pricer.rough_rows is not None:
            self._rough_scratch = new_rough_scratch(support, d)
        self._ruler = new_ruler(capacity, d)
        self._wolfe_scratch = WolfeScratch(np.empty(d), np.empty(d), np.empty(n_slots))


def starting_at(points: Points, weights: sparse.csr_array, pricer: Pricer) -> Points:
    """Give new points the supports of some weights (m, n). Their residuals are still unset.

    Each support is put in the order of its hashes, so that the rows' own order decides nothing.
    """
    sizes, indices = np.diff(weights.indptr), pricer.indices(weights.indices)
    order = np.lexsort((pricer.rows.hashes[indices], np.repeat(np.arange(len(sizes)), sizes)))
    points.states["size"] = sizes
    points = with_capacity(points, sizes.max())
    used = used_places(points)
    points.supports[used], points.weights[used] = indices[order], weights.data[order]
    return points


def _settings(pricer: Pricer, problem: Problem, max_steps: int) -> Settings:
    n, d = len(pricer.hull.distinct), len(pricer.hull.scale)
    n_neighbors = min(problem.n_neighbors or n, n)
    seeds_only, most_seeds = bool(n_neighbors < n), tuning.MOST_SEEDS
    if problem.thresholds is not None:
        most_seeds = min(tuning.FEWEST_THRESHOLD_SEEDS + n // 1000, tuning.MOST_THRESHOLD_SEEDS)
    goal = Goal(
        float(problem.locality), float(problem.tol), max_steps, pricer.hull.spread, seeds_only
    )
    n_seeds = int(n_neighbors) if seeds_only else min(4 * d + 8, most_seeds)
    return Settings(
        goal=goal,
        n_rows=n,
        n_seeds=n_seeds,
        usual_size=min(4 * d + 8, 3 * n_seeds, tuning.USUAL_WORKING_SET),
        # A penalty makes the weights local already.
        most_local=problem.most_local and not problem.locality,
        reproducible=problem.reproducible,
    )


@kernel
def _plan(
    block: Block, settings: Settings, active: Array, sizes: Array
) -> tuple[int, int, int]:
    """Size the working sets. Give how many fit, their largest possible support and size."""
    d = block.points.queries.shape[1]
    usual = settings.usual_size
    total = largest_support = largest_set = 0
    for position in range(len(active)):
        i = active[position]
        progress, support = block.progress[i], block.points.states[i].size
        patience = tuning.SAMPLED_PATIENCE if progress.is_crowded else tuning.PATIENCE
        doublings = max(progress.n_passes + 1 - patience, 0)  # Ends any slow approach.
        size = max(tuning.ROWS_PER_PLANE_VERTEX * (support - 1), usual)
        if progress.stage == LOCALISING and not progress.penalty:
            size = max(tuning.ROWS_PER_SPHERE_VERTEX * (support - 1), usual)
        n_sampled = tuning.SAMPLED_ROWS if progress.is_crowded else 0
        size = min(max(size, n_sampled) << min(doublings, 12), tuning.LARGEST_WORKING_SET)
        if doublings or n_sampled:
            block.duals.terms[i].initial_cutoff = -np.inf
        if progress.stage == SEEDING:
            size = settings.n_seeds + SPARE_NEIGHBOURS * settings.goal.seeds_only
        size = min(size, settings.n_rows)

        total += 2 * size
        if position and total > tuning.PASS_ENTRIES:
            return position, largest_support, largest_set
        sizes[position], largest_set = size, max(largest_set, size + n_sampled)
        most_rows = support + size + n_sampled
        largest_support = max(largest_support, min(most_rows, d + 1, settings.n_rows))
    return len(active), largest_support, largest_set
