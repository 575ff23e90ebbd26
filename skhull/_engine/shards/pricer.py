"""Pricing on a cluster: workers return scores, and only the overall best rows are fetched."""

from copy import copy
from typing import Self

import numpy as np

from ..data.hull import Hull
from ..data.rows import Rows, as_rows
from ..pricing.duals import Duals
from ..pricing.protocol import Pricer, WorkingSets, Workload, trim_all
from ..runtime.interrupts import check_interrupt
from ..runtime.vectors import Array
from . import worker
from .table import ShardedTable


class ShardPricer(Pricer):
    """Working sets refer to a copy of the rows that the block has met, in that order."""

    def __init__(self, hull: Hull, workload: Workload) -> None:
        super().__init__(hull, workload)
        assert isinstance(hull.table, ShardedTable)
        self.table, self._remote_workload = hull.table, workload._replace(n_threads=1)
        arguments = hull.factors, self._remote_workload
        self.n_heuristic_passes = min(
            self.table.map_workers(worker.count_heuristic_passes, *arguments)
        )
        self._numbers = np.empty(0, np.intp)
        self._values = np.empty((0, len(hull.scale)), self.table.dtype)

    def for_block(self) -> Self:
        return copy(self)

    @property
    def rows(self) -> Rows:
        return as_rows(self._values, self.hull.scale, self.table.hashes[self._numbers])

    def row_numbers(self, indices: Array) -> Array:
        return self._numbers[indices]

    def price(self, duals: Duals, sets: WorkingSets) -> None:
        check_interrupt()
        queries, headers = sets.headers["query"], sets.headers.copy()
        headers["query"] = np.arange(len(headers))
        asked = Duals(*(part[queries] for part in duals))
        request = worker.Request(
            self.hull.factors, self._remote_workload, asked, sets.guarantee, headers
        )
        for reply in self.table.map_workers(worker.price, request):
            worker.merge(sets, reply, 0)
        trim_all(sets)

        counts = sets.headers["count"]
        offsets = sets.headers["start"] + counts - np.cumsum(counts)
        places = np.arange(counts.sum()) + np.repeat(offsets, counts)
        sets.rows[places] = self.indices(sets.rows[places])

    def indices(self, row_numbers: Array) -> Array:
        """Add some rows to the copy, unless they are there. Give their indices in it."""
        wanted, positions = np.unique(row_numbers, return_inverse=True)
        new = np.setdiff1d(wanted, self._numbers, assume_unique=True)
        self._numbers = np.concatenate([self._numbers, new])
        self._values = np.concatenate([self._values, self.table[new]])
        order = np.argsort(self._numbers)
        return order[np.searchsorted(self._numbers, wanted, sorter=order)][positions]
