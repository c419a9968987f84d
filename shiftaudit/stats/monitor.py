"""One week of one product on one scanner: the shift, the labels, and the level that their harm sets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.harm import Harm
from shiftaudit.stats.identification import identify_each
from shiftaudit.stats.label_watch import BASELINE, VALIDATION, ByClass, LabelMemory, LabelWatch, reads_of
from shiftaudit.stats.likeness import Change, ImageChange
from shiftaudit.stats.standards import Goal
from shiftaudit.stats.standing import Ground, Standing, Status
from shiftaudit.stats.weeks import Detector, Level, Memory, Outcome, exposure_of, take_each

LEVELS: tuple[Level, ...] = ("alarm", "ongoing", "watch", "waiting", "clear")
"""Worst first."""
# Of a scanner's false alarms. While it has no labels, the shift tests have their share too.
_LABELS_SHARE, _NO_RESULT_SHARE = 0.58, 0.02
_MOST_SUPPORT, _LEAST_SUPPORT = 3.0, -2.0


@dataclass(frozen=True, repr=False)
class Span:
    """Some weeks of images: one cohort for each of a product's findings, all with the same rows."""

    cohorts: Mapping[str, Cohort]
    weeks: NDArray
    """Each row's week."""

    def between(self, first: int, last: int) -> Self:
        rows = (self.weeks >= first) & (self.weeks <= last)
        return self if rows.all() else type(self)(take_each(self.cohorts, rows), self.weeks[rows])


@dataclass(frozen=True)
class HarmMemory:
    """What is known of the harm of an open episode of shift."""

    silent: bool = False
    """It has raised no alarm, since nothing has spoken against the product."""
    processing: bool = False
    support: float = 0.0
    """The running log likelihood ratio that other patients, and not more errors, moved the flags."""


@dataclass(frozen=True)
class Track:
    """What one week's audit of a finding hands to the next."""

    shift: Memory = field(default_factory=Memory)
    harm: HarmMemory = field(default_factory=HarmMemory)
    labels: LabelMemory = field(default_factory=LabelMemory)
    no_result_since: int | None = None

    @property
    def onset(self) -> int | None:
        """The first week of any alarm that is still up."""
        onsets = (None if self.harm.silent else self.shift.onset, self.labels.onset, self.no_result_since)
        return min((onset for onset in onsets if onset is not None), default=None)


@dataclass(frozen=True)
class Assessment:
    """One finding in one week."""

    week: int
    level: Level
    """`alarm` is news, and `ongoing` an alarm that is still up. `watch` is weak evidence, or a change that
    does no harm. `waiting` is too few patients."""
    finding: Finding
    performance: Standing
    onset: int | None
    """The week in which the change most likely began."""
    first_week: int
    """The finding is about the weeks from this one on."""
    alarm_below: float
    """The p-value under which the finding opens, or keeps up, an episode."""
    latest: Finding = field(repr=False)
    """The finding on the newest images alone."""
    track: Track = field(repr=False)
    reads: ByClass = field(repr=False)
    """The recent labels, for pooling with other scanners'."""


@dataclass(frozen=True, repr=False)
class Monitor:
    """A product on a scanner. Mappings are by finding."""

    baseline: Span
    goals: Mapping[str, Goal]
    level: float
    """The chance of a false alarm in one week, for all the findings together."""
    wobble: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    labelled: Mapping[str, Cohort] = field(default_factory=dict)
    """The validation set."""
    nuisance: NDArray | None = None

    @cached_property
    def baseline_reads(self) -> dict[str, ByClass]:
        return {
            name: reads_of(cohort, self.goals[name].threshold, self.baseline.weeks)
            for name, cohort in self.baseline.cohorts.items()
        }

    @cached_property
    def held_to(self) -> dict[str, LabelWatch]:
        return {
            name: LabelWatch.of(
                goal,
                {
                    BASELINE: self.baseline_reads[name],
                    VALIDATION: reads_of(self.labelled.get(name), goal.threshold),
                },
            )
            for name, goal in self.goals.items()
        }

    def step(
        self, tracks: Mapping[str, Track], week: int, recent: Span, past: Span, *, new_version: bool = False
    ) -> dict[str, Assessment]:
        """Audit `week`.

        Args:
            tracks: From last week's assessments. A finding that has none starts afresh.
            week: Weeks are consecutive integers.
            recent: The images from the earliest week that a track may need, to this one.
            past: The scores and labels of up to half a year after the baseline. Embeddings
                are not needed.
            new_version: Whether this week's scores are from another model version than the baseline's.
        """
        tested = cache(lambda first: recent.between(first, week))
        images: dict[tuple[int, bool], ImageChange] = {}

        @cache
        def test(first: int, alpha: float) -> dict[str, Finding]:
            exposure = exposure_of(self.baseline.weeks) + exposure_of(tested(first).weeks)
            wobble = {name: {k: v * exposure for k, v in own.items()} for name, own in self.wobble.items()}
            return identify_each(
                self.baseline.cohorts,
                tested(first).cohorts,
                alpha=alpha,
                labelled=self.labelled or None,
                wobble=wobble,
                nuisance=self.nuisance,
            )

        reads = {
            name: reads_of(past.cohorts[name], goal.threshold, past.weeks)
            for name, goal in self.goals.items()
        }
        with_labels = sum(map(bool, reads.values()))
        detector = Detector(self.level * (1 - _NO_RESULT_SHARE - _LABELS_SHARE * bool(with_labels)))
        shifts, harms = {}, {}
        for name, baseline in self.baseline.cohorts.items():
            track = tracks.get(name, Track())
            shift = detector.step(track.shift, week, lambda first, alpha, name=name: test(first, alpha)[name])  # type: ignore[misc]
            target, explanation = tested(shift.first_week).cohorts[name], shift.finding.explanation
            key = (shift.first_week, explanation.origin is None)
            labels = self.held_to[name].step(
                track.labels, reads[name], self.level * _LABELS_SHARE / max(with_labels, 1), since=shift.onset
            )
            shifts[name], harms[name] = (
                shift,
                Harm(
                    found=shift.finding,
                    images=images.setdefault(key, ImageChange(explanation, baseline, target)),
                    baseline=baseline,
                    target=target,
                    validation=self.labelled.get(name),
                    labels=labels,
                    held_to=self.held_to[name],
                    recent=past.cohorts[name],
                    ages=week - past.weeks,
                    week=week,
                    new_version=new_version,
                    processing_changed=track.harm.processing and shift.memory.onset is not None,
                    findings=len(self.goals),
                ),
            )
        estimated = any(harm.is_estimated for harm in harms.values())
        return {
            name: self._assess(
                tracks.get(name, Track()), shifts[name], harm, detector, estimated, reads[name]
            )
            for name, harm in harms.items()
        }

    def _assess(
        self, track: Track, shift: Outcome, harm: Harm, detector: Detector, estimated: bool, reads: ByClass
    ) -> Assessment:
        standing, labels = harm.standing, harm.labels
        shift_level, memory = _shift_level(track, shift, harm, detector, estimated)
        if (
            shift_level == "alarm"
            and track.labels.onset is not None
            and harm.finding.explanation.origin is None
        ):
            shift_level = "ongoing"  # The scores have only caught up with what the labels showed.
        failed_level, failed_since = self._no_result_level(track, harm)
        levels: list[Level] = [shift_level, labels.level, failed_level]
        if standing.status is Status.AT_RISK or harm.new_version:
            levels.append("watch")
        now = Track(shift.memory, memory, labels.memory, failed_since)
        return Assessment(
            week=harm.week,
            level=min(levels, key=LEVELS.index),
            finding=harm.finding,
            performance=standing,
            onset=shift.onset if now.onset is None else now.onset,
            first_week=shift.first_week,
            alarm_below=shift.threshold,
            latest=shift.latest or shift.finding,
            track=now,
            reads=reads,
        )

    def _no_result_level(self, track: Track, harm: Harm) -> tuple[Level, int | None]:
        failed, since = harm.standing.no_result, track.no_result_since
        if since is not None and not len(harm.target):
            return "ongoing", since
        if failed is None or failed.rise <= harm.goal.tolerance:
            return "clear", None
        if since is not None:
            return "ongoing", since
        sure = failed.p_value < self.level * _NO_RESULT_SHARE
        return ("alarm", harm.week) if sure else ("clear", None)


def does_harm(harm: Harm, support: float, *, others_estimated: bool) -> bool:
    """Whether a shift is one to raise an alarm for.

    Args:
        harm: What bears on the finding.
        support: The log likelihood ratio that other patients account for the flags.
        others_estimated: Whether any of the product's findings has an estimate. One that is too rare to have
            its own goes with them.
    """
    if harm.settled:
        return False
    if harm.change is not Change.CASE_MIX or harm.standing.ground is Ground.ESTIMATED_LOSS:
        return True
    if not harm.is_estimated:
        return not (others_estimated and harm.finding.verdict is Verdict.UNDETERMINED)
    return support <= _LEAST_SUPPORT


def _shift_level(
    track: Track, shift: Outcome, harm: Harm, detector: Detector, estimated: bool
) -> tuple[Level, HarmMemory]:
    """An episode of shift stays silent until a week shows both that it is there and that it does harm."""
    if shift.memory.onset is None:
        return shift.level, HarmMemory()
    memory = HarmMemory(silent=True) if track.shift.onset is None else track.harm
    if shift.level not in ("alarm", "ongoing"):
        return shift.level, memory
    support = float(np.clip(memory.support + harm.class_mix_support, _LEAST_SUPPORT, _MOST_SUPPORT))
    memory = replace(memory, support=round(support, 2))
    p_values = shift.finding.p_values
    sure = shift.level == "alarm" or p_values["overall"] < detector.alarm_below(1)
    processing = harm.change is Change.PROCESSING and sure
    if processing and shift.level != "alarm" and harm.finding.verdict is Verdict.OUTPUTS:
        # A passing misfit beside a large change of class mix is no news, unless labels showed it.
        processing = shift.finding.verdict is not Verdict.OUTPUTS or p_values["outputs"] < detector.level
    if processing and not memory.processing:
        news = memory.silent or shift.level == "alarm"
        return "alarm" if news else "ongoing", replace(memory, silent=False, processing=True)
    if not does_harm(harm, support, others_estimated=estimated):
        return "watch", memory
    if memory.silent and (harm.change is Change.PROCESSING or not sure):
        return "watch", memory
    return "alarm" if memory.silent else shift.level, replace(memory, silent=False)
