"""Modules that were exported, scripted, frozen, quantised or compiled."""

import os
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhull import TorchEmbedder

torch = pytest.importorskip("torch")
nn = torch.nn
DEVICE = os.environ.get("SKHULL_DEVICE", "cpu")

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*torch.jit", "ignore:.*quantiz.* deprecated", "ignore:.*LeafSpec"
)


@pytest.fixture
def net():
    torch.manual_seed(0)
    layers = nn.Conv1d(3, 4, 1), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(), nn.Conv1d(4, 2, 1)
    return nn.Sequential(*layers).to(DEVICE).eval()


@pytest.fixture
def X(rng):
    return rng.normal(size=(11, 3, 5))


def as_batch(X):
    dtype = torch.float32 if X.dtype.kind == "f" else None
    return torch.tensor(X, dtype=dtype, device=DEVICE)


def run(module, X):
    with torch.no_grad():
        return module(as_batch(X)).cpu().numpy()


def assert_close(actual, expected):
    # A GPU convolves with ten bits of precision.
    atol = 1e-5 if DEVICE == "cpu" else 1e-2
    assert_allclose(actual, expected.reshape(len(expected), -1), atol=atol)


def export(module, batch, **limits):
    shapes = ({0: torch.export.Dim("batch", **limits)},) if limits else None
    return torch.export.export(module, (batch,), dynamic_shapes=shapes)


GRAPHS = {
    "exported": lambda module, batch: export(module, batch).module(),
    "exported for one": lambda module, batch: export(module, batch[:1]).module(),
    "exported for some": lambda module, batch: export(module, batch, min=4, max=7).module(),
    "program": lambda module, batch: export(module, batch, max=1000),
    "unflattened": lambda module, batch: torch.export.unflatten(export(module, batch)),
    "scripted": lambda module, _: torch.jit.script(module),
    "traced": torch.jit.trace,
    "frozen": lambda module, _: torch.jit.freeze(torch.jit.script(module)),
}


@pytest.mark.parametrize("kind", GRAPHS)
def test_a_graph_gives_its_output(net, X, kind):
    module = GRAPHS[kind](net, as_batch(X[:4]))
    features = TorchEmbedder(module, pooling="mean").fit_transform(X)
    assert features.dtype == np.float32
    assert_close(features, run(net, X).mean(axis=2))


@pytest.mark.parametrize("kind", ["exported", "scripted", "traced", "frozen"])
def test_a_graph_takes_token_ids(rng, kind):
    net = nn.Sequential(nn.Embedding(9, 3), nn.Linear(3, 2)).to(DEVICE).eval()
    ids = rng.integers(9, size=(5, 4))
    module = GRAPHS[kind](net, as_batch(ids))
    assert_close(TorchEmbedder(module).fit_transform(ids), run(net, ids))


@pytest.mark.parametrize("kind", ["program", "frozen"])
def test_a_graph_may_be_part_of_a_module(net, X, kind):
    part = GRAPHS[kind](net, as_batch(X))
    module = nn.Sequential(part.module() if kind == "program" else part, nn.Dropout())
    assert_close(TorchEmbedder(module, layer="1").fit_transform(X), run(net, X))
    assert module.training
    assert module[1].training


@pytest.mark.parametrize("layer", ["0", "2"])
@pytest.mark.parametrize(
    ("kind", "cause"),
    [("exported", "unflatten"), ("scripted", "TorchScript"), ("frozen", "freezing")],
)
def test_hidden_layers_are_refused_with_the_cause(net, X, kind, cause, layer):
    with pytest.raises(ValueError, match=f"Layer '{layer}' cannot be read.*{cause}"):
        TorchEmbedder(GRAPHS[kind](net, as_batch(X)), layer=layer).fit(X)


def test_unflattening_gives_the_layers_back(net, X):
    embedder = TorchEmbedder(GRAPHS["unflattened"](net, as_batch(X)), layer="2", pooling="mean")
    assert_close(embedder.fit_transform(X), run(net[:3], X).mean(axis=2))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("kind", ["exported", "unflattened", "traced"])
@pytest.mark.parametrize("training", [1, 3], ids=["batch norm", "dropout"])
def test_a_graph_of_training_is_refused_untouched(net, X, kind, training):
    net[training].train()
    module = GRAPHS[kind](net, as_batch(X))
    before = deepcopy(module.state_dict())
    with pytest.raises(ValueError, match="in training mode"):
        TorchEmbedder(module).fit(X)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_a_scripted_module_is_evaluated_and_left_training(net, X):
    expected = run(net, X)
    scripted = torch.jit.script(net.train())
    assert_close(TorchEmbedder(scripted).fit_transform(X), expected)
    assert scripted.training


def test_a_frozen_module_stays_where_it_is(net, X):
    with pytest.raises(ValueError, match="frozen module cannot be moved"):
        TorchEmbedder(GRAPHS["frozen"](net, None), device="meta").fit(X)


@pytest.mark.parametrize("weights", [torch.qint8, torch.float16])
@pytest.mark.parametrize("scripted", [False, True])
def test_a_quantised_module_takes_float64(X, weights, scripted):
    net = nn.Sequential(nn.Linear(5, 4), nn.ReLU()).eval()
    net = torch.ao.quantization.quantize_dynamic(net, dtype=weights)
    embedder = TorchEmbedder(GRAPHS["frozen"](net, None) if scripted else net, pooling="mean")
    expected = net(torch.tensor(X).float()).mean(dim=1).detach().numpy()
    assert_close(embedder.fit_transform(X), expected)


@pytest.mark.parametrize("layer", ["2", "_orig_mod.2"])
def test_a_compiled_module_that_has_run_gives_its_layers(net, X, layer):
    expected = run(net[:3], X)
    compiled = torch.compile(net, backend="eager")
    run(compiled, X), run(compiled, X[:2])
    assert_close(TorchEmbedder(compiled, layer=layer).fit_transform(X), expected)


def test_compiled_code_runs_when_only_the_output_is_read(net, X):
    sizes = []

    def backend(graph, _):
        return lambda *inputs: (sizes.append(len(graph(*inputs)[0])), graph(*inputs))[1]

    expected, inner = run(net, X), run(net[:3], X)
    module = nn.Sequential(torch.compile(net, backend=backend))
    assert_close(TorchEmbedder(module).fit_transform(X), expected)
    assert_close(TorchEmbedder(module, layer="0.2").fit_transform(X), inner)
    assert sizes == [len(X)]
