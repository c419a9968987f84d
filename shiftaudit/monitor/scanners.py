"""One product's audit on one scanner, for one week."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from shiftaudit.audit.arrivals import arrivals, label_agreement
from shiftaudit.audit.cohorts import findings_of, to_cohorts
from shiftaudit.audit.entries import Sides
from shiftaudit.audit.performance import performance_of
from shiftaudit.audit.thresholds import goal_for, overruled
from shiftaudit.calendar import week_name, weeks_of
from shiftaudit.monitor.baselines import Baseline
from shiftaudit.monitor.events import Happenings
from shiftaudit.monitor.state import Carried
from shiftaudit.report import formats
from shiftaudit.report.accounts import Arrivals, LabelAgreement
from shiftaudit.report.model import Entry, Event, Week
from shiftaudit.stats.finding import Verdict
from shiftaudit.stats.label_watch import ScannerLabels
from shiftaudit.stats.monitor import Assessment, Monitor, Track, WeeklyCohorts
from shiftaudit.stats.weeks import Budget
from shiftaudit.store import Cases, Product


@dataclass(frozen=True, repr=False)
class Audited:
    entries: list[Entry]
    """Each with a trend of this week alone, and the level of its evidence before episodes are decided."""
    events: list[Event]
    carried: Carried
    labels: dict[str, ScannerLabels]
    """By finding, where there are any."""
    arrivals: Arrivals
    agreement: list[LabelAgreement]
    """Since the baseline, over the weeks whose labels count."""


@dataclass(frozen=True, repr=False, kw_only=True)
class ScannerAudit:
    """A job: call it for the result."""

    baseline: Baseline
    product: Product
    week: int
    reference: Cases
    recent: Cases
    """From the first week that may be tested, to this one."""
    past: Cases
    """Half a year since the baseline, without embeddings."""
    sent: int
    """This week's images, admitted or not."""
    validation: Cases | None
    carried: Carried
    wobbles: dict[str, dict[str, float]]
    """By finding."""
    budget: Budget
    expects_scores: bool
    observe: bool = False
    """Whether to add this week's calibration and test of concept shift."""

    def __call__(self) -> Audited:
        events, monitor = self._happenings.events(), self._monitor
        assessments = monitor.step(
            self.carried.tracks,
            self.week,
            self._recent,
            self._past,
            new_version=bool(self._happenings.new_versions),
        )
        first = next(iter(assessments.values()))
        if first.finding.verdict is Verdict.INSUFFICIENT_DATA:
            images = int((self._weeks >= first.first_week).sum())
            events += self._happenings.trickle(images, self.week - first.first_week + 1)
        carried = Carried(
            tracks={name: one.track for name, one in assessments.items() if one.track != Track()},
            software=tuple(sorted(self._happenings.software | set(self.carried.software))),
            silent_weeks=self._happenings.silent_weeks,
        )
        labels = {
            name: ScannerLabels(
                one.reads,
                monitor.baseline_reads[name],
                monitor.goals[name],
                one.track.labels.onset is not None,
            )
            for name, one in assessments.items()
            if one.reads
        }
        tested = cache(self._tested)
        entries = [self._entry(name, one, tested, events) for name, one in assessments.items()]
        arrived = arrivals(self._happenings.latest, self.baseline.scanner.name, self.product.name)
        agreement = list(label_agreement(self.past, self.product.name))
        return Audited(entries, events, carried, labels, arrived, agreement)

    @cached_property
    def _findings(self) -> dict[str, int | None]:
        return findings_of(self.reference)

    @cached_property
    def _recent(self) -> WeeklyCohorts:
        return WeeklyCohorts(to_cohorts(self.recent, self._findings), self._weeks)

    @cached_property
    def _past(self) -> WeeklyCohorts:
        return WeeklyCohorts(to_cohorts(self.past, self._findings), weeks_of(self.past.day))

    @cached_property
    def _monitor(self) -> Monitor:
        baseline = to_cohorts(self.reference, self._findings)
        return Monitor(
            baseline=WeeklyCohorts(baseline, weeks_of(self.reference.day)),
            goals={
                name: goal_for(self.product, self.reference, label, baseline[name], self._past.cohorts[name])
                for name, label in self._findings.items()
            },
            level=self.budget.scanner,
            wobble=self.wobbles,
            labelled=to_cohorts(self.validation, self._findings) if self.validation else {},
            nuisance=self.validation.nuisance if self.validation else None,
        )

    def _tested(self, first: int) -> dict[str, Sides]:
        """By finding, the baseline and the weeks from `first` on."""
        cases, targets = (
            self.recent.take(self._weeks >= first),
            self._recent.between(first, self.week).cohorts,
        )
        references, goals = self._monitor.baseline.cohorts, self._monitor.goals
        return {
            name: Sides(
                self.reference, cases, references[name], targets[name], label, self.product, goals[name]
            )
            for name, label in self._findings.items()
        }

    @cached_property
    def _weeks(self) -> np.ndarray:
        return weeks_of(self.recent.day)

    @cached_property
    def _happenings(self) -> Happenings:
        return Happenings(
            scanner=self.baseline.scanner.name,
            product=self.product,
            reference=self.reference,
            latest=self.recent.take(self._weeks == self.week),
            sent=self.sent,
            usual_counts=self.baseline.weekly_counts(self.reference.day),
            carried=self.carried,
            level=self.budget.other,
            expects_scores=self.expects_scores,
            one_encoder=bool(self.reference.embedded.all() and self.recent.embedded.all())
            or not self.reference.have_pixels,
        )

    def _entry(
        self,
        name: str,
        assessment: Assessment,
        tested: Callable[[int], dict[str, Sides]],
        events: list[Event],
    ) -> Entry:
        finding, standing, sides = (
            assessment.finding,
            assessment.performance,
            tested(assessment.first_week)[name],
        )
        if "overall" in finding.thresholds:
            finding = replace(finding, thresholds=finding.thresholds | {"overall": assessment.alarm_below})
        observed, days = None, formats.days(self.baseline.first_day, self.baseline.last_day)
        if self.observe:
            alpha = self.budget.other / len(self._findings)
            observed = tested(self.week)[name].observed(self._monitor.labelled.get(name), alpha)
        return sides.entry(
            finding,
            standing,
            scope="scanner",
            name=self.baseline.scanner.name,
            site=self.baseline.scanner.site,
            level=assessment.level,
            performance=performance_of(standing, sides.goal.tolerance, self.past.case, dated=True),
            compared_with=f"Its own baseline, {days}",
            onset=None if assessment.onset is None else week_name(assessment.onset),
            notices=[*finding.notices, *self._notices(assessment)],
            trend=[
                self._point(
                    assessment, sides.flag_rate(self._recent.cohorts[name], self._weeks == self.week), events
                )
            ],
            observed=observed,
        )

    def _point(self, assessment: Assessment, flag_rate: float | None, events: list[Event]) -> Week:
        latest, measured = assessment.latest, assessment.performance.measured
        metrics = measured.metrics if measured and measured.complete else ()
        recalls = {metric.name: round(metric.estimate, 4) for metric in metrics if not metric.of_class}
        return Week(
            week=week_name(self.week),
            images=len(self._happenings.latest),
            verdict=assessment.finding.verdict.value,
            level=assessment.level,
            flag_rate=flag_rate,
            prevalence=latest.prevalence.estimate.round(4).tolist() if latest.prevalence else None,
            image_shift=latest.effect_sizes.get("features"),
            upgraded=any(event.kind == "software_upgrade" for event in events),
            status=assessment.performance.status.value,
            sensitivity=recalls.get("sensitivity"),
            specificity=recalls.get("specificity"),
        )

    def _notices(self, assessment: Assessment) -> list[str]:
        notices, track = [*self.recent.notices, *overruled(self.product, self.reference)], assessment.track
        if assessment.first_week < self.week:
            notices.append(f"The weeks from {week_name(assessment.first_week)} on were pooled.")
        if (
            track.shift.onset is not None
            and not track.harm.silent
            and not assessment.finding.verdict.is_shift
        ):
            notices.append("An earlier alarm stays open until four tests in a row find nothing.")
        if self._happenings.new_versions:
            notices.append("These scores come from another version of the model than the baseline's.")
        return notices
