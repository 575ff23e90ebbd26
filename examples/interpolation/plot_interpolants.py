"""
Three interpolants on noisy data
================================

All three pass through every noisy target, but the weighted neighbours do so in narrow
spikes, and so stay nearest to the true function.
"""

import matplotlib.pyplot as plt
import numpy as np

from skhull import HilbertKernelRegressor, InterpolatingNeighborsRegressor, SimplicialRegressor

rng = np.random.default_rng(0)
models = {
    "Simplicial": SimplicialRegressor(),
    "Weighted neighbours": InterpolatingNeighborsRegressor(),
    "Hilbert kernel": HilbertKernelRegressor(),
}


def truth(X):
    return np.sin(6 * X[:, 0]) * np.cos(4 * X[:, 1:]).prod(axis=1)


def predictions(X, y, queries):
    """Fit each model, and say how it does on the training rows and between them."""
    for name, model in models.items():
        predicted = model.fit(X, y).predict(queries)
        misfit = np.mean((model.predict(X) - y) ** 2)
        error = np.mean((predicted - truth(queries)) ** 2)
        print(f"{name:19} squared error on the targets {misfit:.3f}, on the truth {error:.3f}")
        yield name, predicted


# %%
# On a line
# ---------

X = rng.random((60, 1))
y = truth(X) + rng.normal(scale=0.4, size=len(X))
# The grid includes the training rows, or it would miss the tips of the spikes.
line = np.union1d(np.linspace(0, 1, 2000), X)[:, None]

_, axes = plt.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
for ax, (name, predicted) in zip(axes, predictions(X, y, line), strict=True):
    ax.plot(line, truth(line), "k--", lw=1, label="Truth")
    ax.plot(line, predicted, lw=1.2, label="Interpolant")
    ax.plot(X, y, "C3.", label="Noisy targets")
    ax.set_title(name)
ax.legend()
plt.show()

# %%
# In the plane
# ------------

X = rng.random((300, 2))
y = truth(X) + rng.normal(scale=0.4, size=len(X))
grid = np.dstack(np.meshgrid(*[np.linspace(0, 1, 150)] * 2)).reshape(-1, 2)

_, axes = plt.subplots(1, 4, figsize=(11, 3.1), layout="constrained")
style = {"cmap": "RdBu_r", "vmin": -1.6, "vmax": 1.6, "origin": "lower"}
panels = [("Truth", truth(grid)), *predictions(X, y, grid)]
for ax, (name, values) in zip(axes, panels, strict=True):
    ax.imshow(values.reshape(150, 150), **style)
    ax.set(title=name, xticks=[], yticks=[])
plt.show()
