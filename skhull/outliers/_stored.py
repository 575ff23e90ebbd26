"""Opening detectors that were stored in formats 1 and 3, which kept only their rows.

What a fit learns is learnt again from those. A Euclidean detector then takes back its own
calibration, since its scores are the same. Any other has new scores, so a calibration on
held-out rows is carried over by the scale that old and new scores share.
"""

import warnings
from math import ceil
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ._table.clock import find_times
from ._table.schema import Schema

_INFINITE = 1e120  # It stood for infinity.
_N_CHECKS, _RANGE_MARGIN = 7, 0.25
# By its number of readings, for a calibration on the training rows: the 95th percentile on the
# common scale, and the greatest share above 1. Both were measured on tables and embeddings.
_OWN_CALIBRATIONS = {2: (1.15, 0.10), 4: (1.3, 0.14)}


def complete_options_of_1(detector: Any) -> None:
    detector.metric, detector.categorical_features = "euclidean", "from_dtype"
    detector.column_kinds, detector.row_groups_ = None, None
    if not detector.__sklearn_is_fitted__():
        del detector.row_groups_


def refit_from_3(detector: Any) -> None:
    detector.column_kinds = None
    if not detector.__sklearn_is_fitted__():
        return
    old, options = vars(detector).copy(), detector._options
    vars(options).update(
        column_kinds=None, n_neighbors=old["n_neighbors_"], locality=old["locality_"]
    )
    # The machine that loads it may lack its device, and nobody asked for a bar or a warning.
    resources = {name: old[name] for name in ("device", "verbose", "max_steps")}
    vars(detector).update(device=None, verbose=False, max_steps=None)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        detector._learn(_schema(detector), old["row_groups_"])
    vars(detector).update(resources)

    scores = old["calibration_scores_"]
    if options.metric == "euclidean":
        vars(detector).update(
            calibration_scores_=scores, offset_=old["offset_"], _calibration=(scores, None, {})
        )
        return
    gauged = -scores + np.log(-np.expm1(np.minimum(scores, -1e-300)))  # Undoes a softplus.
    far, most = _OWN_CALIBRATIONS[2 if old["yardsticks_"].shape[1] - _N_CHECKS <= 2 else 4]
    if np.mean(gauged > 1) > most or len(scores) not in _own_sizes(detector):
        yardsticks = detector._fitted.yardsticks
        distances = np.maximum(yardsticks.as_distances(gauged * yardsticks.bar / far), 0)
        detector._keep_calibration(-distances, None, {})
        # Held-out rows that were a little out of range must not count for more than they did.
        _, _, margins = detector._state["checks"]
        margins["spreads"] = _RANGE_MARGIN


def _schema(detector: Any) -> Schema:
    names, cells = getattr(detector, "feature_names_in_", None), detector.rows_
    schema = Schema.of_numbers(detector.n_features_in_, None if names is None else list(names))
    if detector._options.metric == "euclidean" or sparse.issparse(cells):
        return schema
    if cells.dtype == np.float64 and _INFINITE in (np.nanmax(cells), -np.nanmin(cells)):
        detector.rows_ = cells = np.where(np.abs(cells) == _INFINITE, cells * np.inf, cells)
    kinds: Array = detector.column_kinds_
    schema.levels = detector.levels_
    schema.forms = {j: x for j, x in enumerate(kinds) if x not in ("number", "category")}
    schema.kinds[kinds == "category"] = "category"
    schema.kinds[kinds == "identifier"] = "ignore"
    if not np.isin(kinds, ["date", "identifier"]).all():
        schema.kinds[kinds == "date"] = "time"
    find_times(schema, cells, {})
    return schema


def _own_sizes(detector: Any) -> set[int]:
    """Give the sizes that a calibration on the training rows could have had."""
    table = detector._fitted.scorer.hulls.whole.table
    most = 100 / detector._options.false_alarm_rate
    return {min(n, ceil(max(2000, most))) for n in (len(table), len(table.distinct))}
