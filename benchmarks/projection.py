"""Projection beside its peers, on every shape: ``python -m benchmarks.projection``.

skhull is timed with default settings from ``fit`` to the last query, in turns with both modes
of SPAMS. It gives distances, or on a few rows weights, as unmixing wants. SPAMS solves fewer
queries, and its time is extended to as many, with its set-up counted once. nnls is timed on the
first few, without its set-up.
"""

import argparse
from collections.abc import Iterator
from time import perf_counter

import numpy as np

from skhull import ConvexHullProjector

from . import datasets, peers
from .timing import floor, print_table, seconds

IMAGES = ["cifar10_resnet64", "mnist", "cifar10"]
SETS = [
    *("spectra:4x200", "spectra:10x200", "spectra:40x200", "mnist:200", "100x20000"),
    *("mnist:2000", "2000x8", "2000x20", "deep:3000x1000", "20000x512", "200000x10"),
    *IMAGES,
]
KINDS = {"cifar10_resnet64": "ResNet", "mnist": "MNIST", "cifar10": "CIFAR-10"}
OURS, FLOOR, NNLS = "**skhull**", "float32 `Q @ X.T`", "SciPy `nnls`"
SPAMS = {False: "SPAMS", True: "SPAMS, `computeXtX`"}
FEW_ROWS = 200
MOST_TURNS, SECONDS_OF_TURNS = 3, 8  # No further turn is begun after either.


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows and queries of ``"SET"``, its first rows ``"SET:N"``, or made-up ones.

    ``"NxD"`` is Gaussian, ``"deep:NxD"`` has its queries near the centre, and ``"spectra:NxD"``
    has a million noisy mixtures of smooth curves.
    """
    kind, _, size = name.rpartition(":")
    if not size[0].isdigit() or size.isdigit():
        split = datasets.load(kind or size, flat=True)
        return split.X_train[: int(size) if kind else None], split.X_test
    (n, d), rng = map(int, size.split("x")), np.random.default_rng(1)
    if kind == "spectra":
        return _mixed_spectra(n, d, rng)
    X = rng.normal(size=(n, d))
    if kind == "deep":
        return X, 0.1 * rng.normal(size=(200, d))
    return X, rng.normal(size=(min(10_000, 20_000_000 // d), d))


def _mixed_spectra(n: int, d: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Imitate reflectances, as sums of broad and narrow bands, seen with 30 dB of noise."""
    heights, peaks, widths = rng.uniform([-0.15, 0, 0.01], [0.25, 1, 0.2], (1, 12, n, 3)).T
    X = 0.3 + (heights * np.exp(-(((np.linspace(0, 1, d) - peaks) / widths) ** 2))).sum(axis=1)
    Q = rng.dirichlet(np.ones(n), 1_000_000) @ X
    for block in np.split(Q, 100):
        block += rng.normal(scale=10**-1.5 * np.sqrt(np.mean(X**2)), size=block.shape)
    return X, Q


def race(X: np.ndarray, Q: np.ndarray) -> dict[str, peers.Timed | None]:
    """Give the best time of skhull, and of each mode of SPAMS, in the same few turns."""
    output = "weights" if len(X) <= FEW_ROWS else "distance"
    projector, times = ConvexHullProjector(output=output), []
    theirs: dict[bool, list] = {mode: [] for mode in peers.spams_modes(X)}
    projector.fit(X).transform(Q[:256])  # Load the kernels.
    for mode, results in theirs.items():  # A stall ends its process, so each has its own.
        with peers.spams_process(X, Q) as process:
            process.apply(int)  # Wait until it has the data.
            start = perf_counter()
            while len(results) < MOST_TURNS and perf_counter() < start + SECONDS_OF_TURNS:
                times.append(seconds(lambda: projector.fit(X).transform(Q), repeats=1))
                results.append(peers.spams(process, len(Q), stores_gram=mode))
    best = {
        SPAMS[mode]: min(filter(None, results), key=lambda timed: timed[0], default=None)
        for mode, results in theirs.items()
    }
    return {OURS: (min(times) / len(Q), -projector.score_samples(Q[:2000]))} | best


def measure(name: str) -> Iterator[tuple]:
    X, Q = load(name)

    def own(count: int, **options: object) -> peers.Timed:
        start = perf_counter()
        answers = ConvexHullProjector(**options).fit(X).transform(Q[:count])[:, 0]
        return (perf_counter() - start) / count, answers

    results = race(X, Q) | {NNLS: peers.nnls(X, Q[: 1 if X.size > 1e6 else 8])}
    if name in IMAGES:
        results |= {
            "`solver='quadprog'`": own(64, solver="quadprog"),
            "`solver='gradient_projection'`": own(8, solver="gradient_projection"),
            "`solver='greedy', tol=0.05`": own(8, solver="greedy", tol=0.05),
            "`tol=0.05`": own(2000, tol=0.05),
        }
    (ours, distances), unit = results[OURS], floor(X, Q)
    kind = "Gaussian" if name[0].isdigit() else name.split(":")[0]
    name = f"{len(X):,} x {X.shape[1]:,}, {KINDS.get(kind, kind)}"
    yield name, FLOOR, 1e3 * unit, 1.0, unit / ours, None
    for label, timed in results.items():
        if timed is None:
            yield name, label, "timed out", None, None, None
            continue
        time, answers = timed
        error = np.abs(answers - distances[: len(answers)]).max() / distances.max()
        yield name, label, 1e3 * time, time / unit, time / ours, f"{error:.0e}"


def draw(rows: list[tuple], path: str) -> None:
    import matplotlib.pyplot as plt

    names = list(dict.fromkeys(row[0] for row in rows))
    rows = [row for row in rows if row[4] is not None]
    size, widths = (9, 1.3 + 0.27 * len(names)), (2, 1)
    figure, (times, ratios) = plt.subplots(
        1, 2, figsize=size, width_ratios=widths, sharey=True, layout="constrained"
    )
    styles = {FLOOR: "|k", NNLS: "DC7", SPAMS[False]: "sC9", SPAMS[True]: "^C0", OURS: "oC3"}
    for label, style in styles.items():
        points = np.array([(row[2], names.index(row[0])) for row in rows if row[1] == label])
        text = label.replace("`", "").replace("*", "")
        times.plot(*points.reshape(-1, 2).T, style, markersize=7, label=text)
    for place, name in enumerate(names):
        if leads := [row[4:] for row in rows if row[0] == name and row[1] in SPAMS.values()]:
            lead, error = min(leads)
            ratios.barh(place, lead - 1, 0.6, 1, color="C3" if lead > 1 else "C0")
            text = f" {lead:,.0f}" if lead >= 10 else f" {lead:.2g}"
            text += "*" * (float(error) > 1e-3)
            ratios.text(max(lead, 1), place, text, va="center")
    times.set(xscale="log", xlabel="milliseconds a query", ylim=(len(names) - 0.5, -0.5))
    times.set_yticks(range(len(names)), names)
    times.grid(axis="y", alpha=0.4)
    ratios.set(xscale="log", xlabel="better SPAMS mode / skhull\n* SPAMS failed on some")
    ratios.set_xlim(min(0.5, ratios.get_xlim()[0]), max(10 * ratios.get_xlim()[1], 20))
    ratios.axvline(1, color="k", linewidth=0.8)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--chart", help="a picture to write")
    options, rows = parser.parse_args(), []
    header = ["Rows", "Method", "ms a query", "Floors", "Times skhull", "Differs by"]
    measured = (row for name in options.sets for row in measure(name))
    print_table(header, (rows.append(row) or row for row in measured))
    if options.chart:
        draw(rows, options.chart)


if __name__ == "__main__":
    main()
