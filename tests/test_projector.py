import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from oracles import SQUARE, TRIANGLE, assert_certified, assert_convex, nnls_distances
from sklearn import config_context
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from skhull import ConvexHullProjector, Pipeline

CROSS = np.vstack([np.eye(40), -np.eye(40)])
FLAT = [[0, 0, 7], [4, 0, 7], [0, 4, 7], [4, 4, 7]]


def project(X, Q, **options):
    return ConvexHullProjector(**options).fit(X).project(Q)


@pytest.mark.parametrize(
    ("X", "query", "distance", "point", "weights"),
    [
        (TRIANGLE, [3, 3], 2**0.5, [2, 2], [0, 0.5, 0.5]),
        (CROSS, [0.02] * 40, 0, [0.02] * 40, None),
        (CROSS, [0.1] * 40, 0.075 * 40**0.5, [0.025] * 40, None),
        (FLAT, [1, 1, 7], 0, [1, 1, 7], None),
        (FLAT, [1, 1, 10], 3, [1, 1, 7], None),
        ([[0, 0, 0], [2, 0, 0]], [1, 3, 4], 5, [1, 0, 0], [0.5, 0.5]),
        (SQUARE, [5, 6], 5, [2, 2], [0, 0, 0, 1]),
        ([[3000], [3010]], [3010.9], 0.9, [3010], [0, 1]),
        ([[1000, 0], [1000, 1000]], [2000, 250], 1000, [1000, 250], [0.75, 0.25]),
        (TRIANGLE, [3.998, 0], 0, [3.998, 0], [0.0005, 0.9995, 0]),
        (SQUARE, [1, 1], 0, [1, 1], None),
        *[
            (SQUARE, row, 0, row, weights)
            for row, weights in zip(SQUARE, np.eye(4), strict=True)
        ],
    ],
)
def test_known_answers(X, query, distance, point, weights):
    result = project(X, [query])
    # No absolute tolerance: zeros must be exact.
    assert_allclose(result.distances, [distance], rtol=1e-12)
    assert_allclose(result.points, [point], rtol=1e-12)
    if weights is not None:
        assert_allclose(result.weights.toarray(), [weights], rtol=1e-11)


@pytest.mark.parametrize("unit", [1e-290, 1e-20, 1e-10, 1e-4, 1e5, 1e290])
def test_units(unit):
    result = project(TRIANGLE * unit, [[3 * unit] * 2])
    assert_allclose(result.distances, [2**0.5 * unit], rtol=1e-14)
    assert_allclose(result.weights.toarray(), [[0, 0.5, 0.5]], rtol=1e-14)


@pytest.mark.parametrize(("n", "d"), [(5, 2), (300, 3), (60, 12), (400, 30), (25, 200)])
def test_agrees_with_nnls_and_quadprog(n, d, rng):
    qpsolvers = pytest.importorskip("qpsolvers")
    X, Q = rng.normal(size=(n, d)), rng.normal(size=(8, d)) * np.c_[[0.1, 1, 2, 5] * 2]
    result = project(X, Q)
    assert_certified(result, X, Q)
    assert_allclose(result.distances, nnls_distances(X, Q), rtol=1e-10, atol=1e-12)
    gram = X @ X.T + 1e-8 * np.eye(n)  # quadprog needs the ridge.
    for q, point in zip(Q[:4], result.points[:4], strict=True):
        weights = qpsolvers.solve_qp(
            gram, -X @ q, A=np.ones(n), b=np.ones(1), lb=np.zeros(n), solver="quadprog"
        )
        assert_allclose(weights @ X, point, atol=1e-6)


@given(st.data(), st.integers(1, 30), st.integers(1, 6))
def test_small_integer_rows_are_certified(data, n, d):
    X = data.draw(arrays(np.int8, (n, d), elements=st.integers(-2, 2)))
    Q = data.draw(arrays(np.int8, (4, d), elements=st.integers(-6, 6))) / 2
    assert_certified(project(X, Q), X, Q)


@pytest.mark.parametrize(
    ("n", "d", "decay"), [(20_000, 2, 1), (20_000, 10, 1), (3000, 200, 0.95), (600, 500, 1)]
)
def test_large_problems_are_certified(n, d, decay, rng):
    X, Q = (rng.normal(size=(rows, d)) * decay ** np.arange(d) for rows in (n, 120))
    Q[:3] /= 10  # Deep inside, or with hundreds of rows in the support.
    assert_certified(project(X, Q), X, Q)


def test_distance_ignores_batch_threads_order_shift_and_scale(rng):
    X, Q = np.split(load_digits().data, [1500])
    expected = project(X, Q, n_jobs=1).distances
    with config_context(working_memory=1):
        in_small_blocks = project(X, Q).distances
    for distances in (
        in_small_blocks,
        project(X, Q, n_jobs=3).distances,
        project(X, Q[::-1]).distances[::-1],
        project(rng.permutation(X), Q).distances,
        project(X + 1e9, Q + 1e9).distances,
        project(X * 3e-7, Q * 3e-7).distances / 3e-7,
    ):
        assert_allclose(distances, expected, rtol=1e-11)


def test_cifar10(data_file):
    data = np.load(data_file("cifar10.npz"))
    result = project(data["X_train"], data["X_test"][:3])
    assert_allclose(result.distances, [1756.348, 1819.151, 1242.635], atol=5e-4)
    assert_array_equal(np.diff(result.weights.indptr), [47, 32, 42])


@pytest.mark.parametrize("max_steps", [1, 3, 12])
def test_step_limit_keeps_weights_and_bounds_valid(max_steps, rng):
    X, Q = rng.normal(size=(300, 40)), rng.normal(size=(10, 40))
    with pytest.warns(ConvergenceWarning, match="max_steps"):
        result = project(X, Q, max_steps=max_steps)
    truth = nnls_distances(X, Q)
    assert_array_equal(result.converged, np.isclose(result.distances, truth, rtol=1e-10))
    assert_convex(result.weights, X)
    assert_allclose(np.linalg.norm(Q - result.weights @ X, axis=1), result.distances)
    assert np.all(result.lower_bounds <= truth + 1e-12)
    assert np.all(truth <= result.distances + 1e-12)


def test_tol_stops_early_within_its_bounds(rng):
    X, Q = rng.normal(size=(500, 100)), rng.normal(size=(20, 100))
    result, truth = project(X, Q, tol=0.2), project(X, Q).distances
    assert result.converged.all()
    assert np.all(result.lower_bounds >= 0.8 * result.distances)
    assert np.all((result.lower_bounds <= truth + 1e-12) & (truth <= result.distances + 1e-12))
    assert np.any(result.distances > truth + 1e-6)


@pytest.mark.parametrize(("n", "d"), [(20, 3), (150, 2), (120, 30)])
@pytest.mark.parametrize("n_groups", [None, 4])
def test_leaving_out_equals_refitting(n, d, n_groups, rng):
    X = rng.normal(size=(n, d))
    X[-6:] = X[[0, 0, 1, 2, 3, 4]]
    groups = np.arange(n) if n_groups is None else rng.integers(n_groups, size=n)
    labels = None if n_groups is None else np.array(list("abcd"))[groups]
    result = ConvexHullProjector().fit(X).project(groups=labels)
    expected = [nnls_distances(X[groups != groups[i]], X[[i]])[0] for i in range(n)]
    assert_allclose(result.distances, expected, atol=1e-11)
    assert_allclose(result.weights @ X, result.points, atol=1e-11)
    queries, supports = result.weights.nonzero()
    assert np.all(groups[queries] != groups[supports])


def test_leaving_out_a_group_that_holds_the_whole_shell(rng):
    X = rng.normal(size=(17_000, 12))
    groups = np.arange(len(X)) < 16_900
    X[~groups] /= 10
    result = ConvexHullProjector().fit(X).project(groups=groups)
    assert_allclose(result.distances[:5], nnls_distances(X[~groups], X[:5]))


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        ([[1, 2]], {}, "no rows"),
        (TRIANGLE, {"groups": [7, 7, 7]}, "no rows"),
        (TRIANGLE, {"groups": [1, 2]}, "one label for each of the 3"),
        (TRIANGLE, {"groups": [1, 2, np.nan]}, "NaN"),
        (TRIANGLE, {"X": TRIANGLE, "groups": [1, 2, 3]}, "no X"),
    ],
)
def test_impossible_leave_outs(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        ConvexHullProjector().fit(X).project(**arguments)


def test_outputs_side_by_side():
    frame = pd.DataFrame(TRIANGLE, columns=["a", "b"])
    query = pd.DataFrame([[3, 3]], columns=["a", "b"], index=["q"])
    projector = ConvexHullProjector(output=("residual", "distance", "projection")).fit(frame)
    table = projector.set_output(transform="pandas").transform(query)
    assert table.loc["q"].to_dict() == pytest.approx(
        {"hull_residual_a": 1, "hull_residual_b": 1, "hull_distance": 2**0.5}
        | {"hull_projection_a": 2, "hull_projection_b": 2}
    )
    projector = ConvexHullProjector(output=("distance", "weights")).fit(frame)
    assert_allclose(projector.transform(query).toarray(), [[2**0.5, 0, 0.5, 0.5]])
    assert projector.get_feature_names_out()[-1] == "hull_weight_2"


def test_fit_transform_leaves_rows_out_unless_told_not_to():
    assert_allclose(ConvexHullProjector().fit_transform(SQUARE), 2**0.5)
    assert_allclose(ConvexHullProjector().fit_transform(SQUARE, groups=list("aabb")), 2)
    assert not ConvexHullProjector(leave_one_out=False).fit_transform(SQUARE).any()


def test_weights_are_features_for_a_later_step():
    X, y = load_digits(return_X_y=True)
    pipe = Pipeline([ConvexHullProjector(output="weights"), LinearSVC()])
    assert pipe.fit(X[:600], y[:600]).score(X[600:900], y[600:900]) > 0.85


def test_progress_is_shown_only_when_asked(capsys):
    project(TRIANGLE, SQUARE)
    assert capsys.readouterr() == ("", "")
    project(TRIANGLE, SQUARE, verbose=True)
    assert "4/4" in capsys.readouterr().err


def test_locality_minimises_the_penalised_objective(rng):
    X, Q, locality = rng.normal(size=(80, 5)), rng.normal(size=(6, 5)), 0.1
    result = ConvexHullProjector(locality=locality).fit(X).project(Q)
    weights, squares = result.weights.toarray(), ((X - Q[:, None]) ** 2).sum(axis=2)
    assert_allclose(result.points, weights @ X)
    assert_allclose(result.residuals, Q - result.points, atol=1e-12)
    penalties = locality * (weights * squares).sum(axis=1)
    objectives = (1 - locality) * (result.residuals**2).sum(axis=1) + penalties
    assert_allclose([result.distances, result.lower_bounds], [np.sqrt(objectives)] * 2)
    # Weights are optimal if all of them are on rows of the least gradient.
    gradients = locality * squares - 2 * (1 - locality) * result.residuals @ X.T
    assert_allclose((weights * gradients).sum(axis=1), gradients.min(axis=1), atol=1e-10)


def test_penalised_ties_do_not_depend_on_the_order_of_the_rows(rng):
    X, Q = np.unique(rng.integers(2, size=(300, 6)), axis=0), np.full((1, 6), 0.4)
    wide, order = np.tile(X, 30), rng.permutation(len(X))
    model = ConvexHullProjector(output="weights", locality=0.2)
    first, second = (model.fit(rows).transform(np.tile(Q, 30)) for rows in (wide, wide[order]))
    assert_allclose(first.toarray()[:, order], second.toarray(), atol=1e-12)


@pytest.mark.parametrize(
    "options", [{"locality": 1}, {"locality": -0.1}, {"locality": 0.1, "solver": "greedy"}]
)
def test_bad_locality_is_refused_by_fit(options):
    with pytest.raises(ValueError, match="locality"):
        ConvexHullProjector(**options).fit(np.eye(2))


def test_synthetic_california(data_file):
    sales = pd.read_csv(data_file("smoking.csv")).pivot_table("cigsale", "state", "year")
    donors, treated = sales.drop("California").loc[:, :1988], sales.loc[["California"], :1988]
    weights = ConvexHullProjector().fit(donors).project(treated).weights.toarray()[0]
    heaviest = pd.Series(weights, donors.index).nlargest(3).round(3)
    assert heaviest.to_dict() == {"Utah": 0.394, "Montana": 0.232, "Nevada": 0.205}


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_weights_in_a_table_are_dense_if_they_fit(container):
    pytest.importorskip(container)
    X, model = [[0], [4], [8]], ConvexHullProjector(output=("distance", "weights"))
    table = model.set_output(transform=container).fit_transform(X)
    assert list(table.columns) == ["hull_distance", *(f"hull_weight_{i}" for i in range(3))]
    assert_allclose(table.to_numpy(), [[4, 0, 1, 0], [0, 0.5, 0, 0.5], [4, 0, 1, 0]])
    assert_allclose(model.transform([[1]]).to_numpy(), [[0, 0.75, 0.25, 0]])
    with config_context(working_memory=1e-5), pytest.raises(ValueError, match="Keep them"):
        model.transform([[1]])
