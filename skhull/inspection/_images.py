"""Turning rows back into images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._containers import read_array
from .._typing import Array, Data
from .._validation import check_floats
from ..features._images import Shape, check_image_shape
from ._base import Chain

_CHANNELS = (1, 3)
# Values further below 0 than this share of the range are more than rounding or ringing.
_SIGNED = 0.05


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


def is_signed(images: Array) -> bool:
    return bool(images.min() < -_SIGNED * np.ptp(images))
