"""From a finding and the labels so far to a product's status, and to whether a shift does harm."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from numpy.typing import NDArray
from scipy import special

from shiftaudit.stats.advice import Offer, with_class_mix, with_realignment
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.flag_rates import FlagRates
from shiftaudit.stats.flaws import Flaw
from shiftaudit.stats.impact import Forecast, Forecaster
from shiftaudit.stats.label_watch import LabelOutcome, LabelWatch, reads_of
from shiftaudit.stats.likeness import Change, ImageChange
from shiftaudit.stats.measured import prevalence_of
from shiftaudit.stats.performance import Metric
from shiftaudit.stats.rates import WeekPools
from shiftaudit.stats.readings import ClassMixChange, FlagChange, OperatingPoint
from shiftaudit.stats.realignment import product_change
from shiftaudit.stats.review import cases_to_read
from shiftaudit.stats.shares import Share, Unanswered
from shiftaudit.stats.standards import METRICS, Goal
from shiftaudit.stats.standing import Ground, Standing, Status, TwoReadings
from shiftaudit.stats.vetoes import contradicts, rules_out, vetoed

FEWEST_TO_HOLD = 50
"""Without labels, fewer patients than this could not show even a gross failure."""
_SURE = 1.645
_NO_RESULT_DOUBT = 0.05
_MOSTLY_LABELLED = 0.9
_GROSS_LOSS = 1 / 3
"""The share of its sensitivity whose loss is a gross failure."""
_HELD_BY_LABELS = (Ground.LABELS_HOLD, Ground.EARLIER_LABELS_HOLD)
_LABELS_WOULD_TELL = (Ground.TWO_READINGS, Ground.PROCESSING_CHANGED)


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
    flaw: Flaw | None = None
    """Of the references."""
    scores_astray: bool = False
    """Whether the embeddings predict the target's scores worse than the baseline's."""
    new_version: bool = False
    """Of the model, or of the threshold that it applies."""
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
        if finding.prevalence and self._product_change:
            caveat = f"No correction carries over: {self._product_change}."
            return replace(finding, prevalence=replace(finding.prevalence, caveat=caveat))
        return finding

    @cached_property
    def _product_change(self) -> str:
        return product_change(self.baseline, self.target, self.goal.threshold, new_version=self.new_version)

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
        if (flaw := self.open_flaw) and flaw.ground.status.is_worse_than(standing.status):
            standing = replace(standing, ground=flaw.ground, reference_flaws=flaw.measures)
            losses = [measure.loss for measure in flaw.measures]
        standing = replace(standing, loss=float(max([0.0, *losses])))
        if forecast and not self._contradicted:
            standing = replace(standing, impact=forecast.impact)
        open_question = standing.status in (Status.UNKNOWN, Status.AT_RISK)
        if open_question and standing.ground is not Ground.REFERENCE_USELESS and self._has_cases_to_read:
            standing = replace(standing, cases_to_read=self._cases_to_read())
        standing = replace(standing, readings=self._readings())
        if forecast and self.change is Change.PROCESSING and not self._flags_when_labelled:
            return with_realignment(
                standing,
                self._forecaster,
                forecast.impact,
                self.goal.tolerance,
                self.offered,
                product_change=self._product_change,
            )
        found = self._vetoed.prevalence
        return with_class_mix(standing, found, self.offered) if found and found.reliable else standing

    @property
    def settled_at(self) -> Share | None:
        """The flag rate in the weeks whose labels show that the shift does no harm, if any do."""
        return self._flags_when_labelled if self._ground in _HELD_BY_LABELS else None

    @property
    def open_flaw(self) -> Flaw | None:
        """Newer labels can show that a poor baseline is past. Nothing is shown by matching a useless one."""
        useless = self.flaw is not None and self.flaw.ground is Ground.REFERENCE_USELESS
        return self.flaw if useless or self._ground not in _HELD_BY_LABELS else None

    @cached_property
    def flags(self) -> FlagRates:
        return FlagRates(self.baseline, self.target, self.recent, self.ages, self.goal, self._point)

    @property
    def may_miss_grossly(self) -> bool:
        """Whether flags fell as they would after a gross failure, and no new class mix is seen behind it."""
        change = self._flag_change
        if change is None or not self._flags_moved or change.value > 0:
            return False
        if change.is_class_mix and not self.scores_astray:
            return False
        feared = change.point.sensitivity - change.point.loss(change.value)
        gross = feared < (1 - _GROSS_LOSS) * change.point.sensitivity
        return gross and not self._ruled_out("sensitivity", feared)

    @property
    def loss_is_estimated(self) -> bool:
        return self._ground is Ground.ESTIMATED_LOSS

    @cached_property
    def class_mix_support(self) -> float:
        """The log likelihood ratio that a new class mix accounts for the flags. Zero if they held."""
        return self._flag_change.support if self._flag_change and self._flags_moved else 0.0

    @property
    def is_estimated(self) -> bool:
        return bool(self._forecast and self._forecast.impact.metrics)

    @cached_property
    def _ground(self) -> Ground:
        """What the weeks since the baseline say, if the references are sound."""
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
        if self.labels.ground is Ground.LABELS_COPY_FLAGS and ground.status is not Status.AT_RISK:
            return Ground.LABELS_COPY_FLAGS
        if ground in _LABELS_WOULD_TELL and self._is_read:
            return Ground.TOO_FEW
        if ground is Ground.LABELS_DOUBT and self._labels_are_stale and self._drift:
            return Ground.TWO_READINGS
        if ground.status is not Status.HOLDING:
            return ground
        if failed and failed.p_value < _NO_RESULT_DOUBT and self.flags.could_be_a_loss(-max(failed.rise, 0)):
            return Ground.SOME_NO_RESULT
        own_labels = ground is Ground.LABELS_HOLD and self._labels_hold_alone
        return Ground.SCORES_ASTRAY if self.scores_astray and not own_labels else ground

    @property
    def _labels_hold_alone(self) -> bool:
        """Whether this week's labels show it without any earlier ones."""
        return self.labels.measured is not None and self.labels.measured.holds_from == self.week

    @property
    def _labels_are_stale(self) -> bool:
        return self.labels.measured is not None and self.labels.measured.last_week < self.week

    @cached_property
    def _is_read(self) -> bool:
        """Whether nearly all of this week's results have a label, so that it speaks for itself."""
        labelled = self.recent.labelled[(self.ages == 0) & self.recent.scored]
        return bool(len(labelled) and labelled.mean() >= _MOSTLY_LABELLED)

    @property
    def _has_cases_to_read(self) -> bool:
        return bool(self.target.scored.any()) and not self._is_read

    def _by_labels(self) -> Ground | None:
        measured, then = self.labels.measured, self._flags_when_labelled
        if then is None:
            return None
        if measured and measured.holding and measured.last_week == self.week:
            if self._labels_hold_alone or self._is_read:
                return Ground.LABELS_HOLD
            # A few new labels are outweighed by the earlier weeks', so the flags are heard as well.
            earlier = self.flags.between(1, self.week - measured.first_week)
            moved = self._drift if self.change is Change.NONE else self.flags.drift(earlier, 1)
            return Ground.TWO_READINGS if moved else Ground.LABELS_HOLD
        if self.labels.ground is Ground.LABELS_DOUBT:
            return Ground.LABELS_DOUBT
        weeks = self.week - measured.last_week if measured and measured.holding else 1
        if not self.flags.drift(then, weeks):
            return Ground.EARLIER_LABELS_HOLD if len(self.target) else Ground.TOO_FEW
        return Ground.TWO_READINGS if self.was_settled_at else None

    @cached_property
    def _flags_when_labelled(self) -> Share | None:
        """In the weeks whose labels show that performance holds."""
        measured = self.labels.measured
        if measured is None or not measured.holding:
            return self.was_settled_at
        return self.flags.between(self.week - measured.last_week, self.week - measured.first_week)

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
        if (
            self._vetoed.verdict is Verdict.INSUFFICIENT_DATA
            or self.flags.between().patients < FEWEST_TO_HOLD
        ):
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
        return Forecaster(self._vetoed, self.change, self.images, *sides, self.goal.threshold).decided()

    @cached_property
    def _forecast(self) -> Forecast | None:
        shifted = self._vetoed.verdict.is_shift or self.new_version
        return self._forecaster.forecast() if shifted and self.target.scored.any() else None

    @cached_property
    def _contradicted(self) -> bool:
        """By labels from the weeks that were tested, or by a loss that the estimate does not show."""
        measured, forecast = self.labels.measured, self._forecast
        if measured is None or measured.copied or forecast is None or not forecast.impact.metrics:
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
        if not (measured and measured.complete and measured.last_week == self.week) or measured.copied:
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
        if not self.found.verdict.is_shift or self.labels.ground is Ground.LABELS_COPY_FLAGS:
            return None
        reads = reads_of(self.target, self.goal.threshold).get("")
        return prevalence_of(WeekPools.whole(reads)) if reads and reads.complete.all() else None

    @cached_property
    def _point(self) -> OperatingPoint | None:
        """None without a reference that has enough labelled positives."""
        if not any(s.rate("sensitivity") for each in self.held_to.standards.values() for s in each):
            return None
        point, found = OperatingPoint.of(self._labelled, self.goal.threshold), self.found.prevalence
        if point and found and self._labelled is not self.baseline:
            return replace(point, prevalence=float(1 - found.reference[0]))
        return point

    @cached_property
    def _flag_change(self) -> FlagChange | None:
        if self._point is None or self._forecast is None:
            return None
        mixes = [ClassMixChange.by_images(found) for found in [self.found.image_prevalence] if found]
        if self._labelled_prevalence:
            mixes.append(ClassMixChange.by_labels(self._labelled_prevalence, self._point.prevalence))
        mix, expected = min(mixes, key=lambda m: m.error, default=None), self._forecast.flag_change
        change = FlagChange.between(self.flags.before, self.flags.now, expected, self._point, mix)
        return replace(change, in_scores=self._vetoed.verdict in (Verdict.PREVALENCE, Verdict.MIXED))

    @property
    def _flags_moved(self) -> bool:
        return bool(self._flag_change and self._flag_change.matters(self.goal.tolerance))

    @cached_property
    def _drift(self) -> Share | None:
        """A flag rate too weakly moved for a verdict."""
        return None if self._is_read else self.flags.drift(self.flags.before)

    def _readings(self) -> TwoReadings | None:
        """Of flags that fell with a shift, or keep the product from holding, unless labels say which."""
        before, now = self.flags.before, self.flags.now
        if self._point is None or self._is_read:
            return None
        if self._ground is Ground.TWO_READINGS:
            now = (self._drift or now) if self.change is Change.NONE else now
            return self._point.readings(before.value, now.value)
        if not (self._vetoed.verdict.is_shift and self.flags.fell):
            return None
        readings, seen = self._point.readings(before.value, now.value), self._labelled_prevalence
        settled = self._ground is Ground.LABELS_SHOW_LOSS and seen and seen.low > readings.prevalence
        return None if settled else readings

    @cached_property
    def _no_result(self) -> Unanswered | None:
        return Unanswered.of(self.baseline, self.target)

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
