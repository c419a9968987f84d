"""The part of a report that accounts for its files, images, results and labels."""

from typing import Literal

from pydantic import Field

from shiftaudit.report.record import Record


class FileCount(Record):
    source: str
    outcome: Literal["ingested", "already_seen", "duplicate", "skipped", "broken"]
    reason: str = ""
    files: int


class Volume(Record):
    """What one scanner took in the report's period."""

    site: str
    scanner: str
    images: int
    patients: int
    population: dict[str, dict[str, int]] = Field(default_factory=dict)
    """Images by sex and by age band."""


class Arrivals(Record):
    """What became of one scanner's images at one product, in the report's period."""

    scanner: str
    product: str
    scored: int
    negative: int
    """The product found nothing, and gave no number."""
    failed: int
    out_of_scope: int
    not_arrived: int
    median_delay: float | None = None
    """Minutes from an image to its result, where both times are known."""
    delay_90: float | None = None
    """The minutes within which 90% of those results came."""

    @property
    def images(self) -> int:
        return self.scored + self.negative + self.failed + self.out_of_scope + self.not_arrived

    @property
    def coverage(self) -> float:
        """The share of the images for which the product gave an answer."""
        return (self.scored + self.negative) / max(self.images, 1)


class LabelAgreement(Record):
    """Where the labels came from. Those from reports are model-labelled, and people outrank them."""

    product: str
    label: str | None = None
    from_reports: int
    from_people: int
    both_positive: int
    """This and the next three count the images that have a label of each kind."""
    both_negative: int
    report_alone: int
    """Positive by the report, and negative by the person."""
    person_alone: int

    @property
    def compared(self) -> int:
        return self.both_positive + self.both_negative + self.report_alone + self.person_alone

    @property
    def agreement(self) -> float | None:
        return (self.both_positive + self.both_negative) / self.compared if self.compared else None
