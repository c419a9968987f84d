"""One scanner's audit for one week."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from shiftaudit.audit.cohorts import labels_of
from shiftaudit.audit.entries import Sides, volume
from shiftaudit.calendar import week_name, weeks_of
from shiftaudit.monitor.baselines import Baseline
from shiftaudit.report.model import Entry, Event, Volume, Week
from shiftaudit.stats.volumes import share_rose, silence
from shiftaudit.stats.weeks import Memory, Outcome, Watch
from shiftaudit.store import Cases

_WEAK = 0.01


@dataclass(frozen=True)
class Carried:
    """What a scanner's audit hands to the next week's. The ledger keeps it."""

    memories: tuple[Memory, ...] = ()
    """One for each label."""
    software: tuple[str, ...] = ()
    score_sources: tuple[str, ...] = ()
    silent_weeks: int = 0

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Carried":
        def tuples(values: dict[str, Any]) -> dict[str, Any]:
            return {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}

        memories = [Memory(**tuples(memory)) for memory in content.get("memories", ())]
        return cls(**tuples(content | {"memories": memories}))

    def earliest(self, week: int) -> int:
        return min((memory.earliest(week) for memory in self.memories), default=week)


@dataclass(frozen=True, repr=False)
class Audited:
    entries: list[Entry]
    """Each with a trend of this week alone."""
    carried: Carried
    usual_counts: np.ndarray
    threshold: float
    """On the 0 to 1 scale."""
    volume: Volume | None = None
    events: list[Event] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class ScannerAudit:
    """A job: call it for the result."""

    baseline: Baseline
    site: str
    week: int
    reference: Cases
    recent: Cases
    """From `carried.earliest(week)` to this week."""
    validation: Cases | None
    carried: Carried
    wobbles: list[dict[str, float]]
    level: float
    event_level: float
    threshold: float

    def __call__(self) -> Audited:
        labels, entries, memories = labels_of(self.reference), [], []
        events, carried = self._events()
        before = (
            self.carried.memories if len(self.carried.memories) == len(labels) else [Memory()] * len(labels)
        )
        for label, memory, wobble in zip(labels, before, self.wobbles, strict=True):
            sides = Sides(self.reference, self.recent, label, self.threshold, self.validation)
            watch = Watch(
                sides.reference,
                weeks_of(self.reference.day),
                self.level / len(labels),
                wobble,
                sides.labelled,
            )
            outcome = watch.step(memory, self.week, sides.target, self._weeks)
            entries.append(self._entry(sides, outcome, events))
            memories.append(outcome.memory)
        return Audited(
            entries,
            replace(carried, memories=tuple(memories)),
            self._usual_counts,
            float(sides.scale.unit(np.array(sides.threshold))),
            volume(self._latest) if len(self._latest) else None,
            events,
        )

    @cached_property
    def _weeks(self) -> np.ndarray:
        return weeks_of(self.recent.day)

    @cached_property
    def _latest(self) -> Cases:
        return self.recent.take(self._weeks == self.week)

    @cached_property
    def _usual_counts(self) -> np.ndarray:
        return self.baseline.weekly_counts(self.reference)

    def _entry(self, sides: Sides, outcome: Outcome, events: list[Event]) -> Entry:
        finding, latest = outcome.finding, outcome.latest or outcome.finding
        if "overall" in finding.thresholds:
            finding = replace(finding, thresholds=finding.thresholds | {"overall": outcome.threshold})
        point = Week(
            week=week_name(self.week),
            images=len(self._latest),
            verdict=finding.verdict.value,
            level=outcome.level,
            flag_rate=sides.flag_rate(sides.target.take(self._weeks == self.week)),
            prevalence=latest.prevalence.estimate.round(4).tolist() if latest.prevalence else None,
            image_shift=latest.effect_sizes.get("features"),
            upgraded=any(event.kind == "software_upgrade" for event in events),
        )
        tested = replace(sides, target_cases=self.recent.take(self._weeks >= outcome.first_week))
        return tested.entry(
            finding,
            scope="scanner",
            name=self.baseline.scanner,
            site=self.site,
            level=outcome.level,
            compared_with=f"Its own baseline, {self.baseline.first_day} to {self.baseline.last_day}",
            onset=None if outcome.onset is None else week_name(outcome.onset),
            notices=[*finding.notices, *self._notices(outcome)],
            trend=[point],
        )

    def _notices(self, outcome: Outcome) -> list[str]:
        notices = list(self.recent.notices)
        if outcome.first_week < self.week:
            notices.append(f"The weeks from {week_name(outcome.first_week)} on were pooled.")
        if outcome.memory.onset is not None and not outcome.finding.verdict.is_shift:
            notices.append("An earlier alarm stays open until four tests in a row find nothing.")
        if (
            _distinct(self._latest.score_source) - _distinct(self.reference.score_source)
            and self.reference.scores is not None
        ):
            notices.append("These scores come from another version of the model than the baseline's.")
        return notices

    def _events(self) -> tuple[list[Event], Carried]:
        events, latest, reference = [], self._latest, self.reference

        def event(kind: Any, level: Any, detail: str) -> None:
            events.append(Event(kind=kind, name=self.baseline.scanner, level=level, detail=detail))

        def event_if_rare(kind: str, p_value: float, detail: str) -> None:
            if p_value < max(_WEAK, self.event_level):
                event(kind, "alarm" if p_value < self.event_level else "watch", detail)

        silent = 0 if len(latest) else self.carried.silent_weeks + 1
        if silent and len(self._usual_counts):
            span = "this week" if silent == 1 else f"for {silent} weeks"
            detail = f"No image {span}, against {self._usual_counts.mean():.0f} a week in the baseline."
            event_if_rare("silent_scanner", silence(silent, self._usual_counts), detail)

        software = _distinct(latest.attributes.get("software_version"))
        usual = _distinct(reference.attributes.get("software_version"))
        if new := software - usual - set(self.carried.software):
            event(
                "software_upgrade",
                "watch",
                f"Software {_listed(new)} appeared. The baseline had {_listed(usual)}.",
            )

        sources = _distinct(latest.score_source)
        new = sources - _distinct(reference.score_source) - set(self.carried.score_sources)
        if new and _unscored(reference) < len(reference):
            event(
                "new_model_version",
                "alarm",
                f"Scores come from model version {_listed(new)}, and the baseline's do not.",
            )
        if _unscored(reference) == len(reference) and _unscored(latest) < len(latest):
            detail = (
                "The baseline has no scores from this model, so scores are not compared. "
                "Import them, ingest its folder again, or set a new baseline."
            )
            event("new_model_version", "alarm", detail)
        elif _unscored(reference) < len(reference):
            share = _unscored(reference) / len(reference)
            detail = (
                f"{_unscored(latest):,} of {len(latest):,} images have no score, from {share:.0%} before."
            )
            event_if_rare("missing_scores", share_rose(_unscored(latest), len(latest), share), detail)

        if not (reference.embedded.all() and self.recent.embedded.all()):
            detail = (
                "Some images were embedded by another encoder, so images are not compared. "
                "Ingest their folders again, or set a new baseline."
            )
            event("new_encoder", "alarm", detail)
        software |= set(self.carried.software)
        sources |= set(self.carried.score_sources)
        return events, Carried((), tuple(sorted(software)), tuple(sorted(sources)), silent)


def _distinct(values: np.ndarray | None) -> set[str]:
    return set() if values is None else {str(value) for value in set(values.tolist()) if value}


def _listed(values: set[str]) -> str:
    return ", ".join(sorted(values)[:5]) or "none recorded"


def _unscored(cases: Cases) -> int:
    return len(cases) if cases.scores is None else int(np.isnan(cases.scores).any(axis=1).sum())
