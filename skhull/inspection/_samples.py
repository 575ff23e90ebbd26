"""Picking the samples and labels to show, from any container."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._containers import as_table, read_array
from .._typing import Array, Data


def count(X: Data) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take(X: Data, rows: Array) -> Data:
    """Pick samples by position, without converting the others."""
    if (table := as_table(X)) is not None:
        return table[rows].to_native()
    if nw.dependencies.is_into_series(X):
        return nw.from_native(X, series_only=True)[rows].to_list()
    if sparse.issparse(X):
        return X.tocsr()[rows].toarray()
    return [X[row] for row in rows] if isinstance(X, list | tuple) else X[rows]


def as_texts(samples: Data) -> list[str] | None:
    """Give samples as strings, if that is what they are."""
    if (table := as_table(samples)) is not None:
        samples = table[:, 0].to_list() if table.shape[1] == 1 else [None]
    return list(map(str, samples)) if all(isinstance(each, str) for each in samples) else None


def check_count(values: Data, name: str, expected: int, of: str) -> None:
    """Refuse values that cannot stand for the samples one by one."""
    if isinstance(values, Mapping) and not sparse.issparse(values):
        raise ValueError(f"A tokenizer's output cannot be shown. Pass the texts as {name}.")
    if values is not None and (isinstance(values, str) or count(values) != expected):
        found = "a string" if isinstance(values, str) else count(values)
        raise ValueError(f"{name} must have an entry for each of {of}; got {found}.")


def labels_of(y: Data, rows: Array) -> Array | None:
    return None if y is None else read_array(take(y, rows), "y")[0].reshape(len(rows))


def written(labels: Sequence[Any] | Array | None, n_samples: int) -> list[str]:
    """Give labels as text, with a regression's targets rounded; blanks if there are none."""
    if labels is None:
        return [""] * n_samples
    return [
        f"{each:.4g}" if isinstance(each, float | np.floating) else str(each) for each in labels
    ]
