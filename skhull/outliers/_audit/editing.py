"""Writing training values into a batch, in the user's own container and types, for a model."""

from datetime import date, datetime, time
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._containers import as_table, read_array
from ..._typing import Array, Data
from .._table.columns import as_named
from .._table.schema import Batch, Schema
from .wording import as_value

# For each column of the schema, new cells by row.
Edits = dict[int, dict[int, float]]


def indexable(X: Data) -> Data:
    """Give the batch in a container whose rows can be taken. Records become a DataFrame."""
    if (table := as_named(X)) is not None:
        import pandas as pd

        return (
            pd.DataFrame(table).infer_objects()
            if isinstance(table, dict)
            else table.to_native()
        )
    return X.tocsr() if sparse.issparse(X) else read_array(X, "X")[0]


def places(X: Data, schema: Schema) -> dict[int, int]:
    """Give the position in X of each column of the schema that it has."""
    table = as_table(X)
    if table is None or not any(name in table.columns for name in (schema.names or ())[:64]):
        return {j: j for j in range(len(schema.kinds))}
    found = {name: k for k, name in enumerate(table.columns)}
    return {j: found[name] for j, name in enumerate(schema.labels) if name in found}


def edited(X: Data, edits: Edits, schema: Schema, batch: Batch) -> Data:
    """Give a copy of X with some values replaced. Ignored columns stay as they are."""
    where = places(X, schema)
    edits = {
        j: cells for j, cells in edits.items() if j in where and schema.kinds[j] != "ignore"
    }
    if (table := as_table(X)) is None:
        return _edited_array(X, edits, schema)
    X = X.copy() if table.implementation.is_pandas() else X
    for j, cells in edits.items():
        series = table[:, where[j]]
        # A column that is text only for a bad cell gets its true type back.
        is_text = series.dtype == nw.String and j not in batch.unreadable
        values = series.to_list()
        for row, cell in cells.items():
            values[row] = _like(series, _value(schema, j, cell), as_text=is_text)
        if table.implementation.is_pandas():
            X.isetitem(where[j], _like_pandas(series.to_native(), values))
        else:
            table = table.with_columns(_like_series(series, values))
    return X if table.implementation.is_pandas() else table.to_native()


def recombined(X: Data, sources: Array) -> Data:
    """Give rows whose column k comes from the rows ``sources[:, k]`` of X."""
    if (table := as_table(X)) is None:
        flat = (X.toarray() if sparse.issparse(X) else X).reshape(X.shape[0], -1)
        rows = np.take_along_axis(flat, sources, axis=0).reshape(-1, *X.shape[1:])
        return type(X)(rows) if sparse.issparse(X) else rows
    if table.implementation.is_pandas():
        import pandas as pd

        columns = [X.iloc[rows, k].reset_index(drop=True) for k, rows in enumerate(sources.T)]
        return pd.concat(columns, axis=1)
    taken = [table[:, k][rows] for k, rows in enumerate(sources.T)]
    return table[sources[:, 0]].with_columns(*taken).to_native()


def _value(schema: Schema, column: int, cell: float) -> Any:
    value = as_value(schema, column, cell)
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**63
        else value
    )


def _like(series: nw.Series[Any], value: Any, *, as_text: bool) -> Any:
    if as_text and value is not None:
        return value.isoformat() if isinstance(value, date | time) else str(value)
    return value.date() if isinstance(value, datetime) and series.dtype == nw.Date else value


def _edited_array(X: Data, edits: Edits, schema: Schema) -> Data:
    flat = X.tolil() if sparse.issparse(X) else X.reshape(len(X), -1)
    new = np.array([cell for cells in edits.values() for cell in cells.values()])
    dtype = np.dtype(object) if flat.dtype.kind in "US" else flat.dtype
    if dtype.kind in "iub" and not np.array_equal(np.nan_to_num(new).astype(dtype), new):
        dtype = np.dtype(np.float64)
    flat = flat.astype(dtype)
    for column, cells in edits.items():
        values = (_value(schema, column, cell) for cell in cells.values())
        flat[list(cells), [column] * len(cells)] = [np.nan if x is None else x for x in values]
    return type(X)(flat) if sparse.issparse(X) else flat.reshape(X.shape)


def _like_series(old: nw.Series[Any], values: list[Any]) -> nw.Series[Any]:
    """Keep the dtype of a column if that can hold the values."""
    dtype, types = old.dtype, set(map(type, values)) - {type(None)}
    if (
        dtype.is_numeric()
        and types <= {int, float}
        and (float in types or not dtype.is_integer())
    ):
        values = [x if x is None else float(x) for x in values]
        dtype = dtype if dtype.is_float() else nw.Float64()
    elif isinstance(dtype, nw.Enum) and not set(values) <= {None, *dtype.categories}:
        dtype = nw.Categorical()
    elif dtype == nw.String and str in types:
        values = [x if x is None else str(x) for x in values]
    elif dtype in (nw.String, nw.Unknown) or (str in types and dtype.is_numeric()):
        values = [float(x) if type(x) is int and float in types else x for x in values]
        return nw.new_series(old.name, values, backend=old.implementation)
    return nw.new_series(old.name, values, dtype, backend=old.implementation)


def _like_pandas(old: Any, values: list[Any]) -> Any:
    import pandas as pd

    new = pd.Series([np.nan if x is None else x for x in values], old.index, object, old.name)
    if isinstance(old.dtype, pd.CategoricalDtype):
        added = pd.Index(new.dropna().unique()).difference(old.cat.categories)
        return new.astype(old.cat.add_categories(added.tolist()).dtype)
    if old.isna().all() or (old.dtype.kind == "O" and not hasattr(old.dtype, "freq")):
        return new if old.dtype == object and old.notna().any() else new.infer_objects()
    try:
        narrowed = new.astype(old.dtype)
    except (TypeError, ValueError):
        return new.infer_objects()
    is_exact = old.dtype.kind not in "iub" or narrowed.astype(float).equals(new.astype(float))
    return narrowed if is_exact else new.infer_objects()
