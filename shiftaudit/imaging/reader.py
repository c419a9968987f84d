"""Read one file, whatever it turns out to be."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, tzinfo
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydicom import Dataset

from shiftaudit.errors import BrokenImage, NotAnImage, ShiftAuditError, UnsupportedImage
from shiftaudit.imaging import dicom, photos, reasons
from shiftaudit.imaging.decoding import bits_stored, stored_pixels
from shiftaudit.imaging.display import display_table
from shiftaudit.imaging.eligibility import exclusion
from shiftaudit.imaging.header import parse_header
from shiftaudit.imaging.picture import Picture
from shiftaudit.imaging.properties import PROPERTY_SIZE, measure_properties
from shiftaudit.imaging.results import Header, Reading, Rejection, Size
from shiftaudit.imaging.silence import silence

if TYPE_CHECKING:
    from shiftaudit.plan import Eligibility

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!")
_TIFFS = (b"II*\0", b"MM\0*")

# Once it has freed a block this large, glibc keeps up to twice as much for reuse (mallopt(3)). Until
# then it hands each image's buffers back, and faulting them in again costs up to 15 ms an image.
np.empty(31 << 20, np.uint8)


def read_image(path: str | os.PathLike[str], size: Size | None = (224, 224)) -> np.ndarray:
    """Read a DICOM, PNG or JPEG file as a viewer displays it.

    Returns float32 in [0, 1], (H, W) or RGB (H, W, 3), stretched to `size` by exact area average;
    `size=None` keeps the full size. Raises NotAnImage, UnsupportedImage or BrokenImage.
    """
    size = None if size is None else _checked(size)
    with _opened(path) as source:
        picture = _picture(source)
        return picture.displayed() if size is None else picture.resized([size])[size]


def read_header(path: str | os.PathLike[str], time_zone: tzinfo = UTC) -> Header:
    """Read the allow-listed fields without decoding pixels. Raises as `read_image` does."""
    with _opened(path) as source:
        return _header(source, time_zone)


def read_file(
    path: str | os.PathLike[str], sizes: Iterable[Size], eligibility: Eligibility, time_zone: tzinfo
) -> Reading | Rejection:
    """Decode an eligible image once for all `sizes`, or say why not. No file makes this raise."""
    sizes = [_checked(size) for size in sizes]
    try:
        with _opened(path) as source:
            header = _header(source, time_zone)
            if isinstance(source, Dataset) and (reason := exclusion(source, header, eligibility)):
                return Rejection("skipped", reason)
            picture = _picture(source)
            images = picture.resized({*sizes, PROPERTY_SIZE})
            properties = measure_properties(images[PROPERTY_SIZE])
            return Reading(header, picture.digest(), {size: images[size] for size in sizes}, properties)
    except ShiftAuditError as error:
        return Rejection("broken" if isinstance(error, BrokenImage) else "skipped", str(error))


def _checked(size: Size) -> Size:
    if np.shape(size) != (2,) or not all(isinstance(side, Integral) and side > 0 for side in size):
        raise ShiftAuditError("The size must be two positive whole numbers, such as (224, 224).")
    if size[0] * size[1] > reasons.MAX_PIXELS:
        raise ShiftAuditError(f"The size is too large. {reasons.TOO_MANY_PIXELS}")
    return int(size[0]), int(size[1])


def _header(source: Dataset | bytes, time_zone: tzinfo) -> Header:
    return photos.photo_header(source) if isinstance(source, bytes) else parse_header(source, time_zone)


def _picture(source: Dataset | bytes) -> Picture:
    if isinstance(source, bytes):
        return photos.photo_picture(source)
    stored = stored_pixels(source)
    return Picture(stored, display_table(stored, bits_stored(source), source))


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Dataset | bytes]:
    """Open a file, and turn whatever goes wrong in reading it into an error with a fixed message."""
    path = Path(path)
    try:
        with silence:
            yield _open(path)
    except ShiftAuditError as error:
        raise type(error)(str(error), private=str(path)) from None
    except MemoryError:
        raise BrokenImage(reasons.OUT_OF_MEMORY, private=str(path)) from None
    except Exception as error:
        from_system = isinstance(error, OSError) and error.errno is not None
        raise BrokenImage(reasons.UNREADABLE if from_system else reasons.CORRUPT, private=str(path)) from None


def _open(path: Path) -> Dataset | bytes:
    """A DICOM header, or all the bytes of a PNG or JPEG file. Names and extensions do not count."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # Opening a FIFO would wait for ever.
        raise NotAnImage(reasons.OTHER_FILE)
    with path.open("rb") as file:
        start = file.read(132)
        file.seek(0)
        dataset = dicom.open_dicom(file) if dicom.is_dicom(start) else None
        if dataset is None and not photos.is_photo(start):
            raise _refusal(start)
        if status.st_size > reasons.MAX_FILE_BYTES:
            raise UnsupportedImage(reasons.TOO_LARGE)
        return file.read() if dataset is None else dataset


def _refusal(start: bytes) -> ShiftAuditError:
    if len(start) < 132 and b"DICM".startswith(start.lstrip(b"\0")):  # Empty, or cut inside the preamble.
        return BrokenImage(reasons.CUT_SHORT)
    if start.startswith(_TIFFS):
        return UnsupportedImage(reasons.OTHER_FORMAT)
    return NotAnImage(reasons.ARCHIVE if start.startswith(_ARCHIVES) else reasons.OTHER_FILE)
