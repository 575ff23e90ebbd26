"""Turning data as users hold it into a matrix of rows."""

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ._typing import Array, Data

# These are kept as they are, so that a large set is never widened. Others become the first.
_KEPT_DTYPES = (np.float64, np.float32, np.float16, np.uint8)


def check_rows(estimator: BaseEstimator, X: Data, *, reset: bool) -> Array:
    """Validate ``X`` and flatten each sample, giving a dense (n_samples, n_features) array.

    With ``reset``, record the shape of a sample and the column names on the estimator;
    without, compare with that record. The result may share memory with ``X``.
    """
    if not reset:
        check_is_fitted(estimator)
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        raise ValueError("X has masked values. Fill or drop them first.")
    if not reset and hasattr(X, "columns"):
        # Names first: a frame with the wrong columns has often been filled with NaN.
        validate_data(estimator, X, reset=False, skip_check_array=True)
    rows = check_array(
        X,
        accept_sparse="csr",
        dtype=_KEPT_DTYPES,
        allow_nd=True,
        estimator=estimator,
        input_name="X",
    )
    sample_shape = rows.shape[1:]
    if reset:
        estimator.sample_shape_ = sample_shape
    elif sample_shape != (fitted := estimator.sample_shape_) and len(sample_shape + fitted) > 2:
        raise ValueError(
            f"X has samples of shape {sample_shape}, but {type(estimator).__name__} "
            f"was fitted on samples of shape {fitted}."
        )
    if rows.ndim > 2:
        X = rows = check_array(rows.reshape(len(rows), -1), dtype=None, ensure_all_finite=False)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return _densify(rows) if sparse.issparse(rows) else rows


def require_target(estimator: BaseEstimator, y: Data) -> None:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def check_labels(estimator: BaseEstimator, y: Data) -> Array:
    """Validate class labels, giving a 1-D array."""
    require_target(estimator, y)
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(y)
    return y


def check_groups(groups: Data, n_rows: int) -> Array:
    """Number the groups of the training rows from 0. By default each row is its own."""
    if groups is None:
        return np.arange(n_rows)
    groups = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if groups.shape != (n_rows,):
        raise ValueError(
            f"groups must have one label for each of the {n_rows} training rows, "
            f"but has shape {groups.shape}."
        )
    return np.unique(groups, return_inverse=True)[1]


def _densify(X: sparse.csr_array) -> Array:
    needed = X.shape[0] * X.shape[1] * X.dtype.itemsize / 2**20
    allowed = get_config()["working_memory"]
    if needed > allowed:
        raise ValueError(
            f"Sparse X of shape {X.shape} must be made dense, which takes "
            f"{needed:,.0f} MiB, more than scikit-learn's working_memory of {allowed:,} "
            "MiB. Reduce its columns (with TruncatedSVD, say), or raise the limit with "
            "sklearn.set_config."
        )
    return X.toarray()
