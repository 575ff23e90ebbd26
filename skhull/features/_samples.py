"""Samples that are no array: texts and other objects, or the fields that a tokenizer gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from numbers import Number
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._containers import as_table, is_missing, read_array
from .._typing import Array, Data
from .._validation import check_floats


class Form(StrEnum):
    """How ``X`` holds its samples. The values are worded for error messages."""

    ARRAY = "an array of numbers"
    OBJECTS = "a list of texts or other objects"
    FIELDS = "a mapping of fields, as from a tokenizer"


@dataclass(frozen=True)
class Fields:
    """Named arrays with a row for each sample. Rows of unequal length are held as objects."""

    arrays: dict[str, Array]

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)({name: array[rows] for name, array in self.arrays.items()})


# Objects are held in a 1-D array, so that all three forms are cut into batches alike.
Inputs = Array | Fields


def is_mapping(X: Data) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # SciPy's DOK format is a dict.


def form_of(X: Data, *, has_preprocess: bool) -> Form:
    """Tell the form of ``X``. Only ``preprocess`` could turn objects into a batch."""
    if is_mapping(X):
        return Form.FIELDS
    items = _items(X)
    if items is None or len(items) == 0:
        return Form.ARRAY
    first = _innermost(items[0])
    if has_preprocess:
        is_numeric = isinstance(first, Number) or hasattr(first, "ndim")
        is_array = is_numeric and not isinstance(first, str) and not _is_ragged(items)
        return Form.ARRAY if is_array else Form.OBJECTS
    if isinstance(items[0], str):
        raise ValueError(
            f"X holds text, such as {str(first)[:40]!r}. Pass a tokenizer as preprocess, or "
            "its output as X."
        )
    return Form.ARRAY


def read_objects(X: Data) -> Array:
    """Give the samples of a list, a series or a single column, each as it is."""
    if (items := _items(X)) is None:
        if is_mapping(X) or as_table(X) is not None or getattr(X, "ndim", 0) < 2:
            raise other_form(X, Form.OBJECTS)
        items = X  # Its rows are sequences that happen to have one length.
    if len(items) == 0:
        raise ValueError("X holds no samples.")
    for position, item in enumerate(items):
        if is_missing(item):
            raise ValueError(f"Sample {position} of X is missing ({item}). Fill or drop it.")
    return _as_objects(items)


def read_fields(X: Data) -> Fields:
    """Give a tokenizer's output, whether it holds tensors, arrays or lists, padded or not."""
    if not is_mapping(X):
        raise other_form(X, Form.FIELDS)
    arrays = {name: _read_field(values, f"X[{name!r}]") for name, values in X.items()}
    counts = {name: len(array) for name, array in arrays.items()}
    if len(set(counts.values())) != 1 or 0 in counts.values():
        raise ValueError(f"Each field of X must have a row for each sample; got {counts} rows.")
    mask = arrays.get("attention_mask")
    if mask is not None and mask.ndim == 1 and mask.dtype != object:
        raise ValueError("X is the tokens of a single text. Give the tokenizer a list: [text].")
    return Fields(arrays)


def other_form(X: Data, fitted: Form) -> ValueError:
    return ValueError(f"X must be {fitted}, as it was in fit; got a {type(X).__name__}.")


def longest_first(inputs: Inputs) -> Array:
    """Order samples so that a batch needs little padding, and a lack of memory shows early."""
    if isinstance(inputs, Fields) and "attention_mask" in inputs.arrays:
        lengths = [int(np.count_nonzero(mask)) for mask in inputs.arrays["attention_mask"]]
    elif isinstance(inputs, np.ndarray) and inputs.dtype == object:
        lengths = [_length(item) for item in inputs]
    else:
        return np.arange(len(inputs))
    return np.argsort(np.negative(lengths), kind="stable")


def _items(X: Data) -> Any:
    """Give the samples of a container with one axis, and None for any other."""
    if isinstance(X, str | bytes):
        raise ValueError("X is a single text. Pass a list of samples, such as [text].")
    if (table := as_table(X)) is not None:
        is_text = table.shape[1] == 1 and not table[:, 0].dtype.is_numeric()
        return table[:, 0].to_list() if is_text else None
    if nw.dependencies.is_into_series(X):
        return nw.from_native(X, series_only=True).to_list()
    if isinstance(X, np.ndarray):
        return X.tolist() if X.ndim == 1 and X.dtype.kind in "OSTU" else None
    return X if isinstance(X, list | tuple) else None


def _innermost(item: Any) -> Any:
    while isinstance(item, list | tuple) and item:
        item = item[0]
    return item


def _is_ragged(items: Any) -> bool:
    return len({getattr(item, "shape", None) or (_length(item),) for item in items}) > 1


def _length(item: Any) -> int:
    is_sequence = isinstance(item, str | bytes | list | tuple) or getattr(item, "ndim", 0) > 0
    return len(item) if is_sequence else 0


def _as_objects(items: Any) -> Array:
    return np.fromiter(items, object, len(items))


def _read_field(values: Data, name: str) -> Array:
    items = None if isinstance(values, str) else _items(values)
    if items is not None and _is_ragged(items):
        return _as_objects([_read_numbers(item, name) for item in items])
    return _read_numbers(values if items is None else items, name)


def _read_numbers(values: Data, name: str) -> Array:
    """Give numbers in the dtype that they have, since a module tells ids from floats by it."""
    array = read_array(values, name)[0]
    if array.ndim == 0 or array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, with a row for each sample.")
    if array.dtype.kind == "f" and array.size:
        check_floats(array, name)  # Refuses NaN and infinity.
    return array
