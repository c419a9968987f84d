"""How soon `watch` catches a failing model, how often it errs, and how many reads a review needs.

    python -m benchmarks.failures {delays,false-alarms,search,reads} [--runs 100] [--seed N]

Models are simulated, apart from those of `reads`. Every scanner has its share of a 20-scanner budget.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtri
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.accuracy import print_table
from shiftaudit import Cohort, review_sample, watch
from shiftaudit.stats.rates import WeekPools
from shiftaudit.stats.reads import Reads
from shiftaudit.stats.standards import TOLERANCE

FLEET, BASELINE_WEEKS, WIDTH = 20, 8, 12
FAILURES = ("misses", "false flags", "one subgroup", "no result", "slow slide", "swapped version")
LABELLING = {"all": (1, 1), "flagged first": (0.8, 0.25), "none": (0, 0)}
"""The chance of a label for a flagged image, and for an unflagged one."""


@dataclass(frozen=True)
class Clinic:
    """The model reads the first feature, with noise of its own, and flags at 0.5."""

    patients: int = 50
    prevalence: float = 0.48
    sensitivity: float = 0.91
    specificity: float = 0.88
    labelling: tuple[float, float] = (1, 1)
    embedded: bool = False
    failure: str = ""
    severity: float = 0.0
    """The share of patients, or of their signal, that the failure touches."""

    def week(self, rng: np.random.Generator) -> Cohort:
        n = self.patients
        ill, portable = rng.random(n) < self.prevalence, rng.random(n) < 0.4
        well_mean, ill_mean = -ndtri(self.specificity), ndtri(self.sensitivity)
        features = rng.standard_normal((n, WIDTH))
        features[:, 0] = 0.8 * features[:, 0] + np.where(ill, ill_mean, well_mean)
        features[:, 1] += 3 * portable
        reading, touched = features[:, 0] + 0.6 * rng.standard_normal(n), rng.random(n) < self.severity
        as_well, as_ill = (mean + rng.standard_normal(n) for mean in (well_mean, ill_mean))
        reading = {
            "": reading,
            "misses": np.where(touched & ill, as_well, reading),
            "false flags": np.where(touched & ~ill, as_ill, reading),
            "one subgroup": np.where(ill & portable & (rng.random(n) < 2 * self.severity), as_well, reading),
            "no result": np.where(touched & ill, np.nan, reading),
            "slow slide": reading - 3 * self.severity,
            # The scores keep their distribution, and some go to the wrong patients.
            "swapped version": np.where(touched, rng.permutation(reading), reading),
        }[self.failure]
        labelled = rng.random(n) < np.where(reading >= 0, *self.labelling)
        return Cohort(
            features if self.embedded else None,
            expit(reading),
            np.where(labelled, ill, -1),
            attributes={"view": np.where(portable, "AP", "PA")},
        )

    def weeks(self, count: int, rng: np.random.Generator) -> list[Cohort]:
        return [self.week(rng) for _ in range(count)]

    def true_loss(self) -> float:
        """A positive with no result counts as missed."""
        many = replace(self, patients=40_000, labelling=(1, 1), embedded=False).week(np.random.default_rng(0))
        flagged = many.scores[:, 1] >= 0.5
        recalls = flagged[many.labels == 1].mean(), 1 - flagged[many.labels == 0].mean()
        return max(self.sensitivity - recalls[0], self.specificity - recalls[1])


def delays(runs: int, rng: np.random.Generator) -> None:
    rows = []
    for before, after, weekly, known in ((0.91, 0.59, 24, 200), (0.9, 0.75, 25, 1000), (0.9, 0.75, 25, 200)):
        clinic, waits = Clinic(2 * weekly, 0.5, before), []
        for _ in range(runs):
            baseline = replace(clinic, patients=2 * known // BASELINE_WEEKS).weeks(BASELINE_WEEKS, rng)
            later = clinic.weeks(4, rng) + replace(clinic, sensitivity=after).weeks(12, rng)
            statuses = [week.performance.status for week in watch(baseline, later, scanners=FLEET)[4:]]
            waits.append(statuses.index("worse") + 1 if "worse" in statuses else np.inf)
        within = [f"{np.mean(np.array(waits) <= weeks):.0%}" for weeks in (2, 4, 8)]
        rows.append([f"{before:.0%} to {after:.0%}", weekly, known, np.median(waits), *within])
    header = [
        "Sensitivity",
        "Positives a week",
        "In the baseline",
        "Median",
        "Within 2",
        "Within 4",
        "Within 8",
    ]
    print_table("Weeks to `worse`", header, rows)


def false_alarms(runs: int, rng: np.random.Generator) -> None:
    """Each run is one scanner's year. Its flagged cases are labelled first."""
    alarms, statuses, levels = [], Counter(), Counter()
    for _ in range(runs):
        size = int(np.exp(rng.uniform(np.log(30), np.log(400))))
        clinic = Clinic(size, rng.uniform(0.1, 0.5), embedded=rng.random() < 0.5)
        validation = replace(clinic, patients=600, prevalence=0.5).week(rng)
        clinic = replace(clinic, labelling=LABELLING["flagged first"])
        year = watch(
            clinic.weeks(BASELINE_WEEKS, rng), clinic.weeks(52, rng), labelled=validation, scanners=FLEET
        )
        alarms.append(sum(week.level == "alarm" for week in year))
        statuses.update(week.performance.status.value for week in year)
        levels.update(week.level for week in year)
    error = FLEET * np.std(alarms) / np.sqrt(runs)
    print(f"{FLEET * np.mean(alarms):.2f} alarms a year for the fleet (standard error {error:.2f})")
    for counts in (statuses, levels):
        print({name: f"{count / counts.total():.1%}" for name, count in counts.most_common()})


def search(runs: int, rng: np.random.Generator) -> None:
    """Random clinics and failures. A week counts if its true loss is over twice the tolerance."""
    tally: dict[tuple[str, str], Counter] = {}
    for run in range(runs):
        failure, labelling = (
            FAILURES[run % len(FAILURES)],
            list(LABELLING)[run // len(FAILURES) % len(LABELLING)],
        )
        size = int(np.exp(rng.uniform(np.log(50), np.log(400))))
        clinic = Clinic(
            size, *rng.uniform((0.15, 0.75, 0.75), (0.5, 0.95, 0.95)), embedded=rng.random() < 0.5
        )
        baseline, severity = clinic.weeks(BASELINE_WEEKS, rng), rng.uniform(0.15, 0.6)
        clinic = replace(clinic, labelling=LABELLING[labelling])
        steps = np.arange(1, 9) / 8 if failure == "slow slide" else np.ones(8)
        failing = [replace(clinic, failure=failure, severity=severity * step) for step in steps]
        later = clinic.weeks(4, rng) + [week.week(rng) for week in failing]
        losses = {week: week.true_loss() for week in set(failing)}
        for week, truth in zip(watch(baseline, later, scanners=FLEET)[4:], failing, strict=True):
            if losses[truth] > 2 * TOLERANCE:
                holding = week.performance.status == "holding"
                seen = "all, with embeddings" if clinic.embedded else "all, scores alone"
                for key in ((labelling, failure), (labelling, "all"), (labelling, seen)):
                    tally.setdefault(key, Counter())[week.performance.basis if holding else "other"] += 1
    print_table(
        "Weeks that read `holding` with a true loss of over 10 points",
        ["Labels", "Failure", "Weeks", "As measured", "As an estimate"],
        [
            [
                *key,
                weeks.total(),
                *(f"{weeks[basis] / weeks.total():.1%}" for basis in ("measured", "estimated")),
            ]
            for key, weeks in sorted(tally.items())
        ],
    )


def reads(runs: int, rng: np.random.Generator) -> None:
    """The squared errors of sensitivity and specificity from 200 reads, with risks learnt on other images."""
    children = datasets.pediatric()
    pneumonia = Cohort(scores=1 - children.scores[:, 0], labels=children.labels > 0)
    rows = []
    for name, cohort, specificity in (
        ("Mammography", datasets.mammography(grouped=False), 0.9),
        ("Chest", datasets.chest().replace(features=None), 0.7),
        ("Pediatric", pneumonia, 0.9),
    ):
        threshold = np.quantile(cohort.scores[cohort.labels == 0, 1], specificity)
        errors: list[list[NDArray]] = [[], [], []]
        for _ in range(runs):
            reference, target = (
                cohort.take(half) for half in np.array_split(rng.permutation(len(cohort)), 2)
            )
            designs = ({"stratified": False}, {}, {"reference": reference})
            for design, own in zip(designs, errors, strict=True):
                drawn, inverse = review_sample(target, 200, threshold=threshold, rng=rng, **design)
                sample = target.replace(weights=np.bincount(drawn, inverse, len(target)))
                own.append(_recalls(sample, threshold) - _recalls(target, threshold))
        random, by_flag, by_risk = (np.nanmean(np.square(own), axis=0).sum() for own in errors)
        rows.append([name, f"{random / by_risk:.1f}", f"{by_flag / by_risk:.1f}"])
    print_table(
        "Times fewer reads, choosing by risk", ["Scores", "Than at random", "Than by flag alone"], rows
    )


def _recalls(cohort: Cohort, threshold: float) -> NDArray:
    pools = WeekPools.whole(Reads.of(cohort, threshold))
    return np.array([pools.sensitivity().estimate[0], pools.specificity().estimate[0]])


def main() -> None:
    parts = {"delays": delays, "false-alarms": false_alarms, "search": search, "reads": reads}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=parts)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    parts[options.what](options.runs, np.random.default_rng(options.seed))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
