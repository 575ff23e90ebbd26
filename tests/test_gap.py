import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hard_cases import cases
from numpy.testing import assert_allclose, assert_array_equal
from oracles import nnls_distances, spread
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning

from skhull import hull_gap


def assert_proved(gap, A, B):
    """Recompute both bounds."""
    for weights in (gap.weights_a, gap.weights_b):
        assert weights.min() >= 0
        assert_allclose(weights.sum(), 1)
    assert gap.converged
    slack = 1e-11 * spread(np.vstack([A, B]))
    measured = np.linalg.norm(gap.weights_b @ (B - A[0]) - gap.weights_a @ (A - A[0]))
    assert_allclose([gap.distance, gap.lower_bound], measured, 1e-9, slack)
    if gap.distance:
        assert_allclose(np.linalg.norm(gap.normal), 1)
        rooms = gap.offset - (A @ gap.normal).max(), (B @ gap.normal).min() - gap.offset
        assert_allclose(rooms, gap.distance / 2, 1e-9, slack)
    else:
        assert np.isnan([*gap.normal, gap.offset]).all()


def test_crossing_segments_have_a_common_point():
    gap = hull_gap([[0, 0], [4, 4]], [[0, 2], [2, 0]])
    assert (gap.distance, gap.lower_bound) == (0, 0)
    assert_allclose([gap.weights_a, gap.weights_b], [[0.75, 0.25], [0.5, 0.5]])


@pytest.mark.parametrize("d", [1, 2, 5, 40])
@pytest.mark.parametrize("shift", [0, 3, 1e4])
@pytest.mark.parametrize("is_lattice", [False, True])
def test_it_is_the_distance_of_all_differences_from_the_origin(rng, d, shift, is_lattice):
    A, B = rng.normal(size=(25, d)), rng.exponential(size=(12, d)) + shift
    A, B = (A.round(), B.round()) if is_lattice else (A, B)
    gap = hull_gap(A, B)
    assert_proved(gap, A, B)
    expected = nnls_distances((A[:, None] - B).reshape(-1, d), np.zeros((1, d)))
    assert_allclose(gap.distance, expected, 1e-9, 1e-11)


def test_a_hard_margin_programme_agrees(rng):
    qpsolvers = pytest.importorskip("qpsolvers")
    A, B = rng.normal(size=(60, 8)), rng.normal(size=(40, 8)) + 2
    sides = np.vstack([np.c_[A, -np.ones(60)], np.c_[-B, np.ones(40)]])
    plane = qpsolvers.solve_qp(
        np.diag([1.0] * 8 + [0]), np.zeros(9), sides, -np.ones(100), solver="daqp"
    )
    gap = hull_gap(A, B)
    assert_allclose(np.r_[gap.normal, gap.offset] * 2 / gap.distance, plane, rtol=1e-5)


@pytest.mark.parametrize(
    "case", [c for c in cases(0) if c.name != "large_support"], ids=lambda case: case.name
)
def test_hard_families(case):
    for q, distance in zip(case.Q[:4], case.distances, strict=False):
        assert_allclose(hull_gap(case.X, [q]).distance, distance, 1e-9, 1e-11 * spread(case.X))


def test_the_breast_cancer_classes_are_just_separable():
    X, y = load_breast_cancer(return_X_y=True)
    A, B = X[y == 0], X[y == 1]
    gap = hull_gap(A, B)
    assert_proved(gap, A, B)
    assert (A @ gap.normal).max() < gap.offset < (B @ gap.normal).min()
    with pytest.warns(ConvergenceWarning, match="between"):
        rough = hull_gap(A, B, max_steps=3)
    assert not rough.converged
    assert rough.lower_bound < gap.distance < rough.distance


@pytest.mark.parametrize("digit", [0, 3, 8])
def test_many_rows_with_copies_in_any_order(rng, digit):
    X, y = load_digits(return_X_y=True)
    A, B = np.tile(X[y == digit], (2, 1)), X[y != digit]
    gap, order = hull_gap(A, B), rng.permutation(len(B))
    assert_proved(gap, A, B)
    assert (gap.distance == 0) == (digit == 8)
    assert_array_equal(*np.split(gap.weights_a, 2))
    assert_allclose(hull_gap(A, B[order]).weights_b, gap.weights_b[order], atol=1e-9)


def test_an_offset_hides_no_row_that_is_not_solved_on(rng):
    A, B = rng.integers(2**20, size=(2, 2000, 3)) + np.c_[[0, 2**20]][..., None] * [1, 0, 0]
    near, far = hull_gap(A, B), hull_gap(A + 2**52, B + 2**52)
    assert_proved(near, A, B)
    assert_allclose([far.distance, far.lower_bound], near.distance, 1e-7)


def test_few_rows_are_copied(rng):
    A, B = rng.integers(128, size=(2, 20_000, 200), dtype=np.uint8)
    A[:, :100], B[:, :100] = A[:, :1], B[:, :1] + 128
    hull_gap(A[:200], B[:200])  # Loads the kernels.
    tracemalloc.start()
    gap, (_, peak) = hull_gap(A, B), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_allclose(gap.lower_bound, 10)
    assert peak < 8 * (A.size + B.size) / 2


def test_progress_is_shown_only_when_asked(capsys):
    hull_gap(np.eye(2), -np.eye(2))
    assert capsys.readouterr() == ("", "")
    hull_gap(np.eye(2), -np.eye(2), verbose=True)
    assert re.search("GapSearch: [1-9]", capsys.readouterr().err)


def test_a_far_row_costs_no_digits():
    gap = hull_gap([[0, 0], [0, 1]] * 10 + [[-1e15, 0]], [[1e-3, 0.5], [1, 0], [1, 1]])
    assert_allclose([gap.distance, gap.lower_bound], 1e-3, rtol=1e-9)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.sweep  # Before SciPy 1.15, the oracle cycles on these.
def test_a_wide_column_hides_no_gap_and_adds_none(seed):
    """From a width of 1e5 on, that column only constrains the two points to agree in it."""
    A, B = np.random.default_rng(seed).random((2, 100, 3))
    B[:, 0] += 1
    gap = hull_gap(A * [1, 1e15, 1], B * [1, 1e15, 1])
    differences = (A[:, None] - B).reshape(-1, 3) * [1, 1e5, 1]
    expected = nnls_distances(differences, np.zeros((1, 3)))[0]
    assert_allclose([gap.distance, gap.lower_bound], expected, rtol=1e-6)


def test_images_and_copies():
    A = np.array([0, 10, 10], np.uint8)[:, None, None] * np.ones((2, 2), np.uint8)
    gap = hull_gap(A, np.full((1, 2, 2), 255, np.uint8))
    assert_allclose(gap.distance, 490)
    assert_array_equal(gap.weights_a, [0, 0.5, 0.5])


def test_bad_input_is_named():
    table = pd.DataFrame(np.eye(2), columns=["x", "y"])
    for A, B, message in [
        (np.eye(2), np.eye(3), "samples of shape"),
        (np.eye(2), [[0, np.nan]], "B"),
        (np.empty((0, 2)), np.eye(2), "A has no samples"),
        ([[1e305]], [[1e305]], "overflow"),
        (table, table[["y", "x"]], "same columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            hull_gap(A, B)
    with pytest.raises(ValueError, match="max_steps"):
        hull_gap(table, table, max_steps=0)
