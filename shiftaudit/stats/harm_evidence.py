"""What labels, flags and estimates show of one finding's performance, before any status is decided."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from numpy.typing import NDArray

from shiftaudit.stats.advice import Offer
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
from shiftaudit.stats.shares import Share, Unanswered
from shiftaudit.stats.standards import Goal
from shiftaudit.stats.standing import Ground
from shiftaudit.stats.vetoes import contradicts, rules_out, vetoed

_MOSTLY_LABELLED = 0.9
_GROSS_LOSS = 1 / 3
"""The share of its sensitivity whose loss is a gross failure."""


@dataclass(frozen=True, repr=False)
class HarmEvidence:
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
    def vetoed(self) -> Finding:
        failing = self.labels.memory.onset is not None
        finding = vetoed(self.found, self.labelled_prevalence, self.labels.measured, failing=failing)
        if finding.prevalence and self.product_change:
            caveat = f"No correction carries over: {self.product_change}."
            return replace(finding, prevalence=replace(finding.prevalence, caveat=caveat))
        return finding

    @cached_property
    def product_change(self) -> str:
        return product_change(self.baseline, self.target, self.goal.threshold, new_version=self.new_version)

    @cached_property
    def change(self) -> Change:
        return (
            Change.PROCESSING
            if self.new_version or self.processing_changed
            else self.images.kind(self.vetoed)
        )

    @cached_property
    def flags(self) -> FlagRates:
        return FlagRates(self.baseline, self.target, self.recent, self.ages, self.goal, self.point)

    @property
    def may_miss_grossly(self) -> bool:
        """Whether flags fell as they would after a gross failure, and no new class mix is seen behind it."""
        change = self.flag_change
        if change is None or not self.flags_moved or change.value > 0:
            return False
        if change.is_class_mix and not self.scores_astray:
            return False
        feared = change.point.sensitivity - change.point.loss(change.value)
        gross = feared < (1 - _GROSS_LOSS) * change.point.sensitivity
        return gross and not self.ruled_out("sensitivity", feared)

    @cached_property
    def class_mix_support(self) -> float:
        """The log likelihood ratio that a new class mix accounts for the flags. Zero if they held."""
        return self.flag_change.support if self.flag_change and self.flags_moved else 0.0

    @property
    def is_estimated(self) -> bool:
        return bool(self.forecast and self.forecast.impact.metrics)

    @cached_property
    def is_read(self) -> bool:
        """Whether nearly all of this week's results have a label, so that it speaks for itself."""
        labelled = self.recent.labelled[(self.ages == 0) & self.recent.scored]
        return bool(len(labelled) and labelled.mean() >= _MOSTLY_LABELLED)

    @cached_property
    def flags_when_labelled(self) -> Share | None:
        """In the weeks whose labels show that performance holds."""
        measured = self.labels.measured
        if measured is None or not measured.holding:
            return self.was_settled_at
        return self.flags.between(self.week - measured.last_week, self.week - measured.first_week)

    @cached_property
    def forecaster(self) -> Forecaster:
        sides = (self.baseline, self.target, self.labelled)
        return Forecaster(self.vetoed, self.change, self.images, *sides, self.goal.threshold).decided()

    @cached_property
    def forecast(self) -> Forecast | None:
        shifted = self.vetoed.verdict.is_shift or self.new_version
        return self.forecaster.forecast() if shifted and self.target.scored.any() else None

    @cached_property
    def contradicted(self) -> bool:
        """By labels from the weeks that were tested, or by a loss that the estimate does not show."""
        measured, forecast = self.labels.measured, self.forecast
        if measured is None or measured.copied or forecast is None or not forecast.impact.metrics:
            return False
        if self.labels.memory.onset is not None:
            return True
        feared = [
            metric
            for metric in forecast.impact.metrics[:2]
            if (metric.reference or 0) - metric.estimate > self.goal.tolerance
        ]
        if feared and all(self.ruled_out(metric.name, metric.estimate) for metric in feared):
            return True
        return self.labelled_prevalence is not None and contradicts(measured, forecast.impact)

    def ruled_out(self, name: str, feared: float) -> bool:
        """By labels on nearly all of the very images that were tested, however vague the estimate is."""
        measured, labelled = self.labels.measured, self.target.labelled.sum()
        if not (measured and measured.complete and measured.last_week == self.week) or measured.copied:
            return False
        own = measured.labelled <= labelled and labelled >= _MOSTLY_LABELLED * len(self.target)
        # After a change of processing, an alarm stays open with or without the estimate.
        tolerance = self.goal.tolerance * (2 if self.change is Change.PROCESSING else 1)
        return bool(own) and rules_out(measured, name, feared, tolerance)

    @cached_property
    def labelled(self) -> Cohort:
        """The baseline's own labels suit it better, unless the validation set has many more."""
        own = (self.baseline.labelled & self.baseline.scored).sum()
        if self.validation is None or own >= min(len(self.baseline), self.validation.labelled.sum() / 2):
            return self.baseline
        return self.validation

    @cached_property
    def labelled_prevalence(self) -> Metric | None:
        if not self.found.verdict.is_shift or self.labels.ground is Ground.LABELS_COPY_FLAGS:
            return None
        reads = reads_of(self.target, self.goal.threshold).get("")
        return prevalence_of(WeekPools.whole(reads)) if reads and reads.complete.all() else None

    @cached_property
    def point(self) -> OperatingPoint | None:
        """None without a reference that has enough labelled positives."""
        if not any(s.rate("sensitivity") for each in self.held_to.standards.values() for s in each):
            return None
        point, found = OperatingPoint.of(self.labelled, self.goal.threshold), self.found.prevalence
        if point and found and self.labelled is not self.baseline:
            return replace(point, prevalence=float(1 - found.reference[0]))
        return point

    @cached_property
    def flag_change(self) -> FlagChange | None:
        if self.point is None or self.forecast is None:
            return None
        mixes = [ClassMixChange.by_images(found) for found in [self.found.image_prevalence] if found]
        if self.labelled_prevalence:
            mixes.append(ClassMixChange.by_labels(self.labelled_prevalence, self.point.prevalence))
        mix, expected = min(mixes, key=lambda m: m.error, default=None), self.forecast.flag_change
        change = FlagChange.between(self.flags.before, self.flags.now, expected, self.point, mix)
        return replace(change, in_scores=self.vetoed.verdict in (Verdict.PREVALENCE, Verdict.MIXED))

    @property
    def flags_moved(self) -> bool:
        return bool(self.flag_change and self.flag_change.matters(self.goal.tolerance))

    @cached_property
    def drift(self) -> Share | None:
        """A flag rate too weakly moved for a verdict."""
        return None if self.is_read else self.flags.drift(self.flags.before)

    @cached_property
    def no_result(self) -> Unanswered | None:
        return Unanswered.of(self.baseline, self.target)
