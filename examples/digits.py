"""Project scikit-learn's handwritten digits on the hull of a training set.

Prints how far outside the test images lie, and saves digits_hull.png in the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skhull import (
    ConvexHullProjector,
    HullDistanceDisplay,
    PerturbationDisplay,
    SupportDisplay,
    pairwise_summary,
)

train, test = train_test_split(load_digits().images, test_size=0.3, random_state=0)
hull = ConvexHullProjector().fit(train)
result = hull.project(test)

distances = result.distances
print(
    f"{np.count_nonzero(distances)} of {len(test)} test images lie outside the convex hull "
    f"of the {len(train):,} training images.\n"
    f"Distance: least {distances.min():.1f}, mean {distances.mean():.1f}, greatest "
    f"{distances.max():.1f}; the hull's diameter is {pairwise_summary(train).diameter:.1f}.\n"
    f"Each distance is within {np.max(distances - result.lower_bounds):.0e} of its lower bound."
)

plt.rcParams.update(
    {"axes.spines.top": False, "axes.spines.right": False, "axes.titleweight": "bold"}
)
figure = plt.figure(figsize=(13, 6), layout="constrained")
left, right = figure.subfigures(1, 2, width_ratios=[6, 5])
top, bottom = left.subplots(2, height_ratios=[5, 2], gridspec_kw={"hspace": 0.08})
changes = right.subplots()

HullDistanceDisplay(distances, name="Test digits").plot(top, bins=36, color="#2166ac")
top.set_title("Is it inside the training hull, and how far out?")
SupportDisplay.from_estimator(hull, test[:1], n_terms=4, ax=bottom)
bottom.set_title("Towards which training images?")
PerturbationDisplay.from_estimator(hull, test[:4], ax=changes)
changes.set_title("What is new in it?")

figure.savefig("digits_hull.png", dpi=130, bbox_inches="tight", pad_inches=0.15)
print("Saved digits_hull.png")
