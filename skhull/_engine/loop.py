"""Column generation: the one loop of the engine. A query changes stage nowhere else.

A nearest point needs few rows, often a few dozen of tens of thousands. So each *pass* prices
all rows against a query's dual iterate and keeps the best as its *working set*. An active-set
method then solves on those and the support alone, which gives the next dual iterate.

    SEEDING      The dual iterate asks for the nearest rows.
    DESCENDING   It asks for rows that bring the hull nearer (`wolfe`).
    LOCALISING   The point is known, and it asks for more local rows (`delaunay`).
    DONE

A query leaves DESCENDING when its residual is 0, or when a certified pass finds no row that
may enter, or proves a lower bound that is good enough. It leaves LOCALISING when such a pass
finds its sphere empty. Stopping proves nothing by itself: `certificate` judges the answer.

In a *reproducible* run every pass is ranked, and every choice below depends on the query's own
history alone. Its steps are then the same to the last bit in any batch, for any order of the
rows and with any pricer, so even a tie that rounding decides always goes the same way.
"""

from typing import NamedTuple

import numpy as np

from . import tuning
from .active_set.delaunay import (
    WalkScratch,
    is_too_coarse,
    new_walk_scratch,
    place_first_sphere,
    walk,
)
from .active_set.face import Face, new_face
from .active_set.points import (
    Point,
    Points,
    Ruler,
    measure,
    move_to_row,
    new_points,
    new_ruler,
    point_of,
    starting_at,
    with_capacity,
)
from .active_set.rough import RoughScratch, descend_roughly, new_rough_scratch
from .active_set.wolfe import Goal, WolfeScratch, descend, most_entrants
from .certificate import lower_bound
from .data.rows import Rows, tie_breaker
from .pricing.duals import Dual, Duals, dual_of, neighbour_searches, set_initial_cutoff
from .pricing.protocol import (
    Guarantee,
    Pricer,
    WorkingSets,
    contents,
    has_entrant,
    new_working_sets,
    trim,
)
from .pricing.quantised import RoughRows
from .pricing.sample import add_sample, is_crowded
from .pricing.scores import score_rows
from .problem import Problem
from .runtime.interrupts import require_worker
from .runtime.jit import inlined, kernel, routine
from .runtime.vectors import Array, Record, largest, sort_uniform
from .tolerances import (
    NEIGHBOUR_TIE_BREAK,
    RELATIVE_OPTIMALITY,
    RIVAL_DISTANCE,
    SPARE_NEIGHBOURS,
    TIE_BREAK,
    ZERO,
)

SEEDING, DESCENDING, LOCALISING, DONE = range(4)

PROGRESS = np.dtype(
    [
        ("stage", np.intp),
        ("n_passes", np.intp),  # Certified ones.
        ("threshold", np.float64),  # As in `Problem`, but in the hull's unit.
        ("lower_bound", np.float64),  # What the present hyperplane, or the last, has proved.
        ("stride", np.float64),  # Of the last walk, which left the support on the sphere; or 0.
        ("is_crowded", np.bool_),  # Its working sets get a sample of the rows; see `sample`.
        ("has_sphere", np.bool_),
        ("owes_locality", np.bool_),  # The weights should be the most local, and may not be.
    ],
    align=True,
)


class Settings(NamedTuple):
    goal: Goal
    n_rows: int
    n_seeds: int
    usual_size: int  # Of a working set.
    most_local: bool
    reproducible: bool  # Without this, rivals are only noted.


class Block(NamedTuple):
    """All that is known of m queries between two passes."""

    progress: Array  # (m,) of PROGRESS
    points: Points
    duals: Duals


class ColumnGeneration:
    """Takes one block of queries to the stage DONE."""

    def __init__(
        self, pricer: Pricer, queries: Array, problem: Problem, max_steps: int
    ) -> None:
        self.pricer, self.problem = pricer, problem
        self.settings = _settings(pricer, problem, max_steps)
        progress, points = np.zeros(len(queries), PROGRESS), new_points(queries)
        if problem.starts is not None:
            points = starting_at(points, problem.starts)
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
            _advance_roughly(
                rows, self.block, sets, self.settings, self._rough_scratch, is_busy
            )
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
        if _advance_descents(*common, self._wolfe_scratch):
            _advance_walks(*common, self._walk_scratch)

    def _make_room(self, largest_support: int, largest_set: int) -> None:
        """Allocate for the worst that a pass can bring, so that no solve is ever cut short."""
        if largest_support <= self._largest_support and largest_set <= self._largest_set:
            return
        support = self._largest_support = max(largest_support, self._largest_support)
        size = self._largest_set = max(largest_set, self._largest_set)
        # A dependent row enters before another leaves, and `append` keeps one place spare.
        d, capacity = self.block.points.queries.shape[1], support + 2
        if support * max(support, size) * d > tuning.UNWATCHED_WORK:
            require_worker()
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
        if progress.stage == LOCALISING and not progress.stride:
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


@kernel
def _advance_roughly(
    rows: RoughRows,
    block: Block,
    sets: WorkingSets,
    settings: Settings,
    scratch: RoughScratch,
    is_busy: Array,
) -> None:
    """Close a pass on the rows' bytes, and mark the queries that should make another."""
    for position in range(len(sets.headers)):
        header = sets.headers[position]
        progress, is_busy[position] = block.progress[header.query], False
        point, dual = point_of(block.points, header.query), dual_of(block.duals, header.query)
        state, is_seeding = point.state, progress.stage == SEEDING
        trim(sets, header, header.size)
        members, scores = contents(sets, header)
        if is_seeding and not header.count:
            continue
        if is_seeding:
            state.size, point.support[0], point.weights[0] = 1, members[largest(scores)], 1.0
        elif sets.guarantee == Guarantee.BOUNDED:
            progress.lower_bound = lower_bound(
                dual.terms, state.dual_value, header.violation_bound
            )
            if progress.lower_bound > progress.threshold:
                progress.stage = DONE
                continue

        progress.stage, locality = DESCENDING, settings.goal.locality
        n_entered = descend_roughly(
            scratch, rows, point, dual, members, scores, locality, progress.threshold
        )
        state.steps += n_entered
        few = 0 if sets.guarantee == Guarantee.BOUNDED else tuning.FEW_STEPS
        is_busy[position] = (is_seeding or n_entered > few) and not state.is_inside
        # The exact solve will need little more than the support.
        header.size = min(header.size, state.size + most_entrants(state.size))


@kernel
def _advance_descents(
    rows: Rows,
    block: Block,
    sets: WorkingSets,
    settings: Settings,
    face: Face,
    ruler: Ruler,
    scratch: WolfeScratch,
) -> bool:
    """Close the pass, and advance the queries before LOCALISING. Tell whether any are in it."""
    is_any_localising = False
    for position in range(len(sets.headers)):
        header = sets.headers[position]
        progress = block.progress[header.query]
        if progress.stage == DONE:
            continue
        point, dual = point_of(block.points, header.query), dual_of(block.duals, header.query)
        trim(sets, header, header.size)
        if settings.goal.seeds_only:
            _keep_nearest(rows, sets, header, settings.n_seeds)
        point.state.steps += 1
        progress.n_passes += sets.guarantee != Guarantee.HEURISTIC
        if progress.n_passes >= tuning.PATIENCE:
            progress.is_crowded |= is_crowded(sets, header, len(point.query))

        if progress.stage != LOCALISING:
            progress.stage = _descend_or_stop(
                rows, progress, point, dual, sets, header, settings, face, ruler, scratch
            )
        is_any_localising |= progress.stage == LOCALISING
    return is_any_localising


@inlined
def _descend_or_stop(
    rows: Rows,
    progress: Record,
    point: Point,
    dual: Dual,
    sets: WorkingSets,
    header: Record,
    settings: Settings,
    face: Face,
    ruler: Ruler,
    scratch: WolfeScratch,
) -> int:
    """Judge the pass of a query that seeks its nearest point, and give its next stage."""
    state, goal, (members, scores) = point.state, settings.goal, contents(sets, header)
    is_optimal = False
    if progress.stage == SEEDING:
        if not header.count and sets.guarantee == Guarantee.HEURISTIC:
            return SEEDING  # Its group is the whole of a sketch.
        if not header.count:
            raise RuntimeError("The pricer offered a query no row.")
        if state.size:  # It was given a start.
            measure(point, rows, ruler, point.residual)
        else:
            move_to_row(point, rows, members[largest(scores)], ruler)
    elif sets.guarantee != Guarantee.HEURISTIC and not state.is_rough:
        progress.lower_bound = lower_bound(dual.terms, state.dual_value, header.violation_bound)
        if progress.lower_bound > progress.threshold:
            return DONE
        is_optimal = not has_entrant(header)
        is_near_enough = state.distance - progress.lower_bound < goal.tol * state.distance
        if not is_optimal and (is_near_enough or state.steps >= goal.max_steps):
            return DONE

    if not is_optimal:
        progress.lower_bound = 0.0
        if settings.reproducible:
            _put_in_order(rows, members, scores)
        violation_bound = descend(
            face, ruler, scratch, rows, point, dual, members, scores, goal, progress.threshold
        )
        if not state.is_inside:
            if not goal.seeds_only:
                # The next pass must still bring every row that `_has_rivals` counts.
                margin = 0.0 if goal.locality else 2 * _rival_window(point, dual)
                set_initial_cutoff(dual.terms, scores, state.size, margin)
                return DESCENDING
            progress.lower_bound = lower_bound(dual.terms, state.dual_value, violation_bound)

    if not settings.most_local:
        return DONE
    progress.owes_locality = state.is_inside or _has_rivals(rows, point, dual, sets, header)
    if not settings.reproducible:
        progress.owes_locality |= state.is_thin
        return DONE
    progress.owes_locality &= not state.is_inside or state.size > 1
    return LOCALISING if progress.owes_locality else DONE


@routine
def _has_rivals(
    rows: Rows, point: Point, dual: Dual, sets: WorkingSets, header: Record
) -> bool:
    """Tell whether rows other than the support may lie on its certified hyperplane."""
    window = _rival_window(point, dual)
    members, scores = contents(sets, header)
    n_touching = 0
    for k in range(len(members)):
        if scores[k] > -window and sets.guarantee != Guarantee.RANKED:  # It may be a bound.
            score_rows(rows, dual, members[k : k + 1], scores[k : k + 1], False)
        n_touching += scores[k] > -window
    return n_touching > point.state.size or header.cutoff > -window


@routine
def _rival_window(point: Point, dual: Dual) -> float:
    """Give how far below 0 the score of a row on the hyperplane can be."""
    # The normal of a short residual is uncertain by the angle ZERO extent / |v|.
    return RIVAL_DISTANCE * dual.terms.length + ZERO * point.state.extent


@kernel
def _advance_walks(
    rows: Rows,
    block: Block,
    sets: WorkingSets,
    settings: Settings,
    face: Face,
    ruler: Ruler,
    scratch: WalkScratch,
) -> None:
    for position in range(len(sets.headers)):
        header = sets.headers[position]
        progress = block.progress[header.query]
        point, dual = point_of(block.points, header.query), dual_of(block.duals, header.query)
        if progress.stage == LOCALISING:
            progress.stage = _walk_or_stop(
                rows, progress, point, dual, sets, header, settings, face, ruler, scratch
            )


@inlined
def _walk_or_stop(
    rows: Rows,
    progress: Record,
    point: Point,
    dual: Dual,
    sets: WorkingSets,
    header: Record,
    settings: Settings,
    face: Face,
    ruler: Ruler,
    scratch: WalkScratch,
) -> int:
    """Judge the pass of a query that seeks its most local weights, and give its next stage."""
    state, goal = point.state, settings.goal
    is_empty = progress.stride > 0 and not has_entrant(header)
    if is_empty:
        if not is_too_coarse(ruler, scratch, rows, point, dual):
            progress.owes_locality = False
            return DONE
        # The coarse perturbation may have pushed the centre too far out to tell rows apart.
        progress.has_sphere, progress.stride = False, 0.0
    if state.steps >= goal.max_steps:
        return DONE
    if not progress.has_sphere:
        progress.has_sphere = True
        place_first_sphere(ruler, scratch, rows, point, dual)
        # A large simplex of the wrong rows takes many passes to mend. Get neighbours first.
        if state.is_inside and state.size > tuning.LARGE_SIMPLEX and not goal.seeds_only:
            return LOCALISING

    members, scores = contents(sets, header)
    _put_in_order(rows, members, scores)
    progress.stride = walk(
        face, ruler, scratch, rows, point, dual, members, goal, progress.stride
    )
    if not progress.stride:
        return DONE
    if goal.seeds_only:
        progress.owes_locality = False
        return DONE
    return LOCALISING


@routine
def _put_in_order(rows: Rows, members: Array, scores: Array) -> None:
    """Sort a working set by hash, as pricers fill it in any order. Its scores are lost."""
    for k in range(len(members)):
        scores[k] = tie_breaker(rows, members[k])
    sort_uniform(scores, members)


@routine
def _keep_nearest(rows: Rows, sets: WorkingSets, header: Record, count: int) -> None:
    """Drop the worst rows until ``count`` are left. Of equal scores, the higher hash goes."""
    members, scores = contents(sets, header)
    while header.count > count:
        last = worst = header.count - 1
        for k in range(last):
            has_higher_hash = rows.hashes[members[k]] > rows.hashes[members[worst]]
            if scores[k] < scores[worst] or (scores[k] == scores[worst] and has_higher_hash):
                worst = k
        header.count, header.cutoff = last, scores[worst]
        members[worst], scores[worst] = members[last], scores[last]
