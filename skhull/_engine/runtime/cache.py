"""Compiled kernels on disk: one file for each kernel, signature and processor.

A file is named by a hash of all that its code depends on, and opens with a checksum of that
name and its contents. It is written under another name and then renamed. So there is no index
to keep in step, and a file that is missing, damaged or misplaced only costs a compile.

Numba's own cache has no checksum, lets processes race for its index, passes over read-only
folders, and does not notice an edit to a routine in another file.
"""

import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any
from uuid import uuid4

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_CHECKSUM_BYTES = 32
config: Any = numba.config  # Its attributes are made at run time.


class KernelCache(NullCache):
    """The cache of one function, which must be defined at the top level of a module."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.version, self.folders = function, "", list[Path]()
        # Sources are read now, while they are those that were imported. A frozen program
        # has none, and so no cache.
        with suppress(OSError):
            self.version = _version_of(sys.modules[function.__module__])
            beside = Path(inspect.getfile(function)).parent / "__pycache__"
            self.folders = [
                Path(config.CACHE_DIR, "skhull") if config.CACHE_DIR else beside,
                Path(user_cache_dir("skhull", appauthor=False)),
            ]

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for folder in self.folders:
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                checksum, contents = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if checksum == _checksum(name, contents):
                    return CompileResult._rebuild(context, *pickle.loads(contents))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # Its addresses hold only in this process.
            return
        name, contents = self._file_name(signature, compiled.codegen), dumps(compiled._reduce())
        for folder in self.folders:
            with suppress(OSError):
                _write_whole(folder / name, _checksum(name, contents) + contents)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = (
            (self.function.__module__, self.version, str(signature)),
            (codegen.magic_tuple(), str(config.OPT), bool(config.BOUNDSCHECK)),
            (sys.implementation.cache_tag, getattr(sys, "abiflags", "")),
            (numba.__version__, llvmlite.__version__, np.__version__),
        )
        return f"{self.function.__name__}-{sha256(repr(key).encode()).hexdigest()[:24]}.kernel"


def _checksum(name: str, contents: bytes) -> bytes:
    return sha256(name.encode() + contents).digest()


def _write_whole(path: Path, contents: bytes) -> None:
    """Write a file that no other process sees in part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid4().hex}")  # Only its owner could read a `tempfile`.
    try:
        draft.write_bytes(contents)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@cache
def _version_of(module: Any) -> str:
    """Hash a module's source, and that of the engine, any routine of which it may call."""
    return sha256(inspect.getsource(module).encode() + _engine_version()).hexdigest()


@cache
def _engine_version() -> bytes:
    return sha256(b"".join(_sources(files(__name__.rsplit(".", 2)[0])))).digest()


def _sources(folder: Traversable) -> Iterator[bytes]:
    """Read the Python files under a folder, which may be in a zip."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)
