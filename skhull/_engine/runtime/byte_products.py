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

from .intrinsics import advance, as_bits, call, intrinsic, load_lanes, splat, store_lanes

_INT8, _INT16, _INT32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_FUSED = ["contract"]


class ByteProduct(NamedTuple):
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
    return builder.add(
        totals, call(builder, "llvm.x86.avx2.pmadd.wd", totals.type, pairs, ones)
    )


# By LLVM's name for what the processor must have, the fastest first.
BYTE_PRODUCTS = {
    "avx512vnni": ByteProduct(_vnni, 127, lanes=16, n_vectors=4, n_rows=6),
    "avxvnni": ByteProduct(_vnni, 127, lanes=8, n_vectors=2, n_rows=6),
    "avx2": ByteProduct(_avx2, 63, lanes=8, n_vectors=2, n_rows=5),
}


def available_products() -> list[ByteProduct]:
    """Give those that Numba's target can run. That follows ``NUMBA_CPU_NAME``."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    present = {name[1:] for name in features.split(",") if name.startswith("+")}
    return [product for feature, product in BYTE_PRODUCTS.items() if feature in present]


def tile_comparer(product: ByteProduct, n_terms: int) -> Any:
    """Make ``compare(data, terms, places, panel, panel_terms, bounds, marks)`` for kernels.

    It takes the rows of ``data`` (uint8) and of ``terms`` (float32) that the first
    ``n_rows`` of ``places`` name. Line 0 of the ``panel`` (int32) holds what the totals start
    from, and line k + 1 the four columns from 4k on. For row r it writes, in float32,

        bounds[r] = terms[0] * totals + terms[1:n_terms] @ panel_terms[1:n_terms],

    and sets the bits of ``marks[r]`` where that is not at most ``panel_terms[0]``.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, terms, places, panel, panel_terms, bounds, marks = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        places = [builder.load(advance(builder, places.data, r)) for r in range(product.n_rows)]
        totals = _multiply(builder, product, [_row(builder, data, j) for j in places], panel)
        least, *factors = (
            _vectors(builder, product, _row(builder, panel_terms, k)) for k in range(n_terms)
        )
        for r, place in enumerate(places):
            row = _row(builder, terms, place)
            step, *others = (
                splat(builder, builder.load(advance(builder, row, k)), product.lanes)
                for k in range(n_terms)
            )
            bits = cgutils.intp_t(0)
            for v, total in enumerate(totals[r]):
                bound = builder.fmul(builder.sitofp(total, step.type), step, flags=_FUSED)
                for other, factor in zip(others, factors, strict=True):
                    term = builder.fmul(other, factor[v], flags=_FUSED)
                    bound = builder.fadd(bound, term, flags=_FUSED)
                store_lanes(
                    builder,
                    advance(builder, _row(builder, bounds, r), v * product.lanes),
                    bound,
                )
                is_above = as_bits(builder, builder.fcmp_unordered(">", bound, least[v]))
                bits = builder.or_(bits, builder.shl(is_above, bits.type(v * product.lanes)))
            builder.store(bits, advance(builder, marks.data, r))

    @intrinsic
    def compare(
        _: Any,
        data: Any,
        terms: Any,
        places: Any,
        panel: Any,
        panel_terms: Any,
        bounds: Any,
        marks: Any,
    ) -> Any:
        return types.none(data, terms, places, panel, panel_terms, bounds, marks), generate

    return compare


def _multiply(builder: Any, product: ByteProduct, rows: list[Any], panel: Any) -> list[Any]:
    """Emit the loop over the columns, and give the vectors of totals for each row."""
    rows = [builder.bitcast(row, _INT32.as_pointer()) for row in rows]
    starts, one = _vectors(builder, product, panel.data), cgutils.intp_t(1)
    totals = [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in rows]
    with cgutils.for_range(
        builder, builder.sub(builder.extract_value(panel.shape, 0), one)
    ) as loop:
        queries = _vectors(builder, product, _row(builder, panel, builder.add(loop.index, one)))
        for row, of_row in zip(rows, totals, strict=True):
            four = builder.load(builder.gep(row, [loop.index]), align=1)
            four = splat(builder, four, product.lanes)
            for total, vector in zip(of_row, queries, strict=True):
                builder.store(
                    product.accumulate(builder, builder.load(total), four, vector), total
                )
    return [[builder.load(total) for total in of_row] for of_row in totals]


def _row(builder: Any, matrix: Any, index: Any) -> Any:
    """Emit the address of a row of a C-contiguous matrix."""
    index = cgutils.intp_t(index) if isinstance(index, int) else index
    return builder.gep(
        matrix.data, [builder.mul(index, builder.extract_value(matrix.shape, 1))]
    )


def _vectors(builder: Any, product: ByteProduct, line: Any) -> list[Any]:
    """Emit the loading of one value for each query of a panel."""
    starts = range(0, product.n_queries, product.lanes)
    return [load_lanes(builder, advance(builder, line, k), product.lanes) for k in starts]
