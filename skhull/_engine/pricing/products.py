"""Pricing many queries at once, with float32 matrix products of `augmented` vectors.

Each product bounds a violation from above, so float32 only ever rules rows out. Rows are
augmented one cache-sized tile at a time, so there is no float32 copy of them.
"""

from typing import NamedTuple

import numpy as np

from ..data.hull import Hull
from ..data.rows import Rows
from ..runtime.interrupts import interrupt_flag, stop_if_interrupted
from ..runtime.intrinsics import LANES, above, lowest_bit
from ..runtime.jit import inlined, kernel
from ..runtime.vectors import Array, Record, multiply, round_down
from ..tuning import (
    FEW_QUERIES,
    MOST_SAMPLED_COLUMNS,
    SAMPLED_ROWS,
    SHORTLIST_EXTRA,
    SHORTLIST_SHARE,
    TILE_BYTES,
    TILE_QUERIES,
    TILE_SCORES,
)
from .augmented import AugmentedDuals, Frame, augmented_duals, frame_of, write_augmented_rows
from .duals import Duals, dual_of
from .protocol import (
    Guarantee,
    Pricer,
    WorkingSets,
    Workload,
    consider,
    contents,
    interim_size,
    new_working_sets,
    offer_score,
    price_again,
    trim,
)
from .scores import score_rows
from .tree import ScanPricer


class _Tiling(NamedTuple):
    indices: Array  # The rows to pass over.
    is_stored: bool  # Whether `augmented` holds all of them, or has room for one tile.
    augmented: Array
    n_rows: int  # The size of one product.
    n_queries: int
    products: Array
    interrupt: Array


class ProductPricer(Pricer):
    def __init__(self, hull: Hull, workload: Workload) -> None:
        super().__init__(hull, workload)
        self.scan = ScanPricer(hull, workload)

    def price(self, duals: Duals, sets: WorkingSets) -> None:
        if len(sets.headers) <= FEW_QUERIES:
            self.scan.price(duals, sets)
        elif sets.guarantee == Guarantee.RANKED:
            self._rank(duals, sets)
        else:
            self._sweep(duals, sets)

    def _rank(self, duals: Duals, sets: WorkingSets) -> None:
        """Shortlist a few rows more than are wanted by their bounds, and score only those."""
        headers, empty_headers = sets.headers, sets.headers.copy()
        sizes = headers["size"] + headers["size"] // SHORTLIST_SHARE + SHORTLIST_EXTRA
        shortlists = new_working_sets(
            headers["query"], sizes, headers["cutoff"], Guarantee.BOUNDED, sets.groups
        )
        self._sweep(duals, shortlists)
        _score_shortlists(self.rows, duals, shortlists, sets)
        # Where many rows tie, one that missed the shortlist could still belong in the set.
        is_doubtful = shortlists.headers["cutoff"] > headers["cutoff"]
        # If they overflow even a large set, float32 rules little out. Short rows scan faster.
        is_short = len(self.hull.scale) <= MOST_SAMPLED_COLUMNS
        is_scanned = is_doubtful & is_short & (headers["size"] >= SAMPLED_ROWS)
        price_again(self.scan.price, duals, sets, empty_headers, is_scanned)
        price_again(self._sweep, duals, sets, empty_headers, is_doubtful & ~is_scanned)

    def _sweep(self, duals: Duals, sets: WorkingSets) -> None:
        augmented = augmented_duals(self.hull, duals, sets.headers["query"])
        sweep(self.hull, self.hull.distinct, duals, augmented, sets)


@kernel
def _score_shortlists(
    rows: Rows, duals: Duals, shortlists: WorkingSets, sets: WorkingSets
) -> None:
    for position in range(len(sets.headers)):
        header, shortlist = sets.headers[position], shortlists.headers[position]
        trim(shortlists, shortlist, shortlist.size)
        members, scores = contents(shortlists, shortlist)
        dual = dual_of(duals, header.query)
        # A row that is not listed had a bound below the cutoff, once its tie was broken.
        unlisted = shortlist.cutoff / (1 - dual.terms.tie_break)
        listed = score_rows(rows, dual, members, scores, True)
        header.violation_bound = max(header.violation_bound, listed, unlisted)
        for k in range(len(members)):
            offer_score(sets, header, members[k], scores[k])
        trim(sets, header, header.size)


def sweep(
    hull: Hull,
    indices: Array,
    duals: Duals,
    augmented: AugmentedDuals,
    sets: WorkingSets,
    stored: Array | None = None,
) -> None:
    """Offer some rows to the working sets. A matrix that is ``stored`` may stand for them."""
    m, width = augmented.vectors.shape
    # Long rows want large products. Short ones want their scores to stay in the cache.
    n_queries = m if width > 128 else min(m, TILE_QUERIES)
    n_rows = min(max(TILE_BYTES // (4 * width), 256), max(TILE_SCORES // n_queries, 512))
    n_rows = min(n_rows, len(indices))
    tiling = _Tiling(
        indices=indices,
        is_stored=stored is not None,
        augmented=np.empty((n_rows, width), np.float32) if stored is None else stored,
        n_rows=n_rows,
        n_queries=n_queries,
        products=np.empty(n_queries * n_rows + LANES, np.float32),  # Lanes are read whole.
        interrupt=interrupt_flag(),
    )
    _sweep(hull.rows, hull.cached(frame_of), tiling, duals, augmented, sets)


@kernel
def _sweep(
    rows: Rows,
    frame: Frame,
    tiling: _Tiling,
    duals: Duals,
    augmented: AugmentedDuals,
    sets: WorkingSets,
) -> None:
    n, m = len(tiling.indices), len(sets.headers)
    for start in range(0, n, tiling.n_rows):
        stop_if_interrupted(tiling.interrupt)
        stop = min(start + tiling.n_rows, n)
        indices = tiling.indices[start:stop]
        if tiling.is_stored:
            tile = tiling.augmented[start:stop]
        else:
            tile = tiling.augmented[: len(indices)]
            write_augmented_rows(rows, frame, indices, tile)
        for first in range(0, m, tiling.n_queries):
            last = min(first + tiling.n_queries, m)
            multiply(augmented.vectors[first:last], tile, tiling.products)
            for k in range(first, last):
                header, products = sets.headers[k], tiling.products[(k - first) * len(tile) :]
                is_search = duals.terms[header.query].is_neighbour_search
                proves_nothing = sets.guarantee == Guarantee.HEURISTIC or (
                    sets.guarantee == Guarantee.CERTIFIED and is_search
                )
                size = interim_size(header, stop / n) if proves_nothing else header.size
                gain, shift = augmented.gains[k], augmented.shifts[k]
                _select(rows, duals, sets, header, size, indices, products, gain, shift)


@inlined
def _select(
    rows: Rows,
    duals: Duals,
    sets: WorkingSets,
    header: Record,
    size: int,
    indices: Array,
    products: Array,
    gain: float,
    shift: float,
) -> None:
    """Offer one working set the rows of a tile whose products can reach its cutoff."""
    dual, least = dual_of(duals, header.query), round_down((header.cutoff - shift) / gain)
    for chunk in range(0, len(indices), LANES):
        hits = above(products, chunk, least)
        while hits:
            k = chunk + lowest_bit(hits)
            hits &= hits - 1
            if k < len(indices):
                consider(rows, dual, sets, header, indices[k], products[k] * gain + shift)
                if header.count >= 2 * size:
                    trim(sets, header, size)
                    least = round_down((header.cutoff - shift) / gain)
