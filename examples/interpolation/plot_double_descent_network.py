"""
Double descent in a trained network
===================================

With both layers trained, test error peaks at about the width that first fits the
training set, and then falls: the widest networks do better than any narrow one.

The networks learn one-hot targets for 100 handwritten digits by squared loss, with no
penalty and no early stopping. A tenth of the training labels are redrawn at random.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor

# The narrow networks cannot reach zero loss, so all get the same number of steps.
warnings.simplefilter("ignore", ConvergenceWarning)

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    (X - X.mean(axis=0)) / 16, y, train_size=100, stratify=y, random_state=0
)
y_train[:10] = np.random.default_rng(0).integers(10, size=10)
targets_train, targets_test = np.eye(10)[y_train], np.eye(10)[y_test]
widths = np.array([1, 2, 4, 6, 9, 13, 18, 26, 40, 80, 200])


def losses(width):
    network = MLPRegressor(
        hidden_layer_sizes=(width,),
        solver="lbfgs",
        alpha=0,
        tol=1e-6,
        max_iter=1000,
        random_state=0,
    ).fit(X_train, targets_train)
    return [
        np.mean(np.sum((network.predict(rows) - targets) ** 2, axis=1))
        for rows, targets in [(X_train, targets_train), (X_test, targets_test)]
    ]


train_losses, test_losses = np.transpose([losses(width) for width in widths])
peak = test_losses.argmax()
print(f"Least test loss before the peak: {test_losses[:peak].min():.2f}")
print(f"Peak: {test_losses[peak]:.2f}, with {widths[peak]} neurons")
print(f"With {widths[-1]} neurons: {test_losses[-1]:.2f}")

# %%
# Each neuron brings 75 weights, and there are 1,000 numbers to fit.

fig, ax = plt.subplots(layout="constrained")
ax.semilogx(widths, test_losses, "o-", label="Test")
ax.semilogx(widths, train_losses, "o-", label="Training")
ax.axvline(targets_train.size / 75, color="grey", linestyle=":", label="Weights = targets")
ax.set(xlabel="Hidden neurons", ylabel="Squared loss")
ax.legend()
plt.show()
