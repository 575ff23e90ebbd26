"""Choosing a pricer by the shape of the problem. All give the same answers."""

from .. import tuning
from ..data.hull import Hull
from ..tolerances import LARGEST_FLOAT32_ERROR, MOST_BYTE_COLUMNS, float32_error
from .byte_sweep import HAS_BYTE_PRODUCT
from .device import DevicePricer
from .integers import IntegerPricer
from .products import ProductPricer
from .protocol import Pricer, Workload
from .quantised import suits_bytes
from .sketch import SketchPricer, byte_sketch_of, sketch_of
from .tree import ScanPricer, TreePricer


def choose_pricer(hull: Hull, workload: Workload) -> Pricer:
    """Choose for a table in this process, and build whatever index the choice needs."""
    n, d = len(hull.distinct), len(hull.scale)
    if float32_error(d) > LARGEST_FLOAT32_ERROR:
        return ScanPricer(hull, workload)
    if workload.device is not None:
        return DevicePricer(hull, workload)
    if n * d <= tuning.TINY_TABLE:
        return ScanPricer(hull, workload)
    # A tree prunes well only if each axis has been split a few times.
    is_dense = d <= tuning.MOST_TREE_COLUMNS and n >= 4 ** (d + 1)
    if is_dense and workload.n_queries >= tuning.MANY_QUERIES:
        return TreePricer(hull, workload)
    if not workload.allows_heuristics:
        return ProductPricer(hull, workload)
    is_large = d >= tuning.FEWEST_BYTE_COLUMNS and n >= tuning.FEWEST_BYTE_ROWS
    may_use_bytes = HAS_BYTE_PRODUCT and is_large and d <= MOST_BYTE_COLUMNS
    uses_bytes = may_use_bytes and hull.cached(suits_bytes)
    exact = (IntegerPricer if uses_bytes else ProductPricer)(hull, workload)
    sketch = hull.cached(
        byte_sketch_of if uses_bytes else sketch_of, n_threads=workload.n_threads
    )
    return exact if sketch is None else SketchPricer(exact, sketch)
