"""What every source gives."""

from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging.files import File


class SourceFile(NamedTuple):
    """One file of a source. Its id may hold identifiers: hash it before storing."""

    id: str
    """Its place, as a path or address that starts with the source's own."""
    version: tuple[int, ...]
    """Changes when its content does."""
    file: File
    """What the reader opens."""


@dataclass(frozen=True, repr=False)
class Listing:
    """The files of a source, in an order that does not change from run to run."""

    entries: list[SourceFile]
    unreadable: int = 0
    """Folders and links that could not be looked into."""
    settled: int = 0
    """Files that are not listed, since a bookmark shows that they need no more work."""
    doubt: ShiftAuditError | None = None
    """Why there may be files that are not listed."""


@dataclass(frozen=True)
class Refused:
    """A file of which the listing already shows that it gives no image, so that it is never fetched."""

    error: type[ShiftAuditError]
    reason: str

    def open(self) -> BinaryIO:
        raise self.error(self.reason)
