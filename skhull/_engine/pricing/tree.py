"""Pricing one query at a time in float64: by a scan of the rows, or on a k-d tree.

A violation is a sum over columns, so its maximum over a box has a closed form, for
hyperplanes and spheres alike. The search is branch and bound, the better child first, as in
J. Friedman, J. Bentley and R. Finkel, "An algorithm for finding best matches in logarithmic
expected time", ACM Transactions on Mathematical Software 3, 1977.
"""

from typing import NamedTuple

import numpy as np

from ..data.hull import Hull
from ..data.rows import Rows, read_row
from ..runtime.interrupts import interrupt_flag, stop_if_interrupted
from ..runtime.jit import inlined, kernel, routine
from ..runtime.vectors import Array, Record, bring_forward, copy
from ..tolerances import float64_error
from ..tuning import CALL_VALUES, LEAF_SIZE
from .duals import Dual, Duals, dual_of, leaves_out
from .protocol import Pricer, WorkingSets, Workload, offer_score
from .scores import score_rows

_DEEPEST = 64
_ROWS_AT_ONCE = 64


class Tree(NamedTuple):
    """Node 1 is the root, and node k has the children 2k and 2k + 1."""

    order: Array  # The rows, leaf by leaf.
    boxes: Array  # (2 * n_leaves, 2, d)


class _Scratch(NamedTuple):
    nodes: Array  # The stack of nodes still to visit,
    bounds: Array  # and the largest violation that each could hold.
    rows: Array  # Some rows of a leaf,
    scores: Array  # and their scores.
    interrupt: Array


class ScanPricer(Pricer):
    """Scores every row: the search of a tree that is one leaf."""

    def __init__(self, hull: Hull, workload: Workload) -> None:
        super().__init__(hull, workload)
        self.tree = Tree(hull.distinct, np.empty((2, 2, 0)))

    def price(self, duals: Duals, sets: WorkingSets) -> None:
        nodes, rows = np.empty(_DEEPEST, np.intp), np.empty(_ROWS_AT_ONCE, np.intp)
        bounds, scores = np.empty(_DEEPEST), np.empty(_ROWS_AT_ONCE)
        scratch = _Scratch(nodes, bounds, rows, scores, interrupt_flag())
        _search(self.rows, self.tree, duals, sets, scratch)


class TreePricer(ScanPricer):
    def __init__(self, hull: Hull, workload: Workload) -> None:
        super().__init__(hull, workload)
        self.tree = hull.cached(_grow)


def _grow(hull: Hull) -> Tree:
    """Split the rows at the median of their widest column until the leaves are small."""
    n, box = len(hull.distinct), hull.table.box
    n_leaves = 1 << (n // LEAF_SIZE).bit_length()
    tree = Tree(hull.distinct.copy(), np.empty((2 * n_leaves, *box.shape)))
    tree.boxes[1] = box
    node, keys, row = 1, np.empty(n), np.empty(box.shape[1])
    while node < n_leaves:
        node = _split(hull.rows, tree, node, keys, row)
    _fit_boxes(hull.rows, tree, row)
    return tree


@routine
def _span(tree: Tree, node: int) -> tuple[int, int]:
    """Give where a node's rows start and stop in the order."""
    depth = 0
    while node >> depth > 1:
        depth += 1
    position, n = node - (1 << depth), len(tree.order)
    return position * n >> depth, (position + 1) * n >> depth


@kernel
def _split(rows: Rows, tree: Tree, node: int, keys: Array, row: Array) -> int:
    """Split some nodes, from ``node`` on. Give the first that is left."""
    budget = CALL_VALUES
    while budget > 0 and 2 * node < len(tree.boxes):
        box, axis, widest = tree.boxes[node], 0, 0.0
        for k in range(len(row)):
            width = (box[1, k] - box[0, k]) * rows.scale[k]
            if width > widest:
                axis, widest = k, width
        start, stop = _span(tree, node)
        middle = _span(tree, 2 * node)[1]
        for position in range(start, stop):
            read_row(rows, tree.order[position], row[: axis + 1])
            keys[position] = row[axis]
        bring_forward(keys[start:stop], tree.order[start:stop], middle - start)
        for side in range(2):
            child = tree.boxes[2 * node + side]
            copy(child[0], box[0])
            copy(child[1], box[1])
            child[side, axis] = keys[middle - 1]
        node, budget = node + 1, budget - (stop - start) * len(row)
    return node


@kernel
def _fit_boxes(rows: Rows, tree: Tree, row: Array) -> None:
    """Shrink every box to its rows, from the leaves up."""
    for node in range(len(tree.boxes) - 1, 0, -1):
        box = tree.boxes[node]
        box[0], box[1] = np.inf, -np.inf
        if 2 * node < len(tree.boxes):
            for child in range(2 * node, 2 * node + 2):
                _include(box, tree.boxes[child, 0])
                _include(box, tree.boxes[child, 1])
        else:
            start, stop = _span(tree, node)
            for j in tree.order[start:stop]:
                read_row(rows, j, row)
                _include(box, row)


@routine
def _include(box: Array, point: Array) -> None:
    for k in range(len(point)):
        box[0, k], box[1, k] = min(box[0, k], point[k]), max(box[1, k], point[k])


@routine
def box_bound(box: Array, scale: Array, dual: Dual) -> float:
    """Bound the violation, exact or as it is computed, of any point in a box."""
    curvature, origin, total, size = dual.terms.curvature, dual.origin, 0.0, 0.0
    for k in range(len(scale)):
        low, high = (box[0, k] - origin[k]) * scale[k], (box[1, k] - origin[k]) * scale[k]
        v = dual.direction[k]
        # The top of a parabola, or the nearer end of the interval; for a plane, its far end.
        edge = min(max(v / curvature, low), high) if curvature else high if v > 0 else low
        along, bend = v * edge, curvature * edge * edge / 2
        total, size = total + (along - bend), size + (abs(along) + bend)
    return total + 2 * float64_error(len(scale)) * size + dual.terms.anchor_perturbation


@kernel
def _search(rows: Rows, tree: Tree, duals: Duals, sets: WorkingSets, scratch: _Scratch) -> None:
    nodes, bounds = scratch.nodes, scratch.bounds
    for position in range(len(sets.headers)):
        header = sets.headers[position]
        dual = dual_of(duals, header.query)
        nodes[0], bounds[0], height = 1, np.inf, 1
        while height:
            height -= 1
            node = nodes[height]
            if bounds[height] <= header.cutoff:
                continue
            if 2 * node >= len(tree.boxes):
                start, stop = _span(tree, node)
                _scan(rows, tree.order[start:stop], dual, sets, header, scratch)
                continue
            first = box_bound(tree.boxes[2 * node], rows.scale, dual)
            second = box_bound(tree.boxes[2 * node + 1], rows.scale, dual)
            better = 2 * node + (second > first)
            nodes[height], bounds[height] = better ^ 1, min(first, second)
            nodes[height + 1], bounds[height + 1] = better, max(first, second)
            height += 2


@inlined
def _scan(
    rows: Rows, leaf: Array, dual: Dual, sets: WorkingSets, header: Record, scratch: _Scratch
) -> None:
    for first in range(0, len(leaf), _ROWS_AT_ONCE):
        stop_if_interrupted(scratch.interrupt)
        count = 0
        for j in leaf[first : first + _ROWS_AT_ONCE]:
            scratch.rows[count] = j
            count += not leaves_out(dual.terms, sets.groups, j)
        bound = score_rows(rows, dual, scratch.rows[:count], scratch.scores, True)
        header.violation_bound = max(header.violation_bound, bound)
        for k in range(count):
            offer_score(sets, header, scratch.rows[k], scratch.scores[k])
