"""Scoring the training rows against each other.

Outliers that are alike vouch for each other, so the distance to the nearest rows misses them.
Rows are ranked by their *isolation* instead, unless another reading is gross.
"""

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from ..._typing import Array
from .._table.order import thinned
from .._table.repeats import MOST_COPIES
from .scorer import Scorer
from .yardsticks import DISTANCE, MISFIT, Evidence, Yardsticks, strongest

# Isolation is the mean distance to this share of the rows: far more than a group of outliers.
_NEAREST_SHARE = 0.2
_COMPARED_ROWS = 1024
_GROSS = 5.0


def with_isolation(
    evidence: Evidence, scorer: Scorer, sample: Array, yardsticks: Yardsticks
) -> Evidence:
    """Add the isolation to the training rows' readings, as the last, and score them again."""
    isolation, firsts = _isolations(scorer, sample), scorer.hulls.whole.table.representatives
    gauged = np.column_stack([evidence.gauged, isolation])
    # A row that recurs so often is no outlier for being far from the rest without its copies.
    gauged[np.bincount(firsts)[firsts] > MOST_COPIES, DISTANCE : MISFIT + 1] = 0
    joined = np.maximum(isolation, strongest(gauged, _GROSS))
    return evidence._replace(scores=0.0 - yardsticks.as_distances(joined), gauged=gauged)


def _isolations(scorer: Scorer, sample: Array) -> Array:
    """Give the isolation of each point, on the common scale."""
    among = scorer.points[np.sort(thinned(sample, _COMPARED_ROWS))]
    k = max(1, int(_NEAREST_SHARE * among.shape[0]))
    parts = pairwise_distances_chunked(
        scorer.points,
        among,
        reduce_func=lambda x, _: np.partition(x, k)[:, : k + 1].mean(axis=1, dtype=np.float64),
        working_memory=32,
    )
    reaches = np.concatenate(list(parts)).round(4)
    usual, far = np.quantile(reaches, [0.5, 0.95])
    return (reaches - usual) / max(far - usual, 1e-3)
