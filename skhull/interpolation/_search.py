"""scikit-learn's neighbour search, checked against exact distances.

scikit-learn proposes the k nearest sites, and rounding can mislead it in two ways. Squares can
overflow or vanish. And its brute force takes them from products, each with an error of up to E
(see `product_error`), so its choice is proved only if the next square exceeds the k-th by 2 E.
A query that fails either test is searched again, among all sites.

The engine also ranks neighbours, but it settles ties by the rows' hashes. Here they go by the
order of the sites, or by scikit-learn's tree, and stored estimators' answers rest on that.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from .._distances import (
    LARGEST_SQUARE,
    SMALLEST_SQUARE,
    DistanceScan,
    Frame,
    paired_distances,
    product_error,
)
from .._typing import Array
from ._base import memory_blocks

# scikit-learn's own choice between a tree and brute force.
_MOST_TREE_FEATURES = 15
# Coordinates are clipped to this, so that scikit-learn's squares cannot overflow.
_REACH = LARGEST_SQUARE**0.5


class NeighborSearch:
    """The nearest sites of each query, whatever the offset, the scale or the batch."""

    def __init__(self, sites: Array, n_neighbors: int) -> None:
        self.sites = sites
        self.n_neighbors = min(n_neighbors, len(sites))
        self.uses_tree = sites.shape[1] <= _MOST_TREE_FEATURES
        self.scan = DistanceScan(sites)
        if self.uses_tree:
            # A tree subtracts coordinates, so moving the origin would only round them.
            self.frame = Frame(np.zeros(sites.shape[1]), self.scan.frame.unit)
            placed, norms = self.frame.place(sites)
        else:
            self.frame, placed, norms = self.scan.frame, self.scan.placed, self.scan.norms
        self.search = NearestNeighbors(
            # Brute force needs one more, to show the gap after the last neighbour.
            n_neighbors=min(n_neighbors + (not self.uses_tree), len(sites)),
            algorithm="kd_tree" if self.uses_tree else "brute",
        ).fit(_within_reach(placed, norms))

    def nearest(self, queries: Array) -> tuple[Array, Array]:
        """Give exact distances and site indices, each (n_queries, n_neighbors)."""
        placed, norms = self.frame.place(queries)
        proposed, indices = self.search.kneighbors(_within_reach(placed, norms))
        indices = indices[:, : self.n_neighbors]
        if self.n_neighbors < len(self.sites):
            # A query that is a site needs no other neighbour.
            at_site = (queries == self.sites[indices[:, 0]]).all(axis=1)
            doubtful = np.flatnonzero(~(at_site | self._is_certain(proposed**2, norms)))
            for block in memory_blocks(len(doubtful), len(self.sites)):
                indices[doubtful[block]] = self._search_all(queries[doubtful[block]])
        each_query = np.arange(len(queries))[:, None]
        return paired_distances(queries, self.sites, each_query, indices), indices

    def _is_certain(self, squares: Array, norms: Array) -> Array:
        """Tell which proposals are right, from their squared distances and query norms."""
        last = squares[:, self.n_neighbors - 1]
        # If the query is within half the reach of the origin, and its last neighbour within
        # half the reach of it, then none of them was clipped.
        certain = (last > SMALLEST_SQUARE) & (np.maximum(norms, last) < LARGEST_SQUARE / 4)
        if not self.uses_tree:
            # Ties fail this too: brute force settles them differently in each batch.
            runner_up = squares[:, -1]
            share = product_error(self.sites.shape[1], np.float64)
            # A site b within r of the query a has |b|² ≤ 2 |a|² + 2 r², so that
            # |a|² + |b|² ≤ 3 (|a|² + r²).
            error = share * 3 * (np.minimum(norms, LARGEST_SQUARE) + runner_up)
            certain &= runner_up - last > 2 * error
        return certain

    def _search_all(self, queries: Array) -> Array:
        """Give each query's nearest sites; of sites that tie, the first ones."""
        k = self.n_neighbors
        indices = np.empty((len(queries), k), np.intp)
        for i, distances in enumerate(self.scan.distances(queries)):
            radius = np.partition(distances, k - 1)[k - 1]
            # Both the radius and a true neighbour's distance may be off by the scan's error.
            near = np.flatnonzero(distances <= radius * (1 + 2 * self.scan.relative_error))
            exact = paired_distances(queries, self.sites, i, near)
            indices[i] = near[np.argsort(exact, kind="stable")[:k]]
        return indices


def _within_reach(placed: Array, norms: Array) -> Array:
    """Clip the coordinates whose squares could overflow."""
    return placed if norms.max() < LARGEST_SQUARE else placed.clip(-_REACH, _REACH)
