"""Other ways to get the same answers. Each gives its seconds a query, and the answers."""

import multiprocessing
from time import perf_counter

import numpy as np
from scipy import optimize

Timed = tuple[float, np.ndarray]


def spams(X: np.ndarray, Q: np.ndarray, *, timeout: float = 60) -> Timed | None:
    """Run ``decompSimplex`` on all cores, in a process that can be ended if it stalls."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_spams, (X, Q)).get(timeout)
        except multiprocessing.TimeoutError:
            return None


def _spams(X: np.ndarray, Q: np.ndarray) -> Timed:
    import spams

    rows, queries = (np.asfortranarray(A.T, np.float64) for A in (X, Q))
    start = perf_counter()
    weights = spams.decompSimplex(queries, rows, computeXtX=False, numThreads=-1)
    elapsed = perf_counter() - start
    return elapsed / len(Q), np.linalg.norm(Q - weights.T @ rows.T, axis=1)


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
