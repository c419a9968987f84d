"""Where images come from: a folder, a ZIP file or a PACS. Each lists ids, versions and ways to open."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import is_zipfile

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.sources.entries import Listing, SourceFile
from shiftaudit.ingest.sources.folder import list_folder
from shiftaudit.ingest.sources.zips import list_zip

if TYPE_CHECKING:  # The reader's workers import this package, and start sooner without these.
    from shiftaudit.ingest.sources.bookmarks import Bookmark
    from shiftaudit.pacs import DicomWeb

__all__ = ["Listing", "SourceFile", "list_files"]


def list_files(place: str | os.PathLike[str] | DicomWeb, bookmark: Bookmark | None = None) -> Listing:
    """List a source without reading any image.

    Args:
        place: A folder, a ZIP file or a PACS. ZIP files that lie in a folder are listed as its subfolders.
        bookmark: For a PACS, where its last listing left off.
    """
    if not isinstance(place, str | os.PathLike):
        from shiftaudit.ingest.sources.dicomweb import list_pacs  # Its client is slow to import.

        return list_pacs(place, bookmark)
    path = Path(place)
    if path.is_file():
        if not is_zipfile(path):
            raise ShiftAuditError(
                "Images must be in a folder or a whole ZIP file; this is neither.", str(path)
            )
        status = path.stat()
        return Listing(list_zip(SourceFile(str(path), (status.st_size, status.st_mtime_ns), path)))
    found, entries = list_folder(path), []
    for entry in found.entries:
        entries += list_zip(entry) if entry.id.lower().endswith(".zip") else [entry]
    return Listing(entries, found.unreadable)
