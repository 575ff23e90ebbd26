"""Marking the time columns of a training table, and choosing the clock that orders its rows."""

from typing import Any

import numpy as np

from ..._engine import Matrix
from ..._typing import Array
from . import time
from .kinds import Kind
from .schema import Schema

# Most columns show in so many rows that they are no time.
_FIRST = slice(1000)


def find_times(schema: Schema, cells: Matrix, declared: dict[int, Kind]) -> None:
    """Fill in the schema's time columns, their limits, and its clock.

    An array holds features, so only named columns are suspected of being counters.
    """
    labels = schema.labels
    free = [
        j
        for j, name in enumerate(labels)
        if isinstance(name, str) and j not in declared and j not in schema.forms
        if schema.kinds[j] == "number"
    ]
    _mark(schema, [j for j in free if _is_time(labels[j], cells[:, j])])
    times = {j: _known(cells[:, j]) for j in np.flatnonzero(schema.kinds == "time").tolist()}
    for j, values in times.items():
        unit = 1.0 if schema.form(j) == "date" else len(values) and time.epoch_unit(values)
        schema.seconds |= {j: unit} if unit else {}
        schema.limits[j] = time.limits(labels[j], values, unit or None)

    def merit(j: int) -> tuple[Any, ...]:
        is_year = time.is_year(labels[j], times[j])
        return j in schema.seconds, is_year, *time.orderliness(times[j]), str(labels[j])

    # A column that is mostly missing, such as the date of a cancellation, orders nothing.
    clocks = [j for j, x in times.items() if 2 * len(x) > cells.shape[0] and np.ptp(x)]
    schema.clock = max(clocks, key=merit, default=None)
    dates = cells[:, schema.clock] if schema.clock in schema.seconds else None
    parts = [j for j in free if j not in times and _is_part(labels[j], cells[:, j], dates)]
    for j in _mark(schema, parts):
        schema.limits[j] = time.limits_of_part(labels[j], _known(cells[:, j]))


def _mark(schema: Schema, columns: list[int]) -> list[int]:
    """Make columns times, unless that would leave nothing to score."""
    if len(columns) == np.isin(schema.kinds, ["number", "category"]).sum():
        return []
    schema.kinds[columns] = "time"
    return columns


def _is_time(name: str, column: Array) -> bool:
    first = _known(column[_FIRST])
    if len(first) and not (time.may_count(first) or time.is_year(name, first)):
        return False
    if not len(values := _known(column)):
        return False
    return bool(
        time.epoch_unit(values) or time.is_counter(name, values) or time.is_year(name, values)
    )


def _is_part(name: str, column: Array, dates: Array | None) -> bool:
    if (_known(column[_FIRST]) % 1).any():
        return False
    if dates is None:
        return time.is_calendar_part(name, _known(column), None)
    is_known = np.isfinite(column) & np.isfinite(dates)
    return time.is_calendar_part(name, column[is_known], dates[is_known])


def _known(column: Array) -> Array:
    values = column.astype(np.float64)
    return values[np.isfinite(values)]
