"""Harm sets the level: when an episode of shift is an alarm, and when it is only watched."""

from dataclasses import dataclass, field, replace

import numpy as np

from shiftaudit.stats.advice import Offer
from shiftaudit.stats.finding import Verdict
from shiftaudit.stats.harm import Harm
from shiftaudit.stats.likeness import Change
from shiftaudit.stats.shares import Share
from shiftaudit.stats.standing import Ground
from shiftaudit.stats.weeks import Detector, Level, Outcome

_MOST_SUPPORT, _LEAST_SUPPORT = 3.0, -2.0
_GROSS_FALL = 2 / 3
"""The share of its sensitivity under which a product may have failed grossly."""


@dataclass(frozen=True)
class HarmMemory:
    """What is known of the harm of an open episode of shift."""

    silent: bool = False
    """It is no alarm, since nothing speaks against the product."""
    processing_since: int | None = None
    """The week in which the images or the scores came to be made differently."""
    support: float = 0.0
    """The running log likelihood ratio that other patients, and not more errors, moved the flags."""
    settled_at: Share | None = None
    """The flag rate at which labels showed the shift to do no harm."""
    offered: Offer = field(default_factory=Offer)


def escalate(
    memory: HarmMemory | None, shift: Outcome, harm: Harm, detector: Detector, *, others_estimated: bool
) -> tuple[Level, HarmMemory]:
    """An episode stays silent until a week shows both that the shift is there and that it does harm.

    Args:
        memory: None unless an episode was open last week.
        shift: This week's outcome of the shift tests.
        harm: What bears on the finding's performance.
        detector: The one that gave `shift`.
        others_estimated: Whether any of the product's findings has an estimate. One that is too rare to have
            its own goes with them.
    """
    if shift.memory.onset is None:
        return shift.level, HarmMemory()
    memory = memory or HarmMemory(silent=True)
    if shift.level not in ("alarm", "ongoing"):
        return shift.level, memory
    # A week whose flags are as expected takes back some of the doubt that earlier ones raised.
    evidence = harm.class_mix_support or float(np.clip(-memory.support, 0, 1))
    support = float(np.clip(memory.support + evidence, _LEAST_SUPPORT, _MOST_SUPPORT))
    memory, news = replace(memory, support=round(support, 2)), shift.level == "alarm"
    sure = news or shift.finding.p_values["overall"] < detector.alarm_below(1)

    if harm.change is Change.PROCESSING and (news or (memory.processing_since is None and sure)):
        # Beside a large change of class mix, the scores misfit now and then by chance.
        misfit = (
            shift.finding.verdict is Verdict.OUTPUTS and shift.finding.p_values["outputs"] >= detector.level
        )
        if news or not misfit:
            since = shift.onset if news else shift.first_week
            return "alarm" if news or memory.silent else "ongoing", HarmMemory(processing_since=since)
    if harm.settled_at is not None:
        return "watch", replace(memory, silent=True, support=0.0, settled_at=harm.settled_at)
    if memory.settled_at is not None:
        if not harm.moved_from(memory.settled_at, detector.level):
            return "watch", memory
        return "alarm", HarmMemory(processing_since=shift.first_week)
    if not _does_harm(harm, support, others_estimated):
        return "watch", memory
    if memory.silent and (harm.change is Change.PROCESSING or not sure):
        return "watch", memory
    return "alarm" if memory.silent else shift.level, replace(memory, silent=False)


def _does_harm(harm: Harm, support: float, others_estimated: bool) -> bool:
    if harm.change is not Change.CASE_MIX or harm.standing.ground is Ground.ESTIMATED_LOSS:
        return True
    if not harm.is_estimated:
        return not (others_estimated and harm.finding.verdict is Verdict.UNDETERMINED)
    return support <= _LEAST_SUPPORT or (support <= 0 and _may_hide_misses(harm))


def _may_hide_misses(harm: Harm) -> bool:
    """Whether flags fell unexplained, and so far that doubt about the class mix is no reason to wait."""
    readings = harm.standing.readings
    if harm.standing.ground is not Ground.TWO_READINGS or not readings or readings.metric != "sensitivity":
        return False
    return readings.metric_now < _GROSS_FALL * readings.metric_before
