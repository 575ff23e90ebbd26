"""Cutting work into pieces that fit in memory, or that can be done together."""

from collections.abc import Iterator

import numpy as np
from sklearn import get_config

from ..tuning import CHUNK_VALUES
from .vectors import Array


def memory_budget() -> int:
    """Give the bytes that one use of memory may take: half of ``working_memory``."""
    return int(get_config()["working_memory"] * 2**20 / 2)


def chunks(n: int, values_each: int, *, limit: int = CHUNK_VALUES) -> Iterator[slice]:
    """Cut n items, perhaps none, into runs of at most ``limit`` values or else one item."""
    step = max(1, limit // max(values_each, 1))
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


def blocks(n: int, bytes_each: int, n_threads: int = 1, largest: int = 2**30) -> list[slice]:
    """Cut n queries into even blocks, as many for each thread, within the memory budget."""
    size = max(1, min(largest, memory_budget() // (n_threads * bytes_each)))
    count = min(-(-n // (size * n_threads)) * n_threads, n)
    return [slice(n * k // count, n * (k + 1) // count) for k in range(count)]


def batches_by_key(keys: Array) -> list[Array]:
    """Give the positions of each set of equal rows, such as queries that share a metric."""
    _, labels, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return np.split(np.argsort(labels.ravel(), kind="stable"), counts.cumsum())[:-1]
