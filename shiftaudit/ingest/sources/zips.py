"""Read the files in a ZIP file without unpacking it to disk."""

from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from shiftaudit.errors import BrokenImage, UnsupportedImage
from shiftaudit.imaging import reasons
from shiftaudit.ingest.sources.entries import Refused, SourceFile


@dataclass(frozen=True, repr=False)
class Member:
    """A file in a ZIP file. It goes by its number, since two may have one name."""

    archive: SourceFile
    number: int
    checksum: int

    def open(self) -> BinaryIO:
        try:
            archive = _opened(self.archive.id, self.archive.version)
            member = archive.infolist()[self.number]
            if self.checksum != member.CRC:  # The ZIP file was replaced after it was listed.
                raise BadZipFile
            if member.file_size > reasons.MAX_FILE_BYTES:
                raise UnsupportedImage(reasons.TOO_LARGE)
            with archive.open(member) as file:
                return BytesIO(file.read(member.file_size))
        except BadZipFile:
            raise BrokenImage(reasons.DAMAGED_ZIP) from None
        except RuntimeError:  # As zipfile raises for a password, or a method that it lacks.
            raise UnsupportedImage(reasons.LOCKED_MEMBER) from None


def list_zip(archive: SourceFile) -> list[SourceFile]:
    """The files in a ZIP file, named as if it were a folder. A damaged one counts as one broken file."""
    try:
        with ZipFile(archive.id) as opened:
            members = opened.infolist()
    except (BadZipFile, OSError, NotImplementedError, ValueError):
        return [archive._replace(file=Refused(BrokenImage, reasons.DAMAGED_ZIP))]
    entries: dict[str, SourceFile] = {}
    for number, member in enumerate(members):
        name = member.filename.replace("\\", "/")  # As some Windows programs write them.
        if name.endswith("/"):
            continue
        place = str(Path(archive.id, *(part for part in name.split("/") if part != "..")))
        place += f" ({number})" if place in entries else ""
        entries[place] = SourceFile(
            place, (member.file_size, member.CRC), Member(archive, number, member.CRC)
        )
    return list(entries.values())


@lru_cache(maxsize=1)
def _opened(path: str, version: tuple[int, ...]) -> ZipFile:
    """Kept open, since reading the index again for each file would take quadratic time."""
    return ZipFile(path)
