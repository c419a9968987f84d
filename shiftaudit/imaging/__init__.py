"""One image file to pixels as displayed, and the header fields that may be kept."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shiftaudit.imaging.attributes import ATTRIBUTES, Attribute, parse_age, parse_date, parse_sex
from shiftaudit.imaging.results import READER_VERSION, Header, Reading, Rejection
from shiftaudit.imaging.workers import read_files

if TYPE_CHECKING:
    from shiftaudit.imaging.reader import read_file, read_header, read_image

__all__ = [
    "ATTRIBUTES",
    "READER_VERSION",
    "Attribute",
    "Header",
    "Reading",
    "Rejection",
    "parse_age",
    "parse_date",
    "parse_sex",
    "read_file",
    "read_files",
    "read_header",
    "read_image",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands which decode nothing start without pydicom.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("shiftaudit.imaging.reader"), name)
