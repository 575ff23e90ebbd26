"""Each bound of ``docs/numerics.rst`` against exact arithmetic, on inputs that strain it."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from routes import taking

from skhull._engine import Hull, Problem, Resources, Screen, Table, solve, weight_matrix
from skhull._engine.certificate import misses
from skhull._engine.gram.attempt import violation_bound
from skhull._engine.gram.matrix import gram_of
from skhull._engine.pricing.augmented import augmented_duals, augmented_rows
from skhull._engine.pricing.duals import dual_of, neighbour_searches
from skhull._engine.pricing.scores import score_rows
from skhull._engine.pricing.tree import box_bound
from skhull._engine.runtime.jit import kernel
from skhull._engine.screening import gaps_from_mean
from skhull._engine.tolerances import CERTIFIED_ZERO, ZERO, float32_error, float64_error

exact = np.vectorize(Fraction, otypes=[object])


@kernel
def score_one(rows, duals, indices, scores):
    return score_rows(rows, dual_of(duals, 0), indices, scores, True)


@kernel
def bound_one(box, scale, duals):
    return box_bound(box, scale, dual_of(duals, 0))


@kernel
def bound_from_centre(highest, length, locality, radius, d):
    return violation_bound(highest, length, locality, radius, d)


def on_a_plane(rng):
    """Every violation is the rounding of a sum that cancels."""
    X, v = rng.normal(size=(40, 60)), rng.normal(size=60)
    return X - np.outer(X @ v, v) / (v @ v), v


def rounding_one_way(rng):
    """All terms have one sign, and float32 rounds every factor down by nearly half a step."""
    X = np.ones((7, 500)) * np.c_[[0, 0, 0, 0, 0.5, 1, 2]] * (1 + 0.99 * 2.0**-24)
    X[:4] -= np.c_[[0, 0, 1, 2]] * 2.0**-30
    return X[::-1].copy(), np.full(500, 1 + 0.99 * 2.0**-24)


def far_from_the_centre(rng):
    X, v = on_a_plane(rng)
    X[:10] += 1e9 * rng.normal(size=60)
    return X, v


def with_fill_values(rng):
    X, v = on_a_plane(rng)
    X[1::5, 3], v[3] = 1e30, 1e-30
    return X, v


def in_mixed_units(rng):
    (X, v), units = on_a_plane(rng), 10.0 ** rng.integers(-15, 15, 60)
    return X * units, v / units


def underflowing(rng):
    X = 10 ** -rng.exponential(30, (60, 4)).clip(0, 300)
    X[:40] *= 10 ** -rng.uniform(15, 45, (40, 1))
    return X, rng.normal(size=4)


@pytest.fixture(
    params=[
        *(on_a_plane, rounding_one_way, far_from_the_centre),
        *(with_fill_values, in_mixed_units, underflowing),
    ]
)
def strained(request, rng):
    return request.param(rng)


@pytest.fixture(params=[0, 1e-9, 0.1, 1], ids="curvature={}".format)
def question(request, strained):
    """Give a hull, a dual iterate through its first row, and the exact violations."""
    (X, v), curvature = strained, request.param
    hull, v = Hull(Table(X)), v / np.linalg.norm(v)
    duals = neighbour_searches(X[:1], None, 0.0)
    duals.terms["is_neighbour_search"], duals.terms["curvature"] = False, curvature
    duals.terms["length"], duals.directions[0] = np.linalg.norm(v), v
    edges = (exact(X) - exact(X[0])) * exact(hull.scale)
    squares = (edges * edges).sum(axis=1) * Fraction(curvature) / 2
    sizes = np.abs(edges * exact(v)).sum(axis=1) + squares
    return hull, duals, edges @ exact(v) - squares, sizes


def scores_and_bounds(hull, duals):
    scores, rows = np.empty((len(hull.table), 1)), np.arange(len(hull.table))[:, None]
    bounds = [score_one(hull.rows, duals, *pair) for pair in zip(rows, scores, strict=True)]
    return scores[:, 0], np.array(bounds)


def test_float64_bounds_cover_the_violation_tightly(question):
    hull, duals, violations, sizes = question
    bounds = exact(scores_and_bounds(hull, duals)[1])
    assert np.all(bounds >= violations)
    room = 2 * Fraction(float64_error(len(hull.scale))) * sizes
    assert np.all(bounds <= np.maximum(violations + room, 0))


def test_a_bare_float64_score_is_no_bound(rng):
    X, v = on_a_plane(rng)
    assert np.any(exact((X - X[0]) @ v) < (exact(X) - exact(X[0])) @ exact(v))


@pytest.mark.parametrize("flushes", [False, True])
def test_float32_bounds_cover_the_violation_and_its_score(question, flushes):
    hull, duals, violations, _ = question
    scores = scores_and_bounds(hull, duals)[0]
    torch.set_flush_denormal(flushes)
    try:
        rows = augmented_rows(hull, np.arange(len(hull.table)))
        (vector,), (gain,), (shift,) = augmented_duals(hull, duals, np.arange(1))
        terms = rows * vector
        # BLAS may add in any order. One term after another is the worst.
        sums = [
            rows @ vector,
            terms.cumsum(axis=1)[:, -1],
            terms[:, ::-1].cumsum(axis=1)[:, -1],
        ]
    finally:
        torch.set_flush_denormal(False)
    for products in sums:
        bounds = products.astype(float) * gain + shift
        assert np.all(exact(bounds) >= violations)
        assert np.all(bounds >= scores)


def test_float32_bounds_are_tight_in_any_units(rng):
    X, v = in_mixed_units(rng)
    hull, duals = Hull(Table(X)), neighbour_searches(X[:1], None, 0.0)
    duals.terms["curvature"], duals.directions[0] = 0, v
    duals.terms["length"] = np.linalg.norm(v)
    vectors, gains, shifts = augmented_duals(hull, duals, np.arange(1))
    bounds = augmented_rows(hull, hull.distinct) @ vectors[0] * gains[0] + shifts[0]
    sizes = np.abs((X - X[0]) * v).sum(axis=1).max() / hull.unit
    # The floor on the widths is all that loosens them.
    assert np.all(bounds < float32_error(60) * (2 * sizes + 60 * 2.0**-60 * gains[0]))


def test_a_box_bounds_every_row_in_it(question):
    hull, duals, violations, _ = question
    X, scores = hull.table.X, scores_and_bounds(hull, duals)[0]
    for size in (1, 2, len(X)):  # A box of one row leaves no room but the margin.
        for start in range(0, len(X), size):
            rows = slice(start, start + size)
            bound = bound_one(np.array([X[rows].min(0), X[rows].max(0)]), hull.scale, duals)
            assert Fraction(bound) >= violations[rows].max()
            assert bound >= scores[rows].max()


@pytest.mark.parametrize("make", [on_a_plane, rounding_one_way, in_mixed_units])
@pytest.mark.parametrize("locality", [0, 1e-9, 0.1])
def test_products_from_the_centre_bound_every_violation(make, locality, rng):
    X, v = make(rng)
    hull = Hull(Table(X))
    gram, length = gram_of(hull), np.linalg.norm(v)
    edges = (exact(X[hull.distinct]) - exact(gram.centre)) * exact(hull.scale)
    violations = edges @ exact(v) - (edges * edges).sum(axis=1) * Fraction(locality) / 2
    for products in (gram.edges @ v, (gram.edges * v).cumsum(axis=1)[:, -1]):
        computed = products - locality * gram.squares / 2
        bounds = [
            bound_from_centre(x, length, locality * 1.0, gram.radius, len(v)) for x in computed
        ]
        assert np.all(exact(bounds) >= violations)


@pytest.fixture(params=["scan", "gram"])
def either_solver(request):
    with taking(request.param):
        yield


def queries_near(X, v, rng):
    """Give queries from far outside to within rounding of the plane with normal v."""
    feet = rng.dirichlet(np.full(len(X), 0.1), 8) @ X
    steps = np.geomspace(1e-16, 10, 8)[:, None] * np.median(np.abs(X - X[0]))
    return feet + steps * v / np.linalg.norm(v)


@pytest.mark.usefixtures("either_solver")
def test_a_lower_bound_is_the_exact_gap_along_the_residual(strained, rng):
    X, Q = strained[0], queries_near(*strained, rng)
    solution = solve(Hull(Table(X)), Q, Problem(with_residuals=True), Resources())
    assert solution.converged.all()
    for q, normal, bound in zip(
        Q, exact(solution.residuals), solution.lower_bounds, strict=True
    ):
        if bound:
            gap = ((exact(q) - exact(X)) @ normal).min()
            # Only the length of the normal, a relative error, is left to the last digits.
            claimed = Fraction(bound) * (1 - Fraction(float64_error(len(q))))
            assert gap > 0
            assert gap**2 >= claimed**2 * (normal @ normal)


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("locality", [0, 1e-6, 0.1, 0.999])
def test_the_bounds_hold_the_exact_objective_of_the_weights(strained, locality, rng):
    X, Q, share = strained[0], queries_near(*strained, rng), Fraction(locality)
    hull = Hull(Table(X))
    solution = solve(hull, Q, Problem(locality=locality), Resources())
    for i, q in enumerate(Q):
        row = solution.weights[[i]]
        weights, edges = exact(row.data), exact(X[row.indices]) - exact(q)
        weights = weights / weights.sum()
        residual, squares = weights @ edges, (edges * edges).sum(axis=1)
        objective = (1 - share) * (residual @ residual) + share * (weights @ squares)
        assert (
            Fraction(solution.lower_bounds[i] * (1 - float64_error(len(q)))) ** 2 <= objective
        )
        extent = 4 * float(weights @ squares) ** 0.5
        rounding = CERTIFIED_ZERO * max(extent, hull.spread * hull.unit)
        assert abs(solution.distances[i] - float(objective) ** 0.5) <= rounding


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("d", [2, 30, 300])
def test_zero_lies_between_rounding_and_a_true_gap(d, rng):
    """Weights of 1/64 mix these rows exactly, so the distances are known exactly."""
    X = np.c_[rng.integers(-999, 999, (64, d)) / 1024, np.zeros(64)]
    gaps = np.array([0, 4 * CERTIFIED_ZERO, 1024 * ZERO]) * np.sqrt(d)
    Q = X.mean(axis=0) + np.outer(gaps, np.eye(d + 1)[-1])
    distances = solve(Hull(Table(X)), Q, Problem(), Resources()).distances
    assert distances[0] == 0
    assert_allclose(distances[1:], gaps[1:], rtol=1e-3)


def test_misses_cover_the_exact_error_where_rows_cancel(rng):
    X = rng.normal(size=(40, 6)) * 10.0 ** rng.integers(0, 18, (40, 1))
    X, shares = np.vstack([X, -X]), np.tile(rng.dirichlet(np.ones(40)) / 2, 2)
    Q, weights = rng.normal(size=(1, 6)), weight_matrix([80], np.arange(80), shares, 80)
    errors, moments = misses(Hull(Table(X)), Q, weights)
    assert np.all(exact(errors[0]) >= np.abs(exact(shares) @ (exact(X) - exact(Q))))
    assert np.all(errors <= np.abs(Q) + 100 * 2.0**-52 * moments)


def test_the_gap_from_the_mean_never_exceeds_the_distance(rng):
    """On a line the bound is the distance itself, but for its margin."""
    line = rng.normal(size=300)
    X, Q = (np.outer(steps, line) for steps in (rng.random(9), 1 + np.geomspace(1e-9, 1e9, 50)))
    bounds = gaps_from_mean(Hull(Table(X)), Q, np.arange(50))
    edges = exact(Q) - exact(X[(X @ line).argmax()])
    squares = (edges * edges).sum(axis=1)
    assert np.all(exact(bounds) ** 2 <= squares)
    assert_allclose(bounds, squares.astype(float) ** 0.5, rtol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_screening_never_rules_out_a_tie(offset, rng):
    """The rows lie wholly in the components, so only the margin keeps a distance shorter."""
    basis = np.linalg.qr(rng.normal(size=(240, 8)))[0].T
    X, Q = rng.normal(size=(1200, 8)), 3 * rng.normal(size=(200, 8))
    X[:500] += offset
    whole = Hull(Table(X @ basis))
    parts, Q = (
        [whole.part(np.arange(500)), whole.part(np.arange(500, 1200))],
        (Q + offset) @ basis,
    )
    distances = solve(parts[0], Q, Problem(), Resources()).distances
    screen, everyone = Screen(whole, parts, Q, Resources()), np.arange(200)
    assert screen.components is not None
    assert not screen.are_beyond(0, everyone, distances).any()
    if not offset:
        assert screen.are_beyond(0, everyone, distances / 2)[distances > 0.1].all()
