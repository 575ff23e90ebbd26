"""
Wrong labels, and leaks into the test set
=========================================

A training row that is nearer to another class's hull than to its own may have a wrong label. A
test row that is much nearer to the hull than training rows are to each other's may have leaked.

Read more in the :ref:`user guide <wrong_labels>`.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullDistanceDisplay,
    SupportDisplay,
)

rng, digits = np.random.default_rng(0), load_digits()
(train, test), truth = np.split(digits.images, [1400]), digits.target[:1400]
is_wrong = rng.random(len(train)) < 0.05
labels = (truth + is_wrong * rng.integers(1, 10, len(train))) % 10

# %%
# ``fit_transform`` leaves each row out. Its margin is its distance to the nearest other class,
# less that to its own.

distances = HullDistanceClassifier().fit_transform(train, labels)
is_own = labels[:, None] == np.arange(10)
margins = distances.min(axis=1, where=~is_own, initial=np.inf) - distances[is_own]
print(f"Average precision: {average_precision_score(is_wrong, -margins):.3f}")

figure, axes = plt.subplots(1, 8, figsize=(8, 1.9), layout="constrained")
figure.suptitle("The lowest margins")
for ax, row in zip(axes, np.argsort(margins), strict=False):
    ax.imshow(train[row], cmap="gray_r")
    ax.set_title(f"Labelled {labels[row]}\nnearest {distances[row].argmin()}", size="medium")
    ax.set_axis_off()

# %%
# Now twenty test images are replaced by blends of two training images, with a little noise, as
# if the data had been augmented before it was split. None is a copy.

pairs = train[rng.integers(len(train), size=(2, 20))]
test[:20] = pairs.mean(axis=0) + rng.normal(0, 0.3, (20, 8, 8))

projector = ConvexHullProjector().fit(train)
usual, found = projector.project().distances, projector.project(test).distances
suspects = np.flatnonzero(found < np.quantile(usual[usual > 0], 0.01) / 2)
print("Suspected of leaking:", suspects)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
HullDistanceDisplay(usual, name="Training, left out").plot(left)
HullDistanceDisplay(found, name="Test").plot(left)
SupportDisplay.from_estimator(projector, test[suspects[:1]], n_terms=2, ax=right)
plt.show()
