"""
The share inside, against dimension
===================================

The share of new samples inside the hull collapses as dimension grows, and ten
times as many rows buy only three or four dimensions more.
"""

import matplotlib.pyplot as plt
import numpy as np

from skhull import HullMembership

rng = np.random.default_rng(0)
dimensions = np.arange(1, 21)

_, ax = plt.subplots(layout="constrained")
for n in [100, 1000, 10_000]:
    train, test = rng.normal(size=(n, 20)), rng.normal(size=(400, 20))
    shares = [
        HullMembership().fit(train[:, :d]).contains(test[:, :d]).mean() for d in dimensions
    ]
    print(f"{n:6,} rows: under half are inside from {dimensions[np.less(shares, 0.5)][0]}-D on")
    ax.plot(dimensions, shares, "o-", label=f"{n:,} Gaussian rows")
ax.set(xlabel="Dimension", ylabel="Share of new samples inside", xticks=dimensions[1::2])
ax.legend()
plt.show()

# %%
# To keep up, the training set would have to grow exponentially with the dimension. That
# is why even 64 features leave every test image outside.
