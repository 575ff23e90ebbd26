"""The samples farthest from a hull."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._options import check_integer
from .._typing import Array, Data
from ..hull import ConvexHullProjector
from ..outliers import HullOutlierDetector
from ._base import BaseDisplay, Chain, Measure, number
from ._images import ImageFormat, is_signed
from ._samples import as_texts, check_count, labels_of, take, written
from ._sheet import Caption, Sheet
from ._table import Entry, Table, table_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 8


class FarthestSamplesDisplay(BaseDisplay):
    """The images or texts that lie farthest from the hull, with their distances and rows.

    They are shown as given, so the pipeline may hold any steps, a network included. For a
    hull that was fitted on precomputed features, pass the ``samples`` that they describe.

    Read more in the :ref:`user guide <displays>`.

    Parameters
    ----------
    distances : ndarray of shape (n_shown,)
        The distances, the greatest first.

    indices : ndarray of shape (n_shown,)
        The positions among the queries.

    images : ndarray of shape (n_shown, height, width) or (n_shown, height, width, 3)
        The samples, if they are images.

    texts : list of str, default=None
        The samples, if they are texts.

    labels : array-like of shape (n_shown,), default=None
        Their labels.

    threshold : float, default=None
        The score above which a detector flags a sample, if ``distances`` are its scores.

    penalised : bool, default=False
        Whether the distances include a projector's ``locality``, and are to be named so.

    Attributes
    ----------
    tiles_ : list of matplotlib.image.AxesImage
        The drawn images.

    texts_ : list of matplotlib.text.Text
        The drawn texts, if the samples are texts. ``tiles_`` is then empty.

    colorbars_ : list of matplotlib.colorbar.Colorbar
        The scale of the images, if they are signed.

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

    def __init__(
        self,
        *,
        distances: Array,
        indices: Array,
        images: Array | None = None,
        texts: list[str] | None = None,
        labels: Array | None = None,
        threshold: float | None = None,
        penalised: bool = False,
    ) -> None:
        if (images is None) == (texts is None):
            raise ValueError("Pass either images or texts.")
        self.distances = distances
        self.indices = indices
        self.images = images
        self.texts = texts
        self.labels = labels
        self.threshold = threshold
        self.penalised = penalised

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Data = None,
        *,
        samples: Data = None,
        n_samples: int = 5,
        image_shape: Sequence[int] | None = None,
        cmap: str = "gray_r",
        ax: "Axes | None" = None,
    ) -> Self:
        """Measure the distances of queries, and draw the farthest.

        Parameters
        ----------
        estimator : ConvexHullProjector, HullOutlierDetector or pipeline
            A fitted projector or detector, or a pipeline that ends in one.

        X : array-like of shape (n_queries, ...)
            The queries, as the estimator takes them.

        y : array-like of shape (n_queries,), default=None
            Their labels, to write beside them.

        samples : array-like of shape (n_queries, ...), default=None
            What to show for each query: a grey or RGB image, a flat row that folds into
            one, or a text. By default, ``X`` itself.

        n_samples : int, default=5
            The most samples to show.

        image_shape : tuple of int, default=None
            The shape into which flat rows are folded. By default, that of the first step.

        cmap : str, default="gray_r"
            The colour map of grey images.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        FarthestSamplesDisplay
            The samples and the drawing.
        """
        n_samples = check_integer(n_samples, "n_samples")
        chain = Chain.of(estimator, ConvexHullProjector, HullOutlierDetector)
        distances, threshold, penalised = Measure.of(estimator, X)
        samples = X if samples is None else samples
        for name, values in {"samples": samples, "y": y}.items():
            check_count(values, name, len(distances), f"the {len(distances)} queries")
        indices = np.argsort(-distances, kind="stable")[:n_samples]
        shown, images = take(samples, indices), None
        if (texts := as_texts(shown)) is None:
            advice = "For features, pass the images or texts as samples."
            images = ImageFormat.of(chain, shown, image_shape, advice).fold(shown)
        display = cls(
            distances=distances[indices],
            indices=indices,
            images=images,
            texts=texts,
            labels=labels_of(y, indices),
            threshold=threshold,
            penalised=penalised,
        )
        return display.plot(ax, cmap=cmap)

    def plot(self, ax: "Axes | None" = None, *, cmap: str = "gray_r") -> Self:
        """Draw the images in rows, or the texts as a table.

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
        self.tiles_: list[Any] = []
        self.texts_: list[Any] = []
        self.colorbars_: list[Any] = []
        measure = "distance"
        title = "Greatest penalised distances" if self.penalised else "Farthest from the hull"
        if self.threshold is not None:
            measure, title = (
                "score",
                f"Highest outlier scores (threshold {number(self.threshold)})",
            )
        values, rows = list(map(number, self.distances)), list(map(str, self.indices))
        labels = written(self.labels, len(rows))
        if self.images is None:
            numbers = zip(values, rows, strict=True)
            entries = list(map(Entry, numbers, self.texts or [], labels))
            ax = self._use_axes(ax, table_size(len(entries)))
            table = Table(ax, (measure.title(), "Row"), [entries])
            table.finish(title)
            self.texts_ = table.texts
            return self
        width = 7.6 * max(min(len(rows), _COLUMNS), 3) + 6 * is_signed(self.images) + 1
        height = (10.2 + any(labels)) * -(-len(rows) // _COLUMNS) + 3
        sheet = Sheet(self._use_axes(ax, (width, height)), self.images, cmap, indent=0)
        sheet.row()
        for image, value, row, label in zip(self.images, values, rows, labels, strict=True):
            sheet.image(image, Caption(f"{measure} {value}", value, (f"row {row}", label)))
        sheet.finish(title)
        self.tiles_, self.colorbars_ = sheet.tiles, sheet.colorbars
        return self
