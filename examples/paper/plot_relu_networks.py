"""
ReLU networks inside and outside the hull
=========================================

Networks that fit the same training set mostly agree inside its hull, and
disagree much more often outside, where the training regime decides.

Each network has one hidden layer. The classes lie on either side of the polynomial of
:ref:`sphx_glr_gallery_paper_plot_polynomial_boundary.py`.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from numpy.polynomial import Polynomial
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

from skhull import HullBoundaryDisplay, HullMembership

# The narrow networks cannot reach zero loss.
warnings.simplefilter("ignore", ConvergenceWarning)

boundary = 1e-5 * Polynomial.fromroots([-20, -17, -10, -5, 0, 2, 9])
points = np.random.default_rng(0).uniform([-18, -45], [4, 25], size=(300, 2))
heights = points[:, 1] - boundary(points[:, 0])
clear = np.abs(heights) > 3
X, y = scale(points[clear]), heights[clear] > 0

grid = np.dstack(np.meshgrid(*[np.linspace(-6, 6, 200)] * 2)).reshape(-1, 2)
inside = HullMembership().fit(X).contains(grid)
colours = ListedColormap(["tab:blue", "tab:red"])


def compare(networks):
    """Train and draw six networks, and say where those that fit the data disagree."""
    _, axes = plt.subplots(2, 3, figsize=(9, 6.6), layout="constrained")
    perfect = []
    for ax, (name, network) in zip(axes.flat, networks.items(), strict=True):
        mistakes = np.sum(network.fit(X, y).predict(X) != y)
        if mistakes == 0:
            perfect.append(network.predict(grid))
        HullBoundaryDisplay.from_estimator(network, X, margin=1.25, ax=ax, cmap=colours)
        ax.scatter(*X.T, c=y, cmap=colours, s=3)
        ax.set(title=f"{name}\ntraining mistakes: {mistakes}", xticks=[], yticks=[])
    disputed = np.any(perfect, axis=0) != np.all(perfect, axis=0)
    print(
        f"{len(perfect)} networks fit the training set. They disagree on "
        f"{disputed[inside].mean():.0%} of the hull and {disputed[~inside].mean():.0%} "
        "of the rest."
    )
    plt.show()


def network(width, **regime):
    defaults = {"solver": "lbfgs", "alpha": 1e-6, "max_iter": 500, "random_state": 0}
    return MLPClassifier((width,), **(defaults | regime))


# %%
# From 2 to 200 neurons
# ---------------------
# The narrowest network cannot follow the boundary. More neurons fit it, and then go on
# changing the picture outside the hull.

compare({f"{width} neurons": network(width) for width in [2, 5, 10, 30, 100, 200]})

# %%
# One architecture, six training regimes
# --------------------------------------
# These all have 30 neurons.

steps = {"batch_size": len(X), "max_iter": 2000, "n_iter_no_change": 2000}
compare(
    {
        "L-BFGS": network(30),
        "L-BFGS, another start": network(30, random_state=1),
        "L-BFGS, weight decay": network(30, alpha=0.03),
        "Adam, small steps": network(30, solver="adam", learning_rate_init=0.01, **steps),
        "Adam, large steps": network(30, solver="adam", learning_rate_init=0.1, **steps),
        "Gradient descent": network(30, solver="sgd", learning_rate_init=0.5, **steps),
    }
)
