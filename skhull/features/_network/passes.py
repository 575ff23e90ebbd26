"""One batch's way through a module, with hooks on the layers to read."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from torch import Tensor, nn

from . import masks
from .modules import uncompiled, unfused
from .taps import Tap, check_output

# Takes the index of a tap, its output and the padding mask.
Reader = Callable[[int, Tensor, Tensor | None], Any]


class _AllRead(Exception):
    """Ends a pass once the layers that remain can change no feature."""


class Pass:
    """Applies ``read`` to the output at each tap, as it appears.

    An output is read with the latest padding mask. Before the first, it waits for as long as
    one may come: until a layer that the module is known to hand a mask, or if there is no such
    layer, until the next one that would use a mask goes without.

    Unless ``whole``, the layers after the last tap are not run.
    """

    def __init__(
        self, taps: list[Tap], n_samples: int, read: Reader, *, whole: bool = False
    ) -> None:
        self.taps, self.n_samples, self.read, self.whole = taps, n_samples, read, whole
        self.undo = ExitStack()
        self.calls: Counter[int] = Counter()
        self.mask: Tensor | None = None
        self.mask_may_come = False
        self.unread: dict[int, Tensor] = {}
        self.results: dict[int, Any] = {}

    def run(
        self,
        module: nn.Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        masked_layers: Sequence[nn.Module] = (),
        receivers: Sequence[masks.Receiver] = (),
    ) -> list[Any]:
        """Give what was read at each tap.

        The module is known to hand masks to ``masked_layers``, and might to ``receivers``.
        """
        with self.undo, suppress(_AllRead):
            self._note_mask(kwargs)
            self._add_hooks(masked_layers, receivers if self.mask is None else ())
            output = module(*args, **kwargs)
            self.mask_may_come = False
            for index, tap in enumerate(self.taps):
                if tap.layer is None:
                    self._take_output(index, module, args, output)
            self._read_outputs()
        for index, tap in enumerate(self.taps):
            tap.check_calls(self.calls[index])
        return [self.results[index] for index in range(len(self.taps))]

    def _add_hooks(
        self, masked_layers: Sequence[nn.Module], receivers: Sequence[masks.Receiver]
    ) -> None:
        tapped = {i: tap.layer for i, tap in enumerate(self.taps) if tap.layer is not None}
        if tapped or masked_layers or receivers:
            self.undo.enter_context(uncompiled())
        for index, layer in tapped.items():
            hook = layer.register_forward_hook(partial(self._take_output, index))
            self.undo.enter_context(hook)
        for layer in masked_layers:
            hook = layer.register_forward_pre_hook(self._take_mask, with_kwargs=True)
            self.undo.enter_context(hook)
        for layer, is_innermost in receivers:
            look = partial(self._look_for_mask, is_innermost and not masked_layers)
            self.undo.enter_context(layer.register_forward_pre_hook(look, with_kwargs=True))
        self.mask_may_come = bool(masked_layers or receivers)

    def _note_mask(self, arguments: Mapping[str, Any]) -> None:
        self.mask = masks.mask_among(arguments, self.n_samples)
        if self.mask is not None and not self.mask.any():
            self.undo.enter_context(unfused())

    def _take_mask(self, layer: nn.Module, args: Any, kwargs: Any) -> None:
        self._note_mask(masks.by_name(layer, args, kwargs))
        self.mask_may_come = False
        self._read_outputs()

    def _look_for_mask(self, ends_wait: bool, layer: nn.Module, args: Any, kwargs: Any) -> None:
        if masks.mask_among(masks.by_name(layer, args, kwargs), self.n_samples) is not None:
            self._take_mask(layer, args, kwargs)
        elif ends_wait:
            self._read_outputs()

    def _take_output(self, index: int, _layer: nn.Module, _args: Any, output: Any) -> None:
        tap = self.taps[index]
        if self.calls[index] == (tap.call or 0):
            tensor = check_output(output, tap, self.n_samples)
            self.unread[index] = tensor.clone() if self.mask_may_come else tensor
        self.calls[index] += 1
        if not self.mask_may_come:
            self._read_outputs()

    def _read_outputs(self) -> None:
        while self.unread:
            index, output = self.unread.popitem()
            mask = self.mask
            if output.is_nested:
                output, mask = masks.repadded(output, mask)
            self.results[index] = self.read(index, output, mask)
        if not self.whole and len(self.results) == len(self.taps):
            raise _AllRead
