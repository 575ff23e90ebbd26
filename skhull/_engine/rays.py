"""Where a ray leaves a hull. Depth, clipping and envelopes are all that one question.

Let z(t) = o + t u, with o in the hull and |u| = 1. Start at a t that is not too small, and
project z(t). If a plane with the unit normal v leaves it outside by g, then so it does all of
the ray beyond t - g / (v · u), and that is the next t. This is Newton's method on the distance
of z(t) from the hull, which is convex. No face comes twice, and two to four usually suffice.

So t is always an upper bound, which the last plane proves. It has *converged* when convex
weights give z(t), which makes it a lower bound too. They come from the next projection or,
if the plane is that of a simplex, from a linear system. See "Rays" in ``docs/numerics.rst``.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .certificate import lengths
from .data.hull import Hull
from .problem import Problem, Resources, Solution, weight_matrix
from .runtime.batching import chunks
from .runtime.threads import single_threaded_blas
from .runtime.vectors import Array
from .solve import solve
from .tolerances import CERTIFIED_ZERO, SOLVE_ROUNDING, ZERO, float64_error

_MOST_PROJECTIONS = 100  # Each halves the distance or its slope, at least.
_GRAZING_SLOPE = 2.0**-6
_PROJECTION = Problem(with_residuals=True)


class Exits(NamedTuple):
    """Where m rays leave a hull."""

    lengths: Array  # No point of the hull is farther along the ray.
    points: Array  # (m, d) Those at that length, without the rounding of a far origin.
    weights: sparse.csr_array  # (m, n) They give the points,
    converged: Array  # if this is True.


def cast(
    hull: Hull, origins: Array, directions: Array, rounding: float, resources: Resources
) -> Exits:
    """Follow rays from points of a hull (m, d), in directions (m, d) of length 1.

    The rows must be float64, centred, and of a spread near 1, as `affine` makes them. A ray
    that runs along a face, no more than ``rounding`` outside it, counts as on it.
    """
    bounds = _first_bounds(hull, origins, directions)
    points = origins + bounds[:, None] * directions
    active, converged = np.arange(len(origins)), np.zeros(len(origins), bool)
    finished, weights = [active[:0]], [sparse.csr_array((0, len(hull.table)))]
    for n_left in reversed(range(_MOST_PROJECTIONS)):
        if not len(active):
            break
        solution = solve(hull, points[active], _PROJECTION, resources.quietly())
        steps = np.minimum(_steps(solution, directions[active], rounding), bounds[active])
        is_stuck = (steps == 0) | solution.out_of_steps | (n_left == 0)
        steps[is_stuck] = 0
        # The point is moved, not made again from a far origin, whose rounding would undo it.
        bounds[active] -= steps
        points[active] -= steps[:, None] * directions[active]

        is_hit, found = _hit_simplices(hull, solution, points[active], ~is_stuck)
        sizes = 1 + lengths(points[active])
        is_near = solution.distances <= rounding + SOLVE_ROUNDING * sizes
        converged[active], is_done = is_hit | is_near, is_hit | is_stuck
        finished.append(active[is_done])
        weights.append(found[np.flatnonzero(is_done)])
        resources.progress(len(finished[-1]))
        active = active[~is_done]
    order = np.argsort(np.concatenate(finished))
    return Exits(bounds, points, sparse.vstack(weights, format="csr")[order], converged)


@single_threaded_blas()
def _first_bounds(hull: Hull, origins: Array, directions: Array) -> Array:
    """Give the lengths at which rays meet the supporting planes that are normal to them."""
    m, d = directions.shape
    farthest = np.full(m, -np.inf)
    for part in chunks(len(hull.table), max(m, d), limit=2**17):
        rows = hull.table[part]
        # The last column adds a bound on the rounding, which for a far row may be large.
        padded = np.c_[rows, float64_error(d) * np.abs(rows).sum(axis=1)]
        reaches = padded @ np.c_[directions, np.ones(m)].T
        np.maximum(farthest, reaches.max(axis=0), out=farthest)
    farthest += float64_error(d) * np.abs(origins).sum(axis=1)
    return np.maximum(farthest - np.einsum("ij,ij->i", origins, directions), 0)


def _steps(solution: Solution, directions: Array, rounding: float) -> Array:
    """Give how far back along its ray each point's separating plane is, or 0 without one."""
    assert solution.residuals is not None
    gaps = solution.lower_bounds * lengths(solution.residuals)
    slopes = np.einsum("ij,ij->i", solution.residuals, directions)
    # A step divides the gap by the slope. Where both are rounding, it could be of any length.
    is_grazing = slopes < _GRAZING_SLOPE * solution.distances
    is_clear = solution.distances > np.where(is_grazing, rounding, ZERO)
    return np.divide(gaps, slopes, out=np.zeros_like(gaps), where=is_clear & (slopes > 0))


@single_threaded_blas()
def _hit_simplices(
    hull: Hull, solution: Solution, points: Array, has_moved: Array
) -> tuple[Array, sparse.csr_array]:
    """Mark the points that have moved into their own supports, and put in their new weights.

    That spares the last projection, which is the dearest. Only a support of d rows is tried.
    """
    assert solution.residuals is not None
    (m, d), old = points.shape, solution.weights
    sizes, data, is_hit = np.diff(old.indptr), old.data.copy(), np.zeros(m, bool)
    facets = np.flatnonzero(has_moved & (sizes == d))
    for part in chunks(len(facets), d * d):
        some = facets[part]
        entries = old.indptr[some, None] + np.arange(d)
        edges = hull.table[old.indices[entries].ravel()].reshape(-1, d, d) - points[some, None]
        # Σ αᵢ eᵢ = 0 and Σ αᵢ = 1. The edges eᵢ are normal to v, so Σ αᵢ (eᵢ + v) = v.
        normals = solution.residuals[some] / lengths(solution.residuals[some])[:, None]
        try:
            found = np.linalg.solve((edges + normals[:, None]).mT, normals[..., None])[..., 0]
        except np.linalg.LinAlgError:  # The next projection will do.
            continue
        with np.errstate(all="ignore"):
            found /= found.sum(axis=1, keepdims=True)
            misses = lengths(np.einsum("ij,ijk->ik", found, edges))
        is_good = (found > 0).all(axis=1) & (misses <= CERTIFIED_ZERO)
        is_hit[some], data[entries[is_good]] = is_good, found[is_good]
    return is_hit, weight_matrix(sizes, old.indices, data, len(hull.table))
