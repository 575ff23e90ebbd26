"""What ``image_shape`` and ``channel_axis`` mean, for both transformers."""

from collections.abc import Sequence
from math import prod

import numpy as np

from .._options import check_integer
from .._typing import Array

Shape = tuple[int, ...]


def check_image_shape(image_shape: Sequence[int] | None, sample_shape: Shape) -> Shape:
    """Give the shape of one image: ``image_shape`` for flat rows, else the sample's own."""
    if image_shape is None:
        return sample_shape
    if np.ndim(image_shape) != 1 or len(image_shape) == 0:
        raise TypeError(f"image_shape must be a tuple of integers; got {image_shape!r}.")
    for side in image_shape:
        check_integer(side, "Each side of image_shape")
    if len(sample_shape) > 1:
        return sample_shape
    shape = tuple(map(int, image_shape))
    if prod(shape) != sample_shape[0]:
        raise ValueError(
            f"image_shape={shape} holds {prod(shape)} values, but X has "
            f"{sample_shape[0]} feature(s)."
        )
    return shape


def check_channel_axis(channel_axis: int | None, image_shape: Shape) -> int | None:
    """Give 1 for channels first, -1 for channels last, and None for no channels."""
    if channel_axis is None:
        return None
    check_integer(channel_axis, "channel_axis", minimum=None)
    ndim = len(image_shape)
    if ndim == 1:
        raise ValueError("Flat rows have no channel_axis; give image_shape too.")
    # Axis 0 of X counts samples, so whoever writes 0 means the first axis of an image.
    if channel_axis in (0, 1, -ndim):
        return 1
    if channel_axis in (-1, ndim):
        return -1
    raise ValueError(
        f"channel_axis must be 1 (channels first) or -1 (channels last) for images of "
        f"shape {image_shape}; got {channel_axis}."
    )


def as_images(rows: Array, image_shape: Shape, channel_axis: int | None) -> Array:
    """View flat rows as images, with any channels first."""
    images = rows.reshape(len(rows), *image_shape)
    return np.moveaxis(images, -1, 1) if channel_axis == -1 else images
