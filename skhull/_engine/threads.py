"""Running blocks of queries in threads, each with single-threaded BLAS."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Event, Lock

import scipy.linalg  # noqa: F401  Loads the BLAS that kernels call, so that limits reach it.
from joblib import cpu_count, effective_n_jobs
from threadpoolctl import ThreadpoolController

_lock = Lock()
_limit = ExitStack()
_n_users = 0


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _n_cpus() -> int:
    return cpu_count()


def count_threads(n_jobs: int | None) -> int:
    """Follow ``n_jobs`` if it is given, and otherwise the limit on BLAS."""
    if n_jobs is not None:
        return effective_n_jobs(n_jobs)
    return min([_n_cpus(), *(library.num_threads for library in _blas().lib_controllers)])


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    # The limit is process-wide, so overlapping calls share one.
    global _n_users
    with _lock:
        if not _n_users:
            _limit.enter_context(_blas().limit(limits=1))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if not _n_users:
                _limit.close()


def run(
    tasks: Sequence[Iterator[None]], n_threads: int, on_done: Callable[[int], object] = int
) -> None:
    """Exhaust each task. On an error or Ctrl-C, all stop at their next pause."""
    stop = Event()

    def exhaust(number: int) -> int:
        for _ in tasks[number]:
            if stop.is_set():
                break
        return number

    with single_threaded_blas():
        if min(n_threads, len(tasks)) <= 1:
            for number in range(len(tasks)):
                on_done(exhaust(number))
            return
        executor = ThreadPoolExecutor(n_threads)
        try:
            pending = {executor.submit(exhaust, number) for number in range(len(tasks))}
            while pending:
                # Without a time-out, Ctrl-C cannot wake this thread on every system.
                done, pending = wait(pending, 0.1, FIRST_COMPLETED)
                for future in done:
                    on_done(future.result())
        finally:
            stop.set()
            executor.shutdown(cancel_futures=True)
