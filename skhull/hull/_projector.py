"""Projection on the convex hull of the training rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._base import atomic_fit
from .._engine import (
    IN_MEMORY,
    Groups,
    Matrix,
    Packing,
    Problem,
    Solution,
    as_dense,
    as_sparse,
    blocks,
    check_solver,
    chunks,
    less_row,
    solve,
)
from .._options import check_choice, check_flag, check_real
from .._typing import Array, Data
from .._validation import check_rows, groups_to_leave_out, refuse_groups
from .._warn import warn
from ._dask import blockwise, is_dask
from ._frames import check_frame_size, dense_in_frames
from ._geometry import BaseHullGeometry
from ._results import HullProjection, nearest_points

_OUTPUTS = ("distance", "weights", "projection", "residual")
# With so few, the score's noise is already a quarter of a good space's lead over junk.
_FEWEST_SCORED_QUERIES = 20


class ConvexHullProjector(TransformerMixin, BaseHullGeometry):
    r"""Find the nearest point of the training rows' convex hull, exactly.

    For a query :math:`q` and training rows :math:`x_i`, it solves

    .. math:: \min_\alpha \Big\| \sum_i \alpha_i x_i - q \Big\|
              \quad \text{subject to} \quad \alpha \ge 0, \; \sum_i \alpha_i = 1,

    and proves each answer with a separating hyperplane. Where several :math:`\alpha` give
    the nearest point, it reports the most local: the one with the least
    :math:`\sum_i \alpha_i \|x_i - q\|^2`.

    Read more in the :ref:`user guide <projection>`.

    Parameters
    ----------
    output : {"distance", "weights", "projection", "residual"} or tuple, default="distance"
        What `transform` gives: one column of distances, sparse weights with a column for
        each training row, the nearest points, or the queries minus those. A tuple puts
        several side by side. In a pandas or polars table all of them are dense.

    leave_one_out : bool, default=True
        Whether `fit_transform` projects each training row on the hull of the others, so
        that later steps of a pipeline train on features like those of new rows. False
        makes it ``fit(X).transform(X)``, where every distance is 0.

    locality : float, default=0.0
        A penalty :math:`\lambda < 1` on far rows. The weights then minimise
        :math:`(1 - \lambda) \|\sum_i \alpha_i x_i - q\|^2 + \lambda \sum_i \alpha_i
        \|x_i - q\|^2`. Distances and their bounds are the root of that, and so are 0 only
        at a training row. Points and residuals are those of the weights. See :ref:`locality`.

    solver : str, default="auto"
        ``"auto"`` is the exact default. For comparison, ``"gradient_projection"`` is the
        method of [1]_, ``"greedy"`` is a sparse approximation, and any other name is a
        back end of qpsolvers, such as ``"quadprog"``. All give valid weights and bounds,
        but only the default gives exactly 0 inside the hull and the most local weights.
        See :ref:`solvers`.

    tol : float, default=0.0
        Stop when the bounds on a distance differ by at most this share of it. 0 means
        working precision. For ``"greedy"``, 0 means 0.01, and the share is of the widest
        column's range if that is more than the distance.

    max_steps : int, default=None
        The most steps to take for one query. None allows 2,000, plus 20 for each
        training row and 500 for each row that a support could have; with another
        ``solver``, 20,000.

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
    HullMembership : Only decide inside or outside, whatever the units of the columns.
    HullOutlierDetector : Tell whether a sample is farther out than is usual.

    References
    ----------
    .. [1] R. Yousefzadeh, "Deep Learning Generalization and the Convex Hull of Training
       Sets", arXiv:2101.09849, 2021.

    Examples
    --------
    >>> from skhull import ConvexHullProjector
    >>> hull = ConvexHullProjector().fit([[0, 0], [4, 0], [0, 4]])
    >>> hull.transform([[3, 3], [1, 2]])
    array([[1.41421356],
           [0.        ]])
    >>> hull.project([[3, 3]]).weights.toarray()
    array([[0. , 0.5, 0.5]])
    """

    def __init__(
        self,
        *,
        output: str | tuple[str, ...] = "distance",
        leave_one_out: bool = True,
        locality: float = 0.0,
        solver: str = "auto",
        tol: float = 0.0,
        max_steps: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.output = output
        self.leave_one_out = leave_one_out
        self.locality = locality
        self.solver = solver
        self.tol = tol
        self.max_steps = max_steps
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Data, y: Data = None, groups: Data = None) -> Self:
        """Store the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            The training rows. Images are flattened, and sparse rows stay sparse. A Dask
            array stays on its cluster; see :ref:`scale`.

        y : None
            Ignored.

        groups : array-like of shape (n_samples,), default=None
            Ignored. It is here so that pipelines can route it to `fit_transform`.

        Returns
        -------
        self : ConvexHullProjector
            The fitted projector.
        """
        if is_dask(X):
            if self.solver != "auto":
                raise ValueError(
                    f"solver={self.solver!r} cannot work on a Dask training set. Use "
                    f"solver='auto', {IN_MEMORY}"
                )
            self._fit_shards(X)
        else:
            self._fit_rows(X)
        self._build()
        return self

    def project(self, X: Data = None, *, groups: Data = None) -> HullProjection:
        """Project queries on the hull, or each training row on the hull of the others.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...), default=None
            The queries. Without them, each training row is left out in turn. One that has
            a duplicate is then at distance 0, unless they share a group.

        groups : array-like of shape (n_samples,), default=None
            Without ``X``, leave out all training rows that have the same label.

        Returns
        -------
        HullProjection
            The distances, their lower bounds, the weights, the points and the residuals.
        """
        check_is_fitted(self)
        if X is not None and groups is not None:
            raise ValueError("groups label training rows to leave out, so pass no X with them.")
        if X is not None:
            return self._project(X)
        left_out = groups_to_leave_out(groups, self.rows_.shape[0])
        solution = self._solve(self.rows_, _OUTPUTS, left_out)
        return HullProjection._from_solution(
            solution, self._hull, self._packing, self.rows_, left_out
        )

    @dense_in_frames
    @blockwise
    def transform(self, X: Data) -> Array | sparse.csr_array:
        """Project queries on the hull, and give the chosen ``output``.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray or scipy.sparse.csr_array of shape (n_queries, n_features_out)
            Sparse if the output includes the weights, or sparse points or residuals, unless
            ``set_output`` asks for a table.
        """
        queries = check_rows(self, X, reset=False)
        check_frame_size(self, queries.shape[0], self._n_sparse_columns(queries))
        return self._features(self._solve(queries, self._outputs), queries)

    @atomic_fit
    @dense_in_frames
    def fit_transform(
        self, X: Data, y: Data = None, groups: Data = None
    ) -> Array | sparse.csr_array:
        """Fit, and give the ``output`` of each training row on the hull of the others.

        As with :class:`~sklearn.preprocessing.TargetEncoder`, this differs from
        ``fit(X).transform(X)``, unless ``leave_one_out`` is False.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            The training rows. Images are flattened, and sparse rows stay sparse.

        y : None
            Ignored.

        groups : array-like of shape (n_samples,), default=None
            Rows with the same label are left out together. Without them, a row that has
            a duplicate is at distance 0.

        Returns
        -------
        ndarray or scipy.sparse.csr_array of shape (n_samples, n_features_out)
            As from `transform`.
        """
        rows, outputs = self.fit(X).rows_, self._outputs
        check_frame_size(self, rows.shape[0], self._n_sparse_columns(rows))
        if self.leave_one_out:
            left_out = groups_to_leave_out(groups, rows.shape[0])
            return self._features(self._solve(rows, outputs, left_out), rows, left_out)
        refuse_groups(groups)
        own_rows = self._hull.representatives
        solution = Solution.at_rows(own_rows, rows.shape, with_residuals=False)
        if "residual" in outputs:
            zeros = sparse.csr_array if sparse.issparse(rows) else np.zeros
            solution = replace(solution, residuals=zeros(self._hull.table.shape))
        return self._features(solution, rows)

    @blockwise
    def score_samples(self, X: Data) -> Array:
        """Give minus the distance to the hull, so that higher is more like the training set.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            0 inside the hull, and negative outside.
        """
        return 0.0 - self._solve(check_rows(self, X, reset=False), ()).distances

    def score(self, X: Data, y: Data = None) -> float:
        """Measure, without labels, how well this space suits a hull.

        It asks how much nearer to training rows the queries are than mixtures of them. A mixed
        query is ``mean + (a + b - c - d) / 2``, for four queries in seeded orders. That keeps
        their mean and covariance, and destroys the rest of their structure. So no rotation
        changes the score, and features that are merely correlated get about 0. The lead is
        weighted by the distance to the hull, which is near 0 in a space that keeps little.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries: at least 20, and better some hundreds.

        y : None
            Ignored.

        Returns
        -------
        float
            ``(m - n) q / r²``; higher is better. m and n are the median distances of mixed and
            of real queries to their nearest rows, q that of the real ones to the hull, and r
            the root-mean-square distance between rows. It is 0 if most queries are inside.
        """
        queries = check_rows(self, X, reset=False)
        if (m := queries.shape[0]) < _FEWEST_SCORED_QUERIES:
            raise ValueError(
                f"The score needs at least {_FEWEST_SCORED_QUERIES} queries to mix, but X has "
                f"{m}. Use larger test folds, or score_samples for the distances."
            )
        if not np.ptp(self._hull.table.box, axis=0).any():
            raise ValueError("The score needs at least two training rows that differ.")
        to_hull, unit = np.median(self._solve(queries, ()).distances), self._rms_pair_distance()
        real = np.median(self._to_nearest_rows(queries))
        mixed = np.median(np.concatenate(list(map(self._to_nearest_rows, _mixed(queries)))))
        if real - mixed > unit / 20:
            warn(
                "The queries are farther from the training rows than mixtures of them are, so "
                "the score cannot rank this space. If the rows are sorted, as by class, "
                "shuffle the folds: cv=KFold(shuffle=True)."
            )
        return float((mixed - real) / unit * (to_hull / unit))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns; by default those seen in `fit`.

        Returns
        -------
        ndarray of str objects
            ``hull_distance``; ``hull_weight_0`` and so on, by training row;
            ``hull_projection_`` or ``hull_residual_`` before each input name.
        """
        check_is_fitted(self)
        inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = []
        for output in self._outputs:
            if output == "distance":
                names += ["hull_distance"]
            elif output == "weights":
                names += [f"hull_weight_{row}" for row in range(self.rows_.shape[0])]
            else:
                names += [f"hull_{output}_{name}" for name in inputs]
        return np.array(names, object)

    def _check_options(self) -> None:
        outputs = _as_tuple(self.output)
        for output in outputs:
            check_choice(output, "output", _OUTPUTS)
        if not outputs or len(set(outputs)) < len(outputs):
            raise ValueError(f"output must name each of its parts once; got {self.output!r}.")
        check_flag(self.leave_one_out, "leave_one_out")
        check_solver(self.solver)
        check_real(self.tol, "tol", 0, 1)
        check_real(self.locality, "locality", 0, 1)
        if self.locality and self.solver != "auto":
            raise ValueError(f"locality needs solver='auto', not {self.solver!r}.")

    def _migrate_from_1(self) -> None:
        self.locality = 0.0  # It must be there before the options are kept.
        super()._migrate_from_1()

    @property
    def _outputs(self) -> tuple[str, ...]:
        return _as_tuple(self._options.output)

    def _n_sparse_columns(self, queries: Matrix) -> int:
        """Count the columns of the outputs that are sparse for these queries."""
        n, d = self.rows_.shape
        width = d * (sparse.issparse(self.rows_) and sparse.issparse(queries))
        widths = {"distance": 0, "weights": n, "projection": width, "residual": width}
        return sum(widths[output] for output in self._outputs)

    @blockwise
    def _project(self, X: Data) -> HullProjection:
        queries = check_rows(self, X, reset=False)
        return HullProjection._from_solution(
            self._solve(queries, _OUTPUTS), self._hull, self._packing, queries
        )

    def _solve(
        self, queries: Array, outputs: tuple[str, ...], groups: Groups | None = None
    ) -> Solution:
        """Do no more work than the ``outputs`` need."""
        solver, locality = self._options.solver, self._options.locality
        problem = Problem(
            solver=solver,
            tol=self._options.tol,
            locality=locality,
            most_local="weights" in outputs and solver == "auto",
            # Penalised weights tie on a lattice too, and only one path settles that.
            reproducible="weights" in outputs and locality > 0,
            with_residuals="residual" in outputs,
            groups=groups,
        )
        with self._resources(queries.shape[0]) as resources:
            solution = solve(self._hull, self._packing.pack(queries), problem, resources)
        consequence = "Their weights and bounds are still valid."
        self._warn_unless(solution.converged, consequence, resources)
        return solution

    def _to_nearest_rows(self, queries: Array) -> Array:
        packed, problem = self._packing.pack(queries), Problem(n_neighbors=1)
        return solve(self._hull, packed, problem, self._quiet_resources()).distances

    def _features(
        self, solution: Solution, queries: Array, groups: Groups | None = None
    ) -> Array | sparse.csr_array:
        hull, pack, unpack = self._hull, self._packing.pack, self._packing.unpack
        makers = {
            "distance": lambda: solution.distances[:, None],
            "weights": lambda: hull.shared(solution.weights, groups),
            "projection": lambda: unpack(
                nearest_points(solution, hull, pack(queries)), queries
            ),
            "residual": lambda: unpack(solution.residuals, queries),
        }
        parts: list[Any] = [makers[output]() for output in self._outputs]
        if len(parts) == 1:
            return parts[0]
        if any(map(sparse.issparse, parts)):
            return sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")
        return np.hstack(parts)

    def _rms_pair_distance(self) -> float:
        """Give the root of the mean squared distance over all pairs, from the variance."""
        n, unit = self.rows_.shape[0], self._hull.unit
        measure = partial(_moments, origin=self._hull.table.columns.medians, unit=unit)
        rows = self._packing.pack(self.rows_)
        moments = rows.map_chunks(measure) if self._is_sharded() else [measure(rows)]
        total, squares = (np.sum(each, axis=0) for each in zip(*moments, strict=True))
        return unit * np.sqrt(2 * (squares - total @ total / n) / (n - 1))


def _as_tuple(output: Any) -> tuple[str, ...]:
    return tuple(output) if isinstance(output, tuple | list) else (output,)


def _mixed(queries: Matrix) -> Iterator[Matrix]:
    """Give in blocks as many points as there are queries, with their mean and covariance."""
    if (packing := Packing(queries)).used is not None:
        for points in _mixed(packing.pack(queries)):
            yield packing.unpack(as_sparse(points), queries[: len(points)])
        return
    queries = as_sparse(queries) if sparse.issparse(queries) else queries
    (m, width), mean = queries.shape, queries.mean(axis=0, dtype=np.float64)
    order = np.random.default_rng(0).permutation(m)
    # With these shifts a mixture has four different queries, and shares at most one with
    # another. Chance repeats would shrink or stretch a small set, and bias its score.
    orders = [np.roll(order, shift) for shift in (0, 1, 3, 7)]
    for part in blocks(m, 64 * width):
        a, b, c, d = (queries[each[part]].astype(np.float64, copy=False) for each in orders)
        sums = as_dense((a - c) + (b - d))
        yield mean + sums / 2 * np.sqrt(1 - 1 / m)  # Drawing without repeats adds variance.


def _moments(X: Matrix, origin: Array, unit: float) -> tuple[Array, float]:
    """Give the sums of the rows' edges from an origin, and of their squared lengths."""
    if sparse.issparse(X):  # The origin is 0 in all but columns that are mostly stored.
        edges = less_row(X, origin) / unit
        return edges.sum(axis=0), edges.data @ edges.data
    total, squares = np.zeros(X.shape[1]), 0.0
    for part in chunks(*X.shape):
        edges = (X[part] - origin) / unit
        total, squares = total + edges.sum(axis=0), squares + np.vdot(edges, edges)
    return total, squares
