"""Classification by the nearest class hull."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from .._base import atomic_fit
from .._engine import Groups, Problem, solve
from .._options import check_flag
from .._resources import UPPER_BOUNDS
from .._typing import Array, Data
from .._validation import (
    check_groups,
    check_labels,
    check_rows,
    groups_to_leave_out,
    refuse_groups,
)
from ._base import BaseHullEstimator
from ._dask import blockwise
from ._probabilities import N_LEFT_OUT, fit_width, margins, probabilities
from ._results import HullProjection
from ._scores import ClassHulls, ClassScores, local_problem


class HullDistanceClassifier(ClassifierMixin, TransformerMixin, BaseHullEstimator):
    r"""Give a sample the class whose convex hull is nearest.

    The score of a class with rows :math:`x_i` is the least value of

    .. math:: (1 - \lambda) \Big\| \sum_i \alpha_i x_i - q \Big\|^2
              + \lambda \sum_i \alpha_i \|x_i - q\|^2

    over convex weights :math:`\alpha`. With :math:`\lambda = 0` that is the squared
    distance to its hull. In low dimension a query often lies in several hulls; then the
    class that can rebuild it from the nearest rows wins.

    Read more in the :ref:`user guide <classification>`.

    Parameters
    ----------
    n_neighbors : int, default=None
        Use only this many distinct rows of each class, those nearest the query [1]_.
        None uses them all.

    locality : float, default=0.0
        The penalty :math:`\lambda`, from 0 up to but not including 1, where the rule
        would become the nearest neighbour's.

    leave_one_out : bool, default=True
        Whether `fit_transform` measures each training row against the others. False makes
        it ``fit(X, y).transform(X)``, where a distance of 0 gives each row's label away.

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
    classes_ : ndarray of shape (n_classes,)
        The class labels.

    row_classes_ : ndarray of shape (n_samples,)
        The position in ``classes_`` of each training row's label.

    row_groups_ : ndarray of shape (n_samples,) or None
        The number of each training row's group, if `fit` was given ``groups``.

    rows_ : ndarray or scipy.sparse.csr_array of shape (n_samples, n_features)
        A flattened copy of the training rows. uint8, float16 and float32 keep their dtype.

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
    SupportDisplay : Show the training rows behind a prediction.

    References
    ----------
    .. [1] P. Vincent and Y. Bengio, "K-local hyperplane and convex distance nearest
       neighbor algorithms", NeurIPS 2002.

    Examples
    --------
    >>> from skhull import HullDistanceClassifier
    >>> X, y = [[0, 0], [10, 0], [4, 3], [6, 3]], ["low", "low", "high", "high"]
    >>> model = HullDistanceClassifier().fit(X, y)
    >>> model.transform([[5, 1]])
    array([[2., 1.]])
    >>> model.predict([[5, 1]])
    array(['low'], dtype='<U4')
    """

    _caches = ("_hull", "_packing", "_class_hulls", "_widths")

    def __init__(
        self,
        *,
        n_neighbors: int | None = None,
        locality: float = 0.0,
        leave_one_out: bool = True,
        max_steps: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.locality = locality
        self.leave_one_out = leave_one_out
        self.max_steps = max_steps
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Data, y: Data, groups: Data = None) -> Self:
        """Store the training rows and their classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            The training rows. Images are flattened, and sparse rows stay sparse.

        y : array-like of shape (n_samples,)
            Class labels.

        groups : array-like of shape (n_samples,), default=None
            Rows with the same label are left out together when `predict_proba` fits its
            temperature, so that it holds for samples from new groups.

        Returns
        -------
        self : HullDistanceClassifier
            The fitted classifier.
        """
        y = check_labels(self, y)
        self._fit_rows(X)
        check_consistent_length(self.rows_, y)
        self.classes_, self.row_classes_ = np.unique(y, return_inverse=True)
        self.row_groups_ = None if groups is None else check_groups(groups, len(y))
        self._build()
        return self

    @blockwise
    def predict(self, X: Data) -> Array:
        """Give the class with the highest decision, dropping others as soon as they lose.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            Class labels.
        """
        queries = check_rows(self, X, reset=False)
        blocks = self._scores(queries, nearest_only=True)
        return self.classes_[
            np.concatenate([each.decisions().argmax(axis=1) for each in blocks])
        ]

    def predict_proba(self, X: Data) -> Array:
        """Give a softmax of minus the squared distances, over a temperature.

        The first call fits that temperature on up to 1,000 training rows, left out in turn.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            In the order of ``classes_``. The largest is that of the class that `predict` gives.
        """
        check_is_fitted(self)
        if not self._widths:
            self._widths.append(self._fit_width())
        return self._probabilities(X, self._widths[0])

    @blockwise
    def decision_function(self, X: Data) -> Array:
        """Give minus the distance to each class.

        Classes that tie for the nearest get a bonus: how much nearer their most local
        rows are, in root mean square, than those of the worst of them.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries, n_classes) or (n_queries,)
            With two classes, the second's decision minus the first's.
        """
        blocks = self._scores(check_rows(self, X, reset=False))
        decisions = np.concatenate([each.decisions() for each in blocks])
        return decisions[:, 1] - decisions[:, 0] if len(self.classes_) == 2 else decisions

    @blockwise
    def transform(self, X: Data) -> Array:
        """Give the distance to each class's hull; with ``locality``, the root of its score.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            In the order of ``classes_``.
        """
        return self._distances(check_rows(self, X, reset=False))

    @atomic_fit
    def fit_transform(self, X: Data, y: Data = None, groups: Data = None) -> Array:
        """Fit, and give each training row's distance to each class, with that row left out.

        As with :class:`~sklearn.preprocessing.TargetEncoder`, this differs from
        ``fit(X, y).transform(X)``, unless ``leave_one_out`` is False.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            The training rows. Images are flattened, and sparse rows stay sparse.

        y : array-like of shape (n_samples,)
            Class labels, which are required.

        groups : array-like of shape (n_samples,), default=None
            Rows with the same label are left out together. Without them, a row that has
            a duplicate is at distance 0 from its class.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            As from `transform`. A class that is left out whole counts as being as far
            from that row as the farthest class that remains.
        """
        rows = self.fit(X, y, groups).rows_
        if not self.leave_one_out:
            refuse_groups(groups)
            return self._distances(rows)
        distances = self._distances(rows, groups_to_leave_out(groups, rows.shape[0]))
        remains = np.isfinite(distances)
        farthest = distances.max(axis=1, where=remains, initial=0, keepdims=True)
        return np.where(remains, distances, farthest)

    @blockwise
    def project(self, X: Data) -> dict[Any, HullProjection]:
        """Project queries on the whole hull of each class, whatever the options.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        dict
            A :class:`HullProjection` for each label. Its weights have a column for every
            training row.
        """
        queries = check_rows(self, X, reset=False)
        hulls, problem = self._class_hulls.parts, Problem(most_local=True, with_residuals=True)
        with self._resources(queries.shape[0] * len(self.classes_)) as resources:
            packed = self._packing.pack(queries)
            solutions = [solve(hull, packed, problem, resources) for hull in hulls]
        converged = np.all([each.converged for each in solutions], axis=0)
        self._warn_unless(converged, UPPER_BOUNDS, resources)
        return {
            label: HullProjection._from_solution(solution, hull, self._packing, queries)
            for label, hull, solution in zip(
                self.classes_.tolist(), hulls, solutions, strict=True
            )
        }

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only compared with the names seen in `fit`.

        Returns
        -------
        ndarray of str objects
            ``hull_distance_`` before each class label.
        """
        check_is_fitted(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([f"hull_distance_{label}" for label in self.classes_], object)

    def _check_options(self) -> None:
        local_problem(self.n_neighbors, self.locality)
        check_flag(self.leave_one_out, "leave_one_out")

    def _migrate_from_1(self) -> None:
        self.leave_one_out = False
        super()._migrate_from_1()

    def _migrate_from_3(self) -> None:
        if self.__sklearn_is_fitted__():
            self.row_groups_ = None

    def _build(self) -> None:
        super()._build()
        self._class_hulls = ClassHulls(self._hull, self.row_classes_)
        self._widths: list[float] = []  # One, once probabilities have been asked for.

    def _fit_width(self) -> float:
        table = self._hull.table
        # Chosen by their hashes, they do not depend on the order of the rows.
        rows = np.sort(table.distinct[np.argsort(table.hashes[table.distinct])[:N_LEFT_OUT]])
        groups = table.representatives if self.row_groups_ is None else self.row_groups_
        scores = self._scores(self.rows_[rows], Groups(groups, groups[rows]))
        return fit_width(np.concatenate(list(map(margins, scores))), self.row_classes_[rows])

    @blockwise
    def _probabilities(self, X: Data, width: float) -> Array:
        blocks = self._scores(check_rows(self, X, reset=False))
        return np.concatenate([probabilities(margins(each), width) for each in blocks])

    def _distances(self, queries: Array, groups: Groups | None = None) -> Array:
        return np.concatenate([each.distances for each in self._scores(queries, groups)])

    def _scores(
        self, queries: Array, groups: Groups | None = None, *, nearest_only: bool = False
    ) -> Iterator[ClassScores]:
        """Give the scores block by block, and warn after the last if any did not converge."""
        problem = local_problem(self._options.n_neighbors, self._options.locality)
        problem, converged = replace(problem, groups=groups), []
        with self._resources(queries.shape[0] * len(self.classes_)) as resources:
            hulls, queries = self._class_hulls, self._packing.pack(queries)
            for scores in hulls.score(queries, problem, resources, nearest_only=nearest_only):
                yield scores
                converged.append(scores.converged)
        self._warn_unless(np.concatenate(converged), UPPER_BOUNDS, resources)
