"""Why a query is unusual. Each function gives one array for each query."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._engine import Hull, Problem, Resources, solve
from .._typing import Array
from ._results import nearest_points

_SUSPECTS = 4
_REPAIRS = 2
BLAME_SOLVES = 1 + _SUSPECTS * _REPAIRS


def blamed_columns(
    hull: Hull, Q: Array, which: Array, problem: Problem, resources: Resources
) -> list[Array]:
    """For the queries ``which``, find the columns whose repair lowers the score most.

    The largest residual alone often accuses the wrong column: a value that is far out
    draws the nearest point to extreme rows, which differ in other columns too. So the
    largest few are only suspects, and each is put to the test. Those that explain at least
    half as much of the squared score as the best are blamed.
    """
    blame = [np.empty(0, np.intp)] * len(Q)
    if not len(which):
        return blame
    Q = Q[which]
    solution = solve(hull, Q, problem, resources)
    misfits = np.abs(Q - nearest_points(solution, hull, Q))
    suspects = np.argsort(-misfits, axis=1, kind="stable")[:, :_SUSPECTS]
    repaired = np.column_stack([_repair(hull, Q, j, problem, resources) for j in suspects.T])
    resources.progress(len(Q) * _REPAIRS * (_SUSPECTS - suspects.shape[1]))
    for i in np.flatnonzero(solution.distances):
        explained = 1 - (repaired[i] / solution.distances[i]) ** 2
        # Rounded, so that columns which each explain it all keep the order of their misfits.
        order = np.argsort(-explained.round(9), kind="stable")
        n_blamed = max(1, np.sum(explained > explained.max() / 2))
        blame[which[i]] = suspects[i, order[:n_blamed]]
    return blame


def _repair(
    hull: Hull, Q: Array, columns: Array, problem: Problem, resources: Resources
) -> Array:
    """Give each query's score once its value in one column is replaced by a fitting one.

    That is nearly the score without the column, but needs no hull of the other columns.
    """
    Q, cells = Q.astype(np.float64), (np.arange(len(Q)), columns)
    Q[cells] = hull.table.columns.medians[columns]
    solution = solve(hull, Q, problem, resources)
    for _ in range(_REPAIRS - 1):
        Q[cells] = nearest_points(solution, hull, Q)[cells]
        solution = solve(hull, Q, problem, resources)
    return solution.distances


def supports(weights: sparse.csr_array) -> tuple[list[Array], list[Array]]:
    """Give the rows that have weight, heaviest first, and their weights."""
    order = np.lexsort((-weights.data, weights.tocoo().row))
    cuts = weights.indptr[1:-1]
    return np.split(weights.indices[order], cuts), np.split(weights.data[order], cuts)


def labelled(positions: Sequence[Array], labels: Array) -> list[list[Any]]:
    """Replace positions by labels, of the types that a pandas index would give."""
    import pandas as pd

    flat = iter(pd.Index(labels[np.concatenate(positions)], tupleize_cols=False))
    return [[next(flat) for _ in some] for some in positions]
