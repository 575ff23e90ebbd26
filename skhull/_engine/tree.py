"""Exact pricing of one query at a time, on a k-d tree.

A violation is a sum over columns, so its maximum over a box has a closed form, for
hyperplanes and spheres alike. A tree of one leaf is a plain scan of the rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .jit import kernel, routine
from .pool import begin_pass, offer, price
from .rows import NO_GROUP, Rows, read_row
from .state import Block
from .vectors import Array, bring_forward, copy

_LEAF_SIZE = 12
# A call of a kernel looks at about this many values, so that Ctrl-C need not wait long.
_BUDGET = 2**24


class Tree(NamedTuple):
    """Node 1 is the root, and node k has the children 2k and 2k + 1."""

    order: Array  # The rows, leaf by leaf.
    boxes: Array  # (2 * n_leaves, 2, d)


def single_leaf(indices: Array, box: Array) -> Tree:
    return Tree(indices, np.array([box, box]))


def grow(rows: Rows, indices: Array, box: Array) -> Tree:
    """Split the rows at the median of their widest column until the leaves are small."""
    n_leaves = 1 << (len(indices) // _LEAF_SIZE).bit_length()
    tree = Tree(indices.copy(), np.empty((2 * n_leaves, *box.shape)))
    tree.boxes[1] = box
    keys, row = np.empty(len(indices)), np.empty(box.shape[1])
    node = 1
    while node < n_leaves:
        node = _split(rows, tree, node, keys, row)
    _fit_boxes(rows, tree, row)
    return tree


def price_tree(rows: Rows, tree: Tree, block: Block, active: Array) -> Iterator[None]:
    """Make an exact pass, pausing now and then."""
    stack, bounds = np.empty(128, np.intp), np.empty(128)
    while len(active):
        active = active[_search(rows, tree, block, active, stack, bounds) :]
        yield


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
    budget = _BUDGET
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
def _bound(box: Array, scale: Array, origin: Array, normal: Array, curvature: float) -> float:
    """Give the largest violation of any point in a box."""
    total = 0.0
    for k in range(len(origin)):
        low, high = box[0, k] - origin[k], box[1, k] - origin[k]
        if not curvature:
            total += max(low * normal[k], high * normal[k])
        elif scale[k]:
            v = normal[k] / scale[k]
            edge = min(max(v / curvature, low * scale[k]), high * scale[k])
            total += edge * (v - curvature * edge / 2)
    return total


@kernel
def _search(
    rows: Rows, tree: Tree, block: Block, active: Array, stack: Array, bounds: Array
) -> int:
    """Fill the pools of some of the ``active`` queries, from the first on. Give how many."""
    budget, eligible, values = _BUDGET, stack[64:], bounds[64:]
    for position in range(len(active)):
        i = active[position]
        state, origin, normal = block.states[i], block.origins[i], block.normals[i]
        pool, violations = block.pools[i], block.violations[i]
        begin_pass(state)
        stack[0], bounds[0], height = 1, np.inf, 1
        while height:
            height -= 1
            node = stack[height]
            if bounds[height] + state.lift <= state.cutoff:
                continue
            if 2 * node < len(tree.boxes):
                upper = _bound(
                    tree.boxes[2 * node], rows.scale, origin, normal, state.curvature
                )
                lower = _bound(
                    tree.boxes[2 * node + 1], rows.scale, origin, normal, state.curvature
                )
                better = 2 * node + (lower > upper)
                stack[height], bounds[height] = better ^ 1, min(upper, lower)
                stack[height + 1], bounds[height + 1] = better, max(upper, lower)
                height += 2
                continue
            start, stop = _span(tree, node)
            for first in range(start, stop, len(values)):
                leaf = tree.order[first : min(first + len(values), stop)]
                size = 0
                for j in leaf:
                    eligible[size] = j
                    size += state.group == NO_GROUP or rows.groups[j] != state.group
                price(rows, eligible[:size], state, origin, normal, values)
                for k in range(size):
                    offer(state, pool, violations, len(pool) // 2, eligible[k], values[k])
            budget -= (stop - start) * (len(origin) + 8)
        if budget < 0:
            return position + 1
    return len(active)
