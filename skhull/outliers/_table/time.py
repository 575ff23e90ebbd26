"""Finding the columns that say when, not what: dates, running counters and their parts."""

import numpy as np

from ..._typing import Array
from .kinds import FEW_VALUES, words

_YEAR = 365.25 * 86_400
# The years 1990 to 2039, in seconds since 1970.
_EPOCHS = 20 * _YEAR, 70 * _YEAR
# A date is absurd this long before or after training, or training's own span if that is more.
_ABSURD_YEARS = 10
# A counter is, this many spans before or after; one that is far from 0, beyond this factor too.
_ABSURD_SPANS, _ABSURD_FACTOR = (20, 1000), 20
_COUNTING_WORDS = {
    "id",
    "index",
    "no",
    "nr",
    "number",
    "order",
    "row",
    "step",
    "day",
    "time",
    "t",
}
_YEARS = 1500, 2300
# The last value of each part of the calendar, if it has one.
_CYCLES = {"quarter": 4, "month": 12, "mnth": 12, "week": 53, "year": np.nan, "yr": np.nan}


def epoch_unit(values: Array) -> float | None:
    """Give the seconds in one unit, if all values are times since 1970 in s, ms, µs or ns."""
    for unit in (1, 1e-3, 1e-6, 1e-9):
        if _EPOCHS[0] < values.min() * unit and values.max() * unit < _EPOCHS[1]:
            return unit if len(np.unique(values)) > FEW_VALUES else None
    return None


def may_count(first: Array) -> bool:
    """Tell cheaply whether a column with these first values could be a time."""
    return not (first % 1).any() or _runs_one_way(first) or epoch_unit(first) is not None


def is_counter(name: object, values: Array) -> bool:
    """Tell whether values only count the rows, or the time.

    A counter runs one way at an even pace. A measurement by which a table is sorted runs one
    way too, but races through its tails. Less evenness is asked under a counter's name.
    """
    n = len(values)
    if n < FEW_VALUES:
        return False
    runs_one_way, is_whole = _runs_one_way(values), not (values % 1).any()
    n_distinct, low, high = len(np.unique(values)), values.min(), values.max()
    if low < high and are_digits_of_dates(values):
        return True
    if runs_one_way and n_distinct >= min(n, 50):
        evenness = abs(np.corrcoef((values - low) / (high - low), np.arange(n))[0, 1])
        return bool(evenness > (0.95 if _last_word(name) in _COUNTING_WORDS else 0.998))
    # Serial numbers, shuffled: as many draws from their range would have repeated ten times.
    return is_whole and n_distinct == n and n**2 >= 20 * (high - low)


def are_digits_of_dates(values: Array) -> bool:
    """Tell whether values are dates such as 20151231."""
    in_range = 19_500_101 <= values.min() <= values.max() <= 21_000_101
    return bool(in_range and not (values % 1).any() and (values % 10_000 <= 1231).all())


def is_year(name: object, values: Array) -> bool:
    """Tell whether a column is named as years, and they mostly rise, as in a panel."""
    if _last_word(name) not in ("year", "yr", "date") or not len(values):
        return False
    return _YEARS[0] < values.min() and values.max() < _YEARS[1] and _runs_one_way(values, 0.2)


def is_calendar_part(name: object, values: Array, clock: Array | None) -> bool:
    """Tell whether a few whole numbers only rise with the clock, as the months of one year do.

    Without a clock, or if there is just one, they must run one way under a fitting name.
    """
    if (values % 1).any() or not 1 <= (n_distinct := len(np.unique(values))) <= 53:
        return False
    if clock is None or n_distinct == 1:
        return _last_word(name) in _CYCLES and _runs_one_way(values, 0)
    return bool((np.diff(values[np.lexsort((values, clock))]) >= 0).all())


def limits(name: object, values: Array, unit: float | None) -> tuple[float, float]:
    """Give the bounds beyond which a date or a counter is absurd. ``unit`` is in seconds."""
    if not len(values):
        return -np.inf, np.inf
    low, high = float(values.min()), float(values.max())
    if unit := unit or (_YEAR if is_year(name, values) else None):
        # A few sentinels, such as 9999-12-31, are no part of training's period.
        low, high = np.quantile(values, [0.01, 0.99], method="nearest").tolist()
        reach = max(_ABSURD_YEARS * _YEAR / unit, high - low)
        return low - reach, high + reach
    (before, after), span = _ABSURD_SPANS, high - low or 1.0
    if values[0] > values[-1]:  # It may count down, or the newest rows may come first.
        return low - after * span, high + after * span
    if low > span:  # It may be a measurement, such as a population.
        return low / _ABSURD_FACTOR, min(high * _ABSURD_FACTOR, high + after * span)
    return low - before * span, high + after * span


def limits_of_part(name: object, values: Array) -> tuple[float, float]:
    """As `limits`, for a part of the calendar, which wraps around."""
    low, high = float(values.min()), float(values.max())
    if high <= (cycle := _CYCLES.get(_last_word(name), np.nan)):
        return min(low, 1), cycle
    reach = _ABSURD_SPANS[0] * (high - low or 1)
    return low - reach, high + reach


def orderliness(values: Array) -> tuple[float, int]:
    """Rank time columns: by how well they follow the rows' order, then by their detail."""
    steps = np.diff(values)
    share = max(np.mean(steps >= 0), np.mean(steps <= 0)) if len(steps) else 0.0
    return round(float(share), 1), len(np.unique(values))


def _last_word(name: object) -> str:
    return "".join(words(name)[-1:])


def _runs_one_way(values: Array, exceptions: float = 0.05) -> bool:
    """Allow for a share of steps back, as when rows arrived late."""
    steps = np.diff(values)
    return bool(
        min(np.sum(steps > 0), np.sum(steps < 0)) <= exceptions * np.count_nonzero(steps)
    )
