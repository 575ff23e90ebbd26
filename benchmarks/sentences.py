"""Sentence embeddings with topics: WordNet's definitions of nouns, through MiniLM.

``python -m benchmarks.sentences FOLDER`` writes ``wordnet_minilm.npz`` to the folder that
``SKHULL_DATA`` names. FOLDER holds ``data.noun`` of WordNet 3.0 (Princeton University), which
Debian's ``wordnet-base`` puts in ``/usr/share/wordnet``. This needs ``transformers``.
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
N_TOPICS, PER_TOPIC, N_TEST = 10, 500, 1000


def definitions(folder: Path, per_topic: int = PER_TOPIC) -> tuple[np.ndarray, np.ndarray]:
    """Draw from the largest of the topics under which WordNet's authors filed the nouns."""
    lines = [line for line in (folder / "data.noun").read_text().splitlines() if line[0] != " "]
    topics = np.array([int(line.split()[1]) for line in lines])
    texts = np.array([line.partition("|")[2].partition(";")[0].strip() for line in lines])
    rng = np.random.default_rng(0)
    largest = np.argsort(-np.bincount(topics))[:N_TOPICS]
    drawn = [rng.choice(texts[topics == topic], per_topic, replace=False) for topic in largest]
    order = rng.permutation(N_TOPICS * per_topic)
    return np.concatenate(drawn)[order], order // per_topic


@torch.inference_mode()
def embed(texts: np.ndarray, name: str = MODEL) -> np.ndarray:
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    order, sums = np.argsort(np.char.str_len(texts)), []
    for some in np.array_split(texts[order], len(texts) // 50):
        tokens = tokenizer(some.tolist(), padding=True, truncation=True, return_tensors="pt")
        states = model(**tokens).last_hidden_state
        sums.append((states * tokens["attention_mask"][..., None]).sum(dim=1))
    return torch.nn.functional.normalize(torch.cat(sums)).numpy()[np.argsort(order)]


if __name__ == "__main__":
    texts, y = definitions(Path(sys.argv[1]))
    X, path = embed(texts), Path(os.environ["SKHULL_DATA"]) / "wordnet_minilm.npz"
    np.savez(path, X_train=X[N_TEST:], y_train=y[N_TEST:], X_test=X[:N_TEST], y_test=y[:N_TEST])
