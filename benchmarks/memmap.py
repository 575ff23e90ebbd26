"""A training set in a read-only memory map, against a part of it in memory. Needs Linux.

The map is tried again with enough ``working_memory`` to keep its rows' bytes.
It is written to a temporary folder (set ``TMPDIR`` to choose the disk). Having just
been written, it is in the page cache if it fits; if not, the disk's speed is measured too.
"""

import argparse
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from time import perf_counter

import numpy as np
from sklearn import config_context

from skhull import ConvexHullProjector

from .timing import print_table, seconds

N_FEATURES, N_FACTORS, N_QUERIES = 384, 48, 1024
IN_MEMORY_BYTES = 10**9
HEADER = ["Held in", "Rows", "GB", "Fit, s", "ms a query", "ns a row", "Peak anonymous GB"]


def embeddings(n: int, seed: int) -> np.ndarray:
    """Draw rows near a subspace, as real embeddings are."""
    basis = np.random.default_rng(0).standard_normal((N_FACTORS, N_FEATURES), np.float32)
    rng = np.random.default_rng([1, seed])
    noise = rng.random((n, N_FEATURES), np.float32)
    return rng.standard_normal((n, N_FACTORS), np.float32) @ basis + noise


def write_map(path: Path, n: int) -> np.ndarray:
    with path.open("wb") as file:
        for start in range(0, n, 2**14):
            embeddings(min(2**14, n - start), 1 + start).tofile(file)
    return np.memmap(path, np.float32, "r", shape=(n, N_FEATURES))


def peak_anonymous_bytes(stop: Event) -> int:
    """Watch the memory that no file backs, which the system cannot simply drop."""
    peak = 0
    while not stop.wait(0.01):
        status = Path("/proc/self/status").read_text()
        peak = max(peak, 1024 * int(re.findall(r"RssAnon:\s*(\d+)", status)[0]))
    return peak


def measure(name: str, X: np.ndarray, Q: np.ndarray) -> list:
    stop = Event()
    with ThreadPoolExecutor(1) as watcher:
        peak = watcher.submit(peak_anonymous_bytes, stop)
        try:
            start = perf_counter()
            model = ConvexHullProjector().fit(X)
            fit = perf_counter() - start
            model.transform(Q[:8])  # Loads the kernels and builds the sketch.
            time = seconds(lambda: model.transform(Q), repeats=2)
        finally:
            stop.set()
    each = 1e3 * time / len(Q), 1e9 * time / len(Q) / len(X)
    return [name, f"{len(X):,}", X.nbytes / 1e9, fit, *each, peak.result() / 1e9]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=8.0)
    n = int(parser.parse_args().gigabytes * 1e9 / (4 * N_FEATURES))
    Q = embeddings(N_QUERIES, 0)
    with TemporaryDirectory() as folder:
        X = write_map(Path(folder) / "rows.bin", n)
        mapped = measure("A memory map", X, Q)
        with config_context(working_memory=0.8 * X.nbytes / 2**20):
            with_bytes = measure("The map, and its bytes", X, Q)
        held = measure("Memory", np.array(X[: IN_MEMORY_BYTES // X[0].nbytes]), Q)
    print_table(HEADER, [mapped, with_bytes, held])


if __name__ == "__main__":
    main()
