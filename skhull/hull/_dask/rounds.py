"""Solving across shards: the paper's sketching scheme, in parallel.

Each shard solves on its own rows, and sends the supports. One solve on all the rows received
gives each query a point and a residual. Every shard prices that same residual; one that
violates it solves again, from that point, and sends the new supports. Received rows are kept,
so the rounds end, and the lower bound is that of one hyperplane against all rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._engine import Hull, Problem, Resources, Solution, solve
from ..._engine.rounds import ABSOLUTE_GAP, RELATIVE_GAP
from ..._engine.solve import split, weight_matrix
from ..._engine.threads import run
from ..._typing import Array
from .shard import Points, Reply, Request

# While the supports of one batch are merged, the workers are busy with another.
_BATCHES_AT_ONCE = 2
_BATCH_VALUES = 2**19


class Rounds:
    """One call of `solve`, for rows that ``ask`` reaches and ``outline`` describes."""

    def __init__(
        self,
        ask: Callable[[Request], Sequence[Reply]],
        outline: Hull,
        columns: dict[str, Any],
        problem: Problem,
        resources: Resources,
    ) -> None:
        self.ask, self.outline, self.columns = ask, outline, columns
        self.problem, self.resources = problem, resources
        # For the queries that ended in each round: their numbers, and their answers.
        self.answers: list[tuple[Array, dict[str, Any]]] = []

    def solve(self, Q: Array, n_rows: int) -> Solution:
        m, d = Q.shape
        parts = split(m, 1, 64 * d, min(max(_BATCH_VALUES // d, 128), 4096))
        tasks = [self._batch(Q, np.arange(m)[part], n_rows) for part in parts]
        progress = self.resources.progress
        run(tasks, _BATCHES_AT_ONCE, lambda k: progress(parts[k].stop - parts[k].start))

        order = np.argsort(np.concatenate([numbers for numbers, _ in self.answers]))
        joined: dict[str, Any] = {"residuals": None}
        for name in self.answers[0][1]:
            join = sparse.vstack if name == "weights" else np.concatenate
            joined[name] = join([answer[name] for _, answer in self.answers])[order]
        return Solution(**joined)

    def _batch(self, Q: Array, active: Array, n_rows: int) -> Iterator[None]:
        merged, start = _Merged(self.outline, self.columns), None
        problem = Problem(most_local=self.problem.most_local, with_residuals=True)
        resources = Resources(self.resources.max_steps, n_jobs=1)
        replies = self._ask(Q[active], None, np.full(len(active), np.inf), merged)
        while len(active):
            yield
            merged.add(replies)
            problem = replace(problem, start=None if start is None else merged.local(start))
            solution = solve(merged.hull, Q[active], problem, resources)
            points = merged.points(solution)
            bars = self._bars(Q[active], active, points)
            replies = self._ask(Q[active], points, self._goals(solution, bars, active), merged)

            gaps = np.min([reply.gaps for reply in replies], axis=0) * self.outline.unit
            solution = self._judged(solution, gaps, bars)
            solution = replace(solution, weights=merged.numbered(solution.weights, n_rows))
            is_open = np.any([reply.has_news for reply in replies], axis=0)
            self._record(solution, active, np.flatnonzero(~is_open))
            active, start = active[is_open], solution.weights[np.flatnonzero(is_open)]

    def _ask(
        self, queries: Array, points: Points | None, goals: Array, merged: "_Merged"
    ) -> Sequence[Reply]:
        options = {k: v for k, v in vars(self.resources).items() if k != "progress"}
        problem = Problem(self.problem.tol, most_local=self.problem.most_local)
        return self.ask(Request(queries, points, goals, merged.numbers, problem, options))

    def _bars(self, queries: Array, active: Array, points: Points) -> Array:
        """Give the gap that settles each query, allowing for rounding along its residual."""
        if self.problem.bars is None:
            return np.full(len(active), np.inf)
        lengths = np.linalg.norm(points.residuals, axis=1)
        normals = np.abs(points.residuals) * self.outline.rows.scale * self.outline.unit
        blurs = np.sum(normals * (np.abs(queries) + self.outline.magnitudes), axis=1)
        blurs = np.divide(blurs, lengths, out=np.zeros_like(blurs), where=lengths > 0)
        return self.problem.bars[active] + self.problem.rounding * blurs

    def _goals(self, solution: Solution, bars: Array, active: Array) -> Array:
        """Give the gap that each query needs, or -1 if nothing more is wanted for it."""
        goals = np.minimum(solution.distances * (1 - self.problem.tol), bars)
        enough = 0 if self.problem.bars is None else self.problem.bars[active]
        is_wanted = (solution.distances > enough) | self.problem.most_local
        return np.where(is_wanted, goals / self.outline.unit, -1)

    def _judged(self, solution: Solution, gaps: Array, bars: Array) -> Solution:
        """Replace the bounds that hold for the merged rows by those that hold for all."""
        distances, outline = solution.distances, self.outline
        lower, separated = np.minimum(gaps, distances), gaps > bars
        spread = outline.unit * np.linalg.norm(outline.ranges * outline.rows.scale).clip(1)
        allowed = (self.problem.tol + RELATIVE_GAP) * distances + ABSOLUTE_GAP * spread
        converged = separated | (solution.converged & (distances - lower <= allowed))
        return replace(solution, lower_bounds=lower, separated=separated, converged=converged)

    def _record(self, solution: Solution, active: Array, ended: Array) -> None:
        answer = {name: values[ended] for name, values in vars(solution).items()}
        if not self.problem.with_residuals:
            del answer["residuals"]
        self.answers.append((active[ended], answer))


class _Merged:
    """The rows that the shards have sent, in the order of their numbers."""

    def __init__(self, outline: Hull, columns: dict[str, Any]) -> None:
        self.numbers, self.rows, self.columns = np.empty(0, np.intp), outline.X[:0], columns

    def add(self, replies: Sequence[Reply]) -> None:
        numbers = np.concatenate([self.numbers, *(reply.numbers for reply in replies)])
        rows = np.concatenate([self.rows, *(reply.rows for reply in replies)])
        order = np.argsort(numbers)
        self.numbers, self.rows = numbers[order], rows[order]
        self.hull = Hull(self.rows, **self.columns)

    def points(self, solution: Solution) -> Points:
        assert solution.residuals is not None
        used = np.unique(solution.weights.indices)
        residuals = solution.residuals / self.hull.unit
        hashes = self.hull.rows.hashes[used]
        return Points(self.rows[used], hashes, solution.weights[:, used], residuals)

    def numbered(self, weights: sparse.csr_array, n_rows: int) -> sparse.csr_array:
        """Turn weights on these rows into weights on all rows."""
        numbers = self.numbers[weights.indices]
        return weight_matrix(np.diff(weights.indptr), numbers, weights.data, n_rows)

    def local(self, weights: sparse.csr_array) -> sparse.csr_array:
        """Turn weights on all rows into weights on these."""
        places = self.hull.originals[np.searchsorted(self.numbers, weights.indices)]
        return weight_matrix(np.diff(weights.indptr), places, weights.data, len(self.rows))
