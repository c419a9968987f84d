"""From a model's scores, on whatever scale, to class probabilities that hold on the reference."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from shiftaudit.results.scale import ScoreScale

# Keeps a fit finite where the classes separate or one is absent.
_RIDGE = 0.01
_MOST_STEPS = 40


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
        ridge = _RIDGE / n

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


def fit_logistic(inputs: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
    """Slopes and intercepts for many two-class findings at once, one to a column, by Newton's method.

    This is `Calibration.fit` for two classes. Rows with NaN in either array are left out of that column.
    """
    known = ~np.isnan(inputs + labels)
    count = np.maximum(known.sum(axis=0), 1)
    centre = np.where(known, inputs, 0).sum(axis=0) / count
    x, y = (np.where(known, values, 0).astype(np.float32) for values in (inputs - centre, labels))
    spread = np.maximum(np.sqrt(np.einsum("ij,ij->j", x, x) / count), 1e-3)
    x /= spread
    ridge = _RIDGE / 2
    slope, bias = np.zeros(len(count)), special.logit((y.sum(axis=0) + 0.5) / (count + 1))
    for _ in range(_MOST_STEPS):
        p = (0.5 + 0.5 * np.tanh(x * np.float32(slope / 2) + np.float32(bias / 2))) * known
        error, weight = p - y, p * (1 - p)
        weighted = weight * x
        on_slope, on_bias = np.einsum("ij,ij->j", error, x) + ridge * slope, error.sum(axis=0) + ridge * bias
        a, b, c = np.einsum("ij,ij->j", weighted, x) + ridge, weighted.sum(axis=0), weight.sum(axis=0) + ridge
        step = np.array([c * on_slope - b * on_bias, a * on_bias - b * on_slope])
        step /= np.maximum(a * c - b * b, ridge**2)
        size = np.abs(step).max(axis=0)
        # A full step overshoots on a rare class, so the early ones are shortened.
        slope, bias = (slope, bias) - step / np.maximum(size / (1 + np.abs(slope) / 2), 1)
        if size.max(initial=0) < 0.01:
            break
    return slope / spread, bias - slope / spread * centre
