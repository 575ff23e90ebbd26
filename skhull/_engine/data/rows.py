"""The training rows as kernels see them: in their own dtype, and never copied.

All geometry is done on *edges*, ``(row - origin) * scale``. The origin is a nearby row,
so a large offset cancels exactly, and the scale is a power of two, so it rounds nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..runtime.intrinsics import retyped
from ..runtime.jit import kernel, routine, vectorised
from ..runtime.vectors import Array

_FLOAT64, _FLOAT32, _FLOAT16, _UINT8 = range(4)
_CODES = {"f8": _FLOAT64, "f4": _FLOAT32, "f2": _FLOAT16, "u1": _UINT8}


class Rows(NamedTuple):
    """The rows (n, d), held as bytes so that one compilation serves every dtype."""

    data: Array  # (n, d * itemsize), read-only
    dtype_code: int
    scale: Array  # (d,)
    hashes: Array  # (n,) of the values in each row


def as_rows(X: Array, scale: Array, hashes: Array) -> Rows:
    data = np.asarray(X).view(np.uint8)
    data.flags.writeable = False
    return Rows(data, _CODES[X.dtype.str[1:]], scale, hashes)


@routine
def widen(x: Any) -> float:
    """Give a value of the rows as a float64."""
    if isinstance(x, np.uint16):
        # Numba has no float16. Move its fields to where float32 has them, and rebias the
        # exponent. No step is subnormal, since the processor may be set to flush those.
        sign, rest = np.uint32(x & 0x8000), np.uint32(x & 0x7FFF)
        normal = np.uint32((rest << 13) + (112 << 23)).view(np.float32)
        size = normal if rest >= 0x400 else np.float32(np.int32(rest)) * np.float32(2.0**-24)
        return np.float64(-size if sign else size)
    return np.float64(x)


def for_any_dtype(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn ``f(X, rows, *arguments)`` into ``f(rows, *arguments)``; X is the typed data."""
    function = vectorised(function)

    def dispatch(rows: Rows, *arguments: Any) -> Any:
        if rows.dtype_code == _FLOAT64:
            return function(retyped(rows.data, np.float64), rows, *arguments)
        if rows.dtype_code == _FLOAT32:
            return function(retyped(rows.data, np.float32), rows, *arguments)
        if rows.dtype_code == _FLOAT16:
            return function(retyped(rows.data, np.uint16), rows, *arguments)
        return function(rows.data, rows, *arguments)

    dispatch.__qualname__ = f"{function.__name__}_dispatch"
    return routine(dispatch)


@for_any_dtype
def read_row(X: Array, rows: Rows, j: int, out: Array) -> None:
    """Write row j in the user's units."""
    row = X[j]
    for k in range(len(out)):
        out[k] = widen(row[k])


@for_any_dtype
def read_edge(X: Array, rows: Rows, j: int, origin: Array, out: Array) -> None:
    """Write the edge from ``origin`` to row j."""
    row, scale = X[j], rows.scale
    for k in range(len(origin)):
        out[k] = (widen(row[k]) - origin[k]) * scale[k]


@routine
def write_edge(rows: Rows, origin: Array, end: Array, out: Array) -> None:
    """Write the edge between two points that are in the user's units."""
    for k in range(len(out)):
        out[k] = (end[k] - origin[k]) * rows.scale[k]


@routine
def tie_breaker(rows: Rows, j: int) -> float:
    """Give h(j), a number in [0, 1) that looks random and depends only on a row's values."""
    return np.float64(rows.hashes[j] >> np.uint64(11)) * 2.0**-53


@routine
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ bits >> np.uint64(29)


@routine
def _hash_term(value: float, column: int) -> np.uint64:
    bits = np.float64(value + 0.0).view(np.uint64)  # Adding 0 turns -0 into 0.
    return _scramble(_scramble(bits) + np.uint64(column))


@kernel
def hash_and_bound(rows: Rows, start: int, stop: int, box: Array, row: Array) -> None:
    """Hash some rows, and widen the ``box`` (2, d) to hold them. ``row`` is scratch."""
    low, high = box[0], box[1]
    for j in range(start, stop):
        read_row(rows, j, row)
        for k in range(len(row)):
            low[k], high[k] = min(low[k], row[k]), max(high[k], row[k])
        total = np.uint64(0)
        for k in range(len(row)):
            total += _hash_term(row[k], k)
        rows.hashes[j] = _scramble(_scramble(total))


@kernel
def hash_sparse_rows(starts: Array, columns: Array, values: Array, d: int, out: Array) -> None:
    """Hash compressed rows of d columns, as their dense forms would be."""
    of_zeros = np.uint64(0)
    for k in range(d):
        of_zeros += _hash_term(0.0, k)
    for j in range(len(out)):
        total = of_zeros
        for p in range(starts[j], starts[j + 1]):
            total += _hash_term(values[p], columns[p]) - _hash_term(0.0, columns[p])
        out[j] = _scramble(_scramble(total))
