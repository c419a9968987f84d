"""Tests on counts of images: a site's mix of scanners, a scanner's silence, a share that jumped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special


@dataclass(frozen=True)
class MixChange:
    before: NDArray
    after: NDArray
    p_value: float

    @property
    def moved(self) -> float:
        """The share of the site's images that went to other scanners than before."""
        return float(np.abs(self.after - self.before).sum() / 2)


def mix_change(counts: NDArray, usual: Sequence[NDArray]) -> MixChange:
    """Compare one week's images per scanner with each scanner's weekly counts in its baseline.

    Pearson's statistic, with each scanner's variance as large as its baseline weeks or the site's show.
    """
    means = np.array([max(weeks.mean(), 0.5) if len(weeks) else 0.5 for weeks in usual])
    freedom = np.array([max(len(weeks) - 1, 0) for weeks in usual])
    own = np.array([weeks.var(ddof=1) if len(weeks) > 1 else 0 for weeks in usual]) / means
    dispersion = np.maximum(own, max(own @ freedom / max(freedom.sum(), 1), 1))
    before, total = means / means.sum(), counts.sum()
    if len(counts) < 2 or not total or not freedom.sum():
        return MixChange(before, before, 1.0)
    variance = total * before * dispersion * (1 + 1 / (freedom + 1))
    statistic = np.square(counts - total * before) @ (1 / variance) / (len(counts) - 1)
    return MixChange(before, counts / total, float(special.fdtrc(len(counts) - 1, freedom.sum(), statistic)))


def silence(weeks: int, usual: NDArray) -> float:
    """The chance of so many empty weeks in a row, for a scanner with these weekly counts."""
    return float(max(np.exp(-usual.mean() / 2), np.mean(usual == 0)) ** weeks)


def share_rose(count: int, total: int, usual: float) -> float:
    """The chance of so high a count, were its share 2 points above the usual. Less is routine."""
    return float(special.bdtrc(count - 1, total, min(usual + 0.02, 1))) if count else 1.0
