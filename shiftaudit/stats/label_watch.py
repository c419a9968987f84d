"""Following measured performance from week to week, for a scanner or for many together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.measured import DOUBT, HOLDING_ERROR, LONGEST_LABEL_POOL, Key, Measurement, measure
from shiftaudit.stats.reads import Reads
from shiftaudit.stats.standards import Goal, Standard
from shiftaudit.stats.standing import Ground

BASELINE, VALIDATION = "baseline", "validation set"
_WATCH_BELOW = 0.005
_CLOSING_ERROR = 0.02  # An open episode is looked at every week, so that 5% would soon close it by chance.

ByClass = Mapping[str, Reads]
"""A two-class model has one item, named by the empty string."""


def reads_of(cohort: Cohort | None, threshold: float, weeks: NDArray | None = None) -> dict[str, Reads]:
    """The labels of each class but the first, against the rest. Empty where there are none."""
    if cohort is None or cohort.labels is None:
        return {}
    names = {1: ""} if len(cohort.classes) == 2 else dict(list(enumerate(cohort.classes))[1:])
    found = {name: Reads.of(cohort, threshold, weeks=weeks, positive_class=c) for c, name in names.items()}
    return {name: reads for name, reads in found.items() if reads}


@dataclass(frozen=True)
class LabelMemory:
    """What one week's test of the labels hands to the next."""

    onset: int | None = None
    """Set while labels have shown a loss, and have not since shown its end."""
    shown: int = 0
    """The newest week among the labels that first showed it."""
    failing: tuple[Key, ...] = ()
    since: int = 0
    """Labels from before this week belong to an episode that has closed."""


@dataclass(frozen=True)
class LabelOutcome:
    measured: Measurement | None
    level: Literal["alarm", "ongoing", "watch", "clear"]
    memory: LabelMemory

    @property
    def loss(self) -> float:
        """The largest among what failed, or else of sensitivity and specificity."""
        measures = (self.measured.failures or self.measured.metrics[:2]) if self.measured else ()
        return max((measure.loss for measure in measures), default=0.0)

    @property
    def ground(self) -> Ground | None:
        """What the labels alone say, if anything."""
        if self.memory.onset is not None:
            return (
                Ground.LABELS_SHOW_LOSS
                if self.measured and self.measured.failures
                else Ground.NOT_YET_RECOVERED
            )
        if self.measured and self.measured.copied:
            return Ground.LABELS_COPY_FLAGS
        if self.measured and self.measured.doubt < DOUBT:
            return Ground.LABELS_DOUBT
        return Ground.LABELS_HOLD if self.measured and self.measured.holding else None


@dataclass(frozen=True)
class LabelWatch:
    goal: Goal
    standards: Mapping[str, Sequence[Standard]]
    """By class."""

    @classmethod
    def of(cls, goal: Goal, references: Mapping[str, ByClass]) -> Self:
        """`references` are by the name that a report gives each."""
        classes = dict.fromkeys(name for by_class in references.values() for name in by_class)
        return cls(
            goal, {c: Standard.all_of({name: r.get(c) for name, r in references.items()}) for c in classes}
        )

    def step(
        self, memory: LabelMemory, reads: ByClass, level: float, since: int | None = None, horizon: int = 0
    ) -> LabelOutcome:
        """Test the labels so far, however late they came.

        Args:
            memory: From last week's outcome.
            reads: The labels of the recent weeks.
            level: The chance of a false alarm this week.
            since: The week in which a shift began. Earlier labels cannot show that performance holds.
            horizon: The first week that `reads` could have labels from.
        """
        if memory.onset is not None and memory.onset >= horizon and self._was_mistaken(memory, reads, level):
            memory = LabelMemory(since=memory.since)
        if memory.onset is not None:
            measured = self._measure(memory, reads, level, memory.onset, _CLOSING_ERROR)
            recovery = _recovery(measured, memory, reads) if measured else None
            if recovery is None:
                return LabelOutcome(measured, "ongoing", replace(memory, failing=_failing(memory, measured)))
            memory = LabelMemory(since=recovery)
        measured = self._measure(memory, reads, level, since, HOLDING_ERROR)
        if measured and measured.failures:
            opened = LabelMemory(
                measured.first_week, measured.last_week, _failing(memory, measured), memory.since
            )
            return LabelOutcome(measured, "alarm", opened)
        suspect = measured and (measured.copied or measured.doubt < _WATCH_BELOW)
        return LabelOutcome(measured, "watch" if suspect else "clear", memory)

    def _was_mistaken(self, memory: LabelMemory, reads: ByClass, level: float) -> bool:
        """Whether the labels that showed the loss have since been corrected, completed or withdrawn."""
        then = {name: part for name, own in reads.items() if (part := own.take(own.week <= memory.shown))}
        measured = self._measure(memory, then, level, None, HOLDING_ERROR)
        return measured is None or (measured.doubt >= DOUBT and not measured.failures and not measured.copied)

    def _measure(
        self, memory: LabelMemory, reads: ByClass, level: float, since: int | None, error: float
    ) -> Measurement | None:
        each = {
            name: measure(
                current,
                self.standards.get(name, ()),
                self.goal,
                level / len(reads),
                since=since,
                error=error,
                watched=memory.failing,
            )
            for name, own in reads.items()
            if (current := own.take(own.week >= memory.since))
        }
        return _merged(each) if len(reads) > 1 and each else next(iter(each.values()), None)


def _failing(memory: LabelMemory, measured: Measurement | None) -> tuple[Key, ...]:
    """What must be shown to hold again. A subgroup counts only where it fails alone."""
    keys = dict.fromkeys([*memory.failing, *(m.key for m in (measured.failures if measured else ()))])
    return tuple(key for key in keys if not key[1] or (key[0], "", "") not in keys)


def _recovery(measured: Measurement, memory: LabelMemory, reads: ByClass) -> int | None:
    """The week from which labels show the loss to be over. Where they are few, a long quiet does instead."""
    if measured.holds_from is not None and measured.holds_from > memory.shown:
        return measured.holds_from
    weeks = np.unique(next(iter(reads.values())).week)
    quiet = measured.complete and not measured.copied and measured.doubt >= DOUBT
    return memory.shown + 1 if quiet and (weeks > memory.shown).sum() >= LONGEST_LABEL_POOL else None


def _merged(by_class: Mapping[str, Measurement]) -> Measurement:
    """The worst class's counts, with every class's metrics."""
    each = by_class.values()
    worst = min(each, key=lambda measured: (not measured.failures, measured.doubt))
    starts = [measured.holds_from for measured in each if measured.holds_from is not None]
    return replace(
        worst,
        metrics=tuple(replace(m, of_class=name) for name, own in by_class.items() for m in own.metrics),
        subgroups=tuple(replace(m, of_class=name) for name, own in by_class.items() for m in own.subgroups),
        prevalence=None,
        copied=all(measured.copied for measured in each),
        holding=all(measured.holding for measured in each),
        holds_from=min(starts) if len(starts) == len(each) else None,
        doubt=min(worst.doubt * len(each), 1.0),
    )


class ScannerLabels(NamedTuple):
    """What one scanner's audit of one finding gives to a pool."""

    recent: ByClass
    baseline: ByClass
    goal: Goal
    failing: bool = False
    """Whether these labels have an alarm of their own."""


def pooled(scanners: Sequence[ScannerLabels], validation: ByClass) -> tuple[LabelWatch, ByClass]:
    """Several scanners' recent labels as those of one site or fleet, and what they are held to.

    Each baseline counts as much as its scanner's recent labels do, so that a new mix of scanners is not taken
    for a loss. If a scanner's baseline has no labels, the pool is held to the validation set alone. Without
    one, that scanner is left out.
    """
    scanners = [one for one in scanners if one.baseline or validation] or scanners
    recent, baselines = {}, {}
    for name in dict.fromkeys(name for one in scanners for name in one.recent):
        pairs = [(one.recent[name], one.baseline.get(name)) for one in scanners if name in one.recent]
        recent[name] = Reads.joined([own for own, _ in pairs])
        whole = [(before and before.take(before.complete), own) for own, before in pairs]
        scaled = [_scaled(before, own) for before, own in whole if before]
        if len(scaled) == len(pairs):
            baselines[name] = Reads.joined(scaled)
    return LabelWatch.of(scanners[0].goal, {BASELINE: baselines, VALIDATION: validation}), recent


def _scaled(baseline: Reads, recent: Reads) -> Reads:
    def mass(reads: Reads) -> NDArray:
        read = np.where(reads.positive, reads.unflagged_read, reads.flagged_read)
        return np.bincount(reads.positive, reads.weight * read, 2) + 0.5

    factor = (mass(recent) / mass(baseline))[baseline.positive.astype(int)]
    return replace(baseline, weight=baseline.weight * factor, variance=baseline.variance * np.square(factor))
