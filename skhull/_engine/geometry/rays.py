"""Where a ray leaves a hull. Depth, clipping and envelopes are all that one question.

Let z(t) = o + t u, with o in the hull and |u| = 1. Start at a t that is not too small, and
project z(t). If a plane with the unit normal v leaves it outside by g, then so it does all of
the ray beyond t - g / (v · u), and that is the next t. This is Newton's method on the distance
of z(t) from the hull, which is convex. No face comes twice, and each projection starts from
the weights of the last. Three to six usually suffice.

So t is always an upper bound, which the last plane proves. It has *converged* when convex
weights give z(t), which makes it a lower bound too. See "Rays" in ``docs/numerics.rst``.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..certificate import lengths
from ..data.hull import Hull
from ..problem import Problem, Resources, Solution
from ..runtime.vectors import Array
from ..solve import solve
from ..tolerances import SOLVE_ROUNDING, ZERO

_MOST_PROJECTIONS = 100  # Each halves the distance or its slope, at least.
_GRAZING_SLOPE = 2.0**-6
_ROOM = 2.0**-4  # Around the box, in spreads. Any would be right.


class Exits(NamedTuple):
    """Where m rays leave a hull."""

    lengths: Array  # No point of the hull is farther along the ray.
    points: Array  # (m, d) Those at that length, without the rounding of a far origin.
    weights: sparse.csr_array  # (m, n) They give the points,
    converged: Array  # if this is True.


def cast(
    hull: Hull,
    origins: Array,
    directions: Array,
    rounding: float,
    resources: Resources,
    moves: Array | None = None,
    longest: Array | float = np.inf,
) -> Exits:
    """Follow rays from points of a hull (m, d), in directions (m, d) of length 1.

    The rows must be float64, centred, and of a spread near 1, as `affine` makes them. A ray
    that runs along a face, no more than ``rounding`` outside it, counts as on it. So does
    one that the input's rounding could put there: some mix of ± each row of ``moves`` (k, d).
    ``longest`` (m,) bounds the lengths, if more is known of them than the rows show.
    """
    bounds = np.minimum(_first_bounds(hull, origins, directions), longest)
    points = origins + bounds[:, None] * directions
    active, converged = np.arange(len(origins)), np.zeros(len(origins), bool)
    finished, weights = [active[:0]], [sparse.csr_array((0, len(hull.table)))]
    starts = None
    for n_left in reversed(range(_MOST_PROJECTIONS)):
        if not len(active):
            break
        problem = Problem(starts=starts, with_residuals=True)
        solution = solve(hull, points[active], problem, resources.quietly())
        slack = rounding if moves is None else np.maximum(_reach(solution, moves), rounding)
        steps = np.minimum(_steps(solution, directions[active], slack), bounds[active])
        is_done = (steps == 0) | solution.out_of_steps | (n_left == 0)
        sizes = 1 + lengths(points[active])
        converged[active] = solution.distances <= slack + SOLVE_ROUNDING * sizes
        finished.append(active[is_done])
        weights.append(solution.weights[is_done])
        resources.progress(len(finished[-1]))

        active, steps, starts = active[~is_done], steps[~is_done], solution.weights[~is_done]
        # The point is moved, not made again from a far origin, whose rounding would undo it.
        bounds[active] -= steps
        points[active] -= steps[:, None] * directions[active]
    order = np.argsort(np.concatenate(finished))
    return Exits(bounds, points, sparse.vstack(weights, format="csr")[order], converged)


def _first_bounds(hull: Hull, origins: Array, directions: Array) -> Array:
    """Give the lengths at which rays leave the rows' box, with room for any rounding."""
    low, high = hull.table.box
    rooms = np.where(directions > 0, high - origins, origins - low).clip(0)
    with np.errstate(divide="ignore", over="ignore"):
        return ((rooms * (1 + ZERO) + _ROOM) / np.abs(directions)).min(axis=1)


def _reach(solution: Solution, moves: Array) -> Array:
    """Give how far some moves together can go along each normal."""
    assert solution.residuals is not None
    sizes = lengths(solution.residuals)
    return np.abs(solution.residuals @ moves.T).sum(axis=1) / np.where(sizes > 0, sizes, 1)


def _steps(solution: Solution, directions: Array, rounding: Array | float) -> Array:
    """Give how far back along its ray each point's separating plane is, or 0 without one."""
    assert solution.residuals is not None
    gaps = solution.lower_bounds * lengths(solution.residuals)
    slopes = np.einsum("ij,ij->i", solution.residuals, directions)
    # A step divides the gap by the slope. Where both are rounding, it could be of any length.
    is_grazing = slopes < _GRAZING_SLOPE * solution.distances
    is_clear = solution.distances > np.where(is_grazing, rounding, ZERO)
    return np.divide(gaps, slopes, out=np.zeros_like(gaps), where=is_clear & (slopes > 0))
