"""Covariate or mixed: did the class signal move further than changed images could have dragged it?"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shiftaudit.stats.evidence import Evidence
from shiftaudit.stats.images import FINE_RANK
from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.significance import MeanTest


def prevalence_tests_despite_images(evidence: Evidence) -> dict[str, MeanTest]:
    """The prevalence tests, allowing for how far changed images may have dragged the signal along."""
    if evidence.mixture is None:
        return {}
    misfit = 0.0
    if evidence.p_values.get("outputs", 1) < 1e-3:
        misfit = float(np.mean([max(t.excess, 0) for t in evidence.output_tests.values()] or [0]))
    signal, unexplained = _at_equal_case_mix(evidence, evidence.mixture)
    tests = {}
    for name, test in Mixture(evidence.pool, signal).tests().items():
        spill = 0.0
        if evidence.images and evidence.components:
            column = signal[:, int(name.removeprefix("class "))]
            spill = unexplained * evidence.images.spill(evidence.components, column)
        tests[name] = test.allowing(max(spill, misfit))
    for name, test in _tests_despite_dragged_scores(evidence).items():
        if name in tests and test.allowance < tests[name].allowance:
            tests[name] = test
    return evidence.with_wobble(tests)


def _tests_despite_dragged_scores(evidence: Evidence) -> dict[str, MeanTest]:
    """Where the model parts the classes well, its own scores show how far they were dragged.

    A drag moves every logit, and a new class mix only changes how many lie in each hump. With a weak
    model the two look alike, the allowance is large, and the bound from the embeddings decides.
    """
    if evidence.calibrated is None or not evidence.calibrated.is_informative:
        return {}
    tests = {}
    for name, test in evidence.calibrated.tests().items():
        p = evidence.calibrated.signal[:, int(name.removeprefix("class "))].clip(1e-6, 1 - 1e-6)
        logit = special.logit(p)
        residual = evidence.calibrated.residual(logit)
        drags = [
            evidence.calibrated.residual_test(c) for c in (residual, evidence.calibrated.residual(logit**2))
        ]
        if drags[0] is None or drags[1] is None:
            continue
        # What one unit of logit adds to the mean of each, in its own standard deviations.
        on_signal = np.mean(p * (1 - p)) / p.std()
        on_residual = (1 - on_signal * (logit - residual).std()) / residual.std()
        if on_residual > on_signal:
            drag = drags[0].difference ** 2 + max(drags[1].excess, 0) + drags[0].noise
            tests[name] = test.allowing(float(2 * drag * (on_signal / on_residual) ** 2))
    return tests


def _at_equal_case_mix(evidence: Evidence, mixture: Mixture) -> tuple[NDArray, float]:
    """The class signal less the within-class effect of what moved, and the image shift's share left over.

    What moved is the headers that show in the images or, failing those, the embeddings' own subgroups.
    """
    pool, components, images = evidence.pool, evidence.components, evidence.images
    columns = {attribute.name: attribute.columns for attribute in evidence.attributes}
    headers = [
        columns[name][level] for (name, level), test in evidence.attribute_tests.items() if _moved(test)
    ]
    moved = headers or [
        c for c in (components.subgroups.T if components else ()) if _moved(evidence.change(c))
    ]
    if not moved:
        return mixture.signal, 1.0
    design = np.column_stack(moved).astype(float)
    design = np.nan_to_num(design - np.nanmean(design, axis=0))
    regression = np.linalg.pinv(pool.within_class(design), rcond=1e-9)
    signal = mixture.signal - design @ (regression @ mixture.signal[pool.labelled])
    if not (headers and components and images):
        return signal, 1.0
    change = pool.difference(design) - mixture.change @ pool.class_means(design)
    left = images.displacement - change @ regression @ components.values[pool.labelled]
    weights = np.square(components.damping(FINE_RANK))
    before, after = (weights @ (np.square(shift) - images.noise) for shift in (images.displacement, left))
    return signal, float(np.clip(after / max(before, 1e-12), 0, 1))


def _moved(test: MeanTest | None) -> bool:
    """A move of over one standard deviation leaves the range in which its effect can be learnt."""
    return test is not None and test.p_value < 0.01 and abs(test.difference) < 1
