"""How often events happen in training, and how surprising a batch's count of them is.

Rows in time order come in runs: a whole week is hot, or none of it. So a batch is compared with
stretches of training rows of its own size. The variance of their shares gives the correlation ρ
of two rows in a stretch. The batch's count then has a beta-binomial distribution, which allows
both for ρ and for the error of training's own share. At ρ = 0 that is Fisher's exact test.
"""

import numpy as np
from scipy.special import betaln

from ..._typing import Array

_MOST_STRETCHES = 500
# A stretch has at most this share of the rows, so that there are several to compare.
LONGEST_STRETCH = 0.2


class Usual:
    """The events (n, k) that ``happened`` in a sample of training rows, in their order.

    ``density`` is the sample's share of all rows if those depend on each other, and else None.
    Each event applied to ``sizes`` (k,) of the rows.
    """

    def __init__(
        self, happened: Array, density: float | None, sizes: Array | None = None
    ) -> None:
        self.n_rows, self.density = len(happened), density
        self.counts = happened.sum(axis=0)
        self.sizes = np.full(len(self.counts), self.n_rows) if sizes is None else sizes
        if density:
            self._sums = np.zeros(
                (self.n_rows + 1, len(self.counts)), np.min_scalar_type(self.n_rows)
            )
            np.cumsum(happened, axis=0, out=self._sums[1:])

    @property
    def shares(self) -> Array:
        return self.counts / np.maximum(self.sizes, 1)

    def correlations(self, n_rows: int) -> Array:
        """Give ρ for each event, in stretches of so many training rows."""
        n = self.n_rows
        if not (self.density and n_rows) or n < 2 / LONGEST_STRETCH:
            return np.zeros(len(self.counts))
        width = int(np.clip(n_rows * self.density, 2, LONGEST_STRETCH * n))
        starts = np.linspace(0, n - width, min(n - width + 1, _MOST_STRETCHES)).astype(np.intp)
        shares = (self._sums[starts + width] - self._sums[starts]) / width
        means = shares.mean(axis=0)
        ratios = shares.var(axis=0) / np.maximum(means * (1 - means), 1e-12)
        # The variance of k stretches is uncertain, so it is raised by a standard error.
        ratios *= 1 + np.sqrt(2 * width / n) * (ratios > 2 / width)
        return np.clip((ratios * width - 1) / (width - 1), 0, 1)


def effect_sizes(shares: Array | float, usual: Array | float) -> Array:
    """Give Cohen's h, by which 50% to 60% is as large a change as 0% to 1%."""
    return 2 * (np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(usual)))


def moved(share: float, goal: float, effect: float) -> float:
    """Move a share towards another, by at most an effect of this size."""
    if not effect:
        return float(share)
    step = np.clip(effect_sizes(goal, share), -effect, effect)
    return float(np.sin(np.arcsin(np.sqrt(share)) + step / 2) ** 2)


def chance_of_as_many(counts: Array, correlation: float) -> float:
    """Give the chance of so many events or more, in an ordinary batch.

    ``counts`` (2, 2) has the number of events and of rows, in the batch and in training.
    """
    (count, size), (usual_count, usual_size) = counts
    m = max(round(size), 1)
    k = np.arange(round(count * m / size), m + 1)
    if usual_count >= usual_size:
        return 1.0
    mean = (usual_count + 1) / (usual_size + 1)
    concentration = 1 / (1 / (usual_size + 1) + correlation / max(1 - correlation, 1e-3))
    a, b = mean * concentration, (1 - mean) * concentration
    log_choices = -np.log(m + 1) - betaln(k + 1, m - k + 1)
    return min(1.0, float(np.exp(log_choices + betaln(k + a, m - k + b) - betaln(a, b)).sum()))
