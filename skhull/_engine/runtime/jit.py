"""How the kernels are compiled.

Kernels never allocate: Python hands them their scratch space. That lets Numba drop its
reference counting, which would otherwise cost more than the arithmetic in low dimension.
"""

import inspect
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.types import unliteral

from .compiler import KernelCompiler, RoutineCompiler

F = TypeVar("F", bound=Callable[..., Any])

REORDER = {"reassoc", "contract"}
_DEFAULTS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": False,
    "no_cfunc_wrapper": True,
}
_LOCATORS: list[Any] = CompileResultCacheImpl._locator_classes
_ENGINE_VERSION = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
)


def _compile(function: F, **options: Any) -> F:
    return cast(F, njit(**(_DEFAULTS | options))(function))


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    # Numba notices edits to a kernel's own file only, so name the cache after all of them.
    function.__qualname__ += f"_{_ENGINE_VERSION:08x}"
    compiled: Any = _compile(function, nogil=True, pipeline_class=KernelCompiler, **options)
    compiled._cache = _LayeredCache(function)
    return cast(F, compiled)


def allocating_kernel(function: F) -> F:
    """Compile a kernel that may allocate, and whose sums may be reordered."""
    return kernel(function, fastmath=REORDER, _nrt=True)


def routine(function: F, **options: Any) -> F:
    """Compile a function that only kernels call."""
    options |= {"no_cpython_wrapper": True, "pipeline_class": RoutineCompiler}
    compiled: Any = _compile(function, **options)
    # Numba would compile it anew for each constant that is passed to it.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: resolve(
        list(map(unliteral, kinds)), named
    )
    return cast(F, compiled)


def vectorised(function: F) -> F:
    """Compile a routine whose sums may be reordered, so that they fill the vector units."""
    return routine(function, fastmath=REORDER)


def inlined(function: F) -> F:
    """Compile a routine into its caller, which is the only way to return a view or a record."""
    return routine(function, inline="always")


class _LayeredCache(NullCache):
    """Numba's cache, behind those that it would pass over because they are read-only.

    A container image that was warmed when it was built has such a cache.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        for layer, _ in self._layers():
            with suppress(OSError):
                if (compiled := layer.load_overload(signature, context)) is not None:
                    return compiled
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for layer, is_writable in self._layers():
            if is_writable:
                layer.save_overload(signature, compiled)

    def _layers(self) -> Iterator[tuple[FunctionCache, bool]]:
        """Go through the folders in Numba's order, as far as the first that is writable."""
        for locator in _LOCATORS:
            try:
                layer = _cache_class(locator)(self.function)
            except RuntimeError:  # It has no folder, as when NUMBA_CACHE_DIR is not set.
                continue
            is_writable = locator.from_function(self.function, inspect.getfile(self.function))
            yield layer, bool(is_writable)
            if is_writable:
                return


@cache
def _cache_class(locator: Any) -> type[FunctionCache]:
    """Make a cache in the folder that one of Numba's locators names, writable or not."""

    class Locator(locator):
        def ensure_cache_path(self) -> None:
            pass

        def get_source_stamp(self) -> int:
            # Not the file's time, which an image may round.
            return zlib.crc32(Path(self._py_file).read_bytes())

    class Implementation(CompileResultCacheImpl):
        _locator_classes = [Locator]  # noqa: RUF012

    class Cache(FunctionCache):
        _impl_class = Implementation

    return Cache
