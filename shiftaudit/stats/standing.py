"""Whether a product still works: the answer, and what it rests on."""

from dataclasses import dataclass
from enum import StrEnum

from shiftaudit.stats.impact import Impact
from shiftaudit.stats.likeness import Change
from shiftaudit.stats.measured import MeasuredMetric, Measurement
from shiftaudit.stats.realignment import Realignment
from shiftaudit.stats.shares import Unanswered


class Status(StrEnum):
    """Worst first."""

    WORSE = "worse"
    AT_RISK = "at_risk"
    UNKNOWN = "unknown"
    HOLDING = "holding"

    def is_worse_than(self, other: "Status") -> bool:
        return list(Status).index(self) < list(Status).index(other)


class Basis(StrEnum):
    MEASURED = "measured"
    ESTIMATED = "estimated"
    NONE = "none"


class Recommendation(StrEnum):
    """Worst first."""

    HOLD = "hold"
    CHECK_FIRST = "check_first"
    PROCEED = "proceed"


class Ground(StrEnum):
    """Why a product has its status."""

    LABELS_SHOW_LOSS = "labels_show_loss"
    NOT_YET_RECOVERED = "not_yet_recovered"
    NO_RESULT = "no_result"
    ESTIMATED_LOSS = "estimated_loss"
    REFERENCE_UNDER_FLOOR = "reference_under_floor"
    REFERENCE_USELESS = "reference_useless"
    BASELINE_UNDER_VALIDATION = "baseline_under_validation"
    BASELINE_UNLIKE_VALIDATION = "baseline_unlike_validation"
    SCORES_ASTRAY = "scores_astray"
    SOME_NO_RESULT = "some_no_result"
    LABELS_COPY_FLAGS = "labels_copy_flags"
    LABELS_DOUBT = "labels_doubt"
    LABELS_CONTRADICT = "labels_contradict"
    NO_SCORES = "no_scores"
    NO_REFERENCE = "no_reference"
    TOO_FEW = "too_few"
    PROCESSING_CHANGED = "processing_changed"
    NO_ESTIMATE = "no_estimate"
    IMPRECISE = "imprecise"
    TWO_READINGS = "two_readings"
    LABELS_HOLD = "labels_hold"
    EARLIER_LABELS_HOLD = "earlier_labels_hold"
    CASE_MIX_HOLDS = "case_mix_holds"
    NOTHING_CHANGED = "nothing_changed"

    @property
    def status(self) -> Status:
        return _GROUNDS[self][0]


_WORSE, _AT_RISK = (Status.WORSE, Basis.MEASURED), (Status.AT_RISK, Basis.ESTIMATED)
_UNKNOWN, _ESTIMATED = (Status.UNKNOWN, Basis.NONE), (Status.HOLDING, Basis.ESTIMATED)
_GROUNDS = {
    Ground.LABELS_SHOW_LOSS: (*_WORSE, "Labels show performance under the reference or a floor."),
    Ground.NOT_YET_RECOVERED: (
        *_WORSE,
        "Labels showed a loss, and later ones have not shown that it is over.",
    ),
    Ground.NO_RESULT: (Status.AT_RISK, Basis.MEASURED, "The product gives no result on too many images."),
    Ground.ESTIMATED_LOSS: (*_AT_RISK, "The loss estimated without labels is beyond the tolerance."),
    Ground.REFERENCE_UNDER_FLOOR: (*_AT_RISK, "The labelled reference is itself under a floor."),
    Ground.REFERENCE_USELESS: (
        Status.AT_RISK,
        Basis.MEASURED,
        "At this threshold, the flags in the labelled reference are little better than chance.",
    ),
    Ground.BASELINE_UNDER_VALIDATION: (
        Status.AT_RISK,
        Basis.MEASURED,
        "The baseline's own performance is far under that on the validation set.",
    ),
    Ground.BASELINE_UNLIKE_VALIDATION: (
        *_UNKNOWN,
        "The baseline's flags do not fit the performance on the validation set, so neither is a safe guide.",
    ),
    Ground.SCORES_ASTRAY: (
        *_UNKNOWN,
        "The scores follow from the images less closely than in the reference.",
    ),
    Ground.SOME_NO_RESULT: (*_UNKNOWN, "More images have no result, and they may be those of the ill."),
    Ground.LABELS_COPY_FLAGS: (
        *_UNKNOWN,
        "The labels agree with the flags on every image, too often for chance. Check that they are "
        "diagnoses, and not the product's own results.",
    ),
    Ground.LABELS_DOUBT: (*_UNKNOWN, "Labels suggest a loss, but are too few to show it."),
    Ground.LABELS_CONTRADICT: (*_UNKNOWN, "Labels contradict the estimate, but are too few to replace it."),
    Ground.NO_SCORES: (*_UNKNOWN, "There are no scores to judge."),
    Ground.NO_REFERENCE: (*_UNKNOWN, "No baseline or validation set has enough labels to compare with."),
    Ground.TOO_FEW: (*_UNKNOWN, "There are too few patients with a result to tell."),
    Ground.PROCESSING_CHANGED: (
        *_UNKNOWN,
        "The images or the scores are made differently, and only labels can show that the model still "
        "ranks cases as well.",
    ),
    Ground.NO_ESTIMATE: (*_UNKNOWN, "Something differs, and its effect cannot be estimated without labels."),
    Ground.IMPRECISE: (*_UNKNOWN, "The estimate is too uncertain to rule out a loss."),
    Ground.TWO_READINGS: (
        *_UNKNOWN,
        "The share of flagged images differs. That may come from the patients or from the model's errors, "
        "and scores cannot tell which.",
    ),
    Ground.LABELS_HOLD: (Status.HOLDING, Basis.MEASURED, "Labels show performance within the tolerance."),
    Ground.EARLIER_LABELS_HOLD: (
        *_ESTIMATED,
        "This is an estimate. Earlier weeks' labels showed performance within the tolerance, and the share "
        "of flagged images has not moved since.",
    ),
    Ground.CASE_MIX_HOLDS: (
        *_ESTIMATED,
        "This is an estimate. The patients differ, and the model does as well on such patients in the "
        "labelled reference. It assumes that like images score as they did there.",
    ),
    Ground.NOTHING_CHANGED: (
        *_ESTIMATED,
        "This is an estimate. No shift was found, so the labelled reference's performance is taken to hold. "
        "A loss that leaves the scores looking as before shows only in labels.",
    ),
}


@dataclass(frozen=True)
class TwoReadings:
    """The two accounts of a flag rate that moved, which scores alone cannot part."""

    flagged_before: float
    flagged_now: float
    prevalence_before: float
    prevalence: float
    """If the model works as it did."""
    metric: str
    """`sensitivity` for a fall, and `specificity` for a rise."""
    metric_before: float
    metric_now: float
    """If prevalence is as it was."""


@dataclass(frozen=True)
class Standing:
    """One finding's performance. `status` is the answer, and `reason` says what it rests on."""

    ground: Ground
    change: Change = Change.NONE
    loss: float = 0.0
    """The largest loss, measured or estimated, as a share. It puts the worst harm first."""
    measured: Measurement | None = None
    impact: Impact | None = None
    """The estimate without labels, after a shift. None where labels contradict it."""
    reference_flaws: tuple[MeasuredMetric, ...] = ()
    """What a reference's own labels show, where that decides the status."""
    readings: TwoReadings | None = None
    no_result: Unanswered | None = None
    cases_to_read: int | None = None
    """How many more labels would settle an `unknown` or an `at_risk`."""
    realignment: Realignment | None = None
    realignment_refusal: str = ""
    class_mix: tuple[float, ...] | None = None
    """What to recalibrate to, where that is safe."""

    @property
    def status(self) -> Status:
        return self.ground.status

    @property
    def basis(self) -> Basis:
        return _GROUNDS[self.ground][1]

    @property
    def reason(self) -> str:
        return _GROUNDS[self.ground][2]

    @property
    def recommendation(self) -> Recommendation:
        """Whether the product should go live on these images."""
        if self.status in (Status.WORSE, Status.AT_RISK):
            return Recommendation.HOLD
        return Recommendation.PROCEED if self.status is Status.HOLDING else Recommendation.CHECK_FIRST
