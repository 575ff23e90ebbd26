"""TorchEmbedder. Set ``SKHULL_DEVICE=cuda`` to run what concerns devices on a GPU."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import estimator_checks

from skhull import Pipeline, TorchEmbedder, WaveletTransformer

torch = pytest.importorskip("torch")
nn = torch.nn
DEVICE = os.environ.get("SKHULL_DEVICE", "cpu")


class Apply(nn.Module):
    """A module whose forward pass is ``function(self, x)``."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.function(self, x)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def net():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(4 * 4 * 5, 2),
    )


@pytest.fixture
def images(rng):
    return rng.integers(8, size=(11, 3, 6, 7)).astype(np.float32)


def run(module, X):
    """Run a copy of the module by hand."""
    with torch.no_grad():
        return deepcopy(module).eval()(torch.tensor(X)).numpy()


def assert_close(actual, expected):
    assert_allclose(actual, expected.reshape(len(expected), -1), rtol=1e-4, atol=1e-5)


# The checks fit on any number of columns, so the weights must suit them all.
WEIGHTED = nn.Sequential(nn.Unflatten(1, (1, -1)), nn.Conv1d(1, 2, 1)).double()
WEIGHTLESS = nn.Sequential(nn.Tanh(), nn.Unflatten(1, (-1, 1)), nn.ReLU(inplace=True))
ESTIMATORS = [
    TorchEmbedder(nn.Tanh()),
    TorchEmbedder(WEIGHTLESS, layer=["0", "2"], pooling="mean", batch_size=7),
    TorchEmbedder(WEIGHTED, layer="1", preprocess=torch.tanh, device="cpu"),
]


def expected_failures(estimator):
    if estimator.module is not WEIGHTED:
        return {}
    return {"check_estimators_overwrite_params": "copies of a tensor hash differently"}


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ],
)
def test_checks_that_the_suite_omits(estimator, check):
    check("TorchEmbedder", estimator)


# Reading layers


@pytest.mark.parametrize("batch_size", [1, 4, 256])
def test_layers_stand_side_by_side_in_the_order_given(net, images, batch_size):
    embedder = TorchEmbedder(net, layer=["4", None, "1"], batch_size=batch_size)
    parts = [run(net[:stop], images).reshape(11, -1) for stop in (5, 6, 2)]
    assert_close(embedder.fit_transform(images), np.hstack(parts))
    assert list(embedder.layer_sizes_) == [80, 2, 80]


@pytest.mark.parametrize("layer", [["0", "1"], ["0", None]])
def test_in_place_relu_does_not_overwrite_features(layer):
    module = nn.Sequential(nn.Identity(), nn.ReLU(inplace=True))
    X = np.array([[-2.0, 5.0]])
    assert TorchEmbedder(module, layer="0").fit_transform(X).tolist() == [[-2, 5]]
    assert TorchEmbedder(module, layer=layer).fit_transform(X).tolist() == [[-2, 5, 0, 5]]
    assert X.tolist() == [[-2, 5]]


def test_layer_that_runs_twice():
    double = Apply(lambda _, x: 2 * x)
    module = nn.Sequential(double, double)
    for name in "01":
        with pytest.raises(ValueError, match=f"Layer '{name}' runs 2 time"):
            TorchEmbedder(module, layer=name).fit([[1.0]])
    calls = TorchEmbedder(module, layer=["0@1", "0@0"])
    assert calls.fit_transform([[1.0], [10.0]]).tolist() == [[4, 2], [40, 20]]
    with pytest.raises(ValueError, match="from '0@0' to '0@1'"):
        TorchEmbedder(module, layer="0@2").fit([[1.0]])


def test_later_layers_are_not_run(net, images):
    embedder = TorchEmbedder(net, layer="1").fit(images)
    calls = []
    net[2].register_forward_hook(lambda *_: calls.append(1))
    assert_close(embedder.transform(images), run(net[:2], images))
    assert not calls


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: (x, -x),
        lambda x: [None, (x, 1)],
        lambda x: {"loss": None, "hidden": x, "other": -x},
    ],
)
def test_first_tensor_of_a_container_is_taken(images, wrap):
    assert_close(TorchEmbedder(Apply(lambda _, x: wrap(x))).fit_transform(images), images)


def test_recurrent_layer(rng):
    X = rng.normal(size=(5, 4, 3)).astype(np.float32)
    lstm = nn.LSTM(3, 4, batch_first=True)
    expected = lstm(torch.tensor(X))[0].mean(dim=1).detach().numpy()
    assert_close(TorchEmbedder(lstm, pooling="mean").fit_transform(X), expected)


def test_mean_over_pixels(net, images):
    features = TorchEmbedder(net, layer=["2", "5"], pooling="mean").fit_transform(images)
    assert_close(features[:, :4], run(net[:3], images).mean(axis=(2, 3)))
    assert_close(features[:, 4:], run(net, images))


@pytest.mark.parametrize(
    ("module", "shape", "over"),
    [
        (nn.Sequential(nn.Conv1d(3, 4, 1), nn.ReLU()), (3, 9), 2),
        (nn.Sequential(nn.Conv1d(3, 4, 1), nn.ReLU()), (3, 4), 2),
        (nn.Sequential(nn.Linear(3, 4), nn.ReLU()), (4, 3), 1),
        (nn.Sequential(nn.Linear(3, 4), nn.ReLU()), (5, 6, 3), (1, 2)),
        (Apply(lambda m, x: m.a(x).flatten(2).mT, a=nn.Conv2d(3, 4, 1)), (3, 2, 3), 1),
        (Apply(lambda m, x: m.a(x).movedim(-1, 1), a=nn.Linear(3, 4)), (5, 6, 3), (2, 3)),
        (nn.Identity(), (5, 3), 1),
        (nn.Identity(), (3, 5, 6), (2, 3)),
    ],
    ids=["time", "square time", "tokens", "grid", "patches", "permuted", "3-D", "4-D"],
)
def test_mean_finds_the_channels(rng, module, shape, over):
    X = rng.normal(size=(5, *shape)).astype(np.float32)
    features = TorchEmbedder(module, pooling="mean").fit_transform(X)
    assert_close(features, run(module, X).mean(axis=over))


def test_pooling_by_a_function(net, images):
    embedder = TorchEmbedder(net, layer="1", pooling=lambda t: t.amax(dim=(2, 3)))
    assert_close(embedder.fit_transform(images), run(net[:2], images).max(axis=(2, 3)))


# Feeding the module


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: X.astype(np.float64),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.int64),
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.broadcast_to(X, X.shape),
        lambda X: torch.tensor(X, requires_grad=True),
        lambda X: torch.tensor(X, dtype=torch.bfloat16),
    ],
)
def test_data_as_users_hold_it(net, images, convert):
    features = TorchEmbedder(net).fit_transform(convert(images))
    assert features.dtype == np.float32
    assert_close(features, run(net, images))


def test_layouts_of_images_agree(net, images):
    last = np.moveaxis(images, 1, -1)
    net[4] = Apply(lambda _, x: x.view(len(x), -1))  # Needs a contiguous batch.
    for X, options in [
        (images, {"channel_axis": 1, "image_shape": (3, 6, 7)}),
        (last, {"channel_axis": -1}),
        (images.reshape(11, -1), {"image_shape": (3, 6, 7)}),
        (last.reshape(11, -1), {"image_shape": (6, 7, 3), "channel_axis": -1}),
    ]:
        assert_close(TorchEmbedder(net, **options).fit_transform(X), run(net, images))


@pytest.mark.parametrize(
    ("weights", "dtype", "atol"),
    [(torch.float64, np.float64, 1e-5), (torch.bfloat16, np.float32, 0.1)],
)
def test_weights_decide_the_precision(net, images, weights, dtype, atol):
    expected = run(net, images)
    features = TorchEmbedder(net.to(weights)).fit_transform(images)
    assert features.dtype == dtype
    assert_allclose(features, expected, atol=atol)


def test_tokens_stay_integers():
    table = nn.Embedding(1000, 3).bfloat16()  # Which holds no odd number above 256.
    tokens = np.array([[999, 1], [0, 257]])
    expected = table.weight.detach().float().numpy()[tokens]
    assert_close(TorchEmbedder(table).fit_transform(tokens), expected)


@pytest.mark.parametrize(
    "preprocess",
    [
        lambda x: x.div_(4),
        lambda x: x.numpy() / np.float64(4),
        lambda x: {"input": x / 4},
        nn.Sequential(nn.Dropout(), Apply(lambda _, x: x / 4)),
    ],
    ids=["in place", "float64 array", "keywords", "module"],
)
def test_preprocess(net, images, preprocess):
    expected = run(net, images / 4)
    embedder = TorchEmbedder(net, preprocess=preprocess)
    assert_close(embedder.fit(images).transform(images), expected)


@pytest.mark.parametrize("weights", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    ("X", "offset"),
    [
        (np.array([[1, 2], [3, 4]]) + 2**40, 2**40),
        (np.array([[1, 2], [3, 4]]) + 2**60, 2**60),
        (np.array([[1, 2], [3, 4]]) + 1e9 + 0.5, 1e9 + 0.5),
        (np.float32([[1, 2], [3, 4]]) + 70_000, 70_000),
        (np.int16([[1, 2], [3, 4]]) + 5000, 5000),
    ],
    ids=["int64", "large int64", "float64", "float32", "int16"],
)
def test_nothing_is_rounded_before_preprocess(weights, X, offset):
    module = nn.PReLU().to(weights)
    embedder = TorchEmbedder(module, preprocess=lambda b: (b - offset) / 1, device=DEVICE)
    assert embedder.fit_transform(X).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("weights", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_normalising_module_suits_any_precision(weights, dtype):
    normalise = nn.BatchNorm1d(2, eps=1e-30).half()
    normalise.running_mean += 100
    normalise.running_var *= 4
    before = state(normalise)
    embedder = TorchEmbedder(nn.PReLU().to(weights), preprocess=normalise, device=DEVICE)
    assert_close(embedder.fit_transform(dtype([[102, 255]])), np.array([[1, 77.5]]))
    assert state(normalise) == before
    assert normalise.weight.dtype == torch.float16


def test_a_failing_preprocess_is_told_its_dtype():
    embedder = TorchEmbedder(nn.Linear(2, 1), preprocess=lambda batch: batch @ torch.eye(2))
    with pytest.raises(RuntimeError, match=r"preprocess got a torch\.float64 batch"):
        embedder.fit(np.ones((3, 2)))


def test_tensors_within_containers_get_the_precision_of_the_module(net, images):
    module = Apply(lambda m, pair: m.net(pair[0] + pair[1]["shift"]), net=net)
    embedder = TorchEmbedder(module, preprocess=lambda batch: (batch, {"shift": batch}))
    assert_close(embedder.fit_transform(images.astype(np.float64)), run(net, 2 * images))


def test_device(net, images):
    embedder = TorchEmbedder(net, layer="2", device=DEVICE)
    features = embedder.fit_transform(torch.tensor(images, device=DEVICE))
    assert_allclose(features, run(net[:3], images).reshape(11, -1), atol=1e-2)
    assert net[0].weight.device.type == "cpu"


# Leaving the module alone


def state(module):
    weights = {name: (w.device, w.tolist()) for name, w in module.state_dict().items()}
    return weights, [(m.training, len(m._forward_hooks)) for m in module.modules()]


@pytest.mark.parametrize("error", [None, RuntimeError, KeyboardInterrupt])
def test_module_is_left_as_found(net, images, error):
    def fail_on_a_full_batch(_, x):
        if error and len(x) > 2:
            raise error
        return x

    net.append(Apply(fail_on_a_full_batch))
    net[3].eval()
    before = state(net)
    embedder = TorchEmbedder(net, layer=["0", "6"]).fit(images)
    if error:
        with pytest.raises(error):
            embedder.transform(images)
    else:
        embedder.transform(images)
    assert state(net) == before
    assert torch.is_grad_enabled()


def test_layer_that_overrides_train_is_restored(images):
    class Merging(nn.Identity):
        merged = False

        def train(self, mode=True):
            self.merged = not mode
            return super().train(mode)

    module = nn.Sequential(Merging())
    TorchEmbedder(module).fit_transform(images)
    assert not module[0].merged


def test_another_device_runs_a_copy(net, images):
    # The meta device computes shapes only, so the run fails when features are fetched.
    before = state(net)
    with pytest.raises(NotImplementedError, match="meta tensor"):
        TorchEmbedder(net, layer="2", device="meta").fit(images)
    assert state(net) == before


def test_threads_may_share_a_module(net, images):
    def embed(stop):
        embedder = TorchEmbedder(net, layer=str(stop - 1), batch_size=1)
        return embedder.fit_transform(images + stop)

    before, stops = state(net), [1, 2, 3, 4, 5, 6] * 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(embed, stops))
    for stop, features in zip(stops, results, strict=True):
        assert_close(features, run(net[:stop], images + stop))
    assert state(net) == before


# With scikit-learn


def test_clone_shares_the_module_and_nothing_else(net, images):
    embedder = TorchEmbedder(net, layer=["5"]).set_output(transform="pandas").fit(images)
    twin = clone(embedder)
    assert twin.module is embedder.module is net
    assert twin.layer is not embedder.layer
    with pytest.raises(NotFittedError):
        twin.transform(images)
    assert list(twin.fit_transform(images)) == ["torchembedder0", "torchembedder1"]


def test_features_of_several_layers_are_named_by_layer(net, images):
    embedder = TorchEmbedder(net, layer=["5", "0", None, "5"], pooling="mean")
    table = embedder.set_output(transform="pandas").fit_transform(images)
    assert " ".join(table) == "5_0 5_1 0_0 0_1 0_2 0_3 output_0 output_1 5_2 5_3"
    assert_close(table[["output_0", "output_1"]], run(net, images))


def test_pickle(net, images):
    embedder = TorchEmbedder(net, layer="2", pooling="mean").fit(images)
    restored = pickle.loads(pickle.dumps(embedder))
    assert_array_equal(restored.transform(images), embedder.transform(images))


def test_options_wait_for_a_fit_and_resources_do_not(net, images):
    sizes = []
    net[0].register_forward_hook(lambda _, __, output: sizes.append(len(output)))
    embedder = TorchEmbedder(net, layer="2").fit(images)
    embedder.set_params(module=nn.Tanh(), layer=None, pooling="mean", preprocess=torch.neg)
    sizes.clear()
    features = embedder.set_params(batch_size=np.uint8(8)).transform(images)
    assert sizes == [8, 3]
    assert_close(features, run(net[:3], images))
    with pytest.raises(ValueError, match="batch_size"):
        embedder.set_params(batch_size=0).transform(images)
    features = embedder.set_params(batch_size=4).fit_transform(images)
    assert_close(features, np.tanh(-images).mean(axis=(2, 3)))


def test_a_failed_fit_changes_nothing(net, images):
    embedder = TorchEmbedder(net).fit(images)
    with pytest.raises(RuntimeError, match="channels"):
        embedder.fit(images[:, :2])
    assert_close(embedder.transform(images), run(net, images))


def test_cache_hits_until_the_weights_change(net, images, tmp_path):
    def fit_and_count_entries():
        clone(pipe).fit(images)
        return len(list(tmp_path.rglob("output.pkl")))

    pipe = Pipeline([TorchEmbedder(net, layer="2"), PCA(2)], memory=str(tmp_path))
    assert [fit_and_count_entries() for _ in range(3)] == [1, 1, 1]
    net[0].weight.data *= 2
    assert fit_and_count_entries() == 2


def test_grid_search_over_feature_spaces(rng):
    # The label is the sign of the last column, which only the last layer isolates.
    X = rng.normal(size=(60, 8)) * [*[100] * 7, 1]
    module = nn.Sequential(nn.Identity(), nn.Linear(8, 1, bias=False))
    module[1].weight.data = torch.eye(8)[-1:]
    grid = [
        {"space": ["passthrough", WaveletTransformer(n_coefficients=4), PCA(2)]},
        {"space": [TorchEmbedder(module)], "space__layer": ["0", "1"]},
    ]
    pipe = Pipeline([("space", "passthrough"), KNeighborsClassifier(1)])
    search = GridSearchCV(pipe, grid, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(X, X[:, -1] > 0).best_params_["space__layer"] == "1"
    assert search.best_estimator_[0].module is module


# Bad input


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "encodr"}, r"no layer 'encodr'. Near matches: \['encoder'"),
        ({"layer": "zzz"}, r"outermost layers: \['encoder', 'spare'\]"),
        ({"layer": "spare"}, "'spare' is not called"),
        ({"layer": 0}, "layer must be a name"),
        ({"layer": []}, "layer must be a name"),
        ({"pooling": "max"}, "pooling.* must be one of"),
        ({"pooling": torch.sum}, r"pooling gave shape \(\)"),
        ({"batch_size": 0}, "batch_size"),
        ({"preprocess": 255}, "preprocess must be callable"),
        ({"module": nn.Tanh}, "must be a torch.nn.Module"),
        ({"module": nn.Flatten(0)}, "first axis must count the samples"),
        ({"module": Apply(lambda *_: "text")}, "str that holds no tensor"),
        ({"module": Apply(lambda _, x: x @ x.T)}, "must not depend on the batch"),
    ],
)
def test_bad_options_are_named(options, message):
    module = Apply(lambda m, x: m.encoder(x), encoder=nn.Tanh(), spare=nn.Tanh())
    with pytest.raises((TypeError, ValueError), match=message):
        TorchEmbedder(module).set_params(**options).fit_transform(np.ones((5, 3)))


# Trained networks


def test_resnet20_features_are_reproduced(data_file):
    from benchmarks import resnet

    with np.load(data_file("cifar10.npz")) as file:
        X, y = file["X_test"][:100], file["y_test"][:100]
    with np.load(data_file("cifar10_resnet64.npz")) as file:
        expected = file["X_test"][:100]
    embedder = TorchEmbedder(
        resnet.load(data_file("resnet20_cifar10.npz")),
        layer=["layer3", "pool", "linear"],
        pooling="mean",
        channel_axis=-1,
        preprocess=resnet.preprocess,
    )
    means, pooled, logits = np.split(embedder.fit_transform(X), [64, 128], axis=1)
    assert_close(means, expected)
    assert_close(pooled, expected)
    assert np.mean(logits.argmax(axis=1) == y) > 0.85
