"""Performance measured on labels, pooled over weeks and tested against references and floors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.performance import Metric
from shiftaudit.stats.rates import PooledRate, WeekPools
from shiftaudit.stats.reads import Reads
from shiftaudit.stats.standards import RECALLS, Goal, Standard, copy_the_flags

LONGEST_LABEL_POOL = 16
FEWEST_IN_SUBGROUP = 10
DOUBT = 0.05
"""A loss beyond the tolerance with a p-value under this keeps a product from `holding`."""
HOLDING_ERROR = 0.05
"""The chance that labels are said to show it `holding` when the loss is twice the tolerance."""

# How the chance of a false alarm is shared. A missed patient is the greater harm, and positives are fewer.
_SHARES = {"sensitivity": 0.7, "specificity": 0.14, "PPV": 0.02, "AUC": 0.04}
_SUBGROUPS_SHARE = 0.1
_POOLS_WORTH = 4
"""The pools overlap, so that all 16, week after week, open as many false alarms as this many tests."""
_MISSES_WEIGHT = 2.5
_MOST_DISAGREEMENTS = 50

Key = tuple[str, str, str]
"""A metric, and the attribute and value of its subgroup, which are empty for all images."""


@dataclass(frozen=True)
class MeasuredMetric:
    """One metric on the labels, with its 95% interval, beside what it is held to."""

    name: str
    estimate: float
    low: float
    high: float
    reference: float | None = None
    against: str = ""
    """Where `reference` was measured."""
    floor: float | None = None
    p_value: float | None = None
    """Of a value this far under the reference, or the floor."""
    worse: bool = False
    attribute: str = ""
    """With `value`, the subgroup, such as `view` and `PA`."""
    value: str = ""
    of_class: str = ""
    """With more than two classes, the one that is measured against the rest."""
    cases: int = 0
    """The labelled images that it rests on."""
    differs: bool = False
    """Whether a subgroup does worse than the other images of the same weeks."""

    @property
    def key(self) -> Key:
        return self.name, self.attribute, self.value

    @property
    def loss(self) -> float:
        return max([0.0, *(bar - self.estimate for bar in (self.reference, self.floor) if bar is not None)])


@dataclass(frozen=True)
class Measurement:
    """What the labels of the weeks from `first_week` to `last_week` show."""

    first_week: int
    last_week: int
    labelled: int
    missed: int
    """Labelled positives that were not flagged."""
    false_flags: int
    metrics: tuple[MeasuredMetric, ...]
    subgroups: tuple[MeasuredMetric, ...] = ()
    prevalence: Metric | None = None
    complete: bool = True
    """False if labels reach only some scores. Sensitivity and specificity are then upper bounds."""
    copied: bool = False
    """The newest labels seem to be the product's own flags, and so show nothing."""
    holding: bool = False
    """The labels put the loss within the tolerance, and rule out twice as much."""
    holds_from: int | None = None
    """The first of the fewest newest weeks that show as much, whatever came before them."""
    doubt: float = 1.0
    """The smallest p-value of any loss beyond the tolerance."""
    disagreements: tuple[int, ...] = ()
    """Rows where the label and the flag differ: misses first, and the surest first."""

    @property
    def failures(self) -> tuple[MeasuredMetric, ...]:
        return tuple(measure for measure in self.metrics + self.subgroups if measure.worse)


def measure(
    reads: Reads,
    standards: Sequence[Standard],
    goal: Goal,
    level: float,
    *,
    since: int | None = None,
    error: float = HOLDING_ERROR,
    watched: Sequence[Key] = (),
) -> Measurement:
    """Test the newest 1 to 16 labelled weeks, and describe the pool that says most.

    Args:
        reads: The labels.
        standards: What they are held to, beside the floors of `goal`.
        goal: The floors and the tolerance.
        level: The chance of a false `worse`.
        since: Only pools that begin in this week or later can show that performance holds.
        error: The chance of a false `holding`.
        watched: What must hold beside sensitivity and specificity.
    """
    recent = reads.take(reads.week >= np.unique(reads.week)[-LONGEST_LABEL_POOL:][0]) or reads
    whole = recent.take(recent.complete)
    results = [
        _Trial(WeekPools.by_week(part), standards, goal, level).result(since, error, watched)
        for part in ([whole] if whole is recent else [whole, recent])
        if part
    ]
    doubt = min(result.doubt for result in results)
    chosen = next((result for result in results if result.failures), results[0])
    return replace(chosen, doubt=doubt, holding=chosen.holding and doubt >= DOUBT)


@dataclass(frozen=True, eq=False)
class _Test:
    """One metric, overall or in one subgroup, in every pool."""

    key: Key
    rate: PooledRate
    standards: Mapping[str, PooledRate]
    floor: float | None
    tolerance: float
    level: float

    @cached_property
    def p_values(self) -> NDArray:
        """One where the estimate is within the tolerance. Only a floor binds PPV: it follows prevalence."""
        bars: list[tuple[PooledRate | float, float]] = (
            [] if self.floor is None else [(self.floor, self.floor)]
        )
        if self.key[0] != "PPV":
            bars += [(rate, rate.estimate[0] - self.tolerance) for rate in self.standards.values()]
        p = np.ones(len(self.rate.estimate))
        for standard, least in bars:
            if (under := self.rate.estimate < least).any():
                p[under] = np.minimum(p[under], self.rate.at(under).chance_to_reach(standard))
        return p

    @property
    def doubts(self) -> NDArray:
        """The p-values, made smaller where sensitivity seems to have lost twice the tolerance."""
        if self.key[0] != "sensitivity" or not self.standards:
            return self.p_values
        least = max(rate.estimate[0] for rate in self.standards.values()) - 2 * self.tolerance
        return np.where(self.rate.estimate < least, self.p_values / _MISSES_WEIGHT, self.p_values)

    def holds(self, error: float) -> NDArray:
        bars = [(rate, 2 * self.tolerance) for rate in self.standards.values()]
        sure = [self.rate.chance_to_reach(rate, margin) > 1 - error for rate, margin in bars]
        if self.floor is not None:
            sure.append(self.rate.chance_to_reach(self.floor, self.tolerance) > 1 - error)
        return np.all([self.p_values == 1, np.isfinite(self.rate.estimate), *sure], axis=0)

    def measure(self, pool: int, cases: int) -> MeasuredMetric:
        low, high = self.rate.at([pool]).interval()
        against = max(self.standards, key=lambda name: self.standards[name].estimate[0], default="")
        return MeasuredMetric(
            name=self.key[0],
            estimate=float(self.rate.estimate[pool]),
            low=low,
            high=high,
            reference=float(self.standards[against].estimate[0]) if against else None,
            against=against,
            floor=self.floor,
            p_value=float(self.p_values[pool]) if self.p_values[pool] < 1 else None,
            worse=bool(self.p_values[pool] < self.level),
            attribute=self.key[1],
            value=self.key[2],
            cases=cases,
        )


@dataclass(frozen=True)
class _Trial:
    pools: WeekPools
    standards: Sequence[Standard]
    goal: Goal
    level: float

    def result(self, since: int | None, error: float, watched: Sequence[Key]) -> Measurement:
        pools, reads = self.pools, self.pools.reads
        complete = bool(reads.complete.all())
        overall, subgroups = list(self._overall(complete)), list(self._subgroups())
        eligible = pools.first_weeks >= (pools.first_weeks[-1] if since is None else since)
        copied = copy_the_flags(reads, self.standards)
        holds = eligible & (complete and not copied)
        for test in overall + subgroups:
            if test.key in watched or test.floor is not None or test in overall[:2]:
                holds = holds & test.holds(error)
        # Specificity alone is easily kept, by flagging nothing.
        holds &= bool(overall[0].standards or overall[0].floor)

        worst = min(overall + subgroups, key=lambda test: test.p_values.min() / test.level)
        if worst.p_values.min() < worst.level:
            pool = int(np.flatnonzero(worst.p_values == worst.p_values.min())[-1])
        else:
            pool = int(np.flatnonzero(holds if holds.any() else eligible if eligible.any() else [1])[-1])
        doubts = np.min(
            [test.doubts for test in overall if test.key[0] != "AUC" or test.floor]
            + [test.doubts * len(subgroups) for test in subgroups],
            axis=0,
        )
        recovered = pools.first_weeks[holds & (np.minimum.accumulate(doubts) >= DOUBT)]
        inside = (pools.age <= pool) & ~reads.presumed
        wrong = np.flatnonzero(inside & (reads.positive != reads.flagged))
        wrong = wrong[np.lexsort((-np.abs(reads.score[wrong] - self.goal.threshold), reads.flagged[wrong]))]
        return Measurement(
            first_week=int(pools.first_weeks[pool]),
            last_week=int(pools.first_weeks[0]),
            labelled=int(inside.sum()),
            missed=int(reads.positive[wrong].sum()),
            false_flags=int(reads.flagged[wrong].sum()),
            metrics=tuple(self._measures(overall, pool, complete)),
            subgroups=tuple(self._measures(subgroups, pool, complete)),
            prevalence=prevalence_of(pools, pool) if complete else None,
            complete=complete,
            copied=copied,
            holding=bool(holds[pool]),
            holds_from=int(recovered[0]) if len(recovered) else None,
            doubt=float(doubts.min()),
            disagreements=tuple(reads.row[wrong[:_MOST_DISAGREEMENTS]].tolist()),
        )

    @cached_property
    def _recalls(self) -> dict[str, NDArray]:
        return {metric: self.pools.rate(metric).estimate for metric in RECALLS}

    def _test(self, key: Key, share: float) -> _Test:
        standards = {s.name: rate for s in self.standards if (rate := s.rate(*key))}
        floor = None if key[1] else self.goal.floor_of(key[0])
        level = self.level * share / min(len(self.pools), _POOLS_WORTH)
        return _Test(key, self.pools.rate(*key), standards, floor, self.goal.tolerance, level)

    def _overall(self, complete: bool) -> Iterator[_Test]:
        both = len(np.unique(self.pools.reads.positive)) == 2
        for metric in [*RECALLS] + ["PPV"] * both + ["AUC"] * (both and complete):
            yield self._test((metric, "", ""), _SHARES[metric])

    def _subgroups(self) -> Iterator[_Test]:
        reads, found = self.pools.reads, []
        for attribute, column in reads.subgroups.items():
            values = [value for value in np.unique(column).tolist() if value]
            found += [
                (attribute, value)
                for value in (values if len(values) > 1 else ())
                if np.count_nonzero(np.bincount(reads.patient[(column == value) & ~reads.presumed]))
                >= FEWEST_IN_SUBGROUP
            ]
        for attribute, value in found:
            for metric in RECALLS:
                yield self._test((metric, attribute, value), _SUBGROUPS_SHARE / (2 * len(found)))

    def _measures(self, tests: Sequence[_Test], pool: int, complete: bool) -> Iterator[MeasuredMetric]:
        reads = self.pools.reads
        rows = {"sensitivity": reads.positive, "specificity": ~reads.positive, "PPV": reads.flagged}
        flags_read = not (reads.presumed & reads.flagged).any()
        for test in tests:
            metric, attribute, value = test.key
            among = reads.subgroups[attribute] == value if attribute else np.ones(len(reads), bool)
            cases = int(self.pools.count(rows.get(metric, True) & among)[pool])
            if not np.isfinite(test.rate.estimate[pool]):
                continue
            found = test.measure(pool, cases)
            # A subgroup that is not under the whole is not under the rest either.
            if attribute and complete and found.estimate < self._recalls[metric][pool]:
                others = self.pools.sensitivity if metric == "sensitivity" else self.pools.specificity
                rest = others(~among).at([pool])
                lower = found.estimate < rest.estimate[0] - self.goal.tolerance
                differs = lower and test.rate.at([pool]).chance_to_reach(rest)[0] < HOLDING_ERROR / len(tests)
                found = replace(found, differs=bool(differs))
            if complete or found.worse or (metric == "PPV" and flags_read):
                yield found


def prevalence_of(pools: WeekPools, pool: int = -1) -> Metric | None:
    """The share of positives. None where every label is positive, as in a list of confirmed cases."""
    rate = pools.prevalence().at([pool])
    if not rate.estimate[0] < 1:
        return None
    return Metric("prevalence", None, float(rate.estimate[0]), *rate.interval())
