"""The layers of a neural network as features."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from .._options import check_choice, check_integer
from .._typing import Array, Data
from .._validation import check_rows
from ._images import as_images, check_channel_axis, check_image_shape

if TYPE_CHECKING:
    import torch

    from ._network import Network


class TorchEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Use what a PyTorch module computes, at any of its layers, as features.

    The module runs in evaluation mode, without gradients, and only as far as the last
    layer asked for. It is never trained, and is left as it was found, even after an
    error. It is shared, not copied, here and by :func:`sklearn.base.clone`: if you train
    it further, fit again.

    Read more in the :ref:`User Guide <networks>`.

    Parameters
    ----------
    module : torch.nn.Module
        The network. The first axis of its input and outputs must count samples.

    layer : str or list of str, default=None
        The layer to read, named as in ``module.named_modules()``, or several, whose
        features are put side by side. By default, the output of the module. Of a layer
        that runs more than once, choose a call: ``"relu@0"``, ``"relu@1"``. Of a tuple
        or a dict, the first tensor is taken.

    pooling : "mean" or callable, default=None
        By default each output is flattened. ``"mean"`` averages over pixels, time steps
        or tokens, leaving one number a channel. A function is applied to each output
        tensor: ``lambda tokens: tokens[:, 0]`` takes a transformer's class token.

    image_shape : tuple of int, default=None
        The shape into which flat rows are folded. Other input keeps its own shape.

    channel_axis : int, default=None
        The axis of a batch that holds channels, which are then moved first: -1 for
        channels last. By default the module gets the batch as it is.

    preprocess : callable, default=None
        Applied to each batch, once it is a tensor with the module's device and dtype
        and its channels are moved. Values are not rescaled: pixels still run from 0 to
        255. It returns the module's input, or a dict of keyword arguments.

    batch_size : int, default=256
        How many samples to run at once.

    device : str or torch.device, default=None
        Where to run, such as ``"cuda"``. By default, where the module is. A module that
        is elsewhere is copied there for each call.

    Attributes
    ----------
    layer_sizes_ : ndarray of shape (n_layers,)
        How many features each layer gives.

    feature_axes_ : ndarray of shape (n_layers,)
        The axis of each layer's output that ``pooling="mean"`` keeps: 1 or -1.

    image_shape_ : tuple of int
        The shape of one sample, after folding.

    channel_axis_ : {1, -1, None}
        Whether channels are first, last or not named.

    sample_shape_ : tuple of int
        The shape of one sample seen in ``fit``.

    n_features_in_ : int
        The number of values in one sample.

    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The column names seen in ``fit``, if they were all strings.

    See Also
    --------
    WaveletTransformer : Features that need no trained network.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from torch import nn
    >>> from skhull import TorchEmbedder
    >>> net = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(216, 10))
    >>> embedder = TorchEmbedder(net, layer="1", image_shape=(1, 8, 8))
    >>> embedder.fit_transform(load_digits().data).shape
    (1797, 216)
    >>> embedder.set_params(pooling="mean").fit_transform(load_digits().data).shape
    (1797, 6)
    """

    def __init__(
        self,
        module: torch.nn.Module,
        *,
        layer: str | Sequence[str | None] | None = None,
        pooling: str | Callable[[torch.Tensor], torch.Tensor] | None = None,
        image_shape: Sequence[int] | None = None,
        channel_axis: int | None = None,
        preprocess: Callable[[torch.Tensor], Any] | None = None,
        batch_size: int = 256,
        device: str | torch.device | None = None,
    ) -> None:
        self.module = module
        self.layer = layer
        self.pooling = pooling
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.preprocess = preprocess
        self.batch_size = batch_size
        self.device = device

    def fit(self, X: Data, y: Data = None) -> Self:
        """Run two samples, to check the layers and count their features.

        Parameters
        ----------
        X : array-like or tensor of shape (n_samples, ...)
            The samples.

        y : None
            Ignored.

        Returns
        -------
        self : TorchEmbedder
            The fitted transformer.
        """
        self._check_options()
        images = self._check_images(X, reset=True)
        network = self._network(images)
        trial = images[: min(2, self.batch_size)]
        with network.evaluating():
            axes = np.array(network.survey(trial))
            parts = network.embed(trial, self.pooling, axes)
        self.feature_axes_ = axes
        self.layer_sizes_ = np.array([part.shape[1] for part in parts])
        return self

    def transform(self, X: Data) -> Array:
        """Give the features of each sample.

        Parameters
        ----------
        X : array-like or tensor of shape (n_samples, ...)
            Samples of the shape seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The features: float64 if the module works in float64, else float32.
        """
        images = self._check_images(X, reset=False)
        network = self._network(images)
        with network.evaluating():
            for start in range(0, len(images), self.batch_size):
                batch = slice(start, start + self.batch_size)
                parts = network.embed(images[batch], self.pooling, self.feature_axes_)
                self._check_sizes([part.shape[1] for part in parts])
                if start == 0:
                    out = np.empty((len(images), self._n_features_out), parts[0].dtype)
                np.concatenate(parts, axis=1, out=out[batch])
        return out

    @property
    def _n_features_out(self) -> int:
        return int(self.layer_sizes_.sum())

    @property
    def _layers(self) -> Sequence[Any]:
        return self.layer if isinstance(self.layer, list | tuple) else [self.layer]

    def _network(self, images: Array) -> Network:
        from ._network import Network

        return Network(self.module, self._layers, self.preprocess, self.device, images)

    def _check_images(self, X: Data, *, reset: bool) -> Array:
        from ._network import to_numpy

        rows = check_rows(self, to_numpy(X), reset=reset)
        if reset:
            self.image_shape_ = check_image_shape(self.image_shape, self.sample_shape_)
            self.channel_axis_ = check_channel_axis(self.channel_axis, self.image_shape_)
        return as_images(rows, self.image_shape_, self.channel_axis_)

    def _check_options(self) -> None:
        if not self._layers or not all(isinstance(n, str | None) for n in self._layers):
            raise TypeError(
                f"layer must be a name, a list of names or None; got {self.layer!r}."
            )
        if not callable(self.pooling):
            check_choice(self.pooling, "pooling, unless a function,", (None, "mean"))
        if not (self.preprocess is None or callable(self.preprocess)):
            raise TypeError(f"preprocess must be callable; got {self.preprocess!r}.")
        check_integer(self.batch_size, "batch_size")

    def _check_sizes(self, sizes: list[int]) -> None:
        if sizes != (fitted := self.layer_sizes_.tolist()):
            raise ValueError(
                f"The layers gave {sizes} features a sample, but {fitted} in fit. Their "
                "size must not depend on the batch; if the module has changed, fit again."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "layer_sizes_")

    def __sklearn_clone__(self) -> Self:
        # Copied weights cost memory, and hash anew, which defeats Pipeline(memory=...).
        blank = copy(self).set_params(module=None, preprocess=None)
        twin = BaseEstimator.__sklearn_clone__(blank)
        return twin.set_params(module=self.module, preprocess=self.preprocess)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []  # The module's weights decide.
        return tags
