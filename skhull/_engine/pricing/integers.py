"""Pricing by exact products of bytes, which are several times as fast as those of float32.

Their bounds (`quantised`) are loose, by about 1% of |v| |e|. So a pass first lists the rows of
highest bound, and then scores in float64 those that are still in doubt. A query that has more
of them than the list holds is priced again in float32.
"""

from collections.abc import Iterator

import numpy as np

from .. import tuning
from ..data.hull import Hull
from ..data.rows import Rows
from ..runtime.batching import chunks, memory_budget
from ..runtime.jit import kernel
from ..runtime.vectors import largest, prefetch_row
from .augmented import augmented_duals
from .byte_sweep import PRODUCT, Portion, largest_integer, sweep_bytes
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
    ByteDuals,
    ByteRows,
    RoughRows,
    byte_rows,
    finest,
    has_own_bytes,
    quantise_duals,
    write_bounds,
)


class IntegerPricer(ProductPricer):
    """Keeps the table's bytes if they fit in memory, and otherwise rounds rows in each pass."""

    def __init__(self, hull: Hull, workload: Workload) -> None:
        super().__init__(hull, workload)
        n, d = hull.table.shape
        if n * (4 * N_TERMS + (0 if has_own_bytes(hull) else d)) <= memory_budget():
            rounded = hull.whole.cached(byte_rows, n_threads=workload.n_threads)
            self.rough_rows = RoughRows(rounded, hull.table.columns.medians, hull.scale)

    def price(self, duals: Duals, sets: WorkingSets) -> None:
        is_worthwhile = self.rough_rows is not None or len(sets.headers) > tuning.FEW_QUERIES
        if sets.guarantee == Guarantee.RANKED or not is_worthwhile:
            super().price(duals, sets)
            return
        if sets.guarantee != Guarantee.CERTIFIED:
            self._bound(duals, sets, tightens_all=False)
            return
        headers, empty_headers = sets.headers, sets.headers.copy()
        n_in_doubt = len(self.hull.scale) * tuning.DOUBT_PER_COLUMN // PRODUCT.largest
        sizes = np.maximum(headers["size"], min(n_in_doubt, len(self.hull.distinct)))
        shortlists = new_working_sets(
            headers["query"], sizes, headers["cutoff"], Guarantee.BOUNDED, sets.groups
        )
        self._bound(duals, shortlists, tightens_all=True)
        _consider_shortlists(self.rows, duals, shortlists, sets)
        # No row that is not listed has a bound above the cutoff of the list.
        is_doubtful = shortlists.headers["cutoff"] > headers["best_score"]
        price_again(super().price, duals, sets, empty_headers, is_doubtful)

    def _bound(self, duals: Duals, sets: WorkingSets, *, tightens_all: bool) -> None:
        """Make a heuristic or a bounded pass."""
        m, d = len(sets.headers), len(self.hull.scale)
        augmented = augmented_duals(self.hull, duals, sets.headers["query"])
        as_bounds, most = sets.guarantee == Guarantee.BOUNDED, largest_integer(m, d)
        for portion in self._portions():
            zeros = portion.rows.zeros
            rounded = quantise_duals(augmented, zeros, most, as_bounds=as_bounds)
            sweep_bytes(portion, duals, rounded, sets)
        if as_bounds and self.rough_rows is not None:
            if most < finest(d):
                rounded = quantise_duals(augmented, zeros, finest(d))
            _tighten(self.rough_rows.rounded, rounded, sets, tightens_all)

    def _portions(self) -> Iterator[Portion]:
        indices, n = self.hull.distinct, len(self.hull.distinct)
        if self.rough_rows is not None:
            yield Portion(indices, self.rough_rows.rounded, indices, is_all=True)
            return
        for part in chunks(n, len(self.hull.scale), limit=tuning.CALL_VALUES):
            rows = byte_rows(self.hull, indices[part])
            yield Portion(indices[part], rows, np.arange(len(rows.data)), is_all=False)


@kernel
def _tighten(rows: ByteRows, fine: ByteDuals, sets: WorkingSets, tightens_all: bool) -> None:
    """Bound rows again, with dual iterates that are hardly rounded, and note the highest.

    That is done for each row that could be the highest, or else for all that may enter.
    """
    for position in range(len(sets.headers)):
        header = sets.headers[position]
        members, bounds = contents(sets, header)
        if len(members):  # After the likeliest, few other rows can be the highest.
            best = largest(bounds)
            members[0], members[best] = members[best], members[0]
            bounds[0], bounds[best] = bounds[best], bounds[0]
        header.violation_bound = header.cutoff
        for k in range(len(members)):
            bar = 0.0 if tightens_all else header.violation_bound
            if k + 2 < len(members) and bounds[k + 2] > bar:
                prefetch_row(rows.data[members[k + 2]])
            if bounds[k] > bar:
                write_bounds(rows, members[k : k + 1], fine, position, bounds[k : k + 1])
                bounds[k] = bounds[k] * fine.gains[position] + fine.shifts[position]
            header.violation_bound = max(header.violation_bound, bounds[k])


@kernel
def _consider_shortlists(
    rows: Rows, duals: Duals, shortlists: WorkingSets, sets: WorkingSets
) -> None:
    for position in range(len(sets.headers)):
        header, shortlist = sets.headers[position], shortlists.headers[position]
        dual, (members, bounds) = dual_of(duals, header.query), contents(shortlists, shortlist)
        for k in range(len(members)):
            if k + 2 < len(members) and bounds[k + 2] > header.best_score:
                prefetch_row(rows.data[members[k + 2]])
            consider(rows, dual, sets, header, members[k], bounds[k])
            trim_if_full(sets, header, header.size)
        trim(sets, header, header.size)
        header.cutoff = max(header.cutoff, shortlist.cutoff)
