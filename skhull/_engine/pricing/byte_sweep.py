"""Offering `quantised` rows to working sets, by their bounds alone."""

from typing import NamedTuple

import numpy as np

from ..runtime.byte_products import BYTE_PRODUCTS, available_products, tile_comparer
from ..runtime.interrupts import interrupt_flag, stop_if_interrupted
from ..runtime.intrinsics import LANES, above, lowest_bit
from ..runtime.jit import inlined, kernel, routine
from ..runtime.vectors import Array, Record, aligned, round_down
from ..tuning import FEW_BYTE_QUERIES, STRIP_TILES
from .duals import Duals, leaves_out
from .protocol import WorkingSets, interim_size, trim
from .quantised import LEAST, LOSS, N_TERMS, ByteDuals, ByteRows, finest, write_bounds

HAS_BYTE_PRODUCT = bool(available_products())
# A processor that has none never compiles it.
PRODUCT = (available_products() or [BYTE_PRODUCTS["avx2"]])[0]

# An estimate does without the terms from LOSS on.
_bound_tile, _estimate_tile = (tile_comparer(PRODUCT, count) for count in (N_TERMS, LOSS))
_TILE_ROWS, _PANEL_QUERIES = PRODUCT.n_rows, PRODUCT.n_queries
_POSITIVE = 2**31 - 1  # Masking tells LLVM that an index will not count from the end.
_STRIP_ROWS = STRIP_TILES * _TILE_ROWS  # They stay in the cache while the panels go by.


class Portion(NamedTuple):
    """Some of the rows that a pass goes over."""

    indices: Array
    rows: ByteRows
    places: Array  # Where each of the indices is in those.
    is_all: bool  # Otherwise the rows that are seen first may be no fair sample.


class _Scratch(NamedTuple):
    places: Array  # Of a strip, filled up to whole tiles.
    bounds: Array  # (strip, panel)
    marks: Array  # (strip,) The lanes that want each row, as bits.
    hits: Array  # The same, as positions in the bounds.
    interrupt: Array


def largest_integer(n_queries: int, d: int) -> int:
    """Give how finely a sweep can take its dual iterates."""
    return PRODUCT.largest if _fills_panels(n_queries) else finest(d)


def _fills_panels(n_queries: int) -> bool:
    return HAS_BYTE_PRODUCT and n_queries > FEW_BYTE_QUERIES


def sweep_bytes(portion: Portion, duals: Duals, rounded: ByteDuals, sets: WorkingSets) -> None:
    """Put the rows of highest bound in the working sets. Nothing is scored in float64."""
    m, width = rounded.data.shape
    if not _fills_panels(m):
        n_places = len(portion.indices) + LANES  # Lanes are read whole.
        bounds = np.empty((m, n_places), np.float32)
        _bound_rows(portion, rounded, bounds, interrupt_flag())
        _select(portion, duals.terms, rounded, sets, bounds)
        return
    n_panels = -(-m // _PANEL_QUERIES)
    scratch = _Scratch(
        places=np.empty(_STRIP_ROWS, np.intp),
        bounds=aligned((_STRIP_ROWS, _PANEL_QUERIES), np.float32),
        marks=np.empty(_STRIP_ROWS, np.int64),
        hits=np.empty(_STRIP_ROWS * _PANEL_QUERIES + 2, np.int32),
        interrupt=interrupt_flag(),
    )
    panels = aligned((n_panels, 1 + width // 4, _PANEL_QUERIES), np.int32)
    terms = aligned((n_panels, N_TERMS, _PANEL_QUERIES), np.float32)
    terms[:, LEAST] = np.inf  # A lane without a query wants no row.
    _sweep_panels(portion, duals.terms, rounded, sets, panels, terms, scratch)


@kernel
def _sweep_panels(
    portion: Portion,
    dual_terms: Array,
    rounded: ByteDuals,
    sets: WorkingSets,
    panels: Array,
    terms: Array,
    scratch: _Scratch,
) -> None:
    rows, n = portion.rows, len(portion.indices)
    _interleave(rounded, sets, panels, terms)
    for number in range(-(-n // _STRIP_ROWS)):
        stop_if_interrupted(scratch.interrupt)
        start, count, share_seen = _strip(portion, number)
        for r in range(_STRIP_ROWS):
            scratch.places[r] = portion.places[start + min(r, count - 1)]
        for p in range(len(panels)):
            n_hits = _find_hits(rows, count, panels[p], terms[p], rounded.are_bounds, scratch)
            for hit in scratch.hits[:n_hits]:
                r, lane = (hit & _POSITIVE) // _PANEL_QUERIES, hit % _PANEL_QUERIES
                k, j = p * _PANEL_QUERIES + lane, portion.indices[start + r]
                if _keep(dual_terms, rounded, sets, k, j, scratch.bounds[r, lane], share_seen):
                    terms[p, LEAST, lane] = _least_wanted(rounded, sets.headers[k], k)


@routine
def _strip(portion: Portion, number: int) -> tuple[int, int, float]:
    """Give where a strip starts, its length, and the share of all rows that it completes.

    The strips are taken in a scattered order, so that those seen are a fair sample even of
    sorted rows. The stride is a prime beyond any number of strips, so each comes once.
    """
    n = len(portion.indices)
    start = number * 2654435761 % -(-n // _STRIP_ROWS) * _STRIP_ROWS
    share_seen = min((number + 1) * _STRIP_ROWS / n, 1.0) if portion.is_all else 1.0
    return start, min(_STRIP_ROWS, n - start), share_seen


@routine
def _interleave(rounded: ByteDuals, sets: WorkingSets, panels: Array, terms: Array) -> None:
    for k in range(len(sets.headers)):
        p, lane = divmod(k, _PANEL_QUERIES)
        b = rounded.data[k]
        panels[p, 0, lane] = -rounded.offsets[k]
        for line in range(len(b) // 4):
            four = 0
            for byte in range(4):
                four |= (b[np.uintp(4 * line + byte)] & 255) << 8 * byte
            panels[p, 1 + line, lane] = four
        for line in range(N_TERMS):
            terms[p, line, lane] = rounded.terms[k, line]
        terms[p, LEAST, lane] = _least_wanted(rounded, sets.headers[k], k)


@routine
def _find_hits(
    rows: ByteRows, count: int, panel: Array, terms: Array, are_bounds: bool, scratch: _Scratch
) -> int:
    """Bound a strip of rows for a panel, and list the bounds that are wanted."""
    places, bounds, marks, hits, _ = scratch
    for r in range(0, count, _TILE_ROWS):
        tile = (rows.data, rows.terms, places[r:], panel, terms, bounds[r:], marks[r:])
        if are_bounds:
            _bound_tile(*tile)
        else:
            _estimate_tile(*tile)
    n_hits, one = np.uintp(0), np.uintp(1)
    for r in range(count):
        lanes = marks[r]
        # Most rows have few hits or none. Writing two in any case spares the branches.
        for _ in range(2):
            hits[n_hits] = r * _PANEL_QUERIES + lowest_bit(lanes)
            n_hits, lanes = n_hits + np.uintp(lanes != 0), lanes & (lanes - 1)
        while lanes:
            hits[n_hits] = r * _PANEL_QUERIES + lowest_bit(lanes)
            n_hits, lanes = n_hits + one, lanes & (lanes - 1)
    return np.intp(n_hits)  # type: ignore[return-value]


@kernel
def _bound_rows(portion: Portion, rounded: ByteDuals, bounds: Array, interrupt: Array) -> None:
    """Bound every row for too few queries to fill a panel. The cost is in reading the rows."""
    for start in range(0, len(portion.places), _STRIP_ROWS):
        stop_if_interrupted(interrupt)
        strip = portion.places[start : start + _STRIP_ROWS]
        for k in range(len(bounds)):
            write_bounds(portion.rows, strip, rounded, k, bounds[k, start:])


@kernel
def _select(
    portion: Portion,
    dual_terms: Array,
    rounded: ByteDuals,
    sets: WorkingSets,
    all_bounds: Array,
) -> None:
    for number in range(-(-len(portion.indices) // _STRIP_ROWS)):
        start, count, share_seen = _strip(portion, number)
        for k in range(len(sets.headers)):
            bounds = all_bounds[k, start:]
            least = _least_wanted(rounded, sets.headers[k], k)
            for first in range(0, count, LANES):
                hits = above(bounds, first, least)
                while hits and first + lowest_bit(hits) < count:
                    r, hits = first + lowest_bit(hits), hits & (hits - 1)
                    j = portion.indices[start + r]
                    if _keep(dual_terms, rounded, sets, k, j, bounds[r], share_seen):
                        least = _least_wanted(rounded, sets.headers[k], k)


@inlined
def _keep(
    dual_terms: Array,
    rounded: ByteDuals,
    sets: WorkingSets,
    k: int,
    j: int,
    bound: np.float32,
    share_seen: float,
) -> bool:
    """Put row j in working set k. Tell whether that has raised the cutoff."""
    header = sets.headers[k]
    terms, place = dual_terms[header.query], header.start + header.count
    sets.rows[place], sets.scores[place] = j, bound * rounded.gains[k] + rounded.shifts[k]
    header.count += sets.scores[place] > header.cutoff and not leaves_out(terms, sets.groups, j)
    size = interim_size(header, share_seen)
    is_full = header.count >= 2 * size
    if is_full:
        trim(sets, header, size)
    return is_full


@routine
def _least_wanted(rounded: ByteDuals, header: Record, k: int) -> np.float32:
    return round_down((header.cutoff - rounded.shifts[k]) / rounded.gains[k])
