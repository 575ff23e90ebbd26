"""The front door of the other solvers."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..hull import Hull
from ..pricing import Pricer, choose_pricers
from ..rows import NO_GROUP, Rows
from ..solve import Problem, Resources, Solution, _as_queries, split, weight_matrix
from ..threads import count_threads, run
from ..vectors import Array
from .gradient_projection import gradient_projection, pieces
from .greedy import GREEDY_TOLERANCE, greedy
from .qp import check_back_end, quadratic_programmes
from .search import Accuracy, Search

_BLOCK = 256
_MAX_STEPS = 20_000


def check_solver(solver: object) -> None:
    """Make sure that a solver exists, and is installed."""
    if not isinstance(solver, str):
        raise TypeError(f"solver must be a name, such as 'auto'; got {solver!r}.")
    if solver not in ("auto", "gradient_projection", "greedy"):
        check_back_end(solver)


def solve_with(
    solver: str, hull: Hull, Q: Array, problem: Problem, resources: Resources
) -> Solution:
    """As `solve`, but heeding only ``tol``, ``groups`` and ``with_residuals``."""
    (n, d), m = hull.X.shape, len(Q)
    rows, stand_ins = hull.grouped(problem.groups[0]) if problem.groups else (hull.rows, None)
    groups = problem.groups[1] if problem.groups else np.full(m, NO_GROUP)
    if len(labels := np.unique(rows.groups[hull.distinct])) == 1 and labels[0] in groups:
        raise ValueError("Leaving out a row or its group leaves no rows to project on.")
    method = _method(solver, hull, rows, m, resources)
    accuracy = _accuracy(solver, hull, problem.tol, resources.max_steps or _MAX_STEPS)
    n_threads = count_threads(resources.n_jobs)
    parts = split(m, n_threads, 48 * d + 2**14, _BLOCK)

    upper, lower, sizes = np.empty(m), np.empty(m), np.empty(m, np.intp)
    supports = [(np.empty(0, np.intp), np.empty(0))] * (len(parts) + 1)
    residuals = np.empty((m, d)) if problem.with_residuals else None

    def task(number: int, part: slice) -> Iterator[None]:
        search = Search(hull.X, rows, _as_queries(hull, Q[part]), groups[part], accuracy)
        yield from method(search)
        upper[part], sizes[part] = search.states["upper"], search.states["size"]
        lower[part] = np.minimum(search.states["lower"], upper[part])
        supports[number] = search.weights()
        if residuals is not None:
            residuals[part] = search.block.residuals * hull.unit

    tasks = [task(number, part) for number, part in enumerate(parts)]
    run(tasks, n_threads, lambda k: resources.progress(parts[k].stop - parts[k].start))

    indices, data = map(np.concatenate, zip(*supports, strict=True))
    if problem.groups and stand_ins is not None:
        is_own = problem.groups[0][indices] == np.repeat(groups, sizes)
        indices = np.where(is_own, stand_ins[indices], indices)
    return Solution(
        distances=upper * hull.unit,
        lower_bounds=lower * hull.unit,
        converged=upper - lower <= accuracy.accepted(upper),
        separated=np.zeros(m, bool),
        weights=weight_matrix(sizes, indices, data, n),
        radii=np.zeros(m),
        residuals=residuals,
    )


def _method(
    solver: str, hull: Hull, rows: Rows, n_queries: int, resources: Resources
) -> Callable[[Search], Iterator[None]]:
    def pricer(part: Hull) -> Pricer:
        device = resources.device if part is hull else None  # One upload is enough.
        return choose_pricers(part, rows, n_queries, True, device).exact

    if solver == "greedy":
        return partial(greedy, pricer(hull))
    if solver == "gradient_projection":
        return partial(gradient_projection, [pricer(part) for part in pieces(hull)])
    return partial(quadratic_programmes, solver, pricer(hull))


def _accuracy(solver: str, hull: Hull, tol: float, max_steps: int) -> Accuracy:
    spread = float(hull.ranges.max() / hull.unit)  # At most the diameter.
    if solver == "greedy":
        tol = tol or GREEDY_TOLERANCE
        return Accuracy(tol, tol * spread, spread, max_steps)
    return Accuracy(max(tol, 1e-12), 1e-14, spread, max_steps)
