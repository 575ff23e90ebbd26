"""A model's error against the distance from its training rows."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.stats import spearmanr
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length

from .._options import check_choice, check_integer
from .._typing import Array, Data
from .._validation import check_floats, read_labels
from ._base import BaseDisplay, Measure, measure_label, number
from ._legend import LegendBand
from ._scales import log_tail, mark_threshold, set_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ERROR_LABELS = {
    "absolute": "Absolute error",
    "squared": "Squared error",
    "zero_one": "Error rate",
}


class HullErrorDisplay(BaseDisplay):
    """Show whether a model errs more on samples that are farther from the hull.

    It draws each sample, and in bins of about equal counts the median error and the mean
    error, give or take a standard error. Samples at distance 0 get a bin of their own. Errors
    of 0 and 1 are ticks below and above the bins, so that the axis fits their rate. If
    a few values are far larger than the rest, their axis turns logarithmic for those.

    Make one with `from_estimator` or `from_predictions`, on samples that the model was not
    trained on.

    Read more in the :ref:`user guide <displays>`.

    Parameters
    ----------
    distances : array-like of shape (n_queries,)
        How far out each sample is.

    errors : array-like of shape (n_queries,)
        The model's error on each, by any measure.

    n_bins : int, default=8
        The most bins into which to cut the distances above 0.

    error_label : str, default="Error"
        The name of the measure.

    threshold : float, default=None
        The score above which a detector flags a sample, if ``distances`` are its scores.

    penalised : bool, default=False
        Whether the distances include a projector's ``locality``, and are to be named so.

    Attributes
    ----------
    correlation : float
        Spearman's rank correlation of error with distance; NaN if either is constant.

    bin_distances, bin_errors, bin_standard_errors : ndarray of shape (n_used_bins,)
        Each bin's median distance, its mean error, and the standard error of that mean,
        which is NaN for a single sample.

    bin_median_errors : ndarray of shape (n_used_bins,)
        Each bin's median error, which no single sample can move far.

    flagged : ndarray of shape (n_queries,)
        Whether each sample is above the threshold.

    scatter_ : matplotlib.collections.PathCollection
        The samples.

    errorbar_ : matplotlib.container.ErrorbarContainer
        The bins.

    ax_ : matplotlib.axes.Axes
        The axes.

    figure_ : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    HullOutlierDetector : Tell whether a sample is farther out than is usual.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from skhull import ConvexHullProjector, HullErrorDisplay
    >>> X, Q = np.linspace(0, 1, 50)[:, None], np.linspace(1, 2, 50)[:, None]
    >>> model, hull = KNeighborsRegressor().fit(X, X[:, 0]), ConvexHullProjector().fit(X)
    >>> display = HullErrorDisplay.from_estimator(model, Q, Q[:, 0], hull=hull)
    >>> round(display.correlation, 2)
    1.0
    """

    def __init__(
        self,
        distances: Data,
        errors: Data,
        *,
        n_bins: int = 8,
        error_label: str = "Error",
        threshold: float | None = None,
        penalised: bool = False,
    ) -> None:
        n_bins = check_integer(n_bins, "n_bins")
        self.distances, self.errors = _column(distances, "distances"), _column(errors, "errors")
        check_consistent_length(self.distances, self.errors)
        if self.distances.min() < 0:
            raise ValueError("distances must not be negative. Negate those of score_samples.")
        self.n_bins, self.error_label = n_bins, error_label
        self.threshold, self.penalised = threshold, penalised
        self.flagged = self.distances > (np.inf if threshold is None else threshold)

        varies = np.ptp(self.distances) > 0 and np.ptp(self.errors) > 0
        self.correlation = (
            float(spearmanr(self.distances, self.errors)[0]) if varies else np.nan
        )
        bins = _bins(self.distances, n_bins)
        self.bin_distances = np.array([np.median(self.distances[each]) for each in bins])
        self.bin_errors = np.array([self.errors[each].mean() for each in bins])
        self.bin_median_errors = np.array([np.median(self.errors[each]) for each in bins])
        self.bin_standard_errors = np.array(
            [_standard_error(self.errors[each]) for each in bins]
        )

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the samples and the bins.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self : HullErrorDisplay
            The display.
        """
        ax = self._use_axes(ax)
        is_binary = bool(np.isin(self.errors, (0, 1)).all())
        measure = measure_label(self.threshold, penalised=self.penalised)
        set_axis(ax, "x", measure, log_tail([self.distances]))
        set_axis(ax, "y", self.error_label, log_tail([self.errors]))
        self._draw_samples(ax, as_ticks=is_binary)
        self.errorbar_ = ax.errorbar(
            self.bin_distances,
            self.bin_errors,
            self.bin_standard_errors,
            fmt="o-",
            color="black",
            markersize=4,
            elinewidth=0.8,
            label="Bin mean ± SE",
        )
        if not is_binary:
            medians = self.bin_distances, self.bin_median_errors
            ax.plot(*medians, "s-", color="C1", markersize=3, label="Bin median")
        mark_threshold(ax, self.threshold)
        is_known = not np.isnan(self.correlation)
        title = f"Spearman {number(round(self.correlation, 2))}" if is_known else None
        LegendBand.of(ax).fill(n_columns=2, title=title)
        return self

    def _draw_samples(self, ax: "Axes", *, as_ticks: bool) -> None:
        style: dict[str, Any] = {"s": 12, "alpha": 0.4, "linewidths": 0}
        name = "Samples"
        if as_ticks:  # In this transform, 0 and 1 are the lower edge and the legend's foot.
            style |= {"s": 30, "linewidths": 0.8, "marker": "|"}
            style["transform"] = LegendBand.of(ax).below
            ax.yaxis.set_major_formatter(_rate)
            name = "Samples: errors on top"
            ax.update_datalim(np.c_[self.distances, np.zeros_like(self.distances)])
        colors = np.where(self.flagged, "C3", "C0")
        self.scatter_ = ax.scatter(self.distances, self.errors, c=colors, **style)
        if as_ticks:  # Half of a tick would reach into the legend.
            self.scatter_.set_paths(_inward_ticks(self.errors))
        # The legend shows one colour of a collection, so each gets an empty one.
        style |= {"s": min(style["s"] * 2, 60), "alpha": 0.8}
        ax.scatter([], [], color="C0", label=name, **style)
        if self.threshold is not None:
            count = f"{self.flagged.sum():,} of {len(self.flagged):,}"
            ax.scatter([], [], color="C3", label=f"Flagged: {count}", **style)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Data,
        *,
        hull: Any,
        error: str | None = None,
        n_bins: int = 8,
        ax: "Axes | None" = None,
    ) -> Self:
        """Predict, measure the distances, and draw.

        Parameters
        ----------
        estimator : estimator
            A fitted regressor or classifier.

        X : array-like of shape (n_queries, ...)
            Samples that it was not trained on.

        y : array-like of shape (n_queries,) or (n_queries, n_outputs)
            Their true targets.

        hull : estimator
            A :class:`ConvexHullProjector` or :class:`HullOutlierDetector`, or a pipeline
            that ends in one, fitted on the training rows. The distance is minus its
            ``score_samples``. For a detector that is its outlier score, and its threshold
            and the samples that it flags are marked.

        error : {"absolute", "squared", "zero_one"}, default=None
            None is ``"zero_one"`` for a classifier, and otherwise ``"absolute"``.

        n_bins : int, default=8
            The most bins into which to cut the distances above 0.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        HullErrorDisplay
            The display.
        """
        if error is None:
            error = "zero_one" if is_classifier(estimator) else "absolute"
        distances, threshold, penalised = Measure.of(hull, X)
        return cls.from_predictions(
            y,
            estimator.predict(X),
            distances=distances,
            threshold=threshold,
            penalised=penalised,
            error=error,
            n_bins=n_bins,
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: Data,
        y_pred: Data,
        *,
        distances: Data,
        threshold: float | None = None,
        penalised: bool = False,
        error: str = "absolute",
        n_bins: int = 8,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the errors of given predictions.

        Parameters
        ----------
        y_true : array-like of shape (n_queries,) or (n_queries, n_outputs)
            The true targets.

        y_pred : array-like of shape (n_queries,) or (n_queries, n_outputs)
            The predictions.

        distances : array-like of shape (n_queries,) or (n_queries, 1)
            How far out each sample is.

        threshold : float, default=None
            The score above which a detector flags a sample, if ``distances`` are its scores.

        penalised : bool, default=False
            Whether the distances include a projector's ``locality``, and are to be named so.

        error : {"absolute", "squared", "zero_one"}, default="absolute"
            How to measure an error; ``"zero_one"`` is for class labels. The errors of
            several outputs are averaged.

        n_bins : int, default=8
            The most bins into which to cut the distances above 0.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        HullErrorDisplay
            The display.
        """
        check_choice(error, "error", _ERROR_LABELS)
        errors, label = _errors(y_true, y_pred, error), _ERROR_LABELS[error]
        display = cls(
            distances,
            errors,
            n_bins=n_bins,
            error_label=label,
            threshold=threshold,
            penalised=penalised,
        )
        return display.plot(ax)


def _inward_ticks(errors: Array) -> list[Any]:
    """Give markers that point up from 0, and down from 1."""
    from matplotlib.path import Path

    up, down = Path([(0, 0), (0, 1)]), Path([(0, 0), (0, -1)])
    return [down if error else up for error in errors]


def _rate(value: float, _position: float) -> str:
    """Label a tick, unless it is beside the legend and above any possible rate."""
    return number(round(value, 9)) if value < 1 + 1e-9 else ""


def _errors(y_true: Data, y_pred: Data, error: str) -> Array:
    read = read_labels if error == "zero_one" else check_floats
    true, predicted = (
        values.reshape(len(values), -1)
        for values in (read(y_true, "y_true"), read(y_pred, "y_pred"))
    )
    if true.shape != predicted.shape:
        raise ValueError(f"y_true has shape {true.shape}, but y_pred has {predicted.shape}.")
    if error == "zero_one":
        return np.mean(true != predicted, axis=1)
    return np.mean(np.abs(true - predicted) ** (2 if error == "squared" else 1), axis=1)


def _column(values: Data, name: str) -> Array:
    values = check_floats(values, name)
    if values.size != len(values):
        raise ValueError(f"{name} must have one value a sample, but has shape {values.shape}.")
    return values.flatten()


def _bins(distances: Array, n_bins: int) -> list[Array]:
    """Give the samples of each bin. Equal distances always share one."""
    outside = distances[distances > 0]
    n_bins = min(n_bins, len(distances))
    edges = np.quantile(outside if len(outside) else distances, np.arange(1, n_bins) / n_bins)
    numbers = np.searchsorted(np.r_[0, edges], distances)
    return [np.flatnonzero(numbers == each) for each in np.unique(numbers)]


def _standard_error(values: Array) -> float:
    return values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
