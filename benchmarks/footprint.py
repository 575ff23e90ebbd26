"""Memory, start-up and Ctrl-C, each in a new process: ``python -m benchmarks.footprint``."""

import os
import subprocess
import sys
import tempfile

from .timing import print_table

START = """
from time import perf_counter
import sklearn.base
from sklearn.datasets import load_digits
X, start = load_digits().data, perf_counter()
from skhull import ConvexHullProjector
ConvexHullProjector().fit(X[:1500]).project(X[1500:])
print(perf_counter() - start)
"""
CIFAR = """
import os, resource, signal, threading, time
from benchmarks.datasets import load
from skhull import ConvexHullProjector
X, _, Q, _ = load("cifar10")
projector = ConvexHullProjector().fit(X)
"""
MEMORY = """
projector.transform(Q)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)  # Linux counts KiB.
"""
INTERRUPT = """
delays = []
signal.signal(signal.SIGINT, signal.default_int_handler)
for wait in (0.1, 0.3, 1, 2, 3, 5):
    threading.Timer(wait, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    try:
        projector.transform(Q)
    except KeyboardInterrupt:
        delays.append(time.perf_counter() - start - wait)
print(max(delays))
"""


def run(code: str, **environment: str) -> float:
    command = [sys.executable, "-c", code]
    return float(subprocess.check_output(command, env=os.environ | environment))


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        first, second = (run(START, NUMBA_CACHE_DIR=cache) for _ in range(2))
    rows = [
        ("Import, fit and project the digits, compiling (s)", first),
        ("The same from the cache (s)", second),
        ("Peak memory, all of CIFAR-10 (GB)", run(CIFAR + MEMORY)),
        ("Longest wait after Ctrl-C, CIFAR-10 (s)", run(CIFAR + INTERRUPT)),
    ]
    print_table(["Measure", "Value"], rows)


if __name__ == "__main__":
    main()
