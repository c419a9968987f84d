"""From a finding and the labels so far to a product's status, and to whether a shift does harm."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shiftaudit.stats.advice import Offer, with_class_mix, with_realignment
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.impact import Forecast, Forecaster
from shiftaudit.stats.label_watch import LabelOutcome, LabelWatch, reads_of
from shiftaudit.stats.likeness import Change, ImageChange
from shiftaudit.stats.measured import prevalence_of
from shiftaudit.stats.performance import Metric
from shiftaudit.stats.rates import Pools
from shiftaudit.stats.readings import FlagChange, MixChange, OperatingPoint
from shiftaudit.stats.realignment import NEW_VERSION
from shiftaudit.stats.review import cases_to_read
from shiftaudit.stats.shares import NoResult, Share
from shiftaudit.stats.standards import METRICS, Goal
from shiftaudit.stats.standing import Ground, Standing, Status
from shiftaudit.stats.vetoes import contradicts, rules_out, vetoed

FEWEST_TO_HOLD = 50
"""Without labels, fewer patients than this could not show even a gross failure."""
_FLAG_POOLS = (1, 2, 4, 8)
_FLAG_DOUBT = 1.96
_SURE = 1.645
_NO_RESULT_DOUBT = 0.05
_MOSTLY_LABELLED = 0.9


@dataclass(frozen=True, repr=False)
class Harm:
    """Everything that bears on one finding's performance in one week, or in one comparison."""

    found: Finding
    """From the images and the scores alone."""
    images: ImageChange
    baseline: Cohort
    target: Cohort
    """The images that `found` is about."""
    validation: Cohort | None
    labels: LabelOutcome
    held_to: LabelWatch
    recent: Cohort
    """The scores and labels of the recent weeks, to this one."""
    ages: NDArray
    """For each of `recent`, how many weeks ago it was. `week` less that is its week."""
    week: int = 0
    new_version: bool = False
    processing_changed: bool = False
    """In an earlier week of the same episode."""
    was_settled_at: Share | None = None
    """The flag rate at which labels showed the same episode to do no harm."""
    offered: Offer = field(default_factory=Offer)
    most_without_result: float = 1.0
    """The share of images without a result that is too many even if the baseline had as many."""
    findings: int = 1
    """How many the product has. They share the chance of a false `at_risk`."""

    @property
    def goal(self) -> Goal:
        return self.held_to.goal

    @cached_property
    def finding(self) -> Finding:
        """After the labels' vetoes. It licenses a recalibration only while performance is holding."""
        finding, standing = self._vetoed, self.standing
        if finding.prevalence and finding.prevalence.reliable and standing.status is not Status.HOLDING:
            return replace(finding, prevalence=replace(finding.prevalence, caveat=standing.reason))
        return finding

    @cached_property
    def _vetoed(self) -> Finding:
        failing = self.labels.memory.onset is not None
        finding = vetoed(self.found, self._labelled_prevalence, self.labels.measured, failing=failing)
        if finding.prevalence and self.new_version:
            caveat = f"No correction carries over: {NEW_VERSION}."
            return replace(finding, prevalence=replace(finding.prevalence, caveat=caveat))
        return finding

    @cached_property
    def change(self) -> Change:
        return (
            Change.PROCESSING
            if self.new_version or self.processing_changed
            else self.images.kind(self._vetoed)
        )

    @cached_property
    def standing(self) -> Standing:
        measured, forecast = self.labels.measured, self._forecast
        losses = [self.labels.loss]
        standing = Standing(self._ground, self.change, measured=measured, no_result=self._no_result)
        if standing.status is Status.AT_RISK:
            losses = [loss for loss, _ in forecast.losses] if forecast else []
            losses += [self._no_result.rise] if self._no_result else []
        standing = replace(standing, loss=float(max([0.0, *losses])))
        if forecast and not self._contradicted:
            standing = replace(standing, impact=forecast.impact)
        if standing.status in (Status.UNKNOWN, Status.AT_RISK) and self.target.scored.any():
            standing = replace(standing, cases_to_read=self._cases_to_read())
        if self._point and (flags := self._flags_to_explain()):
            readings = self._point.readings(*flags)
            if self._ground is Ground.TWO_READINGS or not self._ruled_out(
                readings.metric, readings.metric_now
            ):
                standing = replace(standing, readings=readings)
        if forecast and self.change is Change.PROCESSING and not self._flags_when_labelled:
            return with_realignment(
                standing,
                self._forecaster,
                forecast.impact,
                self.goal.tolerance,
                self.offered,
                new_version=self.new_version,
            )
        found = self._vetoed.prevalence
        return with_class_mix(standing, found, self.offered) if found and found.reliable else standing

    @property
    def settled_at(self) -> Share | None:
        """The flag rate in the weeks whose labels show that the shift does no harm, if any do."""
        holding = self._ground in (Ground.LABELS_HOLD, Ground.EARLIER_LABELS_HOLD)
        return self._flags_when_labelled if holding else None

    def moved_from(self, before: Share, level: float) -> bool:
        """Whether the flag rate has left `before`, at this level, by as much as a loss would move it."""
        now = Share.flagged(self.target, self.goal.threshold)
        harmful = self._point is None or self._point.loss(now.value - before.value) > self.goal.tolerance
        return harmful and 2 * min(now.chance_under(before), before.chance_under(now)) < level

    @cached_property
    def class_mix_support(self) -> float:
        """The log likelihood ratio that a new class mix accounts for the flags. Zero if they held."""
        return self._flag_change.support if self._flag_change and self._flags_moved else 0.0

    @property
    def is_estimated(self) -> bool:
        return bool(self._forecast and self._forecast.impact.metrics)

    @cached_property
    def _ground(self) -> Ground:
        failed = self._no_result
        if self.labels.memory.onset is not None and self.labels.ground:
            return self.labels.ground
        if not self.recent.scored.any() and not self.baseline.scored.any():
            return Ground.NO_SCORES
        if failed and failed.p_value < _NO_RESULT_DOUBT and failed.rise > self.goal.tolerance:
            return Ground.NO_RESULT
        if failed and failed.share > self.most_without_result:
            return Ground.NO_RESULT
        ground = self._by_labels() or self._by_estimate()
        holding = Standing(ground).status is Status.HOLDING
        if holding and failed and failed.p_value < _NO_RESULT_DOUBT and self._could_hide(failed):
            return Ground.SOME_NO_RESULT
        return ground

    def _by_labels(self) -> Ground | None:
        measured, then = self.labels.measured, self._flags_when_labelled
        if then is None:
            return None
        if measured and measured.holding and measured.last_week == self.week:
            # A few new labels are outweighed by the earlier weeks', so the flags are heard as well.
            leans_on_earlier = measured.holds_from != self.week and self.change is Change.NONE
            return Ground.TWO_READINGS if leans_on_earlier and self._drift else Ground.LABELS_HOLD
        if self.labels.ground is Ground.LABELS_DOUBT:
            return Ground.LABELS_DOUBT
        weeks = self.week - measured.last_week if measured and measured.holding else 1
        if not self._moved_since(then, weeks):
            return Ground.EARLIER_LABELS_HOLD if len(self.target) else Ground.TOO_FEW
        return Ground.TWO_READINGS if self.was_settled_at else None

    @cached_property
    def _flags_when_labelled(self) -> Share | None:
        """In the weeks whose labels show that performance holds."""
        measured = self.labels.measured
        if measured is None or not measured.holding:
            return self.was_settled_at
        weeks = self.week - self.ages
        pool = (weeks >= measured.first_week) & (weeks <= measured.last_week)
        return Share.flagged(self.recent, self.goal.threshold, pool)

    def _by_estimate(self) -> Ground:
        forecast = self._forecast
        if self._contradicted:
            return Ground.LABELS_CONTRADICT
        losses = forecast.losses if forecast else ()
        sure = (
            0.0 if self.change is Change.PROCESSING else -special.ndtri(special.ndtr(-_SURE) / self.findings)
        )
        if any(loss > max(self.goal.tolerance, sure * error) for loss, error in losses):
            return Ground.ESTIMATED_LOSS
        if self.labels.ground is Ground.LABELS_DOUBT:
            return Ground.LABELS_DOUBT
        if self._point is None:
            return Ground.NO_REFERENCE
        if not self.target.scored.any():
            return Ground.NO_SCORES if len(self.target) else Ground.TOO_FEW
        if self.change is Change.PROCESSING:
            return Ground.PROCESSING_CHANGED
        if self._under_floor():
            return Ground.REFERENCE_UNDER_FLOOR
        patients = Share.flagged(self.recent, self.goal.threshold, self.ages < _FLAG_POOLS[-1]).patients
        if self._vetoed.verdict is Verdict.INSUFFICIENT_DATA or patients < FEWEST_TO_HOLD:
            return Ground.TOO_FEW
        if self.change is Change.NONE:
            return Ground.TWO_READINGS if self._drift else Ground.NOTHING_CHANGED
        if not self.is_estimated:
            return Ground.NO_ESTIMATE
        if self._flag_change and self._flags_moved and not self._flag_change.is_class_mix:
            return Ground.TWO_READINGS
        limit = self.goal.tolerance
        if any(loss > limit or loss + _SURE * error > 2 * limit for loss, error in losses):
            return Ground.IMPRECISE
        return Ground.CASE_MIX_HOLDS

    @cached_property
    def _forecaster(self) -> Forecaster:
        sides = (self.baseline, self.target, self._labelled)
        return Forecaster(self._vetoed, self.change, self.images, *sides, self.goal.threshold)

    @cached_property
    def _forecast(self) -> Forecast | None:
        shifted = self._vetoed.verdict.is_shift or self.new_version
        return self._forecaster.forecast() if shifted and self.target.scored.any() else None

    @cached_property
    def _contradicted(self) -> bool:
        """By labels from the weeks that were tested, or by a loss that the estimate does not show."""
        measured, forecast = self.labels.measured, self._forecast
        if measured is None or forecast is None or not forecast.impact.metrics:
            return False
        if self.labels.memory.onset is not None:
            return True
        feared = [
            metric
            for metric in forecast.impact.metrics[:2]
            if (metric.reference or 0) - metric.estimate > self.goal.tolerance
        ]
        if feared and all(self._ruled_out(metric.name, metric.estimate) for metric in feared):
            return True
        return self._labelled_prevalence is not None and contradicts(measured, forecast.impact)

    def _ruled_out(self, name: str, feared: float) -> bool:
        """By labels on nearly all of the very images that were tested, however vague the estimate is."""
        measured, labelled = self.labels.measured, self.target.labelled.sum()
        if not (measured and measured.complete and measured.last_week == self.week):
            return False
        own = measured.labelled <= labelled and labelled >= _MOSTLY_LABELLED * len(self.target)
        # After a change of processing, an alarm stays open with or without the estimate.
        tolerance = self.goal.tolerance * (2 if self.change is Change.PROCESSING else 1)
        return bool(own) and rules_out(measured, name, feared, tolerance)

    @cached_property
    def _labelled(self) -> Cohort:
        """The baseline's own labels suit it better, unless the validation set has many more."""
        own = (self.baseline.labelled & self.baseline.scored).sum()
        if self.validation is None or own >= min(len(self.baseline), self.validation.labelled.sum() / 2):
            return self.baseline
        return self.validation

    @cached_property
    def _labelled_prevalence(self) -> Metric | None:
        reads = reads_of(self.target, self.goal.threshold).get("") if self.found.verdict.is_shift else None
        return prevalence_of(Pools.whole(reads)) if reads and reads.complete.all() else None

    @cached_property
    def _point(self) -> OperatingPoint | None:
        """None without a labelled reference."""
        if not any(self.held_to.standards.values()):
            return None
        point, found = OperatingPoint.of(self._labelled, self.goal.threshold), self.found.prevalence
        if point and found and self._labelled is not self.baseline:
            return replace(point, prevalence=float(1 - found.reference[0]))
        return point

    @cached_property
    def _flags_before(self) -> Share:
        return Share.flagged(self.baseline, self.goal.threshold)

    @cached_property
    def _flag_change(self) -> FlagChange | None:
        if self._point is None or self._forecast is None:
            return None
        mixes = [MixChange.by_images(found) for found in [self.found.image_prevalence] if found]
        if self._labelled_prevalence:
            mixes.append(MixChange.by_labels(self._labelled_prevalence, self._point.prevalence))
        now, mix = (
            Share.flagged(self.target, self.goal.threshold),
            min(mixes, key=lambda m: m.error, default=None),
        )
        change = FlagChange.between(self._flags_before, now, self._forecast.flag_change, self._point, mix)
        return replace(change, in_scores=self._vetoed.verdict in (Verdict.PREVALENCE, Verdict.MIXED))

    @property
    def _flags_moved(self) -> bool:
        return bool(self._flag_change and self._flag_change.matters(self.goal.tolerance))

    @cached_property
    def _drift(self) -> Share | None:
        """A flag rate too weakly moved for a verdict. A week that is mostly labelled speaks for itself."""
        labelled = self.recent.labelled[self.ages == 0]
        if len(labelled) and labelled.mean() >= _MOSTLY_LABELLED:
            return None
        return self._moved_since(self._flags_before, _FLAG_POOLS[-1])

    def _moved_since(self, before: Share, weeks: int) -> Share | None:
        """The flag rate of a pool of at most so many recent weeks that a loss could have moved, if any."""
        for length in sorted({min(length, weeks, self.ages.max(initial=0) + 1) for length in _FLAG_POOLS}):
            now = Share.flagged(self.recent, self.goal.threshold, self.ages < length)
            change = now.value - before.value
            harmful = self._point is None or self._point.loss(change) > self.goal.tolerance
            if now.patients and harmful and change**2 > _FLAG_DOUBT**2 * (before.variance + now.variance):
                return now
        return None

    def _flags_to_explain(self) -> tuple[float, float] | None:
        """The flag rates before and now, where they fell with a shift, or keep the product from holding."""
        before, now = self._flags_before, Share.flagged(self.target, self.goal.threshold)
        if self._ground is Ground.TWO_READINGS:
            return before.value, (self._drift or now if self.change is Change.NONE else now).value
        fell = now.patients and before.value - now.value > _FLAG_DOUBT * np.sqrt(
            before.variance + now.variance
        )
        return (before.value, now.value) if fell and self._vetoed.verdict.is_shift else None

    @cached_property
    def _no_result(self) -> NoResult | None:
        return NoResult.of(self.baseline, self.target)

    def _could_hide(self, failed: NoResult) -> bool:
        return self._point is None or self._point.loss(-max(failed.rise, 0)) > self.goal.tolerance

    def _under_floor(self) -> bool:
        return any(
            rate.estimate[0] < floor
            for metric in METRICS
            if metric != "PPV" and (floor := self.goal.floor_of(metric))
            for standards in self.held_to.standards.values()
            if standards and (rate := standards[0].rate(metric))
        )

    def _cases_to_read(self) -> int:
        measured, latest = self.labels.measured, self.recent.take(self.ages == 0)
        needed = cases_to_read(
            latest if latest.scored.any() else self.target,
            self._labelled,
            threshold=self.goal.threshold,
            tolerance=self.goal.tolerance,
            prevalence=self._point.prevalence if self._point else None,
        )
        read = int(self.target.labelled.sum()) if measured and measured.complete else 0
        return 10 * -(-max(needed - read, needed // 4) // 10)
