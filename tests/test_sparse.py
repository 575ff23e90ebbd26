"""Sparse rows stay sparse, and give the answers of their dense form."""

import pickle
import signal
import tracemalloc
from contextlib import nullcontext
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, highs_weights, nnls_distances, with_dense_parts
from routes import staying_sparse
from scipy import sparse
from scipy.linalg import block_diag
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

import skhull
from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullMembership,
    HullOutlierDetector,
    PerturbationDisplay,
    SupportDisplay,
)
from skhull._engine import (
    Hull,
    Packing,
    Problem,
    Resources,
    SparseTable,
    Table,
    solve,
    table_of,
    tuning,
)
from skhull._engine.certificate import misses
from skhull._engine.sparse.edges import Frame, price
from skhull._engine.sparse.search import Search


@pytest.fixture
def sparse_route():
    with staying_sparse():
        yield


def counts(n, d, length=8, seed=0):
    """Count the terms of documents that are drawn by Zipf's law."""
    rng, shares = np.random.default_rng(seed), 1 / np.arange(1, d + 1)
    terms = rng.choice(d, n * length, p=shares / shares.sum())
    return sparse.csr_array(
        (np.ones(n * length), (np.arange(n * length) // length, terms)), (n, d)
    )


def texts(n, d):
    """Give rows with a copy and an empty one, and new, empty, old and mixed queries."""
    rows = normalize(counts(n + 8, d)).toarray()
    X = np.vstack([rows[:n], rows[:1], np.zeros(d)])
    return X, np.vstack([rows[n:], np.zeros(d), X[:2], X[2:5].mean(axis=0)])


KINDS = {
    "unit length": lambda X: X,
    "no empty row": lambda X: X[X.any(axis=1)],
    "flags": lambda X: X > 0,
    "counts": lambda X: np.rint(3 * X).astype(int),
    "signed float32": lambda X: (X * np.sin(np.arange(X.shape[1]) * X)).astype(np.float32),
    "beside a date": lambda X: np.c_[X, 1.7e9 + X[:, 0]],
}


@pytest.mark.parametrize("kind", KINDS)
def test_table_tells_what_the_dense_one_does(kind):
    X = KINDS[kind](texts(150, 300)[0]).astype(float)
    found, expected = SparseTable(sparse.csr_array(X)), Table(X)
    for name in ("hashes", "box", "representatives", "columns"):
        assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize("kind", KINDS)
def test_projection(kind, sparse_route):
    X, Q = texts(150, 300)
    X, Q = KINDS[kind](X), KINDS[kind if kind != "no empty row" else "unit length"](Q)
    result = ConvexHullProjector().fit(sparse.csr_array(X)).project(sparse.csr_array(Q))
    assert_certified(with_dense_parts(result), X, Q)
    assert_allclose(result.distances, nnls_distances(X, Q), atol=1e-9)
    expected = ConvexHullProjector().fit(X).project(Q)
    assert_allclose(result.weights.toarray(), expected.weights.toarray(), atol=1e-8)


def test_weights_are_the_most_local_of_those_that_cancel(rng, sparse_route):
    X = np.kron(np.diag(rng.uniform(1, 2, 30)), [[1], [-1]]) + np.eye(30)[0]
    X = np.vstack([X, 9 * np.eye(30)[0]])
    query = 1.01 * np.eye(30)[:1]
    weights = ConvexHullProjector().fit(sparse.csr_array(X)).project(query).weights
    assert_allclose(weights.toarray()[0], highs_weights(X, query[0]), atol=1e-9)


@pytest.mark.parametrize("n_apart", [0, tuning.MOST_SETTLED_ROWS])
def test_weights_are_the_most_local_on_a_face(n_apart, rng, sparse_route):
    """Some rows share a plane, and each of the others has a column of its own."""
    X = block_diag(np.c_[rng.random((40, 2)), np.ones(40)], np.eye(n_apart))
    X = np.c_[X, np.ones(len(X))]
    point = X[np.r_[:3, 40 : len(X)]].mean(axis=0)
    query = point + np.eye(len(point))[-1:]
    result = ConvexHullProjector().fit(sparse.csr_array(X)).project(query)
    assert_certified(result, X, query)
    assert_allclose(result.weights.toarray()[0], highs_weights(X, point), atol=1e-10)


def test_a_pass_bounds_the_exact_violations(rng):
    X = (
        rng.normal(size=(40, 30))
        * 10.0 ** rng.integers(-9, 9, 30)
        * (rng.random((40, 30)) < 0.5)
    )
    hull, direction = Hull(SparseTable(sparse.csr_array(X))), rng.normal(size=30)
    frame = Frame(hull)
    lows, highs = price(frame.edges, np.arange(40), direction, 0.3)
    for low, high, edge in zip(lows, highs, X[frame.rows] / hull.unit, strict=True):
        terms = zip(map(Fraction, edge), map(Fraction, direction), strict=True)
        assert (
            Fraction(low)
            < sum(e * (v - Fraction(0.3) * e / 2) for e, v in terms)
            < Fraction(high)
        )
    assert np.all(highs - lows < 1e-13)


def test_usual_queries_need_no_dense_solve():
    X = normalize(counts(2020, 3000, length=20))
    with patch.object(Search, "_solve_densely", side_effect=AssertionError):
        assert ConvexHullProjector().fit(X[20:]).project(X[:20]).converged.all()


def test_a_support_too_large_for_a_gram_matrix(rng):
    lengths = rng.uniform(1, 3, tuning.MOST_SPARSE_GRAM_ROWS + 1000)
    projector = ConvexHullProjector().fit(sparse.diags_array(lengths))
    result = projector.project(sparse.csr_array((1, len(lengths))))
    assert result.converged.all()
    assert_allclose(result.distances, np.sum(lengths**-2) ** -0.5, rtol=1e-12)
    assert_allclose(result.weights.toarray()[0], lengths**-2 / np.sum(lengths**-2), rtol=1e-7)


def test_a_large_support_beside_a_long_shared_column(rng, sparse_route):
    """Gradient steps crawl on these rows."""
    lengths, signs = rng.uniform(1, 3, 600), np.resize([10.0, -10.0], 600)
    X = sparse.hstack([sparse.diags_array(lengths), signs[:, None]])
    with (
        patch.object(tuning, "MOST_SPARSE_GRAM_ROWS", 128),
        patch.object(tuning, "MOST_SPARSE_STEPS", 500),
        patch.object(Search, "_solve_densely", side_effect=AssertionError),
    ):
        result = ConvexHullProjector().fit(X).project(sparse.csr_array((1, 601)))
    weights = np.linalg.solve((X @ X.T).toarray(), np.ones(600))
    assert_allclose(result.weights.toarray()[0], weights / weights.sum(), rtol=1e-6)


def untidy(X):
    """Store each value as two halves, in falling order, and then a 0."""
    rows, columns = np.nonzero(X)
    entries = [
        [(k, X[i, k] / 2) for k in columns[rows == i][::-1]] * 2 + [(0, 0)]
        for i in range(len(X))
    ]
    indices, data = zip(*(entry for row in entries for entry in row), strict=True)
    return sparse.csr_matrix((data, indices, np.cumsum([0, *map(len, entries)])), X.shape)


FORMATS = "csc_matrix", "coo_array", "lil_array", "dok_array", "bsr_array", "dia_array"


@pytest.mark.parametrize("form", [untidy, *(getattr(sparse, name) for name in FORMATS)])
def test_formats(form, sparse_route):
    X, Q = texts(30, 40)
    projector = ConvexHullProjector().fit(form(X))
    assert isinstance(projector.rows_, sparse.csr_array)
    assert projector.rows_.nnz == np.count_nonzero(X)
    assert_allclose(projector.transform(form(Q))[:, 0], nnls_distances(X, Q), atol=1e-12)


def test_the_users_matrix_is_neither_changed_nor_shared():
    X, _ = texts(30, 40)
    matrix = untidy(X)
    projector = ConvexHullProjector().fit(matrix)
    assert_array_equal(matrix.indices, untidy(X).indices)
    matrix = sparse.csr_array(X)
    projector.fit(matrix)
    matrix.data[:] = 7
    assert_array_equal(projector.rows_.toarray(), X)


@pytest.mark.parametrize("is_faster_dense", [False, True])
@pytest.mark.parametrize("rows", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("queries", [np.asarray, sparse.csr_array])
def test_results_are_sparse_if_rows_and_queries_are(rows, queries, is_faster_dense):
    X, Q = texts(40, 60)
    y, expected = np.arange(len(X)) % 3, ConvexHullProjector().fit(X).project(Q)
    with patch("skhull._engine.sparse.table.is_faster_dense", return_value=is_faster_dense):
        projector = ConvexHullProjector(output=("distance", "residual")).fit(rows(X))
        projector = pickle.loads(pickle.dumps(projector))
        proofs = HullMembership().fit(rows(X)).separate(queries(Q))
        classifier = HullDistanceClassifier().fit(rows(X), y)
    result, features = projector.project(queries(Q)), projector.transform(queries(Q))
    kind = sparse.csr_array if rows is queries is sparse.csr_array else np.ndarray
    for each in result.points, result.residuals, features, proofs.normals:
        assert isinstance(each, kind)
    assert isinstance(classifier.project(queries(Q))[0].points, kind)
    assert sparse.issparse(projector.rows_) == (rows is sparse.csr_array)
    assert abs(result.points - expected.points).max() < 1e-12
    assert abs(features - np.c_[expected.distances, expected.residuals]).max() < 1e-12
    assert_array_equal(proofs.inside, expected.distances == 0)
    assert_array_equal(
        classifier.predict(queries(Q)), HullDistanceClassifier().fit(X, y).predict(Q)
    )


def test_the_route_follows_size_and_density(rng):
    assert isinstance(table_of(counts(50, 300)), Table)
    assert isinstance(table_of(counts(1000, 3000)), SparseTable)
    full = sparse.csr_array(rng.random((1000, 600)).round())
    assert isinstance(table_of(full), Table)
    with config_context(working_memory=1):
        assert isinstance(table_of(full), SparseTable)


@pytest.mark.parametrize(
    "model",
    [
        ConvexHullProjector(output=("weights", "projection")),
        ConvexHullProjector(output="residual", leave_one_out=False),
        HullDistanceClassifier(n_neighbors=5),
    ],
    ids=repr,
)
def test_leaving_out(model, sparse_route):
    X, _ = texts(40, 60)
    y, groups = np.arange(len(X)) % 3, np.arange(len(X)) // 4 if model.leave_one_out else None
    found = model.fit_transform(sparse.csr_array(X), y, groups)
    assert abs(found - model.fit_transform(X, y, groups)).max() < 1e-9


@pytest.mark.parametrize("output", ["projection", ("distance", "residual")])
def test_a_table_of_sparse_features_must_fit_in_memory(output):
    X, projector = counts(10, 20_000), ConvexHullProjector(output=output)
    projector.set_output(transform="pandas").fit(X)
    with config_context(working_memory=1):
        assert len(projector.transform(X[:2])) == 2
        for method in projector.transform, projector.fit_transform:
            with pytest.raises(ValueError, match=r"20,000 columns.*Keep them sparse"):
                method(X)


def test_score_and_reference_solvers(sparse_route):
    X, Q = np.split(texts(60, 40)[0], [40])
    found = ConvexHullProjector().fit(sparse.csr_array(X)).score(sparse.csr_array(Q))
    assert_allclose(found, ConvexHullProjector().fit(X).score(Q), rtol=1e-9)
    projector = ConvexHullProjector(solver="gradient_projection").fit(sparse.csr_array(X))
    found = projector.transform(sparse.csr_array(Q[:3]))
    assert_allclose(found[:, 0], nnls_distances(X, Q[:3]), rtol=1e-6)


@pytest.mark.parametrize("limit", [{"max_steps": 1}, {"working_memory": 0.001}], ids=str)
def test_a_solve_that_is_cut_short_names_its_limit(limit, sparse_route):
    X, _ = texts(200, 100)
    projector = ConvexHullProjector(max_steps=limit.get("max_steps")).fit(sparse.csr_array(X))
    with (
        config_context(working_memory=limit.get("working_memory")),
        pytest.warns(ConvergenceWarning) as caught,
    ):
        result = projector.project(X.mean(axis=0, keepdims=True))
    (message,) = (str(each.message) for each in caught)
    assert {name for name in ("max_steps", "working_memory") if name in message} == set(limit)
    assert not result.converged.any()
    assert result.lower_bounds == 0 <= result.distances


def traced_peak(work):
    work()  # Compiling takes memory too.
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("offset", [0, 1e-8])
@pytest.mark.parametrize("n", [400, tuning.MOST_SPARSE_GRAM_ROWS + 100])
def test_the_mean_of_many_rows_needs_no_dense_solve(n, offset, rng):
    """Each row has columns of its own, so the only weights are equal ones."""
    own = sparse.kron(sparse.diags_array(rng.uniform(1, 2, n)), np.ones((1, 2)))
    X = sparse.csr_array(sparse.hstack([own, counts(n, 100, length=1)]))
    query = X.mean(axis=0)[None]
    query[0, :2] += offset / np.sqrt(2) * np.array([1, -1])  # That is normal to every row.
    with patch.object(Search, "_solve_densely", side_effect=AssertionError):
        result = ConvexHullProjector().fit(X).project(query)
        assert HullMembership().fit(X).contains(query) == (not offset)
    assert_allclose(result.distances, offset, rtol=1e-6)
    assert_allclose(result.lower_bounds, offset, rtol=1e-3)
    assert_allclose(result.weights.toarray(), 1 / n, rtol=1e-9)


def test_checking_weights_makes_no_copy_of_the_query_for_each_row(rng, sparse_route):
    X = sparse.hstack([counts(1000, 5000), 1.7e9 + rng.random((1000, 1))], format="csr")
    hull, weights = Hull(table_of(X)), sparse.csr_array(rng.dirichlet(np.ones(1000), 2))
    Q = weights.toarray()[:1].repeat(2, axis=0) @ X
    assert traced_peak(lambda: misses(hull, Q, weights)) < 2e6  # The copies take 24 MB.
    found = misses(hull, Q, weights)
    expected = misses(Hull(Table(X.toarray())), Q, weights)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


def widened(X, d=2**25):
    """Move the columns of rows apart, so that there are d."""
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, X.indices * (d // X.shape[1]), X.indptr), (X.shape[0], d))


def narrowed(X, d):
    step = X.shape[1] // d
    if not sparse.issparse(X):
        return X[:, : d * step : step]
    return sparse.csr_array((X.data, X.indices // step, X.indptr), (X.shape[0], d)).toarray()


@pytest.mark.parametrize(
    "work",
    [
        lambda X, Q: ConvexHullProjector().fit(X).project(Q),
        lambda X, Q: ConvexHullProjector(output=("projection", "residual")).fit_transform(X),
        lambda X, Q: ConvexHullProjector().fit(X).score(X),
        lambda X, Q: HullMembership().fit(X).separate(Q),
        lambda X, Q: HullDistanceClassifier().fit(X, np.arange(22) % 2).predict(Q),
    ],
    ids=["project", "fit_transform", "score", "separate", "predict"],
)
def test_memory_follows_the_stored_values(work):
    X, Q = map(widened, texts(20, 256))
    assert traced_peak(lambda: work(X, Q)) < 4e6  # One byte for each column would be 34 MB.


@pytest.mark.parametrize("stays_sparse", [False, True])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_array.toarray])
def test_empty_columns_change_no_answer(form, stays_sparse):
    (X, Q), d = texts(40, 256), 256
    Q = np.vstack([Q, -Q[:2], 1e-200 * Q[0]])
    assert Q[:, ~X.any(axis=0)].any()

    def answers(X, Q, restore):
        y, projector = np.arange(42) % 2, ConvexHullProjector(output="residual").fit(X)
        result, classifier = projector.project(Q), HullDistanceClassifier().fit(X, y)
        membership = HullMembership().fit(X)
        proof, gap = membership.separate(Q), skhull.hull_gap(X, Q[:3])
        outside = np.flatnonzero(~proof.inside)
        heights = restore(proof.normals[outside]) @ np.vstack([restore(X), restore(Q)]).T
        assert np.all(heights[:, :42] <= proof.offsets[outside, None])
        assert np.all(heights[:, 42:][:, outside].diagonal() > proof.offsets[outside])
        vectors = result.points, result.residuals, projector.transform(Q), gap.normal[None]
        vectors += projector.clip(Q), classifier.project(Q)[1].residuals
        numbers = result.distances, result.lower_bounds, proof.inside, membership.depth(Q)
        numbers += classifier.transform(Q), gap.distance, projector.score(X)
        return *map(restore, vectors), *numbers, projector.vertices()

    with staying_sparse() if stays_sparse else nullcontext():
        found = answers(widened(X, 2**17), form(widened(Q, 2**17)), lambda x: narrowed(x, d))
    for values, expected in zip(found, answers(X, Q, np.asarray), strict=True):
        assert_allclose(values, expected, atol=1e-9)


def test_packed_rows_break_ties_as_dense_ones_do():
    X, query = widened(np.eye(16), 2**17), sparse.csr_array((1, 2**17))

    def nearest(rows):
        packing, problem = Packing(rows), Problem(n_neighbors=3)
        return solve(Hull(packing.table_of(rows)), packing.pack(query), problem, Resources())

    found, expected = nearest(X), nearest(X.toarray())
    assert_array_equal(found.weights.indices, expected.weights.indices)


def test_queries_that_would_overflow(sparse_route):
    with pytest.raises(ValueError, match="overflow"):
        ConvexHullProjector().fit(sparse.eye_array(2)).transform(sparse.csr_array([[1e200, 0]]))


def test_displays_draw_sparse_images(pyplot):
    X, Q = texts(30, 16)
    for display, shown in (SupportDisplay, "projection"), (PerturbationDisplay, "projections"):
        found, expected = (
            display.from_estimator(
                ConvexHullProjector().fit(form(X)), form(Q[:1]), image_shape=(4, 4)
            )
            for form in (sparse.csr_array, np.asarray)
        )
        assert_allclose(getattr(found, shown), getattr(expected, shown), atol=1e-12)


def test_progress(capsys, sparse_route):
    X, Q = map(sparse.csr_array, texts(30, 40))
    ConvexHullProjector(verbose=True).fit(X).transform(Q)
    HullMembership(verbose=True).fit(X).contains(Q)
    bars = capsys.readouterr().err.splitlines()
    for name in "ConvexHullProjector", "HullMembership":
        assert "12/12" in [bar for bar in bars if name in bar][-1]


def test_ctrl_c(interruptible):
    X, passes, make_pass = normalize(counts(3000, 3000)), [], Search._price

    def counted(*arguments):
        passes.append(None)
        if len(passes) == 10:
            signal.raise_signal(signal.SIGINT)
        return make_pass(*arguments)

    with patch.object(Search, "_price", counted), pytest.raises(KeyboardInterrupt):
        ConvexHullProjector(n_jobs=1).fit(X).project()
    assert len(passes) < 3000


DETECTED = {
    "text": lambda X: X,
    "counts": lambda X: np.rint(3 * X),
    "offset": lambda X: np.c_[X, 5 + X[:, 0], X[:, 1] > 0],
    "table": lambda X: X * 10.0 ** (np.arange(X.shape[1]) % 5),
    "narrow table": lambda X: X[:, :12],
}


@pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, {}) for kind in DETECTED] + [("text", {"metric": "euclidean", "per_class": True})],
)
def test_detector(kind, options, sparse_route):
    X, Q = map(DETECTED[kind], texts(70, 520))
    Q[0, 3], Q[1, :9], Q[2, -1] = 40, 1, np.nan if not options else -3
    y, groups = np.arange(len(X)) % 2, np.arange(len(X)) // 3
    detectors = [
        HullOutlierDetector(n_neighbors=8, false_alarm_rate=0.1, **options).fit(
            form(X), y, groups
        )
        for form in (sparse.csr_array, np.asarray)
    ]
    found, expected = detectors
    assert sparse.issparse(found.rows_)
    assert_allclose(found.calibration_scores_, expected.calibration_scores_, rtol=1e-7)
    report = expected.report(Q)
    assert report["flagged"].any()
    assert_allclose(expected.p_values(sparse.csr_array(Q)), report["p_value"])
    assert_allclose(found.p_values(Q), report["p_value"])
    columns = report.columns.drop(["support", "weights"])  # Equal weights come in any order.
    pd.testing.assert_frame_equal(found.report(sparse.csr_array(Q))[columns], report[columns])


def test_terms_that_training_lacks_raise_no_false_alarms():
    """Nearly every document has one, in a vocabulary that was not learnt from the rows."""
    X = normalize(counts(400, 5000))
    assert np.mean(HullOutlierDetector().fit(X[:100]).predict(X[100:]) < 0) < 0.1


def test_an_empty_training_row_does_not_vouch_for_new_terms():
    X = sparse.block_diag([sparse.csr_array((1, 8)), normalize(counts(100, 600))])
    query = sparse.csr_array(np.isin(np.arange(608), [6, 7])[None] / np.sqrt(2))
    assert HullOutlierDetector().fit(X).report(query).loc[0, "blame"][:2] == [6, 7]


def test_an_audit_of_very_wide_rows_says_that_it_compares_them_as_wholes():
    X = counts(200, 5000)
    with config_context(working_memory=1):
        audit = HullOutlierDetector().fit(X[:100]).audit(X[100:])
    assert audit.verdict == "ok"
    assert audit.findings == ["With over 4,096 columns, rows are only compared as wholes."]


def test_detector_on_its_own_rows_and_in_an_audit(sparse_route):
    X, Q = texts(40, 50)
    X[0, 3] = Q[0, 3] = 40
    forms = sparse.csr_array, np.asarray
    found, expected = (HullOutlierDetector(n_neighbors=8).fit(form(X)) for form in forms)
    columns = ["flagged", "reason", "distance", "p_value", "out_of_range"]
    pd.testing.assert_frame_equal(found.report()[columns], expected.report()[columns])
    assert found.audit(sparse.csr_array(Q)).to_html() == expected.audit(Q).to_html()


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (ConvexHullProjector(), "project"),
        (HullMembership(), "separate"),
        (HullDistanceClassifier(), "predict"),
        (HullOutlierDetector(), "report"),
    ],
    ids=str,
)
def test_memory(model, method):
    X = normalize(counts(400, 50_000))  # Either half would take 80 MB if it were dense.
    y = np.arange(200) % 2

    def work(n):
        getattr(model.fit(X[:n], y[:n]), method)(X[-n:])

    with config_context(working_memory=16):
        work(30)  # Compiling takes memory too.
        tracemalloc.start()
        work(200)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 40e6


@pytest.mark.parametrize("queries", [np.asarray, sparse.csr_array])
def test_geometry_is_that_of_dense_rows(queries, rng):
    X, Q = np.split(rng.random((70, 4)) * (rng.random((70, 4)) < 0.5), [60])

    def geometry(X, Q):
        projector = skhull.ConvexHullProjector().fit(X)
        depths, gap = skhull.HullMembership().fit(X).depth(Q), skhull.hull_gap(X, -Q[:4] * 2)
        moved = projector.clip(2 * Q), projector.clip(2 * Q, towards=X[[0]])
        return depths, gap.distance, projector.vertices(), *moved

    with staying_sparse():
        found = geometry(sparse.csr_array(X), queries(Q))
    for values, expected in zip(found, geometry(X, Q), strict=True):
        assert_allclose(values, expected, atol=1e-9)


def test_clipping_towards_a_text_or_a_row():
    pipe = skhull.Pipeline([CountVectorizer(), ConvexHullProjector()])
    pipe.fit(["cat", "cat cat", "cat dog"])
    for towards in "cat", ["cat"]:
        assert_allclose(pipe.clip(["cat cat cat dog dog"], towards), [[1.5, 0.5]])
    assert_allclose(pipe[-1].clip([[3, 2]], sparse.coo_array([1, 0])), [[1.5, 0.5]])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("other", [np.asarray, sparse.csr_array])
def test_gap_is_that_of_dense_rows(kind, other, sparse_route):
    A, B = np.split(KINDS[kind](normalize(counts(180, 300)).toarray()), [160])
    gap = skhull.hull_gap(sparse.csr_array(A), other(B))
    assert gap.converged
    assert_allclose(gap.distance, skhull.hull_gap(A, B).distance, rtol=1e-8)
    A, B = (each.astype(float) - A[0] for each in (A, B))
    assert_allclose(np.linalg.norm(gap.weights_b @ B - gap.weights_a @ A), gap.distance)
    assert_allclose((B @ gap.normal).min() - (A @ gap.normal).max(), gap.distance)


def test_a_gap_needs_no_dense_rows():
    X = normalize(counts(400, 50_000))  # Either half would take 80 MB if it were dense.
    skhull.hull_gap(X[:9], X[-9:])  # Compiling takes memory too.
    tracemalloc.start()
    assert skhull.hull_gap(X[:200], X[200:]).converged
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
