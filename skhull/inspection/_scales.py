"""Axes of scores: a scale on which a few huge values hide no others, and the threshold."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .._typing import Array
from ._base import number
from ._legend import LegendBand

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# Beyond this many medians, half of the values would share a fifteenth of a linear axis.
_MOST_MEDIANS = 15
# The linear part of a scale is this many times as long as its logarithmic tail.
_LINEAR_OVER_TAIL = 3


class LogTail(NamedTuple):
    """A scale that is linear over the bulk of the values, and logarithmic beyond ``knee``."""

    knee: float
    decades: float  # From the knee to the largest value.

    @property
    def symlog(self) -> dict[str, Any]:
        """Give the options of matplotlib's scale of that name."""
        return {
            "base": 10,
            "linthresh": self.knee,
            "linscale": _LINEAR_OVER_TAIL * self.decades,
        }


def log_tail(series: Iterable[Array]) -> LogTail | None:
    """Give the scale that some sets of values need, or None if a linear one will do."""
    sizes = [np.abs(values[values != 0]) for values in series if values.any()]
    if not sizes:
        return None
    limit, largest = _MOST_MEDIANS * min(map(np.median, sizes)), max(map(np.max, sizes))
    # Bins widen at the knee, which would raise a false peak if it lay within the bulk.
    bulks = [each[each <= limit] for each in sizes]
    end = 1.2 * max(np.quantile(bulk, 0.97) for bulk in bulks if len(bulk))
    digit = 10 ** np.floor(np.log10(end))
    knee = float(np.ceil(end / digit) * digit)
    return LogTail(knee, np.log10(largest / knee)) if largest > max(limit, 2 * knee) else None


def set_axis(ax: "Axes", name: Literal["x", "y"], label: str, tail: LogTail | None) -> None:
    """Give an axis a logarithmic tail, if one is needed, and a label that says so."""
    from matplotlib.ticker import MaxNLocator, NullLocator

    from ._hooks import SpacedLocator

    axis: Any = ax.xaxis if name == "x" else ax.yaxis
    if tail is not None:
        (ax.set_xscale if name == "x" else ax.set_yscale)("symlog", **tail.symlog)
        linear = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, tail.knee))
        factor = 10.0 ** np.ceil(tail.decades / 2.5) if tail.decades > 1 else 2
        ticks = np.r_[linear[linear <= tail.knee], tail.knee * factor ** np.arange(1, 4)]
        axis.set_major_locator(SpacedLocator(sorted({*ticks, *-ticks[1:]})))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(lambda value, _: number(value))
    if axis.get_scale() == "symlog":  # It may share its scale with other axes.
        label = f"{label} (log scale above {number(axis.get_transform().linthresh)})"
    axis.set_label_text(label)


def mark_threshold(ax: "Axes", threshold: float | None) -> list["Line2D"]:
    """Draw a detector's threshold, unless it is there already or can flag nothing."""
    if threshold is None or not np.isfinite(threshold):
        return []
    label = f"Threshold, {number(threshold)}"
    if any(line.get_label() == label for line in ax.lines):
        return []
    line = ax.axvline(threshold, color="black", linestyle=":", linewidth=1.2, label=label)
    line.set_transform(LegendBand.of(ax).below)
    return [line]
