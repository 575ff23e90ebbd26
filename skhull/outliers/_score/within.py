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

# A group of outliers is found if it has less than this share of the rows.
_LARGEST_GROUP = 0.1
_COMPARED_ROWS = 1024
_GROSS = 2.0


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
    """Give how far each point must reach for a tenth of the rows, on the common scale."""
    among = scorer.points[np.sort(thinned(sample, _COMPARED_ROWS))]
    k = max(1, int(_LARGEST_GROUP * among.shape[0]))
    parts = pairwise_distances_chunked(
        scorer.points,
        among,
        reduce_func=lambda x, _: np.partition(x, k)[:, k],
        working_memory=32,
    )
    reaches = np.concatenate(list(parts)).astype(np.float64).round(4)
    usual, far = np.quantile(reaches, [0.5, 0.95])
    return (reaches - usual) / max(far - usual, 1e-3)
