"""Interpolation on the Delaunay triangulation, one simplex at a time.

Lift each site xᵢ to the height |xᵢ|². The lower faces of the lifted sites' hull are the
Delaunay simplices, so of all convex weights α that give a point p, those of its simplex have
the least Σ αᵢ |xᵢ − p|². The engine calls them the most local weights. For a query outside the
hull, p is its nearest point.

Belkin, Hsu and Mitra (2018, arXiv:1806.05161) bound the risk of the predictor.
"""

from itertools import product

import numpy as np
from scipy import sparse

from .._engine import (
    Problem,
    Table,
    affine_frame,
    separate,
    solve,
    upper_envelope,
    weight_matrix,
)
from .._options import check_choice, check_flag
from .._resources import UNDECIDED, ResourcesMixin
from .._typing import Array, Data
from .._validation import Samples, check_samples
from ._base import (
    BaseInterpolator,
    InterpolatingClassifierMixin,
    InterpolatingRegressorMixin,
)
from ._rescaling import RescaledHull, choose_scale

_SIMPLEX, _NEAREST_SITE = Problem(most_local=True), Problem(n_neighbors=1)


class _BaseSimplicial(ResourcesMixin, BaseInterpolator):
    _outside_choices: tuple[str, ...] = ("project", "nearest", "raise")

    def __init__(
        self,
        *,
        outside: str = "project",
        rescale: bool | str = "auto",
        max_steps: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.outside = outside
        self.rescale = rescale
        self.max_steps = max_steps
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def weights(self, X: Data) -> sparse.csr_array:
        """Give the barycentric coordinates of each query, to use on any values.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_queries, n_samples)
            Weights on the training rows; duplicates share theirs equally. With
            ``outside="nan"``, a query outside has an empty row.
        """
        weights = self._weights(check_samples(self, X, reset=False)) @ self._site_means()
        sizes = np.diff(weights.indptr)
        return weight_matrix(sizes, weights.indices, weights.data, len(self.row_sites_))

    def _check_options(self) -> None:
        check_choice(self.outside, "outside", self._outside_choices)
        if isinstance(self.rescale, str):
            check_choice(self.rescale, "rescale, unless True or False,", ["auto"])
        else:
            check_flag(self.rescale, "rescale")

    def _fit_index(self) -> None:
        table = Table(self.sites_)
        self.scale_ = choose_scale(table, self.rescale, self._precision)
        self._index = RescaledHull(table, self.scale_)

    def _build(self) -> None:
        self._index = RescaledHull(Table(self.sites_), self.scale_)

    def _migrate_from_1(self) -> None:
        self.rescale = False
        super()._migrate_from_1()
        if self.__sklearn_is_fitted__():
            self.scale_ = None

    def _weights(self, samples: Samples, problem: Problem = _SIMPLEX) -> sparse.csr_array:
        index, n_queries = self._index, len(samples.rows)
        is_projected = self._is_projected(samples)
        is_merged = index.is_merged_site(samples.rows)
        stretched = index.stretched(samples.rows)
        # Each query takes at most one of these routes. Without one, its row stays empty.
        routes = [(is_projected & ~is_merged, index.rescaled, stretched, problem)]
        if is_merged.any():  # Only its raw values tell such a site from its twin.
            routes.append((is_merged, index.raw, samples.rows, _NEAREST_SITE))
        if self._options.outside == "nearest":
            routes.append((~is_projected, index.rescaled, stretched, _NEAREST_SITE))

        # For each query, its row among the stacked solutions; -1 is an empty row after them.
        positions, n_solved = np.full(n_queries, -1), 0
        parts, converged = [], np.ones(n_queries, bool)
        with self._resources(n_queries) as resources:
            for takes_route, hull, queries, goal in routes:
                which = np.flatnonzero(takes_route)
                solution = solve(hull, queries[which], goal, resources)
                parts.append(solution.weights)
                converged[which] = solution.converged
                positions[which] = n_solved + np.arange(len(which))
                n_solved += len(which)
        self._warn_unless(converged, "Their simplices may not be the nearest or Delaunay.")
        if parts[0].shape[0] == n_queries:
            return parts[0]
        empty_row = sparse.csr_array((1, len(self.sites_)))
        return sparse.vstack([*parts, empty_row], format="csr")[positions]

    def _is_projected(self, samples: Samples) -> Array:
        """Mark the queries that get a simplex: all, or those inside by their raw values."""
        queries, precision = samples.rows, samples.coarser(self._precision)
        if self._options.outside == "project":
            return np.ones(len(queries), bool)
        resources = self._quiet_resources()
        verdict = separate(self._index.raw, queries, resources, precision=precision)
        self._warn_unless(verdict.converged, UNDECIDED)
        if self._options.outside == "raise" and not verdict.inside.all():
            outside = np.flatnonzero(~verdict.inside)
            raise ValueError(
                f"{len(outside)} of {len(queries)} queries are outside the hull of the "
                f"training rows, the first at position {outside[0]}, and outside='raise'."
            )
        return verdict.inside


class SimplicialRegressor(InterpolatingRegressorMixin, _BaseSimplicial):
    r"""Interpolate linearly on the Delaunay triangulation, in any dimension.

    The triangulation is never built. The simplex of a query :math:`q` is the solution of

    .. math:: \min_\alpha \sum_i \alpha_i \|x_i - q\|^2 \quad \text{subject to} \quad
              \sum_i \alpha_i x_i = q, \; \alpha \ge 0, \; \sum_i \alpha_i = 1,

    and the prediction is :math:`\sum_i \alpha_i y_i`. Lattices, flat data, fewer rows than
    columns and columns in different units all work.

    Read more in the :ref:`user guide <interpolation>`.

    Parameters
    ----------
    outside : {"project", "nearest", "nan", "raise"}, default="project"
        What a query outside the hull gets: the value at the nearest point of the hull,
        that of the nearest row, NaN, or an error. Outside is as in
        :class:`HullMembership`.

    rescale : bool or "auto", default="auto"
        Whether to give the columns a common scale, which decides what is near but not what
        is outside. True divides each by its range, as SciPy does. ``"auto"`` rescales only
        if their spreads differ more than tenfold, and then divides each by the power of two
        nearest to its spread. See :ref:`rescaling`.

    max_steps : int, default=None
        The most steps to take for one query. None allows 2,000, plus 20 for each
        training row and 500 for each row that a support could have.

    device : str, default=None
        A torch device, such as ``"cuda"``, on which to pass over the training rows. None
        uses NumPy's BLAS, and needs no torch.

    n_jobs : int, default=None
        The number of threads. None uses as many as BLAS may, so that a parallel search
        does not oversubscribe the machine.

    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    scale_ : ndarray of shape (n_features,) or None
        What each column is divided by, or None if they are not rescaled.
    sites_ : ndarray of shape (n_sites, n_features)
        The distinct training rows, sorted.
    row_sites_ : ndarray of shape (n_samples,)
        The site of each training row.
    values_ : ndarray of shape (n_sites,) or (n_sites, n_outputs)
        The mean target at each site.
    value_ranges_ : ndarray of shape (2, n_sites) or (2, n_sites, n_outputs)
        The least and the greatest target at each site.
    n_features_in_ : int
        Number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Names of those features, if ``X`` had string column names.
    sample_shape_ : tuple of int
        Shape of one sample in ``fit``.

    See Also
    --------
    scipy.interpolate.LinearNDInterpolator : The same interpolant, in a few dimensions.

    References
    ----------
    .. [1] M. Belkin, D. Hsu and P. Mitra, "Overfitting or perfect fitting? Risk bounds
       for classification and regression rules that interpolate", NeurIPS 2018.

    Examples
    --------
    >>> from skhull import SimplicialRegressor
    >>> model = SimplicialRegressor().fit([[0, 0], [4, 0], [0, 4]], [0, 4, 8])
    >>> model.predict([[1, 2], [3, 3]])
    array([5., 6.])
    """

    _outside_choices = ("project", "nearest", "nan", "raise")
    value_ranges_: Array | None

    def envelope(self, X: Data) -> tuple[Array, Array]:
        """Give the least and the greatest value that any weights could give each query.

        They range over all convex weights on the training rows that give the query's point,
        so equal rows count with their own targets. For a query outside, ``outside`` chooses
        the point. Read more in the :ref:`user guide <envelopes>`.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        lower : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The least ``weights @ y``, for each output on its own.
        upper : ndarray of the same shape
            The greatest.
        """
        samples = check_samples(self, X, reset=False)
        if self.value_ranges_ is None:
            raise ValueError(
                "This regressor was stored with only the mean target of its equal rows, and an "
                "envelope needs all of them. Fit it again."
            )
        frame = affine_frame(self._index.raw, self._precision)
        weights = self._weights(samples, Problem())  # Any that give the point will do.
        answered = np.flatnonzero(np.diff(weights.indptr))
        weights = weights[answered]

        ranges = self.value_ranges_.reshape(2, len(self.sites_), -1)
        bounds = np.full((2, len(samples.rows), ranges.shape[2]), np.nan)
        converged = np.ones(len(samples.rows), bool)
        with self._resources(2 * len(answered) * ranges.shape[2]) as resources:
            for (side, sign), k in product(enumerate((-1, 1)), range(ranges.shape[2])):
                tops = upper_envelope(frame, sign * ranges[side, :, k], weights, resources)
                bounds[side, answered, k] = sign * tops.values + 0.0
                converged[answered] &= tops.converged
        self._warn_unless(converged, "Their envelopes may be too wide.")
        # Where the two are equal, rounding may have crossed them.
        lower, upper = np.sort(bounds, axis=0).reshape(2, -1, *self.values_.shape[1:])
        return lower, upper

    def _fit_targets(self, y: Array, first: Array) -> None:
        super()._fit_targets(y, first)
        self.value_ranges_ = np.array([first, first])
        np.minimum.at(self.value_ranges_[0], self.row_sites_, y)
        np.maximum.at(self.value_ranges_[1], self.row_sites_, y)

    def _migrate_from_1(self) -> None:
        super()._migrate_from_1()
        if self.__sklearn_is_fitted__():
            has_copies = len(self.sites_) < len(self.row_sites_)
            self.value_ranges_ = None if has_copies else np.array([self.values_, self.values_])


class SimplicialClassifier(InterpolatingClassifierMixin, _BaseSimplicial):
    """Classify by interpolating class indicators on the Delaunay triangulation.

    Unlike the nearest neighbour's, its error under label noise comes close to the least
    possible as the dimension grows [1]_. Read more in the
    :ref:`user guide <interpolation>`.

    Parameters
    ----------
    outside : {"project", "nearest", "raise"}, default="project"
        What a query outside the hull gets: the class shares at the nearest point of the
        hull, those of the nearest row, or an error. Outside is as in
        :class:`HullMembership`.

    rescale : bool or "auto", default="auto"
        Whether to give the columns a common scale, which decides what is near but not what
        is outside. True divides each by its range, as SciPy does. ``"auto"`` rescales only
        if their spreads differ more than tenfold, and then divides each by the power of two
        nearest to its spread. See :ref:`rescaling`.

    max_steps : int, default=None
        The most steps to take for one query. None allows 2,000, plus 20 for each
        training row and 500 for each row that a support could have.

    device : str, default=None
        A torch device, such as ``"cuda"``, on which to pass over the training rows. None
        uses NumPy's BLAS, and needs no torch.

    n_jobs : int, default=None
        The number of threads. None uses as many as BLAS may, so that a parallel search
        does not oversubscribe the machine.

    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    scale_ : ndarray of shape (n_features,) or None
        What each column is divided by, or None if they are not rescaled.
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
    SimplicialRegressor : The same weights, and how they are found.

    References
    ----------
    .. [1] M. Belkin, D. Hsu and P. Mitra, "Overfitting or perfect fitting? Risk bounds
       for classification and regression rules that interpolate", NeurIPS 2018.

    Examples
    --------
    >>> from skhull import SimplicialClassifier
    >>> model = SimplicialClassifier().fit([[0, 0], [4, 0], [0, 4]], ["a", "a", "b"])
    >>> model.predict_proba([[1, 1]])
    array([[0.75, 0.25]])
    """
