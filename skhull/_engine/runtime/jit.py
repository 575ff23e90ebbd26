"""How the kernels are compiled.

Kernels never allocate: Python hands them their scratch space. That lets Numba drop its
reference counting, which would otherwise cost more than the arithmetic in low dimension.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from numba import njit
from numba.core.types import unliteral

from .cache import KernelCache, config
from .compiler import KernelCompiler, RoutineCompiler

F = TypeVar("F", bound=Callable[..., Any])

REORDER = {"reassoc", "contract"}
_DEFAULTS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": False,
    "no_cfunc_wrapper": True,
}


def _compile(function: F, **options: Any) -> F:
    return cast(F, njit(**(_DEFAULTS | options))(function))


def _refuse_to_run(*_: Any) -> NoReturn:
    raise RuntimeError(
        "skhull's solver is partly written in LLVM's own language, so it cannot run with "
        "NUMBA_DISABLE_JIT set. Unset that variable."
    )


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    if config.DISABLE_JIT:
        return cast(F, _refuse_to_run)
    compiled: Any = _compile(function, nogil=True, pipeline_class=KernelCompiler, **options)
    compiled._cache = KernelCache(function)
    return cast(F, compiled)


def allocating_kernel(function: F) -> F:
    """Compile a kernel that may allocate, and whose sums may be reordered."""
    return kernel(function, fastmath=REORDER, _nrt=True)


def routine(function: F, **options: Any) -> F:
    """Compile a function that only kernels call."""
    if config.DISABLE_JIT:
        return function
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
