"""From a model's scores, on whatever scale, to class probabilities that hold on the reference."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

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


@dataclass(frozen=True)
class Calibration:
    """Vector scaling with bias (Guo et al., 2017): softmax(slope * centred log score + bias)."""

    scale: ScoreScale
    slope: NDArray
    bias: NDArray

    @classmethod
    def fit(cls, scores: NDArray, labels: NDArray) -> Self:
        scale = ScoreScale.of(scores)
        logits = scale.logits(scores).T
        count, n = logits.shape
        centre, spread = logits.mean(axis=1), np.maximum(logits.std(axis=1), 1e-3)
        standard = (logits - centre[:, None]) / spread[:, None]
        truth = np.arange(count)[:, None] == labels
        ridge = 0.01 / n  # Keeps the fit finite where the classes separate or one is absent.

        def loss(theta: NDArray) -> tuple[float, NDArray]:
            log_p = special.log_softmax(theta[:count, None] * standard + theta[count:, None], axis=0)
            error = np.exp(log_p) - truth
            gradient = np.concatenate([(error * standard).mean(axis=1), error.mean(axis=1)])
            return -log_p[truth].mean() + ridge * theta @ theta / 2, gradient + ridge * theta

        theta = optimize.minimize(loss, np.zeros(2 * count), jac=True, method="L-BFGS-B").x
        slope = theta[:count] / spread
        return cls(scale, slope, theta[count:] - slope * centre)

    def __call__(self, scores: NDArray) -> NDArray:
        return special.softmax(self.slope * self.scale.logits(scores) + self.bias, axis=1)
