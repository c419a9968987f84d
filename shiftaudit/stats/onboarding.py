"""One comparison of a target with a reference: whether the product works there, and may go live."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.harm import Harm
from shiftaudit.stats.label_watch import LabelMemory, LabelWatch, reads_of
from shiftaudit.stats.likeness import ImageChange
from shiftaudit.stats.standards import Goal
from shiftaudit.stats.standing import Ground, Standing, Status
from shiftaudit.stats.weeks import Level

_MOST_WITHOUT_RESULT = 2
"""In tolerances. A product that fails on more is not fit to go live, whatever it did on the reference."""


@dataclass(frozen=True)
class Appraisal:
    level: Level
    finding: Finding
    performance: Standing


def appraise(
    findings: Mapping[str, Finding],
    references: Mapping[str, Cohort],
    targets: Mapping[str, Cohort],
    goals: Mapping[str, Goal],
    *,
    alpha: float,
    labelled: Mapping[str, Cohort] | None = None,
    new_version: bool = False,
) -> dict[str, Appraisal]:
    """Judge the harm of what `identify_each` found. Mappings are by finding.

    Args:
        findings: From `identify_each`.
        references: The images that the targets were compared with.
        targets: Their labels, if any, outrank every estimate.
        goals: What each finding is held to.
        alpha: The chance that labels show any finding `worse` when none is.
        labelled: The whole reference, where `references` hold only a part of it.
        new_version: Whether the target's scores are from another model version than the reference's.
    """
    appraisals, images = {}, None
    for name, found in findings.items():
        reference, target, goal, whole = (
            references[name],
            targets[name],
            goals[name],
            (labelled or {}).get(name),
        )
        images = images or ImageChange(found.explanation, reference, target)
        held_to = LabelWatch.of(goal, {"reference": reads_of(whole or reference, goal.threshold)})
        harm = Harm(
            found=found,
            images=images,
            baseline=reference,
            target=target,
            validation=whole,
            labels=held_to.step(LabelMemory(), reads_of(target, goal.threshold), alpha / len(findings)),
            held_to=held_to,
            recent=target,
            ages=np.zeros(len(target), int),
            new_version=new_version,
            findings=len(findings),
            most_without_result=_MOST_WITHOUT_RESULT * goal.tolerance,
        )
        appraisals[name] = Appraisal(_level(harm), harm.finding, harm.standing)
    return appraisals


def _level(harm: Harm) -> Level:
    finding, standing = harm.finding, harm.standing
    if standing.status in (Status.WORSE, Status.AT_RISK):
        return "alarm"
    if finding.verdict is Verdict.INSUFFICIENT_DATA:
        return "waiting"
    if finding.verdict.is_shift or harm.new_version:
        return "watch" if standing.status is Status.HOLDING or finding.negligible else "alarm"
    return "watch" if standing.ground in (Ground.LABELS_DOUBT, Ground.SOME_NO_RESULT) else "clear"
