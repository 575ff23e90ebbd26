"""The typical size of each column, whatever noise and sentinels it holds.

A column's *spread* is the 90th percentile of its real deviations from the median. Unlike the
range it ignores outliers, and unlike the median deviation it sees a column that is mostly
one value. A deviation is not real if it is rounding noise on such a value, or if it is gross.

That is a guess, good for choosing a metric. Tolerances use the *safe spread*, which is the
smaller scale wherever the column could have two. See "Spread" in ``docs/numerics.rst``.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.vectors import Array
from ..tolerances import (
    FLOAT32_NOISE,
    FLOAT64_NOISE,
    GROSS_DEVIATION,
    GROSS_STEP,
    LARGEST_FLAG,
    SENTINEL_PRODUCT,
)


class Columns(NamedTuple):
    medians: Array  # (d,) Each is a value of its column.
    spreads: Array  # (d,) 0 only for a constant column.
    safe_spreads: Array  # (d,) Likewise, and never larger.


def sample_size(d: int) -> int:
    """Give the number of rows from which columns are described."""
    return min(max(2**19 // d, 64), 4096)


def describe_columns(sample: Array, box: Array) -> Columns:
    """Describe the columns from a sample of the rows, and the box (2, d) of all of them."""
    (size, d), ranges = sample.shape, box[1] - box[0]
    values = np.array(sample.T, np.float64, order="C")
    medians = np.sort(values)[:, size // 2].copy()
    deviations = np.sort(np.abs(values - medians[:, None]))

    def deviation_at(ranks: Array) -> Array:
        return deviations[np.arange(d), np.minimum(ranks, size - 1)]

    noise = _noise(medians, box[1] - medians, sample.dtype)
    first_real = np.sum(deviations <= noise[:, None], axis=1)
    median_real = deviation_at((first_real + size - 1) // 2)
    is_gross = deviations[:, 1:] / GROSS_DEVIATION > median_real[:, None]
    is_gross &= deviations[:, 1:] / GROSS_STEP > deviations[:, :-1]
    first_gross = np.c_[is_gross, np.ones(d, bool)].argmax(axis=1) + 1
    n_real = first_gross - first_real
    spreads = np.where(n_real > 0, deviation_at(first_gross - 1 - (n_real + 8) // 10), ranges)

    # If over a quarter of the rows hardly deviate, all the others may hold sentinels. The
    # larger their deviations are, the likelier that is, and the less they are believed.
    quartile = size // 4
    is_doubtful = (deviations[:, quartile] < spreads / GROSS_DEVIATION) & (spreads > 0)
    safe = np.where(is_doubtful, LARGEST_FLAG**2 / np.maximum(spreads, LARGEST_FLAG), np.inf)
    # Nor is anything believed beyond a gross step between two real deviations.
    lower, upper = deviations[:, quartile:-1], deviations[:, quartile + 1 :]
    is_step = (upper / GROSS_DEVIATION > lower) & (lower > noise[:, None])
    safe = np.minimum(safe, lower.min(axis=1, where=is_step, initial=np.inf))
    return Columns(medians, spreads, np.minimum(safe, spreads))


def _noise(medians: Array, peaks: Array, dtype: np.dtype) -> Array:
    """Give the deviation that counts as 0 in columns that rise this far above their medians.

    Flags with noise of 1e-16 differ only in their unit from measurements among sentinels
    of 1e16. So this is not free of units: the scale that is nearer 1 is the real one.
    """
    share = FLOAT64_NOISE if dtype == np.float64 else FLOAT32_NOISE
    with np.errstate(divide="ignore", over="ignore"):
        of_peaks = np.minimum(share * peaks, SENTINEL_PRODUCT / peaks)
    return np.maximum(of_peaks, share / 4 * np.abs(medians))
