"""What reading a file gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any, Literal

from shiftaudit.imaging.attributes import ATTRIBUTES

if TYPE_CHECKING:
    from pydicom import Dataset

    from shiftaudit.imaging.picture import Picture

READER_VERSION = 1
"""Goes up whenever the same file would give other pixels, so that old and new are never compared."""

HEADER_VERSION = 2
"""Goes up whenever the same file would give another header, or be left out where it was not."""

UNKNOWN_SCANNER = "Unknown scanner"

FOR_PROCESSING, SYNTHETIC = "for processing", "synthetic"
"""Flags of images that count only for a product that asks for them."""

UNUSABLE_WINDOW, BLANK = "unusable window", "blank"
"""Flags of an image that its own window would have hidden, and of one that shows nothing."""

Size = tuple[int, int]
"""Rows and columns."""


@dataclass(frozen=True)
class Header:
    """The allow-listed fields of one image. The identifiers are raw: hash them before storing."""

    sop_instance_uid: str | None = field(default=None, repr=False)
    study_instance_uid: str | None = field(default=None, repr=False)
    series_instance_uid: str | None = field(default=None, repr=False)
    accession_number: str | None = field(default=None, repr=False)
    patient_id: str | None = field(default=None, repr=False)
    institution: str | None = None
    scanner_model: str = UNKNOWN_SCANNER
    device: str | None = None
    day: date | None = None
    second: int | None = None
    """The time of day, in seconds since the midnight that began `day`."""
    attributes: dict[str, str | float | None] = field(default_factory=lambda: dict.fromkeys(ATTRIBUTES))
    flags: tuple[str, ...] = ()


Preparation = Callable[["Picture", Header, "Dataset | None"], Any]
"""A model's own way from the full-size picture to its input. It can be hashed and pickled."""

View = Size | Preparation
"""One form in which an image is wanted."""


@dataclass(frozen=True)
class Reading:
    """An image. `digest` is the same for all lossless copies of its stored pixels."""

    header: Header
    digest: str
    images: dict[View, Any] = field(repr=False)
    properties: dict[str, float]


@dataclass(frozen=True)
class Rejection:
    """A file that gave no image. Only a broken one is worth trying again."""

    outcome: Literal["skipped", "broken"]
    reason: str
    header: Header | None = field(default=None, repr=False, compare=False)
    """Of an image that came without pixels."""
    content: bytes | None = field(default=None, repr=False, compare=False)
    """The whole of a structured report, which may hold an AI's results."""
