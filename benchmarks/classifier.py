"""``HullDistanceClassifier`` on embeddings and images: the figures of its guide.

Run as ``python -m benchmarks.classifier [calibration] [options] [labels]``; by default all.
"""

import sys
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skhull import HullDistanceClassifier
from skhull.hull import _probabilities

from .datasets import Split, load
from .outliers import FILES
from .timing import print_table


def data_sets(n_rows: int = 10_000) -> Iterator[tuple[str, Split]]:
    for name, file in FILES.items():
        X, y, Q, z = load(file, flat=True)
        yield name, Split(np.float32(X[:n_rows]), y[:n_rows], np.float32(Q[:5000]), z[:5000])
    X, y = load_digits(return_X_y=True)
    yield "Digits", Split(X[:1000], y[:1000], X[1000:], y[1000:])


def calibration_error(model, X: np.ndarray, y: np.ndarray) -> float:
    """Give the mean gap between confidence and accuracy, in 15 bins of equal width."""
    found = model.predict_proba(X)
    confidence, is_right = found.max(axis=1), model.classes_[found.argmax(axis=1)] == y
    bins = np.minimum(15 * confidence, 14).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(y))


def logistic_regression(X: np.ndarray, y: np.ndarray):
    """Give it the penalty with the least log loss in three folds, on rows of mean spread 1."""
    scale = FunctionTransformer(partial(np.multiply, 1 / X.std(axis=0).mean()))
    model = make_pipeline(
        StandardScaler(with_std=False), scale, LogisticRegression(max_iter=300)
    )
    grid = {"logisticregression__C": [0.001, 0.01, 0.1, 1]}
    return GridSearchCV(model, grid, scoring="neg_log_loss", cv=3).fit(X, y).best_estimator_


def calibration() -> None:
    def errors(X, y, Q, z) -> list[float]:
        with patch.object(_probabilities, "_MOST_CONFIDENT", 1):
            uncapped = calibration_error(HullDistanceClassifier().fit(X, y), Q, z)
        models = [
            HullDistanceClassifier(),
            CalibratedClassifierCV(HullDistanceClassifier(), cv=3),
            logistic_regression(X, y),
        ]
        ours, *others = (calibration_error(model.fit(X, y), Q, z) for model in models)
        return [ours, uncapped, *others]

    header = ["Data", "predict_proba", "No cap", "CalibratedClassifierCV", "Logistic"]
    print_table(
        header, ([name, *(f"{x:.1%}" for x in errors(*data))] for name, data in data_sets())
    )


def options() -> None:
    settings = [(None, 0), (64, 0.1), (8, 0), (None, 0.1), (None, 0.5)]

    def accuracies(X, y, Q, z) -> Iterator[str]:
        for n_neighbors, locality in settings:
            model = HullDistanceClassifier(n_neighbors=n_neighbors, locality=locality)
            yield f"{model.fit(X, y).score(Q, z):.1%}"

    header = ["n_neighbors, locality", *("{}, {}".format(*each) for each in settings)]
    print_table(header, ([name, *accuracies(*data)] for name, data in data_sets()))


def labels() -> None:
    def precisions(X, y) -> Iterator[str]:
        rng, rows = np.random.default_rng(0), np.arange(len(y))
        y, is_wrong = np.unique(y, return_inverse=True)[1], rng.random(len(y)) < 0.05
        y = (y + is_wrong * rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1)

        def precision(scores: np.ndarray) -> float:
            others = scores.max(
                axis=1, where=np.arange(y.max() + 1) != y[:, None], initial=-np.inf
            )
            return average_precision_score(is_wrong, others - scores[rows, y])

        odds = cross_val_predict(logistic_regression(X, y), X, y, method="predict_proba")
        # The rival gets the best of its margin, its log margin, and its belief in the label.
        rivals = [precision(odds), precision(np.log(odds + np.float64(1e-300)))]
        rivals.append(average_precision_score(is_wrong, -odds[rows, y]))
        for each in (precision(-HullDistanceClassifier().fit_transform(X, y)), max(rivals)):
            yield f"{each:.3f}"

    print("Average precision of the margin, with 5% of the labels changed at random\n")
    rows = ([name, *precisions(*data[:2])] for name, data in data_sets(5000))
    print_table(["Data", "Hull", "Logistic regression, 5 folds"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calibration, options, labels)}
    for part in sys.argv[1:] or parts:
        parts[part]()
