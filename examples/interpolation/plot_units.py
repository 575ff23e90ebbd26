"""
Columns in different units
==========================

Beside a pressure in pascals, a volume in cubic metres counts for nothing, so the Delaunay
triangles of the raw values are slivers. By default, the simplicial estimators notice this and
rescale the columns.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import r2_score

from skhull import SimplicialRegressor


def truth(X):
    pressure, volume = X.T
    return np.sin(pressure / 4000) * np.cos(volume * 700)


low, high = np.array([90_000, 0.002]), np.array([110_000, 0.01])
X = np.random.default_rng(0).uniform(low, high, (150, 2))
grid = np.dstack(np.meshgrid(*np.linspace(low, high, 200).T)).reshape(-1, 2)

panels = {"Truth": truth(grid)}
for rescale in (False, "auto"):
    predicted = SimplicialRegressor(rescale=rescale).fit(X, truth(X)).predict(grid)
    panels[f"rescale={rescale!r}: R² = {r2_score(truth(grid), predicted):.2f}"] = predicted

_, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
style = {"cmap": "RdBu_r", "vmin": -1, "vmax": 1, "origin": "lower", "aspect": "auto"}
for ax, (title, values) in zip(axes, panels.items(), strict=True):
    ax.imshow(values.reshape(200, 200), extent=(low[0], high[0], low[1], high[1]), **style)
    ax.plot(*X.T, "k.", markersize=2)
    ax.set(title=title, xlabel="Pressure (Pa)", xticks=np.linspace(low[0], high[0], 3))
axes[0].set_ylabel("Volume (m³)")
plt.show()
