"""Performance without labels after a change of processing or vendor, and the threshold from `realign`.

    python -m benchmarks.alignment [--draws 50] [--seed N]

Each target has 1,000 unlabelled images. The threshold gives 90% specificity on mammography vendor A, and 70%
on the chest images. The truth is that of the population drawn from.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.accuracy import print_table
from shiftaudit import ShiftAuditError, expected_impact, identify, realign
from shiftaudit.stats import Cohort

SIZE, CHEST_REFERENCE, CHEST_PREVALENCE = 1000, 1500, 0.3
HARM = 0.05
"""A threshold is harmful if it leaves sensitivity or specificity this far under the reference's, and the
worse of the two further under it than the old threshold does."""


@dataclass(frozen=True)
class Case:
    name: str
    before: Cohort
    after: Cohort
    """The populations that the reference and the target come from."""
    threshold: float
    draw: Callable[[np.random.Generator], tuple[Cohort, Cohort]]


def recalls(cohort: Cohort, threshold: float) -> NDArray:
    flagged = cohort.scores[:, 1] >= threshold
    return np.array([flagged[cohort.labels == 1].mean(), 1 - flagged[cohort.labels == 0].mean()])


def pick(labels: NDArray, free: NDArray, size: int, prevalence: float, rng: np.random.Generator) -> NDArray:
    ill = rng.binomial(size, prevalence)
    return np.concatenate(
        [rng.choice(free[labels[free] == c], n, replace=False) for c, n in enumerate((size - ill, ill))]
    )


def mammography(vendor: str, prevalence: float | None = None) -> Case:
    before, after = datasets.mammography("A"), datasets.mammography(vendor)
    share = prevalence or after.labels.mean()

    def draw(rng: np.random.Generator) -> tuple[Cohort, Cohort]:
        return before, after.take(pick(after.labels, np.arange(len(after)), SIZE, share, rng))

    name = f"Vendor {vendor}" + (f", prevalence {prevalence:.0%}" if prevalence else "")
    return Case(name, before, after, np.quantile(before.scores[before.labels == 0, 1], 0.9), draw)


def chest(sharpened: float, prevalence: float = CHEST_PREVALENCE) -> Case:
    before, altered = datasets.chest("block6"), datasets.chest("block6", sharpened=True)
    chosen = np.random.default_rng(0).random((len(before), 1)) < sharpened
    after = before.replace(
        features=np.where(chosen, altered.features, before.features),
        scores=np.where(chosen, altered.scores, before.scores),
    )

    def draw(rng: np.random.Generator) -> tuple[Cohort, Cohort]:
        everyone = np.arange(len(before))
        first = pick(before.labels, everyone, CHEST_REFERENCE, CHEST_PREVALENCE, rng)
        second = pick(before.labels, np.setdiff1d(everyone, first), SIZE, prevalence, rng)
        return before.take(first), after.take(second)

    name = f"Chest, {sharpened:.0%} sharpened, prevalence {prevalence:.0%}"
    return Case(name, before, after, np.quantile(before.scores[before.labels == 0, 1], 0.7), draw)


def trials(case: Case, draws: int, rng: np.random.Generator) -> Iterator[tuple]:
    """Each draw's reference, estimated metrics, and new threshold or None."""
    for _ in range(draws):
        reference, target = case.draw(rng)
        target = target.replace(labels=None)
        finding = identify(reference, target)
        metrics = expected_impact(finding, reference, target, threshold=case.threshold).metrics[:2]
        try:
            yield reference, metrics, realign(finding, reference, target, threshold=case.threshold)
        except ShiftAuditError:
            yield reference, metrics, None


def accuracy(case: Case, draws: int, rng: np.random.Generator) -> list[float]:
    truth, wanted = (recalls(cohort, case.threshold) for cohort in (case.after, case.before))
    unchanged, errors, covered, widths, gaps = [], [], [], [], []
    for reference, metrics, threshold in trials(case, draws, rng):
        unchanged.append(np.abs(recalls(reference, case.threshold) - truth))
        errors.append(np.abs([m.estimate for m in metrics] - truth) if metrics else unchanged[-1])
        covered.append([m.low <= t <= m.high for m, t in zip(metrics, truth, strict=False)] or [False] * 2)
        widths += [[m.high - m.low for m in metrics]] * bool(metrics)
        if threshold is not None:
            gaps.append(np.abs(recalls(case.after, threshold) - wanted))
    columns = (unchanged, errors, covered, widths, gaps or [[np.nan] * 2])
    return [100 * value for column in columns for value in np.mean(column, axis=0)] + [
        100 * len(gaps) / draws
    ]


def safety(case: Case, draws: int, rng: np.random.Generator) -> list[float]:
    wanted = recalls(case.before, case.threshold)
    kept = (wanted - recalls(case.after, case.threshold)).max()
    offered = [new for _, _, new in trials(case, draws, rng) if new not in (None, case.threshold)]
    harmful = sum((wanted - recalls(case.after, new)).max() > max(HARM, kept) for new in offered)
    return [100 * len(offered) / draws, 100 * harmful / draws]


def show(title: str, header: list[str], rows: dict[str, list[float]]) -> None:
    rows["Mean"] = np.nanmean(list(rows.values()), axis=0)
    print_table(
        title, ["Target", *header], [[name, *(f"{v:.1f}" for v in row)] for name, row in rows.items()]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    measures = ("error of no change", "error", "covered %", "width", "gap after realign")
    show(
        "After a change of processing or vendor, in points",
        [f"{name}: {measure}" for measure in measures for name in ("Sensitivity", "Specificity")]
        + ["Offered %"],
        {
            c.name: accuracy(c, options.draws, rng)
            for c in [*map(mammography, datasets.VENDORS[1:]), chest(1)]
        },
    )
    cases = [mammography(vendor, share) for vendor in ("A", "B", "C") for share in (0.08, 0.2)]
    cases += [chest(share, prevalence) for share in (0, 0.5, 1) for prevalence in (0.1, 0.5, 0.7)]
    show(
        "Under a new class mix",
        ["Offered %", "Harmful %"],
        {case.name: safety(case, options.draws, rng) for case in cases},
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
