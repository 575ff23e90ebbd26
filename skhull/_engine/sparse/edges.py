"""Sparse rows as kernels see them, and the products that solve for a query and price it.

Dense kernels take edges from a nearby row. Those would not be sparse, so here all edges start
at one *origin*. It is 0, except in a column of large offset, where subtracting it is exact. The
price is that a short residual cancels, and then the query goes to the dense engine.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.hull import Hull
from ..runtime.jit import allocating_kernel
from ..runtime.vectors import Array
from ..tolerances import SHORTEST_LENGTH, float64_error
from .table import as_sparse, less_row


class Edges(NamedTuple):
    """Edges from the origin, in the hull's unit, as compressed rows."""

    starts: Array
    columns: Array  # Unsigned, which spares each look-up a test for negative indices.
    values: Array
    squares: Array  # Of each edge's length.


class Frame:
    """The distinct rows of a hull as edges. No order of the rows changes theirs, by hash."""

    def __init__(self, hull: Hull) -> None:
        low, high = hull.table.box
        nearest = np.clip(0, low, high)
        is_offset = high - low <= np.abs(nearest)  # Sterbenz's lemma then applies.
        self.origin = np.where(is_offset, nearest, 0)
        self.scale, self.widest = hull.scale, np.argmax((high - low) * hull.scale)
        self.rows = hull.distinct[np.argsort(hull.table.hashes[hull.distinct])]
        self.edges = self.edges_to(as_sparse(hull.table[self.rows]))

    def edges_to(self, X: sparse.csr_array) -> Edges:
        if self.origin.any():
            X = less_row(X, self.origin)
        with np.errstate(over="ignore"):  # The caller refuses such queries.
            values = X.data * self.scale[X.indices]
            squares = sparse.csr_array((values**2, X.indices, X.indptr), X.shape).sum(axis=1)
        return Edges(X.indptr.astype(np.uintp), X.indices.astype(np.uint32), values, squares)


def as_array(edges: Edges, n_columns: int) -> Array:
    starts, columns, values, squares = edges
    return sparse.csr_array((values, columns, starts), (len(squares), n_columns)).toarray()


class Target(NamedTuple):
    """The edge to one query."""

    columns: Array  # In rising order.
    values: Array


@allocating_kernel
def price(edges: Edges, rows: Array, direction: Array, curvature: float) -> Array:
    """Bound each row's violation, v · e - κ |e|² / 2, from below and above; (2, rows).

    Zeros round nothing, so the error is that of "Float64 scores" over the stored values.
    """
    starts, columns, values, squares = edges
    bounds = np.empty((2, len(rows)))
    for i, j in enumerate(rows):
        along = size = 0.0
        for p in range(starts[j], starts[j + 1]):
            term = values[p] * direction[columns[p]]
            along, size = along + term, size + abs(term)
        bend = curvature * squares[j] / 2
        error = float64_error(int(starts[j + 1] - starts[j]))
        rounding = error * (size + bend) + SHORTEST_LENGTH**2  # The last is for underflow.
        bounds[0, i], bounds[1, i] = along - bend - rounding, along - bend + rounding
    return bounds


@allocating_kernel
def squared_distances(edges: Edges, rows: Array, target: Target) -> Array:
    """Give |e - t|² for some rows, from differences, so that nothing cancels."""
    starts, columns, values, _ = edges
    squares = np.empty(len(rows))
    for i, j in enumerate(rows):
        total, k = 0.0, 0
        for p in range(starts[j], starts[j + 1]):
            difference = values[p]
            while k < len(target.columns) and target.columns[k] <= columns[p]:
                if target.columns[k] == columns[p]:
                    difference -= target.values[k]
                else:
                    total += target.values[k] ** 2
                k += 1
            total += difference**2
        for rest in range(k, len(target.columns)):
            total += target.values[rest] ** 2
        squares[i] = total
    return squares


@allocating_kernel
def gather(edges: Edges, rows: Array, target: Target, places: Array) -> tuple[Edges, Array]:
    """Give some rows on the columns that they and the target touch, and those columns.

    The target's come first. ``places`` (d,) is scratch that is all 0, before and after.
    """
    starts = np.zeros(len(rows) + 1, np.uintp)
    for i, j in enumerate(rows):
        starts[i + 1] = starts[i] + (edges.starts[j + 1] - edges.starts[j])
    size, count = int(np.intp(starts[-1])), len(target.columns)
    columns, values = np.empty(size, np.uint32), np.empty(size)
    touched = np.empty(count + size, np.uint32)
    for k, column in enumerate(target.columns):
        touched[k], places[column] = column, k + 1
    size = 0
    for j in rows:
        for p in range(edges.starts[j], edges.starts[j + 1]):
            column = edges.columns[p]
            if not places[column]:
                touched[count], places[column] = column, count + 1
                count += 1
            columns[size], values[size] = places[column] - 1, edges.values[p]
            size += 1
    for column in touched[:count]:
        places[column] = 0
    return Edges(starts, columns, values, edges.squares[rows]), touched[:count]


@allocating_kernel
def products(edges: Edges, vector: Array) -> Array:
    """Give the product of each edge with a vector."""
    starts, columns, values, _ = edges
    along = np.empty(len(starts) - 1)
    for j in range(len(along)):
        total = 0.0
        for p in range(starts[j], starts[j + 1]):
            total += values[p] * vector[columns[p]]
        along[j] = total
    return along


@allocating_kernel
def residual_of(edges: Edges, weights: Array, target: Array) -> Array:
    """Give t - Σ αᵢ eᵢ."""
    starts, columns, values, _ = edges
    residual = target.copy()
    for j, weight in enumerate(weights):
        if weight:
            for p in range(starts[j], starts[j + 1]):
                residual[columns[p]] -= weight * values[p]
    return residual


@allocating_kernel
def gram_matrix(edges: Edges, n_columns: int) -> Array:
    """Give all products of edges. Each meets only the earlier ones that share a column."""
    starts, columns, values, squares = edges
    firsts = np.zeros(n_columns + 1, np.uintp)
    for column in columns:
        firsts[column + 1] += 1
    for column in range(n_columns):
        firsts[column + 1] += firsts[column]
    ends, gram = firsts.copy(), np.zeros((len(squares), len(squares)))
    owners, entries = np.empty(len(values), np.uint32), np.empty(len(values))
    for j, row in enumerate(gram):
        for p in range(starts[j], starts[j + 1]):
            column, value = columns[p], values[p]
            for other in range(firsts[column], ends[column]):
                row[owners[other]] += value * entries[other]
            owners[ends[column]], entries[ends[column]] = j, value
            ends[column] += 1
        row[j] = squares[j]
        for i in range(j):
            gram[i, j] = row[i]
    return gram


@allocating_kernel
def can_cancel(edges: Edges, rows: Array, is_free: Array) -> Array:
    """Mark the rows that may have weight in a sum that is 0 in all but the free columns.

    In each such column that it touches, a row needs another of the opposite sign.
    """
    starts, columns, values, _ = edges
    remains, has_changed = np.ones(len(rows), np.bool_), True
    while has_changed:
        signs, has_changed = np.zeros(len(is_free), np.uint8), False
        for j in rows[remains]:
            for p in range(starts[j], starts[j + 1]):
                signs[columns[p]] |= (values[p] > 0) + 2 * (values[p] < 0)
        for i in np.flatnonzero(remains):
            for p in range(starts[rows[i]], starts[rows[i] + 1]):
                if values[p] and signs[columns[p]] != 3 and not is_free[columns[p]]:
                    remains[i], has_changed = False, True
                    break
    return remains
