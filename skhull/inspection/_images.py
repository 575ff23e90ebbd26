"""Turning rows back into images, and laying images out on one pair of axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._containers import read_array
from .._typing import Array, Data
from .._validation import check_floats
from ..features._images import Shape, check_image_shape
from ._base import Chain, number
from ._texts import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorbar import Colorbar
    from matplotlib.image import AxesImage

_CHANNELS = (1, 3)
# Values further below 0 than this share of the range are more than rounding or ringing.
_SIGNED = 0.05
_DIVERGING = "RdBu_r"
_CAPTION: dict[str, Any] = {"ha": "center", "fontsize": "small", "parse_math": False}
# The room for a title, for a line of a note, and for a colour bar, in widths of a tile.
_TITLE, _NOTE, BAR_WIDTH = 0.28, 0.17, 1.1


@dataclass(frozen=True)
class ImageFormat:
    """How the samples that a pipeline takes are read as images."""

    shape: Shape
    channels_first: bool

    @classmethod
    def of(
        cls, chain: Chain, X: Data, image_shape: Sequence[int] | None, advice: str = ""
    ) -> Self:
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
            f"image_shape, such as (8, 8) or (32, 32, 3). {advice}".strip()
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


class Sheet:
    """A grid of images on one pair of axes, so that it fits any place in a figure.

    All share the range of ``reference``, so that equal shades mean equal values. Lengths are
    in widths of a tile. Each has room for a title above, and for ``n_notes`` lines below.
    """

    def __init__(
        self, ax: "Axes", reference: Array, cmap: str, *, gap: float, n_notes: int = 0
    ) -> None:
        self.ax, self.cmap = ax, cmap
        self.low, self.span = reference.min(), np.ptp(reference) or 1.0
        self.is_grey, self.is_signed = reference.ndim == 3, is_signed(reference)
        self.height, self.foot = reference.shape[1] / reference.shape[2], _NOTE * n_notes
        self.pitch = 1 + gap, self.height + _TITLE + self.foot
        self.tiles: list[AxesImage] = []
        self.colorbars: list[Colorbar] = []

    def image(self, row: int, column: int, image: Array, title: str = "", *notes: str) -> None:
        """Draw an image."""
        self._tile(row, column, (image - self.low) / self.span, self.cmap, title)
        x, y = self._corner(row, column)
        note = "\n".join(shortened(line, 16) for line in notes if line)
        self.ax.text(x + 0.5, y + self.height + 0.04, note, va="top", **_CAPTION)

    def difference(self, row: int, column: int, image: Array, reach: float, title: str) -> None:
        """Draw signed values up to ``reach``: 0 is white, or mid-grey in a colour image."""
        self._tile(row, column, 0.5 + image / (2 * reach), _DIVERGING, title)

    def difference_bar(self, row: int, reach: float) -> None:
        """Put the scale of the differences at the end of a row."""
        self._colorbar(row, _DIVERGING, [-reach, 0, reach], "Difference")

    def before(self, row: int, column: int, text: str, **style: Any) -> None:
        """Write in the gap to the left of a tile."""
        x, y = self._corner(row, column)
        style = {"ha": "center", "va": "center"} | style
        self.ax.text(x - (self.pitch[0] - 1) / 2, y + self.height / 2, text, **style)

    def finish(self, left: float = 0.02, right: float = 0.02) -> list["AxesImage"]:
        """Frame the tiles, with room for text at the sides, and give them."""
        if self.is_signed:  # Blank paper no longer stands for 0.
            self._colorbar(0, self.cmap, [self.low, self.low + self.span], "Value")
        bottom = max(tile.get_extent()[2] for tile in self.tiles)
        self.ax.set_xlim(-left, self._right() + max(right, BAR_WIDTH if self.colorbars else 0))
        self.ax.set_ylim(bottom + self.foot + 0.05, -_TITLE)
        self.ax.set_axis_off()
        return self.tiles

    def _right(self) -> float:
        return max(tile.get_extent()[1] for tile in self.tiles)

    def _corner(self, row: int, column: int) -> tuple[float, float]:
        return column * self.pitch[0], row * self.pitch[1]

    def _tile(self, row: int, column: int, shades: Array, cmap: str, title: str) -> None:
        x, y = self._corner(row, column)
        right, bottom = x + 1, y + self.height
        style: dict[str, Any] = {"cmap": cmap, "vmin": 0, "vmax": 1, "interpolation": "nearest"}
        self.tiles += [self.ax.imshow(shades.clip(0, 1), extent=(x, right, bottom, y), **style)]
        self.ax.fill([x, right, right, x], [y, y, bottom, bottom], fill=False, ec="0.7", lw=0.6)
        self.ax.text(x + 0.5, y - 0.03, title, va="bottom", **_CAPTION)

    def _colorbar(self, row: int, cmap: str, ticks: list[float], label: str) -> None:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize
        from matplotlib.transforms import Affine2D

        if not self.is_grey:  # Each channel runs from dark to bright.
            cmap, label = "gray", f"{label},\neach channel"
        # An inset needs a y axis that points up, and the sheet's points down.
        box = self._right() + 0.12, -self._corner(row, 0)[1] - self.height, 0.09, self.height
        inset = self.ax.inset_axes(box, transform=Affine2D().scale(1, -1) + self.ax.transData)
        shades = ScalarMappable(Normalize(ticks[0], ticks[-1]), cmap)
        bar = self.ax.figure.colorbar(shades, cax=inset)
        bar.set_ticks(ticks, labels=list(map(number, ticks)), fontsize="x-small")
        bar.set_label(label, fontsize="x-small")
        self.colorbars += [bar]


def is_signed(images: Array) -> bool:
    return bool(images.min() < -_SIGNED * np.ptp(images))
