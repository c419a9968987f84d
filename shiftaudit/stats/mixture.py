"""The target as a mixture of the reference's classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from shiftaudit.stats.finding import Prevalence
from shiftaudit.stats.pool import Pool
from shiftaudit.stats.significance import SMALLEST_P, MeanTest


@dataclass(frozen=True)
class Mixture:
    """Prevalence by matching means (Lipton et al., 2018), from a `signal` with one column per class."""

    pool: Pool
    signal: NDArray

    @cached_property
    def indicators(self) -> NDArray:
        """Noisy but unbiased class indicators: within each class, they average to that class's own."""
        signal = self.signal[:, 1:].astype(float)
        means = self.pool.class_means(signal)
        later = (signal - means[0]) @ np.linalg.pinv(means[1:] - means[0], rcond=1e-6)
        return np.column_stack([1 - later.sum(axis=1), later])

    @cached_property
    def reference(self) -> NDArray:
        if len(self.pool.labelled) == self.pool.reference.stop and not self.pool.borrows:
            return self.pool.class_sizes / self.pool.class_sizes.sum()
        return _nearest_shares(self.indicators[self.pool.reference].mean(axis=0))

    @cached_property
    def estimate(self) -> NDArray:
        return _nearest_shares(self.reference + self.pool.difference(self.indicators))

    @property
    def change(self) -> NDArray:
        return self.estimate - self.reference

    @cached_property
    def is_informative(self) -> bool:
        """Whether the signal tells some class from the rest better than chance would."""
        rows = self.pool.labelled
        own = np.diag(self.pool.class_means(self.signal)) - self.signal[rows].mean(axis=0)
        share = self.pool.class_sizes / len(rows)
        error = self.signal[rows].std(axis=0) * np.sqrt((1 - share) / self.pool.class_patients)
        return bool((own > 2 * error + 1e-9).any())

    def tests(self) -> dict[str, MeanTest]:
        """Did any class's signal move? With two classes, one column says it all."""
        columns = range(1, 2) if self.signal.shape[1] == 2 else range(self.signal.shape[1])
        tests = {f"class {c}": self.pool.mean_test(self.signal[:, c]) for c in columns}
        return {name: test for name, test in tests.items() if test}

    def residual(self, values: NDArray) -> NDArray:
        """`values` less what the class mix accounts for, so that no change of mix moves their mean."""
        known = ~np.isnan(values)
        seen = self.pool.class_means(known.astype(float))
        if not seen.all():
            return values
        return values - self.indicators @ (self.pool.class_means(np.where(known, values, 0)) / seen)

    def residual_test(self, residual: NDArray) -> MeanTest | None:
        """Test a residual, allowing for error in the class means from which it was made."""
        test = self.pool.mean_test(residual)
        return test and test.allowing(float(np.square(self.change) @ (1 / self.pool.class_patients)))

    def overshoot(self) -> float:
        """The p-value of a target that lies beyond every possible class mix."""
        unbounded = self.reference + self.pool.difference(self.indicators)
        return float(np.clip(len(unbounded) * special.ndtr(unbounded / self._error).min(), SMALLEST_P, 1))

    def prevalence(self, *, alpha: float, widening: float = 1.0, caveat: str = "") -> Prevalence:
        """The estimate for every class, with the interval's variance scaled by `widening`."""
        pool = self.pool
        margin = special.stdtrit(min(c.patients for c in pool.cohorts) - 1, 0.975) * self._error
        margin *= np.sqrt(widening)
        change_error = np.array(
            [
                np.sqrt(test.noise * widening) * column[pool.compared].std() if test else np.inf
                for column in self.indicators.T
                for test in [pool.mean_test(column)]
            ]
        )
        detectable = (special.ndtri(1 - alpha / 2) + special.ndtri(0.8)) * change_error

        def every_class(values: NDArray, absent: float) -> NDArray:
            full = np.full(len(pool.teacher.classes), absent)
            full[pool.present] = np.clip(values, 0, 1)
            return full

        return Prevalence(
            pool.teacher.classes,
            reference=every_class(self.reference, 0.0),
            estimate=every_class(self.estimate, 0.0),
            low=every_class(self.estimate - margin, 0.0),
            high=every_class(self.estimate + margin, 1.0),
            detectable=every_class(detectable, 1.0),
            caveat=caveat,
        )

    @cached_property
    def _error(self) -> NDArray:
        """The estimate's standard error: sampling of the target, and of the labelled class means."""
        pool, rows = self.pool, self.pool.labelled
        labels = pool.labels[rows]
        terms = np.zeros_like(self.indicators)
        target = self.indicators[pool.target]
        terms[pool.target] = (target - target.mean(axis=0)) / len(target)
        within = self.indicators[rows] - np.eye(len(pool.present))[labels]
        terms[rows] = within * (self.estimate / pool.class_sizes)[labels, None]
        # A small target may happen to hold none of a rare class, and so look more certain than it is.
        expected = self.estimate @ pool.class_means(np.square(self.indicators - self.estimate))
        shortfall = np.maximum(expected - target.var(axis=0), 0) / len(target)
        return np.sqrt(np.square(pool.per_patient(terms)).sum(axis=0) + shortfall + 1e-12)


def _nearest_shares(values: NDArray) -> NDArray:
    """The closest vector that is non-negative and sums to one."""
    excess = optimize.brentq(lambda t: np.maximum(values - t, 0).sum() - 1, values.min() - 2, values.max())
    shares = np.maximum(values - excess, 0)
    return shares / shares.sum()
