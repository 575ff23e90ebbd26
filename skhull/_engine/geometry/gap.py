"""The distance between two hulls, as a few projections on one.

Give the rows aᵢ the height h, and the reflected rows -bⱼ the height -h. The points of their
joint hull at height 0 are (Σ αᵢ aᵢ - Σ βⱼ bⱼ) / 2, for convex α and β. So the gap is twice the
distance of that slice from the origin.

Project the point at height μ above the origin. If the answer is at height 0, it is the nearest
in the slice. Its height is a rising, piecewise linear function of μ, whose slope is near 1 if h
is a few times the rows' radius. The secant method thus finds μ in about three projections.

Only a *shortlist* of the rows is copied and lifted so. Whatever it and μ are, the weights of
each side, rescaled, give an upper bound on the gap. The residual gives a pair of planes, which
are measured on all rows, and so a lower bound. Rows that are beyond those of the shortlist join
it, as in column generation. If the rows of either side are sparse, so is the shortlist.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..certificate import Accuracy, column_rounding, lengths, proves_distance
from ..data.hull import Hull, power_of_two
from ..membership import separate
from ..problem import Problem, Resources, weight_matrix
from ..runtime.batching import chunks, memory_budget
from ..runtime.threads import single_threaded_blas
from ..runtime.vectors import Array
from ..solve import solve
from ..sparse.table import Matrix, by_column, less_row, table_of
from ..tolerances import EPS, float64_error

_HEIGHT = 4  # h, in radii. More would cost digits, and fewer would cost projections.
_MOST_PROJECTIONS = 12
_FIRST_ROWS = 128  # Of each side. They also give its centre, and any would be right.
_ROWS_PER_USED_ROW = 8  # Each side adds so many. With fewer, a large support takes many rounds.
_CACHED_VALUES = 2**15


class Gap(NamedTuple):
    """As ``HullGap``."""

    distance: float
    lower_bound: float
    converged: bool
    weights_a: Array
    weights_b: Array
    normal: Array
    offset: float


class _Pair(NamedTuple):
    """A point of each hull."""

    distance: float
    difference: Array  # (d,) From the point of A to that of B.
    sizes: Array  # (d,) Of the columns, as `column_rounding` takes them.
    weights: Array  # On the shortlist, as it was then.


class _Slab(NamedTuple):
    """Two parallel planes with no row between them."""

    width: float
    normal: Array
    offset: float


@single_threaded_blas()
def find_gap(A: Matrix, B: Matrix, resources: Resources) -> Gap:
    """Give the nearest points of two hulls and the widest slab between them, if any."""
    shortlist = _Shortlist(_Side(A, 1), _Side(B, -1))
    pair: _Pair | None = None
    slab = _Slab(0.0, np.full(A.shape[1], np.nan), np.nan)
    proposals, converged = shortlist.proposals(resources), False
    while not converged and (proposal := next(proposals, None)):
        weights, direction = proposal
        latest, reaches = shortlist.pair(weights), None
        if latest.distance and direction.any():
            found, reaches = shortlist.slab(direction)
            slab = max(slab, found, key=lambda each: each.width)
        pairs = (_without_rounding(each, slab) for each in (latest, pair or latest))
        pair = min(pairs, key=lambda each: each.distance)
        converged = _have_met(pair, slab)
        if not converged and reaches and shortlist.grow(reaches, weights):
            proposals = shortlist.proposals(resources)  # Those of the old rows are dropped.
    assert pair
    distance = max(pair.distance, slab.width)  # Only by rounding can the slab be wider.
    weights_a, weights_b = shortlist.on_sides(pair.weights)
    return Gap(distance, slab.width, converged, weights_a, weights_b, *slab[1:])


def _without_rounding(pair: _Pair, slab: _Slab) -> _Pair:
    """Measure a pair without each column's own rounding, as `certificate` does a residual."""
    if not (pair.distance and slab.width):
        return pair
    proved = slab.width * slab.normal
    is_rounding = np.abs(pair.difference - proved) <= column_rounding(pair.sizes, 0.0)
    cleared = np.where(is_rounding, proved, pair.difference)
    return pair._replace(distance=float(lengths(cleared[None])[0]))


def _have_met(pair: _Pair, slab: _Slab) -> bool:
    """Tell whether there is a common point, or a slab as wide as the pair is apart."""
    distance, size = max(pair.distance, slab.width), lengths(pair.sizes[None])[0]
    return not pair.distance or proves_distance(
        distance, slab.width, Accuracy(0.0), 0.0, size, slab.normal, pair.sizes
    )


class _Side:
    """One set of rows, about a centre of its own. With the sign -1 they are reflected."""

    def __init__(self, X: Matrix, sign: int) -> None:
        self.table = table_of(X if sparse.issparse(X) else np.ascontiguousarray(X))
        self.sign = sign
        # In the order of their hashes, so that the user's order decides nothing.
        self.rows = self.table.distinct[np.argsort(self.table.hashes[self.table.distinct])]
        # A median is 0 in all but columns that are mostly stored, so edges are sparse too.
        sample = self.table[self.rows[:_FIRST_ROWS]]
        self.centre = by_column(lambda x: np.sort(x, axis=0)[len(x) // 2], sample)

    def edges(self, rows: Array) -> Matrix:
        return self.sign * less_row(self.table[rows], self.centre)

    def reaches(self, normal: Array) -> Array:
        """Give how far each edge goes along a normal. The greatest is a bound on all."""
        (n, d), sizes = self.table.shape, np.abs(normal)
        reaches, error = np.empty(n), float64_error(d)
        for part in chunks(n, self.table.row_size, limit=_CACHED_VALUES):
            reaches[part] = self.table[part].astype(np.float64, copy=False) @ normal
        reaches = self.sign * (reaches - self.centre @ normal)
        # That has the rounding of any offset, so the edges that may be farthest are redone.
        rounding = 2 * error * (np.abs(self.table.box).max(axis=0) @ sizes)
        doubtful = np.flatnonzero(reaches >= reaches.max() - 2 * rounding)
        for part in chunks(len(doubtful), self.table.row_size, limit=_CACHED_VALUES):
            edges = self.edges(doubtful[part])
            reaches[doubtful[part]] = edges @ normal + error * (abs(edges) @ sizes)
        return reaches


class _Shortlist:
    """Some rows of both sides, as edges. None leaves."""

    def __init__(self, a: _Side, b: _Side) -> None:
        self.sides, self.shift = (a, b), b.centre - a.centre
        self.rows, self.signs = np.empty(0, np.intp), np.empty(0)
        self.edges, self.spreads = np.empty((0, len(a.centre))), np.zeros(len(a.centre))
        self._starts: sparse.csr_array | None = None
        for side in self.sides:
            self._add(side, side.rows[:_FIRST_ROWS])

    def grow(self, reaches: list[Array], weights: Array) -> bool:
        """Add a side's farthest rows if any is beyond those here. Tell whether one was."""
        size, n_used = len(self.rows), int(np.count_nonzero(weights))
        room = memory_budget() // (4 * 8 * max(side.table.row_size for side in self.sides))
        wanted = min(max(_ROWS_PER_USED_ROW * n_used, size // 4), max(room, n_used))
        for side, values in zip(self.sides, reaches, strict=True):
            listed = self.rows[self.signs == side.sign]
            others = side.rows[~np.isin(side.rows, listed)]
            if len(others) and values[others].max() > values[listed].max():
                count = min(wanted, len(others))
                self._add(side, others[np.argpartition(-values[others], count - 1)[:count]])
        return len(self.rows) > size

    def proposals(self, resources: Resources) -> Iterator[tuple[Array, Array]]:
        """Give weights on the rows and a direction from A to B, better as a rule each time."""
        for radius in self._radii():
            heights = self.signs[:, None] * (_HEIGHT * radius or 1)
            hull = Hull(table_of(_joined(self.edges, heights, axis=1)))
            self.spreads = hull.table.columns.safe_spreads[:-1]
            yield from self._projections(hull, resources)
        # A narrow column may be all that parts the hulls, or that their weights miss in.
        query = np.r_[self.shift / 2, 0][None]
        verdict = separate(hull, query, resources, 0.0, with_proofs=True)
        assert verdict.weights is not None
        assert verdict.normals is not None
        yield _dense(verdict.weights), np.nan_to_num(verdict.normals[0, :-1])

    def pair(self, weights: Array) -> _Pair:
        """Make the weights of each side convex, and measure the two points."""
        weights = weights.copy()
        for is_own in (self.signs > 0, self.signs < 0):
            own = weights[is_own] if weights[is_own].any() else np.ones(is_own.sum())
            weights[is_own] = own / own.sum()
        used = np.flatnonzero(weights)
        difference = self.shift - weights[used] @ self.edges[used]
        sizes = np.abs(self.shift) + weights[used] @ abs(self.edges[used]) + self.spreads
        # A common point must be one in every column, however narrow.
        is_common = (np.abs(difference) <= column_rounding(sizes, 0.0)).all()
        distance = 0.0 if is_common else float(lengths(difference[None])[0])
        return _Pair(distance, difference, sizes, weights)

    def slab(self, direction: Array) -> tuple[_Slab, list[Array]]:
        """Give the room between the hulls along a direction, less rounding; and the reaches."""
        normal = direction / lengths(direction[None])[0]
        reaches = [side.reaches(normal) for side in self.sides]
        reach_a, reach_b = map(np.max, reaches)
        rounding = float64_error(len(normal)) * (np.abs(self.shift) @ np.abs(normal))
        width = self.shift @ normal - rounding - reach_a - reach_b
        offset = self.sides[0].centre @ normal + reach_a + width / 2
        return _Slab(float(width), normal, float(offset)), reaches

    def on_sides(self, weights: Array) -> Iterator[Array]:
        """Turn weights on the first rows here into those of each side, which copies share."""
        for side in self.sides:
            used = np.flatnonzero(weights * self.signs[: len(weights)] * side.sign > 0)
            own = weight_matrix(
                np.r_[len(used)], self.rows[used], weights[used], len(side.table)
            )
            yield _dense(Hull(side.table).shared(own))

    def _add(self, side: _Side, rows: Array) -> None:
        self.edges = _joined(self.edges, side.edges(rows), axis=0)
        self.rows = np.r_[self.rows, rows]
        self.signs = np.r_[self.signs, np.full(len(rows), side.sign)]
        if self._starts is not None:
            self._starts.resize(1, len(self.rows))

    def _projections(self, hull: Hull, resources: Resources) -> Iterator[tuple[Array, Array]]:
        """Seek the height μ from which the projection has height 0."""
        level, last_level, last_height = 0.0, 0.0, 0.0
        for _ in range(_MOST_PROJECTIONS):
            query = np.r_[self.shift / 2, level][None]
            problem = Problem(starts=self._starts, with_residuals=True)
            solution = solve(hull, query, problem, resources)
            assert solution.residuals is not None
            self._starts = solution.weights
            yield _dense(solution.weights), solution.residuals[0, :-1]

            height = level - solution.residuals[0, -1]
            if solution.out_of_steps[0] or abs(height) <= EPS * abs(level):
                return
            slope = (height - last_height) / (level - last_level) if level != last_level else 1
            last_level, last_height = level, height
            level -= height / np.clip(slope, 1 / 16, 1)

    def _radii(self) -> Iterator[float]:
        """Give the radius of typical rows, which far ones would cost digits; then of all."""
        radii = _lengths(self.edges)
        # The first rows are a fair sample, and the others are chosen for being far.
        median = np.median(radii[: 2 * _FIRST_ROWS])
        if typical := max(2 * median, lengths(self.shift[None])[0] / 4):
            yield typical
        if (farthest := radii.max()) > typical or not typical:
            yield farthest


def _joined(first: Matrix, second: Matrix, axis: int) -> Matrix:
    if not (sparse.issparse(first) or sparse.issparse(second)):
        return np.concatenate([first, second], axis)
    stack = sparse.hstack if axis else sparse.vstack
    return stack([sparse.csr_array(first), sparse.csr_array(second)])


def _lengths(edges: Matrix) -> Array:
    if not sparse.issparse(edges):
        return lengths(edges)
    unit = power_of_two(abs(edges).max())  # So that no square overflows.
    return unit * np.sqrt(((edges / unit) ** 2).sum(axis=1))


def _dense(weights: sparse.csr_array) -> Array:
    return weights.toarray()[0]
