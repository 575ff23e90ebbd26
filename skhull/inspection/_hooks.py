"""Matplotlib classes that act as a figure is drawn, which is when its axes have their size.

This module imports matplotlib, so others import it only when they plot.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator

from ._fonts import Ruler, size_in_points


class BeforeDrawing(Artist):
    """An artist that draws nothing, but calls ``arrange`` ahead of all others on its axes."""

    def __init__(self, ax: Axes, arrange: Callable[[], None]) -> None:
        super().__init__()
        self.arrange = arrange
        ax.add_artist(self)
        self.set_zorder(-np.inf)
        self.set_clip_on(False)  # Layout engines pass over clipped artists.

    def draw(self, renderer: Any) -> None:
        self.arrange()

    def get_tightbbox(self, renderer: Any = None) -> None:
        """Arrange for a layout engine too, so that its next pass measures the result."""
        self.arrange()


class SpacedLocator(FixedLocator):
    """Fixed ticks, less each whose label would touch that of the one before."""

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        along = "xy".index(axis.axis_name)
        scale, limits = axis.get_transform(), axis.get_view_interval()
        start, stop = np.sort(scale.transform(limits))
        length = size_in_points(axis.axes)[along]
        candidates = np.array(super().__call__())
        places = (scale.transform(candidates) - start) / (stop - start) * length
        ruler = Ruler(axis.majorTicks[0].label1.get_fontproperties())
        ticks, taken = [], -np.inf
        for tick, place in zip(candidates, places, strict=True):
            label = axis.get_major_formatter()(tick)
            reach = ruler.size * (0.6 if along else 0.2 + ruler.width(label) / 2)
            if place > -1e-9 and place - reach >= taken:
                ticks.append(tick)
                taken = place + reach
        return ticks
