"""The result of an audit, and the steps that make it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .exhibits import Exhibits, by_column, gather_exhibits, notes
from .model import Model
from .page import render_page
from .periods import Periods, judge_periods
from .reference import Reference
from .report import Assessment
from .tally import Allowances, Tally
from .usual import Usual
from .verdict import Judge, decide, sentences

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class HullAudit:
    """A batch, judged against the training rows by :meth:`HullOutlierDetector.audit`.

    Printing it gives the verdict and its findings, and a notebook shows the whole page.
    Read more in the :ref:`user guide <audit>`.

    Attributes
    ----------
    verdict : {"ok", "warning", "alarm"}
        ``"alarm"`` if the batch is broken, or much of it is far from training. ``"warning"``
        for a shift that is real and large enough to matter. ``"ok"`` if it differs from
        training no more than training's own stretches of that size do.

    findings : list of str
        The sentences behind the verdict, the gravest first. Last come any notes, which weigh
        nothing: that the batch lies after training, and which columns are not scored.

    drift_p_value : float
        The chance of so clear a change in an ordinary batch, among the changes that are large
        enough to matter. It is above 0.05 if the verdict is ``"ok"``, and at most that for an
        alarm.

    flagged_rows : pandas.DataFrame
        The flagged rows, the worst first, with their ``reason``, ``p_value`` and ``blame``.
        A model adds ``prediction``, ``mended_prediction`` (with fitting values in the blamed
        columns) and ``prediction_shift``: their absolute difference, or for a classifier the
        greatest change in a probability. Targets add ``error``, absolute or zero-one.

    columns : pandas.DataFrame
        A row for each column of the table, with these columns:

        - ``kind``: how it was read.
        - ``training``, ``batch``: its median and range, or its commonest level, in words.
        - ``shift``: from 0 to 1, the greatest change in the share of rows that are above a
          decile, have some level, or are missing.
        - ``drift_p_value``: as above, for its own changes.
        - ``out_of_range``, ``unseen``, ``missing``: the number of such rows in the batch.
        - ``blamed``: the number of flagged rows that blame it.
        - ``dependence``, with a model: how far its predictions move if the column is shuffled.
          0 is not at all, and 1 is as far as between two random rows.

    periods : pandas.DataFrame or None
        With ``by``, a row for each period: its ``verdict``, number of ``rows``, share that is
        ``flagged``, ``drift_p_value`` and gravest ``finding``.

    errors : pandas.DataFrame or None
        With targets, the number of ``rows`` and the model's mean ``error`` with its
        ``standard_error``, for the ``"flagged"`` rows and the ``"others"``.

    See Also
    --------
    HullOutlierDetector : Makes an audit.
    """

    verdict: str
    findings: list[str]
    drift_p_value: float
    flagged_rows: "pd.DataFrame"
    columns: "pd.DataFrame"
    periods: "pd.DataFrame | None"
    errors: "pd.DataFrame | None"
    _exhibits: Exhibits = field(kw_only=True)
    _report: Callable[[], "pd.DataFrame"] = field(kw_only=True)

    @cached_property
    def rows(self) -> "pd.DataFrame":
        """All rows as from :meth:`HullOutlierDetector.report`, with a model's columns.

        It is made on first use, since placing each row in the whole hull takes longer than the
        rest of the audit. ``flagged_rows`` has the reasons at once.
        """
        return self._report()

    def to_dict(self) -> dict[str, Any]:
        """Summarise the audit in types that :func:`json.dumps` takes, with no row's values.

        Returns
        -------
        dict
            ``verdict``, ``findings``, ``drift_p_value``; the ``training`` rows and the
            ``batch``, each with its number of ``rows`` and its first and last ``dates``; the
            number of rows that are ``flagged``; and lists of ``columns``, ``periods`` and
            ``errors``. What is not known is None.
        """
        exhibits, columns = self._exhibits, self.columns.drop(columns=["training", "batch"])
        return {
            "verdict": self.verdict,
            "findings": list(self.findings),
            "drift_p_value": self.drift_p_value,
            "training": exhibits.training._asdict(),
            "batch": exhibits.batch._asdict(),
            "flagged": len(self.flagged_rows),
            "columns": _records(columns, "column"),
            "periods": _records(self.periods, "period"),
            "errors": _records(self.errors, "group"),
        }

    def to_html(
        self, path: str | PathLike[str] | None = None, *, show_rows: bool = True
    ) -> str:
        """Write the audit as one page, which needs no script and no other file.

        Parameters
        ----------
        path : str or path-like, default=None
            A file to write the page to, in UTF-8.

        show_rows : bool, default=True
            Whether to show the worst rows, beside the scored values of similar training rows.
            No identifier, time, ignored column or index label of a training row is ever shown.

        Returns
        -------
        str
            The page.
        """
        page = render_page(self, show_rows=show_rows)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def __repr__(self) -> str:
        return "\n".join([self._exhibits.headline, *(f"- {each}" for each in self.findings)])

    def _repr_html_(self) -> str:
        return render_page(self, framed=True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rows": self.rows, "_report": None}


def audit(
    found: Assessment,
    reference: Reference,
    usual_flagged: Usual,
    allowances: Allowances,
    model: Model | None,
    periods: Periods | None,
    with_position: Callable[["pd.DataFrame"], "pd.DataFrame"],
) -> HullAudit:
    table = found.table().assign(**model.table() if model else {})
    parts = [np.arange(len(table)), *(periods.parts if periods else ())]
    tally = Tally(reference, found.batch, found.flagged, usual_flagged, parts, allowances)
    judge = Judge(found, tally, model)
    judgement, changes = judge.of(0)
    by_period = None
    if periods:
        by_period, findings = judge_periods(judge, periods)
        judgement = decide(judgement.findings + findings, judgement.p_value)
    worst = found.blame.rows[np.argsort(found.evidence.scores[found.blame.rows], kind="stable")]
    return HullAudit(
        judgement.verdict,
        sentences(judgement.findings, judge.words) + notes(judge),
        float(judgement.p_value),
        table.iloc[worst].drop(columns="flagged"),
        by_column(judge, changes),
        by_period,
        _errors(table) if "error" in table else None,
        _exhibits=gather_exhibits(judge, judgement, table),
        _report=lambda: with_position(table),
    )


def _errors(rows: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    parts = {"flagged": rows["flagged"].to_numpy(), "others": ~rows["flagged"].to_numpy()}
    errors = [rows["error"][each] for each in parts.values()]
    table = [(each.count(), each.mean(), each.sem()) for each in errors]
    return pd.DataFrame(table, list(parts), ["rows", "error", "standard_error"])


def _records(table: "pd.DataFrame | None", key: str) -> list[dict[str, Any]] | None:
    if table is None:
        return None
    table = table.replace([np.inf, -np.inf], np.nan)
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    return [{key: str(label)} | each for label, each in zip(table.index, records, strict=True)]
