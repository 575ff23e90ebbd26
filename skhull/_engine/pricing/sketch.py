"""Heuristic pricing on a cheap stand-in for the rows, so that few certified passes are needed.

In high dimension the stand-in has every row, in its first principal components. In low
dimension it has the outermost rows, where most vertices of the hull are.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from .. import tuning
from ..data.hull import Hull
from ..runtime.batching import chunks, memory_budget
from ..runtime.threads import map_in_threads
from ..runtime.vectors import Array
from .augmented import ERROR, N_EXTRA, SQUARE, augmented_duals, augmented_rows
from .duals import Duals
from .products import ProductPricer, sweep
from .protocol import Guarantee, WorkingSets, Workload


class Sketch(NamedTuple):
    indices: Array  # The rows that it stands for,
    vectors: Array  # their augmented vectors,
    projection: Array | None  # and the matrix that shortened those, if any.


class SketchPricer(ProductPricer):
    """Makes heuristic passes on a sketch, and all others on the rows."""

    def __init__(self, hull: Hull, workload: Workload, sketch: Sketch) -> None:
        super().__init__(hull, workload)
        self.sketch = sketch
        # Together they cost less than one certified pass.
        saving = len(hull.distinct) * len(hull.scale) // sketch.vectors.size
        self.n_heuristic_passes = min(max(saving, 1), tuning.MOST_HEURISTIC_PASSES)

    def price(self, duals: Duals, sets: WorkingSets) -> None:
        if sets.guarantee != Guarantee.HEURISTIC:
            super().price(duals, sets)
            return
        indices, vectors, projection = self.sketch
        augmented = augmented_duals(self.hull, duals, sets.headers["query"])
        if projection is not None:
            augmented = augmented._replace(vectors=augmented.vectors @ projection)
        sweep(self.hull, indices, duals, augmented, sets, stored=vectors)


def sketch_of(hull: Hull, n_threads: int) -> Sketch | None:
    """Make the sketch that suits a hull, if any, within its rows' share of the memory."""
    n, d = len(hull.distinct), len(hull.scale)
    most_values = memory_budget() // 4 * n // len(hull.table)
    size = min(n // tuning.SHELL_SHARE, most_values // (d + N_EXTRA))
    if d <= tuning.MOST_SHELL_COLUMNS and size >= tuning.SMALLEST_SHELL:
        return shell_sketch(hull, size)
    rank = min(max(d // 8, 23), 256, most_values // n)
    if 16 <= rank <= d / 2.5 and n >= tuning.FEWEST_SKETCHED_ROWS:
        return principal_sketch(hull, rank, n_threads)
    return None


def shell_sketch(hull: Hull, size: int) -> Sketch:
    """Keep the ``size`` rows that are the most spreads from the centre."""
    radii = np.empty(len(hull.distinct), np.float32)
    for part in chunks(len(radii), len(hull.scale)):
        radii[part] = augmented_rows(hull, hull.distinct[part])[:, ERROR]
    shell = hull.distinct[np.sort(np.argpartition(radii, -size)[-size:])]
    return Sketch(shell, augmented_rows(hull, shell), None)


def principal_sketch(hull: Hull, rank: int, n_threads: int = 1) -> Sketch | None:
    """Keep every row in about its first ``rank`` principal components, if those suffice.

    A vector holds those coordinates, and then the augmented row's square.
    """
    n, d = len(hull.distinct), len(hull.scale)
    sample = augmented_rows(hull, hull.distinct[:: -(-n // tuning.BASIS_SAMPLE)].copy())[:, :d]
    # Subspace iteration. A poor basis costs passes, never accuracy.
    basis = sample[:: len(sample) // rank or 1][:rank].T
    for _ in range(tuning.BASIS_ITERATIONS):
        basis = linalg.qr(sample.T @ (sample @ basis), mode="economic", check_finite=False)[0]
    if np.sum((sample @ basis) ** 2) <= tuning.LEAST_EXPLAINED_VARIANCE * np.sum(sample**2):
        return None
    projection = np.zeros((d + N_EXTRA, basis.shape[1] + 1), np.float32)
    projection[:d, :-1], projection[SQUARE, -1] = basis, 1
    vectors = np.empty((n, projection.shape[1]), np.float32)

    def shorten(part: slice) -> None:
        np.matmul(augmented_rows(hull, hull.distinct[part]), projection, out=vectors[part])

    map_in_threads(shorten, list(chunks(n, d)), n_threads)
    return Sketch(hull.distinct, vectors, projection)
