"""The spaces in which a row is measured against the hull of its neighbours.

No one space suits all faults. A table is seen with each column scaled, and also ranked and
whitened, which exposes a broken relation between columns whatever their tails. Images and
embeddings, which whitening harms, are seen with each column scaled, and by direction alone.
"""

from collections.abc import Callable
from enum import Enum, auto
from tempfile import TemporaryFile
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.covariance import ledoit_wolf

from ..._engine import Matrix, as_dense, as_sparse, by_column, chunks
from ..._maps import oversized_map
from ..._typing import Array
from .cells import cellwise, gaps_in
from .schema import Schema

# The commonest levels of a column get an indicator each. The others share none.
_MOST_LEVELS = 32
_MOST_WHITENED_FEATURES = 512
_FEWEST_VECTOR_COLUMNS = 33
# Values are squeezed logarithmically beyond about this many spreads from the median.
_TAIL = 3.0
# Added to every variance, lest an exact relation or a rare level outweigh all else.
_RIDGE = 0.01
_GRID = 2.0**-20


class Reading(Enum):
    """What is read from a query's solution in a view."""

    DISTANCE = auto()  # The penalised distance to the local hull.
    RADIUS = auto()  # How far off the rows that make the nearest point are: it finds holes.
    MISFIT = auto()  # The largest residual of one number, which a distance would dilute.


class Scales(NamedTuple):
    """The median of each column, and a spread that neither outliers nor many ties upset."""

    medians: Array
    spreads: Array  # The standard deviation of a normal column, and 0 for a constant one.
    are_whole: Array

    @classmethod
    def of(cls, values: Matrix) -> Self:
        medians, spreads, are_whole = by_column(cls._of_dense, values)
        return cls(medians, spreads, are_whole > 0)

    @classmethod
    def _of_dense(cls, values: Array) -> Self:
        columns = np.arange(values.shape[1])
        ordered = np.sort(np.array(values.T, np.float64, order="C"))  # NaN comes last.
        counts = np.sum(~np.isnan(ordered), axis=1)
        medians = np.nan_to_num(ordered[columns, np.maximum(counts - 1, 0) // 2])
        deviations = np.sort(np.abs(ordered - medians[:, None]))
        middles = np.minimum((np.sum(deviations == 0, axis=1) + counts) // 2, counts - 1)
        spreads = np.nan_to_num(deviations[columns, middles]) / ndtri(0.75)
        n_fractions = np.sum(np.abs(ordered - np.rint(ordered)) > 0, axis=1)
        return cls(medians, spreads, n_fractions == 0)

    def typical_spread(self) -> float:
        return float(np.median(self.spreads[self.spreads > 0])) if self.spreads.any() else 1.0


class Indicators:
    """A feature for each common level, and for each column's gaps, in a sample of cells."""

    def __init__(self, schema: Schema, sample: Matrix) -> None:
        gaps = gaps_in(sample)
        self.gaps = np.flatnonzero(gaps.sum(axis=0))
        columns, codes = list[int](), list[int]()
        for column in schema.levels:
            counts = np.bincount(sample[~gaps[:, column], column].astype(np.intp))
            common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            codes += common[counts[common] > 1].tolist()
            columns += [column] * (len(codes) - len(columns))
        self.columns, self.codes = np.array(columns, np.intp), np.array(codes)
        self.sources = np.concatenate([self.columns, self.gaps])

    def __call__(self, cells: Matrix) -> Array:
        levels, gaps = as_dense(cells[:, self.columns]), as_dense(cells[:, self.gaps])
        return np.hstack([levels == self.codes, np.isnan(gaps)])


class View:
    """The rows as they are. Other views learn from a ``sample`` how to map them.

    Cells become *features*, each from the column that ``sources`` names: first the ``numbers``,
    then any indicators. Times the symmetric matrix ``whitening``, if any, those are *points*.
    """

    learns = False
    readings: tuple[Reading, ...] = (Reading.DISTANCE,)
    orders_rows = True  # Whether its distance is steady enough to rank the ordinary rows.
    whitening: Array | None = None

    def __init__(self, schema: Schema, sample: Matrix) -> None:
        self.sources = self.numbers = np.arange(sample.shape[1])

    def features(self, cells: Matrix) -> Matrix:
        return cells.astype(np.float64)

    def points(self, cells: Matrix) -> Matrix:
        return cells

    def misfits(self, residuals: Array) -> Array:
        """Give how much of each residual a change in each feature alone could remove."""
        if self.whitening is None:
            return np.abs(residuals)
        return np.abs(residuals @ self.whitening) / np.linalg.norm(self.whitening, axis=0)

    def points_given_rest(self, cells: Array, unknown: Array) -> Array:
        """Give the points, with the ``unknown`` cells as the others would predict them."""
        if self.whitening is None:
            return self.points(cells)
        features = self.features(cells)
        patterns, which = np.unique(unknown[:, self.sources], axis=0, return_inverse=True)
        points = features @ self.whitening
        for number, free in enumerate(patterns):
            basis, rows = np.linalg.qr(self.whitening[:, free])[0], which.ravel() == number
            points[rows] -= points[rows] @ basis @ basis.T
        return _on_grid(points)


class _Encoded(View):
    readings: tuple[Reading, ...] = (Reading.DISTANCE, Reading.RADIUS)

    def points(self, cells: Matrix) -> Matrix:
        if sparse.issparse(cells):
            return as_sparse(self.features(cells)).astype(np.float32)
        shape = len(cells), len(self.sources)
        if oversized_map(cells) is None:
            points = np.empty(shape, np.float32)
        else:
            with TemporaryFile() as file:
                points = np.memmap(file, np.float32, "w+", shape=shape)
        for part in chunks(len(cells), max(shape[1], cells.shape[1]), limit=2**17):
            features = self.features(cells[part])
            points[part] = (
                features if self.whitening is None else _on_grid(features @ self.whitening)
            )
        return points


class Direction(_Encoded):
    """Rows of numbers, each scaled to unit length."""

    def __init__(self, schema: Schema, sample: Matrix) -> None:
        self.sources = self.numbers = schema.measures

    def features(self, cells: Matrix) -> Matrix:
        values = cells[:, self.sources].astype(np.float64)
        values = cellwise(lambda x, *_: np.where(np.isnan(x), 0, x), values)
        peaks = np.maximum(as_dense(abs(values).max(axis=1)).ravel(), np.finfo(float).tiny)
        values = cellwise(lambda x, rows, _: x / peaks[rows], values)
        lengths = np.maximum(np.sqrt((values * values).sum(axis=1)), 1)
        return cellwise(lambda x, rows, _: x / lengths[rows], values)


class Scaled(_Encoded):
    """Each number in its column's spread, with indicators of levels and gaps.

    A missing number counts as the median.
    """

    learns = True
    indicator_size = 1.0

    def __init__(self, schema: Schema, sample: Matrix) -> None:
        values = sample[:, schema.measures].astype(np.float64)
        scales = Scales.of(values)
        spreads = self._units(values, scales)
        self.numbers = schema.measures[spreads > 0]
        self.medians, self.spreads = scales.medians[spreads > 0], spreads[spreads > 0]
        self.indicators = Indicators(schema, sample)
        self.sources = np.concatenate([self.numbers, self.indicators.sources])
        if not len(self.sources):  # A view needs a feature, even if all columns are constant.
            self.indicators.gaps = self.sources = np.zeros(1, np.intp)

    def features(self, cells: Matrix) -> Matrix:
        numbers = cells[:, self.numbers].astype(np.float64)
        numbers = cellwise(self._feature, numbers, self.medians != 0)
        if len(self.sources) == len(self.numbers):
            return numbers
        return np.hstack([as_dense(numbers), self.indicator_size * self.indicators(cells)])

    def _units(self, values: Matrix, scales: Scales) -> Array:
        return by_column(_tightened_spreads, values, scales.medians, scales.spreads)

    def _feature(self, values: Array, rows: Array, columns: Array) -> Array:
        features = self._transform(values, columns)
        features[np.isnan(features)] = 0
        return features

    def _transform(self, values: Array, columns: Array) -> Array:
        with np.errstate(over="ignore"):
            deviations = (values - self.medians[columns]) / (_TAIL * self.spreads[columns])
        return _TAIL * np.arcsinh(np.clip(deviations, -1e30, 1e30))


class ScaledAlike(Scaled):
    """For columns that share a unit, so that none may have a spread far below the others'."""

    def _units(self, values: Matrix, scales: Scales) -> Array:
        return np.maximum(scales.spreads, scales.typical_spread() / 2)


class Ranked(Scaled):
    """Each number by its rank in its column, and all features whitened.

    Uniform ranks blur the tails, and normal scores the middle, so their mean is taken.
    """

    readings = (Reading.DISTANCE, Reading.MISFIT)
    orders_rows = False
    # Whitening would make each of many rare levels count as much as a number.
    indicator_size = 0.2

    def __init__(self, schema: Schema, sample: Matrix) -> None:
        super().__init__(schema, sample)
        self.knots = []
        for values in sample[:, self.numbers].T.astype(np.float64):
            distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            shares = (np.cumsum(counts) - counts / 2) / counts.sum()
            self.knots.append((distinct, (np.sqrt(12) * (shares - 0.5) + ndtri(shares)) / 2))
        self.box = np.array([distinct[[0, -1]] for distinct, _ in self.knots]).reshape(-1, 2).T
        self.centre = np.zeros(len(self.sources))
        if len(self.sources) <= _MOST_WHITENED_FEATURES and len(sample) > 2:
            features = self.features(sample)
            self.centre = features.mean(axis=0)
            variances, axes = np.linalg.eigh(ledoit_wolf(features)[0])
            self.whitening = axes / np.sqrt(variances + _RIDGE) @ axes.T

    def features(self, cells: Matrix) -> Matrix:
        return super().features(cells) - self.centre

    def _transform(self, values: Array, columns: Array) -> Array:
        # Beyond the range there are no ranks, so the scaled value takes over.
        scaled = super()._transform
        ranks = scaled(values, columns) - scaled(np.clip(values, *self.box), columns)
        for column, knots in enumerate(self.knots):
            ranks[:, column] += np.interp(values[:, column], *knots)
        return ranks


ViewMaker = Callable[[Schema, Array], View]


def _tightened_spreads(values: Array, medians: Array, spreads: Array) -> Array:
    """Move a spread towards the standard deviation if that is less, as with clusters."""
    limits = _TAIL * spreads
    deviations = np.nan_to_num(np.clip(values - medians, -limits, limits))
    ratios = np.std(deviations / np.where(limits > 0, spreads, 1), axis=0)
    return spreads * np.clip(ratios, 0.5, 1)


def _on_grid(points: Array) -> Array:
    """Round off a product's last bits. They depend on the batch, and could break ties."""
    return np.rint(points / _GRID) * _GRID


def are_vectors(schema: Schema, sample: Matrix) -> bool:
    """Tell whether rows are many numbers in one unit, such as pixels, embeddings or counts."""
    if len(schema.measures) < _FEWEST_VECTOR_COLUMNS or any(schema.levels.values()):
        return False
    spreads = Scales.of(sample[:, schema.measures]).spreads
    if not spreads.any():
        return True
    narrow, middle, wide, widest = np.quantile(spreads[spreads > 0], [0.25, 0.5, 0.9, 1])
    return bool(wide <= 20 * narrow and widest <= 100 * middle)


def choose_views(schema: Schema, *, vectors: bool) -> list[ViewMaker]:
    if vectors:
        return [ScaledAlike, Direction]
    return [Scaled, Ranked] if len(schema.measures) <= _MOST_WHITENED_FEATURES else [Scaled]
