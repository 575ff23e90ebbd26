"""Pricing in torch. Set ``SKHULL_DEVICE=cuda`` to run these on a GPU."""

import os
import pickle
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from hard_cases import cases
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_proved, assert_solves

from skhull import ConvexHullProjector, HullDistanceClassifier, HullMembership
from skhull._engine import tuning
from skhull._engine.pricing import device as engine

torch = pytest.importorskip("torch")
DEVICE = os.environ.get("SKHULL_DEVICE", "cpu")


@pytest.mark.parametrize("seed", range(2))
def test_hard_cases(seed):
    for case in cases(seed):
        assert_solves(case, ConvexHullProjector(device=DEVICE).fit(case.X).project(case.Q))
        proof = HullMembership(device=DEVICE).fit(case.X).separate(case.Q)
        assert_proved(proof, case.X, case.Q)


@pytest.fixture
def in_this_thread(monkeypatch):
    """Keep all work here, where torch's modes apply."""
    monkeypatch.setattr(tuning, "BRIEF_WORK", np.inf)
    monkeypatch.setattr(tuning, "UNWATCHED_WORK", np.inf)


class Accelerator(torch.overrides.TorchFunctionMode):
    """Note the largest float64 tensor, and perhaps round factors as TF32 does."""

    def __init__(self, *, is_tf32):
        super().__init__()
        self.is_tf32, self.largest_float64 = is_tf32, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if self.is_tf32 and "matmul" in function.__name__ and args[0].dtype == torch.float32:
            args = [
                (factor.view(torch.int32) & -(2**13)).view(torch.float32) for factor in args
            ]
        result = function(*args, **kwargs or {})
        if getattr(result, "dtype", None) is torch.float64:
            self.largest_float64 = max(self.largest_float64, result.numel())
        return result


@contextmanager
def matmul_precision(name):
    """Let a GPU use TF32, and a CPU bfloat16, if it has them."""
    previous = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(name)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(previous)


def autocast(dtype):
    return torch.autocast(torch.device(DEVICE).type, dtype)


@pytest.fixture(
    params=[
        pytest.param(partial(autocast, torch.bfloat16), id="autocast_bfloat16"),
        pytest.param(partial(autocast, torch.float16), id="autocast_float16"),
        pytest.param(partial(matmul_precision, "high"), id="high"),
        pytest.param(partial(matmul_precision, "medium"), id="medium"),
        pytest.param(partial(Accelerator, is_tf32=True), id="simulated_tf32"),
    ]
)
def reduced_precision(request, in_this_thread):
    with request.param():
        yield


@pytest.mark.usefixtures("reduced_precision")
def test_reduced_precision_never_decides():
    for case in cases(0):
        projector = ConvexHullProjector(device=DEVICE, n_jobs=1).fit(case.X)
        assert_solves(case, projector.project(case.Q))


@pytest.mark.usefixtures("reduced_precision")
@pytest.mark.parametrize(("m", "n", "d"), [(2, 7, 5), (65, 1001, 30), (513, 4096, 256)])
def test_products_have_the_accuracy_of_float32(m, n, d, rng):
    probes, lines = rng.random((m, d), np.float32), rng.random((n, d), np.float32)
    probes[-1, :-1], probes[-1, -1] = 0, engine._CANARY
    scores = engine._multiply(*(torch.from_numpy(side).to(DEVICE) for side in (probes, lines)))
    exact = probes[:-1].astype(float) @ lines.T
    assert_allclose(scores.cpu().numpy(), exact, rtol=d * 2.0**-24)


def test_autocast_needs_no_float64(rng):
    X, Q = rng.normal(size=(2, 50, 8))
    with autocast(torch.bfloat16), Accelerator(is_tf32=False) as accelerator:
        ConvexHullProjector(device=DEVICE, n_jobs=1).fit(X).project(Q)
    assert accelerator.largest_float64 == 0  # MPS has none.


@pytest.mark.usefixtures("in_this_thread")
def test_tf32_does_not_copy_the_training_rows(rng):
    X, Q = rng.random((40_000, 126), np.float32), rng.normal(size=(4, 126))
    with Accelerator(is_tf32=True) as accelerator:
        there = ConvexHullProjector(device=DEVICE, n_jobs=1).fit(X).project(Q)
    assert 0 < accelerator.largest_float64 < X.size / 4
    assert_allclose(there.distances, ConvexHullProjector().fit(X).project(Q).distances)


def test_leave_out_and_local_hulls_over_several_products(rng, monkeypatch):
    monkeypatch.setattr(engine, "DEVICE_SCORES", 2**20)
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
    with pytest.raises(ImportError, match="Install torch"):
        ConvexHullProjector(device="cpu").fit(np.eye(2))
