import pickle
import tracemalloc

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from skhull import WaveletTransformer
from skhull.features import _selection

SELECTIONS = ["variance", "qr", "laplacian", "coarsest"]
ESTIMATORS = [
    WaveletTransformer(),
    WaveletTransformer(wavelet="db2", level=None),
    WaveletTransformer(level=0),
    *(WaveletTransformer(n_coefficients=2, selection=rule) for rule in SELECTIONS),
]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ],
)
def test_checks_that_the_suite_omits(estimator, check):
    check("WaveletTransformer", estimator)


@pytest.fixture
def images(rng):
    """Smooth 8 x 8 images, whose coefficients are correlated and of unequal variance."""
    return rng.normal(size=(120, 8, 8)).cumsum(axis=1).cumsum(axis=2) + 50


def chosen(X, selection, count, **options):
    wavelets = WaveletTransformer(n_coefficients=count, selection=selection, **options)
    return wavelets.fit(X).indices_


# The transform


def test_haar_by_hand():
    wavelets = WaveletTransformer()
    assert_allclose(wavelets.fit_transform([[[1, 2], [3, 5]]]), [[5.5, -1.5, -2.5, 0.5]])
    names = wavelets.get_feature_names_out()
    assert list(names) == ["aa1_0_0", "ad1_0_0", "da1_0_0", "dd1_0_0"]


@pytest.mark.parametrize("shape", [(32,), (16, 24)])
def test_agrees_with_pywavelets(rng, shape):
    X = rng.normal(size=(400, *shape))
    coarse, *levels = pywt.wavedecn(X, "db2", "periodization", 2, axes=range(1, X.ndim))
    bands = [coarse, *(level[key] for level in levels for key in sorted(level))]
    expected = np.hstack([band.reshape(len(X), -1) for band in bands])
    assert_allclose(WaveletTransformer(wavelet="db2", level=2).fit_transform(X), expected)


def test_odd_image_comes_back(rng):
    X = rng.normal(size=(1, 5, 7))
    wavelets = WaveletTransformer().fit(X)
    assert_allclose(wavelets.inverse_transform(wavelets.transform(X)), X, strict=True)


@pytest.mark.parametrize("level", [1, 2, 3, 4, None])
def test_padding_keeps_distances(rng, level):
    X = rng.random((10, 28, 28))
    coefficients = WaveletTransformer(wavelet="db2", level=level).fit_transform(X)
    assert_allclose(pdist(coefficients), pdist(X.reshape(10, -1)), rtol=1e-13)


@given(
    shape=st.lists(st.integers(1, 13), min_size=1, max_size=4),
    wavelet=st.sampled_from(["haar", "db3", "db20", "sym4", "coif2", "bior1.1"]),
    level=st.none() | st.integers(0, 6),
    channel_axis=st.sampled_from([1, -1]),
)
def test_any_shape_keeps_distances_and_comes_back(shape, wavelet, level, channel_axis):
    X = np.random.default_rng(0).normal(size=(4, *shape))
    wavelets = WaveletTransformer(
        wavelet=wavelet, level=level, channel_axis=channel_axis if X.ndim > 2 else None
    )
    coefficients = wavelets.fit_transform(X)
    assert_allclose(pdist(coefficients), pdist(X.reshape(4, -1)), rtol=1e-9)
    assert_allclose(wavelets.inverse_transform(coefficients), X, atol=1e-9)
    assert len(set(wavelets.get_feature_names_out())) == coefficients.shape[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["haar", "db", "sym", "coif"])
def test_orthogonal_wavelets_do_not_warn(rng, family):
    X = rng.normal(size=(2, 9))
    for name in pywt.wavelist(family):
        coefficients = WaveletTransformer(wavelet=name).fit_transform(X)
        assert_allclose(pdist(coefficients), pdist(X), rtol=1e-9)


@pytest.mark.parametrize("wavelet", ["bior2.2", "rbio4.4", "dmey"])
def test_other_wavelets_warn(images, wavelet):
    with pytest.warns(UserWarning, match="distorts distances"):
        wavelets = WaveletTransformer(wavelet=wavelet).fit(images)
    restored = wavelets.inverse_transform(wavelets.transform(images))
    assert_allclose(restored, images, rtol=0.05 if wavelet == "dmey" else 1e-9)


def test_wavelet_object_survives_pickling(images):
    custom = pywt.Wavelet("mine", filter_bank=pywt.Wavelet("db2").filter_bank)
    wavelets = pickle.loads(pickle.dumps(WaveletTransformer(wavelet=custom).fit(images)))
    expected = WaveletTransformer(wavelet="db2").fit_transform(images)
    assert_allclose(wavelets.transform(images), expected)


@pytest.mark.parametrize(
    ("shape", "level", "used"),
    [((1,), 1, 0), ((8, 8), 99, 3), ((28, 28), None, 5), ((2, 64), None, 6)],
)
def test_level_stops_at_one_value(shape, level, used):
    wavelets = WaveletTransformer(level=level).fit(np.ones((2, *shape)))
    assert wavelets.level_ == used


def test_layouts_of_colour_agree(rng):
    last = rng.random((6, 9, 10, 3))
    first = np.moveaxis(last, -1, 1)
    expected = WaveletTransformer().fit_transform(last)
    for X, options in [
        (last, {"channel_axis": 3, "image_shape": (9, 10, 3)}),
        (first, {"channel_axis": 1}),
        (last.reshape(6, -1), {"image_shape": (9, 10, 3)}),
        (first.reshape(6, -1), {"image_shape": [3, 9, 10], "channel_axis": 0}),
    ]:
        wavelets = WaveletTransformer(**options)
        assert_array_equal(wavelets.fit_transform(X), expected)
        assert_allclose(wavelets.inverse_transform(expected), X, strict=True)


@pytest.mark.parametrize("shape", [(8,), (8, 6)])
def test_channels_are_not_mixed(rng, shape):
    X = rng.random((5, *shape, 3))
    wavelets = WaveletTransformer(level=2, channel_axis=-1).fit(X)
    green = [name.split("_")[1] == "1" for name in wavelets.get_feature_names_out()]
    expected = WaveletTransformer(level=2).fit_transform(X[..., 1])
    assert_allclose(wavelets.transform(X)[:, green], expected)


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize(
    ("convert", "dtype"),
    [
        (np.ndarray.tolist, np.float64),
        (np.asfortranarray, np.float64),
        (lambda X: np.broadcast_to(X, X.shape), np.float64),
        (lambda X: X.astype(np.uint8), np.float64),
        (lambda X: X.astype(np.float32), np.float32),
        (lambda X: X.astype(np.float16), np.float32),
    ],
    ids=["list", "fortran", "read-only", "uint8", "float32", "float16"],
)
def test_data_as_users_hold_it(rng, selection, convert, dtype):
    clean = rng.integers(256, size=(40, 6, 7)).astype(float)
    wavelets = WaveletTransformer(n_coefficients=9, selection=selection)
    expected = wavelets.fit_transform(clean.copy())
    X = convert(clean.copy())
    coefficients = wavelets.fit_transform(X)
    assert coefficients.dtype == dtype
    assert_allclose(coefficients, expected, atol=1e-4)
    assert_array_equal(X, clean)


# Choosing coefficients


@pytest.mark.parametrize("offset", [0, 1e9])
def test_variance_keeps_what_varies_most(images, offset):
    full = WaveletTransformer().fit_transform(images)
    expected = np.sort(np.argsort(-full.var(axis=0))[:20])
    wavelets = WaveletTransformer(n_coefficients=20).fit(images + offset)
    assert_array_equal(wavelets.indices_, expected)
    assert_array_equal(wavelets.transform(images), full[:, expected])


@pytest.mark.parametrize(("limit", "value"), [("_GRAM_BLOCK_ROWS", 7), ("_GRAM_COLUMNS", 7)])
def test_qr_gives_the_pivots_of_lapack(images, monkeypatch, limit, value):
    monkeypatch.setattr(_selection, limit, value)
    full = WaveletTransformer().fit_transform(images)
    _, pivots = linalg.qr(full - full.mean(axis=0), mode="r", pivoting=True)
    for count in (1, 10, 30, 64):
        assert_array_equal(chosen(images, "qr", count), np.sort(pivots[:count]))


def test_qr_skips_a_repeat_until_the_rank_is_spent(rng):
    a, b = rng.normal(size=(2, 50))
    X = np.column_stack([np.ones(50), 8 * a, b, 9 * a])
    assert list(chosen(X, "variance", 2, level=0)) == [1, 3]
    assert list(chosen(X, "qr", 2, level=0)) == [2, 3]
    assert list(chosen(X, "qr", 3, level=0)) == [1, 2, 3]


def test_laplacian_score_follows_its_definition(images):
    full = WaveletTransformer().fit_transform(images)
    squared = cdist(full, full, "sqeuclidean")
    near = np.zeros_like(squared, dtype=bool)
    np.put_along_axis(near, squared.argsort(axis=1)[:, 1:6], True, axis=1)
    weights = np.exp(-squared / squared[near].mean()) * (near | near.T)
    degrees = np.diag(weights.sum(axis=1))
    centred = full - (degrees @ full).sum(axis=0) / degrees.sum()
    scores = [f @ (degrees - weights) @ f / (f @ degrees @ f) for f in centred.T]
    for count in (5, 20, 40):
        expected = np.sort(np.argsort(scores)[:count])
        assert_array_equal(chosen(images, "laplacian", count), expected)


def test_laplacian_score_ignores_rounding_noise(rng):
    # Constant signals: the differences are 0, but for rounding that follows the value.
    X = np.repeat(rng.normal(size=(200, 1)), 16, axis=1)
    assert list(chosen(X, "laplacian", 8, wavelet="sym4")) == list(range(8))


def test_coarsest_deepens_and_ranks_a_partial_level(images):
    wavelets = WaveletTransformer(n_coefficients=10, selection="coarsest").fit(images)
    assert wavelets.level_ == 2
    variance = WaveletTransformer(level=2).fit_transform(images).var(axis=0)
    details = 4 + np.sort(np.argsort(-variance[4:16])[:6])
    assert list(wavelets.indices_) == [0, 1, 2, 3, *details]


def test_coarsest_band_is_a_thumbnail(images):
    wavelets = WaveletTransformer(n_coefficients=4, selection="coarsest")
    means = images.reshape(-1, 2, 4, 2, 4).mean(axis=(2, 4))
    assert_allclose(wavelets.fit_transform(images), 4 * means.reshape(-1, 4))
    blurred = wavelets.inverse_transform(wavelets.transform(images))
    assert_allclose(blurred, means.repeat(4, axis=1).repeat(4, axis=2))


def test_coarsest_with_fewer_coefficients_than_channels(rng):
    X = rng.normal(size=(50, 6, 6, 3)) * [1, 9, 3]
    assert list(chosen(X, "coarsest", 2)) == [1, 2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize(("n_distinct", "repeats"), [(1, 1), (1, 9), (2, 1), (3, 9)])
def test_degenerate_sets_still_give_the_count(images, selection, n_distinct, repeats):
    X = images[:n_distinct].repeat(repeats, axis=0)
    assert len(np.unique(chosen(X, selection, 12))) == 12


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_choice_ignores_units_and_row_order(images, selection, unit):
    expected = chosen(images, selection, 20)
    assert_array_equal(chosen(unit * images[::-1], selection, 20), expected)


@pytest.mark.parametrize("selection", SELECTIONS)
def test_fit_never_holds_all_coefficients(rng, selection):
    X = rng.integers(256, size=(50_000, 8, 8), dtype=np.uint8)
    tracemalloc.start()
    try:
        chosen(X, selection, 10)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < X.size * 8 / 2


@pytest.mark.parametrize("selection", ["qr", "laplacian"])
def test_samples_come_from_the_whole_set(rng, monkeypatch, selection):
    monkeypatch.setattr(_selection, "_GRAM_COLUMNS", 1)
    monkeypatch.setattr(_selection, "_SAMPLE_VALUES", 400)
    X = np.zeros((2000, 4))
    X[:1000, 1], X[1000:, 3] = rng.normal(size=(2, 1000))
    assert list(chosen(X, selection, 2, level=0)) == [1, 3]


def test_mnist_keeps_the_hundred_that_vary_most(data_file):
    with np.load(data_file("mnist.npz")) as file:
        X = file["X_train"]
    # Haar's coefficients are signed sums over blocks of 2 x 2 pixels.
    a, b, c, d = (X[:, i::2, j::2].astype(np.int16) for i in (0, 1) for j in (0, 1))
    bands = [a + b + c + d, a - b + c - d, a + b - c - d, a - b - c + d]
    variance = np.concatenate([band.var(axis=0).ravel() for band in bands])
    assert_array_equal(chosen(X, "variance", 100), np.sort(np.argsort(-variance)[:100]))


# Bad input


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"wavelet": "morl"}, (8,), "wavelet must be"),
        ({"wavelet": 2}, (8,), "wavelet must be"),
        ({"level": -1}, (8,), "level"),
        ({"level": 1.5}, (8,), "level"),
        ({"n_coefficients": 0}, (8,), "n_coefficients"),
        ({"n_coefficients": True}, (8,), "n_coefficients"),
        ({"n_coefficients": 9}, (8,), "only 8 coefficient"),
        ({"selection": "best"}, (8,), "selection must be one of"),
        ({"image_shape": (3, 3)}, (8,), "holds 9 values, but X has 8"),
        ({"image_shape": 8}, (8,), "tuple of integers"),
        ({"image_shape": (-2, -4)}, (8,), "Each side of image_shape"),
        ({"channel_axis": -1}, (8,), "give image_shape"),
        ({"channel_axis": 2}, (8, 8, 3), "channel_axis must be"),
        ({}, (3, 8, 8), "channels first"),
        ({"image_shape": (1, 8, 8)}, (64,), "channels first"),
        ({}, (4, 4, 4, 3), "need a channel_axis"),
    ],
)
def test_bad_options_are_named(options, shape, message):
    with pytest.raises((TypeError, ValueError), match=message):
        WaveletTransformer(**options).fit(np.ones((2, *shape)))


def test_other_shapes_are_refused(images):
    with pytest.raises(NotFittedError):
        WaveletTransformer().inverse_transform(np.ones((1, 64)))
    wavelets = WaveletTransformer(n_coefficients=5).fit(images)
    with pytest.raises(ValueError, match=r"shape \(4, 16\)"):
        wavelets.transform(images.reshape(-1, 4, 16))
    with pytest.raises(ValueError, match="gives 5 coefficients"):
        wavelets.inverse_transform(np.ones((1, 64)))
