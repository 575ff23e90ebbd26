import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from hard_cases import cases
from messy_data import FAMILIES, draw
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullMembership,
    HullOutlierDetector,
)
from skhull._engine import ShardedTable
from skhull._engine.shards import worker

distributed = pytest.importorskip("distributed")
dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")

CASES = list(cases(0))
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(scope="module")
def cluster():
    # Compiling here first lets the workers load the kernels from the cache.
    X = np.random.default_rng(0).normal(size=(500, 20))
    ConvexHullProjector().fit(X).project(X[:8] / 4 + X[8:16])
    ConvexHullProjector().fit(X[:, :2]).project(X[:100, :2] / 2)
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current(), dask.config.set(scheduler="distributed"):
        yield cluster


@pytest.fixture
def data(rng):
    X = rng.normal(size=(600, 5))
    return X, np.vstack([X[:10] * 0.3, rng.normal(size=(20, 5)) * 2])


def in_shards(X, count=3):
    return da.from_array(X, chunks=(-(-len(X) // count), *X.shape[1:]))


def assert_same_projection(result, expected):
    assert result.converged.all()
    for name in ("distances", "lower_bounds", "points", "residuals"):
        assert_allclose(getattr(result, name), getattr(expected, name), atol=1e-10)
    assert_allclose(result.weights.toarray(), expected.weights.toarray(), atol=1e-9)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.sweep
def test_shards_solve_the_hard_cases(client, case):
    result = ConvexHullProjector().fit(in_shards(case.X, 2)).project(case.Q)
    single = ConvexHullProjector().fit(case.X).project(case.Q)
    X = case.X.astype(float)
    error = 1e-12 * np.maximum(np.linalg.norm(np.ptp(X, axis=0)), case.distances)
    assert np.all(np.abs(result.distances - single.distances) <= error)
    assert np.all(np.abs(result.distances - case.distances) <= error)
    assert np.all(result.lower_bounds <= case.distances + error)
    assert_array_equal(result.distances[case.distances == 0], 0)
    rebuilt = (case.Q - X[0]) - result.weights @ (X - X[0])
    assert np.all(np.abs(np.linalg.norm(rebuilt, axis=1) - case.distances) <= error)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_shards_prove_the_same_verdicts(client, case):
    proof = HullMembership().fit(in_shards(case.X, 2)).separate(case.Q)
    assert_array_equal(proof.inside, HullMembership().fit(case.X).contains(case.Q))
    assert_allclose(proof.weights.sum(axis=1), proof.inside)
    normals, offsets = proof.normals[~proof.inside], proof.offsets[~proof.inside]
    assert np.all(offsets >= case.X @ normals.T)
    assert np.all(offsets < np.sum(case.Q[~proof.inside] * normals, axis=1))


def test_weights_are_by_global_row_and_most_local(client, data):
    X, Q = data
    model, single = ConvexHullProjector().fit(in_shards(X, 5)), ConvexHullProjector().fit(X)
    assert_same_projection(model.project(Q), single.project(Q))
    assert_allclose(model.transform(da.from_array(Q, chunks=7)), single.transform(Q))
    assert_allclose(model.score(Q), single.score(Q))
    assert_array_equal(model.rows_[np.array([599, 3, 3, 240])], X[[599, 3, 3, 240]])


def test_batches_come_back_in_order(client, data, capsys):
    X, Q = data
    with config_context(working_memory=0.005):
        result = ConvexHullProjector(verbose=True).fit(in_shards(X, 2)).project(Q)
    assert_same_projection(result, ConvexHullProjector().fit(X).project(Q))
    assert "30/30" in capsys.readouterr().err


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.sweep
def test_shards_give_the_weights_of_one_process(client, family):
    X, Q, *_ = draw(family, 0)
    there, here = (ConvexHullProjector(output="weights").fit(A) for A in (in_shards(X), X))
    assert_allclose(there.transform(Q).toarray(), here.transform(Q).toarray(), atol=1e-9)
    there, here = (HullMembership().fit(A) for A in (in_shards(X), X))
    assert_array_equal(there.contains(Q), here.contains(Q))


def test_shards_leave_rows_out(client, rng):
    X = rng.integers(4, size=(90, 3))  # A lattice, with copies within and between the shards.
    X = np.vstack([X, X[:30]])  # The last shard has no row of its own.
    there, here = ConvexHullProjector(), ConvexHullProjector()
    for groups in (None, rng.integers(5, size=120)):
        expected = here.fit_transform(X, groups=groups)
        assert_allclose(there.fit_transform(in_shards(X, 4), groups=groups), expected)
        assert_same_projection(there.project(groups=groups), here.project(groups=groups))


def test_traffic_does_not_grow_with_the_shards(client, rng, monkeypatch):
    X, Q = rng.normal(size=(20_000, 30)), np.full((2, 30), 3)
    submit, expected, tasks = ShardedTable._submit, ConvexHullProjector().fit(X).project(Q), []

    def recorded(self, function, *arguments):
        tasks.append((function, arguments[-1]))
        return submit(self, function, *arguments)

    model = ConvexHullProjector().fit(in_shards(X, 16))
    monkeypatch.setattr(ShardedTable, "_submit", recorded)
    assert_allclose(model.transform(Q)[:, 0], expected.distances)
    requests = [request for function, request in tasks if function is worker.price]
    assert len(requests) <= 2 * len({id(request) for request in requests})  # One a worker.
    assert 0 < sum(len(rows) for function, rows in tasks if function is worker.take) < 1000


def test_stopping_early_leaves_honest_bounds(client, rng):
    X, Q = rng.normal(size=(600, 40)), rng.normal(size=(8, 40))
    truth = ConvexHullProjector().fit(X).project(Q).distances
    model = ConvexHullProjector(tol=0.2).fit(in_shards(X))
    loose = model.project(Q)
    assert np.all(loose.lower_bounds >= 0.8 * loose.distances)
    with pytest.warns(ConvergenceWarning):
        short = model.set_params(max_steps=2).project(Q)
    for result in (loose, short):
        assert np.all(result.lower_bounds <= truth + 1e-12)
        assert np.all(truth <= result.distances + 1e-12)


def test_any_chunks_will_do(client, rng):
    X, Q = rng.integers(0, 99, (90, 3, 4)), rng.integers(0, 99, (6, 3, 4))
    keep = np.arange(90) // 30 != 1  # Empties a chunk, and hides the sizes of all.
    filtered = da.from_array(X, chunks=(30, 2, 3))[da.from_array(keep, chunks=30)]
    single = ConvexHullProjector().fit(X[keep])
    assert_same_projection(ConvexHullProjector().fit(filtered).project(Q), single.project(Q))
    few = ConvexHullProjector().fit(Q)
    assert_allclose(few.transform(filtered).compute(), few.transform(X[keep]))


def test_what_shards_cannot_do_says_what_to_do(client, data):
    X, Q = data
    model = ConvexHullProjector().fit(in_shards(X))
    for refused, error in [
        (lambda: pickle.dumps(model), TypeError),
        (lambda: ConvexHullProjector(solver="greedy").fit(in_shards(X)), ValueError),
    ]:
        with pytest.raises(error, match=r"X\.compute\(\)"):
            refused()
    with pytest.raises(ValueError, match="NaN"):
        clone(model).fit(in_shards(np.where(X > 3, np.nan, X)))
    with pytest.raises(ValueError, match="0 samples"):
        clone(model).fit(da.zeros((0, 5)))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        clone(model).fit(in_shards(X)[:, in_shards(X)[0] > 0])
    assert pickle.loads(pickle.dumps(model.fit(X))).transform(Q).shape == (30, 1)


def test_shards_need_a_running_client(cluster, data):
    X, Q = data
    with pytest.raises(ValueError, match=r"Start a dask\.distributed\.Client"):
        HullMembership().fit(in_shards(X))
    with distributed.Client(cluster.scheduler.address):
        model = ConvexHullProjector().fit(in_shards(X))
    with pytest.raises(RuntimeError, match="closed"):
        model.transform(Q)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (ConvexHullProjector(output=("distance", "residual")), "transform"),
        (ConvexHullProjector(solver="greedy"), "score_samples"),
        (HullMembership(), "contains"),
        (HullMembership(), "predict"),
        (HullOutlierDetector(), "predict"),
        (HullOutlierDetector(), "p_values"),
        (HullOutlierDetector(metric="euclidean"), "p_values"),
        (HullOutlierDetector(), "decision_function"),
        (HullDistanceClassifier(), "predict"),
        (HullDistanceClassifier(), "decision_function"),
        (HullDistanceClassifier(), "predict_proba"),
        (HullDistanceClassifier(n_neighbors=9), "transform"),
    ],
)
def test_dask_queries_give_dask_arrays(client, data, model, method):
    X, Q = data
    answer = getattr(model.fit(X, np.where(X[:, 0] > 0, "right", "left")), method)
    lazy, expected = answer(da.from_array(Q, chunks=(8, 2))), answer(Q)
    assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, expected.shape, expected.dtype)
    compare = assert_allclose if expected.dtype == float else assert_array_equal
    compare(lazy.compute(), expected)


def test_result_objects_hold_dask_arrays_without_a_cluster(data):
    X, Q = data
    model, lazy = ConvexHullProjector().fit(X), da.from_array(Q, chunks=8)
    result = model.project(lazy)
    assert isinstance(result.weights, da.Array)
    assert_same_projection(dask.compute(result)[0], model.project(Q))
    test = HullMembership().fit(X)
    assert_allclose(test.separate(lazy).normals.compute(), test.separate(Q).normals)
    classifier = HullDistanceClassifier().fit(X, X[:, 0] > 0)
    (by_class,) = dask.compute(classifier.project(lazy))
    assert_same_projection(by_class[True], classifier.project(Q)[True])


def test_nothing_is_computed_until_asked(data):
    X, Q = data
    model = ConvexHullProjector().fit(X)
    expected, lazy = model.transform(Q), model.transform(da.from_array(Q, chunks=8))
    broken = model.transform(da.full((4, 5), np.nan))
    with pytest.raises(ValueError, match="NaN"):
        broken.compute()
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.transform(da.zeros((4, 6)))
    model.fit(X + 100)
    assert_allclose(lazy.compute(), expected)


def test_the_graph_holds_the_model_once(client, data):
    X, Q = data[0].repeat(40, axis=0), da.from_array(data[1], chunks=1)
    lazy = ConvexHullProjector().fit(X).transform(Q)
    assert X.nbytes < len(pickle.dumps(dict(lazy.dask))) < 1.25 * X.nbytes
    assert lazy.compute().shape == (30, 1)


def test_lazy_answers_outlive_workers_and_clients(data):
    X, Q = data
    model, queries = ConvexHullProjector().fit(X), da.from_array(Q, chunks=8)
    expected, options = model.transform(Q), {"processes": False, "protocol": "inproc://"}
    with (
        distributed.LocalCluster(
            n_workers=0, dashboard_address="127.0.0.1:0", **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        lazy = model.transform(queries)
        assert_allclose(lazy.compute(scheduler="threads"), expected)
        for _ in range(2):  # The second worker has nothing of the first.
            cluster.scale(1)
            assert_allclose(client.compute(lazy).result(timeout=60), expected)
            cluster.scale(0)
            cluster.sync(cluster._correct_state)
    assert_allclose(lazy.compute(), expected)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("estimator", [ConvexHullProjector, HullDistanceClassifier])
def test_dask_queries_give_the_frames_that_are_asked_for(estimator, library, data):
    X, Q = data
    model, queries = estimator().fit(X, X[:, 0] > 0), da.from_array(Q, chunks=8)
    expected = model.transform(Q)
    with config_context(transform_output=library):
        frames = [model.transform(queries)]
    frames += [model.set_output(transform=library).transform(queries)]
    for frame in frames:
        assert isinstance(frame, sys.modules[library].DataFrame)
        assert list(frame.columns) == list(model.get_feature_names_out())
        assert_allclose(frame.to_numpy(), expected)
    assert isinstance(model.set_output(transform="default").transform(queries), da.Array)


def test_dask_is_not_imported_for_other_data():
    code = (
        "import sys, skhull; skhull.HullMembership().fit([[0]]); print('dask' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_worker_may_die_between_rounds(client, data, monkeypatch):
    X, Q = data
    model, killed = ConvexHullProjector().fit(in_shards(X, 4)), []
    map_workers, only_once = ShardedTable.map_workers, threading.Lock()

    def fatal(self, function, request, *others):
        is_under_way = function is worker.price and request.duals.directions.any()
        if is_under_way and only_once.acquire(blocking=False):
            holder = client.who_has(self.shards[:1])[self.shards[0].key][0]
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)
        return map_workers(self, function, request, *others)

    monkeypatch.setattr(ShardedTable, "map_workers", fatal)
    assert_same_projection(model.project(Q), ConvexHullProjector().fit(X).project(Q))
    client.wait_for_workers(2, timeout=30)
    assert killed[0] not in client.run(os.getpid).values()


def test_the_detector_reads_a_dask_array_with_gaps(data):
    X, Q = data[0], np.where(data[1] > 2, np.nan, data[1])
    expected = HullOutlierDetector().fit(X).p_values(Q)
    detector = HullOutlierDetector().fit(in_shards(X))
    assert_array_equal(detector.p_values(in_shards(Q)).compute(), expected)
    assert_array_equal(detector.report(in_shards(Q))["p_value"], expected)
