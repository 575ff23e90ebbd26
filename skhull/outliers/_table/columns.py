"""Taking any container of rows apart into columns of raw values."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._containers import as_table, is_missing, read_array
from ..._typing import Array, Data

Table = nw.DataFrame[Any] | dict[Any, Array]


class Column(NamedTuple):
    """The values of a column as they came. Times with a ``zone`` are in UTC."""

    name: Any
    values: Array
    is_categorical: bool = False
    zone: str | None = None

    def factorised(self) -> tuple[list[Any], Array]:
        """Give the distinct values, with None for a missing one, and each row's among them."""
        if self.values.dtype.kind in "iufbMm":
            distinct, codes = np.unique(self.values, return_inverse=True)
            if distinct.dtype.kind in "Mm":  # In a finer unit, they would come as integers.
                distinct = distinct.astype(f"{distinct.dtype.kind}8[us]")
            found = distinct.tolist()
        else:
            places: dict[Any, int] = {}
            values = (x if x.__hash__ else repr(x) for x in self.values.tolist())
            codes = np.fromiter((places.setdefault(x, len(places)) for x in values), np.intp)
            found = list(places)
        return [None if _is_blank(value) else value for value in found], codes


def as_named(X: Data) -> Table | None:
    """Give a data frame, a dict or a list of dicts in one of two forms; None for other data."""
    if hasattr(X, "collect") and not hasattr(X, "shape"):
        raise TypeError(f"X is a lazy {type(X).__name__}. Call collect() on it first.")
    if isinstance(X, Mapping) and not sparse.issparse(X):
        if not all(map(np.ndim, X.values())) or not X:  # One record.
            return as_named([X])
        lengths = {name: len(x) for name, x in X.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns of X differ in length: {lengths}.")
        return {name: _as_array(values) for name, values in X.items()}
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = dict.fromkeys(name for row in X for name in row)
        return {name: _as_array([row.get(name) for row in X]) for name in names}
    return as_table(X)


def names_of(table: Table) -> list[Any]:
    return list(table) if isinstance(table, dict) else table.columns


def length_of(table: Table) -> int:
    return len(next(iter(table.values()), ())) if isinstance(table, dict) else len(table)


def selected(table: Table, names: Sequence[Any]) -> Table:
    if list(names) == names_of(table):
        return table
    if isinstance(table, dict):
        return {name: table[name] for name in names}
    positions = {name: j for j, name in enumerate(table.columns)}
    return table[:, [positions[name] for name in names]]


def holds_floats(table: Table) -> bool:
    """Tell whether a table can be read whole, which is faster and keeps it narrow."""
    if isinstance(table, dict):
        return False
    if table.implementation.is_pandas():  # Translating its dtypes would take longer.
        return all(x.kind == "f" or x == np.uint8 for x in set(table.to_native().dtypes))
    return all(x.is_float() or x == nw.UInt8 for x in table.schema.dtypes())


def columns_of(table: Table) -> list[Column]:
    if isinstance(table, dict):
        return [Column(name, values) for name, values in table.items()]
    if not table.implementation.is_pandas():
        return [_from_series(table.get_column(name)) for name in table.columns]
    # For a single row, wrapping each column would cost as much as scoring it.
    return [
        Column(name, series.to_numpy())
        if isinstance(series.dtype, np.dtype) or series.dtype.name == "str"
        else _from_series(table.get_column(name))
        for name, series in table.to_native().items()
    ]


def mixed_array(X: Data) -> Array | None:
    """Give rows that hold more than numbers as a 2-D array, and None for other data."""
    if not isinstance(X, list | tuple | np.ndarray):
        return None
    array = X if isinstance(X, np.ndarray) else read_array(X, "X")[0]
    return array if array.ndim == 2 and array.dtype.kind in "OUTMm" else None


def _from_series(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    if zone := getattr(dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    # Beside a null, NumPy would round a long integer to a float.
    is_whole = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    is_plain = (is_whole or dtype == nw.Boolean) and not series.null_count()
    if is_plain or dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        values = series.to_numpy()
    else:
        values = _as_array(series.to_list())
    return Column(series.name, values, dtype in (nw.Categorical, nw.Enum), zone)


def _as_array(values: Data) -> Array:
    if isinstance(values, list | tuple):  # NumPy would turn numbers beside text into text.
        return np.fromiter(values, object, len(values))
    return read_array(values, "X")[0]


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)
