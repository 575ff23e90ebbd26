"""Putting the readings on one scale, and joining them in one score.

On that scale, 1 is what few training rows exceed when they are left out. The distance ranks the
ordinary rows. Any other reading is sharp for faults but noisy, so it counts only above a *bar*,
which all readings together pass in few training rows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._typing import Array
from .checks import Check
from .scorer import Readings

# The columns of gauged readings. Those of the checks follow.
DISTANCE, MISFIT, FIRST_CHECK = 0, 1, 2

_FAR = 0.95
# The other readings say little about vectors, so they get fewer of the false alarms.
_FAR_FOR_VECTORS = 0.995
# A number's misfit counts in this quantile of its own, plus this share of the mean of those.
_LARGE_MISFIT, _POOLED = 0.99, 0.3
# Readings can tie, on a lattice or among repeats, but a yardstick needs a length.
_SHORTEST = 1e-3
# Up to this many numbers are suspected of a row's misfit, if theirs is this share of it.
_SUSPECTS, _RIVAL = 3, 0.6


class Evidence(NamedTuple):
    """All that is held against m rows. Faults have their strength on the common scale."""

    scores: Array  # (m,) At most 0, and lower for more.
    gauged: Array  # (m, 2 + n_checks)
    worst_numbers: Array  # (m, 3) Those of the greatest misfits, or -1 for none.
    faults: Array
    converged: Array

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        start = 0
        for part in parts:
            part.faults["row"] += start
            start += len(part.scores)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Yardsticks:
    """The values that count as 0 and 1 for each reading, and the unit of each misfit."""

    usual: Array
    far: Array
    misfit_units: Array
    bar: float = 1.0

    @classmethod
    def learn(cls, distances: Array, misfits: Array, strengths: Array, metric: str) -> Self:
        units = np.quantile(misfits, _LARGE_MISFIT, axis=0) if misfits.size else np.empty(0)
        units = np.maximum(units + _POOLED * units.sum() / max(len(units), 1), _SHORTEST)
        worst = np.max(misfits / units, axis=1, initial=0)
        level = _FAR_FOR_VECTORS if metric == "cosine" else _FAR
        usual = np.array([np.median(distances), np.median(worst)])
        far = np.array([np.quantile(distances, _FAR), np.quantile(worst, level)])
        far = np.maximum(far, usual + np.array([_SHORTEST, 0.1]))
        strong = np.maximum(np.quantile(strengths, level, axis=0, method="higher"), 1)
        unbarred = cls(np.r_[usual, np.zeros(len(Check))], np.r_[far, strong], units)
        greatest = unbarred.gauged(distances, misfits, strengths).max(axis=1)
        return replace(unbarred, bar=max(float(np.quantile(greatest, _FAR, method="lower")), 1))

    def gauged(self, distances: Array, misfits: Array, strengths: Array) -> Array:
        worst = np.max(misfits / self.misfit_units, axis=1, initial=0)
        return (np.column_stack([distances, worst, strengths]) - self.usual) / (
            self.far - self.usual
        )

    def scores(self, distances: Array, gauged: Array) -> Array:
        """Give minus the distance, or the distance as far out as the strongest reading."""
        others = strongest(gauged[:, MISFIT:], self.bar)
        return 0.0 - np.maximum(distances, self.as_distances(others))

    def as_distances(self, gauged: Array) -> Array:
        return self.usual[DISTANCE] + gauged * (self.far - self.usual)[DISTANCE]

    def as_gauged(self, distance: float) -> float:
        return float((distance - self.usual[DISTANCE]) / (self.far - self.usual)[DISTANCE])

    def evidence(self, readings: Readings) -> Evidence:
        distances, misfits, faults, converged = readings
        gauged = self.gauged(distances, misfits, readings.strengths)
        faults["strength"] /= self.far[FIRST_CHECK + faults["check"]]
        sizes = np.column_stack(
            [misfits / self.misfit_units, np.zeros((len(misfits), _SUSPECTS))]
        )
        worst = np.argpartition(-sizes, range(_SUSPECTS), axis=1)[:, :_SUSPECTS]
        sizes = np.take_along_axis(sizes, worst, axis=1)
        worst[sizes <= _RIVAL * sizes[:, :1]] = -1
        return Evidence(self.scores(distances, gauged), gauged, worst, faults, converged)


def strongest(gauged: Array, bar: float) -> Array:
    """Give the greatest of each row's readings if that is above a bar, and otherwise -inf."""
    greatest = gauged.max(axis=1)
    return np.where(greatest > bar * (1 + 1e-6), greatest, -np.inf)
