"""Turning rows back into images, and laying images out on one pair of axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from .._containers import as_table, read_array
from .._typing import Array, Data
from .._validation import check_floats
from ..features._images import Shape, check_image_shape
from ._base import Chain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

_CHANNELS = (1, 3)


@dataclass(frozen=True)
class ImageFormat:
    """How the samples that a pipeline takes are read as images."""

    shape: Shape
    channels_first: bool

    @classmethod
    def of(cls, chain: Chain, X: Data, image_shape: Sequence[int] | None) -> Self:
        """Go by ``X`` itself, then by ``image_shape``, then by the first step."""
        first = chain.steps[0] if chain.steps else None
        if image_shape is None:
            image_shape = getattr(first, "image_shape_", None)
        shape = check_image_shape(image_shape, shape_of(X)[1:])
        if len(shape) == 2:
            return cls((*shape, 1), False)
        if len(shape) == 3:
            if shape[-1] in _CHANNELS and getattr(first, "channel_axis_", None) != 1:
                return cls(shape, False)
            if shape[0] in _CHANNELS:
                return cls(shape, True)
        raise ValueError(
            f"Samples of shape {shape} are not grey or RGB images. For flat rows, pass "
            "image_shape, such as (8, 8) or (32, 32, 3)."
        )

    def fold(self, X: Data) -> Array:
        """Give float images of shape (n, h, w), or (n, h, w, 3) in colour."""
        rows = check_floats(X, "X")
        if rows[0].size != np.prod(self.shape):
            raise ValueError(
                f"Samples of {rows[0].size} values are not images of shape {self.shape}."
            )
        images = rows.reshape(len(rows), *self.shape)
        if self.channels_first:
            images = np.moveaxis(images, 1, -1)
        return images[..., 0] if images.shape[-1] == 1 else images


def shape_of(X: Data) -> Shape:
    return tuple(X.shape) if hasattr(X, "shape") else read_array(X, "X")[0].shape


def take(X: Data, rows: Array) -> Data:
    """Pick samples by position, without converting the others."""
    if (table := as_table(X)) is not None:
        return table[rows].to_native()
    if sparse.issparse(X):
        return X.tocsr()[rows]
    return [X[row] for row in rows] if isinstance(X, list | tuple) else X[rows]


class Sheet:
    """A grid of images on one pair of axes, so that it fits any place in a figure.

    All share the range of ``reference``, so that equal shades mean equal values.
    """

    def __init__(
        self, ax: "Axes", reference: Array, cmap: str, *, gaps: tuple[float, float]
    ) -> None:
        self.ax, self.cmap = ax, cmap
        self.low, self.span = reference.min(), np.ptp(reference) or 1.0
        self.height = reference.shape[1] / reference.shape[2]
        self.pitch = 1 + gaps[0], self.height + gaps[1]
        self.tiles: list[AxesImage] = []

    def image(self, row: int, column: int, image: Array, title: str = "") -> None:
        """Draw an image."""
        self._tile(row, column, (image - self.low) / self.span, self.cmap, title)

    def difference(self, row: int, column: int, image: Array, reach: float, title: str) -> None:
        """Draw signed values up to ``reach``: 0 is white, or mid-grey in a colour image."""
        self._tile(row, column, 0.5 + image / (2 * (reach or 1.0)), "RdBu_r", title)

    def before(self, row: int, column: int, text: str, **style: Any) -> None:
        """Write in the gap to the left of a tile."""
        x, y = self._corner(row, column)
        style = {"ha": "center", "va": "center"} | style
        self.ax.text(x - (self.pitch[0] - 1) / 2, y + self.height / 2, text, **style)

    def finish(self, left: float = 0.02, right: float = 0.02) -> list["AxesImage"]:
        """Frame the tiles, with room for text at the sides in tile widths, and give them."""
        extents = np.array([tile.get_extent() for tile in self.tiles])
        self.ax.set_xlim(-left, extents[:, 1].max() + right)
        self.ax.set_ylim(extents[:, 2].max() + 0.02, self.height - self.pitch[1])
        self.ax.set_axis_off()
        return self.tiles

    def _corner(self, row: int, column: int) -> tuple[float, float]:
        return column * self.pitch[0], row * self.pitch[1]

    def _tile(self, row: int, column: int, shades: Array, cmap: str, title: str) -> None:
        x, y = self._corner(row, column)
        right, bottom = x + 1, y + self.height
        style: dict[str, Any] = {"cmap": cmap, "vmin": 0, "vmax": 1, "interpolation": "nearest"}
        self.tiles += [self.ax.imshow(shades.clip(0, 1), extent=(x, right, bottom, y), **style)]
        self.ax.fill([x, right, right, x], [y, y, bottom, bottom], fill=False, ec="0.7", lw=0.6)
        self.ax.text(x + 0.5, y - 0.03, title, ha="center", va="bottom", fontsize="small")


def number(value: float) -> str:
    """Write a distance with about three digits."""
    return f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.3g}"
