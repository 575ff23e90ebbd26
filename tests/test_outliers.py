import pickle
from functools import partial
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.base import is_outlier_detector
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.outliers import alarm_rates
from skhull import ConvexHullProjector, HullDistanceClassifier, HullOutlierDetector

Euclidean = partial(HullOutlierDetector, metric="euclidean")
few_rows = pytest.mark.filterwarnings("ignore:Too few to calibrate on")


@few_rows
@parametrize_with_checks(
    [
        HullOutlierDetector(),
        HullOutlierDetector(per_class=True, n_neighbors=5, false_alarm_rate=0.2),
        Euclidean(n_neighbors=None, locality=0.0, random_state=None),
    ],
    expected_failed_checks=lambda _: {
        "check_outliers_train": "A training row is its own neighbour, so it is never flagged."
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_scikit_learn_scores_it_as_an_outlier_detector(rng):
    X, y = rng.normal(size=(200, 3)), np.where(np.arange(200) % 10, 1, -1)
    X[y < 0] += 10
    detector = HullOutlierDetector().fit(rng.normal(size=(200, 3)))
    assert is_outlier_detector(detector)
    assert get_scorer("roc_auc")(detector, X, y) == 1


def test_scores_match_a_general_solver(rng):
    X, Q = rng.normal(size=(60, 4)), 1.5 * rng.normal(size=(6, 4))
    scores = Euclidean(n_neighbors=10, locality=0.3).fit(X).score_samples(Q)
    for query, score in zip(Q, scores, strict=True):
        edges = (X - query)[np.argsort(np.linalg.norm(X - query, axis=1))[:10]]
        best = minimize(
            lambda w, e=edges: 0.7 * np.sum((w @ e) ** 2) + 0.3 * w @ np.sum(e**2, axis=1),
            np.full(10, 0.1),
            bounds=[(0, 1)] * 10,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            tol=1e-13,
        )
        assert -score == pytest.approx(np.sqrt(best.fun), rel=1e-6)


def test_without_locality_the_score_is_the_hull_distance(rng):
    X, Q = rng.normal(size=(100, 3)), 2 * rng.normal(size=(50, 3))
    detector = Euclidean(n_neighbors=None, locality=0).fit(X)
    expected = ConvexHullProjector().fit(X).score_samples(Q)
    assert_allclose(detector.score_samples(Q), expected)
    assert set(detector.p_values(Q)[expected == 0]) == {1}


@pytest.mark.parametrize("n_neighbors", [None, 8])
def test_per_class_is_the_classifiers_least_distance(rng, n_neighbors):
    (X, y), Q = make_blobs(150, 5, centers=4, random_state=0), 5 * rng.normal(size=(60, 5))
    options = {"n_neighbors": n_neighbors, "locality": 0.1}
    distances = HullDistanceClassifier(**options).fit(X, y).transform(Q)
    detector = Euclidean(per_class=True, **options).fit(X, y)
    assert_allclose(-detector.score_samples(Q), distances.min(axis=1))


@few_rows
@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("n_neighbors", [None, 5, 28])
def test_calibration_is_refitting_without_the_row(rng, per_class, grouped, n_neighbors):
    X, y = rng.normal(size=(30, 3)), np.arange(30) % 2
    y[:3], y[3] = 2, 3  # One class is a whole group, and another a single row.
    groups = np.arange(30) // 3 if grouped else np.arange(30)
    copies = np.r_[:30, 3, 7, 7, 20]
    X, y, groups = X[copies], y[copies], groups[copies]
    y[-1] = 1 - y[-1]  # A duplicate with another label leaves too.
    detector = Euclidean(per_class=per_class, n_neighbors=n_neighbors)

    expected = []
    for row in range(30):
        kept = groups != groups[row]
        expected += [*detector.fit(X[kept], y[kept]).score_samples(X[[row]])]
    detector.fit(X, y, groups if grouped else None)
    assert_allclose(detector.calibration_scores_, np.sort(expected), rtol=1e-8)


def test_a_row_common_to_all_groups_does_not_merge_them(rng):
    X, groups = rng.normal(size=(120, 3)), np.arange(120) // 4
    X[::4] = 0
    scores = HullOutlierDetector().fit(X, groups=groups).calibration_scores_
    assert len(scores) == 91
    assert scores.max() < -0.01


@pytest.mark.parametrize(("n", "rate"), [(19, 0.05), (99, 0.29), (100, 0.05), (49, 0.58)])
def test_all_methods_agree_even_at_the_threshold(rng, n, rate):
    detector = HullOutlierDetector(false_alarm_rate=rate).fit(rng.normal(size=(n, 2)))
    Q = 3 * rng.normal(size=(2000, 2)) * rng.random((2000, 1))
    scores, p, labels = detector.score_samples(Q), detector.p_values(Q), detector.predict(Q)
    assert set(labels) == {-1, 1}
    assert_array_equal(detector.decision_function(Q), scores - detector.offset_)
    assert_array_equal(labels == 1, detector.decision_function(Q) >= 0)
    assert_array_equal(labels == -1, p <= rate)
    as_low = np.sum(detector.calibration_scores_ <= scores[:, None], axis=1)
    assert_array_equal(p, (as_low + 1) / (n + 1))
    assert rate - 1 / (n + 1) < p[labels == -1].max() <= rate


def test_rounding_does_not_break_ties(rng):
    # Each corner of a simplex is as far from the others as a missing corner is from all.
    corners = 0.1 * np.linalg.qr(rng.normal(size=(80, 80)))[0] + 0.3
    detector = Euclidean(n_neighbors=8).fit(corners[:40])
    assert_array_equal(detector.p_values(corners[40:]), 1)


def test_a_lattice_raises_no_more_alarms_than_asked():
    lattice = 0.1 * np.array(list(product(range(9), repeat=3)))
    assert alarm_rates(lattice, 10).mean() < 0.06


def test_one_gross_training_row_does_not_blind_it(rng):
    X = np.vstack([rng.normal(size=(200, 3)), [1e12, 0, 0]])
    assert_array_equal(HullOutlierDetector().fit(X).predict([[0, 0, 0], [0, 8, 0]]), [1, -1])


@pytest.mark.parametrize("copies", [1, 2])
def test_false_alarms_on_moons(copies):
    X = np.repeat(make_moons(1000, noise=0.1, random_state=0)[0], copies, axis=0)
    assert 0.03 < alarm_rates(X, 10).mean() < 0.07


def test_false_alarms_on_digits():
    assert 0.03 < alarm_rates(load_digits().data, 4).mean() < 0.07


@pytest.mark.parametrize("name", ["airfoil", "concrete"])
def test_false_alarms_on_tables(data_file, name):
    X = np.loadtxt(data_file(f"{name}.csv"), delimiter=",", skiprows=1)[:, :-1]
    assert 0.03 < alarm_rates(X / X.std(axis=0), 10).mean() < 0.07


def test_grouped_rows_need_their_groups(rng):
    groups = np.repeat(np.arange(200), 4)
    X = rng.normal(size=(200, 6))[groups] + 0.1 * rng.normal(size=(800, 6))
    assert 0.03 < alarm_rates(X, 20, groups).mean() < 0.07
    assert alarm_rates(X, 2, groups, tell=False).mean() > 0.5


def test_per_class_finds_a_class_between_the_others(rng):
    X, y = make_blobs(400, centers=[[-8, 0], [8, 0]], random_state=0)
    Q, novel = np.vstack([X[:200] + 0.1, rng.normal(size=(50, 2))]), np.arange(250) >= 200
    options = {"n_neighbors": None, "locality": 0}
    whole = Euclidean(**options).fit(X, y)
    by_class = Euclidean(per_class=True, **options).fit(X, y)
    assert roc_auc_score(novel, -whole.score_samples(Q)) < 0.6
    assert_array_equal(by_class.predict(Q[novel]), -1)


def test_many_rows_are_sampled_by_the_seed(rng):
    X = rng.normal(size=(11_000, 2))
    first, again, other = (
        HullOutlierDetector(random_state=seed).fit(X).calibration_scores_ for seed in (0, 0, 1)
    )
    assert len(first) == 10_000
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    rare = HullOutlierDetector(false_alarm_rate=0.0001).fit(X)
    assert len(rare.calibration_scores_) == 11_000
    assert rare.predict([[9, 9]]) == [-1]


def test_too_few_rows_are_said_clearly(rng):
    X = np.repeat(rng.normal(size=(18, 2)), 5, axis=0)
    with pytest.warns(UserWarning, match="at least 19, but there are 18 distinct rows") as seen:
        detector = HullOutlierDetector().fit(X)
    assert seen[0].filename == __file__
    assert detector.predict([[99, 99]]) == [1]
    assert detector.p_values([[99, 99]]) == [1 / 19]


def test_too_few_groups_are_said_clearly(rng):
    with pytest.warns(UserWarning, match="at least 19, but there are 4 groups"):
        HullOutlierDetector().fit(rng.normal(size=(40, 2)), groups=list("abcd") * 10)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"false_alarm_rate": 0}, {}, "false_alarm_rate"),
        ({"false_alarm_rate": 1}, {}, "false_alarm_rate"),
        ({"false_alarm_rate": np.nan}, {}, "false_alarm_rate"),
        ({"locality": 1}, {}, "locality"),
        ({"metric": "manhattan"}, {}, "metric"),
        ({"column_kinds": {0: "text"}}, {}, r"column_kinds\[0\]"),
        ({"column_kinds": {"town": "ignore"}}, {}, "town"),
        ({"categorical_features": "auto"}, {}, "categorical_features"),
        ({"categorical_features": ["town"]}, {}, "town"),
        ({"categorical_features": [True]}, {}, "mask of 1"),
        ({"categorical_features": [0], "metric": "euclidean"}, {}, "needs metric"),
        ({"n_neighbors": 0}, {}, "n_neighbors"),
        ({"per_class": True}, {}, "requires y"),
        ({"per_class": True}, {"y": [0, 1]}, "inconsistent"),
        ({}, {"groups": [0, 1]}, "one label for each"),
        ({}, {"groups": np.zeros(30)}, "one group"),
        ({}, {"X": np.ones((30, 2))}, "apart from duplicates"),
    ],
)
def test_bad_input_is_named(options, data, message):
    with pytest.raises(ValueError, match=message):
        HullOutlierDetector(**options).fit(**{"X": np.eye(30)} | data)


def test_running_out_of_steps_warns(rng):
    with pytest.warns(ConvergenceWarning):
        HullOutlierDetector(max_steps=1).fit(rng.normal(size=(100, 10)))


def test_images_give_the_same_as_float_rows_after_pickling():
    digits = load_digits()
    images, y = digits.images.astype(np.uint8), digits.target[:300]
    flat = HullOutlierDetector(per_class=True).fit(digits.data[:300], y)
    stored = pickle.dumps(HullOutlierDetector(per_class=True).fit(images[:300], y))
    assert len(stored) < 2 * images[:300].nbytes
    assert_array_equal(
        pickle.loads(stored).p_values(images[-50:]), flat.p_values(digits.data[-50:])
    )


def test_progress_bars_reach_their_end(rng, capsys):
    X, y = rng.normal(size=(30, 2)), np.arange(30) == 0
    HullOutlierDetector(per_class=True, verbose=True).fit(X, y).report([[0, 0], [9, 9]])
    bars = [line.split("\r")[-1] for line in capsys.readouterr().err.strip().split("\n")]
    assert len(bars) == 3
    assert all("100%" in bar for bar in bars)


def test_scores_keep_their_calibration_until_the_next_fit(rng):
    X, Q = rng.normal(size=(2, 100, 3))
    detector = HullOutlierDetector().fit(X)
    before = detector.p_values(Q)
    assert np.array_equal(detector.set_params(locality=0.9, n_neighbors=1).p_values(Q), before)
