"""From a finding, and the cases behind it, to its entry in a report."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shiftaudit.audit.cohorts import scale_of
from shiftaudit.audit.thresholds import given_threshold
from shiftaudit.calendar import weeks_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.report import model
from shiftaudit.report.withholding import SMALLEST_CELL
from shiftaudit.stats import Cohort, Correction, Finding
from shiftaudit.stats.calibration import ScoreScale
from shiftaudit.stats.observed import observed_performance
from shiftaudit.stats.shares import Share
from shiftaudit.stats.standards import Goal
from shiftaudit.stats.standing import Standing
from shiftaudit.store import Cases, Product

FEWEST_LABELS = 10
_SCORE_BINS, _MAP_POINTS = 20, 150

QUESTIONS = {
    "overall": "Did anything change?",
    "prevalence": "Did the class signal move?",
    "unexplained": "Did anything change that no class mix explains?",
    "covariate": "Did the images, or headers that show in them, change?",
    "features": "Did the embeddings change?",
    "attributes": "Did headers that show in the images change?",
    "scores": "Did the scores change?",
    "outputs": "Did the scores change in a way that no class mix explains?",
    "prevalence_despite_images": "Did the class signal move further than changed images account for?",
    "adjusted_features": "Do the embeddings differ at the target's prevalence?",
    "adjusted_scores": "Do the scores differ at the target's prevalence?",
}


@dataclass(frozen=True, repr=False)
class Sides:
    """The two sides of one comparison, for one of the things that the model reports."""

    reference_cases: Cases
    target_cases: Cases
    reference: Cohort
    target: Cohort
    label: int | None
    product: Product
    goal: Goal

    @cached_property
    def scale(self) -> ScoreScale:
        return scale_of(self.reference if self.reference.scored.any() else self.target)

    @property
    def threshold(self) -> float:
        return self.goal.threshold

    @cached_property
    def threshold_assumed(self) -> bool:
        """Scores that are only flags need none."""
        scores = [c.scores[c.scored, -1] for c in (self.reference, self.target) if c.scores is not None]
        graded = bool(scores) and len(np.unique(np.concatenate(scores))) > 2
        return graded and given_threshold(self.product, self.reference_cases, self.label) is None

    @property
    def label_name(self) -> str | None:
        return None if self.label is None else self.target_cases.classes[self.label]

    def entry(self, finding: Finding, standing: Standing, **fields: Any) -> model.Entry:
        """`fields` are the rest, such as `scope`, `level` and `performance`."""
        explanation = finding.explanation
        from_finding: dict[str, Any] = {
            "verdict": finding.verdict.value,
            "rule": finding.rule,
            "product": self.product.name,
            "label": self.label_name,
            "threshold": float(self.scale.unit(np.array(self.threshold))),
            "threshold_assumed": self.threshold_assumed,
            "negligible": finding.negligible,
            "missing": finding.missing,
            "notices": finding.notices,
            "reference": self._sample(self.reference, self.reference_cases),
            "target": self._sample(self.target, self.target_cases),
            "tests": [
                model.Test(
                    name=name,
                    question=question,
                    p_value=finding.p_values[name],
                    threshold=finding.thresholds.get(name),
                    effect_size=finding.effect_sizes.get(name),
                )
                for name, question in QUESTIONS.items()
                if name in finding.p_values
            ],
            "detectable_image_shift": finding.detectable_image_shift,
        }
        if prevalence := finding.prevalence:
            numbers = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(prevalence).items()}
            from_finding["prevalence"] = numbers | {
                "reliable": prevalence.reliable,
                "resolved": prevalence.resolved,
            }
        if explanation.causes or explanation.origin:
            cases = self.target_cases.case[list(explanation.typical_cases)].tolist()
            causes = [asdict(c) | {"before": c.before, "after": c.after} for c in explanation.causes]
            from_finding["explanation"] = asdict(explanation) | {"causes": causes, "typical_cases": cases}
        if finding.layout:
            # Rows are in order of a hash, so the first ones are a random sample.
            sides = (points[:_MAP_POINTS].round(2).tolist() for points in finding.layout)
            from_finding["map"] = dict(zip(("reference", "target"), sides, strict=True))
        if standing.impact:
            known = asdict(standing.impact) | {"labels_needed": None}
            from_finding["impact"] = known | {
                "assumption": standing.impact.assumption * bool(known["metrics"])
            }
        if finding.verdict.is_shift and self.target.scored.any():
            from_finding["correction"] = self._correction(finding, standing, from_finding["target"])
        return model.Entry.model_validate(from_finding | fields)

    def observed(self, validation: Cohort | None, alpha: float) -> model.Observed | None:
        """The target's own labels: calibration and concept shift, once there are enough to say anything."""
        if (self.target.labelled & self.target.scored).sum() < FEWEST_LABELS:
            return None
        labelled = max(self.reference, validation or self.reference, key=lambda cohort: cohort.labelled.sum())
        result = observed_performance(
            labelled if labelled.labelled.any() else None,
            self.target,
            threshold=self.threshold,
            weights=self.target.weights,
            alpha=alpha,
        )
        return model.Observed.model_validate(asdict(result))

    def flag_rate(self, cohort: Cohort, among: np.ndarray | bool = True) -> float | None:
        """Of images: nearly every patient who is imaged daily is flagged on some day."""
        share = Share.flagged(cohort, self.threshold, among)
        return share.value if share.patients >= SMALLEST_CELL else None

    def _sample(self, cohort: Cohort, cases: Cases) -> model.Sample:
        if cohort.patients < SMALLEST_CELL:
            return model.Sample(images=len(cohort), patients=cohort.patients)
        dated = ~np.isnat(cases.day)
        fields: dict[str, Any] = {}
        if dated.any():
            weeks = weeks_of(cases.day[dated])
            visits = len(np.unique(weeks * (cases.patient.max() + 1) + cases.patient[dated]))
            fields = {"first_day": cases.day[dated].min().item(), "last_day": cases.day[dated].max().item()}
            fields["images_per_week"] = len(weeks) / len(np.unique(weeks))
            fields["patients_per_week"] = visits / len(np.unique(weeks))
        if cohort.scores is not None and cohort.scored.any():
            unit = self.scale.unit(cohort.scores[cohort.scored]).clip(0, 1)
            if len(cohort.classes) == 2:
                unit[:, 0] = 1 - unit[:, 1]
            fields["score_shares"] = {
                name: (np.histogram(column, _SCORE_BINS, (0, 1))[0] / len(column)).round(4).tolist()
                for name, column in zip(cohort.classes, unit.T, strict=True)
            }
        return model.Sample(
            images=len(cohort), patients=cohort.patients, flag_rate=self.flag_rate(cohort), **fields
        )

    def _correction(self, finding: Finding, standing: Standing, sample: model.Sample) -> model.Correction:
        if standing.realignment_refusal:
            return model.Correction(kind="realignment", refusal=standing.realignment_refusal)
        if standing.realignment:
            new = standing.realignment.threshold
            return model.Correction(
                kind="realignment", threshold=new, raw_threshold=new, **self._cost(new, sample)
            )
        try:
            correction = Correction.from_finding(finding, standing.class_mix)
        except ShiftAuditError as refusal:
            return model.Correction(refusal=str(refusal))
        if len(correction.weights) != 2:
            return model.Correction(parameters=correction.to_dict())
        same_images, same_risk = correction.thresholds(self.threshold)
        return model.Correction(
            threshold=same_images,
            raw_threshold=same_risk,
            parameters=correction.to_dict(),
            **self._cost(same_risk, sample),
        )

    def _cost(self, threshold: float, sample: model.Sample) -> dict[str, Any]:
        now, after = (Share.flagged(self.target, t).value for t in (self.threshold, threshold))
        more = sample.patients_per_week and (after - now) * sample.patients_per_week
        return {"flagged_now": now, "flagged_after": after, "more_patients_a_week": more}
