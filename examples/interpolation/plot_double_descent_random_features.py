"""
Double descent with random features
===================================

Test error peaks where there are as many random features as training rows, and
then falls below the best of the smaller models.

The model is a two-layer network whose first layer is random. The second is fitted by
least squares, which gives the solution of least norm once many solutions fit.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

N_TRAIN = 300
X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X / 16, y, train_size=N_TRAIN, stratify=y, random_state=0
)
widths = np.array([10, 20, 40, 80, 130, 200, 260, 300, 350, 450, 700, 1200, 3000])

train_errors, test_errors, norms = [], [], []
for width in widths:
    model = make_pipeline(
        RBFSampler(gamma=0.1, n_components=width, random_state=0), LinearRegression()
    ).fit(X_train, np.eye(10)[y_train])
    train_errors.append(100 * np.mean(model.predict(X_train).argmax(axis=1) != y_train))
    test_errors.append(100 * np.mean(model.predict(X_test).argmax(axis=1) != y_test))
    norms.append(np.linalg.norm(model[-1].coef_))

print(f"Best with fewer features than rows: {min(test_errors[:7]):.1f}% test error")
print(f"Worst: {max(test_errors):.1f}%, with {widths[np.argmax(test_errors)]} features")
print(f"With {widths[-1]} features: {test_errors[-1]:.1f}%")

# %%
# The norm of the weights explains the shape: more features allow a smoother function
# through the same points.

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
left.semilogx(widths, test_errors, "o-", label="Test")
left.semilogx(widths, train_errors, "o-", label="Training")
left.set_ylabel("Digits misclassified (%)")
right.loglog(widths, norms, "o-", color="C2")
right.set_ylabel("Norm of the weights")
for ax in (left, right):
    ax.axvline(N_TRAIN, color="grey", linestyle=":", label="Features = rows")
    ax.set_xlabel("Random features")
left.legend()
plt.show()
