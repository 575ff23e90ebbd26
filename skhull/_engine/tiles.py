"""Pricing many queries at once, with float32 matrix products.

With z a row's edge from the centre of the data, a violation is ``p @ z - κ |z|² / 2``
less a constant, for a vector p that depends on the probe alone. A row becomes the *line*

    [z, -(1 - γ) |z|² / 2, |z / widths|]

and a probe the line ``[p, κ, γ |p * widths|]``. For a γ that covers the rounding of a dot
product in any order, their product is an upper bound. Float32 thus only ever rules rows
out: where a bound leaves the sign in doubt, the row is priced again in float64.

Rows are converted one cache-sized tile at a time, so there is no float32 copy of them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .intrinsics import LANES, above, lowest_bit
from .jit import inlined, kernel, routine, vectorised
from .pool import begin_pass, offer, price
from .rows import Rows, read_edge
from .state import SEEDING, Block
from .vectors import EPS, Array, Record, multiply

_TILE_BYTES = 3 * 2**19
_SCORES, _HEIGHT = 2**16, 256
# A call of a kernel does about this many operations, so that Ctrl-C need not wait long.
_OPERATIONS = 2**32

# How far a pass trusts the bounds: wholly, unless they matter to the verdict, or not at all.
_PROPOSE, _CERTIFY, _RANK = range(3)

# What turns a product of lines into a bound on a violation.
_TERMS = np.dtype(
    [
        ("query", np.intp),
        ("gain", np.float64),
        ("offset", np.float64),
        ("margin", np.float64),  # The rounding error of the offset, and underflow.
        ("radius", np.float64),  # From the centre to the probe's origin.
    ]
)


class Frame(NamedTuple):
    """The coordinates in which lines are written."""

    centre: Array  # (d,) in the user's units
    widths: Array  # (d,) typical edges, so that the bound ignores each column's unit
    inverse_widths: Array  # (d,) float32, 0 for a constant column


class Probes(NamedTuple):
    lines: Array  # (m, d + 2) float32
    terms: Array  # (m,) of _TERMS


def write_probes(rows: Rows, frame: Frame, block: Block, active: Array) -> Probes:
    """Begin a pass for the ``active`` queries, and write their probes as lines."""
    d = len(frame.centre)
    probes = Probes(np.empty((len(active), d + 2), np.float32), np.empty(len(active), _TERMS))
    probes.terms["query"] = active
    _write_probes(rows, frame, block, probes, np.empty(d))
    return probes


def write_lines(rows: Rows, frame: Frame, indices: Array) -> Array:
    """Write some rows as lines."""
    lines = np.empty((len(indices), len(frame.centre) + 2), np.float32)
    _write_lines(rows, frame, indices, lines)
    return lines


def bounds(probes: Probes, block: Block, products: Array | float) -> Array:
    """Turn one product for each probe into the bound on a violation that it stands for."""
    terms = probes.terms
    shifts = terms["margin"] + block.states["lift"][terms["query"]] - terms["offset"]
    return products * terms["gain"] + shifts


def slices(n: int, d: int) -> Iterator[slice]:
    """Cut n rows into parts whose lines take a few megabytes."""
    step = max(256, 2**20 // d)
    return (slice(start, start + step) for start in range(0, n, step))


def price_rows(
    rows: Rows, frame: Frame, indices: Array, rank_exactly: bool, block: Block, active: Array
) -> Iterator[None]:
    """Make an exact pass over some rows, pausing now and then.

    Unless ``rank_exactly``, a pool may be chosen by bounds, though never its verdict.
    """
    probes = write_probes(rows, frame, block, active)
    return sweep(rows, frame, block, probes, indices, _RANK if rank_exactly else _CERTIFY)


def sweep(
    rows: Rows,
    frame: Frame,
    block: Block,
    probes: Probes,
    indices: Array,
    mode: int = _PROPOSE,
    lines: Array | None = None,
) -> Iterator[None]:
    """Offer some rows to the pools. Stored ``lines`` may stand for them, but only propose."""
    (m, width), n = probes.lines.shape, len(indices)
    # Long lines want large products. Short ones want their scores to stay in the cache.
    height = m if width > 128 else min(m, _HEIGHT)
    length = min(max(_TILE_BYTES // (4 * width), 256), max(_SCORES // height, 512), n)
    if lines is None:
        lines = np.empty((length, width), np.float32)
    scores = np.empty(height * length + LANES, np.float32)  # The last lanes are read whole.
    span = length * max(1, _OPERATIONS // (length * (m + 16) * (width + 16)))
    for start in range(0, n, span):
        starts = (start, min(start + span, n), length)
        _sweep(rows, frame, block, probes, indices, mode, lines, scores, starts)
        yield


@routine
def _gamma(d: int) -> float:
    return (d + 8) * 2.0**-23


@kernel
def _write_probes(rows: Rows, frame: Frame, block: Block, probes: Probes, p: Array) -> None:
    d = len(p)
    for position in range(len(probes.terms)):
        terms, line = probes.terms[position], probes.lines[position]
        state, scale = block.states[terms.query], rows.scale
        origin, normal = block.origins[terms.query], block.normals[terms.query]
        begin_pass(state)
        along = square = length = weighted = 0.0
        for k in range(d):
            z = (origin[k] - frame.centre[k]) * scale[k]
            v = normal[k] / scale[k] if scale[k] else 0.0
            p[k] = v + state.curvature * z
            along, square = along + v * z, square + z * z
            length, weighted = length + p[k] ** 2, weighted + (p[k] * frame.widths[k]) ** 2
        terms.gain, terms.radius = max(np.sqrt(length), state.curvature), np.sqrt(square)
        terms.offset = along + state.curvature * square / 2
        reach = terms.radius + np.sqrt(square + length) * (state.curvature > 0)
        terms.margin = (d + 8) * (
            EPS * reach * (state.length + state.curvature * terms.radius)
            + 2.0**-120 * terms.gain
        )
        for k in range(d):
            line[k] = p[k] / terms.gain
        line[d] = state.curvature / terms.gain
        line[d + 1] = _gamma(d) * np.sqrt(weighted) / terms.gain


@vectorised
def _squares(z: Array, inverse_widths: Array) -> tuple[float, float]:
    plain = weighted = np.float32(0)
    for k in range(len(inverse_widths)):
        plain += z[k] * z[k]
        weighted += (z[k] * inverse_widths[k]) * (z[k] * inverse_widths[k])
    return plain, weighted  # type: ignore[return-value]


@kernel
def _write_lines(rows: Rows, frame: Frame, indices: Array, lines: Array) -> None:
    d = len(frame.centre)
    for position in range(len(indices)):
        line = lines[position]
        read_edge(rows, indices[position], frame.centre, line)
        plain, weighted = _squares(line, frame.inverse_widths)
        line[d], line[d + 1] = (_gamma(d) - 1) * plain / 2, np.sqrt(weighted)


@kernel
def _sweep(
    rows: Rows,
    frame: Frame,
    block: Block,
    probes: Probes,
    indices: Array,
    mode: int,
    lines: Array,
    scores: Array,
    starts: tuple[int, int, int],
) -> None:
    length, size = starts[2], block.pools.shape[1] // 2
    height = (len(scores) - LANES) // length
    for start in range(*starts):
        tile_rows = indices[start : start + length]
        tile = lines[start : start + length] if mode == _PROPOSE else lines[: len(tile_rows)]
        if mode != _PROPOSE:
            _write_lines(rows, frame, tile_rows, tile)
        # Few of the best rows so far will stay so. Keeping only twice their share of the
        # pool spares most of the sorting.
        share = 16 + 2 * size * (start + length) // len(indices)
        keep = size if mode == _RANK else min(size, share)
        for first in range(0, len(probes.lines), height):
            some = probes.lines[first : first + height]
            multiply(some, tile, scores)
            for k in range(len(some)):
                terms, products = probes.terms[first + k], scores[k * len(tile) :]
                _select(rows, block, terms, some[k], tile_rows, tile, products, mode, keep)


@inlined
def _select(
    rows: Rows,
    block: Block,
    terms: Record,
    probe: Array,
    tile_rows: Array,
    tile: Array,
    products: Array,
    mode: int,
    keep: int,
) -> None:
    """Offer the rows of a tile to one pool, given their ``products`` with its probe."""
    i = terms.query
    state, pool, violations = block.states[i], block.pools[i], block.violations[i]
    shift = terms.margin + state.lift - terms.offset
    bar = _below((state.cutoff - shift) / terms.gain)
    for chunk in range(0, len(tile), LANES):
        hits = above(products, chunk, bar)
        while hits:
            k = chunk + lowest_bit(hits)
            hits &= hits - 1
            if k >= len(tile) or rows.groups[tile_rows[k]] == state.group:
                continue
            violation, is_checked = products[k] * terms.gain + shift, mode == _RANK
            if mode == _CERTIFY and violation > 0:
                is_checked = _matters(violation, state, terms, probe, tile[k])
            if is_checked and violation > state.cutoff:
                row, out = tile_rows[k : k + 1], violations[state.count :]
                price(rows, row, state, block.origins[i], block.normals[i], out)
                violation = out[0]
            offer(state, pool, violations, keep, tile_rows[k], violation)
            bar = _below((state.cutoff - shift) / terms.gain)


@routine
def _matters(bound: float, state: Record, terms: Record, probe: Array, line: Array) -> bool:
    """Tell whether a positive bound may hide the highest violation, or none at all."""
    if state.stage == SEEDING:
        return False
    if bound > state.highest:
        return True
    d = len(line) - 2
    error = terms.gain * (probe[d + 1] * line[d + 1] - _gamma(d) * probe[d] * line[d])
    edge = terms.radius + np.sqrt(-2 * line[d])
    tolerance = state.noise * edge * (state.length + state.curvature * edge) + state.slack
    return bound <= 3 * (error + terms.margin + state.jitter + tolerance)


@routine
def _below(value: float) -> np.float32:
    """Round down to float32, with room to spare."""
    return np.float32(value - abs(value) * 2.0**-22)
