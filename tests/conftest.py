import gc
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("quick")


def pytest_configure(config):
    if sys.platform == "darwin":  # On an M4, Accelerate sets floating-point flags for nothing.
        config.addinivalue_line("filterwarnings", "ignore:.* encountered in matmul")


def pytest_generate_tests(metafunc):
    """Drop the memory addresses that estimators print, as parallel runs need equal names."""

    def without_addresses(name):
        return lambda value: re.sub(r"at0x[0-9a-fA-F]+", "", str(name(value) or "")) or None

    for mark in metafunc.definition.iter_markers("parametrize"):
        if callable(mark.kwargs.get("ids")):
            mark.kwargs["ids"] = without_addresses(mark.kwargs["ids"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_file():
    """Find a file in the folder that ``SKHULL_DATA`` names, or skip the test."""

    def find(name):
        folder = os.environ.get("SKHULL_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"needs {name} in the folder that SKHULL_DATA names")
        return Path(folder) / name

    return find


@pytest.fixture
def interruptible():
    """Let SIGINT raise, even in a background job, which inherits an order to ignore it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()  # Hypothesis's callback for a collection would swallow the interrupt.
    yield
    gc.enable()
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("agg")
    import matplotlib.pyplot as plt

    yield plt
    plt.close("all")
