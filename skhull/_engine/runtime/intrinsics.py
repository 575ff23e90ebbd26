"""Operations that Numba cannot be coaxed into compiling well, as portable LLVM IR."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 32
# The first parameter of an intrinsic is Numba's own, which a type checker cannot know.
intrinsic: Any = extending.intrinsic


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
        vector = ir.VectorType(ir.FloatType(), LANES)
        data = context.make_array(signature.args[0])(context, builder, array).data
        address = builder.bitcast(builder.gep(data, [start]), vector.as_pointer())
        bars = ir.Constant(vector, None)
        for lane in range(LANES):
            bars = builder.insert_element(bars, bar, ir.IntType(32)(lane))
        outcomes = builder.fcmp_ordered(">", builder.load(address, align=4), bars)
        return builder.zext(builder.bitcast(outcomes, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(scores, types.intp, types.float32), generate


@intrinsic
def prefetch(_: Any, row: Any, k: Any) -> Any:
    """Start to bring ``row[k]`` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(row)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # To read, soon, as data.
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.none(row, types.intp), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@intrinsic
def is_set(_: Any, flag: Any) -> Any:
    """Read a uint8 flag that another thread may write. A plain read could be hoisted."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(flag)(context, builder, arguments[0]).data
        return cgutils.as_bool_bit(builder, builder.load_atomic(data, "monotonic", 1))

    return types.boolean(flag), generate
