"""A legend in a band of its own, along the top of the axes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._fonts import Fitted, size_in_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The legend's text shrinks before it takes more than this share of the axes' height.
_TALLEST = 0.45
# A band is kept while the legend needs this much of it. Each change moves the ticks, and a
# layout engine may have measured their labels already.
_FULL_ENOUGH = 0.7


class LegendBand:
    """Before each drawing, raises the y axis until the data lie below the legend.

    The band is inside the axes, so it needs no layout engine and leaves room for a title.
    Limits that the user has set are kept. The axis labels shrink to fit the axes.
    """

    def __init__(self, ax: "Axes") -> None:
        from matplotlib.transforms import Affine2D, blended_transform_factory

        from ._hooks import BeforeDrawing

        self.ax, self._squeeze = ax, Affine2D()
        # Here x is data, and y runs from 0 at the lower edge to 1 at the foot of the band.
        self.below = blended_transform_factory(ax.transData, self._squeeze + ax.transAxes)
        self.legend: Any = None
        self._labels: list[Fitted] = []
        self._kept_share = 0.0
        BeforeDrawing(ax, self)

    @classmethod
    def of(cls, ax: "Axes") -> "LegendBand":
        """Give the band of some axes, making it if they have none."""
        return _find(ax) or cls(ax)

    def fill(self, *, n_columns: int = 1, title: str | None = None) -> None:
        """Make the legend of all that the axes now hold."""
        self.legend = self.ax.legend(
            loc="upper left",
            ncols=n_columns,
            title=title,
            alignment="left",
            fontsize="small",
            title_fontsize="small",
            frameon=False,
            borderaxespad=0.2,
            columnspacing=1,
            handlelength=1.6,
            handletextpad=0.5,
            labelspacing=0.3,
        )
        self.legend.set_in_layout(False)
        self._shrunk_by = 1.0
        self._labels = [Fitted(self.ax.xaxis.label), Fitted(self.ax.yaxis.label)]

    def __call__(self) -> None:
        ax = self.ax
        for label, room in zip(self._labels, size_in_points(ax), strict=False):
            label.fit(room)
        # Axes that share their limits all need the tallest band among them.
        bands = filter(None, map(_find, ax.get_shared_y_axes().get_siblings(ax)))
        free = 1 - max(band._share() for band in bands)
        self._squeeze.clear().scale(1, free)
        if ax.get_autoscaley_on():
            ax.autoscale_view(scalex=False)
            scale = ax.yaxis.get_transform()
            low, high = scale.transform(np.array(ax.get_ylim()))
            top = scale.inverted().transform(np.array([low + (high - low) / free]))[0]
            ax.set_ylim(top=top, auto=None)

    def _share(self) -> float:
        needed = self._needed_share()
        if not _FULL_ENOUGH * self._kept_share <= needed <= self._kept_share:
            self._kept_share = 1.1 * needed
        return self._kept_share

    def _needed_share(self) -> float:
        """Give the share of the axes' height that the legend needs, ours or the user's."""
        legend, frame = self.ax.get_legend(), self.ax.bbox
        if legend is None or not legend.get_visible():
            return 0
        if legend is self.legend:
            self._shrink_to(0.97 * frame.width, _TALLEST * frame.height)
        box = legend.get_window_extent()
        if not box.fully_overlaps(frame):
            return 0
        margin = 2 * legend.borderaxespad * legend.prop.get_size_in_points()
        return min(box.height / frame.height + margin / size_in_points(self.ax)[1], 0.6)

    def _shrink_to(self, width: float, height: float) -> None:
        self._scale_texts(1 / self._shrunk_by)
        for _ in range(8):  # Handles and gaps keep their size, so one step falls short.
            box = self.legend.get_window_extent()
            if (factor := min(width / box.width, height / box.height)) >= 1:
                break
            self._scale_texts(0.98 * factor)

    def _scale_texts(self, factor: float) -> None:
        self._shrunk_by *= factor
        for text in [self.legend.get_title(), *self.legend.get_texts()]:
            text.set_fontsize(factor * text.get_fontsize())


def _find(ax: "Axes") -> LegendBand | None:
    hooks = (getattr(artist, "arrange", None) for artist in ax.artists)
    return next((hook for hook in hooks if isinstance(hook, LegendBand)), None)
