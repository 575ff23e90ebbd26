"""The solvers of the convex-hull paper, on the engine's pricing and under its certificate."""

import numpy as np

from ..certificate import Accuracy, Claims
from ..pricing.protocol import Pricer
from ..problem import Problem
from ..runtime.vectors import Array
from .gradient_projection import gradient_projection
from .greedy import GREEDY_TOLERANCE, greedy
from .qp import check_back_end, quadratic_programmes
from .search import Search

_MAX_STEPS = 20_000
# A residual that is recomputed from weights turns with their rounding, so it can be relied
# on to prove only about half as many digits as they have.
_PROVABLE = 1e-6
_MOST_SPREADS = 16  # A wider range is that of far rows, and loosens no accuracy.


def check_solver(solver: object) -> None:
    """Make sure that a solver exists, and is installed."""
    if not isinstance(solver, str):
        raise TypeError(f"solver must be a name, such as 'auto'; got {solver!r}.")
    if solver not in ("auto", "gradient_projection", "greedy"):
        check_back_end(solver)


def claims_of(
    pricer: Pricer, queries: Array, problem: Problem, max_steps: int | None
) -> Claims:
    """Run the problem's solver on one block of queries."""
    hull = pricer.hull
    widest = float((np.ptp(hull.table.box, axis=0) * hull.scale).max())  # At most the diameter.
    widest = min(widest, _MOST_SPREADS * hull.spread)
    wanted = Accuracy(max(float(problem.tol), 1e-12), 1e-14 * widest)
    if problem.solver == "greedy":
        tol = float(problem.tol) or GREEDY_TOLERANCE
        wanted = Accuracy(tol, tol * widest)
    accepted = Accuracy(
        max(wanted.relative, _PROVABLE), max(wanted.absolute, _PROVABLE * widest)
    )

    search = Search(pricer, queries, problem.groups, wanted, accepted, max_steps or _MAX_STEPS)
    if problem.solver == "greedy":
        greedy(search)
    elif problem.solver == "gradient_projection":
        gradient_projection(search)
    else:
        quadratic_programmes(problem.solver, search)
    is_unfinished = np.zeros(len(queries), bool)
    return Claims(search.points, search.lower_bounds, is_unfinished, accepted, search.max_steps)
