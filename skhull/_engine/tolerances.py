"""The constants on which correctness rests.

Each names the section of ``docs/numerics.rst`` that derives it, and ``tests/test_bounds.py``
checks the bounds against exact arithmetic. Constants that only speed rests on are in `tuning`.
"""

import numpy as np
from numba.extending import register_jitable

EPS = 2.0**-52

# "Range". Squares and products of lengths neither overflow nor vanish within these.
LARGEST_VALUE = 1e300
FARTHEST_QUERY = 1e100  # In units of the hull, as are all lengths below.
SHORTEST_LENGTH = 2.0**-400
SMALLEST_SPREAD = SHORTEST_LENGTH / 2.0**-44  # Below this, typical rows would all be one.
NARROWEST_WIDTH = 2.0**-340  # The least unit of a column, as a share of its range.


@register_jitable
def float64_error(d: int) -> float:
    """Bound the rounding of a violation, relative to the sum of its terms' sizes.

    "Float64 scores". It covers our sum, and once more that of whoever checks the proof.
    """
    return (d + 8) * EPS


@register_jitable
def float32_error(d: int) -> float:
    """Bound the rounding of a product of augmented rows likewise. "Float32 bounds"."""
    return (d + 8) * 2.0**-23


LARGEST_FLOAT32_ERROR = 0.25  # Beyond this, that bound is not proved.
# "Float32 bounds". What one term can lose to underflow, even if subnormals are flushed.
FLOAT32_UNDERFLOW = 2.0**-120
# The least scale of a column in that bound: as a share of its range, and as a length.
FLOAT32_WIDTH_SHARE, FLOAT32_WIDTH = 2.0**-40, 2.0**-60

# "Integer bounds". It covers the few float32 roundings on the way to a bound, whatever d is.
QUANTISING_ERROR = 2.0**-20
SMALLEST_STEP = 2.0**-50  # Between whole numbers, so that nothing in a bound underflows.
MOST_BYTE_COLUMNS = 2**15  # So many products of two bytes fit in 32 bits.

# "Zero". A residual this much shorter than the extent of its face ends a solve as inside,
ZERO = 2.0**-44
# but a distance is 0 only if the final weights miss in each column by at most the first share
# of that column's size, or in a constant column by the second of its value.
CERTIFIED_ZERO, VALUE_ROUNDING = 16 * ZERO, 32 * EPS
WALK_ZERO = 4 * ZERO  # A walk that ends this near its point has reached it.
# A residual is recomputed if it has passed through faces this many times as large as its own,
# or if it is taken for 0, that many times. A restart can gain up to 13 digits.
STALE_EXTENT, STALE_ZERO_EXTENT, MOST_RESTARTS = 2.0**10, 8.0, 24
# A row that moves a point by less than this share of the other rows' moves gets no weight.
NEGLIGIBLE_MOVE = 16 * EPS

# "Optimality". A row may enter if its violation exceeds the relative tolerance times
# |e| (|v| + κ |e|), plus the absolute one times |v| min(|v|, 1).
RELATIVE_OPTIMALITY, ABSOLUTE_OPTIMALITY = 4 * EPS, 1e-12
WALK_OPTIMALITY = 16 * EPS  # The relative one for the Delaunay programme.
WALK_PATIENCE = 32  # Steps for each vertex, after which a walk takes itself to be cycling.
# A crude bound on the rounding of a score may cost this share of the distance.
CRUDE_BOUND_LOSS = 2.0**-34
# A distance has converged when its bounds differ by no more than the first share of itself,
# plus the second of the longest edge of its support, or of the hull's unit if that is more.
RELATIVE_GAP, ABSOLUTE_GAP = 1e-10, 1e-12
# That length counts as at most so many times the size of the columns that the residual is in.
WIDEST_RATIO = 2.0**8

# "The factor". Cholesky refuses a pivot below this share of its edge's length.
CHOLESKY_PIVOT = 2.0**-12
# QR calls an edge dependent below the first share, and gives it the second as its pivot.
DEPENDENT_PIVOT, STAND_IN_PIVOT = 2 * EPS, 2.0**-100
SMALLEST_LOCALITY = 2.0**-100  # A smaller penalty counts as none.

# "A stored Gram matrix". A row is dependent if its pivot is below this share of its length,
GRAM_PIVOT = 2.0**-22
GRAM_OPTIMALITY = 8 * EPS  # and may enter if its violation is above this share of the entries.
LARGEST_GRAM_RADIUS = 2.0**10  # In spreads. With a farther row, no matrix is stored.
LIGHT_WEIGHT = 2.0**-26  # A smaller weight may be rounding, and is refined.
THINNEST_REFINED = 2.0**-16  # The least pivot that refinement mends, as a share of the radius.
CANCELLING_MOMENT = 2.0**-8  # A moment below this share of its terms is summed from the rows.

# "Far rows". A hyperplane is tilted away from edges this many times its face's extent,
# unless that would turn it by more than the second angle.
FAR_EDGE, LARGEST_TILT = 2.0**10, 2.0**-34
TILT_MARGIN = 4  # How far behind it they end up, in `float64_error` of |e| |v|.

# "Wide columns". They are shrunk to so many times the root of a distance times its size.
SHRUNK_WIDTHS = 2.0**24, 2.0**30, 2.0**18, 2.0**12, 2.0**36
# With each, a column counts as idle if its share of the residual is below one of these.
IDLE_COLUMNS = 2.0**-12, 2.0**-4, 2.0**-12, 2.0**-4, 1.0
SLIGHT_MISS = 2.0**-16  # Weights that miss by this share of a column's size keep their simplex.

# "Ties". The symbolic perturbation of a cost, relative to the squared edges of a simplex,
PERTURBATION = 2.0**-32
# which is chosen again if the simplex shrinks until it is this coarse.
COARSE_PERTURBATION = 2.0**-24
# Scores are lowered by up to this share, so that none tie,
TIE_BREAK = 2.0**-8
# or by this one among the nearest rows that a user asked for. So little lets scores collide,
# and some spare rows are fetched in case.
NEIGHBOUR_TIE_BREAK, SPARE_NEIGHBOURS = 2.0**-32, 8
ZERO_TIE_BREAK = 2.0**-900  # The same for scores of 0, as an amount.
# Weights may not be unique if a row is this near the supporting hyperplane,
ALTERNATIVE_DISTANCE = 2.0**-30
# or if a pivot is this small beside the extent of the face.
THIN_PIVOT = 2.0**-10
# Distances to classes tie within these shares of themselves and of the columns' spreads.
RELATIVE_TIE, ABSOLUTE_TIE = 1e-9, 1e-11

# "Spread". Deviations below this share of a column's peak can be noise, by its precision,
FLOAT64_NOISE, FLOAT32_NOISE = 2.0**-44, 2.0**-19
# unless they are above this divided by the peak, which is then taken for a sentinel.
SENTINEL_PRODUCT = 2.0**-10
# Deviations are gross from the first that is so many times the median one, and the one before.
GROSS_DEVIATION, GROSS_STEP = 2.0**20, 2.0**10
LARGEST_FLAG = 2.0**12  # In a column of mostly one value, a larger spread may be a sentinel.

# "Membership". The gap, in spreads of the columns, that counts as none by default.
DEFAULT_TOLERANCE = 1e-9
# Weights prove "inside" within these multiples of the tolerance and of the input-rounding
# margin, plus this share of the query's distance from the median, for the solve's rounding.
OUTER_TOLERANCE, OUTER_ROUNDING, SOLVE_ROUNDING = 1.125, 2.0, 2.0**-36


def precision(dtype: np.dtype) -> float:
    """Give the machine epsilon of a dtype's values, once they are in float64."""
    return max(float(np.finfo(dtype).eps), EPS) if dtype.kind == "f" else EPS
