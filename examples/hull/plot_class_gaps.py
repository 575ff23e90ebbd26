"""
Class gaps, layer by layer
==========================

In pixels, no plane parts the eights or the nines from the other digits. In the layers of
a trained network one does, and the narrowest gaps widen with depth.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from skhull import hull_gap

X, y = load_digits(return_X_y=True)
network = MLPClassifier((48, 48, 48), learning_rate_init=0.01, random_state=0).fit(X / 16, y)

layers = [X / 16]
for weights, biases in zip(network.coefs_[:-1], network.intercepts_, strict=False):
    layers.append(np.maximum(layers[-1] @ weights + biases, 0))

# %%
# Each layer has its own scale, so a gap is given as a share of the layer's root-mean-square
# radius. A gap of 0 comes with a point that both hulls share.

gaps = np.array([[hull_gap(Z[y == k], Z[y != k]).distance for k in range(10)] for Z in layers])
shares = gaps / np.c_[[np.sqrt(Z.var(axis=0).sum()) for Z in layers]]
print("Not separable in pixels:", np.flatnonzero(gaps[0] == 0))

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.plot(["Pixels", "Layer 1", "Layer 2", "Layer 3"], shares, marker="o", label=range(10))
ax.set(ylabel="Gap to the other digits / radius", ylim=(0, None))
figure.legend(title="Digit", loc="outside right center", frameon=False)
plt.show()
