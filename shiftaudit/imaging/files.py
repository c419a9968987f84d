"""The forms in which the reader takes a file."""

import os
import stat
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Protocol

from shiftaudit.errors import NotAnImage
from shiftaudit.imaging import reasons


class Remote(Protocol):
    """A file that has no path of its own, such as one in a ZIP file or a PACS.

    It is pickled to the worker that reads it, and opened there, so that its bytes never cross a pipe.
    """

    def open(self) -> BinaryIO:
        """Return the content, in memory.

        NotAnImage, UnsupportedImage and BrokenImage cost this file. Any other ShiftAuditError means
        that the whole source is out of reach, and stops the run.
        """


File = str | os.PathLike[str] | bytes | Remote


def open_file(file: File) -> BinaryIO:
    """Open a path, a file's content or a remote file, for reading and seeking."""
    if isinstance(file, bytes):
        return BytesIO(file)
    if not isinstance(file, str | os.PathLike):
        return file.open()
    if not stat.S_ISREG(Path(file).stat().st_mode):  # Opening a FIFO would wait for ever.
        raise NotAnImage(reasons.OTHER_FILE)
    return Path(file).open("rb")
