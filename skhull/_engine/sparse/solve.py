"""`solve`, where the rows or the queries are sparse."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .. import tuning
from ..data.hull import Hull
from ..problem import Problem, Resources, Solution, weight_matrix
from ..runtime.batching import blocks, memory_budget
from ..runtime.threads import count_threads, map_in_threads
from ..runtime.vectors import Array
from ..tolerances import FARTHEST_QUERY
from .edges import Frame, Target
from .search import Answer, DenseSolve, Search, Workshop
from .table import Matrix, SparseTable, as_dense, as_sparse, check_dense_copy, dense_table


def solve_sparse(
    hull: Hull, Q: Matrix, problem: Problem, resources: Resources, dense_solve: DenseSolve
) -> Solution:
    """Solve for at least one query. Residuals are sparse if both rows and queries are."""
    table, keeps_sparse = hull.table, hull.table.has_sparse_results and sparse.issparse(Q)
    if isinstance(table, SparseTable) and problem.solver == "auto":
        n_threads = count_threads(resources.n_jobs)
        job = _Job(hull, Q, problem, resources, memory_budget(), dense_solve)
        hull.cached(Frame)
        parts = blocks(Q.shape[0], 8 * Q.shape[1], n_threads, tuning.LARGEST_SPARSE_BLOCK)
        solved = map_in_threads(
            job.solve_block, parts, n_threads, lambda x: resources.progress(x.stop - x.start)
        )
        solutions = [_stored(each, is_sparse=keeps_sparse) for each in solved]
    else:
        hull = hull.cached(_made_dense) if isinstance(table, SparseTable) else hull
        solutions = [
            _stored(
                dense_solve(hull, as_dense(Q[part]), problem.of_queries(part), resources),
                is_sparse=keeps_sparse,
            )
            for part in blocks(Q.shape[0], 32 * Q.shape[1])
        ]
    return Solution.joined(solutions)


def _stored(solution: Solution, *, is_sparse: bool) -> Solution:
    if solution.residuals is None:
        return solution
    convert = as_sparse if is_sparse else as_dense
    return replace(solution, residuals=convert(solution.residuals))


def _made_dense(hull: Hull) -> Hull:
    """Give the hull on a dense copy, which the reference solvers need."""
    assert isinstance(hull.table, SparseTable)
    check_dense_copy(hull.table.X, "X")
    return Hull(dense_table(hull.table.X), hull.members, hull.factors)


@dataclass
class _Job:
    hull: Hull
    Q: Matrix
    problem: Problem
    resources: Resources
    memory: int
    dense_solve: DenseSolve

    def solve_block(self, part: slice) -> Solution:
        Q, problem = as_sparse(self.Q[part]), self.problem.of_queries(part)
        shop = Workshop(self.hull, self.dense_solve, self.resources, self.memory)
        frame, answers = shop.frame, []
        starts, columns, values, _ = frame.edges_to(Q)
        if not np.abs(values).max(initial=0) < FARTHEST_QUERY:
            self.hull.as_queries(Q.toarray())  # It refuses them.
        rows = np.arange(len(frame.rows))
        if problem.groups:
            groups = self.hull.priced_groups(problem.groups.of_rows)[frame.rows]
        for i in range(Q.shape[0]):
            if problem.groups:
                rows = np.flatnonzero(groups != problem.groups.of_queries[i])
            entries = slice(starts[i], starts[i + 1])
            target = Target(columns[entries], values[entries])
            search = Search(shop, problem.of_queries(slice(i, i + 1)), target, rows)
            answer = search.run(Q, i)
            answers.append(replace(answer, support=frame.rows[search.rows[answer.support]]))
        return _solution(self.hull, problem, answers)


def _solution(hull: Hull, problem: Problem, answers: list[Answer]) -> Solution:
    def each(name: str) -> Array:
        return np.array([getattr(answer, name) for answer in answers])

    def matrix(indices: list[Array], values: list[Array], width: int) -> sparse.csr_array:
        sizes = np.array(list(map(len, indices)))
        return weight_matrix(sizes, np.concatenate(indices), np.concatenate(values), width)

    (n, d), residuals = hull.table.shape, None
    if problem.with_residuals:
        residuals = matrix([x.columns for x in answers], [x.residual for x in answers], d)
        residuals.data *= hull.unit
        residuals.eliminate_zeros()
    distances = each("distance") * hull.unit
    lower_bounds = np.minimum(each("lower_bound") * hull.unit, distances)
    above = lower_bounds > (np.inf if problem.thresholds is None else problem.thresholds)
    return Solution(
        distances=distances,
        lower_bounds=lower_bounds,
        converged=each("converged") | above,
        above_threshold=above,
        out_of_steps=each("out_of_steps"),
        weights=matrix([x.support for x in answers], [x.weights for x in answers], n),
        radii=each("radius") * hull.unit,
        residuals=residuals,
    )
