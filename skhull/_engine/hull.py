"""The hull of a set of rows: what is worked out once, and shared by all queries."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .rows import SHARED, Rows, as_rows, survey
from .threads import single_threaded_blas
from .tiles import Frame
from .vectors import EPS, Array

_LARGEST_VALUE = 1e300
_SAMPLE_VALUES = 2**19
_SURVEY_VALUES = 2**25


class Hull:
    """The convex hull of the rows of ``X``, which must not change afterwards.

    Parameters
    ----------
    X : ndarray of shape (n, d)
        Finite and C-contiguous; uint8, float16, float32 or float64. It is not copied.
    standardise : bool
        Measure each column in units of about its own spread, and ignore constant columns.
    box, typical : optional
        Those of a larger set of which ``X`` is a shard, so that all shards measure alike.

    Attributes
    ----------
    box : ndarray of shape (2, d)
        The least and greatest value of each column.
    members : ndarray
        The rows of the hull: all of them, unless it is a `part`.
    originals : ndarray
        For each member, the first that equals it.
    distinct : ndarray
        The rows that are their own originals. No others are ever priced.
    unit : float
        The distance that kernels call 1. For them, no column spans more than that.
    """

    def __init__(
        self,
        X: Array,
        *,
        standardise: bool = False,
        box: Array | None = None,
        typical: tuple[Array, Array] | None = None,
    ) -> None:
        n, d = X.shape
        self.X = X
        self.rows = as_rows(X, np.ones(d), np.empty(n, np.uint64), np.full(n, SHARED))
        self.box = np.array([X[0], X[0]] if box is None else box, np.float64)
        if typical is not None:
            self.typical = typical
        self.members, self.originals = np.arange(n), np.empty(n, np.intp)
        buckets, step = np.full(2 << n.bit_length(), -1), max(1, _SURVEY_VALUES // (d + 64))
        for start in range(0, n, step):
            stop = min(start + step, n)
            survey(self.rows, start, stop, self.box, buckets, self.originals, np.empty(d))
        self.distinct = np.flatnonzero(self.originals == self.members)

        peak = np.abs(self.box).max()
        check_peak(peak)
        self.ranges, scale = self.box[1] - self.box[0], self.rows.scale
        if standardise:
            medians, spreads = self.typical
            # A column that varies by rounding alone must not be blown up until it matters.
            floor = np.sqrt(precision(X.dtype)) * np.abs(medians)
            scale[:] = (self.ranges > 0) / power_of_two(np.maximum(spreads, floor))
        self.unit = float(power_of_two((self.ranges * scale).max() or (peak * scale).max()))
        scale /= self.unit

    @cached_property
    def typical(self) -> tuple[Array, Array]:
        """Each column's median and spread, from at most 4,096 evenly spaced rows.

        The spread is the 90th percentile of the deviations that are not 0. Unlike the
        range it ignores outliers, and unlike their median it sees sparse columns.
        """
        n, d = self.X.shape
        sample = np.array(self.X[:: sample_step(n, d)].T, np.float64, order="C")
        medians = np.sort(sample)[:, sample.shape[1] // 2].copy()
        deviations = np.sort(np.abs(sample - medians[:, None]))
        tails = (np.count_nonzero(deviations, axis=1) + 8) // 10
        spreads = deviations[np.arange(d), -1 - tails]
        spreads = np.where(spreads > 0, spreads, self.ranges)
        return medians, np.maximum(spreads, 2.0**-200 * self.ranges)

    @cached_property
    def magnitudes(self) -> Array:
        """How large each column's values typically are, for the sake of their rounding."""
        return np.abs(self.typical[0]) + 2 * self.typical[1]

    @cached_property
    def frame(self) -> Frame:
        medians, spreads = self.typical
        # The floors keep float32 from overflowing on an outlier.
        widths = np.maximum(spreads, 2.0**-40 * self.ranges) * self.rows.scale
        widths = np.where(self.ranges > 0, np.maximum(widths, 2.0**-60), 0)
        inverses = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 0)
        return Frame(medians, widths, inverses.astype(np.float32))

    @cached_property
    def standardised(self) -> "Hull":
        return Hull(self.X, standardise=True)

    @cached_property
    def aids(self) -> dict[str, Any]:
        """What has been built for these rows: a tree, a sketch, copies on devices."""
        return {}

    def aid(self, name: str, build: Callable[..., Any], *arguments: Any) -> Any:
        """Give the aid of this name, building it the first time."""
        if name not in self.aids:
            with single_threaded_blas():
                self.aids[name] = build(*arguments)
        return self.aids[name]

    def part(self, members: Array) -> "Hull":
        """Give the hull of some of the rows, which keep their numbers and are not copied."""
        part = Hull.__new__(Hull)
        for name in ("X", "rows", "box", "ranges", "unit", "typical", "frame"):
            setattr(part, name, getattr(self, name))
        _, first, inverse = np.unique(
            self.originals[members], return_index=True, return_inverse=True
        )
        part.members, part.originals = members, members[first][inverse]
        part.distinct = np.sort(members[first])
        return part

    def grouped(self, groups: Array) -> tuple[Rows, Array]:
        """Prepare to leave out ``groups`` (n,), which count from 0.

        A row with a copy in another group is never left out. Give the rows, and for each
        the copy that stands in for it when its own group is left out.
        """
        strays = np.flatnonzero(groups[self.members] != groups[self.originals])[::-1]
        labels, stand_ins = groups.astype(np.intp), np.arange(len(groups))
        labels[self.originals[strays]] = SHARED
        stand_ins[self.originals[strays]] = self.members[strays]
        return self.rows._replace(groups=labels), stand_ins


def check_peak(peak: float) -> None:
    """Refuse data whose largest absolute value could make a distance overflow."""
    if peak > _LARGEST_VALUE:
        raise ValueError(
            f"X has values beyond {_LARGEST_VALUE:g}, where distances overflow. Rescale it."
        )


def sample_step(n: int, d: int) -> int:
    """Give the spacing of the rows from which `Hull.typical` is found."""
    return -(-n // min(max(_SAMPLE_VALUES // d, 64), 4096))


def precision(dtype: np.dtype) -> float:
    """Give the relative rounding of the values of a dtype, once they are in float64."""
    return max(float(np.finfo(dtype).eps), EPS) if dtype.kind == "f" else EPS


def power_of_two(x: Array) -> Array:
    """Round up to a power of two whose inverse is finite. 0 gives 1."""
    return np.ldexp(1.0, np.maximum(np.frexp(x)[1], -1000))
