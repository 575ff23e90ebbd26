"""Any back end of qpsolvers, on a working set: the support and the most violating rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..runtime.vectors import Array
from .search import Search

# Some back ends need a definite matrix. The ridge penalises the change of the weights, not
# the weights, so it does not move the point at which the rounds come to rest.
_RIDGE = 1e-9
# Interior-point methods leave no weight at 0. Relative to the step, this counts as 0.
_NEGLIGIBLE = 1e-7
_SECONDS = 60.0


def check_back_end(name: str) -> None:
    """Make sure that qpsolvers has a back end."""
    choices = "solver must be 'auto', 'gradient_projection', 'greedy' or a qpsolvers back end"
    try:
        from qpsolvers import available_solvers
    except ImportError as error:
        raise ImportError(
            f"{choices}; got {name!r}. For the back ends, install skhull's 'qp' extra."
        ) from error
    if name not in available_solvers:
        raise ValueError(f"{choices} that is installed, {available_solvers}; got {name!r}.")


def quadratic_programmes(back_end: str, search: Search) -> None:
    """Solve one programme for each query after each pass."""
    search.descend(search.pricer, partial(_programme, back_end))


def _programme(back_end: str, edges: Array, residual: Array, weights: Array) -> Iterator[Array]:
    """Solve for the change of the weights, and yield nothing if the back end fails.

    Its tolerances are absolute, so the variables are scaled to make the edges and the
    step about 1 long. Each round then refines what the last one left.
    """
    import qpsolvers

    lengths = np.linalg.norm(edges, axis=1)
    lengths = np.maximum(lengths, typical := np.median(lengths))
    step = min(np.linalg.norm(residual), typical)
    directions = edges / lengths[:, None]
    matrix = np.asarray if back_end in qpsolvers.dense_solvers else sparse.csc_matrix
    # Bounds that are out of reach would only spoil the scaling.
    floors = np.minimum(weights * lengths / step, 1 / _NEGLIGIBLE**0.5)
    try:
        change = qpsolvers.solve_qp(
            P=matrix(directions @ directions.T + _RIDGE * np.eye(len(edges))),
            q=directions @ residual / -step,
            A=matrix(typical / lengths[None]),
            b=np.zeros(1),
            lb=-floors,
            solver=back_end,
            **_limits(back_end, len(edges)),
        )
    except qpsolvers.QPError:
        return
    if change is not None and np.isfinite(change).all():
        moves = weights * lengths / step + change
        yield np.where(moves > _NEGLIGIBLE, moves * step / lengths, 0)


def _limits(back_end: str, n_variables: int) -> dict[str, Any]:
    """Give the options that stop a back end which has no limit of its own."""
    # HiGHS cycles on nearly coplanar rows. A count stops it soon, and at the same point always.
    highs = {"qp_iteration_limit": 1000 + 10 * n_variables, "time_limit": _SECONDS}
    timed = {"TimeLimit": _SECONDS}
    return {"highs": highs, "copt": timed, "gurobi": timed}.get(back_end, {})
