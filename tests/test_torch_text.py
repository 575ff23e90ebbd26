"""Token ids and padding masks. Set ``SKHULL_DEVICE=cuda`` to run these on a GPU."""

import os
import pickle
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from skhull import HullDistanceClassifier, Pipeline, TorchEmbedder

torch = pytest.importorskip("torch")
nn = torch.nn
DEVICE = os.environ.get("SKHULL_DEVICE", "cpu")

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")

RIGHT = np.array([[4, 8, 0, 0, 0, 0], [1, 2, 3, 6, 0, 0], [5, 0, 0, 0, 0, 0]])
LEFT = RIGHT[:, ::-1]
MEANS = [[6], [3], [5]]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def embed(module, X, **options):
    return TorchEmbedder(module, device=DEVICE, **options).fit_transform(X)


class Echo(nn.Module):
    """Gives each token its id as its one feature, and then applies ``finish``."""

    def __init__(self, finish=lambda tokens: tokens):
        super().__init__()
        self.finish = finish

    def forward(self, ids, **masks):
        return self.finish(ids[..., None])


def masked(ids):
    return {"ids": ids, "attention_mask": ids != 0}


# The mean


@pytest.mark.parametrize("ids", [RIGHT, LEFT, RIGHT[:, [0, 5, 1, 4, 2, 3]]])
@pytest.mark.parametrize("batch_size", [1, 256])
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("attention_mask", lambda real: real),
        ("attention_mask", lambda real: real.long()),
        ("attention_mask", lambda real: real.float()),
        ("attention_mask", lambda real: real.cpu().numpy()),
        ("attention_mask", lambda real: real[:, None, None]),
        ("attention_mask", lambda real: -1e4 * ~real),
        ("src_key_padding_mask", lambda real: ~real),
        ("src_key_padding_mask", lambda real: real.float().log()),
        ("key_padding_mask", lambda real: ~real),
    ],
)
def test_mean_leaves_out_padding(ids, batch_size, name, make):
    def preprocess(batch):
        return {"ids": batch, name: make(batch != 0)}

    options = {"pooling": "mean", "preprocess": preprocess, "batch_size": batch_size}
    assert embed(Echo(), ids, **options).tolist() == MEANS


@pytest.mark.parametrize(
    "finish",
    [
        lambda tokens: tokens.masked_fill(tokens == 0, torch.nan),
        lambda tokens: tokens.masked_fill(tokens == 0, torch.inf),
        lambda tokens: tokens.sum(dim=1) / tokens.count_nonzero(dim=1),
        lambda tokens: (tokens.sum(dim=1) / tokens.count_nonzero(dim=1))[:, None],
        lambda tokens: torch.stack([tokens - 1, tokens + 1], dim=2).movedim(-1, 1),
    ],
    ids=["NaN", "infinity", "no token axis", "one place", "heads"],
)
def test_outputs_of_other_forms(finish):
    assert embed(Echo(finish), RIGHT, pooling="mean", preprocess=masked).tolist() == MEANS


def test_channels_first_and_as_many_as_tokens():
    class Convolved(nn.Conv1d):
        def forward(self, ids, attention_mask):
            return super().forward(ids[:, None])

    module = Convolved(1, 6, 1)
    expected = MEANS * module.weight.detach().numpy().ravel() + module.bias.detach().numpy()
    assert_allclose(
        embed(module, RIGHT, pooling="mean", preprocess=masked), expected, atol=1e-2
    )


@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_sample_of_only_padding_gives_zeros(batch_size):
    options = {"pooling": "mean", "preprocess": masked, "batch_size": batch_size}
    features = embed(Echo(lambda tokens: tokens + 1), [[0, 0], [4, 0]], **options)
    assert features.tolist() == [[0], [5]]


def test_another_length_is_refused_only_if_there_is_padding():
    strided = Echo(lambda tokens: tokens[:, ::2])
    assert embed(strided, [[1, 9, 3, 9]], pooling="mean", preprocess=masked).tolist() == [[2]]
    with pytest.raises(ValueError, match=r"mask has 6 tokens.* has \(3,\) places"):
        embed(strided, RIGHT, pooling="mean", preprocess=masked)


@pytest.mark.parametrize(
    "masks",
    [
        lambda real: {"mask": real},
        lambda real: {"attention_mask": real[:, None] & real[..., None]},
        lambda real: {"attention_mask": real, "decoder_attention_mask": real.flip(1)},
    ],
    ids=["unknown sense", "pairs", "two"],
)
def test_a_mask_that_cannot_be_followed_is_refused(masks):
    with pytest.raises(ValueError, match=r"cannot tell which tokens '.*mask' marks"):
        embed(Echo(), RIGHT, pooling="mean", preprocess=lambda b: {"ids": b, **masks(b != 0)})


# Pooling functions


def total(tokens, mask):
    return ((tokens + 1) * mask[..., None]).sum(dim=1)


class Total(nn.Dropout):
    def forward(self, tokens, real):
        return super().forward(total(tokens, real))


@pytest.mark.parametrize(
    "pooling",
    [
        total,
        lambda tokens, real, /: total(tokens, real),
        lambda tokens, dim=1, mask=None: total(tokens, mask),
        lambda tokens, *, attention_mask: total(tokens, attention_mask),
        lambda tokens, key_padding_mask: total(tokens, ~key_padding_mask),
        partial(lambda scale, tokens, real: scale * total(tokens, real), 1),
        Total(),
    ],
)
def test_a_function_that_asks_gets_the_mask(pooling):
    assert embed(Echo(), LEFT, pooling=pooling, preprocess=masked).tolist() == [[14], [16], [6]]


@pytest.mark.parametrize(
    "pooling",
    [
        lambda tokens: tokens.mean(dim=1),
        lambda tokens, dim=1: tokens.mean(dim),
        lambda *args, **kwargs: torch.mean(*args, **kwargs, dim=1),
        partial(torch.mean, dim=1),
        partial(lambda tokens, mask: tokens.mean(mask), mask=1),
        nn.AdaptiveAvgPool2d(1),
    ],
)
def test_other_functions_get_the_output_alone(pooling):
    assert_allclose(
        embed(Echo(), RIGHT, pooling=pooling, preprocess=masked)[:, 0], RIGHT.mean(1)
    )


def test_without_a_mask_a_function_gets_none():
    features = embed(Echo(), RIGHT, pooling=lambda tokens, mask: tokens * (mask is None))
    assert_array_equal(features, RIGHT)


# torch's own transformer


class Encoder(nn.Module):
    """Makes its own padding mask, out of sight of ``preprocess``."""

    def __init__(self, *, by_position=False):
        super().__init__()
        self.by_position = by_position
        self.table = nn.Embedding(10, 8)
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)

    def forward(self, ids):
        if self.by_position:
            return self.encoder(self.table(ids).mul_(2), None, ids == 0)
        return self.encoder(self.table(ids).mul_(2), src_key_padding_mask=ids == 0)


@torch.no_grad()
def unpadded_means(module, ids):
    """Run each sample alone and unpadded. Give the means of the input and of each layer."""
    module.eval()
    rows = []
    for sample in ids:
        tokens = module.table(torch.tensor(sample[sample != 0]))[None]
        first = module.encoder.layers[0](2 * tokens)
        last = module.encoder.layers[1](first)
        rows.append(torch.cat([tokens, first, first, last], dim=2)[0].mean(dim=0))
    return torch.stack(rows).numpy()


@pytest.mark.parametrize("ids", [RIGHT, LEFT], ids=["nested", "not nested"])
@pytest.mark.parametrize("by_position", [False, True])
def test_a_mask_made_inside_the_module_is_followed(ids, by_position):
    module = Encoder(by_position=by_position)
    expected = unpadded_means(module, ids)
    layers = ["table", "encoder.layers.0", "encoder.layers.0.norm2", None]
    embedder = TorchEmbedder(module, layer=layers, pooling="mean", device=DEVICE).fit(ids)
    assert_allclose(pickle.loads(pickle.dumps(embedder)).transform(ids), expected, atol=1e-5)
    for layer, part in zip(layers, np.split(expected, 4, axis=1), strict=True):
        assert_allclose(embed(module, ids, layer=layer, pooling="mean"), part, atol=1e-5)
    assert not any(layer._forward_pre_hooks for layer in module.modules())


class Wrapper(nn.Module):
    """Could take a mask, but leaves it to the module inside to make one."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, ids, attention_mask=None):
        return self.inner(ids)


class Thrifty(Encoder):
    """Hands on a mask only if the batch has padding."""

    def forward(self, ids):
        masks = {"src_key_padding_mask": ids == 0} if (ids == 0).any() else {}
        return self.encoder(self.table(ids).mul_(2), **masks)


@pytest.mark.parametrize("ids", [RIGHT, LEFT], ids=["nested", "not nested"])
@pytest.mark.parametrize(("layer", "part"), [("table", 0), ("encoder.layers.0", 1), ("", 3)])
@pytest.mark.parametrize("batch_size", [2, 256])
def test_a_mask_that_fit_never_saw_is_followed(ids, layer, part, batch_size):
    module, full = Thrifty(), np.arange(12).reshape(2, 6) % 9 + 1
    ids = np.vstack([full, ids, full])
    expected = np.split(unpadded_means(module, ids), 4, axis=1)[part]
    options = {"pooling": "mean", "batch_size": batch_size}
    assert_allclose(embed(module, ids, layer=layer, **options), expected, atol=1e-5)
    wrapped, layer = Wrapper(Wrapper(module)), f"inner.inner.{layer}".rstrip(".")
    assert_allclose(embed(wrapped, ids, layer=layer, **options), expected, atol=1e-5)
    assert not any(layer._forward_pre_hooks for layer in wrapped.modules())


def test_a_function_gets_a_mask_that_fit_never_saw():
    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.echo = Echo()

        def forward(self, ids):
            return self.echo(ids, attention_mask=None if ids.all() else ids != 0)

    def count(tokens, mask):
        return (torch.ones_like(tokens) if mask is None else mask).sum(dim=1)

    assert embed(Outer(), [[1, 2], [3, 4], [5, 0]], pooling=count).tolist() == [[2], [2], [1]]


def test_an_unknown_mask_that_fit_never_saw_is_refused():
    def preprocess(ids):
        return {"ids": ids, "mask": None if ids.all() else ids != 0}

    with pytest.raises(ValueError, match="cannot tell which tokens 'mask' marks"):
        embed(Echo(), [[1, 2], [3, 4], [5, 0]], pooling="mean", preprocess=preprocess)


def test_a_pass_waits_for_a_mask_no_further_than_the_next_attention():
    layers = [nn.TransformerEncoderLayer(8, 2, 16, batch_first=True) for _ in range(3)]
    X, calls = np.ones((2, 6, 8)), []
    embedder = TorchEmbedder(nn.Sequential(*layers), layer="0", pooling="mean").fit(X)
    for number, layer in enumerate(layers):
        layer.register_forward_hook(lambda *_, number=number: calls.append(number))
    embedder.transform(X)
    assert calls == [0]


@pytest.mark.parametrize(("layer", "part"), [("layers.0", 1), (None, 3)])
def test_nested_outputs_keep_their_padded_length(layer, part):
    module = Encoder()
    expected = np.split(unpadded_means(module, RIGHT), 4, axis=1)[part]
    X = 2 * module.table.weight.detach().numpy()[RIGHT] * (RIGHT != 0)[..., None]

    def preprocess(batch):
        return {"src": batch, "src_key_padding_mask": (batch == 0).all(dim=2)}

    tokens = embed(module.encoder, X, layer=layer, preprocess=preprocess, batch_size=2)
    sums = tokens.reshape(3, 6, 8).sum(axis=1)
    assert_allclose(sums / (RIGHT != 0).sum(axis=1, keepdims=True), expected, atol=1e-5)


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize("layer", ["encoder.layers.1", None])
def test_an_encoder_takes_a_sample_of_only_padding(layer, batch_size):
    module, ids = Encoder(), RIGHT * [[0], [1], [1]]
    features = embed(module, ids, layer=layer, pooling="mean", batch_size=batch_size)
    assert_array_equal(features[0], 0)
    assert_allclose(features[1:], unpadded_means(module, ids[1:])[:, -8:], atol=1e-5)


def test_encoder_and_decoder_each_follow_their_own_mask(rng):
    module = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).eval()
    X = torch.tensor(rng.normal(size=(3, 6, 8)), dtype=torch.float32)
    with torch.no_grad():
        memory = module.encoder(X[:, :4])
        expected = torch.cat([memory.mean(1), module.decoder(X[:, :2], memory).mean(1)], 1)

    def preprocess(batch):
        places = torch.arange(6, device=batch.device).expand(len(batch), 6)
        return {
            "src": batch,
            "tgt": batch,
            "src_key_padding_mask": places >= 4,
            "memory_key_padding_mask": places >= 4,
            "tgt_key_padding_mask": places >= 2,
        }

    features = embed(module, X, layer=["encoder", None], pooling="mean", preprocess=preprocess)
    assert_allclose(features, expected, atol=1e-5)


# Exact ids


class Text(nn.Module):
    """Has weights of its own, and perhaps a layer, before its table."""

    def __init__(self, *, head_first):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))
        self.head = nn.Linear(2, 2) if head_first else None
        self.table = nn.Embedding(70_000, 2)

    def forward(self, ids):
        return self.scale * self.table(ids.long())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("head_first", [False, True])
@pytest.mark.parametrize("preprocess", [None, lambda b: b.long(), lambda b: {"ids": b}])
def test_ids_are_exact_in_half_precision(dtype, head_first, preprocess):
    module = Text(head_first=head_first).to(dtype)
    ids = np.array([[257, 2049], [30_521, 69_999]])
    expected = module.table.weight.detach().float().numpy()[ids]
    assert_array_equal(embed(module, ids, preprocess=preprocess), expected.reshape(2, -1))


def test_ids_beside_fractions_are_exact():
    table = nn.Embedding(5000, 2).half()
    features = embed(table, [[4097, 0.5], [2049, 0.25]], preprocess=lambda b: b[:, 0].long())
    assert_array_equal(features, table.weight.detach().numpy()[[4097, 2049]])


# Texts, other objects, and a tokenizer's output

WORDS = ["48", "1236", "5"]  # RIGHT, a digit for each token.


def tokenize(texts, width=None):
    """Give lists, as a Hugging Face tokenizer does: unpadded, unless a width is given."""
    ids = [[int(digit) for digit in text.ljust(width or 0, "0")] for text in texts]
    return {"ids": ids, "attention_mask": [[int(each != 0) for each in row] for row in ids]}


@pytest.mark.parametrize("batch_size", [1, 2, 256])
@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        np.array,
        partial(np.array, dtype=object),
        partial(pd.Series, index=[2, 0, 1]),
        pl.Series,
        lambda texts: pd.DataFrame({"text": texts}),
    ],
)
def test_texts_in_any_container(convert, batch_size):
    options = {"pooling": "mean", "preprocess": tokenize, "batch_size": batch_size}
    assert embed(Echo(), convert(WORDS), **options).tolist() == MEANS


@pytest.mark.parametrize(
    ("objects", "to_text"),
    [
        (list(map(Path, WORDS)), str),
        ([{"text": text} for text in WORDS], itemgetter("text")),
        (list(map(list, WORDS)), "".join),
        ([[4, 8], [1, 2, 3, 6], [5]], lambda ids: "".join(map(str, ids))),
        (
            [torch.tensor(row[row > 0]) for row in RIGHT],
            lambda t: "".join(map(str, t.tolist())),
        ),
    ],
    ids=["paths", "records", "words", "ragged lists", "ragged tensors"],
)
def test_other_objects_reach_preprocess_as_they_are(objects, to_text):
    embedder = TorchEmbedder(
        Echo(), pooling="mean", preprocess=lambda some: tokenize(list(map(to_text, some)))
    )
    assert embedder.fit_transform(objects).tolist() == MEANS
    assert embedder.transform(objects[:1]).tolist() == MEANS[:1]


def test_queries_may_be_padded_to_another_length():
    on_ids = TorchEmbedder(Echo(), pooling="mean", preprocess=masked).fit(RIGHT)
    on_fields = TorchEmbedder(Echo(), pooling="mean").fit(tokenize(WORDS, 6))
    for width in (4, 9):
        fields = tokenize(WORDS, width)
        assert on_ids.transform(fields["ids"]).tolist() == MEANS
        assert on_fields.transform(fields).tolist() == MEANS
    inner_mask = TorchEmbedder(Encoder(), pooling="mean").fit(RIGHT)
    assert_allclose(inner_mask.transform(RIGHT[:, :4]), inner_mask.transform(RIGHT), atol=1e-5)
    with pytest.raises(ValueError, match="different lengths need pooling"):
        on_ids.set_params(pooling=None).fit(RIGHT).transform(RIGHT[:, :4])


@pytest.mark.parametrize("form", ["texts", "fields", "ids"])
def test_little_padding_is_run(form, rng):
    texts = ["7" * length for length in rng.geometric(0.05, 1000)]
    pad, places = partial(tokenize, width=256), []
    X, preprocess = {
        "texts": (texts, pad),
        "fields": (pad(texts), None),
        "ids": (pad(texts)["ids"], masked),
    }[form]
    module = Echo(lambda tokens: places.append(tokens.numel()) or tokens)
    embedder = TorchEmbedder(module, pooling="mean", preprocess=preprocess).fit(X)
    places.clear()
    assert_array_equal(embedder.transform(X), 7)
    lengths = np.sort(list(map(len, texts)))
    in_a_sorted_loop = sum(len(some) * some.max() for some in np.array_split(lengths, 32))
    assert sum(places) < 1.1 * in_a_sorted_loop
    assert len(places) < 100


@pytest.mark.parametrize("width", [None, 6])
@pytest.mark.parametrize(
    ("finish", "pooling", "by_hand"),
    [
        (lambda tokens: tokens, lambda tokens: tokens[:, -1], lambda ids: ids[-1]),
        (lambda tokens: tokens, lambda tokens: tokens.double().mean(1), np.mean),
        (lambda tokens: tokens * tokens.shape[1], "mean", lambda a: a[a > 0].mean() * len(a)),
    ],
    ids=["last place", "plain mean", "module"],
)
def test_padding_that_matters_is_neither_added_nor_removed(finish, pooling, by_hand, width):
    fields = tokenize(WORDS, width)
    expected = [by_hand(np.array(ids)) for ids in fields["ids"]]
    assert_allclose(embed(Echo(finish), fields, pooling=pooling)[:, 0], expected)


@pytest.mark.parametrize("train", [WORDS, ["5", "7"]], ids=["padded", "one token"])
@pytest.mark.parametrize(
    ("pooling", "expected"),
    [("mean", [6.5, 4.5, 5]), (lambda tokens: tokens[:, -1], [9, 9, 5])],
    ids=["mean", "last place"],
)
def test_positions_do_not_count_padding_on_the_left(train, pooling, expected):
    def pad_left(texts):
        return tokenize([text.rjust(max(map(len, texts)), "0") for text in texts])

    numbered = Echo(lambda tokens: tokens + torch.arange(tokens.shape[1]).to(tokens)[:, None])
    embedder = TorchEmbedder(numbered, pooling=pooling, preprocess=pad_left, device=DEVICE)
    assert embedder.fit(train).transform(WORDS)[:, 0].tolist() == expected


def test_a_huge_feature_does_not_hide_that_padding_matters():
    module = Echo(lambda tokens: torch.cat([tokens, tokens, 1e6 + 0 * tokens], dim=2).float())
    features = embed(module, tokenize(WORDS), pooling=lambda tokens: tokens.mean(dim=1))
    assert features[:, :1].tolist() == MEANS


def test_a_module_of_fixed_length_keeps_its_padding():
    module = Echo(lambda tokens: tokens + torch.zeros(6, 1, device=tokens.device))
    assert embed(module, tokenize(WORDS, 6), pooling="mean").tolist() == MEANS
    assert embed(module, LEFT, pooling="mean", preprocess=masked).tolist() == MEANS
    assert_array_equal(embed(Echo(), LEFT, preprocess=masked), LEFT)


def test_a_search_over_texts_and_its_pickle():
    texts, y = ["11", "2", "121", "212", "88", "9", "899", "98"], np.repeat([0, 1], 4)
    embedder = TorchEmbedder(nn.Identity(), preprocess=first_digits)
    pipe = Pipeline([embedder, HullDistanceClassifier()])
    search = GridSearchCV(pipe, {"torchembedder__batch_size": [1, 3]}, cv=2).fit(texts, y)
    assert search.best_score_ == 1
    assert pickle.loads(pickle.dumps(search)).predict(["7", "3333"]).tolist() == [1, 0]


def first_digits(texts):
    return np.array([[float(text[0])] for text in texts])


def test_a_fit_on_texts_forgets_the_array_before():
    embedder = TorchEmbedder(nn.Identity()).fit(pd.DataFrame({"a": [1.0], "b": [2.0]}))
    embedder.set_params(preprocess=first_digits).set_output(transform="pandas")
    table = embedder.fit_transform(pd.Series(WORDS))
    assert table["torchembedder0"].to_list() == [4, 1, 5]
    assert not hasattr(embedder, "n_features_in_")


@pytest.mark.parametrize(
    ("train", "queries", "message"),
    [
        (WORDS, "48", "single text"),
        (WORDS, [], "no samples"),
        (WORDS, ["48", None], "Sample 1 of X is missing"),
        (WORDS, pd.Series(["48", np.nan]), "Sample 1 of X is missing"),
        (WORDS, tokenize(WORDS), "must be a list of texts"),
        (tokenize(WORDS), WORDS, "must be a mapping"),
        (tokenize(WORDS), {"ids": [4, 8], "attention_mask": [1, 1]}, "single text"),
        (tokenize(WORDS), {"ids": RIGHT, "attention_mask": RIGHT[:2]}, "a row for each"),
        (tokenize(WORDS), {"ids": [[4, 8], [5]]}, "no attention_mask"),
        (tokenize(WORDS), {"ids": WORDS}, "must hold numbers"),
        (tokenize(WORDS), {"ids": [[np.nan]]}, "NaN"),
    ],
)
def test_bad_text_is_named(train, queries, message):
    preprocess = tokenize if train is WORDS else None
    embedder = TorchEmbedder(Echo(), pooling="mean", preprocess=preprocess).fit(train)
    with pytest.raises(ValueError, match=message):
        embedder.transform(queries)


def test_text_needs_a_tokenizer():
    with pytest.raises(ValueError, match="Pass a tokenizer as preprocess"):
        embed(Echo(), WORDS)


# A model from the hub


SENTENCES = [
    "A hull.",
    "No query lies far outside the hull of these sentences, " * 6,
    "Why not?",
    "",
    "Each of them has a length of its own.",
]


@pytest.fixture(scope="module")
def minilm():
    transformers = pytest.importorskip("transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name)
    return model, transformers.AutoTokenizer.from_pretrained(name)


@pytest.fixture(scope="module")
def masked_means(minilm):
    model, tokenizer = minilm
    batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    real = batch["attention_mask"][..., None]
    with torch.no_grad():
        return ((model(**batch).last_hidden_state * real).sum(1) / real.sum(1)).numpy()


@pytest.mark.parametrize("as_preprocess", [True, False], ids=["texts", "tokens"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padding": True},
        {"padding": True, "return_tensors": "np"},
        {"padding": "max_length", "max_length": 80, "return_tensors": "pt"},
    ],
    ids=["unpadded", "lists", "arrays", "tensors"],
)
def test_texts_and_tokens_match_a_masked_mean(minilm, masked_means, options, as_preprocess):
    model, tokenize = minilm[0], partial(minilm[1], **options)
    preprocess, prepare = (tokenize, list) if as_preprocess else (None, tokenize)
    embedder = TorchEmbedder(model, pooling="mean", preprocess=preprocess, device=DEVICE)
    features = embedder.fit(prepare(SENTENCES[2:4])).transform(prepare(SENTENCES))
    assert_allclose(features, masked_means, atol=1e-5, rtol=0)


def test_layers_of_sentences_match_a_masked_mean(minilm):
    model, tokenizer = minilm
    batch = tokenizer(SENTENCES[2:], padding=True, return_tensors="pt")
    with torch.no_grad():
        output = model(**batch, output_hidden_states=True)
    real = batch["attention_mask"][..., None]
    means = [(tokens * real).sum(1) / real.sum(1) for tokens in output.hidden_states]

    features = embed(
        model,
        batch["input_ids"],
        layer=["embeddings", "encoder.layer.2", None, "pooler"],
        pooling="mean",
        preprocess=lambda ids: {"input_ids": ids, "attention_mask": ids != 0},
    )
    expected = torch.cat([means[0], means[3], means[6], output.pooler_output], dim=1)
    assert_allclose(features, expected, atol=1e-5, rtol=0)
