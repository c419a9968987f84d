"""The two tests behind the default method, and the rule that combines their p-values.

Neither resamples, so p-values are repeatable and go as low as a fleet's alarm budget needs.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special

SMALLEST_P = 1e-300


@dataclass(frozen=True)
class LengthTest:
    """The squared length of a displacement, against what chance alone would give."""

    excess: float
    """Squared length less `noise`: unbiased for the true squared length."""
    noise: float
    """The mean squared length that sampling gives."""
    upper: float
    """A 95% upper confidence bound on the true squared length."""
    detectable: float
    """About the smallest true squared length that the test finds four times in five at the 5% level."""
    p_value: float


def length_test(
    displacement: NDArray, covariance: NDArray, own_terms: float = 0.0, *, wobble: float = 0.0
) -> LengthTest:
    """Test the squared length of `displacement`, a sum of independent per-patient terms u.

    `covariance` is the sum of u u' and `own_terms` the sum of |u|^4. Flipping the sign of each u at
    random gives the squared length a mean of tr(V) and a variance of 2 (tr(V V) - own_terms). The tail
    is that of a normal vector with covariance V, brought to this variance.

    `wobble` is squared length that ordinary variation between weeks adds. It enters along the widest
    direction, which gives the longest tail that it could.
    """
    weights = np.clip(np.linalg.eigvalsh(covariance.astype(float)), 0, None)
    noise = float(weights.sum())
    if noise < 1e-12:
        return LengthTest(0.0, 0.0, 0.0, 0.0, 1.0)
    excess = float(displacement @ displacement) - noise
    weights *= np.sqrt(max(1 - own_terms / (weights @ weights), 0.05))
    weights[-1] += wobble
    variance, typical = 2 * weights @ weights, weights @ weights / weights.sum()
    return LengthTest(
        excess,
        noise,
        upper=float(max(excess + 1.645 * np.sqrt(variance + 4 * typical * max(excess, 0)), 0)),
        detectable=float(3 * np.sqrt(variance) + 3.6 * typical),
        p_value=weighted_chi2_sf(excess - wobble + weights.sum(), weights),
    )


def weighted_chi2_sf(x: float, weights: NDArray) -> float:
    """P(a weighted sum of independent chi-squares exceeds x), by Kuonen's (1999) saddlepoint."""
    x, weights = x / weights.max(), weights / weights.max()
    ratio = x / weights.sum()
    if not 1e-3 < ratio < 1e4:
        return 1.0 if ratio < 1 else SMALLEST_P
    if abs(ratio - 1) < 1e-3:  # The formula is 0 / 0 at the mean.
        x = 1.001 * weights.sum()
    t = optimize.brentq(
        lambda t: (weights / (1 - 2 * t * weights)).sum() - x, -len(weights) / x, 0.5 - 0.25 / max(x, 1)
    )
    shrunk = 1 - 2 * t * weights
    w = np.sign(t) * np.sqrt(2 * t * x + np.log(shrunk).sum())
    v = t * np.sqrt(2 * np.square(weights / shrunk).sum())
    return max(float(special.ndtr(-(w + np.log(v / w) / w))), SMALLEST_P)


@dataclass(frozen=True)
class MeanTest:
    """The target's mean less the reference's, for one quantity, in standard deviations."""

    difference: float
    noise: float
    """The variance that sampling gives the difference."""
    skew: float = 0.0
    allowance: float = 0.0
    """Variance from any other source."""

    @property
    def excess(self) -> float:
        return self.difference**2 - self.noise

    @property
    def z(self) -> float:
        return self.difference / (self.noise + self.allowance) ** 0.5

    @property
    def p_value(self) -> float:
        """Two-sided. The long tail is a gamma's, as a rare class in a small sample is far from normal."""
        tail = special.ndtr(-abs(self.z))
        if self.skew * self.z > 0 and abs(self.skew) > 0.01:
            shape = 4 / self.skew**2
            tail = max(tail, special.gammaincc(shape, shape + abs(self.z) * shape**0.5))
        return float(np.clip(2 * tail, SMALLEST_P, 1))

    def allowing(self, variance: float) -> Self:
        return replace(self, allowance=self.allowance + variance)


def mean_test(values: NDArray, in_target: NDArray, patients: NDArray) -> MeanTest | None:
    """Compare means, leaving out NaN. None where one side has nothing, or the values do not vary.

    The variance is the pooled one, scaled up by the correlation between a patient's images. A variance
    from the target alone would be far too small whenever a rare class happened to be absent from it.
    """
    known = ~np.isnan(values)
    values, in_target, patients = values[known].astype(float), in_target[known], patients[known]
    counts = np.bincount(in_target, minlength=2)
    if counts.min() < 2 or values.std() < 1e-6:
        return None
    values = (values - values.mean()) / values.std()
    means = np.bincount(in_target, values) / counts
    sizes = np.bincount(patients)
    correlation = 0.0
    if pairs := (sizes * (sizes - 1)).sum():
        within = values - means[in_target.astype(int)]
        products = np.square(np.bincount(patients, within)).sum() - within @ within
        correlation = float(np.clip(products / pairs / max(within.var(), 1e-12), 0, 1))
    share = np.bincount(patients, np.where(in_target, 1 / counts[1], -1 / counts[0]))
    scale = share * np.sqrt(correlation + (1 - correlation) / np.maximum(sizes, 1))
    # A patient who is imaged far more than most is often unlike them too, so their own spread counts.
    frequent = sizes > 2 * len(values) / np.count_nonzero(sizes)
    own = np.abs(np.bincount(patients, values)[frequent]) / sizes[frequent]
    scale[frequent] = share[frequent] * np.maximum(scale[frequent] / share[frequent], own)
    noise = float(scale @ scale)
    skew = np.mean(values * values * values) * (scale * scale * scale).sum() / noise**1.5
    return MeanTest(float(means[1] - means[0]), noise, float(skew))


def combine(p_values: ArrayLike, weights: list[float] | None = None) -> float:
    """One p-value from several that may depend on each other: Liu and Xie's (2020) Cauchy combination."""
    p = np.asarray(p_values, dtype=float)
    if p.size == 1:
        return float(p.item())
    # Uncapped, a p-value near 1 would cancel real evidence from the others.
    cauchy = 1 / np.tan(np.pi * np.clip(p, SMALLEST_P, 0.98))
    return float(np.arctan2(1, np.average(cauchy, weights=weights)) / np.pi)
