"""Novelty detection, calibrated on training rows that are left out in turn."""

from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import Tags, check_consistent_length, check_random_state

from .._base import atomic_fit
from .._engine import RELATIVE_TIE, Groups, Problem, is_out_of_range, separate, solve
from .._options import check_flag, check_real
from .._resources import UNDECIDED, UPPER_BOUNDS
from .._typing import Array, Data
from .._validation import check_groups, check_labels, check_rows, check_samples
from .._warn import warn
from ._base import BaseHullEstimator
from ._dask import blockwise
from ._report import BLAME_SOLVES, blamed_columns, labelled, supports
from ._scores import ClassHulls, local_problem

if TYPE_CHECKING:
    import pandas as pd

# With this many calibration rows beyond the threshold, the rate is good to about a tenth.
_ROWS_IN_THE_TAIL = 100
_CALIBRATION_ROWS = 2000


class HullOutlierDetector(BaseHullEstimator):
    r"""Tell whether new samples lie farther from the training rows than is usual, and why.

    The score of a query :math:`q` is minus the root of the least value of

    .. math:: (1 - \lambda) \Big\| \sum_i \alpha_i x_i - q \Big\|^2
              + \lambda \sum_i \alpha_i \|x_i - q\|^2

    over convex weights :math:`\alpha` on its nearest training rows :math:`x_i`. `fit` scores
    training rows too, each against the others, and a query's p-value is its rank among
    those. So it is for new samples only: a training row is its own neighbour.

    Read more in the :ref:`user guide <outliers>`.

    Parameters
    ----------
    false_alarm_rate : float, default=0.05
        The share of ordinary samples that `predict` may flag, between 0 and 1. With fewer
        than ``1 / false_alarm_rate - 1`` distinct rows nothing can be flagged, and `fit`
        warns.

    per_class : bool, default=False
        Whether to score against the nearest class, which needs ``y``. That also finds
        samples that lie between classes.

    n_neighbors : int or None, default=64
        Use only this many distinct rows (of each class), those nearest the query. None
        uses them all.

    locality : float, default=0.1
        The penalty :math:`\lambda`, from 0 up to but not including 1. At 0, all samples
        inside the hull tie with a p-value of 1.

    random_state : int, RandomState instance or None, default=0
        Picks the rows to calibrate on, if there are more than 2,000 and more than
        ``100 / false_alarm_rate``.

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
    calibration_scores_ : ndarray of shape (n_calibration_rows,)
        The scores of the rows that were left out, in rising order. They are lowered by
        1e-9 of themselves, so that rounding never breaks a tie against a query.

    offset_ : float
        A score below this has a p-value of at most ``false_alarm_rate``.

    n_neighbors_ : int or None
        The ``n_neighbors`` that was calibrated, and that scores use until the next `fit`.

    locality_ : float
        Likewise ``locality``.

    row_classes_ : ndarray of shape (n_samples,)
        The number of each training row's class; all 0 without ``per_class``.

    row_labels_ : ndarray of shape (n_samples,)
        The index of ``X`` if it was a pandas DataFrame, and otherwise the positions.

    rows_ : ndarray of shape (n_samples, n_features)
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
    HullMembership : Only decide inside or outside.
    HullErrorDisplay : See whether a model errs more on samples that are farther out.

    Examples
    --------
    >>> import numpy as np
    >>> from skhull import HullOutlierDetector
    >>> X = np.random.default_rng(0).normal(size=(199, 3))
    >>> detector = HullOutlierDetector().fit(X)
    >>> detector.predict([[0, 0, 0], [0, 0, 9]])
    array([ 1, -1])
    >>> detector.report([[0, 0, 9]])[["p_value", "inside", "out_of_range", "blame"]]
       p_value  inside out_of_range blame
    0    0.005   False          [2]   [2]
    """

    _caches = ("_hull", "_class_hulls")

    def __init__(
        self,
        *,
        false_alarm_rate: float = 0.05,
        per_class: bool = False,
        n_neighbors: int | None = 64,
        locality: float = 0.1,
        random_state: Any = 0,
        max_steps: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.per_class = per_class
        self.n_neighbors = n_neighbors
        self.locality = locality
        self.random_state = random_state
        self.max_steps = max_steps
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Data, y: Data = None, groups: Data = None) -> Self:
        """Store the training rows, and learn how far out they are from each other.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            The training rows. Images are flattened, and sparse rows made dense.

        y : array-like of shape (n_samples,), default=None
            Class labels, which only ``per_class`` uses.

        groups : array-like of shape (n_samples,), default=None
            Rows with the same label are left out together, so that the rate holds for
            samples from new groups. Duplicates always are: they count as one row, in the
            group whose label sorts first.

        Returns
        -------
        self : HullOutlierDetector
            The fitted detector.
        """
        random_state = check_random_state(self.random_state)
        y = check_labels(self, y) if self.per_class else None
        self._fit_rows(X)
        check_consistent_length(self.rows_, y)
        n = len(self.rows_)
        groups = check_groups(groups, n)
        self.row_labels_ = np.array(X.index) if hasattr(X, "iloc") else np.arange(n)
        self.row_classes_ = np.unique(np.zeros(n) if y is None else y, return_inverse=True)[1]
        self.n_neighbors_, self.locality_ = self._options.n_neighbors, self._options.locality
        self._build()
        self._calibrate(groups, random_state)
        return self

    def predict(self, X: Data) -> Array:
        """Flag the queries whose p-value is at most ``false_alarm_rate``.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            -1 for an outlier, and otherwise +1.
        """
        return np.where(self.score_samples(X) < self.offset_, -1, 1)

    def decision_function(self, X: Data) -> Array:
        """Give the scores less ``offset_``.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            Negative exactly for the outliers.
        """
        return self.score_samples(X) - self.offset_

    @blockwise
    def score_samples(self, X: Data) -> Array:
        """Give minus the penalised distance to the local hull.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            At most 0, in the units of ``X``. Lower is more unusual.
        """
        return self._score(check_rows(self, X, reset=False))

    @blockwise
    def p_values(self, X: Data) -> Array:
        """Give the chance that an ordinary sample scores as low as each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            ``(k + 1) / (n + 1)``, where k of the n calibration rows score as low or lower.
        """
        return self._ranked(self._score(check_rows(self, X, reset=False)))

    def report(self, X: Data) -> "pd.DataFrame":
        """Tabulate how far out each query is, and why. This needs the ``pandas`` extra.

        Rows are named by their index if they came in a pandas DataFrame, and columns by
        their names if they have any. Otherwise both are given by position.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        pandas.DataFrame
            A row for each query, with these columns:

            - ``distance``: to the hull of all training rows, exactly; 0 inside.
            - ``p_value``: as from `p_values`.
            - ``inside``: as from :meth:`HullMembership.contains`.
            - ``out_of_range``: a list of the columns beyond their training range.
            - ``blame``: a list of up to four columns, led by the one in which a change
              would help the score most. Empty for a query that is inside and not flagged.
            - ``support``: a list of the training rows that make the nearest point of the
              hull, heaviest first.
            - ``weights``: a list of their weights.
        """
        import pandas as pd

        samples = check_samples(self, X, reset=False)
        queries, precision = samples.rows, samples.coarser(self._precision)
        scores = self._score(queries)
        with self._resources(2 * len(queries)) as resources:
            verdict = separate(self._hull, queries, resources, precision=precision)
            nearest = solve(self._hull, queries, Problem(most_local=True), resources)
        self._warn_unless(verdict.converged, UNDECIDED)
        self._warn_unless(nearest.converged, UPPER_BOUNDS)

        suspects = np.flatnonzero(~verdict.inside | (scores < self.offset_))
        problem = local_problem(self.n_neighbors_, self.locality_)
        with self._resources(BLAME_SOLVES * len(suspects)) as resources:
            blame = blamed_columns(self._hull, queries, suspects, problem, resources)

        is_pandas = hasattr(X, "iloc")
        unnamed = X.columns if is_pandas else np.arange(self.n_features_in_)
        names = getattr(self, "feature_names_in_", unnamed)
        out_of_range = list(
            map(np.flatnonzero, is_out_of_range(self._hull, queries, precision))
        )
        support, weights = supports(self._hull.shared(nearest.weights))
        table = {
            "distance": np.where(verdict.inside, 0.0, nearest.distances),
            "p_value": self._ranked(scores),
            "inside": verdict.inside,
            "out_of_range": labelled(out_of_range, names),
            "blame": labelled(blame, names),
            "support": labelled(support, self.row_labels_),
            "weights": [each.tolist() for each in weights],
        }
        return pd.DataFrame(table, index=X.index if is_pandas else None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = bool(self.per_class)
        return tags

    def _check_options(self) -> None:
        check_real(self.false_alarm_rate, "false_alarm_rate", 0, 1, closed="neither")
        check_flag(self.per_class, "per_class")
        local_problem(self.n_neighbors, self.locality)

    def _build(self) -> None:
        super()._build()
        self._class_hulls = ClassHulls(self._hull, self.row_classes_)

    def _calibrate(self, groups: Array, random_state: np.random.RandomState) -> None:
        table, rate = self._hull.table, self._options.false_alarm_rate
        # Neither the group of equal rows nor the draw may depend on the order of the rows.
        least_groups = groups.copy()
        np.minimum.at(least_groups, table.representatives, groups)
        groups = least_groups[table.representatives]
        rows = table.distinct[np.argsort(table.hashes[table.distinct])]
        _check_enough(len(rows), len(np.unique(groups)), rate)
        size = max(_CALIBRATION_ROWS, _ROWS_IN_THE_TAIL / rate)
        if len(rows) > size:
            rows = np.sort(random_state.choice(rows, ceil(size), replace=False))
        scores = self._score(self.rows_[rows], Groups(groups, groups[rows]))
        self.calibration_scores_ = np.sort(scores) * (1 + RELATIVE_TIE)
        # Counted with the division that gives p-values, so that the two agree to the last bit.
        n_flagged_ranks = np.sum(np.arange(1, len(rows) + 1) / (len(rows) + 1) <= rate)
        self.offset_ = float(np.r_[-np.inf, self.calibration_scores_][n_flagged_ranks])

    def _score(self, queries: Array, groups: Groups | None = None) -> Array:
        problem = replace(local_problem(self.n_neighbors_, self.locality_), groups=groups)
        with self._resources(len(queries) * len(self._class_hulls.parts)) as resources:
            blocks = self._class_hulls.score(queries, problem, resources, nearest_only=True)
            nearest, converged = zip(*((b.nearest, b.converged) for b in blocks), strict=True)
        self._warn_unless(np.concatenate(converged), "Their scores may be too low.")
        return 0.0 - np.concatenate(nearest)

    def _ranked(self, scores: Array) -> Array:
        n_as_low = np.searchsorted(self.calibration_scores_, scores, side="right")
        return (n_as_low + 1) / (len(self.calibration_scores_) + 1)


def _check_enough(n_rows: int, n_groups: int, rate: float) -> None:
    """Refuse rows that leave nothing to calibrate on, and warn of too few for the rate."""
    if n_rows == 1:
        raise ValueError("X has only 1 sample, apart from duplicates; calibration needs more.")
    if n_groups == 1:
        raise ValueError("All distinct rows are in one group, so leaving it out leaves none.")
    if 1 / (n_rows + 1) > rate:
        found, effect = f"{n_rows} distinct rows", "so predict will flag nothing"
    elif 1 / (n_groups + 1) > rate:
        found, effect = (
            f"{n_groups} groups",
            "so new groups may be flagged more often than that",
        )
    else:
        return
    warn(
        f"Too few to calibrate on: false_alarm_rate={rate:g} needs at least "
        f"{np.ceil(1 / rate) - 1:.0f}, but there are {found}, {effect}. Add data, or raise "
        f"false_alarm_rate to 1/{n_groups + 1}."
    )
