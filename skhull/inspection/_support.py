"""A projection as the weighted sum of training samples."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._engine import as_dense
from .._options import check_integer
from .._typing import Array, Data
from .._validation import check_rows
from ..hull import ConvexHullProjector
from ._base import BaseDisplay, Chain, number
from ._images import ImageFormat, Sheet
from ._samples import as_texts, check_count, count, labels_of, take, written
from ._texts import draw_table, table_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TERMS_IN_A_ROW = 5
_FOR_FEATURES = "For features, pass the images or texts as samples and X_train."


class SupportDisplay(BaseDisplay):
    """The training images or texts that make a query's projection, with their weights.

    For a hull that was fitted on precomputed features, pass the ``samples`` and ``X_train``
    that they describe.

    Read more in the :ref:`user guide <displays>`.

    Parameters
    ----------
    supports : ndarray of shape (n_support, ...), or list of str
        The training images or texts with a positive weight, heaviest first.

    weights : ndarray of shape (n_support,)
        Their weights.

    indices : ndarray of shape (n_support,)
        Their positions in the training set.

    image : ndarray of shape (height, width) or (height, width, 3), default=None
        The query, if it is an image.

    text : str, default=None
        The query, if it is a text.

    projection : ndarray of the same shape as the image, default=None
        The nearest point of the hull, if that can be turned into an image. Otherwise the
        supports' pixels are blended by the weights, and drawn under the name "Pixel blend".

    distance : float, default=None
        From the query to the hull. A projector with ``locality`` does not give that.

    label : object, default=None
        The query's label.

    support_labels : array-like of shape (n_support,), default=None
        The labels of the supports.

    Attributes
    ----------
    tiles_ : list of matplotlib.image.AxesImage
        The drawn images: the query, its projection or the blend, then the terms.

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
        supports: Data,
        weights: Array,
        indices: Array,
        image: Array | None = None,
        text: str | None = None,
        projection: Array | None = None,
        distance: float | None = None,
        label: Any = None,
        support_labels: Array | None = None,
    ) -> None:
        if (image is None) == (text is None):
            raise ValueError("Pass either image or text.")
        self.supports = supports
        self.weights = weights
        self.indices = indices
        self.image = image
        self.text = text
        self.projection = projection
        self.distance = distance
        self.label = label
        self.support_labels = support_labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Data = None,
        *,
        samples: Data = None,
        X_train: Data = None,
        y_train: Data = None,
        n_terms: int = 10,
        image_shape: Sequence[int] | None = None,
        cmap: str = "gray_r",
        ax: "Axes | None" = None,
    ) -> Self:
        """Project one query, and draw its support.

        Parameters
        ----------
        estimator : ConvexHullProjector or pipeline
            A fitted projector, or a pipeline that ends in one.

        X : array-like of shape (1, ...)
            One query, as the estimator takes it.

        y : array-like of shape (1,), default=None
            Its label, to write beside it.

        samples : array-like of shape (1, ...), default=None
            What to show for the query: a grey or RGB image, a flat row that folds into
            one, or a text. By default, ``X`` itself. It needs ``X_train``.

        X_train : array-like of shape (n_samples, ...), default=None
            The image or text to show for each training row. Without it, rows are turned
            back into images by the ``inverse_transform`` of the earlier steps.

        y_train : array-like of shape (n_samples,), default=None
            The labels of the training rows.

        n_terms : int, default=10
            The most supports to show.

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
        model, n_rows = chain.last, count(chain.last.rows_)
        if samples is not None and X_train is None:
            raise ValueError("With samples, pass the training images or texts as X_train too.")
        for name, values in {"X_train": X_train, "y_train": y_train}.items():
            check_count(values, name, n_rows, f"the {n_rows} samples seen in fit")
        features = chain.transform(X)
        if count(features) != 1:
            raise ValueError(f"X must hold one query, such as X[:1]; got {count(features)}.")
        samples = X if samples is None else samples
        for name, values in {"samples": samples, "y": y}.items():
            check_count(values, name, 1, "the one query")
        result = model.project(features)
        support, first = result.supports(), np.array([0])
        query, indices = take(samples, first), support["row"]
        if X_train is None:
            rows = check_rows(model, features, reset=False), result.points, model.rows_[indices]
            shown = _inverted(chain, query, rows, image_shape)
        else:
            shown = _as_given(chain, query, take(X_train, indices), image_shape)
        labels = labels_of(y, first)
        return cls(
            **shown,
            weights=support["weight"],
            indices=indices,
            distance=None if chain.is_penalised else float(result.distances[0]),
            label=None if labels is None else labels[0],
            support_labels=labels_of(y_train, indices),
        ).plot(ax, n_terms=n_terms, cmap=cmap)

    def plot(
        self, ax: "Axes | None" = None, *, n_terms: int = 10, cmap: str = "gray_r"
    ) -> Self:
        """Draw images as a sum, each term under its weight, and texts as a table.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        n_terms : int, default=10
            The most supports to show.

        cmap : str, default="gray_r"
            The colour map of grey images.

        Returns
        -------
        self : SupportDisplay
            This display.
        """
        n_terms = check_integer(n_terms, "n_terms")
        self.tiles_: list[Any] = []
        self.texts_: list[Any] = []
        self.colorbars_: list[Any] = []
        n_terms = min(n_terms, len(self.weights))
        labels = [
            *written(None if self.label is None else [self.label], 1),
            *written(self.support_labels, len(self.weights))[:n_terms],
        ]
        if self.image is None:
            self._plot_texts(ax, n_terms, labels)
        else:
            self._plot_images(ax, n_terms, labels, cmap)
        at = (
            ""
            if self.distance is None
            else f", at distance {number(self.distance)} from the hull"
        )
        self.ax_.set_title(f"The support of a query{at}")
        return self

    def _plot_texts(self, ax: "Axes | None", n_terms: int, labels: list[str]) -> None:
        columns = {
            "Weight": ["Query", *(f"{weight:.2g}" for weight in self.weights[:n_terms])],
            "Row": ["", *map(str, self.indices[:n_terms])],
            "Label": labels,
            "Text": [self.text, *self.supports[:n_terms]],
        }
        if len(rest := self.weights[n_terms:]):
            line = f"{rest.sum():.2g}", "", "", f"({len(rest)} more)"
            columns = {
                name: [*columns[name], cell] for name, cell in zip(columns, line, strict=True)
            }
        self.texts_ = draw_table(self._use_axes(ax, table_size(len(columns["Text"]))), columns)
        self.texts_[0].set_fontstyle("italic")

    def _plot_images(
        self, ax: "Axes | None", n_terms: int, labels: list[str], cmap: str
    ) -> None:
        assert self.image is not None
        n_notes, n_rows = 1 + any(labels), -(-n_terms // _TERMS_IN_A_ROW)
        ax = self._use_axes(ax, (9.5, (1.2 + 0.16 * n_notes) * n_rows + 0.5))
        sheet = Sheet(
            ax, np.vstack([[self.image], self.supports]), cmap, gap=0.35, n_notes=n_notes
        )
        sheet.image(0, 0, self.image, "Query", labels[0])
        if self.projection is None:
            sheet.image(0, 1, np.tensordot(self.weights, self.supports, 1), "Pixel blend")
        else:
            sheet.before(0, 1, "→")
            sheet.image(0, 1, self.projection, "Projection")
        for term, weight in enumerate(self.weights[:n_terms]):
            row, column = term // _TERMS_IN_A_ROW, 2 + term % _TERMS_IN_A_ROW
            sheet.before(row, column, "+" if term else "=")
            captions = f"weight {weight:.2g}", f"row {self.indices[term]}", labels[1 + term]
            sheet.image(row, column, self.supports[term], *captions)
        if len(rest := self.weights[n_terms:]):
            note = f"+ {len(rest)} more,\n   {rest.sum():.2g} in all"
            sheet.before(row, column + 1, note, ha="left", fontsize="small")
        self.tiles_ = sheet.finish(right=1.2 if len(rest) else 0.02)
        self.colorbars_ = sheet.colorbars


def _inverted(
    chain: Chain, query: Data, features: Sequence[Data], image_shape: Sequence[int] | None
) -> dict[str, Any]:
    """Turn the features of the query, its projection and its supports back into images."""
    if as_texts(query):
        raise ValueError("Pass X_train, the training texts, to show the support of a text.")
    form = ImageFormat.of(chain, query, image_shape, _FOR_FEATURES)
    rows = np.vstack(list(map(as_dense, features))).reshape(-1, *chain.last.sample_shape_)
    images = form.fold(chain.inverse_transform(rows, "Pass X_train."))
    return {"image": images[0], "projection": images[1], "supports": images[2:]}


def _as_given(
    chain: Chain, query: Data, supports: Data, image_shape: Sequence[int] | None
) -> dict[str, Any]:
    text, texts = as_texts(query), as_texts(supports)
    if text and texts:
        return {"text": text[0], "supports": texts}
    if text or texts:
        raise ValueError(f"Only one of the query and X_train holds text. {_FOR_FEATURES}")
    form = ImageFormat.of(chain, query, image_shape, _FOR_FEATURES)
    return {"image": form.fold(query)[0], "supports": form.fold(supports)}
