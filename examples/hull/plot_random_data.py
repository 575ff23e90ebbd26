"""
Real, shuffled and random data
==============================

Real test digits, shuffled ones and uniform noise all lie outside their training hulls, but
the real ones are two to three times nearer.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skhull import ConvexHullProjector, HullDistanceDisplay

rng = np.random.default_rng(0)
X = load_digits().data
data_sets = {
    "Real": X,
    # Each image gets its own order: one order for all would change no distance.
    "Shuffled": rng.permuted(X, axis=1),
    "Uniform": rng.uniform(0, 16, X.shape),
}

layout = [["histogram", name] for name in data_sets]
_, axes = plt.subplot_mosaic(
    layout, width_ratios=[5, 1], figsize=(8, 4.5), layout="constrained"
)
for name, rows in data_sets.items():
    train, test = train_test_split(rows, test_size=0.3, random_state=0)
    hull = ConvexHullProjector().fit(train)
    display = HullDistanceDisplay.from_estimator(hull, test, name=name, ax=axes["histogram"])
    print(f"{name:8} mean distance {display.distances.mean():.1f}")
    axes[name].imshow(rows[0].reshape(8, 8), cmap="gray_r")
    axes[name].set(title=name, xticks=[], yticks=[])
plt.show()

# %%
# Being outside thus says little in high dimension; the distance says more. Here shuffled
# pixels lie farther out than uniform ones, since most of them are nearly white or black.
