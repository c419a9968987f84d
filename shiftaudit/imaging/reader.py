"""Read one file, whatever it turns out to be."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, tzinfo
from numbers import Integral
from typing import BinaryIO

import numpy as np
from pydicom import Dataset

from shiftaudit.errors import BrokenImage, NotAnImage, ShiftAuditError, UnsupportedImage
from shiftaudit.imaging import dicom, kinds, photos, reasons
from shiftaudit.imaging.decoding import bits_stored, stored_pixels
from shiftaudit.imaging.display import picture_of
from shiftaudit.imaging.files import File, open_file
from shiftaudit.imaging.header import parse_header
from shiftaudit.imaging.picture import Picture
from shiftaudit.imaging.properties import PROPERTY_SIZE, measure_properties
from shiftaudit.imaging.results import BLANK, Header, Reading, Rejection, Size, View
from shiftaudit.imaging.silence import silence

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!")
_ONE_GREY = 1 / 255
_TIFFS = (b"II*\0", b"MM\0*")

# Once it has freed a block this large, glibc keeps up to twice as much for reuse (mallopt(3)). Until
# then it hands each image's buffers back, and faulting them in again costs up to 15 ms an image.
np.empty(31 << 20, np.uint8)


def read_image(path: File, size: Size | None = (224, 224)) -> np.ndarray:
    """Read a DICOM, PNG or JPEG file as a viewer displays it.

    Args:
        path: The file's path, or its content as bytes.
        size: Rows and columns, to which the image is stretched by exact area average. None keeps its own.

    Returns:
        float32 in [0, 1], as (H, W) or RGB (H, W, 3).

    Raises:
        NotAnImage, UnsupportedImage or BrokenImage.
    """
    size = None if size is None else _checked(size)
    with _opened(path) as file:
        picture = _picture(_parse(file), file)
        return picture.displayed() if size is None else picture.resized([size])[size]


def read_header(path: File, time_zone: tzinfo = UTC) -> Header:
    """Read the allow-listed fields of an image, which need not have pixels. Raises as `read_image` does."""
    with _opened(path) as file:
        return _header(_parse(file), time_zone)


def read_file(path: File, views: Iterable[View], time_zone: tzinfo) -> Reading | Rejection:
    """Decode an image once for all `views`, or say why not.

    Nothing in a file makes this raise. A source that is out of reach does, and so may a preparation.
    """
    views = [view if callable(view) else _checked(view) for view in views]
    try:
        with _opened(path) as file:
            if isinstance(source := _parse_or_report(file), Rejection):
                return source
            header, dataset = _header(source, time_zone), None if isinstance(source, bytes) else source
            if dataset is not None:
                if reason := kinds.exclusion(dataset):
                    return Rejection("skipped", reason)
                if "PixelData" not in dataset:
                    return Rejection("broken", reasons.NO_PIXELS, header=header)
            picture = _picture(source, file)
            resized = picture.resized({PROPERTY_SIZE, *(view for view in views if not callable(view))})
    except (NotAnImage, UnsupportedImage, BrokenImage) as error:
        return Rejection("broken" if isinstance(error, BrokenImage) else "skipped", str(error))

    blank = np.ptp(resized[PROPERTY_SIZE], axis=(0, 1)).max() < _ONE_GREY
    header = replace(header, flags=header.flags + picture.flags + ((BLANK,) if blank else ()))
    with silence:
        images = {view: view(picture, header, dataset) if callable(view) else resized[view] for view in views}
    return Reading(header, picture.digest(), images, measure_properties(resized[PROPERTY_SIZE]))


def _parse_or_report(file: BinaryIO) -> Dataset | bytes | Rejection:
    try:
        return _parse(file)
    except NotAnImage as error:
        if str(error) != reasons.STRUCTURED_REPORT:
            raise
    if file.seek(0, os.SEEK_END) > reasons.MAX_REPORT_BYTES:
        return Rejection("skipped", reasons.REPORT_TOO_LARGE)
    file.seek(0)
    return Rejection("skipped", reasons.STRUCTURED_REPORT, content=file.read())


def _checked(size: Size) -> Size:
    if np.shape(size) != (2,) or not all(isinstance(side, Integral) and side > 0 for side in size):
        raise ShiftAuditError("The size must be two positive whole numbers, such as (224, 224).")
    if size[0] * size[1] > reasons.MAX_PIXELS:
        raise ShiftAuditError(f"The size is too large. {reasons.TOO_MANY_PIXELS}")
    return int(size[0]), int(size[1])


def _header(source: Dataset | bytes, time_zone: tzinfo) -> Header:
    return photos.photo_header(source) if isinstance(source, bytes) else parse_header(source, time_zone)


def _picture(source: Dataset | bytes, file: BinaryIO) -> Picture:
    if isinstance(source, bytes):
        return photos.photo_picture(source)
    if "PixelData" not in source:
        raise BrokenImage(reasons.NO_PIXELS)
    dicom.load_pixels(source, file)
    return picture_of(stored_pixels(source), bits_stored(source), source)


@contextmanager
def _opened(path: File) -> Iterator[BinaryIO]:
    """Open a file, and turn whatever goes wrong in reading it into an error with a fixed message."""
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    try:
        with silence, open_file(path) as file:
            yield file
    except ShiftAuditError as error:
        raise type(error)(str(error), private=error.private or name) from None
    except MemoryError:
        raise BrokenImage(reasons.OUT_OF_MEMORY, private=name) from None
    except Exception as error:
        from_system = isinstance(error, OSError) and error.errno is not None
        raise BrokenImage(reasons.UNREADABLE if from_system else reasons.CORRUPT, private=name) from None


def _parse(file: BinaryIO) -> Dataset | bytes:
    """A DICOM image's header, or all the bytes of a PNG or JPEG file. Names and extensions do not count."""
    start, size = file.read(132), file.seek(0, os.SEEK_END)
    file.seek(0)
    dataset = dicom.open_dicom(file) if dicom.is_dicom(start) else None
    if dataset is not None:
        dicom.check_image(dataset, size)
    elif not photos.is_photo(start):
        raise _refusal(start)
    if size > reasons.MAX_FILE_BYTES:
        raise UnsupportedImage(reasons.TOO_LARGE)
    return file.read() if dataset is None else dataset


def _refusal(start: bytes) -> ShiftAuditError:
    if len(start) < 132 and b"DICM".startswith(start.lstrip(b"\0")):  # Empty, or cut inside the preamble.
        return BrokenImage(reasons.CUT_SHORT)
    if start.startswith(_TIFFS):
        return UnsupportedImage(reasons.OTHER_FORMAT)
    return NotAnImage(reasons.ARCHIVE if start.startswith(_ARCHIVES) else reasons.OTHER_FILE)
