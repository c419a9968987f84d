"""What each of the default method's rules is worth: the case that it exists for, with and without it.

    python -m benchmarks.ablations [--draws 100] [--seed N]

Chest cases use the half of the patients on which nothing was tuned. Both columns see the same draws.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.accuracy import percent, print_table
from benchmarks.datasets import DEFAULT_LAYER
from shiftaudit.stats import Cohort, Verdict, identify, tuning
from shiftaudit.stats.scenarios import Scenario

Draw = Callable[[np.random.Generator], tuple[Cohort, Cohort]]
STILL = Scenario(Verdict.NONE, 750, (0.7, 0.3), (0.7, 0.3))
SICKER = {"target_prevalence": (0.3, 0.7)}
FRONT = {"attribute": "view", "value": "AP", "attribute_share": 0.7}


class Ablation(NamedTuple):
    rule: str
    without: dict[str, object]
    """The values in `tuning` that switch the rule off."""
    case: str
    truth: str
    draw: Draw


def ablations() -> list[Ablation]:
    plain, sharpened = (
        datasets.held_out(datasets.chest(DEFAULT_LAYER, sharpened=flag)) for flag in (False, True)
    )
    children = datasets.pediatric(DEFAULT_LAYER)

    def chest(size: int, *, headers: bool = False, **changes: object) -> Draw:
        def draw(rng: np.random.Generator) -> tuple[Cohort, Cohort]:
            sides = replace(STILL, **changes).draw(plain, size, rng, altered=sharpened)
            return sides if headers else (sides[0].replace(attributes={}), sides[1].replace(attributes={}))

        return draw

    def pediatric(mix: tuple[float, ...]) -> Draw:
        return lambda rng: Scenario(Verdict.NONE, 1000, (0.5, 0.3, 0.2), mix).draw(children, 100, rng)

    def then(draw: Draw, change: Callable[[Cohort], dict[str, object]]) -> Draw:
        def changed(rng: np.random.Generator) -> tuple[Cohort, Cohort]:
            reference, target = draw(rng)
            return reference, target.replace(**change(target))

        return changed

    def spread(target: Cohort) -> dict[str, object]:
        return {"features": 1.2 * target.features - 0.2 * target.features.mean(axis=0)}

    def inflated(target: Cohort) -> dict[str, object]:
        return {"scores": Cohort(scores=expit(logit(target.scores[:, 1]) + 1.5)).scores}

    def flagged(rng: np.random.Generator) -> tuple[Cohort, Cohort]:
        reference, target = then(chest(250), inflated)(rng)
        return tuple(c.replace(features=None, scores=(c.scores > 0.5) * 1.0) for c in (reference, target))

    def pneumonia(rng: np.random.Generator) -> tuple[Cohort, Cohort]:
        ill = Cohort(children.features, 1 - children.scores[:, 0], children.labels > 0)
        return Scenario(Verdict.MIXED, 1000, (0.5, 0.5), (0.2, 0.8)).draw(ill, 250, rng)

    def leaning(rng: np.random.Generator) -> tuple[Cohort, Cohort]:
        def bare(c: Cohort) -> Cohort:
            scores = expit(logit(c.scores[:, 1]) + 0.5 * (c.attributes["view"] == "AP"))
            return Cohort(None, scores, c.labels, attributes=c.attributes)

        return tuple(map(bare, chest(200, headers=True, **FRONT)(rng)))

    def miscoded(target: Cohort) -> dict[str, object]:
        return {"attributes": target.attributes | {"view": np.full(len(target), "AP")}}

    def displaced(target: Cohort) -> dict[str, object]:
        return {"features": target.features + np.float32(2 * (sharpened.features - plain.features).mean(0))}

    def view(name: str) -> dict[str, object]:
        return {"VIEW_WEIGHTS": tuning.VIEW_WEIGHTS | {name: 0.0}}

    women, outbreak = {"attribute": "sex", "value": "F", "attribute_share": 0.75}, pediatric((0.1, 0.3, 0.6))
    return [
        Ablation("Coarse view", view("coarse"), "75% women", "covariate", chest(200, **women)),
        Ablation("Fine view", view("fine"), "20% sharpened", "covariate", chest(100, altered_share=0.2)),
        Ablation(
            "Subgroups view",
            view("subgroups"),
            "More findings and AP views",
            "mixed",
            chest(60, **FRONT, **SICKER),
        ),
        Ablation("Shape view", view("shape"), "Spread up by a fifth", "covariate", then(chest(100), spread)),
        Ablation(
            "Second shift in proportion",
            {"SECOND_SHIFT_PROPORTION": 0},
            "Pediatric, 10% normal",
            "prevalence",
            outbreak,
        ),
        Ablation("Overshoot", {"OVERSHOOT_LEVEL": 0}, "Flags alone, inflated", "outputs", flagged),
        Ablation(
            "Drag from the images",
            {"DRAG_WEIGHT": 0},
            "All sharpened",
            "covariate",
            chest(250, altered_share=1),
        ),
        Ablation(
            "Drag from the scores' misfit",
            {"MISFIT_LEVEL": 0},
            "20% sharpened, scores inflated",
            "covariate",
            then(chest(250, altered_share=0.2), inflated),
        ),
        Ablation(
            "Drag read from a strong model",
            {"SCORE_DRAG_WEIGHT": inf},
            "Pneumonia from 50% to 80%, reprocessed",
            "mixed",
            then(pneumonia, displaced),
        ),
        Ablation(
            "Adjusting for headers",
            {"ADJUSTED_LEVEL": 0},
            "70% AP views, no pixels, a model that leans on the view",
            "covariate",
            leaning,
        ),
        Ablation(
            "A header must move the images",
            {"FOLLOWED_Z": inf},
            "Every view miscoded as AP",
            "none",
            then(chest(250, headers=True), miscoded),
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options, rows = parser.parse_args(), []
    with threadpool_limits(1):
        for ablation in ablations():
            rng = np.random.default_rng(options.seed)
            draws = [ablation.draw(rng) for _ in range(options.draws)]
            right = percent([identify(*sides).verdict == ablation.truth for sides in draws], 0)
            with patch.multiple(tuning, **ablation.without):
                without = percent([identify(*sides).verdict == ablation.truth for sides in draws], 0)
            rows.append([ablation.rule, ablation.case, right, without])
    print_table("Correct verdicts", ["Rule", "Case", "With, %", "Without, %"], rows)


if __name__ == "__main__":
    main()
