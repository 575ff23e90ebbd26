"""How the kernels are compiled.

Kernels never allocate: Python hands them their scratch space. That lets Numba drop its
reference counting, which would otherwise cost more than the arithmetic in low dimension.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

REORDER = {"reassoc", "contract"}
_DEFAULTS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": False,
    "no_cfunc_wrapper": True,
}
_ENGINE_VERSION = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


def _compile(function: F, **options: Any) -> F:
    return cast(F, njit(**(_DEFAULTS | options))(function))


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    # Numba notices edits to a kernel's own file only, so name the cache after all of them.
    function.__qualname__ += f"_{_ENGINE_VERSION:08x}"
    try:
        return _compile(function, nogil=True, cache=True, **options)
    except RuntimeError:  # No folder for the cache is writable.
        return _compile(function, nogil=True, **options)


def routine(function: F, **options: Any) -> F:
    """Compile a function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True, **options)


def vectorised(function: F) -> F:
    """Compile a routine whose sums may be reordered, so that they fill the vector units."""
    return routine(function, fastmath=REORDER)


def inlined(function: F) -> F:
    """Compile a large routine into its one caller.

    Each level of calls makes LLVM optimise all the levels below it again.
    """
    return routine(function, inline="always")
