"""Pricing by exact products of bytes, which are several times as fast as those of float32.

Their bounds (`quantised`) are loose, by about 1% of |v| |e|. So a pass first lists the rows of
highest bound, and then scores in float64 those that are still in doubt. A query that has more
of them than the list holds is priced again in float32.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import tuning
from ..data.hull import Hull
from ..data.rows import Rows
from ..runtime.batching import chunks
from ..runtime.jit import kernel
from ..runtime.threads import map_in_threads
from ..runtime.vectors import Array, largest
from ..tolerances import FLOAT32_WIDTH
from .augmented import Frame, augmented_duals, augmented_rows, frame_of, new_frame
from .byte_sweep import PRODUCT, Portion, sweep_bytes
from .duals import Duals, dual_of
from .products import ProductPricer
from .protocol import (
    Guarantee,
    WorkingSets,
    Workload,
    consider,
    contents,
    new_working_sets,
    price_again,
    trim,
    trim_if_full,
)
from .quantised import (
    N_TERMS,
    ZERO_BYTE,
    ByteRows,
    padded_width,
    quantise_duals,
    quantise_rows,
)


class Coding(NamedTuple):
    """How the rows of a hull become bytes."""

    frame: Frame
    zeros: Array  # (d,) uint8, the bytes of the centre
    is_exact: bool  # The table's own bytes serve.

    def bytes_per_row(self) -> int:
        return 4 * N_TERMS + 8 + (0 if self.is_exact else padded_width(len(self.zeros)))


class IntegerPricer(ProductPricer):
    """Keeps the rows' bytes if they fit in memory, and otherwise rounds them in each pass."""

    def __init__(self, hull: Hull, workload: Workload) -> None:
        super().__init__(hull, workload)
        self.coding, self.stored = hull.cached(_coding_of), None
        if len(hull.distinct) * self.coding.bytes_per_row() <= hull.memory_share():
            self.stored = hull.cached(_all_bytes, n_threads=workload.n_threads)

    def price(self, duals: Duals, sets: WorkingSets) -> None:
        headers, empty_headers = sets.headers, sets.headers.copy()
        is_worthwhile = self.stored is not None or len(headers) > tuning.FEW_QUERIES
        if sets.guarantee == Guarantee.RANKED or not is_worthwhile:
            super().price(duals, sets)
            return
        d = len(self.hull.scale)
        n_in_doubt = d * tuning.DOUBT_PER_COLUMN // PRODUCT.largest
        sizes = np.maximum(headers["size"], min(n_in_doubt, len(self.hull.distinct)))
        shortlists = new_working_sets(
            headers["query"], sizes, headers["cutoff"], Guarantee(sets.guarantee), sets.groups
        )
        frame, zeros, _ = self.coding
        augmented = augmented_duals(self.hull, duals, headers["query"], frame)
        rounded = quantise_duals(augmented, frame, zeros, PRODUCT.largest)
        for portion in self._portions():
            sweep_bytes(portion, duals, rounded, shortlists)
        _consider_shortlists(self.rows, duals, shortlists, sets)
        # No row that is not listed has a bound above the cutoff of the list.
        is_doubtful = shortlists.headers["cutoff"] > headers["best_score"]
        price_again(super().price, duals, sets, empty_headers, is_doubtful)

    def _portions(self) -> Iterator[Portion]:
        indices = self.hull.distinct
        if self.stored is not None:
            yield Portion(indices, self.stored, 0, len(indices))
            return
        for part in chunks(len(indices), len(self.hull.scale), limit=tuning.CALL_VALUES):
            rows = _bytes_of(self.hull, indices[part], 1)
            yield Portion(indices[part], rows, part.start, len(indices))


@kernel
def _consider_shortlists(
    rows: Rows, duals: Duals, shortlists: WorkingSets, sets: WorkingSets
) -> None:
    for position in range(len(sets.headers)):
        header, shortlist = sets.headers[position], shortlists.headers[position]
        dual, (members, bounds) = dual_of(duals, header.query), contents(shortlists, shortlist)
        if len(members):  # Once the likeliest has been scored, few others need be.
            best = largest(bounds)
            members[0], members[best] = members[best], members[0]
            bounds[0], bounds[best] = bounds[best], bounds[0]
        for k in range(len(members)):
            consider(rows, dual, sets, header, members[k], bounds[k])
            trim_if_full(sets, header, header.size)
        trim(sets, header, header.size)
        header.cutoff = max(header.cutoff, shortlist.cutoff)


def _coding_of(hull: Hull) -> Coding:
    frame, d = hull.cached(frame_of), len(hull.scale)
    steps = np.where(frame.widths > 0, hull.scale, 0)
    is_uint8 = hull.table.dtype == np.uint8 and d == padded_width(d)
    if is_uint8 and (steps >= FLOAT32_WIDTH)[frame.widths > 0].all():
        return Coding(new_frame(frame.centre, steps), frame.centre.astype(np.uint8), True)
    return Coding(frame, np.full(d, ZERO_BYTE, np.uint8), False)


def _all_bytes(hull: Hull, n_threads: int) -> ByteRows:
    return _bytes_of(hull, hull.distinct, n_threads)


def _bytes_of(hull: Hull, indices: Array, n_threads: int) -> ByteRows:
    (frame, _, is_exact), n, d = hull.cached(_coding_of), len(indices), len(hull.scale)
    data = np.zeros((0 if is_exact else n, padded_width(d)), np.uint8)
    terms = np.empty((n, N_TERMS), np.float32)

    def quantise(part: slice) -> None:
        for some in chunks(part.stop - part.start, d, limit=2**16):
            augmented = augmented_rows(hull, indices[part][some], frame)
            quantise_rows(augmented, frame.inverse_widths, data[part][some], terms[part][some])

    map_in_threads(quantise, list(chunks(n, d)), n_threads)
    if is_exact:
        return ByteRows(hull.rows.data, indices, terms)
    data.flags.writeable = False
    return ByteRows(data, np.arange(n), terms)
