"""Data as users hold it, and data that must be refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullMembership,
    Pipeline,
    SimplicialRegressor,
)

METHODS = {
    ConvexHullProjector: "transform",
    HullMembership: "contains",
    HullDistanceClassifier: "transform",
    SimplicialRegressor: "predict",
}
every_estimator = pytest.mark.parametrize("estimator", METHODS)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "list": lambda X: X.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read_only": read_only,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x").convert_dtypes(),
    "polars": pl.DataFrame,
    "sparse": sparse.coo_array,
    "images": lambda X: X.reshape(-1, 2, 3),
    **{
        t: lambda X, t=t: X.astype(t)
        for t in ("u1", "i1", "u2", "i8", "f2", "f4", ">f8", ">f4", "O")
    },
}


def answer(estimator, X, Q):
    model = estimator().fit(X, np.arange(np.shape(X)[0]) % 2)
    return getattr(model, METHODS[estimator])(Q)


@every_estimator
@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_answer(estimator, form, rng):
    X, Q = (rng.integers(100, size=(rows, 6)).astype(float) for rows in (500, 30))
    if (estimator, form) == (HullMembership, "f2"):
        Q = 50 + (Q - 50) // 4 * np.c_[[1, 8] * 15]  # Clear of float16's own rounding.
    result = answer(estimator, FORMS[form](X), FORMS[form](Q))
    assert_allclose(result, answer(estimator, X, Q), atol=1e-9)


def test_every_float16_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)][None]
    result = ConvexHullProjector().fit(values).project(np.zeros(values.shape))
    assert_array_equal(result.residuals, -values.astype(float))


@every_estimator
def test_later_edits_do_not_move_the_hull(estimator, rng):
    X, Q = rng.normal(size=(2, 40, 3))
    originals = X.copy(), Q.copy()
    method = getattr(estimator().fit(X, np.arange(40) % 2), METHODS[estimator])
    before = method(Q)
    assert_array_equal((X, Q), originals)
    X += 5
    assert_array_equal(method(Q), before)


def test_one_hot_pipeline():
    pipe = Pipeline([OneHotEncoder(), ConvexHullProjector()]).fit([["a", "x"], ["b", "y"]])
    assert_allclose(pipe.transform([["a", "y"], ["b", "y"]]), [[1], [0]])


@every_estimator
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[0, np.nan]], "NaN"),
        ([[0, np.inf]], "infinity"),
        (np.full((1, 2), np.inf, np.float16), "infinity"),
        (np.empty((0, 2)), "0 sample"),
        ([1, 2], "2D array"),
        (pd.DataFrame({0: [1], 1: ["north"]}), "north"),
        (np.ma.masked_equal([[0, 1]], 1), "masked"),
        (sparse.csr_array([[0, np.nan]]), "Column 1 of X contains NaN"),
        (sparse.coo_array(([1e308, 1e308], ([0, 0], [1, 1]))), "infinity"),
        (sparse.csr_array((0, 2)), "0 sample"),
        (sparse.csr_array([[1j, 0]]), "Complex"),
    ],
)
def test_bad_data(estimator, bad, message):
    with pytest.raises(ValueError, match=message):
        answer(estimator, bad, np.eye(2))
    with pytest.raises(ValueError, match=message):
        answer(estimator, np.eye(2), bad)


def test_sparse_rows_too_large_for_an_estimator_that_makes_them_dense():
    with pytest.raises(ValueError, match="must be made dense"):
        answer(SimplicialRegressor, sparse.eye_array(10**5), np.eye(2))


def test_values_that_would_overflow():
    with pytest.raises(ValueError, match="overflow"):
        ConvexHullProjector().fit([[1e308], [-1e308]])
    with pytest.raises(ValueError, match="overflow"):
        answer(ConvexHullProjector, np.eye(2), [[1e200, 0]])


@every_estimator
def test_queries_must_match_the_training_rows(estimator):
    frame = pd.DataFrame(np.eye(2), columns=["a", "b"])
    for X, Q, message in [
        (np.eye(2), np.eye(3), "3 features"),
        (np.ones((2, 4, 8)), np.ones((2, 8, 4)), r"shape \(8, 4\)"),
        (frame, frame[["b", "a"]], "same order"),
        (frame, frame.rename(columns={"b": "c"}), "unseen at fit time"),
    ]:
        with pytest.raises(ValueError, match=message):
            answer(estimator, X, Q)


@pytest.mark.parametrize(
    ("estimator", "option", "value"),
    [
        *[(ConvexHullProjector, "output", v) for v in ("weight", (), ("distance",) * 2, None)],
        *[(ConvexHullProjector, "tol", v) for v in (-1, 1, np.nan, "0", True)],
        *[(ConvexHullProjector, "max_steps", v) for v in (0, 1.5, True)],
        (ConvexHullProjector, "leave_one_out", "no"),
        (ConvexHullProjector, "n_jobs", 0),
        (ConvexHullProjector, "verbose", "yes"),
        *[(HullMembership, "tol", v) for v in ("tight", -1, np.nan)],
        *[(HullDistanceClassifier, "locality", v) for v in (-0.1, 1, np.nan)],
        *[(HullDistanceClassifier, "n_neighbors", v) for v in (0, 2.5)],
        (SimplicialRegressor, "outside", "clip"),
    ],
)
def test_bad_options(estimator, option, value):
    with pytest.raises((TypeError, ValueError), match=option):
        estimator(**{option: value}).fit(np.eye(2), [0, 1])
