"""Cells, shares and lists in the user's own terms."""

from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo
from math import floor, isfinite, isnan, log10
from typing import Any
from zoneinfo import ZoneInfo

from .._table.schema import Batch, Schema

_LONGEST_TEXT = 60
_DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Wording:
    """Writes the cells of a batch, and of the training rows, with their names and units."""

    def __init__(self, schema: Schema, batch: Batch) -> None:
        self.schema, self.batch = schema, batch

    def name(self, column: int) -> str:
        name = self.schema.labels[column]
        return name if isinstance(name, str) else f"column {name}"

    def names(self, columns: Any, most: int = 4) -> str:
        return listed([self.name(column) for column in columns], most)

    def value(self, column: int, cell: float, digits: int = 4) -> str:
        form, cell = self.schema.form(column), float(cell)
        if isnan(cell):
            return "missing"
        if column in self.schema.levels:
            return quoted(self.schema.level(self.batch, column, cell))
        if form == "boolean" and cell in (0, 1):
            return str(bool(cell))
        with suppress(OverflowError, ValueError):  # No calendar reaches that far.
            if column in self.schema.seconds or form == "date":
                return self._date(column, cell * self.schema.seconds.get(column, 1))
            if form == "time of day":
                return str(as_value(self.schema, column, cell))
            if form == "duration":
                return _duration(cell, digits)
        is_year = (
            cell.is_integer() and 1500 < cell < 2300 and "year" in self.name(column).lower()
        )
        return f"{cell:.0f}" if is_year else number(cell, digits)

    def about(self, column: int, cell: float, spread: float) -> str:
        """Write an estimate, to no more digits than the column's spread warrants."""
        if isnan(cell):
            return "no value"
        if column in self.schema.levels or self.schema.form(column) == "boolean":
            return self.value(column, cell)
        if spread and cell and isfinite(cell):
            cell = round(cell, 1 - floor(log10(min(abs(cell), spread))))
        return f"about {self.value(column, cell, digits=12)}"

    def beyond(self, column: int, cell: float, low: float, high: float) -> str:
        """Write a value beside its range or its hole, to enough digits to tell them apart."""
        for digits in range(4, 18):
            value, *ends = (self.value(column, each, digits) for each in (cell, low, high))
            if value not in ends:
                break
        start = f"{self.name(column)} is {value}"
        if column in self.schema.limits and column not in self.schema.seconds:
            return f"{start}, far beyond its training values"  # Those may be identifiers.
        if low < cell < high:
            return f"{start}; training had nothing between {ends[0]} and {ends[1]}"
        if low >= high:
            always = ends[0] if low == high else "missing"
            return f"{start}; in training it was always {always}"
        return f"{start}; training ran from {ends[0]} to {ends[1]}"

    def _date(self, column: int, seconds: float) -> str:
        moment = _in_zone(self.schema, column, round(seconds))
        text = moment.strftime("%Y-%m-%d %H:%M:%S").removesuffix(" 00:00:00")
        return f"{text} {moment.tzname()}" if moment.tzinfo else text


def as_value(schema: Schema, column: int, cell: float) -> Any:
    """Give what a training cell was read from, in Python's own types."""
    form, cell = schema.form(column), float(cell)
    if isnan(cell):
        return None
    if column in schema.levels:
        return schema.levels[column][int(cell)]
    if form == "date":
        return _in_zone(schema, column, cell)
    if form == "duration":
        import pandas as pd

        # Python's own ends at microseconds, and that of pandas at 292 years.
        return pd.Timedelta(round(cell * 1e9)) if abs(cell) < 1 else timedelta(seconds=cell)
    if form == "time of day":
        return (datetime.combine(_EPOCH, time()) + timedelta(seconds=cell)).time()
    return bool(cell) if form == "boolean" else cell


def zone_of(schema: Schema, column: int) -> tzinfo:
    """Give a column's time zone, from its name or its offset; failing those, UTC."""
    zone = schema.zones.get(column, "UTC")
    with suppress(KeyError, ValueError):
        return ZoneInfo(zone)
    with suppress(ValueError):
        return datetime.strptime(zone.removeprefix("UTC"), "%z").tzinfo or UTC
    return UTC


def _in_zone(schema: Schema, column: int, seconds: float) -> datetime:
    moment = _EPOCH + timedelta(seconds=seconds)
    if column not in schema.zones:
        return moment.replace(tzinfo=None)
    return moment.astimezone(zone_of(schema, column))


def _duration(seconds: float, digits: int) -> str:
    if abs(seconds) >= 60:
        span = timedelta(seconds=round(abs(seconds), max(digits - 4, 0)))
        return "-" * (seconds < 0) + str(span).removesuffix(", 0:00:00")
    units = (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")
    size, unit = next((each for each in units if abs(seconds) >= each[0]), units[0])
    return f"{number(seconds / size, digits)} {unit}"


def number(value: float, digits: int = 4) -> str:
    """Write a number to so many significant digits, or to the unit if it has more."""
    if not isfinite(value):
        return "missing" if isnan(value) else "infinity" if value > 0 else "-infinity"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def share(value: float) -> str:
    """Round to a whole percentage, unless that would make a few into none or most into all."""
    if 0 < value < 0.0005 or 0.9995 <= value < 1:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value:.1%}" if 0 < value < 0.095 or 0.995 <= value < 1 else f"{value:.0%}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * int(n != 1)}"


def listed(names: list[str], most: int = 4) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more columns"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def quoted(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if not isinstance(value, str):
        return str(value)
    return f'"{value}"' if len(value) <= _LONGEST_TEXT else f'"{value[:_LONGEST_TEXT]}…"'
