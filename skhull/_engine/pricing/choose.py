"""Choosing a pricer by the shape of the problem. All give the same answers."""

from .. import tuning
from ..data.hull import Hull
from ..tolerances import LARGEST_FLOAT32_ERROR, float32_error
from .device import DevicePricer
from .products import ProductPricer
from .protocol import Pricer, Workload
from .sketch import SketchPricer, sketch_of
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
    if workload.allows_heuristics:
        sketch = hull.cached(sketch_of, n_threads=workload.n_threads)
        if sketch is not None:
            return SketchPricer(hull, workload, sketch)
    return ProductPricer(hull, workload)
