"""How the cases that have a label are weighted to stand for all."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import Cohort, checked_weights

_LABELS_PER_STRATUM = 8
_MOST_STRATA = 25


@dataclass(frozen=True)
class Reviewed:
    """The images with a label and a score, weighted to stand for all that have a score.

    After them come imagined rows, one of each class on each side of the threshold, which weigh nothing
    in `weights`. In `draw` they are Jeffreys' prior, so that a count of zero does not pass for certainty.
    """

    cohort: Cohort
    rows: NDArray
    labels: NDArray
    base: NDArray
    """The sampling weights, which are zero on the imagined rows."""
    sides: NDArray
    strata: NDArray | None
    """Of every image in the cohort, where weights are post-stratified."""
    covered: NDArray
    """The images in the cohort that the labelled ones can stand for."""

    @classmethod
    def of(cls, cohort: Cohort, threshold: float, weights: ArrayLike | None = None) -> Self | None:
        """None where no image has a label, a score and a weight."""
        given = np.ones(len(cohort)) if weights is None else checked_weights(weights, len(cohort))
        wanted = cohort.scored & (given > 0)
        usable = wanted & cohort.labelled
        if cohort.scores is None or cohort.labels is None or not usable.any():
            return None
        side, score = sides_of(cohort.scores, threshold)
        covered = cohort.scored & np.isin(side, side[usable])
        # Weights are complete as given, unless they mark out a sample whose review is unfinished.
        unfinished = (wanted & ~usable).any() and (weights is None or (cohort.scored & ~wanted).any())
        strata = None
        if unfinished:
            strata, covered = stratify(side, score, usable)
        real = np.flatnonzero(usable)
        ranked = real[np.argsort(score[real], kind="stable")]
        typical = [(part := ranked[side[ranked] == s])[len(part) // 2] for s in np.unique(side[real])]
        classes = np.arange(cohort.scores.shape[1])
        rows = np.concatenate([real, np.repeat(typical, len(classes))])
        labels = np.concatenate([cohort.labels[real], np.tile(classes, len(typical))])
        base = np.pad(given[real], (0, len(rows) - len(real)))
        return cls(cohort, rows, labels, base, side[rows], strata, covered)

    @property
    def real(self) -> NDArray:
        return self.base > 0

    @property
    def complete(self) -> bool:
        """Whether the labels span the whole range of scores."""
        return bool(self.covered.sum() == self.cohort.scored.sum())

    @cached_property
    def scores(self) -> NDArray:
        assert self.cohort.scores is not None
        return self.cohort.scores[self.rows]

    @cached_property
    def weights(self) -> NDArray:
        return self._weigh(np.ones((len(self.cohort), 1)))[:, 0]

    def draw(self, rng: np.random.Generator, count: int) -> NDArray:
        """Columns of weights from Rubin's (1981) Bayesian bootstrap of whole patients."""
        weights = self._weigh(patient_bootstrap(self.cohort, rng, count))
        share = 1 / self.scores.shape[1]
        weights[~self.real] = self._patient_weight[:, None] * rng.gamma(
            share, size=(len(self._patient_weight), count)
        )
        return weights

    def effective_patients(self, weights: NDArray) -> float:
        """Kish's effective size, were each patient's images all alike."""
        totals = np.bincount(self.cohort.groups[self.rows], weights)
        return float(totals.sum() ** 2 / max(totals @ totals, 1e-300))

    @cached_property
    def _patient_weight(self) -> NDArray:
        """For each imagined row, what one patient on its side of the threshold weighs."""
        sides = {side: self.weights * (self.sides == side) for side in np.unique(self.sides)}
        typical = {side: w.sum() / self.effective_patients(w) for side, w in sides.items()}
        return np.array([typical[side] for side in self.sides[~self.real]])

    def _weigh(self, multipliers: NDArray) -> NDArray:
        weights = multipliers[self.rows] * self.base[:, None]
        if self.strata is None:
            return weights
        own = self.strata[self.rows]
        everyone = totals_by(self.strata[self.covered], multipliers[self.covered], own.max() + 1)
        return weights * (everyone[own] / totals_by(own, weights, own.max() + 1)[own])


def patient_bootstrap(cohort: Cohort, rng: np.random.Generator, count: int) -> NDArray:
    """Columns of random weights, alike within each patient."""
    patients = np.unique(cohort.groups, return_inverse=True)[1]
    return rng.standard_exponential((cohort.patients, count))[patients]


def totals_by(codes: NDArray, weights: NDArray, count: int) -> NDArray:
    """Sum the rows of `weights` that share a code."""
    n = len(codes)
    return sparse.csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(count, n)) @ weights


def sides_of(scores: NDArray, threshold: float) -> tuple[NDArray, NDArray]:
    """Each image's flagged class, and its score for it. Two more codes mean unflagged and unscored."""
    if not np.isfinite(threshold):
        raise ShiftAuditError(f"The threshold must be a number on the scores' own scale, not {threshold}.")
    columns = scores[:, 1:] if scores.shape[1] == 2 else scores
    top, count = columns.max(axis=1), columns.shape[1]
    return np.where(top >= threshold, columns.argmax(axis=1), count + np.isnan(top)), top


def stratify(side: NDArray, score: NDArray, usable: NDArray) -> tuple[NDArray, NDArray]:
    """Bands of score with a few labels each, and the images that lie within reach of a label."""
    strata, covered = np.zeros(len(side), int), np.zeros(len(side), bool)
    for number, code in enumerate(np.unique(side[usable])):
        members = side == code
        values, known = score[members], np.sort(score[members & usable])
        count = int(np.clip(len(known) // _LABELS_PER_STRATUM, 1, _MOST_STRATA))
        edges = np.unique(known[np.arange(1, count) * len(known) // count])
        strata[members] = number * _MOST_STRATA + np.searchsorted(edges[edges > known[0]], values, "right")
        within = (values >= known[0]) & (values <= known[-1])
        # Labels drawn at random also miss both ends of the range, but only by so much.
        by_chance = within.mean() > 0.9 or len(known) * within.mean() ** (len(known) - 1) > 1e-3
        covered[members] = within | by_chance
    return strata, covered
