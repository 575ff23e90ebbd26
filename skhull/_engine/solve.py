"""The engine's front door: queries in, certified answers out."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config

from .driver import Driver
from .hull import Hull
from .pricing import choose_pricers
from .rows import NO_GROUP
from .state import STATE, Block, Goal, used_places
from .threads import count_threads, run
from .vectors import Array

# Beyond this many spreads of the rows, squared distances could overflow.
_FARTHEST = 1e100
_SEEDS = 128
_CANDIDATES = 16
_LONG_ROW = 16  # On shorter ones, a Gram matrix saves nothing.

# Solves a block, given its queries, their groups and where they are among all queries.
Work = Callable[[Array, Array | int, slice], Generator[None, None, Block]]


@dataclass(frozen=True)
class Problem:
    """What to find for each query; by default its nearest point, to working precision."""

    # Stop when the bounds are this close, relative to the distance.
    tol: float = 0.0
    # Minimise (1 - λ) |Σ αᵢ xᵢ - q|² + λ Σ αᵢ |xᵢ - q|²; "distance" is the root of that.
    locality: float = 0.0
    # Use only this many nearest distinct rows.
    n_neighbors: int | None = None
    # Of the weights that give the nearest point, find the most local.
    most_local: bool = False
    # (m,) Stop at a lower bound above these,
    bars: Array | None = None
    # raised by what this relative error in the values could add to it.
    rounding: float = 0.0
    # The groups of the rows (n,) and of the queries (m,), which leave their own out.
    groups: tuple[Array, Array] | None = None
    # (m, n) Weights to start from.
    start: sparse.csr_array | None = None
    # Where a sketch can propose a support, stop there, with no proof.
    sketchy: bool = False
    with_residuals: bool = False


@dataclass(frozen=True)
class Resources:
    """What the work may use."""

    max_steps: int | None = None
    n_jobs: int | None = None
    device: Any = None  # A torch device to price on.
    # Told the number of queries in each block that is finished.
    progress: Callable[[int], object] = lambda count: None


@dataclass(frozen=True)
class Solution:
    """The answers. Lengths are in the hull's metric: the user's, unless it is standardised."""

    distances: Array
    lower_bounds: Array
    converged: Array
    separated: Array  # Whether the residual is the normal of a gap wider than the bar.
    weights: sparse.csr_array
    radii: Array  # With `most_local`, the root of Σ αᵢ |xᵢ - q|².
    residuals: Array | None

    @classmethod
    def at_rows(cls, hull: Hull, with_residuals: bool) -> Self:
        """Give the solution for a whole hull's own rows, which needs no solving."""
        n, d = hull.X.shape
        return cls(
            distances=np.zeros(n),
            lower_bounds=np.zeros(n),
            converged=np.ones(n, bool),
            separated=np.zeros(n, bool),
            weights=weight_matrix(np.ones(n, np.intp), hull.originals, np.ones(n), n),
            radii=np.zeros(n),
            residuals=np.zeros((n, d)) if with_residuals else None,
        )


def solve(hull: Hull, Q: Array, problem: Problem, resources: Resources) -> Solution:
    """Solve a problem for each row of ``Q`` (m, d), which may have any real dtype."""
    n, d = len(hull.distinct), Q.shape[1]
    goal, job = _goal(hull, problem, resources), Job(hull, Q, problem, resources)
    # A bar is often cleared by a crude normal, for which a few neighbours do.
    n_seeds = min(4 * d + 8, _SEEDS if problem.bars is None else 12 + min(n // 1000, 52))
    if goal.pool_only and problem.n_neighbors:
        n_seeds = problem.n_neighbors
    pricers = choose_pricers(
        hull, job.rows, len(Q), goal.pool_only, resources.device, job.n_threads
    )

    def work(queries: Array, groups: Array | int, part: slice) -> Generator[None, None, Block]:
        driver = Driver(job.rows, n, goal, queries)
        driver.states["group"], driver.states["careful"] = groups, d < _LONG_ROW
        if problem.bars is not None:
            driver.states["bar"] = problem.bars[part] / hull.unit
        if problem.start is not None:
            yield from driver.start_from(problem.start[part])
        yield from driver.run(pricers, n_seeds, problem.sketchy)
        return driver.block

    largest_block = 4096 if d < 8 else 2048 if d < 256 else 1024
    return job.run(work, 40 * d + 32 * max(n_seeds, 512), largest_block)


class Job:
    """What any solver needs done: leaving rows out, and sharing out and collecting queries."""

    def __init__(self, hull: Hull, Q: Array, problem: Problem, resources: Resources) -> None:
        self.hull, self.Q, self.problem, self.resources = hull, Q, problem, resources
        self.rows = hull.rows
        if problem.groups:
            self.rows, self.stand_ins = hull.grouped(problem.groups[0])
            labels = self.rows.groups[hull.distinct]
            if np.ptp(labels) == 0 and labels[0] in problem.groups[1]:
                raise ValueError("Leaving out a row or its group leaves no rows to project on.")
        # Starting threads takes as long as some millions of operations.
        is_large = len(Q) * (len(hull.distinct) + 4096) * Q.shape[1] > 2**22
        self.n_threads = count_threads(resources.n_jobs) if is_large else 1

    def run(self, work: Work, bytes_per_query: int, largest_block: int) -> Solution:
        hull, groups, (m, d) = self.hull, self.problem.groups, self.Q.shape
        parts = split(m, self.n_threads, bytes_per_query, largest_block)
        states = np.empty(m, STATE)
        supports = [(np.empty(0, np.intp), np.empty(0))] * max(len(parts), 1)
        residuals = np.zeros((m, d)) if self.problem.with_residuals else None

        def task(number: int, part: slice) -> Iterator[None]:
            queries = as_queries(hull, self.Q[part])
            block = yield from work(queries, groups[1][part] if groups else NO_GROUP, part)
            used = used_places(block)
            states[part] = block.states
            supports[number] = block.supports[used], block.mixtures[used]
            if residuals is not None:
                is_outside = block.states["upper"][:, None] > 0
                np.multiply(block.residuals, hull.unit, out=residuals[part], where=is_outside)

        tasks = [task(number, part) for number, part in enumerate(parts)]
        progress = self.resources.progress
        run(tasks, self.n_threads, lambda k: progress(parts[k].stop - parts[k].start))

        indices, data = map(np.concatenate, zip(*supports, strict=True))
        if groups:
            is_own = groups[0][indices] == np.repeat(groups[1], states["size"])
            indices = np.where(is_own, self.stand_ins[indices], indices)
        return Solution(
            distances=states["upper"] * hull.unit,
            lower_bounds=states["lower"] * hull.unit,
            converged=states["converged"].copy(),
            separated=states["separated"].copy(),
            weights=weight_matrix(states["size"], indices, data, len(hull.X)),
            radii=states["radius"] * hull.unit,
            residuals=residuals,
        )


def weight_matrix(sizes: Array, indices: Array, data: Array, n: int) -> sparse.csr_array:
    """Make a matrix of supports that are laid end to end."""
    # Much of scikit-learn refuses 64-bit indices.
    starts = np.zeros(len(sizes) + 1, np.int32 if max(n, len(data)) < 2**31 else np.int64)
    np.cumsum(sizes, out=starts[1:])
    weights = sparse.csr_array((data, indices.astype(starts.dtype), starts), (len(sizes), n))
    weights.sort_indices()
    return weights


def split(n_queries: int, n_threads: int, bytes_per_query: int, largest: int) -> list[slice]:
    """Cut the queries into even blocks, as many for each thread, within ``working_memory``."""
    room = get_config()["working_memory"] * 2**20 / 2
    size = int(max(1, min(largest, room / (n_threads * bytes_per_query))))
    n_blocks = min(-(-n_queries // (size * n_threads)) * n_threads, n_queries)
    return [
        slice(n_queries * k // n_blocks, n_queries * (k + 1) // n_blocks)
        for k in range(n_blocks)
    ]


def _goal(hull: Hull, problem: Problem, resources: Resources) -> Goal:
    n, d = len(hull.distinct), hull.X.shape[1]
    return Goal(
        tol=float(problem.tol),
        locality=float(problem.locality),
        rounding=float(problem.rounding),
        magnitudes=hull.magnitudes if problem.rounding else np.zeros(d),
        max_steps=int(resources.max_steps or 2000 + 500 * min(n, d + 1) + 20 * n),
        n_candidates=_CANDIDATES,
        pool_only=(problem.n_neighbors or n) < n,
        most_local=problem.most_local and not problem.locality,
    )


def as_queries(hull: Hull, Q: Array) -> Array:
    queries = np.array(Q, np.float64, order="C")
    with np.errstate(over="ignore", invalid="ignore"):
        extremes = np.array([Q.min(axis=0), Q.max(axis=0)])
        reach = (np.abs(extremes - hull.box[0]) * hull.rows.scale).max()
    if not reach < _FARTHEST:
        raise ValueError(
            f"A query is more than {_FARTHEST:g} times as far from the training rows as "
            "they are from each other, so its distance would overflow."
        )
    return queries
