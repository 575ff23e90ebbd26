"""What ``rescale`` does to the scores of the simplicial estimators.

Run as ``python -m benchmarks.rescaling``. Scores are R² or accuracy, over three folds.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold, cross_val_score

from skhull import SimplicialClassifier, SimplicialRegressor

from .datasets import load
from .timing import print_table

MODES = (False, "auto", True)


def piston(n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Draw the seven inputs of the piston function in SI units, and give its cycle times."""
    low, high = [30, 0.005, 0.002, 1e3, 9e4, 290, 340], [60, 0.02, 0.01, 5e3, 11e4, 296, 360]
    X = np.random.default_rng(seed).uniform(low, high, (n, 7))
    mass, area, initial_volume, spring, pressure, ambient, filling = X.T
    force = pressure * area + 19.62 * mass - spring * initial_volume / area
    gas = pressure * initial_volume * ambient / filling
    volume = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas) - force)
    return X, 2 * np.pi * np.sqrt(mass / (spring + area**2 * gas / volume**2))


def problems() -> Iterator[tuple[str, type, np.ndarray, np.ndarray]]:
    yield "Piston, 1,000 x 7", SimplicialRegressor, *piston(1000)
    yield "Wine", SimplicialClassifier, *load_wine(return_X_y=True)
    yield "Digits", SimplicialClassifier, *load_digits(return_X_y=True)
    mnist = load("mnist", flat=True)
    X, y = mnist.X_train[:6000], mnist.y_train[:6000]
    yield "MNIST, 6,000 images", SimplicialClassifier, X, y
    components = PCA(200, random_state=0).fit_transform(X)
    yield "Their first 200 principal components", SimplicialClassifier, components, y


def rows() -> Iterator[list[object]]:
    folds = KFold(3, shuffle=True, random_state=0)
    for name, Estimator, X, y in problems():
        scores = [cross_val_score(Estimator(rescale=mode), X, y, cv=folds) for mode in MODES]
        yield [name, *(f"{each.mean():.3f}" for each in scores)]


if __name__ == "__main__":
    print_table(["Data", *map(str, MODES)], rows())
