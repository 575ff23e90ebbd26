"""A module as a whole: its weights, where it runs, and in which mode."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import deepcopy
from itertools import chain
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn

from . import graphs
from .sentences import SentenceEncoder, is_sentence_transformer

# Clones share a module, so one thread's hooks and modes must not meet another's batch.
_LOCK = RLock()


def as_module(module: Any) -> nn.Module:
    if isinstance(module, torch.export.ExportedProgram):
        return module.module()
    if is_sentence_transformer(module):
        return SentenceEncoder(module)
    if not isinstance(module, nn.Module):
        raise TypeError(f"module must be a torch.nn.Module; got {type(module)}.")
    return module


def device_of(module: nn.Module) -> torch.device:
    return next((weight.device for weight in _weights(module)), torch.device("cpu"))


def dtype_of(module: nn.Module) -> torch.dtype | None:
    """Give the floating type that the module works in, or None if nothing decides it."""
    for weight in _weights(module):
        if weight.is_floating_point():
            return weight.dtype
    # Quantised layers pack their weights out of sight, and take only float32.
    for layer in module.modules():
        if any("quantized" in name for name in (layer.__module__, *graphs.operators(layer))):
            return torch.float32
    return None


def placed(module: Any, device: torch.device, dtype: torch.dtype | None = None) -> Any:
    """Give a module on ``device`` and in ``dtype``: a copy if need be, as ``to`` is in place.

    A function, or a module with no weights, is given back as it is.
    """
    if not isinstance(module, nn.Module) or next(_weights(module), None) is None:
        return module
    if device_of(module) == device and dtype in (None, dtype_of(module)):
        return module
    moved = deepcopy(module).to(device, dtype)
    if device_of(moved) != device:
        raise ValueError(
            f"A frozen module cannot be moved to {device}. Move it before freezing, or load "
            "it with map_location."
        )
    return moved


@contextmanager
def evaluating(*callables: Any) -> Iterator[None]:
    """Turn off gradients and training, then give each submodule back its own mode."""
    roots = [root for root in callables if isinstance(root, nn.Module)]
    # Not inference_mode: a tensor that the module cached could never be trained on.
    with _LOCK, torch.no_grad():
        layers = [layer for root in roots for layer in root.modules()]
        modes = {layer: _is_training(layer) for layer in layers}
        try:
            _set_modes(dict.fromkeys(modes, False))
            yield
        finally:
            _set_modes(modes)


def uncompiled() -> AbstractContextManager[Any]:
    """Run compiled modules as plain ones, since compiled code skips hooks added later."""
    if "torch._dynamo" not in sys.modules:  # Nothing is compiled, and the import is slow.
        return nullcontext()
    return torch.compiler.set_stance("force_eager")


@contextmanager
def unfused() -> Iterator[None]:
    """Keep ``nn.TransformerEncoder`` off its fast path, which fails on nothing but padding."""
    enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(enabled)


def _set_modes(modes: Mapping[nn.Module, bool]) -> None:
    # Through train(), which some layers override to unmerge weights. Parents come first,
    # so that a child has the last word.
    for layer, training in modes.items():
        if _is_training(layer) != training:
            with suppress(NotImplementedError):  # An exported module has just one mode.
                layer.train(training)


def _is_training(layer: nn.Module) -> bool:
    return getattr(layer, "training", False)  # Freezing deletes the flag.


def _weights(module: nn.Module) -> Iterator[Tensor]:
    frozen = chain.from_iterable(map(graphs.constants, module.modules()))
    return chain(module.parameters(), module.buffers(), frozen)
