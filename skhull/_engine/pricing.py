"""Choosing how to pass over the rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from sklearn import get_config

from .device import price_on_device, upload
from .hull import Hull
from .rows import Rows
from .sketch import Sketch, price_sketch, principal_sketch, shell_sketch
from .state import Block
from .tiles import price_rows
from .tree import grow, price_tree, single_leaf
from .vectors import Array

# Fills the pools of the active queries of a block, and yields whenever it can be stopped.
Pricer = Callable[[Block, Array], Iterator[None]]

_TINY = 2**11  # With this few values, scanning costs less than setting up a product.
_FEW_QUERIES = 3  # These do not repay the conversion of every row to float32,
_MANY_QUERIES = 100  # and these repay a tree.


class Pricers(NamedTuple):
    exact: Pricer
    rough: Pricer | None = None  # Cheaper, but proves nothing.
    n_rough: int = 6  # The most rough passes that a query should take.


def choose_pricers(
    hull: Hull,
    rows: Rows,
    n_queries: int,
    rank_exactly: bool,
    device: Any = None,
    n_threads: int = 1,
) -> Pricers:
    """Choose by the shape of the problem, and build whatever the choice needs."""
    n, d = len(hull.distinct), hull.X.shape[1]
    scan = partial(price_tree, rows, single_leaf(hull.distinct, hull.box))
    if device is None and n * d <= _TINY:
        return Pricers(scan)
    if device is None and d <= 16 and n >= 4 ** (d + 1) and n_queries >= _MANY_QUERIES:
        tree = hull.aid("tree", grow, hull.rows, hull.distinct, hull.box)
        return Pricers(partial(price_tree, rows, tree))
    common = (rows, hull.frame, hull.distinct)

    def exact(block: Block, active: Array) -> Iterator[None]:
        if len(active) <= _FEW_QUERIES:
            return scan(block, active)
        return price_rows(*common, rank_exactly, block, active)

    if device is not None:
        lines = hull.aid(f"lines on {device}", upload, *common, device)
        return Pricers(partial(price_on_device, *common, lines, exact))
    sketch = None if rank_exactly else hull.aid("sketch", _sketch, hull, n_threads)
    if sketch is None:
        return Pricers(exact)
    n_rough = min(n * d // sketch.lines.size, 6)  # Together they cost less than an exact one.
    return Pricers(exact, partial(price_sketch, rows, hull.frame, sketch), n_rough)


def _sketch(hull: Hull, n_threads: int) -> Sketch | None:
    """Make a stand-in for the rows, in at most their share of half the working memory."""
    n, d = len(hull.distinct), hull.X.shape[1]
    room = int(get_config()["working_memory"] * 2**20 / 2 / 4 * n / len(hull.X))
    common = (hull.rows, hull.frame, hull.distinct)
    if d <= 24 and (size := min(n // 16, room // (d + 2))) >= 1024:
        return shell_sketch(*common, size)
    rank = min(max(d // 8, 23), 256, room // n)
    if 16 <= rank <= d / 2.5 and n >= 4096:
        return principal_sketch(*common, rank, n_threads)
    return None
