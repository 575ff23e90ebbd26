"""A GPU beside the CPU: ``python -m benchmarks.device [--device NAME] [SET ...]``."""

import argparse
from functools import partial

import numpy as np

from skhull import ConvexHullProjector

from .projection import load
from .timing import print_table, seconds


def race(name: str, device: str) -> list[object]:
    X, Q = load(name)
    works = [
        partial(ConvexHullProjector(device=on).fit(X).transform, Q) for on in (device, None)
    ]
    there, here = (work() for work in works)  # Sends the rows, and loads the kernels.
    times = [[seconds(work, repeats=1) for work in works] for _ in range(2)]
    on_device, on_cpu = (1e3 * np.min(times, axis=0) / len(Q)).tolist()
    difference = np.abs(there - here).max() / here.max()
    return [name, on_device, on_cpu, on_device / on_cpu, f"{difference:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["mnist", "500000x256"])
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    header = ["Rows", "ms a query", "On the CPU", "Ratio", "Differs by"]
    print_table(header, (race(name, options.device) for name in options.sets))


if __name__ == "__main__":
    main()
