"""Everything whose prevalence may move, as columns: a product's findings, and the diseases behind them.

A two-class finding or a disease has one column. A model with more classes has one for each class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.pool import Pool, learnable_classes
from shiftaudit.stats.tuning import INFORMATIVE_Z, MIN_CLASS_PATIENTS

TWO_CLASSES = ("0", "1")


@dataclass(frozen=True)
class Conditions:
    pool: Pool
    classes: tuple[tuple[str, ...], ...]
    """Of each condition: the findings first, and then the diseases."""
    diseases: tuple[str, ...]
    rows: NDArray
    """The pool's rows that have some label, or else the reference."""
    labels: NDArray
    """For each of `rows` and each column: 1, 0, or NaN where unknown."""

    @classmethod
    def of(cls, pool: Pool, sources: Sequence[Cohort]) -> Self:
        """`sources` holds, for each finding, the cohort that lies at `pool.source`."""
        classes = [source.classes if len(source.classes) > 1 else TWO_CLASSES for source in sources]
        columns = [_indicators(source, len(names)) for source, names in zip(sources, classes, strict=True)]
        diseases = {
            name: column
            for source in sources
            for name, column in source.diseases.items()
            if _adds(column, source)
        }
        labels = np.vstack([*columns, *diseases.values()], dtype=np.float32).T
        known = ~np.isnan(labels).all(axis=1)
        kept = np.flatnonzero(known if known.any() else ~known)
        classes += [TWO_CLASSES] * len(diseases)
        return cls(pool, tuple(classes), tuple(diseases), pool.source.start + kept, labels[kept])

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def findings(self) -> int:
        return len(self) - len(self.diseases)

    @cached_property
    def columns(self) -> list[range]:
        """Of each condition."""
        ends = np.cumsum([1 if len(names) == 2 else len(names) for names in self.classes]).tolist()
        return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    @cached_property
    def owner(self) -> NDArray:
        """The condition of each column."""
        return np.repeat(np.arange(len(self)), [len(columns) for columns in self.columns])

    @cached_property
    def siblings(self) -> NDArray:
        """Whether two columns belong to one condition."""
        return self.owner[:, None] == self.owner

    @cached_property
    def is_binary(self) -> NDArray:
        return self.siblings.sum(axis=0) == 1

    @cached_property
    def known(self) -> NDArray:
        return ~np.isnan(self.labels)

    @cached_property
    def counts(self) -> NDArray:
        return np.maximum(self.known.sum(axis=0), 1).astype(np.float32)

    @cached_property
    def positive(self) -> NDArray:
        return np.where(self.known, self.labels, 0)

    @cached_property
    def shares(self) -> NDArray:
        return self.positive.sum(axis=0, dtype=float) / self.counts

    @cached_property
    def centred(self) -> NDArray:
        """The labels less their mean, and 0 where unknown."""
        return (self.positive - self.shares.astype(np.float32)) * self.known

    @cached_property
    def gram(self) -> NDArray:
        """The labels' covariance with each other."""
        return (self.centred.T @ self.centred / np.sqrt(np.outer(self.counts, self.counts))).astype(float)

    @cached_property
    def spread(self) -> NDArray:
        return np.sqrt(np.diag(self.gram))

    @cached_property
    def patients(self) -> NDArray:
        """The effective number with and without each condition, were a patient's images all alike."""
        placed = np.zeros((len(self.pool), 2 * len(self.owner)), np.float32)
        placed[self.rows] = np.hstack([self.positive, self.known - self.positive])
        sizes = self.pool.per_patient(placed)
        return (sizes.sum(axis=0) ** 2 / np.maximum(np.einsum("ij,ij->j", sizes, sizes), 1e-9)).reshape(2, -1)

    def covariance(self, values: NDArray, columns: NDArray | slice = slice(None)) -> NDArray:
        """Of these columns' labels (down) with each column of `values` (across)."""
        return self.centred[:, columns].T @ values[self.rows] / self.counts[columns, None]

    def correlation(self, signal: NDArray) -> NDArray:
        """Of each column of `signal` with the same column of labels."""
        values = signal[self.rows]
        values = values - values.mean(axis=0)
        spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
        covariance = np.einsum("ij,ij->j", self.centred, values) / self.counts
        return np.where(spread > 1e-6, covariance / np.maximum(spread * self.spread, 1e-12), 0)

    def separation(self, signal: NDArray) -> NDArray:
        """By condition, the signal's mean correlation with the labels, or 0 if chance could give it."""
        correlation = self.correlation(signal)
        z = correlation * np.sqrt(self.patients[0] / np.maximum(self.shares, 1e-12))
        informative = np.bincount(self.owner, z > INFORMATIVE_Z) > 0
        return informative * np.maximum(np.bincount(self.owner, correlation) / np.bincount(self.owner), 1e-9)

    def standing_in(self, values: NDArray, columns: NDArray) -> Self:
        """A copy in which `values` take the place of these columns' labels."""
        return (
            replace(self, labels=np.where(columns, values[self.rows], self.labels)) if any(columns) else self
        )


def _adds(disease: NDArray, source: Cohort) -> bool:
    """Whether a disease can be learnt, and is not just a class under another name."""
    having, lacking = disease == 1, disease == 0
    if min(len(np.unique(source.groups[rows])) for rows in (having, lacking)) < MIN_CLASS_PATIENTS:
        return False
    if source.labels is None:
        return True
    classes = np.unique(source.labels[having])
    return len(classes) > 1 or bool((source.labels[lacking] == classes[0]).any())


def _indicators(source: Cohort, count: int) -> NDArray:
    """One row for each column. A class with too few patients counts as unlabelled."""
    present = learnable_classes(source)
    wanted = np.arange(1, 2) if count == 2 else np.arange(count)
    if source.labels is None or not len(present):
        return np.full((len(wanted), len(source)), np.nan)
    usable = np.zeros(count + 1, bool)
    usable[present] = True
    return np.where(usable[source.labels], source.labels == wanted[:, None], np.nan)
