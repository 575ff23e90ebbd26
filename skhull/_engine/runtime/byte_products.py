"""Exact products of bytes, with the processor's own instructions, as LLVM IR.

One instruction multiplies four unsigned bytes of a row by four signed bytes of a query, in
every lane of a vector, and adds the sums to 32-bit totals. So the queries are interleaved in a
*panel*, one to a lane, and the rows are read as they lie. A *tile* is as many rows by as many
queries as keep their totals in registers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from .intrinsics import call, intrinsic, load_lanes, splat, advance, store_lanes

_INT8, _INT16, _INT32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)


class ByteProduct(NamedTuple):
    features: set[str]  # What the processor must have, in LLVM's names.
    accumulate: Callable[..., Any]  # Emits totals + rows · queries, lane by lane.
    largest: int  # No signed byte may be larger than this in size.
    lanes: int
    n_vectors: int
    n_rows: int  # Of a tile,

    @property
    def n_queries(self) -> int:  # and of a tile and a panel.
        return self.lanes * self.n_vectors


def _vnni(builder: Any, totals: Any, rows: Any, queries: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * totals.type.count}"
    return call(builder, name, totals.type, totals, rows, queries)


def _avx2(builder: Any, totals: Any, rows: Any, queries: Any) -> Any:
    # The sum of a pair saturates at 2¹⁵, which 2 * 255 * 63 does not reach.
    factors = (builder.bitcast(each, ir.VectorType(_INT8, 32)) for each in (rows, queries))
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(_INT16, 16), *factors)
    ones = pairs.type([1] * 16)
    return builder.add(totals, call(builder, "llvm.x86.avx2.pmadd.wd", totals.type, pairs, ones))


# The fastest first.
BYTE_PRODUCTS = {
    "avx512vnni": ByteProduct({"avx512vnni"}, _vnni, 127, lanes=16, n_vectors=4, n_rows=6),
    "avxvnni": ByteProduct({"avxvnni"}, _vnni, 127, lanes=8, n_vectors=2, n_rows=6),
    "avx2": ByteProduct({"avx2"}, _avx2, 63, lanes=8, n_vectors=2, n_rows=5),
}


def available_products() -> list[ByteProduct]:
    """Give those that Numba's target can run. That follows ``NUMBA_CPU_NAME``."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    present = {name[1:] for name in features.split(",") if name.startswith("+")}
    return [product for product in BYTE_PRODUCTS.values() if product.features <= present]


def tile_multiplier(product: ByteProduct) -> Any:
    """Make ``multiply(data, places, panel, totals)``, for kernels to call.

    It multiplies the rows of ``data`` (uint8) that the first ``n_rows`` of ``places`` name by
    a ``panel`` (int32, four bytes each), and writes ``totals`` (n_rows, n_queries). Line 0 of
    the panel holds what the totals start from, and line k + 1 the columns from 4k on.
    """
    n_rows, n_vectors, lanes = product.n_rows, product.n_vectors, product.lanes

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, places, panel, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        width, n_lines = (builder.extract_value(*part) for part in [(data.shape, 1), (panel.shape, 0)])
        rows = []
        for r in range(n_rows):
            offset = builder.mul(builder.load(advance(builder, places.data, r)), width)
            rows.append(builder.bitcast(builder.gep(data.data, [offset]), _INT32.as_pointer()))

        def vectors_at(line: Any) -> list[Any]:
            start = builder.gep(panel.data, [builder.mul(line, line.type(product.n_queries))])
            return [load_lanes(builder, advance(builder, start, v * lanes), lanes) for v in range(n_vectors)]

        starts = vectors_at(n_lines.type(0))
        totals = [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in rows]
        one = n_lines.type(1)
        with cgutils.for_range(builder, builder.sub(n_lines, one)) as loop:
            queries = vectors_at(builder.add(loop.index, one))
            for row, of_row in zip(rows, totals, strict=True):
                four = splat(builder, builder.load(builder.gep(row, [loop.index]), align=1), lanes)
                for total, vector in zip(of_row, queries, strict=True):
                    builder.store(product.accumulate(builder, builder.load(total), four, vector), total)
        for k, total in enumerate(total for of_row in totals for total in of_row):
            store_lanes(builder, advance(builder, out.data, k * lanes), builder.load(total))

    @intrinsic
    def multiply(_: Any, data: Any, places: Any, panel: Any, totals: Any) -> Any:
        return types.none(data, places, panel, totals), generate

    return multiply


def line_comparer(n_queries: int) -> Any:
    """Make ``compare(totals, row_terms, query_terms, bounds)`` for one row of a tile.

    It writes ``row_terms[0] * totals + row_terms[1:] @ query_terms[1:]`` to ``bounds``, in
    float32, and gives as the bits of a number where that is above ``query_terms[0]``.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        totals, row_terms, query_terms, out = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        of_row = [splat(builder, builder.load(advance(builder, row_terms, k)), n_queries) for k in range(4)]
        of_queries = [load_lanes(builder, advance(builder, query_terms, k * n_queries), n_queries) for k in range(4)]
        bounds = builder.sitofp(load_lanes(builder, totals, n_queries), of_row[0].type)
        bounds = builder.fmul(bounds, of_row[0], flags=["contract"])
        for a, b in zip(of_row[1:], of_queries[1:], strict=True):
            bounds = builder.fadd(bounds, builder.fmul(a, b, flags=["contract"]), flags=["contract"])
        store_lanes(builder, out, bounds)
        is_above = builder.fcmp_unordered(">", bounds, of_queries[0])
        return builder.zext(builder.bitcast(is_above, ir.IntType(n_queries)), ir.IntType(64))

    @intrinsic
    def compare(_: Any, totals: Any, row_terms: Any, query_terms: Any, bounds: Any) -> Any:
        return types.int64(totals, row_terms, query_terms, bounds), generate

    return compare
