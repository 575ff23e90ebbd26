"""What `fit` learnt about the columns, and converting columns by it.

Converting is lenient: a value that does not fit its column becomes a missing cell, and is kept
aside to be quoted.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._containers import Precision
from ..._engine import Matrix, precision
from ..._typing import Array
from .columns import Column
from .values import Form, are_alike, level_key, measured, measured_array, spelling

# Programs write these for a missing value, and some readers leave them as text.
_MISSING_MARKS = ("NA", "<NA>", "NaN", "nan", "NaT", "null", "NULL")


@dataclass(frozen=True)
class Batch:
    """Rows as cells (m, d). A level's cell is its position; ``unseen`` levels follow the known.

    For each column that has any, ``unreadable`` (m,) holds such values, and None elsewhere.
    """

    cells: Matrix
    precision: Precision
    unseen: dict[int, list[Any]] = field(default_factory=dict)
    unreadable: dict[int, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.cells.shape[0]

    def __getitem__(self, rows: Array | slice) -> Self:
        unreadable = {j: values[rows] for j, values in self.unreadable.items()}
        return replace(self, cells=self.cells[rows], unreadable=unreadable)

    def is_unreadable(self, column: int) -> Array:
        values = self.unreadable.get(column)
        return np.zeros(len(self), bool) if values is None else np.not_equal(values, None)  # type: ignore[call-overload]


@dataclass
class Schema:
    """The kind of each column and, by position, what else is known of some."""

    kinds: Array
    names: list[Any] | None = None
    forms: dict[int, Form] = field(default_factory=dict)  # "number" unless listed.
    levels: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    null_words: dict[int, tuple[str, ...]] = field(default_factory=dict)
    zones: dict[int, str] = field(default_factory=dict)
    limits: dict[int, tuple[float, float]] = field(default_factory=dict)  # Of time columns.
    seconds: dict[int, float] = field(default_factory=dict)  # In a date's or an epoch's unit.
    clock: int | None = None  # The time column that orders the rows.

    @classmethod
    def of_numbers(cls, n_columns: int, names: list[Any] | None = None) -> Self:
        return cls(np.array(["number"], object).repeat(n_columns), names)

    @cached_property
    def numbers(self) -> Array:
        return np.flatnonzero(self.kinds == "number")

    @cached_property
    def scored(self) -> Array:
        return np.union1d(self.numbers, np.array(list(self.levels), np.intp))

    @cached_property
    def spellings(self) -> dict[int, dict[Any, list[int]]]:
        """For each category, its codes by what stays of a level without case and spaces."""
        spellings: dict[int, dict[Any, list[int]]] = {j: {} for j in self.levels}
        for column, levels in self.levels.items():
            for code, level in enumerate(levels):
                spellings[column].setdefault(spelling(level), []).append(code)
        return spellings

    @property
    def labels(self) -> Any:
        """The user's names for the columns, or else their positions."""
        return self.names or range(len(self.kinds))

    def form(self, column: int) -> Form:
        return self.forms.get(column, "number")

    def level(self, batch: Batch, column: int, cell: float) -> Any:
        known, code = self.levels[column], int(cell)
        return known[code] if code < len(known) else batch.unseen[column][code - len(known)]

    def convert(self, columns: list[Column]) -> Batch:
        precisions = np.array([precision(column.values.dtype) for column in columns])
        batch = Batch(np.empty((len(columns[0].values), len(columns))), precisions)
        for j, column in enumerate(columns):
            if j in self.levels:
                batch.cells[:, j] = self._codes(j, column, batch)
            elif self.kinds[j] != "ignore":
                batch.cells[:, j] = self._measures(j, column, batch)
            elif self.form(j) == "identifier":
                values, codes = column.factorised()
                batch.cells[:, j] = np.array([np.nan if x is None else 0 for x in values])[
                    codes
                ]
            else:
                batch.cells[:, j] = 0
        return batch

    @cached_property
    def is_plain(self) -> bool:
        """Whether floats are their own cells."""
        is_float = set(self.forms.values()) <= {"boolean"}
        return is_float and len(self.numbers) + len(self.limits) == len(self.kinds)

    @cached_property
    def _lookups(self) -> dict[int, tuple[dict[Any, int], dict[Any, int]]]:
        """For each category, its codes by level, and by what a level is in other types."""
        lookups = {}
        for column, levels in self.levels.items():
            keys = {level_key(level): code for code, level in enumerate(levels)}
            # Beside a missing value, pandas rounds a long integer to a float.
            rounded = {float(key): code for key, code in keys.items() if isinstance(key, int)}
            lookups[column] = {x: code for code, x in enumerate(levels)}, rounded | keys
        return lookups

    def _codes(self, j: int, column: Column, batch: Batch) -> Array:
        (values, codes), (exact, by_key) = column.factorised(), self._lookups[j]
        cells = np.full(len(values), np.nan)
        for k, value in enumerate(values):
            if value is None or (value in _MISSING_MARKS and value not in exact):
                continue
            code = exact[value] if value in exact else by_key.get(level_key(value))
            if code is None:
                code = len(exact) + len(batch.unseen.setdefault(j, []))
                batch.unseen[j].append(value)
            cells[k] = code
        return cells[codes]

    def _measures(self, j: int, column: Column, batch: Batch) -> Array:
        form, typed = self.form(j), measured_array(column.values)
        if typed and are_alike(typed[0], form):
            return typed[1]
        values, codes = column.factorised()
        cells, unreadable = np.full(len(values), np.nan), np.full(len(values), None)
        for k, value in enumerate(values):
            if value is None or value in (*_MISSING_MARKS, *self.null_words.get(j, ())):
                continue
            if (found := measured(value)) and are_alike(found[0], form):
                cells[k] = found[1]
            else:
                unreadable[k] = value
        if any(value is not None for value in unreadable):
            batch.unreadable[j] = unreadable[codes]
        return cells[codes]
