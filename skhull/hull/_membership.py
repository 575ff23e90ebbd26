"""The separating-hyperplane test."""

from dataclasses import replace
from typing import Self

import numpy as np

from .._base import atomic_fit
from .._engine import DEFAULT_TOLERANCE, Verdict, depths, separate
from .._options import check_choice, check_real
from .._resources import UNDECIDED
from .._typing import Array, Data
from .._validation import check_samples
from ._base import BaseHullEstimator
from ._dask import blockwise, is_dask
from ._results import HullSeparation


class HullMembership(BaseHullEstimator):
    """Decide whether samples are inside the convex hull of the training rows, with proofs.

    A query is outside if a hyperplane separates it from every training row, and inside
    if convex weights on those rows rebuild it. The search stops at the first proof, so it
    is quicker than measuring the distance. Columns may have any units.

    Read more in the :ref:`user guide <membership>`.

    Parameters
    ----------
    tol : float or "auto", default="auto"
        A gap up to this size counts as inside, with each column measured in about its
        own spread. ``"auto"`` is 1e-9. The rounding of the data's dtype is always allowed
        on top.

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
    rows_ : ndarray or scipy.sparse.csr_array of shape (n_samples, n_features)
        A flattened copy of the training rows. uint8, float16 and float32 keep their dtype.
        For a Dask array, a handle to its rows on the cluster.

    rows_file_ : dict or None
        If the rows are a memory map too large to copy, where they are.

    sample_shape_ : tuple of int
        The shape of one sample.

    n_features_in_ : int
        The number of values in one sample.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if ``X`` had any.

    See Also
    --------
    ConvexHullProjector : Measure how far outside a sample is.

    Examples
    --------
    >>> from skhull import HullMembership
    >>> hull = HullMembership().fit([[0, 0], [4, 0], [0, 4]])
    >>> hull.contains([[1, 2], [2, 2], [3, 3]])
    array([ True,  True, False])
    """

    def __init__(
        self,
        *,
        tol: float | str = "auto",
        max_steps: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.tol = tol
        self.max_steps = max_steps
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Store the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            The training rows. Images are flattened, and sparse rows stay sparse. A Dask
            array stays on its cluster; see :ref:`scale`.

        y : None
            Ignored.

        Returns
        -------
        self : HullMembership
            The fitted test.
        """
        if is_dask(X):
            self._fit_shards(X)
        else:
            self._fit_rows(X)
        self._build()
        return self

    @blockwise
    def contains(self, X: Data) -> Array:
        """Tell whether each query is in the hull, boundary included.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            True inside.
        """
        return self._verdict(X, with_proofs=False).inside

    def predict(self, X: Data) -> Array:
        """Label each query as scikit-learn's outlier detectors do.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            +1 inside and -1 outside.
        """
        return np.where(self.contains(X), 1, -1)

    @blockwise
    def separate(self, X: Data) -> HullSeparation:
        """Give each verdict with its proof.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        HullSeparation
            A hyperplane for each query outside, and weights for each inside.
        """
        return HullSeparation(**vars(self._verdict(X, with_proofs=True)))

    @blockwise
    def depth(self, X: Data) -> Array:
        """Measure how far inside or outside each query is, whatever the units.

        The depth is 1 − t, for the least t such that the hull, scaled by t about the mean
        of the training rows, holds the query. No affine map of the data changes it. Read
        more in the :ref:`user guide <depth>`.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            1 at the mean, 0 on the boundary, negative outside, and −inf off the span of a
            flat hull. Unless ``tol`` is raised, `contains` is ``depth >= 0``.
        """
        Q, precision = self._packed(check_samples(self, X, reset=False))
        frame = self._frame()
        with self._resources(Q.shape[0]) as resources:
            values, converged = depths(frame, Q, precision, self._tol, resources)
        self._warn_unless(converged, "Their depths may be too large, or spoilt by sentinels.")
        return values

    def _check_options(self) -> None:
        if isinstance(self.tol, str):
            check_choice(self.tol, "tol, unless it is a number,", ["auto"])
        else:
            check_real(self.tol, "tol")

    @property
    def _tol(self) -> float:
        return DEFAULT_TOLERANCE if self._options.tol == "auto" else float(self._options.tol)

    def _verdict(self, X: Data, *, with_proofs: bool) -> Verdict:
        queries = check_samples(self, X, reset=False)
        Q, precision = self._packed(queries)
        with self._resources(Q.shape[0]) as resources:
            verdict = separate(
                self._hull,
                Q,
                resources,
                self._tol,
                precision=precision,
                with_proofs=with_proofs,
            )
        self._warn_unless(verdict.converged, UNDECIDED, resources)
        if not with_proofs:
            return verdict
        return replace(verdict, normals=self._packing.unpack(verdict.normals, queries.rows))
