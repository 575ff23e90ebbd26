"""The dual iterate of each query: the question that a pricing pass puts to the rows.

It has an origin, a direction v and a curvature κ. A row's edge from the origin is
``e = (row - origin) * hull.scale``, and its *violation*, or negative reduced cost, is

    v · e - κ |e|² / 2 + ε (h(anchor) - h(row)).

- With κ = 0 it is a hyperplane through the origin, and a violating row lies beyond it.
- With κ > 0 it is a sphere through the origin, and a violating row lies within it.
- A *neighbour search* has the query as origin, v = 0 and κ = 1. Then the rows of largest
  violation are the nearest ones. Any other origin is a row, the *anchor*.

The last term is the symbolic perturbation of `delaunay`, and is otherwise 0. The active-set
methods write dual iterates, and pricers only read them.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import inlined, routine
from ..runtime.vectors import Array, Record, copy, norm

TERMS = np.dtype(
    [
        ("length", np.float64),  # |v|
        ("curvature", np.float64),  # κ
        ("perturbation", np.float64),  # ε
        ("anchor_perturbation", np.float64),  # ε h(anchor)
        # A violation counts if it exceeds the first times |e| (|v| + κ |e|), plus the second.
        ("relative_tolerance", np.float64),
        ("absolute_tolerance", np.float64),
        ("tie_break", np.float64),  # A score is lowered by this share, times h(row).
        ("initial_cutoff", np.float64),  # At most 0. Rows that score less are not wanted.
        ("group", np.intp),
        ("leaves_group_out", np.bool_),
        ("is_neighbour_search", np.bool_),
    ],
    align=True,
)


class Duals(NamedTuple):
    """The dual iterates of m queries."""

    terms: Array  # (m,) of TERMS
    origins: Array  # (m, d), in the user's units
    directions: Array  # (m, d), v


class Dual(NamedTuple):
    """A view of one of them."""

    terms: Record
    origin: Array
    direction: Array


def neighbour_searches(queries: Array, groups: Array | None, tie_break: float) -> Duals:
    """Give the dual iterates with which queries begin."""
    terms = np.zeros(len(queries), TERMS)
    terms["is_neighbour_search"], terms["curvature"] = True, 1
    terms["tie_break"], terms["initial_cutoff"] = tie_break, -np.inf
    if groups is not None:
        terms["leaves_group_out"], terms["group"] = True, groups
    return Duals(terms, queries.copy(), np.zeros(queries.shape))


@inlined
def dual_of(duals: Duals, i: int) -> Dual:
    return Dual(duals.terms[i], duals.origins[i], duals.directions[i])


@routine
def set_dual(dual: Dual, origin: Array, direction: Array, curvature: float) -> None:
    terms = dual.terms
    terms.length, terms.curvature, terms.is_neighbour_search = norm(direction), curvature, False
    copy(dual.origin, origin)
    copy(dual.direction, direction)


@routine
def leaves_out(terms: Record, groups: Array, j: int) -> bool:
    return terms.leaves_group_out and groups[j] == terms.group


@routine
def set_initial_cutoff(terms: Record, scores: Array, support_size: int, margin: float) -> None:
    """Spare the next pass the rows that are more than a margin below these scores' mean."""
    terms.initial_cutoff = -np.inf
    if len(scores) >= 3 * support_size:  # Else too few of the rows are off the face to tell.
        total = 0.0
        for score in scores:
            total += min(score, 0.0)
        terms.initial_cutoff = total / len(scores) - margin
