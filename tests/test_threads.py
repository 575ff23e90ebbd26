import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from skhull import ConvexHullProjector
from skhull._engine.threads import count_threads, run


def blas_threads():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]


def test_default_follows_the_limit_on_blas():
    with threadpool_limits(1):
        assert (count_threads(None), count_threads(3)) == (1, 3)


def test_overlapping_calls_agree_and_restore_blas(rng):
    X, Q = rng.normal(size=(2, 1000, 20))
    projector = ConvexHullProjector(n_jobs=2).fit(X)
    with threadpool_limits(2), ThreadPoolExecutor(4) as executor:
        before = blas_threads()
        results = list(executor.map(projector.transform, [Q[:300]] * 8))
        assert blas_threads() == before
    assert_array_equal(results, [projector.transform(Q[:300])] * 8)


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_stops_running_and_waiting_tasks(n_threads):
    started, finished, tick = [], [], threading.Event()

    def task(number):
        started.append(number)
        for step in range(1000):
            tick.wait(0.002)
            if (number, step) == (0, 20):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            yield
        finished.append(number)

    with pytest.raises(KeyboardInterrupt):
        run([task(number) for number in range(50)], n_threads, print)
    assert len(started) <= 2 * n_threads
    assert not finished
