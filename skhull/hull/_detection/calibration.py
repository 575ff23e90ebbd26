"""From scores to p-values, and the signs that those cannot be trusted."""

from dataclasses import replace
from math import ceil

import numpy as np

from ..._engine import RELATIVE_TIE, Resources, solve
from ..._typing import Array
from ..._warn import warn
from .repeats import thinned
from .score import Scorer

# With this many calibration rows beyond the threshold, the rate is good to about a tenth.
_ROWS_IN_THE_TAIL = 100
_CALIBRATION_ROWS = 2000
# By chance, a row's nearest is within two places of it 4 times in n.
_ADJACENT, _MOST_ADJACENT_SHARE = 2, 0.2


def calibration_rows(rows: Array, rate: float, random_state: np.random.RandomState) -> Array:
    size = max(_CALIBRATION_ROWS, _ROWS_IN_THE_TAIL / rate)
    if len(rows) <= size:
        return rows
    return np.sort(random_state.choice(rows, ceil(size), replace=False))


def reference_scores(scores: Array) -> Array:
    """Sort scores, and lower them so that rounding never breaks a tie against a query."""
    return np.sort(scores) * (1 + RELATIVE_TIE)


def ranked(scores: Array, reference: Array, *, among: bool = False) -> Array:
    """Give p-values. With ``among``, the scores are themselves part of the reference."""
    n_as_low = np.searchsorted(reference, scores, side="right")
    return n_as_low / len(reference) if among else (n_as_low + 1) / (len(reference) + 1)


def threshold(reference: Array, rate: float, *, among: bool = False) -> float:
    """Give the score below which a p-value is at most ``rate``."""
    # Counted with the division that gives p-values, so that the two agree to the last bit.
    n_flagged = np.sum(
        np.arange(1, len(reference) + 1) / (len(reference) + (not among)) <= rate
    )
    return float(np.r_[-np.inf, reference][n_flagged + among])


def check_enough(n_rows: int, n_groups: int, rate: float) -> None:
    """Refuse rows that leave nothing to calibrate on, and warn of too few for the rate."""
    if n_rows == 1:
        raise ValueError("X has only 1 sample, apart from duplicates; calibration needs more.")
    if n_groups == 1:
        raise ValueError("All distinct rows are in one group, so leaving it out leaves none.")
    if 1 / (n_rows + 1) > rate:
        found, effect = f"{n_rows} distinct rows", "so predict will flag nothing"
    elif 1 / (n_groups + 1) > rate:
        found, effect = (
            f"{n_groups} groups",
            "so new groups may be flagged more often than that",
        )
    else:
        return
    warn(
        f"Too few to calibrate on: false_alarm_rate={rate:g} needs at least "
        f"{np.ceil(1 / rate) - 1:.0f}, but there are {found}, {effect}. Add data, or raise "
        f"false_alarm_rate to 1/{n_groups + 1}."
    )


def check_independent(scorer: Scorer, resources: Resources) -> None:
    """Warn if rows have their nearest beside them in the table, as in a time series."""
    space, tally = scorer.spaces[0], scorer.tally
    # Sorting alone does that to a single column, or to repeats.
    if len(tally.rows) < 100 or tally.are_draws or len(np.unique(space.view.sources)) < 2:
        return
    rows = thinned(tally.rows, 256)
    problem = replace(scorer.leaving_out(tally.groups[rows]), n_neighbors=1)
    hull = space.hulls.whole
    nearest = solve(hull, hull.table[rows], problem, resources).weights.indices
    share = np.mean((np.abs(nearest - rows) <= _ADJACENT) & (nearest != rows))
    if share > _MOST_ADJACENT_SHARE:
        warn(
            f"For {share:.0%} of the training rows, the nearest other row is next to it in the "
            "table, as in a time series or with repeated measurements. New rows have no such "
            "neighbour, so far more than false_alarm_rate of them may be flagged. Pass groups "
            "to fit, with one label for each subject or stretch of time."
        )
