"""The constants on which only speed and memory rest. None can falsify a proof.

Each group names the benchmark that shows its effect: ``python -m benchmarks.NAME``.
"""

# Working sets. `projection`, `shapes`
MOST_SEEDS = 128  # The nearest rows with which a query begins.
FEWEST_THRESHOLD_SEEDS, MOST_THRESHOLD_SEEDS = 12, 64  # The same, if a crude plane may do.
USUAL_WORKING_SET, LARGEST_WORKING_SET = 192, 4096
# Rows for each of the support. A first walk may have to replace all of it, and gets more.
ROWS_PER_PLANE_VERTEX, ROWS_PER_SPHERE_VERTEX = 3, 12
PATIENCE = 4  # After this many certified passes, working sets double with each.
# A crowded query gets a sample of this many rows, at least as many of the best, and patience.
SAMPLED_ROWS, SAMPLED_PATIENCE, MOST_SAMPLED_COLUMNS = 384, 12, 32
PASS_ENTRIES = 2**22  # The most places in all working sets of one pass.

# The active set. `projection`, `shapes`
BATCH_OF_ENTRANTS = 16  # The rows that are loaded at once, or a quarter of the support.
FEWEST_CHOLESKY_COLUMNS = 16  # With fewer, a Gram matrix saves nothing.
GRAM_ROWS = 256  # The rows of the Gram matrix in one product.

# Walks. `shapes`, `methods`
LARGE_SIMPLEX = 8  # A walk from a larger support first fetches the query's neighbours.
SPHERE_OFFSET = 64  # How many edge lengths outside the hull a first sphere is centred.
LARGEST_FIRST_FACE = 24  # A first walk from a larger support starts at one row instead,
SHORT_STRIDE, LONG_STRIDE = 2.0**-3, 2.0**20  # with the first of these strides.
STRIDE_GROWTH = 4
WALK_SHORTLIST = 36  # The rows that a step scores, or a quarter of the columns.

# Reproducible solves. `methods`
# With more columns than the first, and a sketch, or than the second, most queries are outside
# and have unique weights. Then a quick solve is tried first.
MOST_REPRODUCIBLE_COLUMNS, MOST_REPRODUCIBLE_UNSKETCHED = 24, 128

# Membership. `methods`
MOST_METRICS = 24  # The most further attempts at one query. More than three are rare.
IDLE_COLUMN = 2.0**-30  # A normal hardly uses a column in which it is this much smaller.

# The choice of a pricer. `projection`, `methods`
TINY_TABLE = 2**11  # With this few values, a scan costs less than setting up a product.
FEW_QUERIES = 3  # These do not repay the conversion of every row to float32,
MANY_QUERIES = 100  # and these repay a tree.
MOST_TREE_COLUMNS, LEAF_SIZE = 16, 12

# Products. `projection`
TILE_BYTES = 3 * 2**19  # The augmented rows of one product, and its scores, fit the cache.
TILE_SCORES, TILE_QUERIES = 2**16, 256
SHORTLIST_SHARE, SHORTLIST_EXTRA = 16, 4  # Ranking k rows first lists k + k / 16 + 4.
DEVICE_SCORES = 2**26  # `device`

# Sketches. `projection`
MOST_HEURISTIC_PASSES = 6
FEW_STEPS = 4  # A query that took no more has had what heuristic passes can give it.
MOST_SHELL_COLUMNS, SHELL_SHARE, SMALLEST_SHELL = 24, 16, 1024
FEWEST_SKETCHED_ROWS = 4096
BASIS_SAMPLE, BASIS_ITERATIONS = 2048, 2
LEAST_EXPLAINED_VARIANCE = 0.6

# Screening of classes. `methods`, `shapes`
SCREENING_RANK, FEWEST_SCREENED_ROWS = 56, 512
SMALL_CLASS = 256  # For these, the least solve costs far more than a plain product.

# Threads and pieces of work. `footprint`
BRIEF_WORK = 2**22  # Operations that take about as long as starting a thread,
BRIEF_SUPPORT = 256  # if no support can be larger than this.
# The most queries in a block, for rows of fewer columns than each first number.
LARGEST_BLOCKS = (8, 4096), (256, 2048), (float("inf"), 1024)
CHUNK_VALUES = 2**20  # The values in one temporary array.
CALL_VALUES = 2**24  # The values in one call of a kernel that cannot be interrupted.

# Shards. `cluster`
FETCHED_ROWS = 1024  # About how many rows one query fetches, for the size of a block.
