"""
The nearest class hull
======================

Giving each digit the class whose hull is nearest is at least as accurate as asking its
nearest neighbours, with nothing to train or tune.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from skhull import HullDistanceClassifier, PerturbationDisplay, SupportDisplay

X, y = load_digits(return_X_y=True)
for model in [HullDistanceClassifier(), KNeighborsClassifier(1), KNeighborsClassifier(5)]:
    print(f"{cross_val_score(model, X, y).mean():.1%}  {model}")

# %%
# Projected on a class's hull, an image becomes the most similar blend of that class. The
# right class needs the least change, hardly more than the hull of all classes does.

model = HullDistanceClassifier().fit(X[:1500], y[:1500])
query = X[1504:1505]
print("True:", y[1504], " predicted:", model.predict(query)[0])
PerturbationDisplay.from_estimator(model, query, image_shape=(8, 8))
plt.show()

# %%
# Why did a digit get the wrong class? These are the training images that won, and those that
# came second.

mistake = 1500 + (model.predict(X[1500:]) != y[1500:]).argmax()
SupportDisplay.from_estimator(model, X[[mistake]], y[[mistake]], image_shape=(8, 8), n_terms=5)
plt.show()
