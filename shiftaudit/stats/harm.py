"""From the evidence on one finding's performance to its status."""

from dataclasses import dataclass, replace
from functools import cached_property

from scipy import special

from shiftaudit.stats.advice import with_class_mix, with_realignment
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.flaws import Flaw
from shiftaudit.stats.harm_evidence import HarmEvidence
from shiftaudit.stats.likeness import Change
from shiftaudit.stats.review import cases_to_read
from shiftaudit.stats.shares import Share
from shiftaudit.stats.standards import METRICS
from shiftaudit.stats.standing import Ground, Standing, Status, TwoReadings

FEWEST_TO_HOLD = 50
"""Without labels, fewer patients than this could not show even a gross failure."""
_SURE = 1.645
_NO_RESULT_DOUBT = 0.05
_HELD_BY_LABELS = (Ground.LABELS_HOLD, Ground.EARLIER_LABELS_HOLD)
_LABELS_WOULD_TELL = (Ground.TWO_READINGS, Ground.PROCESSING_CHANGED)


@dataclass(frozen=True, repr=False)
class Harm(HarmEvidence):
    """The evidence, with the status that follows from it and the ground for that."""

    @cached_property
    def finding(self) -> Finding:
        """After the labels' vetoes. It licenses a recalibration only while performance is holding."""
        finding, standing = self.vetoed, self.standing
        if finding.prevalence and finding.prevalence.reliable and standing.status is not Status.HOLDING:
            return replace(finding, prevalence=replace(finding.prevalence, caveat=standing.reason))
        return finding

    @cached_property
    def standing(self) -> Standing:
        measured, forecast = self.labels.measured, self.forecast
        losses = [self.labels.loss]
        standing = Standing(self._ground, self.change, measured=measured, no_result=self.no_result)
        if standing.status is Status.AT_RISK:
            losses = [loss for loss, _ in forecast.losses] if forecast else []
            losses += [self.no_result.rise] if self.no_result else []
        if (flaw := self.open_flaw) and flaw.ground.status.is_worse_than(standing.status):
            standing = replace(standing, ground=flaw.ground, reference_flaws=flaw.measures)
            losses = [measure.loss for measure in flaw.measures]
        standing = replace(standing, loss=float(max([0.0, *losses])))
        if forecast and not self.contradicted:
            standing = replace(standing, impact=forecast.impact)
        open_question = standing.status in (Status.UNKNOWN, Status.AT_RISK)
        if open_question and standing.ground is not Ground.REFERENCE_USELESS and self._has_cases_to_read:
            standing = replace(standing, cases_to_read=self._cases_to_read())
        standing = replace(standing, readings=self._readings())
        if forecast and self.change is Change.PROCESSING and not self.flags_when_labelled:
            return with_realignment(
                standing,
                self.forecaster,
                forecast.impact,
                self.goal.tolerance,
                self.offered,
                product_change=self.product_change,
            )
        found = self.vetoed.prevalence
        return with_class_mix(standing, found, self.offered) if found and found.reliable else standing

    @property
    def settled_at(self) -> Share | None:
        """The flag rate in the weeks whose labels show that the shift does no harm, if any do."""
        return self.flags_when_labelled if self._ground in _HELD_BY_LABELS else None

    @property
    def open_flaw(self) -> Flaw | None:
        """Newer labels can show that a poor baseline is past. Nothing is shown by matching a useless one."""
        useless = self.flaw is not None and self.flaw.ground is Ground.REFERENCE_USELESS
        return self.flaw if useless or self._ground not in _HELD_BY_LABELS else None

    @property
    def loss_is_estimated(self) -> bool:
        return self._ground is Ground.ESTIMATED_LOSS

    @cached_property
    def _ground(self) -> Ground:
        """What the weeks since the baseline say, if the references are sound."""
        failed = self.no_result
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
        if ground in _LABELS_WOULD_TELL and self.is_read:
            return Ground.TOO_FEW
        if ground is Ground.LABELS_DOUBT and self._labels_are_stale and self.drift:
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

    @property
    def _has_cases_to_read(self) -> bool:
        return bool(self.target.scored.any()) and not self.is_read

    def _by_labels(self) -> Ground | None:
        measured, then = self.labels.measured, self.flags_when_labelled
        if then is None:
            return None
        if measured and measured.holding and measured.last_week == self.week:
            if self._labels_hold_alone or self.is_read:
                return Ground.LABELS_HOLD
            # A few new labels are outweighed by the earlier weeks', so the flags are heard as well.
            earlier = self.flags.between(1, self.week - measured.first_week)
            moved = self.drift if self.change is Change.NONE else self.flags.drift(earlier, 1)
            return Ground.TWO_READINGS if moved else Ground.LABELS_HOLD
        if self.labels.ground is Ground.LABELS_DOUBT:
            return Ground.LABELS_DOUBT
        weeks = self.week - measured.last_week if measured and measured.holding else 1
        if not self.flags.drift(then, weeks):
            return Ground.EARLIER_LABELS_HOLD if len(self.target) else Ground.TOO_FEW
        return Ground.TWO_READINGS if self.was_settled_at else None

    def _by_estimate(self) -> Ground:
        forecast = self.forecast
        if self.contradicted:
            return Ground.LABELS_CONTRADICT
        losses = forecast.losses if forecast else ()
        sure = (
            0.0 if self.change is Change.PROCESSING else -special.ndtri(special.ndtr(-_SURE) / self.findings)
        )
        if any(loss > max(self.goal.tolerance, sure * error) for loss, error in losses):
            return Ground.ESTIMATED_LOSS
        if self.labels.ground is Ground.LABELS_DOUBT:
            return Ground.LABELS_DOUBT
        if self.point is None:
            return Ground.NO_REFERENCE
        if not self.target.scored.any():
            return Ground.NO_SCORES if len(self.target) else Ground.TOO_FEW
        if self.change is Change.PROCESSING:
            return Ground.PROCESSING_CHANGED
        if self._under_floor():
            return Ground.REFERENCE_UNDER_FLOOR
        if self.vetoed.verdict is Verdict.INSUFFICIENT_DATA or self.flags.between().patients < FEWEST_TO_HOLD:
            return Ground.TOO_FEW
        if self.change is Change.NONE:
            return Ground.TWO_READINGS if self.drift else Ground.NOTHING_CHANGED
        if not self.is_estimated:
            return Ground.NO_ESTIMATE
        if self.flag_change and self.flags_moved and not self.flag_change.is_class_mix:
            return Ground.TWO_READINGS
        limit = self.goal.tolerance
        if any(loss > limit or loss + _SURE * error > 2 * limit for loss, error in losses):
            return Ground.IMPRECISE
        return Ground.CASE_MIX_HOLDS

    def _readings(self) -> TwoReadings | None:
        """Of flags that fell with a shift, or keep the product from holding, unless labels say which."""
        before, now = self.flags.before, self.flags.now
        if self.point is None or self.is_read:
            return None
        if self._ground is Ground.TWO_READINGS:
            now = (self.drift or now) if self.change is Change.NONE else now
            return self.point.readings(before.value, now.value)
        if not (self.vetoed.verdict.is_shift and self.flags.fell):
            return None
        readings, seen = self.point.readings(before.value, now.value), self.labelled_prevalence
        settled = self._ground is Ground.LABELS_SHOW_LOSS and seen and seen.low > readings.prevalence
        return None if settled else readings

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
            self.labelled,
            threshold=self.goal.threshold,
            tolerance=self.goal.tolerance,
            prevalence=self.point.prevalence if self.point else None,
        )
        read = int(self.target.labelled.sum()) if measured and measured.complete else 0
        return 10 * -(-max(needed - read, needed // 4) // 10)
