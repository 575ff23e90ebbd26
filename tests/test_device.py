"""Pricing in torch. Set ``SKHULL_DEVICE=cuda`` to run these on a GPU."""

import os
import pickle
import sys

import numpy as np
import pytest
from hard_cases import cases
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_proved, assert_solves

from skhull import ConvexHullProjector, HullDistanceClassifier, HullMembership
from skhull._engine import device as engine

torch = pytest.importorskip("torch")
DEVICE = os.environ.get("SKHULL_DEVICE", "cpu")


@pytest.mark.parametrize("seed", range(2))
def test_hard_cases(seed):
    for case in cases(seed):
        assert_solves(case, ConvexHullProjector(device=DEVICE).fit(case.X).project(case.Q))
        proof = HullMembership(device=DEVICE).fit(case.X).separate(case.Q)
        assert_proved(proof, case.X, case.Q)


def test_reduced_precision_never_decides():
    with torch.autocast(torch.device(DEVICE).type, torch.bfloat16):
        for case in cases(0):
            projector = ConvexHullProjector(device=DEVICE, n_jobs=1).fit(case.X)
            assert_solves(case, projector.project(case.Q))


def test_leave_out_and_local_hulls_over_several_products(rng, monkeypatch):
    monkeypatch.setattr(engine, "_SCORES", 1)
    X, y = rng.normal(size=(2500, 8)), rng.integers(2, size=2500)
    there, here = (ConvexHullProjector(device=name).fit(X) for name in (DEVICE, None))
    assert_allclose(there.project(groups=y).distances, here.project(groups=y).distances)
    there, here = (
        HullDistanceClassifier(n_neighbors=9, locality=0.1, device=name).fit(X, y)
        for name in (DEVICE, None)
    )
    assert_allclose(there.transform(X[:50] + 1), here.transform(X[:50] + 1))
    assert_array_equal(there.predict(X[:50] + 1), here.predict(X[:50] + 1))
    assert b"torch" not in pickle.dumps(there)


@pytest.mark.parametrize("name", ["cuda:99", "abacus"])
def test_a_missing_device_is_named(name):
    with pytest.raises(ValueError, match=f"{name}.*device=None"):
        ConvexHullProjector(device=name).fit(np.eye(2))


def test_missing_torch_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"skhull\[torch\]"):
        ConvexHullProjector(device="cpu").fit(np.eye(2))
