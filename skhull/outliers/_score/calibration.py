"""Scoring training rows as if they were new, and ranking queries among them."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from ..._engine import RELATIVE_TIE, Groups, Matrix, Resources, as_dense
from ..._typing import Array
from ..._warn import warn
from .._table.order import thinned
from .._table.schema import Batch
from .checks import Census, Checks
from .scorer import Norms, Projection, Readings, Scorer, moments, relations
from .space import learning_size, lengths, numbers_of
from .yardsticks import Yardsticks

N_FOLDS = 20
_MANY_ROWS = 4000
# With this many calibration rows beyond the threshold, the rate is good to about a seventh.
_ROWS_IN_THE_TAIL = 50
# More rows give smaller p-values, so more are taken while the multiplications stay few.
_MOST_ROWS, _MOST_WORK = 10_000, 2**37
# A near copy is within this share of the usual distance to a row's so-manieth neighbour.
_NEAR, _NEIGHBOUR = 0.05, 16
# Points are float32, so their distances tie to within this.
_POINT_TIE = 1e-5


class Folds:
    """The training rows in folds of whole groups, with the norms of all but each fold."""

    def __init__(
        self, scorer: Scorer, groups: Array, sample: Array, margins: dict[str, float]
    ) -> None:
        self.scorer, self.groups, self.of_rows = scorer, groups, groups % N_FOLDS
        self._moments, self._censuses, self._checks = {}, {}, None
        schema, cells = scorer.schema, scorer.cells
        points = as_dense(scorer.points[sample][:, : scorer.n_related])
        for fold, rows in by_fold(self.of_rows):
            self._moments[fold] = moments(points[self.of_rows[sample] == fold])
            if scorer.space.metric != "euclidean":
                self._censuses[fold] = Census.of(schema, scorer.space, cells, rows)
        if self._censuses:
            found = lengths(numbers_of(schema, cells[np.sort(sample)]))
            length = float(np.median(found[found > 0])) if found.any() else 0.0
            census = Census.joined(list(self._censuses.values()))
            self._checks = Checks(schema, scorer.space, census, length, margins)

    def norms(self, without: int | None = None) -> Norms:
        others = [fold for fold in self._moments if fold != without] or list(self._moments)
        checks = self._checks
        if checks and without is not None:
            census = Census.joined([self._censuses[fold] for fold in others])
            checks = replace(checks, census=checks.census.for_own_row(census))
        return Norms(
            checks, relations(np.sum([self._moments[fold] for fold in others], axis=0))
        )

    def readings(self, rows: Array, precision: Array | float, resources: Resources) -> Readings:
        """Take the readings of some rows: without their group's hull, or their fold's norms."""
        scorer, batch = self.scorer, Batch(self.scorer.cells[rows], precision)
        projection = scorer.project(
            batch.cells, resources, Groups(self.groups, self.groups[rows])
        )
        folds = dict(by_fold(self.of_rows[rows]))
        parts = [
            scorer.read(batch[own], Projection(*(x[own] for x in projection)), self.norms(fold))
            for fold, own in folds.items()
        ]
        return Readings.gathered(parts, list(folds.values()))


def by_fold(folds: Array) -> Iterator[tuple[int, Array]]:
    return ((fold, np.flatnonzero(folds == fold)) for fold in np.unique(folds).tolist())


def calibration_size(points: Matrix, rate: float) -> int:
    work = 32 * points.nnz if sparse.issparse(points) else points.size  # For one row.
    return ceil(max(_ROWS_IN_THE_TAIL / rate, min(_MOST_ROWS, _MOST_WORK / max(work, 1))))


def left_out_scores(readings: Readings, groups: Array, metric: str) -> Array:
    """Score rows that were left out, each by yardsticks that owe nothing to its fold.

    If groups are few, an odd one would then count twice: by raising the yardsticks of new rows,
    and again by raising the threshold. So they keep the yardsticks of all rows, as do rows so
    many that none of them sways those.
    """
    values = readings.distances, readings.misfits, readings.strengths
    scores, n_groups = np.empty(len(groups)), len(np.unique(groups))
    keeps_all = n_groups <= min(N_FOLDS, len(groups) / 2) or len(groups) > _MANY_ROWS
    for _, own in by_fold(groups % (1 if keeps_all else N_FOLDS)):
        others = np.setdiff1d(np.arange(len(groups)), own) if len(own) < len(groups) else own
        distances, misfits, strengths = (x[others] for x in values)
        yardsticks = Yardsticks.learn(distances, misfits, strengths, metric)
        gauged = yardsticks.gauged(*(x[own] for x in values))
        scores[own] = yardsticks.scores(readings.distances[own], gauged)
    return scores


def near_copies(points: Matrix, order: Array, rows: Array, distances: Array) -> Array | None:
    """Give each row its first near copy in an order; None if hardly any of ``rows`` has one.

    Only the copies of those rows are sought. Their left-out ``distances`` tell which have any.
    """
    probes, sample = points[thinned(rows, 128)], thinned(order, learning_size(points.shape[1]))
    # The sample is sparser than all the rows, so its radius is larger, and far cheaper.
    for among in (points[np.sort(sample)], points):
        if among.shape[0] <= 2 * _NEIGHBOUR:
            return None
        search = NearestNeighbors(n_neighbors=_NEIGHBOUR + 1, algorithm="brute").fit(among)
        radius = _NEAR * np.median(search.kneighbors(probes)[0][:, -1])
        suspects = rows[distances < radius]
        if len(suspects) <= len(rows) / 200:
            return None
    places, search = np.argsort(order), NearestNeighbors(radius=radius).fit(points)
    for near in search.radius_neighbors(points[suspects], return_distance=False):
        places[near] = places[near].min(initial=len(order))
    return order[places] if len(np.unique(places)) < len(order) else None


def reference_scores(scores: Array, metric: str) -> Array:
    """Sort scores, and lower them so that rounding never breaks a tie against a query."""
    if metric == "euclidean":
        return np.sort(scores) * (1 + RELATIVE_TIE)
    return np.sort(scores - _POINT_TIE * (1 + np.abs(scores)))


def ranked(scores: Array, reference: Array, *, among: bool = False) -> Array:
    """Give p-values. With ``among``, the scores are themselves part of the reference."""
    n_as_low = np.searchsorted(reference, scores, side="right")
    if among:
        return np.maximum(n_as_low, 1) / len(reference)
    return (n_as_low + 1) / (len(reference) + 1)


def threshold(reference: Array, rate: float, *, among: bool = False) -> float:
    """Give the score below which a p-value is at most ``rate``."""
    # Counted with the division that gives p-values, so that the two agree to the last bit.
    n_flagged = np.sum(
        np.arange(1, len(reference) + 1) / (len(reference) + (not among)) <= rate
    )
    return float(np.r_[-np.inf, reference][n_flagged and n_flagged + among])


def check_enough(n_rows: int, n_groups: int, rate: float, *, are_given: bool) -> None:
    """Refuse rows that leave nothing to calibrate on, and warn of too few for the rate."""
    if n_rows == 1:
        raise ValueError("X has only 1 sample, apart from duplicates; calibration needs more.")
    if n_groups == 1:
        raise ValueError("All distinct rows are in one group, so leaving it out leaves none.")
    if 1 / (n_rows + 1) > rate:
        n, found, effect = n_rows, "distinct rows", "predict will flag nothing"
    elif 1 / (n_groups + 1) > rate and are_given:
        n, found, effect = n_groups, "groups", "new groups may be flagged more often than that"
    else:
        return
    warn(
        f"Too few to calibrate on: false_alarm_rate={rate:g} needs at least "
        f"{np.ceil(1 / rate) - 1:.0f}, but there are {n} {found}, so {effect}. Add data, or "
        f"raise false_alarm_rate to 1/{n + 1}."
    )
