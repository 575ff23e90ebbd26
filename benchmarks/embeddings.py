"""How the geometry of an embedding changes what its hull tells: the figures of the guide.

Each cell is an AUROC. For new classes, each pair of classes in turn is left out of the
training rows, and must be told from the others among the queries. For errors, the queries
that a logistic regression gets wrong must be told from those that it gets right.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import Normalizer

from skhull import ConvexHullProjector, HullOutlierDetector, Pipeline

from . import datasets
from .timing import print_table

N_ROWS, N_QUERIES = 10_000, 2000
SETS = {"ResNet": "cifar10_resnet64", "MiniLM": "wordnet_minilm"}
WHITEN = PCA(n_components=0.99, whiten=True)
METHODS = {
    "Projector": Pipeline([ConvexHullProjector()]),
    "Normalizer, projector": Pipeline([Normalizer(), ConvexHullProjector()]),
    "Whitening, projector": Pipeline([WHITEN, ConvexHullProjector()]),
    "Detector": Pipeline([HullOutlierDetector()]),
}


def new_classes(method: Pipeline, data: datasets.Split) -> float:
    areas = []
    for pair in np.unique(data.y_train).reshape(-1, 2):
        hull = clone(method).fit(data.X_train[~np.isin(data.y_train, pair)])
        areas.append(
            roc_auc_score(np.isin(data.y_test, pair), -hull.score_samples(data.X_test))
        )
    return float(np.mean(areas))


def errors(method: Pipeline, data: datasets.Split) -> float:
    model = LogisticRegression(max_iter=1000).fit(data.X_train, data.y_train)
    is_wrong = model.predict(data.X_test) != data.y_test
    return roc_auc_score(is_wrong, -clone(method).fit(data.X_train).score_samples(data.X_test))


def load(name: str) -> datasets.Split:
    X, y, Q, truth = datasets.load(name)
    return datasets.Split(X[:N_ROWS], y[:N_ROWS], Q[:N_QUERIES], truth[:N_QUERIES])


def rows() -> Iterator[list[str]]:
    sets = list(map(load, SETS.values()))
    for name, method in METHODS.items():
        areas = [task(method, data) for data in sets for task in (new_classes, errors)]
        yield [name, *(f"{area:.3f}" for area in areas)]


def zero_vector() -> Iterator[list[object]]:
    """Tell where a row of zeros falls among real queries."""
    data = load(SETS["MiniLM"])
    zero = np.zeros_like(data.X_test[:1])
    hull, detector = ConvexHullProjector(), HullOutlierDetector()
    real = hull.fit(data.X_train).transform(data.X_test)
    p_value = detector.fit(data.X_train).p_values(zero)[0]
    yield [float(hull.transform(zero)[0, 0]), float(np.median(real)), p_value]


if __name__ == "__main__":
    tasks = [f"{name}, {task}" for name in SETS for task in ("new classes", "errors")]
    print_table(["Steps", *tasks], rows())
    header = ["Distance of the zero vector", "Of the median query", "The detector's p-value"]
    print_table(header, zero_vector())
