"""Tracing the score of each flagged row to its columns, and saying so in a sentence.

A cell that fails a check is blamed first, then the number that fits its row worst. A row with
neither is just far out, and the columns that make up most of its distance are named.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._engine import Groups, Resources, as_dense, blocks, solve
from ..._typing import Array
from ...hull._results import nearest_points
from .._score.checks import WHOLE_ROW, Check
from .._score.fitted import Fitted
from .._score.space import FEWEST_VECTOR_COLUMNS
from .._score.yardsticks import DISTANCE, FIRST_CHECK, MISFIT, Evidence
from .._table.schema import Batch
from .._table.values import spelling
from .similar import Similar, typical
from .wording import Wording, counted, number, quoted

_MOST_CLAUSES, _MOST_LEADING, _MOST_NEAREST = 3, 4, 3
_ISOLATION = FIRST_CHECK + len(Check)


class Fault(NamedTuple):
    column: int
    check: int
    strength: float
    low: float
    high: float


class Cause(NamedTuple):
    """A failed check, a value that does not fit its row, or the columns of a distance."""

    columns: tuple[int, ...]
    fault: Fault | None = None
    is_misfit: bool = False


class Blame:
    """What is wrong with the flagged ``rows`` of a batch. Its methods count those from 0.

    ``bar`` is the reading, on the common scale, that is enough to flag a row. With ``are_own``
    the batch is the training rows.
    """

    def __init__(
        self,
        fitted: Fitted,
        batch: Batch,
        evidence: Evidence,
        rows: Array,
        bar: float,
        resources: Resources,
        *,
        are_own: bool,
    ) -> None:
        self.fitted, self.rows, self.are_own, self.bar = fitted, rows, are_own, max(bar, 1)
        self.batch, self.gauged = batch[rows], evidence.gauged[rows]
        self.words = Wording(fitted.schema, self.batch)
        is_wide = len(fitted.schema.numbers) >= FEWEST_VECTOR_COLUMNS
        self.are_vectors = fitted.metric == "cosine" or (
            fitted.metric == "euclidean" and is_wide
        )

        self._faults: list[dict[int, Fault]] = [{} for _ in rows]
        faults = evidence.faults[np.isin(evidence.faults["row"], rows)]
        faults["row"] = np.searchsorted(rows, faults["row"])
        for row, *fields in np.sort(faults, order=["row", "column", "check"]).tolist():
            known = self._faults[row].get(fields[0])
            if known is None or known.strength <= self.bar:
                self._faults[row][fields[0]] = Fault(*fields)
        worst = evidence.worst_numbers[rows]
        suspects = np.where(worst >= 0, np.r_[fitted.schema.numbers, -1][worst], -1)
        if len(rows) and not self.are_vectors:
            rivalled = np.flatnonzero((worst[:, 1] >= 0) & (self.gauged[:, MISFIT] > self.bar))
            cells = as_dense(self.batch.cells[rivalled])
            suspects[rivalled] = self._similar.likeliest_first(cells, suspects[rivalled])
        self.causes = list(map(self._causes, range(len(rows)), suspects))
        self._nearest = np.zeros((len(rows), _MOST_NEAREST), np.intp)
        far = np.flatnonzero([self.are_vectors or not each for each in self.causes])
        for part in blocks(len(far), fitted.scorer.bytes_per_row(batch.cells)):
            self._trace_distances(far[part], resources)

    def columns(self, row: int) -> list[int]:
        return list(dict.fromkeys(j for cause in self.causes[row] for j in cause.columns))

    def similar_rows(self, rows: Array) -> Array:
        """Give for m rows the training rows (m, k) that are most like them in other columns."""
        if self.are_vectors or not len(rows):
            return self._nearest[rows]
        is_blamed = np.zeros((len(rows), self.batch.cells.shape[1]), bool)
        for marks, row in zip(is_blamed, rows.tolist(), strict=True):
            marks[self._replaced(row)] = True
        return self._similar.to(as_dense(self.batch.cells[rows]), is_blamed)

    def repairs(self, rows: Array) -> dict[int, dict[int, float]]:
        """Give for each column that some rows blame the cells that similar rows have there."""
        places, repairs, scorer = defaultdict(list), {}, self.fitted.scorer
        for k, row in enumerate(rows.tolist()):
            for column in self._replaced(row):
                places[column].append(k)
        all_similar = self.similar_rows(rows)
        for column, some in places.items():
            similar = all_similar[some]
            values = as_dense(scorer.cells[similar.ravel(), np.full(similar.size, column)])
            values = values.reshape(similar.shape).astype(np.float64)
            fitting = typical(values, are_levels=column in scorer.schema.levels)
            repairs[column] = dict(zip(some, fitting.tolist(), strict=True))
        return repairs

    def reason(self, row: int, labels: Any = None) -> str:
        """Write a sentence. Given the training rows' ``labels``, it may name some."""
        causes = self.causes[row]
        missing = [x for x in causes if x.fault and x.fault.check == Check.MISSING]
        if len(missing) > 1:
            commonest = max((x.fault for x in missing if x.fault), key=lambda fault: fault.low)
            joined = Cause(tuple(x.columns[0] for x in missing), commonest)
            causes = [
                joined,
                *(x for x in causes if not x.fault or x.fault.check != Check.MISSING),
            ]
        clauses = [self._clause(row, cause) for cause in causes[:_MOST_CLAUSES]]
        if n_more := sum(len(cause.columns) for cause in causes[_MOST_CLAUSES:]):
            clauses.append(
                f"{counted(n_more, 'more column')} {'are' if n_more > 1 else 'is'} unusual"
            )
        sentence = "; and ".join(clauses)
        if labels is not None and self.are_vectors and not causes[0].fault:
            names = ", ".join(
                str(labels[k]) for k in dict.fromkeys(self._nearest[row].tolist())
            )
            return f"{sentence}; the nearest training rows are {names}"
        return sentence

    @cached_property
    def _similar(self) -> Similar:
        return Similar(self.fitted)

    @cached_property
    def _fitting(self) -> dict[tuple[int, int], float]:
        """The repairs of the rows that have a misfit, by row and column."""
        rows = np.flatnonzero([any(x.is_misfit for x in each) for each in self.causes])
        repairs = self.repairs(rows).items()
        return {(rows[k], j): cell for j, cells in repairs for k, cell in cells.items()}

    def _replaced(self, row: int) -> list[int]:
        """Give the columns to repair. Of two that disagree, one is enough."""
        return [
            j for x in self.causes[row] for j in (x.columns[:1] if x.is_misfit else x.columns)
        ]

    def _causes(self, row: int, suspects: Array) -> list[Cause]:
        faults, misfit = self._faults[row], self.gauged[row, MISFIT]
        strong = sorted(
            (x for x in faults.values() if x.strength > self.bar), key=lambda x: -x.strength
        )
        causes = [Cause(() if x.column == WHOLE_ROW else (x.column,), x) for x in strong]
        if self._is_isolated(row) and all(x.check == Check.RANGE for x in strong):
            return []  # The range of the other rows includes those that are as far out.
        worst = tuple(suspects[suspects >= 0].tolist())
        # A column of a vector means little, unless its misfit stands out.
        least = (
            max(self.bar, 2 * self.gauged[row, DISTANCE], 2) if self.are_vectors else self.bar
        )
        if misfit <= least or (strong and (misfit <= strong[0].strength or self.are_vectors)):
            return causes
        if failing := [faults[j] for j in worst if j in faults]:
            # A value out of range explains its own misfit, and its partner's.
            return (
                causes
                if failing[0] in strong
                else [Cause((failing[0].column,), failing[0]), *causes]
            )
        return [Cause(worst[:2], is_misfit=True), *causes]

    def _trace_distances(self, rows: Array, resources: Resources) -> None:
        """Find the nearest training rows, and blame those rows that have no other cause."""
        scorer, groups = self.fitted.scorer, self.fitted.order.groups
        points = scorer.space.points(scorer.schema, self.batch.cells[rows])
        left_out = Groups(groups, groups[self.rows[rows]]) if self.are_own else None
        hull = scorer.hulls.whole
        solution = solve(hull, points, replace(scorer.problem, groups=left_out), resources)
        residuals = sparse.csr_array(points - nearest_points(solution, hull, points))
        sources, weights = scorer.space.sources(scorer.schema), solution.weights
        for k, row in enumerate(rows.tolist()):
            own = slice(*weights.indptr[k : k + 2])
            heaviest = weights.indices[own][np.argsort(-weights.data[own], kind="stable")]
            self._nearest[row] = np.resize(heaviest, _MOST_NEAREST)
            if self.causes[row]:
                continue
            own = slice(*residuals.indptr[k : k + 2])
            features, sizes = residuals.indices[own], residuals.data[own]
            if self._is_isolated(row) and not self.are_vectors:  # Its neighbours are as far.
                features, sizes = np.arange(len(sources)), self._similar.deviations(points[[k]])
            columns, places = np.unique(sources[features], return_inverse=True)
            self.causes[row] = [self._leading(row, columns, np.bincount(places, sizes**2))]

    def _leading(self, row: int, columns: Array, squares: Array) -> Cause:
        order = np.argsort(-squares.astype(np.float32), kind="stable")[:_MOST_LEADING]
        leading = tuple(columns[order[squares[order] > squares.max(initial=0) / 4]].tolist())
        if len(leading) != 1 or self.are_vectors:
            return Cause(leading)
        fault = self._faults[row].get(leading[0])
        return Cause(leading, fault, is_misfit=not (fault or self._is_isolated(row)))

    def _is_isolated(self, row: int) -> bool:
        return bool(self.gauged[row].argmax() == _ISOLATION)

    def _clause(self, row: int, cause: Cause) -> str:
        if cause.fault:
            return self._of_fault(row, cause.fault, cause.columns)
        if cause.is_misfit:
            return self._of_misfit(row, *cause.columns)
        clause = (
            f"the row is far from {'most' if self._is_isolated(row) else 'all'} training rows"
        )
        if self.are_vectors or not cause.columns:
            return clause
        return f"{clause}, above all in {self.words.names(cause.columns)}"

    def _of_fault(self, row: int, fault: Fault, columns: tuple[int, ...]) -> str:
        words, column, how_often = self.words, fault.column, "rarely" if fault.low else "never"
        if fault.check == Check.EMPTY:
            return f"every number is 0, which training {how_often} had"
        if fault.check == Check.LENGTH:
            length, usual = number(fault.high, 3), number(fault.low, 3)
            return f"the row's length is {length}, where {usual} is usual"
        if fault.check == Check.MISSING:
            are, they, were = ("are", "they", "were") if columns[1:] else ("is", "it", "was")
            names = words.names(columns)
            return f"{names} {are} missing, which {they} {how_often} {were} in training"
        name, schema, cell = words.name(column), words.schema, self.batch.cells[row, column]
        if np.isnan(cell):
            value = quoted(self.batch.unreadable[column][row])
            checks = self.fitted.norms.checks
            if checks and checks.census.low[column] > checks.census.high[column]:
                return f"{name} is {value}; in training it was always missing"
            return f"{name} is {value}, which is not a {schema.form(column)}"
        if column not in schema.levels:
            return words.beyond(column, cell, fault.low, fault.high)
        level = schema.level(self.batch, column, cell)
        start = f"{name} is {words.value(column, cell)}"
        if twins := [x for x in schema.spellings[column].get(spelling(level), ()) if x != cell]:
            twin = words.value(column, twins[0])
            return f"{start}, which differs from {twin} only in case or spaces"
        return (
            f"{start}, which {'hardly any other row' if self.are_own else 'training never'} had"
        )

    def _of_misfit(self, row: int, column: int, partner: int | None = None) -> str:
        words, cells = self.words, as_dense(self.batch.cells[[row]])[0]
        cell, fitting = float(cells[column]), self._fitting[row, column]
        name, value, schema = words.name(column), words.value(column, cell), words.schema
        if not self.are_vectors:
            partner = self._similar.partner(column, partner)
        context = "the rest of the row" if len(schema.scored) > 1 else "the training rows"
        if partner is not None and not np.isnan(cells[partner]):
            link = " " if partner in schema.levels else " of "
            context = f"{words.name(partner)}{link}{words.value(partner, cells[partner])}"
        if cell == fitting or self.are_vectors:
            return f"{name} of {value} is unusual for {context}"
        spreads = self.fitted.scorer.space.spreads
        has_spread = len(spreads) and column not in schema.levels
        spread = (
            spreads[np.searchsorted(schema.numbers, column)] if has_spread else abs(fitting)
        )
        similar = f"similar rows have {words.about(column, fitting, spread)}"
        if (
            column in schema.levels
            or schema.form(column) == "boolean"
            or np.isnan(cell - fitting)
        ):
            return f"{name} is {value}, which is unusual for {context}; {similar}"
        side = "high" if cell > fitting else "low"
        return f"{name} of {value} is {side} for {context}; {similar}"
