"""From a fitted mixture to each finding's class mix, with intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shiftaudit.stats.finding import Prevalence
from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.significance import MeanTest

_POWER = 0.8


@dataclass(frozen=True)
class Estimates:
    mixture: Mixture
    alpha: float
    """The level at which one finding's change is detected."""
    drag: NDArray | float = 0.0
    """For each column, the variance that changed images may add to the standardised mean of its signal."""

    @cached_property
    def tests(self) -> dict[int, MeanTest]:
        drag = np.broadcast_to(self.drag, len(self.mixture.conditions.owner)).tolist()
        return {column: test.allowing(drag[column]) for column, test in self.mixture.tests.items()}

    def of(self, finding: int, caveat: str = "") -> Prevalence:
        conditions = self.mixture.conditions
        columns = conditions.columns[finding]
        table = self._table[:, columns.start : columns.stop]
        if len(columns) == 1:
            reference, estimate, low, high, detectable = table[:, 0].tolist()
            table = np.column_stack([[1 - reference, 1 - estimate, 1 - high, 1 - low, detectable], table])
        reference, estimate, low, high, detectable = table
        return Prevalence(conditions.classes[finding], reference, estimate, low, high, detectable, caveat)

    @cached_property
    def _table(self) -> NDArray:
        """Rows for the reference's share, the target's, its interval, and the change that can be found."""
        mixture, conditions = self.mixture, self.mixture.conditions
        pool = conditions.pool
        noise = np.full(len(conditions.owner), np.inf)
        noise[list(mixture.tests)] = [test.noise for test in mixture.tests.values()]
        spread = np.where(np.isinf(noise), np.inf, mixture.indicators[pool.compared].std(axis=0) + 1e-12)
        freedom = min(cohort.patients for cohort in pool.cohorts) - 1
        margin = special.stdtrit(freedom, 0.975) * mixture.error * np.sqrt(1 + self.drag / noise)
        margin[np.isinf(noise)] = 1
        level = self.alpha / conditions.siblings.sum(axis=0)
        detectable = (special.ndtri(_POWER) - special.ndtri(level / 2)) * spread * np.sqrt(noise + self.drag)
        estimate = mixture.estimate
        return np.array([mixture.reference, estimate, estimate - margin, estimate + margin, detectable]).clip(
            0, 1
        )
