"""
How far outside are test images?
================================

Every test digit lies outside the hull of the training digits, at about a seventh of the
hull's diameter, and so does every training digit when it is left out.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skhull import (
    ConvexHullProjector,
    FarthestSamplesDisplay,
    HullDistanceDisplay,
    pairwise_summary,
)

digits = load_digits()
train, test, _, labels = train_test_split(
    digits.images, digits.target, test_size=0.3, random_state=0
)
hull = ConvexHullProjector().fit(train)

ax = HullDistanceDisplay(hull.project().distances, name="Training, left out").plot().ax_
display = HullDistanceDisplay.from_estimator(hull, test, name="Test", ax=ax)
plt.show()

# %%
# A distance needs a yardstick, such as the size of the training set.

shares = display.distances / pairwise_summary(train).diameter
print(f"Least {shares.min():.0%}, mean {shares.mean():.0%}, greatest {shares.max():.0%}")

# %%
# These are the farthest digits, with their rows in the test set and their labels.

FarthestSamplesDisplay.from_estimator(hull, test, labels, n_samples=8)
plt.show()
