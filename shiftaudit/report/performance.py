"""The part of a report that says whether a product still works."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)

from typing import Literal

from shiftaudit.report.record import Record

Status = Literal["worse", "at_risk", "unknown", "holding"]
Basis = Literal["measured", "estimated", "none"]
Recommendation = Literal["hold", "check_first", "proceed"]
STATUSES: tuple[Status, ...] = ("worse", "at_risk", "unknown", "holding")
"""Worst first."""
RECOMMENDATIONS: tuple[Recommendation, ...] = ("hold", "check_first", "proceed")
"""Worst first."""

Ground = Literal[
    "labels_show_loss",
    "not_yet_recovered",
    "no_result",
    "estimated_loss",
    "reference_under_floor",
    "reference_useless",
    "baseline_under_validation",
    "baseline_unlike_validation",
    "scores_astray",
    "some_no_result",
    "labels_copy_flags",
    "labels_doubt",
    "labels_contradict",
    "no_scores",
    "no_reference",
    "too_few",
    "processing_changed",
    "no_estimate",
    "imprecise",
    "two_readings",
    "labels_hold",
    "earlier_labels_hold",
    "case_mix_holds",
    "nothing_changed",
]


class Metric(Record):
    name: str
    reference: float | None = None
    estimate: float
    low: float
    high: float

    @property
    def is_share(self) -> bool:
        """Of patients. With more than two classes, a name ends in its class."""
        return not self.name.startswith(("AUC", "Brier"))


class Measure(Metric):
    """Sensitivity, specificity, PPV or AUC on labels, with its 95% interval."""

    against: str = ""
    """Where `reference` was measured, such as `baseline`."""
    floor: float | None = None
    p_value: float | None = None
    """Of so low a value. Absent where the estimate is within the tolerance, and not under a floor."""
    worse: bool = False
    attribute: str = ""
    """With `value`, the subgroup, such as `view` and `PA`."""
    value: str = ""
    of_class: str = ""
    """With more than two classes, the one that is measured against the rest."""
    cases: int = 0
    """The labelled images that it rests on."""
    differs: bool = False
    """Whether a subgroup does worse than the other images of the same weeks."""


class Measured(Record):
    """What labels show. A weekly report pools the weeks from `first_week` to `last_week`."""

    first_week: str | None = None
    last_week: str | None = None
    labelled: int
    missed: int
    """Labelled positives that were not flagged."""
    false_flags: int
    metrics: list[Measure] = []
    subgroups: list[Measure] = []
    prevalence: Metric | None = None
    complete: bool = True
    """False if labels reach only some scores. Sensitivity and specificity are then upper bounds."""
    disagreements: list[str] = []
    """Cases to read again, misses first, as ids that `shiftaudit locate` turns back into files."""

    @property
    def failures(self) -> list[Measure]:
        return [measure for measure in self.metrics + self.subgroups if measure.worse]


class Readings(Record):
    """The two accounts of a flag rate that moved, which scores alone cannot part."""

    flagged_before: float
    flagged_now: float
    prevalence_before: float
    prevalence: float
    """If the model works as it did."""
    metric: Literal["sensitivity", "specificity"]
    metric_before: float
    metric_now: float
    """If prevalence is as it was."""


class NoResult(Record):
    """The images on which the product gave no result."""

    images: int
    share: float
    reference: float
    p_value: float
    """Of a rise."""
    attribute: str = ""
    """With `value`, the subgroup in which they gather, if there is one."""
    value: str = ""
    subgroup_share: float | None = None


class Performance(Record):
    status: Status
    """`worse`: labels show it under the reference or a floor. `at_risk`: the estimate without labels is
    beyond the tolerance, or too many images have no result. `unknown`: nothing can say. `holding`: it is
    within the tolerance."""
    basis: Basis
    ground: Ground
    reason: str
    """The ground as a sentence, with what an estimate rests on."""
    change: Literal["none", "case_mix", "processing", "unknown"] = "none"
    """What any shift is a change of: who is imaged, or how the images or the scores are made."""
    loss: float = 0.0
    """The largest loss, measured or estimated, as a share."""
    tolerance: float = 0.05
    measured: Measured | None = None
    on_reference: Measured | None = None
    """In a comparison, the same on the reference's labels."""
    reference_flaws: list[Measure] = []
    """What the baseline's or the reference's own labels show, where that decides the status."""
    readings: Readings | None = None
    no_result: NoResult | None = None
    cases_to_read: int | None = None
    """How many more labels from `shiftaudit review` would settle it."""

    @property
    def order(self) -> tuple[int, float]:
        """Sorts the worst harm first."""
        return STATUSES.index(self.status), -self.loss

    @property
    def doubt(self) -> tuple[int, bool]:
        """Sorts the worst status first, and among equals an estimate before a measurement."""
        return STATUSES.index(self.status), self.basis == "measured"
