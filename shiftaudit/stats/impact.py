"""Performance to expect on the target, from the labelled reference weighted to resemble it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.components import MAX_COMPONENTS, Components, cross_fit, patient_folds
from shiftaudit.stats.finding import MIN_PATIENTS, Finding, Prevalence, Verdict
from shiftaudit.stats.images import FINE_RANK
from shiftaudit.stats.paper import Seed
from shiftaudit.stats.performance import Measures, Metric, Performance, bootstrap, interval
from shiftaudit.stats.pool import learnable_classes
from shiftaudit.stats.review import Reviewed, patient_bootstrap, totals_by

MIN_OVERLAP = 0.85
_PATIENTS_PER_CLASS = 97  # Gives any share to within 10 points, 19 times in 20.
_NO_FOOTING = {
    Verdict.OUTPUTS: "The scores changed in a way that no class mix explains, so the reference's no longer apply.",
    Verdict.UNDETERMINED: "The kind of shift is not known, so neither is the way to weight the reference.",
    Verdict.INSUFFICIENT_DATA: "There are too few patients to tell how the target differs from the reference.",
}


@dataclass(frozen=True)
class Impact:
    weighting: Literal["prevalence", "importance"]
    metrics: tuple[Metric, ...] = ()
    overlap: float | None = None
    """The share of the target's images that have their like in the reference. None without embeddings."""
    effective_size: float | None = None
    """How many equally weighted patients the weighted reference is worth."""
    refusal: str = ""
    """Why there are no metrics."""
    labels_needed: int | None = None
    """With a refusal, the target patients to label at random for sensitivity and specificity to 10 points."""


def expected_impact(
    finding: Finding, reference: Cohort, target: Cohort, *, threshold: float = 0.5, rng: Seed = 0
) -> Impact:
    """Estimate the model's performance on the target without its labels, or say why that cannot be done.

    `reference` is the cohort with labels, which need not be the one that the finding compared with.
    The estimate assumes that labels mean what they did: only `observed_performance` can check that.
    """
    sample = Reviewed.of(reference, threshold)
    likeness = None
    if finding.verdict is not Verdict.INSUFFICIENT_DATA:
        likeness = _Likeness.of(reference, target)
    images_differ = finding.verdict in (Verdict.COVARIATE, Verdict.MIXED) or bool(
        likeness and likeness.differs
    )
    impact = Impact("importance" if images_differ else "prevalence", overlap=likeness and likeness.overlap)
    if reason := _refusal(finding, sample, impact):
        return replace(impact, refusal=reason, labels_needed=_labels_needed(reference))
    assert sample is not None
    assert finding.prevalence is not None
    generator = np.random.default_rng(rng)
    matching = _Matching(sample, target, likeness if images_differ else None)
    mix = _ClassMix.of(
        finding.prevalence, sample, moved=finding.verdict in (Verdict.PREVALENCE, Verdict.MIXED)
    )
    weights = matching.weights(mix.centre)
    impact = replace(impact, effective_size=sample.effective_patients(weights))
    if sample.effective_patients(weights) < MIN_PATIENTS:
        reason = f"Fewer than {MIN_PATIENTS} of the reference's labelled patients are like the target's."
        return replace(impact, refusal=reason, labels_needed=_labels_needed(reference))
    performance = Performance(sample, threshold)

    def draw(count: int) -> Measures:
        return performance(matching.draw(mix.draw(generator, count), generator))

    replicates, before, metrics = bootstrap(draw), performance.estimates(), []
    # Images with no like in the reference could perform at any level.
    seen = likeness.overlap if likeness and images_differ else 1.0
    for name, value in performance.estimates(weights).items():
        low, high = interval(replicates[name], value)
        metrics.append(Metric(name, before.get(name), value, low * seen, 1 - (1 - high) * seen))
    return replace(impact, metrics=tuple(metrics))


def _refusal(finding: Finding, sample: Reviewed | None, impact: Impact) -> str:
    if impact.overlap is not None and impact.overlap < MIN_OVERLAP:
        return (
            f"There is too little overlap: {1 - impact.overlap:.0%} of the target's images are unlike any "
            "in the reference, so no weighting of it can stand for them."
        )
    if finding.verdict in _NO_FOOTING:
        return _NO_FOOTING[finding.verdict]
    if sample is None or not len(learnable_classes(sample.cohort.take(sample.cohort.scored))):
        return "The reference has too few images with both a label and a score."
    if not sample.complete:
        return "The reference has labels for only part of the range of scores."
    if finding.prevalence is None:
        return "Neither scores nor embeddings tell the classes apart, so the class mix is not known."
    if impact.weighting == "importance" and impact.overlap is None:
        return "The images changed, and without embeddings the reference cannot be weighted to match them."
    return ""


def _labels_needed(reference: Cohort) -> int:
    rarest = 0.5
    if reference.labels is not None and reference.labelled.any():
        counts = np.bincount(reference.labels[reference.labelled])
        rarest = min(rarest, counts[counts > 0].min() / counts.sum())
    return 10 * int(np.ceil(_PATIENTS_PER_CLASS / rarest / 10))


@dataclass(frozen=True)
class _Likeness:
    """How like the target each image looks, by a cross-fitted linear probe that is blind to the class mix."""

    reference: NDArray
    target: NDArray
    patients: float

    @classmethod
    def of(cls, reference: Cohort, target: Cohort) -> Self | None:
        if reference.features is None or target.features is None or not (len(reference) and len(target)):
            return None
        if reference.features.shape[1] != target.features.shape[1]:
            raise ShiftAuditError("The cohorts' features differ in width; use the same encoder for both.")
        patients = np.concatenate([reference.groups, target.groups + reference.groups.max() + 1])
        limit = min(MAX_COMPONENTS, (reference.patients + target.patients) // 3)
        components = Components.fit(np.vstack([reference.features, target.features]), limit)
        if not components:
            return None
        inputs = np.hstack(
            [components.values * components.damping(RANK), SUB * components.subgroups], dtype=np.float32
        )
        if len(classes := learnable_classes(reference)):
            means = np.array([inputs[: len(reference)][reference.labels == c].mean(axis=0) for c in classes])
            basis = np.linalg.qr((means[1:] - means[0]).T)[0]
            inputs -= inputs @ basis @ basis.T
        in_target = np.arange(len(inputs)) >= len(reference)
        folds = patient_folds(patients, np.abs(inputs[:, 0]), count=5)
        penalty = np.full(inputs.shape[1], PEN, np.float32)
        probe = cross_fit(
            inputs, penalty, in_target[:, None].astype(np.float32), np.arange(len(inputs)), folds
        )
        effective = 1 / (1 / reference.patients + 1 / target.patients)
        return cls(probe[~in_target, 0], probe[in_target, 0], effective)

    @cached_property
    def overlap(self) -> float:
        """One less the target's excess beyond the most target-like hundredth of the reference."""
        tail = min(max(0.01, 2 / len(self.reference)), 0.5)
        beyond = np.mean(self.target > np.quantile(self.reference, 1 - tail))
        return float(min((1 - beyond) / (1 - tail), 1))

    @cached_property
    def auc(self) -> float:
        return float(np.searchsorted(np.sort(self.reference), self.target).mean() / len(self.reference))

    @property
    def differs(self) -> bool:
        """A finding made against a weekly baseline says nothing of the labelled reference's images."""
        return self.auc > 0.5 + max(0.1, 4 / (12 * self.patients) ** 0.5)


RANK, SUB, PEN = FINE_RANK, 1.0, 0.3


@dataclass(frozen=True)
class _ClassMix:
    """The target's share of each class, with its standard error."""

    centre: NDArray
    error: NDArray

    @classmethod
    def of(cls, prevalence: Prevalence, sample: Reviewed, *, moved: bool) -> Self:
        if len(prevalence.classes) != sample.scores.shape[1]:
            raise ShiftAuditError("The finding and the reference have different classes; use the same model.")
        present = np.bincount(sample.labels, sample.weights) > 0
        centre = prevalence.estimate if moved else prevalence.reference
        # Where no change was found, the interval still reaches wherever the finding's does.
        error = (
            np.maximum(prevalence.high - centre, centre - prevalence.low) / 1.96 * (prevalence.reference > 0)
        )
        centre = np.maximum(centre, error / 2 if moved else 0) * present
        return cls(centre / centre.sum(), error * present)

    def draw(self, rng: np.random.Generator, count: int) -> NDArray:
        present = self.centre > 0
        noise = self.error[present, None] * rng.standard_normal((present.sum(), count))
        noise = (noise - noise.mean(axis=0)) * np.sqrt(len(noise) / max(len(noise) - 1, 1))
        shares = np.zeros((len(present), count))
        shares[present] = np.maximum(self.centre[present, None] + noise, 1e-4)
        return shares / shares.sum(axis=0)


@dataclass(frozen=True)
class _Matching:
    """Weights raked to a class mix and to the target's share of each stratum of likeness."""

    sample: Reviewed
    target: Cohort
    likeness: _Likeness | None

    def weights(self, mix: NDArray) -> NDArray:
        return self._rake(self.sample.weights[:, None], mix[:, None], np.ones((len(self.target), 1)))[:, 0]

    def draw(self, mixes: NDArray, rng: np.random.Generator) -> NDArray:
        count = mixes.shape[1]
        return self._rake(self.sample.draw(rng, count), mixes, patient_bootstrap(self.target, rng, count))

    @cached_property
    def _strata(self) -> tuple[NDArray, NDArray]:
        if self.likeness is None:
            return np.zeros(len(self.sample.rows), int), np.zeros(len(self.target), int)
        own = self.likeness.reference[self.sample.rows]
        # Finer at the top, where the weights are largest.
        edges = np.quantile(own[self.sample.real], [0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.97], method="lower")
        edges = np.unique(edges[edges < own.max()])
        return np.searchsorted(edges, own), np.searchsorted(edges, self.likeness.target)

    def _rake(self, weights: NDArray, mixes: NDArray, target_weights: NDArray) -> NDArray:
        own, theirs = self._strata
        count = own.max() + 1
        cells = self.sample.labels * count + own
        start = totals_by(cells, weights, len(mixes) * count).reshape(len(mixes), count, -1) + 1e-300
        wanted, table = totals_by(theirs, target_weights, count) + 1e-9, start.copy()
        for _ in range(10):
            table *= wanted / table.sum(axis=0)
            table *= np.maximum(mixes, 1e-12)[:, None] / table.sum(axis=1, keepdims=True)
        return weights * (table / start).reshape(len(mixes) * count, -1)[cells]
