"""Searching over feature spaces, in other processes."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    Pipeline,
    TorchEmbedder,
    WaveletTransformer,
)


@pytest.mark.parametrize("last", [HullDistanceClassifier(), ConvexHullProjector()], ids=repr)
def test_pixels_wavelets_pca_and_layers(last):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(64, 30), torch.nn.ReLU())
    spaces = [
        PCA(2),
        "passthrough",
        WaveletTransformer(image_shape=(8, 8), n_coefficients=30),
        *(TorchEmbedder(network, layer=layer) for layer in "01"),
    ]
    X, y = load_digits(return_X_y=True)
    pipe = Pipeline([("space", "passthrough"), last]).fit(X[:50], y[:50])
    pipe.score(X[50:200], y[50:200])  # Fill the kernels' cache for the workers.
    search = GridSearchCV(pipe, {"space": spaces}, cv=2, n_jobs=2, error_score="raise")
    scores = search.fit(X[:400], y[:400]).cv_results_["mean_test_score"]
    assert np.all(scores[1:] > scores[0] + 0.02)


def test_wavelets_keep_hull_distances():
    train, test = np.split(load_digits().images[:330], [300])
    pipe = Pipeline([WaveletTransformer(), ConvexHullProjector()]).fit(train)
    expected = ConvexHullProjector().fit(train).project(test).distances
    assert pipe.project(test).distances == pytest.approx(expected, rel=1e-12)
    assert pipe.transform(test)[:, 0] == pytest.approx(expected, rel=1e-12)
