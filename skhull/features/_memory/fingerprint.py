"""A hash of an object's content: the same for a copy, and in another process.

A pickle would not do. It names a function without its code, and a tensor by its address.
"""

import copyreg
import io
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any
from weakref import ReferenceType

import numpy as np
import torch
from torch import Tensor, nn

from .._network import graphs, sentences
from . import code

_ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes)
_HOOK_TABLES = [name for name in vars(nn.Module()) if name.startswith("_forward_")]


class _Refusal(ValueError):
    """Names the innermost object that has no fingerprint."""


def fingerprint(parts: Mapping[str, Any]) -> str:
    """Hash named objects, with all that they refer to. Raise a ValueError if one is opaque."""
    return sha256(_Walk().digest(dict(parts), "")).hexdigest()


def tensor_bytes(tensor: Tensor) -> np.ndarray:
    """Give the values of a dense tensor of any dtype, with no copy if it is on the CPU."""
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous().view(-1)
    # A view as bytes insists on a stride of 1, which one value or none may lack.
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy()


class _Walk:
    """Hashes each object once, from the hashes of its parts."""

    def __init__(self) -> None:
        # Each object is held beside its digest, so that no other can take its id.
        self.seen: dict[int, tuple[Any, bytes]] = {}

    def digest(self, value: Any, where: str) -> bytes:
        kind = type(value)
        if kind in _ATOMS:
            return ascii(value).encode()
        if kind in (dict, OrderedDict, set) and not value:  # Most of a layer's attributes.
            return b"empty " + kind.__name__.encode()
        if id(value) not in self.seen:
            # A cycle meets the object's path, which stands for it until its digest is known.
            self.seen[id(value)] = value, f"cycle {where!a}".encode()
            try:
                content = b"\0".join(self._content(value, where))
            except _Refusal:
                raise
            except Exception as error:
                path = where.lstrip(".").replace("._modules", "")
                raise _Refusal(
                    f"memory cannot fingerprint {path}, a {kind.__name__} "
                    f"({error}), so it could not tell when features are stale. Replace "
                    "that, or set memory=None."
                ) from error
            self.seen[id(value)] = value, b"#" + sha256(content).hexdigest().encode()
        return self.seen[id(value)][1]

    def _content(self, value: Any, where: str) -> Iterator[bytes]:
        kind = type(value)
        yield kind.__name__.encode()
        if kind is memoryview:
            yield sha256(value).digest()
        elif kind in (set, frozenset):
            yield from sorted(self.digest(item, where) for item in value)
        elif kind in (list, tuple):
            yield from (self.digest(item, f"{where}[{i}]") for i, item in enumerate(value))
        else:
            for key, item in _parts(value).items():
                yield self.digest(key, where)
                yield self.digest(item, f"{where}.{key}")


def _parts(value: Any) -> Mapping[Any, Any]:
    """Give all that an object consists of."""
    if type(value) in (dict, MappingProxyType):
        return value
    if isinstance(value, Tensor):
        return _tensor_parts(value)
    if isinstance(value, nn.Module):
        return _layer_parts(value)
    if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
        return {"form": (value.dtype.descr, value.shape), "bytes": memoryview(value.tobytes())}
    if isinstance(value, type):
        return code.class_parts(value)
    if isinstance(value, FunctionType):
        return code.function_parts(value)
    if isinstance(value, CodeType):
        return code.code_parts(value)
    if isinstance(value, ModuleType):
        return code.python_module_parts(value)
    if isinstance(value, MethodType):
        return {"function": value.__func__, "self": value.__self__}
    if isinstance(value, staticmethod | classmethod):
        return {"function": value.__func__}
    if isinstance(value, property):
        return {"getter": value.fget, "setter": value.fset}
    if isinstance(value, cached_property):
        return {"getter": value.func}
    if isinstance(value, ReferenceType):
        return {"target": value()}
    return _pickled_parts(value)


def _tensor_parts(tensor: Tensor) -> dict[str, Any]:
    if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout is not torch.strided:
        if not tensor.is_sparse:
            raise TypeError("only plain tensors can be read")
        tensor = tensor.detach().coalesce()
        return {"shape": tuple(tensor.shape), "entries": (tensor.indices(), tensor.values())}
    values = tensor.dequantize() if tensor.is_quantized else tensor
    # transformers marks the weights that it has loaded, and a copy loses the mark.
    notes = {name: note for name, note in vars(tensor).items() if name != "_is_hf_initialized"}
    form = str(tensor.dtype), tuple(tensor.shape)
    return {"form": form, "bytes": tensor_bytes(values).data, "attributes": notes}


def _layer_parts(layer: nn.Module) -> dict[str, Any]:
    if isinstance(layer, torch.jit.ScriptModule):
        torch.jit.save(layer, archive := io.BytesIO())
        return {"archive": archive.getbuffer()}
    if graphs.is_exported(layer):
        raise TypeError("an exported graph cannot be read, unlike the module before export")
    attributes = sentences.forward_attributes(layer)
    attributes.pop("_compiled_call_impl", None)
    if "_orig_mod" in layer._modules:  # Compiling changes no more than rounding.
        attributes = {name: getattr(layer, name) for name in vars(nn.Module())}
    return {"class": type(layer), **dict(sorted(attributes.items())), **_hooks(layer)}


def _hooks(layer: nn.Module) -> dict[str, Any]:
    """Give the tables of hooks with ranks for ids, which count all hooks of a process."""
    tables = {name: getattr(layer, name) for name in _HOOK_TABLES}
    ids = sorted({number for table in tables.values() for number in table})
    return {
        name: {ids.index(number): hook for number, hook in table.items()}
        for name, table in tables.items()
    }


def _pickled_parts(value: Any) -> dict[str, Any]:
    """Ask an object for its state as `pickle` does, which fails on files and locks."""
    kind = type(value)
    reduce = copyreg.dispatch_table.get(kind)
    reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # The name of a global, such as a built-in or cached function.
        home, wrapped = getattr(value, "__module__", None), getattr(value, "__wrapped__", None)
        if home is not None and wrapped is None and not code.release_of(home):
            raise TypeError("only its name can be read")
        state = [reduced, code.release_of(home), wrapped]
    else:  # The fourth and fifth entries iterate over the items of a list or a dict.
        state = [list(each) if i in (3, 4) and each else each for i, each in enumerate(reduced)]
    # A user's class may leave out of its pickle what it still reads.
    attributes = {} if code.release_of(kind.__module__) else getattr(value, "__dict__", {})
    return {**attributes, "<class>": kind, "<state>": state}
