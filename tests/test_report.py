import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale

from skhull import ConvexHullProjector, HullMembership, HullOutlierDetector, Pipeline

TRIANGLE = [[0.0, 0.0], [4.0, 0.0], [0.0, 4.0]]


def fit(X):
    return HullOutlierDetector(false_alarm_rate=0.25, metric="euclidean").fit(X)


def test_triangle():
    X = pd.DataFrame(TRIANGLE, index=["o", "east", "north"], columns=["x", "y"])
    Q = pd.DataFrame([[1, 0.5], [3.5, 2.5], [1, -2]], index=[7, 7, 2], columns=["x", "y"])
    report = fit(X).report(Q)
    assert report.index.equals(Q.index)
    assert_allclose(report["distance"], [0, np.sqrt(2), 2])
    assert list(report["inside"]) == [True, False, False]
    assert list(report["out_of_range"]) == [[], [], ["y"]]
    assert list(report["support"]) == [["o", "east", "north"], ["east", "north"], ["o", "east"]]
    assert_allclose(report["weights"].sum(), [5 / 8, 2 / 8, 1 / 8, 5 / 8, 3 / 8, 3 / 4, 1 / 4])


@pytest.mark.parametrize("per_class", [False, True])
def test_it_agrees_with_the_other_estimators(rng, per_class):
    X, Q = rng.normal(size=(300, 4)), 1.5 * rng.normal(size=(100, 4))
    detector = HullOutlierDetector(metric="euclidean", per_class=per_class, n_neighbors=8)
    detector.fit(X, X[:, 0] > 0)
    report, nearest = detector.report(Q), ConvexHullProjector().fit(X).project(Q)
    assert 10 < report["inside"].sum() < 90
    assert_array_equal(report["inside"], HullMembership().fit(X).contains(Q))
    assert_array_equal(report["p_value"], detector.p_values(Q))
    assert_allclose(report["distance"], nearest.distances)
    points = [row.weights @ X[row.support] for row in report.itertuples()]
    assert_allclose(points, nearest.points, atol=1e-12)
    for is_flagged in (report["flagged"], report["blame"].map(bool), report["reason"] != ""):
        assert_array_equal(is_flagged, detector.predict(Q) == -1)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=3),
        pd.date_range("2020-01-01", periods=3, tz="UTC"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        pd.CategoricalIndex(["p", "q", "r"]),
        pd.Index([30, 10, 20]),
    ],
)
def test_support_has_the_training_labels_after_pickling(index):
    detector = pickle.loads(pickle.dumps(fit(pd.DataFrame(TRIANGLE, index=index))))
    [support] = detector.report([[3.5, 2.5]])["support"]
    assert support == list(index[1:])
    assert type(support[0]) is type(next(iter(index)))


@pytest.mark.parametrize(
    ("container", "column"),
    [
        (list, 1),
        (np.float32, 1),
        (lambda rows: pd.DataFrame(rows, columns=[2020, 2021]), 2021),
        (lambda rows: pl.DataFrame(rows, schema=["x", "y"], orient="row"), "y"),
    ],
)
def test_rows_without_labels_get_positions(container, column):
    report = fit(container(TRIANGLE)).report(container([[1.0, -2.0]]))
    assert list(report.index) == [0]
    assert report.loc[0, ["out_of_range", "support"]].tolist() == [[column], [0, 1]]


@pytest.mark.parametrize("output", ["pandas", "default"])
def test_behind_a_column_transformer(rng, output):
    size = rng.normal(100, 20, 200)
    X = pd.DataFrame(
        {"size": size, "price": 3 * size + rng.normal(size=200), "town": ["a", "b"] * 100},
        index=[f"house {k}" for k in range(200)],
    )
    columns = make_column_transformer(
        (StandardScaler(), ["size", "price"]),
        (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), ["town"]),
        verbose_feature_names_out=False,
    )
    pipe = Pipeline([columns, HullOutlierDetector()]).set_output(transform=output).fit(X)
    Q = X.iloc[[5, 6, 8]].assign(town=["b", "a", "new"])
    Q.loc["house 6", "price"] = 900.0
    report = pipe.report(Q)
    named = output == "pandas"
    assert list(report.index) == (list(Q.index) if named else [0, 1, 2])
    assert list(report["inside"]) == [True, False, False]
    assert list(pipe.predict(Q)) == [1, -1, -1]
    assert report["support"].iloc[0] == ["house 5" if named else 5]
    assert report["out_of_range"].iloc[1] == ["price" if named else 1]
    assert report["blame"].iloc[1] == ["price" if named else 1]
    assert set(report["blame"].iloc[2]) <= ({"town_a", "town_b"} if named else {2, 3})


def test_inside_does_not_depend_on_units():
    X = [[0, 0], [1.7e18, 0], [0, 1], [1.7e18, 1]]
    row = fit(X).report([[8e17, 1.001]]).iloc[0]
    assert not row["inside"]
    assert row["out_of_range"] == [1]


def test_rounding_is_not_out_of_range():
    report = fit([[0, 0], [0.1, 0], [0, 1]]).report(np.float32([[0.1, 0], [0.1, 5]]))
    assert list(report["inside"]) == [True, False]
    assert list(report["out_of_range"]) == [[], [1]]
    assert report["distance"][0] == 0


def test_a_hole_inside_the_hull_is_flagged_and_blamed(rng):
    X = rng.normal(size=(300, 3))
    X[::2, 1] += 30
    row = HullOutlierDetector().fit(X).report([[0, 15, 0]]).iloc[0]
    assert row["inside"]
    assert row["flagged"]
    assert row["reason"].startswith("column 1 is 15; training had nothing between 2.")
    assert row["blame"] == [1]


def test_two_columns_share_the_blame(rng):
    detector = HullOutlierDetector().fit(rng.normal(size=(300, 6)))
    assert detector.report([[0, 25, 0, 0, -30, 0]])["blame"][0] == [4, 1]


@pytest.mark.parametrize("name", ["wine", "airfoil", "concrete"])
def test_a_column_that_is_pushed_out_is_named_first(rng, data_file, name):
    if name == "wine":
        table = load_wine().data
    else:
        table = np.loadtxt(data_file(f"{name}.csv"), delimiter=",", skiprows=1)[:, :-1]
    table = rng.permutation(scale(table))
    X, Q = table[60:], np.tile(table[:60], (3, 1))
    columns = rng.integers(X.shape[1], size=len(Q))
    Q[np.arange(len(Q)), columns] += rng.choice([-4, 4], len(Q))
    before = Q.copy()
    blamed = HullOutlierDetector().fit(X).report(Q)["blame"].str[0]
    assert blamed.notna().mean() > 0.75
    assert np.mean((blamed == columns)[blamed.notna()]) >= 0.9
    assert_array_equal(Q, before)
