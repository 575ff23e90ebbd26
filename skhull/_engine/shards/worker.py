"""What a worker does with its shards of the rows."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..data.columns import Columns
from ..data.hull import Hull
from ..data.table import Table
from ..pricing.choose import choose_pricer
from ..pricing.duals import Duals
from ..pricing.protocol import Pricer, WorkingSets, Workload, contents, offer_score
from ..runtime.jit import kernel
from ..runtime.threads import single_threaded_blas
from ..runtime.vectors import Array


class Shard(Table):
    """Consecutive rows, from number ``first`` on, that are measured as the whole set is.

    Its ``distinct`` rows are those that have no earlier copy in any shard.
    """

    def __init__(self, X: Array, first: int, distinct: Array, box: Array, columns: Columns):
        super().__init__(X)
        self.first, self.distinct, self.box, self.columns = first, distinct, box, columns
        # Keep the indexes of the last metrics.
        self.hull = lru_cache(2)(partial(_hull, self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.X, self.first, self.distinct, self.box, self.columns)

    def __sizeof__(self) -> int:
        return self.X.nbytes  # So that Dask moves the work here, not the rows away.


def _hull(shard: Shard, factors: bytes) -> Hull:
    return Hull(shard, factors=np.frombuffer(factors).copy())


class Request(NamedTuple):
    """One pass, for a block that holds only the queries that take part in it."""

    factors: Array
    workload: Workload
    duals: Duals
    guarantee: int
    headers: Array


def survey(X: Array) -> tuple[Array, Array, Array]:
    """Give the hashes, the box and the representatives of one chunk of rows."""
    table = Table(X)
    return table.hashes, table.box, table.representatives


def take(X: Array, positions: Array) -> Array:
    return X[positions]


def count_heuristic_passes(shards: list[Shard], factors: Array, workload: Workload) -> int:
    """Build the indexes of some shards, and give how many heuristic passes they repay."""
    return min(_pricer(shard, factors, workload).n_heuristic_passes for shard in shards)


@single_threaded_blas()
def price(shards: list[Shard], request: Request) -> WorkingSets:
    """Give the best rows of some shards together, by their numbers in the whole set."""
    headers = request.headers
    n_places = int(2 * headers["size"].sum())

    def empty_sets(headers: Array, groups: Array) -> WorkingSets:
        rows, scores = np.zeros(n_places, np.intp), np.zeros(n_places)
        return WorkingSets(request.guarantee, groups, headers.copy(), rows, scores)

    best = empty_sets(headers, request.workload.groups[:0])
    for shard in shards:
        pricer = _pricer(shard, request.factors, request.workload)
        # Each shard need only beat those before it.
        found = empty_sets(best.headers, pricer.workload.groups)
        found.headers["count"] = 0
        pricer.price(request.duals, found)
        merge(best, found, shard.first)
    return best


def _pricer(shard: Shard, factors: Array, workload: Workload) -> Pricer:
    groups = np.array(workload.groups[shard.first : shard.first + len(shard)])
    return choose_pricer(shard.hull(factors.tobytes()), workload._replace(groups=groups))


@kernel
def merge(sets: WorkingSets, others: WorkingSets, first: int) -> None:
    """Offer working sets the rows of others, whose numbers count from ``first``."""
    for position in range(len(sets.headers)):
        header, other = sets.headers[position], others.headers[position]
        rows, scores = contents(others, other)
        for k in range(len(rows)):
            offer_score(sets, header, first + rows[k], scores[k])
        header.cutoff = max(header.cutoff, other.cutoff)
        header.violation_bound = max(header.violation_bound, other.violation_bound)
