"""Finding the columns that say when, not what: dates, running counters and their parts."""

import numpy as np

from ..._typing import Array
from .kinds import FEW_VALUES, words

_YEAR = 365.25 * 86_400
# The years 2000 to 2039, in seconds since 1970.
_EPOCHS = 30 * _YEAR, 70 * _YEAR
# A date is absurd this long before or after training. A counter is, this many of its training
# spans before or after; a part of the calendar wraps around, and gets the first on both sides.
_ABSURD_YEARS, _ABSURD_SPANS = 10, (20, 1000)


def epoch_unit(values: Array) -> float | None:
    """Give the seconds in one unit, if all values are times since 1970 in s, ms, µs or ns."""
    for unit in (1, 1e-3, 1e-6, 1e-9):
        if _EPOCHS[0] < values.min() * unit and values.max() * unit < _EPOCHS[1]:
            return unit if len(np.unique(values)) > FEW_VALUES else None
    return None


def may_count(first: Array) -> bool:
    """Tell cheaply whether a column with these first values could be a time."""
    return not (first % 1).any() or _runs_one_way(first) or epoch_unit(first) is not None


def is_counter(values: Array) -> bool:
    """Tell whether values only count the rows, or the time.

    A counter runs one way at an even pace. A measurement by which a table is sorted runs one
    way too, but races through its tails.
    """
    n = len(values)
    if n < FEW_VALUES:
        return False
    runs_one_way, is_whole = _runs_one_way(values), not (values % 1).any()
    n_distinct, low, high = len(np.unique(values)), values.min(), values.max()
    if is_whole and 19_500_101 <= low < high <= 21_000_101 and (values % 10_000 <= 1231).all():
        return True  # Dates such as 20151231.
    if runs_one_way and n_distinct >= min(n, 50):
        return bool(abs(np.corrcoef((values - low) / (high - low), np.arange(n))[0, 1]) > 0.99)
    # Serial numbers, shuffled: as many draws from their range would have repeated ten times.
    return is_whole and n_distinct == n and n**2 >= 20 * (high - low)


def is_calendar_part(name: object, values: Array, clock: Array) -> bool:
    """Tell whether a few whole numbers only rise with the dates, as a year does."""
    if (values % 1).any() or len(distinct := np.unique(values)) > 53:
        return False
    if len(distinct) < 2:
        return words(name)[-1:] in (["year"], ["yr"])
    return bool((np.diff(values[np.lexsort((values, clock))]) >= 0).all())


def limits(values: Array, unit: float | None, *, wraps: bool = False) -> tuple[float, float]:
    """Give the bounds beyond which a time is absurd. ``unit`` is in seconds, if known."""
    if not len(values):
        return -np.inf, np.inf
    low, high = float(values.min()), float(values.max())
    if unit:
        return low - _ABSURD_YEARS * _YEAR / unit, high + _ABSURD_YEARS * _YEAR / unit
    before, after = _ABSURD_SPANS[0], _ABSURD_SPANS[not wraps]
    if not wraps and values[0] > values[-1] and np.all(np.diff(values) <= 0):
        before = after  # It may count down, or the newest rows may come first.
    span = high - low or 1.0
    return low - before * span, high + after * span


def orderliness(values: Array) -> tuple[float, int]:
    """Rank time columns: by how well they follow the rows' order, then by their detail."""
    steps = np.diff(values)
    share = max(np.mean(steps >= 0), np.mean(steps <= 0)) if len(steps) else 0.0
    return round(float(share), 1), len(np.unique(values))


def _runs_one_way(values: Array) -> bool:
    """Allow for a few rows that arrived late."""
    steps = np.diff(values)
    return bool(min(np.sum(steps > 0), np.sum(steps < 0)) <= np.count_nonzero(steps) / 20)
