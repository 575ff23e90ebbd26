"""The greedy sparse approximation.

A. Blum, S. Har-Peled and B. Raichel, "Sparse approximation via generating point sets",
ACM Transactions on Algorithms 15(3), 2019.

Start at the nearest row. At each step, find the row that reaches farthest towards the query,
and move to the best point of the segment that leads to it. O(1 / ε²) steps, each adding at
most one row, bring the distance within ε times the diameter of the least.
"""

from collections.abc import Iterator

import numpy as np

from ..pricing import Pricer
from ..state import used_places
from ..vectors import Array
from .search import Search, best_of_pools

# What tol=0 stands for. Each further digit can cost a hundred times as many passes.
GREEDY_TOLERANCE = 1e-2


def greedy(pricer: Pricer, search: Search) -> Iterator[None]:
    """Step all queries together, with one pass over the rows for each step."""
    yield from search.start(pricer, 1)
    active = np.arange(len(search.states))
    while len(active):
        yield from search.price(pricer, active)
        active = search.unfinished(active)
        active = _step(search, active, best_of_pools(search.block, active))
    for i in range(len(search.states)):  # The steps have let rounding into the residuals.
        search.move(i, *search.support(i))
        yield


def _step(search: Search, active: Array, extremes: Array) -> Array:
    """Move some points towards their extreme rows. Give the queries that did move."""
    states, residuals = search.states, search.block.residuals[active]
    segments = search.edges(extremes, search.block.queries[active]) + residuals
    along = np.einsum("ij,ij->i", segments, residuals)
    squares = np.maximum(np.einsum("ij,ij->i", segments, segments), along)
    shares = np.divide(along, squares, out=np.zeros_like(along), where=along > 0)
    residuals -= shares[:, None] * segments

    search.make_room(states["size"].max() + 1)
    block = search.block
    used = used_places(block)[active]
    is_known = used & (block.supports[active] == extremes[:, None])
    places = np.where(is_known.any(axis=1), is_known.argmax(axis=1), states["size"][active])
    mixtures = np.where(used, block.mixtures[active], 0) * (1 - shares[:, None])
    mixtures[np.arange(len(active)), places] += shares
    block.supports[active, places], block.mixtures[active] = extremes, mixtures
    block.residuals[active] = residuals
    states["size"][active] = np.maximum(states["size"][active], places + 1)
    states["upper"][active] = np.linalg.norm(residuals, axis=1)
    states["steps"][active] += 1
    return active[shares > 0]
