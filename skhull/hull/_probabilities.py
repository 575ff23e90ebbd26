"""Class probabilities: a softmax of minus the squared distances, with one temperature.

Squares could overflow, so the work is done on their roots: *margins*, and a *width* for the
temperature.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from .._typing import Array
from .._warn import warn
from ._scores import ClassScores

# The temperature is fitted on this many rows.
N_LEFT_OUT = 1000
# A network separates the rows that it was trained on better than any new ones. So the mean
# confidence is kept below this, however many of the left-out rows are right.
_MOST_CONFIDENT = 0.98


def margins(scores: ClassScores) -> Array:
    """Give √(d² − d₀²) for each class, with d₀ the least distance. The winner has the first 0.

    A class that ties with it gets the lead of the winner's decision instead.
    """
    distances, nearest = scores.distances, scores.nearest[:, None]
    decisions = scores.decisions()
    with np.errstate(invalid="ignore"):  # A query may have left out every row.
        leads = decisions.max(axis=1, keepdims=True) - decisions
        beyond = np.sqrt(distances - nearest) * np.sqrt(distances + nearest)
    return np.where(scores.tied, leads, beyond)


def probabilities(margins: Array, width: float) -> Array:
    with np.errstate(over="ignore"):
        found = softmax(-((margins / width) ** 2), axis=1)
    # A margin too small to change a probability must still decide.
    winners = np.arange(len(found)), margins.argmin(axis=1)
    found[winners] = np.minimum(np.nextafter(found[winners], 2), 1)
    return found


def fit_width(margins: Array, classes: Array) -> float:
    """Give the width at which left-out rows are as confident, on average, as they are right.

    Where hulls overlap, that would make some rows nearly certain and wrong. So the width is at
    least that of the greatest likelihood.
    """
    # A row that is the last of its class cannot be right.
    is_scored = np.isfinite(margins[np.arange(len(classes)), classes])
    margins, classes, n = margins[is_scored], classes[is_scored], is_scored.sum()
    if not len(losing := margins[np.isfinite(margins) & (margins > 0)]):
        if margins.shape[1] > 1:
            warn(
                "Too few rows in each class to fit a temperature: probabilities are arbitrary."
            )
        return 1.0
    usual = np.median(losing)

    def left_out(log_ratio: float) -> Array:
        return probabilities(margins, usual * np.exp(log_ratio))

    def confidence(log_ratio: float) -> float:
        return float(left_out(log_ratio).max(axis=1).mean())

    def loss(log_ratio: float) -> float:
        """No one row, such as an extreme one with a wrong label, can cost much."""
        return float(-np.log(left_out(log_ratio)[np.arange(n), classes] + 1 / n**2).sum())

    # By Laplace's rule, so that a few rows that are all right do not make it certain.
    accuracy = (np.sum(margins.argmin(axis=1) == classes) + 1) / (n + 2)
    least, most = -12, 4
    goal = np.clip(min(accuracy, _MOST_CONFIDENT), confidence(most), confidence(least))
    matched = brentq(lambda x: confidence(x) - goal, least, most)
    return float(usual * np.exp(min(np.arange(matched, most + 0.01, 0.05), key=loss)))
