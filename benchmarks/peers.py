"""Other ways to get the same answers. Each gives its seconds a query, and the answers."""

import multiprocessing
import os
from multiprocessing.pool import Pool
from time import perf_counter
from unittest.mock import patch

import numpy as np
from scipy import optimize
from threadpoolctl import threadpool_info

Timed = tuple[float, np.ndarray]

LARGEST_GRAM_BYTES = 4e9
MOST_SPAMS_QUERIES = 100_000
_columns: list[np.ndarray] = []  # In the process of SPAMS: the rows and the queries.


def spams_process(X: np.ndarray, Q: np.ndarray) -> Pool:
    """Hand the data to a process that can be ended if SPAMS stalls."""
    # The older OpenBLAS in its wheel takes a new processor for one without AVX.
    kernels = [each["architecture"] for each in threadpool_info() if each.get("architecture")]
    with patch.dict(os.environ, {"OPENBLAS_CORETYPE": kernels[0]} if kernels else {}):
        return multiprocessing.get_context("spawn").Pool(1, _keep, (X, Q[:MOST_SPAMS_QUERIES]))


def spams_modes(X: np.ndarray) -> list[bool]:
    """Give the values of ``computeXtX`` that are possible: True needs an n x n matrix."""
    return [False, True] if 8 * len(X) ** 2 <= LARGEST_GRAM_BYTES else [False]


def spams(
    process: Pool, n_queries: int, *, stores_gram: bool = False, timeout: float = 60
) -> Timed | None:
    """Time ``decompSimplex`` on all cores, as if on so many queries; None if it stalls.

    As for skhull, the set-up counts once, and is shared among all the queries. Conversion to
    columns of float64 is not counted.
    """
    try:
        return process.apply_async(_spams, (n_queries, stores_gram)).get(timeout)
    except multiprocessing.TimeoutError:
        return None


def _keep(X: np.ndarray, Q: np.ndarray) -> None:
    _columns[:] = (np.asfortranarray(A.T, np.float64) for A in (X, Q))


def _spams(n_queries: int, stores_gram: bool) -> Timed:
    """Solve more queries until they outweigh the set-up, and extend the line to all of them."""
    import spams

    rows, queries = _columns

    def run(count: int) -> tuple[float, object]:
        some, start = queries[:, :count], perf_counter()
        weights = spams.decompSimplex(some, rows, computeXtX=stores_gram, numThreads=-1)
        return perf_counter() - start, weights

    count = fewest = min(multiprocessing.cpu_count(), queries.shape[1] // 2)
    elapsed = least = run(fewest)[0]
    while count == fewest or (elapsed < 2 * least + 0.2 and count < queries.shape[1]):
        count = min(4 * count, queries.shape[1])
        elapsed, weights = run(count)
    total = elapsed + (n_queries - count) * (elapsed - least) / (count - fewest)
    checked = slice(min(count, 1000))
    residuals = queries[:, checked] - rows @ weights[:, checked]
    return total / n_queries, np.linalg.norm(residuals, axis=0)


def nnls(X: np.ndarray, Q: np.ndarray) -> Timed:
    """Solve least squares on the cone over the rows, whose answer is the projection, scaled."""
    elapsed, distances = 0.0, []
    for q in Q.astype(np.float64):
        system = np.vstack([(X - q).T, np.full(len(X), np.linalg.norm(X[0] - q))])
        start = perf_counter()
        weights = optimize.nnls(system, np.r_[np.zeros(len(q)), 1])[0]
        elapsed += perf_counter() - start
        distances.append(np.linalg.norm(system[:-1] @ weights) / weights.sum())
    return elapsed / len(Q), np.array(distances)


def highs(X: np.ndarray, Q: np.ndarray, y: np.ndarray | None = None) -> Timed:
    """Solve one linear programme a query: is it inside, or, given ``y``, its interpolant."""
    equations, answers = np.vstack([X.T, np.ones(len(X))]), []
    start = perf_counter()
    for q in Q:
        costs = np.zeros(len(X)) if y is None else ((X - q) ** 2).sum(axis=1)
        result = optimize.linprog(costs, A_eq=equations, b_eq=np.r_[q, 1])
        answers.append(result.success if y is None else result.x @ y)
    return (perf_counter() - start) / len(Q), np.array(answers)
