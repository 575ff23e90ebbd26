"""A grid search on MiniLM, with and without ``TorchEmbedder(memory=...)``.

It tries 2 layers x 3 settings of the classifier x 3 folds, and refits the best. Each run with
``memory`` starts from an empty folder. The texts are Banking77's, from the folder that
``SKHULL_DATA`` names. This needs ``transformers``, and downloads MiniLM.

A hook counts how often each text enters the network. Trials are counted apart: ``fit`` runs its
first two texts four times, and a ``transform`` that adds features runs one or two texts again.
"""

import argparse
import os
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch
from sklearn.model_selection import GridSearchCV, KFold
from transformers import AutoModel, AutoTokenizer

from skhull import HullDistanceClassifier, Pipeline, TorchEmbedder

from .sentences import MODEL, definitions
from .timing import print_table

GRID = {
    "torchembedder__layer": ["encoder.layer.4", "encoder.layer.5"],
    "hulldistanceclassifier__n_neighbors": [2, 5, None],
}
TRIALS = {"survey", "_check_repeatable"}


def log_texts(folder: Path, _module: torch.nn.Module, _args: tuple, tokens: dict) -> None:
    """Write a line for each text of a batch, to a file of this process."""
    frame, is_trial = sys._getframe(), False
    while frame := frame.f_back:
        is_trial |= frame.f_code.co_name in TRIALS
    rows = zip(tokens["input_ids"], tokens["attention_mask"], strict=True)
    lines = ["trial" if is_trial else str(ids[real == 1].tolist()) for ids, real in rows]
    with (folder / f"{os.getpid()}.log").open("a") as log:
        log.write("\n".join(lines) + "\n")


def search(model, tokenize, texts, y, *, n_jobs: int, keeps: bool):
    """Give the seconds, the passes of each text, the megabytes kept and the scores."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        memory = folder / "features" if keeps else None
        embedder = TorchEmbedder(model, pooling="mean", preprocess=tokenize, memory=memory)
        pipe = Pipeline([embedder, HullDistanceClassifier()])
        grid = GridSearchCV(pipe, GRID, cv=KFold(3), n_jobs=n_jobs, error_score="raise")
        with model.register_forward_pre_hook(partial(log_texts, folder), with_kwargs=True):
            start = perf_counter()
            grid.fit(texts, y)
            seconds = perf_counter() - start
        logs = (log.read_text().splitlines() for log in folder.glob("*.log"))
        passes = Counter(line for log in logs for line in log)
        size = sum(file.stat().st_size for file in folder.glob("features/*")) / 1e6
    return seconds, passes, size, grid.cv_results_["mean_test_score"]


def rows(model, tokenize, texts, y):
    for n_jobs in (1, 2):
        # Starting the workers, importing and compiling are not part of a search.
        small = Pipeline(
            [
                TorchEmbedder(model, pooling="mean", preprocess=tokenize),
                HullDistanceClassifier(),
            ]
        )
        GridSearchCV(small, {}, cv=KFold(4), n_jobs=n_jobs).fit(texts[:40], np.arange(40) % 2)
        for keeps in (False, True):
            seconds, passes, size, scores = search(
                model, tokenize, texts, y, n_jobs=n_jobs, keeps=keeps
            )
            if not keeps:
                plain_seconds, plain_scores = seconds, scores
            trials = passes.pop("trial")
            yield [
                n_jobs,
                "yes" if keeps else "no",
                seconds,
                plain_seconds / seconds,
                passes.total() / len(texts),
                max(passes.values()),
                trials,
                size,
                float(np.abs(scores - plain_scores).max()),
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=1200, help="how many texts to search on")
    parser.add_argument(
        "--wordnet", type=Path, help="take the definitions in this folder instead"
    )
    count, wordnet = vars(parser.parse_args()).values()
    model = AutoModel.from_pretrained(MODEL)
    tokenize = partial(AutoTokenizer.from_pretrained(MODEL), truncation=True)

    if wordnet:
        texts, y = definitions(wordnet)
    else:
        data = np.load(Path(os.environ["SKHULL_DATA"]) / "banking77.npz")
        texts, y = data["text_train"], data["y_train"]
    texts = texts.tolist()
    # Texts with the same tokens would be counted as one.
    distinct = {tuple(ids): row for row, ids in enumerate(tokenize(texts)["input_ids"])}
    chosen = np.random.default_rng(0).permutation(list(distinct.values()))[:count]
    header = ["Jobs", "memory", "Seconds", "Speed-up", "Passes a text", "At most", "Trials"]
    print_table(
        [*header, "Folder (MB)", "Largest change of a score"],
        rows(model, tokenize, [texts[row] for row in chosen], y[chosen]),
    )


if __name__ == "__main__":
    main()
