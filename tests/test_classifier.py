import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import highs_weights, nnls_distances
from sklearn.datasets import load_digits, load_iris, make_circles, make_moons

from skhull import HullDistanceClassifier, Pipeline, WaveletTransformer
from skhull._engine import Resources, Screen


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[:1000], y[:1000], X[1000:1200], y[1000:1200]


def penalised(X, q, locality):
    """The least score of one class, from a general QP solver."""
    qpsolvers = pytest.importorskip("qpsolvers")
    edges, n = X - q, len(X)
    costs = (edges**2).sum(axis=1)
    weights = qpsolvers.solve_qp(
        2 * (1 - locality) * edges @ edges.T,
        locality * costs,
        A=np.ones(n),
        b=np.ones(1),
        lb=np.zeros(n),
        solver="daqp",
        eta_prox=1e-12,
        primal_tol=1e-12,
    )
    return (1 - locality) * np.sum((weights @ edges) ** 2) + locality * weights @ costs


def test_distances_and_projections_are_those_of_each_class(digits):
    X, y, Q, _ = digits
    model, Q = HullDistanceClassifier().fit(X, y), Q[:5]
    expected = np.transpose([nnls_distances(X[y == label], Q) for label in range(10)])
    assert_allclose(model.transform(Q), expected)
    assert_allclose(model.decision_function(Q), -expected)
    for label, result in model.project(Q).items():
        assert_allclose(result.distances, expected[:, label])
        assert_allclose(result.weights @ X, result.points)
        assert set(y[result.weights.indices]) == {label}


@pytest.mark.parametrize("options", [{}, {"n_neighbors": 5}, {"locality": 0.1}])
@pytest.mark.parametrize("d", [1, 2, 4, 64])
def test_predict_is_the_best_decision(options, d, digits):
    X, y, Q, _ = digits
    columns = np.argsort(-X.var(axis=0))[:d]  # Few columns of integers tie in every way.
    model = HullDistanceClassifier(**options).fit(X[:, columns], y)
    decisions = model.decision_function(Q[:, columns])
    assert_array_equal(model.predict(Q[:, columns]), decisions.argmax(axis=1))


def test_pruning_many_small_classes_changes_nothing(rng):
    y = np.arange(600) % 60
    X, Q = rng.normal(size=(600, 8)) + rng.normal(size=(60, 8))[y], rng.normal(size=(50, 8))
    expected = np.argmin([nnls_distances(X[y == label], Q) for label in range(60)], axis=0)
    assert_array_equal(HullDistanceClassifier().fit(X, y).predict(Q), expected)


def test_screening_in_principal_components_changes_nothing(rng):
    y, decay = np.arange(1800) % 3, 0.95 ** np.arange(240)
    X = decay * (rng.normal(size=(1800, 240)) + rng.normal(size=(3, 240))[y]) + 1e6
    Q = X[:200] + np.linspace(0, 1, 200)[:, None] * (X[1:201] - X[:200]) + 0.01
    model = HullDistanceClassifier().fit(X, y)
    assert_array_equal(model.predict(Q), model.transform(Q).argmin(axis=1))
    assert Screen(model._hull, model._class_hulls.parts, Q, Resources()).components is not None


def test_one_gross_value_makes_no_ties():
    X, y = load_iris(return_X_y=True)
    X[0, 0] = 1e12
    assert HullDistanceClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_the_most_local_weights_break_ties(rng):
    X, y = rng.normal(size=(200, 2)), np.arange(200) % 2
    Q = 0.3 * rng.normal(size=(15, 2))
    radii = [
        [np.sqrt(highs_weights(rows, q) @ ((rows - q) ** 2).sum(axis=1)) for q in Q]
        for rows in (X[y == 0], X[y == 1])
    ]
    model = HullDistanceClassifier().fit(X, y)
    assert not model.transform(Q).any()
    assert_allclose(model.decision_function(Q), np.subtract(*radii), atol=1e-8)


@pytest.mark.parametrize("make", [make_moons, make_circles])
def test_overlapping_hulls(make):
    shape = {"factor": 0.5} if make is make_circles else {}
    X, y = make(1500, noise=0.15, random_state=0, **shape)
    assert HullDistanceClassifier().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.9


def test_dependent_rows_under_locality():
    model = HullDistanceClassifier(locality=0.1).fit([[0], [10], [4], [99]], [0, 0, 0, 1])
    assert model.transform([[5]])[0, 0] ** 2 == pytest.approx(0.456, abs=5e-4)


@pytest.mark.parametrize("d", [1, 2, 3, 8, 40])
@pytest.mark.parametrize("locality", [0.02, 0.1, 0.9])
@pytest.mark.parametrize("on_lattice", [False, True])
def test_penalised_score_agrees_with_a_qp_solver(d, locality, on_lattice, rng):
    X, Q = 2 * rng.normal(size=(60, d)), 2 * rng.normal(size=(6, d))
    X = np.round(X) if on_lattice else X
    model = HullDistanceClassifier(locality=locality).fit(X, np.zeros(60))
    expected = [penalised(X, q, locality) for q in Q]
    assert_allclose(model.transform(Q)[:, 0] ** 2, expected, rtol=1e-6)


@pytest.mark.parametrize(("n", "d", "offset"), [(40, 3, 0), (900, 2, 0), (900, 30, 1e7)])
def test_local_hulls_are_those_of_the_nearest_rows(n, d, offset, rng):
    X, Q = rng.normal(size=(n, d)), 2 * rng.normal(size=(110, d))
    X[n // 2 :] += offset  # Float32 cannot rank the rows of a far, tight cluster.
    Q[::2] += offset
    model = HullDistanceClassifier(n_neighbors=7).fit(X, np.zeros(n))
    nearest = (X[np.argsort(np.linalg.norm(X - q, axis=1))[:7]] for q in Q)
    expected = [nnls_distances(rows, [q])[0] for rows, q in zip(nearest, Q, strict=True)]
    assert_allclose(model.transform(Q)[:, 0], expected, atol=1e-11 * (1 + offset))


@pytest.mark.parametrize("labels", [["b", "a", "c"], [True, False, False], [7, -3, 10**12]])
def test_labels_and_one_row_classes(labels, rng):
    X = np.vstack([rng.random((500, 2)), [[5, 5], [-5, 5]]])
    model = HullDistanceClassifier().fit(X, labels[:1] * 500 + labels[1:])
    assert model.predict([[0.5, 0], [5, 4], [-5, 6]]).tolist() == labels


def test_the_papers_accuracy_on_mnist(data_file):
    data = np.load(data_file("mnist.npz"))
    pipe = Pipeline([WaveletTransformer(n_coefficients=100), HullDistanceClassifier()])
    pipe.fit(data["X_train"], data["y_train"])
    assert pipe.score(data["X_test"], data["y_test"]) >= 0.985
