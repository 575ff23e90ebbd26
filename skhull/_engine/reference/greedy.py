"""The greedy sparse approximation.

A. Blum, S. Har-Peled and B. Raichel, "Sparse approximation via generating point sets",
ACM Transactions on Algorithms 15(3), 2019.

Start at the nearest row. At each step, find the row that reaches farthest towards the query,
and move to the best point of the segment that leads to it. O(1 / ε²) steps, each adding at
most one row, bring the distance within ε times the diameter of the least.
"""

import numpy as np

from ..active_set.points import used_places, with_capacity
from ..runtime.vectors import Array
from .search import Search, best_rows

# What tol=0 stands for. Each further digit can cost a hundred times as many passes.
GREEDY_TOLERANCE = 1e-2


def greedy(search: Search) -> None:
    """Step all queries together, with one pass over the rows for each step."""
    search.start(search.pricer, 1)
    active = np.arange(len(search.distances))
    while len(active := search.unfinished(active)):
        extremes = best_rows(search.price(search.pricer, active, 1))
        is_open = np.isin(active, search.unfinished(active))
        active = _step(search, active[is_open], extremes[is_open])
    for i in range(len(search.distances)):  # The steps have let rounding into the residuals.
        search.move(i, *search.support(i))


def _step(search: Search, active: Array, extremes: Array) -> Array:
    """Move some points towards their extreme rows. Give the queries that did move."""
    states, residuals = search.points.states, search.points.residuals[active]
    segments = search.edges(extremes, search.points.queries[active]) + residuals
    along = np.einsum("ij,ij->i", segments, residuals)
    squares = np.maximum(np.einsum("ij,ij->i", segments, segments), along)
    shares = np.divide(along, squares, out=np.zeros_like(along), where=along > 0)
    residuals -= shares[:, None] * segments

    # The extreme row keeps its place in the support, or takes the next one.
    points = search.points = with_capacity(search.points, states["size"].max() + 1)
    used = used_places(points)[active]
    is_known = used & (points.supports[active] == extremes[:, None])
    places = np.where(is_known.any(axis=1), is_known.argmax(axis=1), states["size"][active])
    weights = np.where(used, points.weights[active], 0) * (1 - shares[:, None])
    weights[np.arange(len(active)), places] += shares
    points.supports[active, places], points.weights[active] = extremes, weights
    points.residuals[active] = residuals
    states["size"][active] = np.maximum(states["size"][active], places + 1)
    states["steps"][active] += 1
    search.distances[active] = np.linalg.norm(residuals, axis=1)
    return active[shares > 0]
