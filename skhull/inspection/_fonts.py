"""Measuring text, and cutting, wrapping or shrinking it to fit."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.font_manager import FontProperties
    from matplotlib.text import Text

# The height of a line, in ems. An em is the size of the font.
LINE = 1.32
# The most lines for a heading, which must keep its end however narrow the axes are.
HEADING_LINES = 6
# On a coarse screen, letters snap to pixels and take up to this much more room.
_SLACK = 1.1


class Ruler:
    """Measures text of one font in ems, so the same at any size and resolution."""

    def __init__(self, font: "FontProperties") -> None:
        self.font, self.size = font.copy(), font.get_size_in_points()
        self._letters: dict[str, float] = {}

    @classmethod
    def of(cls, **properties: Any) -> "Ruler":
        """Measure the font that ``rcParams`` now give, with these changes."""
        from matplotlib.font_manager import FontProperties

        return cls(FontProperties(**properties))

    def width(self, text: str) -> float:
        """Give the width of the longest line."""
        for letter in set(text) - self._letters.keys() - {"\n"}:
            # Between bars, a space has a width too.
            self._letters[letter] = _SLACK * (self._ink(f"|{letter}|") - self._ink("||"))
        return max(sum(map(self._letters.__getitem__, line)) for line in text.split("\n"))

    def cut(self, text: str, width: float) -> str:
        """Put a text on one line, which ends in an ellipsis if it is too long."""
        text = " ".join(text.split())
        if self._n_fitting(text, width) == len(text):
            return text
        return f"{text[: self._n_fitting(text, width - self.width('…'))].rstrip()}…"

    def wrap(self, text: str, width: float, n_lines: int) -> str:
        """Break a text into at most so many lines, at spaces where there are any."""
        rest, lines = " ".join(text.split()), list[str]()
        while len(lines) < n_lines - 1 and (end := self._n_fitting(rest, width)) < len(rest):
            space = rest.rfind(" ", 0, end + 1)
            end = space if space > 0 else end
            lines.append(rest[:end])
            rest = rest[end:].lstrip()
        return "\n".join([*lines, self.cut(rest, width)])

    def _n_fitting(self, text: str, width: float) -> int:
        width += 1e-9  # A text fits its own width, however that was rounded.
        for position, letter in enumerate(text):
            width -= self._letters.get(letter) or self.width(letter)
            if width < 0:
                return position
        return len(text)

    def _ink(self, text: str) -> float:
        from matplotlib.textpath import text_to_path

        return text_to_path.get_text_width_height_descent(text, self.font, False)[0] / self.size


class Fitted:
    """A title or an axis label that shrinks to fit, until the user changes it."""

    def __init__(self, text: "Text") -> None:
        self.text, self.ruler = text, Ruler(text.get_fontproperties())
        self._as_left = self._state()

    def fit(self, room: float) -> None:
        """Make it at most ``room`` points long."""
        words, size = self._state()
        if words and (words, size) == self._as_left:
            self.text.set_fontsize(min(self.ruler.size, room / self.ruler.width(words)))
            self._as_left = self._state()
        elif size == self._as_left[1]:  # Other words need not be as small as ours.
            self.text.set_fontsize(self.ruler.size)

    def _state(self) -> tuple[str, Any]:
        return self.text.get_text(), self.text.get_fontsize()


def shrinking(size: float) -> Iterator[float]:
    """Give ever smaller font sizes, down to the 1 point that matplotlib allows."""
    yield size
    while (size := 0.96 * size) >= 1:
        yield size


def n_lines(text: str) -> int:
    return text.count("\n") + 1 if text else 0


def size_in_points(ax: "Axes") -> tuple[float, float]:
    points_per_pixel = 72 / ax.figure.dpi
    return points_per_pixel * ax.bbox.width, points_per_pixel * ax.bbox.height
