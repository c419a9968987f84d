"""What can be counted without labels: the share of images that are flagged, and that have no result."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.decisions import as_decided
from shiftaudit.stats.measured import FEWEST_IN_SUBGROUP
from shiftaudit.stats.rates import PooledRate
from shiftaudit.stats.reads import subgroups_of

_SUBGROUP_ERROR = 0.05


@dataclass(frozen=True)
class Share:
    """A share of images. It is known as well as their number of patients allows."""

    value: float
    patients: int

    @classmethod
    def of(cls, marked: NDArray, groups: NDArray) -> Self:
        return cls(float(marked.mean()) if len(marked) else 0.0, int(np.count_nonzero(np.bincount(groups))))

    @classmethod
    def flagged(cls, cohort: Cohort, threshold: float, among: NDArray | bool = True) -> Self:
        """Among the scored images. The first class is the normal one."""
        cohort, rows = as_decided(cohort, threshold), cohort.scored & among
        marked = rows[:0] if cohort.scores is None else cohort.scores[rows, 1:].sum(axis=1) >= threshold
        return cls.of(marked, cohort.groups[rows])

    @property
    def variance(self) -> float:
        steadied = (self.value * self.patients + 1) / (self.patients + 2)
        return steadied * (1 - steadied) / max(self.patients, 1)

    def errors_above(self, other: Self) -> float:
        """By how many standard errors it exceeds the other. Zero where either has no patients."""
        known = self.patients and other.patients
        return (self.value - other.value) / (self.variance + other.variance) ** 0.5 if known else 0.0

    def chance_under(self, other: Self) -> float:
        """The chance that the true share is under the other's: the p-value of a rise."""
        return float(PooledRate.of(1 - self.value, self.patients).chance_to_reach(other._unmarked)[0])

    @property
    def _unmarked(self) -> PooledRate:
        return PooledRate.of(1 - self.value, self.patients)


@dataclass(frozen=True)
class Unanswered:
    """The images on which the product gave no result."""

    images: int
    share: float
    reference: float
    p_value: float
    """Of a rise."""
    attribute: str = ""
    """With `value`, the subgroup in which they gather, if there is one."""
    value: str = ""
    subgroup_share: float | None = None

    @classmethod
    def of(cls, baseline: Cohort, target: Cohort) -> Self | None:
        """None where every image has a result, or the baseline has none to compare with."""
        failed = ~target.scored
        if not failed.any() or not baseline.scored.any():
            return None
        before, now = Share.of(~baseline.scored, baseline.groups), Share.of(failed, target.groups)
        subgroups = []
        for attribute, column in subgroups_of(target).items():
            for value in filter(None, np.unique(column).tolist()):
                own, rest = (
                    Share.of(failed[m], target.groups[m]) for m in (column == value, column != value)
                )
                if own.patients >= FEWEST_IN_SUBGROUP and rest.patients:
                    subgroups.append((own.chance_under(rest), attribute, value, own.value))
        whole = (int(failed.sum()), now.value, before.value, now.chance_under(before))
        if subgroups and min(subgroups)[0] < _SUBGROUP_ERROR / len(subgroups):
            return cls(*whole, *min(subgroups)[1:])
        return cls(*whole)

    @property
    def rise(self) -> float:
        return self.share - self.reference
