"""The score, recomputed from ``docs/guide/outlier_score.rst`` with NumPy and SciPy alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from skhull import HullOutlierDetector

pytestmark = pytest.mark.sweep  # Before SciPy 1.15, its nnls cycles on these.
N, N_FOLDS = 200, 20


def median(values):
    return np.sort(values)[(len(values) - 1) // 2]


def distance_and_residual(points, query, locality):
    """Solve by least squares: a heavy row makes the weights sum to 1."""
    edges = points - query
    edges = edges[np.argsort(np.linalg.norm(edges, axis=1))[:64]]
    costs, heavy = locality * np.sum(edges**2, axis=1), 1e4
    # The square of (1 / ε + ε c·α / 2) is a constant plus c·α, up to a term in ε².
    system = np.vstack(
        [np.sqrt(1 - locality) * edges.T, costs / heavy / 2, heavy * np.ones(64)]
    )
    weights = nnls(system, np.r_[0 * query, -heavy, heavy], maxiter=5000)[0]
    weights /= weights.sum()
    residual = -weights @ edges
    return np.sqrt((1 - locality) * residual @ residual + costs @ weights), residual


class Page:
    """The page, for numbers and, in a table, one category and one column with gaps."""

    def __init__(self, numbers, levels, groups):
        self.numbers, self.levels, self.folds = numbers, levels, groups % N_FOLDS
        self.is_table = levels is not None
        known = [column[~np.isnan(column)] for column in numbers.T]
        self.medians = np.array(list(map(median, known)))
        deviations = [np.abs(x - m)[x != m] for x, m in zip(known, self.medians, strict=True)]
        self.spreads = (
            np.array([min(median(x), median(np.unique(x))) for x in deviations]) / 0.6745
        )
        self.points = self.points_of(numbers, levels)

        own = [
            self.read(
                numbers[i], self.is_table and levels[i], groups != groups[i], self.folds[i]
            )
            for i in range(N)
        ]
        distances, errors, checks = map(np.array, zip(*own, strict=True))
        largest = np.quantile(errors, 0.99, axis=0)
        self.units = largest + 0.3 * largest.mean()
        misfits, level = np.max(errors / self.units, axis=1), 0.95 if self.is_table else 0.995
        self.a = np.r_[np.median(distances), np.median(misfits), np.zeros(6)]
        self.b = np.r_[
            np.quantile(distances, 0.95),
            max(np.quantile(misfits, level), self.a[1] + 0.1),
            np.maximum(np.quantile(checks, level, axis=0, method="higher"), 1),
        ]
        greatest = [self.gauged(*each).max() for each in own]
        self.bar = max(np.quantile(greatest, 0.95, method="lower"), 1)

    def points_of(self, numbers, levels):
        if not self.is_table:
            return numbers / np.linalg.norm(numbers, axis=1, keepdims=True)
        squeezed = np.nan_to_num(3 * np.arcsinh((numbers - self.medians) / (3 * self.spreads)))
        gaps = np.isnan(numbers[:, np.isnan(self.numbers).any(axis=0)])
        return np.hstack([squeezed, np.c_[levels] == np.unique(self.levels), gaps])

    def read(self, row, level, others=slice(None), fold=None):
        kept, p = self.folds != fold, len(row)
        point = self.points_of(row[None], [level])[0]
        distance, r = distance_and_residual(
            self.points[others], point, 0.1 if self.is_table else 0.6
        )
        features = self.points[kept, :p]
        scales = np.maximum(features.std(axis=0), features.std(axis=0).mean() / 3)
        ridge = (0.01 + (p / kept.sum()) ** 2) * np.eye(p)
        P = np.linalg.inv(np.cov((features / scales).T, bias=True) + ridge)
        errors = np.abs(P @ np.where(np.isnan(row), 0, r[:p] / scales)) / np.sqrt(np.diag(P))
        return (
            distance,
            errors * ~np.isnan(row),
            self.checks(row, level, kept, fold is not None),
        )

    def checks(self, row, level, kept, is_own):
        def strength(k):
            return np.sqrt(0.05 * (N - is_own) / (max(k - is_own, 0) + 0.1))

        if not self.is_table:
            ratio = np.linalg.norm(row) / np.median(np.linalg.norm(self.numbers, axis=1))
            return [0, 0, 0, 0, 0, abs(np.log(ratio)) / 0.7]
        unseen = strength(0) * (level not in self.levels[kept])
        missing = max(
            map(strength, np.isnan(self.numbers).sum(axis=0)[np.isnan(row)]), default=0
        )
        low, high = np.nanmin(self.numbers[kept], axis=0), np.nanmax(self.numbers[kept], axis=0)
        beyond = np.fmax(np.fmax(low - row, row - high), 0)
        return [0, unseen, missing, np.sqrt(beyond / (0.03 * self.spreads)).max(), 0, 0]

    def gauged(self, distance, errors, checks):
        return (np.r_[distance, np.max(errors / self.units), checks] - self.a) / (
            self.b - self.a
        )

    def score(self, row, level=None):
        readings = self.read(row, level)
        g = self.gauged(*readings)[1:].max()
        other = self.a[0] + g * (self.b[0] - self.a[0]) if g > self.bar else 0
        return -max(readings[0], other)


def assert_as_on_the_page(detector, page, Q, expected):
    assert_allclose(detector.yardsticks_, [page.a, page.b], rtol=1e-3)
    assert_allclose(detector.score_samples(Q), expected, rtol=1e-3)
    assert 0.1 < np.mean(detector.predict(Q) == -1) < 0.9


@pytest.mark.parametrize("is_ordered", [False, True])
def test_the_table_score(rng, is_ordered):
    numbers = rng.normal(size=(N + 40, 4)) @ rng.normal(size=(4, 4))
    numbers[:, 1], numbers[::9, 2] = 1000 * np.exp(numbers[:, 1] / 4), np.nan
    levels = rng.choice(list("abc"), N + 40)
    numbers[-15:-10, 0] *= -1
    numbers[-10:-5, 1] *= 5
    numbers[-5:-3, 3], levels[-3:] = np.nan, "z"
    table = pd.DataFrame(numbers, columns=list("wxyz")).assign(level=levels)
    table = table.assign(step=table.index) if is_ordered else table

    detector = HullOutlierDetector().fit(table[:N])
    if is_ordered:
        assert list(detector.row_groups_) == list(np.arange(N) // (N // 8))
    page = Page(numbers[:N], levels[:N], detector.row_groups_)
    assert_as_on_the_page(
        detector, page, table[N:], list(map(page.score, numbers[N:], levels[N:]))
    )


def test_the_cosine_score(rng):
    X = rng.normal(size=(N + 40, 6)) @ rng.normal(size=(6, 64)) + rng.normal(size=(N + 40, 64))
    X[-15:-10] *= 10
    X[-10:-5, 0] += 15
    X[-5:] = 2.6 * rng.normal(size=(5, 64))
    detector = HullOutlierDetector().fit(X[:N])
    page = Page(X[:N], None, detector.row_groups_)
    assert_as_on_the_page(detector, page, X[N:], list(map(page.score, X[N:])))
