"""What performance is held to: a threshold, floors, a tolerance and labelled references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.rates import PooledRate, WeekPools
from shiftaudit.stats.reads import Reads

TOLERANCE = 0.05
RECALLS = ("sensitivity", "specificity")
METRICS = (*RECALLS, "PPV", "AUC")
_FEWEST_IN_STANDARD = 5
_AGREEMENT = 0.002
_INVERTED_AUC, _SURELY = 0.4, 0.999
_MANY_PATIENTS, _MANY_OF_A_CLASS, _MANY_ERRORS = 400, 50, 12


@dataclass(frozen=True)
class Goal:
    """What a product's finding is held to."""

    threshold: float = 0.5
    floor: Mapping[str, float] = field(default_factory=dict)
    """The least acceptable `sensitivity`, `specificity`, `ppv` or `auc`, from 0 to 1."""
    tolerance: float = TOLERANCE

    def __post_init__(self) -> None:
        if not np.isfinite(self.threshold):
            raise ShiftAuditError(f"The threshold must be a number, not {self.threshold}.")
        if not 0 < self.tolerance < 0.5:
            raise ShiftAuditError(f"The tolerance is a share, such as 0.05, and cannot be {self.tolerance}.")
        for name, value in self.floor.items():
            if name.casefold() not in map(str.casefold, METRICS) or not 0 < value < 1:
                raise ShiftAuditError(
                    f"A floor gives one of {', '.join(METRICS)} a share such as 0.85, not {name} = {value}."
                )

    def floor_of(self, metric: str) -> float | None:
        return next((v for name, v in self.floor.items() if name.casefold() == metric.casefold()), None)


@dataclass(frozen=True)
class Standard:
    """Labelled images whose performance later weeks should keep."""

    name: str
    pools: WeekPools

    @classmethod
    def all_of(cls, references: Mapping[str, Reads | None]) -> list[Self]:
        """References that agree are joined, since their own error is what limits the test."""
        whole = {name: reads and reads.take(reads.complete) for name, reads in references.items()}
        standards = [cls(name, WeekPools.whole(reads)) for name, reads in whole.items() if reads]
        if len(standards) != 2:
            return standards
        for name in RECALLS:
            one, other = (standard.rate(name) for standard in standards)
            if one and other and not _AGREEMENT < one.chance_to_reach(other)[0] < 1 - _AGREEMENT:
                return standards
        joined = Reads.joined([standard.pools.reads for standard in standards])
        return [cls(" and ".join(standard.name for standard in standards), WeekPools.whole(joined))]

    def rate(self, metric: str, attribute: str = "", value: str = "") -> PooledRate | None:
        """None where it has too few patients to be a standard."""
        if (metric, attribute, value) not in self._rates:
            rate = self.pools.rate(metric, attribute, value)
            enough = rate.wrong[0] + rate.right[0] > _FEWEST_IN_STANDARD and np.isfinite(rate.estimate[0])
            self._rates[metric, attribute, value] = rate if enough else None
        return self._rates[metric, attribute, value]

    @cached_property
    def _rates(self) -> dict[tuple[str, str, str], PooledRate | None]:
        return {}


def copy_the_flags(reads: Reads, standards: Sequence[Standard] = ()) -> bool:
    """Whether the newest weeks' labels agree with the flags for too long to be anything but a copy of them.

    That is hundreds of labels without one disagreement, or enough for the standards to expect a dozen.
    """
    wrong = reads.positive != reads.flagged
    newest = ~reads.presumed & (reads.week > reads.week[wrong].max(initial=reads.week.min() - 1))
    counts = [len(np.unique(reads.patient[newest & (reads.positive == ill)])) for ill in (True, False)]
    if sum(counts) >= _MANY_PATIENTS and min(counts) >= _MANY_OF_A_CLASS:
        return True
    return min(counts) > 0 and any(
        sum(n * (1 - rate.interval()[1]) for n, m in zip(counts, RECALLS, strict=True) if (rate := s.rate(m)))
        > _MANY_ERRORS
        for s in standards
    )


def inversion(reference: Cohort) -> str:
    """Why a labelled reference whose positives score under its negatives cannot be used, or else nothing."""
    reads = Reads.of(reference, 0.5) if len(reference.classes) == 2 else None
    auc = WeekPools.whole(reads).auc() if reads else None
    if auc is None or not (auc.estimate[0] < _INVERTED_AUC and auc.quantile(_SURELY)[0] < 0.5):
        return ""
    return (
        f"The scores look inverted: on the labelled reference the AUC is {auc.estimate[0]:.2f}, so the ill "
        "score lower than the healthy. Check that the score is for the positive class, and that the labels "
        "are the right way round."
    )
