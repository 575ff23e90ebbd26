"""
Auditing a regressor under shift
================================

A model of house prices meets a market with larger houses. Without seeing a price,
:class:`~skhull.HullOutlierDetector` warns of the shift, flags the houses on which the model
errs several times as much, and blames their area. Before the shift, the score says little about
error.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.preprocessing import OneHotEncoder

from skhull import HullErrorDisplay, HullOutlierDetector, Pipeline

rng = np.random.default_rng(0)


def market(n, largest, name):
    """Make up houses and their prices, in thousands."""
    area = rng.uniform(50, largest, n)
    houses = pd.DataFrame(
        {
            "area": area,
            "garden": rng.uniform(0, 400, n),
            "age": rng.uniform(0, 80, n),
            "district": rng.choice(["centre", "harbour", "hills"], n),
        },
        index=[f"{name}-{number}" for number in range(n)],
    )
    rate = houses["district"].map({"centre": 3.0, "harbour": 2.5, "hills": 2.0})
    prices = rate * area + 0.1 * houses["garden"] - houses["age"] + rng.normal(0, 15, n)
    return houses, prices


X, y = market(1500, 160, "train")
markets = {"Same market": market(400, 160, "same"), "Larger houses": market(400, 230, "new")}

# %%
# The model needs its text encoded. The detector takes the table as it is.

columns = make_column_transformer((OneHotEncoder(), ["district"]), remainder="passthrough")
model = Pipeline([columns, GradientBoostingRegressor(random_state=0)]).fit(X, y)
detector = HullOutlierDetector().fit(X)

for name, (houses, prices) in markets.items():
    audit = detector.audit(houses, prices, model=model)
    print(f"{name}: {audit}", end="\n\n")

# %%
# Each flagged house has a reason.

print(*audit.flagged_rows["reason"][:3], sep="\n")

# %%
# A notebook shows the audit as a page, and ``audit.to_html("audit.html")`` writes it.

detector.audit(houses, prices, model=model)

# %%
# Where true prices are known, check that the score does predict error.

fig = plt.figure(figsize=(9, 4), layout="constrained")
axes = fig.subplots(1, 2, sharex=True, sharey=True)
for ax, (name, (houses, prices)) in zip(axes, markets.items(), strict=True):
    HullErrorDisplay.from_estimator(model, houses, prices, hull=detector, ax=ax)
    ax.set_title(name)
    ax.label_outer()
plt.show()
