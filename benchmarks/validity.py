"""What the default method does beyond the scenarios: no shift, real vendors, distorted scores, root cause.

python -m benchmarks.validity [no-shift | scores | causes] [--draws N] [--seed N]

All on the default encoder layer.
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.accuracy import percent, print_table
from benchmarks.datasets import DEFAULT_LAYER
from shiftaudit import read_image
from shiftaudit.imaging.properties import measure_properties
from shiftaudit.stats import Cohort, Finding, Verdict, identify
from shiftaudit.stats.scenarios import Scenario

UNCHANGED = Scenario(Verdict.NONE, 1500, (0.7, 0.3), (0.7, 0.3))


def by_patient(cohort: Cohort, sizes: tuple[int, int], rng: np.random.Generator) -> list[Cohort]:
    patients = rng.permutation(np.unique(cohort.groups))
    return [cohort.take(np.isin(cohort.groups, part)) for part in np.split(patients, np.cumsum(sizes))[:2]]


def tally(findings: Iterable[Finding]) -> str:
    counts = Counter(finding.verdict.value for finding in findings)
    return ", ".join(f"{verdict} {count / counts.total():.0%}" for verdict, count in counts.most_common())


def no_shift(draws: int, rng: np.random.Generator) -> None:
    chest, patients = datasets.chest(DEFAULT_LAYER), datasets.chest(DEFAULT_LAYER, grouped=True)
    children, screening = datasets.pediatric(DEFAULT_LAYER), datasets.mammography()
    rare = Scenario(Verdict.NONE, 1000, (0.97, 0.03), (0.97, 0.03))
    small = replace(UNCHANGED, reference_size=500)
    cases = {
        "Single images, 500 against 30": (2, lambda: small.draw(chest, 30, rng)),
        "Single images, 500 against 250": (2, lambda: small.draw(chest, 250, rng)),
        "Whole patients, 400 against 30": (2, lambda: by_patient(patients, (400, 30), rng)),
        "Whole patients, 400 against 200": (2, lambda: by_patient(patients, (400, 200), rng)),
        "3% prevalence, 1,000 against 100": (1, lambda: rare.draw(chest, 100, rng)),
        "Three classes, 800 against 5,000": (0.3, lambda: by_patient(children, (800, 5000), rng)),
        "Scores alone, 1,000 against 250 exams": (4, lambda: by_patient(screening, (1000, 250), rng)),
        "Scores alone, 1,600 against 1,600 exams": (4, lambda: by_patient(screening, (1600, 1600), rng)),
    }
    rows = []
    for name, (share, draw) in cases.items():
        p = np.array([identify(*draw()).p_values["overall"] for _ in range(round(share * draws))])
        rows.append([name, len(p), percent(p < 0.05), percent(p < 0.01), int((p < 0.001).sum())])
    print_table(
        "Verdicts other than none, with no shift",
        ["Data", "Draws", "At 0.05, %", "At 0.01, %", "Count at 0.001"],
        rows,
    )


def scores(draws: int, rng: np.random.Generator) -> None:
    vendors, rows = {name: datasets.mammography(name) for name in datasets.VENDORS}, []
    for name, cohort in vendors.items():
        cells = []
        for exams in (250, 1600):
            pairs = (by_patient(vendors["A"], (1600, exams), rng) for _ in range(draws))
            if name != "A":
                pairs = ((reference, by_patient(cohort, (exams, 0), rng)[0]) for reference, _ in pairs)
            cells.append(tally(identify(*pair) for pair in pairs))
        rows.append([name, *cells])
    print_table(
        "Mammography scores against 1,600 exams from vendor A", ["Target", "250 exams", "1,600 exams"], rows
    )

    chest, rows = datasets.chest(DEFAULT_LAYER), []
    distortions = {
        "Logit + 0.5": lambda s: expit(logit(s) + 0.5),
        "Logit doubled": lambda s: expit(2 * logit(s)),
        "Square root": np.sqrt,
    }
    for name, distort in distortions.items():
        pairs = (UNCHANGED.draw(chest, 250, rng) for _ in range(draws))
        rows.append([name, tally(identify(r, Cohort(t.features, distort(t.scores[:, 1]))) for r, t in pairs)])
    print_table("Distorted scores on 250 unchanged chest images", ["Distortion", "Verdicts"], rows)


def causes(draws: int, rng: np.random.Generator) -> None:
    """A sharpened image carries a new software version or, in the rows that say so, no sign in its header."""
    images = [
        read_image(datasets.root() / "chest" / name) for name in datasets.columns("chest/index.csv")["file"]
    ]

    def described(*, sharpened: bool, version: str) -> Cohort:
        cohort = datasets.chest(DEFAULT_LAYER, sharpened=sharpened)
        measured = [
            measure_properties((x + 0.5 * (x - ndimage.uniform_filter(x, 5))).clip(0, 1) if sharpened else x)
            for x in images
        ]
        return cohort.replace(
            attributes=cohort.attributes | {"software_version": np.full(len(cohort), version)},
            properties={name: np.array([m[name] for m in measured]) for name in measured[0]},
        )

    plain, silent = described(sharpened=False, version="1"), described(sharpened=True, version="1")
    declared = silent.replace(attributes=silent.attributes | {"software_version": np.full(len(silent), "2")})
    rows = []
    for scenario in datasets.scenarios("chest"):
        if scenario.truth not in (Verdict.COVARIATE, Verdict.MIXED):
            continue
        variants = [("", None, {scenario.attribute})]
        if scenario.altered_share:
            variants = [("", declared, {"software_version"}), (", no header", silent, {"sharpness", "noise"})]
        for suffix, altered, truth in variants:
            findings = (identify(*scenario.draw(plain, 250, rng, altered=altered)) for _ in range(draws))
            found = [f.explanation.causes for f in findings if f.explanation.origin]
            first = [bool(ranked) and ranked[0].name in truth for ranked in found]
            name = scenario.describe(plain.classes).replace("altered", "sharpened")
            rows.append([name + suffix, len(found), percent(first, 0)])
    print_table("Root cause at 250 images", ["Scenario", "Detections", "True cause first, %"], rows)


def main() -> None:
    parts = {"no-shift": no_shift, "scores": scores, "causes": causes}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=parts)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with threadpool_limits(1):
        parts[options.what](options.draws, np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
