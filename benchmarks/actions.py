"""Recalibration, expected impact and the concept test, each reached through `identify` as a user would.

Run `python -m benchmarks.actions`. It prints Markdown, and `--plot FILE` draws the calibration curves.
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats import Cohort, Correction, Verdict, cpmcn, identify, recalibrate
from shiftaudit.stats.impact import expected_impact
from shiftaudit.stats.observed import observed_performance
from shiftaudit.stats.scenarios import Scenario

SIZE, THRESHOLD = 500, 0.5
MEASURES = ("sensitivity", "specificity", "PPV", "AUC")
APPENDIX_A = {
    "Prevalence shift": Scenario(Verdict.PREVALENCE, 1500, (0.7, 0.3), (0.4, 0.6)),
    "Acquisition update": Scenario(Verdict.COVARIATE, 1500, (0.7, 0.3), (0.7, 0.3), altered_share=1),
    "Both": Scenario(Verdict.MIXED, 1500, (0.7, 0.3), (0.4, 0.6), altered_share=1),
}


def table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def reliability(risk: NDArray, labels: NDArray) -> NDArray:
    """Mean risk and share of positives, in each tenth of the risks."""
    return np.array([(risk[i].mean(), labels[i].mean()) for i in np.array_split(np.argsort(risk), 10)]).T


def miscalibration(risks: list[NDArray], labels: list[NDArray]) -> str:
    gaps = [np.diff(reliability(*draw), axis=0) for draw in zip(risks, labels, strict=True)]
    return f"{np.square(np.subtract(risks, labels)).mean():.3f} / {np.abs(gaps).mean():.3f}"


def recalibration(draws: int, rng: np.random.Generator, plot: str | None) -> None:
    """The paper's appendix A. The forced correction is what applying equation 1 blindly would give."""
    chest, sharpened = datasets.chest(), datasets.chest(sharpened=True)
    figure, rows = Figure(figsize=(9, 3.2), layout="constrained"), []
    for axes, (name, scenario) in zip(figure.subplots(1, 3, sharey=True), APPENDIX_A.items(), strict=True):
        calibrated, forced, offered, labels, refused = [], [], [], [], 0
        for _ in range(draws):
            reference, target = scenario.draw(chest, SIZE, rng, altered=sharpened)
            finding, scores = identify(reference, target), target.scores[:, 1]
            before = finding.prevalence.reference
            weights = cpmcn(finding.calibration(target.scores), before) / before
            calibrated.append(Correction(finding.calibration, np.ones(2))(scores))
            forced.append(Correction(finding.calibration, weights)(scores))
            labels.append(target.labels)
            try:
                offered.append(recalibrate(finding, scores))
            except ShiftAuditError:
                offered.append(calibrated[-1])
                refused += 1
        cells = [miscalibration(risks, labels) for risks in (calibrated, forced, offered)]
        rows.append([name, *cells, f"{refused / draws:.0%}"])
        axes.plot([0, 1], [0, 1], ":", color="grey")
        for label, risks in (
            ("Calibrated on the reference", calibrated),
            ("Then equation 1, forced", forced),
        ):
            axes.plot(*reliability(np.ravel(risks), np.ravel(labels)), "o-", markersize=3, label=label)
        axes.set(title=f"{name}\nrefused in {refused / draws:.0%}", xlabel="Predicted risk")
    figure.axes[0].set_ylabel("Share truly positive")
    figure.axes[0].legend(frameon=False, loc="lower right", fontsize=8)
    if plot:
        figure.savefig(plot, dpi=90)
    header = ["Shift", "Calibrated only", "Equation 1, forced", "`recalibrate`", "Refused"]
    table("Recalibration: Brier score / calibration error", header, rows)


def truth(scenario: Scenario, cohort: Cohort, altered: Cohort) -> dict[str, float]:
    """The metrics of the population that the scenario draws its target from."""
    has = scenario.holders(cohort) if scenario.attribute else np.zeros(len(cohort), bool)
    shares = np.outer(scenario.target_prevalence, [1 - scenario.attribute_share, scenario.attribute_share])
    cells = 2 * cohort.labels + has
    weights = np.outer(
        [1 - scenario.altered_share, scenario.altered_share],
        shares.ravel()[cells] / np.bincount(cells)[cells],
    ).ravel()
    scores, labels, values = np.vstack([cohort.scores, altered.scores]), np.tile(cohort.labels, 2), {}
    for c in range(len(cohort.classes) == 2, len(cohort.classes)):
        ill, flagged = labels == c, scores[:, c] >= THRESHOLD
        suffix = f" ({cohort.classes[c]})" if len(cohort.classes) > 2 else ""
        values |= {
            f"sensitivity{suffix}": np.average(flagged[ill], weights=weights[ill]),
            f"specificity{suffix}": np.average(~flagged[~ill], weights=weights[~ill]),
            f"PPV{suffix}": np.average(ill[flagged], weights=weights[flagged]),
            f"AUC{suffix}": roc_auc_score(ill, scores[:, c], sample_weight=weights),
        }
    return values


def impact_row(
    scenario: Scenario, cohort: Cohort, altered: Cohort, draws: int, rng: np.random.Generator
) -> list[str]:
    """For each measure: the error, the error of assuming no change, and the interval's coverage and width."""
    true, answered = truth(scenario, cohort, altered), 0
    results: dict[str, list[tuple[float, ...]]] = {name: [] for name in MEASURES}
    for _ in range(draws):
        reference, target = scenario.draw(cohort, SIZE, rng, altered=altered)
        impact = expected_impact(identify(reference, target), reference, target, threshold=THRESHOLD, rng=rng)
        answered += not impact.refusal
        for m in impact.metrics:
            value = true[m.name]
            outcome = (
                abs(m.estimate - value),
                abs(m.reference - value),
                m.low <= value <= m.high,
                m.high - m.low,
            )
            results[m.name.split()[0]].append(outcome)
    cells = [
        "{:.1f} / {:.1f}, {:.0f}%, {:.0f}".format(*100 * np.mean(found, axis=0)) if found else ""
        for found in results.values()
    ]
    return [scenario.describe(cohort.classes), f"{1 - answered / draws:.0%}", *cells]


def impact(draws: int, rng: np.random.Generator) -> None:
    chest, children = datasets.chest(), datasets.pediatric()
    sources = {"chest": (chest, datasets.chest(sharpened=True)), "pediatric": (children, children)}
    rows = [
        [data, *impact_row(scenario, *cohorts, draws, rng)]
        for data, cohorts in sources.items()
        for scenario in datasets.scenarios(data)
    ]
    title = "Expected impact, in points: mean error / that of assuming no change, coverage, interval width"
    table(title, ["Data", "Scenario", "Refused", *MEASURES], rows)
    impacts = []
    for _ in range(10):
        reference = chest.take(rng.choice(len(chest), 1500, replace=False))
        target = Cohort(features=rng.choice(children.features, SIZE, replace=False))
        impacts.append(expected_impact(identify(reference, target), reference, target))
    refused = sum("overlap" in i.refusal for i in impacts)
    print(
        f"Children against the adult reference: {refused} of {len(impacts)} "
        f"refused for overlap, which was at most {max(i.overlap for i in impacts):.1%}.\n"
    )


def concept_row(
    scenario: Scenario, cohort: Cohort, relabelled: float, draws: int, rng: np.random.Generator
) -> list[str]:
    """How often the test fires and intervals cover, with every label and with flagged cases first."""
    true, fired, covered = truth(scenario, cohort, cohort), np.zeros(2), ([], [])
    for _ in range(draws):
        reference, target = scenario.draw(cohort, SIZE, rng)
        labels = np.where(rng.random(len(target)) < relabelled, 1, target.labels)
        early = rng.random(len(target)) < np.where(target.scores[:, -1] >= THRESHOLD, 0.8, 0.25)
        for way, known in enumerate((labels, np.where(early, labels, -1))):
            observed = observed_performance(
                reference, target.replace(labels=known), threshold=THRESHOLD, rng=rng
            )
            fired[way] += observed.concept_shift
            covered[way].extend(m.low <= true[m.name] <= m.high for m in observed.metrics if m.name in true)
    name = scenario.describe(cohort.classes) + (
        f", {relabelled:.0%} of negatives relabelled" if relabelled else ""
    )
    return [
        name,
        *(f"{n / draws:.1%}" for n in fired),
        *("" if relabelled else f"{np.mean(c):.0%}" for c in covered),
    ]


def concept(draws: int, rng: np.random.Generator) -> None:
    children = datasets.pediatric().replace(features=None)
    pneumonia = Cohort(
        scores=1 - children.scores[:, 0], labels=children.labels > 0, classes=("normal", "pneumonia")
    )
    chest, screening = datasets.chest().replace(features=None), datasets.mammography(grouped=False)
    even, adults = Scenario(Verdict.NONE, 1000, (0.5, 0.5), (0.5, 0.5)), datasets.scenarios("chest")
    cases = [("pediatric", even, pneumonia, 0.2), ("chest", adults[0], chest, 0.2)]
    cases += [
        ("pediatric", replace(even, target_prevalence=(1 - p, p)), pneumonia, 0) for p in (0.5, 0.1, 0.9)
    ]
    cases += [("pediatric", datasets.scenarios("pediatric")[-1], children, 0)]
    cases += [
        ("chest", s, chest, 0) for s in adults if s.truth is Verdict.PREVALENCE or s.attribute == "view"
    ]
    cases += [("mammography", Scenario(Verdict.PREVALENCE, 5000, (0.98, 0.02), (0.96, 0.04)), screening, 0)]
    rows = [
        [data, *concept_row(scenario, cohort, share, draws, rng)] for data, scenario, cohort, share in cases
    ]
    ways = product(("Fires", "Coverage"), ("all labelled", "flagged first"))
    table("Late labels", ["Data", "Scenario", *map(", ".join, ways)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--draws", type=int, default=100, help="for each scenario; twice as many for late labels"
    )
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--plot", help="an image file for the calibration curves")
    options = parser.parse_args()
    streams = np.random.default_rng(options.seed).spawn(3)
    with threadpool_limits(1):
        recalibration(options.draws, streams[0], options.plot)
        impact(options.draws, streams[1])
        concept(2 * options.draws, streams[2])


if __name__ == "__main__":
    main()
