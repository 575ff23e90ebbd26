"""One function for each experiment. Each adds its findings and figures to the report."""

from pathlib import Path

import numpy as np
from scipy.stats import skew
from sklearn.utils import gen_batches
from tqdm import tqdm

from benchmarks.datasets import Split
from skhull import (
    ConvexHullProjector,
    FarthestSamplesDisplay,
    HullDistanceClassifier,
    HullDistanceDisplay,
    PerturbationDisplay,
    Pipeline,
    SupportDisplay,
    TorchEmbedder,
    WaveletTransformer,
    pairwise_summary,
)

from .report import Report

N_COEFFICIENTS = 100
# The paper does not say how it chose its coefficients, so two rules are tried.
SUBSETS = {
    "variance": f"{N_COEFFICIENTS} wavelets by variance",
    "qr": f"{N_COEFFICIENTS} wavelets by QR",
}
# The queries of an experiment whose distances are known beforehand, or hardly vary.
SAMPLE = 200
# Distances that are more skewed than this do not "resemble a normal distribution".
MOST_SKEW = 0.5


def pixels(report: Report, name: str, data: Split) -> np.ndarray:
    """Sections 2.2 to 2.4: distances, perturbations and supports; then wavelets."""
    report.begin(f"{name}: {len(data.X_train):,} training images, in pixels and wavelets")
    hull = ConvexHullProjector(output=("distance", "weights"), verbose=True).fit(data.X_train)
    features = hull.transform(data.X_test)
    distances = features[:, [0]].toarray().ravel()
    sizes = np.diff(features[:, 1:].indptr)
    _distances(report, name, "pixels", distances, data)
    report.add(
        "Support images of a projection",
        "only a few" + ("; 26 in its example" if name == "CIFAR-10" else ""),
        f"median {np.median(sizes):.0f}, mean {sizes.mean():.1f}, at most {sizes.max()}",
    )

    hull.set_params(verbose=False)
    changes = PerturbationDisplay.from_estimator(hull, data.X_test[:8], cmap="gray")
    report.save(changes.figure_, f"{name}_perturbations", f"{name}: the first test images")
    to_hull, to_image = changes.distances[0], changes.neighbor_distances[0]
    report.add(
        "First test image: distance to the nearest image, and to the hull",
        "considerably larger" if name == "CIFAR-10" else "",
        f"{to_image:,.0f} and {to_hull:,.0f}",
    )
    support = SupportDisplay.from_estimator(hull, data.X_test[1:2], cmap="gray")
    report.save(support.figure_, f"{name}_support", f"{name}: the second test image")
    del hull

    _wavelets(report, name, data, distances)
    return distances


def _wavelets(report: Report, name: str, data: Split, in_pixels: np.ndarray) -> None:
    # Float32 holds pixels exactly, and halves the memory of the coefficients.
    train, test = data.X_train.astype(np.float32), data.X_test.astype(np.float32)
    for wavelet in ["haar", "db2"]:
        found = _measure(train, test[:SAMPLE], WaveletTransformer(wavelet=wavelet))
        change = np.abs(found - in_pixels[:SAMPLE]).max() / found.mean()
        report.add(
            f"Outside, in all ``{wavelet}`` coefficients",
            "all",
            f"{_outside(found)}; distances as in pixels, to {change:.0e} of their mean",
            found.all(),
        )
    for selection, space in SUBSETS.items():
        subset = WaveletTransformer(n_coefficients=N_COEFFICIENTS, selection=selection)
        _distances(report, name, space, _measure(train, test, subset), data)


def class_hulls(report: Report, mnist: Split) -> None:
    """Section 1.1 and Figure 4: the hulls of the ten digits."""
    report.begin("MNIST: accuracy of the nearest class hull")
    for selection, space in SUBSETS.items():
        wavelets = WaveletTransformer(n_coefficients=N_COEFFICIENTS, selection=selection)
        model = Pipeline([wavelets, HullDistanceClassifier(verbose=True)])
        accuracy = model.fit(mnist.X_train, mnist.y_train).score(mnist.X_test, mnist.y_test)
        report.add(f"In {space}", "over 98.5%", f"{accuracy:.2%}", accuracy > 0.985)
    model = HullDistanceClassifier().fit(mnist.X_train, mnist.y_train)
    display = PerturbationDisplay.from_estimator(model, mnist.X_test[:1], cmap="gray")
    report.save(display.figure_, "mnist_class_hulls", "MNIST: one image, on each class's hull")


def pairs(report: Report, cifar: Split, distances: np.ndarray) -> None:
    """Section 2.2 and Appendix B: the size of the training set, as a yardstick."""
    report.begin("CIFAR-10: distances against the size of the training set")
    summary = pairwise_summary(cifar.X_train)
    for quantity, paper, measured in [
        ("Diameter", 13_621, summary.diameter),
        ("Mean distance between training images", 4_838, summary.mean_distance),
        ("Closest pair of training images", 701, summary.min_distance),
    ]:
        report.add(quantity, f"{paper:,}", f"{measured:,.1f}", abs(measured - paper) < 1)
    for name, paper, statistic in [
        ("Least", 1, np.min),
        ("Mean", 10, np.mean),
        ("Greatest", 27, np.max),
    ]:
        share = 100 * statistic(distances) / summary.diameter
        quantity = f"{name} distance to the hull, over the diameter"
        report.add(quantity, f"{paper}%", f"{share:.1f}%", abs(share - paper) < 1)
    farthest = distances.max()
    report.add(
        "Greatest distance to the hull",
        "about 3,500, though its own 27% of 13,621 is 3,678",
        f"{farthest:,.1f}",
        abs(farthest / 3_500 - 1) < 0.05,
    )


def structureless(report: Report, cifar: Split, distances: np.ndarray) -> None:
    """Appendix A: shuffled pixels and uniform random points."""
    report.begin("CIFAR-10: shuffled pixels and random points")
    rng = np.random.default_rng(0)
    real = distances[:SAMPLE]
    sets = [
        images.reshape(len(images), -1) for images in (cifar.X_train, cifar.X_test[:SAMPLE])
    ]
    shuffled = _measure(*(rng.permuted(rows, axis=1) for rows in sets))
    uniform = _measure(*(rng.integers(256, size=rows.shape, dtype=np.uint8) for rows in sets))

    report.add("Outside, shuffled", "all", _outside(shuffled), shuffled.all())
    report.add("Outside, uniform", "all", _outside(uniform), uniform.all())
    for quantity, paper, far, near, least in [
        ("shuffled against real", "orders of magnitude larger", shuffled, real, 10),
        ("uniform against shuffled", "much larger", uniform, shuffled, 1.25),
    ]:
        ratio = far.mean() / near.mean()
        measured = f"{ratio:.2f} times: {far.mean():,.0f} against {near.mean():,.0f}"
        report.add(f"Mean distance, {quantity}", paper, measured, ratio >= least)

    ax, span = None, (0, max(shuffled.max(), uniform.max()))
    for name, found in [("Real", real), ("Shuffled", shuffled), ("Uniform", uniform)]:
        ax = HullDistanceDisplay(found, name=name).plot(ax, range=span).ax_
    report.save(ax.figure, "cifar-10_structureless", "CIFAR-10 against structureless data")


def network(report: Report, cifar: Split, weights: Path | None) -> None:
    """Section 2.5: a ResNet's features, before and after its last pooling."""
    report.begin("CIFAR-10: the features of a ResNet-20")
    if weights is None:
        report.add("Outside", "all", "not run, for want of ``--weights``")
        return
    import torch  # The other experiments do without it.

    from benchmarks import resnet

    def preprocess(images: torch.Tensor) -> torch.Tensor:
        # This layout speeds up convolutions on a CPU.
        return resnet.preprocess(images).contiguous(memory_format=torch.channels_last)

    layers = ["layer3", "pool", "linear"]
    embedder = TorchEmbedder(
        resnet.load(weights), layer=layers, channel_axis=-1, preprocess=preprocess
    ).fit(cifar.X_train[:2])
    train, test = (_embed(embedder, images) for images in (cifar.X_train, cifar.X_test))
    accuracy = np.mean(test[-1].argmax(axis=1) == cifar.y_test)
    report.add("Test accuracy of the network", "", f"{accuracy:.2%}")
    for rows, queries in zip(train[:2], test[:2], strict=True):
        space = f"{rows.shape[1]} features"
        _distances(report, "CIFAR-10", space, _measure(rows, queries), cifar)


def _embed(embedder: TorchEmbedder, images: np.ndarray) -> list[np.ndarray]:
    """Give the features of each layer, from one pass."""
    features = np.empty((len(images), embedder.layer_sizes_.sum()), np.float32)
    for batch in tqdm(list(gen_batches(len(images), 1024)), "TorchEmbedder", unit=" batches"):
        features[batch] = embedder.transform(images[batch])
    return np.hsplit(features, embedder.layer_sizes_.cumsum()[:-1])


def _measure(train: np.ndarray, test: np.ndarray, *steps: object) -> np.ndarray:
    return (
        Pipeline([*steps, ConvexHullProjector(verbose=True)]).fit(train).transform(test)[:, 0]
    )


def _outside(distances: np.ndarray) -> str:
    return f"{np.count_nonzero(distances):,} of {len(distances):,}"


def _distances(report: Report, name: str, space: str, found: np.ndarray, data: Split) -> None:
    """Report on one feature space, and draw its histogram and its farthest images."""
    report.add(f"Outside, in {space}", "all", _outside(found), found.all())
    digits = 0 if found.mean() >= 100 else 2
    least, mean, greatest = (f"{f(found):,.{digits}f}" for f in (np.min, np.mean, np.max))
    report.add(
        f"Distance in {space}: least, mean, greatest", "", f"{least}; {mean}; {greatest}"
    )
    # The paper shows no distribution for the 4,096 features.
    if space != "4096 features":
        skewness = skew(found)
        claim, measured = "resembles a normal one", f"skewness {skewness:.2f}"
        report.add(f"Distribution in {space}", claim, measured, abs(skewness) < MOST_SKEW)

    stem, title = f"{name}_{space.replace(' ', '_')}", f"{name}, {space}"
    report.save(HullDistanceDisplay(found).plot().figure_, f"{stem}_distances", title)
    top = np.argsort(-found)[:5]
    farthest = FarthestSamplesDisplay(
        images=data.X_test[top], distances=found[top], indices=top
    )
    report.save(
        farthest.plot(cmap="gray").figure_, f"{stem}_farthest", f"{title}: the farthest"
    )
