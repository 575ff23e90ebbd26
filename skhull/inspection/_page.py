"""Axes as a blank page, laid out anew whenever their size changes."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from ._fonts import Fitted, size_in_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text


class Page(ABC):
    """Subclasses make their artists once, and place them in `_lay_out`.

    Their coordinates are ems from the upper left, so room for text follows its size.
    """

    def __init__(self, ax: "Axes") -> None:
        from matplotlib.transforms import Affine2D

        self.ax, self._ems = ax, Affine2D()
        self.transform = self._ems + ax.transData
        self._size: tuple[float, float] | None = None
        self._texts: list[Text] = []
        ax.set(xlim=(0, 1), ylim=(1, 0), aspect="auto")
        ax.set_axis_off()

    def finish(self, title: str = "") -> None:
        """Lay out all that was added, now and before each drawing."""
        from ._hooks import BeforeDrawing

        self._title = Fitted(self.ax.set_title(title)) if title else None
        BeforeDrawing(self.ax, self._arrange)
        self._arrange()

    @abstractmethod
    def _lay_out(self, width: float, height: float) -> float:
        """Place the artists on a page of so many points, and give the font size chosen."""

    def _text(self, words: str = "", **style: Any) -> "Text":
        # A user's text is not TeX, whatever dollar signs it has.
        style = {"va": "center", "parse_math": False, "in_layout": False, **style}
        self._texts.append(self.ax.text(0, 0, words, transform=self.transform, **style))
        return self._texts[-1]

    def _arrange(self) -> None:
        width, height = size = size_in_points(self.ax)
        if self._title:
            self._title.fit(width)
        if size != self._size:
            self._size, em = size, self._lay_out(width, height)
            self._ems.clear().scale(em / width, em / height)
            for text in self._texts:
                text.set_fontsize(em)
