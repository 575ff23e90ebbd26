"""Reading one value, whatever type it came in."""

import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from ..._typing import Array

# How a column's values become cells. Times count in seconds, and dates from 1970 in UTC. Of an
# identifier only its presence is kept, and an unread column is not looked at.
Form = Literal["number", "boolean", "date", "duration", "time of day", "identifier", "unread"]

SECOND = np.timedelta64(1, "s")

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.A | re.I)
_INTEGER = re.compile(r"[-+]?\d{1,40}", re.A)
_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d)(?:[-/](\d\d)([T ].+)?)?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
_LARGEST_EXACT = 2**53


def parsed(text: str) -> Any:
    """Give the number, truth value, ISO date or time that a text spells, or else the text.

    >>> parsed(" 1.5e3"), parsed("TRUE"), parsed("2015-12-31"), parsed("1.234,56")
    (1500.0, True, datetime.datetime(2015, 12, 31, 0, 0), '1.234,56')
    """
    bare = text.strip()
    if _NUMBER.fullmatch(bare):
        return int(bare) if _INTEGER.fullmatch(bare) else float(bare)
    if bare.lower() in ("true", "false"):
        return bare.lower() == "true"
    with suppress(ValueError):
        if parts := _YEAR_FIRST.fullmatch(bare):
            year, month, day, clock = parts.groups("")
            return datetime.fromisoformat(f"{year}-{month}-{day or '01'}{clock}")
        if _TIME_OF_DAY.fullmatch(bare):
            return time.fromisoformat("0" * (bare[1] == ":") + bare)
    return text


def measured(value: Any) -> tuple[Form, float] | None:
    """Give the form and the cell of a number or a time, and None for anything else."""
    value = parsed(value) if isinstance(value, str) else getattr(value, "start_time", value)
    if isinstance(value, bool | np.bool_):
        return "boolean", float(value)
    if isinstance(value, datetime):
        return "date", (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, date | np.datetime64):
        return "date", float(seconds(np.array(value, "M8")))
    if isinstance(value, timedelta | np.timedelta64):
        return "duration", float(value / SECOND)
    if isinstance(value, time):
        whole = 3600 * value.hour + 60 * value.minute + value.second
        return "time of day", whole + value.microsecond / 1e6
    return ("number", float(value)) if isinstance(value, Real | Decimal) else None


def measured_array(values: Array) -> tuple[Form, Array] | None:
    """As `measured`, for an array whose dtype tells its form."""
    forms: dict[str, Form] = {"b": "boolean", "M": "date", "m": "duration"}
    if values.dtype.kind in "Mm":
        return forms[values.dtype.kind], seconds(values)
    if values.dtype.kind in "iufb":
        return forms.get(values.dtype.kind, "number"), values.astype(np.float64)
    return None


def seconds(times: Array) -> Array:
    if times.dtype.kind == "M":
        times = times.astype("M8[us]") - np.datetime64(0, "us")
    return times / SECOND


def are_alike(form: Form, other: Form) -> bool:
    """Tell whether values of two forms can share a column, as 1 and True can."""
    return form == other or {form, other} in (
        {"number", "boolean"},
        {"duration", "time of day"},
    )


def level_key(value: Any) -> Hashable:
    """Give what a level has in common with itself in other types.

    >>> level_key("123") == level_key(123.0), level_key(0.1) == level_key(np.float32(0.1))
    (True, True)
    """
    value = parsed(value) if isinstance(value, str) else value
    if isinstance(value, Integral) and not isinstance(value, np.timedelta64):
        return int(value)
    if (found := measured(value)) is None:
        return value
    form, cell = found
    if not are_alike(form, "number"):
        return form, round(cell, 6)
    if cell.is_integer() or abs(cell) >= _LARGEST_EXACT:
        return cell
    with np.errstate(under="ignore"):
        return "fraction", float(np.float32(cell))


def spelling(level: Any) -> Any:
    """Give what stays of a level when case and spaces are ignored."""
    return "".join(level.casefold().split()) if isinstance(level, str) else level
