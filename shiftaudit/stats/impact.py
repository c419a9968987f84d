"""Performance to expect on the target without its labels."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.alignment import Alignment
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.decisions import as_decided, new_thresholds
from shiftaudit.stats.finding import MIN_PATIENTS, Finding, Verdict
from shiftaudit.stats.identification import require_same_widths
from shiftaudit.stats.likeness import MIN_OVERLAP, Change, ImageChange, Likeness
from shiftaudit.stats.paper import Seed
from shiftaudit.stats.performance import Measures, Metric, WeightedMetrics, bootstrap, interval
from shiftaudit.stats.pool import learnable_classes
from shiftaudit.stats.raking import ClassMix, Matching, strata
from shiftaudit.stats.reviewed import Reviewed

Weighting = Literal["prevalence", "importance", "alignment"]

ASSUMPTIONS: dict[Weighting, str] = {
    "prevalence": "Patients of each class score as they did in the labelled reference.",
    "importance": "Images that look alike, and are of the same class, score as they did in the reference.",
    "alignment": "The scores moved but kept their order, so that the model ranks cases as well as it did.",
}
_PATIENTS_PER_CLASS = 97  # Gives any share to within 10 points, 19 times in 20.
_LIKENESS_EDGES = (0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.97)  # Finer at the top, where weights are largest.
_SCORE_EDGES = (0.1, 0.5, 0.9)
_NO_FOOTING = {
    Verdict.UNDETERMINED: "The kind of shift is not known, so neither is the way to weight the reference.",
    Verdict.INSUFFICIENT_DATA: "There are too few patients to tell how the target has changed.",
}
_NOT_ALIGNED = (
    "The images or the scores changed, and following that needs a two-class model's finely graded scores."
)


@dataclass(frozen=True)
class Impact:
    weighting: Weighting
    metrics: tuple[Metric, ...] = ()
    overlap: float | None = None
    """The share of the target's images that have their like in the reference. None where nothing shows it."""
    effective_size: float | None = None
    """How many equally weighted patients the weighted reference is worth."""
    refusal: str = ""
    """Why there are no metrics."""
    labels_needed: int | None = None
    """With a refusal, how many patients to label at random for sensitivity and specificity to 10 points."""

    @property
    def assumption(self) -> str:
        """What the metrics rest on."""
        return ASSUMPTIONS[self.weighting]


@dataclass(frozen=True)
class Forecast:
    """An impact, with the changes from which harm is judged."""

    impact: Impact
    losses: tuple[tuple[float, float], ...] = ()
    """Each fall in a sensitivity or a specificity, with its standard error."""
    flag_change: tuple[float, float] = (0.0, 0.0)
    """The change of flag rate that other images account for at the old class mix, with its standard error."""


def expected_impact(
    finding: Finding, reference: Cohort, target: Cohort, *, threshold: float = 0.5, rng: Seed = 0
) -> Impact:
    """Estimate the model's performance on the target without its labels, or say why that cannot be done.

    After a change of patients, the reference is weighted to resemble the target. After a change of
    processing, vendor or model, the scores of the two are aligned. `Impact.assumption` says what the figures
    rest on; only labels can check it.

    Args:
        finding: What `identify` said of the target.
        reference: The cohort with labels, which need not be the one that the finding compared with.
        target: Its labels are not used.
        threshold: The score at which the model flags.
        rng: Seeds the bootstrap.
    """
    require_same_widths(reference, target)
    return Forecaster.of(finding, reference, target, reference, threshold).forecast(rng).impact


@dataclass(frozen=True, repr=False)
class Forecaster:
    """One finding's change from `baseline` to `target`, as it would act on `labelled`."""

    finding: Finding
    change: Change
    images: ImageChange
    baseline: Cohort
    target: Cohort
    labelled: Cohort
    """May be the baseline itself."""
    threshold: float

    @classmethod
    def of(
        cls, finding: Finding, baseline: Cohort, target: Cohort, labelled: Cohort, threshold: float
    ) -> Self:
        images = ImageChange(finding.explanation, baseline, target)
        moved = new_thresholds(baseline.thresholds, target.thresholds, threshold)
        change = Change.PROCESSING if moved else images.kind(finding)
        return cls(finding, change, images, baseline, target, labelled, threshold).decided()

    def decided(self) -> Self:
        """On scores that follow the product's own thresholds."""
        baseline, target = (as_decided(cohort, self.threshold) for cohort in (self.baseline, self.target))
        labelled = baseline if self.labelled is self.baseline else as_decided(self.labelled, self.threshold)
        return replace(self, baseline=baseline, target=target, labelled=labelled)

    def forecast(self, rng: Seed = 0) -> Forecast:
        likeness = self.likeness
        impact = Impact("prevalence", overlap=likeness.overlap if likeness else None)
        if self.change is Change.PROCESSING and self.alignment and not self._unlabelled():
            metrics = self.alignment.metrics()
            losses = [((m.reference or 0) - m.estimate, (m.high - m.low) / 4) for m in metrics[:2]]
            return Forecast(
                replace(impact, weighting="alignment", metrics=metrics),
                tuple(losses) * self.alignment.departs(self.threshold),
            )
        if self.finding.verdict in (Verdict.COVARIATE, Verdict.MIXED) or (likeness and likeness.differs):
            impact = replace(impact, weighting="importance")
        else:
            likeness = None
        if reason := self._refusal(impact):
            return self._refused(impact, reason)
        return self._by_weighting(impact, likeness, np.random.default_rng(rng))

    @cached_property
    def alignment(self) -> Alignment | None:
        return Alignment.of(self.finding, self.baseline, self.target, self.labelled, self.threshold)

    @cached_property
    def likeness(self) -> Likeness | None:
        if self.labelled is not self.baseline:
            return self.images.likeness(self.labelled, borrowed=True)
        sample, weights = self._sample, None
        if sample is not None and self.finding.prevalence is not None:
            mixed = Matching(sample, self.target).weights(ClassMix.of(self.finding, sample).centre)
            weights = np.bincount(sample.rows, mixed, len(self.baseline))
        return self.images.likeness(self.baseline, weights, borrowed=False)

    @cached_property
    def _sample(self) -> Reviewed | None:
        return Reviewed.of(self.labelled, self.threshold, self.labelled.weights)

    def _unlabelled(self) -> str:
        sample = self._sample
        if sample is None or not len(learnable_classes(sample.cohort.take(sample.cohort.scored))):
            return "The reference has too few images with both a label and a score."
        return "" if sample.complete else "The reference has labels for only part of the range of scores."

    def _refusal(self, impact: Impact) -> str:
        if impact.overlap is not None and impact.overlap < MIN_OVERLAP:
            return (
                f"There is too little overlap: {1 - impact.overlap:.0%} of the target's images are unlike "
                "any in the reference, so no weighting of it can stand for them."
            )
        if reason := _NO_FOOTING.get(self.finding.verdict) or self._unlabelled():
            return reason
        if self.change is Change.PROCESSING:
            return _NOT_ALIGNED
        if self.finding.prevalence is None:
            return "Neither scores nor embeddings tell the classes apart, so the class mix is not known."
        if impact.weighting == "importance" and impact.overlap is None:
            return (
                "The reference's images differ, and there are no embeddings or headers by which to weight it."
            )
        return ""

    def _refused(self, impact: Impact, reason: str) -> Forecast:
        rarest, labels = 0.5, self.labelled.labels
        if labels is not None and self.labelled.labelled.any():
            counts = np.bincount(labels[self.labelled.labelled])
            rarest = min(rarest, counts[counts > 0].min() / counts.sum())
        needed = 10 * int(np.ceil(_PATIENTS_PER_CLASS / rarest / 10))
        return Forecast(replace(impact, refusal=reason, labels_needed=needed))

    def _by_weighting(self, impact: Impact, likeness: Likeness | None, rng: np.random.Generator) -> Forecast:
        sample = self._sample
        assert sample is not None
        mix, (earlier, *matchings) = ClassMix.of(self.finding, sample), self._matchings(sample, likeness)
        weights = [matching.weights(mix.centre) for matching in matchings]
        sizes = [sample.effective_patients(w) for w in weights]
        if min(sizes) < MIN_PATIENTS:
            reason = f"Fewer than {MIN_PATIENTS} of the reference's labelled patients are like the target's."
            return self._refused(replace(impact, effective_size=min(sizes)), reason)

        performance = WeightedMetrics(sample, self.threshold)
        flagged = sample.scores[:, 1:].sum(axis=1) >= self.threshold
        before = performance.estimates(
            None if self.labelled is self.baseline else earlier.weights(mix.before)
        )
        after = performance.estimates(weights[0])
        recalls = [name for name in performance.recalls if name in after and name in before]

        def changes(old: NDArray, new: NDArray) -> Measures:
            was, now = performance(old), performance(new)
            flags = flagged @ new / new.sum(axis=0) - flagged @ old / old.sum(axis=0)
            return {"flags": flags} | {name: was[name] - now[name] for name in recalls}

        def draw_changes(count: int) -> Measures:
            own, mixes = sample.draw(rng, count), np.tile(mix.before[:, None], count)
            return changes(earlier.draw(own, mixes, rng), matchings[0].draw(own, mixes, rng))

        def draw_levels(matching: Matching, count: int) -> Measures:
            return performance(matching.draw(sample.draw(rng, count), mix.draw(rng, count), rng))

        accounts = [bootstrap(partial(draw_levels, matching)) for matching in matchings]
        # Images with no like in the reference could perform at any level.
        seen, metrics = likeness.overlap if likeness else 1.0, []
        for name, value in after.items():
            lows, highs = zip(*(interval(account[name], value) for account in accounts), strict=True)
            metrics.append(
                Metric(name, before.get(name), value, min(lows) * seen, 1 - (1 - max(highs)) * seen)
            )
        impact = replace(impact, metrics=tuple(metrics), effective_size=sizes[0])
        if likeness is None:
            return Forecast(impact)
        drawn = bootstrap(draw_changes)
        losses = tuple((before[name] - after[name], float(np.nanstd(drawn[name]))) for name in recalls)
        return Forecast(impact, losses, (float(drawn["flags"].mean()), float(drawn["flags"].std())))

    def _matchings(self, sample: Reviewed, likeness: Likeness | None) -> list[Matching]:
        """To the baseline's images, to the target's, and to the target's scores as well.

        Changed images may move the scores further than any weighting of images does. The last matching
        charges that to the model, and the interval spans it too.
        """
        target = self.target
        if likeness is None:
            return [Matching(sample, self.baseline), Matching(sample, target)]
        own, edges = likeness.labelled[sample.rows], likeness.quantiles(_LIKENESS_EDGES)
        matchings = [
            Matching(sample, self.baseline, (strata(own, likeness.baseline, edges),)),
            Matching(sample, target, (strata(own, likeness.target, edges),)),
        ]
        if self.labelled is self.baseline:
            matchings[0] = Matching(sample, self.baseline)
        if target.scores is not None and target.scored.sum() >= MIN_PATIENTS:
            margins = [strata(own, likeness.target[target.scored], edges)]
            for c in range(sample.scores.shape[1] == 2, sample.scores.shape[1]):
                cuts = np.append(
                    np.quantile(sample.scores[:, c], _SCORE_EDGES, method="lower"), self.threshold
                )
                margins.append(strata(sample.scores[:, c], target.scores[target.scored, c], cuts))
            matchings.append(Matching(sample, target.take(target.scored), tuple(margins)))
        return matchings
