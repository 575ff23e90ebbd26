"""The Gram matrix of a hull, and when it is worth storing."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf

from .. import tuning
from ..certificate import column_rounding
from ..data.hull import Hull
from ..data.table import Table
from ..problem import Problem, Resources
from ..runtime.batching import chunks
from ..runtime.interrupts import check_interrupt
from ..runtime.vectors import Array
from ..tolerances import EPS, LARGEST_GRAM_RADIUS, SMALLEST_SPREAD, THINNEST_REFINED


class Gram(NamedTuple):
    """The n distinct rows of a hull, as edges from their centre."""

    centre: Array  # (d,), in the user's units
    edges: Array  # (n, d), z
    matrix: Array  # (n, n)
    squares: Array  # (n,), its diagonal
    radius: float  # The longest edge.
    zeros: Array  # (d,) The miss that counts as 0 in a column, less the rounding of its edges.
    # For a small simplex, Rᵀ and z of `quadratic` with all rows in the support; or else empty.
    factor: Array
    ones: Array


def most_steps(n: int) -> int:
    """Give the steps after which an attempt on n rows is given up."""
    return 4 * n + 16


def gram_for(hull: Hull, Q: Array, problem: Problem, resources: Resources) -> Gram | None:
    """Give the hull's Gram matrix, if these queries should be tried on it first."""
    n, d = len(hull.distinct), len(hull.scale)
    is_allowed = (
        problem.solver == "auto"
        and not problem.reproducible  # The rounding of a product depends on the batch.
        and isinstance(hull.table, Table)
        and resources.device is None
        and resources.make_pricer is None
        and (resources.max_steps or np.inf) >= most_steps(n)
        and 16 * n * (n + d) <= hull.memory_share()  # Building it takes twice its size.
    )
    return hull.cached(gram_of) if is_allowed and repays(hull, Q, problem) else None


def repays(hull: Hull, Q: Array, problem: Problem) -> bool:
    """Tell whether the matrix should save more time than it takes to build."""
    (m, d), n = Q.shape, len(hull.distinct)
    if m * (n + 4096) * d <= tuning.BRIEF_WORK:  # Spare a small call a second compilation.
        return False
    most_rows = tuning.MOST_GRAM_ROWS
    if problem.thresholds is not None:
        most_rows = tuning.MOST_THRESHOLD_GRAM_ROWS
    most_entries = tuning.GRAM_ENTRIES_PER_QUERY * (m + tuning.QUERIES_PER_CALL)
    if n <= min(most_rows, tuning.GRAM_ROWS_PER_COLUMN * d) and n * n <= most_entries:
        return True
    may_be_large = n <= min(tuning.DEEP_ROWS_PER_COLUMN * d, tuning.DEEP_ROWS_PER_QUERY * m)
    return may_be_large and problem.thresholds is None and _are_deep(hull, Q)


def _are_deep(hull: Hull, Q: Array) -> bool:
    """Tell whether queries are far nearer the centre than rows, as large supports need."""
    centre, variance = hull.cached(_centre_and_variance)
    with np.errstate(over="ignore", invalid="ignore"):
        edges = (Q[:: 1 + len(Q) // tuning.DEEP_SAMPLE] - centre) * hull.scale
        return bool(np.median((edges**2).sum(axis=1)) < tuning.DEEP_VARIANCE * variance)


def _centre_and_variance(hull: Hull) -> tuple[Array, float]:
    centre, edges = _centred(
        hull, hull.distinct[:: 1 + len(hull.distinct) // tuning.DEEP_SAMPLE]
    )
    return centre, float(np.median((edges**2).sum(axis=1)))


def _centred(hull: Hull, rows: Array) -> tuple[Array, Array]:
    """Give the mean of some rows, and the edges from it to them."""
    edges = hull.table[rows].astype(np.float64, copy=False)
    centre = edges[0] + (edges - edges[0]).mean(axis=0)
    edges -= centre
    edges *= hull.scale
    return centre, edges


def gram_of(hull: Hull) -> Gram | None:
    """Give None if rounding at the scale of the farthest row would blur the others."""
    centre, edges = _centred(hull, hull.distinct)
    matrix = _inner_products(edges)
    squares = matrix.diagonal().copy()
    radius = float(np.sqrt(squares.max()))
    if not SMALLEST_SPREAD < radius <= LARGEST_GRAM_RADIUS * hull.spread:
        return None
    zeros = column_rounding(hull.safe_spreads, centre * hull.scale)
    zeros -= 2 * EPS * np.maximum(edges.max(axis=0), -edges.min(axis=0))
    gram = Gram(centre, edges, matrix, squares, radius, zeros, np.empty((0, 0)), np.empty(0))
    if len(edges) > tuning.MOST_AFFINE_START_ROWS or not _is_simplex(gram):
        return gram
    factor = np.linalg.cholesky(matrix + radius**2)
    return gram._replace(factor=factor, ones=np.linalg.solve(factor, np.ones(len(edges))))


def _inner_products(edges: Array) -> Array:
    """Give ``edges @ edges.T``, a band at a time, so that Ctrl-C need not wait for it all."""
    matrix = np.empty((len(edges), len(edges)))
    for band in chunks(len(edges), 1, limit=tuning.GRAM_ROWS):
        check_interrupt()
        before = slice(band.start)
        matrix[band, band] = edges[band] @ edges[band].T
        matrix[band, before] = edges[band] @ edges[before].T
        matrix[before, band] = matrix[band, before].T
    return matrix


def is_simplex(hull: Hull) -> bool:
    """Tell whether the rows are so far from affinely dependent that all weights are unique."""
    gram = hull.cached(gram_of)
    return gram is not None and _is_simplex(gram)


def _is_simplex(gram: Gram) -> bool:
    n, d = gram.edges.shape
    if n > d + 1:
        return False
    lifted = gram.matrix + gram.radius**2
    lifted.flat[:: n + 1] -= (THINNEST_REFINED * gram.radius) ** 2
    return dpotrf(lifted.T, overwrite_a=True)[1] == 0
