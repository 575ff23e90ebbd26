r"""
Interpolating noise, and converging anyway
==========================================

:class:`~skhull.InterpolatingNeighborsRegressor` reproduces every noisy target, yet its
error falls at least as fast as the optimal rate, while that of one nearest neighbour,
which also interpolates, stays at the variance of the noise.

For a Lipschitz function of :math:`d` variables, the theorem takes
:math:`k \propto n^{2/(2+d)}` neighbours and bounds the squared error by a multiple of
:math:`n^{-2/(2+d)}`. Here :math:`d = 2`.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from skhull import InterpolatingNeighborsRegressor

NOISE = 0.5
rng = np.random.default_rng(0)
queries = rng.random((2000, 2))
sizes = 2 ** np.arange(7, 17)


def truth(X):
    return np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1])


errors = {}
for n in sizes:
    X = rng.random((n, 2))
    y = truth(X) + rng.normal(scale=NOISE, size=n)
    k = round(np.sqrt(n))
    models = {
        "1 neighbour": KNeighborsRegressor(1),
        "k neighbours, interpolating": InterpolatingNeighborsRegressor(n_neighbors=k),
        "k neighbours, plain mean": KNeighborsRegressor(k),
    }
    for name, model in models.items():
        predicted = model.fit(X, y).predict(queries)
        errors.setdefault(name, []).append(np.mean((predicted - truth(queries)) ** 2))

for name, model in models.items():
    slope = np.polyfit(np.log(sizes), np.log(errors[name]), 1)[0]
    misfit = np.mean((model.predict(X[:1000]) - y[:1000]) ** 2)
    print(f"{name:28} training error {misfit:.2f}, error ~ n^{slope:+.2f}")

# %%
# The singular weights matter only very near a training row, so interpolating costs
# little beside the plain mean of the same neighbours.

fig, ax = plt.subplots(layout="constrained")
for name, error in errors.items():
    ax.loglog(sizes, error, "o-", label=name)
ax.loglog(sizes, 0.8 / np.sqrt(sizes), "k--", label="Optimal rate, $n^{-1/2}$")
ax.set(xlabel="Training rows n", ylabel="Squared error against the true function")
ax.legend()
plt.show()
