"""Gradient projection with sketching, as in section 2.1 of the convex-hull paper.

The rows are cut into a few pieces. The problem is solved on the first, then again after each
further piece joins, from the last solution. A step has the two stages of J. Nocedal and
S. Wright, "Numerical Optimization", chapter 16: a search along the projected gradient, then a
minimisation over the weights that it left positive.

A row's Lagrange multiplier is minus its violation. So a pass over the rows is the check of
the KKT conditions, and its working set holds the zero weights that the gradient raises first.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from ..data.hull import Hull
from ..pricing.choose import choose_pricer
from ..runtime.vectors import Array
from ..tolerances import EPS
from .search import Search

_N_PIECES = 4
_STEPS_PER_PASS = 32
_HALVINGS = 60


def gradient_projection(search: Search) -> None:
    """Solve on the first piece, on the first two, and so on up to the whole."""
    workload = search.pricer.workload._replace(device=None)  # One upload is enough.
    for hull in search.pricer.hull.cached(_pieces):
        search.descend(choose_pricer(hull, workload), _steps)
    search.descend(search.pricer, _steps)


def _pieces(hull: Hull) -> list[Hull]:
    stops = {len(hull.distinct) * k // _N_PIECES for k in range(1, _N_PIECES)} - {0}
    return [hull.part(hull.distinct[:stop]) for stop in sorted(stops)]


def _steps(edges: Array, residual: Array, weights: Array) -> Iterator[Array]:
    """Take steps until the KKT conditions hold on the working set."""
    if len(edges) < len(residual):  # The same problem, in fewer coordinates.
        triangle = linalg.qr(np.vstack([edges, residual]).T, mode="raw")[1]
        edges, residual = triangle[:-1, :-1].T, triangle[:-1, -1]
    start, target = weights, residual
    noise = 16 * EPS * np.linalg.norm(edges, axis=1) * np.linalg.norm(residual)
    for _ in range(_STEPS_PER_PASS):
        slopes = edges @ residual
        slopes -= weights @ slopes
        if np.all(slopes <= noise):
            return
        previous, weights = weights, _cauchy_point(edges, residual, weights, slopes)
        weights = _minimise_on_face(edges, target - (weights - start) @ edges, weights)
        residual = target - (weights - start) @ edges
        yield weights
        if np.array_equal(weights > 0, previous > 0):
            return


def _cauchy_point(edges: Array, residual: Array, weights: Array, slopes: Array) -> Array:
    """Search along the projected gradient, back from the best step for the steepest row."""
    steepest = edges[slopes.argmax()] - weights @ edges
    step = 1 / max(steepest @ steepest, slopes.max())
    for _ in range(_HALVINGS):
        trial = _onto_simplex(weights + step * slopes)
        if _is_descent((trial - weights) @ edges, residual):
            return trial
        step /= 2
    return weights


def _minimise_on_face(edges: Array, residual: Array, weights: Array) -> Array:
    """Head for the best point that the positive weights span, fixing those that reach 0."""
    weights = weights.copy()
    while len(free := np.flatnonzero(weights)) > 1:
        free = free[np.argsort(-weights[free])]
        spans = edges[free[1:]] - edges[free[0]]
        shift = linalg.lstsq(spans.T, residual, 64 * EPS, lapack_driver="gelsy")[0]
        direction = np.concatenate([[-shift.sum()], shift])
        trial = weights[free] + direction
        if trial.min() >= 0:
            weights[free] = trial
            break
        # Projecting can fix many weights at once. Stopping at the first bound always descends.
        trial = _onto_simplex(trial)
        if trial.all() or not _is_descent((trial - weights[free]) @ edges[free], residual):
            falling = np.flatnonzero(direction < 0)
            room = weights[free[falling]] / -direction[falling]
            trial = np.maximum(weights[free] + room.min() * direction, 0)
            trial[falling[room.argmin()]] = 0
        residual = residual - (trial - weights[free]) @ edges[free]
        weights[free] = trial
    return weights


def _is_descent(move: Array, residual: Array) -> bool:
    """Tell whether a move gains a quarter of what its slope promises (Armijo's condition)."""
    return bool(move @ move < 1.5 * (move @ residual))


def _onto_simplex(values: Array) -> Array:
    """Give the nearest vector that is non-negative and sums to 1."""
    values = values - values.max()
    levels = (np.sort(values)[::-1].cumsum() - 1) / np.arange(1, len(values) + 1)
    return np.maximum(values - levels.max(), 0)
