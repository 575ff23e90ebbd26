"""The first attempt on a stored Gram matrix: what it proves, and what it hands on."""

import tracemalloc
from importlib import import_module
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import SQUARE, assert_certified, highs_weights, nnls_distances
from routes import taking
from sklearn import config_context

from skhull import ConvexHullProjector
from skhull._engine import Groups, Hull, Problem, Resources, Solution, Table, solve, tuning
from skhull._engine.gram.attempt import attempt
from skhull._engine.gram.matrix import gram_for, gram_of
from skhull._engine.problem import Collector
from skhull._engine.runtime import interrupts


@pytest.fixture
def handed_on(monkeypatch):
    """List how many queries each attempt leaves to column generation."""
    counts = []

    def counted(*arguments):
        solution, unproved = attempt(*arguments)
        counts.append(len(unproved))
        return solution, unproved

    monkeypatch.setattr(import_module("skhull._engine.solve"), "attempt", counted)
    return counts


def spectra(n, rng):
    """Give smooth curves of 200 bands, which are nearly collinear."""
    peaks, widths = rng.random((n, 12, 1)), rng.uniform(0.01, 0.2, (n, 12, 1))
    return 1 + np.exp(-(((np.linspace(0, 1, 200) - peaks) / widths) ** 2)).mean(axis=1)


def abundances(n, rng):
    """Give pure pixels, sparse mixtures and dense ones."""
    sparse = rng.random((30, n)) * (rng.random((30, n)) < 0.3) + (np.arange(n) < 2)
    weights = np.vstack([np.eye(n), sparse, rng.random((30, n))])
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("n", [2, 4, 10, 40])
def test_mixtures_without_noise_are_unmixed_exactly(n, rng, handed_on):
    X, weights = spectra(n, rng), abundances(n, rng)
    result = ConvexHullProjector().fit(X).project(weights @ X)
    assert handed_on
    assert not any(handed_on)
    assert not result.distances.any()
    assert_array_equal(result.points, weights @ X)
    assert_allclose(result.weights.toarray(), weights, atol=1e-10)
    assert_array_equal(result.weights[:n].toarray(), np.eye(n))


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("noise", [1e-8, 1e-5, 1e-2, 1e3])
@pytest.mark.parametrize("n", [4, 30])
def test_noisy_mixtures_are_proved(n, noise, offset, rng, handed_on):
    X = spectra(n, rng) + offset
    Q = abundances(n, rng)[n:] @ X + noise * rng.normal(size=(60, 200))
    result = ConvexHullProjector().fit(X).project(Q)
    assert handed_on
    assert sum(handed_on) < 10
    assert_certified(result, X, Q)
    assert_allclose(result.distances[::9], nnls_distances(X, Q[::9]), rtol=1e-7)


@pytest.mark.parametrize("locality", [0, 1e-4, 0.5])
@pytest.mark.parametrize("d", [12, 200])
def test_it_agrees_with_column_generation_on_a_class_with_copies(d, locality, rng, handed_on):
    X = rng.normal(size=(70, d))[rng.integers(70, size=120)]
    hull, labels = Hull(Table(X)).part(np.arange(1, 120, 2)), rng.integers(9, size=120)
    problem = Problem(
        locality=locality, most_local=True, groups=Groups(labels, labels), with_residuals=True
    )
    Q = X + 1e-2 * rng.normal(size=X.shape)
    found = solve(hull, Q, problem, Resources())
    with taking("scan"):
        expected = solve(hull, Q, problem, Resources())
    assert handed_on
    assert sum(handed_on) < 30
    assert found.converged.all()
    for name in ("distances", "lower_bounds", "radii", "residuals"):
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-9, 1e-11)
    assert_allclose(found.weights.toarray(), expected.weights.toarray(), atol=1e-10)


def test_thresholds_are_judged_by_the_lower_bound(rng):
    X, Q = np.split(rng.normal(size=(60, 200)), [20])
    thresholds = nnls_distances(X, Q) * (1 + np.tile([-1e-9, 1e-9], 20))
    hull = Hull(Table(X))
    solution, unproved = attempt(hull, gram_of(hull), Q, Problem(thresholds=thresholds))
    assert not len(unproved)
    assert_array_equal(solution.above_threshold, np.tile([True, False], 20))


def test_weights_with_alternative_optima_are_handed_on(rng, handed_on):
    X = np.pad(np.vstack([SQUARE, [[0.7, 1.1]]]), [(0, 0), (0, 198)])
    points = rng.dirichlet(np.ones(5), 20) @ X
    Q = points + np.outer(np.arange(20) % 2, np.eye(200)[-1])
    weights = ConvexHullProjector(output="weights").fit(X).transform(Q).toarray()
    assert sum(handed_on) == 20
    assert_allclose(weights, [highs_weights(X[:, :2], p[:2]) for p in points], atol=1e-9)


@pytest.mark.parametrize("error", [1e-9, 1e-3, 1, np.nan])
def test_a_wrong_matrix_proves_no_wrong_answer(error, rng):
    X, Q = np.split(rng.normal(size=(120, 200)), [80])
    projector = ConvexHullProjector().fit(X)
    noise = rng.normal(size=(80, 80))
    projector._hull.cached(gram_of).matrix[:] += error * (noise + noise.T)
    assert_certified(projector.project(Q), X, Q)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_any_dtype_and_order_of_queries(dtype, rng):
    X, Q = np.split(rng.integers(256, size=(50, 200)), [10])
    hull, problem = Hull(Table(X.astype(np.uint8))), Problem()
    found, unproved = attempt(hull, gram_of(hull), np.asfortranarray(Q, dtype), problem)
    assert not len(unproved)
    assert_allclose(found.distances, nnls_distances(X, Q), rtol=1e-12)


@pytest.mark.parametrize("value", [1e110, 1e200, 1.7e308])
def test_a_query_that_would_overflow_is_still_refused(value, rng):
    X, Q = np.split(rng.random((50, 200)) / 9, [10])
    Q[7, 3] = value
    with pytest.raises(ValueError, match="would overflow"):
        ConvexHullProjector().fit(X).transform(Q)


def test_when_a_matrix_is_stored(rng):
    X, Q = np.split(rng.normal(size=(1250, 200)), [1200])

    def stores(X, Q, **options):
        return gram_for(Hull(Table(X)), Q, Problem(**options), Resources()) is not None

    assert stores(X[:40], Q)
    assert stores(X, Q / 10)
    assert not stores(X, Q)
    assert not stores(X[:40], Q[:1])
    assert not stores(X[:40], Q, reproducible=True)
    assert not stores(np.vstack([X[:40], np.full(200, 1e20)]), Q)
    with config_context(working_memory=1):
        assert not stores(X, Q / 10)


def test_memory_beyond_the_weights_keeps_to_the_working_memory(rng):
    X = rng.normal(size=(24, 30))
    Q = rng.dirichlet(np.ones(24), 40_000) @ X
    projector = ConvexHullProjector(output="weights").fit(X)
    projector.transform(Q[:999])  # Load the kernels first.
    resize, peaks = Collector._resize, []

    def resized(*arguments):  # NumPy 2.5 traces an array twice while it is resized in place.
        peaks.append(tracemalloc.get_traced_memory()[1])
        resize(*arguments)
        tracemalloc.reset_peak()

    with config_context(working_memory=4), patch.object(Collector, "_resize", resized):
        tracemalloc.start()
        weights = projector.transform(Q)
        peak = max(tracemalloc.get_traced_memory()[1], *peaks)
        tracemalloc.stop()
    assert weights.nnz == 24 * len(Q)
    assert peak < 12 * weights.nnz + 4 * 2**20


def test_blocks_may_be_collected_in_any_order(rng):
    X, Q = (
        rng.normal(size=(9, 4)),
        rng.normal(size=(30, 4)) * np.geomspace(99, 0.1, 30)[:, None],
    )
    hull, problem = Hull(Table(X)), Problem(with_residuals=True)
    parts, collector = [slice(0, 3), slice(3, 20), slice(20, 30)], Collector(30, 9)
    solutions = [solve(hull, Q[part], problem, Resources()) for part in parts]
    for k in (2, 0, 1):
        collector.add(parts[k], solutions[k])
    found, expected = vars(collector.solution()), vars(Solution.joined(solutions))
    assert_array_equal(found.pop("weights").toarray(), expected.pop("weights").toarray())
    np.testing.assert_equal(found, expected)


def test_a_large_matrix_is_built_in_bands_that_ctrl_c_can_stop(rng, monkeypatch):
    hull = Hull(Table(rng.normal(size=(2 * tuning.GRAM_ROWS + 7, 9))))
    gram = gram_of(hull)
    assert_allclose(gram.matrix, gram.edges @ gram.edges.T, atol=1e-14)
    assert_array_equal(gram.matrix, gram.matrix.T)
    monkeypatch.setattr(interrupts, "interrupt_flag", lambda: np.ones(1, np.uint8))
    with pytest.raises(interrupts.Interrupted):
        gram_of(hull)
