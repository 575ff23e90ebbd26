"""A projection as the weighted sum of training samples."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._engine import as_dense
from .._options import check_integer
from .._typing import Array, Data
from .._validation import check_rows
from ..hull import ConvexHullProjector, HullDistanceClassifier, HullProjection
from ._base import BaseDisplay, Chain, number
from ._class_supports import leading_projections
from ._images import ImageFormat
from ._samples import as_texts, check_count, count, labels_of, take, written
from ._sheet import Caption, Sheet
from ._table import Entry, Table, table_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TERMS_IN_A_ROW = 6
# A table that lacks room lists fewer supports, down to this many, before its font shrinks.
_FEWEST_TEXTS = 3
_FOR_FEATURES = "For features, pass the images or texts as samples and X_train."


class SupportDisplay(BaseDisplay):
    """The training images or texts that make a query's projection, with their weights.

    For a classifier it shows the support in the predicted class, and then in the runner-up.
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

    hull_class : object, default=None
        The class whose hull this is. From a classifier, the one that it predicts.

    runner_up : SupportDisplay, default=None
        The support of the same query in the class that came second.

    penalised : bool, default=False
        Whether the distance includes a classifier's ``locality``, and is to be named so.

    Attributes
    ----------
    tiles_ : list of matplotlib.image.AxesImage
        The drawn images: the query, its projection or the blend, then the terms. The same
        for the runner-up follow.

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
        hull_class: Any = None,
        runner_up: "SupportDisplay | None" = None,
        penalised: bool = False,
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
        self.hull_class = hull_class
        self.runner_up = runner_up
        self.penalised = penalised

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
        estimator : ConvexHullProjector, HullDistanceClassifier or pipeline
            A fitted projector or classifier, or a pipeline that ends in one. A classifier's
            weights and distances are those by which it decides, so they heed its
            ``n_neighbors`` and ``locality``.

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
            The most supports to show for each hull. Small axes may show fewer texts.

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
        chain = Chain.of(estimator, ConvexHullProjector, HullDistanceClassifier)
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
        first = np.array([0])
        query, labels = take(samples, first), labels_of(y, first)

        def support_of(result: HullProjection, **fields: Any) -> Any:
            support = result.supports()
            indices = support["row"]
            if X_train is None:
                row = check_rows(model, features, reset=False)
                rows = row, result.points, model.rows_[indices]
                shown = _inverted(chain, query, rows, image_shape)
            else:
                shown = _as_given(chain, query, take(X_train, indices), image_shape)
            return cls(
                **shown,
                **fields,
                distance=float(result.distances[0]),
                weights=support["weight"],
                indices=indices,
                label=None if labels is None else labels[0],
                support_labels=labels_of(y_train, indices),
            )

        if isinstance(model, HullDistanceClassifier):
            display, *others = (
                support_of(result, hull_class=label, penalised=chain.is_penalised)
                for label, result in leading_projections(model, features).items()
            )
            display.runner_up = others[0] if others else None
        else:
            display = support_of(model.project(features))
            display.distance = None if chain.is_penalised else display.distance
        return display.plot(ax, n_terms=n_terms, cmap=cmap)

    def plot(
        self, ax: "Axes | None" = None, *, n_terms: int = 10, cmap: str = "gray_r"
    ) -> Self:
        """Draw images as a sum, each term under its weight, and texts as a table.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        n_terms : int, default=10
            The most supports to show for each hull. Small axes may show fewer texts.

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
        parts: list[_Part]
        if self.runner_up is not None:
            title = "Support in the two nearest classes"
            parts = [(self, self._heading("Predicted"))]
            parts += [(self.runner_up, self.runner_up._heading("Runner-up"))]
        elif self.hull_class is not None:
            title, parts = "Support in one class", [(self, self._heading("Class"))]
        else:
            title, parts = f"A query's support{self._at_distance()}", [(self, "")]
        plot = self._plot_texts if self.image is None else partial(self._plot_images, cmap=cmap)
        plot(ax, parts, n_terms).finish(title)
        return self

    def _heading(self, role: str) -> str:
        return f"{role}: {written([self.hull_class], 1)[0]}{self._at_distance()}"

    def _at_distance(self) -> str:
        if self.distance is None:
            return ""
        return f", at {'penalised ' * self.penalised}distance {number(self.distance)}"

    def _query_label(self) -> str:
        return "" if self.label is None else written([self.label], 1)[0]

    def _terms(self, n_terms: int) -> list[tuple[Any, str, str, str]]:
        """Give the heaviest supports, each with its weight, row and label as text."""
        labels = written(self.support_labels, len(self.weights))
        return [
            (self.supports[i], f"{weight:.2g}", str(self.indices[i]), labels[i])
            for i, weight in enumerate(self.weights[:n_terms])
        ]

    def _entries(self, parts: "list[_Part]", n_terms: int) -> list[Entry]:
        entries = [Entry(("Query", ""), self.text or "", self._query_label())]
        for part, heading in parts:
            if heading:
                entries.append(Entry(None, heading))
            for text, weight, row, label in part._terms(n_terms):
                entries.append(Entry((weight, row), text, label))
            if len(rest := part.weights[n_terms:]):
                entries.append(Entry((f"{rest.sum():.2g}", ""), f"({len(rest)} more)"))
        return entries

    def _plot_texts(self, ax: "Axes | None", parts: "list[_Part]", n_terms: int) -> Table:
        most = min(n_terms, max(len(part.weights) for part, _ in parts))
        counts = range(most, min(most, _FEWEST_TEXTS) - 1, -1)
        versions = [self._entries(parts, count) for count in counts]
        ax = self._use_axes(ax, table_size(len(versions[0])))
        table = Table(ax, ("Weight", "Row"), versions)
        self.texts_ = table.texts
        self.texts_[0].set_fontstyle("italic")
        return table

    def _plot_images(
        self, ax: "Axes | None", parts: "list[_Part]", n_terms: int, cmap: str
    ) -> Sheet:
        assert self.image is not None
        height = 3.0
        for part, heading in parts:
            n_cells = min(n_terms + 1, len(part.weights))
            line = 9.7 + (part.support_labels is not None)
            height += line * -(-n_cells // _TERMS_IN_A_ROW) + 1.5 * bool(heading)
        shown = np.vstack([[self.image], *(part.supports for part, _ in parts)])
        sheet = Sheet(self._use_axes(ax, (64, height)), shown, cmap, indent=2)
        for part, heading in parts:
            sheet.row(heading=heading)
            sheet.image(self.image, Caption("Query", notes=(self._query_label(),)))
            if part.projection is None:
                sheet.image(
                    np.tensordot(part.weights, part.supports, 1), Caption("Pixel blend")
                )
            else:
                sheet.image(part.projection, Caption("Projection", sign="→"))
            for term, (image, weight, row, label) in enumerate(part._terms(n_terms)):
                notes, sign = (f"row {row}", label), "+" if term else "="
                sheet.image(image, Caption(f"weight {weight}", weight, notes, sign))
            if len(rest := part.weights[n_terms:]):
                weight = f"{rest.sum():.2g}"
                sheet.remark(Caption(f"weight {weight}", weight, (f"{len(rest)} more",), "+"))
        self.tiles_, self.colorbars_ = sheet.tiles, sheet.colorbars
        return sheet


# One hull's support, and the heading over it.
_Part = tuple[SupportDisplay, str]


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
