"""
Searching over feature spaces
=============================

The mean distance to the hull picks the smallest space, where the classes cannot be
told apart; the projector's own ``score`` picks one nearly as good as labels would.

Read more in the :ref:`user guide <feature_spaces>`.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from skhull import ConvexHullProjector, HullDistanceClassifier, Pipeline, WaveletTransformer

X, y = load_digits(return_X_y=True)
sizes = [2, 4, 8, 16, 32, 48]
spaces = {
    **{f"{k} principal components": PCA(k) for k in sizes},
    **{
        f"{k} wavelet coefficients": WaveletTransformer(image_shape=(8, 8), n_coefficients=k)
        for k in sizes
    },
}


def search(last_step, scoring=None):
    """Give the cross-validated score of each space."""
    pipe = Pipeline([("features", "passthrough"), last_step])
    splits = ShuffleSplit(2, test_size=200, random_state=0)
    grid = GridSearchCV(pipe, {"features": list(spaces.values())}, scoring=scoring, cv=splits)
    return grid.fit(X, y).cv_results_["mean_test_score"]


accuracy = search(HullDistanceClassifier())
criteria = {
    "Minus the mean distance": search(
        ConvexHullProjector(), lambda pipe, X, y: pipe.score_samples(X).mean()
    ),
    "The projector's score": search(ConvexHullProjector()),
    "Class-hull accuracy": accuracy,
}
for name, scores in criteria.items():
    best = scores.argmax()
    print(f"{name:23} picks {list(spaces)[best]:23}: accuracy {accuracy[best]:.1%}")

# %%
# ``score`` asks how much nearer to training rows real queries are than mixtures of them, which
# have the same mean and covariance. It needs no labels, but if you have them, use them.

_, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
for ax, (name, scores) in zip(axes, criteria.items(), strict=True):
    ax.plot(sizes, scores.reshape(2, -1).T, "o-", label=["PCA", "Wavelets"])
    ax.plot(np.tile(sizes, 2)[scores.argmax()], scores.max(), "k*", ms=14, label="Picked")
    ax.set(title=name, xlabel="Features", xscale="log", xticks=sizes, xticklabels=sizes)
    ax.minorticks_off()
ax.legend()
plt.show()
