"""From samples to features: feeding a module, reading its layers and pooling them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor, nn

from ..._typing import Array
from . import graphs, masks
from .feed import Feed
from .modules import as_module, device_of, evaluating, placed, uncompiled, unfused
from .passes import Pass
from .pooling import mask_parameter, mean, with_mask
from .scout import Scout
from .taps import check_output, find_tap


class Survey(NamedTuple):
    """What a trial has shown."""

    sizes: Array  # How many features each tap gives.
    feature_axes: Array  # Where in each tap's output they lie.
    masked_layers: list[str]  # The layers that the module hands a padding mask of its own.


class Network:
    """A module, how to feed it, the layers to read and how to pool them."""

    def __init__(
        self,
        module: nn.Module,
        images: Array,
        *,
        layers: Sequence[str | None],
        pooling: str | Callable[..., Tensor] | None,
        preprocess: Callable[[Tensor], Any] | None,
        device: Any,
    ) -> None:
        module = as_module(module)
        # Going through a tensor turns "cuda" into "cuda:0", as the weights spell it.
        device = device_of(module) if device is None else torch.empty(0).to(device).device
        self.module = placed(module, device)
        self.taps = [find_tap(self.module, name) for name in layers]
        self.feed = Feed(self.module, preprocess, device, images)
        self.output_dtype = torch.promote_types(self.feed.dtype, torch.float32)
        self.pooling = placed(pooling, device, self.output_dtype)
        self.pool = with_mask(self.pooling) if callable(pooling) else None
        self.needs_mask = bool(mask_parameter(self.pooling) if self.pool else pooling)
        self.smallest_batch, self.largest_batch = graphs.batch_limits(self.module)

    def evaluating(self) -> AbstractContextManager[None]:
        """Give the context that ``survey`` and ``embed`` must run in."""
        return evaluating(self.module, self.feed.preprocess, self.pooling)

    def survey(self, images: Array) -> Survey:
        """Check in a whole pass that each tap is sound, and learn how to pool it."""
        graphs.check_not_training(self.module)
        images = images[: self.largest_batch]
        batch = self._filled(images)
        args, kwargs = self.feed(batch)
        scout = Scout(len(batch))
        trial = Pass(
            self.taps, len(batch), lambda _, out, __: scout.feature_axis(out), whole=True
        )
        with uncompiled(), unfused():
            with scout.watching(self.module):
                axes = np.array(trial.run(self.module, args, kwargs))
            is_given_a_mask = masks.mask_among(kwargs, len(batch)) is not None
            masked_layers = [] if is_given_a_mask else scout.masked_layers
            parts = self._embed(images, axes, masked_layers)
        return Survey(np.array([part.shape[1] for part in parts]), axes, masked_layers)

    def embed(
        self, images: Array, batch_size: int, feature_axes: Array, masked_layers: Sequence[str]
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Give the rows of each batch, and their features at each tap as matrices."""
        for rows in gen_batches(len(images), min(int(batch_size), self.largest_batch)):
            yield rows, self._embed(images[rows], feature_axes, masked_layers)

    def _embed(self, images: Array, axes: Array, masked_layers: Sequence[str]) -> list[Array]:
        batch = self._filled(images)
        args, kwargs = self.feed(batch)
        known = [self.module.get_submodule(name) for name in masked_layers]
        # The trial shows only the masks of its own samples, which may have had no padding.
        receivers = (
            list(masks.possible_receivers(self.module, known)) if self.needs_mask else []
        )

        def read(index: int, output: Tensor, mask: Tensor | None) -> Array:
            output = output.to(self.output_dtype)
            if self.pool is not None:
                output = check_output(self.pool(output, mask), "pooling", len(batch))
            elif self.pooling == "mean":
                if mask is None and not known:
                    masks.refuse_unknown_masks(kwargs, len(batch))
                output = mean(output, mask, int(axes[index]))
            # A copy, because a later in-place layer would overwrite the output.
            return output.reshape(len(batch), -1)[: len(images)].to("cpu", copy=True).numpy()

        return Pass(self.taps, len(batch), read).run(
            self.module, args, kwargs, known, receivers
        )

    def _filled(self, images: Array) -> Array:
        """Repeat samples, if the module was exported for a larger batch."""
        if len(images) >= self.smallest_batch:
            return images
        return images[np.arange(self.smallest_batch) % len(images)]
