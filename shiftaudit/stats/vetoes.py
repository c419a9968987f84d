"""Labels outrank estimates: a verdict, an estimate or a correction that they contradict does not stand."""

from dataclasses import replace

import numpy as np

from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.impact import Impact
from shiftaudit.stats.measured import Measurement
from shiftaudit.stats.performance import Metric

_STRONG_DOUBT = 0.002
_CONTRADICTS = 1.3
"""Two estimates contradict each other when they lie this many of their joint 95% margins apart."""
_WITHOUT_CLASS_MIX = {Verdict.PREVALENCE: Verdict.OUTPUTS, Verdict.MIXED: Verdict.COVARIATE}
_RULES = {
    Verdict.OUTPUTS: "The scores look like a new class mix, but the labels put that down to the model.",
    Verdict.COVARIATE: "The images changed. The labels contradict the new class mix that the scores suggest.",
    Verdict.MIXED: "The images changed beyond any class mix, and the labels show a new class mix too.",
}


def vetoed(
    finding: Finding, prevalence: Metric | None, measured: Measurement | None, *, failing: bool
) -> Finding:
    """The finding, less what the labels contradict.

    Args:
        finding: From the images and the scores alone.
        prevalence: Among the labels of the images that were tested.
        measured: Performance on the labels of the recent weeks.
        failing: Whether labels have shown a loss that is not over.
    """
    failing = failing or bool(measured and measured.doubt < _STRONG_DOUBT)
    found = finding.prevalence
    if found is None:
        return finding
    verdict, caveat = finding.verdict, ""
    if failing:
        verdict = Verdict.OUTPUTS if verdict is Verdict.PREVALENCE else verdict
        caveat = "The labels show that the model's errors changed, and that moves the estimate."
    if prevalence is not None and len(found.classes) == 2 and finding.verdict.is_shift:
        before, estimate = float(found.reference[1]), float(found.estimate[1])
        outside = not prevalence.low <= estimate <= prevalence.high
        unmoved = outside and abs(prevalence.estimate - before) < abs(prevalence.estimate - estimate)
        if unmoved or _apart(prevalence, estimate, found.low[1], found.high[1]):
            caveat = f"The labels put the share at {prevalence.estimate:.0%}."
        if unmoved:
            verdict = _WITHOUT_CLASS_MIX.get(verdict, verdict)
        elif verdict is Verdict.COVARIATE and _moved(prevalence, before):
            verdict = Verdict.MIXED
    if verdict is finding.verdict and not caveat:
        return finding
    rule = finding.rule if verdict is finding.verdict else _RULES[verdict]
    return replace(
        finding, verdict=verdict, rule=rule, prevalence=replace(found, caveat=caveat or found.caveat)
    )


def contradicts(measured: Measurement, impact: Impact) -> bool:
    """Whether any measured metric is at odds with its estimate."""
    estimates = {metric.name: metric for metric in impact.metrics}
    return any(
        _apart(Metric(seen.name, None, seen.estimate, seen.low, seen.high), e.estimate, e.low, e.high)
        for seen in measured.metrics
        if not seen.of_class and (e := estimates.get(seen.name))
    )


def rules_out(measured: Measurement, name: str, feared: float, tolerance: float) -> bool:
    """Whether labels put a metric within the tolerance, and its whole interval above the feared value."""
    return any(
        seen.name == name and not seen.of_class and feared < seen.low and seen.loss <= tolerance
        for seen in measured.metrics
    )


def _apart(seen: Metric, estimate: float, low: float, high: float) -> bool:
    under = seen.estimate < estimate
    margins = (
        (seen.high - seen.estimate, estimate - low) if under else (seen.estimate - seen.low, high - estimate)
    )
    return bool(abs(seen.estimate - estimate) > _CONTRADICTS * np.hypot(*margins))


def _moved(prevalence: Metric, before: float) -> bool:
    """The baseline's share is taken to be known about as well as the labels' is."""
    margin = (prevalence.high - prevalence.low) / 2
    return _apart(prevalence, before, before - margin, before + margin)
