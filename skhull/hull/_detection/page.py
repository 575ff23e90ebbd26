"""The audit as a page, for a reader who has not met skhull."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .columns import Kind
from .exhibits import DRIFT_LEVEL, Case
from .markup import Html, bar_chart, document, table, tag
from .wording import counted, listed, number, share

if TYPE_CHECKING:
    from .audit import HullAudit

_TITLE = "Is the model extrapolating?"
_OPEN_COLUMNS, _MOST_COLUMNS, _MOST_BARS = 12, 500, 8
_GLOSSARY = {
    "Flagged row": (
        "Each row is compared with the training rows most like it, and each of its values with "
        "that column's range, levels and gaps. Its p-value is the share of ordinary rows that "
        "look at least as unusual. Small p-values are flagged, so a few ordinary rows are too."
    ),
    "Drift": (
        "The batch as a whole is compared with training, column by column and by how unusual "
        "its rows are, with a correction for the number of tests. A large batch can prove a "
        "shift too small to matter, so read its size too."
    ),
    "Shift": (
        "The greatest change in the share of rows that are below some value, have some level, "
        "or are missing. 0% is no change, and 100% no overlap."
    ),
    "Blamed column": (
        "A column that fails a check, or whose value does not fit the rest of a flagged row. "
        "When two columns disagree, either may be the wrong one."
    ),
    "What this does not tell": (
        "Only inputs are compared, and a column that the model ignores counts like any other. "
        "A model can be right on a flagged row, and wrong on an ordinary one."
    ),
}


def render_summary(audit: "HullAudit") -> list[str]:
    """Give the verdict, and then the main findings, a sentence or two each."""
    exhibits, n, n_flagged = audit._exhibits, len(audit.rows), int(audit.rows["flagged"].sum())
    verdict = "No drift was found between the batch and the training data"
    if audit.drift_p_value < DRIFT_LEVEL:
        verdict = "The batch has drifted from the training data"
    lines = [
        f"{verdict} ({_p_equals(audit.drift_p_value)}).",
        f"{n_flagged:,} of {counted(n, 'row')} ({share(n_flagged / n)}) "
        f"{'is' if 1 in (n_flagged, n) else 'are'} flagged as unlike the training rows. "
        f"By chance, up to about {100 * exhibits.false_alarm_rate:g}% would be.",
    ]
    p_values = audit.columns["drift_p_value"].to_numpy()
    if drifted := [exhibits.names[j] for j in exhibits.ranking if p_values[j] < DRIFT_LEVEL]:
        lines.append(f"{counted(len(drifted), 'column')} shifted: {listed(drifted, 5)}.")
    elif exhibits.score_p_value < DRIFT_LEVEL:
        lines.append("No single column shifted, but the rows are more unusual than expected.")
    blamed = audit.columns["blamed"].to_numpy()
    if blamed.max() > max(n_flagged / 2, 2 * exhibits.false_alarm_rate * n, 4):
        line = f"{exhibits.names[blamed.argmax()]} is blamed in {blamed.max():,} flagged rows."
        is_used = (
            exhibits.shift_name and (audit.rows["prediction_shift"] > 0).sum() > n_flagged / 2
        )
        lines.append(line if is_used else f"{line} If the model ignores it, audit without it.")
    if audit.errors is not None and audit.errors["rows"].all():
        flagged, others = (_error(audit, each) for each in audit.errors["error"])
        lines.append(
            f"The model's {exhibits.error_name} is {flagged} on flagged rows, and {others} on "
            "the others."
        )
    return lines


def render_page(audit: "HullAudit", *, framed: bool = False) -> str:
    """Give the page or, for a notebook, a frame that keeps its styles to itself."""
    sizes = (
        f"An audit of {counted(len(audit.rows), 'new row')} against "
        f"{counted(audit._exhibits.n_training_rows, 'training row')}, in "
        f"{counted(len(audit.columns), 'column')}."
    )
    kind = "verdict drift" if audit.drift_p_value < DRIFT_LEVEL else "verdict"
    terms = [
        tag(name, x)
        for pair in _GLOSSARY.items()
        for name, x in zip(("dt", "dd"), pair, strict=True)
    ]
    page = document(
        _TITLE,
        [
            tag("h1", _TITLE),
            tag("p", sizes, kind="note"),
            tag("div", *(tag("p", line) for line in render_summary(audit)), kind=kind),
            tag("div", *_overview(audit), kind="grid"),
            *_model(audit),
            *_columns(audit),
            *_rows(audit),
            tag("h2", "How to read this"),
            tag("dl", *terms),
        ],
    )
    if not framed:
        return page
    style = "width:100%;height:40rem;border:1px solid #dde2e8"
    return str(tag("iframe", srcdoc=page, sandbox="", title=_TITLE, style=style))


def _overview(audit: "HullAudit") -> Iterator[Html]:
    edges = np.array([0, 0.01, 0.05, 0.2, 0.5, 1])
    counts = np.bincount(edges[1:].searchsorted(audit.rows["p_value"]), minlength=5)
    words = ["extreme", "unusual", "uncommon", "common", "typical"]
    labels = [
        f"{word}, p ≤ {high:g}" for word, (_, high) in zip(words, pairwise(edges), strict=True)
    ]
    series = {"By chance": _shares(np.diff(edges)), "Batch": _shares(counts / counts.sum())}
    yield bar_chart("How unusual the rows are", labels, series)
    blamed = audit.columns["blamed"].to_numpy()
    if worst := [j for j in np.argsort(-blamed, kind="stable")[:_MOST_BARS] if blamed[j]]:
        bars = [(blamed[j], f"{blamed[j]:,}") for j in worst]
        names = [audit._exhibits.names[j] for j in worst]
        yield bar_chart("Why rows are flagged", names, {"Rows that blame the column": bars})
    if audit.errors is not None and audit.errors["rows"].all():
        labels = [f"{name} ({count:,})" for name, count in audit.errors["rows"].items()]
        bars = [(error, _error(audit, error)) for error in audit.errors["error"]]
        yield bar_chart(
            "Where the model errs", labels, {_upper(audit._exhibits.error_name): bars}
        )


def _model(audit: "HullAudit") -> Iterator[Html]:
    if (name := audit._exhibits.shift_name) is None:
        return
    yield tag("h2", "The model")
    shifts = audit.rows["prediction_shift"][audit.rows["flagged"].to_numpy()].dropna()
    if len(shifts):
        found = (
            f"The {name} is then {number(shifts.median(), 3)} at the median, and "
            f"{number(shifts.max(), 3)} at most."
        )
        if name == "change of class":
            found = f"The predicted class then changes for {share(shifts.mean())} of them."
        yield tag(
            "p",
            "To see how far predictions rest on unusual values, the blamed columns of each "
            f"flagged row were given the values of similar training rows. {found}",
        )
    else:
        yield tag("p", "No row that the model predicted for is flagged.")
    if n_refused := int(audit.rows["prediction_shift"].isna().sum()):
        yield tag(
            "p", tag("strong", f"The model gave no prediction for {counted(n_refused, 'row')}.")
        )
    if audit.errors is not None:
        rows = [
            [_upper(label), f"{count:,}", _error(audit, error), _error(audit, spread)]
            for label, count, error, spread in audit.errors.itertuples()
        ]
        yield table(
            ["Rows", "Number", _upper(audit._exhibits.error_name), "Standard error"], rows
        )


def _columns(audit: "HullAudit") -> Iterator[Html]:
    exhibits = audit._exhibits
    yield tag("h2", "Columns")
    note = "Shifted columns come first, then the most blamed. Numbers show median and range."
    is_ignored = audit.columns["kind"].to_numpy() == Kind.IDENTIFIER
    if ignored := [exhibits.names[j] for j in np.flatnonzero(is_ignored)]:
        note += f" Taken as identifiers, and checked only for gaps: {listed(ignored)}."
    yield tag("p", note, kind="note")
    charts = [
        bar_chart(x.title, x.bins, {"Training": _shares(x.training), "Batch": _shares(x.batch)})
        for x in exhibits.comparisons
    ]
    yield tag("div", *charts, kind="grid")
    first, rest = (
        exhibits.ranking[:_OPEN_COLUMNS],
        exhibits.ranking[_OPEN_COLUMNS:_MOST_COLUMNS],
    )
    yield _column_table(audit, first)
    if len(rest):
        label = tag("summary", f"Show {counted(len(rest), 'more column')}")
        yield tag("details", label, _column_table(audit, rest))


def _column_table(audit: "HullAudit", positions: Any) -> Html:
    header = ["Column", "Training", "Batch", "Shift", "Drift p"]
    header += ["Out of range", "Unseen", "Missing", "Blamed"]
    rows = []
    for j, x in zip(positions, audit.columns.iloc[positions].itertuples(), strict=True):
        mark = "strong" if x.drift_p_value < DRIFT_LEVEL else "span"
        drift = tag(mark, share(x.shift)), tag(mark, _p(x.drift_p_value))
        counts = (
            f"{n:,}" if n else "–" for n in (x.out_of_range, x.unseen, x.missing, x.blamed)
        )
        rows.append([audit._exhibits.names[j], x.training, x.batch, *drift, *counts])
    return table(header, rows, "columns")


def _rows(audit: "HullAudit") -> Iterator[Html]:
    yield tag("h2", "The worst rows")
    note = (
        "The most unusual rows, with different causes where there are several. Under each are "
        "the training rows most like it, apart from its blamed values, which are in red."
    )
    yield tag("p", note if audit._exhibits.cases else "No row is flagged.", kind="note")
    yield from (_case(audit, case) for case in audit._exhibits.cases)


def _case(audit: "HullAudit", case: Case) -> Html:
    row, label = audit.rows.iloc[case.position], audit.rows.index[[case.position]].tolist()[0]
    own = [tag("strong" if k < case.n_blamed else "span", x) for k, x in enumerate(case.values)]
    rows = [["This row", *own], *([f"Training row {name}", *x] for name, x in case.neighbors)]
    effect = None
    if audit._exhibits.shift_name and not np.isnan(row["prediction_shift"]):
        before, after = (_prediction(row[name]) for name in ("prediction", "mended_prediction"))
        effect = tag(
            "p", f"The model predicts {before}; with fitting values, {after}.", kind="note"
        )
    return tag(
        "div",
        tag("h3", f"Row {label} ({_p_equals(row['p_value'])})"),
        tag("p", f"{row['reason']}.", kind="reason"),
        effect,
        table(["", *case.names], rows),
        kind="case",
    )


def _prediction(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_prediction, value))
    return number(float(value)) if isinstance(value, float | np.floating) else str(value)


def _error(audit: "HullAudit", value: float) -> str:
    if np.isnan(value):
        return "–"
    return share(value) if audit._exhibits.error_name == "error rate" else number(value, 3)


def _shares(values: Iterable[float]) -> list[tuple[float, str]]:
    return [(value, share(value)) for value in values]


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.2g}"


def _p_equals(value: float) -> str:
    return f"p {_p(value)}" if value < 0.001 else f"p = {_p(value)}"


def _upper(text: Any) -> str:
    return str(text).capitalize()
