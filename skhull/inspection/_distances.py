"""The histogram of distances to a hull."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._typing import Data
from .._validation import check_floats
from ..hull import ConvexHullProjector
from ._base import BaseDisplay, Chain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HullDistanceDisplay(BaseDisplay):
    """A histogram of distances to the hull, labelled with the share outside.

    Outside means at a distance above 0, so use the projector's default ``solver``: the
    others leave small distances inside the hull.

    Read more in the :ref:`user guide <displays>`.

    Parameters
    ----------
    distances : array-like of shape (n_queries,) or (n_queries, 1)
        The distance of each query.

    name : str, default=None
        What the legend calls these queries.

    Attributes
    ----------
    bars_ : matplotlib.container.BarContainer
        The histogram.

    ax_ : matplotlib.axes.Axes
        The axes drawn on.

    figure_ : matplotlib.figure.Figure
        Their figure.

    See Also
    --------
    FarthestSamplesDisplay : The images in the tail of the histogram.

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

    def __init__(self, distances: Data, *, name: str | None = None) -> None:
        self.distances = check_floats(distances, "distances").flatten()
        self.name = name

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
        estimator : ConvexHullProjector or pipeline
            A fitted projector, or a pipeline that ends in one.

        X : array-like of shape (n_queries, ...)
            The queries.

        name : str, default=None
            What the legend calls these queries.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        **kwargs : dict
            Passed to :meth:`matplotlib.axes.Axes.hist`, such as ``bins``.

        Returns
        -------
        HullDistanceDisplay
            The distances and the drawing.
        """
        chain = Chain.of(estimator, ConvexHullProjector)
        distances = 0.0 - chain.last.score_samples(chain.transform(X))
        return cls(distances, name=name).plot(ax, **kwargs)

    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> Self:
        """Draw the histogram, over any that the axes already hold.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        **kwargs : dict
            Passed to :meth:`matplotlib.axes.Axes.hist`, such as ``bins``.

        Returns
        -------
        self : HullDistanceDisplay
            This display.
        """
        ax = self._use_axes(ax)
        label = f"{np.count_nonzero(self.distances):,} of {len(self.distances):,} outside"
        if self.name:
            label = f"{self.name}: {label}"
        # Bins from 0 show how far the nearest query is from being inside.
        span = (0, self.distances.max() or 1)
        style: dict[str, Any] = {"bins": 50, "range": span, "alpha": 0.75, "label": label}
        *_, self.bars_ = ax.hist(self.distances, **(style | kwargs))
        ax.set(xlabel="Distance to the hull", ylabel="Queries")
        ax.margins(y=0.2)  # Room for the legend.
        ax.legend()
        return self
