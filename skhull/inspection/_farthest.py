"""The images farthest from a hull."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._options import check_integer
from .._typing import Array, Data
from ..hull import ConvexHullProjector
from ._base import BaseDisplay, Chain
from ._images import ImageFormat, Sheet, number, take

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 10


class FarthestSamplesDisplay(BaseDisplay):
    """The images that lie farthest from the hull, each under its distance.

    They are shown as given, so the pipeline may hold any steps, a network included.

    Read more in the :ref:`user guide <displays>`.

    Parameters
    ----------
    images : ndarray of shape (n_shown, height, width) or (n_shown, height, width, 3)
        The images, farthest first.

    distances : ndarray of shape (n_shown,)
        Their distances.

    indices : ndarray of shape (n_shown,)
        Their positions among the queries.

    Attributes
    ----------
    tiles_ : list of matplotlib.image.AxesImage
        The drawn images.

    ax_ : matplotlib.axes.Axes
        The axes drawn on.

    figure_ : matplotlib.figure.Figure
        Their figure.

    See Also
    --------
    PerturbationDisplay : What keeps an image out of the hull.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhull import ConvexHullProjector, FarthestSamplesDisplay
    >>> images = load_digits().images
    >>> hull = ConvexHullProjector().fit(images[:1500])
    >>> FarthestSamplesDisplay.from_estimator(hull, images[1500:]).images.shape
    (5, 8, 8)
    """

    def __init__(self, *, images: Array, distances: Array, indices: Array) -> None:
        self.images = images
        self.distances = distances
        self.indices = indices

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        n_samples: int = 5,
        image_shape: Sequence[int] | None = None,
        cmap: str = "gray_r",
        ax: "Axes | None" = None,
    ) -> Self:
        """Measure the distances of queries, and draw the farthest.

        Parameters
        ----------
        estimator : ConvexHullProjector or pipeline
            A fitted projector, or a pipeline that ends in one.

        X : array-like of shape (n_queries, ...)
            The queries: grey or RGB images, or flat rows.

        n_samples : int, default=5
            The most images to show.

        image_shape : tuple of int, default=None
            The shape into which flat rows are folded. By default, that of the first step.

        cmap : str, default="gray_r"
            The colour map of grey images.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        FarthestSamplesDisplay
            The images and the drawing.
        """
        n_samples = check_integer(n_samples, "n_samples")
        chain = Chain.of(estimator, ConvexHullProjector)
        form = ImageFormat.of(chain, X, image_shape)
        scores = chain.last.score_samples(chain.transform(X))
        indices = np.argsort(scores, kind="stable")[:n_samples]
        images = form.fold(take(X, indices))
        display = cls(images=images, distances=0.0 - scores[indices], indices=indices)
        return display.plot(ax, cmap=cmap)

    def plot(self, ax: "Axes | None" = None, *, cmap: str = "gray_r") -> Self:
        """Draw the images, ten to a row.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        cmap : str, default="gray_r"
            The colour map of grey images.

        Returns
        -------
        self : FarthestSamplesDisplay
            This display.
        """
        count = len(self.images)
        size = 1.1 * min(count, _COLUMNS) + 0.2, 1.3 * -(-count // _COLUMNS) + 0.3
        sheet = Sheet(self._use_axes(ax, size), self.images, cmap, gaps=(0.1, 0.28))
        for place, (image, distance) in enumerate(
            zip(self.images, self.distances, strict=True)
        ):
            sheet.image(*divmod(place, _COLUMNS), image, number(distance))
        self.tiles_ = sheet.finish()
        return self
