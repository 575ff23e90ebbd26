"""This checkout against another, timed alternately: ``python -m benchmarks.against FOLDER``.

Each runs in a process of its own, on the same inputs, and the best of its runs counts.
`prepare` makes the grey images, the layers and the sentences.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np

import skhull

from . import datasets
from .timing import print_table

Work = Callable[[], object]


def real(name: str, m: int = 4000) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    split = datasets.load(name, flat=True)
    return split.X_train, split.y_train, split.X_test[:m]


def gaussian(n: int, d: int, m: int, spread: float = 1) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(1)
    return rng.normal(size=(n, d)), rng.integers(2, size=n), spread * rng.normal(size=(m, d))


def one_hot(n: int, m: int) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(1)
    rows = np.hstack([np.eye(10)[rng.integers(10, size=n + m)] for _ in range(8)])
    return rows[:n], np.zeros(n), rows[n:]


def many_classes() -> tuple[np.ndarray, ...]:
    X, _, Q = gaussian(20_000, 64, 1000)
    centres, y = gaussian(1000, 64, 0)[0], np.arange(20_000) % 1000
    return X + centres[y], y, Q + centres


def with_fit(estimator: str, method: str, X, y, Q) -> Work:
    return lambda: getattr(getattr(skhull, estimator)().fit(X, y), method)(Q)


def one_by_one(X, y, Q) -> Work:
    projector = skhull.ConvexHullProjector().fit(X)
    return lambda: [projector.transform(q[None]) for q in Q]


def many_fits(X, y, Q) -> Work:
    return lambda: [skhull.ConvexHullProjector().fit(X).project(q[None]) for q in Q]


DISTANCES, WEIGHTS = ("ConvexHullProjector", "transform"), ("ConvexHullProjector", "project")
CONTAINS, CLASSES = ("HullMembership", "contains"), ("HullDistanceClassifier", "predict")
WORKS: dict[str, Callable[[], Work]] = {
    "mnist": lambda: with_fit(*DISTANCES, *real("mnist")),
    "mnist weights": lambda: with_fit(*WEIGHTS, *real("mnist")),
    "mnist contains": lambda: with_fit(*CONTAINS, *real("mnist")),
    "mnist classes": lambda: with_fit(*CLASSES, *real("mnist")),
    "mnist one by one": lambda: one_by_one(*real("mnist", 50)),
    "cifar10": lambda: with_fit(*DISTANCES, *real("cifar10", 2000)),
    "cifar10 contains": lambda: with_fit(*CONTAINS, *real("cifar10", 2000)),
    "resnet64": lambda: with_fit(*DISTANCES, *real("cifar10_resnet64")),
    "layer3": lambda: with_fit(*DISTANCES, *real("cifar10_layer3")),
    "minilm": lambda: with_fit(*DISTANCES, *real("sentences_minilm")),
    "cifar10 one by one": lambda: one_by_one(*real("cifar10", 50)),
    "resnet64 one by one": lambda: one_by_one(*real("cifar10_resnet64", 200)),
    "layer3 one by one": lambda: one_by_one(*real("cifar10_layer3", 20)),
    "minilm one by one": lambda: one_by_one(*real("sentences_minilm", 200)),
    # No constant was tuned on the next four.
    "grey": lambda: with_fit(*DISTANCES, *real("cifar10_grey")),
    "grey one by one": lambda: one_by_one(*real("cifar10_grey", 50)),
    "layer2": lambda: with_fit(*DISTANCES, *real("cifar10_layer2")),
    "e5": lambda: with_fit(*DISTANCES, *real("sentences_e5")),
    "2000x8": lambda: with_fit(*DISTANCES, *gaussian(2000, 8, 20_000)),
    "20000x512": lambda: with_fit(*DISTANCES, *gaussian(20_000, 512, 1000)),
    "200000x10": lambda: with_fit(*DISTANCES, *gaussian(200_000, 10, 10_000)),
    "3000x1000": lambda: with_fit(*DISTANCES, *gaussian(3000, 1000, 30, 0.1)),
    "100x20000": lambda: with_fit(*DISTANCES, *gaussian(100, 20_000, 100)),
    "40x15 with fit": lambda: many_fits(*gaussian(40, 15, 500)),
    "100000x2 contains": lambda: with_fit(*CONTAINS, *gaussian(100_000, 2, 100_000)),
    "50000x64 contains": lambda: with_fit(*CONTAINS, *gaussian(50_000, 64, 4000)),
    "100000x2 weights": lambda: with_fit(*WEIGHTS, *gaussian(100_000, 2, 100_000)),
    "10000x4 weights": lambda: with_fit(*WEIGHTS, *gaussian(10_000, 4, 20_000)),
    "8000x8 weights": lambda: with_fit(*WEIGHTS, *gaussian(8000, 8, 10_000, 0.5)),
    "8000x20 weights": lambda: with_fit(*WEIGHTS, *gaussian(8000, 20, 4000)),
    "8000x32 weights": lambda: with_fit(*WEIGHTS, *gaussian(8000, 32, 1000, 0.3)),
    "10000x100 weights": lambda: with_fit(*WEIGHTS, *gaussian(10_000, 100, 100, 0.1)),
    "one-hot": lambda: with_fit(*DISTANCES, *one_hot(10_000, 4000)),
    "one-hot weights": lambda: with_fit(*WEIGHTS, *one_hot(10_000, 4000)),
    "1000 classes": lambda: with_fit(*CLASSES, *many_classes()),
}


def serve() -> None:
    """Time the work that each line of the input names."""
    last_name, work = None, None
    for line in sys.stdin:
        if (name := line.strip()) != last_name:
            last_name, work = name, WORKS[name]()
        start = perf_counter()
        work()
        print(perf_counter() - start, flush=True)


def start_server(checkout: Path) -> subprocess.Popen:
    # Take skhull from that checkout, and then these benchmarks from this one.
    here = str(Path(__file__).parents[1])
    code = f"import skhull, sys; sys.path.insert(0, {here!r}); import {__spec__.name} as a"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", f"{code}; a.serve()"]
    return subprocess.Popen(command, cwd=checkout, env=os.environ, **pipes)


def race(servers: list[subprocess.Popen], name: str, repeats: int) -> list[object]:
    times = np.empty((repeats, len(servers)))
    for repeat, k in np.ndindex(times.shape):
        print(name, file=servers[k].stdin, flush=True)
        times[repeat, k] = float(servers[k].stdout.readline())
    theirs, ours = times.min(axis=0).tolist()
    return [name, theirs, ours, ours / theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("words", nargs="*", help="time only works whose names hold one")
    parser.add_argument("--repeats", type=int, default=4)
    options = parser.parse_args()
    names = [name for name in WORKS if any(word in name for word in options.words or [""])]
    with (
        start_server(options.folder) as theirs,
        start_server(Path(__file__).parents[1]) as ours,
    ):
        rows = (race([theirs, ours], name, options.repeats) for name in names)
        print_table(["Work", "Seconds there", "Seconds here", "Ratio"], rows)


if __name__ == "__main__":
    main()
