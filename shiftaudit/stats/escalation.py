"""Harm sets the level: when an episode of shift is an alarm, and when it is only watched."""

from dataclasses import dataclass, field, replace

import numpy as np

from shiftaudit.stats.advice import Offer
from shiftaudit.stats.finding import Verdict
from shiftaudit.stats.harm import Harm
from shiftaudit.stats.likeness import Change
from shiftaudit.stats.shares import Share
from shiftaudit.stats.weeks import Detector, Level, ShiftOutcome

_MOST_SUPPORT, _LEAST_SUPPORT = 3.0, -2.0
_SUPPORT_FOR_GROSS_FALL = 2.0
"""Where a gross failure would look the same, a new class mix must be seven times as likely to be believed."""
_SAME_FLAGS = 0.01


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
    support_at: Share | None = None
    """The flag rate that `support` speaks for."""


def escalate(
    memory: HarmMemory | None, shift: ShiftOutcome, harm: Harm, detector: Detector, *, others_estimated: bool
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
    memory, news = _with_support(memory, harm), shift.level == "alarm"
    weeks = harm.week - shift.memory.onset + 1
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
        if not harm.flags.left(memory.settled_at, detector.level, weeks):
            return "watch", memory
        return "alarm", HarmMemory(processing_since=shift.first_week)
    gross = harm.may_miss_grossly and memory.support < _SUPPORT_FOR_GROSS_FALL
    if not (gross or _does_harm(harm, memory.support, others_estimated)):
        return "watch", memory
    # A small scanner's week may be too little for the shift tests, where the flags of a few are plenty.
    shown = (sure and harm.change is not Change.PROCESSING) or (
        gross and (sure or harm.flags.left(harm.flags.before, detector.level, weeks))
    )
    if memory.silent and not shown:
        return "watch", memory
    return "alarm" if memory.silent else shift.level, replace(memory, silent=False)


def _with_support(memory: HarmMemory, harm: Harm) -> HarmMemory:
    """A class mix that accounted for one flag rate is no account of another."""
    support, at = memory.support, memory.support_at
    if at is None or support <= 0:
        at = harm.flags.now
    elif harm.flags.left(at, _SAME_FLAGS):
        support, at = 0.0, harm.flags.now
    # A week whose flags are as expected takes back some of the doubt that earlier ones raised.
    evidence = harm.class_mix_support or float(np.clip(-support, 0, 1))
    if harm.scores_astray:  # Other patients would still be scored as their images suggest.
        evidence = min(evidence, 0) - 1
    support = float(np.clip(support + evidence, _LEAST_SUPPORT, _MOST_SUPPORT))
    return replace(memory, support=round(support, 2), support_at=at if support > 0 else None)


def _does_harm(harm: Harm, support: float, others_estimated: bool) -> bool:
    if harm.change is not Change.CASE_MIX or harm.loss_is_estimated:
        return True
    if not harm.is_estimated:
        return not (others_estimated and harm.finding.verdict is Verdict.UNDETERMINED)
    return support <= _LEAST_SUPPORT
