"""How a target's images differ from a baseline's: in who was imaged, or in how the images were made."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftaudit.stats import tuning
from shiftaudit.stats.attributes import EncodedAttribute, is_case_mix
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.components import Components, patient_folds, standardised
from shiftaudit.stats.finding import MIN_PATIENTS, Explanation, Finding, Verdict
from shiftaudit.stats.pool import Pool

MIN_OVERLAP = 0.85


class Change(StrEnum):
    """What a shift is a change of, which decides how its harm is estimated."""

    NONE = "none"
    CASE_MIX = "case_mix"
    """Who is imaged: the share with the condition, or of a view, sex or age."""
    PROCESSING = "processing"
    """How the images or the scores are made."""
    UNKNOWN = "unknown"


@dataclass(frozen=True, repr=False)
class ImageChange:
    """The images of one comparison. All of a product's findings can share it."""

    explanation: Explanation
    baseline: Cohort
    target: Cohort

    def kind(self, finding: Finding) -> Change:
        """What this finding's shift is a change of."""
        if not finding.verdict.is_shift:
            return Change.NONE
        if finding.verdict in (Verdict.PREVALENCE, Verdict.OUTPUTS):
            return Change.CASE_MIX if finding.verdict is Verdict.PREVALENCE else Change.PROCESSING
        if finding.verdict is Verdict.UNDETERMINED and self.explanation.origin is None:
            return Change.UNKNOWN
        return Change.CASE_MIX if self._only_the_patients_changed else Change.PROCESSING

    @cached_property
    def _only_the_patients_changed(self) -> bool:
        """New proportions of the old patients move the embeddings mostly where those already vary most."""
        headers = [
            c for c in self.explanation.causes if c.kind != "image" and c.p_value < tuning.NOTICE_LEVEL
        ]
        others = [c for c in headers if not is_case_mix(c.name)]
        if any(c.explained is None or c.explained > tuning.SUBSTANTIAL_SHARE for c in others):
            return False
        if self._components is None:
            return bool(headers) or self.explanation.origin == "population"
        major, minor = self._excess_by_direction()
        if minor.sum() - tuning.MINOR_PER_MAJOR * max(major.sum(), 0) > _chance(minor):
            unexplained = self.explanation.unexplained
            return bool(headers) and unexplained is not None and unexplained < tuning.MOSTLY_UNEXPLAINED
        return len(others) < len(headers) or bool(major.sum() > _chance(major))

    def _excess_by_direction(self) -> tuple[NDArray, NDArray]:
        """z squared less one, on the baseline's principal axes of more and of less than the mean variance."""
        assert self._components is not None
        values = self._components.values * np.sqrt(self._components.variances)
        before, after = np.split(values.astype(float), [len(self.baseline)])
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(before, rowvar=False)))
        count = min(tuning.MOST_AXES, self.baseline.patients // tuning.PATIENTS_AN_AXIS)
        variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
        before, after = before @ axes, after @ axes
        noise = variances / self.baseline.patients + after.var(axis=0) / self.target.patients
        excess = np.square(after.mean(axis=0) - before.mean(axis=0)) / np.maximum(noise, 1e-30) - 1
        return excess[variances > variances.mean()], excess[variances <= variances.mean()]

    @cached_property
    def _components(self) -> Components | None:
        return _components_of(Pool.of(self.baseline, self.target))

    def likeness(
        self, labelled: Cohort, weights: NDArray | None = None, *, borrowed: bool
    ) -> "Likeness | None":
        """Blind to the classes of `labelled`, and None without embeddings or a header that changed.

        `labelled` holds the baseline's images unless it is `borrowed`. `weights` are for the baseline.
        """
        key = len(labelled) if borrowed else None  # A product's findings share one validation set.
        if key not in self._summaries:
            self._summaries[key] = self._summarise(labelled if borrowed else None)
        found = self._summaries[key]
        return found and Likeness.of(*found, labelled, weights)

    @cached_property
    def _summaries(self) -> dict[int | None, tuple[Pool, NDArray] | None]:
        return {}

    def _summarise(self, labelled: Cohort | None) -> tuple[Pool, NDArray] | None:
        """The embeddings' components, and the headers that changed."""
        pool = Pool.of(self.baseline, self.target, labelled)
        components = self._components if labelled is None else _components_of(pool)
        changed = {cause.name for cause in self.explanation.causes}
        headers = [
            tuning.HEADER_SCALE * standardised(np.nan_to_num(column - np.nanmean(column)))
            for attribute in EncodedAttribute.all_of(pool)
            if attribute.name in changed
            for column in attribute.familiar(pool).values()
            if not np.isnan(column).all()
        ]
        if components is None:
            return (pool, np.column_stack(headers).astype(np.float32)) if headers else None
        damped = components.values * components.damping(tuning.FINE_RANK)
        return pool, np.column_stack([damped, components.subgroups, *headers]).astype(np.float32)


def _chance(excess: NDArray) -> float:
    """The most that these excesses add up to where nothing moved."""
    return float(tuning.AXES_Z * np.sqrt(2 * len(excess)))


def _components_of(pool: Pool) -> Components | None:
    features, patients = pool.stack("features"), [cohort.patients for cohort in pool.cohorts]
    if features is None or min(patients) < MIN_PATIENTS:
        return None
    return Components.fit(features, pool.most_components) or None


@dataclass(frozen=True, repr=False)
class Likeness:
    """Each image's place along the difference of means, learnt without its patient and blind to class."""

    baseline: NDArray
    target: NDArray
    labelled: NDArray
    weights: NDArray
    """Of the baseline's images. They sum to one."""
    patients: int
    """In the target."""

    @classmethod
    def of(cls, pool: Pool, inputs: NDArray, labelled: Cohort, weights: NDArray | None) -> Self:
        embedded = all(c.features is not None for c in pool.cohorts)
        weights = np.ones(pool.reference.stop) if weights is None else weights
        classes = np.array([]) if labelled.labels is None else np.unique(labelled.labels[labelled.labelled])
        members = np.zeros((2 + len(classes), len(inputs)), np.float32)
        members[0, pool.reference], members[1, pool.target] = weights, 1
        for place, label in enumerate(classes, start=2):
            members[place, pool.source] = labelled.labels == label
        folds, places = (
            patient_folds(pool.patients, np.abs(inputs[:, 0]), tuning.LIKENESS_FOLDS),
            np.empty(len(inputs)),
        )
        for fold in range(tuning.LIKENESS_FOLDS):
            others = members * (folds != fold)
            means = others @ inputs / (others.sum(axis=1, keepdims=True) + 1e-30)
            direction = means[1] - means[0]
            between_classes = np.linalg.qr((means[3:] - means[2:3]).T)[0]
            if embedded:  # Headers alone are too few to spare a direction, and are no picture of the disease.
                direction -= between_classes @ (direction @ between_classes)
            places[folds == fold] = inputs[folds == fold] @ direction / (np.linalg.norm(direction) + 1e-30)
        places += 1e-6 * np.random.default_rng(0).random(len(places))  # Bands of place need ties broken.
        shares = weights / weights.sum()
        return cls(
            places[pool.reference], places[pool.target], places[pool.source], shares, pool.cohorts[1].patients
        )

    def quantiles(self, shares: ArrayLike) -> NDArray:
        return np.quantile(self.baseline, np.asarray(shares), weights=self.weights, method="inverted_cdf")

    @property
    def overlap(self) -> float:
        """One less the target's excess beyond the most target-like hundredth of the baseline."""
        tail = float(np.clip(tuning.TAIL_IMAGES * self.weights @ self.weights, tuning.TAIL_SHARE, 0.5))
        return min(float(np.mean(self.target <= self.quantiles(1 - tail))) / (1 - tail), 1.0)

    @property
    def unchanged(self) -> float:
        """At most this share of the target's images are made as the baseline's were."""
        return min(2 * float(np.mean(self.target <= self.quantiles(0.5))), 1.0)

    @property
    def differs(self) -> bool:
        """Whether the two sides plainly differ, whatever a finding on other images said."""
        below = np.searchsorted(np.sort(self.target), self.baseline, "right") / len(self.target)
        error = np.sqrt((self.weights @ self.weights + 1 / self.patients) / 12)
        return bool(1 - self.weights @ below > 0.5 + max(tuning.DIFFERS_AUC, tuning.DIFFERS_Z * error))
