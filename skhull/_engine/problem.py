"""What the engine is asked, what it may use, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .runtime.vectors import Array
from .tolerances import SMALLEST_LOCALITY


class Groups(NamedTuple):
    """Each query leaves out the rows of its own group. Groups count from 0."""

    of_rows: Array  # (n,)
    of_queries: Array  # (m,)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What to find for each query q; by default its nearest point, to working precision."""

    # Stop when the bounds are this close, relative to the distance.
    tol: float = 0.0
    # Minimise (1 - λ) |Σ αᵢ xᵢ - q|² + λ Σ αᵢ |xᵢ - q|²; "distance" is the root of that.
    locality: float = 0.0
    # Use only this many nearest distinct rows.
    n_neighbors: int | None = None
    # Of the weights that give the nearest point, find the most local. They are reproducible.
    most_local: bool = False
    # Take the same steps, to the last bit, whatever the batch, the row order or the pricer.
    reproducible: bool = False
    # (m,) Stop as soon as a distance is proved to be above its threshold.
    thresholds: Array | None = None
    groups: Groups | None = None
    # (m, n) The weights of an earlier solution on the same `Table`. They only save steps.
    starts: sparse.csr_array | None = None
    with_residuals: bool = False
    # Any other is one of `reference`, which find the plain nearest point.
    solver: str = "auto"

    def __post_init__(self) -> None:
        if not (0 <= self.tol < 1 and 0 <= self.locality < 1):
            raise ValueError("tol and locality must be at least 0 and below 1.")
        if self.locality < SMALLEST_LOCALITY:
            object.__setattr__(self, "locality", 0.0)
        if self.n_neighbors is not None and self.n_neighbors < 1:
            raise ValueError("n_neighbors must be at least 1.")
        has_thresholds = self.thresholds is not None
        if self.most_local and has_thresholds:
            raise ValueError("A solve that stops at a threshold has no most local weights.")
        extras = (self.locality, self.n_neighbors, self.most_local, self.reproducible)
        if self.solver != "auto" and (has_thresholds or any(extras)):
            raise ValueError(f"solver={self.solver!r} only finds the plain nearest point.")

    def of_queries(self, which: Array | slice) -> Self:
        """Give the problem of some of the queries."""
        thresholds = None if self.thresholds is None else self.thresholds[which]
        groups = self.groups and Groups(self.groups.of_rows, self.groups.of_queries[which])
        starts = None if self.starts is None else self.starts[which]
        return replace(self, thresholds=thresholds, groups=groups, starts=starts)


@dataclass(frozen=True)
class Resources:
    """What the work may use."""

    max_steps: int | None = None
    n_jobs: int | None = None
    device: Any = None  # A torch device to price on.
    # Told the number of queries in each block that is finished.
    progress: Callable[[int], object] = lambda count: None
    # Makes a `Pricer` from a hull and a workload, in place of `choose_pricer`.
    make_pricer: Callable[..., Any] | None = None
    # Gets the `working_memory`, in MiB, that each solve needed which stopped for want of it.
    shortages: list[float] = field(default_factory=list)

    def quietly(self) -> Self:
        """Give the same resources for work that is not counted as progress."""
        return replace(self, progress=lambda count: None)


@dataclass(frozen=True)
class Solution:
    """The answers for m queries. Lengths are the user's, unless the hull is rescaled."""

    distances: Array  # Above a threshold it may be infinite, as may the radius.
    lower_bounds: Array
    converged: Array
    above_threshold: Array
    out_of_steps: Array
    weights: sparse.csr_array  # (m, n), on the first of any equal rows; see `Hull.shared`.
    radii: Array  # The root of Σ αᵢ |xᵢ - q|².
    residuals: Array | None  # (m, d) Without locality, the normal of the lower bound.

    @classmethod
    def at_rows(cls, rows: Array, shape: tuple[int, int], *, with_residuals: bool) -> Self:
        """Give the solution for queries that are these rows of a table of this shape."""
        m, (n, d) = len(rows), shape
        return cls(
            distances=np.zeros(m),
            lower_bounds=np.zeros(m),
            converged=np.ones(m, bool),
            above_threshold=np.zeros(m, bool),
            out_of_steps=np.zeros(m, bool),
            weights=weight_matrix(np.ones(m, np.intp), rows, np.ones(m), n),
            radii=np.zeros(m),
            residuals=np.zeros((m, d)) if with_residuals else None,
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Put solutions end to end."""
        if len(parts) == 1:
            return parts[0]
        return cls(*map(stacked, zip(*(vars(part).values() for part in parts), strict=True)))

    def of_queries(self, which: Array) -> Self:
        """Give the solution of some of the queries."""
        found = vars(self).items()
        return replace(self, **{name: each[which] for name, each in found if each is not None})

    def amended(self, which: Array, other: Self) -> Self:
        """Give this solution, with another's answers for some of the queries."""
        m = len(self.distances)
        order = np.arange(m)
        order[which] = m + np.arange(len(which))
        return self.joined([self, other]).of_queries(order)


class Collector:
    """Joins the solutions of blocks as threads finish them, so that none is held twice."""

    def __init__(self, m: int, n: int) -> None:
        self._n_rows, self._lock = n, Lock()
        self._dense: dict[str, Any] = {"residuals": None}
        self._sizes = np.empty(m, np.int32)
        self._data, self._indices = np.empty(0), np.empty(0, _index_dtype(n))
        # Weights are laid end to end, so a block's wait until all earlier ones are there.
        self._waiting: dict[int, sparse.csr_array] = {}
        self._n_queries = self._n_weights = 0

    def add(self, part: slice, solution: Solution) -> None:
        for name, values in vars(solution).items():
            if isinstance(values, np.ndarray):
                with self._lock:
                    if self._dense.get(name) is None:
                        shape = (len(self._sizes), *values.shape[1:])
                        self._dense[name] = np.empty(shape, values.dtype)
                self._dense[name][part] = values
        self._sizes[part] = np.diff(solution.weights.indptr)
        with self._lock:
            self._waiting[part.start] = solution.weights
            while self._n_queries in self._waiting:
                self._append(self._waiting.pop(self._n_queries))

    def solution(self) -> Solution:
        self._resize(self._n_weights)
        weights = weight_matrix(self._sizes, self._indices, self._data, self._n_rows)
        return Solution(weights=weights, **self._dense)

    def _append(self, weights: sparse.csr_array) -> None:
        start, stop = self._n_weights, self._n_weights + weights.nnz
        self._n_queries, self._n_weights = self._n_queries + weights.shape[0], stop
        if stop > len(self._data):  # Expect the rest to have a little more each than these.
            share_left = len(self._sizes) / self._n_queries - 1
            self._resize(stop + int(stop * share_left * 33 / 32))
        self._data[start:stop], self._indices[start:stop] = weights.data, weights.indices

    def _resize(self, size: int) -> None:
        """Resize in place, which for a large array moves no data."""
        for array in (self._data, self._indices):
            array.resize(size, refcheck=False)


def stacked(parts: Sequence[Any]) -> Any:
    """Put one field of several blocks end to end. It is dense, sparse or None in all."""
    if parts[0] is None:
        return None
    return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)


def weight_matrix(sizes: Array, indices: Array, data: Array, n: int) -> sparse.csr_array:
    """Make a matrix (m, n) of m supports that are laid end to end. It takes over the arrays."""
    starts = np.zeros(len(sizes) + 1, _index_dtype(max(n, len(data))))
    np.cumsum(sizes, out=starts[1:])
    indices = indices.astype(starts.dtype, copy=False)
    weights = sparse.csr_array((data, indices, starts), (len(sizes), n))
    weights.sort_indices()
    return weights


def _index_dtype(largest: int) -> type[np.signedinteger]:
    return np.int32 if largest < 2**31 else np.int64  # Much of scikit-learn refuses 64 bits.
