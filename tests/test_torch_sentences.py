"""A ``SentenceTransformer`` as the module, against its own ``encode``."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skhull import TorchEmbedder

torch = pytest.importorskip("torch")
sentence_transformers = pytest.importorskip("sentence_transformers")

TEXTS = ["A hull.", "No query lies far outside the hull of these sentences.", "", " Why not? "]


@pytest.fixture(scope="module")
def model():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    return sentence_transformers.SentenceTransformer(name, device="cpu")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"truncate_dim": 32, "max_seq_length": 6},
        {"prompts": {"query": "A question: "}, "default_prompt_name": "query"},
    ],
    ids=["default", "cut", "prompt"],
)
def test_texts_match_encode(model, settings, monkeypatch, tmp_path):
    TorchEmbedder(model, memory=tmp_path).fit_transform(TEXTS)
    for name, value in settings.items():
        monkeypatch.setattr(model, name, value)
    for memory in (None, tmp_path):
        features = TorchEmbedder(model, memory=memory).fit_transform(pd.Series(TEXTS))
        assert_allclose(features, model.encode(TEXTS), atol=1e-5)


def test_ways_to_tokenise(model):
    def prefixed(texts):
        return [f"query: {text}" for text in texts]

    expected = model.encode(prefixed(TEXTS))
    for preprocess in (
        prefixed,
        lambda texts: model.preprocess(prefixed(texts)),
        lambda texts: {"input": model.preprocess(prefixed(texts))},
    ):
        features = TorchEmbedder(model, preprocess=preprocess).fit_transform(TEXTS)
        assert_allclose(features, expected, atol=1e-5)
    tokens = model.tokenizer(prefixed(TEXTS))
    assert_allclose(TorchEmbedder(model).fit_transform(tokens), expected, atol=1e-5)
    with pytest.raises(ValueError, match="takes texts"):
        TorchEmbedder(model).fit(np.ones((2, 3)))


def test_layers_give_features_and_never_token_ids(model):
    tokens = model.encode(TEXTS, output_value="token_embeddings")
    means = np.stack([each.mean(dim=0) for each in tokens])
    embedder = TorchEmbedder(model, layer=["0.model.encoder.layer.5", "0", "1"], pooling="mean")
    assert_allclose(embedder.fit_transform(TEXTS), np.tile(means, 3), atol=1e-5)


def test_the_model_is_left_as_found(model):
    model.train()[1].eval()
    modes = [layer.training for layer in model.modules()]
    features = TorchEmbedder(model).fit_transform(TEXTS)
    assert [layer.training for layer in model.modules()] == modes
    assert_allclose(features, model.encode(TEXTS), atol=1e-5)


def test_a_used_copy_shares_the_memory(model, tmp_path):
    embedder = TorchEmbedder(model, memory=tmp_path).fit(TEXTS)
    copy = pickle.loads(pickle.dumps(embedder))
    copy.module.similarity(*copy.module.encode(["Another text.", "And one more."]))
    assert_allclose(copy.transform(TEXTS), embedder.transform(TEXTS), atol=0, rtol=0)
    assert len(list(tmp_path.glob("*.sqlite"))) == 1
