"""The most local weights of a point p of the hull: its simplex in the Delaunay triangulation.

They solve the linear programme

    minimise Σ αᵢ (|xᵢ - p|² / 2 + ε h(i))    subject to Σ αᵢ xᵢ = p, for convex weights α.

V. Rajan, "Optimality of the Delaunay triangulation in Rᵈ", Discrete & Computational Geometry
12, 1994. Its dual seeks a sphere that passes through the support and has no row inside: a dual
iterate with curvature 1, whose direction leads to the centre. The *symbolic perturbation*
ε h(i) settles ties, as on a lattice, by the rows' values alone.

The *walk* is the primal-dual method. It starts from a sphere that touches one row. It projects
p on the rows that the sphere touches, and pushes the centre along the residual until one more
touches. That is Wolfe's method with another choice of entering row, so the residual shrinks at
every step: the walk cannot cycle, and needs no special case for flat data or for a point on
the boundary. It starts afresh on each working set, but from the centre that the last one left.
"""

from typing import NamedTuple

import numpy as np

from ..data.rows import Rows, read_edge, tie_breaker, write_edge
from ..pricing.duals import Dual, set_dual, set_initial_cutoff
from ..pricing.scores import score_rows
from ..runtime.jit import inlined, routine
from ..runtime.vectors import Array, add, bring_forward, copy, dot, largest, norm
from ..tolerances import (
    COARSE_PERTURBATION,
    MOST_RESTARTS,
    PERTURBATION,
    STALE_ZERO_EXTENT,
    WALK_OPTIMALITY,
    WALK_ZERO,
)
from ..tuning import SPHERE_OFFSET
from .face import (
    Face,
    append,
    extent,
    factorise,
    has_kept,
    load,
    run_minor_cycles,
    store,
    write_direction,
)
from .points import STATE, Point, Ruler, is_zero, move_to_row, refresh_residual
from .wolfe import Goal


class WalkScratch(NamedTuple):
    trial: Point  # How far the walk has come. Its residual leads to p, not to the query.
    centre: Array  # (d,) The edge from the anchor to the sphere's centre.
    direction: Array  # (d,) In which that moves.
    candidates: Array  # (slots,) The working set, and then the support.
    scores: Array  # (slots,)
    slacks: Array  # (slots,) Minus each violation,
    rates: Array  # (slots,) and how fast the move uses that up.
    squares: Array  # (capacity,) Of the edges of the support,
    labels: Array  # (capacity,) with room for sorting them.


def new_walk_scratch(capacity: int, n_slots: int, d: int) -> WalkScratch:
    query, residual, centre, direction = np.empty((4, d))
    support, labels = np.zeros((2, capacity), np.intp)
    weights, squares = np.empty((2, capacity))
    trial = Point(np.zeros(1, STATE)[0], query, support, weights, residual)
    scores, slacks, rates = np.empty((3, n_slots))
    candidates = np.empty(n_slots, np.intp)
    return WalkScratch(
        trial, centre, direction, candidates, scores, slacks, rates, squares, labels
    )


@routine
def place_first_sphere(
    ruler: Ruler, scratch: WalkScratch, rows: Rows, point: Point, dual: Dual
) -> None:
    """Replace a hyperplane by a sphere through its anchor.

    The centre is at p, or for a query outside, so far out along the residual that little but
    the supporting hyperplane is near the sphere.
    """
    centre, push = scratch.centre, 0.0
    if not point.state.is_inside:
        edge_length = np.sqrt(_typical_square(ruler, scratch, rows, point, dual))
        push = SPHERE_OFFSET * edge_length / norm(point.residual)
    write_edge(rows, dual.origin, point.query, centre)
    add(centre, push - 1, point.residual)
    set_dual(dual, dual.origin, centre, 1.0)
    dual.terms.relative_tolerance = dual.terms.absolute_tolerance = 0.0
    dual.terms.initial_cutoff = -np.inf


@inlined
def walk(
    face: Face,
    ruler: Ruler,
    scratch: WalkScratch,
    rows: Rows,
    point: Point,
    dual: Dual,
    members: Array,
    goal: Goal,
) -> bool:
    """Find the most local weights on a working set and the support, and their sphere.

    Give False if the walk did not reach p, and has left the weights as they were.
    """
    state, terms, trial, centre = point.state, dual.terms, scratch.trial, scratch.centre
    candidates = scratch.candidates[: len(members) + state.size]
    copy(candidates[: len(members)], members)
    copy(candidates[len(members) :], point.support)
    scores = scratch.scores[: len(candidates)]
    terms.perturbation = PERTURBATION * _typical_square(ruler, scratch, rows, point, dual)
    terms.relative_tolerance = terms.absolute_tolerance = 0.0
    copy(centre, dual.direction)

    # Shrink the sphere until it touches one row, and aim from there at p = q - r.
    score_rows(rows, dual, candidates, scores, False)
    copy(trial.query, point.query)
    move_to_row(trial, rows, candidates[largest(scores)], ruler)
    add(trial.residual, -1.0, point.residual)
    trial.state.uses_qr = True
    trial.state.extent, n_restarts = max(state.extent, norm(trial.residual)), 0

    while True:
        factorise(face, rows, trial, 0.0)
        write_edge(rows, face.origin, dual.origin, scratch.direction)
        add(centre, 1.0, scratch.direction)  # The same centre, seen from the new anchor.
        copy(dual.origin, face.origin)
        # Row j's cost is perturbed by ε h(j), so its violation gains ε (h(anchor) - h(j)) and
        # the anchor's stays 0.
        terms.anchor_perturbation = terms.perturbation * tie_breaker(rows, face.head.anchor)
        load(face, rows, candidates)
        _push_centre(face, scratch, rows, point, dual, goal.max_steps)
        store(face, trial)
        if not face.head.has_anchor:
            continue
        # p itself is only known to the rounding of the faces that found it.
        is_stale = n_restarts < MOST_RESTARTS and refresh_residual(
            trial, rows, ruler, scratch.direction, STALE_ZERO_EXTENT, state.extent
        )
        if not is_stale:
            break
        add(trial.residual, -1.0, point.residual)
        n_restarts += 1
    if norm(face.off_face) > WALK_ZERO * max(trial.state.extent, goal.spread):
        return False

    state.size = trial.state.size
    copy(point.support[: state.size], trial.support)
    copy(point.weights[: state.size], trial.weights)
    set_dual(dual, face.origin, centre, 1.0)
    # What rounding has left inside this sphere is no reason to walk again.
    terms.relative_tolerance = WALK_OPTIMALITY
    score_rows(rows, dual, candidates, scores, False)
    terms.absolute_tolerance = 2 * max(
        scores[largest(scores)], 0.0
    )  # Twice, to be clear of it.
    set_initial_cutoff(terms, scores, state.size, 0.0)
    return True


@inlined
def _push_centre(
    face: Face, scratch: WalkScratch, rows: Rows, point: Point, dual: Dual, max_steps: int
) -> None:
    """Walk until the face reaches p, loses its anchor, or can go no farther."""
    state, terms, n_loaded = point.state, dual.terms, face.head.n_loaded
    slacks, rates = scratch.slacks[:n_loaded], scratch.rates[:n_loaded]
    for slot in range(n_loaded):
        h = tie_breaker(rows, face.slot_rows[slot])
        cost = face.squares[slot] / 2 + (terms.perturbation * h - terms.anchor_perturbation)
        slacks[slot] = cost - dot(scratch.centre, face.edges[slot])

    tolerance, trial = WALK_OPTIMALITY, scratch.trial.state
    while state.steps < max_steps:
        write_direction(face, 0.0, scratch.direction)
        length = norm(scratch.direction)
        trial.extent = max(trial.extent, extent(face))
        if is_zero(length, trial.extent):
            return
        # The dual ratio test: which row does the sphere meet first?
        entering, shortest = -1, np.inf
        for slot in range(n_loaded):
            rate = rates[slot] = dot(scratch.direction, face.edges[slot])
            slack = max(slacks[slot], 0.0)
            if slack < shortest * rate and rate > tolerance * length * np.sqrt(
                face.squares[slot]
            ):
                entering, shortest = slot, slack / rate
        if entering < 0:
            return
        add(scratch.centre, shortest, scratch.direction)
        add(slacks, -shortest, rates)
        state.steps += 1
        if not append(face, entering):
            return
        run_minor_cycles(face, 0.0)
        if not face.head.has_anchor:
            return
        if not has_kept(face, entering):  # Its rate was rounding. Ask more of the next.
            tolerance *= 2


@routine
def is_too_coarse(
    ruler: Ruler, scratch: WalkScratch, rows: Rows, point: Point, dual: Dual
) -> bool:
    """Tell whether the last walk broke ties on the scale of a far larger simplex."""
    square = _typical_square(ruler, scratch, rows, point, dual)
    return dual.terms.perturbation > COARSE_PERTURBATION * square


@routine
def _typical_square(
    ruler: Ruler, scratch: WalkScratch, rows: Rows, point: Point, dual: Dual
) -> float:
    """Give the median squared edge of a support, which a few far rows do not move."""
    size = point.state.size
    for i in range(size):
        read_edge(rows, point.support[i], dual.origin, ruler.edge)
        scratch.squares[i] = dot(ruler.edge, ruler.edge)
    middle = (size + 1) // 2  # One edge is the origin's own.
    bring_forward(scratch.squares[:size], scratch.labels[:size], middle)
    return scratch.squares[middle - 1]
