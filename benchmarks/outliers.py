"""``HullOutlierDetector``: its false alarms, its rivals, and the columns that it blames.

Run as ``python -m benchmarks.outliers [alarms] [novelty] [blame]``; by default all three.
They take 10,000 images of each set. ``full_mnist`` times all 60,000, which takes LOF longest.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from time import perf_counter

import numpy as np
from sklearn import datasets
from sklearn.covariance import LedoitWolf
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler, scale

from skhull import ConvexHullProjector, HullOutlierDetector

from .datasets import Split, find, load
from .timing import print_table

N_IMAGES, N_TEST_IMAGES = 10_000, 2000
SMALL_TABLES = {
    "Wine": datasets.load_wine,
    "Iris": datasets.load_iris,
    "Breast cancer": datasets.load_breast_cancer,
}


def csv_tables() -> Iterator[tuple[str, np.ndarray]]:
    """Give the standardised inputs of the tables that are in the data folder."""
    for name in ("airfoil", "concrete"):
        if path := find(f"{name}.csv"):
            yield name.title(), scale(np.loadtxt(path, delimiter=",", skiprows=1)[:, :-1])


def alarm_rates(X: np.ndarray, n_splits: int, groups=None, *, tell=True) -> np.ndarray:
    """Give the share of fresh rows flagged, in splits that keep duplicates or groups whole."""
    together = np.unique(X, axis=0, return_inverse=True)[1] if groups is None else groups
    splitter, rates = GroupShuffleSplit(n_splits, test_size=0.25, random_state=0), []
    for train, test in splitter.split(X, groups=together):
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
        **{name: (X, 20) for name, X in csv_tables()},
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


def hull(X, y, Q, **options):
    return -HullOutlierDetector(**options).fit(X, y).score_samples(Q)


def neighbors(X, y, Q, k):
    return NearestNeighbors(n_neighbors=k).fit(X).kneighbors(Q)[0][:, -1]


def mahalanobis(X, y, Q):
    # Shrunk, since the covariance of pixels is singular.
    covariance = LedoitWolf().fit(X)
    edges = Q - covariance.location_
    return np.sum(edges @ covariance.precision_ * edges, axis=1)


OURS: dict[str, Callable] = {"Hull": hull, "Hull per class": partial(hull, per_class=True)}
RIVALS: dict[str, Callable] = {
    "1-NN": partial(neighbors, k=1),
    "5-NN": partial(neighbors, k=5),
    "LOF": lambda X, y, Q: -LocalOutlierFactor(novelty=True).fit(X).score_samples(Q),
    "Mahalanobis": mahalanobis,
    "IsolationForest": lambda X, y, Q: -IsolationForest(random_state=0).fit(X).score_samples(Q),
}
METHODS = OURS | RIVALS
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
    """Hold out every class once: in five pairs if there are ten, and else one at a time."""
    pairs = np.random.default_rng(0).permutation(10).reshape(5, 2)
    for name, file in (("MNIST", "mnist"), ("ResNet features", "cifar10_resnet64")):
        X, y, Q, z = load(file, flat=True)
        split = Split(X[:N_IMAGES], y[:N_IMAGES], Q[:N_TEST_IMAGES], z[:N_TEST_IMAGES])
        yield name, (hold_out(split, pair) for pair in pairs)
    X, y = datasets.load_digits(return_X_y=True)
    yield "Digits", (hold_out(halves(X, y, seed), pair) for seed, pair in enumerate(pairs))
    for name, loader in SMALL_TABLES.items():
        X, y = loader(return_X_y=True)
        splits = [halves(X, y, seed) for seed in range(3)]
        yield name, (hold_out(s, c, standardise=True) for s in splits for c in np.unique(y))


def measure(task: Task, names: Iterable[str] = METHODS) -> list[tuple[float, float]]:
    """Give each method's AUROC, and its seconds to fit and score."""
    X, y, Q, is_novel = task
    results = []
    for name in names:
        start = perf_counter()
        scores = METHODS[name](X, y, Q)
        elapsed = perf_counter() - start
        results.append((roc_auc_score(is_novel, scores), elapsed))
    return results


def novelty() -> None:
    X, y = datasets.load_digits(return_X_y=True)
    measure(hold_out(halves(X, y, 0), np.array([0])))  # compiles
    results = {name: np.mean(list(map(measure, tasks)), 0) for name, tasks in novelty_tasks()}
    aurocs = {name: result[:, 0] for name, result in results.items()}
    aurocs["Mean"] = np.mean(list(aurocs.values()), axis=0)
    print("AUROC for held-out classes\n")
    print_table(
        ["Data", *METHODS], ([name, *(f"{x:.3f}" for x in row)] for name, row in aurocs.items())
    )
    print("Seconds to fit and score\n")
    print_table(["Data", *METHODS], ([name, *row[:, 1]] for name, row in results.items()))
    print("Losses\n")
    print_table(["Data", "Method", "Beaten by"], losses(aurocs))


def full_mnist() -> None:
    X, y, Q, is_novel = hold_out(load("mnist", flat=True), np.array([8, 9]))
    names = [*OURS, "LOF"]
    measure((X[:1000], y[:1000], Q[:1000], is_novel[:1000]), names)  # compiles
    results = zip(names, measure((X, y, Q, is_novel), names), strict=True)
    print("All of MNIST, with 8 and 9 held out\n")
    print_table(["Method", "AUROC", "Seconds"], ([name, *result] for name, result in results))


def losses(aurocs: dict[str, np.ndarray]) -> Iterator[list[str]]:
    for name, row in aurocs.items():
        auroc = dict(zip(METHODS, row, strict=True))
        for ours in OURS:
            leads = {rival: auroc[rival] - auroc[ours] for rival in RIVALS}
            if better := [f"{rival} (+{x:.4f})" for rival, x in leads.items() if x > 0]:
                yield [name, ours, ", ".join(better)]


def blame_rows() -> Iterator[list[object]]:
    small = [(name, scale(loader().data)) for name, loader in SMALL_TABLES.items()]
    for name, table in [*csv_tables(), *small]:
        X, fresh = train_test_split(table, random_state=0)
        detector, projector = HullOutlierDetector().fit(X), ConvexHullProjector().fit(X)
        rng, rates = np.random.default_rng(0), []
        for push in (3, 6):
            Q, columns = rng.choice(fresh, 500), rng.integers(X.shape[1], size=500)
            Q[np.arange(500), columns] += rng.choice([-push, push], 500)
            blamed = [each[0] if each else -1 for each in detector.report(Q)["blame"]]
            largest = np.abs(projector.project(Q).residuals).argmax(axis=1)
            rates += [np.mean(blamed == columns), np.mean(largest == columns)]
        yield [name, *(f"{rate:.1%}" for rate in rates)]


def blame() -> None:
    print("How often the column that was pushed out is named first\n")
    header = [f"{how}, {push} sd" for push in (3, 6) for how in ("report", "Largest residual")]
    print_table(["Data", *header], blame_rows())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (alarms, novelty, blame, full_mnist)}
    for part in sys.argv[1:] or ["alarms", "novelty", "blame"]:
        parts[part]()
