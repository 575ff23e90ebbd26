import dataclasses
import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn import config_context

from skhull.inspection import _pairwise, pairwise_summary


def with_outliers(X, value, every):
    X[::every, 0] = value
    return X


def with_near_ties(X):
    """Add a long and a short pair in 20 versions, which float32 cannot tell apart."""
    steps = np.eye(X.shape[1])[:20] * (1 + 1e-10 * X[:20, :1])
    return np.vstack([X, 50 * steps, X[20:40] + 0.5 * steps, -50 * steps])


FAMILIES = {
    "gaussian": lambda rng: rng.normal(size=(600, 30)),
    "line": lambda rng: np.sort(rng.normal(size=(600, 1)), axis=0),
    "offset": lambda rng: rng.normal(size=(600, 30)) + 1e12,
    "far clusters": lambda rng: rng.normal(size=(600, 30)) + 1e9 * rng.choice(3, (600, 1)),
    "mixed units": lambda rng: rng.normal(size=(600, 3)) * [1e12, 1, 1e-12],
    "near ties": lambda rng: with_near_ties(rng.normal(size=(600, 30))),
    "duplicates": lambda rng: rng.normal(size=(20, 30))[rng.choice(20, 600)],
    "lattice": lambda rng: 0.1 * np.array(list(itertools.product(range(5), repeat=4))),
    "one-hot": lambda rng: 0.3 * np.eye(600),
    "outlier": lambda rng: with_outliers(rng.normal(size=(600, 30)), 1e8, every=600),
    "fill values": lambda rng: with_outliers(rng.normal(size=(600, 30)), 1e100, every=50),
}


@pytest.fixture(params=["float32", "float64"])
def small_tiles(request, monkeypatch):
    """Make small inputs span several tiles, and start in either precision."""
    monkeypatch.setattr(_pairwise, "_LARGEST_TILE", 250)
    if request.param == "float32":
        monkeypatch.setattr(_pairwise, "_SMALL_JOB", 0)


def assert_summarises(summary, X, scale=1.0):
    distances = pdist(X) * scale
    for distance, (i, j), expected in [
        (summary.diameter, summary.farthest_pair, distances.max()),
        (summary.min_distance, summary.closest_pair, distances.min()),
    ]:
        assert i < j
        assert distance == pytest.approx(expected, rel=1e-13, abs=0)
        assert distance == pytest.approx(pdist(X[[i, j]])[0] * scale, rel=1e-13, abs=0)
    mean = distances.mean()
    assert abs(summary.mean_distance - mean) <= min(summary.mean_error, 1e-7 * mean)
    assert summary.mean_error <= (X.shape[1] + 8) * 1e-6 * mean


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("family", FAMILIES)
def test_agrees_with_pdist(family, rng):
    X = FAMILIES[family](rng)
    assert_summarises(pairwise_summary(X), X)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("scale", [2.0**-950, 1e-30, 1e30, 2.0**950])
def test_extreme_scales(scale, rng):
    X = rng.normal(size=(300, 5))
    assert_summarises(pairwise_summary(X * scale), X, scale)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize(
    "family", ["offset", "duplicates", "lattice", "one-hot", "outlier", "fill values"]
)
def test_few_pairs_are_measured_one_by_one(family, rng, monkeypatch):
    measured, measure = [], _pairwise.paired_distances

    def counting(A, B, i, j):
        measured.append(len(i))
        return measure(A, B, i, j)

    monkeypatch.setattr(_pairwise, "paired_distances", counting)
    X = FAMILIES[family](rng)
    pairwise_summary(X)
    assert sum(measured) < 0.05 * len(X) ** 2 / 2


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        sparse.csr_array,
        lambda X: X.astype(np.uint8).reshape(-1, 2, 2, 3),
        lambda X: X.astype(np.float16),
    ],
)
def test_data_as_users_hold_it(hold, rng):
    X = rng.integers(256, size=(50, 12)).astype(float)
    assert_summarises(pairwise_summary(hold(X)), X)


@pytest.mark.parametrize("X", [[[1, 2], [4, 6]], [[3, 3]] * 4, [[0.0], [1.0], [-0.0]]])
def test_smallest_inputs(X):
    assert_summarises(pairwise_summary(X), np.array(X, float))


def test_follows_working_memory(rng):
    X = rng.normal(size=(3000, 4))
    pairwise_summary(X[:10])  # compiles
    with config_context(working_memory=2):
        tracemalloc.start()
        summary = pairwise_summary(X)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 2 * 2**20
    assert_summarises(summary, X)


def test_real_images(data_file):
    with np.load(data_file("mnist.npz")) as file:
        images = file["X_test"][:1000]
    assert_summarises(pairwise_summary(images), images.reshape(1000, -1).astype(float))


def test_result_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        pairwise_summary([[0], [1]]).diameter = 2


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([[1, 2]], "at least 2 rows"),
        ([1, 2, 3], "Expected 2D"),
        ([[0], [np.nan]], "NaN"),
        ([[-1e308], [1e308]], "overflow"),
    ],
)
def test_bad_input_is_named(X, cause):
    with pytest.raises(ValueError, match=cause):
        pairwise_summary(X)
