"""Running a torch module and reading its layers, leaving no trace on it.

This is the only file of the package that imports torch, and it is imported on first use.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from difflib import get_close_matches
from functools import partial
from itertools import chain
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._typing import Array, Data

# Layers that put their features on axis 1 of the output, and on the last axis.
_FEATURES_FIRST = (
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d),
)
_FEATURES_LAST = (nn.Linear, nn.LayerNorm, nn.Embedding, nn.RNNBase)

# Clones share a module, so one thread's hooks and modes must not meet another's batch.
_LOCK = RLock()


class _Tap(NamedTuple):
    """Where to read an output."""

    name: str
    layer: nn.Module | None  # None is the whole module.
    call: int | None  # Which of the layer's calls in a pass; None insists on just one.


class _AllRead(Exception):
    """Ends a pass once the layers that remain can change no feature."""


class Network:
    """A module, the layers to read, and how to feed it."""

    def __init__(
        self,
        module: nn.Module,
        layers: Sequence[str | None],
        preprocess: Callable[[Tensor], Any] | None,
        device: Any,
        images: Array,
    ) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"module must be a torch.nn.Module; got {type(module)}.")
        # Going through a tensor turns "cuda" into "cuda:0", as the weights spell it.
        self.device = _home(module) if device is None else torch.empty(0).to(device).device
        self.module = _on_device(module, self.device)
        self.preprocess = _on_device(preprocess, self.device)
        self.taps = [_find(self.module, name) for name in layers]

        single = images.dtype in (np.float32, np.float16)
        dtypes = (weight.dtype for weight in _weights(module) if weight.is_floating_point())
        self.dtype = next(dtypes, torch.float32 if single else torch.float64)
        self.input_dtype = torch.int64 if _are_tokens(images, module) else self.dtype
        self.output_dtype = torch.promote_types(self.dtype, torch.float32)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Turn off gradients and training, then give each submodule back its own mode."""
        roots = [m for m in (self.module, self.preprocess) if isinstance(m, nn.Module)]
        # Not inference_mode: a tensor that the module cached could never be trained on.
        with _LOCK, torch.no_grad():
            modes = {part: part.training for root in roots for part in root.modules()}
            try:
                if any(modes.values()):
                    for root in roots:
                        root.eval()
                yield
            finally:
                # Through train(), which some layers override to unmerge weights. Parents
                # come first, so that a frozen child has the last word.
                for part, training in modes.items():
                    if part.training != training:
                        part.train(training)

    def survey(self, images: Array) -> list[int]:
        """Check in a whole pass that each tap is sound; give the axis of its features."""
        latest: list[tuple[int, int]] = []

        def note(layer: nn.Module, _: Any, output: Any) -> None:
            axis = 1 if isinstance(layer, _FEATURES_FIRST) else -1
            if (tensor := _first_tensor(output)) is not None and tensor.ndim > 1:
                latest[:] = [(axis, tensor.shape[axis])]

        with ExitStack() as hooks:
            for layer in self.module.modules():
                if isinstance(layer, _FEATURES_FIRST + _FEATURES_LAST):
                    hooks.enter_context(layer.register_forward_hook(note))
            return self._run(
                images, lambda _, output: _feature_axis(output, latest), whole=True
            )

    def embed(
        self, images: Array, pooling: str | Callable[[Tensor], Tensor] | None, axes: Array
    ) -> list[Array]:
        """Give the features of one batch at each tap, as matrices."""

        def read(index: int, output: Tensor) -> Array:
            output = output.to(self.output_dtype)
            if callable(pooling):
                output = _check_output(pooling(output), "pooling", len(images))
            elif pooling == "mean" and output.ndim > 2:
                output = output.movedim(int(axes[index]), 1).flatten(2).mean(dim=2)
            # A copy, because a later in-place layer would overwrite the output.
            return output.reshape(len(images), -1).to("cpu", copy=True).numpy()

        return self._run(images, read, whole=False)

    def _run(
        self, images: Array, read: Callable[[int, Tensor], Any], *, whole: bool
    ) -> list[Any]:
        """Run one batch, applying ``read`` to the output at each tap as it appears."""
        results: dict[int, Any] = {}
        calls: Counter[int] = Counter()

        def hook(index: int, _layer: Any, _inputs: Any, output: Any) -> None:
            tap = self.taps[index]
            if calls[index] == (tap.call or 0):
                source = "The module" if tap.layer is None else f"Layer {tap.name!r}"
                results[index] = read(index, _check_output(output, source, len(images)))
            calls[index] += 1
            if not whole and len(results) == len(self.taps):
                raise _AllRead

        with ExitStack() as hooks, suppress(_AllRead):
            for index, tap in enumerate(self.taps):
                if tap.layer is not None:
                    handle = tap.layer.register_forward_hook(partial(hook, index))
                    hooks.enter_context(handle)
            output = self._forward(images)
            for index, tap in enumerate(self.taps):
                if tap.layer is None:
                    hook(index, None, None, output)
        for index, tap in enumerate(self.taps):
            _check_calls(tap, calls[index])
        return [results[index] for index in range(len(self.taps))]

    def _forward(self, images: Array) -> Any:
        # A copy, because an in-place first layer would edit the user's data.
        batch = torch.from_numpy(images.copy()).to(self.device, self.input_dtype)
        inputs = batch if self.preprocess is None else self.preprocess(batch)
        if isinstance(inputs, Mapping):
            return self.module(**{key: self._cast(value) for key, value in inputs.items()})
        return self.module(self._cast(inputs))

    def _cast(self, value: Any) -> Any:
        """Undo any change of device or precision that preprocessing made."""
        if not isinstance(value, Tensor | np.ndarray):
            return value
        tensor = torch.as_tensor(value, device=self.device)
        return tensor.to(self.dtype) if tensor.is_floating_point() else tensor


def to_numpy(X: Data) -> Data:
    """Turn a tensor into an array, wherever it lives. Leave other data as it is."""
    if not isinstance(X, Tensor):
        return X
    return (X.float() if X.dtype == torch.bfloat16 else X).numpy(force=True)


def _weights(module: nn.Module) -> Iterator[Tensor]:
    return chain(module.parameters(), module.buffers())


def _home(module: nn.Module) -> torch.device:
    return next((weight.device for weight in _weights(module)), torch.device("cpu"))


def _on_device(module: Any, device: torch.device) -> Any:
    """Give a module that is on ``device``: a copy if need be, since ``to`` is in place."""
    if isinstance(module, nn.Module) and _home(module) != device:
        return deepcopy(module).to(device)
    return module


def _are_tokens(images: Array, module: nn.Module) -> bool:
    """Tell whether these are whole numbers, and the module starts by looking them up."""
    weighted = (part for part in module.modules() if list(part.parameters(recurse=False)))
    looks_up = isinstance(next(weighted, None), nn.Embedding | nn.EmbeddingBag)
    return looks_up and not (images % 1).any()


def _find(module: nn.Module, name: str | None) -> _Tap:
    """Resolve a name from ``named_modules``, with an optional ``@call``."""
    if not name:
        return _Tap("", None, None)
    layers = dict(module.named_modules(remove_duplicate=False))
    path, _, call = name.rpartition("@")
    if name in layers or not call.isdecimal():
        path, call = name, ""
    if not path or path not in layers:
        near = get_close_matches(path, layers, n=5)
        children = [child for child, _ in module.named_children()]
        hint = f"Near matches: {near}" if near else f"Its outermost layers: {children}"
        raise ValueError(
            f"The module has no layer {name!r}. {hint}. module.named_modules() lists all."
        )
    if isinstance(layers[path], torch.jit.ScriptModule):
        raise ValueError(
            f"Layer {name!r} is TorchScript, whose layers cannot be read. Pass the module "
            "as it was before scripting, or use layer=None."
        )
    return _Tap(path, layers[path], int(call) if call else None)


def _check_calls(tap: _Tap, count: int) -> None:
    if count == 0:
        raise ValueError(f"Layer {tap.name!r} is not called in the module's forward pass.")
    if count > 1 if tap.call is None else count <= tap.call:
        raise ValueError(
            f"Layer {tap.name!r} runs {count} time(s) in one pass. Choose a call, from "
            f"'{tap.name}@0' to '{tap.name}@{count - 1}'."
        )


def _first_tensor(output: Any) -> Tensor | None:
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, tuple | list):
        return next((t for t in map(_first_tensor, output) if t is not None), None)
    return output if isinstance(output, Tensor) else None


def _check_output(output: Any, source: str, n_samples: int) -> Tensor:
    tensor = _first_tensor(output)
    if tensor is None:
        raise TypeError(f"{source} gave a {type(output).__name__} that holds no tensor.")
    if tensor.shape[:1] != (n_samples,):
        raise ValueError(
            f"{source} gave shape {tuple(tensor.shape)} for {n_samples} sample(s), but the "
            "first axis must count the samples."
        )
    return tensor


def _feature_axis(output: Tensor, latest: list[tuple[int, int]]) -> int:
    """Tell (batch, features, places) from (batch, places, features).

    ``latest`` holds the feature axis and the width of the last standard layer to run. The
    output may have been transposed since, but its features are most likely as many.
    """
    for axis, width in latest:
        for candidate in (axis, -axis):
            if output.ndim > 2 and output.shape[candidate] == width:
                return candidate
    return -1 if output.ndim == 3 else 1
