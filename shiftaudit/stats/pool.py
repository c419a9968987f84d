"""The rows of a comparison, stacked: reference, then target, then any borrowed labelled images."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shiftaudit.stats.cohort import UNLABELLED, Cohort
from shiftaudit.stats.significance import MeanTest, mean_test

MIN_CLASS_PATIENTS = 3


@dataclass(frozen=True)
class Pool:
    cohorts: tuple[Cohort, ...]
    patients: NDArray
    """A patient on both sides counts as two, which errs towards finding nothing."""
    labels: NDArray
    """Positions in `present`. The target's labels are never used."""
    present: NDArray
    """The classes with enough labelled patients to learn from."""

    @classmethod
    def of(cls, reference: Cohort, target: Cohort, borrowed: Cohort | None = None) -> Self:
        cohorts = (reference, target) if borrowed is None else (reference, target, borrowed)
        starts = np.cumsum([0] + [cohort.patients for cohort in cohorts])
        patients = np.concatenate(
            [np.unique(c.groups, return_inverse=True)[1] + s for c, s in zip(cohorts, starts, strict=False)]
        )
        teacher = reference if borrowed is None else borrowed
        present = learnable_classes(teacher)
        labels = np.full(len(patients), UNLABELLED)
        rows = labels[: len(reference)] if borrowed is None else labels[len(reference) + len(target) :]
        for position, label in enumerate(present):
            rows[teacher.labels == label] = position
        return cls(cohorts, patients, labels, present)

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
    def teacher(self) -> Cohort:
        """The cohort whose labels are used."""
        return self.cohorts[2 if self.borrows else 0]

    @cached_property
    def in_target(self) -> NDArray:
        return np.arange(self.target.stop) >= self.target.start

    @cached_property
    def labelled(self) -> NDArray:
        return np.flatnonzero(self.labels != UNLABELLED)

    @cached_property
    def class_sizes(self) -> NDArray:
        return np.bincount(self.labels[self.labelled], minlength=len(self.present))

    @cached_property
    def class_patients(self) -> NDArray:
        """The effective number of patients in each class, were a patient's images all alike."""
        sizes = [np.bincount(self.patients[self.labels == c]) for c in range(len(self.present))]
        return np.array([s.sum() ** 2 / (s @ s) for s in sizes])

    @property
    def effective_patients(self) -> float:
        return 1 / (1 / self.cohorts[0].patients + 1 / self.cohorts[1].patients)

    def stack(self, field: str) -> NDArray | None:
        parts = [getattr(cohort, field) for cohort in self.cohorts]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    def difference(self, values: NDArray) -> NDArray:
        return values[self.target].mean(axis=0) - values[self.reference].mean(axis=0)

    def class_means(self, values: NDArray) -> NDArray:
        return ((self._members @ values).T / self.class_sizes).T.astype(values.dtype)

    def within_class(self, values: NDArray) -> NDArray:
        """The labelled rows, each less its class's mean."""
        return values[self.labelled] - self.class_means(values)[self.labels[self.labelled]]

    def mean_test(self, values: NDArray) -> MeanTest | None:
        return mean_test(values[self.compared], self.in_target, self.patients[self.compared])

    def per_patient(self, values: NDArray) -> NDArray:
        """Sum rows by patient, in no set order."""
        return values if self._by_patient is None else self._by_patient @ values

    @cached_property
    def _members(self) -> NDArray:
        return (self.labels == np.arange(len(self.present))[:, None]).astype(np.float32)

    @cached_property
    def _by_patient(self) -> sparse.csr_array | None:
        n = len(self.patients)
        if self.patients.max() == n - 1:
            return None
        return sparse.csr_array((np.ones(n, np.float32), (self.patients, np.arange(n))))


def learnable_classes(cohort: Cohort) -> NDArray:
    """The classes with enough labelled patients, or none unless there are two to tell apart."""
    counts = [len(np.unique(cohort.groups[cohort.labels == c])) for c in range(len(cohort.classes))]
    present = np.flatnonzero(np.array(counts) >= MIN_CLASS_PATIENTS)
    return present if len(present) > 1 else present[:0]
