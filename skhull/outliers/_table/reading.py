"""Reading the training rows, strictly, and batches, leniently and by name."""

import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..._containers import densified, read_numbers
from ..._typing import Array, Data
from ..._validation import Samples, check_samples
from ..._warn import warn
from . import time
from .clock import find_times
from .columns import (
    Column,
    Table,
    as_named,
    columns_of,
    holds_floats,
    length_of,
    mixed_array,
    names_of,
    selected,
)
from .kinds import Kind, declared_kinds, infer, is_named_identifier
from .schema import Batch, Schema
from .values import parsed


def read_training(
    estimator: BaseEstimator, X: Data, options: SimpleNamespace
) -> tuple[Schema, Batch]:
    """Read the training rows, and learn their schema. Plain numbers keep their dtype."""
    table, is_strict = as_named(X), options.metric == "euclidean"
    if table is None:
        raw, names = _open_array(estimator, X, reset=True, is_strict=is_strict), None
    else:
        raw, names = _open_table(table, whole=True, is_strict=is_strict), names_of(table)
        _record_columns(estimator, names)
    schema = Schema.of_numbers(estimator.n_features_in_, names)
    declared = declared_kinds(options.column_kinds, options.categorical_features, schema.labels)
    if isinstance(raw, Samples):
        has_gaps = sparse.issparse(raw.rows) and not np.isfinite(raw.rows.data).all()
        if declared or has_gaps:
            raw = _split(densified(raw.rows, "X"), schema.labels)
    if isinstance(raw, Samples):
        batch = Batch(*raw)
    else:
        if options.categorical_features is None:
            raw = [column._replace(is_categorical=False) for column in raw]
        _learn_columns(schema, raw, declared)
        batch = schema.convert(raw)
    if not is_strict:
        if not isinstance(raw, Samples):
            _find_identifiers(schema, batch.cells, declared)
        find_times(schema, batch.cells, declared)
    schema = replace(schema)  # A copy, which has cached nothing about earlier kinds.
    if not len(schema.scored):
        raise ValueError(
            "Every column of X is an identifier, a time or ignored, so rows cannot be "
            'compared. To score a column, list it in column_kinds as a "number" or a '
            '"category".'
        )
    return schema, batch


def read_batch(estimator: BaseEstimator, X: Data, schema: Schema, *, is_strict: bool) -> Batch:
    """Read queries: by name if they and training have names, and otherwise by position.

    With ``is_strict``, all but finite numbers is refused.
    """
    table = None if isinstance(X, Samples) else as_named(X)
    if table is None:
        raw = _open_array(estimator, X, reset=False, is_strict=is_strict)
    else:
        table = _matched(estimator, table, schema, is_strict=is_strict)
        is_whole = schema.is_plain and len(names_of(table)) == len(schema.kinds)
        raw = _open_table(table, whole=is_whole, is_strict=is_strict)
    if isinstance(raw, Samples):
        if schema.is_plain:
            return Batch(*raw)
        raw = _split(densified(raw.rows, "X"), schema.labels)
    if len(raw) < len(schema.kinds):
        given, m = {column.name: column for column in raw}, len(raw[0].values)
        fills = np.where(schema.kinds == "ignore", 0.0, np.nan)
        raw = [
            given.get(name) or Column(name, np.full(m, fill))
            for name, fill in zip(schema.labels, fills, strict=True)
        ]
    return schema.convert(raw)


def _matched(
    estimator: BaseEstimator, table: Table, schema: Schema, *, is_strict: bool
) -> Table:
    """Give a table's columns in training's order. Ignored ones may be absent."""
    names, found = schema.names, names_of(table)
    if names is None or (found and isinstance(names[0], str) != isinstance(found[0], str)):
        _check_width(estimator, schema, len(found))
        return table
    has = set(found)
    absent = [x for j, x in enumerate(names) if x not in has and schema.kinds[j] != "ignore"]
    # A record may leave out its missing values.
    if absent and (is_strict or not (isinstance(table, dict) and has.intersection(names))):
        raise ValueError(
            f"X lacks {len(absent)} of the columns that training had: "
            f"{', '.join(map(repr, absent[:5]))}{', ...' * (len(absent) > 5)}."
        )
    return selected(table, [name for name in names if name in has])


def _learn_columns(schema: Schema, columns: list[Column], declared: dict[int, Kind]) -> None:
    for j, column in enumerate(columns):
        schema.kinds[j], form, levels, null_words = infer(column, declared.get(j))
        if schema.kinds[j] == "category":
            schema.levels[j] = levels
        if form != "number":
            schema.forms[j] = form
        if null_words:
            schema.null_words[j] = null_words
        if zone := column.zone or (form == "date" and _offset(column)):
            schema.zones[j] = zone


def _offset(column: Column) -> str:
    """Give the offset from UTC, such as "+0900", of the first of some dates that has one."""
    values = (parsed(x) if isinstance(x, str) else x for x in column.values[:100].tolist())
    return next((x.strftime("%z") for x in values if getattr(x, "tzinfo", None)), "")


def _find_identifiers(schema: Schema, cells: Array, declared: dict[int, Kind]) -> None:
    """Ignore numbers that only name the rows. Those that count them are times instead."""
    for j, name in enumerate(schema.names or ()):
        if j in declared or j in schema.forms or schema.kinds[j] != "number":
            continue
        is_known = np.isfinite(cells[:, j])
        values = cells[is_known, j]
        if is_named_identifier(name, values) and not time.is_counter(name, values):
            schema.kinds[j], schema.forms[j], cells[is_known, j] = "ignore", "identifier", 0


def _open_array(
    estimator: BaseEstimator, X: Data, *, reset: bool, is_strict: bool
) -> Samples | list[Column]:
    """Check the shape of rows without names. Give numbers whole, and other data by column."""
    if is_strict:
        return check_samples(estimator, X, reset=reset)
    if isinstance(X, Samples) or (array := mixed_array(X)) is None:
        with config_context(assume_finite=True):
            return check_samples(estimator, X, reset=reset)
    _refuse_empty(*array.shape)
    validate_data(estimator, array, reset=reset, skip_check_array=True)
    if reset:
        estimator.sample_shape_ = array.shape[1:]
    return _split(array, range(array.shape[1]))


def _open_table(table: Table, *, whole: bool, is_strict: bool) -> Samples | list[Column]:
    _refuse_empty(length_of(table), len(names_of(table)))
    if is_strict:
        values = np.column_stack(list(table.values())) if isinstance(table, dict) else table
        return Samples(*read_numbers(values, "X"))
    if not (whole and holds_floats(table)):
        return columns_of(table)
    with config_context(assume_finite=True):
        return Samples(*read_numbers(table, "X"))


def _record_columns(estimator: BaseEstimator, names: list[Any]) -> None:
    if len(names) == 1 and (mark := re.search(r"[;\t|]", str(names[0]))):
        raise ValueError(
            f"X has a single column, named {names[0]!r}. If it came from a file, read that "
            f"with {mark[0]!r} as the separator; otherwise rename the column."
        )
    estimator.n_features_in_, estimator.sample_shape_ = len(names), (len(names),)
    vars(estimator).pop("feature_names_in_", None)
    if all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, object)


def _check_width(estimator: BaseEstimator, schema: Schema, n_columns: int) -> None:
    name = type(estimator).__name__
    if n_columns != len(schema.kinds):
        raise ValueError(
            f"X has {n_columns} features, but {name} is expecting {len(schema.kinds)} features "
            "as input."
        )
    if hasattr(estimator, "feature_names_in_"):
        warn(f"X does not have valid feature names, but {name} was fitted with feature names")


def _refuse_empty(n_rows: int, n_columns: int) -> None:
    if not (n_rows and n_columns):
        check_array(np.empty((n_rows, n_columns)))


def _split(array: Array, names: Any) -> list[Column]:
    return [Column(name, values) for name, values in zip(names, array.T, strict=True)]
