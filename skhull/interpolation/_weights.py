"""Weights in proportion to rᵢ^−p, for distances rᵢ to the sites.

They are computed as (r_min / rᵢ)^p, divided by their sum. Those ratios are at most 1, so no
power of them overflows. At a site, r_min is 0 and all the weight goes to that site.
"""

import numpy as np

from .._engine import allocating_kernel
from .._typing import Array


def singular_weights(distances: Array, power: float) -> Array:
    """Overwrite each row of distances with weights in proportion to distance^−power."""
    _weigh(distances, distances.min(axis=1), float(power))
    return distances


@allocating_kernel
def _weigh(distances: Array, nearest: Array, power: float) -> None:
    ratios = np.empty(distances.shape[1])
    for i in range(len(distances)):
        row, least = distances[i], nearest[i]
        for j in range(len(row)):
            ratios[j] = 1.0 if row[j] == least else least / row[j]
        _raise(ratios, power, row)
        total = 0.0
        for j in range(len(row)):
            total += row[j]
        for j in range(len(row)):
            row[j] /= total


@allocating_kernel
def _raise(bases: Array, power: float, out: Array) -> None:
    """Set ``out`` to ``bases ** power``, by repeated squaring, which overwrites ``bases``.

    Unlike ``pow``, that runs on vectors.
    """
    whole, fraction = divmod(power, 1.0)
    out[:] = 1.0
    if fraction:
        for j in range(len(out)):
            out[j] = bases[j] ** fraction
    while whole:
        whole, odd = divmod(whole, 2.0)
        for j in range(len(out)):
            out[j] *= bases[j] if odd else 1.0
            bases[j] *= bases[j]
