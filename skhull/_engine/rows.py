"""The training rows as kernels see them: in their own dtype, and never copied.

All geometry is done on *edges*, ``(row - origin) * scale``. The origin is a nearby row,
so a large offset cancels exactly, and the scale is a power of two, so it rounds nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .intrinsics import retyped
from .jit import kernel, routine, vectorised
from .vectors import Array

# Group numbers with a meaning of their own. The groups of users count from 0.
NO_GROUP = -1  # A query that leaves nothing out.
SHARED = -2  # A row that no query leaves out.


class Rows(NamedTuple):
    """The rows (n, d), held as bytes so that one compilation serves every dtype."""

    data: Array  # (n, d * itemsize), read-only
    itemsize: int  # 1, 2, 4 or 8, for uint8, float16, float32 or float64
    scale: Array  # (d,)
    hashes: Array  # (n,) of the values in each row
    groups: Array  # (n,) for leaving rows out


def as_rows(X: Array, scale: Array, hashes: Array, groups: Array) -> Rows:
    data = np.asarray(X).view(np.uint8)
    data.flags.writeable = False
    return Rows(data, X.itemsize, scale, hashes, groups)


@routine
def widen(x: Any) -> float:
    """Give a value of the rows as a float64."""
    if isinstance(x, np.uint16):
        # Numba has no float16. Put its bits where float64 has them, and fix the exponent.
        bits = np.uint64(x)
        sign, rest = bits & np.uint64(0x8000), bits & np.uint64(0x7FFF)
        moved = np.uint64(sign << np.uint64(48) | rest << np.uint64(42))
        return moved.view(np.float64) * 2.0**1008
    return np.float64(x)


def for_any_dtype(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn ``f(X, rows, *arguments)`` into ``f(rows, *arguments)``; X is the typed data."""
    function = vectorised(function)

    def dispatch(rows: Rows, *arguments: Any) -> Any:
        if rows.itemsize == 8:
            return function(retyped(rows.data, np.float64), rows, *arguments)
        if rows.itemsize == 4:
            return function(retyped(rows.data, np.float32), rows, *arguments)
        if rows.itemsize == 2:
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
def tie_breaker(rows: Rows, j: int) -> float:
    """Give a number in [0, 1) that looks random and depends only on a row's values."""
    return np.float64(rows.hashes[j] >> np.uint64(11)) * 2.0**-53


@routine
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ bits >> np.uint64(29)


@kernel
def survey(
    rows: Rows,
    start: int,
    stop: int,
    box: Array,
    buckets: Array,
    originals: Array,
    row: Array,
) -> None:
    """Read some rows once: widen the bounding ``box`` (2, d), hash them, find repeats.

    ``originals[j]`` becomes the first row that equals row j. ``buckets`` is a hash table
    of row numbers, -1 where empty, whose length is a power of two. ``row`` is scratch.
    """
    low, high = box[0], box[1]
    for j in range(start, stop):
        read_row(rows, j, row)
        for k in range(len(row)):
            low[k], high[k] = min(low[k], row[k]), max(high[k], row[k])
        total = np.uint64(0)
        for k in range(len(row)):
            bits = np.float64(row[k] + 0.0).view(np.uint64)  # Adding 0 turns -0 into 0.
            total += _scramble(_scramble(bits) + np.uint64(k))
        rows.hashes[j] = _scramble(_scramble(total))

        last = len(buckets) - 1
        bucket = np.intp(rows.hashes[j] & np.uint64(last))
        while buckets[bucket] >= 0 and not _are_equal(rows, buckets[bucket], j):
            bucket = (bucket + 1) & last
        if buckets[bucket] < 0:
            buckets[bucket] = j
        originals[j] = buckets[bucket]


@for_any_dtype
def _are_equal(X: Array, rows: Rows, i: int, j: int) -> bool:
    if rows.hashes[i] != rows.hashes[j]:
        return False
    same = True
    for k in range(X.shape[1]):
        same &= widen(X[i, k]) == widen(X[j, k])
    return same
