"""A sample of all rows, for a query whose best rows crowd together.

On a curve the rows of highest score are all neighbours. A working set of them mends one place,
and the next dual iterate cuts off as much elsewhere. With a random sample of k rows in the set,
it cuts off only about (d + 1) / k of all rows, which the next set can hold (K. Clarkson, "Las
Vegas algorithms for linear and integer programming when the dimension is small", Journal of
the ACM 42, 1995). The sample goes by hash, so it does not depend on the order of the rows.
"""

import numpy as np

from ..data.hull import Hull
from ..runtime.jit import routine
from ..runtime.vectors import Array, Record
from ..tuning import MOST_SAMPLED_COLUMNS, SAMPLED_ROWS
from .duals import Duals
from .protocol import Pricer, WorkingSets, contents, trim_all


@routine
def is_crowded(sets: WorkingSets, header: Record, d: int) -> bool:
    """Tell whether a set is full of rows that may enter, in few enough columns to sample."""
    n_entrants = 0
    for score in contents(sets, header)[1]:
        n_entrants += score > 0
    return n_entrants >= header.size and d <= MOST_SAMPLED_COLUMNS


def add_sample(pricer: Pricer, duals: Duals, sets: WorkingSets, is_wanted: Array) -> None:
    """Put the sample in the spare half of some priced sets, with scores of minus infinity."""
    if not is_wanted.any():
        return
    trim_all(sets)
    headers, sample = sets.headers[is_wanted], pricer.hull.cached(_sample_of)
    is_usable = np.ones((len(headers), len(sample)), bool)
    if len(sets.groups):
        terms = duals.terms[headers["query"]][:, None]
        is_usable = ~terms["leaves_group_out"] | (terms["group"] != sets.groups[sample])
    places = (headers["start"] + headers["count"] - 1)[:, None] + is_usable.cumsum(axis=1)
    indices = np.broadcast_to(pricer.indices(sample), places.shape)
    sets.rows[places[is_usable]], sets.scores[places[is_usable]] = indices[is_usable], -np.inf
    for field in ("size", "count"):
        sets.headers[field][is_wanted] += is_usable.sum(axis=1)


def _sample_of(hull: Hull) -> Array:
    # Not the least hashes: working sets are sorted by a method that wants them uniform.
    keys = hull.table.hashes[hull.distinct].byteswap()
    size = min(SAMPLED_ROWS, len(keys))
    return hull.distinct[np.argpartition(keys, size - 1)[:size]]
