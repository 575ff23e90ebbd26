"""HTML in which text stays text, with tables and bar charts that need no script."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

STYLE = """
:root { --ink: #1d2733; --soft: #55616f; --line: #dde2e8; --wash: #f5f7f9;
  --before: #9aa7b5; --now: #1f6fb2; --bad: #b3361f }
.ok { --tone: #22704a } .warning { --tone: #a86a00 } .alarm { --tone: var(--bad) }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 66rem; padding: 1.5rem 1rem 3rem; color: var(--ink);
  background: #fff; font: 15px/1.5 system-ui, sans-serif; overflow-wrap: break-word;
  print-color-adjust: exact }
h1 { font-size: 1.4rem; margin: 0; color: var(--tone) }
h3 { font-size: 1rem; margin: 0 0 .3rem }
h2 { font-size: 1.2rem; margin: 2.2rem 0 .4rem; padding-top: 1rem;
  border-top: 1px solid var(--line) }
p { margin: .4rem 0; max-width: 50rem } .note, dd { color: var(--soft) }
.verdict { margin: 1rem 0; padding: .8rem 1rem; background: var(--wash);
  border-left: 6px solid var(--tone) }
.verdict ul { margin: .5rem 0 0; padding-left: 1.2rem }
.grid { display: grid; gap: 1rem; margin: 1rem 0;
  grid-template-columns: repeat(auto-fill, minmax(min(19rem, 100%), 1fr)) }
figure, .case { margin: 0; padding: .8rem; border: 1px solid var(--line); border-radius: 6px;
  min-width: 0; break-inside: avoid }
.case { margin: 1rem 0 }
.bars { display: grid; grid-template-columns: fit-content(50%) 1fr; gap: .35rem .6rem;
  align-items: center; font-size: .82rem }
.bars > span { text-align: right; overflow-wrap: anywhere }
.bar { display: flex; align-items: center; gap: .3rem; height: .85rem; white-space: nowrap;
  font-size: .72rem; color: var(--soft) }
.bar i { height: .7rem; flex: none; background: var(--tone) }
.before { --tone: var(--before) } .now { --tone: var(--now) }
.key { font-size: .8rem; color: var(--soft); margin: 0 0 .5rem }
.key i { display: inline-block; width: .7rem; height: .7rem; margin-right: .3rem }
.key span { margin-right: .9rem; white-space: nowrap }
.scroll { overflow-x: auto; margin: .6rem 0 }
table { border-collapse: collapse; width: 100%; font-size: .85rem;
  font-variant-numeric: tabular-nums }
th, td { padding: .3rem .5rem; text-align: left; border-bottom: 1px solid var(--line);
  vertical-align: top }
th { color: var(--soft); font-weight: 600; vertical-align: bottom }
td { white-space: pre-wrap } .number, .periods td:not(:last-child) { white-space: nowrap }
.columns td:first-child { min-width: 8rem }
.trend { display: flex; align-items: end; column-gap: min(2px, .1%); height: 8rem;
  border-bottom: 1px solid var(--soft); border-top: 1px dashed var(--line) }
.trend i { flex: 1; min-height: 3px } .trend i, .key i { background: var(--tone) }
.ends { display: flex; justify-content: space-between; gap: 1rem; margin: .2rem 0 0;
  max-width: none }
.case tbody tr:first-child { background: var(--wash) } .case td { min-width: 5rem }
strong { color: var(--tone, var(--bad)) } .reason { white-space: pre-wrap }
summary { cursor: pointer; color: var(--now) } dt { font-weight: 600; margin-top: .6rem }
@media (max-width: 45rem) { .scroll:has(th:nth-child(5))::before { color: var(--soft);
  content: "Scroll sideways for more →"; font-size: .75rem; position: sticky; left: 0 } }
dd { margin: 0; max-width: 50rem }
"""


class Html(str):
    """Markup that this module made. Any other string is escaped."""


def tag(name: str, *children: object, **attributes: str) -> Html:
    """Make an element. ``kind`` is its class, and children that are None are left out."""
    names = {"kind": "class"}
    options = "".join(f' {names.get(k, k)}="{escape(v)}"' for k, v in attributes.items())
    parts = (x if isinstance(x, Html) else escape(str(x)) for x in children if x is not None)
    return Html(f"<{name}{options}>{''.join(parts)}</{name}>")


def document(title: str, body: Iterable[object]) -> str:
    head = Html(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, '
        'initial-scale=1">'
    )
    head = tag("head", head, tag("title", title), tag("style", Html(STYLE)))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def table(header: Sequence[object], rows: Iterable[Sequence[object]], kind: str = "") -> Html:
    head = tag("thead", tag("tr", *(tag("th", each) for each in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", each) for each in row)) for row in rows))
    return tag("div", tag("table", head, body, kind=kind), kind="scroll")


def bar_chart(
    title: str, labels: Sequence[str], series: Mapping[str, Sequence[tuple[float, str]]]
) -> Html:
    """Draw one or two series of (length, text), with the bars of a label side by side."""
    colours = ["before", "now"][-len(series) :]
    longest = max((length for each in series.values() for length, _ in each), default=0) or 1
    cells = []
    for label, *bars in zip(labels, *series.values(), strict=True):
        drawn = [
            tag(
                "div",
                tag("i", kind=colour, style=f"width:{72 * length / longest:.1f}%"),
                text,
                kind="bar",
            )
            for colour, (length, text) in zip(colours, bars, strict=True)
        ]
        cells += [tag("span", label), tag("div", *drawn)]
    keys = [
        tag("span", tag("i", kind=c), name) for c, name in zip(colours, series, strict=True)
    ]
    return tag(
        "figure", tag("h3", title), tag("p", *keys, kind="key"), tag("div", *cells, kind="bars")
    )


def trend_chart(
    title: str, labels: Sequence[str], bars: Sequence[tuple[float, str]], tones: Sequence[str]
) -> Html:
    """Draw a column of (height, text) for each label, in the colour of its verdict."""
    highest, top = max(bars)
    columns = [
        tag(
            "i",
            kind=tone,
            style=f"height:{100 * height / (highest or 1):.1f}%",
            title=f"{label}: {text}, {tone}",
        )
        for label, (height, text), tone in zip(labels, bars, tones, strict=True)
    ]
    keys = [tag("span", tag("i", kind=tone), tone) for tone in ("ok", "warning", "alarm")]
    return tag(
        "figure",
        tag("h3", title),
        tag("p", *keys, tag("span", f"The tallest bar is {top}."), kind="key"),
        tag("div", *columns, kind="trend"),
        tag("p", tag("span", labels[0]), tag("span", labels[-1]), kind="key ends"),
    )
