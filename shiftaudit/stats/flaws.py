"""Whether a baseline is fit to be held to. To do as well as a failing model is still to fail."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from shiftaudit.stats.label_watch import BASELINE, VALIDATION, ByClass, LabelWatch
from shiftaudit.stats.measured import MeasuredMetric
from shiftaudit.stats.rates import PooledRate, WeekPools
from shiftaudit.stats.shares import Share
from shiftaudit.stats.standards import RECALLS, Standard, copy_the_flags
from shiftaudit.stats.standing import Ground

_LEAST_LIFT = 0.15
"""Sensitivity plus specificity, less one (Youden's index). Flags drawn by lot have 0."""
_DOUBT = 0.02


@dataclass(frozen=True)
class Flaw:
    ground: Ground
    sure: bool
    """Whether it is plain enough for an alarm."""
    measures: tuple[MeasuredMetric, ...] = ()
    """The figures that show it."""


def flaw_of(
    held_to: LabelWatch, baseline: ByClass, validation: ByClass, flags: Share, level: float
) -> Flaw | None:
    """The worst thing that is wrong with a finding's references, if anything is.

    Args:
        held_to: What later labels are held to.
        baseline: The baseline's labels.
        validation: The validation set's.
        flags: The baseline's flagged share.
        level: The chance of a false alarm that the baseline is under the validation set.
    """
    own, validated = _standards(BASELINE, baseline), _standards(VALIDATION, validation)
    flaws = list(_useless(held_to.standards))
    if any(side and all(map(copy_the_flags, side.values())) for side in (baseline, validation)):
        flaws.append(Flaw(Ground.LABELS_COPY_FLAGS, sure=False))
    for name in own.keys() & validated.keys():
        flaws += _under(own[name], validated[name], name, held_to.goal.tolerance, level / len(own))
    if "" in validated and not (own and own[""].rate("sensitivity")) and _out_of_reach(flags, validated[""]):
        flaws.append(Flaw(Ground.BASELINE_UNLIKE_VALIDATION, sure=False))
    return min(
        flaws, key=lambda flaw: (flaw.ground is not Ground.REFERENCE_USELESS, not flaw.sure), default=None
    )


def _standards(name: str, by_class: ByClass) -> dict[str, Standard]:
    whole = {of_class: reads.take(reads.complete) for of_class, reads in by_class.items()}
    return {of_class: Standard(name, WeekPools.whole(reads)) for of_class, reads in whole.items() if reads}


def _useless(by_class: Mapping[str, Sequence[Standard]]) -> Iterator[Flaw]:
    """Of many classes, some may never reach the threshold. The model is useless only if all are."""
    flaws = []
    for of_class, standards in by_class.items():
        for standard in standards:
            hits, clears = (standard.rate(metric) for metric in RECALLS)
            if hits and clears and hits.estimate[0] + clears.estimate[0] - 1 < _LEAST_LIFT:
                # The chance that true sensitivity is that far above the share of false flags.
                false_flags = PooledRate(1 - clears.estimate, clears.right, clears.wrong, 1 / clears.tilt)
                sure = hits.chance_to_reach(false_flags, -_LEAST_LIFT)[0] < _DOUBT
                measures = (_measure(m, r, of_class) for m, r in zip(RECALLS, (hits, clears), strict=True))
                worst_first = sorted(measures, key=lambda measure: measure.estimate)
                flaws.append(Flaw(Ground.REFERENCE_USELESS, bool(sure), tuple(worst_first)))
                break
    if len(flaws) == len(by_class):
        yield from flaws


def _under(
    own: Standard, validated: Standard, of_class: str, tolerance: float, level: float
) -> Iterator[Flaw]:
    for metric in RECALLS:
        rate, wanted = own.rate(metric), validated.rate(metric)
        if not rate or not wanted:
            continue
        measure = replace(
            _measure(metric, rate, of_class), reference=float(wanted.estimate[0]), against=validated.name
        )
        if measure.loss <= tolerance:
            continue
        p_value, far = rate.chance_to_reach(wanted)[0], measure.loss > 2 * tolerance
        if far and p_value < level / len(RECALLS):
            yield Flaw(Ground.BASELINE_UNDER_VALIDATION, sure=True, measures=(measure,))
        elif p_value < (_DOUBT if far else level):
            yield Flaw(Ground.BASELINE_UNLIKE_VALIDATION, sure=False, measures=(measure,))


def _out_of_reach(flags: Share, validated: Standard) -> bool:
    """At any prevalence, the flagged share lies between that of the negatives and that of the positives."""
    hits, clears = (validated.rate(metric) for metric in RECALLS)
    if not (hits and clears and flags.patients):
        return False
    unflagged = PooledRate.of(1 - flags.value, flags.patients)
    too_few = clears.chance_to_reach(unflagged)[0] < _DOUBT and flags.value < (1 - clears.estimate[0]) / 2
    too_many = hits.chance_to_reach(PooledRate.of(flags.value, flags.patients))[0] < _DOUBT
    return bool(too_few or too_many or flags.value in (0, 1))


def _measure(metric: str, rate: PooledRate, of_class: str) -> MeasuredMetric:
    return MeasuredMetric(metric, float(rate.estimate[0]), *rate.interval(), of_class=of_class)
