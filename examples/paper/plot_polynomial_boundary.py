r"""
Reshaping a polynomial boundary outside the hull
================================================

A boundary of degree 7 cannot both keep its shape inside the hull and take a chosen shape
outside, but with more Legendre terms it can be bent either way with no training mistake.

The two classes lie on either side of the paper's polynomial

.. math:: y = 10^{-5} (x + 20)(x + 17)(x + 10)(x + 5)\,x\,(x - 2)(x - 9).

The paper does not list its points, so they are drawn at random here.
"""

import matplotlib.pyplot as plt
import numpy as np
from numpy.polynomial import Legendre, Polynomial

from skhull import HullBoundaryDisplay

DOMAIN, LEFT, RIGHT = (-30, 16), -18, 4
original = 1e-5 * Polynomial.fromroots([-20, -17, -10, -5, 0, 2, 9])

rng = np.random.default_rng(0)
X = rng.uniform([LEFT, -45], [RIGHT, 25], size=(300, 2))
X = X[np.abs(X[:, 1] - original(X[:, 0])) > 3]
above = X[:, 1] > original(X[:, 0])

# %%
# Outside the hull the polynomial swings widely. Suppose that we know better: the true
# boundary levels off. Fit Legendre series that keep the shape across the hull, and come
# as close as they can to a level beyond it, first rising and then falling.

x = np.linspace(*DOMAIN, 1000)
beyond = x - x.clip(LEFT, RIGHT)
inside, far = beyond == 0, np.abs(beyond) > 3
importance = 100 * inside + far


def reshape(degree, level):
    """Give the reshaped boundary, and its RMS miss of ±level far from the hull."""
    wish = np.where(inside, original(x), level * np.sign(beyond))
    boundary = Legendre.fit(x, wish, degree, w=importance)
    return boundary, np.sqrt(np.mean((boundary(x) - wish)[far] ** 2))


fig, axes = plt.subplots(1, 3, figsize=(11, 3.9), sharey=True, layout="constrained")
for ax, degree in zip(axes, [7, 18, 40], strict=True):
    ax.scatter(*X.T, c=np.where(above, "tab:red", "tab:blue"), s=5, alpha=0.6)
    HullBoundaryDisplay(X).plot(ax)
    ax.plot(x, original(x), "k:", label="Original")
    for level, colour, name in [(40, "C2", "Rising"), (-40, "C1", "Falling")]:
        boundary, miss = reshape(degree, level)
        mistakes = np.sum((X[:, 1] > boundary(X[:, 0])) != above)
        print(
            f"Degree {degree:2}, {name.lower():7}: training mistakes {mistakes}, "
            f"misses the level by {miss:.1f}"
        )
        ax.plot(x, boundary(x), color=colour, label=name)
    ax.set(title=f"Degree {degree}", xlim=DOMAIN, ylim=(-100, 100))
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()

# %%
# Both curves of degree 40 separate the training set, so the data cannot choose between
# them. More parameters make a good extension possible; the fitting has to pick it.
