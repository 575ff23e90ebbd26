"""The training rows that are most like a flagged row, apart from its blamed values."""

from functools import cached_property

import numpy as np

from ..._engine import as_dense, chunks
from ..._typing import Array
from .._score.fitted import Fitted

N_SIMILAR = 9
# A column is named as the context of another if it explains this share of its variance.
_RELATED = 0.3


class Similar:
    """Searches the sample of a table, by the features that are related to the blamed ones."""

    def __init__(self, fitted: Fitted) -> None:
        self.scorer, self.rows = fitted.scorer, np.sort(fitted.sample)
        self.sources = self.scorer.space.sources(fitted.schema)
        points = as_dense(self.scorer.points[self.rows]).astype(np.float64)
        self._means, deviations = points.mean(axis=0), points.std(axis=0)
        self._deviations = np.where(deviations > 0, deviations, 1)
        self._points = self._standardised(points)

    def to(self, cells: Array, is_blamed: Array) -> Array:
        """Give (m, k) training rows for m rows of cells, the nearest first."""
        k = min(N_SIMILAR, len(self.rows))
        found, squares = np.empty((len(cells), k), np.intp), self._points**2
        for part in chunks(len(cells), len(self.rows), limit=2**20):
            points = self._standardised(
                self.scorer.space.points(self.scorer.schema, cells[part])
            )
            is_own = is_blamed[part][:, self.sources]
            weights = (
                is_own.astype(np.float32) @ self._relatedness + np.float32(1e-3)
            ) * ~is_own
            distances = weights @ squares.T - 2 * (weights * points) @ self._points.T
            nearest = np.argpartition(distances, k - 1)[:, :k]
            order = np.argsort(np.take_along_axis(distances, nearest, axis=1), kind="stable")
            found[part] = self.rows[np.take_along_axis(nearest, order, axis=1)]
        return found

    def likeliest_first(self, cells: Array, suspects: Array) -> Array:
        """Sort each row's suspect numbers (m, k) by how near a training row is without them.

        A misfit alone often accuses the wrong column: an odd value draws the nearest point to
        extreme rows, which differ in other columns too. A suspect of -1 stands for none.
        """
        features = np.searchsorted(self.scorer.schema.numbers, suspects)
        nearest, lengths = np.empty(suspects.shape), np.sum(self._points**2, axis=1)
        for part in chunks(len(cells), len(self.rows), limit=2**18):
            points = self._standardised(
                self.scorer.space.points(self.scorer.schema, cells[part])
            )
            squares = lengths - 2 * points @ self._points.T
            for k, own in enumerate(features[part].T):
                theirs = self._points.T[own]
                values = points[np.arange(len(own)), own, None]
                nearest[part, k] = np.min(squares - (theirs - values) ** 2, axis=1)
        order = np.argsort(np.where(suspects >= 0, nearest, np.inf), kind="stable")
        return np.take_along_axis(suspects, order, axis=1)

    def partner(self, column: int, suspect: int | None) -> int | None:
        """Give another column that says enough about this one: a suspect, or else the best."""
        is_own = self.sources == column
        shares = self._relatedness[is_own].max(axis=0, initial=0) * ~is_own
        if shares[self.sources == suspect].max(initial=0) > _RELATED**2:
            return suspect
        return int(self.sources[shares.argmax()]) if shares.max() > _RELATED**2 else None

    def deviations(self, point: Array) -> Array:
        """Give how far each feature of a point (1, d) is from the sample's mean."""
        return as_dense(point)[0] - self._means

    @cached_property
    def _relatedness(self) -> Array:
        """The correlations' fourth powers, so that many weak ones do not drown a strong."""
        return (self._points.T @ self._points / len(self.rows)) ** 4

    def _standardised(self, points: Array) -> Array:
        return np.clip((points - self._means) / self._deviations, -1e6, 1e6).astype(np.float32)


def typical(values: Array, *, are_levels: bool) -> Array:
    """Give for each row of values (m, k) the commonest level, or the median number."""
    if are_levels:
        places = np.sum(values[:, :, None] == values[:, None], axis=2).argmax(axis=1)
    else:
        values = np.sort(values)
        places = np.maximum(np.sum(~np.isnan(values), axis=1) - 1, 0) // 2
    return values[np.arange(len(values)), places]
