"""A model's performance on weighted, labelled images, for many sets of weights at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.calibration import ScoreScale
from shiftaudit.stats.reviewed import Reviewed, totals_by

_BLOCKS, _BLOCK_SIZE = 8, 50

Measures = dict[str, NDArray]
"""By name, one value for each column of weights. NaN where it is undefined."""


@dataclass(frozen=True)
class Metric:
    """An estimate with its 95% interval. With more than two classes, the name ends in `(class)`."""

    name: str
    reference: float | None
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class WeightedMetrics:
    """The positive class's metrics or, with more than two classes, each one's against the rest."""

    sample: Reviewed
    threshold: float
    prevalence: bool = False
    scale: ScoreScale | None = None
    """Where scores are risks on this scale, the Brier score is given too."""

    def __call__(self, weights: NDArray) -> Measures:
        measures: Measures = {}
        with np.errstate(invalid="ignore", divide="ignore"):
            for c, (levels, cells) in self._cells.items():
                negative, positive = np.split(totals_by(cells, weights, 2 * len(levels)), 2)
                for name, values in self._one_class(c, levels, negative, positive).items():
                    measures[self._name(name, c)] = values
        return measures

    def estimates(self, weights: NDArray | None = None) -> dict[str, float]:
        """The metrics that are defined, at one set of weights: by default, the sample's own."""
        measures = self((self.sample.weights if weights is None else weights)[:, None])
        return {
            name: min(float(values[0]), 1.0) for name, values in measures.items() if np.isfinite(values[0])
        }

    @property
    def recalls(self) -> list[str]:
        """The names of the sensitivities and the specificities."""
        return [self._name(name, c) for c in self._cells for name in ("sensitivity", "specificity")]

    def _name(self, metric: str, c: int) -> str:
        return f"{metric} ({self.sample.cohort.classes[c]})" if len(self._cells) > 1 else metric

    def _one_class(self, c: int, levels: NDArray, negative: NDArray, positive: NDArray) -> Measures:
        first = np.searchsorted(levels, self.threshold)
        hits, false_alarms = positive[first:].sum(axis=0), negative[first:].sum(axis=0)
        ppv = hits / (hits + false_alarms)
        if not self.sample.complete:
            assert self.sample.cohort.scores is not None
            flagged = self.sample.cohort.scores[:, c] >= self.threshold
            return {"PPV": ppv} if self.sample.covered[flagged & self.sample.cohort.scored].all() else {}
        positives, negatives = positive.sum(axis=0), negative.sum(axis=0)
        beaten = np.cumsum(negative, axis=0) - negative / 2
        measures = {
            "sensitivity": hits / positives,
            "specificity": negative[:first].sum(axis=0) / negatives,
            "PPV": ppv,
            "AUC": np.einsum("ij,ij->j", positive, beaten) / (positives * negatives),
        }
        if self.prevalence:
            measures["prevalence"] = positives / (positives + negatives)
        if self.scale is not None and self.scale.proportional:
            risk = self.scale.unit(levels)
            measures["Brier score"] = (risk**2 @ negative + (1 - risk) ** 2 @ positive) / (
                positives + negatives
            )
        return measures

    @cached_property
    def _cells(self) -> dict[int, tuple[NDArray, NDArray]]:
        """Each class's distinct scores, and each row's place among the negatives and then positives."""
        count, cells = self.sample.scores.shape[1], {}
        for c in range(count == 2, count):
            levels, places = np.unique(self.sample.scores[:, c], return_inverse=True)
            cells[c] = levels, places + len(levels) * (self.sample.labels == c)
        return cells


def bootstrap(draw: Callable[[int], Measures]) -> Measures:
    """Gather the replicates in blocks, which keeps a large cohort's weights small in memory."""
    blocks = [draw(_BLOCK_SIZE) for _ in range(_BLOCKS)]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def interval(replicates: NDArray, estimate: float) -> tuple[float, float]:
    """The central 95% of the replicates, stretched to hold the estimate."""
    low, high = np.quantile(replicates, [0.025, 0.975], method="weibull")
    return float(np.clip(low, 0, estimate)), float(np.clip(high, estimate, 1))
