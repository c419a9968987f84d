"""The paper's experiment: how often each method finds and names a shift of a known kind."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.stats import binomtest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import MIN_PATIENTS, Finding
from shiftaudit.stats.identification import identify
from shiftaudit.stats.paper import bbsd, duo_given, mmd
from shiftaudit.stats.scenarios import Scenario, Shortage
from shiftaudit.stats.two_sample import classifier_test, means_test

DETECTORS = ("bbsd", "mmd", "duo", "classifier", "means")
IDENTIFIERS = ("paper", "auto")
METHODS = DETECTORS + IDENTIFIERS
MAX_SIZE, MAX_DRAWS = 1_000_000, 100_000


@dataclass(frozen=True)
class Rate:
    """A share of the draws, with Wilson's 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: Sequence[bool]) -> "Rate":
        low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
        return cls(sum(hits) / len(hits), float(low), float(high))


@dataclass(frozen=True)
class Cell:
    """One method on one scenario, at one target size. Tuples hold one entry per draw."""

    scenario: Scenario
    size: int
    method: str
    alarms: tuple[bool, ...] = field(default=(), repr=False)
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    """Without their layouts. Empty for a method that only detects."""
    shortage: str = ""
    """Why the data could not supply this cell, which then has no draws."""

    @property
    def correct(self) -> tuple[bool, ...]:
        return tuple(finding.verdict == self.scenario.truth for finding in self.findings)

    @property
    def detection(self) -> Rate | None:
        """With no shift, this is the rate of false alarms."""
        return Rate.of(self.alarms) if self.alarms else None

    @property
    def identification(self) -> Rate | None:
        return Rate.of(self.correct) if self.findings else None


def evaluate(
    cohort: Cohort,
    scenarios: Sequence[Scenario],
    *,
    sizes: Sequence[int] = (100, 250, 500),
    methods: Sequence[str] = IDENTIFIERS,
    draws: int = 100,
    alpha: float = 0.05,
    seed: int = 0,
    altered: Cohort | None = None,
    use_attributes: bool = True,
    n_resamples: int = 400,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Cell]:
    """Run every method on the same draws of each scenario, at each target size.

    A draw depends only on the seed, the scenario, the size and its number. So calls with other methods,
    or other features of the same rows, are paired with this one.

    cohort: labelled images to draw from.
    scenarios: the shifts to draw.
    sizes: the target's, in images.
    methods: any of `METHODS`.
    draws: for each scenario and size.
    alpha, n_resamples: as in `identify`.
    seed: 0 or more.
    altered: the same rows as `cohort` after some change to the images, for an `altered_share`.
    use_attributes: without it, attributes shape the draws but the methods do not see them.
    progress: is called with the number of draws done, and the number in all.
    """
    check_design(sizes, methods, draws, alpha, seed)
    cells: list[Cell] = []
    # The paper's method goes first, so that the detectors can reuse its MMD test.
    in_order = sorted(set(methods), key=lambda method: method != "paper")
    grid = list(product(scenarios, sizes))
    for done, (scenario, size) in enumerate(grid):
        outcomes, shortage = [], ""
        try:
            for number in range(draws):
                rng = np.random.default_rng([seed, zlib.crc32(repr(scenario).encode()), size, number])
                sides = scenario.draw(cohort, size, rng, altered=altered)
                reference, target = (
                    side if use_attributes else side.replace(attributes={}) for side in sides
                )
                draw = _Draw(reference, target, alpha, n_resamples, int(rng.integers(2**63)))
                outcomes.append({method: draw.outcome(method) for method in in_order})
                progress(done * draws + number + 1, len(grid) * draws)
        except Shortage as error:
            # Keeping the draws that did fit would favour those with a smaller shift.
            outcomes, shortage = [], str(error)
            progress((done + 1) * draws, len(grid) * draws)
        for method in methods:
            alarms = tuple(outcome[method][0] for outcome in outcomes)
            findings = tuple(finding for outcome in outcomes if (finding := outcome[method][1]))
            cells.append(Cell(scenario, size, method, alarms, findings, shortage))
    return cells


def check_design(sizes: Sequence[int], methods: Sequence[str], draws: int, alpha: float, seed: int) -> None:
    if not methods or not set(methods) <= set(METHODS):
        raise ShiftAuditError(f"Choose methods from {', '.join(METHODS)}.")
    if not sizes or not MIN_PATIENTS <= min(sizes) <= max(sizes) <= MAX_SIZE:
        raise ShiftAuditError(f"Give target sizes from {MIN_PATIENTS} to {MAX_SIZE:,}.")
    if not 1 <= draws <= MAX_DRAWS:
        raise ShiftAuditError(f"Give from 1 to {MAX_DRAWS:,} draws.")
    if seed < 0 or not 0 < alpha < 1:
        raise ShiftAuditError("Give a seed of 0 or more, and an alpha between 0 and 1.")


@dataclass
class _Draw:
    """One draw. Each test runs once, however many methods use it."""

    reference: Cohort
    target: Cohort
    alpha: float
    n_resamples: int
    seed: int
    paper: Finding | None = None

    def outcome(self, method: str) -> tuple[bool, Finding | None]:
        if method in DETECTORS:
            return self._p_value(method) < self.alpha, None
        finding = identify(
            self.reference,
            self.target,
            method="paper" if method == "paper" else "auto",
            alpha=self.alpha,
            rng=self.seed,
            n_resamples=self.n_resamples,
        )
        if method == "paper":
            self.paper = finding
        return finding.verdict.is_shift, replace(finding, layout=None)

    def _p_value(self, method: str) -> float:
        sides = self.reference, self.target
        if method == "classifier":
            return classifier_test(*sides, n_resamples=self.n_resamples, rng=self.seed).p_value
        if method == "means":
            return means_test(*sides).p_value
        if method == "duo":
            return duo_given(self._mmd, *sides).p_value
        return bbsd(*sides).p_value if method == "bbsd" else self._mmd

    @cached_property
    def _mmd(self) -> float:
        if self.paper and "features" in self.paper.p_values:
            return self.paper.p_values["features"]
        return mmd(self.reference, self.target, n_resamples=self.n_resamples, rng=self.seed).p_value
