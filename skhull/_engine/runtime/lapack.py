"""LAPACK's Cholesky, in place. Numba's own allocates, and raises at a dependent row."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from .intrinsics import intrinsic

# Kernels call it by name, since one that held its address could not be cached.
_SYMBOL = "skhull_dpotrf"
binding.add_symbol(_SYMBOL, get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf"))


@intrinsic
def cholesky(_: Any, matrix: Any, size: Any) -> Any:
    """Factor the lower triangle of a leading block. Give how many rows had positive pivots."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, size = context.make_array(matrix)(context, builder, arguments[0]), arguments[1]
        width = cgutils.unpack_tuple(builder, array.shape)[1]
        # Our lower triangle is Fortran's upper one.
        triangle = cgutils.alloca_once_value(builder, cgutils.int8_t(ord("U")))
        order, stride, info = (
            cgutils.alloca_once_value(builder, builder.trunc(value, cgutils.int32_t))
            for value in (size, width, size)
        )
        pointers = [triangle, order, array.data, stride, info]
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _SYMBOL), pointers)
        failed = builder.sext(builder.load(info), size.type)  # Counted from 1, or else 0.
        has_failed = cgutils.is_not_null(builder, failed)
        return builder.select(has_failed, builder.sub(failed, size.type(1)), size)

    return types.intp(matrix, types.intp), generate
