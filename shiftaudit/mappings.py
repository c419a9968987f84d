"""Where a sender puts each part of a result."""

import tomllib
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from shiftaudit.errors import ShiftAuditError

Words = Annotated[str, Field(pattern=r"[^\W_]")]


class MessageFields(BaseModel):
    """The fields that tie a message to its images. One that is left out is looked for in the usual places."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    sender: Words | None = None
    accession_number: str | None = None
    study_instance_uid: str | None = None
    sop_instance_uid: str | None = None
    time: str | None = None
    text: str | None = None

    def with_changes(self, pairs: Iterable[str]) -> Self:
        """The mapping with each `NAME=VALUE` of the command line, where a list or a table is TOML."""
        changes = {name.strip(): _value(text.strip()) for name, _, text in (p.partition("=") for p in pairs)}
        try:
            return self.model_validate(self.model_dump() | changes)
        except ValidationError as error:
            raise ShiftAuditError(
                f"Write each setting as NAME=VALUE, with one of {', '.join(type(self).model_fields)}.",
                "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors()),
            ) from None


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
    findings_in_text: tuple[Words, ...] = ()
    missing_finding: Literal["negative", "not_arrived"] | None = None
    missing_result: Literal["negative", "not_arrived"] = "not_arrived"
    among_images: bool = True
    """Whether structured reports that are found among the images may be this product's."""


class Reports(MessageFields):
    """How to read labels from radiologists' reports."""

    phrases: dict[Words, Annotated[tuple[Words, ...], Field(min_length=1)]] = Field(default_factory=dict)


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"] if text.startswith(("{", "[")) else text
    except tomllib.TOMLDecodeError:
        return text
