"""Cheap proofs that a query is far from one part of a hull, so that it needs no solve there.

Both rest on one fact: a linear map of norm 1 can only shorten the distance to a hull.
For a small part the map is onto the line from its mean to the query. For large parts it is
onto the first principal components. See "Screening" in ``docs/numerics.rst``.
"""

from collections.abc import Sequence

import numpy as np

from . import tuning
from .data.hull import Hull
from .data.table import Table
from .pricing.augmented import N_EXTRA, SQUARE, frame_of
from .pricing.sketch import Sketch, principal_sketch
from .problem import Problem, Resources
from .runtime.batching import chunks, memory_budget
from .runtime.threads import count_threads
from .runtime.vectors import Array
from .solve import solve
from .sparse.table import SparseTable
from .tolerances import FLOAT32_UNDERFLOW, SHORTEST_LENGTH, float32_error, float64_error


class Screen:
    """Screens some queries against the ``parts`` of a hull, which must always be the same."""

    def __init__(
        self, hull: Hull, parts: Sequence[Hull], Q: Array, resources: Resources
    ) -> None:
        self.parts, self.Q, self.resources = parts, Q, resources.quietly()
        n_threads = count_threads(resources.n_jobs)
        self.is_dense, self.components = not isinstance(hull.table, SparseTable), None
        if self.is_dense:
            self.components = hull.cached(_components, parts=parts, n_threads=n_threads)
        self.reduced = self.components.reduce(Q) if self.components else Q

    def are_beyond(self, part: int, queries: Array, thresholds: Array) -> Array:
        """Tell which of some queries are proved farther from a part than their thresholds."""
        if self.components:
            problem = Problem(thresholds=self.components.widened(thresholds))
            hull = self.components.parts[part]
            return solve(hull, self.reduced[queries], problem, self.resources).above_threshold
        if self.is_dense and len(self.parts[part].distinct) <= tuning.SMALL_CLASS:
            return gaps_from_mean(self.parts[part], self.Q, queries) > thresholds
        return np.zeros(len(queries), bool)


def gaps_from_mean(hull: Hull, Q: Array, queries: Array) -> Array:
    """Bound some queries' distances from below, along the lines from the hull's mean."""
    rows, d = hull.table[hull.distinct].astype(np.float64), Q.shape[1]
    mean, bounds = rows.mean(axis=0), np.empty(len(queries))
    edges = (rows - mean) * hull.scale
    radius = np.linalg.norm(edges, axis=1).max()
    for part in chunks(len(queries), max(d, len(rows)), limit=2**16):
        with np.errstate(all="ignore"):  # NaN is no bound.
            targets = (Q[queries[part]] - mean) * hull.scale
            lengths = np.sqrt(np.einsum("ij,ij->i", targets, targets))
            gaps = lengths - (edges @ targets.T).max(axis=0) / lengths
            bounds[part] = gaps - 2 * float64_error(d) * (lengths + radius) - SHORTEST_LENGTH
    return bounds * hull.unit


class Components:
    """The parts of a hull in the principal components of a sketch of it."""

    def __init__(self, hull: Hull, sketch: Sketch, parts: Sequence[Hull]) -> None:
        assert sketch.projection is not None
        d = len(hull.scale)
        self.centre, self.scale = hull.cached(frame_of).centre, hull.scale
        self.unit, self.basis = hull.unit, sketch.projection[:d, :-N_EXTRA].astype(np.float64)
        positions = np.searchsorted(hull.distinct, hull.representatives)
        whole = Hull(Table(sketch.vectors[positions, :-N_EXTRA]))
        self.parts = [whole.part(part.members) for part in parts]

        # Float32 has left the basis a little off orthonormal, and has moved each row by a
        # share of its radius, which the sketch's squares give.
        share = float32_error(d) * np.sqrt(self.basis.shape[1])
        square = -2 * float(sketch.vectors[:, SQUARE].min()) + d * FLOAT32_UNDERFLOW
        self.stretch = np.linalg.norm(self.basis, 2) + share
        self.shift = share * np.sqrt(square) / (1 - float32_error(d))

    def reduce(self, Q: Array) -> Array:
        reduced = np.empty((len(Q), self.basis.shape[1]))
        for part in chunks(*Q.shape):
            reduced[part] = ((Q[part] - self.centre) * self.scale) @ self.basis
        return reduced

    def widened(self, distances: Array) -> Array:
        """Give the most that some distances can have become in the components."""
        return distances / self.unit * self.stretch + self.shift


def _components(hull: Hull, parts: Sequence[Hull], n_threads: int) -> Components | None:
    """Reduce the parts of a hull, if that would pay and fits in memory."""
    (n, d), rank = hull.table.shape, tuning.SCREENING_RANK
    is_large = len(hull.distinct) >= tuning.FEWEST_SCREENED_ROWS * len(parts)
    if d < 4 * rank or not is_large or 8 * n * rank > memory_budget():
        return None
    sketch = principal_sketch(hull, rank, n_threads)
    return None if sketch is None else Components(hull, sketch, parts)
