"""Sensitivity and its kin on the newest 1, 2, 3... weeks of labels, and the chance that one has fallen.

A rate is two weighted totals, of wrong and of right decisions. Each is taken as a scaled gamma variable with
its own variance, patients being the unit, and with Jeffreys' half count. With equal
weights that is the beta-binomial test.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from shiftaudit.stats.reads import Reads

_NODES = np.linspace(-7, 7, 57)
_SCORE_LEVELS = 256
# An AUC is known no better than a share among this many times the patients of its rarer class.
_AUC_WORTH = 3


@dataclass(frozen=True)
class PooledRate:
    """The share of right decisions. Each array has one value for each pool of weeks, shortest first."""

    estimate: NDArray
    """NaN where there is no decision."""
    wrong: NDArray
    """How many equally weighted patients the wrong decisions are worth."""
    right: NDArray
    tilt: NDArray
    """The weight of one wrong decision over that of one right one."""

    @classmethod
    def of(cls, shares: ArrayLike, patients: ArrayLike) -> Self:
        """Plain shares, each among so many patients."""
        shares, patients = np.atleast_1d(shares), np.asarray(patients)
        return cls(shares, (1 - shares) * patients + 0.5, shares * patients + 0.5, np.ones(len(shares)))

    def quantile(self, share: float) -> NDArray:
        """The value that the true rate lies under with this chance."""
        x = special.betaincinv(self.right, self.wrong, share)
        return x / (x + (1 - x) * self.tilt)

    def interval(self) -> tuple[float, float]:
        """The first pool's, at 95%, stretched to hold the estimate."""
        estimate, low, high = (
            float(v[0]) for v in (self.estimate, self.quantile(0.025), self.quantile(0.975))
        )
        return min(low, estimate), max(high, estimate)

    def chance_to_reach(self, standard: "PooledRate | float", margin: float = 0.0) -> NDArray:
        """The chance that the true rate is no more than `margin` under the standard's."""
        levels, chances = (
            standard.spread if isinstance(standard, PooledRate) else (np.array([standard]), np.ones(1))
        )
        levels = (levels - margin).clip(0, 1)
        x = (1 - levels) / (1 - levels + levels * self.tilt[:, None])
        return special.betainc(self.wrong[:, None], self.right[:, None], x) @ chances

    @cached_property
    def spread(self) -> tuple[NDArray, NDArray]:
        """The longest pool's possible true rates, on a grid, and the chance of each."""
        right, wrong = self.right[-1], self.wrong[-1]
        logits = np.log(right / wrong) + _NODES * np.sqrt(1 / right + 1 / wrong)
        density = right * logits - (right + wrong) * np.logaddexp(0, logits)
        return special.expit(logits - np.log(self.tilt[-1])), special.softmax(density)

    def at(self, pools: NDArray | list[int]) -> Self:
        return type(self)(self.estimate[pools], self.wrong[pools], self.right[pools], self.tilt[pools])


@dataclass(frozen=True)
class WeekPools:
    """The newest labelled week, the newest two, and so on."""

    reads: Reads
    age: NDArray
    """For each row, how many labelled weeks are newer."""
    first_weeks: NDArray

    @classmethod
    def by_week(cls, reads: Reads) -> Self:
        weeks, places = np.unique(reads.week, return_inverse=True)
        return cls(reads, len(weeks) - 1 - places, weeks[::-1])

    @classmethod
    def whole(cls, reads: Reads) -> Self:
        return cls(reads, np.zeros(len(reads), int), reads.week.min(keepdims=True))

    def __len__(self) -> int:
        return len(self.first_weeks)

    def rate(self, metric: str, attribute: str = "", value: str = "") -> PooledRate:
        """A metric by name, in the subgroup where `attribute` has `value`, if one is given."""
        if metric in ("PPV", "AUC"):
            return self.ppv() if metric == "PPV" else self.auc()
        among = self.reads.subgroups.get(attribute, np.array("")) == value if attribute else None
        return self.sensitivity(among) if metric == "sensitivity" else self.specificity(among)

    def sensitivity(self, subgroup: NDArray | None = None) -> PooledRate:
        reads = self.reads
        return self._recall(reads.positive, reads.flagged, reads.unflagged_read, subgroup)

    def specificity(self, subgroup: NDArray | None = None) -> PooledRate:
        reads = self.reads
        return self._recall(~reads.positive, ~reads.flagged, reads.flagged_read, subgroup)

    def _recall(
        self, members: NDArray, right: NDArray, read: NDArray, subgroup: NDArray | None
    ) -> PooledRate:
        if subgroup is None:
            return self._rate(members, right, read, self.reads.variance)
        # Weights were not raked to a subgroup's size, so that size is uncertain too.
        return self._rate(members & subgroup, right, read, np.square(self.reads.weight))

    def ppv(self) -> PooledRate:
        reads = self.reads
        return self._rate(reads.flagged, reads.positive, reads.flagged_read, np.square(reads.weight))

    def prevalence(self) -> PooledRate:
        reads = self.reads
        read = np.minimum(reads.unflagged_read, reads.flagged_read)
        return self._rate(np.ones(len(reads), bool), reads.positive, read, np.square(reads.weight))

    def auc(self) -> PooledRate:
        """With DeLong's variance, enlarged by as much as patients' repeats enlarge that of a total."""
        reads = self.reads
        edges = np.unique(np.sort(reads.score)[:: max(len(reads) // _SCORE_LEVELS, 1)])
        weight = reads.weight * np.minimum(reads.unflagged_read, reads.flagged_read)
        cells = (
            (2 * self.age + reads.positive) * len(edges) + np.searchsorted(edges, reads.score, "right") - 1
        )
        mass, squares = (
            np.bincount(cells, values, 2 * len(self) * len(edges)).reshape(len(self), 2, -1).cumsum(axis=0)
            for values in (weight, np.square(weight))
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            totals = mass.sum(axis=2)
            shares = mass / totals[..., None]
            below = shares.cumsum(axis=2) - shares / 2
            places = np.stack([1 - below[:, 1], below[:, 0]], axis=1)
            auc = (shares[:, 1] * places[:, 1]).sum(axis=1).clip(0, 1)
            rows = self._by_patient
            patients = np.square(totals) / self._squares(rows, reads.positive[rows], weight[rows]).T
            spread = (squares * np.square(places - auc[:, None, None])).sum(axis=2) / squares.sum(axis=2)
            variance = (spread / patients).sum(axis=1)
            worth = np.where(variance > 1e-12, auc * (1 - auc) / variance, np.inf)
            worth = np.minimum(worth, _AUC_WORTH * patients.min(axis=1))
        return replace(PooledRate.of(np.nan_to_num(auc), np.nan_to_num(worth)), estimate=auc)

    def count(self, mask: NDArray) -> NDArray:
        """The labelled images under this mask."""
        return np.bincount(self.age[mask & ~self.reads.presumed], minlength=len(self)).cumsum()

    def _rate(self, among: NDArray, right: NDArray, read: NDArray, variance: NDArray) -> PooledRate:
        """A week counts as much as it was `read` where the errors lie, so that no one error weighs a lot."""
        typical = np.bincount(right, self.reads.weight * read, 2) / np.maximum(
            np.bincount(right, read > 0, 2), 1
        )
        rows = self._by_patient[(among & (read > 0))[self._by_patient]]
        right, read = right[rows], read[rows]
        cells = right * len(self) + self.age[rows]
        totals = (
            np.bincount(cells, self.reads.weight[rows] * read, 2 * len(self)).reshape(2, -1).cumsum(axis=1)
        )
        squares = self._squares(rows, right, np.sqrt(variance[rows]) * read)
        # Half an imagined patient in each cell, so that a count of zero does not pass for certainty.
        images = max(len(rows), 1) / (np.count_nonzero(np.diff(self.reads.patient[rows])) + 1)
        imagined = images * np.where(typical > 0, typical, 1)[:, None]
        units = (squares + np.square(imagined) / 2) / (totals + imagined / 2)
        counts = (totals + imagined / 2) / units
        with np.errstate(invalid="ignore"):
            return PooledRate(totals[1] / totals.sum(axis=0), counts[0], counts[1], units[0] / units[1])

    @cached_property
    def _by_patient(self) -> NDArray:
        """The rows with each patient's together, newest first."""
        return np.argsort(self.reads.patient * len(self) + self.age)

    def _squares(self, rows: NDArray, cell: NDArray, values: NDArray) -> NDArray:
        """For each of two cells and each pool, the sum over patients of their own total squared.

        `rows` are in the order of `_by_patient`, and `cell` and `values` go with them.
        """
        squares = []
        for inside in (~cell, cell):
            own, amounts = rows[inside], values[inside]
            before = amounts.cumsum() - amounts
            is_first = np.diff(self.reads.patient[own], prepend=-1) > 0
            before -= np.maximum.accumulate(before * is_first)
            squares.append(np.bincount(self.age[own], amounts * (amounts + 2 * before), len(self)).cumsum())
        return np.array(squares)
