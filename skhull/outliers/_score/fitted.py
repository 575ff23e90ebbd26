"""All that `fit` learns, as plain values for a pickle, and the scoring that uses it."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ..._engine import Matrix, Problem, Resources, blocks
from ..._typing import Array
from .._table.order import Order, find_order, thinned
from .._table.repeats import are_draws
from .._table.schema import Batch, Schema
from . import calibration
from .calibration import Folds
from .checks import MARGINS, Census, Checks
from .scorer import Norms, Readings, Scorer
from .space import FEWEST_VECTOR_COLUMNS, Space, choose_metric, learning_size
from .within import with_isolation
from .yardsticks import Evidence, Yardsticks


@dataclass
class Fitted:
    """A scorer with its norms and yardsticks, and the order and groups of its rows.

    Copies share a group. Each independent row is stored ``redundancy`` times, on average.
    """

    scorer: Scorer
    norms: Norms
    yardsticks: Yardsticks
    order: Order
    has_draws: bool
    redundancy: float

    @property
    def schema(self) -> Schema:
        return self.scorer.schema

    @property
    def metric(self) -> str:
        return self.scorer.space.metric

    @property
    def sample(self) -> Array:
        """The rows from which the space and the relations were learnt."""
        return _sample(self.order, self.scorer.cells)

    @property
    def counted(self) -> Array:
        """The rows that count in a calibration, in order."""
        return _counted(self.order, self.scorer, has_draws=self.has_draws)

    def evidence(self, batch: Batch, resources: Resources) -> Evidence:
        scorer, found = self.scorer, []
        for part in blocks(len(batch), scorer.bytes_per_row(batch.cells)) or [slice(0)]:
            some = batch[part]
            projection = scorer.project(some.cells, resources, None)
            found.append(self.yardsticks.evidence(scorer.read(some, projection, self.norms)))
        return Evidence.joined(found)

    def own_evidence(self, precision: Array | float, resources: Resources) -> Evidence:
        """Give the evidence against each training row. Its isolation is the last reading."""
        scorer, checks = self.scorer, self.norms.checks
        folds = Folds(scorer, self.order.groups, self.sample, checks.margins if checks else {})
        rows = np.arange(scorer.cells.shape[0])
        parts = blocks(len(rows), scorer.bytes_per_row(scorer.cells))
        readings = (folds.readings(rows[part], precision, resources) for part in parts)
        evidence = Evidence.joined(list(map(self.yardsticks.evidence, readings)))
        if self.metric == "euclidean":
            return evidence
        return with_isolation(evidence, scorer, self.sample, self.yardsticks)

    def state(self) -> dict[str, Any]:
        """Give all but the rows, in built-in types and arrays. It includes every constant."""
        checks, (rows, groups, are_dependent) = self.norms.checks, self.order
        narrow = np.min_scalar_type(len(rows))
        return {
            "schema": _plain(self.schema),
            "space": _plain(self.scorer.space),
            "checks": checks and (_plain(checks.census), checks.length, checks.margins),
            "relations": self.norms.relations,
            "yardsticks": _plain(self.yardsticks),
            "order": (rows.astype(narrow), groups.astype(narrow), are_dependent),
            "repeats": (self.has_draws, self.redundancy),
        }

    @classmethod
    def restored(
        cls, state: dict[str, Any], cells: Matrix, classes: Array, problem: Problem
    ) -> Self:
        schema, space, checks = Schema(**state["schema"]), Space(**state["space"]), None
        if state["checks"]:
            census, length, margins = state["checks"]
            checks = Checks(schema, space, Census(**census), length, margins)
        rows, groups, are_dependent = state["order"]
        return cls(
            Scorer(schema, space, cells, classes, problem),
            Norms(checks, state["relations"]),
            Yardsticks(**state["yardsticks"]),
            Order(rows.astype(np.intp), groups.astype(np.intp), are_dependent),
            *state["repeats"],
        )


class Fitting:
    """The steps of a fit. It prepares on construction, and ``calibrated`` does the solves."""

    def __init__(
        self,
        schema: Schema,
        batch: Batch,
        groups: Array | None,
        metric: str,
        random_state: np.random.RandomState,
    ) -> None:
        self.schema, self.batch, cells = schema, batch, batch.cells
        is_wide = len(schema.numbers) >= FEWEST_VECTOR_COLUMNS and not schema.levels
        self.order = find_order(schema, cells, groups, random_state, are_vectors=is_wide)
        sample = cells[_sample(self.order, cells)]
        self.metric = choose_metric(schema, sample) if metric == "auto" else metric
        if self.metric == "cosine" and not len(schema.numbers):
            raise ValueError('metric="cosine" needs columns of numbers, but X has none.')
        self.space = Space.learn(self.metric, schema, sample)
        self.has_draws = self.metric != "euclidean" and are_draws(sample[:, schema.scored])

    def prepare(self, classes: Array, problem: Problem, rate: float) -> Array:
        """Build the hull, put copies in one group, and give the rows to calibrate on."""
        self.scorer = Scorer(self.schema, self.space, self.batch.cells, classes, problem)
        table, self.redundancy = self.scorer.hulls.whole.table, 1.0
        self.has_draws &= len(table.distinct) > 1
        if not self.has_draws:
            self._join(table.representatives)
            self.redundancy = len(table) / len(table.distinct)
        counted = _counted(self.order, self.scorer, has_draws=self.has_draws)
        self.rows = thinned(counted, calibration.calibration_size(self.scorer.points, rate))
        return self.rows

    def calibrated(self, resources: Resources) -> tuple[Fitted, Array, Array]:
        """Give the result, the left-out scores in their order, and whether those converged."""
        scorer, rows = self.scorer, self.rows
        folds, readings = self._left_out(resources)
        if not self.has_draws:
            firsts = calibration.near_copies(
                scorer.points, self.order.rows, rows, readings.distances
            )
            if firsts is not None:
                self._join(firsts)
                distinct = scorer.hulls.whole.distinct
                sizes = np.bincount(firsts[distinct], minlength=len(firsts))[firsts[rows]]
                self.redundancy /= np.mean(1 / np.maximum(sizes, 1))
                folds, readings = self._left_out(resources.quietly())
        values = readings.distances, readings.misfits, readings.strengths
        yardsticks = Yardsticks.learn(*values, self.metric)
        fitted = Fitted(
            scorer, folds.norms(), yardsticks, self.order, self.has_draws, self.redundancy
        )
        scores = calibration.left_out_scores(readings, self.order.groups[rows], self.metric)
        return fitted, scores, readings.converged

    def _left_out(self, resources: Resources) -> tuple[Folds, Readings]:
        sample = _sample(self.order, self.batch.cells)
        folds = Folds(self.scorer, self.order.groups, sample, dict(MARGINS))
        return folds, folds.readings(self.rows, self.batch.precision, resources)

    def _join(self, firsts: Array) -> None:
        """Put each row in the least group of its copies, given the first of those."""
        least = self.order.groups.copy()
        np.minimum.at(least, firsts, self.order.groups)
        self.order = self.order._replace(groups=least[firsts])


def _sample(order: Order, cells: Matrix) -> Array:
    return thinned(order.rows, learning_size(cells.shape[1]))


def _counted(order: Order, scorer: Scorer, *, has_draws: bool) -> Array:
    firsts = scorer.hulls.whole.table.representatives[order.rows]
    if has_draws or len(scorer.hulls.whole.distinct) == len(firsts):
        return order.rows
    return order.rows[np.sort(np.unique(firsts, return_index=True)[1])]


def _plain(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value)}
