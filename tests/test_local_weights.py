from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, highs_weights
from routes import ROUTES, taking
from scipy.spatial import Delaunay

from skhull import ConvexHullProjector


def generic(rng):
    return rng.normal(size=(300, 6))


def lattice(rng):
    return np.array(list(product(range(5), repeat=4))) * 0.1


def duplicates(rng):
    return np.repeat(rng.normal(size=(40, 3)), 20, axis=0)


def flat(rng):
    return rng.normal(size=(200, 3)) @ rng.normal(size=(3, 20))


def sphere(rng):
    X = rng.normal(size=(400, 5))
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def one_hot(rng):
    return np.hstack([np.eye(5)[rng.integers(5, size=400)] for _ in range(4)])


def wide(rng):
    return rng.normal(size=(500, 28))


def problem(make, rng):
    """Rows, with queries deep inside, between two rows, and outside."""
    X = make(rng)
    deep = rng.dirichlet(np.full(len(X), 0.02), 8) @ X
    between = rng.choice(X, (2, 8)).mean(axis=0)
    outside = deep + X.std() * rng.normal(size=deep.shape)
    return X, np.vstack([deep, between, outside])


every_kind = pytest.mark.parametrize(
    "make", [generic, lattice, duplicates, flat, sphere, one_hot, wide]
)


@every_kind
def test_as_local_as_highs(make, rng):
    X, Q = problem(make, rng)
    result = ConvexHullProjector().fit(X).project(Q)
    assert_certified(result, X, Q)
    for weights, point in zip(result.weights.toarray(), result.points, strict=True):
        costs = ((X - point) ** 2).sum(axis=1)
        assert_allclose(weights @ costs, highs_weights(X, point) @ costs, rtol=1e-6, atol=1e-12)


@every_kind
def test_same_in_any_row_order_and_batch(make, rng):
    X, Q = problem(make, rng)
    X = np.unique(X, axis=0)
    projector = ConvexHullProjector(output="weights")
    expected = projector.fit(X).transform(Q).toarray()
    order = rng.permutation(len(X))
    projector.fit(X[order])
    for q, weights in zip(Q, expected, strict=True):
        assert_allclose(projector.transform([q]).toarray()[0], weights[order], atol=1e-9)


@pytest.mark.parametrize("far", [1e5, 1e8])
def test_far_rows_make_no_simplex_less_local(far, rng):
    X, Q = rng.normal(size=(100, 5)), 0.6 * rng.normal(size=(300, 5))
    costs = ((X - Q[:, None]) ** 2).sum(axis=2)
    near = ConvexHullProjector().fit(X).project(Q)
    weights = ConvexHullProjector(output="weights").fit([*X, *far * np.eye(5)]).transform(Q)
    before, after = ((W[:, :100] * costs).sum(axis=1) for W in (near.weights, weights))
    assert_allclose(after[near.distances == 0], before[near.distances == 0], rtol=1e-6)


def curve(rng, n, degree, n_mixed):
    """The powers of one variable, and means of a few of those rows."""
    X = rng.random((n, 1)) ** np.arange(1, degree + 1)
    return X, rng.choice(X, (n_mixed, 6)).mean(axis=0)


def test_as_local_as_highs_on_a_curve(rng):
    X, Q = curve(rng, 4000, 5, 30)
    costs = ((X - Q[:, None]) ** 2).sum(axis=2)
    found = (ConvexHullProjector(output="weights").fit(X).transform(Q) * costs).sum(axis=1)
    expected = [highs_weights(X, q) @ cost for q, cost in zip(Q, costs, strict=True)]
    assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("n_mixed", [2, 4, 30])
def test_a_curve_takes_far_fewer_steps_than_it_has_rows(n_mixed, rng):
    X, Q = curve(rng, 17_000, 12, n_mixed)
    assert_certified(ConvexHullProjector(max_steps=3000).fit(X).project(Q), X, Q)


def test_a_curve_has_one_answer(rng):
    X, Q = curve(rng, 5000, 12, 30)
    projector, order = ConvexHullProjector(output="weights"), rng.permutation(len(X))
    expected = projector.fit(X).transform(Q).toarray()[:, order]
    projector.fit(X[order])
    assert_array_equal(projector.transform(Q[:1]).toarray(), expected[:1])
    for route in ROUTES:
        with taking(route):
            assert_array_equal(projector.transform(Q).toarray(), expected)


def test_the_sample_of_a_curve_leaves_groups_out(rng):
    X, Q = curve(rng, 1500, 6, 30)
    X, groups = np.vstack([Q, X]), np.arange(1506) % 2
    weights = ConvexHullProjector(output="weights").fit_transform(X, groups=groups).tocoo()
    assert (groups[weights.row] != groups[weights.col]).all()


def test_values_of_every_magnitude(rng):
    X, Q = np.split(10 ** -rng.exponential(100, (1500, 3)).clip(0, 300), [100])
    assert_certified(ConvexHullProjector().fit(X).project(Q), X, Q)


def test_one_hot_queries_that_are_training_rows(rng):
    X = np.hstack([np.eye(k)[rng.integers(k, size=30_000)] for k in (2, 3, 5, 10, 20, 40)])
    weights = ConvexHullProjector(output="weights").fit(X).transform(X[:300])
    assert np.array_equal(weights @ X, X[:300])


def test_queries_on_and_next_to_rows(rng):
    X = np.round(3 * rng.normal(size=(20_000, 9))) * 0.7
    Q = np.vstack([X[:100], np.nextafter(X[:100], 9)])
    assert_certified(ConvexHullProjector().fit(X).project(Q), X, Q)


@pytest.mark.parametrize("d", [2, 3, 4])
def test_support_is_the_delaunay_simplex(d, rng):
    X, Q = rng.random((1500, d)), 0.15 + 0.7 * rng.random((300, d))
    weights = ConvexHullProjector(output="weights").fit(X).transform(Q)
    mesh = Delaunay(X)
    simplices = np.sort(mesh.simplices[mesh.find_simplex(Q)])
    assert np.array_equal(weights.indices.reshape(len(Q), d + 1), simplices)
