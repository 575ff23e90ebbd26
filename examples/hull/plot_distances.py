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

train, test = train_test_split(load_digits().images, test_size=0.3, random_state=0)
hull = ConvexHullProjector().fit(train)

bins = {"bins": 40, "range": (0, 30)}
left_out = HullDistanceDisplay(hull.project().distances, name="Training, left out")
left_out.plot(color="0.7", **bins)
display = HullDistanceDisplay.from_estimator(hull, test, name="Test", ax=left_out.ax_, **bins)
plt.show()

# %%
# A distance needs a yardstick, such as the size of the training set.

shares = display.distances / pairwise_summary(train).diameter
print(f"Least {shares.min():.0%}, mean {shares.mean():.0%}, greatest {shares.max():.0%}")

# %%
# These are the farthest digits, each under its distance.

FarthestSamplesDisplay.from_estimator(hull, test, n_samples=8)
plt.show()
