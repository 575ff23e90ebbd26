"""How well the projector's ``score``, which sees no labels, ranks feature spaces.

The truth is the accuracy of ``HullDistanceClassifier`` in each space. Each family has spaces
that are good, small, normalised, and junk. Run as ``python -m benchmarks.spaces [FOLDER]``.
With WordNet's folder, as for ``benchmarks.sentences``, its definitions are a fifth family.
"""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    TorchEmbedder,
    WaveletTransformer,
)

from . import resnet, sentences
from .datasets import find, load
from .timing import print_table

N_ROWS, N_QUERIES = 2000, 500
Space = tuple[str, Any, Any]


def spaces(steps: dict[str, Any], X: Any, Q: Any) -> Iterator[Space]:
    for name, step in steps.items():
        yield name, step.fit_transform(X), step.transform(Q)


def generic_steps(sizes: tuple[int, ...]) -> dict[str, Any]:
    """Give steps for any vectors. The last three make junk."""
    rng = np.random.default_rng(0)
    return {
        "As they are": FunctionTransformer(),
        "Unit length": Normalizer(),
        "Standardised": StandardScaler(),
        **{f"{k} components": PCA(k, random_state=0) for k in sizes},
        "Whitened": PCA(sizes[-1], whiten=True, random_state=0),
        "8 random directions": GaussianRandomProjection(8, random_state=0),
        "Drowned in noise": FunctionTransformer(
            lambda X: X + 4 * X.std() * rng.normal(size=X.shape)
        ),
        "Noise": FunctionTransformer(lambda X: rng.normal(size=(len(X), 100))),
        "Narrow kernel": make_pipeline(StandardScaler(), RBFSampler(gamma=1, random_state=0)),
    }


def image_spaces(X: np.ndarray, Q: np.ndarray) -> Iterator[Space]:
    flat = [each.reshape(len(each), -1).astype(float) for each in (X, Q)]
    yield from spaces(generic_steps((2, 8, 32)), *flat)
    colours = {"channel_axis": -1} if X.ndim == 4 else {}
    sizes = (4, 16, 48) if flat[0].shape[1] < 100 else (16, 64, 256)
    steps = {f"{k} wavelets": WaveletTransformer(n_coefficients=k, **colours) for k in sizes}
    yield from spaces(steps, X, Q)


def network_spaces(X: np.ndarray, Q: np.ndarray) -> Iterator[Space]:
    options = {"pooling": "mean", "channel_axis": -1, "preprocess": resnet.preprocess}
    network = resnet.load(find("resnet20_cifar10.npz"))
    steps = {
        x: TorchEmbedder(network, layer=x, **options) for x in ("layer1", "layer2", "layer3")
    }
    for name, *features in spaces(steps, X, Q):
        yield name, *features
        yield from spaces({f"{name}, unit length": Normalizer()}, *features)


def text_spaces(X: list[str], Q: list[str]) -> Iterator[Space]:
    steps = {
        "Counts": CountVectorizer(),
        "TF-IDF": TfidfVectorizer(),
        "TF-IDF of 30 words": TfidfVectorizer(max_features=30),
        "Letters": TfidfVectorizer(analyzer="char"),
        "Letter triples": TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)),
        "100 topics": make_pipeline(TfidfVectorizer(), TruncatedSVD(100, random_state=0)),
    }
    yield from spaces(steps, X, Q)


def families() -> Iterator[tuple[str, list[Space], np.ndarray, np.ndarray]]:
    digits = load_digits()
    (X, Q), labels = np.split(digits.images, [1200]), np.split(digits.target, [1200])
    yield "Digits", list(image_spaces(X, Q)), *labels
    X, y, Q, z = load("mnist")
    yield "MNIST", list(image_spaces(X[:N_ROWS], Q[:N_QUERIES])), y[:N_ROWS], z[:N_QUERIES]
    # The network was trained on the training images, so both sets are test images.
    _, _, images, labels = load("cifar10")
    X, Q, _ = np.split(images, [N_ROWS, N_ROWS + N_QUERIES])
    found = [*image_spaces(X, Q), *network_spaces(X, Q)]
    yield "CIFAR-10", found, *np.split(labels, [N_ROWS, N_ROWS + N_QUERIES])[:2]
    with np.load(find("banking77.npz")) as file:
        X, Q = (file[name].astype(np.float32) for name in ("X_train", "X_test"))
        pick = np.random.default_rng(0).permutation(len(file["y_test"]))[:N_QUERIES]
        found = [
            *spaces(generic_steps((2, 8, 32)), X, Q[pick]),
            *text_spaces(file["text_train"].tolist(), file["text_test"][pick].tolist()),
        ]
        yield "Banking77", found, file["y_train"], file["y_test"][pick]


def wordnet(folder: Path) -> tuple[str, list[Space], np.ndarray, np.ndarray]:
    X, y, Q, z = load("wordnet_minilm")
    texts = sentences.definitions(folder)[0].tolist()
    found = [
        *spaces(generic_steps((2, 8, 32)), X[:N_ROWS], Q[:N_QUERIES]),
        *text_spaces(texts[sentences.N_TEST :][:N_ROWS], texts[:N_QUERIES]),
    ]
    return "Sentences", found, y[:N_ROWS], z[:N_QUERIES]


def effective_rank(X: Any) -> float:
    """Give RankMe's measure: the exponential of the entropy of the singular values."""
    values = np.linalg.svd(X[:1000].toarray() if issparse(X) else X[:1000], compute_uv=False)
    shares = values[values > 0] / values.sum()
    return float(np.exp(-shares @ np.log(shares)))


def rows() -> Iterator[list[object]]:
    for family, found, y, z in chain(families(), map(wordnet, map(Path, sys.argv[1:]))):
        results = []
        for _, X, Q in found:
            accuracy = HullDistanceClassifier().fit(X, y).score(Q, z)
            results.append([accuracy, ConvexHullProjector().fit(X).score(Q), effective_rank(X)])

        accuracies, *criteria = np.transpose(results)
        cells = [
            f"{spearmanr(each, accuracies)[0]:.2f} / "
            f"{100 * (accuracies.max() - accuracies[each.argmax()]):.1f}"
            for each in criteria
        ]
        yield [family, str(len(found)), *cells]


if __name__ == "__main__":
    print("Rank correlation with accuracy / points of accuracy that its choice loses\n")
    print_table(["Data", "Spaces", "score", "Effective rank"], list(rows()))
