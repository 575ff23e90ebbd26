"""The rows that are vertices of their hull, at a cost that follows their number.

1. In low dimension, a few rays inscribe a polytope whose rows need no solve at all.
2. The rest are taken from the outside in. A row is a *candidate* unless those before hold it.
3. A candidate is a vertex if a plane separates it from the other candidates.
4. The few that have neither proof, as among sentinels, get the test of `membership`.
5. The vertices alone may have narrower spreads than all rows, and so a smaller tolerance. Rows
   that this leaves outside come back.

So each vertex has a plane, and every other row has weights on rows that were kept longer.
"""

from functools import partial
from itertools import product

import numpy as np

from ..certificate import lengths
from ..data.hull import Hull
from ..data.table import Table
from ..membership import separate
from ..problem import Groups, Problem, Resources, Solution
from ..runtime.batching import chunks
from ..runtime.vectors import Array
from ..solve import solve
from .affine import AffineFrame
from .crossings import Answers
from .rays import cast

_ROWS_PER_RAY = 12  # With fewer, the rays cost more than the solves that they spare.
_SHELL_SHARE = 64
_FIRST_BATCH = 256
_NARROWER = 8  # With spreads this much narrower, the tolerance still covers a frame's rounding.
_WELL_INSIDE = 1 - 2.0**-20


def vertices(frame: AffineFrame, resources: Resources) -> Answers:
    """Give the table's vertices in rising order, and which of them have a proof."""
    points, rows = frame.coordinates, frame.hull.distinct
    if _ROWS_PER_RAY * 3 ** points.shape[1] <= len(rows):
        rows = rows[~_is_well_inside(points[rows], resources.quietly())]
    resources.progress(len(frame.raw.table) - len(rows))
    candidates = _candidates(frame, rows, resources)
    kept, is_proved = _extreme(frame, candidates, resources)
    found = _settled(frame, frame.raw.distinct[kept], is_proved, resources.quietly())
    return _completed(frame, found, resources.quietly())


def _is_well_inside(points: Array, resources: Resources) -> Array:
    """Mark points that are in the polytope which 3ᵈ - 1 rays from the mean inscribe.

    Sort a point's coordinates by size, a₁ ≥ a₂ ≥ ..., and let sₖ keep the signs of the first k.
    The point is then Σ (aₖ - aₖ₊₁) sₖ. A hull that holds each rₖ sₖ holds the point too,
    provided that Σ (aₖ - aₖ₊₁) / rₖ ≤ 1.
    """
    (n, d), edges = points.shape, points - points.mean(axis=0)
    # Some rows are enough: the outermost, and others for the sides on which those are few.
    n_outer, radii = n // _SHELL_SHARE, np.einsum("ij,ij->i", edges, edges)
    outermost = np.argpartition(-radii, n_outer)[:n_outer]
    inner = Hull(Table(np.vstack([np.zeros(d), edges[outermost], edges[::_SHELL_SHARE]])))
    signs = np.array(list(product((0.0, 1.0, -1.0), repeat=d)))[1:]  # Counting in base 3.
    sizes = lengths(signs)
    exits = cast(inner, np.zeros_like(signs), signs / sizes[:, None], 0.0, resources)
    reaches = np.r_[np.inf, np.where(exits.converged, exits.lengths / sizes, 0)]

    is_inside = np.empty(n, bool)
    for part in chunks(n, 8 * d):
        order = np.argsort(-np.abs(edges[part]), axis=1)
        values = np.take_along_axis(edges[part], order, axis=1)
        rays = np.cumsum(np.where(values < 0, 2, 1) * 3 ** (d - 1 - order), axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):  # NaN is not inside.
            shares = np.abs(np.diff(np.abs(values), append=0)) / reaches[rays]
        is_inside[part] = shares.sum(axis=1) < _WELL_INSIDE
    return is_inside


def _candidates(frame: AffineFrame, rows: Array, resources: Resources) -> Array:
    """Give some of the rows that hold all of them, in rising order."""
    rows = rows[np.argsort(-lengths(frame.coordinates[rows]), kind="stable")]
    kept, start = rows[:_FIRST_BATCH], _FIRST_BATCH
    while len(batch := rows[start : 2 * start]):
        is_held, _ = _holds(frame, kept, batch, resources)
        resources.progress(int(is_held.sum()))
        kept, start = np.r_[kept, batch[~is_held]], 2 * start
    return np.sort(kept)


def _extreme(frame: AffineFrame, rows: Array, resources: Resources) -> tuple[Array, Array]:
    """Drop the rows that the others hold. Give the rest, and which of them have a plane."""
    is_open, is_proved = np.ones(len(rows), bool), np.ones(len(rows), bool)
    while is_open.any() and len(rows) > 1:
        asked = np.flatnonzero(is_open)
        groups = Groups(np.arange(len(rows)), asked)
        is_held, solution = _holds(frame, rows, rows[asked], resources, groups)
        is_open[asked], is_proved[asked] = is_held, is_held | solution.above_threshold

        # Rows that are a rounding apart hold each other, and one of them must stay. So a row
        # goes only if all of its support is still there. Otherwise it is asked again.
        is_kept, weights = np.ones(len(rows), bool), solution.weights
        for k in np.flatnonzero(is_held)[::-1]:
            support = weights.indices[weights.indptr[k] : weights.indptr[k + 1]]
            is_kept[asked[k]] = not is_kept[support].all()
        rows, is_open, is_proved = rows[is_kept], is_open[is_kept], is_proved[is_kept]
        resources.progress(len(asked) - int(is_open.sum()))
    resources.progress(int(is_open.sum()))
    return rows, is_proved


def _settled(
    frame: AffineFrame, rows: Array, is_proved: Array, resources: Resources
) -> Answers:
    """Test each of the table's rows that has no proof against the others that are left."""
    is_kept, is_proved = np.ones(len(rows), bool), is_proved.copy()
    for k in np.flatnonzero(~is_proved)[::-1]:
        if is_kept.sum() == 1:
            break
        is_kept[k] = False
        others, row = frame.raw.part(rows[is_kept]), frame.rows(rows[[k]])
        verdict = separate(others, row, resources, precision=frame.precision)
        is_proved[k] = verdict.converged[0]
        is_kept[k] = not (is_proved[k] and verdict.inside[0])
    return Answers(rows[is_kept], is_proved[is_kept])


def _completed(frame: AffineFrame, found: Answers, resources: Resources) -> Answers:
    """Add vertices until a membership test that is fitted on them alone holds every row."""
    (rows, is_proved), table = found, frame.raw.table
    test = partial(separate, resources=resources, precision=frame.precision)
    while len(others := np.setdiff1d(frame.raw.distinct, rows)):
        hull = Hull(Table(frame.rows(rows)))
        is_as_wide = hull.table.columns.safe_spreads >= table.columns.spreads / _NARROWER
        if is_as_wide.all() and not frame.is_flat:
            break
        missing = [rows[:0]]
        for part in chunks(len(others), table.shape[1]):
            points = frame.rows(others[part])
            outside = np.flatnonzero(~test(hull, points).inside)
            normals = np.asarray(test(hull, points[outside], with_proofs=True).normals)
            # The row that is farthest along a normal is a vertex.
            edges = points[outside] - table.columns.medians
            farthest = [np.argmax(edges @ normal) for normal in normals]
            missing.append(others[part][outside[farthest]])
        if not len(added := np.unique(np.concatenate(missing))):
            break
        rows, is_proved = np.r_[rows, added], np.r_[is_proved, np.ones(len(added), bool)]
    order = np.argsort(rows)
    return Answers(rows[order], is_proved[order])


def _holds(
    frame: AffineFrame,
    rows: Array,
    queries: Array,
    resources: Resources,
    groups: Groups | None = None,
) -> tuple[Array, Solution]:
    """Mark the rows among the ``queries`` that the hull of some ``rows`` is proved to hold."""
    points, threshold = frame.coordinates, frame.rounding
    problem = Problem(thresholds=np.full(len(queries), threshold), groups=groups)
    solution = solve(Hull(Table(points[rows])), points[queries], problem, resources.quietly())
    # Twice the threshold, so that one of the two proofs can always be found.
    is_held = ~solution.above_threshold & (solution.distances <= 2 * threshold)
    held = np.flatnonzero(is_held)
    originals = frame.rows(frame.raw.distinct[queries[held]])
    is_held[held] = frame.rebuilds(originals, frame.on_table(solution.weights[held], rows))
    return is_held, solution
