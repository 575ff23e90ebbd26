"""What the solver knows about a block of queries between two passes over the rows.

Every question put to the rows is a *probe*: an origin, a direction v and a curvature κ.
A row whose edge from the origin is e has the *violation* ``v @ e - κ |e|² / 2``.

- κ = 0 is a hyperplane through the origin, and a violating row lies beyond it.
- κ > 0 is a sphere through the origin, and a violating row lies within it.
- With v = 0 and the query as origin, the largest violations are the nearest neighbours.

A *pass* keeps the rows of largest violation as the query's *pool*.
"""

from typing import NamedTuple

import numpy as np

from .vectors import Array

# The stages of a query, in order.
SEEDING = 0  # Its probe asks for neighbours.
DESCENDING = 1  # Its probe asks for rows that bring the hull nearer.
LOCALISING = 2  # Its point is known, and its probe asks for more local rows.
DONE = 3

STATE = np.dtype(
    [
        ("stage", np.intp),
        ("group", np.intp),  # The rows of this group are left out.
        ("bar", np.float64),  # A lower bound above this settles the query,
        ("blur", np.float64),  # once it also clears the data's rounding along the normal.
        ("upper", np.float64),
        ("lower", np.float64),
        ("radius", np.float64),  # The root of Σ αᵢ |xᵢ - q|², once the weights are local.
        ("size", np.intp),  # The number of rows in its support.
        ("steps", np.intp),
        ("extent", np.float64),  # The largest `face.extent` so far: rounding is carried.
        # The probe.
        ("length", np.float64),  # |v|
        ("curvature", np.float64),
        ("level", np.float64),  # What the lower bound would be with no violation.
        ("noise", np.float64),  # A violation counts above noise |e| (|v| + κ |e|)
        ("slack", np.float64),  # plus this.
        ("jitter", np.float64),  # Each violation is lowered by this times a tie-breaker.
        ("lift", np.float64),  # The same amount for the origin, added back.
        # The pass.
        ("count", np.intp),  # The number of rows in the pool.
        ("cutoff", np.float64),  # A row needs a larger violation to join the pool.
        ("opening", np.float64),  # The cutoff with which an exact pass begins.
        ("highest", np.float64),  # No violation exceeds this.
        ("certified", np.bool_),  # The pass was exact, and the probe has not moved since.
        ("careful", np.bool_),  # See `face`.
        ("separated", np.bool_),  # The present probe proves a distance above the bar.
        ("has_walked", np.bool_),  # The probe passes through the whole support.
        ("gave_up", np.bool_),  # The most local weights were not found.
        ("converged", np.bool_),
    ],
    align=True,
)


class Goal(NamedTuple):
    """What to solve, and when to stop."""

    tol: float
    locality: float
    rounding: float  # The relative error of a query's values,
    magnitudes: Array  # (d,) and what to add to them for the size of the rows' values.
    max_steps: int
    n_candidates: int  # How many rows of the pool are loaded into a face at once.
    pool_only: bool  # The hull is that of the first pool: the nearest rows.
    most_local: bool


class Block(NamedTuple):
    """The state of m queries."""

    states: Array  # (m,) of STATE
    queries: Array  # (m, d), in the user's units
    supports: Array  # (m, capacity)
    mixtures: Array  # (m, capacity)
    residuals: Array  # (m, d)
    origins: Array  # (m, d), in the user's units
    normals: Array  # (m, d), v times the scale, to multiply differences in those units
    pools: Array  # (m, twice the size of a pool)
    violations: Array  # (m, twice the size of a pool)


def new_block(queries: Array, capacity: int) -> Block:
    m, d = queries.shape
    states = np.zeros(m, STATE)
    states["curvature"], states["opening"], states["bar"] = 1, -np.inf, np.inf
    return Block(
        states=states,
        queries=queries,
        supports=np.empty((m, capacity), np.intp),
        mixtures=np.empty((m, capacity)),
        residuals=np.empty((m, d)),
        origins=queries.copy(),
        normals=np.zeros((m, d)),
        pools=np.empty((m, 0), np.intp),
        violations=np.empty((m, 0)),
    )


def used_places(block: Block) -> Array:
    """Mark the places in ``supports`` and ``mixtures`` that hold a row."""
    return np.arange(block.supports.shape[1]) < block.states["size"][:, None]


def with_pools(block: Block, size: int) -> Block:
    """Replace the pools by empty ones of another size."""
    shape = (len(block.states), 2 * size)
    return block._replace(pools=np.empty(shape, np.intp), violations=np.empty(shape))


def widened(block: Block, capacity: int) -> Block:
    """Make room for larger supports."""
    padding = ((0, 0), (0, capacity - block.supports.shape[1]))
    return block._replace(
        supports=np.pad(block.supports, padding), mixtures=np.pad(block.mixtures, padding)
    )
