"""Where queries lie against the hull of all training rows, and the report's table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._engine import (
    Groups,
    Hull,
    Matrix,
    Problem,
    Resources,
    blocks,
    chunks,
    is_out_of_range,
    separate,
    solve,
    table_of,
)
from ..._typing import Array
from .._results import heaviest_first
from .blame import Blame
from .cells import cellwise, widened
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
    out_of_range: Matrix  # (m, d)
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
        self.plain = self.scaled = Hull(table_of(cells if is_plain else self._points(cells)))
        if not scorer.vectors:
            self.units = np.where(scorer.ranges.spreads > 0, scorer.ranges.spreads, 1)
            self.scaled = Hull(table_of(self._points(cells, self.units)))

    def locate(self, batch: Batch, groups: Array | None, resources: Resources) -> Position:
        """Locate queries or, with their ``groups``, training rows against the others."""
        scorer = self.scorer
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
            resources.progress(len(batch))
            inside, converged = nearest.distances == 0, nearest.converged
            beyond = scorer.ranges.excess(batch, groups) > 0
        out_of_range = widened(beyond, self.measures, batch.cells.shape[1])
        distances = np.where(inside, 0.0, nearest.distances)
        if scorer.checks is not None:
            # What training never had has no indicator, but would add 1 to the square.
            n_new = scorer.checks.novelties(batch, groups).sum(axis=1)
            inside, distances = inside & (n_new == 0), np.hypot(distances, np.sqrt(n_new))
        weights = nearest.weights
        if not scorer.tally.are_draws:  # Draws may have thousands of equals.
            weights = self.scaled.shared(weights, left_out)
        return Position(distances, inside, out_of_range, weights, converged)

    def _points(self, cells: Matrix, units: Array | None = None) -> Matrix:
        if self.scorer.checks is None:
            return cells.astype(np.float64)
        medians, spreads, _ = self.scales

        def place(numbers: Array, _: Array, k: Array) -> Array:
            numbers = np.where(np.isnan(numbers), medians[k], numbers)
            far = medians[k] + np.sign(numbers) * _INFINITY * (spreads[k] + (spreads[k] == 0))
            numbers = np.where(np.abs(numbers) < INFINITE, numbers, far)
            return numbers if units is None else numbers / units[k]

        if sparse.issparse(cells):  # They have no indicators.
            return cellwise(place, cells)
        points = np.empty((len(cells), len(self.measures) + len(self.indicators.sources)))
        for part in chunks(*points.shape):
            numbers = cellwise(place, cells[part, self.measures])
            points[part] = np.hstack([numbers, self.indicators(cells[part])])
        return points


def _within_reach(hull: Hull, points: Matrix) -> Matrix:
    """Draw in gross values, since the engine refuses a distance that could overflow."""
    low, high = hull.table.box
    reach = _FARTHEST * np.where(high > low, high - low, hull.unit)
    return cellwise(lambda x, _, k: np.clip(x, (low - reach)[k], (high + reach)[k], x), points)


@dataclass(frozen=True)
class Assessment:
    """All that the detector finds out about a batch. ``trace`` blames some flagged rows."""

    batch: Batch
    scores: Array
    p_values: Array
    flagged: Array
    position: Position
    trace: Callable[[Array], Blame]
    wording: Wording
    index: Any
    row_labels: Array

    @cached_property
    def blame(self) -> Blame:
        """That of all flagged rows."""
        return self.trace(np.flatnonzero(self.flagged))

    def _blames(self) -> Iterator[tuple[Array, Blame]]:
        """Go through the flagged rows. Blame makes them dense, so sparse ones take turns."""
        rows, cells = np.flatnonzero(self.flagged), self.batch.cells
        if sparse.issparse(cells):
            parts = blocks(len(rows), 128 * cells.shape[1])
            return ((rows[part], self.trace(rows[part])) for part in parts)
        return iter([(rows, self.blame)])

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        position = self.position
        blamed, reasons = [np.empty(0, np.intp)] * len(self.batch), [""] * len(self.batch)
        for rows, blame in self._blames():
            sentences = Reasons(blame, self.wording)
            for number, row in enumerate(rows):
                blamed[row] = np.array(blame.columns(number), np.intp)
                reasons[row] = sentences.of(number)
        beyond = sparse.csr_array(position.out_of_range)
        names = pd.Index(self.wording.names, tupleize_cols=False)
        weights = position.weights
        supports = np.split(heaviest_first(weights), weights.indptr[1:-1])
        columns = {
            "flagged": self.flagged,
            "reason": reasons,
            "distance": position.distances,
            "p_value": self.p_values,
            "inside": position.inside,
            "out_of_range": labelled(np.split(beyond.indices, beyond.indptr[1:-1]), names),
            "blame": labelled(blamed, names),
            "support": labelled([weights.indices[each] for each in supports], self.row_labels),
            "weights": [weights.data[each].tolist() for each in supports],
        }
        return pd.DataFrame(columns, index=self.index)


def labelled(positions: Sequence[Array], labels: Any) -> list[list[Any]]:
    """Replace positions by labels, of the types that a pandas index would give."""
    import pandas as pd

    flat = iter(pd.Index(labels[np.concatenate(positions)], tupleize_cols=False))
    return [[next(flat) for _ in some] for some in positions]
