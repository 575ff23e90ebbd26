"""Reading arrays, lists, tensors and tables as NumPy arrays, with their precision.

Precision is the machine epsilon of the type that values came in, which the dtype that they
are stored in may not show: bfloat16 is stored as float32, and a table's columns share one.
"""

import sys
from collections import defaultdict
from copy import copy
from datetime import date, time, timedelta
from math import prod
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import check_array

from ._engine import Matrix, as_dense, check_dense_copy, chunks
from ._engine import precision as dtype_precision
from ._maps import not_in_place, oversized_map
from ._typing import Array, Data

# One machine epsilon for all columns, or one for each.
Precision = float | Array

# These are kept as they are, so that a large set is never widened. Others become float64.
_NARROW_DTYPES = (np.float32, np.float16, np.uint8)
_EXACT = dtype_precision(np.dtype(np.float64))
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)
_CHECKED_AT_ONCE = 2**16


def as_table(data: Data) -> nw.DataFrame[Any] | None:
    """Give a table of any library in one form, and None for other data."""
    if isinstance(data, np.ndarray):
        return None
    if (pyarrow := sys.modules.get("pyarrow")) and isinstance(data, pyarrow.RecordBatch):
        data = pyarrow.table(data)
    is_table = nw.dependencies.is_into_dataframe(data)
    return nw.from_native(data, eager_only=True) if is_table else None


def read_numbers(
    data: Data, name: str, *, ensure_2d: bool = True, keep_sparse: bool = False
) -> tuple[Matrix, Precision]:
    """Give finite numbers in a dtype that the kernels read, by default as a dense array.

    That may share memory with ``data``. Errors call it ``name``.
    """
    table = as_table(data)
    values, precision = read_array(data, name) if table is None else _read_table(table, name)
    if sparse.issparse(values):
        _check_indices(values, name)
    # scikit-learn has nothing to refuse in a dense matrix, and takes as long as a small solve.
    if (
        sparse.issparse(values)
        or values.ndim < 2
        or not values.size
        or values.dtype.kind == "c"
    ):
        values = check_array(
            values,
            accept_sparse="csr",
            dtype=None,
            ensure_all_finite=False,
            ensure_2d=ensure_2d,
            allow_nd=True,
            input_name=name,
        )
    if sparse.issparse(values):
        rows = _tidied(values, name)
        return rows if keep_sparse else densified(rows, name), precision
    columns = None if table is None else table.columns
    values = _as_numbers(values, name, columns)
    _check_finite(values, name, columns)
    return values, precision


def read_array(data: Data, name: str) -> tuple[Array, float]:
    """Give values of any type as an array, with their coarsest precision.

    A sparse matrix stays as it is.
    """
    data, precision = _unwrap(data, name)
    array = data if sparse.issparse(data) else np.asarray(data)
    if array.dtype.kind in "SU" and isinstance(data, list | tuple):
        # Beside text, NumPy has turned numbers and NaN into text too.
        objects = np.asarray(data, dtype=object)
        if not all(isinstance(value, str | bytes) for value in objects.flat):
            array = objects
    return array, max(precision, dtype_precision(array.dtype))


def is_missing(value: Any) -> bool:
    """Tell whether a value is None, NaN, NaT or pandas' NA."""
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and value is pandas.NA):
        return True
    return isinstance(value, (Number, *_TIMES)) and value != value


def _unwrap(data: Data, name: str) -> tuple[Data, float]:
    """Replace all that ``np.asarray`` would misread, and give the coarsest precision seen."""
    if isinstance(data, np.ndarray):
        if np.ma.is_masked(data):
            raise ValueError(f"{name} has masked values. Fill or drop them first.")
        return data, dtype_precision(data.dtype)
    if isinstance(data, list | tuple):
        if all(map(_is_scalar_type, set(map(type, data)))):
            return data, _EXACT
        parts, precisions = zip(*(_unwrap(part, name) for part in data), strict=True)
        return parts, max(precisions)
    torch = sys.modules.get("torch")  # Without it there are no tensors.
    if torch and isinstance(data, torch.Tensor):
        data = data.detach().to_dense()
        if not data.is_floating_point():
            return data.numpy(force=True), _EXACT
        is_in_numpy = data.dtype in (torch.float16, torch.float32, torch.float64)
        precision = torch.finfo(data.dtype).eps
        return (data if is_in_numpy else data.float()).numpy(force=True), precision
    if nw.dependencies.is_into_series(data):
        return _unwrap(read_series(nw.from_native(data, series_only=True)), name)
    if (table := as_table(data)) is not None and table.shape[1] == 1:
        return _unwrap(read_series(table[:, 0])[:, None], name)
    return data, _EXACT


def read_series(series: nw.Series[Any]) -> Array:
    values = series.to_numpy()
    if series.dtype == nw.Categorical and series.null_count():
        # PyArrow gives an arbitrary category for each of these.
        return np.where(series.is_null().to_numpy(), np.array(None), values)
    return values


def _is_scalar_type(kind: type) -> bool:
    return issubclass(kind, Number | str | np.generic)


def _read_table(table: nw.DataFrame[Any], name: str) -> tuple[Array, Precision]:
    """Join the columns in the narrow dtype that some of them have, if all the others fit it."""
    alike = _alike_columns(table)  # Converting a wide table column by column is slow.
    parts = [table[:, positions] for positions in alike] if len(alike) > 1 else [table]
    blocks = [_read_alike(part, name) for part in parts]
    if len(blocks) == 1:
        return blocks[0], dtype_precision(blocks[0].dtype)

    narrow = [block.dtype for block in blocks if block.dtype in _NARROW_DTYPES]
    dtype = np.result_type(*narrow) if narrow else np.dtype(np.float64)
    all_fit = all(_fits(block, dtype) for block in blocks)
    values = np.empty(table.shape, dtype if all_fit else np.float64)
    precision = np.empty(table.shape[1])
    for positions, block in zip(alike, blocks, strict=True):
        values[:, positions], precision[positions] = block, dtype_precision(block.dtype)
    return values, precision if np.ptp(precision) else float(precision[0])


def _alike_columns(table: nw.DataFrame[Any]) -> list[list[int]]:
    """Group the positions of numeric columns by their type. Any other column stands alone."""
    # By the library's own types: narwhals takes longer to translate all than to read a row.
    native, by_type = table.to_native(), defaultdict(list)
    types = native.schema.types if table.implementation.is_pyarrow() else native.dtypes
    for position, kind in enumerate(types):
        by_type[kind].append(position)
    groups = []
    for positions in by_type.values():
        is_numeric = table[:, positions[0]].dtype.is_numeric()
        groups += [positions] if is_numeric else [[position] for position in positions]
    return groups


def _read_alike(table: nw.DataFrame[Any], name: str) -> Array:
    """Read columns of one type: at once if their library gives numbers, else one by one."""
    if table.shape[1] != 1 and (values := table.to_numpy()).dtype != object:
        return _as_numbers(values, name, table.columns)
    columns = []
    for series in map(table.get_column, table.columns):
        if (values := read_series(series)).ndim > 1:
            raise ValueError(f"Column {series.name!r} of {name} holds arrays, not numbers.")
        columns.append(_as_numbers(values[:, None], name, [series.name]))
    return np.hstack(columns)


def _fits(values: Array, dtype: np.dtype) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return values.dtype == dtype or np.array_equal(values.astype(dtype), values)


def _kept_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype.type if dtype.type in _NARROW_DTYPES else np.float64)


def _check_indices(matrix: Matrix, name: str) -> None:
    """Refuse indices out of range, which SciPy's constructors and compiled loops trust."""
    if matrix.format in ("csr", "csc", "bsr"):
        try:
            copy(matrix).check_format()  # It replaces attributes.
        except ValueError as error:
            raise ValueError(f"{name} is not a valid sparse matrix: {error}.") from error


def _tidied(matrix: Matrix, name: str) -> sparse.csr_array:
    """Copy sparse rows into the one form that the engine reads, and refuse NaN and infinity."""
    rows = sparse.csr_array(matrix, copy=True)
    rows.sum_duplicates()  # In their own dtype, as `toarray` would.
    rows = rows.astype(_kept_dtype(rows.dtype), copy=False)
    rows.eliminate_zeros()
    if not get_config()["assume_finite"] and not (is_finite := np.isfinite(rows.data)).all():
        position = is_finite.argmin()
        raise _not_finite(rows.data[position], f"Column {rows.indices[position]} of {name}")
    return rows


def densified(rows: Matrix, name: str) -> Array:
    """Make rows dense, unless that would take more than ``working_memory``."""
    if sparse.issparse(rows):
        check_dense_copy(rows, name)
    return as_dense(rows)


def _as_numbers(values: Array, name: str, columns: list[Any] | None) -> Array:
    """Convert to a dtype that is kept. NumPy would read digits and dates as numbers too."""
    dtype = _kept_dtype(values.dtype)
    if values.dtype == dtype:
        return values
    if oversized_map(values) is not None:
        requirement = f"hold uint8, float16, float32 or float64, not {values.dtype}"
        raise not_in_place(values, name, f"{requirement}, in this machine's byte order")
    if values.dtype.kind not in "biuf":
        strange = {kind for kind in set(map(type, values.flat)) if not _is_real_type(kind)}
        if strange:
            position = next(k for k, value in enumerate(values.flat) if type(value) in strange)
            raise _not_a_number(values.flat[position], _place(values, position, name, columns))
    return values.astype(dtype)


def _is_real_type(kind: type) -> bool:
    is_number = issubclass(kind, Number | np.bool_)
    return is_number and not issubclass(kind, complex | np.complexfloating | np.timedelta64)


def _not_a_number(value: Any, place: str) -> Exception:
    if isinstance(value, _TIMES):
        return ValueError(
            f"{place} holds dates or times, such as {value}. Convert them to numbers, in the "
            "same unit for training rows and queries."
        )
    if isinstance(value, str | bytes):
        return ValueError(f"{place} holds text, such as {str(value)!r}. Encode or drop it.")
    if is_missing(value):
        return ValueError(f"{place} has a missing value, {value}. Like NaN, fill or drop it.")
    # scikit-learn's checks look for the words with which float() would refuse.
    return TypeError(
        f"{place} holds an object of type {type(value).__name__}, which float() cannot read: "
        "its argument must be a string or a real number."
    )


def _check_finite(values: Array, name: str, columns: list[Any] | None) -> None:
    """Refuse NaN and infinity, a block at a time.

    For float16, scikit-learn's own check would allocate a mask of the whole array.
    """
    if values.dtype.kind != "f" or get_config()["assume_finite"]:
        return
    for part in chunks(len(values), prod(values.shape[1:]), limit=_CHECKED_AT_ONCE):
        block = values[part]
        if not (is_finite := np.isfinite(block)).all():
            position = int(is_finite.argmin())
            raise _not_finite(block.flat[position], _place(block, position, name, columns))


def _not_finite(value: float, place: str) -> ValueError:
    found = "NaN or a missing value" if np.isnan(value) else "infinity"
    return ValueError(f"{place} contains {found}. Fill or drop it first.")


def _place(values: Array, position: int, name: str, columns: list[Any] | None) -> str:
    """Name the column of a flat position, or only the argument if it has no columns."""
    if values.ndim != 2:
        return f"Input {name}"
    column = position % values.shape[1]
    return f"Column {columns[column] if columns else column!r} of {name}"
