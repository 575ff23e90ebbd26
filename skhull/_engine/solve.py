"""Queries in, certified answers out: blocks of queries are solved in threads, and joined."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from threading import Lock

import numpy as np
from scipy import sparse

from . import reference, tuning
from .certificate import Accuracy, Claims, certify, certify_only_row
from .data.hull import Hull
from .gram.attempt import attempt, bytes_per_query
from .gram.matrix import Gram, gram_for
from .leaving_out import large_groups, solve_apart
from .loop import ColumnGeneration
from .pricing.choose import choose_pricer
from .pricing.protocol import Pricer, Workload
from .problem import Collector, Problem, Resources, Solution
from .runtime.batching import blocks
from .runtime.interrupts import MayTakeLong
from .runtime.threads import count_threads, map_in_threads, single_threaded_blas
from .runtime.vectors import Array
from .shards.pricer import ShardPricer
from .shards.table import ShardedTable
from .sparse.solve import solve_sparse
from .sparse.table import Matrix, SparseTable
from .wide_columns import is_open, settle


def solve(hull: Hull, Q: Matrix, problem: Problem, resources: Resources) -> Solution:
    """Solve a problem for each row of ``Q`` (m, d), which may be sparse, of any real dtype."""
    (m, d), n = Q.shape, len(hull.distinct)
    if not m:
        nothing = np.empty(0, np.intp)
        return Solution.at_rows(
            nothing, hull.table.shape, with_residuals=problem.with_residuals
        )
    hull.check_resolution()
    if problem.groups and hull.is_emptied(problem.groups).any():
        raise ValueError("Leaving out a row or its group leaves no rows to project on.")
    if isinstance(hull.table, SparseTable) or sparse.issparse(Q):
        return solve_sparse(hull, Q, problem, resources, solve)
    if not np.ptp(hull.table.box, axis=0).any():
        resources.progress(m)
        return certify_only_row(hull, Q[:], problem)
    if (problem.n_neighbors or n) < n:  # The nearest rows must be exactly that.
        problem = replace(problem, reproducible=True)

    is_sharded = isinstance(hull.table, ShardedTable)
    if problem.groups and not is_sharded and len(large := large_groups(hull, problem.groups)):
        return solve_apart(partial(solve, resources=resources), hull, Q, problem, large)
    is_brief = m * (n + 4096) * d <= tuning.BRIEF_WORK
    n_threads = 1 if is_brief else count_threads(resources.n_jobs)
    make_pricer = partial(_pricer, hull, m, problem, resources, n_threads)
    if is_sharded:  # While one block is solved here, the workers price another.
        n_threads = max(n_threads, 2)
    if (gram := gram_for(hull, Q, problem, resources)) is not None:
        job = _GramJob(hull, gram, cache(make_pricer), resources, n_threads)
        # Leave as much again for the queries that are handed on.
        parts = blocks(m, 2 * bytes_per_query(n, d), n_threads, tuning.GRAM_BLOCK)
        return _solve_in_threads(job, hull, Q, problem, parts, n_threads)

    plain, parts = _Job(make_pricer(), resources), _blocks(hull, m, problem, n_threads)
    is_lone = m == 1 and n * d <= tuning.UNWATCHED_WORK
    if (is_brief or is_lone) and problem.solver == "auto" and not is_sharded:
        with suppress(MayTakeLong), single_threaded_blas():  # Starting a thread would not pay.
            solution = Solution.joined(
                [plain.solve(Q[p], problem.of_queries(p)) for p in parts]
            )
            resources.progress(m)
            return solution
    return _solve_in_threads(plain, hull, Q, problem, parts, n_threads)


def _solve_in_threads(
    job: "_Job | _GramJob",
    hull: Hull,
    Q: Array,
    problem: Problem,
    parts: list[slice],
    n_threads: int,
) -> Solution:
    collector = Collector(Q.shape[0], len(hull.table))

    def solve_block(part: slice) -> None:
        collector.add(part, job.solve(Q[part], problem.of_queries(part)))

    def report(part: slice) -> None:
        job.resources.progress(part.stop - part.start)

    map_in_threads(solve_block, parts, n_threads, report)
    return collector.solution()


def _blocks(hull: Hull, n_queries: int, problem: Problem, n_threads: int) -> list[slice]:
    (n, d), table = hull.table.shape, hull.table
    # Six vectors of float64, and two working sets with room for twice their size.
    bytes_each = 48 * d + 64 * max(problem.n_neighbors or 0, tuning.USUAL_WORKING_SET)
    largest = next(size for width, size in tuning.LARGEST_BLOCKS if d < width)
    if isinstance(table, ShardedTable):  # A block fetches no row twice.
        n_fetched = min(tuning.FETCHED_ROWS, 1 + n * n_threads // min(n_queries, largest))
        bytes_each += n_fetched * d * table.dtype.itemsize
    return blocks(n_queries, bytes_each, n_threads, largest)


def _pricer(
    hull: Hull, n_queries: int, problem: Problem, resources: Resources, n_threads: int
) -> Pricer:
    groups = np.empty(0, np.intp)
    if problem.groups:
        groups = hull.priced_groups(problem.groups.of_rows)
    allows_heuristics = problem.solver == "auto" and not problem.reproducible
    workload = Workload(n_queries, groups, allows_heuristics, resources.device, n_threads)
    default = ShardPricer if isinstance(hull.table, ShardedTable) else choose_pricer
    return (resources.make_pricer or default)(hull, workload)


@dataclass(frozen=True)
class _Job:
    """Solves blocks of queries by column generation."""

    pricer: Pricer
    resources: Resources

    def solve(self, Q: Array, problem: Problem) -> Solution:
        pricer = self.pricer.for_block()
        queries = pricer.hull.as_queries(Q)
        if problem.solver != "auto":
            claims = reference.claims_of(pricer, queries, problem, self.resources.max_steps)
            return certify(pricer, problem, claims)

        if problem.most_local and self._expects_alternatives(pricer, queries, problem):
            problem = replace(problem, reproducible=True)
        solution, owes_locality = self._generate_columns(pricer, queries, problem)
        if problem.reproducible or not owes_locality.any():
            return solution
        # Unique weights are the same on any path. The others need the reproducible one.
        again = np.flatnonzero(owes_locality)
        problem = replace(problem.of_queries(again), reproducible=True)
        second, _ = self._generate_columns(pricer, queries[again], problem)
        return solution.amended(again, second)

    def _expects_alternatives(self, pricer: Pricer, queries: Array, problem: Problem) -> bool:
        """Tell whether so many weights may not be unique that a quick solve would be wasted."""
        m, d = queries.shape
        if d > tuning.MOST_PROBED_COLUMNS:
            return False
        is_quicker = pricer.n_heuristic_passes or pricer.rough_rows is not None
        if d <= tuning.MOST_REPRODUCIBLE_COLUMNS or not is_quicker or problem.reproducible:
            return True
        probes = slice(0, m, tuning.QUERIES_PER_PROBE)
        if m < 2 * tuning.QUERIES_PER_PROBE:
            return False
        _, owes = self._generate_columns(
            pricer, queries[probes].copy(), problem.of_queries(probes)
        )
        return bool(owes.mean() > 1 / 2)

    def _generate_columns(
        self, pricer: Pricer, queries: Array, problem: Problem
    ) -> tuple[Solution, Array]:
        """Give the solution, and which queries may have more local weights."""
        claims = self._claims(pricer, queries, problem)
        solution, owes_locality = certify(pricer, problem, claims), claims.is_unfinished
        # A query that owes locality gets a reproducible solve, and is settled after that.
        is_due = is_open(solution) & (problem.reproducible | ~owes_locality)
        if self.resources.max_steps:
            is_due &= ~solution.out_of_steps
        if len(which := np.flatnonzero(is_due)) and not problem.locality:
            settled = settle(pricer, problem, claims, solution, which, self._solve_on)
            solution = solution.amended(which, settled)
        return solution, owes_locality

    def _solve_on(self, hull: Hull, queries: Array, problem: Problem) -> tuple[Solution, Array]:
        """Do the same on another hull of the same table, but settle nothing."""
        pricer = _pricer(hull, len(queries), problem, self.resources, 1).for_block()
        claims = self._claims(pricer, queries, problem)
        return certify(pricer, problem, claims), claims.is_unfinished

    def _claims(self, pricer: Pricer, queries: Array, problem: Problem) -> Claims:
        n, d = len(pricer.hull.distinct), queries.shape[1]
        default_steps = 2000 + 500 * min(n, d + 1) + 20 * n
        max_steps = self.resources.max_steps or default_steps
        progress, points, _ = ColumnGeneration(pricer, queries, problem, max_steps).run()
        owes_locality, accuracy = progress["owes_locality"], Accuracy(float(problem.tol))
        return Claims(points, progress["lower_bound"], owes_locality, accuracy, max_steps)


@dataclass(frozen=True)
class _GramJob:
    """Tries blocks on a stored Gram matrix, and hands what that does not prove to a `_Job`."""

    hull: Hull
    gram: Gram
    get_pricer: Callable[[], Pricer]  # Often none is needed.
    resources: Resources
    n_threads: int
    lock: Lock = field(default_factory=Lock)

    def solve(self, Q: Array, problem: Problem) -> Solution:
        solution, unproved = attempt(self.hull, self.gram, Q, problem)
        if not len(unproved):
            return solution
        with self.lock:
            job = _Job(self.get_pricer(), self.resources)
        solutions = [
            job.solve(Q[unproved[part]], problem.of_queries(unproved[part]))
            for part in _blocks(self.hull, len(unproved), problem, self.n_threads)
        ]
        return solution.amended(unproved, Solution.joined(solutions))
