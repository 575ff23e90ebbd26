"""
A synthetic control, and its envelope
=====================================

What would a treated region have sold without the treatment? A mixture of untreated regions
that matches its past gives an estimate. The envelope shows what other mixtures, which match
just as well, would have said. The panel is simulated, with a true effect of −12.
"""

import matplotlib.pyplot as plt
import numpy as np

from skhull import ConvexHullProjector, SimplicialRegressor

rng = np.random.default_rng(0)
years = np.arange(1980, 2011)
is_before = years < 2000
trends = rng.normal(size=(5, len(years))).cumsum(axis=1)
sales = 100 + rng.normal(size=(41, 1)) * 8 + rng.normal(size=(41, 5)) @ trends
sales[0] = sales[1:6].mean(axis=0) - 12 * ~is_before
sales += rng.normal(size=sales.shape) / 2
treated, donors = sales[:1], sales[1:]

# %%
# Matched on two years, the region is inside the donors' hull, and the choice of weights
# decides the effect. Matched on all twenty, one mixture is nearest, and the envelope closes.

_, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
matches = {"two years": np.isin(years, [1985, 1995]), "twenty years": is_before}
for ax, (name, is_matched) in zip(axes, matches.items(), strict=True):
    model = SimplicialRegressor(rescale=False).fit(donors[:, is_matched], donors)
    lower, upper = model.envelope(treated[:, is_matched])
    ax.fill_between(years, lower[0], upper[0], alpha=0.2, label="Envelope")
    ax.plot(years, model.predict(treated[:, is_matched])[0], label="Synthetic control")
    ax.plot(years, treated[0], color="k", label="Treated region")
    ax.axvline(1999.5, color="0.6", linestyle=":")
    ax.set(title=f"Matched on {name}", xlabel="Year")
axes[0].set_ylabel("Sales")
axes[0].legend(frameon=False)
plt.show()

# %%
# ``locality`` trades some of the fit for donors that are each like the treated region.

for locality in (0, 0.01, 0.1, 0.5):
    projector = ConvexHullProjector(locality=locality).fit(donors[:, is_before])
    result = projector.project(treated[:, is_before])
    effect = (treated - result.weights @ donors)[:, ~is_before].mean()
    print(
        f"locality {locality:<4}: {result.weights.nnz:2} donors, "
        f"misfit {np.linalg.norm(result.residuals):4.1f}, effect {effect:.1f}"
    )
