"""Inputs on which a membership verdict is easily at odds with its own proof."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from messy_data import flagged, round_trip
from numpy.testing import assert_allclose, assert_array_equal
from oracles import SQUARE, TRIANGLE, assert_proved
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from skhull import ConvexHullProjector, HullMembership, HullOutlierDetector, SimplicialRegressor

# Steps that are plenty for clean data, so a search that flounders fails with a warning.
FEW_STEPS = 300


def contains(X, Q, **options):
    test = HullMembership(**options).fit(X)
    proof = test.separate(Q)
    assert_proved(proof, X, Q)
    assert_array_equal(test.contains(Q), proof.inside)
    return proof.inside


def off_the_diagonal(d):
    """Queries that a plane separates from `flagged` rows by 0.6 or more."""
    return np.outer(np.linspace(0.5, 1.5, 100), np.r_[1, -1, np.zeros(d - 2)])


@pytest.mark.parametrize("unit", [1, 1e-12, 1e16])
@pytest.mark.parametrize("noise", ["pca", 1e-16, 1e-10, 1e-30])
def test_noisy_zeros_hide_no_gap(noise, unit, rng):
    X, Q = flagged(rng, 1000), off_the_diagonal(5)
    X = round_trip(X) if noise == "pca" else X + noise * rng.normal(size=X.shape)
    X, Q = unit * X, unit * Q
    assert not contains(X, Q, max_steps=FEW_STEPS).any()
    assert not HullOutlierDetector().fit(X).report(Q)["inside"].any()
    assert np.isnan(SimplicialRegressor(outside="nan").fit(X, X[:, 0]).predict(Q)).all()


@pytest.mark.parametrize("fills", [[1e20], [-9.97e36], [1e20, -1e20], [1e100] * 30])
def test_fill_values_hide_no_gap(fills, rng):
    X, Q = np.c_[flagged(rng, 1000)[:, :2], rng.normal(size=(1000, 6))], off_the_diagonal(8)
    for column in range(2, 8):
        X[rng.choice(1000, len(fills), replace=False), column] = fills
    assert not contains(X, Q, max_steps=FEW_STEPS).any()
    assert contains(X, Q / 1000, max_steps=FEW_STEPS).all()
    assert ConvexHullProjector().fit(X).transform(Q).min() > 0.5


@pytest.mark.parametrize("share", [0.001, 0.03, 0.3])
def test_a_column_with_fill_values_still_counts(share, rng):
    X = np.vstack([SQUARE, 2 * rng.random((1000, 2))])
    X[4:][rng.random(1000) < share, 1] = 1e20
    assert contains(X, [[1, -1e-6], [1, 1e-6], [1, 1e10]]).tolist() == [False, True, True]


def test_far_rows_leave_the_lower_bound_tight(rng):
    X = np.vstack([TRIANGLE, [1, 1e30]])
    result = ConvexHullProjector().fit(X).project([[5, 7], [-2, 1]])
    assert_allclose([result.distances, result.lower_bounds], [[1, 2]] * 2, rtol=1e-10)


def test_probabilities_that_do_not_sum_to_one_are_outside():
    digits = load_digits().data
    mixture = GaussianMixture(20, covariance_type="diag", random_state=0).fit(digits)
    X = mixture.predict_proba(digits)
    means = X[:1700].reshape(100, 17, 20).mean(axis=1)
    assert not contains(X, np.vstack([X[:100], means]) / 2).any()
    assert contains(X, means).all()


@pytest.mark.parametrize("noisy_queries", [False, True])
def test_noise_on_flags_changes_neither_verdicts_nor_work(noisy_queries, rng):
    clean = np.c_[rng.normal(size=(17_080, 6)), rng.random((17_080, 6)) < 0.04]
    noisy = clean + 1e-17 * rng.normal(size=clean.shape)
    expected = contains(clean[80:], clean[:80], max_steps=FEW_STEPS)
    Q = noisy[:80] if noisy_queries else clean[:80]
    assert 0 < expected.mean() < 1
    assert_array_equal(contains(noisy[80:], Q, max_steps=FEW_STEPS), expected)


@pytest.mark.parametrize("side", [10, 1000])
def test_ten_float32_steps_are_more_than_rounding(side):
    corner = np.array([500_000, 6_000_000])
    X = (corner + SQUARE * side / 2).astype(np.float32)
    Q = corner + np.array([[5, side + 5], [5, -5], [-5, 5], [5, side + 0.5], [5, 5]])
    assert contains(X, Q.astype(np.float32)).tolist() == [False, False, False, True, True]
    assert not contains(X[:3], np.float32([corner + side / 2 + 4]))[0]


def test_an_exact_column_stays_strict_beside_a_coarse_one():
    def frame(rows):
        return pd.DataFrame(rows, columns=["coarse", "exact"]).astype({"coarse": "float32"})

    test = HullMembership().fit(frame(SQUARE + 1000))
    queries = frame([[1002.0001, 1001], [1001, 1002.0001]])
    assert test.contains(queries).tolist() == [True, False]


def test_bfloat16_midpoints_are_inside(rng):
    X = torch.tensor(rng.normal(size=(40, 60))).bfloat16()
    test = HullMembership().fit(X)
    assert test.contains((X[:20] + X[20:]) / 2).all()
    assert not test.contains(X[:20] / 2).any()


def test_float16_is_read_with_subnormals_flushed(rng):
    X = softmax(5 * rng.normal(size=(300, 20)), axis=1).astype(np.float16)
    torch.set_flush_denormal(True)
    try:
        assert HullMembership().fit(X).contains(X).all()
        result = ConvexHullProjector().fit(X).project(X)
    finally:
        torch.set_flush_denormal(False)
    assert not result.distances.any()
    assert not result.lower_bounds.any()


def test_float16_gets_one_verdict_from_every_method():
    X, Q = np.float16([[0, 0], [1, 0], [0, 1]]), np.float16([[0.3, 0.7]])
    model = SimplicialRegressor(outside="nan").fit(X, [0, 1, 2])
    assert HullMembership().fit(X).contains(Q).all()
    assert_allclose([model.predict(Q), model.weights(Q) @ [0, 1, 2]], 1.7, atol=1e-3)


@pytest.mark.parametrize("tol", ["auto", 0, 0.05])
def test_the_edge_of_the_tolerance_is_the_same_for_every_method(tol, rng):
    X = np.vstack([np.eye(6), np.zeros(6)]).astype(np.float32) * [1, 1, 1, 9, 99, 999] + 300
    X = X.astype(np.float32)
    steps = np.geomspace(1e-7, 1, 400)[:, None] * np.ptp(X, axis=0)
    Q = (rng.dirichlet(np.ones(6), 400) @ X[:6] + steps).astype(np.float32)
    test = HullMembership(tol=tol).fit(X)
    proof = test.separate(Q)
    assert proof.converged.all()
    assert 0 < proof.inside.mean() < 1
    assert_array_equal(test.contains(Q), proof.inside)
    assert_array_equal([test.contains(q[None])[0] for q in Q[::7]], proof.inside[::7])


def test_a_distance_of_zero_is_no_evidence(monkeypatch):
    """Even a solver that claims 0 for everything cannot make a query count as proved."""
    membership = import_module("skhull._engine.membership")
    solve = membership.solve

    def claim_zero(hull, Q, problem, resources):
        solution, zeros = solve(hull, Q, problem, resources), np.zeros(len(Q))
        return replace(solution, distances=zeros, lower_bounds=zeros, above_threshold=zeros > 0)

    monkeypatch.setattr(membership, "solve", claim_zero)
    with pytest.warns(ConvergenceWarning, match="1 of 2 queries"):
        proof = HullMembership().fit(TRIANGLE).separate([[3, 3], [1, 1]])
    assert proof.converged.tolist() == [False, True]
