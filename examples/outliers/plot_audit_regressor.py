"""
Auditing a regressor under shift
================================

A model of house prices meets a market with larger houses. Without seeing a price,
:class:`~skhull.HullOutlierDetector` flags the houses on which the model errs several
times as much, and blames their area. Before the shift, distance says little about error.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.preprocessing import OneHotEncoder, StandardScaler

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
# With pandas output, the names of rows and columns reach the detector.

columns = make_column_transformer(
    (StandardScaler(), ["area", "garden", "age"]),
    (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), ["district"]),
    verbose_feature_names_out=False,
).set_output(transform="pandas")
model = Pipeline([columns, GradientBoostingRegressor(random_state=0)]).fit(X, y)
audit = Pipeline([columns, HullOutlierDetector()]).fit(X)

for name, (houses, prices) in markets.items():
    flagged, errors = audit.predict(houses) == -1, abs(model.predict(houses) - prices)
    print(
        f"{name}: {flagged.mean():.0%} flagged, with a mean error of "
        f"{errors[flagged].mean():.0f} against {errors[~flagged].mean():.0f} for the rest"
    )

# %%
# The report says why, and which training houses are the nearest evidence.

report = audit.report(markets["Larger houses"][0]).query("p_value <= 0.05")
print(report["blame"].str[0].value_counts().to_string(), end="\n\n")
print(report.loc[report["distance"].idxmax()].drop("weights").to_string())

# %%
# Where true prices are known, check that distance does predict error.

fig = plt.figure(figsize=(9, 4), layout="constrained")
axes = fig.subplots(1, 2, sharex=True, sharey=True)
for ax, (name, (houses, prices)) in zip(axes, markets.items(), strict=True):
    HullErrorDisplay.from_estimator(model, houses, prices, hull=audit, ax=ax)
    ax.set_title(name)
    ax.label_outer()
plt.show()
