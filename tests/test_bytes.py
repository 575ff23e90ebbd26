"""Pricing and descending on bytes: the products, their bounds, and the answers."""

import os
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified
from routes import taking
from sklearn import config_context
from test_bounds import exact, question, scores_and_bounds, strained  # noqa: F401

from skhull import ConvexHullProjector, HullDistanceClassifier
from skhull._engine import Hull, Problem, Resources, Table, solve
from skhull._engine.pricing.augmented import augmented_duals
from skhull._engine.pricing.byte_sweep import Portion, largest_integer, sweep_bytes
from skhull._engine.pricing.choose import choose_pricer
from skhull._engine.pricing.duals import neighbour_searches
from skhull._engine.pricing.integers import IntegerPricer
from skhull._engine.pricing.products import ProductPricer
from skhull._engine.pricing.protocol import Guarantee, Workload, new_working_sets
from skhull._engine.pricing.quantised import byte_rows, quantise_duals
from skhull._engine.runtime.byte_dots import four_byte_dots
from skhull._engine.runtime.byte_products import available_products, tile_comparer
from skhull._engine.tolerances import MOST_BYTE_COLUMNS


def test_each_product_of_this_processor_is_exact(rng):
    """Extreme bytes would saturate AVX2's pairs, were its integers any larger."""
    for product in available_products():
        compare, n, m = tile_comparer(product, 4), product.n_rows, product.n_queries
        rows = rng.integers(256, size=(9, 200), dtype=np.uint8)
        queries = rng.integers(-product.largest, product.largest + 1, (m, 200), np.int8)
        rows[0], queries[0], queries[1] = 255, product.largest, -product.largest
        starts, places = rng.integers(-99, 99, m, np.int32), rng.permutation(n)
        panel = np.vstack([starts, queries.view(np.int32).T]).copy()
        terms = np.float32(np.c_[np.ones(9), rng.integers(9, size=(9, 3))])
        panel_terms = np.float32(rng.integers(-9, 9, (4, m)))
        bounds, marks = np.empty((n, m), np.float32), np.empty(n, np.int64)

        run = _caller(compare)
        run(rows, terms, places, panel, panel_terms, bounds, marks)
        expected = rows[places].astype(int) @ queries.T + starts
        expected = expected + terms[places, 1:] @ panel_terms[1:]
        assert_array_equal(bounds, expected)
        assert_array_equal(marks[:, None] >> np.arange(m) & 1, expected > panel_terms[0])


@pytest.mark.parametrize("d", [4, 28, 32, 100])
def test_products_with_one_row_are_exact_and_stop_at_its_end(d, rng):
    row, vectors = (
        rng.integers(256, size=2 * d, dtype=np.uint8),
        rng.integers(-9999, 9999, (4, d), np.int16),
    )
    assert_array_equal(four_dots(row, vectors), vectors.astype(int) @ row[:d])


@njit
def four_dots(row, vectors):
    return four_byte_dots(row, vectors)


def _caller(compare):
    return njit(lambda a, b, c, d, e, f, g: compare(a, b, c, d, e, f, g))


def test_large_rows_are_priced_as_bytes_only_where_that_is_fast(rng):
    hull, workload = (
        Hull(Table(rng.random((2000, 40)))),
        Workload(99, np.empty(0, np.intp), True),
    )
    expected = IntegerPricer if available_products() else ProductPricer
    assert type(choose_pricer(hull, workload)) is expected
    assert os.environ.get("NUMBA_CPU_NAME") != "generic" or expected is ProductPricer


@pytest.mark.parametrize("kind", ["flat", "clusters", "one column", "fill value"])
def test_rows_that_bytes_would_blur_are_priced_in_float32(kind, rng):
    X = rng.normal(size=(2000, 40))
    if kind == "flat":
        X = X[:, :5] @ X[:5]
    elif kind == "clusters":
        X += 1e4 * rng.choice(X[:3], len(X))
    elif kind == "one column":
        X[:, 0] *= 1e4
    else:
        X[1, 3] = 1e20
    pricer = choose_pricer(Hull(Table(X)), Workload(99, np.empty(0, np.intp), True))
    assert type(pricer) is ProductPricer


def test_a_descent_on_bytes_does_not_fit_their_rounding(rng):
    """The nearest rows hold these queries, but the bytes of those rows are not flat."""
    X = rng.normal(size=(3020, 3)) @ rng.normal(size=(3, 256))
    X, Q = X[20:], X[:20] / 4
    spy = patch.object(IntegerPricer, "price", autospec=True, side_effect=IntegerPricer.price)
    with taking("bytes"), spy as price:
        assert not ConvexHullProjector(n_jobs=1).fit(X).transform(Q).any()
    assert sum(len(call.args[2].headers) for call in price.call_args_list) < 2 * len(Q)


def swept_bounds(hull, duals, n_copies):
    """Give the bound of every row, from a sweep for so many copies of the first dual."""
    n, d = hull.table.shape
    queries, rows, everyone = np.zeros(n_copies, np.intp), byte_rows(hull), np.arange(n)
    augmented = augmented_duals(hull, duals, queries)
    rounded = quantise_duals(augmented, rows.zeros, largest_integer(n_copies, d))
    sizes, groups = np.full(n_copies, n), np.empty(0, np.intp)
    sets = new_working_sets(queries, sizes, -np.inf, Guarantee.BOUNDED, groups)
    sweep_bytes(Portion(everyone, rows, everyone, is_all=False), duals, rounded, sets)
    start = sets.headers["start"][-1]
    found = slice(start, start + sets.headers["count"][-1])
    assert_array_equal(np.sort(sets.rows[found]), everyone)
    return sets.scores[found][np.argsort(sets.rows[found])]


def plane_through_first_row(X, v):
    duals = neighbour_searches(X[:1].astype(float), None, 0.0)
    duals.terms["is_neighbour_search"], duals.terms["curvature"] = False, 0
    duals.terms["length"], duals.directions[0] = np.linalg.norm(v), v
    return duals


@pytest.mark.parametrize("n_copies", [1, 70], ids=["singly", "panels"])
class TestBounds:
    def test_they_cover_the_violation_and_its_score(self, question, n_copies):  # noqa: F811
        hull, duals, violations, _ = question
        bounds = swept_bounds(hull, duals, n_copies)
        assert np.all(exact(bounds) >= violations)
        assert np.all(bounds >= scores_and_bounds(hull, duals)[0])

    @pytest.mark.parametrize("dtype", [np.uint8, np.float64])
    def test_they_hold_where_every_rounding_goes_one_way(self, dtype, n_copies):
        """Both Cauchy-Schwarz steps are then nearly equalities, and the bound is tight."""
        X, v = np.zeros((5, 400)), np.r_[127.0, np.full(399, 0.49)]
        X[1:3, 1:] = [[200], [100]]
        if dtype == np.float64:
            X[1], v = np.r_[-127, np.full(399, 0.49)], np.r_[0, np.ones(399)]
        hull = Hull(Table(X.astype(dtype)))
        bound = swept_bounds(hull, plane_through_first_row(X, v), n_copies)[1]
        violation = exact(X[1]) @ exact(v) / Fraction(hull.unit)
        assert violation <= Fraction(bound) < violation * Fraction(11, 10)

    def test_the_widest_rows_do_not_overflow(self, n_copies):
        X, v = np.zeros((3, MOST_BYTE_COLUMNS), np.uint8), np.ones(MOST_BYTE_COLUMNS)
        X[1] = 255
        hull = Hull(Table(X))
        bounds = swept_bounds(hull, plane_through_first_row(X, v), n_copies)
        assert_allclose(bounds, X @ v / hull.unit, rtol=1e-3, atol=1)


def clustered(rng, n, d, dtype=np.float32):
    """Give rows that are sorted by cluster, and some queries."""
    labels = np.sort(rng.integers(8, size=n + 80))
    X = (rng.normal(size=(8, d))[labels] + rng.normal(size=(n + 80, d))) / np.sqrt(
        1 + np.arange(d)
    )
    X = (128 + 20 * X).clip(0, 255).astype(dtype)
    is_query = rng.permutation(n + 80) < 80
    return X[~is_query], labels[~is_query], X[is_query]


@pytest.mark.parametrize(("dtype", "d"), [(np.uint8, 64), (np.uint8, 67), (np.float32, 130)])
def test_bytes_give_the_answers_of_float32_without_its_help(dtype, d, rng):
    X, _, Q = clustered(rng, 3000, d, dtype)
    with taking("products"):
        expected = ConvexHullProjector().fit(X).project(Q)
    with taking("bytes"), patch.object(ProductPricer, "price", side_effect=AssertionError):
        found = ConvexHullProjector().fit(X).project(Q)
    assert_certified(found, X, Q)
    assert_allclose(found.weights.toarray(), expected.weights.toarray(), atol=1e-9)


def test_rows_whose_bytes_do_not_fit_are_rounded_in_each_pass(rng):
    X, _, Q = clustered(rng, 3000, 130)
    with taking("bytes"), config_context(working_memory=0.7):
        projector = ConvexHullProjector(n_jobs=1).fit(X)
        assert_certified(projector.project(Q), X, Q)
    assert not any(build is byte_rows for build, _ in projector._hull._indexes)


@pytest.mark.parametrize("kind", ["flat", "units", "outlier"])
def test_data_that_bytes_cannot_resolve(kind, rng):
    X = rng.normal(size=(1540, 40))
    if kind == "flat":  # Rounding makes the rows independent, though they are not.
        X = X[:, :5] @ rng.normal(size=(5, 40))
    elif kind == "units":
        X *= np.geomspace(1, 1e6, 40)
    else:
        X[::50, 3] = 1e7
    X, Q = X[40:], X[:40] * np.geomspace(0.01, 2, 40)[:, None]
    with taking("bytes"):
        assert_certified(ConvexHullProjector().fit(X).project(Q), X, Q)


@pytest.mark.parametrize("locality", [0, 0.3])
def test_a_threshold_is_cleared_on_bytes_only_by_a_longer_distance(locality, rng):
    X, _, Q = clustered(rng, 1500, 48)
    hull = Hull(Table(X))
    with taking("products"):
        distances = solve(hull, Q, Problem(locality=locality), Resources()).distances
    shares = np.resize([0.5, 0.9, 0.999, 1.001], len(Q))
    with taking("bytes"):
        problem = Problem(locality=locality, thresholds=shares * distances)
        found = solve(hull, Q, problem, Resources())
    assert_array_equal(found.above_threshold, shares < 1)
    assert np.all(found.lower_bounds <= distances * (1 + 1e-12))
    assert_allclose(found.distances[shares > 1], distances[shares > 1], rtol=1e-9)
    assert np.isinf(found.distances[shares == 0.5]).all()  # They took no float64 solve.


@pytest.mark.parametrize("locality", [0, 0.3])
def test_classes_share_the_bytes_of_their_table(locality, rng):
    X, y, Q = clustered(rng, 1500, 48)
    model, distances = HullDistanceClassifier(locality=locality), []
    for route in ("products", "bytes"):
        with taking(route):
            distances.append(model.fit(X, y).decision_function(Q))
    assert_allclose(*distances, rtol=1e-9)
