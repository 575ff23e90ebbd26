"""The multilevel wavelet transform, between flat rows and flat coefficients.

Each level filters the last level's averages along every axis, into averages and differences of
half the length (Mallat, 1989). With an orthogonal wavelet, periodic ends and even sides, that
is an orthonormal map. An odd side is first padded with a zero, which changes no distance. So
the coefficients have the same distances as the images, and the same hull.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
import pywt
from numpy.typing import DTypeLike

from .._engine import chunks
from .._typing import Array
from ._images import Shape, as_images

# The only mode that is orthonormal, and only on even sides: odd ones get a zero first.
_MODE = "periodization"
# PyWavelets makes several passes, some of them strided, so a block should stay in cache.
_BLOCK_VALUES = 2**16


class Band(NamedTuple):
    """The coefficients of one level and orientation."""

    level: int
    key: str  # A letter for each axis split: "a" for averages, "d" for differences.
    shape: Shape
    columns: slice


class WaveletBasis:
    """Lay out the coefficients of one image shape, from the coarsest band to the finest.

    ``level`` is capped where every side has shrunk to 1; None asks for that level.
    """

    def __init__(
        self,
        wavelet: str | pywt.Wavelet,
        level: int | None,
        image_shape: Shape,
        channel_axis: int | None,
    ) -> None:
        self.wavelet = pywt.Wavelet(wavelet) if isinstance(wavelet, str) else wavelet
        self.image_shape = image_shape
        self.channel_axis = channel_axis

        shape = image_shape[-1:] + image_shape[:-1] if channel_axis == -1 else image_shape
        # For each level, the shape that it takes in and the axes of a batch that it splits.
        self._splits: list[tuple[Shape, list[int]]] = []
        details: list[tuple[int, str, Shape]] = []
        first_spatial_axis = 1 if channel_axis is None else 2
        while len(self._splits) != level and (
            axes := [
                i for i, side in enumerate(shape, 1) if i >= first_spatial_axis and side > 1
            ]
        ):
            self._splits.append((shape, axes))
            shape = tuple((n + 1) // 2 if i in axes else n for i, n in enumerate(shape, 1))
            keys = list(map("".join, product("ad", repeat=len(axes))))[1:]
            details[:0] = [(len(self._splits), key, shape) for key in keys]
        self.level = len(self._splits)

        self.bands: list[Band] = []
        self.size = 0
        coarsest = (self.level, "a" * (len(details[0][1]) if details else 1), shape)
        for band in [coarsest, *details]:
            start, self.size = self.size, self.size + prod(band[2])
            self.bands.append(Band(*band, slice(start, self.size)))

    def is_orthonormal(self) -> bool:
        """Test the filters themselves: PyWavelets' flag is wrong for dmey and bior1.1."""
        identity = np.eye(2 * self.wavelet.dec_len)
        matrix = np.hstack(pywt.dwt(identity, self.wavelet, _MODE))
        return np.allclose(matrix @ matrix.T, identity, rtol=0, atol=1e-9)

    def names(self) -> list[str]:
        """Name each coefficient by its band and its place there, as in ``ad2_3_0``."""
        return [
            "_".join([f"{band.key}{band.level}", *map(str, place)])
            for band in self.bands
            for place in np.ndindex(band.shape)
        ]

    def decompose(
        self, rows: Array, dtype: DTypeLike = np.float64, keep: Array | None = None
    ) -> Array:
        """Give the coefficients of flat rows: all, or the columns in ``keep``."""
        out = np.empty((len(rows), self.size if keep is None else len(keep)), dtype)
        for block in self.blocks(len(rows)):
            if keep is None:
                self._decompose_into(out[block], rows[block])
            else:
                out[block] = self.decompose(rows[block], dtype)[:, keep]
        return out

    def reconstruct(self, coefficients: Array, keep: Array) -> Array:
        """Give flat rows from the columns in ``keep``, taking the others to be 0."""
        rows = np.empty((len(coefficients), prod(self.image_shape)), coefficients.dtype)
        for block in self.blocks(len(rows)):
            full = np.zeros((len(rows[block]), self.size), rows.dtype)
            full[:, keep] = coefficients[block]
            self._reconstruct_into(rows[block], full)
        return rows

    def blocks(self, n_rows: int) -> Iterator[slice]:
        """Split rows into blocks that fit in cache."""
        return chunks(n_rows, self.size, limit=_BLOCK_VALUES)

    def _decompose_into(self, out: Array, rows: Array) -> None:
        images = as_images(rows, self.image_shape, self.channel_axis)
        coarse = images.astype(out.dtype, order="C", copy=False)
        for level, (_, axes) in enumerate(self._splits, 1):
            parts = pywt.dwtn(_pad_to_even(coarse, axes), self.wavelet, _MODE, axes)
            coarse = parts["a" * len(axes)]
            for band in self._details(level):
                out[:, band.columns] = parts[band.key].reshape(len(out), -1)
        out[:, self.bands[0].columns] = coarse.reshape(len(out), -1)

    def _reconstruct_into(self, rows: Array, coefficients: Array) -> None:
        def values(band: Band) -> Array:
            return coefficients[:, band.columns].reshape(-1, *band.shape)

        coarse = values(self.bands[0])
        for level, (shape, axes) in reversed(list(enumerate(self._splits, 1))):
            parts = {band.key: values(band) for band in self._details(level)}
            parts["a" * len(axes)] = coarse
            padded = pywt.idwtn(parts, self.wavelet, _MODE, axes)
            coarse = padded[:, *map(slice, shape)]
        as_images(rows, self.image_shape, self.channel_axis)[...] = coarse

    def _details(self, level: int) -> list[Band]:
        return [band for band in self.bands[1:] if band.level == level]


def _pad_to_even(images: Array, axes: list[int]) -> Array:
    shape = tuple(n + n % 2 if i in axes else n for i, n in enumerate(images.shape))
    if shape == images.shape:
        return images
    padded = np.zeros(shape, images.dtype)
    padded[*map(slice, images.shape)] = images
    return padded
