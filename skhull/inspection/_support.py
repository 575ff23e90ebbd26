"""A projection as the weighted sum of training images."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._engine import as_dense
from .._options import check_integer
from .._typing import Array, Data
from .._validation import check_rows
from ..hull import ConvexHullProjector
from ._base import BaseDisplay, Chain
from ._images import ImageFormat, Sheet, shape_of, take

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TERMS_IN_A_ROW = 5


class SupportDisplay(BaseDisplay):
    """An image's projection, written as the weighted sum of its support images.

    Read more in the :ref:`user guide <displays>`.

    Parameters
    ----------
    image : ndarray of shape (height, width) or (height, width, 3)
        The query.

    projection : ndarray of the same shape
        The nearest point of the hull.

    supports : ndarray of shape (n_support, ...)
        The training images with a positive weight, heaviest first.

    weights : ndarray of shape (n_support,)
        Their weights.

    indices : ndarray of shape (n_support,)
        Their positions in the training set.

    Attributes
    ----------
    tiles_ : list of matplotlib.image.AxesImage
        The drawn images: the query, its projection, then the terms.

    ax_ : matplotlib.axes.Axes
        The axes drawn on.

    figure_ : matplotlib.figure.Figure
        Their figure.

    See Also
    --------
    PerturbationDisplay : What the projection lacks.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhull import ConvexHullProjector, SupportDisplay
    >>> images = load_digits().images
    >>> hull = ConvexHullProjector().fit(images[:1500])
    >>> display = SupportDisplay.from_estimator(hull, images[-1:])
    >>> print(display.weights.sum().round(9))
    1.0
    """

    def __init__(
        self,
        *,
        image: Array,
        projection: Array,
        supports: Array,
        weights: Array,
        indices: Array,
    ) -> None:
        self.image = image
        self.projection = projection
        self.supports = supports
        self.weights = weights
        self.indices = indices

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        X_train: Data = None,
        n_terms: int = 10,
        image_shape: Sequence[int] | None = None,
        cmap: str = "gray_r",
        ax: "Axes | None" = None,
    ) -> Self:
        """Project one image, and draw its support.

        Parameters
        ----------
        estimator : ConvexHullProjector or pipeline
            A fitted projector, or a pipeline that ends in one.

        X : array-like of shape (1, ...)
            One query: a grey or RGB image, or a flat row.

        X_train : array-like of shape (n_samples, ...), default=None
            What the pipeline was fitted on. With it, images are shown as given, and the
            projection as their blend. Without, earlier steps need ``inverse_transform``.

        n_terms : int, default=10
            The most support images to show.

        image_shape : tuple of int, default=None
            The shape into which flat rows are folded. By default, that of the first step.

        cmap : str, default="gray_r"
            The colour map of grey images.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        SupportDisplay
            The support and the drawing.
        """
        chain = Chain.of(estimator, ConvexHullProjector)
        form, model = ImageFormat.of(chain, X, image_shape), chain.last
        if shape_of(X)[0] != 1:
            raise ValueError(f"X must hold one query, such as X[:1]; got {shape_of(X)[0]}.")
        if X_train is not None and shape_of(X_train)[0] != (n := model.rows_.shape[0]):
            raise ValueError(f"X_train must hold the {n} samples seen in fit.")
        features = chain.transform(X)
        result = model.project(features)
        order = np.argsort(-result.weights.data, kind="stable")
        weights, indices = result.weights.data[order], result.weights.indices[order]
        if X_train is None:
            query = check_rows(model, features, reset=False)
            rows = np.vstack(list(map(as_dense, (query, result.points, model.rows_[indices]))))
            rows = rows.reshape(-1, *model.sample_shape_)
            images = form.fold(chain.inverse_transform(rows, "Pass X_train."))
            image, projection, supports = images[0], images[1], images[2:]
        else:
            image, supports = form.fold(X)[0], form.fold(take(X_train, indices))
            projection = np.tensordot(weights, supports, 1)
        return cls(
            image=image,
            projection=projection,
            supports=supports,
            weights=weights,
            indices=indices,
        ).plot(ax, n_terms=n_terms, cmap=cmap)

    def plot(
        self, ax: "Axes | None" = None, *, n_terms: int = 10, cmap: str = "gray_r"
    ) -> Self:
        """Draw the sum, each term under its weight.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        n_terms : int, default=10
            The most support images to show.

        cmap : str, default="gray_r"
            The colour map of grey images.

        Returns
        -------
        self : SupportDisplay
            This display.
        """
        n_terms = check_integer(n_terms, "n_terms")
        shown, rest = self.weights[:n_terms], self.weights[n_terms:]
        ax = self._use_axes(ax, (9, 1.15 * -(-len(shown) // _TERMS_IN_A_ROW) + 0.3))
        sheet = Sheet(ax, np.vstack([[self.image], self.supports]), cmap, gaps=(0.35, 0.3))
        sheet.image(0, 0, self.image, "Image")
        sheet.before(0, 1, "→")
        sheet.image(0, 1, self.projection, "Projection")
        for term, weight in enumerate(shown):
            row, column = term // _TERMS_IN_A_ROW, 2 + term % _TERMS_IN_A_ROW
            sheet.before(row, column, "+" if term else "=")
            sheet.image(row, column, self.supports[term], f"{weight:.2g} ×")
        if len(rest):
            note = f"+ {len(rest)} more,\n   {rest.sum():.2g} in all"
            sheet.before(row, column + 1, note, ha="left", fontsize="small")
        self.tiles_ = sheet.finish(right=1.2 if len(rest) else 0.02)
        return self
