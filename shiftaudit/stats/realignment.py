"""A provisional threshold after a change of processing or vendor, and when it would be unsafe."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import Cohort, is_missing
from shiftaudit.stats.decisions import as_decided
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.identification import require_same_widths
from shiftaudit.stats.impact import Forecaster
from shiftaudit.stats.likeness import Change
from shiftaudit.stats.standards import TOLERANCE

NEW_VERSION = "the model's version changed, and a new version needs its own validation"
OWN_THRESHOLD = "the product does not apply the same threshold to all these images"
_MOST_UNCHANGED = 0.3
_ERRORS_TO_CHANGE = 2.6
_REFUSALS = {
    Verdict.PREVALENCE: "the class mix moved, so that more or fewer images should be flagged",
    Verdict.MIXED: "the class mix moved too, so that the old share of flags is no longer the right one",
    Verdict.UNDETERMINED: "the kind of shift is not known",
    Verdict.INSUFFICIENT_DATA: "there are too few patients",
}


@dataclass(frozen=True)
class Realignment:
    """A threshold that flags as much of the target as the old one did of the reference."""

    threshold: float
    flagged_now: float
    """The share of the target's images that the old threshold flags."""
    flagged_after: float

    @classmethod
    def of(cls, forecaster: Forecaster, tolerance: float = TOLERANCE, earlier: float | None = None) -> Self:
        """Raises ShiftAuditError, with the reason, where a new threshold could do harm.

        An `earlier` threshold is kept while it still flags about the right share.
        """
        if reason := _refusal(forecaster, tolerance):
            raise ShiftAuditError(f"A new threshold is unsafe: {reason}.")
        alignment = forecaster.alignment
        assert alignment is not None
        old, new = alignment.threshold, alignment.new_threshold
        if earlier is not None and not alignment.departs(earlier, _ERRORS_TO_CHANGE):
            new = earlier
        return cls(new, alignment.flag_rates(old)[1], alignment.flag_rates(new)[1])


def realign(
    finding: Finding,
    reference: Cohort,
    target: Cohort,
    *,
    threshold: float = 0.5,
    labelled: Cohort | None = None,
) -> float:
    """The target's threshold that restores the reference's sensitivity and specificity.

    It assumes that the scores moved and kept their order, so it is provisional until labels confirm it. With
    no shift, `threshold` comes back unchanged.

    Args:
        finding: What `identify` said of the target.
        reference: The images on which `threshold` was right.
        target: Its labels are not used.
        threshold: The score at which the model flags.
        labelled: A labelled cohort, where the reference has no labels.

    Raises:
        ShiftAuditError: Where a new class mix, a new kind of patient or a new `model_version` could be behind
            the change. The message says which.
    """
    require_same_widths(reference, target)
    if finding.verdict is Verdict.NONE:
        return float(threshold)
    if reason := product_change(reference, target, threshold, new_version=is_new_version(reference, target)):
        raise ShiftAuditError(f"A new threshold is unsafe: {reason}.")
    return Realignment.of(
        Forecaster.of(finding, reference, target, labelled or reference, threshold)
    ).threshold


def product_change(reference: Cohort, target: Cohort, threshold: float, *, new_version: bool) -> str:
    """Why the product's own settings rule out any correction, or else nothing."""
    if any(as_decided(cohort, threshold) is not cohort for cohort in (reference, target)):
        return OWN_THRESHOLD
    return NEW_VERSION if new_version else ""


def is_new_version(reference: Cohort, target: Cohort) -> bool:
    """Whether the target's attribute `model_version` has a value that the reference's has not."""
    columns = [cohort.attributes.get("model_version", np.array([])) for cohort in (reference, target)]
    before, after = (set(column[~is_missing(column)].tolist()) for column in columns)
    return bool(before and after - before)


def _refusal(forecaster: Forecaster, tolerance: float) -> str:
    finding, alignment = forecaster.finding, forecaster.alignment
    if finding.verdict in _REFUSALS:
        return _REFUSALS[finding.verdict]
    if forecaster.change is not Change.PROCESSING:
        return "it is the patients who changed, and they may rightly be flagged more or less often"
    if alignment is None:
        return "it needs a two-class model's finely graded scores, and a labelled reference"
    likeness = forecaster.likeness if finding.verdict is Verdict.COVARIATE else None
    if likeness and likeness.unchanged > _MOST_UNCHANGED:
        return "only some of the images changed, and no one threshold suits both them and the rest"
    if not alignment.may_be_unmixed:
        return "the embeddings, or the shape of the scores, suggest that the class mix moved too"
    if not alignment.departs(alignment.threshold):
        return "the share of flagged images has not measurably moved, so there is nothing to undo"
    if alignment.worst_loss > 2 * tolerance:
        return (
            "a new class mix could be behind the change, and the threshold would then cost up to "
            f"{100 * alignment.worst_loss:.0f} points of sensitivity or specificity"
        )
    return ""
