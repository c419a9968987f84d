"""Real products: many findings, borrowed labels, diseases behind one label, and no pixels.

    python -m benchmarks.products [findings | no-shift | time | borrowed | diseases | no-pixels] [--draws N]

All on the default encoder layer. `borrowed` embeds 60 chest images again, so it needs the encoder.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.accuracy import percent, print_table
from benchmarks.validity import tally
from shiftaudit.stats import Cohort, Verdict, identify, identify_each
from shiftaudit.stats.scenarios import Scenario

IMAGE_CHANGE = (Verdict.COVARIATE, Verdict.MIXED)


@cache
def heads(count: int) -> tuple[list[str], NDArray, NDArray, NDArray]:
    """Names, labels, and out-of-fold scores on plain and sharpened images, for the commonest findings.

    Past the 14 that the data have, a finding is a random half of a real one, so most are rare and correlated.
    """
    diseases, rng = datasets.chest_diseases(), np.random.default_rng(0)
    names = sorted(diseases, key=lambda name: -diseases[name].sum())
    labels = np.column_stack([diseases[names[i % len(names)]] for i in range(count)])
    labels[:, len(names) :] *= rng.random(labels[:, len(names) :].shape) < 0.5
    plain, sharpened = datasets.chest(grouped=True), datasets.chest(sharpened=True)
    sides = (np.array([plain.features, sharpened.features]) - plain.features.mean(0)) / plain.features.std(0)
    folds, scores = np.unique(plain.groups, return_inverse=True)[1] % 5, np.empty((2, *labels.shape))
    for fold in range(5):
        x, y = sides[0, folds != fold], labels[folds != fold]
        slopes = np.linalg.solve(x.T @ x / len(x) + np.eye(x.shape[1]), x.T @ (y - y.mean(0)) / len(x))
        scores[:, folds == fold] = sides[:, folds == fold] @ slopes / y.var(0) + np.log(y.mean(0))
    return names[:count] + [f"finding {i}" for i in range(len(names), count)], labels, *expit(scores)


@cache
def chest(*, sharpened: bool = False, grouped: bool = False) -> Cohort:
    return datasets.chest(datasets.DEFAULT_LAYER, sharpened=sharpened, grouped=grouped)


def product(
    count: int, rows: NDArray, sharpened: NDArray | bool = False, *, grouped: bool = False
) -> dict[str, Cohort]:
    names, labels, plain, altered = heads(count)
    chosen = np.broadcast_to(sharpened, rows.shape)[:, None]
    features = np.where(chosen, chest(sharpened=True).features[rows], chest().features[rows])
    scores, groups = np.where(chosen, altered[rows], plain[rows]), chest(grouped=grouped).groups[rows]
    return {name: Cohort(features, scores[:, i], labels[rows, i], groups) for i, name in enumerate(names)}


def split(rng: np.random.Generator, odds: NDArray | float = 1.0, size: int = 400) -> list[NDArray]:
    """A reference of 1,500 images, and a target drawn from the rest in proportion to `odds`."""
    reference, rest = np.split(rng.permutation(len(chest())), [1500])
    weights = np.broadcast_to(odds, len(chest()))[rest]
    # By rejection, which keeps the odds exact though no image is drawn twice.
    kept = rest[rng.random(len(rest)) < weights / weights.max()]
    return [reference, kept[:size]]


def findings(draws: int, rng: np.random.Generator) -> None:
    effusion = 1 + 7 * datasets.chest_diseases()["Effusion"]
    front = 1 + 3 * (chest().attributes["view"] == "AP")
    cases = {
        "No shift": (1.0, 0, True),
        "Eight times the odds of effusion": (effusion, 0, True),
        "The same, and effusion has no labels": (effusion, 0, False),
        "Four times the odds of any finding": (1 + 3 * chest().labels, 0, True),
        "A fifth sharpened": (1.0, 0.2, True),
        "Four times the odds of an AP view": (front, 0, True),
        "More effusion, and a fifth sharpened": (effusion, 0.2, True),
    }
    rows = []
    for name, (odds, share, labelled) in cases.items():
        audits = []
        for _ in range(draws):
            reference, target = split(rng, odds)
            references = product(8, reference)
            if not labelled:
                references["Effusion"] = references["Effusion"].replace(labels=None)
            audits.append(identify_each(references, product(8, target, rng.random(len(target)) < share)))
        changed = [any(f.verdict in IMAGE_CHANGE for f in audit.values()) for audit in audits]
        others = (f for audit in audits for finding, f in audit.items() if finding != "Effusion")
        rows.append([name, percent(changed, 0), tally(audit["Effusion"] for audit in audits), tally(others)])
    print_table(
        "Eight findings, 1,500 against 400 images", ["Case", "Image change, %", "Effusion", "Others"], rows
    )


def no_shift(draws: int, rng: np.random.Generator) -> None:
    rows, groups = [], chest(grouped=True).groups
    for count in (1, 14, 124):
        p = []
        for _ in range(draws):
            patients = np.split(rng.permutation(np.unique(groups)), [600, 750])[:2]
            sides = (product(count, np.flatnonzero(np.isin(groups, part)), grouped=True) for part in patients)
            p.append(min(finding.p_values["overall"] for finding in identify_each(*sides).values()))
        rows.append([count, *(percent(np.less(p, level)) for level in (0.05, 0.01, 0.001))])
    header = ["Findings", "At 0.05, %", "At 0.01, %", "At 0.001, %"]
    print_table("Any verdict with no shift, 600 against 150 whole patients", header, rows)


def timing(draws: int, rng: np.random.Generator) -> None:
    rows, effusion = [], 1 + 7 * datasets.chest_diseases()["Effusion"]
    for name, odds, sharpened in (
        ("No shift", 1.0, False),
        ("Outbreak", effusion, False),
        ("Update", 1.0, True),
    ):
        reference, target = split(rng, odds)
        sides = [(product(count, reference), product(count, target, sharpened)) for count in (1, 14, 124)]
        one, *more = np.median([[_seconds(*pair) for pair in sides] for _ in range(draws)], axis=0)
        rows.append([name, f"{1000 * one:.0f}", *(f"{seconds / one:.1f}" for seconds in more)])
    print_table("CPU time", ["Case", "One finding, ms", "14, times that", "124, times that"], rows)


def _seconds(references: dict[str, Cohort], targets: dict[str, Cohort]) -> float:
    start = time.process_time()
    identify_each(references, targets)
    return time.process_time() - start


def borrowed(draws: int, rng: np.random.Generator) -> None:
    """The baseline has no labels. Only the patients on which nothing was tuned are drawn."""
    learnt, rows = (None, datasets.chest_nuisance(without="unsharp"), datasets.chest_nuisance()), []
    plain, sharpened = (datasets.held_out(chest(sharpened=s)).replace(attributes={}) for s in (False, True))
    setups = {
        "Like the baseline": (plain, plain, sharpened),
        "Sharpened, like the target": (sharpened, plain, sharpened),
        "Plain, like the target, with the baseline sharpened": (plain, sharpened, plain),
    }
    for name, (validation, before, after) in setups.items():
        for truth, share in ((Verdict.MIXED, 0.7), (Verdict.COVARIATE, 0.3)):
            right = []
            for _ in range(draws):
                parts = _by_class(plain.labels, [(750, 0.65), (800, 0.3), (400, share)], rng)
                sides = before.take(parts[1]).replace(labels=None), after.take(parts[2])
                labelled = validation.take(parts[0])
                right.append(
                    [identify(*sides, labelled=labelled, nuisance=n).verdict == truth for n in learnt]
                )
            rows.append([name, truth, *(percent(column, 0) for column in zip(*right, strict=True))])
    header = ["Validation set", "Truth", "No nuisance", "Without unsharp masks", "As the commands learn it"]
    print_table("Every image reprocessed, % right", header, rows)


def _by_class(labels: NDArray, designs: list[tuple[int, float]], rng: np.random.Generator) -> list[NDArray]:
    """Disjoint sets of rows, each of a size and a prevalence."""
    counts = np.array([rng.multinomial(size, [1 - share, share]) for size, share in designs])
    members = (rng.permutation(np.flatnonzero(labels == c)) for c in (0, 1))
    parts = [np.split(rows, ends) for rows, ends in zip(members, counts.cumsum(axis=0).T, strict=True)]
    return [np.concatenate(pair) for pair in zip(*parts, strict=True)][:-1]


def diseases(draws: int, rng: np.random.Generator) -> None:
    named, rows = chest().replace(attributes={}, diseases=datasets.chest_diseases()), []
    for disease in ("Cardiomegaly", "Effusion", "Pneumothorax"):
        audits = []
        for _ in range(draws):
            reference, ordinary, rest = np.split(rng.permutation(len(named)), [1500, 1800])
            target = named.take(np.concatenate([ordinary, rest[named.diseases[disease][rest] == 1][:150]]))
            sides = named.take(reference).replace(diseases={}), named.take(reference)
            audits.append([identify(side, target) for side in sides])
        rows.append([disease, *map(tally, zip(*audits, strict=True))])
    print_table("150 cases of one disease added to 300", ["Disease", "One label", "Diseases named"], rows)


def no_pixels(draws: int, rng: np.random.Generator) -> None:
    bare, still = chest().replace(features=None), Scenario(Verdict.NONE, 1500, (0.7, 0.3), (0.7, 0.3))
    moved = replace(still, truth=Verdict.COVARIATE, attribute_share=0.8)
    scenarios = [
        still,
        replace(still, target_prevalence=(0.3, 0.7)),
        replace(moved, attribute="view", value="AP"),
        replace(moved, attribute="sex", value="F"),
        replace(moved, attribute="age", value=55.0),
    ]
    rows = [
        [s.describe(bare.classes), tally(identify(*s.draw(bare, 250, rng)) for _ in range(draws))]
        for s in scenarios
    ]
    print_table("Scores and headers alone, 250 images", ["Scenario", "Verdicts"], rows)


def main() -> None:
    parts: dict[str, Callable[[int, np.random.Generator], None]] = {
        "findings": findings,
        "no-shift": no_shift,
        "time": timing,
        "borrowed": borrowed,
        "diseases": diseases,
        "no-pixels": no_pixels,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=parts, nargs="+")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with threadpool_limits(1):
        for what in options.what:
            parts[what](options.draws, np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
