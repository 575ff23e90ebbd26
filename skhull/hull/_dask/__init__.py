"""Dask arrays as queries and as training rows. Dask is imported only once one is seen."""

from .arrays import blank_sample, is_dask
from .lazy import blockwise
from .rows import IN_MEMORY, ShardedRows

__all__ = ["IN_MEMORY", "ShardedRows", "blank_sample", "blockwise", "is_dask"]
