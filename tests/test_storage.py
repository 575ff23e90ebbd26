"""Pickles, memory maps and memory."""

import os
import pickle
import pickletools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.ensemble import VotingClassifier

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullMembership,
    SimplicialRegressor,
)


@pytest.fixture
def small_memory():
    with config_context(working_memory=1):
        yield


@pytest.fixture
def mapped(tmp_path, rng, small_memory):
    np.save(tmp_path / "rows.npy", rng.normal(size=(5000, 100)).astype(np.float32))
    return np.load(tmp_path / "rows.npy", mmap_mode="r")


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (ConvexHullProjector, "transform"),
        (HullMembership, "contains"),
        (HullDistanceClassifier, "predict"),
        (SimplicialRegressor, "predict"),
    ],
)
def test_a_pickle_holds_the_rows_and_nothing_of_the_engine(estimator, method, rng):
    X, Q = rng.integers(256, size=(2, 3000, 200), dtype=np.uint8)
    model = estimator().fit(X, np.arange(3000) % 3)
    expected = getattr(model, method)(Q[:5])
    stored = pickle.dumps(model)
    names = {word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)}
    assert {name for name in names if name.startswith("skhull")} == {estimator.__module__}
    assert len(stored) < 1.2 * X.nbytes
    assert_array_equal(getattr(pickle.loads(stored), method)(Q[:5]), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_a_large_map_is_read_in_place(dtype, tmp_path, rng, small_memory):
    X, Q = (200 * rng.random((rows, 100)) for rows in (12_000, 6))
    np.save(tmp_path / "rows.npy", X.astype(dtype))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")[700:]
    model = ConvexHullProjector().fit(rows)
    assert np.shares_memory(model.rows_, rows)
    stored = pickle.dumps(model)
    assert len(stored) < 2000
    expected = ConvexHullProjector().fit(np.array(rows, float)).transform(Q)
    assert_allclose(pickle.loads(stored).transform(Q), expected, rtol=1e-10)


def test_a_small_map_is_copied(mapped):
    assert not np.shares_memory(ConvexHullProjector().fit(mapped[:100]).rows_, mapped)


def test_loading_fails_if_the_file_has_changed_or_gone(mapped, tmp_path):
    stored, path = pickle.dumps(HullMembership().fit(mapped)), tmp_path / "rows.npy"
    np.load(path, mmap_mode="r+")[1234, 5] += 1
    with pytest.raises(ValueError, match=r"rows\.npy.*changed"):
        pickle.loads(stored)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=r"rows\.npy.*gone"):
        pickle.loads(stored)
    path.write_bytes(b"short")
    with pytest.raises(ValueError, match="changed"):
        pickle.loads(stored)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_pickle_takes_the_rows_along_if_their_file_is_gone(is_replaced, mapped, tmp_path):
    model, Q = pickle.loads(pickle.dumps(ConvexHullProjector().fit(mapped))), 2 * mapped[:3]
    os.remove(mapped.filename)
    if is_replaced:
        np.save(mapped.filename, np.zeros_like(mapped))
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.rows_file_ is None
    assert_array_equal(loaded.rows_, mapped)
    assert_array_equal(loaded.transform(Q), model.transform(Q))


@pytest.mark.parametrize("n_rows", [1, 5000])
def test_rows_that_were_overwritten_are_not_stored(n_rows, mapped):
    model = HullMembership().fit(mapped)
    np.save(mapped.filename, np.zeros((n_rows, 100), np.float32))
    with pytest.raises(ValueError, match="changed since"):
        pickle.dumps(model)


@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.int64, "F")])
def test_the_maps_that_joblib_makes_count_as_memory(dtype, order, rng, small_memory):
    X, y = rng.integers(99, size=(2000, 100)).astype(dtype, order=order), np.arange(2000) % 2
    voters = VotingClassifier([("hull", HullDistanceClassifier())], n_jobs=2).fit(X, y)
    assert voters.estimators_[0].rows_file_ is None
    assert_array_equal(pickle.loads(pickle.dumps(voters)).predict(X[:6]), y[:6])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "?", ">f4"])
def test_a_large_map_is_not_widened(dtype, tmp_path, small_memory):
    np.save(tmp_path / "rows.npy", np.ones((12_000, 100), dtype))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    with pytest.raises(ValueError, match=f"not {rows.dtype}.*np.array"):
        ConvexHullProjector().fit(rows)
    assert_array_equal(ConvexHullProjector().fit(rows[:9]).rows_, 1)


def test_a_float16_map_allocates_little(tmp_path, rng, small_memory):
    np.save(tmp_path / "rows.npy", rng.random((10_000, 1000), np.float32).astype(np.float16))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    ConvexHullProjector().fit(rows[:9])  # Compile first.
    tracemalloc.start()
    ConvexHullProjector().fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 10


def test_a_large_map_that_cannot_be_read_in_place_is_refused(mapped):
    for rows in (np.load(mapped.filename, mmap_mode="r+"), mapped.T):
        with pytest.raises(ValueError, match="mode='r' and be C-contiguous"):
            ConvexHullProjector().fit(rows)


def test_a_large_map_of_images_is_read_in_place_or_refused(mapped):
    images = mapped.reshape(-1, 10, 10)
    assert np.shares_memory(ConvexHullProjector().fit(images).rows_, mapped)
    for scattered in (images.transpose(0, 2, 1), images[:, :, :9], images.T, images[::-1]):
        with pytest.raises(ValueError, match=r"be C-contiguous.*np.array"):
            ConvexHullProjector().fit(scattered)
    assert ConvexHullProjector().fit(images[:9, :, :9]).rows_.shape == (9, 90)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_rows_are_never_widened(dtype, rng):
    X = rng.integers(200, size=(60_000, 300), dtype=np.uint8).astype(dtype)
    ConvexHullProjector().fit(X[:500]).project(X[-9:])  # Compile first.
    tracemalloc.start()
    ConvexHullProjector().fit(X).project(X[:20] + 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes + 2 * X.size
