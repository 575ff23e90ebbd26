"""A solve may start from the weights of another."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import nnls_distances

from skhull._engine import Hull, Problem, Resources, Table, solve


@pytest.mark.parametrize("shape", [(50, 3), (5000, 3), (400, 30), (20, 100)])
def test_a_start_changes_no_distance(rng, shape):
    X, (P, Q) = rng.normal(size=shape), 2 * rng.normal(size=(2, 120, shape[1]))
    hull = Hull(Table(X))
    starts = solve(hull, P, Problem(), Resources()).weights
    solution = solve(hull, Q, Problem(starts=starts), Resources(n_jobs=2))
    assert solution.converged.all()
    assert_allclose(solution.distances[::12], nnls_distances(X, Q[::12]), atol=1e-9)


def test_a_start_at_the_answer_needs_next_to_no_steps(rng):
    hull, Q = Hull(Table(rng.normal(size=(400, 30)))), rng.normal(size=(5, 30))
    starts, few = solve(hull, Q, Problem(), Resources()).weights, Resources(max_steps=3)
    assert np.all(solve(hull, Q, Problem(starts=starts), few).converged)
    assert not np.any(solve(hull, Q, Problem(), few).converged)
