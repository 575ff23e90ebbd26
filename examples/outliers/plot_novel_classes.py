"""
Novel classes in a network's features
=====================================

A network that has seen only the digits 0 to 6 must call a 7, 8 or 9 something else. The
distance to the nearest class's hull, in its hidden layer, tells these digits from the
known ones better than its own confidence does, and comes with a threshold.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.metrics import RocCurveDisplay, roc_auc_score
from sklearn.model_selection import train_test_split
from torch import nn

from skhull import HullDistanceDisplay, HullOutlierDetector, Pipeline, TorchEmbedder

X, y = load_digits(return_X_y=True)
X, Q, y, truth = train_test_split(np.float32(X / 16), y, test_size=0.4, random_state=0)
X, y, is_novel = X[y < 7], y[y < 7], truth >= 7
X, held_out, y, _ = train_test_split(X, y, test_size=0.25, random_state=0)

torch.manual_seed(0)
network = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 7))
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
for _ in range(100):
    optimiser.zero_grad()
    nn.functional.cross_entropy(network(torch.tensor(X)), torch.tensor(y)).backward()
    optimiser.step()

# %%
# The network fits its training rows better than new ones, so the threshold is taken from
# rows that it has not seen.

detector = Pipeline([TorchEmbedder(network, layer="1"), HullOutlierDetector(per_class=True)])
evidence = -detector.fit(X, y).calibrate(held_out).score_samples(Q)
flagged = detector.predict(Q) == -1
print(f"Flagged: {flagged[~is_novel].mean():.1%} of known digits, ", end="")
print(f"{flagged[is_novel].mean():.1%} of novel ones")

confidence = network(torch.tensor(Q)).softmax(dim=1).amax(dim=1).numpy(force=True)
scores = {"Hull": evidence, "Softmax confidence": -confidence}
for name, score in scores.items():
    print(f"{name}: AUROC {roc_auc_score(is_novel, score):.3f}")

# %%
# The threshold needs no novel digit.

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for name, digits in {"Known, 0 to 6": Q[~is_novel], "Novel, 7 to 9": Q[is_novel]}.items():
    HullDistanceDisplay.from_estimator(detector, digits, name=name, ax=left)
for (name, score), colour in zip(scores.items(), ["C2", "C7"], strict=True):
    RocCurveDisplay.from_predictions(
        is_novel, score, name=name, ax=right, curve_kwargs={"color": colour}
    )
right.set(xlabel="Known digits flagged", ylabel="Novel digits flagged")
plt.show()
