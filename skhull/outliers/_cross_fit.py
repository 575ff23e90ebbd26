"""Calibrating a detector behind steps that learn from the training rows.

A vocabulary or a set of principal components fits the rows that it was learnt from better than
new ones. So the steps are fitted again without some rows, and those are scored as new.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from .._typing import Array, Data
from .._warn import warn
from ..features import TorchEmbedder
from ._audit.tally import Allowances, allowances
from ._detector import HullOutlierDetector

_N_FOLDS = 5


def calibrate_behind(pipe: Pipeline, X: Data, y: Data, params: dict[str, Any]) -> None:
    """Calibrate the last step of a fitted pipeline again, if it is a detector in need."""
    detector, steps = pipe.steps[-1][1], [step for _, step in pipe.steps[:-1]]
    if not isinstance(detector, HullOutlierDetector) or not any(map(_learns, steps)):
        return
    first = list(map(_learns, steps)).index(True)
    for step in steps[:first]:  # These are run once, since a network is slow.
        X = X if step in (None, "passthrough") else step.transform(X)
    rest, fixed = pipe[first:], tuple(f"{name}__" for name, _ in pipe.steps[:first])
    params = {name: value for name, value in params.items() if not name.startswith(fixed)}

    rows, groups = detector._fitted.counted, detector.row_groups_
    size, n = len(detector.calibration_scores_), len(groups)
    folds = np.unique(groups, return_inverse=True)[1] % _N_FOLDS
    scores = np.full(len(rows), np.nan)
    allowed: Allowances = {}
    for fold in np.unique(folds).tolist():
        kept, places = np.flatnonzero(folds != fold), np.flatnonzero(folds[rows] == fold)
        twin = clone(rest).set_params(memory=None, verbose=False)
        twin[-1].set_params(metric=detector.metric_, verbose=False)
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                given = {name: _rows_of(value, kept, n) for name, value in params.items()}
                Pipeline.fit(twin, _safe_indexing(X, kept), _rows_of(y, kept, n), **given)
                places = places[:: max(1, len(rows) // (_N_FOLDS * size))]
                held_out = twin[-1]._read(twin[:-1].transform(_safe_indexing(X, rows[places])))
        except (ValueError, TypeError) as error:
            warn(
                "The steps before the detector could not be fitted without some rows and "
                "applied to those, so its p-values may be too small. Call calibrate on "
                f"held-out rows. They said: {error}"
            )
            return
        # On the detector's own scale, a row that many new ones equal ties with them.
        fitted = twin[-1]._fitted
        units = fitted.yardsticks.misfit_units
        fitted.yardsticks = replace(detector._fitted.yardsticks, misfit_units=units)
        scores[places] = twin[-1]._evidence(held_out).scores
        if fold == 0 and not detector.is_ordered_:  # A stretch would show its season too.
            # The twin's columns are not the detector's, so each change is allowed in any.
            allowed = {(kind, None): x for (kind, _), x in allowances(fitted, held_out).items()}
        # One fold of independent rows is as good as another, but each stretch has its season.
        if np.isfinite(scores).sum() >= min(size, 2000) and not detector.is_ordered_:
            break
    scores = scores[~np.isnan(scores)]
    detector._keep_calibration(scores, len(scores) / n, allowed)


def _learns(step: Any) -> bool:
    if step in (None, "passthrough") or isinstance(step, FrozenEstimator | TorchEmbedder):
        return False
    if isinstance(step, Pipeline):
        return any(_learns(each) for _, each in step.steps)
    return not hasattr(step, "__sklearn_tags__") or get_tags(step).requires_fit


def _rows_of(value: Any, rows: Array, n: int) -> Any:
    """Take some rows of what has one entry for each of the n."""
    is_by_row = not isinstance(value, str | dict) and np.ndim(value) and len(value) == n
    return _safe_indexing(value, rows) if is_by_row else value
