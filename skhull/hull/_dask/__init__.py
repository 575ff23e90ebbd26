"""Dask arrays as queries and as training rows. Dask is imported only once one is seen."""

from .arrays import blank_sample, is_dask
from .lazy import blockwise, transform_output
from .rows import shard_rows

__all__ = ["blank_sample", "blockwise", "is_dask", "shard_rows", "transform_output"]
