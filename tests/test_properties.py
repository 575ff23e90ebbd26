"""Every estimator on messy data: each proof holds, and each query has one answer.

``SKHULL_SEEDS=50`` runs that many seeds in place of one.
"""

import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from messy_data import FAMILIES, N_EACH, draw
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, assert_proved, spread, with_dense_parts
from routes import ROUTES, staying_sparse, taking
from scipy import sparse
from sklearn.base import clone, is_regressor

import skhull

SEEDS = range(int(os.environ.get("SKHULL_SEEDS", 1)))
CONTAINERS = [
    np.asfortranarray,
    torch.tensor,
    lambda X: pd.DataFrame(X).add_prefix("x"),
    # polars has no float16 in all releases.
    lambda X: X if X.dtype == np.float16 else pl.DataFrame(X, orient="row"),
]


@pytest.fixture(params=[(name, seed) for name in FAMILIES for seed in SEEDS], ids=str)
def case(request):
    return draw(*request.param)


def answers(model, methods, case, *, order=None, container=np.asarray, alone=False):
    """Give each method's answer as an array, with weights in the first order of the rows."""
    order = np.arange(len(case.X)) if order is None else order
    y = case.targets if is_regressor(model) else case.labels
    model = clone(model).fit(container(case.X[order]), y[order])
    found = {}
    for name, method in methods.items():
        parts = [method(model, container(Q)) for Q in np.split(case.Q, len(case.Q) ** alone)]
        is_sparse = sparse.issparse(parts[0])
        found[name] = (
            sparse.vstack(parts).toarray()[:, np.argsort(order)]
            if is_sparse
            else np.concatenate(parts)
        )
    return found


def assert_one_answer(model, methods, case, *, routes=ROUTES, lengths=()):
    """Compare with one query a call, shuffled rows, each route and each container."""
    order = np.random.default_rng(0).permutation(len(case.X))
    expected = answers(model, methods, case)
    variants = {
        "alone": answers(model, methods, case, alone=True),
        "shuffled": answers(model, methods, case, order=order),
    }
    for route in routes:
        with taking(route):
            variants[route] = answers(model, methods, case, order=order[::-1])
    for number, container in enumerate(CONTAINERS):
        variants[f"container {number}"] = answers(model, methods, case, container=container)
    for variant, found in variants.items():
        for name, values in found.items():
            atol = 1e-11 * spread(case.X) if name in lengths else 1e-8
            assert_allclose(
                values * 1.0, expected[name] * 1.0, 1e-9, atol, err_msg=f"{name}, {variant}"
            )
    return expected


def calling(*names):
    return {name: lambda model, Q, name=name: getattr(model, name)(Q) for name in names}


def test_membership(case):
    def proof_weights(model, Q):
        proof = model.separate(Q)
        assert_array_equal(proof.inside, model.contains(Q))
        return proof.weights

    methods = calling("contains") | {"weights": proof_weights}
    inside = assert_one_answer(skhull.HullMembership(), methods, case)["contains"]
    assert inside[: 3 * N_EACH].all()
    for route in ROUTES:
        with taking(route):
            assert_proved(skhull.HullMembership().fit(case.X).separate(case.Q), case.X, case.Q)


def test_projector(case):
    methods = calling("score_samples") | {"weights": lambda model, Q: model.project(Q).weights}
    assert_one_answer(skhull.ConvexHullProjector(), methods, case, lengths=["score_samples"])
    for route in ROUTES:
        with taking(route):
            result = skhull.ConvexHullProjector().fit(case.X).project(case.Q)
        assert_certified(result, case.X, case.Q)
        assert not result.distances[:N_EACH].any()


@pytest.mark.parametrize("options", [{}, {"n_neighbors": 8, "locality": 0.1}], ids=str)
def test_classifier(case, options):
    methods = calling("predict", "transform")
    methods["argmax"] = lambda model, Q: model.decision_function(Q).argmax(axis=1)
    model = skhull.HullDistanceClassifier(**options)
    found = assert_one_answer(model, methods, case, lengths=["transform"])
    assert_array_equal(found["predict"], found["argmax"])
    probabilities = model.fit(case.X, case.labels).predict_proba(case.Q)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(case.Q))


@pytest.mark.filterwarnings("ignore:Too few to calibrate on")
def test_detector(case):
    model, methods = skhull.HullOutlierDetector(), calling("p_values", "predict")
    assert_one_answer(model, methods, case, routes=["tree", "device"])
    report = model.fit(case.X).report(case.Q)
    assert_array_equal(report["inside"], skhull.HullMembership().fit(case.X).contains(case.Q))


def test_sparse_route(case):
    """Weights that tie to within rounding need only be the same on this route."""
    X, Q = (sparse.csr_array(x, dtype=np.result_type(x, "f4")) for x in (case.X, case.Q))
    dense_X, dense_Q, order = X.toarray(), Q.toarray(), np.arange(len(case.X))[::-1]
    classifier = skhull.HullDistanceClassifier(n_neighbors=8, locality=0.1)
    with staying_sparse():
        proofs = with_dense_parts(skhull.HullMembership().fit(X).separate(Q))
        result = with_dense_parts(skhull.ConvexHullProjector().fit(X).project(Q))
        shuffled = skhull.ConvexHullProjector().fit(X[order]).project(Q[::-2])
        by_class = clone(classifier).fit(X, case.labels).transform(Q)
    assert_proved(proofs, dense_X, dense_Q)
    assert_certified(result, dense_X, dense_Q)
    assert_array_equal(shuffled.weights.toarray()[:, order], result.weights.toarray()[::-2])

    assert_array_equal(proofs.inside, skhull.HullMembership().fit(dense_X).contains(dense_Q))
    for found, model in (
        (result.distances[:, None], skhull.ConvexHullProjector()),
        (by_class, classifier),
    ):
        expected = model.fit(dense_X, case.labels).transform(dense_Q)
        assert_allclose(found, expected, 1e-9, 1e-11 * spread(case.X))


@pytest.mark.parametrize(
    "model",
    [
        skhull.SimplicialRegressor(),
        skhull.SimplicialRegressor(outside="nearest"),
        skhull.InterpolatingNeighborsRegressor(),
        skhull.HilbertKernelRegressor(),
    ],
    ids=repr,
)
def test_regressors(case, model):
    routes = ROUTES if hasattr(model, "outside") else ()
    found = assert_one_answer(model, calling("predict"), case, routes=routes)
    own = [case.targets[(row == case.X).all(axis=1)].mean() for row in case.X[:N_EACH]]
    assert_allclose(found["predict"][:N_EACH], own, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        skhull.SimplicialClassifier(),
        skhull.InterpolatingNeighborsClassifier(),
        skhull.HilbertKernelClassifier(),
    ],
    ids=repr,
)
def test_interpolating_classifiers(case, model):
    found = assert_one_answer(model, calling("predict", "predict_proba"), case, routes=())
    assert_array_equal(found["predict"], found["predict_proba"].argmax(axis=1))
