"""What all hull estimators share: their rows, their resources and their warnings."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from tqdm import tqdm

from .._engine import Hull, Problem, Resources, Solution, check_device, solve
from .._options import check_flag, check_integer
from .._typing import Array, Data
from .._validation import check_rows
from ._dask import ShardedRows, answer_lazily, blank_sample, is_dask
from ._storage import keep_rows, reopen_rows


class EngineOptionsMixin:
    """For estimators with the options ``max_steps``, ``device``, ``n_jobs``, ``verbose``."""

    max_steps: int | None
    device: str | None
    n_jobs: int | None
    verbose: bool

    def _check_engine_options(self) -> None:
        if self.max_steps is not None:
            check_integer(self.max_steps, "max_steps")
        if self.device is not None:
            check_device(self.device)
        if self.n_jobs is not None:
            check_integer(self.n_jobs, "n_jobs", minimum=None)
            if self.n_jobs == 0:
                raise ValueError("n_jobs must not be 0; None follows the limit on BLAS.")
        if not isinstance(self.verbose, int):
            check_flag(self.verbose, "verbose")

    @contextmanager
    def _resources(self, n_solves: int) -> Iterator[Resources]:
        """Give the resources for so many solves, with a progress bar if asked."""
        if not self.verbose:
            yield Resources(self.max_steps, self.n_jobs, self.device)
            return
        with tqdm(total=n_solves, desc=type(self).__name__, unit=" queries") as bar:
            yield Resources(self.max_steps, self.n_jobs, self.device, bar.update)

    def _warn_unless(self, converged: Array, consequence: str) -> None:
        if not converged.all():
            warnings.warn(
                f"{type(self).__name__} did not converge for {np.sum(~converged)} of "
                f"{len(converged)} queries. {consequence} Raising max_steps may help.",
                ConvergenceWarning,
                stacklevel=4,
            )


class BaseHullEstimator(EngineOptionsMixin, BaseEstimator):
    """Keeps the training rows. All that the engine derives from them is left out of pickles.

    A subclass derives more in `_build`, under names that begin with ``_hull``.
    """

    rows_: Any  # An array, or after `_fit_shards` a handle to rows on a cluster.

    def _begin_fit(self) -> None:
        self.__dict__.pop("_hull", None)  # The last fit must not outlive a failed one.
        self._check_engine_options()

    def _fit_rows(self, X: Data) -> None:
        self._begin_fit()
        self.rows_, self.rows_file_ = keep_rows(check_rows(self, X, reset=True))

    def _fit_shards(self, X: Data, *, standardise: bool = False) -> None:
        """Leave the rows of a Dask array on its cluster, in place of both other steps."""
        self._begin_fit()
        dtype = check_rows(self, blank_sample(X), reset=True).dtype
        self.rows_, self.rows_file_ = ShardedRows(X, dtype, standardise=standardise), None
        self._hull = self.rows_.outline

    def _build(self) -> None:
        self._hull = Hull(self.rows_)

    def _is_sharded(self) -> bool:
        return isinstance(getattr(self, "rows_", None), ShardedRows)

    def _engine(self) -> Callable[[Hull, Array, Problem, Resources], Solution]:
        """Give the engine's `solve`, for wherever the rows are."""
        return self.rows_.solve if self._is_sharded() else solve

    def _answer(self, method: Callable[[Array], Any], X: Data) -> Any:
        """Validate the queries and call one of our methods on them, lazily if they are lazy."""
        # With sharded rows each query goes to every worker, so they are gathered instead.
        if is_dask(X) and not self._is_sharded():
            return answer_lazily(self, method.__name__, X)
        return method(check_rows(self, X, reset=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_hull")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.three_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in super().__getstate__().items() if not k.startswith("_hull")}
        if state.get("rows_file_"):
            del state["rows_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("rows_file_"):
            self.rows_ = reopen_rows(state["rows_file_"])
        if "rows_file_" in state:
            self._build()
