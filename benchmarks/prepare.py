"""More sets of real rows: ``python -m benchmarks.prepare WORDNET_FOLDER``.

They are written to the folder that ``SKHULL_DATA`` names, which must have the weights of
`resnet`. `sentences` says what the other folder holds.
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch

from . import datasets, resnet, sentences

FOLDER = Path(os.environ["SKHULL_DATA"])
N_QUERIES = 4000


@torch.inference_mode()
def layers(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give ``layer2``, averaged down to 512 features, and all 4,096 of ``layer3``."""
    network, second, third = resnet.load(FOLDER / "resnet20_cifar10.npz"), [], []
    for batch in torch.from_numpy(images).permute(0, 3, 1, 2).split(100):
        features = network[:5](resnet.preprocess(batch.float()))
        second.append(torch.nn.functional.avg_pool2d(features, 4).flatten(1))
        third.append(network.layer3(features).flatten(1))
    return torch.cat(second).numpy(), torch.cat(third).numpy()


def save(name: str, X: np.ndarray, y: np.ndarray) -> None:
    train, test = slice(-N_QUERIES), slice(-N_QUERIES, None)
    np.savez(FOLDER / name, X_train=X[train], y_train=y[train], X_test=X[test], y_test=y[test])


def main(wordnet: Path) -> None:
    X, y, Q, labels = datasets.load("cifar10")
    images, y = np.concatenate([X, Q[:N_QUERIES]]), np.r_[y, labels[:N_QUERIES]]
    save("cifar10_grey", images[:, 2:30, 2:30].mean(axis=3).astype(np.uint8), y)
    for name, values in zip(["cifar10_layer2", "cifar10_layer3"], layers(images), strict=True):
        save(name, values, y)
    for name, model, per_topic in [
        ("sentences_minilm", sentences.MODEL, 1200),
        ("sentences_e5", "intfloat/e5-small-v2", 2400),
    ]:
        texts, topics = sentences.definitions(wordnet, per_topic)
        save(name, sentences.embed(texts, model), topics)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
