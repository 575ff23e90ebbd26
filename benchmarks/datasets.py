"""The data sets of the benchmarks and the reproduction.

Files are read from the folder that ``SKHULL_DATA`` names. Each holds ``X_train``,
``y_train``, ``X_test`` and ``y_test``. Without them, the images come from OpenML.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import fetch_openml

# OpenML's name, the number of training images, and the shape in which it stores one.
OPENML = {
    "mnist": ("mnist_784", 60_000, (28, 28)),
    "cifar10": ("CIFAR_10", 50_000, (3, 32, 32)),
}


class Split(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def find(filename: str) -> Path | None:
    """Give the path of a file in the data folder, if it is there."""
    folder = os.environ.get("SKHULL_DATA")
    return path if folder and (path := Path(folder) / filename).exists() else None


def load(name: str, *, flat: bool = False) -> Split:
    """Load ``"mnist"``, ``"cifar10"`` or any other set in the data folder."""
    if path := find(f"{name}.npz"):
        with np.load(path) as file:
            split = Split(*(file[field] for field in Split._fields))
    elif name in OPENML:
        split = _fetch(*OPENML[name])
    else:
        raise FileNotFoundError(f"Put {name}.npz in the folder that SKHULL_DATA names.")
    if flat:
        return split._replace(X_train=_flatten(split.X_train), X_test=_flatten(split.X_test))
    return split


def _flatten(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), -1)


def _fetch(name: str, n_train: int, shape: tuple[int, ...]) -> Split:
    X, y = fetch_openml(name, version=1, return_X_y=True, as_frame=False)
    X, y = X.astype(np.uint8).reshape(-1, *shape), y.astype(int)
    if X.ndim == 4:
        X = np.ascontiguousarray(np.moveaxis(X, 1, -1))
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])
