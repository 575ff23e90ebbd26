"""What a pricing back end must do.

A pass is given the dual iterates of a block and an empty *working set* for some of them. It
must put into each the rows of highest score, as surely as the pass's `Guarantee` demands.

A back end need not know how. It only has to bound violations from above, by any means, and to
hand the rows of ``hull.distinct`` with their bounds to `offer_bounds` (or, in a kernel, to
`consider`). Those leave groups out, score a row in float64 wherever the guarantee needs it, and
keep the bound on the largest violation from which `certificate` makes a lower bound.

- Working set k belongs to the dual iterate ``sets.headers["query"][k]`` of the block.
- Offer each row to a set once, in as many calls as you like. A row may be skipped if its bound
  is at most the set's ``cutoff``, which only rises.
- A bound must cover the violation of `duals`, the perturbation included, both exactly and as
  `scores` rounds it. A loose bound costs time, never truth. A false one falsifies the proof.
- Keep an index between calls with ``hull.cached``.

Weights that are not unique may differ between back ends, unless the problem is reproducible.
This is a whole back end::

    class Float64Products(Pricer):
        def price(self, duals, sets):
            terms, origins, directions = (part[sets.headers["query"]] for part in duals)
            indices = self.hull.distinct
            edges = (self.hull.table[indices] - origins[:, None]) * self.hull.scale
            along = edges * directions[:, None]
            bend = terms["curvature"][:, None, None] * edges**2 / 2
            rounding = 2 * float64_error(edges.shape[2]) * (np.abs(along) + bend)
            bounds = (along - bend + rounding).sum(axis=2)
            bounds += terms["anchor_perturbation"][:, None]
            offer_bounds(self.rows, duals, sets, np.tile(indices, (len(terms), 1)), bounds)

    solve(hull, Q, Problem(), Resources(make_pricer=Float64Products))
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from ..data.hull import Hull
from ..data.rows import Rows, tie_breaker
from ..runtime.jit import inlined, kernel, routine
from ..runtime.vectors import Array, Record, bring_forward
from .duals import Dual, Duals, dual_of, leaves_out
from .quantised import RoughRows
from .scores import break_tie, score_rows


class Guarantee(IntEnum):
    # Any rows will do, and the pass proves nothing.
    HEURISTIC = 0
    # `violation_bound` covers every row, perhaps loosely, and the set holds rows of high
    # bound. Only a pricer that has `rough_rows` is asked for this.
    BOUNDED = 1
    # Moreover the best row that may enter is in the set, and the bound is its violation.
    CERTIFIED = 2
    # Moreover the set holds exactly the best rows, with their float64 scores.
    RANKED = 3


class Workload(NamedTuple):
    """What a pricer will be asked for, so that it can tell which indexes would repay."""

    n_queries: int
    groups: Array  # (n,) of the rows, for queries that leave theirs out; else empty.
    allows_heuristics: bool
    device: Any = None
    n_threads: int = 1


HEADER = np.dtype(
    [
        ("query", np.intp),  # Its position in the block.
        ("start", np.intp),  # Where its rows begin. There is room for twice its size.
        ("size", np.intp),  # How many rows are wanted,
        ("count", np.intp),  # and how many are there.
        ("cutoff", np.float64),  # A row needs a higher score to join.
        ("best_score", np.float64),  # The highest float64 score so far, or 0.
        ("violation_bound", np.float64),  # No row so far has a larger violation.
    ],
    align=True,
)


class WorkingSets(NamedTuple):
    """The working sets of one pass, end to end."""

    guarantee: int
    groups: Array  # As in `Workload`.
    headers: Array  # (number of sets,) of HEADER
    rows: Array
    scores: Array  # Or bounds on them, where the guarantee allows.


class Pricer(ABC):
    """Passes over the distinct rows of a hull. Threads share one, unless `for_block` copies."""

    # The most heuristic passes that are worth making before the first certified one.
    n_heuristic_passes = 0
    # If there are any, heuristic passes solve on these, and not in float64.
    rough_rows: RoughRows | None = None

    def __init__(self, hull: Hull, workload: Workload) -> None:
        self.hull, self.workload = hull, workload

    @abstractmethod
    def price(self, duals: Duals, sets: WorkingSets) -> None:
        """Fill the working sets."""

    # Only a back end whose rows are in other processes overrides the rest.

    def for_block(self) -> Self:
        """Give the pricer for one block of queries."""
        return self

    @property
    def rows(self) -> Rows:
        """The rows to which working sets refer. It holds all that they have named so far."""
        return self.hull.rows

    def row_numbers(self, indices: Array) -> Array:
        """Turn indices into `rows` into the numbers of rows in the table."""
        return indices

    def indices(self, row_numbers: Array) -> Array:
        """Do the reverse, so that `rows` holds these too."""
        return row_numbers


def new_working_sets(
    queries: Array, sizes: Array, cutoffs: Array | float, guarantee: Guarantee, groups: Array
) -> WorkingSets:
    """Make empty working sets of these sizes for some queries of a block."""
    headers, stops = np.zeros(len(queries), HEADER), 2 * sizes.cumsum()
    headers["query"], headers["size"], headers["start"] = queries, sizes, stops - 2 * sizes
    headers["cutoff"] = cutoffs
    rows, scores = np.empty(stops[-1], np.intp), np.empty(stops[-1])
    return WorkingSets(int(guarantee), groups, headers, rows, scores)


@kernel
def offer_bounds(
    rows: Rows, duals: Duals, sets: WorkingSets, indices: Array, bounds: Array
) -> None:
    """Offer each working set some rows, with bounds on their violations; both (sets, k)."""
    for position in range(len(sets.headers)):
        header = sets.headers[position]
        dual = dual_of(duals, header.query)
        for k in range(indices.shape[1]):
            consider(rows, dual, sets, header, indices[position, k], bounds[position, k])
            trim_if_full(sets, header, header.size)


@inlined
def consider(
    rows: Rows, dual: Dual, sets: WorkingSets, header: Record, j: int, bound: float
) -> None:
    """Let row j join a working set that is not full, if its violation can be high enough."""
    bound = np.inf if np.isnan(bound) else bound
    if bound > header.cutoff and not leaves_out(dual.terms, sets.groups, j):
        place = header.start + header.count
        sets.rows[place], sets.scores[place] = j, bound
        if sets.guarantee == Guarantee.BOUNDED:
            sets.scores[place] = break_tie(dual.terms, bound, tie_breaker(rows, j))
        # A bound below the best score can neither hide a better row nor exceed the violation
        # bound, which is at least that score. So it may stand in for the score.
        may_be_best = sets.guarantee == Guarantee.CERTIFIED and bound > header.best_score
        if may_be_best or sets.guarantee == Guarantee.RANKED:
            row, score = sets.rows[place : place + 1], sets.scores[place : place + 1]
            ceiling = score_rows(rows, dual, row, score, True)
            header.violation_bound = max(header.violation_bound, ceiling)
            header.best_score = max(header.best_score, score[0])
        header.count += sets.scores[place] > header.cutoff


@inlined
def offer_score(sets: WorkingSets, header: Record, j: int, score: float) -> None:
    """Let a scored row join a working set. The caller answers for groups and the bound."""
    if score > header.cutoff:
        place = header.start + header.count
        sets.rows[place], sets.scores[place] = j, score
        header.count += 1
        header.best_score = max(header.best_score, score)
        trim_if_full(sets, header, header.size)


@inlined
def trim_if_full(sets: WorkingSets, header: Record, size: int) -> None:
    """Halve a set that has twice the ``size``. So selecting costs O(1) for each row."""
    if header.count >= 2 * size:
        trim(sets, header, size)


@routine
def trim(sets: WorkingSets, header: Record, size: int) -> None:
    """Keep no more than the best ``size`` rows of a set."""
    if header.count > size:
        members, scores = contents(sets, header)
        bring_forward(scores, members, size)
        header.count, header.cutoff = size, scores[size - 1]


@routine
def interim_size(header: Record, share_seen: float) -> int:
    """Give how many rows to keep for now, if the very best are not needed.

    Few of the best rows so far will stay so. Keeping a few more than their share of the
    working set spares most of the sorting.
    """
    return min(8 + int(header.size * share_seen), header.size)


def price_again(
    price: Callable[[Duals, WorkingSets], None],
    duals: Duals,
    sets: WorkingSets,
    empty_headers: Array,
    is_doubtful: Array,
) -> None:
    """Fill some working sets afresh, from the headers that they had before the pass."""
    if is_doubtful.any():
        again = sets._replace(headers=empty_headers[is_doubtful])
        price(duals, again)
        sets.headers[is_doubtful] = again.headers


@routine
def has_entrant(header: Record) -> bool:
    """Tell whether a pass found a row that may enter the support."""
    return header.best_score > 0


@kernel
def trim_all(sets: WorkingSets) -> None:
    for position in range(len(sets.headers)):
        trim(sets, sets.headers[position], sets.headers[position].size)


@inlined
def contents(sets: WorkingSets, header: Record) -> tuple[Array, Array]:
    """Give views of the rows in a set and of their scores."""
    stop = header.start + header.count
    return sets.rows[header.start : stop], sets.scores[header.start : stop]
