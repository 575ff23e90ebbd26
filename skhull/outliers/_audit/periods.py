"""Cutting a batch into periods, and judging each."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._containers import read_array
from ..._engine import Matrix
from ..._typing import Array, Data
from .._score.fitted import Fitted
from .._table import time
from .._table.columns import as_named, columns_of, names_of, selected
from .._table.schema import Batch, Schema
from .tally import LEVEL
from .verdict import Finding, Judge
from .wording import counted, zone_of

if TYPE_CHECKING:
    import pandas as pd

_MOST_PERIODS = 2000


class Periods(NamedTuple):
    """Sorted labels, and the rows of each. *Slices* differ from training by their making."""

    labels: "pd.Index"
    parts: list[Array]
    are_slices: bool


def find_periods(by: Any, X: Data, fitted: Fitted, batch: Batch) -> Periods:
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
        labels = _periods_of_time(by, X, fitted.schema, batch)
    codes, index = pd.factorize(
        pd.Index(labels, tupleize_cols=False), sort=True, use_na_sentinel=False
    )
    if len(index) > _MOST_PERIODS:
        raise ValueError(f"by makes {len(index):,} periods; the limit is {_MOST_PERIODS:,}.")
    order = np.argsort(codes, kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    return Periods(index.rename("period"), parts, _are_slices(parts, fitted, batch.cells))


def _are_slices(parts: list[Array], fitted: Fitted, cells: Matrix) -> bool:
    """They are if each has its own value in a scored column, unless they are stretches of time.

    Those are slices only if training has no stretches to compare them with.
    """
    if sparse.issparse(cells) or len(parts) == 1:
        return False
    lows, highs = (np.array([f.reduce(cells[x]) for x in parts]) for f in (np.fmin, np.fmax))
    if (clock := fitted.schema.clock) is not None:
        order = np.argsort(lows[:, clock])
        if not np.any(highs[order[:-1], clock] > lows[order[1:], clock]):
            return not fitted.order.are_dependent
    is_cut = ~np.any(lows < highs, axis=0) & (np.fmin.reduce(lows) < np.fmax.reduce(highs))
    return bool(is_cut[fitted.schema.scored].any())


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
        moments = moments.tz_convert(zone_of(schema, clock))
    elif clock is not None and time.are_digits_of_dates(batch.cells[:, clock]):
        moments = pd.to_datetime(
            batch.cells[:, clock].astype(int).astype(str), format="%Y%m%d", errors="coerce"
        )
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
