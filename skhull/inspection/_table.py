"""Laying texts out as a table on one pair of axes."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ._fonts import HEADING_LINES, LINE, Ruler, n_lines, shrinking
from ._page import Page

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

# Lengths are in ems: between columns, and the least and the most between entries.
_GAP, _LEAST_PADDING, _MOST_PADDING = 0.9, 0.3, 1.2
# Labels have a column only if that leaves the texts this much. Otherwise they go beneath.
_NARROWEST_BESIDE_LABELS = 22
_NARROWEST_TEXT, _WIDEST_LABEL = 12, 17
# To show more of each text, the font shrinks this far: to matplotlib's "small".
_SMALL = 0.83


class Entry(NamedTuple):
    """A line of a table. Without ``numbers`` it is a heading, across all columns."""

    numbers: tuple[str, str] | None
    text: str
    label: str = ""


class _Plan(NamedTuple):
    """The entries as they fit one width, and where their columns start."""

    entries: list[Entry]
    text_left: float
    label_left: float | None  # None puts each label beneath its text.

    @property
    def heights(self) -> list[float]:
        beneath = self.label_left is None
        return [
            LINE * (max(n_lines(each.text), 1) + (beneath and bool(each.label)))
            for each in self.entries
        ]


def table_size(n_entries: int) -> tuple[float, float]:
    """Give the ems of a figure for so many entries, under a title and the columns' names."""
    return 65, 2.5 * (n_entries + 1) + 3


class Table(Page):
    """Texts with two numbers and a label each, wrapped and cut to fit the axes.

    It shows the first of ``versions`` that fits. None may be longer than the one before.
    """

    def __init__(
        self, ax: "Axes", names: tuple[str, str], versions: Sequence[Sequence[Entry]]
    ) -> None:
        super().__init__(ax)
        self.plain, self.bold = Ruler.of(), Ruler.of(weight="bold")
        self.versions = [[Entry(names, "Text"), *entries] for entries in versions]
        self.cells = [
            [self._text(va="top") for _ in range(3)] + [self._text(va="top", alpha=0.7)]
            for _ in self.versions[0]
        ]
        self.label_name = self._text(va="top", fontweight="bold")
        self.texts = self._texts_of(self.versions[0])
        self.rules = ax.hlines([], 0, 0, "0.4", transform=self.transform)
        numbers = {each.numbers for entries in versions for each in entries if each.numbers}
        self.number_widths = [
            _GAP + max(self.bold.width(name), *map(self.plain.width, column))
            for name, *column in zip(names, *numbers, strict=True)
        ]

    def _texts_of(self, entries: list[Entry]) -> list["Text"]:
        return [self.cells[i][2] for i, each in enumerate(entries) if i and each.numbers]

    def _lay_out(self, width: float, height: float) -> float:
        for entries, em, most_lines in self._choices(height):
            plan = self._plan(entries, width / em, most_lines)
            padding = (height / em - sum(plan.heights) - 0.1) / len(entries)
            if padding >= _LEAST_PADDING and width / em - plan.text_left >= _NARROWEST_TEXT:
                break
        self._place(plan, width / em, float(np.clip(padding, 0, _MOST_PADDING)))
        return em

    def _choices(self, height: float) -> Iterator[tuple[list[Entry], float, int]]:
        """Give entries, a font size and the most lines for a text, from best to worst."""
        size, small = self.plain.size, _SMALL * self.plain.size
        versions = [each for each in self.versions if len(each) * LINE * small < height]
        for entries in versions:
            yield from [(entries, size, 3), (entries, small, 3), (entries, small, 2)]
        for entries in versions:
            yield entries, small, 1
        for em in shrinking(small):
            yield self.versions[-1], em, 1

    def _plan(self, entries: list[Entry], width: float, most_lines: int) -> _Plan:
        left, label_left = sum(self.number_widths), None
        labels = [self.plain.width(each.label) for each in entries if each.label]
        label_width = min(max([self.bold.width("Label"), *labels]), _WIDEST_LABEL)
        if len(labels) > 1 and width - left - label_width >= _NARROWEST_BESIDE_LABELS:
            left, label_left = left + label_width + _GAP, left
        else:
            label_width = width - left
        fitted = [
            Entry(
                numbers,
                self.plain.wrap(text, width - left, most_lines)
                if numbers
                else self.bold.wrap(text, width, HEADING_LINES),
                self.plain.cut(label, label_width),
            )
            for numbers, text, label in entries
        ]
        return _Plan(fitted, left, label_left)

    def _place(self, plan: _Plan, width: float, padding: float) -> None:
        bottoms = np.cumsum(np.add(plan.heights, padding))
        tops = bottoms - plan.heights - padding / 2 + (LINE - 1) / 2
        for cell in chain(*self.cells[len(tops) :]):
            cell.set_text("")
        for line, (numbers, text, label) in enumerate(plan.entries):
            top, weight = tops[line], "normal" if line and numbers else "bold"
            places = [
                (0, top),
                (self.number_widths[0], top),
                (plan.text_left if numbers else 0, top),
                (plan.text_left, top + LINE * max(n_lines(text), 1))
                if plan.label_left is None
                else (plan.label_left, top),
            ]
            words = *(numbers or ("", "")), text, label
            for cell, place, each in zip(self.cells[line], places, words, strict=True):
                cell.set(position=place, text=each, fontweight=weight)
        self.label_name.set(
            position=(plan.label_left or 0, tops[0]), text="Label" * bool(plan.label_left)
        )
        self.rules.set_segments([[(0, y), (width, y)] for y in bottoms])
        # A heavy rule lies under the names, over each heading, and at the foot.
        is_heavy = [True, *(each.numbers is None for each in plan.entries[2:]), True]
        self.rules.set_linewidth([0.8 if each else 0.3 for each in is_heavy])
        self.texts[:] = self._texts_of(plan.entries)  # A Display holds this very list.
