"""Minimising aᵀG a / 2 - bᵀa over convex weights a, given the Gram matrix G of some rows.

This only proposes weights. G squares the condition number, so `certificate` must judge them.

Adding a constant c > 0 to every entry of G moves no minimum, and makes a support's block
positive definite exactly if its rows are affinely independent. Factor that block as RᵀR, and
let Rᵀy = b and Rᵀz = 1. Over the support's affine hull the objective is then least at

    R a = y + μ z,    where μ = (1 - y · z) / |z|².

There the descent b - G a is level on the support, and a row's *violation* is its descent above
that level. While the support is small, rows enter one at a time, as in `wolfe`. A large one is
found by *block principal pivoting*: all rows of negative weight leave at once, while violating
rows enter (J. Júdice and F. Pires, "A block principal pivoting algorithm for large-scale
strictly monotone linear complementarity problems", Computers & Operations Research 21, 1994).
That takes a handful of factorisations, but can cycle. If the number of faulty rows stops
falling, Wolfe's method takes over for good.

The arrays are passed one by one, as a tuple of them would cost more than a small solve.
"""

import numpy as np

from ..runtime.interrupts import stop_if_interrupted
from ..runtime.jit import routine, vectorised
from ..runtime.lapack import cholesky
from ..runtime.vectors import Array, bring_forward, dot
from ..tolerances import GRAM_OPTIMALITY, GRAM_PIVOT
from ..tuning import BLOCK_PATIENCE, FEWEST_LAPACK_ROWS, SMALLEST_BLOCK_SUPPORT, UPDATE_SHARE
from .face import solve_backward, solve_forward

# The rows of the scratch array `work`.
_Y, _Z, _GOALS, _DESCENTS, _COSINES, _SINES = range(6)


def new_scratch(n: int, capacity: int) -> tuple[Array, Array]:
    """Give ``factor`` and ``work``, for up to n rows and supports of up to ``capacity``.

    In d dimensions, ``min(n, d + 2)`` is enough: a dependent row enters before another leaves.
    """
    return np.empty((capacity, capacity)), np.empty((6, n))


@routine
def minimise(
    gram: Array,
    linear: Array,
    support: Array,
    weights: Array,
    size: int,
    max_steps: int,
    factor: Array,
    work: Array,
    interrupt: Array,
) -> tuple[int, bool]:
    """Improve the weights of a support. Give its new size, and False if the solve gave up.

    ``linear`` (n,) is b, where -inf bars a row that is not in the support. G is the leading
    (n, n) block of ``gram``, with both triangles. ``support`` and ``weights`` have n places.
    Their first ``size`` hold the start, with positive weights; 0 starts from the best row.

    Even after giving up, the weights are positive and sum to 1, to within rounding.
    """
    shift = shift_for(gram, len(linear))
    if not size:
        support[0], weights[0], size = _best_row(gram, linear), 1.0, 1
    size = factorise(gram, shift, linear, support, weights, size, factor, work)
    return resume(
        gram, shift, linear, support, weights, size, max_steps, factor, work, interrupt
    )


@routine
def resume(
    gram: Array,
    shift: float,
    linear: Array,
    support: Array,
    weights: Array,
    size: int,
    max_steps: int,
    factor: Array,
    work: Array,
    interrupt: Array,
) -> tuple[int, bool]:
    """`minimise` from a factored support, as the last solve left it. Other rows may change."""
    _normalise(weights, size)
    may_exchange, entrant = True, -1
    for _ in range(max_steps):
        stop_if_interrupted(interrupt)
        size = _run_minor_cycles(support, weights, size, factor, work, interrupt)
        if entrant >= 0 and support[size - 1] != entrant:  # In exact arithmetic it stays.
            return size, False
        bar = _write_descents(gram, shift, linear, support, weights, size, work)
        entrant = _steepest_row(work, len(linear), bar)
        if entrant < 0 or size == len(factor):
            return size, entrant < 0
        if may_exchange and size >= SMALLEST_BLOCK_SUPPORT:
            size, is_solved = _exchange_blocks(
                gram, shift, linear, support, weights, size, bar, factor, work, interrupt
            )
            if is_solved:
                return size, True
            may_exchange, entrant = False, -1
        else:
            # A dependent row enters too. Its tiny pivot makes the goals a huge multiple of the
            # null vector, so that the minor cycle is a ratio test of the simplex method.
            support[size], weights[size] = entrant, 0.0
            _append(gram, shift, linear, support, size, factor, work)
            size += 1
    return size - (weights[size - 1] == 0), False


@routine
def level(
    gram: Array, support: Array, descents: Array, size: int, factor: Array, work: Array
) -> bool:
    """Replace a support's descents by the move of its weights that would make them level.

    If they come from the rows, and not from G, that is a step of iterative refinement. Give
    False if the support is dependent.
    """
    shift, linear = shift_for(gram, len(gram)), work[_DESCENTS]
    for i in range(size):
        linear[support[i]] = descents[i]
    if factorise(gram, shift, linear, support, descents, size, factor, work) < size:
        return False
    _write_goals(size, 0.0, factor, work)
    for i in range(size):
        descents[i] = work[_GOALS, i]
    return True


@routine
def shift_for(gram: Array, n: int) -> float:
    """Give c, on the scale of G."""
    trace = 0.0
    for j in range(n):
        trace += gram[j, j]
    return trace / n if trace > 0 else 1.0


@routine
def _best_row(gram: Array, linear: Array) -> int:
    best, least = 0, np.inf
    for j in range(len(linear)):
        objective = gram[j, j] / 2 - linear[j]
        if objective < least:
            best, least = j, objective
    return best


@routine
def _normalise(weights: Array, size: int) -> None:
    total = 0.0
    for i in range(size):
        total += weights[i]
    for i in range(size):
        weights[i] /= total


@routine
def _run_minor_cycles(
    support: Array, weights: Array, size: int, factor: Array, work: Array, interrupt: Array
) -> int:
    """Head for the best point of the affine hull, dropping each row whose weight reaches 0."""
    while size > 1:
        _write_goals(size, 1.0, factor, work)
        share, leaving = 1.0, -1
        for i in range(size):
            if not work[_GOALS, i] > 0:
                reach = weights[i] / (weights[i] - work[_GOALS, i])
                if not reach > share:
                    share, leaving = reach if reach > 0 else 0.0, i
        if leaving < 0:
            for i in range(size):
                weights[i] = work[_GOALS, i]
            return size
        for i in range(size if share else 0):
            weights[i] = max(weights[i] + share * (work[_GOALS, i] - weights[i]), 0.0)
        stop_if_interrupted(interrupt)
        _remove(leaving, support, weights, size, factor, work)
        size -= 1
    weights[0] = 1.0
    return 1


@routine
def _write_goals(size: int, total: float, factor: Array, work: Array) -> None:
    """Write the best weights on the support that have this sum, whatever their signs."""
    along = square = 0.0
    for i in range(size):
        along, square = along + work[_Y, i] * work[_Z, i], square + work[_Z, i] ** 2
    multiplier = (total - along) / square
    for i in range(size):
        work[_GOALS, i] = work[_Y, i] + multiplier * work[_Z, i]
    solve_backward(factor, work[_GOALS, :size])


@vectorised
def _write_descents(
    gram: Array,
    shift: float,
    linear: Array,
    support: Array,
    weights: Array,
    size: int,
    work: Array,
) -> float:
    """Write b - G a, with -inf for the support. Give the bar above which a row violates."""
    n, descents = len(linear), work[_DESCENTS]
    for j in range(n):
        descents[j] = linear[j]
    for i in range(0, size - 3, 4):  # Four rows at once spare most of the stores.
        g, h = gram[support[i]], gram[support[i + 1]]
        p, q = gram[support[i + 2]], gram[support[i + 3]]
        a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(n):
            descents[j] -= a * g[j] + b * h[j] + c * p[j] + d * q[j]
    for i in range(size - size % 4, size):
        g, a = gram[support[i]], weights[i]
        for j in range(n):
            descents[j] -= a * g[j]
    # The support's descents would be equal but for rounding, so their range measures that.
    low, high = np.inf, -np.inf
    for i in range(size):
        low, high = min(low, descents[support[i]]), max(high, descents[support[i]])
        descents[support[i]] = -np.inf
    return high + (high - low) + GRAM_OPTIMALITY * (shift + abs(high))


@routine
def _steepest_row(work: Array, n: int, bar: float) -> int:
    """Give the row of largest descent, or -1 if that is not above the bar."""
    best = -1
    for j in range(n):
        if work[_DESCENTS, j] > bar:
            best, bar = j, work[_DESCENTS, j]
    return best


@routine
def _exchange_blocks(
    gram: Array,
    shift: float,
    linear: Array,
    support: Array,
    weights: Array,
    size: int,
    bar: float,
    factor: Array,
    work: Array,
    interrupt: Array,
) -> tuple[int, bool]:
    """Pivot from fresh descents. Give the size, and False if the weights are merely convex."""
    fewest_faults, patience = len(linear), BLOCK_PATIENCE
    while True:
        stop_if_interrupted(interrupt)
        n_leaving, stop = 0, size
        for i in range(size):
            n_leaving += not weights[i] > 0
        for j in range(len(linear)):  # The entrants queue behind the support.
            if work[_DESCENTS, j] > bar:
                support[stop], weights[stop] = j, work[_DESCENTS, j]
                stop += 1
        n_faults = n_leaving + stop - size
        if not n_faults:
            return size, True
        patience = BLOCK_PATIENCE if n_faults < fewest_faults else patience - 1
        fewest_faults = min(n_faults, fewest_faults)

        # At most double the support, as most of a longer queue would leave again.
        n_entering = min(stop - size, size, len(factor) - size + n_leaving) if patience else 0
        if n_entering:
            bring_forward(weights[size:stop], support[size:stop], n_entering)
        size = _exchange(
            gram, shift, linear, support, weights, size, n_leaving, n_entering, factor, work
        )
        if not patience:
            _normalise(weights, size)
            return size, False
        _write_goals(size, 1.0, factor, work)
        for i in range(size):
            weights[i] = work[_GOALS, i]
        bar = _write_descents(gram, shift, linear, support, weights, size, work)


@routine
def _exchange(
    gram: Array,
    shift: float,
    linear: Array,
    support: Array,
    weights: Array,
    size: int,
    n_leaving: int,
    n_entering: int,
    factor: Array,
    work: Array,
) -> int:
    """Drop the rows without positive weight, and take in the next few behind the support."""
    start = size
    if (n_leaving + n_entering) * UPDATE_SHARE <= size:
        for i in range(start - 1, -1, -1):
            if not weights[i] > 0:
                _remove(i, support, weights, size, factor, work)
                size -= 1
        for i in range(start, start + n_entering):
            support[size] = support[i]
            size += _append(gram, shift, linear, support, size, factor, work)
        return size
    size = 0
    for i in range(start + n_entering):
        if i >= start or weights[i] > 0:
            support[size], weights[size] = support[i], weights[i]
            size += 1
    return factorise(gram, shift, linear, support, weights, size, factor, work)


@routine
def factorise(
    gram: Array,
    shift: float,
    linear: Array,
    support: Array,
    weights: Array,
    size: int,
    factor: Array,
    work: Array,
) -> int:
    """Factor a support afresh, without its dependent rows. Give how many are left."""
    rank = 0
    if FEWEST_LAPACK_ROWS <= size <= len(factor):
        for i in range(size):
            products, row = gram[support[i]], factor[i]
            for k in range(i + 1):
                row[k] = products[np.uintp(support[k])] + shift
        n_positive = cholesky(factor, size)
        while rank < n_positive:
            j = support[rank]
            if not factor[rank, rank] ** 2 > GRAM_PIVOT**2 * (gram[j, j] + shift):
                break
            _extend_solves(linear[j], rank, factor, work)
            rank += 1
    for i in range(rank, size):
        if rank < len(factor):
            support[rank], weights[rank] = support[i], weights[i]
            rank += _append(gram, shift, linear, support, rank, factor, work)
    return rank


@routine
def _append(
    gram: Array,
    shift: float,
    linear: Array,
    support: Array,
    rank: int,
    factor: Array,
    work: Array,
) -> bool:
    """Give R a column for ``support[rank]``. Tell whether that row is independent."""
    j, column = support[rank], factor[rank, :rank]
    for i in range(rank):
        column[i] = gram[j, support[i]] + shift
    solve_forward(factor, column)
    square = gram[j, j] + shift
    rest, least = square - dot(column, column), GRAM_PIVOT**2 * square
    factor[rank, rank] = np.sqrt(max(rest, least))
    _extend_solves(linear[j], rank, factor, work)
    return rest > least


@vectorised
def _extend_solves(b: float, rank: int, factor: Array, work: Array) -> None:
    """Find the entries of y and z for a new column of R."""
    y, z = b, 1.0
    for i in range(rank):
        y, z = y - factor[rank, i] * work[_Y, i], z - factor[rank, i] * work[_Z, i]
    work[_Y, rank], work[_Z, rank] = y / factor[rank, rank], z / factor[rank, rank]


@routine
def _remove(
    position: int, support: Array, weights: Array, size: int, factor: Array, work: Array
) -> None:
    """Drop a column of R, and make it triangular again by Givens rotations."""
    cosines, sines = work[_COSINES], work[_SINES]
    for i in range(position, size - 1):
        support[i], weights[i] = support[i + 1], weights[i + 1]
        new, old = factor[i], factor[i + 1]
        for k in range(position):
            new[k] = old[k]
        a = old[position]
        for k in range(np.uintp(position), np.uintp(i)):
            b = old[k + np.uintp(1)]
            new[k], a = cosines[k] * a + sines[k] * b, cosines[k] * b - sines[k] * a
        new[i] = np.sqrt(a * a + old[i + 1] ** 2)
        cosine, sine = cosines[i], sines[i] = a / new[i], old[i + 1] / new[i]
        for row in (_Y, _Z):
            a, b = work[row, i], work[row, i + 1]
            work[row, i], work[row, i + 1] = cosine * a + sine * b, cosine * b - sine * a
