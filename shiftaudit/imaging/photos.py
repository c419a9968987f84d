"""PNG and JPEG files, the form in which most public and validation sets come."""

import struct
from io import BytesIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from pydicom import Dataset

from shiftaudit.errors import BrokenImage
from shiftaudit.imaging import reasons, streams
from shiftaudit.imaging.attributes import ATTRIBUTES
from shiftaudit.imaging.dicom import check_size
from shiftaudit.imaging.display import picture_of
from shiftaudit.imaging.picture import Picture
from shiftaudit.imaging.results import Header

_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_COLOUR = 2
# EXIF orientation: whether to transpose, then the step along rows and along columns.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def is_photo(start: bytes) -> bool:
    return start.startswith((_PNG_START, streams.JPEG_START))


def photo_header(data: bytes) -> Header:
    """Only the encoding: EXIF dates and makers describe whatever last saved the file."""
    if png := data.startswith(_PNG_START):
        rows, columns, bits, colour = _png_layout(data)
    else:
        frame = streams.jpeg_frame(data)
        rows, columns, bits, colour = frame.rows, frame.columns, frame.bits, frame.samples == 3
    encoding: dict[str, str | float | None] = {
        "rows": float(rows),
        "columns": float(columns),
        "bits": float(bits),
        "photometric_interpretation": "RGB" if colour else "MONOCHROME2",
        "transfer_syntax": "PNG" if png else "JPEG",
        "lossy": "no" if png else "yes",
    }
    return Header(attributes=dict.fromkeys(ATTRIBUTES) | encoding)


def photo_picture(data: bytes) -> Picture:
    """Upright and on black, displayed like a DICOM image that has no window."""
    if data.startswith(_PNG_START):
        _png_layout(data)
        pixels = _on_black(imagecodecs.png_decode(data))
        bits = 8 * pixels.itemsize
    else:
        pixels, _ = streams.decode_jpeg(data, ybr=True)
        bits = streams.jpeg_frame(data).bits
    transpose, down, across = _ORIENTATIONS.get(_orientation(data), (False, 1, 1))
    pixels = np.ascontiguousarray((pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across])
    return picture_of(pixels, bits, Dataset())


def _png_layout(data: bytes) -> tuple[int, int, int, bool]:
    """Rows, columns, bits and whether in colour, of a file that is whole and within the limits."""
    columns, rows, bits, colour_type = struct.unpack_from(">IIBB", data, 16)
    check_size(rows, columns)
    if data.rfind(b"IEND") < 0:
        raise BrokenImage(reasons.CUT_SHORT)
    return rows, columns, bits, bool(colour_type & _PNG_COLOUR)


def _on_black(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2 or pixels.shape[2] == 3:
        return pixels
    colour, alpha, opaque = pixels[..., :-1], pixels[..., -1:], np.iinfo(pixels.dtype).max
    if alpha.min() < opaque:
        colour = ((colour.astype(np.uint32) * alpha + opaque // 2) // opaque).astype(pixels.dtype)
    return colour[..., 0] if colour.shape[2] == 1 else colour


def _orientation(data: bytes) -> int:
    exif = Image.Exif()
    try:
        # Not getexif(), which decodes a PNG in search of more.
        exif.load(Image.open(BytesIO(data), formats=["JPEG", "PNG"]).info.get("exif", b""))
        return int(exif.get(ExifTags.Base.Orientation, 1))
    except Exception:  # Viewers show an image whose EXIF block is damaged.
        return 1
