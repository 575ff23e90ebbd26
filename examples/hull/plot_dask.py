"""
A training set that stays on a cluster
======================================

A projector fitted on a Dask array finds the same distances as one that holds all the rows,
and its answers draw on every shard: no shard alone comes as near.

The cluster here is made of threads, so that it starts at once. The code is the same for a
cluster of machines.
"""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
from distributed import Client
from sklearn.datasets import load_digits

from skhull import ConvexHullProjector

digits = load_digits().data
train, queries = digits[:1600], digits[1600:]

with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None):
    hull = ConvexHullProjector().fit(da.from_array(train, chunks=(400, 64)))
    print(hull.rows_)
    result = hull.project(queries)

local = ConvexHullProjector().fit(train).project(queries)
alone = [ConvexHullProjector().fit(shard).transform(queries) for shard in np.split(train, 4)]
best_shard = np.hstack(alone).min(axis=1)
print(
    f"Largest difference from one process: {abs(result.distances - local.distances).max():.0e}"
)
print(
    f"Weight on each shard: {result.weights.mean(axis=0).reshape(4, -1).sum(axis=1).round(2)}"
)
print(f"The best single shard is {np.mean(best_shard / result.distances - 1):.0%} farther.")

# %%
# Taking the least of the shards' own distances would be wrong, since the nearest point mixes
# rows from several. So the shards exchange their support rows until all agree.

fig, ax = plt.subplots(layout="constrained")
ax.scatter(local.distances, best_shard, s=12, color="C1", label="Best single shard")
ax.scatter(local.distances, result.distances, s=12, color="C0", label="Four shards together")
ax.set(xlabel="Distance to the hull, in one process", ylabel="Distance from the shards")
ax.legend()
plt.show()
