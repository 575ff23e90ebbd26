"""A GPU beside the CPU on CIFAR-10: ``python -m benchmarks.device [device [queries]]``."""

import sys

import numpy as np

from skhull import ConvexHullProjector

from . import datasets
from .timing import print_table, seconds


def main(device: str = "cuda", n_queries: str = "10000") -> None:
    X, _, Q, _ = datasets.load("cifar10")
    Q, rows, answers = Q[: int(n_queries)], [], []
    for name in (device, None):
        projector = ConvexHullProjector(device=name).fit(X)
        projector.transform(Q[:64])  # Send the rows, and load the kernels.
        time = seconds(lambda p=projector: answers.append(p.transform(Q)))
        rows.append(
            (str(name), len(Q), time, f"{np.abs(answers[-1] / answers[0] - 1).max():.0e}")
        )
    print_table(["device", "Queries", "Seconds", "Differs by"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
