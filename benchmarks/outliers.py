"""``HullOutlierDetector`` on images and embeddings: its false alarms, and its rivals.

Run as ``python -m benchmarks.outliers [alarms] [novelty]``; by default both. They take 10,000
images of each set, and the sentences that ``benchmarks.sentences`` embeds. ``full_mnist``
times all 60,000 images, which takes LOF longest, and ``million`` a million rows.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter

import numpy as np
from sklearn import datasets
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler, normalize

from skhull import HullOutlierDetector

from .datasets import Split, load
from .timing import print_table, seconds

N_IMAGES, N_TEST_IMAGES = 10_000, 2000
FILES = {
    "MNIST": "mnist",
    "ResNet features": "cifar10_resnet64",
    "Sentences": "wordnet_minilm",
    "Banking77": "banking77",
}
SMALL_TABLES = {
    "Wine": datasets.load_wine,
    "Iris": datasets.load_iris,
    "Breast cancer": datasets.load_breast_cancer,
}


def alarm_rates(X: np.ndarray, n_splits: int, groups=None, *, tell=True) -> np.ndarray:
    """Give the share of fresh rows flagged, in shuffled splits that keep groups whole."""
    together = np.unique(X, axis=0, return_inverse=True)[1] if groups is None else groups
    splitter, rates = GroupShuffleSplit(n_splits, test_size=0.25, random_state=0), []
    for train, test in splitter.split(X, groups=together):
        train = np.random.default_rng(0).permutation(train)
        told = groups[train] if tell and groups is not None else None
        detector = HullOutlierDetector().fit(X[train], groups=told)
        rates.append(np.mean(detector.predict(X[test]) == -1))
    return np.array(rates)


def alarm_rows() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    digits, groups = datasets.load_digits().data, np.repeat(np.arange(200), 8)
    grouped = rng.normal(size=(200, 10))[groups] + 0.3 * rng.normal(size=(len(groups), 10))
    cases = {
        "MNIST": (load("mnist", flat=True).X_train[:N_IMAGES], 5),
        "Digits": (digits, 20),
        "Moons": (datasets.make_moons(1000, noise=0.1, random_state=0)[0], 20),
        "Digits, every row twice": (np.repeat(digits, 2, axis=0), 20),
        "200 groups of 8, with groups": (grouped, 20, groups),
    }
    rates = {name: alarm_rates(*case) for name, case in cases.items()}
    rates["The same, without groups"] = alarm_rates(grouped, 20, groups, tell=False)
    for name, each in rates.items():
        yield [name, len(each), *(f"{x:.1%}" for x in (each.mean(), each.min(), each.max()))]


def alarms() -> None:
    print("False alarms on fresh rows at a nominal 5%\n")
    print_table(["Data", "Splits", "Mean", "Least", "Greatest"], alarm_rows())

    X, y, Q, _ = load("cifar10_resnet64")
    detector, (held_out, fresh) = HullOutlierDetector(per_class=True), np.split(Q, [2000])
    rates = [np.mean(detector.fit(X[:N_IMAGES], y[:N_IMAGES]).predict(fresh) == -1)]
    rates.append(np.mean(detector.calibrate(held_out).predict(fresh) == -1))
    print("The same per class, on features that a ResNet learnt from the training rows\n")
    print_table(["fit", "calibrate"], [[f"{rate:.1%}" for rate in rates]])


def hull(X, y, Q, **options):
    return -HullOutlierDetector(**options).fit(X, y).score_samples(Q)


def neighbors(X, y, Q, k):
    return NearestNeighbors(n_neighbors=k).fit(X).kneighbors(Q)[0][:, -1]


def cosine_neighbors(X, y, Q, k):
    return neighbors(normalize(X), y, normalize(Q), k=min(k, len(X)))


def mahalanobis(X, y, Q):
    """Give the distance to the nearest class mean, in the covariance within the classes."""
    classes = np.unique(y, return_inverse=True)[1]
    means = np.array([X[classes == k].mean(axis=0) for k in range(classes.max() + 1)])
    # Shrunk, since the covariance of pixels is singular.
    precision = LedoitWolf().fit(X - means[classes]).precision_
    return np.min([np.sum((Q - mean) @ precision * (Q - mean), axis=1) for mean in means], 0)


METHODS: dict[str, Callable] = {
    "Hull": hull,
    "1-NN": partial(neighbors, k=1),
    "Cosine 1-NN": partial(cosine_neighbors, k=1),
    "LOF": lambda X, y, Q: -LocalOutlierFactor(novelty=True).fit(X).score_samples(Q),
    "Deep kNN": partial(cosine_neighbors, k=50),
    "Mahalanobis": lambda X, y, Q: mahalanobis(X, np.zeros(len(X)), Q),
    "Hull per class": partial(hull, per_class=True),
    "Mahalanobis per class": mahalanobis,
}
Task = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def hold_out(split: Split, novel: np.ndarray, *, standardise: bool = False) -> Task:
    """Give rows and labels without the ``novel`` classes, queries, and which are novel."""
    known = ~np.isin(split.y_train, novel)
    X, Q = split.X_train[known].astype(np.float32), split.X_test.astype(np.float32)
    if standardise:
        scaler = StandardScaler().fit(X)
        X, Q = scaler.transform(X), scaler.transform(Q)
    return X, split.y_train[known], Q, np.isin(split.y_test, novel)


def halves(X: np.ndarray, y: np.ndarray, seed: int) -> Split:
    X, Q, y, z = train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)
    return Split(X, y, Q, z)


def novelty_tasks() -> Iterator[tuple[str, Iterator[Task]]]:
    """Hold out every class once: in five parts if there are ten or more, or else singly."""
    pairs = np.random.default_rng(0).permutation(10).reshape(5, 2)
    for name, file in FILES.items():
        X, y, Q, z = load(file, flat=True)
        split = Split(X[:N_IMAGES], y[:N_IMAGES], Q[:N_TEST_IMAGES], z[:N_TEST_IMAGES])
        parts = np.array_split(np.random.default_rng(0).permutation(np.unique(y)), 5)
        yield name, (hold_out(split, part) for part in parts)
    X, y = datasets.load_digits(return_X_y=True)
    yield "Digits", (hold_out(halves(X, y, seed), pair) for seed, pair in enumerate(pairs))
    for name, loader in SMALL_TABLES.items():
        X, y = loader(return_X_y=True)
        splits = [halves(X, y, seed) for seed in range(3)]
        yield name, (hold_out(s, c, standardise=True) for s in splits for c in np.unique(y))


def aurocs(task: Task) -> list[float]:
    X, y, Q, is_novel = task
    return [roc_auc_score(is_novel, method(X, y, Q)) for method in METHODS.values()]


def novelty() -> None:
    results = {name: np.mean(list(map(aurocs, tasks)), 0) for name, tasks in novelty_tasks()}
    results["Mean"] = np.mean(list(results.values()), axis=0)
    print("AUROC for held-out classes\n")
    rows = ([name, *(f"{x:.4f}" for x in row)] for name, row in results.items())
    print_table(["Data", *METHODS], rows)


def full_mnist() -> None:
    X, y, Q, is_novel = hold_out(load("mnist", flat=True), np.array([8, 9]))
    methods = {name: METHODS[name] for name in ("Hull", "Hull per class", "LOF")}
    methods["Hull, euclidean"] = partial(hull, metric="euclidean")

    def measure(name: str) -> list[object]:
        methods[name](X[:1000], y[:1000], Q[:1000])  # compiles
        start, scores = perf_counter(), methods[name](X, y, Q)
        return [name, perf_counter() - start, roc_auc_score(is_novel, scores)]

    print("All of MNIST, with 8 and 9 held out\n")
    print_table(["Method", "Seconds", "AUROC"], map(measure, methods))


def million() -> None:
    """Time a million windows of 10 x 10 x 3 pixels from CIFAR-10, centred and scaled."""
    images, rng, n = load("cifar10").X_train, np.random.default_rng(0), 1_001_000
    windows = np.lib.stride_tricks.sliding_window_view(images, (10, 10), axis=(1, 2))
    X = windows[tuple(rng.integers(size, size=n) for size in windows.shape[:3])]
    X = X.reshape(n, -1).astype(np.float32)
    X -= X.mean(axis=1, keepdims=True)
    X /= np.sqrt(np.einsum("ij,ij->i", X, X) + 3000)[:, None]
    detector = HullOutlierDetector()
    detector.fit(X[:30_000]).predict(X[:1000])  # compiles
    times = (
        seconds(lambda: detector.fit(X[1000:]), budget=60),
        seconds(lambda: detector.predict(X[:1000])),
    )
    print_table(["fit, s", "1,000 queries, s"], [times])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (alarms, novelty, full_mnist, million)}
    for part in sys.argv[1:] or ["alarms", "novelty"]:
        parts[part]()
