"""
Quick start
===========

A query is either a blend of training rows, or has one nearest point on their hull, and
that point is a blend of only a few.
"""

import matplotlib.pyplot as plt
import numpy as np

from skhull import ConvexHullProjector, HullBoundaryDisplay, HullMembership

X = np.random.default_rng(0).normal(size=(40, 2)) * [1.5, 1]
queries = np.array([[0.3, -0.9], [3.6, 2.2], [-5.2, -0.6], [-2.6, 2.6], [1.5, -2.8]])

print("Inside:   ", HullMembership().fit(X).contains(queries))

result = ConvexHullProjector().fit(X).project(queries)
print("Distances:", result.distances.round(3))

# %%
# The weights are a sparse matrix, with a column for each training row.

for query, weights in zip(queries, result.weights.toarray(), strict=True):
    print(query, "->", " + ".join(f"{weights[i]:.2f} X[{i}]" for i in weights.nonzero()[0]))

# %%
# Each residual is normal to a plane that has all training rows behind it, which proves
# that no point is nearer. The same calls work in thousands of dimensions.

ax = HullBoundaryDisplay(X).plot().ax_
ax.scatter(*X.T, color="0.7", s=15, label="Training rows")
ax.scatter(*X[result.weights.indices].T, color="C0", label="Rows with a weight", zorder=3)
ax.scatter(*queries.T, color="C3", marker="*", s=120, label="Queries", zorder=3)
ax.plot(*np.array([queries, result.points]).transpose(2, 0, 1), "C3--")
ax.set_aspect("equal")
ax.figure.legend(loc="outside lower center", ncols=4, frameon=False)
plt.show()
