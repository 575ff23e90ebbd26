"""Choosing how to pass over the rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from .device import price_on_device, upload
from .hull import Hull
from .rows import Rows
from .sketch import price_sketch
from .state import Block
from .tiles import price_rows
from .tree import price_tree
from .vectors import Array

# Fills the pools of the active queries of a block, and yields whenever it can be stopped.
Pricer = Callable[[Block, Array], Iterator[None]]

_TINY = 2**11  # With this few values, scanning costs less than setting up a product.
_FEW_QUERIES = 3  # These do not repay the conversion of every row to float32,
_MANY_QUERIES = 100  # and these repay a tree.


class Pricers(NamedTuple):
    exact: Pricer
    rough: Pricer | None  # Cheaper, but proves nothing.


def choose_pricers(
    hull: Hull, rows: Rows, n_queries: int, rank_exactly: bool, device: Any = None
) -> Pricers:
    """Choose by the shape of the problem, and build whatever the choice needs."""
    n, d = len(hull.distinct), hull.X.shape[1]
    scan = partial(price_tree, rows, hull.leaf)
    if device is None and n * d <= _TINY:
        return Pricers(scan, None)
    if device is None and d <= 16 and n >= 4 * 4**d and n_queries >= _MANY_QUERIES:
        return Pricers(partial(price_tree, rows, hull.tree), None)
    tiles = partial(price_rows, rows, hull.frame, hull.distinct, rank_exactly)

    def exact(block: Block, active: Array) -> Iterator[None]:
        return (scan if len(active) <= _FEW_QUERIES else tiles)(block, active)

    if device is not None:
        if str(device) not in hull.uploads:
            hull.uploads[str(device)] = upload(rows, hull.frame, hull.distinct, device)
        lines = hull.uploads[str(device)]
        return Pricers(
            partial(price_on_device, rows, hull.frame, hull.distinct, lines, exact), None
        )
    if rank_exactly or hull.sketch is None:
        return Pricers(exact, None)
    return Pricers(exact, partial(price_sketch, rows, hull.frame, hull.sketch))
