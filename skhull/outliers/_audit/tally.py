"""Counting events in a batch, and testing each count against training's.

All that the verdict rests on is the share of rows that show some event: being flagged, empty or
a repeat, or having in one column a missing, far, unseen or stuck value, or one above a decile.
A change counts only if it is large enough to matter, and is then tested. Bonferroni's
correction allows for the number of events.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._containers import densified
from ..._typing import Array
from .._score.fitted import Fitted
from .._score.space import ROUNDING
from .._table.repeats import fingerprints, gaps_between_repeats
from .._table.schema import Batch
from .bins import EMPTY, NEW, UNREADABLE, Event
from .reference import Reference, are_empty
from .usual import Usual, chance_of_as_many, effect_sizes, moved

LEVEL = 0.05
# Cohen's h for a change that is small but matters.
MATTERS = 0.2
# The flagged rows get this share of the level of the tests, and all other events the rest.
_SHARE_OF_FLAGGED = 0.25
_N_EVENTS_OF_ROWS = 4  # Empty, repeated, frozen and leaked.
_TWO_SIDED = ("shift", "missing")


# By kind of event and column, or None for any: the change that held-out rows showed too.
Allowances = dict[tuple[str, int | None], float]


class Change(NamedTuple):
    """An event whose share has changed by ``size``. Its p-value allows for all the tests."""

    event: Event
    share: float
    usual: float
    size: float
    p_value: float


class _Count(NamedTuple):
    """Of ``size`` rows, ``shown`` show an event: number ``k`` of those that ``usual`` has."""

    event: Event
    shown: float
    size: float
    usual: Usual
    k: int
    correlation: float


class Tally:
    """The counts of all events in the ``parts`` of a batch: the whole, then each period."""

    def __init__(
        self,
        reference: Reference,
        batch: Batch,
        flagged: Array,
        usual_flagged: Usual,
        parts: list[Array],
        allowances: Allowances,
    ) -> None:
        self.reference, self.parts, self._allowances = reference, parts, allowances
        self.flagged, self.usual_flagged = flagged, usual_flagged
        self._cells = densified(batch.cells, "X") if reference.bins else batch.cells
        self._prints = fingerprints(self._cells, reference.schema.scored)
        self._repeatable = {"repeated": self._prints}
        if len(reference.measurements):
            self._repeatable["frozen"] = fingerprints(self._cells, reference.measurements)
        self._is_empty = are_empty(reference.schema, self._cells)
        for column in batch.unreadable:
            self._is_empty &= ~batch.is_unreadable(column)
        self._is_leaked = np.isin(self._prints, reference.known) & ~self._is_empty
        n_tests = len(reference.kinds) + np.isin(reference.kinds, _TWO_SIDED).sum()
        self._level_of_others = (1 - _SHARE_OF_FLAGGED) / (n_tests + _N_EVENTS_OF_ROWS)
        self._counts, self._sizes = np.zeros((2, len(parts), len(reference.events)))
        self.histograms = list(self._count_columns(batch))  # Of the whole.

    def shifts(self) -> Array:
        """Give for each column the greatest change of a share, in the whole batch."""
        reference, sizes = self.reference, self._sizes[0]
        changes = np.abs(self._counts[0] / np.maximum(sizes, 1) - reference.of_columns.shares)
        applies = (sizes > 0) & (reference.kinds != "stuck")
        shifts = np.full(len(reference.schema.kinds), 0.0 if reference.bins else np.nan)
        np.maximum.at(shifts, reference.columns[applies], changes[applies])
        return shifts

    def changes(self, part: int) -> list[Change]:
        """Test the changes that matter: in each column, the clearest of each kind."""
        reference, rows = self.reference, self.parts[part]
        # Rows from all over training are no stretch, and vary as independent rows do.
        span = 0 if reference.bins and reference.spans(self._cells[rows]) else len(rows)
        # Copies are one piece of evidence, but only as far as training had them too.
        redundancy = reference.fitted.redundancy
        own = min(redundancy, 2 * len(rows) / len(np.unique(self._prints[rows])))
        counts = *self._of_rows(rows, span), *self._of_columns(part, span)
        changes = (self._tested(each, np.c_[[own, redundancy]]) for each in counts)
        return [x for x in changes if x.size >= MATTERS or x.event.kind == "flagged"]

    def is_constant(self, part: int, column: int) -> bool:
        is_its = (self.reference.columns == column) & (self.reference.kinds == "stuck")
        return bool(self._counts[part, is_its].any())

    def _tested(self, count: _Count, redundancies: Array) -> Change:
        (event, shown, size, usual, k, correlation), allowed = count, self._allowances
        allowance = allowed.get(event[:2], allowed.get((event.kind, None), 0))
        share = shown / size
        before = moved(usual.shares[k], share, allowance)
        sizes = np.array([size, usual.sizes[k]], float)
        shares = np.array([share, before] if share >= before else [1 - share, 1 - before])
        counts = np.c_[shares * sizes, sizes] / redundancies
        if event.kind in ("stuck", *self._repeatable):
            counts /= 2  # A repeat takes two rows, and an odd value breaks two equal pairs.
        level = _SHARE_OF_FLAGGED if event.kind == "flagged" else self._level_of_others
        p_value = min(1.0, chance_of_as_many(counts, correlation) / level)
        return Change(event, share, before, float(abs(effect_sizes(share, before))), p_value)

    def _count_columns(self, batch: Batch) -> Iterator[Array]:
        reference, lengths = self.reference, np.array(list(map(len, self.parts)))
        rows, starts = np.concatenate(self.parts), np.cumsum(lengths) - lengths
        owners = np.repeat(np.arange(len(lengths)), lengths)
        firsts = np.searchsorted(reference.columns, np.arange(len(reference.bins) + 1))
        for column, bins in enumerate(reference.bins):
            values = np.where(self._is_empty, np.nan, self._cells[:, column].astype(np.float64))
            found = np.select(
                [self._is_empty, batch.is_unreadable(column)],
                [EMPTY, UNREADABLE],
                bins.of(values),
            )
            places = owners * len(bins) + found[rows]
            histograms = np.bincount(places, minlength=len(lengths) * len(bins)).reshape(
                -1, len(bins)
            )
            for k in range(firsts[column], firsts[column + 1]):
                if (event := reference.events[k]).kind == "stuck":
                    # In a constant column, each value but the first equals the one before.
                    low, high = (
                        each.reduceat(values[rows], starts) for each in (np.fmin, np.fmax)
                    )
                    n_equal = histograms[:, NEW:].sum(axis=1) - 1
                    is_constant = np.isclose(low, high, rtol=ROUNDING, atol=0)
                    self._counts[:, k] = self._sizes[:, k] = is_constant * n_equal
                else:
                    self._counts[:, k] = histograms[:, event.bins].sum(axis=1)
                    self._sizes[:, k] = histograms[:, event.first_applicable :].sum(axis=1)
            yield histograms[0]

    def _of_rows(self, rows: Array, span: int) -> Iterator[_Count]:
        reference = self.reference
        mixed = rows if reference.are_dependent else np.random.default_rng(0).permutation(rows)
        repeats = []
        for kind, prints in self._repeatable.items():
            size, usual = reference.repeated(kind, len(rows))
            is_repeat = gaps_between_repeats(prints[mixed]) <= np.arange(len(rows)) % size
            repeats.append((kind, is_repeat & ~self._is_empty[mixed], usual))
        is_later = span and reference.schema.clock is not None
        for kind, happened, usual in [
            ("flagged", self.flagged[rows], self.usual_flagged),
            ("empty", self._is_empty[rows], reference.empty),
            *repeats,
            (
                "leaked",
                self._is_leaked[rows],
                reference.leaked_later if is_later else reference.leaked,
            ),
        ]:
            if effect_sizes(happened.mean(), usual.shares[0]) >= MATTERS or (
                kind == "flagged" and happened.mean() >= 0.5
            ):
                yield _Count(
                    Event(kind),
                    happened.sum(),
                    len(rows),
                    usual,
                    0,
                    usual.correlations(span)[0],
                )

    def _of_columns(self, part: int, span: int) -> Iterator[_Count]:
        reference, counts, sizes = self.reference, self._counts[part], self._sizes[part]
        usual, kinds, columns = reference.of_columns, reference.kinds, reference.columns
        # By chance, a rare level may have had no run in training. So it gets at least the mean
        # correlation of its column's events.
        correlations, is_shift = usual.correlations(span), kinds == "shift"
        sums, n_events = (np.bincount(columns, x * is_shift) for x in (correlations, 1))
        correlations = np.maximum(
            correlations, is_shift * (sums / np.maximum(n_events, 1))[columns]
        )

        effects = effect_sizes(counts / np.maximum(sizes, 1), usual.shares)
        effects = np.where(np.isin(kinds, _TWO_SIDED), np.abs(effects), effects)
        candidates = np.flatnonzero(
            (effects >= MATTERS) & (sizes > 0) & ((usual.sizes > 0) | (kinds == "far"))
        )
        clarity = effects[candidates] / np.sqrt(
            1 / sizes[candidates] + correlations[candidates]
        )
        clearest = {(columns[k], kinds[k]): k for k in candidates[np.argsort(clarity)].tolist()}
        for k in clearest.values():
            yield _Count(reference.events[k], counts[k], sizes[k], usual, k, correlations[k])


def allowances(fitted: Fitted, held_out: Batch) -> Allowances:
    """Give the real changes that some ordinary rows show, the smallest first.

    Learnt features treat new rows unlike their own: two texts become equal once a vectoriser
    has dropped their new words.
    """
    reference = Reference(fitted)
    rows, none = np.arange(len(held_out)), np.zeros(len(held_out), bool)
    changes = Tally(reference, held_out, none, Usual(none[:, None], None), [rows], {}).changes(
        0
    )
    real = sorted((x for x in changes if x.p_value <= LEVEL), key=lambda x: x.size)
    return {change.event[:2]: change.size for change in real}
