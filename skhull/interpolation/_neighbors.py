"""The weighted and interpolated nearest-neighbour scheme.

The k nearest sites have weights in proportion to |q − xᵢ|^−δ. For δ < d / 2, in d dimensions,
the square of that is integrable around a site, so a noisy target makes only a narrow spike and
the variance still falls as 1 / k (Belkin, Hsu and Mitra, 2018, arXiv:1806.05161).
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from .._distances import measurable
from .._options import check_choice, check_integer, check_real
from .._validation import Samples
from ._base import (
    BaseInterpolator,
    InterpolatingClassifierMixin,
    InterpolatingRegressorMixin,
    memory_blocks,
)
from ._search import NeighborSearch
from ._weights import singular_weights


class _InterpolatingNeighbors(BaseInterpolator):
    def __init__(self, *, n_neighbors: int = 10, power: float | str = "auto") -> None:
        self.n_neighbors = n_neighbors
        self.power = power

    def _check_options(self) -> None:
        check_integer(self.n_neighbors, "n_neighbors")
        if isinstance(self.power, str):
            check_choice(self.power, "power", ["auto"])
        else:
            check_real(self.power, "power", closed="neither")

    def _fit_index(self) -> None:
        is_auto = self.power == "auto"
        self.power_ = min(2.0, self.n_features_in_ / 4) if is_auto else float(self.power)
        self._build()

    def _build(self) -> None:
        self._index = NeighborSearch(measurable(self.sites_), self._options.n_neighbors)

    def _blocks(self, n_queries: int) -> Iterable[slice]:
        # Copies of the query in the search, and the distances and indices of its neighbours.
        floats_per_query = 3 * self.sites_.shape[1] + 8 * self._index.n_neighbors
        return memory_blocks(n_queries, floats_per_query)

    def _weights(self, queries: Samples) -> sparse.csr_array:
        distances, indices = self._index.nearest(measurable(queries.rows))
        weights = singular_weights(distances, self.power_)
        starts = np.arange(0, weights.size + 1, weights.shape[1])
        return sparse.csr_array(
            (weights.ravel(), indices.ravel(), starts),
            shape=(len(weights), len(self.sites_)),
        )


class InterpolatingNeighborsRegressor(InterpolatingRegressorMixin, _InterpolatingNeighbors):
    r"""Nearest-neighbour regression that passes through every training point.

    The prediction at :math:`x` is the mean of the targets of its nearest training rows,
    with weights :math:`\|x - x_i\|^{-\delta}`. It fits noisy targets exactly, and yet
    converges at the optimal rate (Belkin, Hsu and Mitra, 2018, arXiv:1806.05161).
    Duplicated rows count as one, with their mean target.

    Parameters
    ----------
    n_neighbors : int, default=10
        Number of distinct training rows to weight, or all of them if there are fewer.
        On noisy data it must grow with the training set for the error to vanish.
    power : float or "auto", default="auto"
        The positive exponent δ. ``"auto"`` is min(2, d / 4) for d features: the scheme
        is consistent only below d / 2.

    Attributes
    ----------
    power_ : float
        The exponent in use.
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
    HilbertKernelRegressor : Weights every training row, and has no options.

    Examples
    --------
    >>> from skhull import InterpolatingNeighborsRegressor
    >>> model = InterpolatingNeighborsRegressor(n_neighbors=2, power=1)
    >>> model.fit([[0], [10], [20]], [5, 7, 9]).predict([[10], [12.5]])
    array([7. , 7.5])
    """


class InterpolatingNeighborsClassifier(InterpolatingClassifierMixin, _InterpolatingNeighbors):
    r"""Nearest-neighbour classification that gives every training row its own label.

    The nearest training rows of :math:`x` vote, with weights
    :math:`\|x - x_i\|^{-\delta}` (Belkin, Hsu and Mitra, 2018, arXiv:1806.05161).
    Duplicated rows count as one, and share its vote among their labels.

    Parameters
    ----------
    n_neighbors : int, default=10
        Number of distinct training rows to weight, or all of them if there are fewer.
        On noisy data it must grow with the training set for the error to vanish.
    power : float or "auto", default="auto"
        The positive exponent δ. ``"auto"`` is min(2, d / 4) for d features: the scheme
        is consistent only below d / 2.

    Attributes
    ----------
    power_ : float
        The exponent in use.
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
    HilbertKernelClassifier : Weights every training row, and has no options.

    Examples
    --------
    >>> from skhull import InterpolatingNeighborsClassifier
    >>> model = InterpolatingNeighborsClassifier(n_neighbors=2, power=1)
    >>> model.fit([[0], [10], [20]], ["a", "b", "a"]).predict_proba([[10], [12.5]])
    array([[0.  , 1.  ],
           [0.25, 0.75]])
    """
