"""Numba's compiler, told to optimise each kernel once, as a whole.

Left alone, it optimises every routine and makes machine code of it, and then does both again
inside each caller, at every level of calls. Here a routine is only translated. In a kernel the
routines are private, so LLVM also drops the many arguments that they do not use.
"""

import gc
import os
import sys
from functools import cache
from typing import Any

from llvmlite.binding import Linkage, ffi
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock

# A fork waits for other threads to leave these locks, which the child could otherwise never
# take. LLVM's is also held outside a compile, to free objects. The last here is taken first.
if hasattr(os, "register_at_fork"):
    for _lock in (ffi.lib._lock._lock, global_compiler_lock):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


class _RoutineLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # This is what callers link.
        _relink(self._shared_module, Linkage.external, Linkage.linkonce_odr)
        for linkage in (Linkage.external, Linkage.linkonce_odr):  # This makes no machine code.
            _relink(self._final_module, linkage, Linkage.available_externally)


class _KernelLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        _relink(self._final_module, Linkage.linkonce_odr, Linkage.internal)
        super()._optimize_final_module()


def _relink(module: Any, old: Linkage, new: Linkage) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage == old:
            function.linkage = new


class RoutineCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _RoutineLibrary(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


class KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        _announce()
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        # The collector would walk the whole heap again and again, for a quarter of the time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


@cache
def _announce() -> None:
    print("skhull is compiling for this machine. It does so once.", file=sys.stderr, flush=True)
