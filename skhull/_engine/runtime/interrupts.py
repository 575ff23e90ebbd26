"""Stopping work in other threads, in the middle of a kernel if need be.

Python delivers Ctrl-C only to the main thread, and only between kernels. So long work runs in
worker threads while the caller waits. If the caller is interrupted it sets a flag, which the
workers' loops check.
"""

from threading import local

import numpy as np

from .intrinsics import is_set
from .jit import routine
from .vectors import Array

_thread = local()
_NEVER = np.zeros(1, np.uint8)


class Interrupted(Exception):
    """Unwinds a worker whose caller has stopped waiting. No user sees it."""


class MayTakeLong(Exception):
    """Tells a caller that tried some work in its own thread to hand it to workers after all."""


def new_flag() -> Array:
    return np.zeros(1, np.uint8)


def watch(flag: Array) -> None:
    """Make this the flag of the calling thread."""
    _thread.flag = flag


def interrupt_flag() -> Array:
    """Give the flag of the calling thread, to pass to kernels."""
    return getattr(_thread, "flag", _NEVER)


def require_worker() -> None:
    """Refuse to go on in a thread that no flag can stop."""
    if interrupt_flag() is _NEVER:
        raise MayTakeLong


def check_interrupt() -> None:
    """Stop if the flag is set; for loops in Python."""
    if interrupt_flag()[0]:
        raise Interrupted


@routine
def stop_if_interrupted(flag: Array) -> None:
    """Stop if the flag is set; for loops in kernels."""
    if is_set(flag):
        raise Interrupted
