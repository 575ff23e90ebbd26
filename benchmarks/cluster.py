"""Two one-thread Dask workers against two local threads, on MNIST.

Bytes are those that cross the loopback interface, so other local traffic counts too.
"""

import argparse
from collections.abc import Iterator
from unittest import mock

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster

from skhull import ConvexHullProjector
from skhull.hull._dask import ShardedRows

from .datasets import load
from .timing import print_table, seconds

HEADER = ["Route", "ms a query", "Against threads", "Rounds a query", "kB moved a query"]


def loopback_bytes() -> int:
    interfaces = psutil.net_io_counters(pernic=True)
    return sum(each.bytes_sent for name, each in interfaces.items() if name.startswith("lo"))


def halves(X: np.ndarray) -> da.Array:
    return da.from_array(X, chunks=(-(-len(X) // 2), -1))


def compare(X: np.ndarray, Q: np.ndarray) -> Iterator[list[object]]:
    m, local = len(Q), ConvexHullProjector(n_jobs=2).fit(X)
    expected = local.transform(Q)
    baseline = seconds(lambda: local.transform(Q))
    yield ["Two local threads", 1e3 * baseline / m, 1.0, None, None]

    local.set_params(n_jobs=1)
    lazy = local.transform(halves(Q))
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
        sharded = ConvexHullProjector(n_jobs=1).fit(halves(X))
    for route, work in [
        ("Dask queries, once the model is sent", lazy.compute),
        ("Dask training set", lambda: sharded.transform(Q)),
    ]:
        work()  # Lets the model arrive, and the workers load their kernels.
        before = loopback_bytes()
        with mock.patch.object(
            ShardedRows, "ask", autospec=True, side_effect=ShardedRows.ask
        ) as ask:
            np.testing.assert_allclose(work(), expected, rtol=1e-10)
        moved = loopback_bytes() - before
        rounds = sum(len(call.args[1].queries) for call in ask.call_args_list) / m
        time = seconds(work)
        yield [route, 1e3 * time / m, time / baseline, rounds or None, moved / m / 1e3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=1000)
    n_queries, mnist = parser.parse_args().queries, load("mnist", flat=True)
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        print_table(HEADER, compare(mnist.X_train, mnist.X_test[:n_queries]))
    print("Target: a Dask training set within 2 times of the threads.")


if __name__ == "__main__":
    main()
