"""Correct verdicts on the public scenarios: the paper's method beside the default, on the same draws.

    python -m benchmarks.accuracy [--draws 200] [--seed N] [--layer cls] [--methods paper images headers]

`images` is the default method on features and scores. `headers` also gives it sex, view and age.
"""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from scipy.stats import binomtest
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from shiftaudit.stats import Finding, Verdict
from shiftaudit.stats.evaluation import Cell, evaluate
from shiftaudit.stats.scenarios import Scenario

DATA = ("chest", "pediatric")
SIZES = (100, 250, 500)
METHODS = {"paper": ("paper", False), "images": ("auto", False), "headers": ("auto", True)}


@dataclass(frozen=True)
class Row:
    data: str
    scenario: Scenario
    name: str
    cells: dict[tuple[str, int], Cell]
    """By method and target size."""

    @property
    def sizes(self) -> list[int]:
        return sorted({size for _, size in self.cells})


def run(options: argparse.Namespace, data: str, scenario: Scenario) -> Row:
    cohort = datasets.chest(options.layer) if data == "chest" else datasets.pediatric(options.layer)
    altered = datasets.chest(options.layer, sharpened=True) if scenario.altered_share else None
    if options.held_out and data == "chest":
        cohort, altered = datasets.held_out(cohort), altered and datasets.held_out(altered)
        scenario = replace(scenario, reference_size=scenario.reference_size // 2)
    cells, done = {}, dict[tuple[str, bool], list[Cell]]()
    for name in options.methods:
        method, headers = METHODS[name]
        headers = headers and bool(cohort.attributes)
        if (method, headers) not in done:
            with threadpool_limits(1):
                done[method, headers] = evaluate(
                    cohort,
                    [scenario],
                    sizes=options.sizes,
                    methods=[method],
                    draws=options.draws,
                    seed=options.seed,
                    altered=altered,
                    use_attributes=headers,
                    n_resamples=400,
                )
        cells |= {(name, cell.size): cell for cell in done[method, headers]}
    row = Row(
        data, scenario, f"{data}: {scenario.describe(cohort.classes).replace('altered', 'sharpened')}", cells
    )
    print(row.name, *(percent(cell.correct, 0) for cell in cells.values()), file=sys.stderr)
    return row


def percent(hits: Sequence[float], digits: int = 1) -> str:
    return f"{100 * np.mean(hits):.{digits}f}" if len(hits) else "n/a"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")


def print_pooled(
    title: str, rows: list[Row], methods: list[str], measure: Callable[[Scenario, Finding], float]
) -> None:
    if not rows:
        return

    def pooled(method: str, size: int) -> str:
        return percent([measure(row.scenario, f) for row in rows for f in row.cells[method, size].findings])

    lines = [[size, *(pooled(method, size) for method in methods)] for size in rows[0].sizes]
    print_table(f"{title}, %", ["Target images", *methods], lines)


def below_the_paper(rows: list[Row], methods: list[str]) -> Iterable[list[object]]:
    """By McNemar's exact test on the paired draws, two-sided at 5%, with no allowance for many cells."""
    for row, method, size in product(rows, methods, rows[0].sizes):
        paper, ours = np.array(row.cells["paper", size].correct), np.array(row.cells[method, size].correct)
        if paper.sum() > ours.sum():
            p_value = binomtest(int((ours & ~paper).sum()), int((ours != paper).sum())).pvalue
            if p_value < 0.05:
                yield [row.name, size, method, percent(paper, 0), percent(ours, 0), f"{p_value:.2g}"]


def is_correct(scenario: Scenario, finding: Finding) -> bool:
    return finding.verdict == scenario.truth


def is_prevalence(_: Scenario, finding: Finding) -> bool:
    return finding.verdict == Verdict.PREVALENCE


def is_reliable_prevalence(scenario: Scenario, finding: Finding) -> bool:
    return is_prevalence(scenario, finding) and finding.prevalence is not None and finding.prevalence.reliable


def coverage(scenario: Scenario, finding: Finding) -> float:
    """The share of classes whose interval holds the truth. No interval counts as a miss."""
    if finding.prevalence is None:
        return 0.0
    truth = np.array(scenario.target_prevalence)
    return float(np.mean((finding.prevalence.low <= truth) & (truth <= finding.prevalence.high)))


def report(rows: list[Row], methods: list[str]) -> None:
    def rates(row: Row, method: str) -> str:
        return " / ".join(percent(row.cells[method, size].correct, 0) for size in row.sizes)

    print_table(
        f"Correct verdicts at {' / '.join(map(str, rows[0].sizes))} target images, %",
        ["Scenario", "Truth", *methods],
        [[row.name, row.scenario.truth, *(rates(row, method) for method in methods)] for row in rows],
    )
    shifts = [row for row in rows if row.data == "chest" and row.scenario.truth.is_shift]
    print_pooled(f"Mean correct over the {len(shifts)} chest shifts", shifts, methods, is_correct)
    if "paper" in methods:
        print_table(
            "Cells below the paper's method by more than sampling error",
            ["Scenario", "Target images", "Method", "Paper, %", "Method, %", "p"],
            list(below_the_paper(rows, methods)) or [["None", *[""] * 5]],
        )
    changed = [row for row in rows if row.scenario.truth in (Verdict.COVARIATE, Verdict.MIXED)]
    print_pooled("Covariate and mixed draws called prevalence", changed, methods, is_prevalence)
    print_pooled("The same, and marked reliable", changed, methods, is_reliable_prevalence)
    for data in DATA:
        pure = [row for row in rows if row.data == data and row.scenario.truth == Verdict.PREVALENCE]
        print_pooled(f"Coverage of the 95% interval in {data} prevalence draws", pure, methods, coverage)
    for row, size in product(rows, rows[0].sizes):
        if shortage := row.cells[methods[0], size].shortage:
            print(f"\nLeft out: {row.name}, at {size}. {shortage}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--layer", choices=datasets.LAYERS, default=datasets.DEFAULT_LAYER)
    parser.add_argument("--held-out", action="store_true", help="only the chest patients not used in tuning")
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--jobs", type=int, default=1, help="processes, of one thread each")
    options = parser.parse_args(arguments)

    work = [(data, scenario) for data in options.data for scenario in datasets.scenarios(data)]
    with ProcessPoolExecutor(options.jobs) as processes:
        rows = list(processes.map(partial(run, options), *zip(*work, strict=True)))
    print(f"{options.draws} draws a cell, seed {options.seed}, layer {options.layer}, alpha 0.05.")
    report(rows, options.methods)


if __name__ == "__main__":
    main()
