"""Threads and the limit on BLAS. These hold for any BLAS, whatever the scope of its count."""

import itertools
import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from inspect import CO_GENERATOR

import pytest
from joblib import cpu_count
from numpy.testing import assert_array_equal
from threadpoolctl import LibController, ThreadpoolController, threadpool_limits

from skhull import ConvexHullProjector
from skhull._engine import loop
from skhull._engine.runtime import threads
from skhull._engine.runtime.interrupts import Interrupted, check_interrupt, interrupt_flag
from skhull._engine.runtime.threads import count_threads, map_in_threads, single_threaded_blas

LOADED = ThreadpoolController()


class PerThread(LibController):
    """A library that keeps a count for each thread, as MKL does."""

    user_api, internal_api = "blas", "per_thread"

    def __init__(self):
        self.local = threading.local()

    def get_num_threads(self):
        return getattr(self.local, "count", 3)

    def set_num_threads(self, num_threads):
        self.local.count = num_threads

    def get_version(self):
        return None


@pytest.fixture(params=["installed", "per_thread"])
def blas(request, monkeypatch):
    """Give a function that reads the counts. No outer limit may hide what is left of ours."""
    libraries = LOADED.select(user_api="blas").lib_controllers
    if request.param == "per_thread":
        libraries = [PerThread()]
        monkeypatch.setattr(threads, "_libraries", lambda: libraries)
    elif LOADED.select(threading_layer="openmp"):
        libraries = LOADED.select(user_api="openmp").lib_controllers
    return lambda: {library.num_threads for library in libraries}


class Caller(ThreadPoolExecutor):
    """A thread that does as it is told, one step at a time."""

    def __init__(self):
        super().__init__(1)
        self.limits = ExitStack()

    def do(self, function, *arguments):
        return self.submit(function, *arguments).result()

    def enter(self):
        self.do(self.limits.enter_context, single_threaded_blas())

    def leave(self):
        self.do(self.limits.close)


@pytest.fixture
def callers():
    with Caller() as first, Caller() as second, Caller() as third:
        yield first, second, third
        for caller in (first, second, third):
            caller.leave()


def in_forked_daemon(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(function()), daemon=True)
    process.start()
    try:
        assert receiver.poll(60), "The child hangs."
        return receiver.recv()
    finally:
        process.kill()
        process.join()


needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")


def test_default_follows_the_limit_on_blas():
    with threadpool_limits(1):
        assert (count_threads(None), count_threads(3)) == (1, 3)


@pytest.mark.parametrize(
    ("veclib", "omp", "expected"), [("2", "", 2), ("", "3", 3), ("0", "many", 8), ("99", "", 8)]
)
def test_a_blas_that_cannot_be_seen_is_limited_by_variables(veclib, omp, expected, monkeypatch):
    monkeypatch.setattr(threads, "_libraries", list)  # As with Accelerate.
    monkeypatch.setattr(threads, "_n_cpus", lambda: 8)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", veclib)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    assert count_threads(None) == expected


def test_negative_counts_follow_joblib():
    assert [count_threads(n) for n in (-1, -2, -9999)] == [cpu_count(), cpu_count() - 1 or 1, 1]


@needs_fork
def test_a_daemon_process_has_threads():
    assert in_forked_daemon(lambda: (count_threads(8), count_threads(-1))) == (8, cpu_count())


@pytest.mark.usefixtures("blas")
def test_our_own_limit_is_not_taken_for_the_users(callers):
    expected = count_threads(None)
    callers[0].enter()
    assert count_threads(None) == callers[0].do(count_threads, None) == expected


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_calls_may_end_in_any_order(order, callers, blas):
    before = blas()
    for caller in callers:
        caller.enter()
    for number in order:
        assert callers[number].do(blas) == {1}
        callers[number].leave()
    assert [blas(), *(caller.do(blas) for caller in callers)] == [before] * 4


def test_a_nested_call_leaves_the_limit_on(blas):
    before = blas()
    with single_threaded_blas():
        map_in_threads(print, [], 1)
        assert blas() == {1}
    assert blas() == before


def test_a_call_may_outlast_the_thread_that_holds_the_users_limit(callers, blas):
    with threadpool_limits(2):
        before = blas()
        with single_threaded_blas():
            callers[0].enter()
        assert callers[0].do(blas) == {1}
        callers[0].leave()
        assert blas() == before


@pytest.mark.parametrize("limit", [1, 3])
def test_a_call_may_outlast_the_users_limit(limit, callers, blas):
    with threadpool_limits(2):
        before = blas()
        with threadpool_limits(limit):
            callers[0].enter()
        callers[0].leave()
        assert blas() == before


def test_the_users_limits_work_afterwards_in_any_thread(callers):
    def limited():
        with threadpool_limits(1):
            return count_threads(None)

    callers[0].enter()
    callers[1].enter()
    callers[0].leave()
    callers[1].leave()
    assert [limited(), *(caller.do(limited) for caller in callers)] == [1] * 4


def test_overlapping_calls_agree_and_restore_blas(rng, blas):
    X, Q = rng.normal(size=(2, 1000, 20))
    before, projector = blas(), ConvexHullProjector(n_jobs=2).fit(X)
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(projector.transform, [Q[:300]] * 8))
    assert blas() == before
    assert_array_equal(results, [projector.transform(Q[:300])] * 8)


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("fails", [False, True])
def test_workers_are_limited_until_they_end(n_threads, fails, blas):
    before, seen = blas(), set()

    def task(_):
        seen.update(blas())
        if fails:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) if fails else nullcontext():
        map_in_threads(task, range(4), n_threads)
    assert (seen, blas()) == ({1}, before)


def test_ctrl_c_at_any_moment_restores_blas_and_frees_the_lock(blas, monkeypatch):
    monkeypatch.setattr(threads, "_lock", threading.RLock())  # No other test can hang on it.

    def is_interrupted(moment):
        moments = itertools.count()

        def interrupt(frame, event, _):
            # Python looks for signals as its functions begin, and as those of C return.
            code = frame.f_code
            is_ours = code.co_filename == threads.__file__ and not code.co_flags & CO_GENERATOR
            if is_ours and event in ("call", "c_return") and next(moments) == moment:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            map_in_threads(print, [], count_threads(None))
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return False

    before = blas()
    for moment in itertools.takewhile(is_interrupted, itertools.count()):
        assert blas() == before, moment
        assert not threads._lock._is_owned(), moment
    assert moment > 10


@needs_fork
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_fork_ends_the_calls_of_other_threads(callers, blas):
    def child():
        first = blas()
        with Caller() as caller:
            caller.enter()
            during = caller.do(blas)
            caller.leave()
        return first, during, blas()

    before = blas()
    callers[0].enter()
    assert in_forked_daemon(child) == (before, {1}, before)


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_stops_running_and_waiting_tasks(n_threads, blas):
    before = blas()
    started, finished, tick = [], [], threading.Event()

    def task(number):
        started.append(number)
        for step in range(1000):
            tick.wait(0.002)
            if (number, step) == (0, 20):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            check_interrupt()
        finished.append(number)

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(task, range(50), n_threads)
    assert len(started) <= 2 * n_threads
    assert not finished
    assert blas() == before


@pytest.mark.parametrize("n_jobs", [None, 1])
@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_reaches_into_one_long_solve(n_jobs, rng, monkeypatch):
    X, advance, ends = rng.normal(size=(2500, 1000)), loop.advance_descents, []

    def interrupted(rows, block, *arguments):
        # Interrupt the first solve that has hundreds of rows to factor, and see how it ends.
        if block.points.states["size"][0] > 200:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while not interrupt_flag()[0]:
                threading.Event().wait(0.001)
        try:
            return advance(rows, block, *arguments)
        except Interrupted:
            ends.append("within the kernel")
            raise

    monkeypatch.setattr(loop, "advance_descents", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ConvexHullProjector(n_jobs=n_jobs).fit(X).project([X.mean(axis=0)])
    assert ends == ["within the kernel"]
