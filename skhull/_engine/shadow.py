"""A hull's shadow on its principal components: what is far from that is far from the hull."""

from collections.abc import Sequence

import numpy as np
from sklearn import get_config

from .hull import Hull
from .sketch import Sketch, principal_sketch
from .solve import Problem, Resources, solve
from .threads import count_threads
from .vectors import Array

_RANK = 56


def shadow_of(hull: Hull, parts: Sequence[Hull], n_jobs: int | None) -> "Shadow | None":
    """Give the shadows of a hull's ``parts``, always the same ones, if they would help."""
    return hull.aid("shadow", _build, hull, parts, count_threads(n_jobs))


def _build(hull: Hull, parts: Sequence[Hull], n_threads: int) -> "Shadow | None":
    n, d = hull.X.shape
    fits = 8 * n * _RANK <= get_config()["working_memory"] * 2**20 / 2
    if d < 4 * _RANK or len(hull.distinct) < 512 * len(parts) or not fits:
        return None
    sketch = principal_sketch(hull.rows, hull.frame, hull.distinct, _RANK, n_threads)
    return None if sketch is None else Shadow(hull, sketch, parts)


class Shadow:
    """The shadows of some ``parts`` of a hull, given its principal sketch."""

    def __init__(self, hull: Hull, sketch: Sketch, parts: Sequence[Hull]) -> None:
        assert sketch.projection is not None
        self.centre, self.unit = hull.frame.centre, hull.unit
        self.basis = sketch.projection[:-2, :-1].astype(np.float64)
        whole = Hull(sketch.lines[np.searchsorted(hull.distinct, hull.originals), :-1])
        self.parts = [whole.part(part.members) for part in parts]
        # Float32 has moved each shadow by less than this share of the row's radius, and
        # has left the basis short of orthonormal by less too.
        d, rank = self.basis.shape
        self.error = (d + 8) * 2.0**-23 * np.sqrt(rank)
        self.radius = np.sqrt(-2.0 * float(sketch.lines[:, -1].min()) * (1 + self.error))

    def cast(self, Q: Array) -> Array:
        """Give the shadows of some queries."""
        shadows, step = np.empty((len(Q), self.basis.shape[1])), 1 + 2**20 // Q.shape[1]
        for start in range(0, len(Q), step):
            edges = (Q[start : start + step] - self.centre) / self.unit
            shadows[start : start + step] = edges @ self.basis
        return shadows

    def are_beyond(self, part: int, shadows: Array, bars: Array, resources: Resources) -> Array:
        """Tell which queries their shadows prove to be farther than ``bars`` from a part."""
        bars = bars / self.unit * (1 + self.error) + self.error * self.radius
        return solve(self.parts[part], shadows, Problem(bars=bars), resources).separated
