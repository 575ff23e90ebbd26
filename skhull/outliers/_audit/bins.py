"""Cutting a column into bins. Its events are sets of bins, and its chart shows them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._typing import Array
from .._score.space import ROUNDING
from .._table.schema import Schema
from .wording import Wording

# The first bins of every column. Those of its values follow.
EMPTY, MISSING, UNREADABLE, NEW, FIRST = range(5)
_DECILES = np.arange(1, 10) / 10
_MOST_LEVELS, FEWEST_OF_A_LEVEL = 32, 10


class Event(NamedTuple):
    """Something that a row may show: as a whole, or in a column, by being in some ``bins``."""

    kind: str
    column: int | None = None
    bins: tuple[int, ...] = ()

    @property
    def first_applicable(self) -> int:
        """The first of the bins in which it could have happened."""
        return NEW if self.kind in ("shift", "far", "unseen", "stuck") else MISSING


class NumberBins:
    """Cuts at training's deciles. A value is NEW if it is far beyond nearly all training."""

    def __init__(self, schema: Schema, column: int, values: Array) -> None:
        self.column, self.is_scored = column, schema.kinds[column] == "number"
        self.limits = schema.limits.get(column, (-np.inf, np.inf))
        self.tops = self.cuts = np.empty(0)
        known = np.sort(values[np.isfinite(values)].astype(np.float64))
        if not self.is_scored:
            return
        if not len(known):
            self.limits = np.inf, -np.inf
            return
        low, high = np.quantile(known, [0.01, 0.99], method="nearest")
        low, high = (low, high) if low < high else known[[0, -1]]
        reach = high - low + 2 * ROUNDING * max(abs(low), abs(high))
        self.limits = low - reach, high + reach
        # Cut halfway between two values, so that no rounding moves a row across.
        steps = np.flatnonzero(np.diff(known) > 2 * ROUNDING * np.abs(known[1:]))
        if len(steps):
            steps = np.unique(
                steps[np.abs(steps[:, None] - _DECILES * len(known)).argmin(axis=0)]
            )
            self.tops, self.cuts = known[steps], (known[steps] + known[steps + 1]) / 2

    def __len__(self) -> int:
        return FIRST + len(self.cuts) + 1

    def of(self, values: Array) -> Array:
        values = values.astype(np.float64)
        is_far = (values < self.limits[0]) | (values > self.limits[1])
        bins = np.where(is_far, NEW, FIRST + np.searchsorted(self.cuts, values))
        return np.where(np.isnan(values), MISSING, bins)

    def events(self) -> Iterator[Event]:
        yield Event("far", self.column, (NEW,))
        for k in range(len(self.cuts)):
            yield Event("shift", self.column, tuple(range(FIRST + k + 1, len(self))))

    def predicate(self, event: Event, words: Wording) -> str:
        top = self.tops[event.bins[0] - FIRST - 1]
        is_flag = words.schema.form(self.column) == "boolean"
        return "is True" if is_flag else f"is above {words.value(self.column, top)}"

    def labels(self, words: Wording) -> list[str]:
        tops = [words.value(self.column, top) for top in self.tops]
        if not tops:
            return ["far out", "as in training"]
        return ["far out", *(f"up to {top}" for top in tops), f"above {tops[-1]}"]


class LevelBins:
    """A bin for each common level, and one for the others. A level is NEW if it is unseen."""

    def __init__(self, schema: Schema, column: int, values: Array) -> None:
        self.column, n_levels = column, len(schema.levels[column])
        counts = np.bincount(values[values < n_levels].astype(np.intp), minlength=n_levels)
        common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        self.common = common[counts[common] >= FEWEST_OF_A_LEVEL]
        self._bins = np.r_[np.full(n_levels, len(self) - 1), NEW]
        self._bins[self.common] = FIRST + np.arange(len(self.common))

    def __len__(self) -> int:
        return FIRST + len(self.common) + 1

    def of(self, values: Array) -> Array:
        bins = self._bins[np.fmin(values, len(self._bins) - 1).astype(np.intp)]
        return np.where(np.isnan(values), MISSING, bins)

    def events(self) -> Iterator[Event]:
        """The others have none: their share is too low, by the way that they were chosen."""
        yield Event("unseen", self.column, (NEW,))
        yield from (Event("shift", self.column, (k,)) for k in range(FIRST, len(self) - 1))

    def predicate(self, event: Event, words: Wording) -> str:
        return f"is {words.value(self.column, self.common[event.bins[0] - FIRST])}"

    def labels(self, words: Wording) -> list[str]:
        return [
            "unseen",
            *(words.value(self.column, code) for code in self.common),
            "all others",
        ]


Bins = NumberBins | LevelBins
