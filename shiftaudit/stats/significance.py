"""The two tests behind the default method, and the rule that combines their p-values.

Neither resamples, so p-values are repeatable and go as low as a fleet's alarm budget needs.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from shiftaudit.stats.tuning import FREQUENT_PATIENT

SMALLEST_P = 1e-300
# Uncapped, a p-value near 1 would cancel real evidence from the others.
_LARGEST_P = 0.98
_CONSTANT = 1e-6
_Z_95 = 1.645
_LEAST_VARIANCE_KEPT = 0.05
"""Of a normal vector's, where a few patients make up nearly all of the sampling error."""
_DETECTABLE_DEVIATIONS, _DETECTABLE_WEIGHTS = 3.0, 3.6
"""Near the 80% power of a non-central chi-square at the 5% level, with one degree of freedom or many."""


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
    weights *= np.sqrt(max(1 - own_terms / (weights @ weights), _LEAST_VARIANCE_KEPT))
    weights[-1] += wobble
    variance, typical = 2 * weights @ weights, weights @ weights / weights.sum()
    return LengthTest(
        excess,
        noise,
        upper=float(max(excess + _Z_95 * np.sqrt(variance + 4 * typical * max(excess, 0)), 0)),
        detectable=float(_DETECTABLE_DEVIATIONS * np.sqrt(variance) + _DETECTABLE_WEIGHTS * typical),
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
        return min(max(2 * float(tail), SMALLEST_P), 1.0)

    def allowing(self, variance: float) -> Self:
        return type(self)(self.difference, self.noise, self.skew, self.allowance + variance)


class TwoSides:
    """Which side each image is on, and whose it is."""

    def __init__(self, in_target: NDArray, patients: NDArray) -> None:
        alone = np.bincount(patients)[patients] == 1
        self._sides = np.array([~in_target, in_target], np.float32)
        self._alone = self._sides * alone
        # The images of patients who have several, patient by patient.
        self._shared = np.flatnonzero(~alone)[np.argsort(patients[~alone], kind="stable")]
        self._starts = np.unique(patients[self._shared], return_index=True)[1]
        self._side = in_target[self._shared].astype(int)

    def mean_tests(self, values: NDArray, allowance: NDArray | float = 0.0) -> dict[int, MeanTest]:
        """Compare means in each column, leaving out NaN. Columns that cannot be tested are left out.

        The variance is the pooled one, scaled up by the correlation between a patient's images. A variance
        from the target alone would be far too small whenever a rare class happened to be absent from it.
        """
        missing = np.isnan(values)
        gaps = missing.any()
        known = (~missing if gaps else np.ones((len(values), 1))).astype(np.float32)
        values = np.where(missing, 0, values) if gaps else values
        counts = np.maximum(self._sides @ known, 1)
        total = counts.sum(axis=0)
        values = (values - (values.sum(axis=0, dtype=float) / total).astype(values.dtype)).astype(np.float32)
        values *= known
        spread = np.sqrt(np.einsum("ij,ij->j", values, values) / total)
        values /= np.maximum(spread, _CONSTANT)
        means = self._sides @ values / counts
        noise, cubes = self._patient_moments(values, known, means, counts)
        skew = np.einsum("ij,ij,ij->j", values, values, values) / total * cubes / noise**1.5
        columns = np.broadcast_arrays(means[1] - means[0], noise, skew, allowance)
        rows = np.column_stack(columns).tolist()
        testable = (spread > _CONSTANT) & (counts.min(axis=0) >= 2)
        return {column: MeanTest(*rows[column]) for column in np.flatnonzero(testable).tolist()}

    def _patient_moments(
        self, values: NDArray, known: NDArray, means: NDArray, counts: NDArray
    ) -> tuple[NDArray, NDArray]:
        """The sums of the squares and cubes of each patient's standard deviation in the difference."""
        singles = self._alone @ known
        steps = np.array([[-1], [1]]) / counts
        squares, cubes = (singles * steps**2).sum(axis=0), (singles * steps**3).sum(axis=0)
        if len(self._shared):
            add = partial(np.add.reduceat, indices=self._starts)
            side, values, known = self._side, values[self._shared], known[self._shared]
            sizes, within = add(known), (values - means[side]) * known
            products = np.square(add(within)).sum(axis=0) - np.square(within).sum(axis=0)
            variance = 1 - (counts * means**2).sum(axis=0) / counts.sum(axis=0)
            pairs = (sizes * (sizes - 1)).sum(axis=0)
            correlation = np.clip(products / np.maximum(pairs * variance, 1e-12), 0, 1)
            scale = np.sqrt(sizes * (1 + (sizes - 1) * correlation))
            # A patient who is imaged far more than most is often unlike them too, so their own spread counts.
            usual = counts.sum(axis=0) / np.maximum(singles.sum(axis=0) + (sizes > 0).sum(axis=0), 1)
            scale = np.maximum(scale, np.abs(add(values)) * (sizes > FREQUENT_PATIENT * usual))
            scale *= steps[side[self._starts]]
            squares, cubes = (
                squares + (scale * scale).sum(axis=0),
                cubes + (scale * scale * scale).sum(axis=0),
            )
        return np.maximum(squares, 1e-12), cubes


def combine(p_values: Iterable[float], weights: Iterable[float] | None = None) -> float:
    """One p-value from several that may depend on each other: Liu and Xie's (2020) Cauchy combination."""
    p = list(p_values)
    if len(p) < 2:
        return float(p[0]) if p else 1.0
    shares = [1.0] * len(p) if weights is None else list(weights)
    cauchy = [1 / math.tan(math.pi * min(max(value, SMALLEST_P), _LARGEST_P)) for value in p]
    return math.atan2(sum(shares), sum(w * c for w, c in zip(shares, cauchy, strict=True))) / math.pi
