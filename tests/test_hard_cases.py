"""The families of ``hard_cases``, on every way in which the engine passes over rows."""

from dataclasses import replace

import numpy as np
import pytest
from hard_cases import cases
from numpy.testing import assert_array_equal
from oracles import assert_proved, assert_solves, with_dense_parts
from routes import ROUTES, staying_sparse, taking
from scipy import sparse

from skhull import ConvexHullProjector, HullMembership

every_family = pytest.mark.parametrize("case", list(cases(0)), ids=lambda case: case.name)


@pytest.mark.parametrize("seed", range(12))
def test_projection(seed):
    for case in cases(seed):
        assert_solves(case, ConvexHullProjector().fit(case.X).project(case.Q))


@every_family
@pytest.mark.parametrize("route", ROUTES)
def test_routes_that_only_large_problems_would_take(case, route):
    with taking(route):
        assert_solves(case, ConvexHullProjector().fit(case.X).project(case.Q))


@every_family
def test_sparse_route(case):
    X, Q = sparse.csr_array(case.X), sparse.csr_array(case.Q)
    with staying_sparse():
        projector, membership = ConvexHullProjector().fit(X), HullMembership().fit(X)
    assert_solves(case, with_dense_parts(projector.project(Q)))
    separation = with_dense_parts(membership.separate(Q))
    assert_proved(separation, case.X, case.Q)
    assert_array_equal(separation.inside, HullMembership().fit(case.X).contains(case.Q))


@every_family
def test_one_query_at_a_time(case):
    projector = ConvexHullProjector().fit(case.X)
    for i in range(len(case.Q)):
        one = replace(case, Q=case.Q[[i]], distances=case.distances[[i]])
        assert_solves(one, projector.project(one.Q))


@pytest.mark.parametrize("seed", range(12))
def test_membership(seed):
    for case in cases(seed):
        separation = HullMembership().fit(case.X).separate(case.Q)
        assert_proved(separation, case.X, case.Q)
        X = case.X.astype(float)
        typical = np.median(np.abs(X - np.median(X, axis=0)).mean(axis=0))
        is_clear = (case.distances == 0) | (case.distances > 1e-7 * typical)
        if case.name in ("one_column_1e9", "gross_outlier"):
            is_clear[:] = True
        assert_array_equal(
            separation.inside[is_clear], case.distances[is_clear] == 0, err_msg=case.name
        )
