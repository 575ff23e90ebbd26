"""The parts of the engine, one by one."""

import ast
import inspect
import textwrap
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import nnls_distances
from routes import ROUTES

from skhull._engine import Hull, Problem, Resources, Table, solve, tolerances, tuning
from skhull._engine.active_set.face import append, load, new_face, remove, unload
from skhull._engine.pricing import protocol
from skhull._engine.pricing.duals import neighbour_searches
from skhull._engine.pricing.protocol import Guarantee, Workload, new_working_sets, trim_all
from skhull._engine.runtime.jit import kernel
from skhull._engine.runtime.vectors import sort_uniform
from skhull._engine.tolerances import float64_error

LOAD, APPEND, REMOVE, UNLOAD = range(4)


@kernel
def operate(face, rows, operation, numbers):
    if operation == LOAD:
        load(face, rows, numbers)
    elif operation == APPEND:
        return append(face, numbers[0])
    elif operation == REMOVE:
        remove(face, numbers[0])
    else:
        unload(face)
    return True


@kernel
def sort(keys, labels):
    sort_uniform(keys, labels)


def empty_face(hull, query, *, uses_qr):
    """Give a face whose anchor is the first row."""
    face = new_face(40, 60, 60, len(query))
    face.head["uses_qr"], face.origin[:] = uses_qr, hull.table.X[0]
    face.target[:] = face.off_face[:] = (query - face.origin) * hull.scale
    return face


@pytest.mark.parametrize(("uses_qr", "flatness"), [(False, 1), (True, 1), (True, 1e-12)])
def test_the_factor_stays_that_of_its_edges(uses_qr, flatness, rng):
    X = rng.normal(size=(200, 30)) * np.geomspace(1, flatness, 30) @ rng.normal(size=(30, 40))
    hull = Hull(Table(X))
    face = empty_face(hull, rng.normal(size=40), uses_qr=uses_qr)
    for newcomers in np.split(np.arange(1, 199), 33):
        operate(face, hull.rows, UNLOAD, newcomers)
        first = face.head["n_loaded"]
        operate(face, hull.rows, LOAD, newcomers)
        for slot in first + rng.permutation(6)[:4]:
            assert operate(face, hull.rows, APPEND, np.array([slot]))
        while face.head["rank"] > rng.integers(10, 20):
            operate(face, hull.rows, REMOVE, rng.integers(face.head["rank"], size=1))

        rank = face.head["rank"]
        E = (X[face.slot_rows[face.column_slots[:rank]]] - X[0]).T * hull.scale[0]
        R, y = np.tril(face.factor[:rank, :rank]).T, face.coordinates[:rank]
        assert_allclose(R.T @ R, E.T @ E, atol=1e-13)
        assert_allclose(R.T @ y, E.T @ face.target, atol=1e-13)
        if uses_qr:
            Q = face.basis[:rank].T
            assert_allclose(Q.T @ Q, np.eye(rank), atol=1e-14)
            assert_allclose(Q @ R, E, atol=1e-14)
            assert_allclose(Q @ y + face.off_face, face.target, atol=1e-14)


@pytest.mark.parametrize("uses_qr", [False, True])
def test_a_dependent_edge_is_refused_or_gets_a_tiny_pivot(uses_qr):
    hull = Hull(Table(np.array([[0.0, 0, 0], [1, 2, 3], [3, 6, 9]])))
    face = empty_face(hull, np.ones(3), uses_qr=uses_qr)
    operate(face, hull.rows, LOAD, np.array([1, 2]))
    accepted = [operate(face, hull.rows, APPEND, np.array([slot])) for slot in (0, 1)]
    assert accepted == [True, uses_qr]
    if uses_qr:
        assert 0 < face.factor[1, 1] < 1e-29
        assert not face.basis[1].any()


@pytest.mark.parametrize("n", [0, 1, 5, 64, 1001])
def test_sorting(n, rng):
    keys, labels = rng.random(n), np.arange(n)
    keys[:1] = 0
    expected = np.argsort(-keys)
    sort(keys, labels)
    assert_array_equal(labels, expected)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("lattice", [False, True])
def test_a_ranked_pass_finds_the_nearest_rows_in_any_order(route, lattice, rng):
    X = np.unique(rng.integers(6, size=(900, 4)) + rng.random((900, 4)) * (not lattice), axis=0)
    Q, found = rng.integers(6, size=(20, 4)).astype(float), []
    for rows in (X, rng.permutation(X)):
        duals, groups = neighbour_searches(Q, None, 2.0**-32), np.empty(0, np.intp)
        sets = new_working_sets(
            np.arange(20), np.full(20, 30), -np.inf, Guarantee.RANKED, groups
        )
        ROUTES[route](Hull(Table(rows)), Workload(20, groups, False)).price(duals, sets)
        trim_all(sets)
        found.append([np.unique(rows[each[:30]], axis=0) for each in np.split(sets.rows, 20)])
    assert_array_equal(*found)
    nearest, everyone = (np.linalg.norm(A - Q[:, None], axis=2) for A in (found[0], X))
    assert_allclose(np.sort(nearest), np.sort(everyone)[:, :30], rtol=1e-9)


def test_the_back_end_in_the_protocols_docstring_works(rng):
    X, Q = rng.normal(size=(200, 6)), rng.normal(size=(10, 6))
    *definition, call = textwrap.dedent(inspect.getdoc(protocol).split("::")[-1]).splitlines()
    names = vars(protocol) | {"hull": Hull(Table(X)), "Q": Q}
    names |= {"solve": solve, "Problem": Problem, "Resources": Resources}
    names["float64_error"] = float64_error
    exec("\n".join(definition), names)
    assert_allclose(eval(call, names).distances, nnls_distances(X, Q), atol=1e-9)


def test_a_bound_of_nan_rules_nothing_out_and_an_idle_pricer_is_an_error(rng):
    class Unsure(protocol.Pricer):
        def price(self, duals, sets):
            rows = np.tile(self.hull.distinct, (len(sets.headers), 1))
            protocol.offer_bounds(self.rows, duals, sets, rows, np.full(rows.shape, np.nan))

    class Idle(protocol.Pricer):
        def price(self, duals, sets):
            pass

    X, Q = rng.normal(size=(2, 50, 6))
    solution = solve(Hull(Table(X)), Q, Problem(), Resources(make_pricer=Unsure))
    assert_allclose(solution.lower_bounds, nnls_distances(X, Q), atol=1e-9)
    with pytest.raises(RuntimeError, match="offered a query no row"):
        solve(Hull(Table(X)), Q, Problem(), Resources(make_pricer=Idle))


def test_rows_that_share_a_hash_are_not_taken_for_copies():
    table = Table(np.array([[1.0], [2], [1], [-0.0], [0]]))
    assert table.representatives.tolist() == [0, 1, 0, 3, 3]
    table.hashes[:3] = 7
    assert table._first_copies(np.arange(5)).tolist() == [0, 1, 0, 3, 3]


@pytest.mark.parametrize(
    ("name", "column", "spread"),
    [
        ("uniform", lambda rng: rng.uniform(-1, 1, 4000), 0.9),
        ("sparse", lambda rng: 5.0 * (rng.random(4000) < 0.01), 5),
        (
            "noisy zeros",
            lambda rng: (rng.random(4000) < 0.03) + 1e-16 * rng.normal(size=4000),
            1,
        ),
        (
            "noisy ones",
            lambda rng: (rng.random(4000) < 0.97) + 1e-15 * rng.normal(size=4000),
            1,
        ),
        ("fills", lambda rng: np.r_[rng.uniform(-1, 1, 3800), np.full(200, 1e20)], 0.9),
        ("tiny", lambda rng: np.r_[1e-15 * rng.uniform(-1, 1, 3800), np.full(200, -99)], 9e-16),
        ("constant", lambda rng: np.full(4000, 7.0), 0),
    ],
)
def test_spreads(name, column, spread, rng):
    table = Table(np.c_[column(rng), np.arange(4000)])
    assert_allclose(table.columns.spreads[0], spread, rtol=0.05, err_msg=name)


@pytest.mark.parametrize(
    ("counts", "values", "safe_spread"),
    [
        ([95, 5], [0, 255], 255),
        ([99, 1], [0, 2.0**60], 2.0**-36),
        ([40, 60], [0, 2.0**60], 2.0**-36),
        ([85, 5, 10], [0, 1e-9, -999], 1e-9),
        ([20] * 5, 1e20 * np.arange(5), 2e20),
    ],
)
def test_a_column_with_two_scales_is_safe_at_the_smaller(counts, values, safe_spread):
    table = Table(np.c_[np.repeat(values, counts), np.arange(100.0)])
    assert_allclose(table.columns.safe_spreads[0], safe_spread)


@pytest.mark.parametrize(
    "options",
    [
        {"tol": 1},
        {"locality": -0.1},
        {"n_neighbors": 0},
        {"most_local": True, "thresholds": np.ones(1)},
        {"solver": "greedy", "locality": 0.1},
        {"solver": "greedy", "thresholds": np.ones(1)},
    ],
)
def test_an_invalid_problem_cannot_be_made(options):
    with pytest.raises(ValueError, match=r"must be|no most local|only finds"):
        Problem(**options)


@pytest.mark.parametrize("module", [tolerances, tuning])
def test_no_constant_hides_another(module):
    statements = ast.parse(inspect.getsource(module)).body
    names = Counter(
        node.id
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    assert [name for name, count in names.items() if count > 1] == []
