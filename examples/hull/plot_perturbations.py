"""
Perturbations and supports
==========================

A blend of a dozen or so training images comes much nearer to a test image than any one
of them does.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import train_test_split

from skhull import ConvexHullProjector, PerturbationDisplay, SupportDisplay

train, test = train_test_split(load_digits().data, test_size=0.3, random_state=0)
hull = ConvexHullProjector().fit(train)

result = hull.project(test)
nearest = pairwise_distances(test, train).min(axis=1)
print(f"Mean distance to the hull:          {result.distances.mean():.1f}")
print(f"Mean distance to the nearest image: {nearest.mean():.1f}")
print(f"Median number of support images:    {np.median(np.diff(result.weights.indptr)):.0f}")

# %%
# The perturbation is what no blend can explain. It is red where the image has more ink
# than its projection, and blue where it has less.

PerturbationDisplay.from_estimator(hull, test[:8], image_shape=(8, 8))
plt.show()

# %%
# The training images with a positive weight are the *support* of the projection.

SupportDisplay.from_estimator(hull, test[:1], image_shape=(8, 8))
plt.show()
