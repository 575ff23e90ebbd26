"""The space in which a row is measured against the hull of its neighbours."""

from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import Self

import numpy as np
from scipy import sparse

from ..._engine import Matrix, as_dense, by_column, chunks
from ..._maps import oversized_map
from ..._typing import Array
from .._table.schema import Schema

# The median deviation of a normal column, in standard deviations.
NORMAL_DEVIATION = 0.6745
# Numbers this close, relative to their size, are one number in two dtypes.
ROUNDING = 2.0**-22
FEWEST_VECTOR_COLUMNS = 64
# Values are squeezed logarithmically beyond about this many spreads from the median.
_TAIL = 3.0
# The commonest levels of a column get an indicator each.
_MOST_LEVELS = 32
# The first feature of a vector of zeros. At the origin, it would be near every direction.
_EMPTY = -1.0
_LEARNING_ROWS, _LEARNING_CELLS = 4096, 2**21


def learning_size(n_columns: int) -> int:
    """Give the number of rows from which a space is learnt."""
    return int(np.clip(_LEARNING_CELLS // n_columns, 256, _LEARNING_ROWS))


def choose_metric(schema: Schema, sample: Matrix) -> str:
    """Choose the cosine for many numbers in one unit, such as pixels, embeddings or counts."""
    if len(schema.numbers) < FEWEST_VECTOR_COLUMNS or schema.levels:
        return "table"
    medians, spreads = by_column(medians_and_spreads, sample[:, schema.numbers])
    if not spreads.any():
        return "cosine"
    narrow, middle, wide, widest = np.quantile(spreads[spreads > 0], [0.25, 0.5, 0.9, 1])
    # Beside a large offset, all rows would point the same way.
    are_alike = wide <= 20 * narrow and max(widest, np.abs(medians).max()) <= 100 * middle
    return "cosine" if are_alike else "table"


def medians_and_spreads(values: Array) -> tuple[Array, Array]:
    """Describe each column by its finite values. A constant one has a spread of 0.

    The spread is the median of the deviations that are not 0, so it sees a column that is
    mostly one value. A frequent sentinel could still set it, so it is also taken over the
    distinct deviations, and the smaller counts.
    """
    values = np.array(values.T, np.float64, order="C")
    values[~np.isfinite(values)] = np.nan
    medians = _low_medians(values)
    deviations = np.abs(values - medians[:, None])
    deviations[deviations <= 2.0**-48 * np.abs(medians[:, None])] = np.nan
    deviations.sort()
    distinct = np.where(np.diff(deviations, prepend=0) > 0, deviations, np.nan)
    return medians, np.minimum(*map(_low_medians, (deviations, distinct))) / NORMAL_DEVIATION


def _low_medians(values: Array) -> Array:
    counts = np.sum(~np.isnan(values), axis=1)
    return np.nan_to_num(
        np.sort(values)[np.arange(len(values)), np.maximum(counts - 1, 0) // 2]
    )


def _holes(numbers: Array) -> Array:
    """Find holes as between a sentinel and the true values, whose own range they hide."""
    values = np.sort(np.where(np.isfinite(numbers), numbers, np.nan).astype(np.float64), axis=0)
    steps = np.nan_to_num(np.diff(values, axis=0, append=np.nan))
    widest, columns = steps.argmax(axis=0), np.arange(values.shape[1])
    widths = steps[widest, columns]
    return np.where(
        2 * widths > steps.sum(axis=0), values[widest, columns] + widths / 2, np.nan
    )


def _nothing() -> Array:
    return np.empty(0, np.intp)


@dataclass(frozen=True)
class Space:
    """Maps cells to *points*: first a feature for each number, and then any indicators."""

    metric: str
    medians: Array = field(default_factory=_nothing)
    spreads: Array = field(default_factory=_nothing)
    tail: float = _TAIL
    level_columns: Array = field(default_factory=_nothing)
    level_codes: Array = field(default_factory=_nothing)
    missing_columns: Array = field(default_factory=_nothing)
    # For each number, the middle of a hole that takes most of its range; NaN if it has none.
    holes: Array = field(default_factory=_nothing)

    @classmethod
    def learn(cls, metric: str, schema: Schema, sample: Matrix) -> Self:
        if metric != "table":
            return cls(metric)
        sample = as_dense(sample)
        is_missing, columns, codes = np.isnan(sample), list[int](), list[int]()
        for column in schema.levels:
            counts = np.bincount(sample[~is_missing[:, column], column].astype(np.intp))
            common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            codes += common[counts[common] > 1].tolist()
            columns += [column] * (len(codes) - len(columns))
        missing = schema.scored[is_missing[:, schema.scored].any(axis=0)]
        if not (len(schema.numbers) or codes):  # A point needs a feature, even a constant one.
            missing = schema.scored
        levels = np.array([columns, codes], np.intp)
        numbers = sample[:, schema.numbers]
        medians, spreads = medians_and_spreads(numbers)
        return cls(
            metric, medians, spreads, _TAIL, levels[0], levels[1], missing, _holes(numbers)
        )

    def sources(self, schema: Schema) -> Array:
        """Give the column from which each feature comes."""
        return np.concatenate([schema.numbers, self.level_columns, self.missing_columns])

    def points(self, schema: Schema, cells: Matrix) -> Matrix:
        if self.metric == "euclidean":
            return cells
        if sparse.issparse(cells) and self.metric == "cosine":
            values = _finite(cells.data) / np.repeat(_divisors(cells), np.diff(cells.indptr))
            points = sparse.csr_array((values, cells.indices, cells.indptr), cells.shape)
            empty = np.flatnonzero(lengths(cells) == 0).astype(cells.indices.dtype)
            points += sparse.csr_array(
                (np.full(len(empty), _EMPTY), (empty, 0 * empty)), cells.shape
            )
            points = points.astype(np.float32)
            points.eliminate_zeros()
            return points
        shape = cells.shape[0], len(self.sources(schema))
        if oversized_map(cells) is None:
            points = np.empty(shape, np.float32)
        else:
            with TemporaryFile() as file:
                points = np.memmap(file, np.float32, "w+", shape=shape)
        for part in chunks(shape[0], max(shape[1], cells.shape[1]), limit=2**16):
            some = as_dense(cells[part])
            numbers = numbers_of(schema, some)
            if self.metric == "cosine":
                numbers = _finite(numbers)
                points[part] = numbers / _divisors(numbers)[:, None]
                points[part, 0] += _EMPTY * ~points[part].any(axis=1)
            else:
                points[part, : numbers.shape[1]] = self._squeezed(numbers)
                points[part, numbers.shape[1] :] = self.indicators(some)
        return points

    def indicators(self, cells: Array) -> Array:
        levels = cells[:, self.level_columns] == self.level_codes
        return np.hstack([levels, np.isnan(cells[:, self.missing_columns])])

    def _squeezed(self, numbers: Array) -> Array:
        """Give t asinh(z / t) of the deviations z, in spreads. A missing number gives 0."""
        deviations, is_constant = numbers - self.medians, self.spreads == 0
        if is_constant.any():
            # Any other value would, with it among the training rows, be the median deviation.
            some = deviations[:, is_constant]
            differs = np.abs(some) > ROUNDING * np.abs(self.medians[is_constant])
            deviations[:, is_constant] = np.sign(some) * differs * NORMAL_DEVIATION
        with np.errstate(over="ignore"):
            z = (deviations / (self.tail * (self.spreads + is_constant))).astype(np.float32)
        z[np.isnan(z)] = 0
        size = np.minimum(np.abs(z), np.float32(1e18))
        # NumPy's logarithm is several times as fast as its arcsinh.
        return np.copysign(self.tail * np.log(size + np.sqrt(size * size + 1)), z)


def numbers_of(schema: Schema, cells: Matrix) -> Matrix:
    return cells if len(schema.numbers) == cells.shape[1] else cells[:, schema.numbers]


def lengths(numbers: Matrix) -> Array:
    """Give the length of each row, in which a missing number counts as 0."""
    if sparse.issparse(numbers):
        return np.sqrt(
            np.bincount(numbers.tocoo().row, _finite(numbers.data) ** 2, numbers.shape[0])
        )
    parts = (_finite(numbers[part]) for part in chunks(*numbers.shape, limit=2**16))
    return np.sqrt(np.concatenate([[], *(np.einsum("ij,ij->i", x, x) for x in parts)]))


def _divisors(numbers: Matrix) -> Array:
    found = lengths(numbers)
    return np.where(found > 0, found, 1)


def _finite(values: Array) -> Array:
    """Give float64 whose squares can be summed."""
    values = values.astype(np.float64, copy=False)
    if values.min(initial=0) > -1e140 and values.max(initial=0) < 1e140:
        return values
    return np.nan_to_num(np.clip(values, -1e140, 1e140))
