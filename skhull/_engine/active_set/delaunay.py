"""The most local weights of a point p of the hull: its simplex in the Delaunay triangulation.

They solve the linear programme

    minimise Σ αᵢ (|xᵢ - p|² / 2 + ε h(i))    subject to Σ αᵢ xᵢ = p, for convex weights α.

V. Rajan, "Optimality of the Delaunay triangulation in Rᵈ", Discrete & Computational Geometry
12, 1994. Its dual seeks a sphere that passes through the support and has no row inside: a dual
iterate with curvature 1, whose direction leads to the centre. The *symbolic perturbation*
ε h(i) settles ties, as on a lattice, by the rows' values alone.

The *walk* is the method of multipliers (R. Rockafellar, "Augmented Lagrangians and applications
of the proximal point algorithm in convex programming", Mathematics of Operations Research 1,
1976). It holds a face, whose residual r leads to p, and a sphere through that face, with the
centre c. With the *penalty parameter* τ, it repeats three parts until r is 0.

1. Empty the sphere. A row within it enters the face, and the weights shift until that row too
   is on the sphere. Every change in r moves c by τ times as much. This is Wolfe's method for
   the cost Σ αᵢ (|xᵢ - c₀|² / 2 + ε h(i)) + τ |r|² / 2, where c₀ = c - τ r stays put.
2. Project p on the face, which leaves the sphere as it is.
3. Raise τ, and push c by τ r.

For a linear programme that ends after finitely many pushes. It needs no special case for flat
data or for a point on the boundary. Any face and sphere will do to start from, and any row
within may enter. So a walk goes on from the last one, and most steps look at a few rows only.
As τ grows, part 1 becomes the simplex method.
"""

from typing import NamedTuple

import numpy as np

from ..data.rows import Rows, read_edge, tie_breaker, write_edge
from ..pricing.duals import Dual, set_dual, set_initial_cutoff
from ..pricing.scores import score_rows
from ..runtime.jit import routine
from ..runtime.vectors import (
    Array,
    Record,
    add,
    bring_forward,
    copy,
    dot,
    dot_rows,
    largest,
    norm,
)
from ..tolerances import (
    COARSE_PERTURBATION,
    MOST_RESTARTS,
    PERTURBATION,
    STALE_ZERO_EXTENT,
    WALK_OPTIMALITY,
    WALK_PATIENCE,
    WALK_ZERO,
)
from ..tuning import (
    LARGE_PENALTY,
    LARGEST_FIRST_FACE,
    PENALTY_GROWTH,
    SMALL_PENALTY,
    SPHERE_OFFSET,
    WALK_SHORTLIST,
)
from .face import (
    Face,
    append,
    extent,
    factorise,
    load,
    move_weights,
    orthogonalise,
    solve_backward,
    store,
)
from .points import STATE, Point, Ruler, is_zero, measure, refresh_residual
from .wolfe import Goal


class Sphere(NamedTuple):
    """The walk's dual iterate, and how the rows in the face's slots stand to it."""

    centre: Array  # (d,) c, as an edge from the anchor.
    costs: Array  # (slots,) Such that the violation is c · e less this.
    lengths: Array  # (slots,) |e|
    slots: Array  # (slots,) The slots that were last scored,
    scores: Array  # (slots,) and their violations less the tolerance.


class WalkScratch(NamedTuple):
    sphere: Sphere
    trial: Point  # The weights that the walk has come to. Its residual is scratch space.
    residual: Array  # (d,) r, which leads to p, not to the query.
    move: Array  # (d,) Scratch space.
    candidates: Array  # (slots,) The working set, and then the support.
    rates: Array  # (slots,) How fast a push raises each violation.
    labels: Array  # (capacity,) For sorting the edges of the support.


def new_walk_scratch(capacity: int, n_slots: int, d: int) -> WalkScratch:
    query, spare, residual, move, centre = np.empty((5, d))
    support, labels = np.zeros((2, capacity), np.intp)
    costs, lengths, scores, rates = np.empty((4, n_slots))
    candidates, slots = np.empty((2, n_slots), np.intp)
    sphere = Sphere(centre, costs, lengths, slots, scores)
    trial = Point(np.zeros(1, STATE)[0], query, support, np.empty(capacity), spare)
    return WalkScratch(sphere, trial, residual, move, candidates, rates, labels)


@routine
def place_first_sphere(
    ruler: Ruler, scratch: WalkScratch, rows: Rows, point: Point, dual: Dual
) -> None:
    """Replace a hyperplane by a sphere through its anchor.

    The centre is at p, or for a query outside, so far out along the residual that little but
    the supporting hyperplane is near the sphere.
    """
    centre, push = scratch.sphere.centre, 0.0
    if not point.state.is_inside:
        edge_length = np.sqrt(_typical_square(ruler, scratch.labels, rows, point, dual.origin))
        push = SPHERE_OFFSET * edge_length / norm(point.residual)
    write_edge(rows, dual.origin, point.query, centre)
    add(centre, push - 1, point.residual)
    set_dual(dual, dual.origin, centre, 1.0)
    dual.terms.relative_tolerance = dual.terms.absolute_tolerance = 0.0
    dual.terms.initial_cutoff = -np.inf


@routine
def walk(
    face: Face,
    ruler: Ruler,
    scratch: WalkScratch,
    rows: Rows,
    point: Point,
    dual: Dual,
    members: Array,
    goal: Goal,
    penalty: float,
) -> float:
    """Find the most local weights on a working set and the support, and their sphere.

    ``penalty`` is what the last walk gave, or 0. Give the one at which this walk reached p, or
    0 if it did not, and has left the weights as they were.
    """
    state, terms, trial, residual = point.state, dual.terms, scratch.trial, scratch.residual
    centre, candidates = scratch.sphere.centre, scratch.candidates[: len(members) + state.size]
    copy(candidates[: len(members)], members)
    copy(candidates[len(members) :], point.support)
    scores = scratch.sphere.scores[: len(candidates)]
    square = _typical_square(ruler, scratch.labels, rows, point, dual.origin)
    terms.perturbation = PERTURBATION * square
    terms.relative_tolerance, terms.absolute_tolerance = WALK_OPTIMALITY, 0.0
    copy(centre, dual.direction)

    copy(trial.query, point.query)
    _copy_weights(trial, point)
    if not penalty and state.size > LARGEST_FIRST_FACE:
        # To mend a large face takes longer than to grow one from the innermost row.
        score_rows(rows, dual, candidates, scores, False)
        trial.support[0], trial.weights[0] = candidates[largest(scores)], 1.0
        trial.state.size, penalty = 1, SMALL_PENALTY
    penalty = penalty or LARGE_PENALTY
    measure(trial, rows, ruler, residual)
    add(residual, -1.0, point.residual)  # p is the query less this.
    trial.state.extent, trial.state.uses_qr = max(state.extent, norm(residual)), True

    trial.state.steps = n_restarts = 0
    while penalty:
        _set_up(face, scratch, rows, dual, candidates)
        penalty = _approach(face, scratch, terms, penalty, goal.max_steps - state.steps)
        store(face, trial)
        if not face.head.has_anchor:
            continue
        # p itself is only known to the rounding of the faces that found it.
        if n_restarts == MOST_RESTARTS or not refresh_residual(
            trial, rows, ruler, scratch.move, STALE_ZERO_EXTENT, state.extent
        ):
            break
        copy(residual, trial.residual)
        add(residual, -1.0, point.residual)
        n_restarts += 1
    state.steps += trial.state.steps
    has_arrived = norm(residual) <= WALK_ZERO * max(trial.state.extent, goal.spread)
    if not (penalty and has_arrived and norm(centre) < np.inf):
        return 0.0

    _copy_weights(point, trial)
    set_dual(dual, face.origin, centre, 1.0)
    # What rounding has left inside this sphere is no reason to walk again. Twice that is clear.
    terms.relative_tolerance = WALK_OPTIMALITY
    score_rows(rows, dual, candidates, scores, False)
    terms.absolute_tolerance = 2 * max(scores[largest(scores)], 0.0)
    set_initial_cutoff(terms, scores, state.size, 0.0)
    return penalty


@routine
def _copy_weights(out: Point, point: Point) -> None:
    size = out.state.size = point.state.size
    copy(out.support[:size], point.support)
    copy(out.weights[:size], point.weights)


@routine
def _set_up(
    face: Face, scratch: WalkScratch, rows: Rows, dual: Dual, candidates: Array
) -> None:
    """Factor the trial's support, and see the centre and the candidates from its anchor."""
    sphere, trial, terms = scratch.sphere, scratch.trial, dual.terms
    trial.residual[:] = 0.0  # The face aims at its own point, so the weights stay as they are.
    factorise(face, rows, trial, 0.0)
    write_edge(rows, face.origin, dual.origin, scratch.move)
    add(sphere.centre, 1.0, scratch.move)
    copy(dual.origin, face.origin)
    # Row j's cost is perturbed by ε h(j), so its violation gains ε (h(anchor) - h(j)) and the
    # anchor's stays 0.
    terms.anchor_perturbation = terms.perturbation * tie_breaker(rows, face.head.anchor)
    load(face, rows, candidates)
    for slot in range(face.head.n_loaded):
        h, square = tie_breaker(rows, face.slot_rows[slot]), face.squares[slot]
        sphere.costs[slot] = square / 2 + (terms.perturbation * h - terms.anchor_perturbation)
        sphere.lengths[slot] = np.sqrt(square)


@routine
def _approach(
    face: Face, scratch: WalkScratch, terms: Record, penalty: float, max_steps: int
) -> float:
    """Repeat the three parts until the face reaches p, can get no nearer, or loses its anchor.

    Give the penalty by then, or 0 if the walk has failed.
    """
    state, residual = scratch.trial.state, scratch.residual
    while True:
        steps_before = state.steps
        if not _empty_sphere(face, scratch, terms, penalty, max_steps):
            return 0.0
        _project(face, scratch)
        if not face.head.has_anchor:
            return penalty
        state.extent = max(state.extent, extent(face))
        if is_zero(norm(residual), state.extent):
            return penalty

        if state.steps == steps_before:  # No row has entered, so push until one must.
            contact = _first_contact(face, scratch, terms.relative_tolerance)
            if contact == np.inf:
                return penalty
            penalty = max(penalty, contact)
        penalty *= PENALTY_GROWTH
        add(scratch.sphere.centre, penalty, residual)


@routine
def _empty_sphere(
    face: Face, scratch: WalkScratch, terms: Record, penalty: float, max_steps: int
) -> bool:
    """Let rows enter until none is within, or the anchor is lost. Give False if that fails."""
    sphere, state, n_loaded = scratch.sphere, scratch.trial.state, face.head.n_loaded
    d, best = len(face.origin), -1
    n_listed = min(max(WALK_SHORTLIST, d // 4), n_loaded)
    while face.head.has_anchor:
        # Without an entry, mend what rounding or a new perturbation has done to the face.
        is_entry = best >= 0
        if is_entry and not append(face, sphere.slots[best]):
            return False
        if _touch(face, scratch, terms, penalty, 1 if is_entry else face.head.rank) or is_entry:
            state.steps += 1
            if state.steps >= max_steps:
                return False
            if state.steps % (WALK_PATIENCE * (d + 1)) == 0:
                terms.relative_tolerance *= 2  # Rounding may be making it cycle.
            best = _score(face.edges, sphere, terms, n_listed) if is_entry else -1
            continue

        # The face is on the sphere. Score every slot, and list the best for the next steps.
        for slot in range(n_loaded):
            sphere.slots[slot] = slot
        if _score(face.edges, sphere, terms, n_loaded) < 0:
            break
        if n_listed < n_loaded:
            bring_forward(sphere.scores[:n_loaded], sphere.slots[:n_loaded], n_listed)
        best = largest(sphere.scores[:n_listed])
    return True


@routine
def _score(edges: Array, sphere: Sphere, terms: Record, count: int) -> int:
    """Score the first of ``sphere.slots``. Give the best's position, or -1 if none is in."""
    scores, radius, best, highest = sphere.scores[:count], norm(sphere.centre), -1, 0.0
    dot_rows(edges, sphere.slots, sphere.centre, scores)
    for k in range(count):
        slot = sphere.slots[k]
        scores[k] -= sphere.costs[slot] + _tolerance(terms, radius, sphere.lengths[slot])
        if scores[k] > highest:
            best, highest = k, scores[k]
    return best


@routine
def _tolerance(terms: Record, radius: float, length: float) -> float:
    """Give the violation that rounding may show for an edge of this length."""
    return terms.relative_tolerance * length * (radius + length)


@routine
def _touch(face: Face, scratch: WalkScratch, terms: Record, penalty: float, count: int) -> bool:
    """Shift the weights until the face's last ``count`` rows are on the sphere, like the rest.

    With their violations v, and Rᵀw = v, c must change by -Q w, and so r by -Q w / τ. Where a
    row leaves on the way, w is found again. Tell whether anything had to move.
    """
    sphere, state, move = scratch.sphere, scratch.trial.state, scratch.move
    share, has_moved = 0.0, False
    while share <= 1 and face.head.has_anchor:
        rank, radius, is_off = face.head.rank, norm(sphere.centre), False
        shift, first = face.step[:rank], max(rank - count, 0)
        dot_rows(face.edges, face.column_slots[first:], sphere.centre, shift[first:])
        for i in range(first, rank):
            slot = face.column_slots[i]
            shift[i] -= sphere.costs[slot]
            is_off |= abs(shift[i]) > _tolerance(terms, radius, sphere.lengths[slot]) / 2
        if not is_off:
            break

        shift[:first], move[:] = 0.0, 0.0
        for i in range(first, rank):
            column = face.factor[i]
            shift[i] = (shift[i] - dot(shift[first:i], column[first:])) / column[i]
            add(move, -shift[i], face.basis[i])
        for i in range(first, rank):
            shift[i] /= penalty
        # A dependent row has no part in Q, and must oust another however large τ is.
        if not norm(face.basis[rank - 1]):
            shift[-1] = np.copysign(1.0, shift[-1])
        share, has_moved = _shift_weights(face, shift), True
        add(scratch.residual, min(share, 1.0) / penalty, move)
        add(sphere.centre, min(share, 1.0), move)
        state.extent = max(state.extent, extent(face))  # r keeps the rounding of each face.
    return has_moved


@routine
def _project(face: Face, scratch: WalkScratch) -> None:
    """Move the weights to the point of the face that is nearest to p, or lose the anchor."""
    residual, off_face, share = scratch.residual, scratch.move, 0.0
    while share <= 1 and face.head.has_anchor:
        shift = face.step[: face.head.rank]
        shift[:] = 0.0
        copy(off_face, residual)
        orthogonalise(off_face, face.basis[: len(shift)], shift)
        share = _shift_weights(face, shift)
        for k in range(len(residual)):
            residual[k] = off_face[k] + max(1 - share, 0.0) * (residual[k] - off_face[k])


@routine
def _shift_weights(face: Face, shift: Array) -> float:
    """Head for the point Q ``shift`` away, and give the share of the way as `move_weights`."""
    solve_backward(face.factor, shift)
    add(shift, 1.0, face.weights)
    return move_weights(face, shift)


@routine
def _first_contact(face: Face, scratch: WalkScratch, tolerance: float) -> float:
    """Give the least penalty at which a push brings a row into a sphere just found empty."""
    sphere, rates = scratch.sphere, scratch.rates[: face.head.n_loaded]
    dot_rows(face.edges, sphere.slots, scratch.residual, rates)
    least_slope, contact = tolerance * norm(scratch.residual), np.inf
    for k in range(len(rates)):
        if rates[k] > least_slope * sphere.lengths[sphere.slots[k]]:
            contact = min(contact, -sphere.scores[k] / rates[k])
    return contact


@routine
def is_too_coarse(
    ruler: Ruler, scratch: WalkScratch, rows: Rows, point: Point, dual: Dual
) -> bool:
    """Tell whether the last walk broke ties on the scale of a far larger simplex."""
    square = _typical_square(ruler, scratch.labels, rows, point, dual.origin)
    return dual.terms.perturbation > COARSE_PERTURBATION * square


@routine
def _typical_square(
    ruler: Ruler, labels: Array, rows: Rows, point: Point, origin: Array
) -> float:
    """Give the median squared edge of a support, which a few far rows do not move."""
    size, squares = point.state.size, ruler.lengths
    for i in range(size):
        read_edge(rows, point.support[i], origin, ruler.edge)
        squares[i] = dot(ruler.edge, ruler.edge)
    middle = (size + 1) // 2  # One edge is the origin's own.
    bring_forward(squares[:size], labels[:size], middle)
    return squares[middle - 1]
