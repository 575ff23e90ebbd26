"""
The hull in wavelet space
=========================

A whole wavelet transform changes no distance, and even with only 16 of the 64
coefficients every test digit is still outside the hull.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skhull import (
    ConvexHullProjector,
    HullDistanceDisplay,
    PerturbationDisplay,
    Pipeline,
    WaveletTransformer,
)

train, test = train_test_split(load_digits().images, test_size=0.3, random_state=0)
in_pixels = ConvexHullProjector().fit(train).transform(test)


def hull_of(**options):
    return Pipeline([WaveletTransformer(**options), ConvexHullProjector()]).fit(train)


for wavelet in ["haar", "db2"]:
    change = np.abs(hull_of(wavelet=wavelet).transform(test) - in_pixels).max()
    print(f"All {wavelet} coefficients: no distance changes by more than {change:.0e}")

# %%
# Dropping coefficients can only shorten a distance.

_, ax = plt.subplots(layout="constrained")
for count in [64, 32, 16]:
    pipe, name = hull_of(n_coefficients=count), f"{count} coefficients"
    HullDistanceDisplay.from_estimator(pipe, test, name=name, ax=ax)
plt.show()

# %%
# The Displays undo the wavelet step, so they show what 16 coefficients keep of an image.

PerturbationDisplay.from_estimator(pipe, test[:8])
plt.show()
