"""Depth, clipping and envelopes, against closed forms, HiGHS and Qhull's facets."""

import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hard_cases import cases
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import helmert
from scipy.optimize import linprog
from scipy.spatial import ConvexHull
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.preprocessing import StandardScaler

from skhull import ConvexHullProjector, HullMembership, Pipeline, SimplicialRegressor
from skhull._engine import Hull, Resources, Table
from skhull._engine.geometry.rays import cast

CUBE = np.array(list(product((0.0, 1.0), repeat=3)))
LATTICE = np.array(list(product(range(4), repeat=3)), float)
HARD = [case for case in cases(0) if case.name != "large_support"]


def depth(X, Q):
    return HullMembership().fit(X).depth(Q)


def clip(X, Q, towards=None):
    return ConvexHullProjector().fit(X).clip(Q, towards)


def envelope(X, y, Q, **options):
    return np.array(SimplicialRegressor(**options).fit(X, y).envelope(Q))


def highs_depth(X, Q):
    mean = X.mean(axis=0)
    return [1 - linprog(np.ones(len(X)), A_eq=(X - mean).T, b_eq=q - mean).fun for q in Q]


def highs_envelope(X, y, Q):
    equations = np.vstack([X.T, np.ones(len(X))])
    return [
        [sign * linprog(sign * y, A_eq=equations, b_eq=np.r_[q, 1]).fun for q in Q]
        for sign in (1, -1)
    ]


def test_the_unit_cube():
    assert_array_equal(depth(CUBE, [[0.5] * 3, [1, 0, 1]]), [1, 0])
    assert_allclose(depth(CUBE, [[1.5, 0.5, 0.5]]), -1)
    assert_allclose(clip(CUBE, [[1.5, 0.8, 0.2]]), [[1, 0.65, 0.35]])


def test_small_envelopes():
    lower, _ = envelope(np.c_[[0, 0.25, 0.5, 1]], [0, -0.3, -1, 0], [[0.25]])
    assert_allclose(lower, -0.5)
    square = envelope(CUBE[:4, 1:], [0, 0, 0, 1], [[0.5, 0.5]])
    assert_allclose(square, [[0], [0.5]], atol=1e-12)


@pytest.mark.parametrize("d", [1, 2, 6, 20])
def test_highs_agrees(rng, d):
    X, y = rng.exponential(size=(150, d)), rng.normal(size=150)
    X[:20] = X[20:40]  # Copies count in the mean, and with their own targets.
    Q = np.vstack([rng.normal(1, 2, (3, d)), rng.choice(X, (3, 3)).mean(axis=1), X[:1]])
    assert_allclose(depth(X, Q), highs_depth(X, Q), atol=1e-9)
    assert_allclose(envelope(X, y, Q[3:]), highs_envelope(X, y, Q[3:]), atol=1e-9)


def test_a_ray_ends_on_the_first_facet_with_weights_that_give_its_end(rng):
    X, directions = rng.normal(size=(300, 4)), rng.normal(size=(200, 4))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    origins = rng.choice(X, (200, 3)).mean(axis=1)
    exits = cast(Hull(Table(X)), origins, directions, 0.0, Resources())

    planes = ConvexHull(X).equations
    rooms, slopes = -origins @ planes[:, :-1].T - planes[:, -1], directions @ planes[:, :-1].T
    assert exits.converged.all()
    assert_allclose(exits.lengths, np.where(slopes > 0, rooms / slopes, np.inf).min(axis=1))
    assert exits.weights.data.min() > 0
    assert_allclose(exits.weights.sum(axis=1), 1)
    ends = origins + exits.lengths[:, None] * directions
    assert_allclose(exits.weights @ X, ends, atol=1e-11)


@pytest.mark.parametrize(
    ("stretch", "n_columns", "offset", "atol"),
    [(1, 4, 0, 1e-11), (1e-6, 4, 0, 1e-7), (1, 9, 0, 1e-11), (1, 9, 1e9, 1e-5)],
    ids=["turned", "thin", "flat", "flat and far"],
)
def test_no_affine_map_changes_an_answer(rng, stretch, n_columns, offset, atol):
    X, y = rng.normal(size=(200, 4)), rng.normal(size=200)
    Q = np.vstack([X[:5] / 2, X[:5] * 3, X.mean(axis=0) + 1e-12 * X[0]])
    matrix = np.c_[[1, 1, 1, stretch]] * rng.normal(size=(4, n_columns))
    units = np.logspace(-20, 20, n_columns)

    def mapped(points):
        return (points @ matrix + offset) * units

    assert_allclose(depth(mapped(X), mapped(Q)), depth(X, Q), atol=atol)
    assert_allclose(clip(mapped(X), mapped(Q)) / units, mapped(clip(X, Q)) / units, 0, atol)
    assert_allclose(envelope(mapped(X), y, mapped(Q[:5])), envelope(X, y, Q[:5]), atol=atol)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_rounding_of_a_flat_hull_is_no_dimension(rng, dtype):
    X, Q = np.split(rng.dirichlet(np.ones(4), 220), [200])
    expected = depth(X[:, :3], Q[:, :3])
    assert_allclose(depth(X.astype(dtype), Q.astype(dtype)), expected, atol=1e-5)
    off = (Q + 1e-4).astype(dtype)
    assert_array_equal(depth(X.astype(dtype), off), -np.inf)
    assert_allclose(clip(X.astype(dtype), off), np.tile(X.mean(axis=0), (20, 1)), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_rounded_composition_is_still_on_its_edge(dtype):
    X = np.array([*np.eye(3), [1 / 2, 1 / 2, 0], [1 / 3, 2 / 3, 0]], dtype)
    assert_allclose(envelope(X, [0, 0, 0, -1, -0.1], X[-1:]), [[-2 / 3], [0]], atol=1e-6)


@pytest.mark.parametrize(("d", "first"), [(5, 0), (5, 1), (12, 0), (30, 1)])
def test_float32_compositions_agree_with_float64(d, first, rng):
    """Each has two or three parts, and so lies on a face. Without a column, none is flat."""
    counts = rng.permuted(
        np.pad(rng.integers([0, 1, 1], 8, (80, 3)), [(0, 0), (0, d - 3)]), axis=1
    )
    X = np.vstack([np.eye(d), counts / counts.sum(axis=1, keepdims=True)])[:, first:]
    y, rounded = -rng.random(len(X)), X.astype(np.float32)
    assert_allclose(
        envelope(rounded, y, rounded[-12:]), highs_envelope(X, y, X[-12:]), atol=1e-5
    )
    Q = X[-1] + 3 * (X - X[-1])
    assert_allclose(depth(rounded, np.float32(Q[-12:])), highs_depth(X, Q[-12:]), atol=1e-5)
    assert_allclose(clip(rounded, np.float32(Q), rounded[-1]), clip(X, Q, X[-1]), atol=1e-5)


def test_constant_columns_and_a_single_row():
    assert_allclose(depth([[0, 7], [4, 7]], [[1, 7], [1, 7.001]]), [0.5, -np.inf])
    assert_array_equal(depth([[1, 2]] * 3, [[1, 2], [1, 3]]), [1, -np.inf])
    assert_array_equal(clip([[1, 2]], [[5, 5]]), [[1, 2]])
    assert_allclose(envelope([[1, 2]] * 3, [3, 1, 2], [[0, 0]]), [[1], [3]])


@pytest.mark.parametrize("case", HARD, ids=lambda case: case.name)
def test_hard_families(case, rng):
    """None warns. Depth has the sign of membership, and clipping ends on the boundary."""
    X, Q, y = case.X, case.Q, rng.normal(size=len(case.X))
    membership = HullMembership().fit(X)
    depths, points = membership.depth(Q), clip(X, Q)
    assert_array_equal(depths >= 0, membership.contains(Q))
    assert_array_equal(points[depths >= 0], Q[depths >= 0])
    assert membership.contains(points).all()
    assert_allclose(membership.depth(points)[np.isfinite(depths) & (depths < 0)], 0, atol=1e-6)

    model = SimplicialRegressor().fit(X, y)
    (lower, upper), predicted = model.envelope(Q[:4]), model.predict(Q[:4])
    assert np.all((lower - 1e-6 <= predicted) & (predicted <= upper + 1e-6))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("offset", "atol"), [(0, 1e-11), (1e7, 1e-6)])
def test_rays_along_the_faces_of_a_lattice(seed, offset, atol):
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    X, y = LATTICE @ turn + offset, rng.normal(size=len(LATTICE))
    Q = np.array([[5, 0, 0], [5, 2.5, 0], [-1, 0, 0], [1, 1, -1]]) @ turn
    expected = np.array([[3, 0, 0], [3, 1.5, 0], [0, 0, 0], [0, 0, 0]]) @ turn
    assert_allclose(clip(X, Q + offset, towards=X[0]) - offset, expected, atol=atol)

    boundary = np.array([[0, 0, 0], [0, 0, 1.5], [0, 1, 2], [3, 0.3, 2.9]])
    Q = boundary @ turn + offset
    assert_allclose(depth(X, Q), 0, atol=atol)
    assert_allclose(envelope(X, y, Q), highs_envelope(LATTICE, y, boundary), atol=atol)


def test_fill_values(rng):
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    X[:10, 0], y[10:13] = 1e9, -1e15
    Q, units = X[20:26] * np.c_[[0.3, 3] * 3], [1e9, 1, 1]
    assert_allclose(depth(X, Q), highs_depth(X / units, Q / units), atol=1e-6)
    # No upper envelope uses rows that are so low, unless it must.
    kept, inner = np.r_[13:200], X[20:23] / 4
    expected = highs_envelope(X[kept], y[kept], inner)[1]
    assert_allclose(envelope(X[10:], y[10:], inner)[1], expected, atol=1e-9)


@pytest.mark.parametrize("fill", [1e9, 1e20, -9.97e36])
def test_fill_values_in_a_column_spoil_no_ray_between_typical_points(rng, fill):
    X, Q = rng.normal(size=(200, 3)), 9 * rng.normal(size=(20, 3))
    X[:10, 0], Q[:, 0] = fill, -np.sign(fill) * (4 + np.abs(Q[:, 0]))
    nearer = np.clip(X, -1e8, 1e8)
    assert_allclose(clip(X, Q, [0, 0, 0]), clip(nearer, Q, [0, 0, 0]), atol=1e-6)


@pytest.mark.parametrize(
    ("sentinel", "dtype"), [(99_999_999, "f4"), (1e12, "f8"), (-1e20, "f8")]
)
@pytest.mark.parametrize(("n_flags", "n_sentinels"), [(0, 3), (2, 3), (20, 40), (40, 300)])
def test_sentinels_that_outnumber_flags_spoil_no_ray(
    n_flags, n_sentinels, sentinel, dtype, rng
):
    """The other rows, with 0 in that column, are a face. The flags would lower its envelope."""
    sign, first = np.sign(sentinel), n_flags + n_sentinels
    column = np.repeat([sign, sentinel, 0], [n_flags, n_sentinels, 400 - first])
    X = np.c_[rng.normal(size=(400, 3)), column].astype(dtype)
    y = rng.normal(size=400) - 5 * (column != 0)
    expected = highs_envelope(X[first:, :3], y[first:], X[-6:, :3])
    assert_allclose(envelope(X, y, X[-6:]), expected, atol=1e-6)
    towards = np.array([0, 0, 0, sign / 2], dtype)
    Q = X[-6:] / 10 - towards
    assert_allclose(clip(X, Q, towards), (Q + towards) / 2, atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_envelope_among_the_complete_rows_of_a_table_that_is_mostly_missing(dtype, rng):
    """A trace of a sentinel lowers its column freely, so its equation is an inequality."""
    X, y = rng.normal(size=(300, 4)).astype(dtype), rng.normal(size=300)
    X[rng.random(X.shape) < [0, 0.3, 0.45, 0.7]] = -1e15
    is_complete = (X > -1e15).all(axis=1)
    Z = X[is_complete].astype(float)
    equations = np.vstack([Z[:, 0], np.ones(len(Z))])
    expected = [linprog(y[is_complete], -Z.T[1:], -q[1:], equations, [q[0], 1]).fun for q in Z]
    assert_allclose(envelope(X, y, X[is_complete])[0], expected, atol=1e-6)


def test_rows_that_are_all_fill_values_give_the_right_depth_or_warn(rng):
    X, Q = rng.normal(size=(200, 3)), 3 * rng.normal(size=(10, 3))
    turn = helmert(3, full=True).T  # It lays the needle along the first column.
    X[:3] = 1e6
    assert_allclose(depth(X, Q), highs_depth(X @ turn, Q @ turn), atol=1e-6)
    for fill in (1e12, 1e20):
        X[:3] = fill
        with pytest.warns(ConvergenceWarning, match="sentinels"):
            depth(X, Q)


def test_an_envelope_follows_outside():
    X, y, Q = CUBE[:4, 1:], [0, 0, 0, 1], [[0.5, 0.5], [2, 0.75]]
    for outside, value in [("project", 0.75), ("nearest", 1), ("nan", np.nan)]:
        found = envelope(X, y, Q, outside=outside)
        assert_allclose(found, [[0, value], [0.5, value]], atol=1e-12)
    assert np.isnan(envelope(X, y, Q[1:], outside="nan")).all()
    with pytest.raises(ValueError, match="outside='raise'"):
        envelope(X, y, Q, outside="raise")


@pytest.mark.parametrize("rescale", [False, True, "auto"])
def test_an_envelope_is_at_the_point_of_the_prediction(rng, rescale):
    X, y = rng.normal(size=(60, 3)) * [1, 30, 900], rng.normal(size=60)
    model = SimplicialRegressor(rescale=rescale).fit(X, y)
    Q = X[:4] * np.c_[[0.2, 0.5, 5, 9]]
    assert_allclose(model.envelope(Q), highs_envelope(X, y, model.weights(Q) @ X), atol=1e-8)


def test_each_output_has_its_own_envelope(rng):
    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    Q = X[:3] / 2
    found = envelope(X, np.c_[y, -1e300 * y, np.full(50, 7), X @ [1, 2]], Q)
    assert found.shape == (2, 3, 4)
    assert_allclose(found[..., 0], highs_envelope(X, y, Q))
    assert_allclose(found[::-1, :, 1] / -1e300, found[..., 0])
    assert_array_equal(found[..., 2], 7)
    assert_allclose(found[..., 3], [Q @ [1, 2]] * 2)


def test_too_few_steps_warn_and_leave_valid_bounds(rng):
    X, y = rng.normal(size=(300, 8)), rng.normal(size=300)
    Q = rng.normal(size=(5, 8)) * 4
    with pytest.warns(ConvergenceWarning, match="too large"):
        assert np.all(HullMembership(max_steps=3).fit(X).depth(Q) > depth(X, Q))
    with pytest.warns(ConvergenceWarning, match="off their rays"):
        points = ConvexHullProjector(max_steps=3).fit(X).clip(Q)
    assert HullMembership().fit(X).contains(points).all()
    with pytest.warns(ConvergenceWarning, match="too wide"):
        rough = envelope(X, y, X[:5], max_steps=3)
    assert np.all(np.diff(rough, axis=0) > np.diff(envelope(X, y, X[:5]), axis=0))


def test_towards_is_one_point_of_the_hull():
    table = pd.DataFrame(CUBE, columns=list("rgb"))
    projector, Q = ConvexHullProjector().fit(table), table.iloc[[7]] * [2, 1, 1]
    for towards in ([0, 0, 0], [[0, 0, 0]], table.iloc[0], table.iloc[[0]]):
        assert_allclose(projector.clip(Q, towards), [[1, 0.5, 0.5]])
    for towards, message in [
        ([2, 0, 0], "outside"),
        ([0, 0], "one sample"),
        (0.5, "one sample"),
        (CUBE, "one sample"),
        ([0, 0, np.nan], "towards"),
        (table.iloc[0, ::-1], "feature names"),
    ]:
        with pytest.raises(ValueError, match=message):
            projector.clip(Q, towards)
    with pytest.raises(NotFittedError):
        ConvexHullProjector().clip(Q)


def test_only_rows_in_a_file_are_refused_beyond_working_memory(tmp_path):
    np.save(tmp_path / "rows.npy", LATTICE)
    with config_context(working_memory=0.001):
        assert_allclose(depth(LATTICE, [[1, 1.5, 1.5]]), 2 / 3)
        membership = HullMembership().fit(np.load(tmp_path / "rows.npy", mmap_mode="r"))
        with pytest.raises(ValueError, match="float64 copy"):
            membership.depth(CUBE)
    assert_allclose(membership.depth([[1, 1.5, 1.5]]), 2 / 3)


def test_the_rows_are_copied_once(rng):
    X = rng.integers(256, size=(100_000, 40), dtype=np.uint8)
    depth(X, X.mean(axis=0)[None])  # Loads the kernels.
    membership = HullMembership().fit(X)
    tracemalloc.start()
    found, (_, peak) = membership.depth(X.mean(axis=0)[None]), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_allclose(found, 1)
    assert peak < 2 * 8 * X.size


def test_dask_queries_are_lazy():
    Q = CUBE * 3 - 1
    lazy = pytest.importorskip("dask.array").from_array(Q, chunks=(3, 3))
    assert_allclose(depth(CUBE, lazy).compute(scheduler="sync"), depth(CUBE, Q))
    points = clip(CUBE, lazy, [0.2] * 3).compute(scheduler="sync")
    assert_allclose(points, clip(CUBE, Q, [0.2] * 3), atol=1e-12)


def test_progress_counts_each_query_once(rng, capsys):
    X = np.c_[rng.normal(size=(40, 2)), np.zeros(40)]
    Q = np.vstack([X[:3] / 2, X[:3] * 9, [0, 0, 1]])
    for ask, total in [
        (lambda: HullMembership(verbose=True).fit(X).depth(Q), 7),
        (lambda: ConvexHullProjector(verbose=True).fit(X).clip(Q), 7),
        (lambda: ConvexHullProjector(verbose=True).fit(LATTICE).vertices(), 64),
        (lambda: SimplicialRegressor(verbose=True).fit(X, X[:, 0] ** 2).envelope(Q), 14),
    ]:
        ask()
        assert f" {total}/{total} " in capsys.readouterr().err.split("\r")[-1]


def test_a_pipeline_forwards_the_methods():
    def fitted(last):
        return Pipeline([StandardScaler(), last]).fit(CUBE, CUBE.prod(axis=1))

    assert_allclose(fitted(HullMembership()).depth([[1.5, 0.5, 0.5]]), -1)
    assert_allclose(fitted(SimplicialRegressor()).envelope([[0.5] * 3])[1], 0.5)
    pipe = fitted(ConvexHullProjector())
    assert_allclose(pipe.clip([[2, 1, 1]], towards=[0, 0, 0]), [[1, 0, 0]], atol=1e-12)
    assert_array_equal(pipe.vertices(), np.arange(8))
    assert not hasattr(pipe, "depth")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_pipeline_on_tables_takes_bare_numbers_as_towards(library):
    table = pytest.importorskip(library).DataFrame
    X, Q = (table(dict(zip("rgb", rows.T, strict=True))) for rows in (CUBE, np.c_[2.0, 1, 1]))
    pipe = Pipeline([StandardScaler(), ConvexHullProjector()]).fit(X)
    assert_allclose(pipe.clip(Q, towards=[0, 0, 0]), [[1, 0, 0]], atol=1e-12)
    with pytest.raises(ValueError, match="towards must be one sample"):
        pipe.clip(Q, towards=[0, 0])


def test_a_small_dask_training_set_is_fetched():
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    rows, Q = da.from_array(LATTICE, chunks=(32, 3)), [[1, 1.5, 1.5], [4.5, 1.5, 1.5]]
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with distributed.Client(n_workers=1, dashboard_address=None, **local):
        assert_allclose(depth(rows, Q), [2 / 3, -1])
        assert_allclose(clip(rows, Q), [Q[0], [3, 1.5, 1.5]])
        assert len(ConvexHullProjector().fit(rows).vertices()) == 8
