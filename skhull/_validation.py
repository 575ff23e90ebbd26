"""Checking ``X``, ``y`` and ``groups``, in whatever container they come."""

from copy import copy
from types import SimpleNamespace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ._containers import Precision, as_table, is_missing, read_array, read_numbers
from ._engine import Groups, Matrix
from ._maps import not_in_place, oversized_map
from ._typing import Array, Data


class Samples(NamedTuple):
    """Flattened samples that have been checked, and the machine epsilon they came with."""

    rows: Matrix
    precision: Precision

    def coarser(self, precision: Precision) -> Array:
        """Give for each column the coarser of this precision and another."""
        return np.full(self.rows.shape[1], np.maximum(self.precision, precision))


def check_samples(estimator: BaseEstimator, X: Data, *, reset: bool) -> Samples:
    """Validate ``X`` and flatten each sample, giving (n_samples, n_features) rows.

    With ``reset``, record the shape of a sample and the column names on the estimator;
    without, compare with that record. The rows may share memory with ``X``. Sparse rows are
    made dense, unless the estimator has ``_keeps_sparse``.
    """
    if isinstance(X, Samples):
        return X
    if not reset:
        check_is_fitted(estimator)
    if (table := as_table(X)) is not None:
        # Names first: a frame with the wrong columns has often been filled with NaN.
        check_columns(estimator, table, reset=reset)
    keep_sparse = getattr(estimator, "_keeps_sparse", False)
    rows, precision = read_numbers(X if table is None else table, "X", keep_sparse=keep_sparse)
    sample_shape = rows.shape[1:]
    if reset:
        estimator.sample_shape_ = sample_shape
    elif sample_shape != (fitted := estimator.sample_shape_) and len(sample_shape + fitted) > 2:
        raise ValueError(
            f"X has samples of shape {sample_shape}, but {type(estimator).__name__} "
            f"was fitted on samples of shape {fitted}."
        )
    if rows.ndim > 2:
        rows = _flattened(rows)
    if table is None:
        validate_data(estimator, rows, reset=reset, skip_check_array=True)
    return Samples(rows, precision)


def check_columns(estimator: BaseEstimator, table: nw.DataFrame[Any], *, reset: bool) -> None:
    """Record the number and the names of a table's columns, or compare them with the record."""
    # Before 1.9, scikit-learn asks for names by a protocol that polars 2 has dropped.
    named: Any = copy(table)
    named.__dataframe__ = lambda: SimpleNamespace(column_names=lambda: table.columns)
    validate_data(estimator, named, reset=reset, skip_check_array=True)


def _flattened(samples: Array) -> Array:
    # Samples that are not contiguous would be copied, and the copy no longer known as a map.
    if not samples[0].flags.c_contiguous and oversized_map(samples) is not None:
        raise not_in_place(samples, "X", "be C-contiguous")
    return check_array(samples.reshape(len(samples), -1), dtype=None, ensure_all_finite=False)


def check_rows(estimator: BaseEstimator, X: Data, *, reset: bool) -> Matrix:
    """As `check_samples`, where the precision does not matter."""
    return check_samples(estimator, X, reset=reset).rows


def check_floats(values: Data, name: str) -> Array:
    """Give finite numbers, with at least one axis, in float64."""
    return read_numbers(values, name, ensure_2d=False)[0].astype(np.float64, copy=False)


def check_targets(estimator: BaseEstimator, y: Data) -> Array:
    """Validate the targets of a regressor, giving a 1-D or 2-D array of float64."""
    _require_target(estimator, y)
    return check_array(check_floats(y, "y"), ensure_2d=False, input_name="y")


def check_labels(estimator: BaseEstimator, y: Data) -> Array:
    """Validate class labels, giving a 1-D array."""
    _require_target(estimator, y)
    y = column_or_1d(read_labels(y, "y"), warn=True)
    check_classification_targets(y)
    return y


def check_groups(groups: Data, n_rows: int) -> Array:
    """Number the groups of the training rows from 0. By default each row is its own."""
    if groups is None:
        return np.arange(n_rows)
    groups = read_labels(groups, "groups")
    if groups.shape != (n_rows,):
        raise ValueError(
            f"groups must have one label for each of the {n_rows} training rows, "
            f"but has shape {groups.shape}."
        )
    return np.unique(groups, return_inverse=True)[1]


def groups_to_leave_out(groups: Data, n_rows: int) -> Groups:
    """As `check_groups`, where each group is to be measured against the others."""
    groups = check_groups(groups, n_rows)
    if not groups.any():
        found = "X has only 1 sample" if n_rows == 1 else "groups has only one label"
        raise ValueError(f"{found}, so leaving it out leaves no rows to project on.")
    return Groups(groups, groups)


def refuse_groups(groups: Data) -> None:
    """Make sure that groups are not silently ignored where nothing is left out."""
    if groups is not None:
        raise ValueError("groups label training rows to leave out, but leave_one_out=False.")


def read_labels(labels: Data, name: str) -> Array:
    """Give labels of any type that can be sorted, none of which may be missing."""
    labels = read_array(labels, name)[0]
    if labels.dtype.kind == "T":  # scikit-learn cannot read NumPy's strings of any length.
        labels = labels.astype(object)
    if labels.dtype.kind == "O":
        has_gaps = any(map(is_missing, labels.flat))
    else:
        has_gaps = labels.dtype.kind in "fmM" and np.isnan(labels).any()
    if has_gaps:
        raise ValueError(
            f"Input {name} contains NaN or another missing value (None, NA or NaT). Give "
            "those rows a label, or drop them."
        )
    if labels.dtype.kind == "O" and len({isinstance(each, str) for each in labels.flat}) > 1:
        raise ValueError(f"{name} mixes text with other labels. Convert them to one type.")
    return check_array(labels, ensure_2d=False, dtype=None, input_name=name)


def _require_target(estimator: BaseEstimator, y: Data) -> None:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
