"""The Hilbert kernel estimate (Devroye, Györfi and Krzyżak, 1998).

Every site has a weight in proportion to |q − xᵢ|^−d, in d dimensions. The number of sites
within a distance r grows as r^d, so each doubling of r adds about the same weight, and the
estimate needs no bandwidth.
"""

from collections.abc import Iterable

from .._distances import DistanceScan, measurable
from .._typing import Array
from .._validation import Samples
from ._base import (
    BaseInterpolator,
    InterpolatingClassifierMixin,
    InterpolatingRegressorMixin,
    memory_blocks,
)
from ._weights import singular_weights


class _HilbertKernel(BaseInterpolator):
    def _build(self) -> None:
        self._index = DistanceScan(measurable(self.sites_))

    def _blocks(self, n_queries: int) -> Iterable[slice]:
        # Twice the query and its weights, which a product with sparse values copies.
        return memory_blocks(n_queries, 2 * sum(self.sites_.shape))

    def _weights(self, queries: Samples) -> Array:
        distances = self._index.distances(measurable(queries.rows))
        return singular_weights(distances, self.sites_.shape[1])


class HilbertKernelRegressor(InterpolatingRegressorMixin, _HilbertKernel):
    r"""Kernel regression with no bandwidth, which passes through every training point.

    The prediction at :math:`x` is the mean of all training targets, with weights
    :math:`\|x - x_i\|^{-d}` for :math:`d` features. It is consistent, though slowly
    (Devroye, Györfi and Krzyżak, 1998). Duplicated rows count as one, with their mean
    target.

    Attributes
    ----------
    sites_ : ndarray of shape (n_sites, n_features)
        The distinct training rows, sorted.
    row_sites_ : ndarray of shape (n_samples,)
        The site of each training row.
    values_ : ndarray of shape (n_sites,) or (n_sites, n_outputs)
        The mean target at each site.
    n_features_in_ : int
        Number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Names of those features, if ``X`` had string column names.
    sample_shape_ : tuple of int
        Shape of one sample in ``fit``.

    See Also
    --------
    InterpolatingNeighborsRegressor : Weights near rows only, and converges faster.

    Examples
    --------
    >>> from skhull import HilbertKernelRegressor
    >>> HilbertKernelRegressor().fit([[0], [4]], [0, 8]).predict([[1], [4]])
    array([2., 8.])
    """


class HilbertKernelClassifier(InterpolatingClassifierMixin, _HilbertKernel):
    r"""Kernel classification with no bandwidth, which keeps every training label.

    All training rows vote, with weights :math:`\|x - x_i\|^{-d}` for :math:`d` features
    (Devroye, Györfi and Krzyżak, 1998). Duplicated rows count as one, and share its vote
    among their labels.

    Attributes
    ----------
    sites_ : ndarray of shape (n_sites, n_features)
        The distinct training rows, sorted.
    row_sites_ : ndarray of shape (n_samples,)
        The site of each training row.
    values_ : sparse array of shape (n_sites, n_classes)
        The share of each class at each site.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        Number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Names of those features, if ``X`` had string column names.
    sample_shape_ : tuple of int
        Shape of one sample in ``fit``.

    See Also
    --------
    InterpolatingNeighborsClassifier : Weights near rows only, and converges faster.

    Examples
    --------
    >>> from skhull import HilbertKernelClassifier
    >>> model = HilbertKernelClassifier().fit([[0], [4]], ["a", "b"])
    >>> model.predict_proba([[1], [4]])
    array([[0.75, 0.25],
           [0.  , 1.  ]])
    """
