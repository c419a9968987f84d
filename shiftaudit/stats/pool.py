"""The rows of a comparison, stacked: reference, then target, then any borrowed labelled images."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.significance import MeanTest, TwoSides
from shiftaudit.stats.tuning import MAX_COMPONENTS, PATIENTS_A_COMPONENT
from shiftaudit.stats.tuning import MIN_CLASS_PATIENTS as MIN_CLASS_PATIENTS


@dataclass(frozen=True)
class Pool:
    cohorts: tuple[Cohort, ...]
    patients: NDArray
    """A patient on both sides counts as two, which errs towards finding nothing."""

    @classmethod
    def of(cls, reference: Cohort, target: Cohort, borrowed: Cohort | None = None) -> Self:
        cohorts = (reference, target) if borrowed is None else (reference, target, borrowed)
        starts = np.cumsum([0] + [cohort.patients for cohort in cohorts])
        patients = np.concatenate(
            [np.unique(c.groups, return_inverse=True)[1] + s for c, s in zip(cohorts, starts, strict=False)]
        )
        return cls(cohorts, patients)

    def __len__(self) -> int:
        return len(self.patients)

    @property
    def reference(self) -> slice:
        return slice(0, len(self.cohorts[0]))

    @property
    def target(self) -> slice:
        return slice(self.reference.stop, self.reference.stop + len(self.cohorts[1]))

    @property
    def compared(self) -> slice:
        return slice(0, self.target.stop)

    @property
    def borrows(self) -> bool:
        return len(self.cohorts) == 3

    @property
    def source(self) -> slice:
        """The rows whose labels are used. The target's never are."""
        return slice(self.target.stop, len(self)) if self.borrows else self.reference

    @cached_property
    def in_target(self) -> NDArray:
        return np.arange(self.target.stop) >= self.target.start

    @property
    def effective_patients(self) -> float:
        return 1 / (1 / self.cohorts[0].patients + 1 / self.cohorts[1].patients)

    @property
    def most_components(self) -> int:
        """The principal components that this many patients can support."""
        return min(MAX_COMPONENTS, sum(cohort.patients for cohort in self.cohorts) // PATIENTS_A_COMPONENT)

    def stack(self, field: str) -> NDArray | None:
        parts = [getattr(cohort, field) for cohort in self.cohorts]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    def difference(self, values: NDArray) -> NDArray:
        return values[self.target].mean(axis=0) - values[self.reference].mean(axis=0)

    def mean_tests(self, values: NDArray, allowance: NDArray | float = 0.0) -> dict[int, MeanTest]:
        """Compare the two sides in each column that can be tested. `allowance` is variance to add."""
        return self._two_sides.mean_tests(values[self.compared], allowance)

    def per_patient(self, values: NDArray) -> NDArray:
        """Sum rows by patient, in no set order."""
        return values if self._by_patient is None else self._by_patient @ values

    @cached_property
    def _two_sides(self) -> TwoSides:
        return TwoSides(self.in_target, self.patients[self.compared])

    @cached_property
    def _by_patient(self) -> sparse.csr_array | None:
        n = len(self)
        if self.patients.max() == n - 1:
            return None
        return sparse.csr_array((np.ones(n, np.float32), (self.patients, np.arange(n))))


def learnable_classes(cohort: Cohort) -> NDArray:
    """The classes with enough labelled patients, or none unless there are two to tell apart."""
    if cohort.labels is None:
        return np.empty(0, int)
    seen = np.zeros((len(cohort.classes) + 1, cohort.groups.max(initial=0) + 1), bool)
    seen[cohort.labels, cohort.groups] = True  # Unlabelled images land in the spare last row.
    present = np.flatnonzero(seen[:-1].sum(axis=1) >= MIN_CLASS_PATIENTS)
    return present if len(present) > 1 else present[:0]
