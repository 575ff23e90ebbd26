"""What all hull estimators share: their rows, in memory, in a file or on a cluster."""

from typing import Any, ClassVar

import numpy as np
from sklearn import get_config

from .._base import Estimator
from .._containers import Precision
from .._engine import (
    AffineFrame,
    Hull,
    Matrix,
    Packing,
    ShardedTable,
    SparseTable,
    affine_frame,
    precision,
)
from .._resources import ResourcesMixin
from .._typing import Array, Data
from .._validation import Samples, check_samples
from ._dask import blank_sample, shard_rows
from ._storage import keep_rows, reopen_rows, store_rows


class BaseHullEstimator(ResourcesMixin, Estimator):
    """Keeps the training rows, and builds their hull."""

    rows_: Any  # An array, sparse rows, or after `_fit_shards` a handle to rows on a cluster.
    _precision: Precision
    _caches: ClassVar[tuple[str, ...]] = ("_hull", "_packing")
    _keeps_sparse = True

    def _fit_rows(self, X: Data) -> None:
        rows, self._precision = check_samples(self, X, reset=True)
        self.rows_, self.rows_file_ = keep_rows(rows)

    def _fit_shards(self, X: Data) -> None:
        """Leave the rows of a Dask array on its cluster."""
        blank, self._precision = check_samples(self, blank_sample(X), reset=True)
        self.rows_, self.rows_file_ = shard_rows(X, blank.dtype), None

    def _build(self) -> None:
        self._packing = packing = Packing(self.rows_)
        self._hull = Hull(self.rows_ if self._is_sharded() else packing.table_of(self.rows_))

    def _packed(self, queries: Samples) -> tuple[Matrix, Array]:
        """Give queries in the hull's columns, and the precision of each of those."""
        used, epsilons = self._packing.used, queries.precision
        if used is not None and np.ndim(epsilons):
            epsilons = np.append(np.take(epsilons, used), np.min(epsilons))
        packed = Samples(self._packing.pack(queries.rows), epsilons)
        return packed.rows, packed.coarser(self._precision)

    def _frame(self) -> AffineFrame:
        """Give the rows' coordinates, unless that defeats the way in which they are kept."""
        needed = 8 * len(self._hull.distinct) * self._hull.table.shape[1] / 2**20
        allowed = get_config()["working_memory"]
        is_compact = isinstance(self._hull.table, ShardedTable | SparseTable)
        if (self.rows_file_ or is_compact) and needed > allowed:
            raise ValueError(
                "This needs a dense float64 copy of the rows in this process. It takes "
                f"{needed:,.0f} MiB, more than scikit-learn's working_memory of {allowed:,} "
                "MiB. Raise that with sklearn.set_config, or use fewer rows or columns."
            )
        return affine_frame(self._hull, self._precision)

    def _migrate_from_1(self) -> None:
        super()._migrate_from_1()
        if self.__sklearn_is_fitted__():
            self._precision = precision(self.rows_.dtype)

    def _is_sharded(self) -> bool:
        return isinstance(getattr(self, "rows_", None), ShardedTable)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if file := state.get("rows_file_"):
            state["rows_"], state["rows_file_"] = store_rows(self.rows_, file)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if file := state.get("rows_file_"):
            state = state | {"rows_": reopen_rows(file)}
        super().__setstate__(state)
