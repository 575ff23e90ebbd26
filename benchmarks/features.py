"""The transformers against the bare library calls that they wrap.

The targets are 1.5 times batched PyWavelets and 1.1 times a forward loop. The smallest
inputs show the fixed cost of a call, which is mostly scikit-learn's input checks.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pywt
import torch

from skhull import TorchEmbedder, WaveletTransformer

from . import datasets, resnet
from .timing import print_table, seconds

BATCH_SIZE = 256


def bare_wavelets(X: np.ndarray, wavelet: str, level: int) -> np.ndarray:
    coarse, *levels = pywt.wavedec2(X, wavelet, "periodization", level, axes=(1, 2))
    bands = [coarse, *(band for details in levels for band in details)]
    return np.hstack([band.reshape(len(X), -1) for band in bands])


@torch.no_grad()
def bare_forward(network: torch.nn.Module, X: np.ndarray, *, contiguous: bool) -> np.ndarray:
    features = []
    for batch in torch.from_numpy(X).split(BATCH_SIZE):
        batch = batch.permute(0, 3, 1, 2)
        batch = batch.contiguous() if contiguous else batch
        features.append(network(resnet.preprocess(batch.float())))
    return torch.cat(features).numpy()


def race(bare: Callable[[], object], ours: Callable[[], object]) -> list[float]:
    """Give both best times in milliseconds, and their ratio. Turns even out the noise."""
    turns = int(np.clip(2 / seconds(bare, repeats=1), 2, 200))
    times = [[seconds(work, repeats=1) for work in (bare, ours)] for _ in range(turns)]
    theirs, mine = 1e3 * np.min(times, axis=0)
    return [theirs, mine, mine / theirs]


def wavelet_rows(images: dict[str, np.ndarray]) -> Iterator[list[object]]:
    for name, X in images.items():
        for wavelet, level in [("haar", 1), ("db2", 2)]:
            ours = WaveletTransformer(wavelet=wavelet, level=level).fit(X)
            for n in (1, 100, 10_000):
                bare = partial(bare_wavelets, X[:n], wavelet, level)
                times = race(bare, partial(ours.transform, X[:n]))
                yield [name, f"{wavelet}, level {level}", n, *times]


def selection_rows(images: dict[str, np.ndarray]) -> Iterator[list[object]]:
    for selection in ("variance", "coarsest", "laplacian", "qr"):
        fit = WaveletTransformer(n_coefficients=100, selection=selection).fit
        yield [selection, *(seconds(partial(fit, X), repeats=1) for X in images.values())]


def network_rows(X: np.ndarray) -> Iterator[list[object]]:
    # Untrained weights take as long as trained ones.
    network = resnet.resnet20().eval()
    preprocess = {
        "contiguous": resnet.preprocess,
        "channels last": lambda batch: resnet.preprocess(
            batch.contiguous(memory_format=torch.channels_last)
        ),
    }
    for layout, prepare in preprocess.items():
        ours = TorchEmbedder(
            network,
            layer="pool",
            channel_axis=-1,
            preprocess=prepare,
            batch_size=BATCH_SIZE,
        ).fit(X)
        for n in (1, 32, 1024):
            bare = partial(bare_forward, network[:-1], X[:n], contiguous=layout == "contiguous")
            yield [layout, n, *race(bare, partial(ours.transform, X[:n]))]


def main() -> None:
    images = {name: datasets.load(name).X_train for name in ("mnist", "cifar10")}
    print_table(
        ["Data", "Wavelet", "Images", "PyWavelets (ms)", "skhull (ms)", "Ratio"],
        wavelet_rows(images),
    )
    print_table(
        ["Choosing 100 coefficients", *(f"{name} (s)" for name in images)],
        selection_rows(images),
    )
    print_table(
        ["ResNet-20, memory layout", "Images", "Forward loop (ms)", "skhull (ms)", "Ratio"],
        network_rows(images["cifar10"]),
    )


if __name__ == "__main__":
    main()
