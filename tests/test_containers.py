"""The same values give the same answer in any container, and the rest is refused by name."""

import pickle
import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist

from skhull import (
    ConvexHullProjector,
    HilbertKernelClassifier,
    HilbertKernelRegressor,
    HullDistanceClassifier,
    HullMembership,
    HullOutlierDetector,
    InterpolatingNeighborsRegressor,
    SimplicialRegressor,
    WaveletTransformer,
    pairwise_summary,
)


def tensor(values, dtype=None, **options):
    torch = pytest.importorskip("torch")
    return torch.tensor(values, dtype=dtype and getattr(torch, dtype), **options)


def named(X):
    return {f"x{k}": column for k, column in enumerate(X.T)}


def beside_integers(X):
    return named(X) | {"count": np.full(len(X), 7)}


FLOAT32 = {
    "big-endian": lambda X: X.astype(">f4"),
    "list of rows": list,
    "tensor": tensor,
    "tensor with a gradient": lambda X: tensor(X, requires_grad=True),
    "list of tensors": lambda X: [tensor(row, requires_grad=True) for row in X],
    "pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X, dtype="Float32"),
    "Arrow-backed pandas": lambda X: pd.DataFrame(named(X), dtype="float32[pyarrow]"),
    "polars": pl.DataFrame,
    "Arrow table": lambda X: pa.table(named(X)),
    "Arrow batch": lambda X: pa.record_batch(named(X)),
    "pandas, with integers": lambda X: pd.DataFrame(beside_integers(X)),
    "polars, with integers": lambda X: pl.DataFrame(beside_integers(X)),
    "Arrow, with integers": lambda X: pa.table(beside_integers(X)),
}


@pytest.fixture
def midpoints(rng):
    """Rows with a flat hull, and points that only rounding has moved off it."""
    X = rng.normal(size=(24, 40)).astype(np.float32)
    return X, (X[:12] + X[12:]) / 2


@pytest.mark.parametrize("form", FLOAT32)
def test_float32_keeps_its_dtype_and_precision(form, midpoints):
    X, Q = map(FLOAT32[form], midpoints)
    test = HullMembership().fit(X)
    assert test.rows_.dtype == np.float32
    assert_array_equal(test.rows_[:, :40], midpoints[0])
    assert test.contains(Q).all()
    assert not test.contains(FLOAT32[form](midpoints[1] + np.float32(1e-3))).any()
    assert HullOutlierDetector().fit(X).report(Q)["inside"].all()
    values = SimplicialRegressor(outside="raise").fit(X, np.arange(24)).predict(Q)
    assert_allclose(values, np.arange(12) + 6, atol=1e-4)
    assert WaveletTransformer().fit_transform(X).dtype == np.float32
    assert_allclose(pairwise_summary(X).diameter, pdist(midpoints[0]).max())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("wide", [0.1, 2**40 + 1])
def test_float32_keeps_its_precision_beside_a_column_that_needs_float64(frame, wide, midpoints):
    X, Q = (frame(named(each) | {"wide": np.full(len(each), wide)}) for each in midpoints)
    test = pickle.loads(pickle.dumps(HullMembership().fit(X)))
    assert_array_equal(test.rows_[:, -1], wide)
    assert test.contains(Q).all()


def test_each_column_has_its_own_precision():
    columns = {"a": np.float16([1]), "b": [1], "c": np.float32([1]), "d": [1.0], "e": [True]}
    precision = HullMembership().fit(pd.DataFrame(columns))._precision
    assert_array_equal(np.log2(precision), [-10, -52, -23, -52, -52])


def test_bfloat16_is_stored_as_float32_with_its_own_precision(midpoints):
    X = tensor(midpoints[0]).bfloat16()
    Q = (X[:12] + X[12:]) / 2
    test = HullMembership().fit(X)
    assert test.rows_.dtype == np.float32
    assert test.contains(Q.float()).all()
    exact = HullMembership().fit(X.float())
    assert exact.contains(list(Q)).all()
    assert not exact.contains(Q.float()).any()


def test_float16_is_inside_for_every_method():
    X, Q = np.float16([[0, 0], [1, 0], [0, 1]]), np.float16([[0.3, 0.7]])
    model = SimplicialRegressor(outside="nan").fit(X, [0, 1, 2])
    assert model.sites_.dtype == np.float16
    for queries in (Q, Q.astype(float)):
        assert HullMembership().fit(X).contains(queries).all()
        assert_allclose(model.weights(queries).toarray(), [[0, 0.3, 0.7]], atol=1e-3)
        assert_allclose(model.predict(queries), [1.7], atol=1e-3)


def test_torch_is_not_imported_for_other_data():
    code = (
        "import sys, skhull; skhull.HullMembership().fit([[0]]); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (["1", "2"], "text"),
        ([date(2020, 1, 1), date(2020, 1, 31)], "dates"),
        (np.array(["2020-01-01", "NaT"], "datetime64[ns]"), "dates"),
        (np.array([1, 2], "timedelta64[ms]"), "times"),
        ([1, None], "missing"),
        ([True, None], "missing"),
        ([1.0, np.inf], "infinity"),
    ],
)
def test_a_bad_column_is_named(frame, column, cause):
    good, bad = (frame({"age": [1.5, 2.5], "odd": each}) for each in ([1, 2], column))
    for refuse in (HullMembership().fit, HullMembership().fit(good).contains, pairwise_summary):
        with pytest.raises(ValueError, match=f"Column 'odd' of X .*{cause}"):
            refuse(bad)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, "north"]], "Column 1 of X holds text"),
        ([[1, None]], "Column 1 of X has a missing value"),
        (np.array([["2020-01-15"]], "datetime64[s]"), "Column 0 of X holds dates"),
        ([np.ma.masked_equal([1, 2], 1)], "X has masked values"),
        (pa.table({"a": pa.array([1, None]).dictionary_encode()}), "Column 'a' .* missing"),
    ],
)
def test_bad_values_are_named(X, message):
    with pytest.raises(ValueError, match=message):
        ConvexHullProjector().fit(X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_swapped_columns_are_refused(frame, monkeypatch):
    monkeypatch.delattr(pl.DataFrame, "__dataframe__", raising=False)  # As in polars 2.
    hull = ConvexHullProjector().fit(frame({"a": [0, 1], "b": [100, 101]}))
    assert hull.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="must be in the same order"):
        hull.transform(frame({"b": [100], "a": [0]}))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize(
    ("indices", "starts"), [([0, 2], [0, 1, 2]), ([0, -1], [0, 1, 2]), ([0, 1], [0, 3, 2])]
)
def test_sparse_indices_out_of_range_are_refused(kind, indices, starts):
    bad = kind(([1.0, 2.0], indices, starts), shape=(2, 2))
    for refuse in (HullMembership().fit, ConvexHullProjector().fit(np.eye(2)).transform):
        with pytest.raises(ValueError, match="X is not a valid sparse matrix"):
            refuse(bad)


GAPS = {
    "masked": np.ma.masked_equal([1, -9999, 1], -9999),
    "None": ["a", None, "b"],
    "NaN": [1, np.nan, 2],
    "NaN among text": ["a", np.nan, "b"],
    "NA": pd.array([1, None, 2], "Int64"),
    "NA among objects": np.array([1, pd.NA, 2]),
    "NaT": np.array(["NaT", "2020", "2021"], "datetime64[s]"),
    "pandas' NaT": [pd.NaT, pd.Timestamp(0), pd.Timestamp(1)],
    "pandas category": pd.Series(["a", None, "b"], dtype="category"),
    "polars": pl.Series([True, None, False]),
    "Arrow category": pa.chunked_array([pa.array([1, None, 2]).dictionary_encode()]),
}


@pytest.mark.parametrize("gaps", GAPS)
def test_gaps_in_labels_targets_and_groups_are_named(gaps):
    X, labels = np.eye(3), GAPS[gaps]
    for model in (HullDistanceClassifier(), HilbertKernelClassifier()):
        with pytest.raises(ValueError, match=r"\by (has masked|contains NaN or another)"):
            model.fit(X, labels)
    with pytest.raises(ValueError, match=r"\by (has|contains|holds)"):
        HilbertKernelRegressor().fit(X, labels)
    for fit in (HullOutlierDetector().fit, ConvexHullProjector().fit_transform):
        with pytest.raises(ValueError, match=r"groups (has masked|contains NaN or another)"):
            fit(X, groups=labels)


def test_labels_of_mixed_types_are_named():
    with pytest.raises(ValueError, match="y mixes text"):
        HullDistanceClassifier().fit(np.eye(2), [1, "a"])


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(y, dtype="category"),
        lambda y: tensor(y, "bfloat16", requires_grad=True),
        lambda y: list(tensor(y)),
        lambda y: np.ma.array(y, mask=False),
        pl.Series,
        pa.array,
    ],
)
def test_labels_targets_and_groups_in_any_container(convert):
    X, y = [[0], [1], [5], [7]], [3, 3, 8, 8]
    assert_array_equal(HullDistanceClassifier().fit(X, convert(y)).predict(X), y)
    assert_array_equal(InterpolatingNeighborsRegressor().fit(X, convert(y)).predict(X), y)
    distances = ConvexHullProjector().fit_transform(X, groups=convert(y))
    assert_allclose(distances.ravel(), [5, 4, 4, 6])
