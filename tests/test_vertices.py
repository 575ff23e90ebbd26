from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import nnls_distances
from scipy.spatial import ConvexHull
from sklearn.exceptions import ConvergenceWarning

from skhull import ConvexHullProjector, HullMembership


def vertices(X, **options):
    return ConvexHullProjector(**options).fit(X).vertices()


@pytest.mark.parametrize("law", ["normal", "uniform", "lognormal", "standard_cauchy"])
@pytest.mark.parametrize(("n", "d"), [(30, 2), (3000, 2), (3000, 4)])
def test_qhull_agrees(rng, law, n, d):
    X = getattr(rng, law)(size=(n, d))
    assert_array_equal(vertices(X), np.sort(ConvexHull(X).vertices))


def test_each_vertex_is_outside_the_others_in_high_dimension(rng):
    X = rng.normal(size=(80, 12)) * rng.random((80, 1)) ** 3
    gaps = np.array([nnls_distances(np.delete(X, i, 0), X[[i]])[0] for i in range(80)])
    assert 13 < np.sum(gaps > 1e-9) < 80
    assert_array_equal(vertices(X), np.flatnonzero(gaps > 1e-9))


@pytest.mark.parametrize(("n_columns", "offset"), [(3, 0), (3, 1e6), (8, 0)])
def test_a_lattice_has_only_its_corners(rng, n_columns, offset):
    lattice = np.array(list(product(range(9), repeat=3)))
    X = (lattice @ rng.normal(size=(3, n_columns)) + offset) * np.logspace(-9, 9, n_columns)
    assert_array_equal(vertices(X), np.flatnonzero((lattice % 8 == 0).all(axis=1)))


def test_one_of_equal_or_almost_equal_rows_is_listed(rng):
    X = rng.normal(size=(100, 3))
    expected, copies = np.sort(ConvexHull(X).vertices), np.tile(X, (5, 1))
    assert_array_equal(vertices(copies), expected)
    blurred = copies + 1e-14 * rng.normal(size=copies.shape)
    assert_array_equal(np.sort(vertices(blurred) % 100), expected)


@pytest.mark.parametrize("fill", [1e20, -9.97e36])
def test_fill_values(rng, fill):
    X = rng.normal(size=(300, 3))
    X[:10, 0] = fill
    assert_array_equal(vertices(X), np.sort(ConvexHull(np.clip(X, -1e6, 1e6)).vertices))


@pytest.mark.parametrize("seed", range(4))
def test_the_vertices_alone_hold_every_row(seed):
    """Most shares are tiny, so the vertices have other spreads than all rows do."""
    X = np.random.default_rng(seed).dirichlet(np.full(5, 0.05), 400)
    listed = vertices(X)
    assert len(listed) < 100
    assert HullMembership().fit(X[listed]).contains(X).all()


def test_few_rows():
    assert_array_equal(vertices([[1, 2]] * 3), [0])
    assert_array_equal(vertices([[1], [5], [0], [5]]), [1, 2])
    assert_array_equal(vertices(np.eye(4, 50)), np.arange(4))


def test_a_row_without_a_proof_is_listed_with_a_warning(rng):
    X = rng.normal(size=(300, 5))
    with pytest.warns(ConvergenceWarning, match="may not be vertices"):
        listed = vertices(X, max_steps=2)
    assert set(listed) > set(ConvexHull(X).vertices)
