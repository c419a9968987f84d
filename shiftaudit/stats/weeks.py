"""Watching one scanner week after week, within a false-alarm budget.

Weeks share the baseline's sampling error, so their evidence is never added as if independent. A running
sum only picks which recent weeks to pool, and the pool is tested afresh. Every possible length of pool
has its own share of the budget, so the picking cannot raise the false-alarm rate.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import MIN_PATIENTS, Finding, Verdict
from shiftaudit.stats.identification import identify_each

Level = Literal["alarm", "ongoing", "watch", "clear", "waiting"]

WEEKS_A_YEAR = 365.25 / 7
LONGEST_POOL = 26
WATCH_LEVEL = 0.01
_SCANNERS_SHARE, _POOLED_SHARE = 0.8, 0.08
_SINGLE_WEEK_SHARE = 0.6
_MOST_BACK_TESTS = 13
# With no shift, -log p averages 1. The running sum therefore sinks, unless something holds it up.
_ALLOWANCE, _WORTH_POOLING, _MOST_EVIDENCE = 1.2, 3.0, 8.0
_STILL_THERE, _QUIET_TESTS_TO_CLOSE = 0.05, 4

# The questions that each verdict answers with yes.
_QUESTIONS = {
    Verdict.PREVALENCE: ("prevalence",),
    Verdict.COVARIATE: ("covariate",),
    Verdict.MIXED: ("covariate", "prevalence"),
    Verdict.OUTPUTS: ("outputs",),
}


@dataclass(frozen=True)
class Budget:
    """False alarms a year for a fleet, as levels for one week's tests."""

    per_year: float
    scanners: int
    sites: int

    @property
    def scanner(self) -> float:
        return min(_SCANNERS_SHARE * self.per_year / WEEKS_A_YEAR / max(self.scanners, 1), 0.5)

    @property
    def pooled(self) -> float:
        """For the labels of a site's scanners together, and of the whole fleet's."""
        return _POOLED_SHARE * self.per_year / WEEKS_A_YEAR / (self.sites + 1)

    @property
    def other(self) -> float:
        """For a site's scanner mix and its broken files, and a scanner's silence and missing scores."""
        share = 1 - _SCANNERS_SHARE - _POOLED_SHARE
        return share * self.per_year / WEEKS_A_YEAR / max(2 * (self.scanners + self.sites), 1)


@dataclass(frozen=True)
class BackTest:
    """Each of a baseline's weeks, tested against the others."""

    wobble: dict[str, float]
    """By test, the squared effect by which one week differs from the long run, beyond sampling."""
    p_values: tuple[float, ...]
    images_a_week: float

    def alarms(self, level: float) -> int:
        return sum(p < level * _SINGLE_WEEK_SHARE for p in self.p_values)


def back_test_each(
    baselines: Mapping[str, Cohort], weeks: np.ndarray, labelled: Mapping[str, Cohort]
) -> dict[str, BackTest]:
    """By finding. `weeks` numbers each image's week. The p-values allow for sampling, not yet for wobble."""
    patients = next(iter(baselines.values())).groups
    blocks, start = [], weeks.min(initial=2**31)
    for week in np.unique(weeks):
        rows = (weeks >= start) & (weeks <= week)
        if len(np.unique(patients[rows])) >= MIN_PATIENTS:
            blocks.append(rows)
            start = week + 1
    excess: dict[str, dict[str, list[float]]] = {name: {} for name in baselines}
    p_values: dict[str, list[float]] = {name: [] for name in baselines}
    for rows in blocks[-_MOST_BACK_TESTS:]:
        # A patient on both sides would make the week look closer to the rest than it is.
        others = ~np.isin(patients, patients[rows])
        sides = (take_each(baselines, side) for side in (others, rows))
        exposure = exposure_of(weeks[rows]) + exposure_of(weeks[others])
        for name, finding in identify_each(*sides, labelled=labelled or None, alpha=1e-300).items():
            if finding.verdict is not Verdict.INSUFFICIENT_DATA:
                p_values[name].append(finding.p_values["overall"])
                for test, value in finding.excess.items():
                    excess[name].setdefault(test, []).append(value / exposure)
    images = len(weeks) / max(len(np.unique(weeks)), 1)
    return {
        name: BackTest({test: float(np.mean(v)) for test, v in own.items()}, tuple(p_values[name]), images)
        for name, own in excess.items()
    }


def take_each(cohorts: Mapping[str, Cohort], rows: np.ndarray) -> dict[str, Cohort]:
    """These rows of each of a product's findings. What the findings share is copied once."""
    shared = next(iter(cohorts.values())).take(rows)

    def own(cohort: Cohort) -> dict[str, np.ndarray | None]:
        fields = {name: getattr(cohort, name) for name in ("scores", "labels", "weights", "thresholds")}
        return {name: None if values is None else values[rows] for name, values in fields.items()}

    return {name: shared.replace(classes=cohort.classes, **own(cohort)) for name, cohort in cohorts.items()}


def shared_wobble(back_tests: Sequence[BackTest]) -> list[dict[str, float]]:
    """Each scanner's wobble, steadied by the fleet's: eight weeks alone say little about a variance.

    A larger scanner measures its wobble better, so it weighs more in the
    fleet's mean, and its own figure counts for more where that is the higher.
    """
    fleet, sizes = {}, [test.images_a_week for test in back_tests]
    for name in {name for test in back_tests for name in test.wobble}:
        pairs = [
            (t.wobble[name], min(n, 300) ** 2)
            for t, n in zip(back_tests, sizes, strict=True)
            if name in t.wobble
        ]
        values, weights = np.array(pairs).T
        fleet[name] = max(float(np.average(values, weights=weights)), 0.0)
    return [
        {name: base + max(test.wobble.get(name, 0) - base, 0) * n / (n + 100) for name, base in fleet.items()}
        for test, n in zip(back_tests, sizes, strict=True)
    ]


def first_of_enough(week: int, weeks: np.ndarray, patients: np.ndarray) -> int:
    """The first of the fewest weeks, ending with this one, that hold enough patients for a test.

    So a small scanner is assessed every week, on a window that rolls. A week without images is left alone.
    """
    if not (weeks == week).any():
        return week
    last_seen = np.full(patients.max() + 1, weeks.min() - 1)
    np.maximum.at(last_seen, patients, weeks)
    return int(max(np.sort(last_seen)[-MIN_PATIENTS:][0], weeks.min()))


def exposure_of(weeks: np.ndarray) -> float:
    """The share of one week's wobble that is left in a mean over these images' weeks."""
    return float(np.square(np.unique(weeks, return_counts=True)[1] / len(weeks)).sum())


@dataclass(frozen=True)
class Memory:
    """What one week's audit of a scanner hands to the next. Weeks are consecutive integers."""

    run: tuple[int, ...] = ()
    """The first week of each test since the running sum was last zero, or of each quiet one in an episode."""
    evidence: float = 0.0
    onset: int | None = None
    """Set while an episode is open."""
    questions: tuple[str, ...] = ()
    """What the open episode has already raised an alarm for."""

    def earliest(self, week: int) -> int:
        """The first week that this week's audit may pool."""
        return max(min(self.run, default=week), week - LONGEST_POOL + 1)


@dataclass(frozen=True)
class ShiftOutcome:
    finding: Finding
    level: Level
    first_week: int
    """The finding is about the weeks from this one on."""
    threshold: float
    """The p-value below which the finding raises, or keeps up, an alarm."""
    memory: Memory
    onset: int | None = None
    latest: Finding | None = None
    """The finding on the newest images alone."""


Test = Callable[[int, float], Finding]
"""Tests the weeks from the one given to this one, at the alpha given."""


@dataclass(frozen=True)
class Detector:
    """Decides which weeks to test together, and whether a shift opens, continues or closes an episode."""

    level: float
    """The chance of a false alarm in one week."""

    def step(self, memory: Memory, week: int, start: int, test: Test) -> ShiftOutcome:
        """Audit `week`, whose own test takes the weeks from `start` on: see `first_of_enough`."""
        run = (*(first for first in memory.run if first >= memory.earliest(week)), start)
        watch_level = max(WATCH_LEVEL, self.level)
        latest = test(start, watch_level if memory.onset is None else max(_STILL_THERE, watch_level))
        if latest.verdict is Verdict.INSUFFICIENT_DATA:
            return ShiftOutcome(latest, "waiting", start, self.alarm_below(1), memory, memory.onset)
        if memory.onset is not None:
            return replace(self._continue_episode(memory, run, latest, test), latest=latest)

        p_value = latest.p_values["overall"]
        evidence = float(np.clip(memory.evidence - np.log(p_value) - _ALLOWANCE, 0, _MOST_EVIDENCE))
        finding, first, below = latest, start, self.alarm_below(1)
        if p_value >= below and len(run) > 1 and evidence > _WORTH_POOLING:
            pooled = test(run[0], watch_level / 2)
            if pooled.verdict.is_shift and pooled.p_values["overall"] < p_value:
                finding, first, below = pooled, run[0], self.alarm_below(len(run))
        if finding.p_values["overall"] < below and not finding.negligible:
            # One clear week dates the change itself, unless the weeks before it had been building up.
            onset = run[0] if memory.evidence > _WORTH_POOLING else first
            opened = Memory(onset=onset, questions=_questions(finding))
            return ShiftOutcome(finding, "alarm", first, below, opened, onset, latest)
        carried = Memory(run=run, evidence=round(evidence, 2)) if evidence > 0 else Memory()
        if finding.verdict.is_shift:
            return ShiftOutcome(finding, "watch", first, below, carried, first, latest)
        return ShiftOutcome(finding, "clear", first, below, carried, None, latest)

    def _continue_episode(
        self, memory: Memory, quiet: tuple[int, ...], latest: Finding, test: Test
    ) -> ShiftOutcome:
        """One episode is one alarm. A second kind of shift within it is news, and raises another."""
        finding, first, below = latest, quiet[-1], _STILL_THERE
        if not finding.verdict.is_shift and len(quiet) > 1:
            pooled = test(quiet[0], _STILL_THERE)
            if pooled.verdict.is_shift:
                finding, first = pooled, quiet[0]
            elif len(quiet) >= _QUIET_TESTS_TO_CLOSE and pooled.p_values.get("overall", 1) > 0.2:
                return ShiftOutcome(latest, "clear", first, below, Memory())
        memory = replace(memory, run=() if finding.verdict.is_shift else quiet)
        if not finding.verdict.is_shift or finding.negligible:
            return ShiftOutcome(finding, "watch", first, below, memory, memory.onset)
        p = finding.p_values | {
            "prevalence": finding.p_values.get(
                "prevalence_despite_images", finding.p_values.get("prevalence", 1)
            )
        }
        news = tuple(
            q for q in _questions(finding) if q not in memory.questions and p[q] < self.alarm_below(1)
        )
        if news:
            return ShiftOutcome(
                finding, "alarm", first, below, replace(memory, questions=memory.questions + news), first
            )
        return ShiftOutcome(finding, "ongoing", first, below, memory, memory.onset)

    def alarm_below(self, tests: int) -> float:
        """The level for a pool of this many consecutive tests. Over all lengths, these sum to `level`."""
        if tests == 1:
            return self.level * _SINGLE_WEEK_SHARE
        return self.level * (1 - _SINGLE_WEEK_SHARE) / (tests * (tests - 1))


def _questions(finding: Finding) -> tuple[str, ...]:
    unnamed = tuple(name for name in ("covariate", "scores") if finding.p_values.get(name, 1) < 0.05)
    return _QUESTIONS.get(finding.verdict, unnamed)
