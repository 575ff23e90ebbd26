"""Clocks and tables that the benchmarks share."""

from collections.abc import Callable, Iterable, Sequence
from time import perf_counter

import numpy as np


def seconds(work: Callable[[], object], *, repeats: int = 3, budget: float = 10.0) -> float:
    """Give the best time of ``repeats`` runs, or of fewer after ``budget`` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def floor(X: np.ndarray, Q: np.ndarray) -> float:
    """Give the seconds a query of one float32 ``Q @ X.T``, in blocks that suit BLAS."""
    X = X.astype(np.float32)
    Q = Q[: max(64, min(1024, 2**26 // len(X)))].astype(np.float32)
    scores = np.zeros((len(Q), len(X)), np.float32)
    return seconds(lambda: np.matmul(Q, X.T, out=scores), repeats=5) / len(Q)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print("|", " | ".join(header), "|\n|" + " --- |" * len(header), flush=True)
    for row in rows:
        print("|", " | ".join(map(_cell, row)), "|", flush=True)
    print()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
