"""Each method beside its fastest peer: ``python -m benchmarks.methods [name ...]``."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay
from sklearn.neighbors import KNeighborsClassifier

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullMembership,
    SimplicialRegressor,
)

from . import datasets, peers
from .timing import floor, print_table, seconds

IMAGES = {"mnist": "MNIST", "cifar10_grey": "grey CIFAR-10", "cifar10": "CIFAR-10"}
# The work, the peer, and the seconds a query of each.
Race = Iterator[tuple[str, str, float, float]]


def membership() -> Race:
    for name, title in IMAGES.items():
        X, _, Q, _ = datasets.load(name, flat=True)
        ours = seconds(lambda X=X, Q=Q: HullMembership().fit(X).contains(Q)) / len(Q)
        yield f"`contains`, {title}", "the floor", ours, floor(X, Q)

    rng = np.random.default_rng(1)
    X, Q = rng.normal(size=(50_000, 64)), rng.normal(size=(2000, 64))
    ours = seconds(lambda: HullMembership().fit(X).contains(Q)) / len(Q)
    yield "`contains`, 50,000 x 64", "HiGHS", ours, peers.highs(X, Q[:1])[0]

    for d in (2, 3):
        X, Q = rng.normal(size=(2, 100_000, d))
        ours = seconds(lambda X=X, Q=Q: HullMembership().fit(X).contains(Q))
        qhull = seconds(lambda X=X, Q=Q: Delaunay(X).find_simplex(Q))
        yield f"`contains`, 100,000 x {d}", "`find_simplex`", ours / len(Q), qhull / len(Q)


def classifier() -> Race:
    for name, title in IMAGES.items():
        X, y, Q, _ = datasets.load(name, flat=True)
        X, Q = X.astype(np.float32), Q[:4000].astype(np.float32)
        hulls, peer = HullDistanceClassifier().fit(X, y), KNeighborsClassifier(5).fit(X, y)
        theirs, ours = (
            seconds(partial(model.predict, Q), repeats=2) / len(Q) for model in (peer, hulls)
        )
        yield f"Classifier `predict`, {title}", "5-NN", ours, theirs
        if name == "mnist":
            ours = seconds(partial(hulls.decision_function, Q[:2000]), repeats=1) / 2000
            yield "Classifier `decision_function`, MNIST", "5-NN", ours, theirs


def simplicial() -> Race:
    rng = np.random.default_rng(1)
    for d in (8, 32, 64):
        X, y = rng.normal(size=(8000, d)), rng.random(8000)
        Q = rng.dirichlet(np.full(8000, 0.5 * d / 8000), 1000) @ X  # Inside, as HiGHS needs.
        ours = seconds(lambda X=X, y=y, Q=Q: SimplicialRegressor().fit(X, y).predict(Q))
        yield f"Simplicial, 8,000 x {d}", "HiGHS", ours / len(Q), peers.highs(X, Q[:4], y)[0]
    for n, d in [(100_000, 2), (100_000, 3), (10_000, 4), (2000, 5)]:
        X, Q, y = *rng.random((2, n, d)), rng.random(n)
        ours = seconds(lambda X=X, y=y, Q=Q: SimplicialRegressor().fit(X, y).predict(Q))
        qhull = seconds(lambda X=X, y=y, Q=Q: LinearNDInterpolator(X, y)(Q), budget=5)
        yield f"Simplicial, {n:,} x {d}", "`LinearNDInterpolator`", ours / n, qhull / n


def small_calls() -> Race:
    from qpsolvers import solve_qp

    X, _, Q, _ = datasets.load("mnist", flat=True)
    projector = ConvexHullProjector().fit(X)
    ours = seconds(lambda: [projector.transform(q[None]) for q in Q[:50]]) / 50
    with peers.spams_process(X, Q[:16]) as process:
        spams = peers.spams(process, 16)
    if spams:
        yield "One query a call, MNIST", "SPAMS, batched", ours, spams[0]

    rng = np.random.default_rng(1)
    X, q = rng.normal(size=(40, 15)), rng.normal(size=15)
    P, c = X @ X.T + 1e-8 * np.eye(40), -X @ q
    simplex = {"A": np.ones(40), "b": np.ones(1), "lb": np.zeros(40)}
    ours = seconds(lambda: ConvexHullProjector().fit(X).transform(q[None]), repeats=500)
    peer = seconds(lambda: solve_qp(P, c, **simplex, solver="quadprog"), repeats=500)
    yield "Fit and one query, 40 x 15", "`solve_qp`, quadprog", ours, peer


def projector() -> Race:
    X, _, Q, _ = datasets.load("mnist", flat=True)
    two, one = (ConvexHullProjector(n_jobs=count).fit(X[:10_000]) for count in (2, 1))
    fresh = seconds(lambda: two.transform(Q)) / len(Q)
    ours = seconds(lambda: two.project(Q)) / len(Q)
    yield "`project`, 10,000 MNIST rows", "`transform`", ours, fresh
    yield "Leave-one-out, the same", "fresh queries", seconds(two.project) / len(Q), ours
    yield (
        "Two threads, the same",
        "one thread",
        fresh,
        seconds(lambda: one.transform(Q)) / len(Q),
    )


RACES = {f.__name__: f for f in (membership, classifier, simplicial, small_calls, projector)}


def main(names: list[str]) -> None:
    X = np.random.default_rng(0).random((2000, 2))
    for count in (9, 200):  # Load the kernels.
        ConvexHullProjector().fit(X).project(X[:count] / 2)
    rows = (
        (work, 1e3 * ours, peer, 1e3 * theirs, ours / theirs)
        for name in names
        for work, peer, ours, theirs in RACES[name]()
    )
    print_table(["Work", "ms a query", "Peer", "Its ms", "skhull / peer"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or list(RACES))
