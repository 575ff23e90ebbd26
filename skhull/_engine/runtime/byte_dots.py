"""Exact products of one row of uint8 with vectors of int16, as portable LLVM IR.

Four must divide their length, and each product must fit in 32 bits. Adding even and odd lanes
makes LLVM choose x86's ``pmaddwd``, which it does not reliably do for a plain loop.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .intrinsics import call, intrinsic, load_lanes, splat
from .jit import routine
from .vectors import Array

_INT32 = ir.IntType(32)


def _multiplier(n_vectors: int) -> Any:
    """Make ``multiply(row, vectors)``, which gives a tuple of so many products."""
    result = types.UniTuple(types.int32, n_vectors)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row, vectors = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        zeros, size = ir.VectorType(_INT32, 16)(None), cgutils.intp_t
        width = cgutils.unpack_tuple(builder, vectors.shape)[-1]
        totals = [cgutils.alloca_once_value(builder, zeros) for _ in range(n_vectors)]

        def add(start: Any, count: Any = None) -> None:
            values = _load_columns(builder, builder.gep(row.data, [start]), count)
            values = builder.zext(values, ir.VectorType(_INT32, 32))
            for k, total in enumerate(totals):
                address = builder.gep(
                    vectors.data, [builder.add(start, builder.mul(width, size(k)))]
                )
                factors = builder.sext(_load_columns(builder, address, count), values.type)
                terms = builder.mul(values, factors)
                even, odd = (
                    builder.shuffle_vector(terms, terms, zeros.type(list(range(first, 32, 2))))
                    for first in (0, 1)
                )
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)

        whole, rest = builder.and_(width, size(-32)), builder.and_(width, size(31))
        with cgutils.for_range_slice(builder, size(0), whole, size(32)) as (start, _):
            add(start)
        with builder.if_then(cgutils.is_not_null(builder, rest)):
            add(whole, rest)
        name = "llvm.vector.reduce.add.v16i32"
        sums = [call(builder, name, _INT32, builder.load(total)) for total in totals]
        return context.make_tuple(builder, result, sums)

    @intrinsic
    def multiply(_: Any, row: Any, vectors: Any) -> Any:
        return result(row, vectors), generate

    return multiply


def _load_columns(builder: Any, address: Any, count: Any) -> Any:
    """Emit the loading of 32 integers, or of ``count`` and then zeros, in words of 32 bits."""
    if count is None:
        return load_lanes(builder, address, 32)
    n_words = address.type.pointee.width
    words = ir.VectorType(_INT32, n_words)
    columns = words([word * 32 // n_words for word in range(n_words)])
    is_there = builder.icmp_signed(
        "<", columns, splat(builder, builder.trunc(count, _INT32), n_words)
    )
    pointer, name = (
        builder.bitcast(address, words.as_pointer()),
        f"llvm.masked.load.v{n_words}i32.p0",
    )
    loaded = call(builder, name, words, pointer, _INT32(1), is_there, words(None))
    return builder.bitcast(loaded, ir.VectorType(address.type.pointee, 32))


_one_dot, four_byte_dots = _multiplier(1), _multiplier(4)


@routine
def byte_dot(row: Array, vector: Array) -> int:
    return _one_dot(row, vector)[0]
