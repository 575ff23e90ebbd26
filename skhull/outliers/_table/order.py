"""Putting the training rows in order, and cutting them into groups that are left out whole.

A row must not be vouched for by rows that a new one will lack, such as the hour before it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._engine import Matrix, as_dense, chunks
from ..._typing import Array
from .kinds import FEW_VALUES
from .repeats import fingerprints
from .schema import Schema

N_STRETCHES = 8
# Dependence is judged on this many rows, and must show by this many standard errors.
_PROBES, _SIGNIFICANT = 2000, 4.0


class Order(NamedTuple):
    """The rows (n,) in time order if they ``are_dependent``, or else shuffled; their groups."""

    rows: Array
    groups: Array
    are_dependent: bool


def find_order(
    schema: Schema,
    cells: Matrix,
    groups: Array | None,
    random_state: np.random.RandomState,
    *,
    are_vectors: bool,
) -> Order:
    """Order the rows by the user's ``groups``, the clock or their position, if any matters."""
    n = cells.shape[0]
    rows, are_dependent = np.arange(n), True
    if groups is not None and groups.max() + 1 == n:  # The user says that no row has company.
        rows, groups, are_dependent = shuffled(schema, cells, random_state), None, False
    elif schema.clock is not None:
        rows = shuffled(schema, cells, random_state) if _is_shuffled(schema, cells) else rows
        rows = rows[np.argsort(cells[rows, schema.clock], kind="stable")]
    elif groups is not None or not _follow_each_other(schema, cells, are_vectors):
        rows, are_dependent = shuffled(schema, cells, random_state), groups is not None
    if groups is not None:
        return Order(rows[np.argsort(groups[rows], kind="stable")], groups, True)
    if are_dependent and schema.clock is None:
        return Order(rows, _stretches_of_each_part(schema, cells), True)
    groups = np.empty(n, np.intp)
    groups[rows] = np.arange(n) * (min(N_STRETCHES, n) if are_dependent else n) // n
    return Order(rows, groups, are_dependent)


def thinned(rows: Array, size: int) -> Array:
    """Take at most ``size`` rows, evenly."""
    return rows if len(rows) <= size else rows[np.arange(size) * len(rows) // size]


def shuffled(schema: Schema, cells: Matrix, random_state: np.random.RandomState) -> Array:
    """Shuffle the rows in a way that the order of rows and columns, and units, do not change.

    They are first sorted by a mixture of their columns, each weighted by its own values. Rows
    that tie in that, as flags with equal counts may, are sorted by their fingerprints.
    """
    n, d = cells.shape
    parts = [slice(None)] if sparse.issparse(cells) else list(chunks(n, d, limit=2**18))
    peaks, sums = np.full(d, np.finfo(float).tiny), np.zeros(d)
    for part in parts:
        values = _finite(cells[part])
        peaks = np.maximum(peaks, as_dense(abs(values).max(axis=0)).ravel())
        sums += values.sum(axis=0, dtype=np.float64)
    weights = np.zeros(d)
    weights[schema.scored] = (np.cos(100 * sums / peaks / n) / peaks)[schema.scored]
    keys = np.concatenate([_finite(cells[part]) @ weights for part in parts]).round(10)
    rows = np.argsort(keys)
    is_tied = np.diff(keys[rows], prepend=np.nan, append=np.nan) == 0
    if len(places := np.flatnonzero(is_tied[1:] | is_tied[:-1])):
        tied = rows[places]
        rows[places] = tied[
            np.lexsort((tied, fingerprints(cells[tied], schema.scored), keys[tied]))
        ]
    return rows[random_state.permutation(n)]


def _stretches_of_each_part(schema: Schema, cells: Matrix) -> Array:
    """Cut rows into stretches. In a panel, stored town by town, cut each town's rows.

    If whole towns were left out, an unseen one would look usual.
    """
    n, starts = cells.shape[0], np.zeros(1, np.intp)
    for column, levels in schema.levels.items():
        changes = np.flatnonzero(np.diff(cells[:, column], prepend=np.nan))
        if len(starts) < len(changes) <= min(len(levels), n / N_STRETCHES):
            starts = changes
    lengths = np.diff(starts, append=n)
    return (np.arange(n) - starts.repeat(lengths)) * N_STRETCHES // lengths.repeat(lengths)


def _finite(cells: Matrix) -> Matrix:
    if sparse.issparse(cells) or np.isfinite(cells).all():
        return cells
    return np.nan_to_num(cells, nan=0, posinf=0, neginf=0)


def _is_shuffled(schema: Schema, cells: Array) -> bool:
    """Tell whether the order of rows that share a time means nothing."""
    steps = np.diff(cells[:, schema.clock].astype(np.float64))
    return bool(np.any(steps > 0) and np.mean(steps < 0) > 0.2)


def _follow_each_other(schema: Schema, cells: Matrix, are_vectors: bool) -> bool:
    """Tell whether rows depend on their neighbours in the table."""
    n, d = cells.shape
    size = int(np.clip(2**21 // d, 256, _PROBES))
    rows = thinned(np.arange(max(n - 4, 0)), size)
    if len(rows) < FEW_VALUES:
        return False
    here, following, later = (cells[rows + lag][:, schema.scored] for lag in (0, 1, 4))
    if are_vectors:
        # Vectors are often stored class by class, and a new one is of a known class. So it is
        # not enough that neighbours are alike: the next must be nearer than the fourth.
        here, following, later = (
            _finite(x).astype(np.float64) for x in (here, following, later)
        )
        with np.errstate(over="ignore"):
            near, far = (((x - here) ** 2).sum(axis=1) for x in (following, later))
        wins = np.sign(far[near > 0] - near[near > 0])
        return bool(wins.sum() > max(_SIGNIFICANT * np.sqrt(len(wins)), len(wins) / 5))
    here, following = (_finite(as_dense(x)).astype(np.float64) for x in (here, following))
    steps = np.sign(np.diff(here, axis=0))
    n_steps = np.count_nonzero(steps, axis=0)
    is_sorted = (np.abs(steps.sum(axis=0)) == n_steps) & (n_steps > FEW_VALUES)
    if is_sorted[np.isin(schema.scored, schema.numbers)].any():
        return False  # Then its order is that of a measurement, such as a price.
    # Does any column stay on one side of its median? Copies are no sign of that.
    is_new = (here != following).any(axis=1)
    sides = np.sign(np.stack([here, following])[:, is_new] - np.median(here, axis=0))
    products = np.prod(sides - sides.sum(axis=(0, 1)) / max(2 * is_new.sum(), 1), axis=0)
    return bool(np.any(products.sum(axis=0) > _SIGNIFICANT * np.linalg.norm(products, axis=0)))
