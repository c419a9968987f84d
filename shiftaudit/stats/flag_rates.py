"""Whether the share of flagged images has moved as a loss of performance would move it."""

from dataclasses import dataclass
from functools import cached_property

from numpy.typing import NDArray

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.readings import OperatingPoint
from shiftaudit.stats.shares import Share
from shiftaudit.stats.standards import Goal

_POOLS = (1, 2, 4, 8)
_BEYOND_CHANCE = 1.96


@dataclass(frozen=True, repr=False)
class FlagRates:
    baseline: Cohort
    target: Cohort
    """The images that were tested for a shift."""
    recent: Cohort
    ages: NDArray
    """For each of `recent`, how many weeks ago it was."""
    goal: Goal
    point: OperatingPoint | None
    """Without it, any move could be a loss."""

    @cached_property
    def before(self) -> Share:
        return Share.flagged(self.baseline, self.goal.threshold)

    @cached_property
    def now(self) -> Share:
        return Share.flagged(self.target, self.goal.threshold)

    @property
    def fell(self) -> bool:
        return self.now.errors_above(self.before) < -_BEYOND_CHANCE

    def between(self, youngest: int = 0, oldest: int = _POOLS[-1] - 1) -> Share:
        """In the weeks of these ages."""
        return Share.flagged(
            self.recent, self.goal.threshold, (self.ages >= youngest) & (self.ages <= oldest)
        )

    def could_be_a_loss(self, change: float) -> bool:
        return self.point is None or self.point.loss(change) > self.goal.tolerance

    def drift(self, start: Share, weeks: int = _POOLS[-1]) -> Share | None:
        """The rate of the shortest pool, of at most so many weeks, that seems to have left `start`."""
        for pool in self._pools(weeks):
            if (
                self.could_be_a_loss(pool.value - start.value)
                and abs(pool.errors_above(start)) > _BEYOND_CHANCE
            ):
                return pool
        return None

    def left(self, start: Share, level: float, weeks: int = 1) -> bool:
        """Whether the target, or a pool of at most so many weeks, has left `start` at this level."""
        pools = [self.now, *self._pools(weeks)[1:]]
        return any(
            self.could_be_a_loss(pool.value - start.value)
            and 2 * len(pools) * min(pool.chance_under(start), start.chance_under(pool)) < level
            for pool in pools
        )

    def _pools(self, weeks: int) -> list[Share]:
        lengths = sorted({min(length, weeks, self.ages.max(initial=0) + 1) for length in _POOLS})
        return [self.between(0, length - 1) for length in lengths]
