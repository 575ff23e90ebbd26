"""The findings about a batch: a verdict, a table by column, and the rows."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._typing import Array, Data
from .drift import Drift, measure_drift, training_sample
from .effects import measure_effects
from .exhibits import Exhibits, gather_exhibits, summary
from .page import render_page, render_summary
from .report import Assessment

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class HullAudit:
    """A batch, judged against the training rows by :meth:`HullOutlierDetector.audit`.

    Printing it gives the verdict, and a notebook shows the whole page.

    Attributes
    ----------
    rows : pandas.DataFrame
        As from :meth:`HullOutlierDetector.report`. A model adds ``prediction``,
        ``mended_prediction`` (with fitting values in the blamed columns) and
        ``prediction_shift``: their absolute difference, or for a classifier the greatest
        change in a probability. Targets add ``error``, absolute or zero-one.

    columns : pandas.DataFrame
        A row for each column of the table, with these columns:

        - ``kind``: how it was read.
        - ``training``, ``batch``: its median and range, or its commonest level, in words.
        - ``shift``: from 0 to 1, the greatest change in the share of rows that are below
          some value, have some level, or are missing.
        - ``drift_p_value``: of a two-sample test, corrected for the number of tests.
        - ``out_of_range``, ``unseen``, ``missing``: the number of such rows in the batch.
        - ``blamed``: the number of flagged rows that blame it.

    drift_p_value : float
        Small if the batch was not drawn as the training rows were. With no drift, it is below
        0.05 for at most 5% of batches.

    errors : pandas.DataFrame or None
        With targets, the number of ``rows`` and the model's mean ``error`` with its
        ``standard_error``, for the ``"flagged"`` rows and the ``"others"``.

    See Also
    --------
    HullOutlierDetector : Makes an audit.
    """

    rows: "pd.DataFrame"
    columns: "pd.DataFrame"
    drift_p_value: float
    errors: "pd.DataFrame | None"
    _exhibits: Exhibits = field(kw_only=True)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Write the audit as one page, which needs no script and no other file.

        It shows values of the worst rows, and of the training rows nearest to them.

        Parameters
        ----------
        path : str or path-like, default=None
            A file to write the page to, in UTF-8.

        Returns
        -------
        str
            The page.
        """
        page = render_page(self)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def __repr__(self) -> str:
        return "\n".join(["HullAudit", *render_summary(self)])

    def _repr_html_(self) -> str:
        return render_page(self, framed=True)


def audit(
    found: Assessment, calibration: Array, rate: float, X: Data, y: Data, model: Any
) -> HullAudit:
    rows, scorer = found.table(), found.blame.scorer
    drift = measure_drift(scorer, found.batch, found.scores, calibration)
    columns, effects = _by_column(found, drift), None
    if model is not None:
        effects = measure_effects(model, X, y, found.batch, found.flagged, found.blame)
        rows = rows.assign(**effects.columns)
    errors = None if y is None else _errors(rows)
    exhibits = gather_exhibits(found, columns, drift, rate, effects)
    return HullAudit(rows, columns, drift.p_value, errors, _exhibits=exhibits)


def _by_column(found: Assessment, drift: Drift) -> "pd.DataFrame":
    import pandas as pd

    scorer, cells, words = found.blame.scorer, found.batch.cells, found.wording
    blamed = [j for row in range(len(found.blame.findings)) for j in found.blame.columns(row)]
    unseen = np.zeros(cells.shape[1], np.intp)
    for column in found.batch.unseen:
        unseen[column] = np.sum(cells[:, column] >= len(scorer.schema.levels[column]))
    ranges = scorer.ranges
    ends = {j: (ranges.low[k], ranges.high[k]) for k, j in enumerate(ranges.columns)}
    sample, _ = training_sample(scorer)
    table = {
        "kind": scorer.schema.kinds,
        "training": [summary(words, j, each, ends.get(j)) for j, each in enumerate(sample.T)],
        "batch": [summary(words, j, each) for j, each in enumerate(cells.T)],
        "shift": drift.shifts,
        "drift_p_value": drift.of_columns,
        "out_of_range": found.position.out_of_range.sum(axis=0),
        "unseen": unseen,
        "missing": np.isnan(cells).sum(axis=0),
        "blamed": np.bincount(np.array(blamed, np.intp), minlength=cells.shape[1]),
    }
    return pd.DataFrame(table, index=pd.Index(words.names, tupleize_cols=False))


def _errors(rows: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    parts = {"flagged": rows["flagged"].to_numpy(), "others": ~rows["flagged"].to_numpy()}
    errors = [rows["error"][each] for each in parts.values()]
    table = [(each.count(), each.mean(), each.sem()) for each in errors]
    return pd.DataFrame(table, list(parts), ["rows", "error", "standard_error"])
