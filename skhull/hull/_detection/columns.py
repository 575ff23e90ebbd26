"""Reading one column of a raw table, and telling what it holds."""

import re
from datetime import date, datetime, timedelta
from enum import StrEnum
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from ..._containers import is_missing
from ..._typing import Array
from ..._warn import warn

EPOCH, SECOND = np.datetime64(0, "us"), np.timedelta64(1, "s")

_NUMBER = re.compile(r"\s*[-+]?[$€£]?(\d[\d, ]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}")
_ID_NAME = re.compile(r"(^|[\W_])id$|I[Dd]$")
# Numbers that take no more values than this lose little as levels.
_FEW_LEVELS = 20


class Kind(StrEnum):
    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    DURATION = "duration"
    CATEGORY = "category"
    IDENTIFIER = "identifier"


class Column(NamedTuple):
    """The values of a column as they came, and whether its dtype calls it categorical."""

    name: Any
    values: Array
    is_categorical: bool = False

    def distinct(self) -> list[Any]:
        """Give the values that are not missing, each once."""
        try:
            values = dict.fromkeys(self.values.tolist())
        except TypeError as error:
            # scikit-learn's checks look for the words with which float() would refuse.
            raise TypeError(
                f"Column {self.name!r} of X holds containers ({error}), where each argument "
                "must be a string or a real number, a date or missing."
            ) from None
        return [value for value in values if type(value) is str or not is_missing(value)]

    def measured(self) -> tuple[Kind, Array] | None:
        """Give the kind and the cells of numbers and times, and None for anything else."""
        values = self.values
        if values.dtype.kind in "iufb":
            kind = Kind.BOOLEAN if values.dtype.kind == "b" else Kind.NUMBER
            return kind, values.astype(np.float64)
        if values.dtype.kind == "M":
            return Kind.DATE, (values.astype("M8[us]") - EPOCH) / SECOND
        if values.dtype.kind == "m":
            return Kind.DURATION, values.astype("m8[us]") / SECOND
        if values.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, as in column {self.name!r} of X.")
        distinct = self.distinct()
        kinds = {_kind_of(each) for each in set(map(type, distinct))} or {Kind.NUMBER}
        if Kind.CATEGORY in kinds or (len(kinds) > 1 and kinds != {Kind.NUMBER, Kind.BOOLEAN}):
            return None
        return max(kinds), self.coded({value: _as_cell(value) for value in distinct})

    def coded(self, cells: dict[Any, Any]) -> Array:
        """Look each value up. Those that are not there are missing."""
        return np.array([cells.get(each, np.nan) for each in self.values.tolist()], np.float64)


def in_order(levels: list[Any]) -> tuple[Any, ...]:
    """Sort levels of any types, so that their codes do not depend on the order of the rows."""
    return tuple(sorted(levels, key=lambda x: (0, x) if isinstance(x, Number) else (1, str(x))))


def spelling(level: Any) -> Any:
    """Give what stays of a level when case and spaces are ignored."""
    return "".join(level.casefold().split()) if isinstance(level, str) else level


def is_serial_number(column: Column, cells: Array) -> bool:
    """Tell whether integers only number the rows: they repeat far less than draws would."""
    name, values = column.name, column.values
    if values.dtype.kind not in "iu":
        values = cells[np.isfinite(cells)]
        # Gaps turn integers into floats. Without any, floats are the user's own choice.
        if len(values) in (0, len(cells)) or (values != np.rint(values)).any():
            return False
    n, distinct = len(values), np.unique(values)
    low, high = float(distinct[0]), float(distinct[-1])
    if n < _FEW_LEVELS or (low >= 1000 and high <= 2200 and n < 1000):  # These may be years.
        return False
    if isinstance(name, str) and _ID_NAME.search(name):
        return len(distinct) >= 0.9 * n
    span = high - low + 1
    repeats_by_chance = n + span * np.expm1(-n / span)
    return repeats_by_chance >= 10 and n - len(distinct) <= repeats_by_chance / 10


def check_text(name: Any, levels: list[Any]) -> None:
    """Refuse measurements that came as text, and warn where they might be codes."""
    texts = [str(level) for level in levels]
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    advice = "If they are categories, give it a categorical dtype or list it in "
    advice += "categorical_features."
    if len(numbers) > 0.75 * len(texts):
        problem = f"Column {name!r} of X holds numbers as text, such as {min(numbers)!r}."
        widths = set(map(len, numbers))
        are_codes = len(widths) == 1 and min(widths) > 3 and all(map(str.isdigit, numbers))
        if len(numbers) > _FEW_LEVELS and not are_codes:
            raise ValueError(f"{problem} Convert it to numbers. {advice}")
        warn(f"{problem} They are taken as labels, without order or size. {advice}")
    elif all(map(_DATE.match, texts)):
        warn(
            f"Column {name!r} of X holds dates as text, such as {min(texts)!r}. They are taken "
            f"as labels, without order, unless you convert them to dates. {advice}"
        )


def _kind_of(value_type: type) -> Kind:
    if issubclass(value_type, bool | np.bool_):
        return Kind.BOOLEAN
    if issubclass(value_type, date | np.datetime64):
        return Kind.DATE
    if issubclass(value_type, timedelta | np.timedelta64):
        return Kind.DURATION
    is_real = issubclass(value_type, Number) and not issubclass(value_type, complex)
    return Kind.NUMBER if is_real else Kind.CATEGORY


def _as_cell(value: Any) -> float:
    if isinstance(value, datetime) and value.tzinfo:
        return value.timestamp()
    if isinstance(value, date | np.datetime64):
        return float((np.array(value, "M8[us]") - EPOCH) / SECOND)
    if isinstance(value, timedelta | np.timedelta64):
        return float(np.timedelta64(value, "us") / SECOND)
    return float(value)
