"""Taking the readings of a row: its distance, the misfit of each number, and its faults."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._containers import densified
from ..._engine import Groups, Hull, Matrix, Problem, Resources, as_dense, solve, table_of
from ..._typing import Array
from ...hull._results import nearest_points
from ...hull._scores import ClassHulls
from .._table.schema import Batch, Schema
from .checks import FAULT, Check, Checks
from .space import Space, numbers_of

# Relations are learnt among at most this many numbers, as their cost grows with its cube.
_MOST_RELATED = 512
# Added to every variance, lest an exact relation outweigh all else.
_RIDGE = 0.01


class Norms(NamedTuple):
    """What the readings compare with: all training rows, or all but a fold of them."""

    checks: Checks | None
    relations: Array  # (p, p) Turns the residuals of the first p features into misfits.


class Readings(NamedTuple):
    """For m rows: distances (m,), misfits (m, p), and the faults of any of them."""

    distances: Array
    misfits: Array
    faults: Array
    converged: Array

    @property
    def strengths(self) -> Array:
        """The greatest strength (m, n_checks) that each check finds in each row."""
        strengths, faults = np.zeros((len(self.distances), len(Check))), self.faults
        np.maximum.at(strengths, (faults["row"], faults["check"]), faults["strength"])
        return strengths

    @classmethod
    def gathered(cls, parts: Sequence[Self], rows: Sequence[Array]) -> Self:
        """Join the readings of some rows each, which together count from 0."""
        for part, some in zip(parts, rows, strict=True):
            part.faults["row"] = some[part.faults["row"]]
        distances, misfits, faults, converged = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(np.concatenate(rows))
        return cls(distances[order], misfits[order], faults, converged[order])


class Projection(NamedTuple):
    """For m rows: distances to the local hull (m,), and the first p residuals (m, p)."""

    distances: Array
    residuals: Array
    converged: Array


class Scorer:
    """The training rows as points of a space, and their hull."""

    def __init__(
        self, schema: Schema, space: Space, cells: Matrix, classes: Array, problem: Problem
    ) -> None:
        self.schema, self.space, self.problem = schema, space, problem
        self.cells = densified(cells, "X") if space.metric == "table" else cells
        self.points = space.points(schema, self.cells)
        self.hulls = ClassHulls(Hull(table_of(self.points)), classes)
        self.has_classes = len(self.hulls.parts) > 1
        # Misfits would cost vectors of several classes a second solve, for little.
        has_misfits = space.metric == "table" or (
            space.metric == "cosine" and not classes.any()
        )
        n_numbers = len(schema.numbers)
        self.n_related = n_numbers if has_misfits and n_numbers <= _MOST_RELATED else 0

    def project(self, cells: Matrix, resources: Resources, groups: Groups | None) -> Projection:
        points = self.space.points(self.schema, cells)
        problem = replace(self.problem, groups=groups)
        m, p, whole = cells.shape[0], self.n_related, self.hulls.whole
        distances, residuals, converged = np.empty(m), np.empty((m, 0)), np.ones(m, bool)
        if p or not self.has_classes:
            quietly = resources.quietly() if self.has_classes else resources
            solution = solve(whole, points, problem, quietly)
            distances, converged = solution.distances, solution.converged
            if p:
                residuals = as_dense(points - nearest_points(solution, whole, points))[:, :p]
                residuals[np.isnan(as_dense(numbers_of(self.schema, cells)))] = np.nan
        if self.has_classes:
            scores = self.hulls.score(points, problem, resources, nearest_only=True)
            nearest, done = zip(*((x.nearest, x.converged) for x in scores), strict=True)
            distances, converged = np.concatenate(nearest), converged & np.concatenate(done)
        return Projection(distances, residuals, converged)

    def read(self, batch: Batch, projection: Projection, norms: Norms) -> Readings:
        distances, residuals, converged = projection
        misfits = np.abs(np.nan_to_num(residuals) @ norms.relations) * ~np.isnan(residuals)
        faults = np.empty(0, FAULT) if norms.checks is None else norms.checks.faults(batch)
        return Readings(distances, misfits, faults, converged)

    def bytes_per_row(self, cells: Matrix) -> int:
        """Give the memory that taking a row's readings needs."""
        stays_sparse = sparse.issparse(cells) and sparse.issparse(self.cells)
        width = (
            1 + cells.nnz // max(cells.shape[0], 1) if stays_sparse else self.points.shape[1]
        )
        return 64 * (max(width, self.n_related) + len(Check))


def moments(points: Array) -> Array:
    """Give the sums (p + 1, p + 1) of the products of 1 and the features, which add up."""
    padded = np.column_stack([np.ones(len(points)), points])
    return padded.T @ padded


def relations(moments: Array) -> Array:
    """Give the matrix that takes from each residual what the other residuals explain.

    With P the inverse of the features' correlations, (P r)_j / √P_jj is the error of feature
    j's regression on the others, in its standard deviations. Few rows make correlations noisy,
    so the ridge grows with the ratio of features to rows.
    """
    n, p = max(moments[0, 0], 1), len(moments) - 1
    if not p:
        return np.empty((0, 0))
    means = moments[0, 1:] / n
    covariances = moments[1:, 1:] / n - np.outer(means, means)
    deviations = np.sqrt(np.maximum(np.diag(covariances), 0))
    deviations = np.maximum(deviations, max(deviations.mean() / 3, 1e-6))
    ridge = (_RIDGE + (p / n) ** 2) * np.eye(p)
    inverse = np.linalg.inv(covariances / np.outer(deviations, deviations) + ridge)
    return inverse / deviations[:, None] / np.sqrt(np.diag(inverse))
