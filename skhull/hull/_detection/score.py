"""Gathering the evidence against a row, and joining it in one number.

Each view gives a reading or two, and each check a strength. All are put on one scale, on which
1 is what 5% of the training rows exceed when they are left out. The greatest decides. Only
that is ranked, so there is one p-value however many kinds of evidence there are.
"""

from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._containers import densified
from ..._engine import (
    Groups,
    Hull,
    Matrix,
    Problem,
    Resources,
    as_dense,
    blocks,
    chunks,
    solve,
    table_of,
)
from ..._typing import Array
from .._results import nearest_points
from .._scores import ClassHulls
from .checks import Check, Checks, Ranges
from .repeats import Tally, identities, thinned
from .schema import Batch, Schema
from .views import Ranked, Reading, Scales, View, ViewMaker, are_vectors, choose_views

# Views learn from at most this many rows, and fewer if the rows are very wide.
_LEARNING_ROWS, _LEARNING_CELLS = 4096, 2**21
_MOST_FOLDS, _YARDSTICK_FOLDS = 10, 20
_TAIL = 0.95
# Below 1, the lesser readings fall this many times as fast as a plain distance. They are sharp
# for faults, but their noise would otherwise decide the order of the ordinary rows.
_FADING = 4


class Space(NamedTuple):
    """A view, and the training rows as it sees them."""

    view: View
    hulls: ClassHulls


class Evidence(NamedTuple):
    readings: Array  # (m, n_readings), view by view.
    strengths: Array  # (m, n_checks), the greatest of each row's cells.
    converged: Array


class Scorer:
    """The plain distance to the local hull: ``metric="euclidean"``."""

    checks: Checks | None = None
    vectors = True

    def __init__(
        self, hull: Hull, cells: Matrix, classes: Array, groups: Array | None, problem: Problem
    ) -> None:
        self.cells, self.problem = cells, problem
        self.schema = Schema.of_numbers(cells.shape[1])
        self.tally = Tally.of_copies(hull.table, groups, hull.table.hashes)
        self.spaces = [Space(View(self.schema, cells), ClassHulls(hull, classes))]

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.cells, self.schema.measures, self.tally, self.sample(), self.vectors)

    @cached_property
    def scales(self) -> Scales:
        return Scales.of(self.sample())

    @cached_property
    def readings(self) -> list[tuple[Space, int]]:
        """Each reading's space, and its place among those of that space."""
        return [(space, k) for space in self.spaces for k in range(len(space.view.readings))]

    @property
    def solves_per_query(self) -> int:
        return len(self.spaces) * len(self.spaces[0].hulls.parts)

    def sample(self, rows: Array | None = None) -> Matrix:
        """Give the cells to learn from, out of some rows or of all that count."""
        rows = self.tally.rows if rows is None else rows
        return self.cells[thinned(rows, self._learning_size)]

    def evidence(self, batch: Batch, resources: Resources) -> Evidence:
        if sparse.issparse(batch.cells) and not sparse.issparse(self.cells):
            parts = blocks(len(batch), 32 * self.cells.shape[1])
            found = [self.evidence(batch[part].dense(), resources) for part in parts]
            return Evidence(*map(np.concatenate, zip(*found, strict=True)))
        readings, converged = zip(
            *(self.measure(space, batch.cells, resources) for space in self.spaces), strict=True
        )
        strengths = self._strengths(batch, None)
        return Evidence(np.hstack(readings), strengths, np.all(converged, axis=0))

    def left_out(self, rows: Array, batch: Batch, resources: Resources) -> Evidence:
        """Give the evidence against training ``rows``, each without its own group."""
        groups, converged, readings = self.tally.groups[rows], np.ones(len(rows), bool), []
        for number, (view, _) in enumerate(self.spaces):
            n_folds = self._n_folds if view.learns else 1
            readings.append(np.empty((len(rows), len(view.readings))))
            for fold in np.unique(groups % n_folds):
                which = np.flatnonzero(groups % n_folds == fold)
                space = self._unflattering(number, fold, n_folds)
                readings[-1][which], done = self.measure(
                    space, batch.cells[which], resources, groups[which]
                )
                converged[which] &= done
        return Evidence(np.hstack(readings), self._strengths(batch, groups), converged)

    def measure(
        self, space: Space, cells: Matrix, resources: Resources, groups: Array | None = None
    ) -> tuple[Array, Array]:
        """Give the readings (m, k) in one space, and whether they converged."""
        (view, hulls), problem = space, self.leaving_out(groups)
        points, found, converged = view.points(cells), {}, np.ones(cells.shape[0], bool)
        has_classes = len(hulls.parts) > 1
        if len(view.readings) > 1:
            quietly = resources.quietly() if has_classes else resources
            solution = solve(hulls.whole, points, problem, quietly)
            found = {Reading.DISTANCE: solution.distances, Reading.RADIUS: solution.radii}
            converged = solution.converged
            if Reading.MISFIT in view.readings:
                misfits = view.misfits(points - nearest_points(solution, hulls.whole, points))
                is_number = np.arange(misfits.shape[1]) < len(view.numbers)
                found[Reading.MISFIT] = np.max(misfits * is_number, axis=1)
        if has_classes or not found:
            scores = hulls.score(points, problem, resources, nearest_only=True)
            nearest, done = zip(
                *((each.nearest, each.converged) for each in scores), strict=True
            )
            found[Reading.DISTANCE] = np.concatenate(nearest)
            converged = converged & np.concatenate(done)
        return np.column_stack([found[each] for each in view.readings]), converged

    def leaving_out(self, groups: Array | None) -> Problem:
        if groups is None:
            return self.problem
        return replace(self.problem, groups=Groups(self.tally.groups, groups))

    def yardsticks(self, evidence: Evidence) -> Array:
        """Give for each kind of evidence the values (2, k) that count as 0 and as 1."""
        return np.array([[0.0], [1.0]])

    def calibration(self, evidence: Evidence, groups: Array) -> Array:
        """Score rows that were left out, each by yardsticks that owe nothing to it."""
        gauged, folds = np.empty(len(groups)), groups % _YARDSTICK_FOLDS
        for fold in np.unique(folds):
            is_own = folds == fold
            own, others = (Evidence(*(x[k] for x in evidence)) for k in (is_own, ~is_own))
            yardsticks = self.yardsticks(evidence if is_own.all() else others)
            gauged[is_own] = self.gauged(own, yardsticks).max(axis=1)
        return self.scores(gauged)

    def gauged(self, evidence: Evidence, yardsticks: Array) -> Array:
        """Give each kind of evidence (m, k) on the common scale: readings, then checks."""
        values = np.hstack([evidence.readings, evidence.strengths])
        return self.gauge(values, np.arange(values.shape[1]), yardsticks)

    def gauge(self, values: Array, kinds: Array | int, yardsticks: Array) -> Array:
        """Put values of some kinds of evidence on the common scale."""
        zero, one = yardsticks[:, kinds]
        gauged = (values - zero) / (one - zero)
        orders_rows = [space.view.orders_rows and k == 0 for space, k in self.readings]
        faded = np.minimum(gauged, 1 + _FADING * (gauged - 1))
        gauged = np.where(np.array(orders_rows + [True] * len(Check))[kinds], gauged, faded)
        # A check that passes is no evidence at all.
        is_check = np.greater_equal(kinds, len(self.readings))
        return np.where(is_check & (gauged <= 1 + 1e-6), -np.inf, gauged)

    def scores(self, gauged: Array) -> Array:
        """Give the scores of gauged evidence: at most 0, and lower for more."""
        return 0.0 - gauged

    @property
    def _learning_size(self) -> int:
        return int(np.clip(_LEARNING_CELLS // self.cells.shape[1], 256, _LEARNING_ROWS))

    @property
    def _n_folds(self) -> int:
        """As few as leave a view as many rows to learn from as it has with all of them."""
        n = len(self.tally.rows)
        return min(ceil(n / max(n - self._learning_size, 1)), _MOST_FOLDS)

    def _unflattering(self, number: int, fold: int, n_folds: int) -> Space:
        """Give a space that has not learnt from the rows of a fold."""
        return self.spaces[number]

    def _strengths(self, batch: Batch, groups: Array | None) -> Array:
        if self.checks is None:
            return np.empty((len(batch), 0))
        strengths = np.empty((len(batch), len(Check)))
        m, d = batch.cells.shape
        if sparse.issparse(batch.cells):
            d = batch.cells.nnz // m + len(self.checks.holes.columns)
        for part in chunks(m, d, limit=2**18):
            found = self.checks.strengths(batch[part], None if groups is None else groups[part])
            for check, of_cells in found.items():
                strengths[part, check] = as_dense(of_cells.max(axis=1)).ravel()
        return strengths


class AutoScorer(Scorer):
    """Views chosen by the values, and the checks of each column: ``metric="auto"``."""

    def __init__(
        self,
        schema: Schema,
        cells: Matrix,
        classes: Array,
        groups: Array | None,
        problem: Problem,
    ) -> None:
        self.schema, self.cells, self.classes, self.problem = schema, cells, classes, problem
        table = identities(cells)
        self.tally = Tally.of(cells, table, groups)
        sample = self.sample()
        self.vectors = are_vectors(schema, sample)
        self.makers = choose_views(schema, vectors=self.vectors)
        if Ranked in self.makers:  # Nothing is sparse once it is whitened.
            self.cells, sample = densified(cells, "X"), as_dense(sample)
        self.checks = Checks(schema, self.cells, table, self.tally, self.ranges)
        self.spaces = [self._space(make, sample) for make in self.makers]

    def yardsticks(self, evidence: Evidence) -> Array:
        usual, far = np.quantile(evidence.readings, [0.5, _TAIL], axis=0)
        # Distances tie on a lattice, and are mostly 0 among repeats.
        far = np.maximum(far, usual + np.maximum(usual / 100, 1e-4))
        strong = np.quantile(evidence.strengths, _TAIL, axis=0, method="higher")
        least = np.where(np.arange(len(Check)) == Check.RARE, 1e-9, 1)
        return np.array([np.r_[usual, 0 * strong], np.r_[far, np.maximum(strong, least)]])

    def scores(self, gauged: Array) -> Array:
        return -np.logaddexp(0, gauged)

    def _space(self, make: ViewMaker, sample: Matrix) -> Space:
        view = make(self.schema, sample)
        if self.vectors and self.classes.any():
            view.readings = (
                Reading.DISTANCE,
            )  # Classes show the holes, without a second solve.
        return Space(view, ClassHulls(Hull(table_of(view.points(self.cells))), self.classes))

    def _unflattering(self, number: int, fold: int, n_folds: int) -> Space:
        # A view fits the rows that it learnt from better than new ones, most of all in a wide,
        # short table. Calibrating on such rows would raise false alarms.
        rows = self.tally.rows[self.tally.groups[self.tally.rows] % n_folds != fold]
        if not len(rows):
            return self.spaces[number]
        return self._space(self.makers[number], self.sample(rows))
