"""Sparse rows: time in sparse products, memory, and where the dense route takes over.

``python -m benchmarks.sparse`` needs no data. Its documents are drawn by Zipf's law, and
weighted by TF-IDF. A *product* is one ``X @ v`` in SciPy. All times are on one thread.
``--small`` gives only the first row, which releases that made rows dense can run too.
"""

import sys
import tracemalloc
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from skhull import ConvexHullProjector, HullDistanceClassifier, HullMembership

from .timing import print_table, seconds

# Rows, terms, the mean number of words, and queries.
SMALL, LARGE = (9_000, 8_500, 9, 200), (100_000, 200_000, 150, 20)
NEAR_THE_CHOICE = [
    (100, 300, 8, 100),
    (300, 1000, 8, 100),
    *((5000, 1000, words, 100) for words in (8, 25, 50, 200)),
    *((30_000, 1000, words, 100) for words in (8, 30, 100)),
]


def documents(n: int, d: int, words: int, m: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Give n training rows and m queries."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, d + 1)
    starts = np.r_[0, np.cumsum(1 + rng.poisson(words - 1, n + m))].astype(np.int32)
    terms = rng.choice(d, starts[-1], p=shares / shares.sum()).astype(np.int32)
    counts = sparse.csr_array((np.ones(len(terms)), terms, starts), (n + m, d))
    counts.sum_duplicates()
    rows = sparse.csr_array(TfidfTransformer().fit_transform(counts))
    return rows[:n], rows[n:]


def milliseconds(method, Q: sparse.csr_array) -> float:
    method(Q[:2])
    return 1000 * seconds(lambda: method(Q)) / Q.shape[0]


def costs(shape: tuple[int, int, int, int]) -> list[object]:
    X, Q = documents(*shape)
    product = 1000 * seconds(lambda: X @ np.ones(X.shape[1]), repeats=9)
    projector = ConvexHullProjector(n_jobs=1).fit(X)
    distance, whole = milliseconds(projector.transform, Q), milliseconds(projector.project, Q)
    del projector
    tracemalloc.start()
    assert ConvexHullProjector(n_jobs=1).fit(X).project(Q).converged.all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    name = "{:,} x {:,}".format(*X.shape)
    return [name, size / 1e6, peak / 1e6, distance, distance / product, whole, whole / product]


def other_estimators() -> Iterator[list[object]]:
    X, Q = documents(*SMALL)
    membership = HullMembership(n_jobs=1).fit(X)
    yield ["contains, new documents", milliseconds(membership.contains, Q)]
    yield [
        "contains, means of two rows",
        milliseconds(membership.contains, (X[:50] + X[-50:]) / 2),
    ]
    classifier = HullDistanceClassifier(n_jobs=1).fit(X, np.arange(X.shape[0]) % 10)
    yield ["predict, 10 random classes", milliseconds(classifier.predict, Q)]


def both_routes(shape: tuple[int, int, int, int]) -> list[object]:
    (X, Q), times = documents(*shape), []
    for is_dense in True, False:
        with patch("skhull._engine.sparse.table.is_faster_dense", return_value=is_dense):
            times.append(milliseconds(ConvexHullProjector(n_jobs=1).fit(X).transform, Q))
    return ["{:,} x {:,}".format(*X.shape), np.prod(X.shape) / X.nnz, *times]


if __name__ == "__main__":
    shapes = [SMALL] if "--small" in sys.argv else [SMALL, LARGE]
    header = ["Rows", "Matrix, MB", "Peak, MB", "transform, ms", "in products"]
    print_table([*header, "project, ms", "in products"], map(costs, shapes))
    if LARGE in shapes:
        print_table(["On the smaller", "ms a query"], other_estimators())
        header = ["Rows", "Cells for each nonzero", "Dense, ms", "Sparse, ms"]
        print_table(header, map(both_routes, NEAR_THE_CHOICE))
