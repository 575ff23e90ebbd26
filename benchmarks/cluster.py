"""Two one-thread Dask workers against two local threads, on MNIST.

Bytes are those that cross the loopback interface, so other local traffic counts too.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster

from skhull import ConvexHullProjector
from skhull._engine.shards.pricer import ShardPricer

from .datasets import load
from .timing import print_table, seconds

Work = Callable[[], np.ndarray]
HEADER = ["Route", "ms a query", "Against threads", "Passes a query", "kB moved a query"]


def loopback_bytes() -> int:
    interfaces = psutil.net_io_counters(pernic=True)
    return sum(each.bytes_sent for name, each in interfaces.items() if name.startswith("lo"))


def in_chunks(X: np.ndarray, count: int) -> da.Array:
    return da.from_array(X, chunks=(-(-len(X) // count), -1))


def race(name: str, work: Work, local: Work, m: int) -> list[object]:
    work()  # Lets the model arrive, and the workers load their kernels.
    before = loopback_bytes()
    with mock.patch.object(
        ShardPricer, "price", autospec=True, side_effect=ShardPricer.price
    ) as price:
        answers = work()
    moved = loopback_bytes() - before
    np.testing.assert_allclose(answers, local(), rtol=1e-10)
    passes = sum(len(call.args[2].headers) for call in price.call_args_list) / m
    times = [[seconds(each, repeats=1) for each in (work, local)] for _ in range(3)]
    time, baseline = np.min(times, axis=0).tolist()
    return [name, 1e3 * time / m, time / baseline, passes or None, moved / m / 1e3]


def compare(X: np.ndarray, Q: np.ndarray) -> Iterator[list[object]]:
    local = partial(ConvexHullProjector(n_jobs=2).fit(X).transform, Q)
    lazy = ConvexHullProjector(n_jobs=1).fit(X).transform(in_chunks(Q, 2))
    yield race("Dask queries", lazy.compute, local, len(Q))
    for count in (2, 8, 32):
        sharded = ConvexHullProjector().fit(in_chunks(X, count))
        yield race(f"{count} shards", partial(sharded.transform, Q), local, len(Q))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=1000)
    n_queries, mnist = parser.parse_args().queries, load("mnist", flat=True)
    options = {"host": "127.0.0.1", "dashboard_address": None}
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"})
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        print_table(HEADER, compare(mnist.X_train, mnist.X_test[:n_queries]))
    print("Target: a Dask training set within 2 times of the threads.")


if __name__ == "__main__":
    main()
