"""Heuristic pricing on a cheap stand-in for the rows, so that few certified passes are needed.

In high dimension the stand-in has every row, in its first principal components. In low
dimension it has the outermost rows, where most vertices of the hull are.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from .. import tuning
from ..data.hull import Hull
from ..runtime.batching import chunks
from ..runtime.threads import map_in_threads
from ..runtime.vectors import Array
from .augmented import ERROR, N_EXTRA, SQUARE, augmented_duals, augmented_rows
from .byte_sweep import Portion, largest_integer, sweep_bytes
from .duals import Duals
from .products import sweep
from .protocol import Guarantee, Pricer, WorkingSets
from .quantised import ByteRows, quantise_duals, quantise_rows


class Sketch(NamedTuple):
    indices: Array  # The rows that it stands for,
    vectors: Array  # their augmented vectors,
    projection: Array | None  # and the matrix that shortened those, if any.


class ByteSketch(NamedTuple):
    """A sketch on principal components, `quantised`."""

    rows: ByteRows
    projection: Array


class SketchPricer(Pricer):
    """Makes heuristic passes on a sketch, and leaves all others to an ``exact`` pricer."""

    def __init__(self, exact: Pricer, sketch: Sketch | ByteSketch) -> None:
        super().__init__(exact.hull, exact.workload)
        self.exact, self.sketch, self.rough_rows = exact, sketch, exact.rough_rows
        # Together they cost less than one certified pass.
        size = (sketch.vectors if isinstance(sketch, Sketch) else sketch.rows.data).size
        saving = len(self.hull.distinct) * len(self.hull.scale) // size
        self.n_heuristic_passes = min(max(saving, 1), tuning.MOST_HEURISTIC_PASSES)

    def price(self, duals: Duals, sets: WorkingSets) -> None:
        if sets.guarantee != Guarantee.HEURISTIC:
            self.exact.price(duals, sets)
            return
        hull, sketch = self.hull, self.sketch
        sets.headers["cutoff"] = -np.inf  # A sketch's scores are on a scale of their own.
        augmented = augmented_duals(hull, duals, sets.headers["query"])
        if sketch.projection is not None:
            augmented = augmented._replace(vectors=augmented.vectors @ sketch.projection)
        if isinstance(sketch, Sketch):
            sweep(hull, sketch.indices, duals, augmented, sets, stored=sketch.vectors)
            return
        largest = largest_integer(len(sets.headers), len(sketch.rows.zeros))
        rounded = quantise_duals(augmented, sketch.rows.zeros, largest, as_bounds=False)
        portion = Portion(
            hull.distinct, sketch.rows, np.arange(len(hull.distinct)), is_all=True
        )
        sweep_bytes(portion, duals, rounded, sets)


def byte_sketch_of(hull: Hull, n_threads: int) -> ByteSketch | None:
    n, d = len(hull.distinct), len(hull.scale)
    rank = min(d // tuning.COLUMNS_PER_COMPONENT, 256, hull.memory_share() // (5 * n)) // 4 * 4
    if rank < tuning.FEWEST_BYTE_COMPONENTS or n < tuning.FEWEST_BYTE_SKETCHED_ROWS:
        return None
    sketch = principal_sketch(hull, rank, n_threads)
    return sketch and quantised_sketch(sketch)


def quantised_sketch(sketch: Sketch) -> ByteSketch:
    assert sketch.projection is not None
    return ByteSketch(quantise_rows(sketch.vectors), sketch.projection)


def sketch_of(hull: Hull, n_threads: int) -> Sketch | None:
    """Make the sketch that suits a hull, if any, within its rows' share of the memory."""
    n, d = len(hull.distinct), len(hull.scale)
    most_values = hull.memory_share() // 4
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

    A vector holds those coordinates and the augmented row's square, but no bound on errors.
    """
    n, d = len(hull.distinct), len(hull.scale)
    sample = augmented_rows(hull, hull.distinct[:: -(-n // tuning.BASIS_SAMPLE)].copy())[:, :d]
    # Subspace iteration. A poor basis costs passes, never accuracy.
    basis = sample[:: len(sample) // rank or 1][:rank].T
    for _ in range(tuning.BASIS_ITERATIONS):
        basis = linalg.qr(sample.T @ (sample @ basis), mode="economic", check_finite=False)[0]
    if np.sum((sample @ basis) ** 2) <= tuning.LEAST_EXPLAINED_VARIANCE * np.sum(sample**2):
        return None
    projection = np.zeros((d + N_EXTRA, basis.shape[1] + N_EXTRA), np.float32)
    projection[:d, :-N_EXTRA], projection[SQUARE, SQUARE] = basis, 1
    vectors = np.empty((n, projection.shape[1]), np.float32)

    def shorten(part: slice) -> None:
        np.matmul(augmented_rows(hull, hull.distinct[part]), projection, out=vectors[part])

    map_in_threads(shorten, list(chunks(n, d)), n_threads)
    return Sketch(hull.distinct, vectors, projection)
