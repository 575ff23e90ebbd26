"""From samples to features: feeding a module, reading its layers and pooling them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor, nn

from ..._typing import Array
from .._samples import Inputs, longest_first
from . import graphs, masks, padding
from .feed import Batch, Feed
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
    takes_sequences: bool  # Whether samples are token ids, or come with a padding mask.
    ignores_padding: bool  # Whether what a mask hides changes no feature.
    can_drop_padding: bool  # Whether a shorter sequence gives as many features.


class Network:
    """A module, how to feed it, the layers to read and how to pool them."""

    def __init__(
        self,
        module: nn.Module,
        inputs: Inputs,
        *,
        layers: Sequence[str | None],
        pooling: str | Callable[..., Tensor] | None,
        preprocess: Callable[[Any], Any] | None,
        device: Any,
    ) -> None:
        module = as_module(module)
        # Going through a tensor turns "cuda" into "cuda:0", as the weights spell it.
        device = device_of(module) if device is None else torch.empty(0).to(device).device
        self.module = placed(module, device)
        self.taps = [find_tap(self.module, name) for name in layers]
        self.feed = Feed(self.module, preprocess, device, inputs)
        self.output_dtype = torch.promote_types(self.feed.dtype, torch.float32)
        self.pooling = placed(pooling, device, self.output_dtype)
        self.pool = with_mask(self.pooling) if callable(pooling) else None
        self.needs_mask = bool(mask_parameter(self.pooling) if self.pool else pooling)
        self.smallest_batch, self.largest_batch = graphs.batch_limits(self.module)

    def evaluating(self) -> AbstractContextManager[None]:
        """Give the context that ``survey`` and ``embed`` must run in."""
        return evaluating(self.module, self.feed.preprocess, self.pooling)

    def survey(self, inputs: Inputs) -> Survey:
        """Check in a whole pass that each tap is sound, and learn how to pool it."""
        graphs.check_not_training(self.module)
        inputs = self._filled(inputs[: self.largest_batch])
        n_samples = len(inputs)
        args, kwargs, _ = self.feed(inputs)
        scout = Scout(n_samples)
        trial = Pass(
            self.taps, n_samples, lambda _, out, __: scout.feature_axis(out), whole=True
        )
        with uncompiled(), unfused():
            with scout.watching(self.module):
                axes = np.array(trial.run(self.module, args, kwargs))
            is_given_a_mask = masks.mask_among(kwargs, n_samples) is not None
            masked_layers = [] if is_given_a_mask else scout.masked_layers
            parts = self.run(self.feed(inputs), n_samples, axes, masked_layers)
            pair = self._hidden_and_cut(inputs, axes) if is_given_a_mask else None
            return Survey(
                sizes=np.array([part.shape[1] for part in parts]),
                feature_axes=axes,
                masked_layers=masked_layers,
                takes_sequences=self.feed.takes_ids or is_given_a_mask or bool(masked_layers),
                ignores_padding=pair is not None and self._are_alike(*pair),
                can_drop_padding=pair is not None,
            )

    def embed(
        self,
        inputs: Inputs,
        batch_size: int,
        run: Callable[[Batch, int], list[Array]],
        *,
        ignores_padding: bool,
        can_drop_padding: bool,
    ) -> Iterator[tuple[Array, list[Array]]]:
        """Give the positions of some samples at a time, and their features at each tap.

        Those come from ``run``, which gets each batch and its number of samples.
        """
        order = longest_first(inputs)
        for part in gen_batches(len(inputs), min(int(batch_size), self.largest_batch)):
            positions = order[part]
            some = self._filled(inputs[positions])
            batch = self.feed(some)
            for rows, kwargs in padding.groups(
                batch.kwargs,
                len(some),
                batch.lengths,
                ignored=ignores_padding,
                optional=can_drop_padding,
            ):
                parts = run(Batch(batch.args, kwargs), len(rows))
                is_real = rows < len(positions)  # The others only filled the batch.
                yield positions[rows[is_real]], [part[is_real] for part in parts]

    def _hidden_and_cut(self, inputs: Inputs, axes: Array) -> tuple[Array, Array] | None:
        """Give the features with the last tokens hidden behind the mask, and with them cut off.

        Give None if the module, or the number of features, needs the length that it has.
        """
        n_samples = len(inputs)
        # A graph may take some lengths and not others, which one trial cannot show.
        if any(map(graphs.operators, self.module.modules())):
            return None
        if (pair := padding.hidden_and_cut(self.feed(inputs).kwargs, n_samples)) is None:
            return None
        try:
            hidden, cut = (
                np.hstack(self.run(Batch((), kwargs), n_samples, axes, ())) for kwargs in pair
            )
        except (RuntimeError, ValueError, IndexError, AssertionError):
            return None
        return (hidden, cut) if hidden.shape == cut.shape else None

    def _are_alike(self, hidden: Array, cut: Array) -> bool:
        """Tell whether hiding tokens is the same as cutting them off.

        Only then may padding on the right be added or removed. A module may well take a mask
        and still convolve over padding, and a pooling function may never look at the mask.
        """
        if not np.isfinite([hidden, cut]).all():
            return False
        # Rounding is far below this share, and the effect of most of the tokens far above. The
        # medians are compared too, since a language model has a few huge features.
        share = torch.finfo(self.feed.dtype).eps ** 0.5
        change, size = (np.quantile(np.abs(each), [0.5, 1]) for each in (hidden - cut, cut))
        return bool(size[1] > 0 and (change <= share * size).all())

    def run(
        self, batch: Batch, n_samples: int, axes: Array, masked_layers: Sequence[str]
    ) -> list[Array]:
        """Give the features at each tap, as matrices."""
        known = [self.module.get_submodule(name) for name in masked_layers]
        # The trial shows only the masks of its own samples, which may have had no padding.
        receivers = (
            list(masks.possible_receivers(self.module, known)) if self.needs_mask else []
        )

        def read(index: int, output: Tensor, mask: Tensor | None) -> Array:
            output = output.to(self.output_dtype)
            if self.pool is not None:
                output = check_output(self.pool(output, mask), "pooling", n_samples)
            elif self.pooling == "mean":
                if mask is None and not known:
                    masks.refuse_unknown_masks(batch.kwargs, n_samples)
                output = mean(output, mask, int(axes[index]))
            # A copy, because a later in-place layer would overwrite the output.
            return output.reshape(n_samples, -1).to("cpu", copy=True).numpy()

        return Pass(self.taps, n_samples, read).run(
            self.module, batch.args, batch.kwargs, known, receivers
        )

    def _filled(self, inputs: Inputs) -> Inputs:
        """Repeat samples, if the module was exported for a larger batch."""
        if len(inputs) >= self.smallest_batch:
            return inputs
        return inputs[np.arange(self.smallest_batch) % len(inputs)]
