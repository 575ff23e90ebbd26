"""Scoring queries against the hull of each class, for the classifier and the detector."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._engine import (
    BaseTable,
    Hull,
    Matrix,
    Problem,
    Resources,
    Screen,
    SparseTable,
    Table,
    as_dense,
    as_sparse,
    blocks,
    solve,
    with_ties,
)
from .._options import check_integer, check_real
from .._typing import Array

# The most rows from which the mean of a class is estimated.
_MEAN_SAMPLE = 1024


def local_problem(n_neighbors: int | None, locality: float) -> Problem:
    """Check the options of a local, penalised hull."""
    if n_neighbors is not None:
        check_integer(n_neighbors, "n_neighbors")
    check_real(locality, "locality", 0, 1)
    return Problem(n_neighbors=n_neighbors, locality=locality)


class ClassHulls:
    """A hull split by ``labels`` (n,), which count from 0."""

    def __init__(self, whole: Hull, labels: Array) -> None:
        self.whole, self.parts = whole, [whole]
        if labels.any():
            order, stops = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))
            self.parts = [whole.part(members) for members in np.split(order, stops[:-1])]

    @cached_property
    def means(self) -> Hull:
        """A hull with one row for each class, near its mean."""
        samples = (
            part.table[part.members[:: 1 + len(part.members) // _MEAN_SAMPLE]]
            for part in self.parts
        )
        means = (rows.mean(axis=0, dtype=np.float64) for rows in samples)
        table: BaseTable = (
            SparseTable(sparse.vstack([as_sparse(mean[None]) for mean in means]))
            if isinstance(self.whole.table, SparseTable)
            else Table(np.array(list(means)))
        )
        # Measure them as the rows are measured, however close together they are.
        table.box, table.columns = self.whole.table.box, self.whole.table.columns
        return Hull(table)

    def score(
        self, Q: Matrix, problem: Problem, resources: Resources, *, nearest_only: bool
    ) -> Iterator["ClassScores"]:
        """Score as many queries at a time as fit in memory.

        With ``nearest_only``, a class is measured only until it is sure to lose.
        """
        # A block's distances are there while the last block's decisions still are.
        is_sparse = sparse.issparse(Q) and isinstance(self.whole.table, SparseTable)
        bytes_per_query = 32 * len(self.parts) + (not is_sparse) * Q.shape[1] * Q.dtype.itemsize
        for part in blocks(Q.shape[0], bytes_per_query) or [slice(0)]:
            queries = Q[part] if is_sparse else as_dense(Q[part])
            scores = ClassScores(self, queries, problem.of_queries(part), resources)
            if nearest_only and len(self.parts) > 1:
                scores.measure_nearest()
            else:
                scores.measure_all()
            yield scores


class ClassScores:
    """The distances (m, n_classes) of some queries.

    One is infinite if its class is left out whole, or if it was not needed.
    """

    def __init__(
        self, classes: ClassHulls, Q: Matrix, problem: Problem, resources: Resources
    ) -> None:
        self.classes, self.Q, self.problem, self.resources = classes, Q, problem, resources
        self.distances = np.full((Q.shape[0], len(classes.parts)), np.inf)
        self.nearest = np.full(Q.shape[0], np.inf)
        self.converged = np.ones(Q.shape[0], bool)

    def measure_all(self) -> None:
        for label in range(len(self.classes.parts)):
            self._measure(label, np.arange(self.Q.shape[0]))

    def measure_nearest(self) -> None:
        """Measure the class of the nearest mean first. A bad guess only costs time."""
        classes, quietly = self.classes, self.resources.quietly()
        guessing = Resources(n_jobs=self.resources.n_jobs)
        guesses = solve(classes.means, self.Q, Problem(n_neighbors=1), guessing).weights.indices
        for label in range(len(classes.parts)):
            self._measure(label, np.flatnonzero(guesses == label))

        screen = Screen(classes.whole, classes.parts, self.Q, quietly)
        for label in range(len(classes.parts)):
            queries = np.flatnonzero(guesses != label)
            thresholds = self._with_ties(self.nearest)[queries]
            may_win = ~screen.are_beyond(label, queries, thresholds)
            self.resources.progress(int(np.sum(~may_win)))
            self._measure(label, queries[may_win], thresholds[may_win])

    @property
    def tied(self) -> Array:
        """Which classes tie with another for the nearest."""
        is_nearest = self.distances <= self._with_ties(self.nearest)[:, None]
        is_nearest &= np.isfinite(self.distances)
        return is_nearest & (is_nearest.sum(axis=1, keepdims=True) > 1)

    def decisions(self) -> Array:
        """Give minus the distances, with a bonus that ranks tied classes by their locality."""
        queries, labels = np.nonzero(self.tied)
        radii = np.empty(len(queries))
        for label in np.unique(labels).tolist():
            which = queries[labels == label]
            problem = replace(self.problem.of_queries(which), most_local=True)
            hull, quietly = self.classes.parts[label], self.resources.quietly()
            solution = solve(hull, self.Q[which], problem, quietly)
            radii[labels == label] = solution.radii
            self.converged[which] &= solution.converged

        least, greatest = np.full(self.Q.shape[0], np.inf), np.zeros(self.Q.shape[0])
        np.minimum.at(least, queries, radii)
        # Radii that differ by rounding are made equal, so that the first class always wins.
        radii = np.where(radii <= self._with_ties(least)[queries], least[queries], radii)
        np.maximum.at(greatest, queries, radii)
        decisions = -self.distances
        decisions[queries, labels] = greatest[queries] - radii - self.nearest[queries]
        return decisions

    def _with_ties(self, distances: Array) -> Array:
        """Give the largest distances that tie with these, one for each query."""
        return with_ties(self.classes.whole, distances)

    def _measure(self, label: int, queries: Array, thresholds: Array | None = None) -> None:
        hull = self.classes.parts[label]
        problem = replace(self.problem.of_queries(queries), thresholds=thresholds)
        if problem.groups:
            has_rows = ~hull.is_emptied(problem.groups)
            self.resources.progress(int(np.sum(~has_rows)))
            queries, problem = queries[has_rows], problem.of_queries(has_rows)
        if not len(queries):
            return
        solution = solve(hull, self.Q[queries], problem, self.resources)
        distances = np.where(solution.above_threshold, np.inf, solution.distances)
        self.distances[queries, label] = distances
        self.nearest[queries] = np.minimum(self.nearest[queries], distances)
        self.converged[queries] &= solution.converged
