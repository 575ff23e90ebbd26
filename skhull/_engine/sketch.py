"""Cheap stand-ins for the rows. They propose pools, so that few exact passes are needed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .rows import Rows
from .state import Block
from .tiles import Frame, price_lines, slices, write_lines, write_probes
from .vectors import Array

_SAMPLE_SIZE = 2048


class Sketch(NamedTuple):
    indices: Array  # The rows that it stands for,
    lines: Array  # their lines,
    projection: Array | None  # and the matrix that shortened those, if any.


def principal_sketch(rows: Rows, frame: Frame, indices: Array, rank: int) -> Sketch | None:
    """Keep every row in about its first ``rank`` principal components, if those suffice."""
    d = len(frame.centre)
    sample = write_lines(rows, frame, indices[:: -(-len(indices) // _SAMPLE_SIZE)])[:, :d]
    # Subspace iteration. A poor basis costs passes, never accuracy.
    basis = np.random.default_rng(0).standard_normal((d, rank), np.float32)
    for _ in range(3):
        basis = linalg.qr(sample.T @ (sample @ basis), mode="economic", check_finite=False)[0]
    if np.sum((sample @ basis) ** 2) < np.sum(sample**2) / 2:
        return None
    projection = np.zeros((d + 2, rank + 1), np.float32)
    projection[:d, :rank], projection[d, rank] = basis, 1
    lines = np.empty((len(indices), rank + 1), np.float32)
    for part in slices(len(indices), d):
        np.matmul(write_lines(rows, frame, indices[part]), projection, out=lines[part])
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
    return price_lines(rows, frame, block, probes, sketch.indices, sketch.lines)
