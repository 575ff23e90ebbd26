"""Novelty detection, calibrated on training rows that are left out in turn."""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import atomic_fit, read_only
from .._engine import Hull, table_of
from .._options import check_choice, check_flag, check_real
from .._resources import UNDECIDED, UPPER_BOUNDS
from .._typing import Array, Data
from .._validation import check_groups, check_labels, check_samples
from ._base import BaseHullEstimator
from ._dask import blockwise
from ._detection import calibration
from ._detection.audit import HullAudit, audit
from ._detection.blame import Blame
from ._detection.drift import training_sample
from ._detection.effects import check_model
from ._detection.report import Assessment, WholeHull
from ._detection.schema import Batch, Schema, check_categorical, column_names, read_training
from ._detection.score import AutoScorer, Evidence, Scorer
from ._detection.wording import Wording
from ._scores import local_problem
from ._storage import keep_rows

if TYPE_CHECKING:
    import pandas as pd


class HullOutlierDetector(BaseHullEstimator):
    r"""Tell whether new samples lie farther from the training rows than is usual, and why.

    It takes a table as it comes, with numbers in any units, text, dates and gaps, and also
    images and embeddings. A query :math:`q` is as far out as the root of the least value of

    .. math:: (1 - \lambda) \Big\| \sum_i \alpha_i x_i - q \Big\|^2
              + \lambda \sum_i \alpha_i \|x_i - q\|^2

    over convex weights :math:`\alpha` on its nearest training rows :math:`x_i`. `fit` scores
    training rows too, each against the others, and a query's p-value is its rank among those.

    Read more in the :ref:`user guide <outliers>`.

    Parameters
    ----------
    false_alarm_rate : float, default=0.05
        The share of ordinary samples that `predict` may flag, between 0 and 1. With fewer
        than ``1 / false_alarm_rate - 1`` distinct rows nothing can be flagged, and `fit`
        warns.

    metric : {"auto", "euclidean"}, default="auto"
        ``"auto"`` measures in two spaces that it chooses by the values, checks each column
        for a value out of range, an unseen level or a new gap, and takes the strongest
        evidence. ``"euclidean"`` measures finite numbers as they are, and nothing else.

    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns whose numbers are only labels, by name, position or mask. Text and
        categorical dtypes always are, unless this is None, which reads numbers as numbers
        whatever their dtype.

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

    column_kinds_ : ndarray of shape (n_features,)
        How each column was read: as a ``"number"``, ``"boolean"``, ``"date"``,
        ``"duration"``, ``"category"`` or ``"identifier"``. An identifier's values are ignored.

    levels_ : dict
        The levels of each category, by the position of its column.

    yardsticks_ : ndarray of shape (2, n_kinds_of_evidence)
        For each distance and check, the values that count as usual and as far out.

    n_neighbors_ : int or None
        The ``n_neighbors`` that was calibrated, and that scores use until the next `fit`.

    locality_ : float
        Likewise ``locality``.

    row_classes_ : ndarray of shape (n_samples,)
        The number of each training row's class; all 0 without ``per_class``.

    row_groups_ : ndarray of shape (n_samples,) or None
        The number of each training row's group, if there were ``groups``.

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

    _caches = ("_scorer", "_whole_hull")

    def __init__(
        self,
        *,
        false_alarm_rate: float = 0.05,
        metric: str = "auto",
        categorical_features: Any = "from_dtype",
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
        self.metric = metric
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
            The training rows, such as a pandas or polars DataFrame. Images are flattened,
            and sparse rows stay sparse.

        y : array-like of shape (n_samples,), default=None
            Class labels, which only ``per_class`` uses.

        groups : array-like of shape (n_samples,), default=None
            Rows with the same label are left out together, so that the rate holds for
            samples from new groups. Copies of a row always are: they count as one, in the
            group whose label sorts first.

        Returns
        -------
        self : HullOutlierDetector
            The fitted detector.
        """
        random_state = check_random_state(self.random_state)
        y = check_labels(self, y) if self.per_class else None
        self._fit_cells(X)
        check_consistent_length(self.rows_, y)
        n = self.rows_.shape[0]
        self.row_groups_ = None if groups is None else check_groups(groups, n)
        self.row_labels_ = np.array(X.index) if hasattr(X, "iloc") else np.arange(n)
        self.row_classes_ = np.unique(np.zeros(n) if y is None else y, return_inverse=True)[1]
        self.n_neighbors_, self.locality_ = self._options.n_neighbors, self._options.locality
        self._build()

        tally, rate = self._scorer.tally, self._options.false_alarm_rate
        calibration.check_enough(len(tally.rows), len(np.unique(tally.groups)), rate)
        if groups is None:
            calibration.check_independent(self._scorer, self._quiet_resources())
        rows = calibration.calibration_rows(tally.rows, rate, random_state)
        evidence = self._evidence(Batch(self._scorer.cells[rows], self._precision), rows)
        self.yardsticks_ = self._scorer.yardsticks(evidence)
        self._keep_calibration(self._scorer.calibration(evidence, tally.groups[rows]))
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
        scores = self._scores(self._read(X))
        calibration.check_enough(len(scores), len(scores), self._options.false_alarm_rate)
        self._keep_calibration(scores)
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
            At most 0, and lower for a more unusual query. With ``metric="euclidean"`` it is
            minus the penalised distance to the local hull, in the units of ``X``.
        """
        return self._scores(self._read(X))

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
        batch, rows = self._queries(None)
        return self._ranked(self._scores(batch, rows), among=True)[0]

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
              ``metric="auto"``, each number of a table is measured in its column's spread.
            - ``p_value``: as from `p_values`.
            - ``inside``: as from :meth:`HullMembership.contains`.
            - ``out_of_range``: a list of the columns beyond their training range.
            - ``blame``: a list of the columns at fault, the worst first. Empty unless the
              row is flagged.
            - ``support``: a list of the training rows that make the nearest point of the
              hull, heaviest first.
            - ``weights``: a list of their weights.
        """
        return self._assess(X).table()

    def audit(self, X: Data, y: Data = None, *, model: Any = None) -> HullAudit:
        """Judge a batch as a whole, by column and by row. This needs the ``pandas`` extra.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, ...)
            The batch.

        y : array-like of shape (n_queries,), default=None
            Its true targets, to compare the model's errors on flagged rows and the others.

        model : estimator, default=None
            A fitted regressor or classifier whose ``predict`` takes ``X``. The audit tells
            how far its predictions move when the blamed columns are given fitting values.

        Returns
        -------
        HullAudit
            The findings, which can be written as a page.
        """
        if X is None:
            raise ValueError("audit needs a batch X. For the training rows, call report().")
        check_model(model, y)
        check_is_fitted(self)
        training_sample(self._scorer)  # Refuses sparse rows that are too wide, at once.
        assessment = self._assess(X, dense=True)
        rate = self._options.false_alarm_rate
        return audit(assessment, self.calibration_scores_, rate, X, y, model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = bool(self.per_class)
        tags.input_tags.allow_nan = tags.input_tags.string = self.metric == "auto"
        return tags

    def _migrate_from_1(self) -> None:
        self.metric, self.categorical_features = "euclidean", "from_dtype"
        super()._migrate_from_1()
        if self.__sklearn_is_fitted__():
            schema = Schema.of_numbers(self.n_features_in_)
            self.column_kinds_, self.levels_ = schema.kinds, schema.levels
            self.row_groups_, self.yardsticks_ = None, np.c_[[0.0, 1.0]]

    def _check_options(self) -> None:
        check_real(self.false_alarm_rate, "false_alarm_rate", 0, 1, closed="neither")
        check_choice(self.metric, "metric", ("auto", "euclidean"))
        if check_categorical(self.categorical_features) and self.metric == "euclidean":
            raise ValueError('categorical_features lists columns, which needs metric="auto".')
        check_flag(self.per_class, "per_class")
        local_problem(self.n_neighbors, self.locality)

    def _fit_cells(self, X: Data) -> None:
        if self._options.metric == "euclidean":
            self._fit_rows(X)
            schema = Schema.of_numbers(self.n_features_in_)
        else:
            schema, batch = read_training(self, X, self._options.categorical_features)
            self.rows_, self.rows_file_ = keep_rows(batch.cells)
            self._precision = batch.precision
        self.column_kinds_, self.levels_ = schema.kinds, schema.levels

    def _build(self) -> None:
        problem = local_problem(self.n_neighbors_, self.locality_)
        training = self.rows_, self.row_classes_, self.row_groups_, problem
        if self._options.metric == "euclidean":
            self._scorer = Scorer(Hull(table_of(self.rows_)), *training)
        else:
            self._scorer = AutoScorer(Schema(self.column_kinds_, self.levels_), *training)
        scorer = self._scorer
        self._whole_hull = cache(lambda: WholeHull(scorer))  # Only a report needs it.

    def _keep_calibration(self, scores: Array) -> None:
        reference = read_only(calibration.reference_scores(scores))
        offset = calibration.threshold(reference, self._options.false_alarm_rate)
        self.__dict__ = self.__dict__ | {"calibration_scores_": reference, "offset_": offset}

    def _read(self, X: Data) -> Batch:
        check_is_fitted(self)
        if self._options.metric == "euclidean":
            batch = Batch(*check_samples(self, X, reset=False))
        else:
            batch = self._scorer.schema.read(self, X)
        return replace(batch, precision=np.maximum(batch.precision, self._precision))

    def _queries(self, X: Data) -> tuple[Batch, Array | None]:
        """Give the queries or, without any, the training rows and their positions."""
        if X is not None:
            return self._read(X), None
        check_is_fitted(self)
        return Batch(self._scorer.cells, self._precision), np.arange(self.rows_.shape[0])

    def _evidence(self, batch: Batch, rows: Array | None = None) -> Evidence:
        scorer = self._scorer
        with self._resources(len(batch) * scorer.solves_per_query) as resources:
            if rows is None:
                evidence = scorer.evidence(batch, resources)
            else:
                evidence = scorer.left_out(rows, batch, resources)
        self._warn_unless(evidence.converged, "Their scores may be too low.")
        return evidence

    def _gauged(self, evidence: Evidence) -> Array:
        return self._scorer.gauged(evidence, self.yardsticks_)

    def _scores(self, batch: Batch, rows: Array | None = None) -> Array:
        return self._scorer.scores(self._gauged(self._evidence(batch, rows)).max(axis=1))

    @blockwise
    def _p_values(self, X: Data) -> Array:
        return calibration.ranked(self._scores(self._read(X)), self.calibration_scores_)

    def _ranked(self, scores: Array, *, among: bool) -> tuple[Array, float]:
        """Give p-values and their threshold; ``among`` the training rows, from those."""
        reference = self.calibration_scores_
        if among:
            reference = calibration.reference_scores(scores[self._scorer.tally.rows])
        offset = calibration.threshold(reference, self._options.false_alarm_rate, among=among)
        return calibration.ranked(scores, reference, among=among), offset

    def _assess(self, X: Data, *, dense: bool = False) -> Assessment:
        batch, rows = self._queries(X)
        scorer = self._scorer
        if dense or not sparse.issparse(scorer.cells):
            batch = batch.dense()
        groups = None if rows is None else scorer.tally.groups
        gauged = self._gauged(self._evidence(batch, rows))
        scores = scorer.scores(gauged.max(axis=1))
        p_values, offset = self._ranked(scores, among=X is None)
        flagged = scores < offset
        with self._resources(2 * len(batch)) as resources:
            position = self._whole_hull().locate(batch, groups, resources)
        self._warn_unless(position.converged, f"{UPPER_BOUNDS} {UNDECIDED}")

        def trace(some: Array) -> Blame:
            theirs = batch[some].dense(), None if groups is None else groups[some]
            blame = Blame(scorer, self.yardsticks_, offset, *theirs, self._quiet_resources())
            blame.trace(gauged[some])
            return blame

        wording = Wording(scorer, batch, column_names(self, X))
        index = self.row_labels_ if X is None else X.index if hasattr(X, "iloc") else None
        return Assessment(
            batch, scores, p_values, flagged, position, trace, wording, index, self.row_labels_
        )
