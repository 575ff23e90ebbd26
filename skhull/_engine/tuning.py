"""The constants on which only speed and memory rest. None can falsify a proof.

Each group names the benchmark that shows its effect: ``python -m benchmarks.NAME``.
"""

# Working sets. `projection`, `shapes`
MOST_SEEDS = 96  # The nearest rows with which a query begins.
FEWEST_THRESHOLD_SEEDS, MOST_THRESHOLD_SEEDS = 12, 64  # The same, if a crude plane may do.
USUAL_WORKING_SET, LARGEST_WORKING_SET = 160, 4096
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
SMALL_PENALTY, LARGE_PENALTY = 2.0**-3, 2.0**20  # with the first of these penalty parameters.
PENALTY_GROWTH = 4
WALK_SHORTLIST = 36  # The rows that a step scores, or a quarter of the columns.

# Solves on a Gram matrix. `projection`, `shapes`
SMALLEST_BLOCK_SUPPORT = 24  # From this size on, rows enter and leave in blocks,
BLOCK_PATIENCE = 3  # until so many exchanges in a row have left no fewer faulty rows.
UPDATE_SHARE = 8  # A factor is updated if at most one row in so many changes.
FEWEST_LAPACK_ROWS = 8  # Fewer are factored one by one.

# The first attempt, on a stored Gram matrix. `projection`, `shapes`
MOST_GRAM_ROWS, GRAM_ROWS_PER_COLUMN = 1000, 64  # With more, pricing them in float64 loses,
MOST_THRESHOLD_GRAM_ROWS = 300  # and sooner if column generation could stop early.
GRAM_ENTRIES_PER_QUERY = 2**11  # Each query repays so much of the matrix,
QUERIES_PER_CALL = 8  # and the call itself as much as so many queries.
# More rows repay if the median of a sample of queries has this share of their variance or less,
DEEP_SAMPLE, DEEP_VARIANCE = 64, 1 / 8
DEEP_ROWS_PER_COLUMN, DEEP_ROWS_PER_QUERY = 8, 256  # up to so many.
# A simplex of so few rows starts from its best affine mixture, if so little of it is negative.
MOST_AFFINE_START_ROWS, MOST_NEGATIVE_WEIGHT = 64, 1.0
GRAM_TILE_VALUES, GRAM_TILE = 2**13, 256  # A tile fits the cache, or has up to so many queries.
GRAM_BLOCK = 2**14  # The most queries in a block.

# Reproducible solves. `methods`
# With more columns than the first, a quick solve is tried first if it settles most of the
# queries that probe it. With more than the second it always is: most are outside, and unique.
MOST_REPRODUCIBLE_COLUMNS, MOST_PROBED_COLUMNS, QUERIES_PER_PROBE = 24, 128, 24

# Membership. `methods`
MOST_METRICS = 24  # The most further attempts at one query. More than three are rare.
LIKE_COLUMNS, NARROW_COLUMN = 2, 2**10  # The widest column's width over the median's and any.

# The choice of a pricer. `projection`, `methods`
TINY_TABLE = 2**11  # With this few values, a scan costs less than setting up a product.
FEW_QUERIES = 3  # These do not repay the conversion of every row to float32,
MANY_QUERIES = 100  # and these repay a tree.
MOST_TREE_COLUMNS, LEAF_SIZE = 16, 12

# Leaving groups out. `groups`
SKIPS_PER_INDEXED_ROW = 16  # Indexing a row costs as much as so many skips, and one a column.

# Products. `projection`
TILE_BYTES = 3 * 2**19  # The augmented rows of one product, and its scores, fit the cache.
TILE_SCORES, TILE_QUERIES = 2**16, 256
SHORTLIST_SHARE, SHORTLIST_EXTRA = 16, 4  # Ranking k rows first lists k + k / 16 + 4.
DEVICE_SCORES = 2**26  # `device`

# Products of bytes. `projection`
FEWEST_BYTE_COLUMNS, FEWEST_BYTE_ROWS = 32, 1024
# In a sample of so many rows, the thickness must be so many times what a row's bytes lose.
THICKNESS_SAMPLE, LEAST_BYTE_THICKNESS = 64, 6
FEW_BYTE_QUERIES = 6  # These do not repay a panel.
STRIP_TILES = 16
DOUBT_PER_COLUMN = 32  # Rows in doubt: at most about this times d over the largest byte.

# Rough descents. `projection`
ROUGH_ENTRANTS, MOST_ROUGH_ROUNDS = 16, 32
# A residual is lost in the rounding if it is shorter than so many steps of a byte,
ROUGH_ZERO = 0.25
ROUGH_NOISE = 1.5  # or than so many times the likely error of a mixture of bytes.
MOST_ROUGH_PASSES = 8

# Sketches. `projection`
MOST_HEURISTIC_PASSES = 6
FEW_STEPS = 4  # A query that took no more has had what heuristic passes can give it.
MOST_SHELL_COLUMNS, SHELL_SHARE, SMALLEST_SHELL = 24, 16, 1024
FEWEST_SKETCHED_ROWS = 4096
COLUMNS_PER_COMPONENT, FEWEST_BYTE_COMPONENTS, FEWEST_BYTE_SKETCHED_ROWS = 8, 32, 8192
BASIS_SAMPLE, BASIS_ITERATIONS = 2048, 2
LEAST_EXPLAINED_VARIANCE = 0.6

# Screening of classes. `methods`, `shapes`
SCREENING_RANK, FEWEST_SCREENED_ROWS = 56, 512
SMALL_CLASS = 256  # For these, the least solve costs far more than a plain product.

# Threads and pieces of work. `footprint`
BRIEF_WORK = 2**22  # Operations that take about as long as starting a thread.
UNWATCHED_WORK = 2**28  # The most in a kernel that Ctrl-C has to wait for.
# The most queries in a block, for rows of fewer columns than each first number.
LARGEST_BLOCKS = (8, 4096), (256, 2048), (float("inf"), 1024)
CHUNK_VALUES = 2**20  # The values in one temporary array.
CALL_VALUES = 2**24  # The values in one call of a kernel that cannot be interrupted.

# Sparse rows. `sparse`
SMALL_DENSE_COPY, CELLS_PER_NONZERO = 2**16, 64  # Up to either, rows are made dense.
MOST_UNPACKED_COLUMNS = 2**16  # Rows of up to so many keep their empty columns.
SPARSE_SEEDS, SPARSE_THRESHOLD_SEEDS = 128, 32
MOST_SPARSE_GRAM_ROWS = 2048  # A larger working set is solved by gradient steps.
# The dense engine takes over after so many passes, each of so many steps,
MOST_SPARSE_PASSES, MOST_SPARSE_STEPS = 32, 4096
SHORT_RESIDUAL = 2.0**-16  # or if a residual is this short beside its rows.
MOST_SETTLED_ROWS = 256  # More rows are first refined, and their independent ones set aside.
LARGEST_SPARSE_BLOCK = 32

# Shards. `cluster`
FETCHED_ROWS = 1024  # About how many rows one query fetches, for the size of a block.
