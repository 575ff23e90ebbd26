"""The histogram of distances to a hull."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from .._typing import Array, Data
from .._validation import check_floats
from ._base import BaseDisplay, Measure, measure_label
from ._legend import LegendBand
from ._scales import LogTail, log_tail, mark_threshold, set_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.container import BarContainer


class HullDistanceDisplay(BaseDisplay):
    """A histogram of distances to the hull, or of a detector's scores.

    Histograms on the same axes share their bins, and each then shows the share of its own
    queries in a bin, so that sets of different sizes can be compared. If a few values are
    far larger than the rest, the axis turns logarithmic for those, and says so.

    Outside means at a distance above 0, so use the projector's default ``solver``: the
    others leave small distances inside the hull.

    Read more in the :ref:`user guide <displays>`.

    Parameters
    ----------
    distances : array-like of shape (n_queries,) or (n_queries, 1)
        The distance of each query, or its score: minus the detector's ``score_samples``.

    name : str, default=None
        What the legend calls these queries.

    threshold : float, default=None
        The score above which a detector flags a query. None means that the values are
        distances.

    penalised : bool, default=False
        Whether the distances include a projector's ``locality``, and are to be named so.

    Attributes
    ----------
    bars_ : matplotlib.container.BarContainer
        The histogram. It is drawn anew when another joins it.

    ax_ : matplotlib.axes.Axes
        The axes drawn on.

    figure_ : matplotlib.figure.Figure
        Their figure.

    See Also
    --------
    FarthestSamplesDisplay : The samples in the tail of the histogram.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhull import ConvexHullProjector, HullDistanceDisplay
    >>> X = load_digits().data
    >>> hull = ConvexHullProjector().fit(X[:1500])
    >>> display = HullDistanceDisplay.from_estimator(hull, X[1500:], name="Digits")
    >>> display.ax_.get_legend().get_texts()[0].get_text()
    'Digits: 297 of 297 outside'
    """

    bars_: "BarContainer"

    def __init__(
        self,
        distances: Data,
        *,
        name: str | None = None,
        threshold: float | None = None,
        penalised: bool = False,
    ) -> None:
        self.distances = check_floats(distances, "distances").flatten()
        if self.distances.min() < 0:
            raise ValueError("distances must not be negative. Negate those of score_samples.")
        self.name, self.threshold, self.penalised = name, threshold, penalised

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        name: str | None = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Measure the distances of queries, and draw them.

        Parameters
        ----------
        estimator : ConvexHullProjector, HullOutlierDetector or pipeline
            A fitted projector or detector, or a pipeline that ends in one.

        X : array-like of shape (n_queries, ...)
            The queries.

        name : str, default=None
            What the legend calls these queries.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        **kwargs : dict
            Passed to :meth:`matplotlib.axes.Axes.hist`, such as ``color``. The latest
            ``bins``, ``range`` and ``density`` hold for all histograms on the axes.

        Returns
        -------
        HullDistanceDisplay
            The distances and the drawing.
        """
        distances, threshold, penalised = Measure.of(estimator, X)
        return cls(distances, name=name, threshold=threshold, penalised=penalised).plot(
            ax, **kwargs
        )

    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> Self:
        """Draw the histogram, and put any that the axes already hold on the same bins.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        **kwargs : dict
            Passed to :meth:`matplotlib.axes.Axes.hist`, such as ``color``. The latest
            ``bins``, ``range`` and ``density`` hold for all histograms on the axes.

        Returns
        -------
        self : HullDistanceDisplay
            This display.
        """
        ax = self._use_axes(ax)
        # Each outline carries its series, so that they go when the axes are cleared.
        earlier = [patch.hull_series for patch in ax.patches if hasattr(patch, "hull_series")]
        if earlier and (other := earlier[0].display._measure) != self._measure:
            raise ValueError(f"{other!r} and {self._measure!r} cannot share an axis.")
        series = [*earlier, _Series(self, kwargs)]
        options = {k: v for each in series for k, v in each.style.items() if k in _SHARED}
        edges, tail = _shared_edges([each.display for each in series], options)
        set_axis(ax, "x", self._measure, tail)
        for each in earlier:
            each.erase()
        ax.relim()
        in_percent = len(series) > 1 and not options.get("density")
        for position, each in enumerate(series):
            each.draw(ax, edges, position, options, in_percent=in_percent)
        for each in series:  # After all outlines, to come last in the legend.
            each.artists += mark_threshold(ax, each.display.threshold)
        ax.set_ylabel(_height_label(options, in_percent=in_percent))
        LegendBand.of(ax).fill()
        return self

    @property
    def _measure(self) -> str:
        return measure_label(self.threshold, penalised=self.penalised)

    def _legend_entry(self) -> str:
        total = f"{len(self.distances):,}"
        if self.threshold is not None:
            entry = f"{np.sum(self.distances > self.threshold):,} of {total} flagged"
        elif self.penalised:  # Such a distance is above 0 inside the hull too.
            entry = f"{total} in all"
        else:
            entry = f"{np.count_nonzero(self.distances):,} of {total} outside"
        return f"{self.name}: {entry}" if self.name else entry


# The options of `hist` that all series on the same axes must agree on.
_SHARED = ("bins", "range", "density", "cumulative")
# They tell outlines apart where they coincide, and in grey print.
_DASHES = ("-", "--", "-.")


@dataclass
class _Series:
    """One histogram, with what it takes to draw it again on other bins."""

    display: HullDistanceDisplay
    style: dict[str, Any]
    artists: list[Any] = field(default_factory=list)

    def erase(self) -> None:
        while self.artists:
            self.artists.pop().remove()

    def draw(
        self,
        ax: "Axes",
        edges: Array,
        position: int,
        options: dict[str, Any],
        *,
        in_percent: bool,
    ) -> None:
        """Draw pale bars under an outline, which no later series can cover."""
        values = self.display.distances
        style: dict[str, Any] = {"color": f"C{position}", "alpha": 0.25} | self.style | options
        style |= {"bins": edges, "range": None}
        label = style.pop("label", self.display._legend_entry())
        if in_percent:
            weights = np.asarray(style.get("weights", np.ones(len(values))))
            style["weights"] = 100 * weights / weights.sum()
        heights, _, bars = cast(Any, ax.hist(values, **style))
        line = {"color": style["color"], "linestyle": _DASHES[position % len(_DASHES)]}
        outline: Any = ax.stairs(heights, edges, linewidth=1.3, zorder=2, label=label, **line)
        outline.hull_series, self.display.bars_ = self, bars
        self.artists = [outline, *(bars if isinstance(bars, list) else [bars])]


def _shared_edges(
    displays: list[HullDistanceDisplay], options: dict[str, Any]
) -> tuple[Array, LogTail | None]:
    """Give the edges of the bins, and the scale on which they are even, unless it is linear."""
    from matplotlib.scale import SymmetricalLogTransform

    series = [each.distances for each in displays]
    values = np.concatenate(series)
    # The smallest series must still fill its bins.
    bins = options.get("bins", int(np.clip(2 * np.sqrt(min(map(len, series))), 20, 50)))
    # Bins from 0 show how far the nearest query is from being inside.
    span = options.get("range") or (0, values.max() or 1)
    is_chosen = options.get("range") or not isinstance(bins, Integral)
    if is_chosen or (tail := log_tail(series)) is None:
        return np.histogram_bin_edges(values, bins, span), None
    scale = SymmetricalLogTransform(**tail.symlog)
    even = np.linspace(0, scale.transform(np.array(span))[1], int(bins) + 1)
    edges = scale.inverted().transform(even)
    edges[-1] = span[1]  # Rounding must not leave the largest value out.
    return edges, tail


def _height_label(options: dict[str, Any], *, in_percent: bool) -> str:
    if options.get("cumulative"):
        unit = "share of queries" if in_percent or options.get("density") else "queries"
        return f"Cumulative {unit}{' (%)' * in_percent}"
    if options.get("density"):
        return "Density"
    return "Share of each set (%)" if in_percent else "Queries"
