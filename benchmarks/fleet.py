"""False alarms and delays in a simulated fleet of 20 scanners on 3 sites.

    python -m benchmarks.fleet [false-alarms | delays] [--replicates 20] [--wobble 0 0.2] [--seed N]

False alarms need more images than there are, so they draw the chest rows with replacement, on the leading
principal components to save time. Delays draw whole real rows, none twice. With wobble, each week's odds of
a finding, of a woman and of an AP view are each multiplied by a log-normal factor with that deviation.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.accuracy import print_table
from shiftaudit.stats import Cohort, Verdict, identify
from shiftaudit.stats.components import Components
from shiftaudit.stats.monitor import Assessment, Monitor, WeeklyCohorts
from shiftaudit.stats.standards import Goal
from shiftaudit.stats.volumes import mix_change
from shiftaudit.stats.weeks import LONGEST_POOL, Budget, back_test_each, shared_wobble

SIZES = np.geomspace(30, 1000, 20).round()
SITES, BASELINE_WEEKS, WEEKS, COMPONENTS = 3, 8, 52, 96
BUDGET = Budget(1, len(SIZES), SITES)
SHIFTS = {
    "all sharpened": (Verdict.COVARIATE, 0.3, 1.0),
    "20% sharpened": (Verdict.COVARIATE, 0.3, 0.2),
    "prevalence 30% to 60%": (Verdict.PREVALENCE, 0.6, 0.0),
}


@dataclass
class Population:
    cohort: Cohort
    rng: np.random.Generator
    wobble: float
    replace: bool
    used: set[int] = field(default_factory=set)

    def week(self, size: int, prevalence: float = 0.3) -> NDArray | None:
        """The rows of one week's images, or None once the real ones have run out."""
        ill, woman, ap = expit(logit(prevalence) * np.eye(3)[0] + self.rng.normal(0, self.wobble, 3))
        attributes = self.cohort.attributes
        weights = np.where(attributes["sex"] == "F", woman, 1 - woman)
        weights *= np.where(attributes["view"] == "AP", ap, 1 - ap)
        weights[list(self.used)] = 0
        rows = []
        for label, count in enumerate(self.rng.multinomial(size, (1 - ill, ill))):
            chance = weights * (self.cohort.labels == label)
            if np.count_nonzero(chance) < count:
                return None
            rows += self.rng.choice(len(chance), count, self.replace, chance / chance.sum()).tolist()
        if not self.replace:
            self.used.update(rows)
        return np.array(rows)

    def take(self, rows: NDArray, *, labelled: bool) -> Cohort:
        part = self.cohort.take(rows)
        return part.replace(groups=np.arange(len(rows)), labels=part.labels if labelled else None)

    def weeks(self, sizes: NDArray) -> tuple[NDArray, NDArray]:
        return np.concatenate([self.week(size) for size in sizes]), np.repeat(np.arange(len(sizes)), sizes)


def monitors(baselines: list[tuple[Cohort, NDArray]], validation: Cohort) -> list[Monitor]:
    spans, labelled = [WeeklyCohorts({"": cohort}, weeks) for cohort, weeks in baselines], {"": validation}
    wobbles = shared_wobble([back_test_each(span.cohorts, span.weeks, labelled)[""] for span in spans])
    return [
        Monitor(span, {"": Goal()}, BUDGET.scanner, {"": wobble}, labelled)
        for span, wobble in zip(spans, wobbles, strict=True)
    ]


def follow(monitor: Monitor, later: Cohort, weeks: NDArray) -> Iterator[Assessment]:
    span, tracks = WeeklyCohorts({"": later}, weeks), {}
    for week in np.unique(weeks).tolist():
        past = span.between(week - LONGEST_POOL + 1, week)
        assessment = monitor.step(tracks, week, past, past)[""]
        tracks = {"": assessment.track}
        yield assessment


def false_alarms(population: Population) -> int:
    """In one year. Every other scanner's baseline has no labels, and borrows a validation set's."""
    validation = population.take(population.week(600, 0.5), labelled=True)
    counts = population.rng.poisson(SIZES[:, None], (len(SIZES), BASELINE_WEEKS + WEEKS))
    years = [population.weeks(sizes) for sizes in counts]
    baselines = [
        (population.take(rows[weeks < BASELINE_WEEKS], labelled=n % 2 == 0), weeks[weeks < BASELINE_WEEKS])
        for n, (rows, weeks) in enumerate(years)
    ]
    alarms = 0
    for (rows, weeks), monitor in zip(years, monitors(baselines, validation), strict=True):
        later = weeks >= BASELINE_WEEKS
        assessments = follow(monitor, population.take(rows[later], labelled=False), weeks[later])
        alarms += sum(assessment.level == "alarm" for assessment in assessments)
    for site in (counts[n::SITES] for n in range(SITES)):
        changes = (mix_change(week, list(site[:, :BASELINE_WEEKS])) for week in site.T[BASELINE_WEEKS:])
        alarms += sum(change.p_value < BUDGET.other for change in changes)
    return alarms


def delays(
    plain: Cohort, sharpened: Cohort, rng: np.random.Generator, wobble: float
) -> Iterator[tuple[str, str, float]]:
    """Weeks to an episode of the right kind, at 250 images a week. Infinite if none came within four."""
    population = Population(plain, rng, wobble, replace=False)
    validation = population.take(population.week(500, 0.6), labelled=True)
    rows, weeks = population.weeks(np.full(BASELINE_WEEKS, 250))
    watches = {}
    for name, labelled in (("labelled baseline", True), ("unlabelled baseline", False)):
        baseline = population.take(rows, labelled=labelled)
        watches[name] = monitors([(baseline, weeks)], validation)[0]
    for shift, (truth, prevalence, share) in SHIFTS.items():
        rest = Population(plain, rng, wobble, replace=False, used=set(population.used))
        drawn = [week for week in (rest.week(250, prevalence) for _ in range(4)) if week is not None]
        later, number = np.concatenate(drawn), np.repeat(np.arange(len(drawn)), 250) + BASELINE_WEEKS
        altered = rng.random(len(later))[:, None] < share
        target = rest.take(later, labelled=False).replace(
            features=np.where(altered, sharpened.features[later], plain.features[later]),
            scores=np.where(altered, sharpened.scores[later], plain.scores[later]),
        )
        for name, watch in watches.items():
            yield shift, name, _first(_ours(watch, target, number), truth)
        if not wobble:
            reference = watches["labelled baseline"].baseline.cohorts[""]
            paper = (
                identify(
                    reference,
                    target.take(number == week),
                    method="paper",
                    alpha=BUDGET.scanner,
                    rng=rng,
                    n_resamples=4000,
                ).verdict
                for week in np.unique(number)
            )
            yield shift, "paper's method, labelled", _first(paper, truth)


def _ours(monitor: Monitor, target: Cohort, weeks: NDArray) -> Iterator[Verdict]:
    """A harmless episode is no alarm, but it counts as found."""
    for assessment in follow(monitor, target, weeks):
        yield Verdict.NONE if assessment.track.shift.onset is None else assessment.finding.verdict


def _first(verdicts: Iterator[Verdict], truth: Verdict) -> float:
    return next((week for week, verdict in enumerate(verdicts, start=1) if verdict is truth), np.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("false-alarms", "delays"))
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--wobble", type=float, nargs="+", default=(0.0, 0.2))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    plain, sharpened = datasets.chest("block6"), datasets.chest("block6", sharpened=True)
    components = Components.fit(plain.features, COMPONENTS)
    narrow = plain.replace(features=components.values * np.sqrt(components.variances))
    for wobble in options.wobble:
        rng = np.random.default_rng([options.seed, round(100 * wobble)])
        if options.what == "false-alarms":
            years = []
            for _ in range(options.replicates):
                years.append(false_alarms(Population(narrow, rng, wobble, replace=True)))
                error = np.std(years, ddof=1) / np.sqrt(len(years)) if len(years) > 1 else np.nan
                print(
                    f"Wobble {wobble}: {np.mean(years):.2f} a year (standard error {error:.2f}) {years}",
                    flush=True,
                )
            continue
        found: dict[tuple[str, str], list[float]] = {}
        for _ in range(options.replicates):
            for shift, method, delay in delays(plain, sharpened, rng, wobble):
                found.setdefault((shift, method), []).append(delay)
        print_table(
            f"Weeks to an episode of the right kind, wobble {wobble}",
            ["Shift", "Method", "Median", "Within 1, 2 and 3 weeks"],
            [
                [
                    *key,
                    np.median(weeks),
                    " / ".join(f"{np.mean(np.array(weeks) <= n):.0%}" for n in (1, 2, 3)),
                ]
                for key, weeks in found.items()
            ],
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
