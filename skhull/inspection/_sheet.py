"""Laying images out on one pair of axes."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._typing import Array
from ._base import number
from ._fonts import HEADING_LINES, LINE, Ruler, n_lines, shrinking
from ._images import is_signed
from ._page import Page

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorbar import Colorbar
    from matplotlib.image import AxesImage
    from matplotlib.patches import Rectangle
    from matplotlib.text import Text
    from matplotlib.transforms import Bbox

_DIVERGING = "RdBu_r"
# Lengths are in ems: between tiles, between tiles with a sign, and across a colour bar.
_GAP, _SIGN, _BAR = 0.5, 1.4, 0.7
# The font shrinks before a tile gets smaller than this, or a caption is cut shorter.
_SMALLEST_TILE, _SHORTEST_CUT = 2.2, 6.3
# Tiles of this width are large enough: a row does not wrap to get larger ones.
_AMPLE_TILE = 8
# In a grid this wide, the further lines of a sum start under its first term.
_COLUMNS_TO_INDENT = 6


class Caption(NamedTuple):
    """What is written about a tile."""

    title: str = ""
    brief: str = ""  # Takes the place of a title that is too wide.
    notes: tuple[str, ...] = ()  # Lines below the tile.
    sign: str = ""  # Stands to its left.


class _Cell(NamedTuple):
    caption: Caption
    title: "Text"
    note: "Text"
    sign: "Text"
    tile: "tuple[AxesImage, Rectangle] | None"  # Without one, the note takes its place.


@dataclass
class _Row:
    name: "Text"
    heading: "Text"
    heading_words: str
    cells: list[_Cell] = field(default_factory=list)
    bar: "Bbox | None" = None

    @property
    def above(self) -> float:
        """The room over each line of tiles."""
        return _GAP + LINE * any(cell.caption.title for cell in self.cells)

    @property
    def below(self) -> float:
        notes = (cell.caption.notes for cell in self.cells if cell.tile)
        n_notes = max(sum(map(bool, each)) for each in notes)
        return LINE * n_notes + _GAP * bool(n_notes)


class _Grid(NamedTuple):
    tile: float  # The width of an image.
    pitch: float  # The most that a column may take.
    n_columns: int


class Sheet(Page):
    """Rows of images on one pair of axes, as large as their captions leave room for.

    All share the range of ``reference``, so that equal shades mean equal values. Unless
    ``indent`` is None, rows wrap, and their further lines start at that column.
    """

    def __init__(self, ax: "Axes", reference: Array, cmap: str, *, indent: int | None) -> None:
        super().__init__(ax)
        self.cmap, self.indent = cmap, indent
        self.low, self.span = reference.min(), np.ptp(reference) or 1.0
        self.is_grey, self.is_signed = reference.ndim == 3, is_signed(reference)
        self.aspect = reference.shape[1] / reference.shape[2]
        self.plain, self.bold = Ruler.of(size="small"), Ruler.of(weight="bold")
        self.rows: list[_Row] = []
        self.tiles: list[AxesImage] = []
        self.colorbars: list[Colorbar] = []
        self.bar_width = 0.0

    def row(self, *, name: str = "", heading: str = "") -> None:
        """Start a row, with a name to its left or a heading over it."""
        texts = self._text(name, ha="right"), self._text(va="top", fontweight="bold")
        self.rows.append(_Row(*texts, heading))
        if self.is_signed and len(self.rows) == 1:  # Blank paper no longer stands for 0.
            self._colorbar(self.cmap, [self.low, self.low + self.span], "Value")

    def image(self, image: Array, caption: Caption) -> None:
        """Add an image to the row."""
        self._cell(caption, self._tile((image - self.low) / self.span, self.cmap))

    def difference(self, image: Array, reach: float, caption: Caption) -> None:
        """Add signed values up to ``reach``: 0 is white, or mid-grey in a colour image."""
        self._cell(caption, self._tile(0.5 + image / (2 * reach), _DIVERGING))
        if self.rows[-1].bar is None:
            self._colorbar(_DIVERGING, [-reach, 0, reach], "Difference")

    def remark(self, caption: Caption) -> None:
        """Add notes in the place of an image."""
        self._cell(caption, None)

    def _cell(self, caption: Caption, tile: "tuple[AxesImage, Rectangle] | None") -> None:
        title = self._text(ha="center", va="bottom")
        note = self._text(ha="center", va="top" if tile else "center")
        sign = self._text(caption.sign, ha="center")
        self.rows[-1].cells.append(_Cell(caption, title, note, sign, tile))

    def _tile(self, shades: Array, cmap: str) -> "tuple[AxesImage, Rectangle]":
        from matplotlib.patches import Rectangle

        style: dict[str, Any] = {"cmap": cmap, "vmin": 0, "vmax": 1, "interpolation": "nearest"}
        shared: dict[str, Any] = {"transform": self.transform, "in_layout": False}
        image = self.ax.imshow(shades.clip(0, 1), aspect="auto", **style, **shared)
        frame = Rectangle((0, 0), 1, 1, fill=False, ec="0.7", lw=0.6, **shared)
        self.ax.add_artist(frame)
        self.tiles.append(image)
        return image, frame

    def _colorbar(self, cmap: str, ticks: list[float], label: str) -> None:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize
        from matplotlib.transforms import Bbox, BboxTransformTo

        if not self.is_grey:  # Each channel runs from dark to bright.
            cmap, label = "gray", f"{label},\neach channel"
        box = self.rows[-1].bar = Bbox.unit()
        inset = self.ax.inset_axes(
            (0, 0, 1, 1), transform=BboxTransformTo(box) + self.transform, in_layout=False
        )
        bar = self.ax.figure.colorbar(
            ScalarMappable(Normalize(ticks[0], ticks[-1]), cmap), cax=inset
        )
        numbers = list(map(number, ticks))
        bar.set_ticks(ticks, labels=numbers)
        bar.set_label(label)
        self.colorbars.append(bar)
        texts = max(map(self.plain.width, numbers)) + LINE * n_lines(label)
        self.bar_width = max(self.bar_width, _BAR + 2 * _GAP + texts)

    def _lay_out(self, width: float, height: float) -> float:
        captions = [cell.caption for row in self.rows for cell in row.cells]
        gap = _SIGN if any(each.sign for each in captions) else _GAP
        names = max(self.plain.width(row.name.get_text()) for row in self.rows)
        left = names + gap / 2
        widest_brief = self._widest([each.brief or each.title for each in captions])
        widest_note = self._widest([note for each in captions for note in each.notes])
        least_pitch = min(max(widest_brief, widest_note), _SHORTEST_CUT + _GAP)
        longest = max(len(row.cells) for row in self.rows)
        counts = [longest] if self.indent is None else range(1, longest + 1)

        for em in shrinking(self.plain.size):
            room = width / em - left - self.bar_width
            for row in self.rows:
                row.heading.set_text(
                    self.bold.wrap(row.heading_words, width / em, HEADING_LINES)
                )
            grids = [self._grid(room, height / em, count, gap) for count in counts]
            wide_enough = [each for each in grids if each.pitch >= least_pitch] or grids[:1]
            grid = max(reversed(wide_enough), key=lambda each: min(each.tile, _AMPLE_TILE))
            if grid.pitch >= least_pitch and grid.tile * max(self.aspect, 1) >= _SMALLEST_TILE:
                break
        widest = max(self._widest([each.title for each in captions]), widest_note)
        tile = max(grid.tile, 0.1)
        pitch = min(grid.pitch, max(1.04 * tile + gap, widest))
        if not any(row.heading_words for row in self.rows):
            left += (room - pitch * grid.n_columns) / 2
        self._place(_Grid(tile, pitch, grid.n_columns), left)
        self._fit_colorbars(em, tile * self.aspect)
        return em

    def _fit_colorbars(self, em: float, length: float) -> None:
        """Size the three numbers and the label along each bar, which is ``length`` ems."""
        for bar in self.colorbars:
            size, label = min(1, length / 2.6) * em, bar.ax.yaxis.label
            bar.ax.tick_params(labelsize=size, length=0.25 * em, pad=0.15 * em)
            bar.ax.yaxis.labelpad = 0.2 * em
            label.set_fontsize(
                min(1, (length + _GAP) / self.plain.width(label.get_text())) * em
            )

    def _widest(self, texts: list[str]) -> float:
        return max(map(self.plain.width, texts), default=0) + _GAP

    def _positions(self, row: _Row, n_columns: int) -> list[tuple[int, int]]:
        """Give the line and the column of each cell."""
        indent = (self.indent or 0) * (n_columns >= _COLUMNS_TO_INDENT)
        wrapped = (divmod(i, n_columns - indent) for i in range(len(row.cells) - n_columns))
        return [(0, i) for i in range(min(n_columns, len(row.cells)))] + [
            (1 + line, indent + column) for line, column in wrapped
        ]

    def _grid(self, width: float, height: float, n_columns: int, gap: float) -> _Grid:
        """Give the largest tiles that so many columns allow."""
        all_lines, height = 0, height - 2 * _GAP  # A colour bar's lowest number hangs over.
        for row in self.rows:
            lines = self._positions(row, n_columns)[-1][0] + 1
            height -= lines * (row.above + row.below) + _heading_height(row)
            all_lines += lines
        pitch = width / n_columns
        return _Grid(min(pitch - gap, height / all_lines / self.aspect), pitch, n_columns)

    def _place(self, grid: _Grid, left: float) -> None:
        tile, pitch, n_columns = grid
        top, height, room = 0.0, tile * self.aspect, pitch - _GAP
        # Like captions are all brief, or none is.
        titles = [c.caption.title for row in self.rows for c in row.cells if c.caption.brief]
        is_brief = self._widest(titles) > pitch + 1e-9
        for row in self.rows:
            row.heading.set_position((0, top + _GAP))
            top += _heading_height(row)
            step, first = row.above + height + row.below, top + row.above
            row.name.set_position((left - _GAP / 2, first + height / 2))
            if row.bar is not None:
                x = left + n_columns * pitch + _GAP / 2
                row.bar.set_points(np.array([[x, first + height], [x + _BAR, first]]))
            positions = self._positions(row, n_columns)
            for cell, (line, column) in zip(row.cells, positions, strict=True):
                x, y = left + (column + 0.5) * pitch, first + line * step
                title = (is_brief and cell.caption.brief) or cell.caption.title
                notes = (self.plain.cut(note, room) for note in cell.caption.notes if note)
                cell.title.set(position=(x, y - 0.1), text=self.plain.cut(title, room))
                cell.sign.set_position((x - pitch / 2, y + height / 2))
                below = height + 0.25 if cell.tile else height / 2
                cell.note.set(position=(x, y + below), text="\n".join(notes))
                if cell.tile:
                    image, frame = cell.tile
                    image.set_extent((x - tile / 2, x + tile / 2, y + height, y))
                    frame.set_bounds(x - tile / 2, y, tile, height)
            top += (positions[-1][0] + 1) * step


def _heading_height(row: _Row) -> float:
    return _GAP + LINE * n_lines(row.heading.get_text()) if row.heading_words else 0
