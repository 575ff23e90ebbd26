"""A table whose rows stay on a cluster. This process keeps two numbers for each."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from ..data.table import BaseTable
from ..runtime.vectors import Array
from . import worker

IN_MEMORY = "or fit on X.compute() if the rows fit in this machine's memory."


class ShardedTable(BaseTable):
    """The rows of some ``chunks``: futures of arrays, none empty, that `Table` would take.

    Indexing it with row numbers fetches those rows. Every shard is the result of a task, so
    Dask makes it again if its worker dies.
    """

    def __init__(self, client: Any, chunks: Sequence[Any], dtype: np.dtype) -> None:
        self.client, self.chunks, self.dtype = client, chunks, dtype
        surveys = client.gather(client.map(worker.survey, chunks))
        hashes, boxes, representatives = zip(*surveys, strict=True)
        self.firsts = np.cumsum([0, *map(len, hashes)])
        self.hashes, self.shape = (
            np.concatenate(hashes),
            (int(self.firsts[-1]), len(boxes[0][0])),
        )
        self.box = np.array([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])

        # Each chunk has found its own copies. Those between chunks are left.
        within = np.concatenate(representatives) + np.repeat(
            self.firsts[:-1], np.diff(self.firsts)
        )
        rows, positions = np.unique(within, return_inverse=True)
        self.representatives = self._first_copies(rows)[positions]

        self.shards = [
            client.submit(worker.Shard, chunk, first, positions, self.box, self.columns)
            for chunk, first, positions in self._by_chunk(self.distinct)
        ]
        client.gather(client.map(len, self.shards))  # Waits for them, and raises their errors.

    def __getitem__(self, indices: Any) -> Array:
        if isinstance(indices, slice):
            indices = np.arange(*indices.indices(len(self)))
        numbers, places = np.unique(indices, return_inverse=True)
        if numbers.dtype.kind not in "iu" or np.any((numbers < 0) | (numbers >= len(self))):
            raise IndexError(f"Rows on a cluster are fetched by numbers below {len(self)}.")
        futures = [
            self._submit(worker.take, chunk, positions)
            for chunk, _, positions in self._by_chunk(numbers)
        ]
        nothing = np.empty((0, self.shape[1]), self.dtype)
        rows = np.concatenate([nothing, *self.client.gather(futures)])
        return rows[places.reshape(np.shape(indices))]

    def __repr__(self) -> str:
        return f"<{self.dtype} rows of shape {self.shape} in {len(self.chunks)} Dask shards>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "An estimator that was fitted on a Dask array cannot be pickled or copied, as its "
            f"rows are on the cluster. Store a clone and fit that again, {IN_MEMORY}"
        )

    def map_chunks(self, function: Callable[[Array], Any]) -> list[Any]:
        """Call a function on the rows of every chunk, where they are."""
        return self.client.gather([self._submit(function, chunk) for chunk in self.chunks])

    def map_workers(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call ``function(shards, *arguments)`` once for the shards of each worker thread.

        So the traffic grows with the threads, not with the shards.
        """
        self._check_client()
        holders, n_threads = self.client.who_has(self.shards), self.client.nthreads()
        held = defaultdict(list)
        for shard in self.shards:
            held[min(holders.get(shard.key) or [""])].append(shard)  # A lost one has none.
        futures = [
            self._submit(function, shards[k::step], *arguments)
            for address, shards in held.items()
            for step in [min(n_threads.get(address, 1), len(shards))]
            for k in range(step)
        ]
        return self.client.gather(futures)

    def _by_chunk(self, numbers: Array) -> Iterator[tuple[Any, int, Array]]:
        """Give each chunk that holds any of some sorted rows, its start, and their places."""
        parts = np.split(numbers, np.searchsorted(numbers, self.firsts[1:-1]))
        for chunk, first, part in zip(
            self.chunks, self.firsts[:-1].tolist(), parts, strict=True
        ):
            if len(part):
                yield chunk, first, part - first

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        import dask

        self._check_client()
        # Arguments go as part of their task. Scattered ones would be lost with a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.client.submit(function, *arguments, pure=False)

    def _check_client(self) -> None:
        if self.client.status != "running":
            raise RuntimeError(
                "The Dask client that held the training rows is closed. Fit again on a "
                f"running cluster, {IN_MEMORY}"
            )
