"""An image, less its perturbation, is its projection."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from .._engine import as_dense, chunks
from .._typing import Array, Data
from .._validation import check_rows
from ..hull import ConvexHullProjector, HullDistanceClassifier, HullProjection
from ._base import BaseDisplay, Chain, number
from ._images import ImageFormat
from ._samples import count
from ._sheet import Caption, Sheet

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLUMNS = 128
_WHOLE = "All classes"


class PerturbationDisplay(BaseDisplay):
    """The least change that brings an image into a hull, beside its nearest neighbour.

    Each column shows an image, the perturbation to remove, the projection that is left,
    the nearest training sample and the difference from that. Over each difference stands
    its length in the hull's space. Grey differences are red where the image has more;
    colour bars give their scale.

    Read more in the :ref:`user guide <displays>`.

    Parameters
    ----------
    images : ndarray of shape (n_columns, height, width) or (n_columns, height, width, 3)
        The queries, as far as the pipeline's features keep them.

    projections : ndarray of the same shape
        The nearest points of the hull.

    neighbors : ndarray of the same shape
        The nearest training samples.

    distances : ndarray of shape (n_columns,)
        From each query to its projection.

    neighbor_distances : ndarray of shape (n_columns,)
        From each query to its nearest training sample.

    titles : list of str, default=None
        A heading for each column.

    Attributes
    ----------
    tiles_ : list of matplotlib.image.AxesImage
        The drawn images, column by column.

    colorbars_ : list of matplotlib.colorbar.Colorbar
        The scales of the two rows of differences, and of the images if they are signed.

    ax_ : matplotlib.axes.Axes
        The axes drawn on.

    figure_ : matplotlib.figure.Figure
        Their figure.

    See Also
    --------
    SupportDisplay : The training images that make a projection.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhull import ConvexHullProjector, PerturbationDisplay
    >>> images = load_digits().images
    >>> hull = ConvexHullProjector().fit(images[:1500])
    >>> display = PerturbationDisplay.from_estimator(hull, images[-3:])
    >>> display.distances < display.neighbor_distances
    array([ True,  True,  True])
    """

    def __init__(
        self,
        *,
        images: Array,
        projections: Array,
        neighbors: Array,
        distances: Array,
        neighbor_distances: Array,
        titles: list[str] | None = None,
    ) -> None:
        self.images = images
        self.projections = projections
        self.neighbors = neighbors
        self.distances = distances
        self.neighbor_distances = neighbor_distances
        self.titles = titles

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        image_shape: Sequence[int] | None = None,
        cmap: str = "gray_r",
        ax: "Axes | None" = None,
    ) -> Self:
        """Project a few images, and draw what that changes.

        Parameters
        ----------
        estimator : ConvexHullProjector, HullDistanceClassifier or pipeline
            Fitted. A projector gives a column for each query. A classifier gives one for
            the whole hull, then one for each class. Earlier steps need ``inverse_transform``.

        X : array-like of shape (n_queries, ...)
            The queries: grey or RGB images, or flat rows. At most 128 columns are drawn.

        image_shape : tuple of int, default=None
            The shape into which flat rows are folded. By default, that of the first step.

        cmap : str, default="gray_r"
            The colour map of grey images.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        PerturbationDisplay
            The images and the drawing.
        """
        chain = Chain.of(estimator, ConvexHullProjector, HullDistanceClassifier)
        form, model = ImageFormat.of(chain, X, image_shape), chain.last
        n_queries, n_hulls = count(X), 1 + len(getattr(model, "classes_", ()))
        if n_queries * n_hulls > _MOST_COLUMNS:
            raise ValueError(
                f"{n_queries} queries on {n_hulls} hull(s) need more than {_MOST_COLUMNS} "
                "columns. Pass a few, such as X[:1]."
            )
        features = chain.transform(X)
        queries = as_dense(check_rows(model, features, reset=False))
        titles, results, members = zip(*_hulls(model, features, queries), strict=True)
        to_rows = _distances_to_rows(queries, model.rows_)
        to_members = np.stack([np.where(each, to_rows, np.inf) for each in members], axis=1)
        points = np.stack([as_dense(each.points) for each in results], axis=1)
        residuals = np.stack([as_dense(each.residuals) for each in results], axis=1)

        def as_images(rows: Array) -> Array:
            rows = rows.reshape(-1, *model.sample_shape_).astype(np.float64)
            return form.fold(chain.inverse_transform(rows))

        return cls(
            images=as_images(queries.repeat(n_hulls, axis=0)),
            projections=as_images(points),
            neighbors=as_images(as_dense(model.rows_[to_members.argmin(axis=2).ravel()])),
            distances=np.linalg.norm(residuals, axis=2).ravel(),  # With no ``locality`` in it.
            neighbor_distances=to_members.min(axis=2).ravel(),
            titles=list(titles) * n_queries,
        ).plot(ax, cmap=cmap)

    def plot(self, ax: "Axes | None" = None, *, cmap: str = "gray_r") -> Self:
        """Draw the columns. All differences share one scale.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        cmap : str, default="gray_r"
            The colour map of grey images.

        Returns
        -------
        self : PerturbationDisplay
            This display.
        """
        n_columns = len(self.images)
        ax = self._use_axes(ax, (6.5 * n_columns + 13, 37))
        sheet = Sheet(ax, np.vstack([self.images, self.neighbors]), cmap, indent=None)
        perturbations, gaps = self.images - self.projections, self.images - self.neighbors
        reach = max(np.abs(perturbations).max(), np.abs(gaps).max()) or 1.0

        def add_images(name: str, images: Array, titles: list[str] | None = None) -> None:
            sheet.row(name=name)
            for image, title in zip(images, titles or [""] * n_columns, strict=True):
                sheet.image(image, Caption(title, "All" if title == _WHOLE else ""))

        def add_differences(name: str, images: Array, lengths: Array) -> None:
            sheet.row(name=name)
            for image, length in zip(images, map(number, lengths), strict=True):
                sheet.difference(image, reach, Caption(f"length {length}", length))

        add_images("Image", self.images, self.titles)
        add_differences("− perturbation", perturbations, self.distances)
        add_images("= projection", self.projections)
        add_images("Nearest sample", self.neighbors)
        add_differences("Image − nearest", gaps, self.neighbor_distances)
        sheet.finish()
        self.tiles_ = [tile for i in range(n_columns) for tile in sheet.tiles[i::n_columns]]
        self.colorbars_ = sheet.colorbars
        return self


def _hulls(model: Any, features: Data, queries: Array) -> list[tuple[str, HullProjection, Any]]:
    """Give the title of each hull, the projections on it, and a mask of its rows."""
    if isinstance(model, ConvexHullProjector):
        return [("", model.project(features), True)]
    whole = ConvexHullProjector(device=model.device, n_jobs=model.n_jobs).fit(model.rows_)
    return [(_WHOLE, whole.project(queries), True)] + [
        (str(label), result, model.row_classes_ == position)
        for position, (label, result) in enumerate(model.project(features).items())
    ]


def _distances_to_rows(queries: Array, rows: Array) -> Array:
    """Work in blocks, since cdist widens its input to float64."""
    return np.hstack([cdist(queries, as_dense(rows[part])) for part in chunks(*rows.shape)])
