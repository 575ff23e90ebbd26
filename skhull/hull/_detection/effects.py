"""What flagged rows do to a model: how far its predictions rest on them, and its errors."""

from datetime import UTC, datetime, timedelta
from math import isnan
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from ..._containers import as_table, read_array
from ..._typing import Array, Data
from ..._validation import check_floats, read_labels
from ..._warn import warn
from .blame import Blame
from .columns import Kind
from .schema import Batch, Schema


class Effects(NamedTuple):
    """Columns for the audit's rows, and the names of their measures."""

    columns: dict[str, Array]
    shift_name: str
    error_name: str


def check_model(model: Any, y: Data) -> None:
    if model is None and y is not None:
        raise ValueError("y is only used to measure a model's errors, so pass model too.")
    if model is not None and not hasattr(model, "predict"):
        raise TypeError(f"model must have a predict method, but is a {type(model).__name__}.")


def measure_effects(
    model: Any, X: Data, y: Data, batch: Batch, flagged: Array, blame: Blame
) -> Effects:
    """Predict for the rows as they came, and for the flagged ones once they are mended."""
    X = _indexable(X)
    is_classifier = hasattr(model, "classes_")
    targets = None if y is None else _read_targets(y, len(batch), is_classifier)
    rows, predictions = _predict_where_possible(model, X, batch, blame)
    mended, shifts = predictions.copy(), np.zeros(len(rows))
    is_changed = flagged[rows]
    has_odds = is_classifier and predictions.ndim == 1 and hasattr(model, "predict_proba")
    if is_changed.any():
        original = _safe_indexing(X, rows[is_changed])
        which = np.searchsorted(np.flatnonzero(flagged), rows[is_changed])
        changed = _mended(original, blame, which)
        mended[is_changed] = _predict(model, changed)
        if has_odds:
            moves = np.asarray(model.predict_proba(changed)) - model.predict_proba(original)
            shifts[is_changed] = np.abs(moves).max(axis=1)
    if not has_odds:
        shifts = _differences(predictions, mended, is_classifier)
    columns = {
        "prediction": predictions,
        "mended_prediction": mended,
        "prediction_shift": shifts,
    }
    if targets is not None:
        columns["error"] = _differences(predictions, targets[rows], is_classifier)
    shift_name = "change of class" if is_classifier else "change in the prediction"
    return Effects(
        {name: _spread_out(each, rows, len(batch)) for name, each in columns.items()},
        "change in a class's probability" if has_odds else shift_name,
        "error rate" if is_classifier else "mean absolute error",
    )


def _indexable(X: Data) -> Data:
    if as_table(X) is not None or isinstance(X, np.ndarray):
        return X
    return X.tocsr() if sparse.issparse(X) else read_array(X, "X")[0]


def _read_targets(y: Data, n_rows: int, is_classifier: bool) -> Array:
    targets = read_labels(y, "y") if is_classifier else check_floats(y, "y")
    if len(targets) != n_rows:
        raise ValueError(f"y has {len(targets)} targets, but X has {n_rows} rows.")
    return targets


def _predict(model: Any, X: Data) -> Array:
    predictions = np.array(read_array(model.predict(X), "The prediction")[0])
    return predictions.ravel() if predictions.size == len(predictions) else predictions


def _predict_where_possible(
    model: Any, X: Data, batch: Batch, blame: Blame
) -> tuple[Array, Array]:
    """Give rows and their predictions. A model may refuse the very rows that are at fault."""
    try:
        return np.arange(len(batch)), _predict(model, X)
    except ValueError as error:
        checks = blame.scorer.checks
        if checks is None:
            raise
        rows = np.flatnonzero(~checks.novelties(batch, None).any(axis=1))
        if len(rows) in (0, len(batch)):
            raise
        predictions = _predict(model, _safe_indexing(X, rows))
        warn(
            f"The model refuses the batch, so the {len(batch) - len(rows)} rows with an unseen "
            f"level or a new gap have no prediction. It said: {str(error).splitlines()[0]}"
        )
        return rows, predictions


def _differences(predictions: Array, others: Array, is_classifier: bool) -> Array:
    first, second = (each.reshape(len(each), -1) for each in (predictions, others))
    if first.shape != second.shape:
        raise ValueError(
            f"y has shape {others.shape}, but the model predicts {predictions.shape}."
        )
    return np.mean(first != second if is_classifier else np.abs(first - second), axis=1)


def _spread_out(values: Array, rows: Array, n_rows: int) -> Array:
    """Give one entry for each row of the batch, and NaN where there is none."""
    is_plain = values.ndim == 1 and values.dtype.kind == "f"
    if values.ndim == 1 and len(rows) == n_rows:
        return values
    column = np.full(n_rows, np.nan, float if is_plain else object)
    for row, value in zip(rows, values.tolist(), strict=True):
        column[row] = value
    return column


def _mended(X: Data, blame: Blame, rows: Array) -> Data:
    """Give a copy of X, which holds these ``rows`` of the blame, with their fitting values."""
    before, after = blame.batch.cells[rows], blame.mended[rows]
    changed = (before != after) & ~(np.isnan(before) & np.isnan(after))
    schema = blame.scorer.schema
    changed[:, schema.kinds == Kind.IDENTIFIER] = False
    edits = {
        j: {
            i: _as_value(schema, j, after[i, j]) for i in np.flatnonzero(changed[:, j]).tolist()
        }
        for j in np.flatnonzero(changed.any(axis=0)).tolist()
    }
    if (table := as_table(X)) is not None:
        columns = [_edited(table[:, j], values) for j, values in edits.items()]
        return table.with_columns(*columns).to_native() if columns else X
    array = X.toarray() if sparse.issparse(X) else np.asarray(X)
    dtype = np.dtype(object) if array.dtype.kind in "US" else array.dtype
    if dtype.kind in "iub" and not np.array_equal(np.nan_to_num(after).astype(dtype), after):
        dtype = np.dtype(np.float64)
    flat = array.reshape(len(rows), -1).astype(dtype)
    for column, values in edits.items():
        flat[list(values), column] = [np.nan if x is None else x for x in values.values()]
    return type(X)(flat) if sparse.issparse(X) else flat.reshape(array.shape)


def _as_value(schema: Schema, column: int, cell: float) -> Any:
    kind = schema.kinds[column]
    if isnan(cell):
        return None
    if kind == Kind.CATEGORY:
        return schema.levels[column][int(cell)]
    if kind == Kind.DATE:
        return datetime(1970, 1, 1) + timedelta(seconds=round(cell))
    if kind == Kind.DURATION:
        return timedelta(seconds=round(cell))
    return bool(cell) if kind == Kind.BOOLEAN else cell


def _edited(series: nw.Series[Any], edits: dict[int, Any]) -> nw.Series[Any]:
    """Replace some values of a column, and keep its dtype if that can hold them."""
    values, dtype = series.to_list(), series.dtype
    for row, value in edits.items():
        if isinstance(value, datetime) and dtype == nw.Date:
            value = value.date()
        elif isinstance(value, datetime) and getattr(dtype, "time_zone", None):
            value = value.replace(tzinfo=UTC).astimezone(getattr(values[row], "tzinfo", UTC))
        values[row] = value
    native = series.to_native()
    if series.implementation.is_pandas_like():
        return nw.from_native(_like_pandas(native, values), series_only=True)
    if dtype.is_integer() and all(x is None or x == int(x) for x in edits.values()):
        values = [x if x is None else int(x) for x in values]
    elif dtype.is_numeric():
        values = [x if x is None else float(x) for x in values]
        dtype = dtype if dtype.is_float() else nw.Float64()
    backend = series.implementation
    return nw.new_series(
        series.name, values, dtype if dtype != nw.Unknown else None, backend=backend
    )


def _like_pandas(old: Any, values: list[Any]) -> Any:
    import pandas as pd

    new = pd.Series([np.nan if x is None else x for x in values], old.index, object, old.name)
    if isinstance(old.dtype, pd.CategoricalDtype):
        added = pd.Index(new.dropna().unique()).difference(old.cat.categories)
        return new.astype(old.cat.add_categories(added.tolist()).dtype)
    if old.isna().all():  # Its dtype says nothing.
        return new.infer_objects()
    try:
        narrowed = new.astype(old.dtype)
    except (TypeError, ValueError):
        return new.infer_objects()
    is_exact = old.dtype.kind not in "iub" or narrowed.astype(float).equals(new.astype(float))
    return narrowed if is_exact else new.infer_objects()
