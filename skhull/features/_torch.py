"""The layers of a neural network as features."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Transformer, atomic_fit
from .._containers import read_array
from .._options import check_choice, check_integer
from .._typing import Array, Data
from .._validation import check_rows
from ._images import as_images, check_channel_axis, check_image_shape
from ._samples import Form, Inputs, form_of, is_mapping, other_form, read_fields, read_objects

if TYPE_CHECKING:
    import torch

    from ._network import Network
    from ._network.feed import Batch

# What a fit on an array records, and a later fit on texts must not leave behind.
_ARRAY_ATTRIBUTES = (
    "image_shape_",
    "channel_axis_",
    "sample_shape_",
    "n_features_in_",
    "feature_names_in_",
)


class TorchEmbedder(ClassNamePrefixFeaturesOutMixin, Transformer):
    """Use what a PyTorch module computes, at any of its layers, as features.

    The module runs in evaluation mode, without gradients, and only as far as the last
    layer asked for. It is never trained, and is left as it was found, even after an
    error. It is shared, not copied, here and by :func:`sklearn.base.clone`: if you train
    it further, fit again.

    It takes arrays and tensors, a tokenizer's output, or a list of texts or other objects
    that ``preprocess`` turns into a batch.

    Read more in the :ref:`User Guide <networks>`.

    Parameters
    ----------
    module : torch.nn.Module
        The network, which may be compiled, exported, scripted or quantised. The first axis
        of its input and outputs must count samples. A ``SentenceTransformer`` takes texts
        with no ``preprocess``, and its output is that of its ``encode``.

    layer : str or list of str, default=None
        The layer to read, named as in ``module.named_modules()``, or several, whose
        features are put side by side. By default, the output of the module. Of a layer
        that runs more than once, choose a call: ``"relu@0"``, ``"relu@1"``. Of a tuple
        or a dict, the first tensor is taken.

    pooling : "mean" or callable, default=None
        By default each output is flattened. ``"mean"`` averages over pixels, time steps
        or tokens, leaving one number a channel, and leaves out the padding that an
        ``attention_mask`` or ``src_key_padding_mask`` marks. A function is applied to each
        output tensor: ``lambda tokens: tokens[:, 0]`` takes a transformer's class token.
        One written as ``lambda tokens, mask: ...`` also gets a boolean tensor that is true
        at real tokens, or None if the module has no mask.

    image_shape : tuple of int, default=None
        The shape into which flat rows are folded. Other input keeps its own shape.

    channel_axis : int, default=None
        The axis of a batch that holds channels, which are then moved first: -1 for
        channels last. By default the module gets the batch as it is.

    preprocess : callable, default=None
        Turns a batch into the module's input, or a dict of keyword arguments; floats among
        them then get the module's dtype. Texts and other objects come to it as a list, so
        it may be a Hugging Face tokenizer. Numbers come as a tensor on the module's device,
        with the channels moved, and neither rescaled nor rounded: float32 or float64, or
        int64 for token ids.

    batch_size : int, default=256
        The most samples to run at once.

    device : str or torch.device, default=None
        Where to run, such as ``"cuda"``. By default, where the module is. A module that
        is elsewhere is copied there for each call.

    memory : str or path, default=None
        A folder that keeps features by sample and layer, so that a search runs each sample
        once. Processes may share it. Other weights, code, pooling or input give new
        features, and a module or pooling that cannot be fingerprinted is refused. The
        module is never written. See :ref:`embed_once`.

    Attributes
    ----------
    layer_sizes_ : ndarray of shape (n_layers,)
        How many features each layer gives.

    feature_axes_ : ndarray of shape (n_layers,)
        The axis of each layer's output that ``pooling="mean"`` keeps: 1 or -1.

    image_shape_ : tuple of int
        The shape of one sample, after folding. This and the attributes below exist only
        if ``X`` was an array of numbers.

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

    # Pickles from before these were learnt lack them.
    _form = Form.ARRAY
    _takes_any_length = _ignores_padding = _can_drop_padding = False

    def __init__(
        self,
        module: torch.nn.Module,
        *,
        layer: str | Sequence[str | None] | None = None,
        pooling: str | Callable[..., torch.Tensor] | None = None,
        image_shape: Sequence[int] | None = None,
        channel_axis: int | None = None,
        preprocess: Callable[[Any], Any] | None = None,
        batch_size: int = 256,
        device: str | torch.device | None = None,
        memory: str | PathLike[str] | None = None,
    ) -> None:
        self.module = module
        self.layer = layer
        self.pooling = pooling
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.preprocess = preprocess
        self.batch_size = batch_size
        self.device = device
        self.memory = memory

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Run two samples, to check the layers and count their features.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...), list of objects, or mapping
            The samples: numbers, texts or other objects for ``preprocess``, or the module's
            keyword arguments, as a tokenizer gives them.

        y : None
            Ignored.

        Returns
        -------
        self : TorchEmbedder
            The fitted transformer.
        """
        from ._network import is_sentence_transformer

        for name in _ARRAY_ATTRIBUTES:
            self.__dict__.pop(name, None)
        takes_objects = self.preprocess is not None or is_sentence_transformer(self.module)
        self._form = form_of(X, has_preprocess=takes_objects)
        inputs = self._read(X, reset=True)
        network = self._network(inputs)
        with network.evaluating():
            survey = network.survey(inputs[: min(2, self.batch_size)])
        self.layer_sizes_, self.feature_axes_ = survey.sizes, survey.feature_axes
        self._masked_layers = survey.masked_layers
        self._ignores_padding = survey.ignores_padding
        self._can_drop_padding = survey.can_drop_padding
        is_laid_out = self.image_shape is not None or hasattr(self, "feature_names_in_")
        self._takes_any_length = survey.takes_sequences and not is_laid_out
        return self

    def transform(self, X: Data) -> Array:
        """Give the features of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...), list of objects, or mapping
            Samples like those seen in ``fit``. Sequences may be padded to another length.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The features: float64 if the module works in float64, else float32.
        """
        self._check_resources()
        check_is_fitted(self)
        inputs = self._read(X, reset=False)
        network = self._network(inputs)
        with network.evaluating():
            batches = network.embed(
                inputs,
                self.batch_size,
                self._runner(network),
                ignores_padding=self._ignores_padding,
                can_drop_padding=self._can_drop_padding,
            )
            for number, (rows, parts) in enumerate(batches):
                self._check_sizes([part.shape[1] for part in parts])
                if number == 0:
                    out = np.empty((len(inputs), self._n_features_out), parts[0].dtype)
                out[rows] = np.hstack(parts)
        return out

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Name the features: by their layer, as in ``"layer2_0"``, if there are several.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the names seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names. Among several layers, the module's own output is ``"output"``. The
            features of a single layer are ``"torchembedder0"`` and so on.
        """
        names = super().get_feature_names_out(input_features)
        layers = _as_sequence(self._options.layer)
        if len(layers) == 1:
            return names
        counts: Counter[str] = Counter()  # A layer that is listed twice counts on.
        for index, layer in enumerate(
            np.repeat([x or "output" for x in layers], self.layer_sizes_)
        ):
            names[index] = f"{layer}_{counts[layer]}"
            counts[layer] += 1
        return names

    @property
    def _n_features_out(self) -> int:
        return int(self.layer_sizes_.sum())

    def _network(self, inputs: Inputs) -> Network:
        from ._network import Network

        return Network(
            self._options.module,
            inputs,
            layers=_as_sequence(self._options.layer),
            pooling=self._options.pooling,
            preprocess=self._options.preprocess,
            device=self.device,
        )

    def _runner(self, network: Network) -> Callable[[Batch, int], list[Array]]:
        axes, masked_layers = self.feature_axes_, self._masked_layers
        if self.memory is None:
            return partial(network.run, axes=axes, masked_layers=masked_layers)
        from ._memory import Memory

        return Memory(
            self.memory,
            network,
            axes,
            masked_layers,
            ignores_padding=self._ignores_padding,
            runs_alone=bool(self.batch_size == 1),
        ).run

    def _read(self, X: Data, *, reset: bool) -> Inputs:
        if self._form is Form.OBJECTS:
            return read_objects(X)
        if self._form is Form.FIELDS:
            return read_fields(X)
        if is_mapping(X):
            raise other_form(X, Form.ARRAY)
        if reset or not self._takes_any_length:
            return self._check_images(X, reset=reset)
        # A twin notes the shape of these sequences, of which only the length may be new.
        twin = self._twin().set_params(image_shape=None, channel_axis=self.channel_axis_)
        sequences = twin._check_images(X, reset=True)
        is_alike = twin.sample_shape_[1:] == self.sample_shape_[1:]
        return sequences if is_alike else self._check_images(X, reset=False)

    def _check_images(self, X: Data, *, reset: bool) -> Array:
        rows = check_rows(self, X, reset=reset)
        if reset:
            self.image_shape_ = check_image_shape(self.image_shape, self.sample_shape_)
            self.channel_axis_ = check_channel_axis(self.channel_axis, self.image_shape_)
        if self._options.preprocess is not None:
            rows = _with_large_integers(rows, X)
        return as_images(rows, self.image_shape_, self.channel_axis_)

    def _check_options(self) -> None:
        layers = _as_sequence(self.layer)
        if not layers or not all(isinstance(name, str | None) for name in layers):
            raise TypeError(
                f"layer must be a name, a list of names or None; got {self.layer!r}."
            )
        if not callable(self.pooling):
            check_choice(self.pooling, "pooling, unless a function,", (None, "mean"))
        if not (self.preprocess is None or callable(self.preprocess)):
            raise TypeError(f"preprocess must be callable; got {self.preprocess!r}.")

    def _check_resources(self) -> None:
        check_integer(self.batch_size, "batch_size")
        if not isinstance(self.memory, str | PathLike | None) or self.memory == "":
            raise TypeError(
                f"memory must be the path of a folder, or None; got {self.memory!r}."
            )

    def _check_sizes(self, sizes: list[int]) -> None:
        if sizes != (fitted := self.layer_sizes_.tolist()):
            raise ValueError(
                f"The layers gave {sizes} features a sample, but {fitted} in fit. Their "
                "size must not depend on the batch, so sequences of different lengths need "
                "pooling. If the module has changed, fit again."
            )

    def _migrate_from_1(self) -> None:
        self.memory = None  # This step already reads all options.
        super()._migrate_from_1()
        if self.__sklearn_is_fitted__():
            self._masked_layers = []

    def _migrate_from_3(self) -> None:
        self.memory = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "layer_sizes_")

    def __sklearn_clone__(self) -> Self:
        # Copied weights cost memory, and hash anew, which defeats Pipeline(memory=...).
        shared = {name: getattr(self, name) for name in ("module", "pooling", "preprocess")}
        blank = self._twin().set_params(**dict.fromkeys(shared))
        return BaseEstimator.__sklearn_clone__(blank).set_params(**shared)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []  # The module's weights decide.
        return tags


def _as_sequence(layer: Any) -> Sequence[Any]:
    return layer if isinstance(layer, list | tuple) else [layer]


def _with_large_integers(rows: Array, X: Data) -> Array:
    """Go back to the int64 in ``X``, such as hashes or times, if float64 has rounded them."""
    if rows.dtype == np.float64 and max(rows.max(), -rows.min()) >= 2**53:
        values = read_array(X, "X")[0]
        if isinstance(values, np.ndarray) and values.dtype == np.int64:
            return values.reshape(rows.shape)
    return rows
