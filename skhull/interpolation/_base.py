"""Prediction from weights, written once for every family of interpolators.

The distinct training rows are the *sites* xᵢ, each with a value yᵢ: its mean target, or its
share of each class. Every family predicts Σ wᵢ(q) yᵢ, with weights that are not negative and
sum to 1. It interpolates because all the weight is on xᵢ when the query q is xᵢ.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.extmath import safe_sparse_dot

from .._base import Estimator, atomic_fit, read_only
from .._containers import Precision
from .._engine import RELATIVE_TIE, Table, blocks
from .._engine import precision as dtype_precision
from .._typing import Array, Data
from .._validation import Samples, check_labels, check_samples, check_targets

# Larger blocks are no faster.
_LARGEST_BLOCK_BYTES = 2**27


class BaseInterpolator(Estimator, ABC):
    """Predict by weighting the values at the distinct training rows, the sites.

    A family supplies `_build`, which makes the ``_index`` of ``sites_``, and `_weights`. It
    may override `_fit_index` and `_blocks`. A mixin below supplies the values.
    """

    values_: Array | sparse.csr_array
    _precision: Precision
    _caches = ("_index",)

    @abstractmethod
    def _weights(self, queries: Samples) -> Array | sparse.csr_array:
        """Give (n_queries, n_sites) weights; an empty sparse row predicts NaN."""

    def _blocks(self, n_queries: int) -> Iterable[slice]:
        """Divide the queries among calls of `_weights`."""
        return [slice(0, n_queries)]

    def _fit_sites(self, X: Data, y: Array) -> Array:
        """Find the sites, and give the first training row at each."""
        rows, self._precision = check_samples(self, X, reset=True)
        check_consistent_length(rows, y)
        table = Table(np.ascontiguousarray(rows))
        # Sites are sorted by value, so no tie is ever settled by the order of the rows.
        first_rows = table.distinct[_lexicographic_order(table[table.distinct])]
        site_of_first_row = np.empty(len(rows), np.intp)
        site_of_first_row[first_rows] = np.arange(len(first_rows))
        self.row_sites_ = site_of_first_row[table.representatives]
        self.sites_ = read_only(table[first_rows])
        self._fit_index()
        return first_rows

    def _fit_index(self) -> None:
        """Learn what the family needs from the sites, and make their ``_index``."""
        self._build()

    def _site_means(self) -> sparse.csr_array:
        """Give the (n_sites, n_rows) matrix that averages the rows at each site."""
        sites = self.row_sites_
        shares = 1 / np.bincount(sites)[sites]
        return sparse.csr_array((shares, (sites, np.arange(len(sites)))))

    def _interpolate(self, X: Data) -> Array:
        queries, precision = check_samples(self, X, reset=False)
        values = np.empty((len(queries), *self.values_.shape[1:]))
        for block in self._blocks(len(queries)):
            weights = self._weights(Samples(queries[block], precision))
            values[block] = self._weighted_values(weights)
        return values

    def _weighted_values(self, weights: Array | sparse.csr_array) -> Array:
        values = safe_sparse_dot(weights, self.values_, dense_output=True)
        if isinstance(weights, sparse.csr_array | sparse.csr_matrix):
            values[np.diff(weights.indptr) == 0] = np.nan
        return values

    def _migrate_from_1(self) -> None:
        super()._migrate_from_1()
        if self.__sklearn_is_fitted__():
            self._precision = dtype_precision(self.sites_.dtype)


class InterpolatingRegressorMixin(MultiOutputMixin, RegressorMixin, BaseInterpolator):
    """Interpolate the mean target of each site."""

    @atomic_fit
    def fit(self, X: Data, y: Data) -> Self:
        """Store the distinct rows of ``X`` and the mean target at each.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            Training rows. Images are flattened.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets.

        Returns
        -------
        self
            The fitted regressor.
        """
        y = check_targets(self, y)
        first = y[self._fit_sites(X, y)]
        self._fit_targets(y, first)
        return self

    def _fit_targets(self, y: Array, first: Array) -> None:
        """Keep what is needed of the targets. ``first`` has that of each site's first row."""
        # Averaging differences keeps a target exact when its duplicates agree.
        self.values_ = first + self._site_means() @ (y - first[self.row_sites_])

    def predict(self, X: Data) -> Array:
        """Interpolate the targets.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            Queries.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            Weighted means of the targets. A training row gets its own target exactly,
            or the mean over its duplicates.
        """
        return self._interpolate(X)


class InterpolatingClassifierMixin(ClassifierMixin, BaseInterpolator):
    """Interpolate the share of each class at each site."""

    @atomic_fit
    def fit(self, X: Data, y: Data) -> Self:
        """Store the distinct rows of ``X`` and the share of each class at each.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            Training rows. Images are flattened.
        y : array-like of shape (n_samples,)
            Class labels.

        Returns
        -------
        self
            The fitted classifier.
        """
        y = check_labels(self, y)
        self._fit_sites(X, y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        counts = sparse.csr_array((np.ones(len(y)), (self.row_sites_, labels)))
        counts.data /= np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
        self.values_ = counts
        return self

    def predict_proba(self, X: Data) -> Array:
        """Interpolate the indicator of each class.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            Queries.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            The weight on each class, in the order of ``classes_``.
        """
        # A sum of weights can round to just above 1, which metrics refuse.
        shares = np.minimum(self._interpolate(X), 1)
        # Shares within rounding of the largest are made equal, so that argmax gives the first.
        is_tied = shares >= shares.max(axis=1, keepdims=True) * (1 - RELATIVE_TIE)
        return np.where(is_tied, shares.mean(axis=1, where=is_tied, keepdims=True), shares)

    def predict(self, X: Data) -> Array:
        """Give the class with the most weight; of several, the first in ``classes_``.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            Queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            Labels. A training row gets its own, or the commonest among its duplicates.
        """
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]


def memory_blocks(n_queries: int, floats_per_query: int) -> list[slice]:
    """Divide queries into blocks that fit scikit-learn's ``working_memory``."""
    bytes_each = 8 * floats_per_query
    return blocks(n_queries, bytes_each, largest=_LARGEST_BLOCK_BYTES // bytes_each)


def _lexicographic_order(rows: Array) -> Array:
    """Sort rows by their first column, then their second, and so on.

    Each row becomes one string of bytes, which is many times faster than ``np.lexsort`` if the
    rows are wide.
    """
    bits = np.add(rows, 0).view(f"i{rows.itemsize}")  # A copy, in which −0.0 has become 0.0.
    if rows.dtype.kind == "f":
        # Flip every bit of a negative float, and the sign bit of any other. Read without a
        # sign, the bits then sort as the values do.
        bits ^= (bits >> (8 * rows.itemsize - 1)) | np.iinfo(bits.dtype).min
    bits = bits.astype(bits.dtype.newbyteorder(">"))  # Strings compare from their first byte.
    return np.argsort(bits.view(f"V{bits[0].nbytes}").ravel())
