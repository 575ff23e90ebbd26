"""Reading a raw table as cells, in the columns that training had."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Number
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._containers import Precision, as_table, densified, read_array, read_series
from ..._engine import Matrix, as_dense, chunks, precision
from ..._typing import Array, Data
from ..._validation import Samples, check_samples
from .columns import Column, Kind, check_text, in_order, is_serial_number, spelling

# Infinity is kept as this, a value that is far out but leaves room to compute.
INFINITE = 1e120
# Text with more distinct values than this share of the rows only names them.
_IDENTIFIER_SHARE = 0.9
_PLURALS = {Kind.DATE: "dates", Kind.DURATION: "durations", Kind.CATEGORY: "text"}


@dataclass(frozen=True)
class Batch:
    """Rows as cells (m, d). The codes of ``unseen`` levels follow those of the known ones."""

    cells: Matrix
    precision: Precision
    unseen: dict[int, list[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.cells.shape[0]

    def __getitem__(self, rows: Array | slice) -> Self:
        return replace(self, cells=self.cells[rows])

    def dense(self) -> Self:
        return replace(self, cells=densified(self.cells, "X"))

    def precision_of(self, columns: Array) -> Array:
        return np.broadcast_to(self.precision, self.cells.shape[1])[columns]


@dataclass(frozen=True)
class Schema:
    """The kind of each column, and the levels of the categorical ones by position."""

    kinds: Array
    levels: dict[int, tuple[Any, ...]]

    @cached_property
    def measures(self) -> Array:
        """The columns whose cells have an order and a size."""
        return np.flatnonzero((self.kinds != Kind.CATEGORY) & (self.kinds != Kind.IDENTIFIER))

    @cached_property
    def codes(self) -> dict[int, dict[Any, int]]:
        return {j: {x: k for k, x in enumerate(each)} for j, each in self.levels.items()}

    @cached_property
    def spellings(self) -> dict[int, dict[Any, list[Any]]]:
        """For each column, its levels by what stays of them without case and spaces."""
        spellings: dict[int, dict[Any, list[Any]]] = {j: {} for j in self.levels}
        for column, levels in self.levels.items():
            for level in levels:
                spellings[column].setdefault(spelling(level), []).append(level)
        return spellings

    @classmethod
    def of_numbers(cls, n_columns: int) -> Self:
        return cls(np.full(n_columns, Kind.NUMBER.value, object), {})

    def level(self, batch: Batch, column: int, code: float) -> Any:
        known, position = self.levels[column], int(code)
        return (
            known[position]
            if code < len(known)
            else batch.unseen[column][position - len(known)]
        )

    def read(self, estimator: BaseEstimator, X: Data) -> Batch:
        """Read queries, and refuse columns that have changed their type."""
        check_is_fitted(estimator)
        raw = _open(estimator, X, reset=False)
        if isinstance(raw, Samples):
            if np.isin(self.kinds, [Kind.NUMBER, Kind.BOOLEAN]).all():
                return Batch(_bounded(raw.rows), raw.precision)
            raw = _split(densified(raw.rows, "X"), column_names(estimator, X))
        unseen: dict[int, list[Any]] = {}
        cells = [self._read_column(j, column, unseen) for j, column in enumerate(raw)]
        return Batch(_bounded(np.column_stack(cells)), _precision(raw), unseen)

    def _read_column(self, j: int, column: Column, unseen: dict[int, list[Any]]) -> Array:
        kind = self.kinds[j]
        if kind == Kind.IDENTIFIER:
            return _presence(column)
        if kind == Kind.CATEGORY:
            known, found = self.codes[j], column.distinct()
            if new := [level for level in found if level not in known]:
                _check_level_types(column.name, self.levels[j], new)
                unseen[j] = list(in_order(new))
            codes = {level: len(known) + k for k, level in enumerate(unseen.get(j, ()))}
            return column.coded(codes | {x: known[x] for x in found if x in known})
        found_kind, cells = column.measured() or (Kind.CATEGORY, None)
        before, now = (_PLURALS.get(each, "numbers") for each in (kind, found_kind))
        if cells is None or (before != now and not np.isnan(cells).all()):
            example = max(column.distinct(), key=lambda value: isinstance(value, str))
            raise _changed_type(
                column.name,
                "booleans" if kind == Kind.BOOLEAN else before,
                f"{now}, such as {str(example)!r}",
            )
        return cells


def read_training(estimator: BaseEstimator, X: Data, categorical: Any) -> tuple[Schema, Batch]:
    """Read the training rows, and learn their schema. Plain numbers keep their dtype."""
    raw = _open(estimator, X, reset=True)
    names = column_names(estimator, X)
    declared = _declared(categorical, names)
    if isinstance(raw, Samples):
        # Rows with levels, gaps or infinities are a table, and have indicators.
        if sparse.issparse(raw.rows) and (
            declared or not np.all(abs(raw.rows.data) < np.float64(INFINITE))
        ):
            raw = raw._replace(rows=densified(raw.rows, "X"))
        if not declared and not _has_empty_column(raw.rows):
            return Schema.of_numbers(len(names)), Batch(_bounded(raw.rows), raw.precision)
        raw = _split(raw.rows, names)
    raw = [
        each._replace(
            is_categorical=j in declared or (each.is_categorical and categorical is not None)
        )
        for j, each in enumerate(raw)
    ]
    kinds, levels, cells = zip(*map(_learn_column, raw), strict=True)
    if set(kinds) == {Kind.IDENTIFIER}:
        if any(each.measured() is None for each in raw):
            raise ValueError("Every column of X is an identifier, so rows cannot be compared.")
        kinds, cells = zip(*(each.measured() or () for each in raw), strict=True)
    schema = Schema(
        np.array([kind.value for kind in kinds], object),
        {j: each for j, each in enumerate(levels) if kinds[j] == Kind.CATEGORY},
    )
    return schema, Batch(_bounded(np.column_stack(cells)), _precision(raw))


def check_categorical(option: Any) -> bool:
    """Check ``categorical_features``, and tell whether it lists columns."""
    if option is None or (isinstance(option, str) and option == "from_dtype"):
        return False
    if isinstance(option, str) or np.ndim(np.array(option, object)) != 1:
        raise ValueError(
            'categorical_features must be "from_dtype", None, or a list of names, of positions '
            f"or of booleans; got {option!r}."
        )
    return True


def column_names(estimator: BaseEstimator, X: Data = None) -> list[Any]:
    """Name the columns as the user does, or else by position."""
    unnamed = X.columns if hasattr(X, "iloc") else range(estimator.n_features_in_)
    return list(getattr(estimator, "feature_names_in_", unnamed))


def _learn_column(column: Column) -> tuple[Kind, tuple[Any, ...], Array]:
    measured = None if column.is_categorical else column.measured()
    if measured and measured[0] == Kind.NUMBER and is_serial_number(column, measured[1]):
        return Kind.IDENTIFIER, (), _presence(column)
    if measured and not np.isnan(measured[1]).all():
        return measured[0], (), measured[1]
    # A column that is always missing is a category with no levels: any value is new to it.
    found = column.distinct()
    if found and not column.is_categorical:
        check_text(column.name, found)
    if len(found) > _IDENTIFIER_SHARE * len(column.values):
        return Kind.IDENTIFIER, (), _presence(column)
    levels = in_order(found)
    return Kind.CATEGORY, levels, column.coded({x: code for code, x in enumerate(levels)})


def _open(estimator: BaseEstimator, X: Data, *, reset: bool) -> Samples | list[Column]:
    """Check the shape and the names. Give plain numbers whole, and other data by column."""
    if isinstance(X, Samples):
        return X
    columns, checked = None, X
    if (table := as_table(X)) is not None:
        columns = _table_columns(table)
    elif isinstance(X, list | tuple | np.ndarray):
        checked = array = read_array(X, "X")[0] if not isinstance(X, np.ndarray) else X
        if array.ndim == 2 and array.dtype.kind in "OUTMm" and not sparse.issparse(array):
            columns = _split(array, range(array.shape[1]))
    if columns is None:
        with config_context(assume_finite=True):
            return check_samples(estimator, X, reset=reset)
    if not columns or not len(columns[0].values):
        check_array(np.empty(checked.shape))
    validate_data(estimator, checked, reset=reset, skip_check_array=True)
    if reset:
        estimator.sample_shape_ = (len(columns),)
    return columns


def _table_columns(table: nw.DataFrame[Any]) -> list[Column] | None:
    """Give None for a table of floats, which is read faster whole, and stays narrow."""
    if not table.implementation.is_pandas():
        if all(dtype.is_float() or dtype == nw.UInt8 for dtype in table.schema.dtypes()):
            return None
        return [_read_series(table.get_column(name)) for name in table.columns]
    frame = table.to_native()
    if all(dtype.kind == "f" or dtype == np.uint8 for dtype in frame.dtypes):
        return None
    # For a single row, wrapping each column would cost as much as scoring it.
    return [
        Column(name, series.to_numpy())
        if isinstance(series.dtype, np.dtype) or series.dtype.name == "str"
        else _read_series(table.get_column(name))
        for name, series in frame.items()
    ]


def _read_series(series: nw.Series[Any]) -> Column:
    if (values := read_series(series)).ndim > 1:
        raise ValueError(f"Column {series.name!r} of X holds arrays, not single values.")
    return Column(series.name, values, series.dtype in (nw.Categorical, nw.Enum))


def _split(array: Array, names: Iterable[Any]) -> list[Column]:
    return [Column(name, values) for name, values in zip(names, array.T, strict=True)]


def _precision(columns: list[Column]) -> Array:
    return np.array([precision(column.values.dtype) for column in columns])


def _presence(column: Column) -> Array:
    return column.coded(dict.fromkeys(column.distinct(), 0))


def _has_empty_column(rows: Matrix) -> bool:
    gaps = np.flatnonzero(np.isnan(as_dense(rows[:1])))
    return any(np.isnan(rows[:, j]).all() for j in gaps)


def _bounded(cells: Matrix) -> Matrix:
    """Replace infinity, in a copy."""
    if cells.dtype.kind != "f":
        return cells
    if sparse.issparse(cells):
        values = _bounded(cells.data[:, None]).ravel()
        return sparse.csr_array((values, cells.indices, cells.indptr), cells.shape)
    for part in chunks(*cells.shape):
        if (np.abs(cells[part]) > np.float64(INFINITE)).any():
            return np.clip(cells.astype(np.float64), -INFINITE, INFINITE)
    return cells


def _declared(categorical: Any, names: list[Any]) -> set[int]:
    """Give the positions of the columns that ``categorical_features`` lists."""
    if not check_categorical(categorical):
        return set()
    categorical = list(categorical)
    if len(categorical) and all(isinstance(each, bool | np.bool_) for each in categorical):
        if len(categorical) != len(names):
            raise ValueError(
                f"categorical_features is a mask of {len(categorical)} columns, but X has "
                f"{len(names)}."
            )
        return set(np.flatnonzero(categorical).tolist())
    positions = {name: j for j, name in enumerate(names) if not isinstance(name, Integral)}
    positions |= {j: j for j in range(len(names))}
    if unknown := [each for each in categorical if each not in positions]:
        raise ValueError(f"categorical_features lists {unknown}, which X does not have.")
    return {positions[each] for each in categorical}


def _check_level_types(name: Any, known: tuple[Any, ...], new: list[Any]) -> None:
    """Refuse text where all levels were numbers, and the reverse. Levels are sorted so."""
    if known and isinstance(known[-1], Number):
        if texts := [level for level in new if isinstance(level, str)]:
            raise _changed_type(name, "numbers", f"text, such as {texts[0]!r}")
    elif known and isinstance(known[0], str) and not any(isinstance(x, str) for x in new):
        raise _changed_type(name, "text", f"{type(new[0]).__name__} values, such as {new[0]}")


def _changed_type(name: Any, before: str, now: str) -> ValueError:
    return ValueError(
        f"Column {name!r} of X held {before} in training, but now holds {now}. Convert it to "
        "its type in training."
    )
