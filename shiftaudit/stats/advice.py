"""What to offer after a shift: a new threshold, or a class mix to recalibrate to.

Each week's estimate is noisy, and no one retunes a model weekly. So an offer stands until the data reject it.
"""

from dataclasses import dataclass, replace

import numpy as np

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.correction import shares_to_correct_to
from shiftaudit.stats.finding import Prevalence
from shiftaudit.stats.impact import Forecaster, Impact
from shiftaudit.stats.measured import DOUBT, Measurement
from shiftaudit.stats.realignment import Realignment
from shiftaudit.stats.standing import Standing
from shiftaudit.stats.vetoes import contradicts


@dataclass(frozen=True)
class Offer:
    """The last of each kind that an episode was offered."""

    threshold: float | None = None
    class_mix: tuple[float, ...] | None = None

    def updated(self, standing: Standing) -> "Offer":
        threshold = standing.realignment.threshold if standing.realignment else self.threshold
        return Offer(threshold, standing.class_mix or self.class_mix)


def with_class_mix(standing: Standing, prevalence: Prevalence, before: Offer) -> Standing:
    mix = np.round(shares_to_correct_to(prevalence), 5)
    if (
        before.class_mix
        and ((prevalence.low <= before.class_mix) & (before.class_mix <= prevalence.high)).all()
    ):
        mix = np.array(before.class_mix)
    return replace(standing, class_mix=tuple(mix.tolist()))


def with_realignment(
    standing: Standing,
    forecaster: Forecaster,
    impact: Impact,
    tolerance: float,
    before: Offer,
    *,
    product_change: str,
) -> Standing:
    if product_change:
        return replace(standing, realignment_refusal=f"A new threshold is unsafe: {product_change}.")
    if standing.measured and _beyond_a_threshold(standing.measured, impact):
        refusal = "A new threshold is unsafe: the labels show a loss that no threshold would undo."
        return replace(standing, realignment_refusal=refusal)
    try:
        return replace(standing, realignment=Realignment.of(forecaster, tolerance, before.threshold))
    except ShiftAuditError as refusal:
        return replace(standing, realignment_refusal=str(refusal))


def _beyond_a_threshold(measured: Measurement, impact: Impact) -> bool:
    ranks_worse = any(
        m.name == "AUC" and m.p_value is not None and m.p_value < DOUBT for m in measured.metrics
    )
    return ranks_worse or contradicts(measured, impact)
