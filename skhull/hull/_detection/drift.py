"""Two-sample tests of a batch against the training rows.

A batch's p-values share one calibration set, so a test of their uniformity would be invalid.
And scores miss a shift within the hull. So the scores are compared with those of calibration,
each column is compared too, and Bonferroni's correction joins the tests.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import kolmogorov
from scipy.stats import hypergeom, rankdata

from ..._containers import densified
from ..._typing import Array
from .repeats import identities, thinned
from .schema import Batch
from .score import Scorer

_MOST_ROWS, _MOST_CELLS = 20_000, 2**23
# Levels with fewer rows than this, in both samples together, are tested as one.
_FEWEST_OF_A_LEVEL = 10


class Drift(NamedTuple):
    """The corrected p-values of the scores and of each column, and how far each moved.

    A shift is the greatest difference between training and the batch in the share of rows
    that are below some value, have some level, or are missing.
    """

    of_scores: float
    of_columns: Array
    shifts: Array

    @property
    def p_value(self) -> float:
        return float(min(self.of_scores, self.of_columns.min()))


class _Samples(NamedTuple):
    """One quantity in training and in a batch. Rows of a group count for less than one each."""

    before: Array
    now: Array
    redundancy: float = 1.0

    @property
    def sizes(self) -> Array:
        return np.maximum(np.array([len(self.before), len(self.now)]) / self.redundancy, 1)


def training_sample(scorer: Scorer) -> tuple[Array, Array]:
    """Give the dense cells of some training rows, and their groups."""
    size = np.clip(_MOST_CELLS // scorer.cells.shape[1], 1000, _MOST_ROWS)
    rows = thinned(scorer.tally.rows, int(size))
    return densified(scorer.cells[rows], "training sample"), scorer.tally.groups[rows]


def measure_drift(scorer: Scorer, batch: Batch, scores: Array, calibration: Array) -> Drift:
    """Test whether the batch was drawn as the training rows were."""
    before, groups = training_sample(scorer)
    # Copies are one piece of evidence, in the batch as in training.
    counted = slice(None) if scorer.tally.are_draws else identities(batch.cells).distinct
    now = batch.cells[counted]
    tests = [
        _test_column(old.astype(float), new.astype(float), groups, j in scorer.schema.levels)
        for j, (old, new) in enumerate(zip(before.T, now.T, strict=True))
    ]
    p_values, shifts = np.array(tests).T
    # Half of the level goes to the scores, and the columns share the rest.
    of_columns = np.minimum(1, p_values * 2 * max(1, np.count_nonzero(shifts)))
    group_size = np.sum(np.bincount(groups) ** 2) / len(groups)
    of_scores = _test_lower(_Samples(calibration, scores[counted], group_size))
    return Drift(min(1.0, 2 * of_scores), of_columns, shifts)


def _test_lower(scores: _Samples) -> float:
    """Test for lower scores: in the whole batch, or in the share that is far out."""
    before, now, _ = scores
    n, m = scores.sizes
    excess = max(0.0, -_differences(before, now).min())
    overall = np.exp(-2 * excess**2 * n * m / (n + m))  # Smirnov's one-sided test.
    pooled = np.concatenate([before, now])
    cuts = np.quantile(pooled, [0.05, 0.01], method="lower")
    shares = np.array([np.mean(each[:, None] <= cuts, axis=0) for each in (before, now)])
    return 3 * float(min(overall, _fisher(shares, scores.sizes)[1].min()))


def _test_column(
    before: Array, now: Array, groups: Array, has_levels: bool
) -> tuple[float, float]:
    """Test a column's values and its gaps. Give the corrected p-value, and the shift."""
    gaps, tests = (np.isnan(before), np.isnan(now)), []
    if gaps[0].any() or gaps[1].any():
        tests.append(_test_levels(_Samples(*gaps, _redundancy(gaps[0], groups))))
    if not (gaps[0].all() or gaps[1].all()):
        before, now, groups = before[~gaps[0]], now[~gaps[1]], groups[~gaps[0]]
        test = _test_levels if has_levels else _test_values
        p_value, shift = test(_Samples(before, now, _redundancy(before, groups)))
        tests.append((p_value, shift * (1 - float(max(map(np.mean, gaps))))))
    p_values, shifts = zip(*tests, strict=True)
    return len(tests) * min(p_values), max(shifts)


def _test_values(values: _Samples) -> tuple[float, float]:
    """Kolmogorov and Smirnov's test, which ties only make more cautious."""
    shift, (n, m) = np.abs(_differences(values.before, values.now)).max(), values.sizes
    return kolmogorov(shift * np.sqrt(n * m / (n + m))), shift


def _test_levels(codes: _Samples) -> tuple[float, float]:
    """Fisher's exact test of each level's share, which holds however small the batch."""
    samples = codes.before.astype(np.intp), codes.now.astype(np.intp)
    counts = np.array(
        [np.bincount(x, minlength=1 + max(map(np.max, samples))) for x in samples]
    )
    is_rare = counts.sum(axis=0) < _FEWEST_OF_A_LEVEL * codes.redundancy
    counts = np.column_stack([counts[:, ~is_rare], counts[:, is_rare].sum(axis=1)])
    counts = counts[:, counts.any(axis=0)]
    shares = counts / counts.sum(axis=1, keepdims=True)
    # Of two levels, one falls as the other rises.
    n_tests = 2 if counts.shape[1] <= 2 else 2 * counts.shape[1]
    return n_tests * np.min(_fisher(shares, codes.sizes)), np.ptp(shares, axis=0).max()


def _fisher(shares: Array, sizes: Array) -> tuple[Array, Array]:
    """Give the p-values of a fall and of a rise in some shares (2, k) of two samples."""
    n, m = np.rint(sizes)
    before, now = np.rint(shares * [[n], [m]])
    return hypergeom.cdf(now, n + m, before + now, m), hypergeom.sf(
        now - 1, n + m, before + now, m
    )


def _differences(before: Array, now: Array) -> Array:
    """Give the first distribution function less the second, at every value."""
    before, now = np.sort(before), np.sort(now)
    values = np.concatenate([before, now])
    first, second = (np.searchsorted(x, values, side="right") / len(x) for x in (before, now))
    return first - second


def _redundancy(values: Array, groups: Array) -> float:
    """Give the design effect: how many rows of a group tell as much as one independent row."""
    if np.bincount(groups).max() == 1 or values.min() == values.max():
        return 1.0
    ranks = rankdata(values) - (len(values) + 1) / 2
    return max(1.0, np.sum(np.bincount(groups, ranks) ** 2) / np.sum(ranks**2))
