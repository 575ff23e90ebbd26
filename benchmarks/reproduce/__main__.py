"""Repeat the experiments on images of R. Yousefzadeh's "Deep Learning Generalization and
the Convex Hull of Training Sets", and compare the results with the paper.
"""

import argparse
from pathlib import Path

from benchmarks import datasets

from . import experiments
from .report import Report


def main() -> None:
    options = parse_options()
    mnist, cifar = (load(name, options.rows, options.queries) for name in ("mnist", "cifar10"))
    report = Report(options.output, full_size=not (options.rows or options.queries))

    experiments.pixels(report, "MNIST", mnist)
    experiments.class_hulls(report, mnist)
    distances = experiments.pixels(report, "CIFAR-10", cifar)
    experiments.pairs(report, cifar, distances)
    experiments.structureless(report, cifar, distances)
    experiments.network(report, cifar, options.weights)

    for path in filter(None, [options.output / "table.rst", options.table]):
        path.write_text(report.table(), encoding="utf-8")
    print(f"\nThe figures and table.rst are in {options.output}.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.reproduce", description=__doc__)
    add = parser.add_argument
    add("--weights", type=Path, help="the ResNet-20's .npz file; without it, no network is run")
    add("--output", type=Path, default="reproduction", help="folder (default: %(default)s)")
    add("--table", type=Path, help="a file that gets a copy of the table")
    add("--rows", type=int, help="use only so many training images, at least 100")
    add("--queries", type=int, help="use only so many test images, at least 10")
    options = parser.parse_args()
    if options.weights and not options.weights.is_file():
        parser.error(f"--weights: there is no file {options.weights}")
    if options.table and not options.table.parent.is_dir():
        parser.error(f"--table: there is no folder {options.table.parent}")
    for name, least in [("rows", 100), ("queries", 10)]:
        if (count := getattr(options, name)) is not None and count < least:
            parser.error(f"--{name} must be at least {least}")
    return options


def load(name: str, n_rows: int | None, n_queries: int | None) -> datasets.Split:
    counts = n_rows, n_rows, n_queries, n_queries
    return datasets.Split(
        *(part[:n] for part, n in zip(datasets.load(name), counts, strict=True))
    )


if __name__ == "__main__":
    main()
