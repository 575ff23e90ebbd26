"""Where queries lie against the hull of all training rows, and the report's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._engine import (
    Groups,
    Hull,
    Problem,
    Resources,
    Table,
    chunks,
    is_out_of_range,
    separate,
    solve,
)
from ..._typing import Array
from .blame import Blame
from .checks import Check
from .schema import INFINITE, Batch
from .score import Scorer
from .views import Indicators, Scales
from .wording import Reasons, Wording

if TYPE_CHECKING:
    import pandas as pd

_INFINITY = 1e9  # In spreads of a column: where an infinite value is put.
_FARTHEST = 1e50  # In ranges of a column.


class Position(NamedTuple):
    distances: Array
    inside: Array
    out_of_range: Array  # (m, d)
    weights: sparse.csr_array
    converged: Array


class WholeHull:
    """The hull of all training rows, with indicators for a table's levels and gaps.

    Membership needs no scaling. For distances, the numbers of a table are divided by their
    spreads, and vectors keep their units.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.measures, cells = scorer, scorer.schema.measures, scorer.cells
        self.scales = Scales.of(scorer.sample()[:, self.measures])
        self.units = np.ones(len(self.measures))
        has_gaps = scorer.checks is not None and scorer.checks.counts[Check.MISSING].any()
        is_finite = np.abs([scorer.ranges.low, scorer.ranges.high]).max(initial=0) < INFINITE
        is_plain = scorer.checks is None or (
            len(self.measures) == cells.shape[1] and is_finite and not has_gaps
        )
        self.indicators = Indicators(scorer.schema, cells[:0] if is_plain else cells)
        self.plain = self.scaled = Hull(Table(cells if is_plain else self._points(cells)))
        if not scorer.vectors:
            self.units = np.where(scorer.ranges.spreads > 0, scorer.ranges.spreads, 1)
            self.scaled = Hull(Table(self._points(cells, self.units)))

    def locate(self, batch: Batch, groups: Array | None, resources: Resources) -> Position:
        """Locate queries or, with their ``groups``, training rows against the others."""
        scorer, out_of_range = self.scorer, np.zeros(batch.cells.shape, bool)
        left_out = None if groups is None else Groups(scorer.tally.groups, groups)
        points = _within_reach(self.scaled, self._points(batch.cells, self.units))
        nearest = solve(
            self.scaled, points, Problem(most_local=True, groups=left_out), resources
        )
        if groups is None:
            points = _within_reach(self.plain, self._points(batch.cells))
            precision = np.full(points.shape[1], np.finfo(float).eps)
            precision[: len(self.measures)] = batch.precision_of(self.measures)
            verdict = separate(self.plain, points, resources, precision=precision)
            inside, converged = verdict.inside, verdict.converged & nearest.converged
            beyond = is_out_of_range(self.plain, points, precision)[:, : len(self.measures)]
        else:
            resources.progress(len(points))
            inside, converged = nearest.distances == 0, nearest.converged
            beyond = scorer.ranges.excess(batch, groups) > 0
        out_of_range[:, self.measures] = beyond
        distances = np.where(inside, 0.0, nearest.distances)
        if scorer.checks is not None:
            # What training never had has no indicator, but would add 1 to the square.
            n_new = scorer.checks.novelties(batch, groups).sum(axis=1)
            inside, distances = inside & (n_new == 0), np.hypot(distances, np.sqrt(n_new))
        weights = nearest.weights
        if not scorer.tally.are_draws:  # Draws may have thousands of equals.
            weights = self.scaled.shared(weights, left_out)
        return Position(distances, inside, out_of_range, weights, converged)

    def _points(self, cells: Array, units: Array | float = 1.0) -> Array:
        if self.scorer.checks is None:
            return cells.astype(np.float64)
        points = np.empty((len(cells), len(self.measures) + len(self.indicators.sources)))
        for part in chunks(*points.shape):
            numbers = cells[part, self.measures]
            medians, spreads, _ = self.scales
            numbers = np.where(np.isnan(numbers), medians, numbers)
            far = medians + np.sign(numbers) * _INFINITY * (spreads + (spreads == 0))
            numbers = np.where(np.abs(numbers) < INFINITE, numbers, far) / units
            points[part] = np.hstack([numbers, self.indicators(cells[part])])
        return points


def _within_reach(hull: Hull, points: Array) -> Array:
    """Draw in gross values, since the engine refuses a distance that could overflow."""
    low, high = hull.table.box
    reach = _FARTHEST * np.where(high > low, high - low, hull.unit)
    return np.clip(points, low - reach, high + reach, out=points)


@dataclass(frozen=True)
class Assessment:
    """All that the detector finds out about a batch. ``blame`` is of the flagged rows."""

    batch: Batch
    scores: Array
    p_values: Array
    flagged: Array
    position: Position
    blame: Blame
    wording: Wording
    index: Any
    row_labels: Array

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        position, sentences = self.position, Reasons(self.blame, self.wording)
        blamed, reasons = [np.empty(0, np.intp)] * len(self.batch), [""] * len(self.batch)
        for number, row in enumerate(np.flatnonzero(self.flagged)):
            blamed[row] = np.array(self.blame.columns(number), np.intp)
            reasons[row] = sentences.of(number)
        names = pd.Index(self.wording.names, tupleize_cols=False)
        support, weights = _supports(position.weights)
        columns = {
            "flagged": self.flagged,
            "reason": reasons,
            "distance": position.distances,
            "p_value": self.p_values,
            "inside": position.inside,
            "out_of_range": labelled(list(map(np.flatnonzero, position.out_of_range)), names),
            "blame": labelled(blamed, names),
            "support": labelled(support, self.row_labels),
            "weights": [each.tolist() for each in weights],
        }
        return pd.DataFrame(columns, index=self.index)


def _supports(weights: sparse.csr_array) -> tuple[list[Array], list[Array]]:
    """Give the rows that have weight, heaviest first, and their weights."""
    order = np.lexsort((-weights.data, weights.tocoo().row))
    cuts = weights.indptr[1:-1]
    return np.split(weights.indices[order], cuts), np.split(weights.data[order], cuts)


def labelled(positions: Sequence[Array], labels: Any) -> list[list[Any]]:
    """Replace positions by labels, of the types that a pandas index would give."""
    import pandas as pd

    flat = iter(pd.Index(labels[np.concatenate(positions)], tupleize_cols=False))
    return [[next(flat) for _ in some] for some in positions]
