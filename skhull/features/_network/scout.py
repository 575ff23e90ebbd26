"""Learning from a trial pass where features lie and where padding masks go."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from . import graphs, masks
from .kinds import Kind, kinds_of
from .taps import first_tensor


class Scout:
    """Watches every layer of a module while ``n_samples`` pass through it."""

    def __init__(self, n_samples: int) -> None:
        self.n_samples = n_samples
        self.masked_layers: list[str] = []  # The outermost that are handed a padding mask.
        self.kind: Kind | None = None  # The kind of the last standard layer to run.
        self.width: int | None = None  # Its number of features, unless a graph hides it.

    @contextmanager
    def watching(self, module: nn.Module) -> Iterator[None]:
        with ExitStack() as hooks:
            for name, layer in module.named_modules():
                if isinstance(layer, torch.jit.ScriptModule):
                    # It takes no hooks, so its graph is taken to run first.
                    self.kind = self.kind or next(reversed(kinds_of(layer)), None)
                    continue
                before = partial(self._note_mask, name)
                hooks.enter_context(layer.register_forward_pre_hook(before, with_kwargs=True))
                if kinds := kinds_of(layer):
                    after = partial(self._note_width, kinds[-1])
                    hooks.enter_context(layer.register_forward_hook(after))
            yield

    def feature_axis(self, output: Tensor) -> int:
        """Tell (batch, features, places) from (batch, places, features).

        The output may have been transposed since the last standard layer, but its features
        are most likely as many.
        """
        if self.kind is not None and output.ndim > 2:
            # The axis that this kind of layer uses, and then the other of 1 and −1.
            for axis in (self.kind.feature_axis, -self.kind.feature_axis):
                if self.width in (None, output.shape[axis]):
                    return axis
        return -1 if output.ndim == 3 else 1

    def _note_mask(self, name: str, layer: nn.Module, args: Any, kwargs: Any) -> None:
        is_within_another = any(
            f"{name}.".startswith(f"{outer}.") for outer in self.masked_layers
        )
        if name and not is_within_another:
            mask = masks.mask_among(masks.by_name(layer, args, kwargs), self.n_samples)
            if mask is not None:
                self.masked_layers.append(name)

    def _note_width(self, kind: Kind, layer: nn.Module, _args: Any, output: Any) -> None:
        if (tensor := first_tensor(output)) is not None and tensor.ndim > 1:
            self.kind = kind
            self.width = None if graphs.operators(layer) else tensor.size(kind.feature_axis)
