"""Novelty detection, calibrated on training rows that are left out in turn."""

from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import atomic_fit, read_only
from .._containers import densified
from .._options import check_choice, check_flag, check_real
from .._resources import UNDECIDED, UPPER_BOUNDS
from .._typing import Array, Data
from .._validation import check_groups, check_labels
from ..hull._base import BaseHullEstimator
from ..hull._dask import blockwise
from ..hull._scores import local_problem
from ..hull._storage import keep_rows
from . import _stored
from ._audit.audit import HullAudit, audit
from ._audit.model import Model, check_model, read_targets
from ._audit.periods import find_periods
from ._audit.reasons import Blame
from ._audit.reference import Reference
from ._audit.report import Assessment, WholeHull, with_position
from ._audit.tally import Allowances, allowances
from ._audit.usual import Usual
from ._score import calibration
from ._score.fitted import Fitted, Fitting
from ._score.yardsticks import Evidence
from ._table.kinds import check_declarations
from ._table.reading import read_batch, read_training
from ._table.schema import Batch, Schema

if TYPE_CHECKING:
    import pandas as pd

_METRICS = ("auto", "table", "cosine", "euclidean")
# Among vectors of several classes, a hull would bridge them unless it is held nearer.
_LOCALITY, _LOCALITY_OF_MIXED_VECTORS = 0.1, 0.6


class HullOutlierDetector(BaseHullEstimator):
    r"""Tell whether new samples lie farther from the training rows than is usual, and why.

    It takes a table as it comes, with numbers in any units, text, dates and missing values,
    and also images and embeddings. A query :math:`q` is as far out as the root of the least
    value of

    .. math:: (1 - \lambda) \Big\| \sum_i \alpha_i x_i - q \Big\|^2
              + \lambda \sum_i \alpha_i \|x_i - q\|^2

    over convex weights :math:`\alpha` on its nearest training rows :math:`x_i`, unless one of
    its values is stranger still. `fit` scores training rows too, each against the others, and a
    query's p-value is its rank among those. `audit` judges a batch as a whole.

    Read more in the :ref:`user guide <outliers>`.

    Parameters
    ----------
    false_alarm_rate : float, default=0.05
        The share of ordinary samples that `predict` may flag, between 0 and 1. With fewer
        than ``1 / false_alarm_rate - 1`` distinct rows nothing can be flagged, and `fit`
        warns.

    metric : {"auto", "table", "cosine", "euclidean"}, default="auto"
        ``"table"`` measures each column in its own spread, and checks each value. ``"cosine"``
        compares the directions of rows, and checks their lengths. ``"auto"`` takes that for 64
        or more numbers in one unit, and otherwise ``"table"``. ``"euclidean"`` measures finite
        numbers as they are, and nothing else.

    column_kinds : dict, default=None
        Maps columns, by name or position, to ``"number"``, ``"category"``, ``"time"`` or
        ``"ignore"``. The kinds of the others are inferred.

    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        More columns that are categories, by name, position or mask. Those with a categorical
        dtype are too, unless this is None.

    per_class : bool, default=False
        Whether to score against the nearest class, which needs ``y``. That also finds
        samples that lie between classes.

    n_neighbors : int or None, default=64
        Use only this many distinct rows (of each class), those nearest the query. None
        uses them all.

    locality : float or "auto", default="auto"
        The penalty :math:`\lambda`, from 0 up to but not including 1. At 0, all samples
        inside the hull tie. ``"auto"`` is 0.6 for the cosine without ``per_class``, and
        otherwise 0.1.

    random_state : int, RandomState instance or None, default=0
        Deals independent rows into folds, and picks those to learn from and to calibrate on.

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
    metric_ : {"table", "cosine", "euclidean"}
        The metric that is used.

    column_kinds_ : ndarray of shape (n_features,)
        The kind of each column: ``"number"``, ``"category"``, ``"time"`` or ``"ignore"``. Only
        the first two are scored.

    levels_ : dict
        The levels of each category, by the position of its column.

    time_column_ : str, int or None
        The time column that orders the rows, if there is one.

    is_ordered_ : bool
        Whether rows were taken to depend on each other, and were left out in stretches or in
        ``groups``.

    calibration_scores_ : ndarray of shape (n_calibration_rows,)
        The scores of the rows that were left out, in rising order. They are lowered a little,
        so that rounding never breaks a tie against a query.

    offset_ : float
        A score below this has a p-value of at most ``false_alarm_rate``.

    yardsticks_ : ndarray of shape (2, 8)
        For the distance, the misfit and the six checks, the values that count as usual and as
        far out.

    n_neighbors_ : int or None
        The ``n_neighbors`` that was calibrated, and that scores use until the next `fit`.

    locality_ : float
        Likewise ``locality``.

    row_classes_ : ndarray of shape (n_samples,)
        The number of each training row's class; all 0 without ``per_class``.

    row_groups_ : ndarray of shape (n_samples,)
        The number of the group with which each training row was left out: its stretch, its
        copies, or its label in ``groups``.

    row_labels_ : ndarray of shape (n_samples,)
        The index of ``X`` if it was a pandas DataFrame, and otherwise the positions.

    rows_ : ndarray or scipy.sparse.csr_array of shape (n_samples, n_features)
        A flattened copy of the training rows. uint8, float16 and float32 keep their dtype.
        Times are in seconds, and levels are their positions in ``levels_``.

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
    >>> import numpy as np, pandas as pd
    >>> from skhull import HullOutlierDetector
    >>> rng = np.random.default_rng(0)
    >>> ages, towns = rng.integers(18, 69, 999), rng.choice(["Ames", "Boone"], 999)
    >>> detector = HullOutlierDetector().fit(pd.DataFrame({"age": ages, "town": towns}))
    >>> new = pd.DataFrame({"age": [40, 150, 40], "town": ["Ames", "Ames", "ames"]})
    >>> detector.predict(new)
    array([ 1, -1, -1])
    >>> print(*detector.report(new)["reason"][1:], sep="\n")
    age is 150; training ran from 18 to 68
    town is "ames", which differs from "Ames" only in case or spaces
    """

    _caches = ("_fitted", "_whole_hull", "_reference")

    def __init__(
        self,
        *,
        false_alarm_rate: float = 0.05,
        metric: str = "auto",
        column_kinds: dict[Any, str] | None = None,
        categorical_features: Any = "from_dtype",
        per_class: bool = False,
        n_neighbors: int | None = 64,
        locality: float | str = "auto",
        random_state: Any = 0,
        max_steps: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.metric = metric
        self.column_kinds = column_kinds
        self.categorical_features = categorical_features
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
            The training rows, such as a pandas or polars DataFrame, a dict of columns or a
            list of records. Images are flattened, and sparse rows stay sparse.

        y : array-like of shape (n_samples,), default=None
            Class labels, which only ``per_class`` uses.

        groups : array-like of shape (n_samples,), default=None
            Rows with the same label are left out together, so that the rate holds for
            samples from new groups. By default, rows that are in time order are left out in
            stretches. A label for each row, such as ``range(len(X))``, says that they are
            independent. Copies and near copies are always left out together.

        Returns
        -------
        self : HullOutlierDetector
            The fitted detector.
        """
        y = check_labels(self, y) if self.per_class else None
        schema, batch = read_training(self, X, self._options)
        self.rows_, self.rows_file_ = keep_rows(batch.cells)
        self._precision, n = batch.precision, len(batch)
        check_consistent_length(self.rows_, y)
        self.row_labels_ = np.array(X.index) if hasattr(X, "iloc") else np.arange(n)
        self.row_classes_ = np.unique(np.zeros(n) if y is None else y, return_inverse=True)[1]
        self._learn(schema, None if groups is None else check_groups(groups, n))
        return self

    def calibrate(self, X: Data) -> Self:
        """Take the threshold from held-out rows, and keep the hull.

        Features that were learnt from the training rows fit those better than new ones, so
        that `fit` alone raises too many false alarms.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, ...)
            Ordinary samples that neither the detector nor its features have seen.

        Returns
        -------
        self : HullOutlierDetector
            The detector, with new ``calibration_scores_`` and ``offset_``.
        """
        batch = self._read(X)
        scores, rate = self._evidence(batch).scores, self._options.false_alarm_rate
        calibration.check_enough(len(scores), len(scores), rate, are_given=False)
        self._keep_calibration(scores, 1.0, allowances(self._fitted, batch))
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
        """Give minus the strength of the evidence against each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
            At most 0, and lower for a more unusual query. For most rows it is minus the
            penalised distance to the local hull; with ``metric="euclidean"``, for all.
        """
        return self._scores(X)

    def p_values(self, X: Data = None) -> Array:
        """Give the chance that an ordinary sample scores as low as each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...), default=None
            The queries. Without them, each training row is scored against the others and
            ranked among them, which finds outliers in the training set.

        Returns
        -------
        ndarray of shape (n_queries,)
            ``(k + 1) / (n + 1)``, where k of the n calibration rows score as low or lower.
        """
        if X is not None:
            return self._p_values(X)
        return self._ranked_among(self._evidence(None).scores)[0]

    def report(self, X: Data = None) -> "pd.DataFrame":
        """Tabulate how far out each query is, and why. This needs the ``pandas`` extra.

        Rows are named by their index if they came in a pandas DataFrame, and columns by
        their names if they have any. Otherwise both are given by position.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...), default=None
            The queries. Without them, each training row is reported against the others.

        Returns
        -------
        pandas.DataFrame
            A row for each query, with these columns:

            - ``flagged``: whether the p-value is at most ``false_alarm_rate``.
            - ``reason``: a sentence that says why. Empty unless the row is flagged.
            - ``distance``: to the hull of all training rows, exactly; 0 inside. With
              ``"table"``, each number is measured in its column's spread.
            - ``p_value``: as from `p_values`.
            - ``inside``: as from :meth:`HullMembership.contains`.
            - ``out_of_range``: a list of the columns beyond their training range.
            - ``blame``: a list of the columns at fault, the worst first. Empty unless the
              row is flagged.
            - ``support``: a list of the training rows that make the nearest point of the
              hull, heaviest first.
            - ``weights``: a list of their weights.
        """
        found = self._assess(X, None if X is None else self._read(X))
        return self._with_position(found, found.table())

    def audit(self, X: Data, y: Data = None, *, model: Any = None, by: Any = None) -> HullAudit:
        """Give a verdict on a batch, with its reasons. This needs the ``pandas`` extra.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The batch.

        y : array-like of shape (n_queries,), default=None
            Its true targets, to tell whether the model has become biased or useless.

        model : estimator, default=None
            A fitted regressor or classifier whose ``predict`` takes ``X``. Findings are then
            weighed by what they do to its predictions.

        by : str or array-like of shape (n_queries,), default=None
            Also judge each period: a column of ``X``, a label for each row, or a pandas
            period of the time column, such as ``"W"``.

        Returns
        -------
        HullAudit
            The verdict and its findings, which can be written as a page.
        """
        if X is None:
            raise ValueError("audit needs a batch X. For the training rows, call report().")
        check_model(model, y)
        batch = self._read(X)
        batch = replace(batch, cells=batch.cells.copy())  # Its rows are placed later.
        targets = None if y is None else read_targets(model, y, len(batch))
        periods = None if by is None else find_periods(by, X, self._fitted, batch)
        found, (scores, density, allowed) = self._assess(X, batch), self._calibration
        return audit(
            found,
            self._reference(),
            Usual(scores[:, None] < self.offset_, density if self.is_ordered_ else None),
            allowed,
            None if model is None else Model(model, X, targets, found),
            periods,
            partial(self._twin()._with_position, found),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        tags.target_tags.required = bool(self.per_class)
        tags.input_tags.allow_nan = tags.input_tags.string = self.metric != "euclidean"
        return tags

    def _migrate_from_1(self) -> None:
        _stored.complete_options_of_1(self)
        super()._migrate_from_1()

    def _migrate_from_3(self) -> None:
        _stored.refit_from_3(self)

    def _check_options(self) -> None:
        check_real(self.false_alarm_rate, "false_alarm_rate", 0, 1, closed="neither")
        check_choice(self.metric, "metric", _METRICS)
        if (
            check_declarations(self.column_kinds, self.categorical_features)
            and self.metric == "euclidean"
        ):
            raise ValueError(
                'column_kinds or categorical_features lists columns, which needs metric="auto".'
            )
        check_flag(self.per_class, "per_class")
        is_auto = isinstance(self.locality, str) and self.locality == "auto"
        local_problem(self.n_neighbors, 0 if is_auto else self.locality)  # type: ignore[arg-type]

    def _learn(self, schema: Schema, groups: Array | None) -> None:
        """Fit the score to ``rows_``, and calibrate it."""
        options, batch = self._options, Batch(self.rows_, self._precision)
        random_state = check_random_state(options.random_state)
        fitting = Fitting(schema, batch, groups, options.metric, random_state)
        self.metric_, self.n_neighbors_ = fitting.metric, options.n_neighbors
        are_mixed = self.metric_ == "cosine" and not options.per_class
        auto = _LOCALITY_OF_MIXED_VECTORS if are_mixed else _LOCALITY
        self.locality_ = auto if options.locality == "auto" else options.locality
        problem = local_problem(self.n_neighbors_, self.locality_)
        rate = options.false_alarm_rate
        rows = fitting.prepare(self.row_classes_, problem, rate)
        n_groups = len(np.unique(fitting.order.groups))
        calibration.check_enough(len(rows), n_groups, rate, are_given=groups is not None)
        with self._resources(len(rows) * len(fitting.scorer.hulls.parts)) as resources:
            fitted, scores, converged = fitting.calibrated(resources)
        self._warn_unless(converged, "Their scores may be too low.")
        self._state = fitted.state()
        self._keep(fitted)
        self.column_kinds_, self.levels_ = schema.kinds, schema.levels
        self.time_column_ = None if schema.clock is None else schema.labels[schema.clock]
        self.row_groups_, self.is_ordered_ = self._state["order"][1:]
        self.yardsticks_ = np.array([fitted.yardsticks.usual, fitted.yardsticks.far])
        self._keep_calibration(scores, len(rows) / len(batch), {})

    def _build(self) -> None:
        problem = local_problem(self.n_neighbors_, self.locality_)
        self._keep(Fitted.restored(self._state, self.rows_, self.row_classes_, problem))

    def _keep(self, fitted: Fitted) -> None:
        self._fitted = fitted
        # Only a report needs the first, and only an audit the second.
        self._whole_hull = cache(lambda: WholeHull(fitted))
        self._reference = cache(lambda: Reference(fitted))

    def _keep_calibration(
        self, scores: Array, density: float | None, allowed: Allowances
    ) -> None:
        """Rank queries among these scores, of so dense a sample of ordinary rows, in order."""
        reference = read_only(calibration.reference_scores(scores, self.metric_))
        self.__dict__ = self.__dict__ | {
            "calibration_scores_": reference,
            "offset_": calibration.threshold(reference, self._options.false_alarm_rate),
            "_calibration": (scores, density, allowed),
        }

    def _read(self, X: Data) -> Batch:
        check_is_fitted(self)
        batch = read_batch(self, X, self._fitted.schema, is_strict=self.metric_ == "euclidean")
        if not sparse.issparse(self._fitted.scorer.cells):
            batch = replace(batch, cells=densified(batch.cells, "X"))
        return replace(batch, precision=np.maximum(batch.precision, self._precision))

    def _evidence(self, batch: Batch | None) -> Evidence:
        """Score a batch or, without one, each training row against the others."""
        check_is_fitted(self)
        fitted, n_rows = self._fitted, self.rows_.shape[0] if batch is None else len(batch)
        with self._resources(n_rows * len(fitted.scorer.hulls.parts)) as resources:
            if batch is None:
                evidence = fitted.own_evidence(self._precision, resources)
            else:
                evidence = fitted.evidence(batch, resources)
        self._warn_unless(evidence.converged, "Their scores may be too low.")
        return evidence

    def _scores(self, X: Data) -> Array:
        return self._evidence(self._read(X)).scores

    @blockwise
    def _p_values(self, X: Data) -> Array:
        return calibration.ranked(self._scores(X), self.calibration_scores_)

    def _ranked_among(self, scores: Array) -> tuple[Array, float]:
        """Give the p-values of the training rows among themselves, and their threshold."""
        reference = calibration.reference_scores(scores[self._fitted.counted], self.metric_)
        offset = calibration.threshold(reference, self._options.false_alarm_rate, among=True)
        return calibration.ranked(scores, reference, among=True), offset

    def _assess(self, X: Data, batch: Batch | None) -> Assessment:
        evidence, fitted, are_own = self._evidence(batch), self._fitted, batch is None
        index: Any
        if batch is None:
            batch, index = Batch(fitted.scorer.cells, self._precision), self.row_labels_
            p_values, offset = self._ranked_among(evidence.scores)
        else:
            index = X.index if hasattr(X, "iloc") else None
            p_values = calibration.ranked(evidence.scores, self.calibration_scores_)
            offset = self.offset_
        rows = np.flatnonzero(evidence.scores < offset)
        bar = fitted.yardsticks.as_gauged(-offset)
        blame = Blame(
            fitted, batch, evidence, rows, bar, self._quiet_resources(), are_own=are_own
        )
        return Assessment(fitted, batch, evidence, p_values, blame, index, self.row_labels_)

    def _with_position(self, found: Assessment, table: "pd.DataFrame") -> "pd.DataFrame":
        with self._resources(2 * len(table)) as resources:
            position = self._whole_hull().locate(found, resources)
        self._warn_unless(position.converged, f"{UPPER_BOUNDS} {UNDECIDED}")
        return with_position(table, found, position)
