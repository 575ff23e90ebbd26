"""Operations that Numba cannot be coaxed into compiling well, as portable LLVM IR."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 32
# The first parameter of an intrinsic is Numba's own, which a type checker cannot know.
intrinsic: Any = extending.intrinsic


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def advance(builder: Any, pointer: Any, count: int) -> Any:
    return builder.gep(pointer, [cgutils.intp_t(count)])


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with one value in all its lanes."""
    blank = ir.VectorType(value.type, lanes)(None)
    first = builder.insert_element(blank, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, lanes)(None))


def as_bits(builder: Any, outcomes: Any) -> Any:
    """Emit a number whose bits are a vector of truth values."""
    bits = builder.bitcast(outcomes, ir.IntType(outcomes.type.count))
    return builder.zext(bits, cgutils.intp_t)


def load_lanes(builder: Any, pointer: Any, lanes: int) -> Any:
    vector = ir.VectorType(pointer.type.pointee, lanes)
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def store_lanes(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


@intrinsic
def retyped(_: Any, data: Any, dtype: Any) -> Any:
    """Do what ``data.view(dtype)`` does, without checks that cost more than a short row."""
    result = types.Array(dtype.instance_type, 2, "C", readonly=True)
    itemsize = dtype.instance_type.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        old = context.make_array(data)(context, builder, arguments[0])
        new = context.make_array(result)(context, builder)
        n, width = cgutils.unpack_tuple(builder, old.shape)
        size = width.type(itemsize)
        context.populate_array(
            new,
            data=builder.bitcast(old.data, new.data.type),
            shape=[n, builder.udiv(width, size)],
            strides=[width, size],
            itemsize=size,
            meminfo=None,
        )
        return new._getvalue()

    return result(data, dtype), generate


@intrinsic
def above(_: Any, scores: Any, start: Any, bar: Any) -> Any:
    """Compare 32 scores with a bar at once, and give the outcomes as the bits of a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, start, bar = arguments
        data = context.make_array(signature.args[0])(context, builder, array).data
        values = load_lanes(builder, builder.gep(data, [start]), LANES)
        outcomes = builder.fcmp_ordered(">", values, splat(builder, bar, LANES))
        return as_bits(builder, outcomes)

    return types.int64(scores, types.intp, types.float32), generate


@intrinsic
def prefetch(_: Any, row: Any, k: Any) -> Any:
    """Start to bring ``row[k]`` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(row)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # To read, soon, as data.
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *flags)

    return types.none(row, types.intp), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def is_set(_: Any, flag: Any) -> Any:
    """Read a uint8 flag that another thread may write. A plain read could be hoisted."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(flag)(context, builder, arguments[0]).data
        return cgutils.as_bool_bit(builder, builder.load_atomic(data, "monotonic", 1))

    return types.boolean(flag), generate
