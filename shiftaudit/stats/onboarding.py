"""One comparison of a target with a reference: whether the product works there, and may go live."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.agreement import astray
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.decisions import new_thresholds
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.flaws import flaw_of
from shiftaudit.stats.harm import Harm
from shiftaudit.stats.label_watch import LabelMemory, LabelWatch, reads_of
from shiftaudit.stats.likeness import ImageChange
from shiftaudit.stats.shares import Share
from shiftaudit.stats.standards import Goal
from shiftaudit.stats.standing import Ground, Standing, Status
from shiftaudit.stats.weeks import Level

_MOST_WITHOUT_RESULT = 2
"""In tolerances. A product that fails on more is not fit to go live, whatever it did on the reference."""
_LEAST_PART_OF_LABELS = 0.5
"""Labels stand for several scanners only if each has this much of its due share of them."""
_DUE_TO_TELL = 5
_DOUBTS = (
    Ground.LABELS_DOUBT,
    Ground.LABELS_COPY_FLAGS,
    Ground.SOME_NO_RESULT,
    Ground.SCORES_ASTRAY,
    Ground.BASELINE_UNLIKE_VALIDATION,
)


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
    scanners: NDArray | None = None,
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
        scanners: Each target image's. Labels that leave one out can show a loss, and not that there is none.
    """
    appraisals, images, strayed = {}, None, astray(references, targets)
    for name, found in findings.items():
        reference, target, goal, whole = (
            references[name],
            targets[name],
            goals[name],
            (labelled or {}).get(name),
        )
        images = images or ImageChange(found.explanation, reference, target)
        own, validation = (reads_of(cohort, goal.threshold) for cohort in (reference, whole))
        held_to, level = LabelWatch.of(goal, {"reference": validation or own}), alpha / len(findings)
        lopsided = scanners is not None and _leaves_one_out(target.labelled, scanners)
        # A comparison is week 0, so that no labels are from week 1 on.
        labels = held_to.step(LabelMemory(), reads_of(target, goal.threshold), level, 1 if lopsided else None)
        target = target.replace(labels=None) if lopsided else target
        moved = new_thresholds(reference.thresholds, target.thresholds, goal.threshold)
        harm = Harm(
            found=found,
            images=images,
            baseline=reference,
            target=target,
            validation=whole,
            labels=labels,
            held_to=held_to,
            recent=target,
            ages=np.zeros(len(target), int),
            flaw=flaw_of(held_to, own, validation, Share.flagged(reference, goal.threshold), level),
            scores_astray=name in strayed,
            new_version=new_version or bool(moved),
            findings=len(findings),
            most_without_result=_MOST_WITHOUT_RESULT * goal.tolerance,
        )
        appraisals[name] = Appraisal(_level(harm), harm.finding, harm.standing)
    return appraisals


def _leaves_one_out(labelled: NDArray, scanners: NDArray) -> bool:
    codes = np.unique(scanners, return_inverse=True)[1]
    due = np.bincount(codes) * labelled.sum() / max(len(labelled), 1)
    return bool(((np.bincount(codes, labelled) < _LEAST_PART_OF_LABELS * due) & (due >= _DUE_TO_TELL)).any())


def _level(harm: Harm) -> Level:
    finding, standing = harm.finding, harm.standing
    if standing.status in (Status.WORSE, Status.AT_RISK):
        return "alarm"
    if finding.verdict is Verdict.INSUFFICIENT_DATA:
        return "waiting"
    if finding.verdict.is_shift or harm.new_version:
        return "watch" if standing.status is Status.HOLDING or finding.negligible else "alarm"
    return "watch" if standing.ground in _DOUBTS else "clear"
