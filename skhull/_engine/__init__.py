"""Arrays in, certified answers out. ``docs/architecture.rst`` is the map.

This is all that the rest of skhull imports, and the engine imports nothing from there.
"""

from .certificate import with_ties
from .data.hull import Hull
from .data.table import BaseTable, Table, check_peak
from .geometry.affine import AffineFrame, affine_frame
from .geometry.crossings import clipped, depths, upper_envelope
from .geometry.gap import find_gap
from .geometry.vertices import vertices
from .membership import Verdict, is_out_of_range, separate
from .pricing.device import check_device
from .problem import Groups, Problem, Resources, Solution, weight_matrix
from .reference import check_solver
from .runtime.batching import blocks, chunks
from .runtime.jit import allocating_kernel
from .screening import Screen
from .shards.table import IN_MEMORY, ShardedTable
from .solve import solve
from .sparse.packing import Packing
from .sparse.table import (
    Matrix,
    SparseTable,
    as_dense,
    as_sparse,
    by_column,
    check_dense_copy,
    less_row,
    table_of,
)
from .tolerances import DEFAULT_TOLERANCE, RELATIVE_TIE, precision

__all__ = [
    "DEFAULT_TOLERANCE",
    "IN_MEMORY",
    "RELATIVE_TIE",
    "AffineFrame",
    "BaseTable",
    "Groups",
    "Hull",
    "Matrix",
    "Packing",
    "Problem",
    "Resources",
    "Screen",
    "ShardedTable",
    "Solution",
    "SparseTable",
    "Table",
    "Verdict",
    "affine_frame",
    "allocating_kernel",
    "as_dense",
    "as_sparse",
    "blocks",
    "by_column",
    "check_dense_copy",
    "check_device",
    "check_peak",
    "check_solver",
    "chunks",
    "clipped",
    "depths",
    "find_gap",
    "is_out_of_range",
    "less_row",
    "precision",
    "separate",
    "solve",
    "table_of",
    "upper_envelope",
    "vertices",
    "weight_matrix",
    "with_ties",
]
