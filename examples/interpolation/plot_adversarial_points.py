"""
Adversarial points become dense
===============================

As a classifier interpolates more and more noisy labels, the area that it gets wrong
shrinks, yet every point comes closer to a mistake.

The true class is the side of a diagonal, and 10% of the training labels are flipped. A
point is adversarial if the classifier and the true rule disagree on it. Every flipped
training row is one, with a small island around it.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree

from skhull import InterpolatingNeighborsClassifier

rng = np.random.default_rng(0)
ticks = np.linspace(0, 1, 250)
grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)


def true_class(X):
    return X[:, 1] > X[:, 0]


fig, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
for ax, n in zip(axes, [100, 1000, 10_000], strict=True):
    X = rng.random((n, 2))
    y = true_class(X) ^ (rng.random(n) < 0.1)
    model = InterpolatingNeighborsClassifier(n_neighbors=round(n**0.35), power=0.9).fit(X, y)

    wrong = model.predict(grid) != true_class(grid)
    # Most islands are too small for the grid to find, so try the training rows too.
    wrong_rows = X[model.predict(X) != true_class(X)]
    gaps, _ = KDTree(np.vstack([grid[wrong], wrong_rows])).query(grid)
    summary = f"{wrong.mean():.1%} wrong, a mistake within {gaps.max():.2f}"
    print(f"n = {n:6,}: {summary} of every point")

    image = ax.imshow(
        gaps.reshape(len(ticks), -1), origin="lower", extent=(0, 1, 0, 1), vmin=0, vmax=0.3
    )
    ax.plot(*grid[wrong].T, "s", color="white", markersize=1, markeredgewidth=0)
    ax.plot(*wrong_rows.T, ".", color="C1", markersize=40 / n**0.35, markeredgewidth=0)
    ax.set(title=f"n = {n:,}: {wrong.mean():.1%} wrong", xticks=[], yticks=[])
fig.colorbar(image, ax=axes, label="Distance to a mistake", shrink=0.7, extend="max")
fig.supxlabel("White: misclassified area. Orange: flipped training rows.", size="medium")
plt.show()
