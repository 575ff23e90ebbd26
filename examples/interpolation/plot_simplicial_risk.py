r"""
Simplicial interpolation gains from dimension
=============================================

Both rules fit every noisy label, but as dimension grows the risk of simplicial
interpolation falls towards the Bayes risk, while that of the nearest neighbour does not.

Each label is 1 with probability :math:`p = 0.2`, wherever the row lies, so that only the
noise matters. The best rule always says 0, and errs with probability :math:`p`. The nearest
neighbour errs with probability :math:`2p(1 - p)`. A simplex lets :math:`d + 1` labels vote.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from skhull import SimplicialClassifier

NOISE = 0.2
rng = np.random.default_rng(0)
dimensions = [1, 2, 4, 8, 16, 32]
models = {"Nearest neighbour": KNeighborsClassifier(1), "Simplicial": SimplicialClassifier()}

risks = {name: [] for name in models}
for d in dimensions:
    X = rng.random((2000, d))
    y = rng.permutation(len(X)) < NOISE * len(X)
    queries = rng.random((1000, d))
    for name, model in models.items():
        says_one = model.fit(X, y).predict(queries).mean()
        risks[name].append(says_one * (1 - NOISE) + (1 - says_one) * NOISE)

print(f"{'Dimension':18}", *(f"{d:5}" for d in dimensions))
_, ax = plt.subplots(layout="constrained")
for name, risk in risks.items():
    print(f"{name:18}", *(f"{value:.3f}" for value in risk))
    ax.plot(dimensions, risk, "o-", label=name)
ax.axhline(2 * NOISE * (1 - NOISE), color="C0", ls=":", label="$2p(1 - p)$")
ax.axhline(NOISE, color="k", ls="--", label="Bayes risk, $p$")
ax.set(xscale="log", xticks=dimensions, xticklabels=dimensions)
ax.set(xlabel="Dimension d", ylabel="Probability of error")
ax.minorticks_off()
ax.legend()
plt.show()

# %%
# The theorem takes so many rows that every query is inside the hull. With 2,000 rows, most
# queries from 8 dimensions on are outside. They are projected on a face, whose corners vote.
