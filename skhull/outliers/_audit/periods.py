"""Cutting a batch into periods, and judging each."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._containers import read_array
from ..._typing import Array, Data
from .._table.columns import as_named, columns_of, names_of, selected
from .._table.schema import Batch, Schema
from .tally import LEVEL
from .verdict import Finding, Judge
from .wording import counted

if TYPE_CHECKING:
    import pandas as pd

_MOST_PERIODS = 2000


class Periods(NamedTuple):
    """Sorted labels, and the rows of each. *Slices* are cut by a column that is scored."""

    labels: "pd.Index"
    parts: list[Array]
    are_slices: bool


def find_periods(by: Any, X: Data, schema: Schema, batch: Batch) -> Periods:
    """Cut a batch by a column, by labels or by its time. A missing label comes last."""
    import pandas as pd

    table = as_named(X)
    if not np.isscalar(by):
        labels = by if isinstance(by, pd.Series | pd.Index) else read_array(by, "by")[0]
        if np.shape(labels) != (len(batch),):
            raise ValueError(f"by must have one label for each of the {len(batch)} rows of X.")
    elif table is not None and by in names_of(table):
        labels = columns_of(selected(table, [by]))[0].values
    else:
        labels = _periods_of_time(by, X, schema, batch)
    codes, index = pd.factorize(
        pd.Index(labels, tupleize_cols=False), sort=True, use_na_sentinel=False
    )
    if len(index) > _MOST_PERIODS:
        raise ValueError(f"by makes {len(index):,} periods; the limit is {_MOST_PERIODS:,}.")
    order = np.argsort(codes, kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    name = by if np.isscalar(by) else getattr(by, "name", None)
    return Periods(
        index.rename("period"), parts, any(schema.labels[j] == name for j in schema.scored)
    )


def judge_periods(judge: Judge, periods: Periods) -> tuple["pd.DataFrame", list[Finding]]:
    """Tabulate the periods. One that is surely broken is a finding about the whole batch."""
    import pandas as pd

    (index, parts, are_slices), flagged = periods, judge.tally.flagged
    judgements = [judge.of(k + 1, is_slice=are_slices)[0] for k in range(len(parts))]
    columns: dict[str, list[Any]] = {
        "verdict": [each.verdict for each in judgements],
        "rows": list(map(len, parts)),
        "flagged": [flagged[rows].mean() for rows in parts],
        "drift_p_value": [each.p_value for each in judgements],
        "finding": [each.findings[0].sentence if each.findings else "" for each in judgements],
    }
    alarms = [
        (len(parts) * finding.p_value, k, finding)
        for k, each in enumerate(judgements)
        for finding in each.findings
        if finding.verdict == "alarm" and len(parts) > 1 and not are_slices
    ]
    findings = []
    if alarms and (first := min(alarms, key=lambda each: each[0]))[0] <= LEVEL:
        p_value, k, _ = first
        sentence = (
            f"{columns['verdict'].count('alarm')} of {counted(len(parts), 'period')} raised an "
            f"alarm. The clearest is {index[k]}: {columns['finding'][k]}"
        )
        findings.append(Finding("alarm", "periods", sentence, p_value))
    return pd.DataFrame(columns, index=index), findings


def _periods_of_time(frequency: Any, X: Data, schema: Schema, batch: Batch) -> "pd.PeriodIndex":
    import pandas as pd

    clock, index = schema.clock, getattr(X, "index", None)
    if clock is not None and clock in schema.seconds:
        seconds = batch.cells[:, clock].astype(np.float64) * schema.seconds[clock]
        moments = pd.to_datetime(
            np.where(np.abs(seconds) < 9e9, seconds, np.nan), unit="s", utc=True
        )
        moments = moments.tz_convert(schema.zones.get(clock, "UTC"))
    elif isinstance(index, pd.DatetimeIndex):
        moments = index
    else:
        raise ValueError(
            f"by={frequency!r} is no column of X, and training had no dates to cut into "
            "periods. Pass a column, or a label for each row."
        )
    try:
        return moments.tz_localize(None).to_period(frequency)
    except (ValueError, TypeError, AttributeError):
        raise ValueError(
            f'by={frequency!r} is neither a column of X nor a pandas period such as "W" or "M".'
        ) from None
