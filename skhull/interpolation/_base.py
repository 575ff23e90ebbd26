"""Prediction from weights, written once for every family of interpolators."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.extmath import safe_sparse_dot

from .._distances import distinct_rows, measurable
from .._typing import Array, Data
from .._validation import check_labels, check_rows, require_target

# Larger blocks are no faster.
_LARGEST_BLOCK_MIB = 128


class BaseInterpolator(BaseEstimator, ABC):
    """Predict by weighting the values at the distinct training rows, the sites.

    A family supplies `_build_index` and `_weights`, and may override `_resolve_options`
    and `_blocks`. A mixin below supplies the values.
    """

    values_: Array | sparse.csr_array

    @abstractmethod
    def _build_index(self) -> Any:
        """Give what `_weights` needs of ``sites_``: it is ``_index``, and not pickled."""

    @abstractmethod
    def _weights(self, queries: Array) -> Array | sparse.csr_array:
        """Give (n_queries, n_sites) weights; an empty sparse row predicts NaN."""

    def _resolve_options(self, n_features: int) -> None:
        """Check the options, and record those that depend on the data."""

    def _blocks(self, n_queries: int) -> Iterable[slice]:
        """Divide the queries among calls of `_weights`."""
        return [slice(0, n_queries)]

    def _fit_sites(self, X: Data, y: Array) -> Array:
        """Find the sites, and give the first training row at each."""
        self.__dict__.pop("values_", None)  # The last fit must not outlive a failed one.
        rows = measurable(check_rows(self, X, reset=True))
        check_consistent_length(rows, y)
        self._resolve_options(rows.shape[1])
        # Sites are sorted by value, so no tie is ever settled by the order of the rows.
        first_rows, self.row_sites_ = distinct_rows(rows)
        self.sites_ = rows[first_rows]
        self._index = self._build_index()
        return first_rows

    def _site_means(self) -> sparse.csr_array:
        """Give the (n_sites, n_rows) matrix that averages the rows at each site."""
        sites = self.row_sites_
        shares = 1 / np.bincount(sites)[sites]
        return sparse.csr_array((shares, (sites, np.arange(len(sites)))))

    def _interpolate(self, X: Data) -> Array:
        queries = measurable(check_rows(self, X, reset=False))
        values = np.empty((len(queries), *self.values_.shape[1:]))
        for block in self._blocks(len(queries)):
            values[block] = self._weighted_values(self._weights(queries[block]))
        return values

    def _weighted_values(self, weights: Array | sparse.csr_array) -> Array:
        values = safe_sparse_dot(weights, self.values_, dense_output=True)
        if isinstance(weights, sparse.csr_array | sparse.csr_matrix):
            values[np.diff(weights.indptr) == 0] = np.nan
        return values

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "values_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.three_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "sites_" in state:
            self._index = self._build_index()


class InterpolatingRegressorMixin(MultiOutputMixin, RegressorMixin, BaseInterpolator):
    """Interpolate the mean target of each site."""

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
        require_target(self, y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        first = y[self._fit_sites(X, y)]
        # Averaging differences keeps a target exact when its duplicates agree.
        self.values_ = first + self._site_means() @ (y - first[self.row_sites_])
        return self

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
        return np.minimum(self._interpolate(X), 1)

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


def memory_blocks(n_queries: int, floats_per_query: int) -> Iterator[slice]:
    """Divide queries into blocks that fit scikit-learn's ``working_memory``."""
    budget = min(get_config()["working_memory"], _LARGEST_BLOCK_MIB) * 2**20
    size = max(1, int(budget // (8 * floats_per_query)))
    return (slice(start, start + size) for start in range(0, n_queries, size))
