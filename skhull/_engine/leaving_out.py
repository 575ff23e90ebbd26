"""Leaving out a large group by solving on the hull of the other rows.

Usually one index serves all queries, and a pass skips the rows of each query's own group. But
those are often the very rows that it would want most, so no index rules them out, and each is
looked at in every pass. For a large group, a new index on the other rows costs less.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .data.hull import Hull
from .data.table import Table
from .problem import Groups, Problem, Solution, weight_matrix
from .runtime.batching import blocks, memory_budget
from .runtime.vectors import Array
from .tuning import SKIPS_PER_INDEXED_ROW

Solve = Callable[[Hull, Array, Problem], Solution]


def large_groups(hull: Hull, groups: Groups) -> Array:
    """Give the groups whose queries would skip more rows than a new index is worth."""
    n, d = len(hull.distinct), len(hull.scale)
    n_queries = np.bincount(groups.of_queries)
    sizes = np.bincount(groups.of_rows[hull.distinct], minlength=len(n_queries))
    sizes = sizes[: len(n_queries)]
    return np.flatnonzero(n_queries * sizes > (n - sizes) * (SKIPS_PER_INDEXED_ROW + d))


def solve_apart(solve: Solve, hull: Hull, Q: Array, problem: Problem, large: Array) -> Solution:
    """Solve the queries of each ``large`` group on a hull of their own, and the rest as one."""
    assert problem.groups
    of_rows, of_queries = problem.groups
    order = [np.flatnonzero(~np.isin(of_queries, large))]
    solutions = list(_in_blocks(solve, hull, Q, problem, order[0]))

    # Only distinct rows are taken, so that the same copy of each gets the weight.
    of_distinct = hull.priced_groups(of_rows)[hull.distinct]
    plain = replace(problem, groups=None, starts=None)
    for group in large:
        order.append(np.flatnonzero(of_queries == group))
        others, numbers = _hull_of(hull, hull.distinct[of_distinct != group])
        for solution in _in_blocks(solve, others, Q, plain, order[-1]):
            found, n = solution.weights, len(hull.table)
            weights = weight_matrix(
                np.diff(found.indptr), numbers[found.indices], found.data, n
            )
            solutions.append(replace(solution, weights=weights))
    return Solution.joined(solutions).of_queries(np.argsort(np.concatenate(order)))


def _in_blocks(
    solve: Solve, hull: Hull, Q: Array, problem: Problem, queries: Array
) -> Iterator[Solution]:
    """Solve for some queries, copying no more at once than fit in memory."""
    for part in blocks(len(queries), Q.shape[1] * Q.dtype.itemsize):
        yield solve(hull, Q[queries[part]], problem.of_queries(queries[part]))


def _hull_of(hull: Hull, rows: Array) -> tuple[Hull, Array]:
    """Give the hull of some rows, and the number in ``hull`` of each row of its table.

    A copy has its own centre, so a far group costs its bytes and float32 no precision.
    """
    if len(rows) * len(hull.scale) * hull.table.dtype.itemsize > memory_budget():
        return hull.part(rows), np.arange(len(hull.table))
    table = Table(hull.table[rows])
    table.hashes = hull.table.hashes[rows]
    return Hull(table, factors=hull.factors), rows
