"""The front door of the other solvers."""

from collections.abc import Callable, Generator, Iterator
from functools import partial

import numpy as np

from ..hull import Hull
from ..pricing import Pricer, choose_pricers
from ..rows import Rows
from ..solve import Job, Problem, Resources, Solution
from ..state import Block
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
    job = Job(hull, Q, problem, resources)
    method = _method(solver, hull, job.rows, len(Q), resources)
    accuracy = _accuracy(solver, hull, problem.tol, resources.max_steps or _MAX_STEPS)

    def work(queries: Array, groups: Array | int, _: slice) -> Generator[None, None, Block]:
        search = Search(hull.X, job.rows, queries, groups, accuracy)
        yield from method(search)
        upper, lower = search.states["upper"], search.states["lower"]
        np.minimum(lower, upper, out=lower)
        search.states["converged"] = upper - lower <= accuracy.accepted(upper)
        return search.block

    return job.run(work, 48 * Q.shape[1] + 2**14, _BLOCK)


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
