"""Training rows that stay on the workers of a Dask cluster."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from sklearn.utils import check_array

from ..._engine import Hull, Problem, Resources, Solution, solve
from ..._engine.hull import sample_step
from ..._typing import Array, Data
from .arrays import current_client, sample_blocks
from .rounds import Rounds
from .shard import Reply, Request, Shard

IN_MEMORY = "or fit on X.compute() if the rows fit in this machine's memory."


class ShardedRows:
    """A handle to rows (n, d) on a cluster, one shard for each chunk of ``X``.

    Indexing it with row numbers fetches those rows. Every shard is the result of a task, so
    Dask makes it again if its worker dies.

    Attributes
    ----------
    outline : Hull
        That of a sample of the rows, but with the box and the metric of all of them.
    """

    def __init__(self, X: Data, dtype: np.dtype, *, standardise: bool) -> None:
        from dask import delayed

        self.client = client = current_client()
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
        *firsts, n = np.cumsum([0, *filter(None, sizes)]).tolist()
        self.shape, self.dtype = (n, int(np.prod(X.shape[1:]))), dtype

        surveys = client.map(_survey, chunks, firsts, step=sample_step(*self.shape))
        lows, highs, samples = zip(*client.gather(surveys), strict=True)
        box = np.array([np.min(lows, axis=0), np.max(highs, axis=0)], np.float64)
        self.outline = Hull(np.concatenate(samples), standardise=standardise, box=box)
        self.columns = {"standardise": standardise, "box": box, "typical": self.outline.typical}
        self.shards = client.map(partial(Shard, columns=self.columns), chunks, firsts)
        self.map(type)  # Waits for them, and raises their errors.

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Array | int) -> Array:
        numbers, places = np.unique(index, return_inverse=True)
        if numbers.dtype.kind not in "iu" or np.any((numbers < 0) | (numbers >= len(self))):
            raise IndexError(f"Rows on a cluster are fetched by numbers below {len(self)}.")
        rows = np.concatenate(self.map(partial(Shard.take, numbers=numbers)))
        return rows[places.reshape(np.shape(index))]

    def __repr__(self) -> str:
        return f"<{self.dtype} rows of shape {self.shape} in {len(self.shards)} Dask shards>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "An estimator that was fitted on a Dask array cannot be pickled or copied, as its "
            f"rows are on the cluster. Store a clone and fit that again, {IN_MEMORY}"
        )

    def map(self, function: Callable[[Shard], Any]) -> list[Any]:
        """Call a function on every shard, where it is, and gather the results."""
        if self.client.status != "running":
            raise RuntimeError(
                "The Dask client that held the training rows is closed. Fit again on a "
                f"running cluster, {IN_MEMORY}"
            )
        return self.client.gather(self.client.map(function, self.shards, pure=False))

    def map_rows(self, function: Callable[[Array], Any]) -> list[Any]:
        """As `map`, for a function of the rows alone."""
        return self.map(lambda shard: function(shard.hull.X))

    def solve(
        self, outline: Hull, Q: Array, problem: Problem, resources: Resources
    ) -> Solution:
        """As the engine's `solve`, for a problem with no groups, neighbours or locality."""
        import dask

        if not len(Q):
            solution = solve(outline, Q, problem, resources)
            solution.weights.resize(0, len(self))
            return solution
        # Requests go as part of their tasks. Scattered ones would be lost with a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            rounds = Rounds(self.ask, outline, self.columns, problem, resources)
            return rounds.solve(Q, len(self))

    def ask(self, request: Request) -> Sequence[Reply]:
        """Make one round."""
        return self.map(partial(Shard.visit, request=request))


def _as_rows(block: Data, dtype: np.dtype) -> Array:
    rows = check_array(
        block, dtype=dtype, order="C", allow_nd=True, ensure_min_samples=0, input_name="X"
    )
    return rows.reshape(len(rows), np.prod(rows.shape[1:]))


def _survey(rows: Array, first: int, step: int) -> tuple[Array, Array, Array]:
    """Give a chunk's box, and its part of every ``step``-th row of the whole."""
    return rows.min(axis=0), rows.max(axis=0), rows[-first % step :: step]
