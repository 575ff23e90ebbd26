"""Running blocks of queries in threads, each with single-threaded BLAS.

A library's thread count has a *scope*: the process, as in the OpenBLAS of the wheels, or one
thread, as in OpenMP and MKL. Every thread that works lowers the counts that it sees, and the
last call to leave a scope puts back what was found there.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, wraps
from threading import RLock, Thread, get_ident
from typing import ParamSpec, TypeVar

import scipy.linalg  # noqa: F401  Loads the BLAS that kernels call, so that limits reach it.
from joblib import cpu_count
from threadpoolctl import LibController, ThreadpoolController

from .interrupts import check_interrupt, new_flag, watch

Arguments = ParamSpec("Arguments")
Part = TypeVar("Part")
Result = TypeVar("Result")

_PROCESS = 0  # Any other scope is the identifier of a thread.

_lock = RLock()
_calls: dict[object, int] = {}  # The thread of each call that needs the limit.
_found: dict[tuple[LibController, int], int] = {}  # The counts to put back, and their scopes.


def _locked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Hold the lock during a call. From Python 3.14, Ctrl-C can skip the end of a ``with``."""

    @wraps(function)
    def locked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            _lock.acquire()
            return function(*args, **kwargs)
        finally:
            try:  # noqa: SIM105  Ctrl-C could come within a call to `suppress`.
                _lock.release()
            except RuntimeError:  # It came before the lock was ours.
                pass

    return locked


def count_threads(n_jobs: int | None) -> int:
    """Follow ``n_jobs`` if it is given, and otherwise the user's limit on BLAS."""
    if n_jobs is None:
        return min([_n_cpus(), *_users_limits()])
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0.")
    # Not joblib's `effective_n_jobs`: it counts processes, and a daemon may start none.
    return n_jobs if n_jobs > 0 else max(_n_cpus() + 1 + n_jobs, 1)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS for this thread. Calls may nest and overlap, and end in any order."""
    call = object()
    try:
        _enter(call)
        yield
    finally:
        try:
            _leave(call)
        except KeyboardInterrupt:
            _leave(call)
            raise


def map_in_threads(
    work: Callable[[Part], Result],
    parts: Sequence[Part],
    n_threads: int,
    on_done: Callable[[Part], object] = lambda part: None,
) -> list[Result]:
    """Do the work for each part while this thread waits. An error or Ctrl-C stops all of it."""
    flag = new_flag()
    work = single_threaded_blas()(work)
    with single_threaded_blas():
        executor = ThreadPoolExecutor(n_threads, initializer=watch, initargs=(flag,))
        try:
            futures = {executor.submit(work, part): part for part in parts}
            pending = set(futures)
            while pending:
                # Without a time-out, Ctrl-C cannot wake this thread on every system.
                done, pending = wait(pending, 0.1, FIRST_COMPLETED)
                check_interrupt()  # This thread may itself be a worker.
                for future in done:
                    future.result()
                    on_done(futures[future])
            return [future.result() for future in futures]
        finally:
            flag[0] = 1
            executor.shutdown(cancel_futures=True)


@_locked
def _users_limits() -> list[int]:
    if libraries := _libraries():
        return list(map(_users_count, libraries))
    # threadpoolctl cannot see Apple's Accelerate. joblib's workers limit it by these.
    values = [os.environ.get(x, "") for x in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")]
    return [int(value) for value in values if value.isdecimal() and int(value)]


@_locked
def _enter(call: object) -> None:
    _calls[call] = get_ident()
    # Read all before setting any, as two libraries may share a count.
    for library, count in {library: _count(library) for library in _libraries()}.items():
        if count > 1:
            scope = _PROCESS if _is_process_wide(library) else get_ident()
            _found.setdefault((library, scope), count)
            _set_count(library, 1)


@_locked
def _leave(call: object) -> None:
    """Restore the scopes that no other call is in. This can safely be repeated."""
    _calls.pop(call, None)
    is_idle = {_PROCESS: not _calls, get_ident(): get_ident() not in _calls.values()}
    for (library, scope), count in list(_found.items()):
        if is_idle.get(scope):
            if _count(library) == 1:  # Any other count is a later wish of the user's.
                _set_count(library, count)
            del _found[library, scope]


def _forget_other_threads() -> None:
    """End the calls of the threads that a fork leaves behind."""
    for library, scope in list(_found):
        if scope not in (_PROCESS, get_ident()):
            del _found[library, scope]
    for call, thread in list(_calls.items()):
        if thread != get_ident():
            _leave(call)
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_forget_other_threads,
    )


@cache
def _n_cpus() -> int:
    return cpu_count()


@cache
def _libraries() -> list[LibController]:
    loaded = ThreadpoolController()
    # An OpenBLAS that is built on OpenMP heeds OpenMP's count, not its own.
    apis = ["blas", "openmp"] if loaded.select(threading_layer="openmp") else ["blas"]
    return loaded.select(user_api=apis).lib_controllers


@cache
def _is_process_wide(library: LibController) -> bool:
    """Tell whether a count above 1 can be lowered from another thread."""
    count, other = _count(library), Thread(target=_set_count, args=(library, 1))
    try:
        other.start()
        other.join()
        return _count(library) == 1
    finally:
        _set_count(library, count)


def _users_count(library: LibController) -> int:
    """Give the count that this thread would see but for our own limit."""
    if (count := _count(library)) > 1:
        return count
    return _found.get((library, _PROCESS)) or _found.get((library, get_ident()), 1)


def _count(library: LibController) -> int:
    return library.num_threads or 1


def _set_count(library: LibController, count: int) -> None:
    # From threadpoolctl 3.8, the plain setter of OpenBLAS ignores all threads but the first
    # to use it, and the last call to leave is seldom in that thread.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)
