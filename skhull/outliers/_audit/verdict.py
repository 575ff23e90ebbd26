"""From changes to findings, and from findings to the verdict.

A finding is a change that matters and is significant. It is a warning, unless it shows the
batch or the model to be broken. The gravest finding is the verdict.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ..._typing import Array
from .model import Model
from .report import Assessment
from .tally import LEVEL, MATTERS, Change, Tally
from .usual import chance_of_as_many
from .wording import Wording, counted, number, share

Verdict = Literal["ok", "warning", "alarm"]
VERDICTS: tuple[Verdict, ...] = ("ok", "warning", "alarm")

# A model ignores a column that moves its outputs by less than this share of their spread.
IGNORED = 0.02
# The rise, in Cohen's h, at which an event shows a batch to be broken, in the order of telling.
# An unreadable or far value has no innocent cause. The others need a medium effect.
_BROKEN = {
    "empty": 0.5,
    "repeated": 0.5,
    "frozen": 0.5,
    "unreadable": MATTERS,
    "far": MATTERS,
    "unseen": 0.5,
    "stuck": 0.5,
    "missing": 0.5,
}
_ALARMS = ["model", *_BROKEN, "flagged", "periods"]
# The rows that have one value in a scored column differ from all training rows in these.
_SAID_OF_WHOLES = ("shift", "stuck", "missing")
# A bias of this many standard deviations of the target is an alarm, and half of it a warning.
_BIASED = 0.5
_MOST_SENTENCES = 6

_SENTENCES = {
    "empty": "{share} of the rows are empty, where {usual} is usual.",
    "repeated": "{share} of the rows repeat another row of the batch, where {usual} is usual.",
    "frozen": "{share} of the rows repeat another's measurements, where {usual} is usual.",
    "flagged": "{share} of the rows are flagged as unlike training, where {usual} is usual.",
    "leaked": "{share} of the rows repeat a training row, where {usual} is usual.",
    "unreadable": "{name} cannot be read as a {form} in {share} of the rows.",
    "far": "{name} is far beyond its training values in {share} of the rows, where {usual} "
    "is usual.",
    "stuck": "{name} has one and the same value in every row, which it seldom had in training.",
    "unseen": "{name} has an unseen level in {share} of the rows, where {usual} is usual.",
    "missing": "{name} is missing in {share} of the rows, where {usual} is usual.",
    "shift": "{name} has shifted: it {predicate} in {share} of the rows, where {usual} is "
    "usual.",
}


class Finding(NamedTuple):
    """``effect`` is what it does to a model's outputs, and ``size`` how large it is.

    One about whole rows has no ``column``, but may name those that are most ``blamed``.
    """

    verdict: Verdict
    kind: str
    sentence: str
    p_value: float
    column: int | None = None
    effect: float = np.inf
    size: float = 0.0
    blamed: tuple[int, ...] = ()


class Judgement(NamedTuple):
    verdict: Verdict
    findings: list[Finding]
    p_value: float


def decide(findings: list[Finding], p_value: float = 1.0) -> Judgement:
    """Rank the findings, and let the gravest decide."""

    def rank(x: Finding) -> tuple[float, ...]:
        place = _ALARMS.index(x.kind) if x.verdict == "alarm" else 0
        return -VERDICTS.index(x.verdict), -x.effect, place, -x.size

    ranked = sorted(findings, key=rank)
    p_value = min([p_value, *(finding.p_value for finding in ranked)])
    return Judgement(ranked[0].verdict if ranked else "ok", ranked, p_value)


def sentences(findings: list[Finding], words: Wording) -> list[str]:
    """Keep the list short: after the gravest findings, columns are only named."""
    of_columns = [each for each in findings if each.column is not None]
    n_told = max(_MOST_SENTENCES - len(findings) + len(of_columns), 3)
    rest = [each.column for each in of_columns[n_told:]] if len(of_columns) > n_told + 1 else []
    told = [
        each.sentence for each in findings if each.column is None or each.column not in rest
    ]
    return [*told, f"Also changed: {words.names(rest, 6)}."] if rest else told


class Judge:
    """Judges the parts of a tally."""

    def __init__(self, found: Assessment, tally: Tally, model: Model | None) -> None:
        self.found, self.tally, self.model = found, tally, model
        self.words = Wording(found.fitted.schema, found.batch)

    def of(self, part: int, *, is_slice: bool = False) -> tuple[Judgement, list[Change]]:
        rows, changes = self.tally.parts[part], self.tally.changes(part)
        changes = [x for x in changes if not (is_slice and x.event.kind in _SAID_OF_WHOLES)]
        findings = [self._finding(each, part) for each in changes if each.p_value <= LEVEL]
        findings = list({_subject(x): x for x in reversed(decide(findings).findings)}.values())
        flagged = next((each for each in changes if each.event.kind == "flagged"), None)
        if flagged and flagged.share >= 0.5 and flagged.p_value > LEVEL:
            finding = self._finding(flagged, part)
            excuse = f"Among {counted(len(rows), 'row')} that could be chance."
            if self.tally.reference.are_dependent:
                excuse = "Training's own stretches vary so much that this could be chance."
            sentence = f"{finding.sentence} {excuse}"
            findings.append(finding._replace(verdict="warning", sentence=sentence))
        if self.model:
            findings = self._weighed(findings, rows, self.model)
            for find in (self._of_refusals, self._of_errors, self._of_time):
                findings += find(rows, self.model)
        return decide(findings, min((each.p_value for each in changes), default=1.0)), changes

    def _finding(self, change: Change, part: int) -> Finding:
        kind, column, _ = change.event
        has_risen = change.share > change.usual
        # A column that seldom changes, such as a weekday, is stuck only if it shifted too.
        if (
            kind == "shift"
            and column is not None
            and change.size >= _BROKEN["stuck"]
            and self.tally.is_constant(part, column)
        ):
            kind, has_risen = "stuck", True
        fields = {"share": share(change.share), "usual": share(change.usual)}
        if column is not None:
            fields |= {"name": self.words.name(column), "form": self.words.schema.form(column)}
            if kind == "shift":
                fields["predicate"] = self.tally.reference.bins[column].predicate(
                    change.event, self.words
                )
        is_broken = has_risen and change.size >= _BROKEN.get(kind, np.inf)
        is_alarm = is_broken or (kind == "flagged" and change.share >= 0.5)
        sentence = _SENTENCES[kind].format(**fields)
        if blamed := self._most_blamed(self.tally.parts[part]) if kind == "flagged" else ():
            sentence += f" They most often blame {self.words.names(blamed)}."
        verdict: Verdict = "alarm" if is_alarm else "warning"
        return Finding(
            verdict, kind, sentence, change.p_value, column, np.inf, change.size, blamed
        )

    def _blames(self, rows: Array) -> list[list[int]]:
        """Give the blamed columns of each of the rows that is flagged."""
        blame = self.found.blame
        return list(map(blame.columns, np.flatnonzero(np.isin(blame.rows, rows)).tolist()))

    def _most_blamed(self, rows: Array) -> tuple[int, ...]:
        blames = self._blames(rows)
        counts = Counter(column for each in blames for column in each)
        return tuple(j for j, count in counts.most_common(3) if count >= len(blames) / 3)

    def _weighed(self, findings: list[Finding], rows: Array, model: Model) -> list[Finding]:
        """Rank findings by what they do to predictions. What does nothing is only a warning."""
        weighed, harmless = [], set()
        for finding in findings:
            if finding.column is None:
                continue
            effect = model.effect(rows, finding.column)
            if effect < IGNORED:
                harmless.add(finding.column)
                finding = _as_harmless(finding, "The model ignores this column.")
            # A shift concerns only some of the rows.
            part = min(finding.size, 1) if finding.kind == "shift" else 1
            weighed.append(finding._replace(effect=part * effect))

        greatest = max((each.effect for each in weighed), default=np.inf)
        for finding in findings:
            if finding.kind == "flagged":
                blames = self._blames(rows)
                n_others = sum(not each or not harmless.issuperset(each) for each in blames)
                if n_others < len(blames) / 2:
                    finding = _as_harmless(
                        finding, "Most are for a column that the model ignores."
                    )
                weighed.append(finding._replace(effect=greatest))
            elif finding.column is None:
                weighed.append(finding)
        return weighed

    def _of_refusals(self, rows: Array, model: Model) -> Iterator[Finding]:
        if n_refused := int(np.sum(~np.isin(rows, model.rows))):
            counts = np.array([[n_refused, len(rows)], [0, len(self.found.fitted.order.rows)]])
            p_value = chance_of_as_many(counts, 0)
            is_broken = n_refused >= len(rows) / 2 and p_value <= LEVEL
            refused = counted(n_refused, "row")
            sentence = f"The model fails on the batch, so {refused} got no prediction."
            yield Finding("alarm" if is_broken else "warning", "model", sentence, p_value)

    def _of_errors(self, rows: Array, model: Model) -> Iterator[Finding]:
        if (errors := model.errors(rows)) is None:
            return
        # These tests take little of the level, since they also need a large effect.
        if errors.bias >= _BIASED / 2 and (p_value := 10 * errors.bias_p_value) <= LEVEL:
            sentence = (
                "The model is biased: its errors have a systematic part of "
                f"{number(errors.bias, 2)} standard deviations of the target."
            )
            yield Finding(
                "alarm" if errors.bias >= _BIASED else "warning", "model", sentence, p_value
            )
        if (p_value := 10 * errors.ratio_p_value) <= LEVEL:
            ratio = f"{errors.ratio:,.2f}"
            sentence = f"The model is no better than a constant: it errs {ratio} times as much."
            yield Finding("alarm", "model", sentence, p_value)

    def _of_time(self, rows: Array, model: Model) -> Iterator[Finding]:
        """A model that uses a time column extrapolates on all later or earlier rows."""
        for column in self.words.schema.limits:
            cells, (first, last) = (
                self.found.batch.cells[rows, column],
                self.tally.reference.ends[column],
            )
            beyond = float(np.mean((cells < first) | (cells > last)))
            if model.dependence[column] >= IGNORED and beyond >= 0.5:
                sentence = (
                    f"The model is extrapolating in time: it uses {self.words.name(column)}, "
                    f"which is beyond its training values in {share(beyond)} of the "
                    "rows."
                )
                # The chance that a random row is the last of all.
                p_value = 1 / (len(self.found.fitted.order.rows) + 1)
                yield Finding(
                    "warning", "later", sentence, p_value, None, model.dependence[column]
                )


def _subject(finding: Finding) -> int | str:
    """Only the gravest finding about a column, or about repeats, is told."""
    if finding.column is not None:
        return finding.column
    return "repeated" if finding.kind == "frozen" else finding.kind


def _as_harmless(finding: Finding, because: str) -> Finding:
    return finding._replace(verdict="warning", sentence=f"{finding.sentence} {because}")
