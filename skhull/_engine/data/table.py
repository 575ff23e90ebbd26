"""The training rows, and what one reading of them tells: hashes, copies and column sizes."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from ..runtime.batching import chunks
from ..runtime.vectors import Array
from ..tolerances import LARGEST_VALUE
from ..tuning import CALL_VALUES
from .columns import Columns, describe_columns, sample_size
from .rows import as_rows, hash_and_bound


class BaseTable(ABC):
    """Finite rows (n, d) of uint8, float16, float32 or float64, wherever they are kept.

    Attributes
    ----------
    hashes : ndarray of shape (n,)
        They depend on a row's values alone, not on its dtype or its position.
    box : ndarray of shape (2, d)
        The least and greatest value of each column.
    representatives : ndarray of shape (n,)
        For each row, the first that equals it.
    has_sparse_results : bool
        Whether the rows came sparse. Then so are the points and normals of sparse queries.
    """

    has_sparse_results = False
    shape: tuple[int, int]
    dtype: np.dtype
    hashes: Array
    box: Array
    representatives: Array

    @abstractmethod
    def __getitem__(self, indices: Any) -> Array:
        """Give some rows, in their own dtype."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def row_size(self) -> int:
        """How many values a typical row stores."""
        return self.shape[1]

    @cached_property
    def distinct(self) -> Array:
        """The rows that are their own representatives."""
        return np.flatnonzero(self.representatives == np.arange(len(self)))

    def sample(self) -> Array:
        """Give the distinct rows of least hash: a sample that no order of the rows changes."""
        chosen, size = self.distinct, sample_size(self.shape[1])
        if len(chosen) > size:
            chosen = np.sort(chosen[np.argpartition(self.hashes[chosen], size)[:size]])
        return self[chosen]

    @cached_property
    def columns(self) -> Columns:
        """The median and the spread of each column, in the `sample`."""
        return describe_columns(self.sample(), self.box)

    def _first_copies(self, rows: Array) -> Array:
        """For each of some rows, in rising order, find the first of them that equals it."""
        hashes = self.hashes[rows]
        order = np.argsort(hashes)
        is_new = np.concatenate([[True], hashes[order[1:]] != hashes[order[:-1]]])
        if is_new.all():
            return rows
        firsts = np.empty_like(rows)
        runs = np.minimum.reduceat(rows[order], np.flatnonzero(is_new))
        firsts[order] = runs[np.cumsum(is_new) - 1]
        # Different rows can share a hash, so compare their values.
        copies = np.flatnonzero(firsts != rows)
        for part in chunks(len(copies), self.row_size):
            some = copies[part]
            differ = some[(self[rows[some]] != self[firsts[some]]).sum(axis=1) > 0]
            firsts[differ] = rows[differ]
        return firsts


class Table(BaseTable):
    """The rows of a C-contiguous array ``X``, which is not copied and must not change."""

    def __init__(self, X: Array) -> None:
        n, d = self.shape = X.shape
        self.X, self.dtype = X, X.dtype
        self.hashes, self.box = np.empty(n, np.uint64), np.array([X[0], X[0]], np.float64)
        rows = as_rows(X, np.ones(d), self.hashes)
        for part in chunks(n, d + 64, limit=CALL_VALUES):
            hash_and_bound(rows, part.start, part.stop, self.box, np.empty(d))
        check_peak(np.abs(self.box).max())
        self.representatives = self._first_copies(np.arange(n))

    def __getitem__(self, indices: Any) -> Array:
        return self.X[indices]


def check_peak(peak: float) -> None:
    """Refuse data whose largest absolute value could make a distance overflow."""
    if peak > LARGEST_VALUE:
        raise ValueError(
            f"X has values beyond {LARGEST_VALUE:g}, where distances overflow. Rescale it."
        )
