"""The distance between two hulls, as a few projections on one.

Give the rows aᵢ the height h, and the reflected rows -bⱼ the height -h. The points of their
joint hull at height 0 are (Σ αᵢ aᵢ - Σ βⱼ bⱼ) / 2, for convex α and β. So the gap is twice the
distance of that slice from the origin.

Project the point at height μ above the origin. If the answer is at height 0, it is the nearest
in the slice. Its height is a rising, piecewise linear function of μ, whose slope is near 1 if h
is a few times the rows' radius. The secant method thus finds μ in about three projections.

Whatever μ is, the weights of each side, rescaled, give an upper bound on the gap, and the
residual gives a pair of planes and so a lower bound. Both are measured on the user's rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .affine import check_copy
from .certificate import lengths
from .data.hull import Hull
from .data.table import Table, check_peak
from .membership import separate
from .problem import Problem, Resources
from .runtime.batching import chunks
from .runtime.vectors import Array
from .solve import solve
from .tolerances import (
    ABSOLUTE_GAP,
    CERTIFIED_ZERO,
    EPS,
    RELATIVE_GAP,
    SOLVE_ROUNDING,
    float64_error,
)

_HEIGHT = 4  # h, in radii. More would cost digits, and fewer would cost projections.
_MOST_PROJECTIONS = 12
_LARGEST_GAP = 2.0**-7  # Bounds further apart than this share never meet, whatever the extent.
_SAMPLE = 128  # The rows from which centres and radii are taken. Any would be right.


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
    allowance: float  # How far below the distance a lower bound counts as meeting it.
    weights: Array  # (n_a + n_b,)


class _Slab(NamedTuple):
    """Two parallel planes with no row between them."""

    width: float
    normal: Array
    offset: float


def find_gap(A: Array, B: Array, resources: Resources) -> Gap:
    """Give the nearest points of two hulls and the widest slab between them, if any."""
    both = _TwoHulls(A, B)
    pair = _Pair(np.inf, 0.0, np.empty(0))
    slab = _Slab(0.0, np.full(A.shape[1], np.nan), np.nan)
    for weights, direction in both.proposals(resources):
        pair = min(both.pair(weights), pair, key=lambda each: each.distance)
        if direction.any():
            slab = max(slab, both.slab(direction), key=lambda each: each.width)
        is_proved = slab.width > 0 or pair.distance == 0
        if converged := is_proved and pair.distance - slab.width <= pair.allowance:
            break
    distance = max(pair.distance, slab.width)  # Only by rounding can the slab be wider.
    weights_a, weights_b = np.split(pair.weights, [len(A)])
    return Gap(distance, slab.width, bool(converged), weights_a, weights_b, *slab[1:])


class _TwoHulls:
    """The rows of both sides, each about a centre of its own, and the second reflected."""

    def __init__(self, A: Array, B: Array) -> None:
        self.n_a, d = A.shape
        check_copy(len(A) + len(B), d)
        check_peak(max(abs(float(end)) for X in (A, B) for end in (X.min(), X.max())))
        samples = [X[:: -(-len(X) // _SAMPLE)].astype(np.float64) for X in (A, B)]
        self.centres = [np.sort(sample, axis=0)[len(sample) // 2] for sample in samples]
        self.shift = self.centres[1] - self.centres[0]
        self.lifted = np.empty((len(A) + len(B), d + 1))
        self.edges, self.spreads = self.lifted[:, :d], np.zeros(d)
        np.subtract(A, self.centres[0], out=self.edges[: self.n_a])
        np.subtract(self.centres[1], B, out=self.edges[self.n_a :])

    def proposals(self, resources: Resources) -> Iterator[tuple[Array, Array]]:
        """Give weights on all rows and a direction from A to B, better as a rule each time."""
        for radius in self._radii():
            height = _HEIGHT * radius or 1
            self.lifted[: self.n_a, -1], self.lifted[self.n_a :, -1] = height, -height
            hull = Hull(Table(self.lifted))
            self.spreads = hull.table.columns.spreads[:-1]
            yield from self._projections(hull, resources)
        # A narrow column may be all that parts the hulls, or that their weights miss in.
        query = np.r_[self.shift / 2, 0][None]
        verdict = separate(hull, query, resources, 0.0, with_proofs=True)
        assert verdict.weights is not None
        assert verdict.normals is not None
        yield _dense(verdict.weights), np.nan_to_num(verdict.normals[0, :-1])

    def pair(self, weights: Array) -> _Pair:
        """Make the weights of each side convex, and measure the two points."""
        sides = [side if side.any() else side + 1 for side in np.split(weights, [self.n_a])]
        weights = np.concatenate([side / side.sum() for side in sides])
        used = np.flatnonzero(weights)
        difference = self.shift - weights[used] @ self.edges[used]
        sizes = np.abs(self.shift) + weights[used] @ np.abs(self.edges[used])
        distance, extent = lengths(np.array([difference, sizes + self.spreads]))
        # A common point must be one in every column, however narrow.
        is_common = (np.abs(difference) <= SOLVE_ROUNDING * (sizes + self.spreads)).all()
        if is_common and distance <= CERTIFIED_ZERO * extent:
            distance = 0.0
        error = float64_error(len(sizes))
        allowance = RELATIVE_GAP * distance + (ABSOLUTE_GAP + 4 * error) * extent
        return _Pair(float(distance), min(allowance, _LARGEST_GAP * distance), weights)

    def slab(self, direction: Array) -> _Slab:
        """Give the room between the hulls along a direction, less its rounding."""
        normal = direction / lengths(direction[None])[0]
        error, sizes = float64_error(len(normal)), np.abs(normal)
        reaches = np.empty(len(self.edges))
        for part in chunks(*self.edges.shape, limit=2**15):
            edges = self.edges[part]
            reaches[part] = edges @ normal + error * (np.abs(edges) @ sizes)
        reach_a, reach_b = reaches[: self.n_a].max(), reaches[self.n_a :].max()
        width = self.shift @ normal - error * (np.abs(self.shift) @ sizes) - reach_a - reach_b
        return _Slab(
            float(width), normal, float(self.centres[0] @ normal + reach_a + width / 2)
        )

    def _projections(self, hull: Hull, resources: Resources) -> Iterator[tuple[Array, Array]]:
        """Seek the height μ from which the projection has height 0."""
        level, last_level, last_height = 0.0, 0.0, 0.0
        for _ in range(_MOST_PROJECTIONS):
            query = np.r_[self.shift / 2, level][None]
            solution = solve(hull, query, Problem(with_residuals=True), resources)
            assert solution.residuals is not None
            yield _dense(hull.shared(solution.weights)), solution.residuals[0, :-1]

            height = level - solution.residuals[0, -1]
            if solution.out_of_steps[0] or abs(height) <= EPS * abs(level):
                return
            slope = (height - last_height) / (level - last_level) if level != last_level else 1
            last_level, last_height = level, height
            level -= height / np.clip(slope, 1 / 16, 1)

    def _radii(self) -> Iterator[float]:
        """Give the radius of typical rows, which far ones would cost digits; then of all."""
        least = lengths(self.shift[None])[0] / 4
        sample = np.sort(lengths(self.edges[:: -(-len(self.edges) // _SAMPLE)]))
        if typical := max(sample[len(sample) * 9 // 10], least):
            yield typical
        farthest = max(lengths(self.edges[part]).max() for part in chunks(*self.edges.shape))
        if farthest > typical or not typical:
            yield farthest


def _dense(weights: sparse.csr_array) -> Array:
    return weights.toarray()[0]
