"""What a query does with the working set of a pass. It changes stage nowhere else.

    SEEDING      The dual iterate asks for the nearest rows.
    DESCENDING   It asks for rows that bring the hull nearer (`rough`, then `wolfe`).
    LOCALISING   The point is known, and it asks for more local rows (`delaunay`).
    DONE

A query leaves DESCENDING when its residual is 0, or when a certified pass finds no row that
may enter, or any pass proves a lower bound that is good enough. It leaves LOCALISING when a
certified pass finds its sphere empty. Stopping proves nothing by itself: `certificate` judges.
"""

from typing import NamedTuple

import numpy as np

from . import tuning
from .active_set.delaunay import (
    WalkScratch,
    is_too_coarse,
    place_first_sphere,
    walk,
)
from .active_set.face import Face
from .active_set.points import (
    Point,
    Points,
    Ruler,
    measure,
    move_to_row,
    point_of,
)
from .active_set.rough import RoughScratch, descend_roughly
from .active_set.wolfe import Goal, WolfeScratch, descend, most_entrants
from .certificate import alternative_window, lower_bound
from .data.rows import Rows, tie_breaker
from .pricing.duals import Dual, Duals, dual_of, set_initial_cutoff
from .pricing.protocol import (
    Guarantee,
    WorkingSets,
    contents,
    has_entrant,
    trim,
)
from .pricing.quantised import RoughRows
from .pricing.sample import is_crowded
from .pricing.scores import score_rows
from .runtime.jit import kernel, routine
from .runtime.vectors import Array, Record, largest, sort_uniform

SEEDING, DESCENDING, LOCALISING, DONE = range(4)

PROGRESS = np.dtype(
    [
        ("stage", np.intp),
        ("n_passes", np.intp),  # Certified ones.
        ("threshold", np.float64),  # As in `Problem`, but in the hull's unit.
        ("lower_bound", np.float64),  # What the present hyperplane, or the last, has proved.
        ("penalty", np.float64),  # τ of the last walk, whose sphere holds the support; or 0.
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
    reproducible: bool  # Without this, alternative optima are only noted.


class Block(NamedTuple):
    """All that is known of m queries between two passes."""

    progress: Array  # (m,) of PROGRESS
    points: Points
    duals: Duals


@kernel
def advance_roughly(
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
        if not state.is_inside:  # The exact solve will need little more than the support.
            header.size = min(header.size, state.size + most_entrants(state.size))


@kernel
def advance_descents(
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


@routine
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
                # The next pass must still bring every row that `_has_alternatives` counts.
                window = alternative_window(dual.terms.length, state.extent, 1.0)
                margin = 0.0 if goal.locality else 2 * window
                set_initial_cutoff(dual.terms, scores, state.size, margin)
                return DESCENDING
            progress.lower_bound = lower_bound(dual.terms, state.dual_value, violation_bound)

    if not settings.most_local:
        return DONE
    progress.owes_locality = state.is_inside or _has_alternatives(
        rows, point, dual, sets, header
    )
    if not settings.reproducible:
        progress.owes_locality |= state.is_thin
        return DONE
    progress.owes_locality &= not state.is_inside or state.size > 1
    return LOCALISING if progress.owes_locality else DONE


@routine
def _has_alternatives(
    rows: Rows, point: Point, dual: Dual, sets: WorkingSets, header: Record
) -> bool:
    """Tell whether rows other than the support may lie on its certified hyperplane."""
    window = alternative_window(dual.terms.length, point.state.extent, 1.0)
    members, scores = contents(sets, header)
    n_touching = 0
    for k in range(len(members)):
        if scores[k] > -window and sets.guarantee != Guarantee.RANKED:  # It may be a bound.
            score_rows(rows, dual, members[k : k + 1], scores[k : k + 1], False)
        n_touching += scores[k] > -window
    return n_touching > point.state.size or header.cutoff > -window


@kernel
def advance_walks(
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


@routine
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
    is_empty = progress.penalty > 0 and not has_entrant(header)
    if is_empty:
        if not is_too_coarse(ruler, scratch, rows, point, dual):
            progress.owes_locality = False
            return DONE
        # The coarse perturbation may have pushed the centre too far out to tell rows apart.
        progress.has_sphere, progress.penalty = False, 0.0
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
    progress.penalty = walk(
        face, ruler, scratch, rows, point, dual, members, goal, progress.penalty
    )
    if not progress.penalty:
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
