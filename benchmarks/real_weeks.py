"""Alarms on a real hospital's changing case mix, on a scanner that never changes.

    python -m benchmarks.real_weeks WHEEL [--years odd even] [--strong] [--seed N]

WHEEL is torchxrayvision's: see benchmarks.padchest. Weeks 2 to 9 are the labelled baseline, later weeks have
no labels, and the budget is that of 20 scanners. Each year is then run again, sharpened from week 14 on.
`--strong` replaces the chest model, whose AUC is 0.70, with a simulated one of 0.95.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from benchmarks import datasets, padchest
from benchmarks.accuracy import print_table
from shiftaudit import Cohort, watch

BASELINE, UPDATE, FLEET = range(2, 10), 14, 20


def strengthened(cohort: Cohort, plain: Cohort) -> Cohort:
    """The real scores, with their bias by view and their answer to sharpening, and classes further apart."""
    spread = logit(plain.scores[:, 1]).std()
    risk = expit(logit(cohort.scores[:, 1]) / spread + 1.55 * (cohort.labels - 0.5))
    return cohort.replace(scores=np.column_stack([1 - risk, risk]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--years", nargs="+", choices=("odd", "even"), default=("odd", "even"))
    parser.add_argument("--strong", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    plain, sharpened = datasets.chest("block6"), datasets.chest("block6", sharpened=True)
    if options.strong:
        plain, sharpened = strengthened(plain, plain), strengthened(sharpened, plain)
    threshold = np.quantile(plain.scores[plain.labels == 0, 1], 0.9 if options.strong else 0.7)
    rows = []
    for (number, scanner), year in padchest.scanner_years(options.wheel).items():
        if ("odd" if number % 2 else "even") not in options.years:
            continue
        drawn = dict(padchest.stand_ins(year, plain, np.random.default_rng([options.seed, number])))

        def cohort(week: int, source: Cohort, year: padchest.Year = year, drawn: dict = drawn) -> Cohort:
            part, patients = source.take(drawn[week]), [patient for patient, _ in year[week]]
            labels = part.labels if week in BASELINE else None
            return Cohort(part.features, part.scores, labels, patients, part.attributes)

        baseline = [cohort(week, plain) for week in drawn if week in BASELINE]
        later = [week for week in drawn if week >= BASELINE.stop]
        steady = watch(baseline, [cohort(week, plain) for week in later], threshold=threshold, scanners=FLEET)
        updated = [
            cohort(week, sharpened if week >= UPDATE else plain) for week in later if week < UPDATE + 3
        ]
        after = watch(baseline, updated, threshold=threshold, scanners=FLEET)[
            sum(w < UPDATE for w in later) :
        ]
        alarms = [f"week {later[w.week]}: {w.performance.ground}" for w in steady if w.level == "alarm"]
        rows.append(
            [
                number,
                scanner,
                len(steady),
                sum(week.track.harm.silent for week in steady),
                sum(week.performance.status == "holding" for week in steady),
                len(alarms),
                next((n for n, week in enumerate(after, start=1) if week.level == "alarm"), "Over 3"),
                "; ".join(alarms),
            ]
        )
    header = [
        "Year",
        "Scanner",
        "Weeks",
        "In a harmless episode",
        "Holding",
        "Alarms",
        "Weeks to catch",
        "Why",
    ]
    print_table("Real weeks", header, rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
