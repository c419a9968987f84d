"""The scale that a product's scores are on, and where a threshold falls on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

DEFAULT_THRESHOLD = 0.5
_FLOOR = 1e-7


@dataclass(frozen=True)
class ScoreScale:
    """The range that scores are given in: 0 to 1, 0 to 100, or grades and logits."""

    low: float = 0.0
    high: float = 1.0
    proportional: bool = True

    @classmethod
    def of(cls, scores: NDArray) -> Self:
        given = scores[:, 1:] if scores.shape[1] == 2 else scores
        low, high = float(np.nanmin(given)), float(np.nanmax(given))
        if low >= -1e-6 and high <= 1 + 1e-6:
            return cls()
        if low >= 0 and 10 < high <= 100:
            return cls(0, 100)
        return cls(low, max(high, low + 1), proportional=False)

    def unit(self, values: NDArray) -> NDArray:
        return (values - self.low) / (self.high - self.low)

    def threshold(self, value: float) -> float:
        """A threshold on this scale. One that only fits 0 to 1, as the default does, is taken as a share."""
        off_scale = value < 1 if self.proportional else value < self.low
        return self.low + value * (self.high - self.low) if off_scale and 0 < value < 1 else value

    def logits(self, scores: NDArray) -> NDArray:
        unit = self.unit(scores)
        if scores.shape[1] == 2 and self != ScoreScale():
            unit[:, 0] = 1 - unit[:, 1]
        logits = np.log(np.clip(unit, _FLOOR, 1)) if self.proportional else unit
        return logits - logits.mean(axis=1, keepdims=True)

    def log_odds(self, scores: NDArray) -> NDArray:
        """For two classes, the second column of `logits` less the first."""
        positive = self.unit(scores[:, 1])
        negative = scores[:, 0] if self == ScoreScale() else 1 - positive
        if not self.proportional:
            return positive - negative
        return np.log(positive.clip(_FLOOR, 1) / negative.clip(_FLOOR, 1))
