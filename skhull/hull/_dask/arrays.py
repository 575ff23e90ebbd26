"""Recognising Dask arrays, and cutting them into whole samples."""

import sys
from typing import Any

import numpy as np

from ..._typing import Array, Data


def is_dask(X: Data) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def current_client() -> Any:
    """Give the client of the cluster that Dask computes on, or None."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def blank_sample(X: Data) -> Array:
    """Give one sample of zeros, on which shape and dtype can be checked without computing."""
    if np.isnan(X.shape[1:]).any():
        raise ValueError(
            "The shape of a sample in this Dask array is unknown. Call "
            "X.compute_chunk_sizes() first."
        )
    return np.zeros((1, *X.shape[1:]), X.dtype)


def sample_blocks(X: Data) -> list[Any]:
    """Give a delayed block for each chunk of samples, joining chunks that split them."""
    return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
