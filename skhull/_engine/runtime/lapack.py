"""LAPACK and BLAS in place, for kernels. Numba's own allocate, and compile slowly.

Matrices are float64 and C-contiguous, so Fortran sees their transposes.

SciPy may be built with integers of 32 bits or of 64. Ours have 64 and are never negative, so
on a little-endian processor, as all of Numba's are, either build reads and writes them rightly.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from .intrinsics import intrinsic

# Kernels call these by name, since one that held an address could not be cached.
for _library, _name in (("lapack", "dpotrf"), ("blas", "dgemm")):
    _address = get_cython_function_address(f"scipy.linalg.cython_{_library}", _name)
    binding.add_symbol(f"skhull_{_name}", _address)


@intrinsic
def cholesky(_: Any, matrix: Any, size: Any) -> Any:
    """Factor the lower triangle of a leading block. Give how many rows had positive pivots."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (data, _, width), size = _unpack(context, builder, matrix, arguments[0]), arguments[1]
        info = cgutils.alloca_once_value(builder, size.type(0))
        _call(builder, "dpotrf", "U", size, data, width, info)
        failed = builder.load(info)  # Counted from 1, or else 0.
        has_failed = cgutils.is_not_null(builder, failed)
        return builder.select(has_failed, builder.sub(failed, size.type(1)), size)

    return types.intp(matrix, types.intp), generate


def _matrix_product(transposes: str) -> Any:
    @intrinsic
    def product(_: Any, left: Any, right: Any, out: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (a, m, k), (b, _, width), (c, _, n) = (
                _unpack(context, builder, *pair)
                for pair in zip(signature.args, arguments, strict=True)
            )
            _call(builder, "dgemm", transposes, "N", n, m, k, 1.0, b, width, a, k, 0.0, c, n)

        return types.none(left, right, out), generate

    return product


# Each takes (a, b, out), and writes the first rows of `out`: a @ b, and a @ b.T.
write_product, write_inner_products = _matrix_product("N"), _matrix_product("T")


def _unpack(context: Any, builder: Any, kind: Any, matrix: Any) -> tuple[Any, ...]:
    """Give the address of a matrix, its height and its width."""
    array = context.make_array(kind)(context, builder, matrix)
    return array.data, *cgutils.unpack_tuple(builder, array.shape)


def _call(builder: Any, name: str, *arguments: Any) -> None:
    """Call a routine as Fortran does, with a pointer to each letter and number."""

    def pointer_to(value: Any) -> Any:
        if isinstance(value, str):
            value = cgutils.int8_t(ord(value))
        elif isinstance(value, float):
            value = ir.DoubleType()(value)
        elif isinstance(value.type, ir.PointerType):
            return value
        return cgutils.alloca_once_value(builder, value)

    pointers = [pointer_to(value) for value in arguments]
    kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
    function = cgutils.get_or_insert_function(builder.module, kind, f"skhull_{name}")
    builder.call(function, pointers)
