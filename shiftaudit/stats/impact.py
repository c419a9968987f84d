"""Performance to expect on the target, from the labelled reference weighted to resemble it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.attributes import Attribute
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.components import MAX_COMPONENTS, Components, patient_folds, standardised
from shiftaudit.stats.finding import MIN_PATIENTS, Finding, Verdict
from shiftaudit.stats.identification import require_same_widths
from shiftaudit.stats.images import FINE_RANK
from shiftaudit.stats.paper import Seed
from shiftaudit.stats.performance import Measures, Metric, Performance, bootstrap, interval
from shiftaudit.stats.pool import Pool, learnable_classes
from shiftaudit.stats.review import Reviewed, patient_bootstrap, totals_by

MIN_OVERLAP = 0.85
_PATIENTS_PER_CLASS = 97  # Gives any share to within 10 points, 19 times in 20.
_FOLDS = 5
_HEADER_SCALE = 2.0  # A header names a subgroup with less noise than any one component does.
_LIKENESS_EDGES = (0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.97)  # Finer at the top, where weights are largest.
_NO_FOOTING = {
    Verdict.OUTPUTS: "The scores changed in a way that no class mix explains, so the reference is no guide.",
    Verdict.UNDETERMINED: "The kind of shift is not known, so neither is the way to weight the reference.",
    Verdict.INSUFFICIENT_DATA: "There are too few patients to tell how the target has changed.",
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
    """With a refusal, how many patients to label at random for sensitivity and specificity to 10 points."""


def expected_impact(
    finding: Finding, reference: Cohort, target: Cohort, *, threshold: float = 0.5, rng: Seed = 0
) -> Impact:
    """Estimate the model's performance on the target without its labels, or say why that cannot be done.

    `reference` is the cohort with labels, which need not be the one that the finding compared with.
    The estimate assumes that labels mean what they did: only `observed_performance` can check that.
    """
    require_same_widths(reference, target)
    sample = Reviewed.of(reference, threshold)
    likeness = _Likeness.of(finding, reference, target, sample)
    overlap = likeness.overlap if likeness else None
    if finding.verdict in (Verdict.COVARIATE, Verdict.MIXED) or (likeness and likeness.differs):
        impact = Impact("importance", overlap=overlap)
    else:
        impact, likeness = Impact("prevalence", overlap=overlap), None
    if reason := _refusal(finding, sample, impact):
        return replace(impact, refusal=reason, labels_needed=_labels_needed(reference))
    assert sample is not None
    mix = _ClassMix.of(finding, sample)
    matchings = _matchings(sample, target, likeness, threshold)
    weights = [matching.weights(mix.centre) for matching in matchings]
    sizes = [sample.effective_patients(w) for w in weights]
    if min(sizes) < MIN_PATIENTS:
        reason = f"Fewer than {MIN_PATIENTS} of the reference's labelled patients are like the target's."
        return replace(
            impact, effective_size=min(sizes), refusal=reason, labels_needed=_labels_needed(reference)
        )

    performance, generator = Performance(sample, threshold), np.random.default_rng(rng)
    accounts = [matching.replicates(performance, mix, generator) for matching in matchings]
    before, metrics = performance.estimates(), []
    # Images with no like in the reference could perform at any level.
    seen = likeness.overlap if likeness else 1.0
    for name, value in performance.estimates(weights[0]).items():
        lows, highs = zip(*(interval(account[name], value) for account in accounts), strict=True)
        metrics.append(Metric(name, before[name], value, min(lows) * seen, 1 - (1 - max(highs)) * seen))
    return replace(impact, metrics=tuple(metrics), effective_size=sizes[0])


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
    """Each image's place along the difference of means, learnt without its patient and blind to class."""

    reference: NDArray
    target: NDArray
    weights: NDArray
    """Of the reference's images, at the target's class mix. They sum to one."""
    patients: int
    """In the target."""

    @classmethod
    def of(cls, finding: Finding, reference: Cohort, target: Cohort, sample: Reviewed | None) -> Self | None:
        pool = Pool.of(reference, target)
        inputs = _summaries(pool, {cause.name for cause in finding.explanation.causes})
        if inputs is None:
            return None
        weights, labels = np.ones(len(reference)), np.zeros(len(reference), int)
        if sample is not None and finding.prevalence is not None:
            mixed = _Matching(sample, target).weights(_ClassMix.of(finding, sample).centre)
            weights[:] = np.bincount(sample.rows, mixed, len(reference))
            labels[sample.rows[sample.real]] = np.unique(sample.labels[sample.real], return_inverse=True)[1]
        kinds, mass = np.pad(labels + 1, (0, len(target))), np.append(weights, np.ones(len(target)))
        folds, place = patient_folds(pool.patients, np.abs(inputs[:, 0]), _FOLDS), np.empty(len(inputs))
        for fold in range(_FOLDS):
            members = ((kinds == np.arange(kinds.max() + 1)[:, None]) * mass * (folds != fold)).astype(
                np.float32
            )
            totals = members.sum(axis=1) + 1e-30
            means = members @ inputs / totals[:, None]
            direction = means[0] - np.average(means[1:], axis=0, weights=totals[1:])
            between_classes = np.linalg.qr((means[2:] - means[1]).T)[0]
            direction -= between_classes @ (direction @ between_classes)
            place[folds == fold] = inputs[folds == fold] @ direction / (np.linalg.norm(direction) + 1e-30)
        return cls(place[pool.reference], place[pool.target], weights / weights.sum(), target.patients)

    def quantiles(self, shares: ArrayLike) -> NDArray:
        return np.quantile(self.reference, np.asarray(shares), weights=self.weights, method="inverted_cdf")

    @property
    def overlap(self) -> float:
        """One less the target's excess beyond the most target-like hundredth of the reference."""
        tail = float(np.clip(5 * self.weights @ self.weights, 0.01, 0.5))
        return min(float(np.mean(self.target <= self.quantiles(1 - tail))) / (1 - tail), 1.0)

    @property
    def differs(self) -> bool:
        """A finding made against a weekly baseline says nothing of the labelled reference's images."""
        auc = 1 - self.weights @ np.searchsorted(np.sort(self.target), self.reference, "right") / len(
            self.target
        )
        error = np.sqrt((self.weights @ self.weights + 1 / self.patients) / 12)
        return bool(auc > 0.5 + max(0.05, 4 * error))


def _summaries(pool: Pool, changed: set[str]) -> NDArray | None:
    """The embeddings' components, and the header attributes that are named in `changed`."""
    features, patients = pool.stack("features"), [cohort.patients for cohort in pool.cohorts]
    if features is None or min(patients) < MIN_PATIENTS:
        return None
    components = Components.fit(features, min(MAX_COMPONENTS, sum(patients) // 3))
    if not components:
        return None
    headers = [
        _HEADER_SCALE * standardised(np.nan_to_num(column - np.nanmean(column)))
        for attribute in Attribute.all_of(pool)
        if attribute.name in changed
        for column in attribute.familiar(pool).values()
        if not np.isnan(column).all()
    ]
    damped = components.values * components.damping(FINE_RANK)
    return np.column_stack([damped, components.subgroups, *headers]).astype(np.float32)


@dataclass(frozen=True)
class _ClassMix:
    """The target's share of each class, with its standard error."""

    centre: NDArray
    error: NDArray

    @classmethod
    def of(cls, finding: Finding, sample: Reviewed) -> Self:
        prevalence, moved = finding.prevalence, finding.verdict in (Verdict.PREVALENCE, Verdict.MIXED)
        assert prevalence is not None
        if len(prevalence.classes) != sample.scores.shape[1]:
            raise ShiftAuditError("The finding and the reference have different classes; use the same model.")
        present = np.bincount(sample.labels, sample.weights) > 0
        centre = prevalence.estimate if moved else prevalence.reference
        # Where no change was found, the interval still reaches wherever the finding's does.
        error = np.maximum(prevalence.high - centre, centre - prevalence.low) / 1.96
        error *= (prevalence.high < 1) | (prevalence.estimate > 0)  # Leaves out a class too rare to estimate.
        # An estimate of zero is raised into its own interval, or the class would have no metrics.
        centre = np.maximum(centre, error / 2 * moved + 1e-4) * present
        return cls(centre / centre.sum(), error)

    def draw(self, rng: np.random.Generator, count: int) -> NDArray:
        present = self.centre > 0
        noise = self.error[present, None] * rng.standard_normal((present.sum(), count))
        noise = (noise - noise.mean(axis=0)) * np.sqrt(len(noise) / (len(noise) - 1))
        shares = np.zeros((len(present), count))
        shares[present] = np.maximum(self.centre[present, None] + noise, 1e-4)
        return shares / shares.sum(axis=0)


@dataclass(frozen=True)
class _Matching:
    """Weights raked (Deming and Stephan, 1940) to a class mix, and to the target's share of some strata."""

    sample: Reviewed
    target: Cohort
    margins: tuple[tuple[NDArray, NDArray], ...] = ()
    """Each is the stratum of the sample's rows, and of the target's."""

    def weights(self, mix: NDArray) -> NDArray:
        return self._rake(self.sample.weights[:, None], mix[:, None], np.ones((len(self.target), 1)))[:, 0]

    def replicates(self, performance: Performance, mix: _ClassMix, rng: np.random.Generator) -> Measures:
        def draw(count: int) -> Measures:
            theirs = patient_bootstrap(self.target, rng, count)
            return performance(self._rake(self.sample.draw(rng, count), mix.draw(rng, count), theirs))

        return bootstrap(draw)

    @cached_property
    def _cells(self) -> tuple[NDArray, NDArray]:
        codes = np.array([*(own for own, _ in self.margins), self.sample.labels])
        return np.unique(codes, axis=1, return_inverse=True)

    def _rake(self, weights: NDArray, mixes: NDArray, target_weights: NDArray) -> NDArray:
        codes, cells = self._cells
        wanted = [
            totals_by(theirs, target_weights, max(own.max(), theirs.max()) + 1)
            for own, theirs in self.margins
        ]
        start = totals_by(cells, weights, codes.shape[1]) + 1e-100
        members = [np.eye(len(totals))[code] for code, totals in zip(codes, [*wanted, mixes], strict=True)]
        table = start.copy()
        for _ in range(10):
            for member, totals in zip(members, [*wanted, mixes], strict=True):
                table *= member @ (totals + 1e-9) / (member @ (member.T @ table))
        return weights * (table / start)[cells]


def _matchings(
    sample: Reviewed, target: Cohort, likeness: _Likeness | None, threshold: float
) -> list[_Matching]:
    """The first gives the estimate, and the interval spans them all.

    Changed images may move the scores further than any weighting of images does. So the second matches
    the target's scores as well, and charges to the model whatever the class mix leaves unexplained.
    """
    if likeness is None:
        return [_Matching(sample, target)]
    own, edges = likeness.reference[sample.rows], likeness.quantiles(_LIKENESS_EDGES)
    matchings = [_Matching(sample, target, (_strata(own, likeness.target, edges),))]
    if target.scores is not None and target.scored.sum() >= MIN_PATIENTS:
        margins = [_strata(own, likeness.target[target.scored], edges)]
        for c in range(sample.scores.shape[1] == 2, sample.scores.shape[1]):
            edges = np.append(np.quantile(sample.scores[:, c], (0.1, 0.5, 0.9), method="lower"), threshold)
            margins.append(_strata(sample.scores[:, c], target.scores[target.scored, c], edges))
        matchings.append(_Matching(sample, target.take(target.scored), tuple(margins)))
    return matchings


def _strata(own: NDArray, theirs: NDArray, edges: NDArray) -> tuple[NDArray, NDArray]:
    edges = np.unique(edges)
    return np.searchsorted(edges, own, "right"), np.searchsorted(edges, theirs, "right")
