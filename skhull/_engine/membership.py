"""The one test that decides whether a query is inside a hull.

A verdict does not depend on the metric, but whether a solve can resolve its proof in floating
point does. So the test may take several attempts, and each is checked against the `Tolerance`
of `certificate`:

1. A query beyond the range of a column is outside.
2. A quick solve, with each column in units of its tolerance, settles a query if its hyperplane
   clears the outer set, or its weights miss by an error in the inner set. No other path could
   then prove the opposite.
3. The rest get reproducible solves, whose hyperplane need only clear the inner set, and whose
   weights may miss by the outer. After each that proves neither, the query's columns are
   weighted anew, by what stood in the way.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .certificate import Tolerance, lengths, misses
from .data.hull import Hull, power_of_two
from .problem import Problem, Resources, Solution, stacked, weight_matrix
from .runtime.batching import batches_by_key, blocks, chunks
from .runtime.vectors import Array
from .solve import solve
from .sparse.table import Matrix, as_dense, as_sparse
from .tolerances import DEFAULT_TOLERANCE, NARROWEST_WIDTH, float64_error
from .tolerances import precision as dtype_precision
from .tuning import FEWEST_BYTE_COLUMNS, LIKE_COLUMNS, MOST_METRICS, NARROW_COLUMN


@dataclass(frozen=True)
class Verdict:
    """As ``HullSeparation``, but the proofs are optional."""

    inside: Array
    converged: Array
    weights: sparse.csr_array | None
    normals: Matrix | None
    offsets: Array | None


def separate(
    hull: Hull,
    Q: Matrix,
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
    hull.check_resolution()
    (m, d), tolerance = Q.shape, _tolerance(hull, Q, tol, precision)
    if not sparse.issparse(Q):
        return _Test(hull, Q, tolerance, resources, with_proofs).run()
    # A tolerance has a margin in every column, so a few queries at a time are made dense.
    verdicts = []
    for part in chunks(m, d):
        verdict = _Test(hull, as_dense(Q[part]), tolerance, resources, with_proofs).run()
        if verdict.normals is not None and hull.table.has_sparse_results:
            verdict.normals[verdict.inside] = 0
            verdict = replace(verdict, normals=as_sparse(verdict.normals))
        verdicts.append(vars(verdict).values())
    return Verdict(*map(stacked, zip(*verdicts, strict=True)))


def is_out_of_range(hull: Hull, Q: Matrix, precision: Array | None = None) -> Matrix:
    """Mark the values that alone put their query outside, sparsely if the queries are."""
    mark = _tolerance(hull, Q, DEFAULT_TOLERANCE, precision).is_out_of_range
    if not sparse.issparse(Q):
        return mark(Q)
    return stacked([sparse.csr_array(mark(as_dense(Q[part]))) for part in chunks(*Q.shape)])


def _tolerance(hull: Hull, Q: Array, tol: float, precision: Array | None) -> Tolerance:
    if precision is None:
        precision = np.full(Q.shape[1], max(map(dtype_precision, (hull.table.dtype, Q.dtype))))
    return Tolerance(hull.table, tol, precision)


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
        self.hull, self.Q, self.tolerance, self.resources = hull, Q, tolerance, resources
        self.inside, self.converged = np.ones(len(Q), bool), np.zeros(len(Q), bool)
        self.with_proofs = with_proofs
        self.normals = np.full(Q.shape if with_proofs else 0, np.nan)
        self.gaps = np.full(len(Q), np.nan)
        self.weights = [(np.empty(0, np.intp), sparse.csr_array((0, len(hull.table))))]
        self.metrics = _Metrics(tolerance)
        self.usual_hull = hull.cached(_rescaled, self.metrics.usual().tobytes())

    def run(self) -> Verdict:
        for part in blocks(len(self.Q), 64 * self.Q.shape[1]):
            undecided = self.try_ranges(np.arange(part.start, part.stop))
            undecided = self.try_quickly(undecided)
            self.try_reproducibly(undecided)
        return self.verdict()

    def try_ranges(self, queries: Array) -> Array:
        """Look for a column out of range: the cheapest proof, and a constant's only one."""
        is_beyond = self.tolerance.is_out_of_range(self.Q[queries])
        is_outside = is_beyond.any(axis=1)
        outside, columns = queries[is_outside], is_beyond[is_outside].argmax(axis=1)
        self.inside[outside], self.converged[outside] = False, True
        if self.with_proofs:
            values, (low, high) = self.Q[outside, columns], self.hull.table.box[:, columns]
            gaps = values - np.clip(values, low, high)
            self.normals[outside] = 0
            self.normals[outside, columns], self.gaps[outside] = np.sign(gaps), np.abs(gaps)
        self.resources.progress(len(outside))
        return queries[~is_outside]

    def try_quickly(self, queries: Array) -> Array:
        # The hull's own metric, if it will do, has the indexes that projections use.
        Q, hull = self.Q[queries], self.hull if self._has_like_columns() else self.usual_hull
        problem = Problem(thresholds=self._thresholds(hull, Q), with_residuals=self.with_proofs)
        solution = solve(hull, Q, problem, self.resources)
        is_decided = solution.above_threshold.copy()
        self._accept_planes(hull, queries, solution, is_decided)
        # Weights that are handed out must be reproducible, so then these do not count.
        if not self.with_proofs and len(near := np.flatnonzero(~is_decided)):
            errors, _ = misses(hull, Q[near], solution.weights[near])
            inside = near[self.tolerance.covers(Q[near], errors, outer=False)]
            is_decided[inside] = self.converged[queries[inside]] = True
        return queries[~is_decided]

    def try_reproducibly(self, queries: Array) -> None:
        if not len(queries):
            return
        queries, factors = self._attempt(self.usual_hull, queries)
        for _ in range(MOST_METRICS):
            if not len(queries):
                return
            attempts = [
                self._attempt(self.hull.rescaled(factors[some[0]]), queries[some])
                for some in batches_by_key(factors)
            ]
            queries, factors = map(np.concatenate, zip(*attempts, strict=True))

    def verdict(self) -> Verdict:
        if not self.with_proofs:
            return Verdict(self.inside, self.converged, None, None, None)
        queries = np.concatenate([some for some, _ in self.weights])
        order, sizes = np.argsort(queries), np.zeros(len(self.Q), np.intp)
        proofs = sparse.vstack([weights for _, weights in self.weights], format="csr")[order]
        sizes[queries[order]] = np.diff(proofs.indptr)
        weights = weight_matrix(sizes, proofs.indices, proofs.data, len(self.hull.table))
        offsets = np.einsum("ij,ij->i", self.normals, self.Q) - self.gaps / 2
        return Verdict(
            self.inside, self.converged, self.hull.shared(weights), self.normals, offsets
        )

    def _attempt(self, hull: Hull, queries: Array) -> tuple[Array, Array]:
        """Solve reproducibly in this hull's metric. Give those still open, and their next."""
        Q = self.Q[queries]
        thresholds = self._thresholds(hull, Q)
        problem = Problem(thresholds=thresholds, reproducible=True, with_residuals=True)
        solution = solve(hull, Q, problem, self.resources.quietly())
        normals, gaps = _planes(hull, solution, slice(None))
        is_outside = gaps > self.tolerance.reach(Q, normals)
        self._accept_planes(hull, queries, solution, is_outside)

        errors, moments = misses(hull, Q, solution.weights)
        # Sentinels that cancel leave a rounding within which no hyperplane could be proved.
        errors -= 2 * float64_error(Q.shape[1]) * moments
        is_inside = ~is_outside & self.tolerance.covers(Q, errors, outer=True)
        inside = np.flatnonzero(is_inside)
        self.converged[queries[inside]] = True
        if self.with_proofs:
            self.weights.append((queries[inside], solution.weights[inside]))

        rest = np.flatnonzero(~is_outside & ~is_inside & ~solution.out_of_steps)
        return queries[rest], self.metrics.next(Q[rest], normals[rest], moments[rest])

    def _has_like_columns(self) -> bool:
        """Tell whether there are many columns, most of like width and none far narrower."""
        factors = self.usual_hull.factors[self.usual_hull.factors > 0]
        if len(factors) < FEWEST_BYTE_COLUMNS or (self.hull.factors != 1).any():
            return False
        ratios = factors / factors.min()
        return bool(np.median(ratios) <= LIKE_COLUMNS and ratios.max() <= NARROW_COLUMN)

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
        if self.with_proofs:
            self.normals[outside], self.gaps[outside] = _planes(hull, solution, is_outside)


class _Metrics:
    """Chooses the *width* of each column, its unit in a solve. No choice can be wrong.

    A column's tolerance is about ``share`` of its width, which in float64 is its spread.
    """

    def __init__(self, tolerance: Tolerance) -> None:
        self.tolerance, self.share = tolerance, max(tolerance.tol, DEFAULT_TOLERANCE)
        self.ranges = tolerance.table.box[1] - tolerance.table.box[0]

    def usual(self) -> Array:
        """Give the factors that suit a query at the medians."""
        margins = self.tolerance.margins(self.tolerance.medians)
        spreads = self.tolerance.table.columns.spreads
        return self._factors(np.maximum(power_of_two(spreads), margins / self.share))

    def next(self, Q: Array, normals: Array, moments: Array) -> Array:
        """Give the factors for queries whose last solve had these normals and `misses`.

        A Euclidean solve takes the tolerance for an ellipsoid. One that holds the true set,
        and touches it along a normal, has as squared half-axes the sum of those of the set's
        parts, each divided by its share of the reach along that normal. Choosing it is a step
        of C. Lawson's method for minimax approximation by weighted least squares (1961).
        """
        axes, margins = self.share * self.tolerance.units, self.tolerance.margins(Q)
        reaches = np.c_[lengths(normals * axes), np.abs(normals) * margins]
        with np.errstate(invalid="ignore"):  # With no normal, all parts get the least share.
            shares = reaches / reaches.sum(axis=1, keepdims=True)
        roots = np.sqrt(np.fmax(shares, 1 / (16 * Q.shape[1])))
        widths = np.hypot(axes / roots[:, :1], margins / roots[:, 1:]) / self.share
        # A column of large terms would drown the others in its rounding.
        return self._factors(np.maximum(widths, moments * (DEFAULT_TOLERANCE / self.share)))

    def _factors(self, widths: Array) -> Array:
        """Turn widths into a metric, in which a constant column counts for nothing."""
        widths = np.maximum(widths, NARROWEST_WIDTH * self.ranges)
        return (self.ranges > 0) / power_of_two(widths)


def _planes(hull: Hull, solution: Solution, which: Array | slice) -> tuple[Array, Array]:
    """Give unit normals in the user's units and the gaps along them, or zeros for none."""
    assert solution.residuals is not None
    normals, _ = _normalised(solution.residuals[which])
    normals, stretch = _normalised(normals * hull.factors)
    return normals, solution.lower_bounds[which] / stretch


def _normalised(vectors: Array) -> tuple[Array, Array]:
    """Give unit vectors and the lengths divided by, which for a zero vector is infinite."""
    sizes = lengths(vectors)
    sizes[sizes == 0] = np.inf
    return vectors / sizes[:, None], sizes


def _rescaled(hull: Hull, factors: bytes) -> Hull:
    return hull.rescaled(np.frombuffer(factors).copy())
