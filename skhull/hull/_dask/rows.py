"""Turning a Dask array into training rows that stay on the workers."""

import numpy as np
from sklearn.utils import check_array

from ..._engine import IN_MEMORY, ShardedTable
from ..._typing import Array, Data
from .arrays import current_client, sample_blocks


def shard_rows(X: Data, dtype: np.dtype) -> ShardedTable:
    """Check and flatten each chunk of samples where it is."""
    from dask import delayed

    client = current_client()
    if client is None:
        raise ValueError(
            "A Dask training set stays on the workers of a cluster, but there is none. "
            f"Start a dask.distributed.Client before fit, {IN_MEMORY}"
        )
    chunks = client.compute([delayed(_as_rows)(block, dtype) for block in sample_blocks(X)])
    sizes = client.gather(client.map(len, chunks))
    chunks = [chunk for chunk, size in zip(chunks, sizes, strict=True) if size]
    if not chunks:
        raise ValueError("Found a Dask array with 0 samples, while at least 1 is required.")
    return ShardedTable(client, chunks, dtype)


def _as_rows(block: Data, dtype: np.dtype) -> Array:
    rows = check_array(
        block, dtype=dtype, order="C", allow_nd=True, ensure_min_samples=0, input_name="X"
    )
    return rows.reshape(len(rows), np.prod(rows.shape[1:]))
