"""Tracing the score of a flagged row to its columns, and finding values that would fit.

Cells that fail a check are blamed first. If the row is still far out once they are mended,
the view that objects most is asked why. Its largest residual alone often accuses the wrong
column: a value that is far out draws the nearest point to extreme rows, which differ in
other columns too. So the largest few are only suspects, and each is put to the test.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._engine import Resources, Solution, as_dense, solve
from ..._typing import Array
from .._results import nearest_points
from .checks import Check
from .schema import Batch
from .score import Scorer, Space
from .views import View

_SUSPECTS = 4
# A column explains a score if mending it removes this share of the squared reading.
_LEAST_SHARE = 0.2
# Another does as well if it removes this share of what the best removes.
_EQUAL_SHARE = 0.8
_MOST_SIMILAR = 3


class Finding(NamedTuple):
    """A failed check or, if ``check`` is None, a value that does not fit its row."""

    check: Check | None
    columns: tuple[int, ...]  # Empty for a check of rows; several if no one explains the score.
    partner: int | None = None  # The column with which the value disagrees most,
    shares_blame: bool = False  # and whether mending that would do as well.

    @property
    def blamed(self) -> tuple[int, ...]:
        return (
            (*self.columns, self.partner)
            if self.shares_blame and self.partner is not None
            else self.columns
        )


class Blame:
    """What is wrong with each row of a batch of flagged rows.

    Attributes
    ----------
    findings : list of list of Finding
        For each row, the strongest first.
    mended : ndarray of shape (m, d)
        The cells, with fitting values in the blamed columns.
    """

    def __init__(
        self,
        scorer: Scorer,
        yardsticks: Array,
        offset: float,
        batch: Batch,
        groups: Array | None,
        resources: Resources,
    ) -> None:
        self.scorer, self.yardsticks, self.offset = scorer, yardsticks, offset
        self.batch, self.groups, self.resources = batch, groups, resources
        self.scales = scorer.scales
        # The space that knows best how the columns relate.
        self.relations = max(scorer.spaces, key=lambda space: space.view.whitening is not None)
        self.mended = batch.cells.astype(np.float64)
        self.findings: list[list[Finding]] = [[] for _ in self.mended]

    def trace(self, gauged: Array) -> None:
        """Find the causes of the evidence ``gauged``."""
        if not len(gauged):
            return
        scorer, failed = self.scorer, self._apply_checks()
        gauged = gauged[:, : len(scorer.readings)].copy()
        if len(rows := np.flatnonzero(failed.any(axis=1))):
            self.mended[rows] = self._fitted(self.relations, rows, failed[rows])
            readings = np.hstack(
                [self._measure(x, rows, self.mended[rows]) for x in scorer.spaces]
            )
            after = scorer.gauge(readings, np.arange(gauged.shape[1]), self.yardsticks)
            # Mending a true value can break a relation, for which the row is not to blame.
            gauged[rows] = np.minimum(gauged[rows], after)
        is_blank = [any(x.check == Check.BLANK for x in each) for each in self.findings]
        is_far = (scorer.scores(gauged.max(axis=1)) < self.offset) & ~np.array(is_blank)
        for kind in range(gauged.shape[1]):
            if len(rows := np.flatnonzero(is_far & (gauged.argmax(axis=1) == kind))):
                self._find_misfits(kind, rows)

    def columns(self, row: int) -> list[int]:
        return list(dict.fromkeys(j for each in self.findings[row] for j in each.blamed))

    def similar_rows(self, rows: Array) -> Iterator[Array]:
        """Give the training rows that are nearest to some rows, once those are mended."""
        space = self.scorer.spaces[0]
        points = space.view.points(self.mended[rows])
        for point, support in zip(points, self._supports(space, rows, points), strict=True):
            edges = as_dense(space.hulls.whole.table[support.indices]) - point.astype(float)
            yield support.indices[np.argsort(np.sum(edges**2, axis=1))[:_MOST_SIMILAR]]

    def _apply_checks(self) -> Array:
        """Record the checks that would flag a row on their own, and mark their cells."""
        failed = np.zeros(self.mended.shape, bool)
        if self.scorer.checks is None:
            return failed
        found = []
        for check, strengths in self.scorer.checks.strengths(self.batch, self.groups).items():
            gauged = self.scorer.gauge(
                strengths, len(self.scorer.readings) + check, self.yardsticks
            )
            is_strong = self.scorer.scores(gauged) < self.offset
            found += [(-gauged[i, j], check, i, j) for i, j in np.argwhere(is_strong).tolist()]
        for _, check, row, column in sorted(found):
            if check >= Check.BLANK:
                self.findings[row].append(Finding(check, ()))
            elif not failed[row, column]:
                self.findings[row].append(Finding(check, (column,)))
                failed[row, column] = True
        return failed

    def _find_misfits(self, kind: int, rows: Array) -> None:
        """Mend the suspects that lower a reading most, one by one, until a row is ordinary."""
        space, readings = (
            self.scorer.readings[kind][0],
            self._reading(kind, rows, self.mended[rows]),
        )
        suspects, misfits = self._suspects(space, rows)
        trials = np.column_stack([self._trial(kind, rows, each)[1] for each in suspects.T])
        shares = _explained(trials, readings[:, None])
        # Rounded, so that columns which each explain it all keep the order of their misfits.
        order = np.argsort(-shares.round(9), axis=1, kind="stable")
        suspects, misfits, shares = (
            np.take_along_axis(each, order, axis=1) for each in (suspects, misfits, shares)
        )
        is_explained = shares[:, 0] >= _LEAST_SHARE
        self._blame_all(
            space, rows[~is_explained], suspects[~is_explained], misfits[~is_explained]
        )

        rivals = np.where(shares >= _EQUAL_SHARE * shares[:, :1], suspects, -1)
        far = np.flatnonzero(is_explained)
        for columns in suspects.T:
            if not len(far):
                return
            cells, after = self._trial(kind, rows[far], columns[far])
            helps = _explained(after, readings[far]) >= _LEAST_SHARE
            far, cells = far[helps], cells[helps]
            partners = _partners(
                self.relations.view, self.mended[rows[far]], cells, columns[far]
            )
            for k, partner in zip(far, partners, strict=True):
                known, blamed = self.findings[rows[k]], (int(columns[k]),)
                if all(each.columns != blamed for each in known):
                    known.append(Finding(None, blamed, partner, partner in rivals[k]))
            self.mended[rows[far]], readings[far] = cells, after[helps]
            gauged = self.scorer.gauge(readings[far], kind, self.yardsticks)
            far = far[self.scorer.scores(gauged) < self.offset]

    def _blame_all(self, space: Space, rows: Array, suspects: Array, misfits: Array) -> None:
        """Blame every suspect of rows that no one column explains, and no check either."""
        is_open = np.array([not self.columns(row) for row in rows], bool)
        if is_open.any():
            rows, suspects, misfits = rows[is_open], suspects[is_open], misfits[is_open]
            # A sparse row may differ from its nearest point in fewer columns than are tried.
            is_blamed = (misfits > 0) | ~misfits.any(axis=1, keepdims=True)
            wrong = np.zeros(self.mended[rows].shape, bool)
            np.put_along_axis(wrong, suspects, is_blamed, axis=1)
            self.mended[rows] = self._fitted(space, rows, wrong)
            for row, columns, chosen in zip(rows, suspects, is_blamed, strict=True):
                self.findings[row].append(Finding(None, tuple(columns[chosen].tolist())))

    def _suspects(self, space: Space, rows: Array) -> tuple[Array, Array]:
        """Give the columns along which the residuals could shrink most, and by how much."""
        view, points = space.view, space.view.points(self.mended[rows])
        solution = self._solve(space, rows, points)
        residuals = points - nearest_points(solution, space.hulls.whole, points)
        misfits = np.full((self.mended.shape[1], len(rows)), -1.0)
        np.maximum.at(misfits, view.sources, view.misfits(residuals).T)
        n_suspects = min(_SUSPECTS, len(np.unique(view.sources)))
        suspects = np.argsort(-misfits.T, axis=1, kind="stable")[:, :n_suspects]
        return suspects, np.take_along_axis(misfits.T, suspects, axis=1)

    def _trial(self, kind: int, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Give the cells and one reading of rows, if one column of each were mended."""
        wrong = columns[:, None] == np.arange(self.mended.shape[1])
        cells = self._fitted(self.scorer.readings[kind][0], rows, wrong)
        return cells, self._reading(kind, rows, cells)

    def _fitted(self, space: Space, rows: Array, wrong: Array) -> Array:
        """Replace the ``wrong`` cells by what the rows nearest in the other columns have."""
        cells = np.where(wrong, self.scales.medians, self.mended[rows])
        supports = self._supports(space, rows, space.view.points_given_rest(cells, wrong))
        for row, support in enumerate(supports):
            columns = np.flatnonzero(wrong[row])
            theirs = as_dense(self.scorer.cells[np.ix_(support.indices, columns)])
            for column, values in zip(columns.tolist(), theirs.T.astype(float), strict=True):
                cells[row, column] = self._typical(column, values, support.data)
        return cells

    def _typical(self, column: int, values: Array, weights: Array) -> float:
        """Give what most of the rows have, or a weighted mean that no sentinel can drag."""
        known = ~np.isnan(values)
        has_levels = column in self.scorer.schema.levels
        # Rows without a number sit at its median, so their weight says little about it.
        if weights[known].sum() <= 0.5 * has_levels:
            return np.nan
        values, weights = values[known], weights[known]
        if has_levels:
            codes, which = np.unique(values, return_inverse=True)
            return float(codes[np.bincount(which, weights).argmax()])
        order = np.argsort(values)
        median = values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
        is_median = values == median
        if is_median.sum() > 1 and weights[is_median].sum() > weights.sum() / 2:
            return float(median)
        is_near = np.abs(values - median) <= 5 * self.scales.spreads[column]
        mean = median + np.average(values[is_near] - median, weights=weights[is_near])
        return float(np.rint(mean) if self.scales.are_whole[column] else mean)

    def _supports(self, space: Space, rows: Array, points: Array) -> Iterator["_Support"]:
        weights: sparse.csr_array = self._solve(space, rows, points).weights
        cuts = weights.indptr[1:-1]
        return map(_Support, np.split(weights.indices, cuts), np.split(weights.data, cuts))

    def _reading(self, kind: int, rows: Array, cells: Array) -> Array:
        space, place = self.scorer.readings[kind]
        return self._measure(space, rows, cells)[:, place]

    def _measure(self, space: Space, rows: Array, cells: Array) -> Array:
        groups = None if self.groups is None else self.groups[rows]
        return self.scorer.measure(space, cells, self.resources, groups)[0]

    def _solve(self, space: Space, rows: Array, points: Array) -> Solution:
        problem = self.scorer.leaving_out(None if self.groups is None else self.groups[rows])
        return solve(space.hulls.whole, points, problem, self.resources)


class _Support(NamedTuple):
    indices: Array
    data: Array


def _explained(after: Array, before: Array) -> Array:
    return 1 - np.divide(after, before, out=np.ones(after.shape), where=before > 0) ** 2


def _partners(view: View, cells: Array, mended: Array, columns: Array) -> list[int | None]:
    """Find the other column that calls most for each change, if any does so clearly."""
    if view.whitening is None:
        return [None] * len(cells)
    features = view.features(cells)
    changes = view.features(mended) - features
    gradients = changes @ view.whitening @ view.whitening
    pulls = np.zeros(cells.shape[::-1])
    np.add.at(pulls, view.sources, -(gradients * features).T)
    pulls[columns, np.arange(len(cells))] = 0
    is_clear = pulls.max(axis=0) > 0.15 * np.sum(gradients * changes, axis=1)
    return [
        int(j) if clear else None for j, clear in zip(pulls.argmax(0), is_clear, strict=True)
    ]
