"""The one test that decides whether a query is inside a hull.

The verdict does not depend on the metric, but which proof a solve can resolve in floating
point does. So the test may take several attempts, and `certificate` checks each:

1. A query beyond the range of a column is outside.
2. A quick solve, with each column in units of its tolerance, settles those that are clearly
   in or out. No other path could then prove the opposite.
3. The rest get reproducible solves. After each that proves nothing, the query's columns are
   weighted anew, by what stood in the way.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .certificate import Tolerance, lengths, misses
from .data.hull import Hull, power_of_two
from .problem import Problem, Resources, Solution, weight_matrix
from .runtime.batching import blocks, chunks
from .runtime.vectors import Array
from .solve import solve
from .tolerances import DEFAULT_TOLERANCE, NARROWEST_WIDTH
from .tolerances import precision as dtype_precision

_MOST_ATTEMPTS = 24


@dataclass(frozen=True)
class Verdict:
    """As ``HullSeparation``, but the proofs are optional."""

    inside: Array
    converged: Array
    weights: sparse.csr_array | None
    normals: Array | None
    offsets: Array | None


def separate(
    hull: Hull,
    Q: Array,
    resources: Resources,
    tol: float = DEFAULT_TOLERANCE,
    *,
    precision: Array | None = None,
    with_proofs: bool = False,
) -> Verdict:
    """Decide for each query whether it is inside a hull.

    ``precision`` (d,) is the machine epsilon of each column, the coarser of the rows' and the
    queries'. By default it is that of their dtypes.
    """
    m, d = Q.shape
    tolerance = _tolerance(hull, Q, tol, precision)
    test = _Test(hull, Q, tolerance, resources, with_proofs)
    for part in blocks(m, 64 * d):
        undecided = test.try_ranges(np.arange(m)[part])
        undecided = test.try_quickly(undecided)
        test.try_carefully(undecided)
    return test.verdict()


def is_out_of_range(hull: Hull, Q: Array, precision: Array | None = None) -> Array:
    """Mark the values that alone put their query outside."""
    low, high = _widened_box(_tolerance(hull, Q, DEFAULT_TOLERANCE, precision))
    return (low > Q) | (high < Q)


def _tolerance(hull: Hull, Q: Array, tol: float, precision: Array | None) -> Tolerance:
    if precision is None:
        precision = np.full(Q.shape[1], max(map(dtype_precision, (hull.table.dtype, Q.dtype))))
    return Tolerance(hull.table, tol, precision)


def _widened_box(tolerance: Tolerance) -> tuple[Array, Array]:
    box = tolerance.table.box
    allowed = tolerance.tol * tolerance.spreads + tolerance.margins(box)
    return box[0] - allowed[0], box[1] + allowed[1]


def _rescaled(hull: Hull, factors: bytes) -> Hull:
    return hull.rescaled(np.frombuffer(factors).copy())


class _Test:
    """The verdicts of some queries, as they come in. Each attempt gives those still open."""

    def __init__(
        self,
        hull: Hull,
        Q: Array,
        tolerance: Tolerance,
        resources: Resources,
        with_proofs: bool,
    ) -> None:
        self.hull, self.Q, self.tolerance = hull, Q, tolerance
        self.resources, self.with_proofs = resources, with_proofs
        self.inside, self.converged = np.ones(len(Q), bool), np.zeros(len(Q), bool)
        self.normals = np.full(Q.shape, np.nan) if with_proofs else None
        self.gaps = np.full(len(Q), np.nan)
        self.weights: list[tuple[Array, sparse.csr_array]] = []

        self.ranges = hull.table.box[1] - hull.table.box[0]
        # Widths are in the user's units, and about a spread for float64 and the default tol.
        self.share = max(tolerance.tol, DEFAULT_TOLERANCE)
        margins = tolerance.margins(tolerance.medians)
        self.widths = np.maximum(tolerance.spreads, margins / self.share)
        self.scaled = hull.cached(_rescaled, self._factors(self.widths).tobytes())

    def try_ranges(self, queries: Array) -> Array:
        """Look for a column out of range: the cheapest proof, and a constant's only one."""
        (low, high), box = _widened_box(self.tolerance), self.hull.table.box
        Q = self.Q[queries]
        is_beyond = (low > Q) | (high < Q)
        is_outside = is_beyond.any(axis=1)
        outside, columns = queries[is_outside], is_beyond[is_outside].argmax(axis=1)
        self.inside[outside], self.converged[outside] = False, True
        if self.normals is not None:
            values = self.Q[outside, columns]
            gaps = values - np.clip(values, box[0, columns], box[1, columns])
            self.normals[outside] = 0
            self.normals[outside, columns], self.gaps[outside] = np.sign(gaps), np.abs(gaps)
        self.resources.progress(len(outside))
        return queries[~is_outside]

    def try_quickly(self, queries: Array) -> Array:
        """Accept a hyperplane that clears the larger set, or weights within the smaller."""
        Q, hull = self.Q[queries], self.scaled
        problem = Problem(thresholds=self._thresholds(hull, Q), with_residuals=self.with_proofs)
        solution = solve(hull, Q, problem, self.resources)
        is_decided = solution.above_threshold.copy()
        self._accept_planes(hull, queries, solution, is_decided)
        # Weights that are handed out must be reproducible.
        if not self.with_proofs and len(near := np.flatnonzero(~is_decided)):
            errors = misses(hull, Q[near], solution.weights[near])[0]
            inside = near[self.tolerance.covers(Q[near], errors, outer=False)]
            is_decided[inside] = self.converged[queries[inside]] = True
        return queries[~is_decided]

    def try_carefully(self, queries: Array) -> None:
        """Solve reproducibly, and weight the columns anew until there is a proof."""
        if not len(queries):
            return
        queries, widths, floors = self._attempt(
            self.scaled, queries, np.zeros(len(self.ranges))
        )
        for _ in range(_MOST_ATTEMPTS):
            if not len(queries):
                return
            # Queries that want the same metric are solved together.
            keys = np.hstack([self._factors(widths), floors])
            metrics, numbers = np.unique(keys, axis=0, return_inverse=True)
            attempts = [
                self._attempt(self.hull.rescaled(factors), queries[numbers.ravel() == k], floor)
                for k, (factors, floor) in enumerate(zip(*np.hsplit(metrics, 2), strict=True))
            ]
            queries, widths, floors = map(np.concatenate, zip(*attempts, strict=True))

    def verdict(self) -> Verdict:
        if self.normals is None:
            return Verdict(self.inside, self.converged, None, None, None)
        queries = np.concatenate([np.empty(0, np.intp), *(some for some, _ in self.weights)])
        n, order = len(self.hull.table), np.argsort(queries)
        stacked = sparse.vstack([sparse.csr_array((0, n)), *(W for _, W in self.weights)])
        proofs, sizes = sparse.csr_array(stacked)[order], np.zeros(len(self.Q), np.intp)
        sizes[queries[order]] = np.diff(proofs.indptr)
        weights = self.hull.shared(weight_matrix(sizes, proofs.indices, proofs.data, n))
        offsets = np.einsum("ij,ij->i", self.normals, self.Q) - self.gaps / 2
        return Verdict(self.inside, self.converged, weights, self.normals, offsets)

    def _attempt(self, hull: Hull, queries: Array, floors: Array) -> tuple[Array, Array, Array]:
        """Solve in one metric. Give the open queries, their next widths and floors on those."""
        Q = self.Q[queries]
        thresholds = self._thresholds(hull, Q)
        problem = Problem(thresholds=thresholds, reproducible=True, with_residuals=True)
        solution = solve(hull, Q, problem, self.resources.quietly())
        normals, gaps = _planes(hull, solution, np.arange(len(Q)))
        is_outside = gaps > self.tolerance.reach(Q, normals)
        is_outside &= solution.above_threshold | ~solution.out_of_steps
        self._accept_planes(hull, queries, solution, is_outside)

        errors, moments = misses(hull, Q, solution.weights)
        is_inside = ~is_outside & self.tolerance.covers(Q, errors, outer=True)
        self.converged[queries[is_inside]] = True
        if self.with_proofs:
            self.weights.append(
                (queries[is_inside], solution.weights[np.flatnonzero(is_inside)])
            )

        rest = np.flatnonzero(~is_outside & ~is_inside & ~solution.out_of_steps)
        is_blocked = solution.lower_bounds[rest] < solution.distances[rest] / 2
        widths, floors = self._reweighted(
            hull, Q[rest], normals[rest], moments[rest], is_blocked, floors
        )
        return queries[rest], widths, floors

    def _reweighted(
        self,
        hull: Hull,
        Q: Array,
        normals: Array,
        moments: Array,
        is_blocked: Array,
        floors: Array,
    ) -> tuple[Array, Array]:
        tolerance, d = self.tolerance, Q.shape[1]
        axes, margins = self.share * tolerance.spreads, tolerance.margins(Q)
        margins = margins + 2.0**-38 * np.abs(Q - tolerance.medians)
        sizes = np.abs(normals)
        ellipsoid = lengths(normals * axes)[:, None]
        total = ellipsoid + np.sum(sizes * margins, axis=1, keepdims=True)
        with np.errstate(invalid="ignore", divide="ignore"):
            least = 1 / (16 * d)
            of_ellipsoid = np.fmax(ellipsoid / total, least)
            of_columns = np.fmax(sizes * margins / total, least)
        widths = (
            np.hypot(axes / np.sqrt(of_ellipsoid), margins / np.sqrt(of_columns)) / self.share
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            parts = np.where(hull.factors > 0, sizes / hull.factors, 0)
        is_idle = parts < 2.0**-30 * parts.max(axis=1, keepdims=True, initial=0)
        floors = np.where(is_blocked[:, None] & is_idle, self.ranges, floors)
        return np.maximum(np.maximum(widths, moments), floors), floors

    def _factors(self, widths: Array) -> Array:
        """Turn widths into a metric, in which a constant column counts for nothing."""
        widths = np.maximum(widths, NARROWEST_WIDTH * self.ranges)
        return (self.ranges > 0) / power_of_two(widths)

    def _thresholds(self, hull: Hull, Q: Array) -> Array:
        thresholds = np.empty(len(Q))
        for part in chunks(*Q.shape, limit=2**16):
            thresholds[part] = self.tolerance.outer_radii(Q[part], hull.factors)
        return thresholds

    def _accept_planes(
        self, hull: Hull, queries: Array, solution: Solution, is_outside: Array
    ) -> None:
        outside = queries[is_outside]
        self.inside[outside], self.converged[outside] = False, True
        if self.normals is not None:
            planes = _planes(hull, solution, np.flatnonzero(is_outside))
            self.normals[outside], self.gaps[outside] = planes


def _planes(hull: Hull, solution: Solution, which: Array) -> tuple[Array, Array]:
    """Give unit normals in the user's units and the gaps along them, or zeros for none."""
    assert solution.residuals is not None
    residuals = solution.residuals[which]
    sizes = lengths(residuals)[:, None]
    normals = np.divide(residuals, sizes, out=np.zeros_like(residuals), where=sizes > 0)
    normals *= hull.factors
    stretch = lengths(normals)
    stretch[stretch == 0] = np.inf
    return normals / stretch[:, None], solution.lower_bounds[which] / stretch
