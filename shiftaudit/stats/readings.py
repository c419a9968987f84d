"""A flag rate that moved has two readings: other patients, or more errors. What else says which?"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import Prevalence
from shiftaudit.stats.performance import Metric
from shiftaudit.stats.reads import Reads
from shiftaudit.stats.shares import Share
from shiftaudit.stats.standing import TwoReadings

_Z = 1.96
_DISAGREES = 2.5


@dataclass(frozen=True)
class OperatingPoint:
    """How the baseline's flags come about."""

    prevalence: float
    sensitivity: float
    specificity: float

    @classmethod
    def of(cls, cohort: Cohort, threshold: float) -> Self | None:
        """Of flags against any class but the first. None unless labels show both outcomes."""
        if cohort.scores is None or cohort.labels is None:
            return None
        risk = cohort.scores[:, 1:].sum(axis=1)
        two = cohort.replace(scores=np.column_stack([1 - risk, risk]), labels=np.minimum(cohort.labels, 1))
        reads = Reads.of(two, threshold)
        if reads is None or len(np.unique(reads.positive)) < 2:
            return None
        ill, well = (reads.weight * (reads.positive == positive) for positive in (True, False))
        shares = (
            ill.sum() / reads.weight.sum(),
            ill @ reads.flagged / ill.sum(),
            well @ ~reads.flagged / well.sum(),
        )
        return cls(*map(float, shares))

    @property
    def lift(self) -> float:
        """How much the flag rate moves with prevalence."""
        return max(self.sensitivity + self.specificity - 1, 0.05)

    def loss(self, flag_change: float) -> float:
        """The loss of sensitivity, or of specificity, that would move the flag rate by this much."""
        share = self.prevalence if flag_change < 0 else 1 - self.prevalence
        return abs(flag_change) / max(share, 1e-3)

    def readings(self, before: float, now: float) -> TwoReadings:
        metric, was = ("sensitivity", self.sensitivity) if now < before else ("specificity", self.specificity)
        prevalence = float(np.clip(self.prevalence + (now - before) / self.lift, 0, 1))
        return TwoReadings(
            before, now, self.prevalence, prevalence, metric, was, max(was - self.loss(now - before), 0)
        )


@dataclass(frozen=True)
class ClassMixChange:
    """A change in the share of positives as told without scores, by embeddings or by labels."""

    value: float
    error: float

    @classmethod
    def by_images(cls, prevalence: Prevalence) -> Self:
        """Of every class but the first."""
        margin = max(prevalence.high[0] - prevalence.estimate[0], prevalence.estimate[0] - prevalence.low[0])
        return cls(float(prevalence.reference[0] - prevalence.estimate[0]), max(float(margin) / _Z, 1e-6))

    @classmethod
    def by_labels(cls, prevalence: Metric, before: float) -> Self:
        return cls(prevalence.estimate - before, max((prevalence.high - prevalence.low) / (2 * _Z), 1e-6))


@dataclass(frozen=True)
class FlagChange:
    """The change of flag rate that no change of images accounts for, set against a change of class mix."""

    value: float
    error: float
    point: OperatingPoint
    mix: ClassMixChange | None
    in_scores: bool = False
    """Whether the shift was found in the scores themselves, so that chance is already ruled out."""

    @classmethod
    def between(
        cls,
        before: Share,
        now: Share,
        expected: tuple[float, float],
        point: OperatingPoint,
        mix: ClassMixChange | None,
    ) -> Self:
        variance = before.variance + now.variance + expected[1] ** 2
        return cls(now.value - before.value - expected[0], float(np.sqrt(variance)), point, mix)

    @property
    def z(self) -> float:
        return abs(self.value) / self.error

    def matters(self, tolerance: float) -> bool:
        """Whether it is beyond chance, and would be a loss beyond the tolerance if it came from errors."""
        return (self.in_scores or self.z > _Z) and self.point.loss(self.value) > tolerance

    @property
    def is_class_mix(self) -> bool:
        """Whether the class mix is seen to have moved the same way, and is the likelier account."""
        if self.mix is None:
            return False
        seen = np.sign(self.value) * self.mix.value
        return bool(seen > _Z * self.mix.error and self.support > 0)

    @property
    def support(self) -> float:
        """The log likelihood ratio of `all of it is class mix` to `all or part of it is errors`."""
        if self.mix is None:
            return -np.inf if self.in_scores else min(_DISAGREES**2 - self.z**2, 0) / 2
        if self._shortfall > _DISAGREES:
            return -(self._shortfall**2) / 2
        spread = np.hypot(self.mix.error, self.error / self.point.lift)
        as_mix = stats.norm.logpdf(self.mix.value, self.value / self.point.lift, spread)
        return float(as_mix - stats.norm.logpdf(self.mix.value, 0, self.mix.error))

    @property
    def _shortfall(self) -> float:
        """By how many standard errors the class mix moved too little."""
        assert self.mix is not None
        left = abs(self.value) - np.sign(self.value) * self.mix.value * self.point.lift
        return float(left / np.hypot(self.error, self.mix.error * self.point.lift))
