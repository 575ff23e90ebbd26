"""Laying texts out as a table on one pair of axes."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

# Widths are in characters, of which the default figure has about this many.
_WIDTH, _GAP, _WIDEST_CELL = 112, 3, 24


def table_size(n_lines: int) -> tuple[float, float]:
    """Give the inches of a figure for so many entries, under a title and a heading."""
    return 9, 0.38 * (n_lines + 1) + 0.45


def draw_table(ax: "Axes", columns: Mapping[str, Sequence[str]]) -> list["Text"]:
    """Draw the columns that are not blank. The last has two lines a cell; give its texts."""
    *names, last = (name for name, cells in columns.items() if any(cells) or name == "Text")
    n_lines, left = len(columns[last]), 0.0
    # User's text is not TeX, whatever dollar signs it has.
    style: dict[str, Any] = {
        "va": "center",
        "fontsize": 9,
        "parse_math": False,
        "clip_on": True,
    }
    for name in names:
        cells = [shortened(cell, _WIDEST_CELL) for cell in columns[name]]
        ax.text(left, 0, name, fontweight="bold", **style)
        for line, cell in enumerate(cells, 1):
            ax.text(left, line, cell, **style)
        left += 1.2 * max(map(len, [name, *cells])) + _GAP
    ax.text(left, 0, last, fontweight="bold", **style)
    texts = [
        ax.text(left, line, _two_lines(text, int(_WIDTH - left)), **style)
        for line, text in enumerate(columns[last], 1)
    ]
    widths = [0.9, *[0.3] * (n_lines - 1), 0.9]
    ax.hlines(np.arange(n_lines + 1) + 0.5, -1, _WIDTH, colors="0.4", linewidths=widths)
    ax.set(xlim=(-1, _WIDTH), ylim=(n_lines + 0.6, -0.5))
    ax.set_axis_off()
    return texts


def shortened(text: str, width: int) -> str:
    """Put a text on one line, cut to ``width``."""
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 1].rstrip()}…"


def _two_lines(text: str, width: int) -> str:
    lines = textwrap.wrap(shortened(text, 3 * width), width)
    return "\n".join([*lines[:1], shortened(" ".join(lines[1:]), width)]).rstrip()
