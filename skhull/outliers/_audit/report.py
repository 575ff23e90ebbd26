"""Where rows lie against the hull of all training rows, and the report's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._engine import (
    Groups,
    Hull,
    Matrix,
    Problem,
    Resources,
    as_dense,
    chunks,
    is_out_of_range,
    separate,
    solve,
    table_of,
)
from ..._typing import Array
from ...hull._results import heaviest_first
from .._score.calibration import N_FOLDS, by_fold
from .._score.checks import novelties
from .._score.fitted import Fitted
from .._score.space import medians_and_spreads, numbers_of
from .._score.yardsticks import Evidence
from .._table.schema import Batch
from .reasons import Blame

if TYPE_CHECKING:
    import pandas as pd

# In spreads of a column: where an infinite value is put, and the farthest that a finite one is.
_INFINITY, _FARTHEST = 1e9, 1e50


@dataclass(frozen=True)
class Assessment:
    """A batch with its scores, and the blame of its flagged rows."""

    fitted: Fitted
    batch: Batch
    evidence: Evidence
    p_values: Array
    blame: Blame
    index: Any
    row_labels: Array

    @property
    def flagged(self) -> Array:
        return np.isin(np.arange(len(self.batch)), self.blame.rows)

    def table(self) -> "pd.DataFrame":
        """Tabulate what the score tells of each row."""
        import pandas as pd

        blamed, reasons = [list[Any]() for _ in self.p_values], [""] * len(self.batch)
        names = self.fitted.schema.labels
        for k, row in enumerate(self.blame.rows.tolist()):
            blamed[row] = [names[column] for column in self.blame.columns(k)]
            reasons[row] = self.blame.reason(k, self.row_labels)
        columns = {"flagged": self.flagged, "reason": reasons, "p_value": self.p_values}
        return pd.DataFrame(columns | {"blame": blamed}, index=self.index)


class Position(NamedTuple):
    distances: Array
    inside: Array
    out_of_range: sparse.csr_array  # (m, n_numbers)
    weights: sparse.csr_array
    converged: Array


class WholeHull:
    """The hull of all training rows, with indicators for a table's levels and missing values.

    Membership needs no scaling. For distances, the numbers of a table are divided by their
    spreads, and vectors keep their units.
    """

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, scorer, checks = fitted, fitted.scorer, fitted.norms.checks
        self.schema, self.space, cells = scorer.schema, scorer.space, scorer.cells
        self._fills: tuple[Array, Array] | None = None
        if checks is None:
            self.plain = self.scaled = scorer.hulls.whole
            return
        if not sparse.issparse(cells):
            medians, spreads = medians_and_spreads(
                numbers_of(self.schema, cells[fitted.sample])
            )
            self._fills = medians, np.where(spreads > 0, spreads, 1)
        census, n_numbers = checks.census, len(self.schema.numbers)
        is_plain = n_numbers == cells.shape[1] and not census.n_missing.any()
        is_plain &= np.abs([census.low, census.high]).max(initial=0) < _FARTHEST
        self.plain = self.scaled = Hull(table_of(cells if is_plain else self._points(cells)))
        if fitted.metric == "table":
            self.scaled = Hull(table_of(self._points(cells, scaled=True)))

    def locate(self, found: Assessment, resources: Resources) -> Position:
        batch = found.batch
        groups = self.fitted.order.groups
        n_numbers = len(self.schema.numbers)
        left_out = Groups(groups, groups) if found.blame.are_own else None
        points = self._points(batch.cells, scaled=self.scaled is not self.plain)
        nearest = solve(
            self.scaled, points, Problem(most_local=True, groups=left_out), resources
        )
        points = self._points(batch.cells)
        precision = np.full(points.shape[1], np.finfo(float).eps)
        precision[:n_numbers] = np.broadcast_to(batch.precision, len(self.schema.kinds))[
            self.schema.numbers
        ]
        if left_out:
            resources.progress(len(batch))
            inside, converged = nearest.distances == 0, nearest.converged
            beyond = _beyond_other_folds(points, groups % N_FOLDS, precision)
        else:
            verdict = separate(self.plain, points, resources, precision=precision)
            inside, converged = verdict.inside, verdict.converged & nearest.converged
            beyond = sparse.csr_array(is_out_of_range(self.plain, points, precision))
        # What training never had has no indicator, but would add 1 to the square.
        new = novelties(found.evidence.faults)
        n_new = np.bincount(
            new["row"][np.isin(new["column"], self.schema.scored)], minlength=len(batch)
        )
        distances = np.hypot(np.where(inside, 0.0, nearest.distances), np.sqrt(n_new))
        weights = nearest.weights
        if not self.fitted.has_draws:  # Draws may have thousands of equals.
            weights = self.scaled.shared(weights, left_out)
        return Position(
            distances, inside & (n_new == 0), beyond[:, :n_numbers], weights, converged
        )

    def _points(self, cells: Matrix, *, scaled: bool = False) -> Matrix:
        if self._fills is None:
            if self.fitted.norms.checks is None:
                return cells
            points = sparse.csr_array(cells, dtype=np.float64, copy=True)
            points.data = np.nan_to_num(np.clip(points.data, -_FARTHEST, _FARTHEST))
            points.eliminate_zeros()
            return points
        (medians, spreads), p = self._fills, len(self.schema.numbers)
        points = np.empty((cells.shape[0], len(self.space.sources(self.schema))))
        for part in chunks(*points.shape):
            some = as_dense(cells[part])
            numbers = numbers_of(self.schema, some).astype(np.float64)
            numbers = np.where(np.isnan(numbers), medians, numbers)
            reach = np.where(np.isinf(numbers), _INFINITY, _FARTHEST) * spreads
            numbers = np.clip(numbers, medians - reach, medians + reach)
            points[part, :p] = numbers / spreads if scaled else numbers
            points[part, p:] = self.space.indicators(some)
        return points


def with_position(
    table: "pd.DataFrame", found: Assessment, position: Position
) -> "pd.DataFrame":
    """Add to the table of an assessment where each row lies against the whole hull."""
    import pandas as pd

    schema, weights, beyond = found.fitted.schema, position.weights, position.out_of_range
    supports = np.split(heaviest_first(weights), weights.indptr[1:-1])
    names = pd.Index(schema.labels, tupleize_cols=False)
    table = table.assign(
        distance=position.distances,
        inside=position.inside,
        out_of_range=_labelled(
            np.split(schema.numbers[beyond.indices], beyond.indptr[1:-1]), names
        ),
        support=_labelled([weights.indices[each] for each in supports], found.row_labels),
        weights=[weights.data[each].tolist() for each in supports],
    )
    first = ["flagged", "reason", "distance", "p_value", "inside", "out_of_range", "blame"]
    first += ["support", "weights"]
    return table[first + [name for name in table if name not in first]]


def _beyond_other_folds(points: Matrix, folds: Array, precision: Array) -> sparse.csr_array:
    rows, parts = [], []
    for fold, own in by_fold(folds):
        others = Hull(table_of(points[folds != fold] if len(own) < len(folds) else points))
        rows.append(own)
        parts.append(sparse.csr_array(is_out_of_range(others, points[own], precision)))
    return sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(rows))]


def _labelled(positions: Sequence[Array], labels: Any) -> list[list[Any]]:
    """Replace positions by labels, of the types that a pandas index would give."""
    import pandas as pd

    flat = iter(pd.Index(labels[np.concatenate(positions)], tupleize_cols=False))
    return [[next(flat) for _ in some] for some in positions]
