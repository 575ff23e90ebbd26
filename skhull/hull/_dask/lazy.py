"""Answering Dask queries lazily, block by block."""

import inspect
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import wraps
from operator import attrgetter, itemgetter
from typing import Any, cast

import numpy as np
from sklearn import get_config

from ..._base import Method
from ..._typing import Data
from ..._validation import Samples, check_rows
from .arrays import blank_sample, is_dask, sample_blocks


def blockwise(method: Method) -> Method:
    """Let a hull estimator's ``method(X, *args)`` give Dask arrays for Dask queries."""
    # Tasks find the method by its name, since pickle cannot store what a decorator hides.
    name = f"{method.__module__}:{method.__qualname__}"

    @wraps(method)
    def answer(self: Any, X: Data, *args: Any) -> Any:
        # With sharded rows each query goes to every worker, so they are gathered instead.
        if not is_dask(X) or self._is_sharded():
            return method(self, X, *args)
        lazy = _answer_lazily(self, name, X, *args)
        is_framed = method.__name__ == "transform" and transform_output(self) != "default"
        return lazy.compute() if is_framed else lazy

    return cast(Method, answer)


def transform_output(estimator: Any) -> str:
    """Give what ``set_output`` asks for. A pandas or polars frame cannot be lazy."""
    chosen = getattr(estimator, "_sklearn_output_config", {})
    return chosen.get("transform", get_config()["transform_output"])


def _answer_lazily(estimator: Any, method: str, X: Data, *args: Any) -> Any:
    from dask import delayed

    check_rows(estimator, blank_sample(X), reset=False)
    estimator._check_resources()
    snapshot = estimator._twin()  # A later refit cannot reach it.
    snapshot.verbose = False
    # The answer to no queries shows the shapes and dtypes of all answers.
    template = _answer(snapshot, method, np.empty(0), *args)
    # The model is one key of the graph, so a worker that loses it can have it again.
    model = delayed(snapshot, traverse=False)
    answers = [delayed(_answer)(model, method, block, *args) for block in sample_blocks(X)]
    return _assemble(template, answers, X.chunks[0])


def _answer(estimator: Any, method: str, block: Data, *args: Any) -> Any:
    if not block.shape[0]:  # Filtering a Dask array can leave chunks empty.
        block = Samples(np.empty((0, estimator.n_features_in_)), estimator._precision)
    return inspect.unwrap(pkgutil.resolve_name(method))(estimator, block, *args)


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
