"""The audit as a page, for a reader who has not met skhull."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .exhibits import Case, Extent
from .markup import Html, bar_chart, document, table, tag, trend_chart
from .wording import counted, number, share

if TYPE_CHECKING:
    import pandas as pd

    from .audit import HullAudit

_TITLE = "Is the model extrapolating?"
_MOST_COLUMNS = 500
_GLOSSARY = {
    "Verdict": (
        "An alarm means that the batch or the model is broken, or that half of the rows are "
        "flagged. A warning means a change that is real and large enough to matter. If "
        "training rows depend on each other, as in time, the batch is compared with stretches "
        "of them."
    ),
    "Flagged row": (
        "Each row is compared with the training rows most like it, and each of its values with "
        "that column's. The least usual rows are flagged, so a few ordinary ones are too. When "
        "two columns disagree, either may be the wrong one."
    ),
    "Shift": (
        "The greatest change in the share of rows that are above some value, have some level, "
        "or are missing. 0% is no change, and 100% no overlap."
    ),
}
_DEPENDENCE = (
    "How far the model's predictions move if the column is shuffled. 0% is not at all, and "
    "100% is as far as between two random rows."
)


def render_page(audit: "HullAudit", *, show_rows: bool = True, framed: bool = False) -> str:
    """Give the page or, for a notebook, a frame that keeps its styles to itself."""
    exhibits = audit._exhibits
    findings = (
        tag("ul", *(tag("li", each) for each in audit.findings)) if audit.findings else None
    )
    sets = f"Batch: {_extent(exhibits.batch)}. Training: {_extent(exhibits.training)}."
    glossary = _GLOSSARY | ({"Model's dependence": _DEPENDENCE} if exhibits.error_name else {})
    terms = [
        each for term, text in glossary.items() for each in (tag("dt", term), tag("dd", text))
    ]
    charts = [
        bar_chart(x.title, x.bins, {"Training": _shares(x.training), "Batch": _shares(x.batch)})
        for x in exhibits.charts
    ]
    page = document(
        f"{audit.verdict.capitalize()}: {_TITLE}" if audit.verdict != "ok" else f"OK: {_TITLE}",
        [
            tag("p", _TITLE, kind="note"),
            tag("div", tag("h1", exhibits.meaning), findings, kind=f"verdict {audit.verdict}"),
            tag("p", sets, kind="note"),
            tag("p", exhibits.flagged, kind="note"),
            tag("div", *charts, kind="grid") if charts else None,
            *(() if audit.periods is None else _periods(audit.periods)),
            *(() if audit.errors is None else _errors(audit.errors, str(exhibits.error_name))),
            *(_rows(exhibits.cases) if show_rows else ()),
            *_columns(audit, show_rows),
            tag("h2", "How to read this"),
            tag("dl", *terms),
        ],
    )
    if not framed:
        return page
    style = "width:100%;height:40rem;border:1px solid #dde2e8"
    return str(tag("iframe", srcdoc=page, sandbox="", title=_TITLE, style=style))


def _extent(extent: Extent) -> str:
    dates = f", from {extent.dates[0]} to {extent.dates[1]}" if extent.dates else ""
    return counted(extent.rows, "row") + dates


def _periods(periods: "pd.DataFrame") -> Iterator[Html]:
    yield tag("h2", "By period")
    labels = list(map(str, periods.index))
    yield trend_chart(
        "Share of rows that are flagged",
        labels,
        _shares(periods["flagged"]),
        periods["verdict"].tolist(),
    )
    if rows := [
        [
            label,
            tag("strong", x.verdict, kind=x.verdict),
            f"{x.rows:,}",
            share(x.flagged),
            x.finding,
        ]
        for label, x in zip(labels, periods.itertuples(), strict=True)
        if x.verdict != "ok"
    ]:
        yield table(
            ["Period", "Verdict", "Rows", "Flagged", "Gravest finding"], rows, "periods"
        )


def _errors(errors: "pd.DataFrame", name: str) -> Iterator[Html]:
    def text(value: float) -> str:
        return (
            "–"
            if np.isnan(value)
            else share(value)
            if name == "error rate"
            else number(value, 3)
        )

    yield tag("h2", "The model's errors")
    rows = [
        [label.capitalize(), f"{count:,}", text(error), text(spread)]
        for label, count, error, spread in errors.itertuples()
    ]
    yield table(["Rows", "Number", name.capitalize(), "Standard error"], rows)


def _columns(audit: "HullAudit", show_rows: bool) -> Iterator[Html]:
    exhibits, columns = audit._exhibits, audit.columns
    others = np.argsort(
        -columns["shift"].to_numpy()[: len(exhibits.names)], kind="stable"
    ).tolist()
    if not (shown := list(dict.fromkeys([*exhibits.named, *others]))[:_MOST_COLUMNS]):
        return
    # A range is made of two rows' values.
    texts = ["kind", "training", "batch"] if show_rows else ["kind"]
    shares = [each for each in ("dependence", "shift") if each in columns]
    counts = ["out_of_range", "unseen", "missing", "blamed"]
    rows = [
        [
            tag("strong" if column in exhibits.named else "span", exhibits.names[column]),
            *(x[name] for name in texts),
            *(
                tag("span", "–" if np.isnan(x[name]) else share(x[name]), kind="number")
                for name in shares
            ),
            *(
                tag("span", f"{x[name]:,}" if x[name] else "–", kind="number")
                for name in counts
            ),
        ]
        for column, x in zip(shown, columns.iloc[shown].to_dict("records"), strict=True)
    ]
    names = {"dependence": "model's dependence", "out_of_range": "out of range"}
    header = [
        names.get(each, each).capitalize() for each in ("column", *texts, *shares, *counts)
    ]
    yield tag("h2", "Columns")
    yield tag(
        "details",
        tag("summary", f"Show {counted(len(rows), 'column')}"),
        table(header, rows, "columns"),
    )


def _rows(cases: list[Case]) -> Iterator[Html]:
    yield tag("h2", "The least usual rows")
    note = "With different causes where there are several. Blamed values are in red."
    yield tag("p", note if cases else "No row is flagged.", kind="note")
    for case in cases:
        effect = values = None
        if case.predictions:
            before, after = map(_prediction, case.predictions)
            told = f"The model predicts {before}; with the values of similar rows, {after}."
            effect = tag("p", told, kind="note")
        if case.values:
            own = [
                tag("strong" if k < case.n_blamed else "span", x)
                for k, x in enumerate(case.values[0])
            ]
            rows = [["This row", *own], *(["Similar in training", *x] for x in case.values[1:])]
            values = table(["", *case.names], rows)
        reason = tag("p", f"{case.reason}.", kind="reason")
        yield tag("div", tag("h3", f"Row {case.label}"), reason, effect, values, kind="case")


def _prediction(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_prediction, value))
    return number(float(value)) if isinstance(value, float | np.floating) else str(value)


def _shares(values: Iterable[float]) -> list[tuple[float, str]]:
    return [(value, share(value)) for value in values]
