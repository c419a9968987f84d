"""One product's audit on one scanner, for one week."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shiftaudit.audit.cohorts import findings_of
from shiftaudit.audit.entries import Sides
from shiftaudit.calendar import week_name, weeks_of
from shiftaudit.monitor.baselines import Baseline
from shiftaudit.monitor.events import Happenings
from shiftaudit.monitor.state import Carried
from shiftaudit.report.model import Entry, Event, Week
from shiftaudit.stats.weeks import Budget, Memory, Outcome, Watch
from shiftaudit.store import Cases, Product


@dataclass(frozen=True, repr=False)
class Audited:
    entries: list[Entry]
    """Each with a trend of this week alone, and the level of its evidence before episodes are decided."""
    events: list[Event]
    carried: Carried


@dataclass(frozen=True, repr=False, kw_only=True)
class ScannerAudit:
    """A job: call it for the result."""

    baseline: Baseline
    product: Product
    week: int
    reference: Cases
    recent: Cases
    """From `carried.earliest(week)` to this week."""
    sent: int
    """This week's images, admitted or not."""
    validation: Cases | None
    carried: Carried
    wobbles: dict[str, dict[str, float]]
    """By finding."""
    budget: Budget
    expects_scores: bool

    def __call__(self) -> Audited:
        findings, entries, memories = findings_of(self.reference), [], {}
        events = self._happenings.events()
        for name, label in findings.items():
            sides = Sides(self.reference, self.recent, label, self.product, self.validation)
            level = self.budget.scanner / len(findings)
            watch = Watch(
                sides.reference, weeks_of(self.reference.day), level, self.wobbles[name], sides.labelled
            )
            outcome = watch.step(
                self.carried.memories.get(name, Memory()), self.week, sides.target, self._weeks
            )
            entries.append(self._entry(sides, outcome, events))
            memories[name] = outcome.memory
        if outcome.level == "waiting":
            images = int((self._weeks >= outcome.first_week).sum())
            events += self._happenings.trickle(images, self.week - outcome.first_week + 1)
        software = tuple(sorted(self._happenings.software | set(self.carried.software)))
        carried = Carried(memories=memories, software=software, silent_weeks=self._happenings.silent_weeks)
        return Audited(entries, events, carried)

    @cached_property
    def _weeks(self) -> np.ndarray:
        return weeks_of(self.recent.day)

    @cached_property
    def _happenings(self) -> Happenings:
        return Happenings(
            scanner=self.baseline.scanner.name,
            product=self.product.name,
            reference=self.reference,
            latest=self.recent.take(self._weeks == self.week),
            sent=self.sent,
            usual_counts=self.baseline.weekly_counts(self.reference.day),
            carried=self.carried,
            level=self.budget.other,
            expects_scores=self.expects_scores,
            one_encoder=bool(self.reference.embedded.all() and self.recent.embedded.all()),
        )

    def _entry(self, sides: Sides, outcome: Outcome, events: list[Event]) -> Entry:
        finding, latest = outcome.finding, outcome.latest or outcome.finding
        if "overall" in finding.thresholds:
            finding = replace(finding, thresholds=finding.thresholds | {"overall": outcome.threshold})
        point = Week(
            week=week_name(self.week),
            images=len(self._happenings.latest),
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
            name=self.baseline.scanner.name,
            site=self.baseline.scanner.site,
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
        if self._happenings.new_versions and self.reference.scores is not None:
            notices.append("These scores come from another version of the model than the baseline's.")
        return notices
