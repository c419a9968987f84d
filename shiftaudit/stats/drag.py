"""Covariate or mixed: did the class signal move further than changed images could have dragged it?"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shiftaudit.stats.evidence import Evidence
from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.significance import MeanTest


def prevalence_tests_despite_images(evidence: Evidence) -> dict[str, MeanTest]:
    """The prevalence tests, allowing for how far changed images may have dragged the signal along."""
    if evidence.mixture is None:
        return {}
    misfit = 0.0
    if evidence.p_values.get("outputs", 1) < 1e-3:
        misfit = float(np.mean([max(t.excess, 0) for t in evidence.output_tests.values()] or [0]))
    signal, tests = _signal_at_equal_case_mix(evidence, evidence.mixture), {}
    for name, test in Mixture(evidence.pool, signal).tests().items():
        column = signal[:, int(name.removeprefix("class "))]
        spill = (
            evidence.images.spill(evidence.components, column)
            if evidence.images and evidence.components
            else 0.0
        )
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


def _signal_at_equal_case_mix(evidence: Evidence, mixture: Mixture) -> NDArray:
    """The class signal, less the within-class effect of attributes and subgroups whose share moved."""
    columns = {attribute.name: attribute.columns for attribute in evidence.attributes}
    tested = [(columns[name][level], test) for (name, level), test in evidence.attribute_tests.items()]
    if evidence.components is not None:
        tested += [(c, test) for c in evidence.components.subgroups.T if (test := evidence.change(c))]
    # A move of over one standard deviation leaves the range in which the effect can be learnt.
    moved = [column for column, test in tested if test.p_value < 0.01 and abs(test.difference) < 1]
    if not moved:
        return mixture.signal
    design = np.column_stack(moved).astype(float)
    design = np.nan_to_num(design - np.nanmean(design, axis=0))
    effects = np.linalg.lstsq(evidence.pool.within_class(design), mixture.signal[evidence.pool.labelled])[0]
    return mixture.signal - design @ effects
