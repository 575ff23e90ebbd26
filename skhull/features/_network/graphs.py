"""What the graph of an exported or TorchScript module tells, since its layers cannot."""

import sys
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, fx, nn

# Inlining a large graph takes longer than running a sample through it.
_SCRIPT_OPERATORS: WeakKeyDictionary[nn.Module, list[str]] = WeakKeyDictionary()


def operators(layer: Any) -> list[str]:
    """Name the steps of the layer's graph in order, as in ``"aten::conv2d"``."""
    if not _is_scripted(layer):
        return [node.target._schema.name for node in _exported_steps(layer)]
    if layer not in _SCRIPT_OPERATORS:
        _SCRIPT_OPERATORS[layer] = list(_operators_in(layer.inlined_graph))
    return _SCRIPT_OPERATORS[layer]


def constants(layer: nn.Module) -> Iterator[Tensor]:
    """Give the weights that freezing has moved into the graph."""
    for node in _script_steps(layer):
        if node.kind() == "prim::Constant":
            value = node.output().toIValue()
            if isinstance(value, Tensor) and value.ndim > 0:
                yield value


def batch_limits(module: Any) -> tuple[int, int]:
    """Give the fewest and the most samples that the module takes at once."""
    if is_exported(module):
        for node in module.graph.find_nodes(op="placeholder"):
            example = node.meta.get("val")
            if isinstance(example, Tensor) and example.ndim > 0:
                if isinstance(size := example.shape[0], int):
                    return size, size
                if (bounds := module.range_constraints.get(size.node.expr)) is not None:
                    return int(bounds.lower), int(min(bounds.upper, sys.maxsize))
    return 1, sys.maxsize


def is_exported(module: nn.Module) -> bool:
    return hasattr(module, "range_constraints")


def check_not_training(module: nn.Module) -> None:
    """Refuse a graph that would drop features at random, or update its running means."""
    for layer in module.modules():
        for step in _arguments(layer):
            training = step.get("train") is True or step.get("training") is True
            if training and (step.get("p") or step.get("dropout") or step.get("running_mean")):
                raise ValueError(
                    "The module was exported or traced in training mode, so its dropout or "
                    "batch norm cannot be turned off. Call eval() first, then do that again."
                )


def _arguments(layer: nn.Module) -> Iterator[dict[str, Any]]:
    """Give each step's arguments by name: the value of a constant, else a placeholder."""
    for node in _exported_steps(layer):
        names = [argument.name for argument in node.target._schema.arguments]
        yield dict(zip(names, node.args, strict=False)) | node.kwargs
    for node in _script_steps(layer):
        if node.kind().startswith("aten::") and "train" in node.schema():
            schema = torch._C.parse_schema(node.schema())
            yield {
                argument.name: value.toIValue() if _is_plain(value) else value
                for argument, value in zip(schema.arguments, node.inputs(), strict=False)
            }


def _is_plain(value: torch.Value) -> bool:
    return value.node().kind() == "prim::Constant" and value.type().kind() != "TensorType"


def _exported_steps(layer: nn.Module) -> list[Any]:
    # An exported module keeps its graph as "_graph", and an unflattened one as "graph".
    # getattr would find both, but is slow to fail on a module that has neither.
    graph = vars(layer).get("_graph") or vars(layer).get("graph")
    nodes = graph.nodes if isinstance(graph, fx.Graph) else ()
    return [node for node in nodes if hasattr(node.target, "_schema")]


def _script_steps(layer: Any) -> Iterator[Any]:
    return layer.graph.nodes() if _is_scripted(layer) else iter(())


def _operators_in(block: torch.Graph | torch.Block) -> Iterator[str]:
    for node in block.nodes():
        yield node.kind()
        for branch in node.blocks():
            yield from _operators_in(branch)


def _is_scripted(layer: nn.Module) -> bool:
    return isinstance(layer, torch.jit.ScriptModule) and layer._c._has_method("forward")
