"""Finding a layer by name, and the tensor in what it gives."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn

from .graphs import is_exported
from .sentences import OUTPUTS


class Tap(NamedTuple):
    """Where to read an output."""

    name: str
    layer: nn.Module | None  # None is the whole module.
    call: int | None  # Which of the layer's calls in a pass; None insists on just one.

    def __str__(self) -> str:
        return "The module" if self.layer is None else f"Layer {self.name!r}"

    def check_calls(self, count: int) -> None:
        if count == 0:
            raise ValueError(f"{self} is not called in the module's forward pass.")
        if count > 1 if self.call is None else count <= self.call:
            raise ValueError(
                f"{self} runs {count} time(s) in one pass. Choose a call, from "
                f"'{self.name}@0' to '{self.name}@{count - 1}'."
            )


def find_tap(module: nn.Module, name: str | None) -> Tap:
    """Resolve a name from ``named_modules``, with an optional ``@call``."""
    if not name:
        return Tap("", None, None)
    named = dict(module.named_modules(remove_duplicate=False))
    # torch.compile adds a level to each name, which may be left out.
    layers = {path.replace("_orig_mod.", ""): layer for path, layer in named.items()} | named
    path, _, call = name.rpartition("@")
    if name in layers or not (path and call.isdecimal()):
        path, call = name, ""
    _check_readable(path, layers)
    if path not in layers:
        near = get_close_matches(path, layers, n=5)
        children = [child for child, _ in module.named_children()]
        hint = f"Near matches: {near}" if near else f"Its outermost layers: {children}"
        raise ValueError(
            f"The module has no layer {name!r}. {hint}. module.named_modules() lists all."
        )
    return Tap(path, layers[path], int(call) if call else None)


def first_tensor(output: Any) -> Tensor | None:
    if isinstance(output, Mapping):
        output = [output[name] for name in OUTPUTS if name in output] or list(output.values())
    if isinstance(output, tuple | list):
        return next((t for t in map(first_tensor, output) if t is not None), None)
    return output if isinstance(output, Tensor) else None


def check_output(output: Any, source: object, n_samples: int) -> Tensor:
    """Give the first tensor in ``output``, which must have a row for each sample."""
    tensor = first_tensor(output)
    if tensor is None:
        raise TypeError(f"{source} gave a {type(output).__name__} that holds no tensor.")
    if tensor.ndim == 0 or tensor.size(0) != n_samples:
        raise ValueError(
            f"{source} gave shape {tuple(tensor.shape)} for {n_samples} sample(s), but the "
            "first axis must count the samples."
        )
    return tensor


def _check_readable(path: str, layers: Mapping[str, nn.Module]) -> None:
    """Refuse a layer that a graph has swallowed, whether or not its name survives."""
    steps = path.split(".")
    lineage = [layers.get(".".join(steps[:depth])) for depth in range(len(steps) + 1)]
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in lineage):
        raise ValueError(
            f"Layer {path!r} cannot be read, because TorchScript hides its layers. Pass the "
            "module as it was before scripting, tracing or freezing, or use layer=None."
        )
    if any(isinstance(layer, fx.GraphModule) and is_exported(layer) for layer in lineage[:-1]):
        raise ValueError(
            f"Layer {path!r} cannot be read, because an exported module is one flat graph. "
            "Pass torch.export.unflatten(program), or use layer=None."
        )
