"""Open a DICOM file, and refuse one that holds no single acquired image."""

import os
import re
import zlib
from typing import BinaryIO

from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.tag import Tag

from shiftaudit.errors import BrokenImage, NotAnImage, UnsupportedImage
from shiftaudit.imaging import fields, reasons
from shiftaudit.imaging.vocabulary import squash

LOSSY_SYNTAXES = {uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless}
"""Always lossy. JPEG 2000 and HTJ2K may be either."""

# Without a preamble a file starts with an early element of group 0, 2 or 8. Checking for that keeps
# pydicom from "reading" any file at all.
_BARE_START = re.compile(rb"[\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20]|\0\0\0\0\x04\0\0\0")
_PIXEL_DATA = int(Tag("PixelData"))
_UNDEFINED_LENGTH = 0xFFFFFFFF
_DEFERRED_BYTES = 1 << 18
"""Longer values stay in the file until they are asked for."""
_OTHER_MODALITIES = {"PR", "KO", "SEG", "DOC", "REG", "RTDOSE", "RTSTRUCT", "RTPLAN"}
_NOT_ACQUIRED_TYPES = {"SCREENSAVE", "SCREENSHOT", "OVERLAY", "HEATMAP", "CAD", "AI", "AIRESULT", "REPORT"}
_YBR = ("YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_PHOTOMETRICS = {squash(name): name for name in ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", *_YBR)}


def is_dicom(start: bytes) -> bool:
    return start[128:132] == b"DICM" or bool(_BARE_START.match(start))


def open_dicom(file: BinaryIO) -> Dataset:
    """Parse a header, and leave `file` where `load_pixels` expects it."""
    check_inflated_size(file)
    file.seek(0)
    encapsulated_at = []

    def stop(tag: int, _: str | None, length: int) -> bool:
        if (tag := int(tag)) == _PIXEL_DATA and length == _UNDEFINED_LENGTH:
            encapsulated_at.append(file.tell())
            return True
        return not 0 < tag <= _PIXEL_DATA  # This passes over the zeros and junk that end some files.

    dataset = read_partial(file, stop, _DEFERRED_BYTES, force=True)
    if encapsulated_at:
        dataset.add_new("PixelData", "OB", None)
        dataset["PixelData"].is_undefined_length = True
        file.seek(encapsulated_at[0])
    return dataset


def load_pixels(dataset: Dataset, file: BinaryIO) -> None:
    """Give compressed pixels the rest of the file, since pydicom drops any that lack a closing delimiter."""
    if dataset["PixelData"].is_undefined_length:
        start, end = file.tell(), file.seek(0, os.SEEK_END)
        file.seek(start)
        dataset["PixelData"].value = file.read(end - start)  # Without a length, they are copied twice.


def is_report(dataset: Dataset) -> bool:
    return " SR " in sop_class_name(dataset) or fields.code(dataset, "Modality") == "SR"


def check_image(dataset: Dataset, file_size: int) -> None:
    """Refuse a header that describes no single acquired image. A whole header may come without pixels."""
    kind = sop_class_name(dataset)
    if is_report(dataset):
        raise NotAnImage(reasons.STRUCTURED_REPORT)
    other_class = "Storage" in kind and "Image Storage" not in kind
    if other_class or fields.code(dataset, "Modality") in _OTHER_MODALITIES:
        raise NotAnImage(reasons.OTHER_OBJECT)
    if image_type(dataset) & _NOT_ACQUIRED_TYPES or fields.code(dataset, "ConversionType") in {"SD", "DRW"}:
        raise NotAnImage(reasons.NOT_ACQUIRED)
    if fields.integer(dataset, "NumberOfFrames") > 1:
        raise UnsupportedImage(reasons.VOLUME)
    if "FloatPixelData" in dataset or "DoubleFloatPixelData" in dataset:
        raise UnsupportedImage(reasons.OTHER_PIXELS)
    if "PixelData" not in dataset and not _is_bare_header(dataset, kind, file_size):
        raise _missing_pixels(dataset, kind)
    check_size(fields.integer(dataset, "Rows"), fields.integer(dataset, "Columns"))


def check_size(rows: int, columns: int) -> None:
    if rows * columns > reasons.MAX_PIXELS:
        raise UnsupportedImage(reasons.TOO_MANY_PIXELS)


def sop_class_name(dataset: Dataset) -> str:
    """The standard's name for the SOP class; its UID if it is private."""
    stated = fields.text(dataset, "SOPClassUID") or fields.text(_meta(dataset), "MediaStorageSOPClassUID")
    return uid.UID(stated).name


def transfer_syntax(dataset: Dataset) -> uid.UID:
    """The stated transfer syntax, else the one in which the header turned out to be written."""
    if stated := fields.text(_meta(dataset), "TransferSyntaxUID"):
        return uid.UID(stated)
    implicit, little_endian = dataset.original_encoding
    if little_endian is False:
        return uid.ExplicitVRBigEndian
    return uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian


def is_lossy(dataset: Dataset) -> bool:
    return fields.number(dataset, "LossyImageCompression") == 1 or transfer_syntax(dataset) in LOSSY_SYNTAXES


def photometric(dataset: Dataset) -> str:
    """The photometric interpretation in its standard spelling; OTHER if it is not one that is read."""
    if stated := fields.code(dataset, "PhotometricInterpretation"):
        return _PHOTOMETRICS.get(stated, "OTHER")
    return "RGB" if fields.integer(dataset, "SamplesPerPixel") == 3 else "MONOCHROME2"


def image_type(dataset: Dataset) -> set[str]:
    return {squash(value) for value in fields.texts(dataset, "ImageType")}


def _meta(dataset: Dataset) -> Dataset:
    return getattr(dataset, "file_meta", Dataset())


def _is_bare_header(dataset: Dataset, kind: str, file_size: int) -> bool:
    """Whether an image's header reaches its series, and ends where the file does."""
    if "SeriesInstanceUID" not in dataset or not ("Image Storage" in kind or "Rows" in dataset):
        return False
    last = dataset.get_item(max(dataset.keys()), keep_deferred=True)
    return not isinstance(last, RawDataElement) or last.value_tell + last.length == file_size


def _missing_pixels(dataset: Dataset, kind: str) -> BrokenImage | NotAnImage:
    if "Image Storage" in kind or "Rows" in dataset:
        return BrokenImage(reasons.CUT_SHORT)
    if "SeriesInstanceUID" in dataset:  # Whole as far as group 20, and of a private class.
        return NotAnImage(reasons.OTHER_OBJECT)
    if getattr(dataset, "preamble", None) or _meta(dataset):
        return BrokenImage(reasons.CUT_SHORT)
    return NotAnImage(reasons.OTHER_FILE)


def check_inflated_size(file: BinaryIO) -> None:
    """pydicom inflates a deflated file whole, however large that is."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if fields.text(meta, "TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while not inflater.eof and (chunk := file.read(1 << 12)):
        size += len(inflater.decompress(chunk))
        if size > reasons.MAX_INFLATED_BYTES:
            raise UnsupportedImage(reasons.INFLATES_TOO_FAR)
    if not inflater.eof:
        raise BrokenImage(reasons.CUT_SHORT)
