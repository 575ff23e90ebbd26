"""Answering Dask queries lazily, block by block."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from ..._typing import Data
from ..._validation import check_rows
from .arrays import blank_sample, current_client, sample_blocks


def answer_lazily(estimator: Any, method: str, X: Data) -> Any:
    """Give what a method that takes validated rows would, with Dask arrays for its arrays."""
    from dask import delayed

    # The answer to no queries shows the shapes and dtypes of all answers.
    no_queries = check_rows(estimator, blank_sample(X), reset=False)[:0]
    snapshot = _snapshot(estimator)
    template = getattr(snapshot, method)(no_queries)
    # Either way the model is one key, on which all blocks depend.
    if client := current_client():
        model = client.scatter(snapshot, broadcast=True, hash=False)
    else:
        model = delayed(snapshot, traverse=False)
    answers = [delayed(_answer)(model, method, block) for block in sample_blocks(X)]
    return _assemble(template, answers, X.chunks[0])


def _snapshot(estimator: Any) -> Any:
    """Share the fitted arrays with a silent twin, which a later refit cannot reach."""
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator), verbose=False)
    return twin


def _answer(estimator: Any, method: str, block: Data) -> Any:
    if not block.shape[0]:  # Filtering a Dask array can leave chunks empty.
        return getattr(estimator, method)(np.empty((0, estimator.n_features_in_)))
    return getattr(estimator, method)(check_rows(estimator, block, reset=False))


def _assemble(template: Any, answers: Sequence[Any], sizes: Sequence[float]) -> Any:
    """Join delayed answers that are arrays, or dicts or result objects that hold them."""
    from dask import array, delayed

    def part(pick: Callable[[Any], Any]) -> Any:
        return _assemble(pick(template), [delayed(pick)(each) for each in answers], sizes)

    if isinstance(template, dict):
        return {key: part(itemgetter(key)) for key in template}
    if is_dataclass(template) and not isinstance(template, type):
        return replace(template, **{f.name: part(attrgetter(f.name)) for f in fields(template)})
    blocks = [
        array.from_delayed(answer, (size, *template.shape[1:]), meta=template)
        for answer, size in zip(answers, sizes, strict=True)
    ]
    return array.concatenate(blocks, allow_unknown_chunksizes=True)
