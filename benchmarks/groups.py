"""Leaving groups out, against a fit on the other rows for each group. CPU seconds."""

from functools import partial
from time import process_time

import numpy as np

from skhull import ConvexHullProjector, HullDistanceClassifier

MODELS = {
    "whole hull": partial(ConvexHullProjector, n_jobs=1),
    "30 neighbours": partial(HullDistanceClassifier, n_neighbors=30, n_jobs=1),
}
SHAPES = (80_000, 3), (20_000, 10), (10_000, 64), (1000, 500)


def cases(n, d, rng):
    X, place = rng.normal(size=(n, d)), np.arange(n) / n
    for name, groups in [("two apart", place >= 0.5), ("95% and 5% apart", place >= 0.95)]:
        yield name, X + 10 * groups[:, None], groups
    walk = X.cumsum(axis=0) + rng.normal(size=(n, d))
    for count in 5, 20, 100:
        yield f"{count} blocks of a walk", walk, (place * count).astype(int)
    yield "20 at random", X, rng.integers(20, size=n)


def seconds(function, *arguments):
    start = process_time()
    function(*arguments)
    return process_time() - start


def by_hand(model, X, y, groups):
    for group in np.unique(groups):
        is_out = groups == group
        model.fit(X[~is_out], y[~is_out]).transform(X[is_out])


def main():
    rng = np.random.default_rng(0)
    for n, d in SHAPES:
        for name, X, groups in cases(n, d, rng):
            line, y = f"{n:6} x {d:<3} {name:20}", np.zeros(n, int)
            for title, model in MODELS.items():
                # The first run may have had to load or compile kernels.
                ours = min(seconds(model().fit_transform, X, y, groups) for _ in range(2))
                theirs = seconds(by_hand, model(), X, y, groups)
                line += f"  {title}: {ours:5.2f} s, {ours / theirs:4.2f} x by hand"
            print(line, flush=True)


if __name__ == "__main__":
    main()
