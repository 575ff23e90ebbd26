"""A projection's supports as a table."""

import sys

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skhull import ConvexHullProjector

TRIANGLE = np.array([[0, 0], [4, 0], [0, 4]])


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_the_table_holds_the_heaviest_weights_in_order(convert, rng):
    X, Q = rng.normal(size=(60, 6)), rng.normal(size=(9, 6))
    result = ConvexHullProjector().fit(convert(X)).project(convert(Q))
    weights, table = result.weights.toarray(), result.supports()
    assert len(table) == np.count_nonzero(weights)
    assert_array_equal(weights[table["query"], table["row"]], table["weight"])
    expected = [
        (query, row, each[row])
        for query, each in enumerate(weights)
        for row in np.argsort(-each)[:3]
        if each[row]
    ]
    assert result.supports(3).tolist() == expected


def test_equal_weights_come_by_row():
    result = ConvexHullProjector().fit([[1], [0], [1], [1]]).project([[2]])
    assert result.supports(2)["row"].tolist() == [0, 2]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "names", [list("abc"), np.array(list("abc")), pd.Series(list("abc"), index=[2, 1, 0])]
)
def test_further_columns_go_by_position(frame, names):
    result = ConvexHullProjector().fit(TRIANGLE).project([[2, 4], [-1, -1]])
    table = frame(result.supports(name=names, size=[7, 8, 9]))
    assert list(table.columns) == ["query", "row", "weight", "name", "size"]
    assert (list(table["name"]), list(table["size"])) == (list("cba"), [9, 8, 7])
    assert_allclose(table["weight"], [0.75, 0.25, 1])


def test_bad_input_is_named():
    hull = ConvexHullProjector().fit(TRIANGLE)
    result = hull.project([[2, 4]])
    with pytest.raises(ValueError, match="n_top"):
        result.supports(0)
    with pytest.raises(ValueError, match="label must have one value for each of the 3"):
        result.supports(label=[1])
    with pytest.raises(ValueError, match="'weight' already"):
        result.supports(weight=[1, 2, 3])
    with pytest.raises(TypeError, match=r"dask\.compute"):
        hull.project(da.ones((2, 2))).supports()


def test_it_needs_no_pandas(monkeypatch):
    result = ConvexHullProjector().fit(TRIANGLE).project([[-1, -1]])
    monkeypatch.setitem(sys.modules, "pandas", None)  # Importing it now fails.
    assert result.supports(name=list("abc")).tolist() == [(0, 0, 1.0, "a")]
