"""`TorchEmbedder` on text, against a hand-written loop over batches sorted by length.

The target is 1.1 times that loop, with the better of two batch sizes. The texts are the
paragraphs of scikit-learn's docstrings, which run from a few tokens to over a hundred. This
needs ``transformers``, and downloads MiniLM.
"""

import argparse
import inspect
from collections.abc import Callable
from functools import partial
from time import perf_counter, process_time

import numpy as np
import torch
from sklearn.utils import all_estimators
from transformers import AutoModel, AutoTokenizer

from skhull import TorchEmbedder

from .sentences import MODEL
from .timing import print_table


def paragraphs(count: int) -> list[str]:
    docs = (inspect.getdoc(estimator) or "" for _, estimator in all_estimators())
    found = sorted({" ".join(part.split()) for doc in docs for part in doc.split("\n\n")})
    return np.random.default_rng(0).choice(found, count, replace=False).tolist()


@torch.inference_mode()
def sorted_loop(model: torch.nn.Module, tokenize: Callable, texts: list[str], size: int):
    order = np.argsort([len(ids) for ids in tokenize(texts)["input_ids"]])
    features = np.empty((len(texts), model.config.hidden_size), np.float32)
    for rows in np.split(order, range(size, len(texts), size)):
        tokens = tokenize([texts[row] for row in rows], padding=True, return_tensors="pt")
        real = tokens["attention_mask"][..., None]
        features[rows] = (model(**tokens).last_hidden_state * real).sum(1) / real.sum(1)
    return features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=400)
    parser.add_argument("--cpu-time", action="store_true", help="on one thread")
    options = parser.parse_args()
    clock = process_time if options.cpu_time else perf_counter
    if options.cpu_time:
        torch.set_num_threads(1)

    texts, model = paragraphs(options.texts), AutoModel.from_pretrained(MODEL)
    tokenize = partial(AutoTokenizer.from_pretrained(MODEL), truncation=True, max_length=128)
    pad = partial(tokenize, padding="max_length", return_tensors="pt")
    on_texts = partial(TorchEmbedder, model, pooling="mean")
    ways = {
        "Sorted loop, 8 a batch": partial(sorted_loop, model, tokenize, texts, 8),
        "Sorted loop, 32 a batch": partial(sorted_loop, model, tokenize, texts, 32),
        "Texts": lambda: on_texts(preprocess=tokenize).fit_transform(texts),
        "Texts, padded to 128": lambda: on_texts(preprocess=pad).fit_transform(texts),
        "A tokenizer's output, padded to 128": lambda: on_texts().fit_transform(pad(texts)),
    }
    times, features = dict.fromkeys(ways, np.inf), {}
    for name in 2 * list(ways):
        start = clock()
        features[name] = ways[name]()
        times[name] = min(times[name], clock() - start)
    loop = min(list(ways)[:2], key=times.__getitem__)
    print_table(
        ["Input, with fit", "Seconds", "Over the better loop", "Largest difference"],
        (
            [name, time, time / times[loop], float(abs(features[name] - features[loop]).max())]
            for name, time in times.items()
        ),
    )


if __name__ == "__main__":
    main()
