"""Solving and proving a tile of queries at a time, with three matrix products.

All edges start at the centre: z to a row, and t to a query. The first product gives z · t,
from which `quadratic` proposes weights a. Nothing is taken on trust from there. The second
gives the point Σ aᵢ zᵢ, and so the upper bound. The third prices every row against the dual
iterate v = (1 - λ) r + λ t, which gives the lower bound of `certificate`.

Weights from a Gram matrix are too rough for a short residual, or a thin face. Then one step of
iterative refinement is tried. See "A stored Gram matrix" in ``docs/numerics.rst``.
"""

from typing import NamedTuple

import numpy as np

from .. import tuning
from ..active_set.face import solve_backward, solve_forward
from ..active_set.points import is_zero
from ..active_set.quadratic import level, minimise, new_scratch
from ..certificate import (
    Accuracy,
    alternative_window,
    dual_bound,
    dual_value,
    has_converged,
    may_be_zero,
    size_along,
)
from ..data.hull import Hull
from ..data.rows import Rows, as_rows, read_edge
from ..problem import Problem, Solution, weight_matrix
from ..runtime.interrupts import interrupt_flag
from ..runtime.jit import kernel, routine, vectorised
from ..runtime.lapack import write_inner_products, write_product
from ..runtime.vectors import Array, Record, add, copy, dot, norm
from ..tolerances import (
    CANCELLING_MOMENT,
    FARTHEST_QUERY,
    GRAM_OPTIMALITY,
    LIGHT_WEIGHT,
    NEGLIGIBLE_MOVE,
    RELATIVE_GAP,
    THIN_PIVOT,
    THINNEST_REFINED,
    float64_error,
)
from .matrix import Gram, is_simplex, most_steps

_IN_DOUBT, _PROVED, _FAILED = range(3)

_STATE = np.dtype(
    [
        ("stage", np.intp),
        ("least_pivot", np.float64),  # Of the support.
        ("target_square", np.float64),  # |t|²
        ("residual_square", np.float64),  # |r|²
        ("n_missed", np.intp),  # The columns in which r is more than rounding.
        ("length", np.float64),  # |v|
        ("distance", np.float64),
        ("lower_bound", np.float64),
        ("moment", np.float64),  # Σ aᵢ |zᵢ - t|²
    ],
    align=True,
)


class _Task(NamedTuple):
    """What is asked for m queries. Lengths are in the hull's unit."""

    queries: Rows
    thresholds: Array  # (m,)
    query_groups: Array  # (m,), or empty if no rows are left out
    row_groups: Array  # (n,)
    row_numbers: Array  # (n,)
    locality: float
    tol: float
    safe_spreads: Array  # (d,)
    unit: float
    max_steps: int
    must_be_unique: bool
    may_have_alternatives: bool


class _Tile(NamedTuple):
    """All that is known of the few queries in hand."""

    states: Array  # (size,) of _STATE
    targets: Array  # (size, d), t
    directions: Array  # (size, d), v
    target_products: Array  # (size, n), z · t; or -inf for a row that is left out
    weights: Array  # (size, n), a
    products: Array  # (size, n), z · v


class _Scratch(NamedTuple):
    support: Array  # (n,)
    weights: Array  # (n,)
    linear: Array  # (n,)
    doubtful: Array  # (size,) Places in the tile.
    factor: Array
    work: Array
    interrupt: Array


class _Answers(NamedTuple):
    """The makings of a `Solution`. A query that is not proved has no support."""

    distances: Array
    lower_bounds: Array
    radii: Array
    sizes: Array
    supports: Array  # End to end,
    weights: Array  # as are these.
    residuals: Array  # (m, d), or empty if they are not wanted


def bytes_per_query(n: int, d: int) -> int:
    """Bound the memory of `attempt`, for a query that has a place in both tiles to itself."""
    return 256 + 48 * (n + d) + 20 * min(n, d + 2)


def attempt(hull: Hull, gram: Gram, Q: Array, problem: Problem) -> tuple[Solution, Array]:
    """Give a solution, and the queries that it does not prove. Their entries mean nothing."""
    m, (n, d) = len(Q), gram.edges.shape
    size = min(max(tuning.GRAM_TILE_VALUES // (n + d), min(2 * n, tuning.GRAM_TILE)), m)
    tile, spare = (
        _Tile(np.empty(size, _STATE), *np.empty((2, size, d)), *np.empty((3, size, n)))
        for _ in range(2)
    )
    capacity = min(n, d + 2)
    vectors = np.empty(n, np.intp), np.empty(n), np.empty(n), np.empty(size, np.intp)
    scratch = _Scratch(*vectors, *new_scratch(n, capacity), interrupt_flag())
    answers = _Answers(
        distances=np.zeros(m),
        lower_bounds=np.zeros(m),
        radii=np.zeros(m),
        sizes=np.zeros(m, np.intp),
        supports=np.empty(m * capacity, np.intp),
        weights=np.empty(m * capacity),
        residuals=np.empty((m * problem.with_residuals, d)),
    )
    used = slice(_solve_tiles(gram, _task(hull, Q, problem), tile, spare, scratch, answers))
    thresholds = np.inf if problem.thresholds is None else problem.thresholds
    solution = Solution(
        distances=answers.distances,
        lower_bounds=answers.lower_bounds,
        converged=answers.sizes > 0,
        above_threshold=answers.lower_bounds > thresholds,
        out_of_steps=np.zeros(m, bool),
        weights=weight_matrix(
            answers.sizes, answers.supports[used], answers.weights[used], len(hull.table)
        ),
        radii=answers.radii,
        residuals=answers.residuals if problem.with_residuals else None,
    )
    return solution, np.flatnonzero(~solution.converged)


def _task(hull: Hull, Q: Array, problem: Problem) -> _Task:
    query_groups = row_groups = np.empty(0, np.intp)
    if problem.groups:
        query_groups = problem.groups.of_queries.astype(np.intp)
        row_groups = hull.priced_groups(problem.groups.of_rows)[hull.distinct]
    is_readable = Q.dtype in (np.float64, np.float32, np.float16, np.uint8)
    Q = np.require(Q, Q.dtype if is_readable else np.float64, ["C", "A"])
    thresholds = np.inf if problem.thresholds is None else problem.thresholds
    return _Task(
        queries=as_rows(Q, hull.scale, hull.table.hashes[:0]),
        thresholds=np.full(len(Q), thresholds / hull.unit),
        query_groups=query_groups,
        row_groups=row_groups,
        row_numbers=hull.distinct,
        locality=float(problem.locality),
        tol=float(problem.tol),
        safe_spreads=hull.safe_spreads,
        unit=hull.unit,
        max_steps=most_steps(len(hull.distinct)),
        must_be_unique=problem.most_local,
        may_have_alternatives=problem.most_local and not hull.cached(is_simplex),
    )


@kernel
def _solve_tiles(
    gram: Gram, task: _Task, tile: _Tile, spare: _Tile, scratch: _Scratch, answers: _Answers
) -> int:
    """Write the answers that can be proved, and give the number of their weights."""
    m, n_weights = len(answers.sizes), 0
    for start in range(0, m, len(tile.states)):
        states = tile.states[: m - start]
        size = len(states)
        for i in range(size):
            read_edge(task.queries, start + i, gram.centre, tile.targets[i])
        write_inner_products(tile.targets[:size], gram.edges, tile.target_products)
        for i in range(size):
            _propose(gram, task, tile, scratch, i, start + i)

        write_product(tile.weights[:size], gram.edges, tile.directions)
        for i in range(size):
            _measure(gram, states[i], tile.targets[i], tile.directions[i], task.locality)
        write_inner_products(tile.directions[:size], gram.edges, tile.products)

        for is_refined in range(2):
            if is_refined:
                _refine(gram, tile, spare, scratch, size, task.locality)
            for i in range(size):
                if states[i].stage == _IN_DOUBT:
                    is_proved = _is_proved(gram, task, tile, i, start + i, is_refined)
                    states[i].stage = _PROVED if is_proved else _IN_DOUBT
        for i in range(size):
            if states[i].stage == _PROVED:
                n_weights = _write_answer(gram, task, tile, answers, i, start + i, n_weights)
    return n_weights


@routine
def _propose(
    gram: Gram, task: _Task, tile: _Tile, scratch: _Scratch, i: int, query: int
) -> None:
    state, products, weights = tile.states[i], tile.target_products[i], tile.weights[i]
    for j in range(len(task.row_groups)):
        if task.row_groups[j] == task.query_groups[query]:
            products[j] = -np.inf
    gain = 1 / (1 - task.locality)
    for j in range(len(weights)):
        scratch.linear[j] = (products[j] - task.locality * gram.squares[j] / 2) * gain
        weights[j] = 0.0
    support, shares, linear, _, factor, work, interrupt = scratch
    size = _start_from_affine_hull(gram.factor, gram.ones, linear, support, shares)
    if size == len(weights):
        factor = gram.factor
    else:  # Even if this gives up, the weights may do. The bounds will tell.
        size, _ = minimise(
            gram.matrix, linear, support, shares, size, task.max_steps, factor, work, interrupt
        )
    total, state.least_pivot = 0.0, np.inf
    for k in range(size):
        total += shares[k]
        if k:
            state.least_pivot = min(state.least_pivot, factor[k, k])
    for k in range(size):
        weights[support[k]] = shares[k] / total
    state.stage = _IN_DOUBT if 0 < total < np.inf else _FAILED


@routine
def _start_from_affine_hull(
    factor: Array, ones: Array, linear: Array, support: Array, weights: Array
) -> int:
    """Keep the positive weights of a simplex's best affine mixture, if it is nearly convex."""
    goals = weights[: len(ones)]
    copy(goals, linear)
    solve_forward(factor, goals)
    add(goals, (1 - dot(goals, ones)) / dot(ones, ones), ones)
    solve_backward(factor, goals)
    size, total = 0, 0.0
    for j in range(len(goals)):
        if goals[j] > 0:
            support[size], weights[size] = j, goals[j]
            size, total = size + 1, total + goals[j]
    return size if total < 1 + tuning.MOST_NEGATIVE_WEIGHT else 0


@vectorised
def _measure(gram: Gram, state: Record, target: Array, point: Array, locality: float) -> None:
    """Note the lengths of t, r and v, and replace the edge to the point by v."""
    target_square = residual_square = square = 0.0
    zeros, n_missed = gram.zeros, 0
    for k in range(len(target)):
        t, r = target[k], target[k] - point[k]
        point[k] = v = r + locality * point[k]
        target_square, residual_square = target_square + t * t, residual_square + r * r
        square, n_missed = square + v * v, n_missed + (abs(r) > zeros[k])
    state.target_square, state.residual_square = target_square, residual_square
    state.length, state.n_missed = np.sqrt(square), n_missed


@routine
def _is_proved(
    gram: Gram, task: _Task, tile: _Tile, i: int, query: int, is_refined: int
) -> bool:
    """Write a query's bounds, and tell whether column generation could do no better."""
    state, weights, locality = tile.states[i], tile.weights[i], task.locality
    d, radius, target_length = len(gram.centre), gram.radius, np.sqrt(state.target_square)
    # The largest violation, and means over the support.
    highest, mean, moment, extent, lightest = -np.inf, 0.0, 0.0, target_length, 1.0
    for j in range(len(weights)):
        violation = tile.products[i, j] - locality * gram.squares[j] / 2
        if tile.target_products[i, j] > -np.inf:
            highest = max(highest, violation)
        if weights[j]:
            mean, lightest = mean + weights[j] * violation, min(lightest, weights[j])
            moment += weights[j] * (gram.squares[j] - 2 * tile.target_products[i, j])
            extent += weights[j] * np.sqrt(gram.squares[j])
    state.moment = moment + state.target_square
    if state.moment < CANCELLING_MOMENT * (radius + target_length) ** 2:
        state.moment = _moment(gram.edges, weights, tile.targets[i])
    distance = np.sqrt((1 - locality) * state.residual_square + locality * state.moment)

    value, rounding = dual_value(tile.directions[i], tile.targets[i], locality)
    ceiling = violation_bound(highest, state.length, locality, radius, d)
    bound = dual_bound(value - rounding, ceiling, state.length, locality) if state.length else 0
    state.distance, state.lower_bound = distance, min(bound, distance)
    if not target_length < FARTHEST_QUERY or (lightest < LIGHT_WEIGHT and not is_refined):
        return False
    if state.lower_bound > task.thresholds[query]:
        return True

    if not locality and may_be_zero(distance, bound):
        if state.n_missed or not is_zero(distance, extent):
            return False
        state.distance = state.lower_bound = 0.0
    else:
        # The gap that is allowed has room for rounding. Rough weights must not hide in it.
        excess = highest - mean + GRAM_OPTIMALITY * radius * (locality * radius - distance)
        if not excess <= max(task.tol, RELATIVE_GAP / 4) * distance**2:
            return False
        size = max(radius, target_length) if locality else radius
        own_size = size_along(tile.directions[i], task.safe_spreads, locality)
        accuracy = Accuracy(task.tol, 0.0)
        if not has_converged(distance, bound, accuracy, locality, d, size, own_size):
            return False
    return not task.must_be_unique or _is_unique(gram, task, tile, i, mean, extent, is_refined)


@routine
def violation_bound(
    highest: float, length: float, locality: float, radius: float, d: int
) -> float:
    """Bound the exact violations of all rows, given the highest that was computed, and |v|."""
    return highest + float64_error(d) * radius * (length + locality * radius / 2)


@vectorised
def _moment(edges: Array, weights: Array, target: Array) -> float:
    """Give Σ aᵢ |zᵢ - t|² the slow way, in which nothing cancels."""
    total = 0.0
    for j in range(len(weights)):
        if weights[j]:
            for k in range(len(target)):
                total += weights[j] * (edges[j, k] - target[k]) ** 2
    return total


@routine
def _is_unique(
    gram: Gram, task: _Task, tile: _Tile, i: int, mean: float, extent: float, is_refined: int
) -> bool:
    """Tell whether every path must end at these weights. The support violates by ``mean``."""
    state, radius = tile.states[i], gram.radius
    # Weights err by u radius extent / pivot². Refinement puts |v| in the extent's place.
    blur = state.length if is_refined else extent
    if state.least_pivot**2 < radius * max(THIN_PIVOT**2 * blur, THINNEST_REFINED**2 * radius):
        return False
    if 0 < state.moment < (THIN_PIVOT * radius) ** 2:  # Its root magnifies the weights' errors.
        return False
    if not task.may_have_alternatives:
        return True
    bar = mean - alternative_window(state.length, extent, radius)
    n_alternatives = 0
    for j in range(len(gram.squares)):
        is_idle = not tile.weights[i, j] and tile.target_products[i, j] > -np.inf
        n_alternatives += (
            is_idle and tile.products[i, j] - task.locality * gram.squares[j] / 2 > bar
        )
    return state.distance > 0 and not n_alternatives


@routine
def _refine(
    gram: Gram, tile: _Tile, spare: _Tile, scratch: _Scratch, size: int, locality: float
) -> None:
    """Move the queries in doubt to the best points of their faces, and price the rows again."""
    queries, moves, count = scratch.doubtful, spare.target_products, 0
    for i in range(size):
        if tile.states[i].stage == _IN_DOUBT:
            weights, products, move = tile.weights[i], tile.products[i], moves[count]
            if _correct_weights(gram, weights, products, move, scratch, locality):
                copy(spare.weights[count], weights)
                queries[count], count = i, count + 1
            else:
                tile.states[i].stage = _FAILED
    if not count:
        return
    write_product(spare.weights[:count], gram.edges, spare.targets)
    write_product(moves[:count], gram.edges, spare.directions)
    for k in range(count):
        i = queries[k]
        _measure(gram, tile.states[i], tile.targets[i], spare.targets[k], locality)
        # Computed afresh from the weights, a short direction would be turned by rounding.
        add(tile.directions[i], -1.0, spare.directions[k])
        copy(spare.directions[k], tile.directions[i])
        tile.states[i].length = norm(tile.directions[i])
    write_inner_products(spare.directions[:count], gram.edges, spare.products)
    for k in range(count):
        copy(tile.products[queries[k]], spare.products[k])


@routine
def _correct_weights(
    gram: Gram, weights: Array, products: Array, move: Array, scratch: _Scratch, locality: float
) -> bool:
    """Level the support's violations. Write (1 - λ) times the change, or else give False."""
    support, steps, size = scratch.support, scratch.weights, 0
    for j in range(len(weights)):
        support[size], steps[size] = j, products[j] - locality * gram.squares[j] / 2
        size, move[j] = size + (weights[j] > 0), 0.0
    is_levelled = level(gram.matrix, support, steps, size, scratch.factor, scratch.work)
    total = 0.0
    for k in range(size):
        j = support[k]
        weight = weights[j] + steps[k] / (1 - locality)
        move[j], weights[j] = steps[k], weight if weight > NEGLIGIBLE_MOVE else 0.0
        total += weights[j]
    for j in range(len(weights)):
        weights[j] /= total
    return is_levelled


@routine
def _write_answer(
    gram: Gram, task: _Task, tile: _Tile, answers: _Answers, i: int, query: int, start: int
) -> int:
    """Put a query's weights from ``start`` on, and give where they stop."""
    state, weights, stop = tile.states[i], tile.weights[i], start
    for j in range(len(weights)):
        if weights[j]:
            answers.supports[stop], answers.weights[stop] = task.row_numbers[j], weights[j]
            stop += 1
    answers.sizes[query] = stop - start
    answers.distances[query] = state.distance * task.unit
    answers.lower_bounds[query] = state.lower_bound * task.unit
    answers.radii[query] = np.sqrt(state.moment) * task.unit
    if len(answers.residuals):
        residual = answers.residuals[query]
        copy(residual, tile.targets[i] if task.locality else tile.directions[i])
        for j in range(len(weights) if task.locality else 0):  # Then v is not the residual.
            if weights[j]:
                add(residual, -weights[j], gram.edges[j])
        for k in range(len(residual)):
            residual[k] = residual[k] * task.unit if state.distance else 0.0
    return stop
