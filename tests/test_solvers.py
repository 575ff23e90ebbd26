import _thread
import sys
import threading
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from hard_cases import cases
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from skhull import ConvexHullProjector

CASES = list(cases(0))
TRIANGLE = [[0, 0], [4, 0], [0, 4]]


def installed(name):
    is_built_in = name in ("gradient_projection", "greedy")
    if not is_built_in and name not in pytest.importorskip("qpsolvers").available_solvers:
        pytest.skip(f"needs {name}")
    return name


@pytest.fixture(params=["gradient_projection", "greedy", "quadprog"])
def solver(request):
    return installed(request.param)


def assert_honest(result, X, Q, truth):
    """Check the weights and both bounds, and give the length that errors are relative to."""
    X = np.asarray(X, float)
    size = np.maximum(np.ptp(X, axis=0).max(), truth)
    assert result.weights.data.min() > 0
    assert_allclose(result.weights.sum(axis=1), 1, rtol=1e-13)
    residuals = (Q - X[0]) - result.weights @ (X - X[0])
    assert np.all(np.linalg.norm(residuals - result.residuals, axis=1) <= 1e-13 * size)
    assert np.all(np.abs(np.linalg.norm(residuals, axis=1) - result.distances) <= 1e-13 * size)
    assert np.all(result.lower_bounds <= truth + 1e-13 * size)
    assert np.all(result.distances >= truth - 1e-13 * size)
    return size


@pytest.mark.parametrize("name", ["gradient_projection", "quadprog", "daqp"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_hard_cases(case, name):
    result = ConvexHullProjector(solver=installed(name)).fit(case.X).project(case.Q)
    size = assert_honest(result, case.X, case.Q, case.distances)
    assert np.all(result.distances - result.lower_bounds <= 1.01e-6 * size)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_greedy_meets_its_tolerance_on_hard_cases(case):
    result = ConvexHullProjector(solver="greedy", tol=0.1).fit(case.X).project(case.Q)
    size = assert_honest(result, case.X, case.Q, case.distances)
    assert np.all(result.distances - result.lower_bounds <= size / 9)


@pytest.mark.parametrize("name", ["gradient_projection", "quadprog", "clarabel"])
def test_agrees_with_the_default_in_high_dimension(name, rng):
    X, Q = rng.normal(size=(1500, 40)), rng.normal(size=(6, 40))
    exact = ConvexHullProjector().fit(X).project(Q)
    result = ConvexHullProjector(solver=installed(name), n_jobs=2).fit(X).project(Q)
    assert_honest(result, X, Q, exact.distances)
    assert_allclose(result.distances, exact.distances, rtol=1e-7)
    assert_allclose(result.weights.toarray(), exact.weights.toarray(), atol=1e-4)


def test_greedy_takes_the_published_steps(rng):
    X, query = rng.normal(size=(300, 20)), rng.normal(size=20)
    point = X[np.linalg.norm(X - query, axis=1).argmin()]
    for _ in range(7):
        segment = X[(X @ (query - point)).argmax()] - point
        point = point + min(1, segment @ (query - point) / (segment @ segment)) * segment
    model = ConvexHullProjector(solver="greedy", max_steps=7).fit(X)
    with pytest.warns(ConvergenceWarning):
        assert_allclose(model.project([query]).points[0], point, atol=1e-12)


def test_tol_bounds_the_gap(solver, rng):
    X, Q = rng.random((400, 60)), rng.random((10, 60))
    truth, gaps = ConvexHullProjector().fit(X).project(Q).distances, {}
    for tol in (0.3, 0.003):
        result = ConvexHullProjector(solver=solver, tol=tol).fit(X).project(Q)
        assert_honest(result, X, Q, truth)
        gaps[tol] = (1 - result.lower_bounds / result.distances).max()
    assert gaps[0.003] <= 0.003 < gaps[0.3] <= 0.3


def test_a_step_limit_leaves_honest_bounds(solver, rng):
    X, Q = rng.normal(size=(900, 60)), rng.normal(size=(5, 60))
    with pytest.warns(ConvergenceWarning, match="5 of 5"):
        result = ConvexHullProjector(solver=solver, max_steps=1).fit(X).project(Q)
    assert not result.converged.any()
    assert_honest(result, X, Q, ConvexHullProjector().fit(X).project(Q).distances)


@pytest.mark.parametrize("groups", [None, np.arange(40) // 20], ids=["rows", "halves"])
def test_leaves_out_rows_and_groups(solver, groups, rng):
    X = rng.normal(size=(40, 12))
    X[-1] = X[0]
    result = ConvexHullProjector(solver=solver).fit(X).project(groups=groups)
    assert_honest(result, X, X, ConvexHullProjector().fit(X).project(groups=groups).distances)
    labels = np.arange(40) if groups is None else groups
    queries, rows = result.weights.nonzero()
    assert np.all(labels[queries] != labels[rows])
    with pytest.raises(ValueError, match="no rows"):
        ConvexHullProjector(solver=solver).fit(X).project(groups=np.zeros(40))


def test_prices_on_a_device(solver, rng):
    pytest.importorskip("torch")
    X, Q = rng.normal(size=(300, 20)), rng.normal(size=(5, 20))
    result = ConvexHullProjector(solver=solver, device="cpu").fit(X).project(Q)
    assert_honest(result, X, Q, ConvexHullProjector().fit(X).project(Q).distances)


def test_shows_progress(solver, capsys):
    ConvexHullProjector(solver=solver, verbose=True).fit(TRIANGLE).transform([[3, 3]] * 7)
    assert "7/7" in capsys.readouterr().err


def test_does_not_widen_the_training_rows(solver, rng):
    X = rng.integers(0, 256, (40_000, 128), np.uint8)
    model = ConvexHullProjector(solver=solver, tol=0.5, n_jobs=1).fit(X)
    model.transform(X[:4] // 2)  # Loading the kernels takes memory too.
    tracemalloc.start()
    try:
        model.transform(X[:4] // 2)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_stops_the_work(solver, rng, capsys):
    X, Q = rng.normal(size=(3000, 100)), rng.normal(size=(20_000, 100))
    model = ConvexHullProjector(solver=solver, n_jobs=1, verbose=True).fit(X)
    model.transform(X[:8])
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.transform(Q)
    timer.join()
    assert "20000/20000" not in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_back_end_that_cycles_is_stopped(case):
    result = ConvexHullProjector(solver=installed("highs")).fit(case.X).project(case.Q)
    size = assert_honest(result, case.X, case.Q, case.distances)
    gaps = result.distances - result.lower_bounds
    assert np.all((gaps <= 1.01e-6 * size)[result.converged])


@pytest.mark.parametrize("failure", [None, "ProblemError", "SolverError", "ParamError"])
def test_a_failing_back_end_is_not_replaced(failure, monkeypatch):
    model = ConvexHullProjector(solver=installed("quadprog")).fit(TRIANGLE)
    error = failure and getattr(sys.modules["qpsolvers"], failure)
    monkeypatch.setattr("qpsolvers.solve_qp", Mock(return_value=None, side_effect=error))
    with pytest.warns(ConvergenceWarning):
        result = model.project([[3, 3]])
    assert_allclose(result.distances, np.sqrt(10))
    assert result.lower_bounds[0] <= np.sqrt(2)


def test_bad_names_say_what_there_is(monkeypatch):
    with pytest.raises(TypeError, match="solver must be a name"):
        ConvexHullProjector(solver=None).fit(TRIANGLE)
    installed("quadprog")
    with pytest.raises(ValueError, match=r"'greedy'.*quadprog.*got 'gredy'"):
        ConvexHullProjector(solver="gredy").fit(TRIANGLE)
    monkeypatch.setitem(sys.modules, "qpsolvers", None)
    with pytest.raises(ImportError, match="'qp' extra"):
        ConvexHullProjector(solver="quadprog").fit(TRIANGLE)
