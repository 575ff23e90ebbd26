"""``TorchEmbedder(memory=...)``: each sample runs once, and no answer is ever stale."""

import os
import pickle
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing
from copy import deepcopy
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from skhull import Pipeline, TorchEmbedder

torch = pytest.importorskip("torch")
nn = torch.nn

SCALE = 1.0
SETTINGS = ModuleType("settings")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def X(rng):
    return rng.normal(size=(12, 4)).astype(np.float32)


@pytest.fixture
def net():
    return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.LeakyReLU(), nn.Dropout())


@pytest.fixture
def embed(tmp_path):
    """Embed with memory, and check the answer against that without."""

    def embed(module, X, **options):
        features = TorchEmbedder(module, memory=tmp_path, **options).fit_transform(X)
        expected = TorchEmbedder(module, **options).fit_transform(X)
        assert features.dtype == expected.dtype
        assert_allclose(features, expected, atol=1e-5)
        return features

    return embed


@pytest.fixture
def passes(monkeypatch):
    """List the size of each batch that enters a module in ``transform``."""
    from skhull.features._network import Network

    sizes, run = [], Network.run

    def counted(self, batch, n_samples, *args, **kwargs):
        if sys._getframe(1).f_code.co_name == "_compute":
            sizes.append(n_samples)
        return run(self, batch, n_samples, *args, **kwargs)

    monkeypatch.setattr(Network, "run", counted)
    return sizes


# Once


def test_only_new_samples_run(embed, net, X, passes):
    first = embed(net, X[:8])
    assert passes == [8, 1]  # One sample runs again, to show that it gets the same features.
    assert_array_equal(embed(net, X[7::-1], batch_size=3), first[::-1])
    embed(net, X)
    assert passes == [8, 1, 4, 1]


def test_layers_are_kept_apart_and_together(embed, net, X, passes):
    embed(net, X, layer=["0", "2"])
    embed(net, X, layer="2")
    embed(net, X, layer=["2", "0"])
    assert passes == [12, 1]
    embed(net, X, layer=["0", "1"])
    assert passes == [12, 1] * 2


@pytest.mark.parametrize(
    "same",
    [deepcopy, lambda net: pickle.loads(pickle.dumps(net)), lambda net: net.eval()],
    ids=["copy", "pickle", "mode"],
)
def test_an_equal_module_shares_features(embed, net, X, passes, same):
    embed(net, X, pooling=lambda x: 2 * x)
    embed(same(net), X, pooling=lambda x: 2 * x)
    assert passes == [12, 1]


def test_a_hook_that_is_added_again_shares_features(embed, net, X, passes):
    for _ in range(2):
        with net.register_forward_hook(lambda _, __, output: -output):
            embed(net, X)
    assert passes == [12, 1]


class Tokens(nn.Embedding):
    def forward(self, ids, attention_mask):
        return super().forward(ids)


def tokenize(texts):
    """Pad to the longest text of the batch."""
    width = max(map(len, texts))
    ids = torch.tensor([[int(digit) for digit in text.ljust(width, "0")] for text in texts])
    return {"ids": ids, "attention_mask": ids != 0}


def test_padding_counts_only_where_it_changes_features(embed, passes):
    embed = partial(embed, Tokens(10, 3), preprocess=tokenize)
    embed(["48", "123456", "5"], pooling="mean")
    embed(["48", "5"], pooling="mean")
    assert passes == [3, 1]
    long = embed(["48", "123456"], pooling=lambda tokens: tokens.mean(dim=1))
    short = embed(["48", "123"], pooling=lambda tokens: tokens.mean(dim=1))
    assert not np.allclose(long[0], short[0])


def log_rows(folder, _layer, args):
    if len(args[0]) > 2:  # The trials are smaller.
        with (folder / f"{os.getpid()}.log").open("a") as log:
            log.writelines(f"{row}\n" for row in args[0].tolist())


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_search_runs_each_sample_once_a_layer(net, rng, tmp_path, n_jobs):
    X, y = rng.normal(size=(60, 4)), np.arange(60) % 2
    grid = {"torchembedder__layer": ["0", "2"], "kneighborsclassifier__n_neighbors": [1, 3, 5]}

    def scores(memory, n_jobs):
        pipe = Pipeline([TorchEmbedder(net, memory=memory), KNeighborsClassifier()])
        search = GridSearchCV(pipe, grid, cv=3, n_jobs=n_jobs, error_score="raise")
        return search.fit(X, y).cv_results_["mean_test_score"]

    expected = scores(None, 1)
    net.register_forward_pre_hook(partial(log_rows, tmp_path))
    assert_array_equal(scores(tmp_path / "features", n_jobs), expected)
    logs = (log.read_text().splitlines() for log in tmp_path.glob("*.log"))
    assert list(Counter(line for log in logs for line in log).values()) == [2] * 60


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:torch.quantize_per")
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 2),
        lambda: nn.Linear(4, 2).bfloat16(),
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 2)),
        lambda: torch.jit.script(nn.Linear(4, 2)),
        lambda: torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 2))),
    ],
    ids=["recurrent", "bfloat16", "parametrized", "scripted", "quantised"],
)
def test_kinds_of_module(embed, X, passes, make):
    module = make()
    first = embed(module, X, batch_size=1)
    embed(module, X, batch_size=1)
    assert len(passes) == 13
    assert not np.allclose(embed(make(), X, batch_size=1), first)


def test_pooling_keeps_its_dtype(embed, net, X):
    for pooling in (torch.Tensor.double, lambda x: x > 0, lambda x: x.argmax(dim=1)):
        assert_array_equal(embed(net, X, pooling=pooling), embed(net, X, pooling=pooling))


def test_the_model_is_not_written(embed, X, tmp_path):
    embed(nn.Sequential(nn.Linear(4, 50_000), nn.Linear(50_000, 2)), X)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 50_000


# Never stale


def scaled(x):
    return x * SCALE


@pytest.mark.parametrize(
    "change",
    [
        lambda net, patch: net[0].weight.data[5, 3:].add_(1),
        lambda net, patch: net[0].bias.detach().numpy().fill(1),
        lambda net, patch: net[1].running_mean.add_(1),
        lambda net, patch: net.bfloat16(),
        lambda net, patch: patch.setattr(net[2], "negative_slope", 0.5),
        lambda net, patch: net.__setitem__(2, nn.Tanh()),
        lambda net, patch: net[0].register_forward_hook(lambda _, __, output: -output),
        lambda net, patch: patch.setattr(net[2], "forward", torch.neg),
        lambda net, patch: patch.setattr(nn.LeakyReLU, "forward", lambda self, x: -x),
    ],
    ids=["weight", "bias", "buffer", "dtype", "attribute", "class", "hook", "method", "patch"],
)
def test_a_changed_module(net, X, tmp_path, monkeypatch, change):
    embedder = TorchEmbedder(net, memory=tmp_path)
    before = embedder.fit_transform(X)
    change(net, monkeypatch)
    with torch.no_grad():
        expected = net.eval()(torch.tensor(X).to(net[0].weight.dtype)).float().numpy()
    assert_allclose(embedder.transform(X), expected, atol=1e-6)
    assert not np.allclose(before, expected)


def test_changed_options(embed, X):
    module = nn.Sequential(nn.Identity(), nn.AdaptiveMaxPool1d(1))
    options = [
        {"image_shape": (1, 4)},
        {"image_shape": (2, 2)},
        {"image_shape": (2, 2), "channel_axis": -1},
        {"image_shape": (2, 2), "layer": "0"},
        {"image_shape": (2, 2), "layer": "0", "pooling": "mean"},
        {"image_shape": (2, 2), "pooling": lambda x: x + 1},
        {"image_shape": (2, 2), "pooling": lambda x: x + 2},
        {"image_shape": (2, 2), "pooling": lambda x: x - 2},
        {"image_shape": (2, 2), "preprocess": lambda x: x + 3},
        {"image_shape": (2, 2), "preprocess": lambda x: x - x.mean()},
    ]
    assert len({embed(module, X, **each).tobytes() for each in options}) == len(options)


class Scaler(nn.Module):
    factor = 1.0

    def forward(self, x):
        return self.helper(x) * self.factor

    @staticmethod
    def helper(x):
        return scaled(x)


class Hidden:
    """Leaves its state out of a pickle."""

    def __call__(self, x):
        return x * self.factor

    def __getstate__(self):
        return {}


def imports_its_scale(x):
    from settings import scale

    return x * scale


@pytest.mark.parametrize("role", ["pooling", "preprocess", "hook"])
@pytest.mark.parametrize(
    "route",
    [
        "closure",
        "default",
        "partial",
        "array",
        "object",
        "hidden",
        "global",
        "nested",
        "cached",
        "class",
        "module",
        "import",
    ],
)
def test_a_changed_function(embed, X, monkeypatch, role, route):
    array, holder, hidden = np.ones(1), SimpleNamespace(), Hidden()
    monkeypatch.setitem(sys.modules, "settings", SETTINGS)
    for factor in (2.0, 3.0):
        array[0] = holder.factor = hidden.factor = SETTINGS.scale = factor
        if route == "class":
            monkeypatch.setattr(Scaler, "factor", factor)
        else:
            monkeypatch.setitem(globals(), "SCALE", factor)
        function = {
            "closure": (lambda k: lambda x: x * k)(factor),
            "default": lambda x, k=factor: x * k,
            "partial": partial(torch.mul, other=factor),
            "array": lambda x: x * array.item(),
            "object": lambda x: x * holder.factor,
            "hidden": hidden,
            "global": Scaler(),
            "nested": lambda x: torch.stack([scaled(row) for row in x]),
            "cached": lru_cache(scaled),
            "class": Scaler(),
            "module": lambda x: x * SETTINGS.scale,
            "import": imports_its_scale,
        }[route]
        module, options = nn.Identity(), {role: function}
        if role == "hook":
            module._forward_hooks[0], options = lambda _, __, x, f=function: f(x), {}
        assert_allclose(embed(module, X, **options), factor * X)


def test_the_mode_of_a_module_that_pooling_calls(embed, X):
    head = nn.Dropout(1.0)
    assert not embed(nn.Identity(), X, pooling=lambda x: head(x)).any()
    head.eval()
    assert_array_equal(embed(nn.Identity(), X, pooling=lambda x: head(x)), X)


def test_a_file_that_preprocess_reads(embed, tmp_path):
    def load(paths):
        return torch.tensor([[float(path.read_text())] for path in paths])

    for value in (1, 2):
        (tmp_path / "sample.txt").write_text(str(value))
        assert embed(nn.Identity(), [tmp_path / "sample.txt"], preprocess=load) == value


def test_autocast(embed, net, X):
    exact = embed(net, X, layer="0")
    with torch.autocast("cpu"):
        assert not np.allclose(embed(net, X, layer="0"), exact)


# Refusals


def holding(value):
    module = nn.Sequential(nn.Identity())
    module[0].held = value
    return module


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"module": holding(threading.Lock())}, r"fingerprint module\.0\.held, a lock"),
        ({"pooling": lambda x: x * len(os.environ)}, "pooling, a function .it uses environ"),
        ({"pooling": lambda x: eval("x")}, "uses eval"),
        ({"pooling": lambda x: x + torch.rand_like(x)}, "random, or depend on the rest"),
        ({"pooling": lambda x: x - x.mean(dim=0)}, "random, or depend on the rest"),
        (
            {
                "module": Tokens(2, 2),
                "preprocess": lambda x: {"ids": (x > 0).long(), "attention_mask": {}},
            },
            "cannot split the argument 'attention_mask'",
        ),
    ],
)
def test_refusals_give_a_reason(X, tmp_path, options, reason):
    embedder = TorchEmbedder(nn.Identity(), memory=tmp_path).set_params(**options)
    for _ in range(2):  # The first attempt has kept nothing.
        with pytest.raises(ValueError, match=reason):
            embedder.fit_transform(X)
    assert len(embedder.fit(X).set_params(memory=None).transform(X)) == len(X)


@pytest.mark.parametrize("memory", [True, 3, ""])
def test_memory_is_a_path(net, X, memory):
    with pytest.raises(TypeError, match="memory must be the path of a folder"):
        TorchEmbedder(net, memory=memory).fit(X)


def test_old_pickles_have_no_memory():
    for path in (Path(__file__).parent / "stored").glob("*/networks.pickle"):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(path.parent)
            models = [case[0] for case in pickle.loads(path.read_bytes())]
        assert {model.memory for model in models if isinstance(model, TorchEmbedder)} == {None}


# The folder


@pytest.mark.filterwarnings("ignore:memory could not")
@pytest.mark.parametrize("damage", ["noise", "cut", "empty", "schema", "one value", "anywhere"])
def test_damage_is_repaired(embed, net, X, rng, tmp_path, passes, damage):
    features = embed(net, X)
    (table,) = tmp_path.glob("*.sqlite")
    data = table.read_bytes()
    if damage == "noise":
        for file in tmp_path.iterdir():
            file.write_bytes(rng.bytes(5000))
    elif damage == "anywhere":
        for _ in range(30):
            broken = np.frombuffer(data, np.uint8).copy()
            broken[rng.choice(np.flatnonzero(broken), 3)] = rng.integers(256, size=3)
            table.write_bytes(broken)
            embed(net, X)
        return
    else:
        edits = {
            "cut": data[:5000],
            "empty": b"",
            "schema": data.replace(b"value BLOB", b"other BLOB"),
            "one value": data.replace(features[3].tobytes(), features[4].tobytes()),
        }
        assert edits[damage] != data
        table.write_bytes(edits[damage])
    embed(net, X)
    assert passes[2] == (1 if damage == "one value" else 12)
    passes.clear()
    embed(net, X)
    assert not passes


def test_a_folder_that_cannot_be_made(net, X, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="memory could not use") as warnings:
        features = TorchEmbedder(net, memory=tmp_path / "file", batch_size=4).fit_transform(X)
    assert len(warnings) == 1
    assert_allclose(features, TorchEmbedder(net).fit_transform(X), atol=1e-6)


def test_a_full_disk_keeps_what_it_has(embed, net, X, rng, passes, monkeypatch):
    embed(net, X)
    connect = sqlite3.connect

    def connect_to_full_disk(*args, **kwargs):
        connection = connect(*args, **kwargs)
        connection.execute("PRAGMA max_page_count = 1")  # The file cannot grow.
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_to_full_disk)
    with pytest.warns(UserWarning, match="disk is full"):
        embed(net, rng.normal(size=(300, 4)))
    passes.clear()
    embed(net, X)
    assert not passes


# Holds the lock, and has written enough to spill into the table's file, but never commits.
WRITER = """
import sqlite3, sys
lock, table = map(sqlite3.connect, sys.argv[1:])
lock.execute("BEGIN IMMEDIATE")
table.execute("PRAGMA cache_size = 1")
table.execute("UPDATE features SET value = zeroblob(100000)")
print(flush=True)
input()
"""


def test_a_killed_writer_does_no_harm(embed, net, X, tmp_path, passes):
    embed(net, X[:8])
    command = [
        sys.executable,
        "-c",
        WRITER,
        *sorted(tmp_path.iterdir(), key=lambda p: p.suffix),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        writer.kill()
    embed(net, X)
    assert passes == [8, 1, 4, 1]


@pytest.mark.parametrize("finishes", [True, False], ids=["busy", "stuck"])
def test_another_writer_is_waited_for(embed, net, X, tmp_path, passes, monkeypatch, finishes):
    embed(net, X)
    (lock,), (table,) = tmp_path.glob("*.lock"), tmp_path.glob("*.sqlite")
    written = table.read_bytes()
    table.unlink()
    if finishes:
        monkeypatch.setattr("time.sleep", lambda _: table.write_bytes(written))
    else:
        monkeypatch.setattr("skhull.features._memory.memory._PATIENCE", 0.05)
    with closing(sqlite3.connect(lock)) as other:
        other.execute("BEGIN IMMEDIATE")
        embed(net, X)
        embed(net, X)
    assert passes == [12, 1] * (1 if finishes else 2)
