"""Weights that give a labelled sample another class mix, and another cohort's share of some strata."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.reviewed import Reviewed, patient_bootstrap, totals_by


@dataclass(frozen=True)
class ClassMix:
    """The target's share of each class, with its standard error."""

    centre: NDArray
    error: NDArray
    before: NDArray
    """The baseline's share of each class."""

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
        before = np.maximum(prevalence.reference, 1e-4) * present
        return cls(centre / centre.sum(), error, before / before.sum())

    def draw(self, rng: np.random.Generator, count: int) -> NDArray:
        present = self.centre > 0
        noise = self.error[present, None] * rng.standard_normal((present.sum(), count))
        noise = (noise - noise.mean(axis=0)) * np.sqrt(len(noise) / (len(noise) - 1))
        shares = np.zeros((len(present), count))
        shares[present] = np.maximum(self.centre[present, None] + noise, 1e-4)
        return shares / shares.sum(axis=0)


@dataclass(frozen=True)
class Matching:
    """Weights raked (Deming and Stephan, 1940) to a class mix, and to the target's share of some strata."""

    sample: Reviewed
    target: Cohort
    margins: tuple[tuple[NDArray, NDArray], ...] = ()
    """Each is the stratum of the sample's rows, and of the target's."""

    def weights(self, mix: NDArray) -> NDArray:
        return self._rake(self.sample.weights[:, None], mix[:, None], np.ones((len(self.target), 1)))[:, 0]

    def draw(self, weights: NDArray, mixes: NDArray, rng: np.random.Generator) -> NDArray:
        """Rake columns of the sample's bootstrap weights, each to its own mix and draw of the target."""
        return self._rake(weights, mixes, patient_bootstrap(self.target, rng, weights.shape[1]))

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


def strata(own: NDArray, theirs: NDArray, edges: NDArray) -> tuple[NDArray, NDArray]:
    edges = np.unique(edges)
    return np.searchsorted(edges, own, "right"), np.searchsorted(edges, theirs, "right")
