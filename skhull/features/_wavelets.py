"""Wavelet coefficients as features."""

from collections.abc import Sequence
from math import prod
from typing import Self

import numpy as np
import pywt
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Transformer, atomic_fit
from .._containers import read_numbers
from .._options import check_choice, check_integer
from .._typing import Array, Data
from .._validation import check_rows
from .._warn import warn
from ._basis import WaveletBasis
from ._images import Shape, check_channel_axis, check_image_shape
from ._selection import SELECTIONS

_MOST_COLOURS = 4  # RGBA


class WaveletTransformer(ClassNamePrefixFeaturesOutMixin, Transformer):
    """Turn signals or images into wavelet coefficients, and keep some of them.

    With an orthogonal wavelet the transform :math:`W` keeps every distance,
    :math:`\\|Wx - Wy\\| = \\|x - y\\|`, at any size and level. It therefore changes no
    hull: only ``n_coefficients`` does.

    Read more in the :ref:`User Guide <wavelets>`.

    Parameters
    ----------
    wavelet : str or pywt.Wavelet, default="haar"
        Any discrete wavelet of PyWavelets. One that is not orthogonal distorts
        distances, and ``fit`` warns.

    level : int or None, default=1
        How many times to halve the image. Halving ends when one value a channel is
        left; None goes that far. At 0 the coefficients are the pixels.

    image_shape : tuple of int, default=None
        The shape into which flat rows are folded. Without it they are 1-D signals.
        Input that is not flat keeps its own shape.

    channel_axis : int, default=None
        The axis of a batch that holds channels, which are transformed apart: 1 for
        channels first (0 means the same), -1 for channels last. By default 3-D input
        is grey images, and 4-D input has channels last.

    n_coefficients : int, default=None
        How many coefficients to keep. By default, all.

    selection : {"variance", "qr", "laplacian", "coarsest"}, default="variance"
        How ``fit`` chooses them.

        - ``"variance"``: those that vary most.
        - ``"qr"``: the pivots of a QR factorisation, so each in turn is the one that
          the others explain least. Above 4,096 coefficients it samples the rows.
        - ``"laplacian"``: those that differ least between neighbouring rows, for their
          variance (He, Cai and Niyogi, 2005), on a sample of at most 4,000 rows.
        - ``"coarsest"``: deepen ``level`` until the coarsest band fits, then add finer
          levels, ranking the last by variance.

    Attributes
    ----------
    level_ : int
        The level used.

    indices_ : ndarray of shape (n_features_out,)
        Where the kept coefficients stand among all those of ``level_``, ascending.

    image_shape_ : tuple of int
        The shape of one signal or image.

    channel_axis_ : {1, -1, None}
        Whether channels are first, last or absent.

    sample_shape_ : tuple of int
        The shape of one sample seen in ``fit``.

    n_features_in_ : int
        The number of values in one sample.

    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The column names seen in ``fit``, if they were all strings.

    See Also
    --------
    TorchEmbedder : Features from a layer of a neural network.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhull import WaveletTransformer
    >>> images = load_digits().images
    >>> wavelets = WaveletTransformer(n_coefficients=20).fit(images)
    >>> coefficients = wavelets.transform(images)
    >>> coefficients.shape
    (1797, 20)
    >>> wavelets.inverse_transform(coefficients).shape
    (1797, 8, 8)
    """

    def __init__(
        self,
        *,
        wavelet: str | pywt.Wavelet = "haar",
        level: int | None = 1,
        image_shape: Sequence[int] | None = None,
        channel_axis: int | None = None,
        n_coefficients: int | None = None,
        selection: str = "variance",
    ) -> None:
        self.wavelet = wavelet
        self.level = level
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.n_coefficients = n_coefficients
        self.selection = selection

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Settle the level, and choose the coefficients to keep.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Signals, images or flat rows.

        y : None
            Ignored.

        Returns
        -------
        self : WaveletTransformer
            The fitted transformer.
        """
        rows = check_rows(self, X, reset=True)
        self.image_shape_ = check_image_shape(self.image_shape, self.sample_shape_)
        self.channel_axis_ = check_channel_axis(
            self.channel_axis, self.image_shape_
        ) or _default_channel_axis(self.image_shape_)

        basis = self._basis(self._options.level)
        if not basis.is_orthonormal():
            warn(
                f"The wavelet {basis.wavelet.name!r} is not orthogonal, so it distorts "
                "distances. Those of the haar, db, sym and coif families keep them."
            )
        count = self._options.n_coefficients
        if count is None:
            self.level_, self.indices_ = basis.level, np.arange(basis.size)
            return self

        if self.selection == "coarsest":
            deepest = self._basis(None).level
            while prod(basis.bands[0].shape) > count and basis.level < deepest:
                basis = self._basis(basis.level + 1)
        if count > basis.size:
            raise ValueError(
                f"n_coefficients={count}, but X, with {rows.shape[1]} feature(s), has "
                f"only {basis.size} coefficient(s)."
            )
        self.level_ = basis.level
        self.indices_ = SELECTIONS[self.selection](basis, rows, count)
        return self

    def transform(self, X: Data) -> Array:
        """Give the kept coefficients, from the coarsest to the finest.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Samples of the shape seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The coefficients: float32 if ``X`` is float32 or float16, else float64.
        """
        rows = check_rows(self, X, reset=False)
        basis = self._basis(self.level_)
        keep = self.indices_ if len(self.indices_) < basis.size else None
        return basis.decompose(rows, _working_dtype(rows), keep)

    def inverse_transform(self, X: Data) -> Array:
        """Turn coefficients back into signals or images.

        Coefficients that were not kept count as 0. The map is thus linear, and shows a
        residual as truly as a point.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_out)
            The kept coefficients.

        Returns
        -------
        ndarray of shape (n_samples, ...)
            Samples of the shape seen in ``fit``.
        """
        check_is_fitted(self)
        X = read_numbers(X, "X")[0]
        if X.shape[1:] != self.indices_.shape:
            raise ValueError(
                f"X has {prod(X.shape[1:])} columns, but {type(self).__name__} gives "
                f"{len(self.indices_)} coefficients."
            )
        X = X.astype(_working_dtype(X), copy=False)
        rows = self._basis(self.level_).reconstruct(X, self.indices_)
        return rows.reshape(len(rows), *self.sample_shape_)

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Name each kept coefficient by its band, level and place.

        ``"ad2_3_0"`` averages down the image and takes differences across it, at level
        2, in row 3 and column 0 of that band. A channel comes before the row.

        Parameters
        ----------
        input_features : array-like of str, default=None
            If given, must match the names seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names.
        """
        super().get_feature_names_out(input_features)  # For its checks.
        return np.array(self._basis(self.level_).names(), dtype=object)[self.indices_]

    @property
    def _n_features_out(self) -> int:
        return len(self.indices_)

    def _basis(self, level: int | None) -> WaveletBasis:
        return WaveletBasis(self._options.wavelet, level, self.image_shape_, self.channel_axis_)

    def _check_options(self) -> None:
        if not isinstance(self.wavelet, pywt.Wavelet) and not (
            isinstance(self.wavelet, str) and self.wavelet in pywt.wavelist(kind="discrete")
        ):
            raise ValueError(
                "wavelet must be a pywt.Wavelet or a name from "
                f"pywt.wavelist(kind='discrete'), such as 'db2'; got {self.wavelet!r}."
            )
        if self.level is not None:
            check_integer(self.level, "level", minimum=0)
        if self.n_coefficients is not None:
            check_integer(self.n_coefficients, "n_coefficients")
        check_choice(self.selection, "selection", SELECTIONS)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _working_dtype(values: Array) -> type[np.floating]:
    return np.float32 if values.dtype in (np.float32, np.float16) else np.float64


def _default_channel_axis(image_shape: Shape) -> int | None:
    if len(image_shape) < 3:
        return None
    if len(image_shape) > 3:
        raise ValueError(f"Samples of shape {image_shape} need a channel_axis: 1 or -1.")
    if image_shape[0] <= _MOST_COLOURS < image_shape[-1]:
        raise ValueError(
            f"Images of shape {image_shape} seem to have their channels first. Pass "
            "channel_axis=1 if so, and channel_axis=-1 if not."
        )
    return -1
