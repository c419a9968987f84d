"""Where a sender puts each part of a result."""

from typing import Literal

from pydantic import Field, FiniteFloat

from shiftaudit.plan import Settings


class MessageFields(Settings):
    """The fields that tie a message to its images. One that is left out is looked for in the usual places."""

    sender: str | None = Field(default=None, min_length=1)
    accession_number: str | None = None
    study_instance_uid: str | None = None
    sop_instance_uid: str | None = None
    time: str | None = None
    text: str | None = None


class Results(MessageFields):
    """How to read a product's results from DICOM SR, JSON or HL7 messages."""

    score: str | dict[str, str] | None = None
    finding: str | None = None
    threshold: str | None = None
    status: str | None = None
    version: str | None = None
    words: dict[str, FiniteFloat | Literal["scored", "negative", "failed", "out_of_scope"]] = Field(
        default_factory=dict
    )
    rename: dict[str, str] = Field(default_factory=dict)
    findings_in_text: tuple[str, ...] = ()
    missing_finding: Literal["negative", "not_arrived"] | None = None
    missing_result: Literal["negative", "not_arrived"] = "not_arrived"


class Reports(MessageFields):
    """How to read labels from radiologists' reports."""

    phrases: dict[str, tuple[str, ...]] = Field(default_factory=dict)
