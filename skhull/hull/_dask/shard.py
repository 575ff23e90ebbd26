"""What a worker does with its share of the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from ..._engine import Hull, Problem, Resources, solve
from ..._engine.alternatives.search import best_of_pools, price_residuals
from ..._engine.pricing import choose_pricers
from ..._engine.rows import NO_GROUP, SHARED, as_rows
from ..._engine.state import new_block, with_pools
from ..._engine.threads import run
from ..._engine.vectors import EPS
from ..._engine.wolfe import SLACK
from ..._typing import Array


@dataclass(frozen=True)
class Points:
    """The best points so far for m queries, and the g rows that make them."""

    rows: Array  # (g, d)
    hashes: Array  # (g,)
    weights: sparse.csr_array  # (m, g)
    residuals: Array  # (m, d), in the hull's unit


@dataclass(frozen=True)
class Request:
    """What every shard is asked in one round."""

    queries: Array
    points: Points | None  # None in the first round.
    goals: Array  # (m,) A gap wider than this settles a query, violated or not.
    known: Array  # The numbers of the rows that need not be sent again.
    problem: Problem
    resources: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    gaps: Array  # (m,) Between each query and the shard, along its residual.
    has_news: Array  # (m,) Whether any of the rows is for this query.
    numbers: Array  # The rows' numbers in the whole training set,
    rows: Array  # and their values.


class Shard:
    """Some consecutive training rows, from number ``first`` on."""

    def __init__(self, X: Array, first: int, columns: dict[str, Any]) -> None:
        self.first, self.columns, self.hull = first, columns, Hull(X, **columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.hull.X, self.first, self.columns)

    def __sizeof__(self) -> int:
        return self.hull.X.nbytes  # So that Dask moves the work here, not the rows away.

    def take(self, numbers: Array) -> Array:
        """Give those of some rows that are here."""
        local = numbers - self.first
        return self.hull.X[local[(local >= 0) & (local < len(self.hull.X))]]

    def visit(self, request: Request) -> Reply:
        """Price each residual, and solve the queries for which a row here could do better."""
        m, points = len(request.queries), request.points
        gaps, violators, resources = np.zeros(m), np.full(m, -1), Resources(**request.resources)
        is_open = request.goals >= 0
        if points is not None:
            pricing = self._price(request.queries, points, resources.device, gaps, violators)
            run([pricing], 1, lambda number: None)
            is_outside = points.residuals.any(axis=1)
            is_open &= ~is_outside | ((violators >= 0) & (gaps <= request.goals))
        queries = np.flatnonzero(is_open)
        weights = self._solve(request, queries, resources).tocoo()

        # The solve's residual is rounded otherwise, and may miss a slight violator of this one.
        askers = np.concatenate([queries[weights.row], queries])
        local = np.concatenate([weights.col, violators[queries]])
        is_news = (local >= 0) & (local < len(self.hull.X))
        is_news &= ~np.isin(local + self.first, request.known)
        news = np.unique(local[is_news])
        has_news = np.isin(np.arange(m), askers[is_news])
        return Reply(gaps, has_news, news + self.first, self.hull.X[news])

    def _price(
        self, queries: Array, points: Points, device: Any, gaps: Array, violators: Array
    ) -> Iterator[None]:
        """Write the gap along each residual, and the row that violates it most, if any."""
        lengths = np.linalg.norm(points.residuals, axis=1)
        if not len(active := np.flatnonzero(lengths)):
            return
        block = with_pools(new_block(np.array(queries, np.float64, order="C"), 0), 1)
        block.origins[:] = points.rows[points.weights.argmax(axis=1)]
        block.residuals[:], states = points.residuals, block.states
        states["group"], states["opening"], states["noise"] = NO_GROUP, 0, 4 * EPS
        states["slack"] = SLACK * np.minimum(lengths, 1) * lengths
        pricer = choose_pricers(self.hull, self.hull.rows, len(active), True, device).exact
        gaps[active] = yield from price_residuals(pricer, self.hull.rows, block, active)
        is_filled = np.arange(block.pools.shape[1]) < states["count"][:, None]
        violated = np.flatnonzero((is_filled & (block.violations > 0)).any(axis=1))
        violators[violated] = best_of_pools(block, violated)

    def _solve(self, request: Request, which: Array, resources: Resources) -> sparse.csr_array:
        """Give weights on the rows here, followed by the guests."""
        if not len(which):
            return sparse.csr_array((0, len(self.hull.X)))
        hull, start = self.hull, None
        if request.points is not None:
            hull = cast(Hull, _WithGuests(hull, request.points))
            weights = request.points.weights[which]
            start = sparse.csr_array(
                (weights.data, weights.indices + np.intp(len(self.hull.X)), weights.indptr)
            )
        # The proof comes from pricing the merged residual, so none is needed here.
        problem = replace(request.problem, start=start, sketchy=True)
        return solve(hull, request.queries[which], problem, resources).weights


class _WithGuests:
    """A hull with further rows, which a solve can start from but never prices.

    All that pricing needs is the host's, so its sketch and tree are built only once.
    """

    def __init__(self, host: Hull, guests: Points) -> None:
        self._host, self.X = host, np.concatenate([host.X, guests.rows])
        hashes = np.concatenate([host.rows.hashes, guests.hashes])
        self.rows = as_rows(self.X, host.rows.scale, hashes, np.full(len(self.X), SHARED))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)
