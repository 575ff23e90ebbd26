"""The one test that decides whether a query is inside a hull."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .hull import Hull
from .hull import precision as dtype_precision
from .solve import Problem, Resources, Solution, solve, split, weight_matrix
from .vectors import EPS, Array

# The gap, in spreads of the columns, that counts as none.
DEFAULT_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Verdict:
    """As ``HullSeparation``, but the hyperplanes are optional."""

    inside: Array
    converged: Array
    weights: sparse.csr_array
    normals: Array | None
    offsets: Array | None


def separate(
    hull: Hull,
    Q: Array,
    resources: Resources,
    tol: float = DEFAULT_TOLERANCE,
    *,
    precision: Array | None = None,
    with_planes: bool = False,
    solver: Callable[[Hull, Array, Problem, Resources], Solution] = solve,
) -> Verdict:
    """Look for a hyperplane between each query and a standardised hull.

    ``precision`` (d,) is the machine epsilon of each column, the coarser of the rows' and the
    queries'. By default it is that of their dtypes.
    """
    m, d = Q.shape
    # Storing or mixing rows rounds them, and so does the dot product that checks a proof.
    eps = max(dtype_precision(hull.X.dtype), dtype_precision(Q.dtype))
    eps = eps if precision is None else float(precision.max())
    rounding = (1 if eps > 1e-4 else 4) * eps + d * EPS  # Float16 is summed in float32.
    metric = hull.rows.scale * hull.unit
    columns, gaps = _beyond_the_box(hull, Q, tol, rounding)
    boxed, rest = np.flatnonzero(gaps), np.flatnonzero(gaps == 0)
    resources.progress(len(boxed))

    bars = np.full(len(rest), tol)
    problem = Problem(bars=bars, rounding=rounding, with_residuals=with_planes)
    solution = solver(hull, Q[rest] if len(boxed) else Q, problem, resources)
    inside, converged = np.zeros(m, bool), np.ones(m, bool)
    inside[rest] = ~solution.separated
    # Inside needs its own proof: weights that come within the tolerance.
    near = np.flatnonzero(~solution.separated & (solution.distances > 0))
    blur = rounding * ((np.abs(Q[rest[near]], dtype=float) + hull.magnitudes) @ metric)
    converged[rest[near]] = solution.distances[near] <= 2 * (tol + blur)

    proofs = solution.weights[np.flatnonzero(inside[rest])]
    sizes = np.zeros(m, np.intp)
    sizes[inside] = np.diff(proofs.indptr)
    weights = weight_matrix(sizes, proofs.indices, proofs.data, solution.weights.shape[1])
    if solution.residuals is None:
        return Verdict(inside, converged, weights, None, None)

    normals, apart = np.full((m, d), np.nan), solution.separated
    normals[boxed] = 0
    normals[boxed, columns[boxed]] = np.sign(gaps[boxed])
    directions, _ = _normalised(solution.residuals[apart])
    normals[rest[apart]], stretch = _normalised(directions * metric)
    gaps[rest[apart]] = solution.lower_bounds[apart] / stretch
    offsets = np.einsum("ij,ij->i", normals, Q) - np.abs(gaps) / 2
    return Verdict(inside, converged, weights, normals, offsets)


def _beyond_the_box(hull: Hull, Q: Array, tol: float, rounding: float) -> tuple[Array, Array]:
    """Find a column in which each query is clearly out of range, and its signed gap, or 0.

    That is the cheapest proof, and the only one for a constant column.
    """
    metric = hull.rows.scale * hull.unit
    allowed = np.divide(tol, metric, out=np.zeros_like(metric), where=metric > 0)
    allowed = allowed + rounding * (np.abs(hull.box) + hull.magnitudes)
    low, high = hull.box[0] - allowed[0], hull.box[1] + allowed[1]
    columns, gaps = np.zeros(len(Q), np.intp), np.zeros(len(Q))
    for part in split(len(Q), 1, 3 * Q.shape[1], 2**16):
        is_beyond = (Q[part] < low) | (Q[part] > high)
        out = np.flatnonzero(is_beyond.any(axis=1))
        columns[part][out] = k = is_beyond[out].argmax(axis=1)
        values = Q[part][out, k]
        gaps[part][out] = values - np.clip(values, hull.box[0, k], hull.box[1, k])
    return columns, gaps


def _normalised(vectors: Array) -> tuple[Array, Array]:
    """Give unit vectors and lengths, whatever the magnitude."""
    peaks = np.abs(vectors).max(axis=1, keepdims=True)
    lengths = peaks * np.linalg.norm(vectors / peaks, axis=1, keepdims=True)
    return vectors / lengths, lengths[:, 0]
