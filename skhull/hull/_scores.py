"""Scoring queries against the hull of each class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.utils import gen_batches

from .._engine import Hull, Problem, Resources, Shadow, solve
from .._options import check_integer, check_real
from .._typing import Array

# Distances this close, relative to themselves and to the spread of typical rows, are tied.
RELATIVE_TIE, _ABSOLUTE_TIE = 1e-9, 1e-11
# For classes this small, the least solve costs far more than a plain product.
_SMALL_CLASS = 256


def local_problem(n_neighbors: int | None, locality: float) -> Problem:
    """Check the options of a local, penalised hull."""
    if n_neighbors is not None:
        check_integer(n_neighbors, "n_neighbors")
    check_real(locality, "locality", 0, 1)
    return Problem(n_neighbors=n_neighbors, locality=locality)


def class_hulls(hull: Hull, labels: Array) -> list[Hull]:
    """Split a hull by ``labels``, which count from 0."""
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return [hull.part(rows) for rows in members]


def hull_of_means(hulls: Sequence[Hull]) -> Hull:
    """Give a hull with one row for each class, near its mean, for `likeliest_classes`."""
    samples = (hull.X[hull.members[:: 1 + len(hull.members) // 1024]] for hull in hulls)
    return Hull(np.array([sample.mean(axis=0, dtype=np.float64) for sample in samples]))


def likeliest_classes(means: Hull, Q: Array, n_jobs: int | None) -> Array:
    """Guess each query's class. A good guess saves time, and a bad one changes nothing."""
    return solve(means, Q, Problem(n_neighbors=1), Resources(n_jobs=n_jobs)).weights.indices


class ClassScores:
    """The distances (m, n_classes) of some queries, filled in only as far as is needed.

    If the problem leaves groups out, duplicates must share their group. A class that is
    left out whole is infinitely far.
    """

    def __init__(
        self, hulls: Sequence[Hull], Q: Array, problem: Problem, resources: Resources
    ) -> None:
        self.hulls, self.Q, self.problem, self.resources = hulls, Q, problem, resources
        self.distances = np.full((len(Q), len(hulls)), np.inf)
        self.nearest = np.full(len(Q), np.inf)
        self.converged = np.ones(len(Q), bool)

    def measure_all(self) -> None:
        for label in range(len(self.hulls)):
            self._measure(label, np.arange(len(self.Q)), bounded=False)

    def measure_nearest(self, guesses: Array, shadow: Shadow | None = None) -> None:
        """Measure each query's likeliest class, and others only until they are sure to lose."""
        for label in range(len(self.hulls)):
            self._measure(label, np.flatnonzero(guesses == label), bounded=False)
        shadows = shadow.cast(self.Q) if shadow else self.Q
        for label in range(len(self.hulls)):
            which = np.flatnonzero(guesses != label)
            if shadow:
                bars = self._with_ties(self.nearest[which])
                has_lost = shadow.are_beyond(label, shadows[which], bars, self._quietly())
                self.resources.progress(int(has_lost.sum()))
                which = which[~has_lost]
            self._measure(label, which, bounded=True)

    def decisions(self) -> Array:
        """Give minus the distances, with a bonus that ranks tied classes by their locality."""
        nearest = self.nearest[:, None]
        tied = self.distances <= self._with_ties(nearest)
        tied &= tied.sum(axis=1, keepdims=True) > 1
        radii = np.zeros(tied.shape)
        problem = replace(self.problem, most_local=True)
        for label in np.flatnonzero(tied.any(axis=0)).tolist():
            which = np.flatnonzero(tied[:, label])
            solution = solve(self.hulls[label], self.Q[which], problem, self._quietly())
            radii[which, label] = solution.radii
            self.converged[which] &= solution.converged
        # Radii that differ by rounding are made equal, so that the first class always wins.
        least = np.min(radii, axis=1, where=tied, initial=np.inf, keepdims=True)
        radii = np.where(tied & (radii <= self._with_ties(least)), least, radii)
        return np.where(
            tied, radii.max(axis=1, keepdims=True) - radii - nearest, -self.distances
        )

    def _quietly(self) -> Resources:
        return replace(self.resources, progress=lambda count: None)

    def _with_ties(self, distances: Array) -> Array:
        return distances * (1 + RELATIVE_TIE) + _ABSOLUTE_TIE * self.hulls[0].typical[1].max()

    def _measure(self, label: int, which: Array, *, bounded: bool) -> None:
        hull, groups = self.hulls[label], self.problem.groups
        bars, is_needed = self._with_ties(self.nearest[which]), np.ones(len(which), bool)
        if groups and np.ptp(present := groups[0][hull.distinct]) == 0:
            is_needed &= groups[1][which] != present[0]
        if bounded and len(hull.distinct) <= _SMALL_CLASS:
            is_needed &= ~(_crude_bounds(hull, self.Q, which) > bars)
        self.resources.progress(int(np.sum(~is_needed)))
        which, bars = which[is_needed], bars[is_needed]
        if not len(which):
            return
        groups = groups and (groups[0], groups[1][which])
        problem = replace(self.problem, bars=bars if bounded else None, groups=groups)
        solution = solve(hull, self.Q[which], problem, self.resources)
        self.distances[which, label] = np.where(solution.separated, np.inf, solution.distances)
        self.nearest[which] = np.minimum(self.nearest[which], self.distances[which, label])
        self.converged[which] &= solution.converged


def _crude_bounds(hull: Hull, Q: Array, which: Array) -> Array:
    """Give the gaps along the lines from a hull's mean to some queries."""
    rows = hull.X[hull.distinct].astype(np.float64)
    mean, bounds = rows.mean(axis=0), np.empty(len(which))
    edges = (rows - mean) / hull.unit
    for part in gen_batches(len(which) or 1, 1 + 2**16 // Q.shape[1]):
        with np.errstate(over="ignore", invalid="ignore"):  # NaN is no bound.
            targets = (Q[which[part]] - mean) / hull.unit
            lengths = np.sqrt(np.einsum("ij,ij->i", targets, targets))
            bounds[part] = lengths - (edges @ targets.T).max(axis=0) / lengths
    return bounds * hull.unit
