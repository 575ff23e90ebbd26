"""Cheap stand-ins for the rows. They propose pools, so that few exact passes are needed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .rows import Rows
from .state import Block
from .threads import run
from .tiles import Frame, slices, sweep, write_lines, write_probes
from .vectors import Array

_SAMPLE_SIZE, _ITERATIONS, _SHARE = 2048, 2, 0.6


class Sketch(NamedTuple):
    indices: Array  # The rows that it stands for,
    lines: Array  # their lines,
    projection: Array | None  # and the matrix that shortened those, if any.


def principal_sketch(
    rows: Rows, frame: Frame, indices: Array, rank: int, n_threads: int = 1
) -> Sketch | None:
    """Keep every row in about its first ``rank`` principal components, if those suffice."""
    n, d = len(indices), len(frame.centre)
    sample = write_lines(rows, frame, indices[:: -(-n // _SAMPLE_SIZE)])[:, :d]
    # Subspace iteration. A poor basis costs passes, never accuracy.
    basis = sample[:: len(sample) // rank or 1][:rank].T
    for _ in range(_ITERATIONS):
        basis = linalg.qr(sample.T @ (sample @ basis), mode="economic", check_finite=False)[0]
    if np.sum((sample @ basis) ** 2) <= _SHARE * np.sum(sample**2):
        return None
    projection = np.zeros((d + 2, basis.shape[1] + 1), np.float32)
    projection[:d, :-1], projection[d, -1] = basis, 1
    lines = np.empty((n, projection.shape[1]), np.float32)

    def shorten(parts: list[slice]) -> Iterator[None]:
        for part in parts:
            np.matmul(write_lines(rows, frame, indices[part]), projection, out=lines[part])
            yield

    run([shorten(list(slices(n, d))[k::n_threads]) for k in range(n_threads)], n_threads)
    return Sketch(indices, lines, projection)


def shell_sketch(rows: Rows, frame: Frame, indices: Array, size: int) -> Sketch:
    """Keep the ``size`` outermost rows, where most vertices of the hull are."""
    radii = np.empty(len(indices), np.float32)
    for part in slices(len(indices), len(frame.centre)):
        radii[part] = write_lines(rows, frame, indices[part])[:, -1]
    shell = indices[np.sort(np.argpartition(radii, -size)[-size:])]
    return Sketch(shell, write_lines(rows, frame, shell), None)


def price_sketch(
    rows: Rows, frame: Frame, sketch: Sketch, block: Block, active: Array
) -> Iterator[None]:
    """Make a pass that only proposes, pausing now and then."""
    probes = write_probes(rows, frame, block, active)
    block.states["cutoff"] = -np.inf  # Its scores are not on the scale of the opening.
    if sketch.projection is not None:
        probes = probes._replace(lines=probes.lines @ sketch.projection)
    return sweep(rows, frame, block, probes, sketch.indices, lines=sketch.lines)
