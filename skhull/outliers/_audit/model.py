"""What a model makes of a batch: the columns that it depends on, and its errors."""

from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.utils import _safe_indexing

from ..._containers import as_table, read_array
from ..._engine import as_dense
from ..._typing import Array, Data
from ..._validation import check_floats, read_labels
from ..._warn import warn
from .._score.checks import Check, novelties
from .._table.order import thinned
from .._table.schema import Schema
from .editing import edited, indexable, places, recombined
from .report import Assessment
from .wording import counted

# Dependence is measured on this many rows, within this many predictions and columns.
_PROBES, _MOST_PREDICTIONS, _MOST_COLUMNS = 256, 2**14, 512
_INFINITE = 1e9  # A range check so strong is of a value that a model may overflow on.
_REFUSALS = ValueError, TypeError, AttributeError, LookupError
_WHAT_IT_GETS = "The model gets the detector's own input: in a Pipeline, the transformed rows."


class Errors(NamedTuple):
    """A model's errors against the best constant's, and their systematic part, with p-values.

    ``bias`` is in standard deviations of the target.
    """

    ratio: float
    ratio_p_value: float
    bias: float
    bias_p_value: float


def check_model(model: Any, y: Data) -> None:
    if model is None and y is not None:
        raise ValueError("y is only used to measure a model's errors, so pass model too.")
    if model is not None and not hasattr(model, "predict"):
        raise TypeError(f"model must have a predict method, but is a {type(model).__name__}.")


def read_targets(model: Any, y: Data, n_rows: int) -> Array:
    targets = read_labels(y, "y") if hasattr(model, "classes_") else check_floats(y, "y")
    if len(targets) != n_rows:
        raise ValueError(f"y has {len(targets)} targets, but X has {n_rows} rows.")
    if isinstance(classes := getattr(model, "classes_", None), np.ndarray):
        label, known = targets.ravel()[:1].tolist()[0], classes[:1].tolist()[0]
        if isinstance(label, str) != isinstance(known, str):
            raise TypeError(f"y has labels like {label!r}, but the model has {known!r}.")
    return targets


class Model:
    """A model with its predictions for the ``rows`` of a batch that it takes.

    Its *outputs* are probabilities if it has any, and else its predictions. Their changes are
    given as a share of the change between two random training rows.
    """

    def __init__(self, model: Any, X: Data, targets: Array | None, found: Assessment) -> None:
        self.model, self.found, self.targets = model, found, targets
        self.schema = found.fitted.schema
        self.X = _as_fitted(indexable(X), model, self.schema)
        self._rng = np.random.default_rng(0)
        self._draws = self._rng.choice(found.fitted.order.rows, _PROBES)
        self.dependence = np.full(len(self.schema.kinds), np.nan)
        self._usual: Array | None = None
        self.rows, self.predictions, refusal = self._predict_where_possible()
        if self.predictions.dtype.kind == "f":
            is_finite = np.isfinite(self.predictions).all(
                axis=tuple(range(1, self.predictions.ndim))
            )
            self.rows, self.predictions = self.rows[is_finite], self.predictions[is_finite]
        self.is_classifier = hasattr(model, "classes_") or self.predictions.dtype.kind in "OUb"
        is_single = hasattr(model, "classes_") and self.predictions.ndim == 1
        self.has_odds = is_single and hasattr(model, "predict_proba")
        try:
            self._measure_dependence()
        except _REFUSALS as error:
            if refusal and not len(self.rows):
                refusal.add_note(_WHAT_IT_GETS)
                raise refusal from None
            warn(
                "The model refuses the training rows' values, so its use of each column is not "
                f"known. It said: {_first_line(error)}"
            )
        if refusal:
            refused = counted(len(found.batch) - len(self.rows), "row")
            warn(
                f"The model refuses the batch, so {refused} will have no prediction. It said: "
                f"{_first_line(refusal)}"
            )
        self.outputs = (
            self.predictions.reshape(len(self.rows), -1) if len(self.rows) else np.empty((0, 1))
        )
        if self.has_odds and len(self.rows):
            self.outputs = self._outputs(_safe_indexing(self.X, self.rows))

    @property
    def error_name(self) -> str:
        return "error rate" if self.is_classifier else "mean absolute error"

    def effect(self, rows: Array, column: int) -> float:
        """Give how far the outputs for some rows move if a column gets training values."""
        taken = thinned(np.flatnonzero(np.isin(self.rows, rows)), _PROBES)
        faults = self.found.evidence.faults
        at_fault = np.intersect1d(rows, faults["row"][faults["column"] == column])
        is_known = self._usual is not None and not np.isnan(self.dependence[column])
        if not (is_known and len(taken) and np.isin(at_fault, self.rows).all()):
            return np.inf
        values = as_dense(self.found.fitted.scorer.cells[self._draws[: len(taken)]])[:, column]
        X = self._edited(self.rows[taken], {column: dict(enumerate(values))})
        return max(
            self._relative(self._outputs(X), self.outputs[taken]), self.dependence[column]
        )

    def table(self) -> dict[str, Array]:
        """Predict for the rows as they came, and for the flagged ones once repaired."""
        blame, predictions = self.found.blame, self.predictions
        repaired, shifts = predictions.copy(), np.zeros(len(self.rows))
        if len(changed := np.flatnonzero(np.isin(self.rows, blame.rows))):
            repairs = blame.repairs(np.searchsorted(blame.rows, self.rows[changed])).items()
            edits = {
                j: {k: x for k, x in cells.items() if not np.isnan(x)} for j, cells in repairs
            }
            X = self._edited(self.rows[changed], edits)
            repaired[changed] = self._predict(X)
            shifts = self._differences(predictions, repaired)
            if self.has_odds:
                shifts[changed] = np.abs(self._outputs(X) - self.outputs[changed]).max(axis=1)
        columns = {
            "prediction": predictions,
            "mended_prediction": repaired,
            "prediction_shift": shifts,
        }
        if self.targets is not None:
            columns["error"] = self._differences(predictions, self.targets[self.rows])
        return {
            name: _spread_out(x, self.rows, len(self.found.batch))
            for name, x in columns.items()
        }

    def errors(self, rows: Array) -> Errors | None:
        """Compare the errors on some rows with those of the usual output for training rows."""
        taken = np.flatnonzero(np.isin(self.rows, rows))
        if self.targets is None or len(taken) < 8:
            return None
        outputs = self.outputs[taken]
        targets = self.targets[self.rows[taken]].reshape(len(taken), -1)
        usual = self.outputs if self._usual is None else self._usual
        if self.has_odds:
            targets = (targets == np.asarray(self.model.classes_)).astype(float)
        has_labels = self.is_classifier and not self.has_odds
        constant = (
            np.array([_commonest(x) for x in usual.T]) if has_labels else usual.mean(axis=0)
        )
        losses = self._squares(outputs, targets)
        baseline = self._squares(constant[None], targets)
        # It should beat the constant by at least a hundredth.
        excess = losses - 0.99 * baseline
        score = excess.mean() * np.sqrt(_independent(excess)) / max(excess.std(), 1e-300)
        ratio = float(np.sqrt(losses.mean() / baseline.mean())) if baseline.any() else np.inf
        compared = ratio, float(stats.t.sf(score, len(taken) - 1))
        return Errors(
            *compared,
            *(
                (0.0, 1.0)
                if has_labels
                else _bias(outputs, targets, usual, is_level=self.has_odds)
            ),
        )

    def _predict_where_possible(self) -> tuple[Array, Array, Exception | None]:
        """A model may refuse the very rows that are at fault."""
        rows, faults = np.arange(len(self.found.batch)), self.found.evidence.faults
        try:
            return rows, self._predict(self.X), None
        except _REFUSALS as error:
            refusal = error
        new = novelties(faults)
        suspects = [
            new["row"][np.isin(new["column"], self.schema.scored)],
            faults["row"][(faults["check"] == Check.RANGE) & (faults["strength"] > _INFINITE)],
            np.r_[new["row"], self.found.blame.rows],
        ]
        for kept in list(accumulate(suspects, np.setdiff1d, initial=rows))[1:]:
            with suppress(*_REFUSALS):
                return kept, self._predict(_safe_indexing(self.X, kept)), refusal
        return rows[:0], np.empty(0), refusal

    def _measure_dependence(self) -> None:
        """Shuffle each column in turn, among training rows written in the batch's own types."""
        d, m = len(self.schema.kinds), len(self.found.batch)
        if d > _MOST_COLUMNS:
            return
        n = min(_PROBES, _MOST_PREDICTIONS // d)
        cells = as_dense(self.found.fitted.scorer.cells[self._draws[:n]])
        edits = {column: dict(enumerate(values)) for column, values in enumerate(cells.T)}
        probes = self._edited(self._rng.choice(self.rows if len(self.rows) else m, n), edits)
        where = places(self.X, self.schema)
        sources = np.tile(
            np.arange(n)[:, None], (len(where) + 1, 1, int(np.prod(probes.shape[1:])))
        )
        for k, place in enumerate(where.values()):
            sources[k + 1, :, place] = np.roll(np.arange(n), 1)
        outputs = self._outputs(recombined(probes, sources.reshape(-1, sources.shape[2])))
        self._usual, *others = np.split(outputs, len(sources))
        self.dependence[:] = 0
        self.dependence[list(where)] = [self._relative(self._usual, each) for each in others]

    def _edited(self, rows: Array, edits: dict[int, dict[int, float]]) -> Data:
        return edited(_safe_indexing(self.X, rows), edits, self.schema, self.found.batch)

    def _predict(self, X: Data) -> Array:
        predictions = np.array(read_array(self.model.predict(X), "The prediction")[0])
        return predictions.ravel() if predictions.size == len(predictions) else predictions

    def _outputs(self, X: Data) -> Array:
        outputs = np.asarray(self.model.predict_proba(X)) if self.has_odds else self._predict(X)
        return outputs.reshape(len(outputs), -1)

    def _squares(self, first: Array, second: Array) -> Array:
        is_numeric = self.has_odds or not self.is_classifier
        return np.mean((first - second) ** 2 if is_numeric else first != second, axis=1)

    def _relative(self, first: Array, second: Array) -> float:
        assert self._usual is not None
        change = np.nanmean(self._squares(first, second))
        between = np.nanmean(self._squares(self._usual, np.roll(self._usual, 1, axis=0)))
        return float(np.sqrt(change / between)) if between else float(change > 0)

    def _differences(self, predictions: Array, others: Array) -> Array:
        if not len(predictions):
            return np.empty(0)
        first, second = (each.reshape(len(each), -1) for each in (predictions, others))
        if first.shape != second.shape:
            raise ValueError(
                f"y has shape {others.shape}, but the model predicts {predictions.shape}."
            )
        return np.mean(
            first != second if self.is_classifier else np.abs(first - second), axis=1
        )


def _bias(
    outputs: Array, targets: Array, usual: Array, *, is_level: bool
) -> tuple[float, float]:
    """Give the part of the errors that a line in the outputs explains, and its p-value.

    For probabilities the line ``is_level``, since many a good classifier is overconfident.
    """
    errors, centred = targets - outputs, outputs - outputs.mean(axis=0)
    slopes = np.sum(centred * errors, axis=0) / np.maximum(np.sum(centred**2, axis=0), 1e-300)
    systematic = errors.mean(axis=0) + slopes * centred * (not is_level)
    explained, rest = np.mean(systematic**2), np.mean((errors - systematic) ** 2)
    n = max(_independent((errors - systematic)[:, 0]) - 2, 1)
    p_value = (
        float(stats.f.sf(explained / rest * n / 2, 2, n)) if rest else float(not explained)
    )
    variance = max(targets.var(axis=0).mean(), usual.var(axis=0).mean())
    return float(np.sqrt(explained / variance)) if variance else 0.0, p_value


def _independent(values: Array) -> float:
    """Give the number of independent values that a series is worth."""
    centred = values - values.mean()
    correlation = max(centred[1:] @ centred[:-1] / (centred @ centred or 1), 0)
    return len(values) * (1 - correlation) / (1 + correlation)


def _commonest(labels: Array) -> Any:
    values, counts = np.unique(labels, return_counts=True)
    return values[counts.argmax()]


def _as_fitted(X: Data, model: Any, schema: Schema) -> Data:
    """Give a scikit-learn model the columns that it was fitted on, in their order.

    If it knows only their number, and the detector has as many, they are taken to be those.
    """
    table, names = as_table(X), list(getattr(model, "feature_names_in_", ()))
    if not names and getattr(model, "n_features_in_", None) == len(schema.kinds):
        names = schema.names or []
    has_them = table is not None and names and set(names) <= set(table.columns)
    return (
        table[:, list(map(table.columns.index, names))].to_native()
        if table is not None and has_them
        else X
    )


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _spread_out(values: Array, rows: Array, n_rows: int) -> Array:
    """Give one entry for each row of the batch, and NaN where there is none."""
    if values.ndim == 1 and len(rows) == n_rows:
        return values
    column = np.full(
        n_rows, np.nan, float if values.ndim == 1 and values.dtype.kind == "f" else object
    )
    for row, value in zip(rows, values.tolist(), strict=True):
        column[row] = value
    return column
