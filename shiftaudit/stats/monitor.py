"""One week of one product on one scanner: the shift, the labels, and the level that their harm sets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Self

from numpy.typing import NDArray

from shiftaudit.stats.agreement import astray
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.decisions import new_thresholds
from shiftaudit.stats.escalation import HarmMemory, escalate
from shiftaudit.stats.finding import Finding
from shiftaudit.stats.flaws import Flaw, flaw_of
from shiftaudit.stats.harm import Harm
from shiftaudit.stats.identification import identify_each
from shiftaudit.stats.label_watch import BASELINE, VALIDATION, ByClass, LabelMemory, LabelWatch, reads_of
from shiftaudit.stats.likeness import Change, ImageChange
from shiftaudit.stats.shares import Share
from shiftaudit.stats.standards import Goal
from shiftaudit.stats.standing import Standing, Status
from shiftaudit.stats.weeks import (
    LONGEST_POOL,
    Detector,
    Level,
    Memory,
    ShiftOutcome,
    exposure_of,
    first_of_enough,
    take_each,
)

LEVELS: tuple[Level, ...] = ("alarm", "ongoing", "watch", "waiting", "clear")
"""Worst first."""
# Of a scanner's false alarms. While it has no labels, the shift tests have their share too.
_LABELS_SHARE, _NO_RESULT_SHARE = 0.58, 0.02
_MOST_WITHOUT_RESULT = 0.2
"""A product that leaves more images unread is not working, even if it always did."""


@dataclass(frozen=True, repr=False)
class WeeklyCohorts:
    """Some weeks of images: one cohort for each of a product's findings, all with the same rows."""

    cohorts: Mapping[str, Cohort]
    weeks: NDArray
    """Each row's week."""

    def between(self, first: int, last: int) -> Self:
        rows = (self.weeks >= first) & (self.weeks <= last)
        return self if rows.all() else type(self)(take_each(self.cohorts, rows), self.weeks[rows])


@dataclass(frozen=True)
class Track:
    """What one week's audit of a finding hands to the next."""

    shift: Memory = field(default_factory=Memory)
    harm: HarmMemory = field(default_factory=HarmMemory)
    labels: LabelMemory = field(default_factory=LabelMemory)
    no_result_since: int | None = None
    version_since: int | None = None
    """Of the model, or of the threshold that it applies."""
    flawed_since: int | None = None
    """Set while a flaw of the references is an alarm."""

    @property
    def onset(self) -> int | None:
        """The first week of any alarm that is still up."""
        shift = self.shift.onset if self.harm.processing_since is None else self.harm.processing_since
        onsets = (
            None if self.harm.silent else shift,
            self.labels.onset,
            self.no_result_since,
            self.flawed_since,
        )
        return min((onset for onset in onsets if onset is not None), default=None)


def first_needed(tracks: Iterable[Track], week: int, weeks: NDArray, patients: NDArray) -> int:
    """The first week whose embeddings this week's audit may need, given past weeks and patients."""
    return min([first_of_enough(week, weeks, patients), *(track.shift.earliest(week) for track in tracks)])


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

    baseline: WeeklyCohorts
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
    def _validation_reads(self) -> dict[str, ByClass]:
        return {name: reads_of(self.labelled.get(name), goal.threshold) for name, goal in self.goals.items()}

    @cached_property
    def held_to(self) -> dict[str, LabelWatch]:
        return {
            name: LabelWatch.of(
                goal, {BASELINE: self.baseline_reads[name], VALIDATION: self._validation_reads[name]}
            )
            for name, goal in self.goals.items()
        }

    @cached_property
    def _flaws(self) -> dict[str, Flaw | None]:
        """A baseline is tested once in its life, and is given one week's chance of a false alarm for that."""
        return {
            name: flaw_of(
                self.held_to[name],
                self.baseline_reads[name],
                self._validation_reads[name],
                Share.flagged(self.baseline.cohorts[name], goal.threshold),
                self.level / len(self.goals),
            )
            for name, goal in self.goals.items()
        }

    def step(
        self,
        tracks: Mapping[str, Track],
        week: int,
        recent: WeeklyCohorts,
        past: WeeklyCohorts,
        *,
        new_version: bool = False,
    ) -> dict[str, Assessment]:
        """Audit `week`.

        Args:
            tracks: From last week's assessments. A finding that has none starts afresh.
            week: Weeks are consecutive integers.
            recent: The images from `first_needed` to this week.
            past: The scores and labels of the last 26 weeks, less any up to the baseline's end.
            new_version: Whether this week's scores are from another model version than the baseline's.
        """
        tests = _Tests(self, recent, week)
        reads = {n: reads_of(past.cohorts[n], goal.threshold, past.weeks) for n, goal in self.goals.items()}
        with_labels = sum(map(bool, reads.values()))
        detector = Detector(self.level * (1 - _NO_RESULT_SHARE - _LABELS_SHARE * bool(with_labels)))
        start = first_of_enough(week, past.weeks, next(iter(past.cohorts.values())).groups)
        steps = {}
        for name, baseline in self.baseline.cohorts.items():
            track = tracks.get(name, Track())
            shift = detector.step(track.shift, week, start, partial(tests.finding, name))
            target, images = tests.span(shift.first_week).cohorts[name], tests.images(shift)
            sent = tests.span(week).cohorts[name].thresholds
            moved = bool(new_thresholds(baseline.thresholds, sent, self.goals[name].threshold))
            track = _noting_version(track, week, new_version or moved if len(target) else None)
            known = track.harm if shift.memory.onset is not None else HarmMemory()
            since = [shift.onset, known.processing_since, track.version_since]
            if known.processing_since is None and images.kind(shift.finding) is Change.PROCESSING:
                since.append(shift.first_week if known.silent else None)
            labels = self.held_to[name].step(
                track.labels,
                reads[name],
                self.level * _LABELS_SHARE / max(with_labels, 1),
                since=max((first for first in since if first is not None), default=None),
                horizon=week - LONGEST_POOL + 1,
            )
            harm = Harm(
                found=shift.finding,
                images=images,
                baseline=baseline,
                target=target,
                validation=self.labelled.get(name),
                labels=labels,
                held_to=self.held_to[name],
                recent=past.cohorts[name],
                ages=week - past.weeks,
                week=week,
                flaw=self._flaws[name],
                scores_astray=name in tests.astray(shift.first_week),
                new_version=track.version_since is not None,
                processing_changed=known.processing_since is not None,
                was_settled_at=None if shift.level == "alarm" else known.settled_at,
                offered=known.offered,
                most_without_result=_MOST_WITHOUT_RESULT,
                findings=len(self.goals),
            )
            steps[name] = track, shift, harm
        estimated = any(harm.is_estimated for _, _, harm in steps.values())
        return {name: self._assess(*step, detector, estimated, reads[name]) for name, step in steps.items()}

    def _assess(
        self,
        track: Track,
        shift: ShiftOutcome,
        harm: Harm,
        detector: Detector,
        estimated: bool,
        reads: ByClass,
    ) -> Assessment:
        standing, labels = harm.standing, harm.labels
        known = None if track.shift.onset is None else track.harm
        shift_level, memory = escalate(known, shift, harm, detector, others_estimated=estimated)
        if shift_level == "alarm" and track.labels.onset is not None and not harm.found.explanation.origin:
            shift_level = "ongoing"  # The scores have only caught up with what the labels showed.
        if shift.memory.onset is not None:
            memory = replace(memory, offered=memory.offered.updated(standing))
        failed_level, failed_since = self._no_result_level(track, harm)
        flawed_level, flawed_since = _flaw_level(track, harm)
        levels: list[Level] = [shift_level, labels.level, failed_level, flawed_level]
        if standing.status is Status.AT_RISK or harm.new_version:
            levels.append("watch")
        now = Track(shift.memory, memory, labels.memory, failed_since, track.version_since, flawed_since)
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


def _flaw_level(track: Track, harm: Harm) -> tuple[Level, int | None]:
    if (flaw := harm.open_flaw) is None:
        return "clear", None
    if not flaw.sure:
        return "watch", None
    return ("alarm", harm.week) if track.flawed_since is None else ("ongoing", track.flawed_since)


def _noting_version(track: Track, week: int, new_version: bool | None) -> Track:
    """`new_version` is None in a week without images, which says nothing of it."""
    if new_version is None or new_version == (track.version_since is not None):
        return track
    return replace(track, version_since=week if new_version else None)


class _Tests:
    """One week's joint audits. A product's findings mostly ask for the same few."""

    def __init__(self, monitor: Monitor, recent: WeeklyCohorts, week: int) -> None:
        self._monitor, self._images = monitor, dict[tuple[int, bool], ImageChange]()
        self.span = cache(lambda first: recent.between(first, week))
        self.astray = cache(lambda first: astray(monitor.baseline.cohorts, self.span(first).cohorts))
        self._audit = cache(self._audit_from)

    def finding(self, name: str, first: int, alpha: float) -> Finding:
        return self._audit(first, alpha)[name]

    def images(self, shift: ShiftOutcome) -> ImageChange:
        explanation = shift.finding.explanation
        sides = (
            next(iter(span.cohorts.values()))
            for span in (self._monitor.baseline, self.span(shift.first_week))
        )
        return self._images.setdefault(
            (shift.first_week, not explanation.origin), ImageChange(explanation, *sides)
        )

    def _audit_from(self, first: int, alpha: float) -> dict[str, Finding]:
        monitor, tested = self._monitor, self.span(first)
        exposure = exposure_of(monitor.baseline.weeks) + exposure_of(tested.weeks)
        return identify_each(
            monitor.baseline.cohorts,
            tested.cohorts,
            alpha=alpha,
            labelled=monitor.labelled or None,
            wobble={name: {k: v * exposure for k, v in own.items()} for name, own in monitor.wobble.items()},
            nuisance=monitor.nuisance,
        )
