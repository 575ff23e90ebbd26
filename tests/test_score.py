"""The projector's score rewards structure beyond the mean and the covariance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import nnls_distances
from scipy.spatial.distance import cdist, pdist
from scipy.stats import special_ortho_group
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.preprocessing import FunctionTransformer

from skhull import ConvexHullProjector, Pipeline, WaveletTransformer

X, Q = np.split(load_digits().data[:500], [300])


def score(X, Q):
    return ConvexHullProjector().fit(X).score(Q)


def test_it_is_the_lead_over_mixed_queries(rng):
    a, b, c, d = (rng.permutation(Q) for _ in range(4))
    mixed = Q.mean(axis=0) + (a + b - c - d) / 2
    m, n = (np.median(cdist(each, X).min(axis=1)) for each in (mixed, Q))
    expected = (m - n) * np.median(nnls_distances(X, Q)) / np.mean(pdist(X) ** 2)
    assert_allclose(score(X, Q), expected, rtol=0.15)


def test_no_rotation_shift_unit_or_dtype_changes_it():
    rotation, expected = special_ortho_group.rvs(64, random_state=0), score(X, Q)
    assert_allclose(score(*(1e3 + 7 * each @ rotation for each in (X, Q))), expected, rtol=1e-9)
    for dtype in (np.uint8, np.float16, np.float32):
        assert_allclose(score(*((15 * each).astype(dtype) for each in (X, Q))), expected)


@pytest.mark.parametrize("rank", [1, 5, 20])
def test_correlated_noise_scores_about_zero(rank, rng):
    noise = rng.normal(size=(2, 300, rank)) @ rng.normal(size=(rank, 20))
    assert abs(score(*noise)) < 0.01 < score(X, Q) / 3


def test_a_small_space_and_one_far_query_do_not_win():
    assert score(X[:, 20:23], Q[:, 20:23]) == 0
    assert_allclose(score(X, np.vstack([Q, 30 * Q[:1]])), score(X, Q), rtol=0.3)


def test_folds_that_are_sorted_by_class_are_named():
    rows, _ = make_blobs(300, 20, centers=6, shuffle=False, random_state=0)
    with pytest.warns(UserWarning, match="shuffle the folds"):
        assert score(rows[:225], rows[225:]) < 0


def test_too_few_queries_are_refused():
    with pytest.raises(ValueError, match=r"at least 20 queries .* has 19"):
        score(X, Q[:19])
    assert score(X, Q[:20]) > 0


def test_mnist_brightness_loses_and_wavelets_change_nothing(data_file):
    images = np.load(data_file("mnist.npz"))["X_train"][:1200].reshape(-1, 784)
    brightness = FunctionTransformer(lambda X: X.mean(axis=1, keepdims=True).repeat(20, axis=1))
    spaces = ["passthrough", WaveletTransformer(image_shape=(28, 28)), PCA(20), brightness]
    pipe = Pipeline([("space", "passthrough"), ConvexHullProjector()])
    split = ShuffleSplit(1, test_size=200, random_state=0)
    search = GridSearchCV(pipe, {"space": spaces}, cv=split, refit=False).fit(images)
    pixels, wavelets, components, junk = search.cv_results_["mean_test_score"]
    assert_allclose(wavelets, pixels, rtol=1e-9)
    assert abs(junk) < min(pixels, components) / 5
