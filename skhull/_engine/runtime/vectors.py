"""Arithmetic on short vectors, where a call to BLAS would cost more than it saves."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .intrinsics import prefetch
from .jit import routine, vectorised

Array = NDArray[Any]
# One element of a structured array. Kernels read and write its fields as attributes.
Record = Any


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Give zeros that begin at a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % 64)


@routine
def round_down(value: float) -> np.float32:
    """Give a float32 below a value, even where it would underflow."""
    return np.float32(value - abs(value) * 2.0**-22 - 2.0**-125)


@vectorised
def dot(a: Array, b: Array) -> float:
    """Give the inner product over the length of ``a``."""
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@vectorised
def _four_dots(a: Array, b: Array, c: Array, d: Array, vector: Array) -> tuple[float, ...]:
    """Give four products with one vector. Sums that run together hide each other's latency."""
    w = x = y = z = 0.0
    for k in range(len(vector)):
        w, x = w + a[k] * vector[k], x + b[k] * vector[k]
        y, z = y + c[k] * vector[k], z + d[k] * vector[k]
    return w, x, y, z


@routine
def dot_rows(matrix: Array, indices: Array, vector: Array, out: Array) -> None:
    """Write the products of some rows with a vector, over the length of ``out``."""
    whole = len(out) - len(out) % 4
    for i in range(0, whole, 4):
        a, b = matrix[indices[i]], matrix[indices[i + 1]]
        c, d = matrix[indices[i + 2]], matrix[indices[i + 3]]
        out[i], out[i + 1], out[i + 2], out[i + 3] = _four_dots(a, b, c, d, vector)
    for i in range(whole, len(out)):
        out[i] = dot(vector, matrix[indices[i]])


@routine
def take_parts(vector: Array, basis: Array, parts: Array) -> None:
    """Move a vector's components in orthonormal rows into ``parts``, by Gram-Schmidt."""
    whole = len(basis) - len(basis) % 4
    for i in range(0, whole, 4):
        a, b, c, d = basis[i], basis[i + 1], basis[i + 2], basis[i + 3]
        w, x, y, z = found = _four_dots(a, b, c, d, vector)
        for k in range(len(vector)):
            vector[k] -= w * a[k] + x * b[k] + y * c[k] + z * d[k]
        for k in range(4):
            parts[i + k] += found[k]
    for i in range(whole, len(basis)):
        part = dot(vector, basis[i])
        add(vector, -part, basis[i])
        parts[i] += part


@routine
def prefetch_row(row: Array) -> None:
    """Start to bring some bytes into the cache. The processor follows on after a page."""
    for byte in range(0, min(len(row), 4096), 64):
        prefetch(row, byte)


@routine
def norm(a: Array) -> float:
    return np.sqrt(dot(a, a))


@vectorised
def add(out: Array, factor: float, a: Array) -> None:
    """Add ``factor * a`` over the length of ``out``."""
    for k in range(len(out)):
        out[k] += factor * a[k]


@routine
def copy(out: Array, a: Array) -> None:
    """Copy over the length of ``out``."""
    for k in range(len(out)):
        out[k] = a[k]


@vectorised
def rotate(a: Array, b: Array, cosine: float, sine: float) -> None:
    for k in range(len(a)):
        a[k], b[k] = cosine * a[k] + sine * b[k], cosine * b[k] - sine * a[k]


@partial(routine, _nrt=True)  # Numba's np.dot insists on reference counts.
def multiply(a: Array, b: Array, out: Array) -> None:
    """Write ``a @ b.T`` at the front of the flat array ``out``, with BLAS."""
    np.dot(a, b.T, out[: len(a) * len(b)].reshape(len(a), len(b)))


@routine
def largest(a: Array) -> int:
    """Give the position of the largest element."""
    best = 0
    for k in range(1, len(a)):
        if a[k] > a[best]:
            best = k
    return best


@routine
def bring_forward(values: Array, labels: Array, count: int) -> None:
    """Move the ``count`` largest values to the front, the least of them last (quickselect)."""
    low, high = 0, len(values)
    while high - low > 1:
        a, b, c = values[low], values[(low + high) // 2], values[high - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        split = low + _partition(values[low:high], labels[low:high], pivot)
        if split == low:  # Nothing exceeds the pivot: set its equals aside instead.
            below = np.nextafter(pivot, -np.inf)
            split += _partition(values[low:high], labels[low:high], below)
            if split >= count or split == low:
                return
        if split >= count:
            high = split
        else:
            low = split


@routine
def _partition(values: Array, labels: Array, pivot: float) -> int:
    """Move the values above the pivot to the front, with no branch to mispredict."""
    split = np.uintp(0)
    for k in range(len(values)):
        value, label = values[k], labels[k]
        values[k], labels[k] = values[split], labels[split]
        values[split], labels[split] = value, label
        split += np.uintp(value > pivot)
    return np.intp(split)  # type: ignore[return-value]


@routine
def sort_uniform(keys: Array, labels: Array) -> None:
    """Sort keys that are uniform on [0, 1) into falling order, and their labels with them."""
    # Halve the interval until about four keys share each piece. No branch can be mispredicted.
    width = 1.0
    while width * len(keys) > 4:
        start, low = 0, 1.0
        while start < len(keys):
            stop, low = start, low - width
            while stop < len(keys) and keys[stop] > low:
                stop += 1
            _partition(keys[start:stop], labels[start:stop], low + width / 2)
            start = stop
        width /= 2
    for k in range(1, len(keys)):
        key, label, place = keys[k], labels[k], k
        while place and keys[place - 1] < key:
            keys[place], labels[place] = keys[place - 1], labels[place - 1]
            place -= 1
        keys[place], labels[place] = key, label
