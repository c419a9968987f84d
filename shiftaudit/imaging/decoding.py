"""The stored pixel values of a DICOM image, in one form whatever the transfer syntax."""

import struct
from itertools import pairwise
from typing import Any

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels import convert_color_space, get_decoder

from shiftaudit.errors import BrokenImage, UnsupportedImage
from shiftaudit.imaging import fields, reasons, streams
from shiftaudit.imaging.dicom import LOSSY_SYNTAXES, photometric, transfer_syntax

_HIGH_THROUGHPUT = {uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K}
_MAY_OVERSHOOT = LOSSY_SYNTAXES | {uid.JPEG2000, uid.HTJ2K}
_OVERLAY_BIT_POSITIONS = [(group, 0x0102) for group in range(0x6000, 0x6020, 2)]
_YBR = {"YBR_FULL", "YBR_FULL_422"}  # The JPEG 2000 decoders undo YBR_ICT and YBR_RCT themselves.


def stored_pixels(dataset: Dataset) -> np.ndarray:
    """8- or 16-bit integers, (rows, columns) or RGB (rows, columns, 3), with unused bits cleared."""
    shape = (fields.integer(dataset, "Rows"), fields.integer(dataset, "Columns"))
    allocated = fields.integer(dataset, "BitsAllocated")
    samples = fields.integer(dataset, "SamplesPerPixel", 1)
    if not (all(shape) and allocated):
        raise BrokenImage(reasons.CORRUPT)
    if allocated not in {8, 16} or samples not in {1, 3} or photometric(dataset) == "OTHER":
        raise UnsupportedImage(reasons.OTHER_PIXELS)
    if not dataset.PixelData:
        raise BrokenImage(reasons.CUT_SHORT)

    syntax, ybr = transfer_syntax(dataset), photometric(dataset) in _YBR
    low_bit, overshoots = 0, False
    if syntax in uid.UncompressedTransferSyntaxes and not dataset["PixelData"].is_undefined_length:
        pixels, low_bit = _native(dataset, shape, samples, allocated), _low_bit(dataset)
    elif syntax == uid.RLELossless:
        pixels, low_bit = _run_length(_frame(dataset), shape, samples, allocated), _low_bit(dataset)
    elif (stream := _frame(dataset)).startswith(streams.JPEG_START):  # Headers mix up the kinds of JPEG.
        pixels, ybr = streams.decode_jpeg(stream, ybr=ybr)
        overshoots = _may_overshoot(dataset, stream)
    elif syntax in uid.JPEG2000TransferSyntaxes:
        pixels = streams.decode_jpeg_2000(stream, high_throughput=syntax in _HIGH_THROUGHPUT)
        overshoots = _may_overshoot(dataset, stream)
    elif syntax in uid.JPEGTransferSyntaxes + uid.JPEGLSTransferSyntaxes:
        raise BrokenImage(reasons.CORRUPT)
    else:
        raise UnsupportedImage(reasons.OTHER_COMPRESSION)

    if pixels.shape[:2] != shape or pixels.itemsize > 2:
        raise BrokenImage(reasons.CORRUPT)
    pixels = _as_declared(pixels, dataset, low_bit, overshoots=overshoots)
    if ybr and pixels.ndim == 3:
        if pixels.dtype != np.uint8:
            raise UnsupportedImage(reasons.OTHER_PIXELS)
        return convert_color_space(pixels, "YBR_FULL", "RGB")
    return pixels


def bits_stored(dataset: Dataset) -> int:
    allocated, stored = fields.integer(dataset, "BitsAllocated"), fields.integer(dataset, "BitsStored")
    return stored if 0 < stored <= allocated else allocated


def _low_bit(dataset: Dataset) -> int:
    high = fields.integer(dataset, "HighBit")
    return max(high + 1 - bits_stored(dataset), 0) if high < fields.integer(dataset, "BitsAllocated") else 0


def _frame(dataset: Dataset) -> bytes:
    if not dataset.PixelData.startswith(b"\xfe\xff\x00\xe0"):
        known = transfer_syntax(dataset) in uid.AllTransferSyntaxes
        raise BrokenImage(reasons.CORRUPT) if known else UnsupportedImage(reasons.OTHER_COMPRESSION)
    try:
        return get_frame(dataset.PixelData, 0, number_of_frames=1)
    except (ValueError, struct.error):
        raise BrokenImage(reasons.CUT_SHORT) from None


def _native(dataset: Dataset, shape: tuple[int, int], samples: int, allocated: int) -> np.ndarray:
    count = shape[0] * shape[1] * allocated // 8
    subsampled = photometric(dataset) == "YBR_FULL_422" and len(dataset.PixelData) < 3 * count
    if len(dataset.PixelData) < count * (2 if subsampled else samples):
        raise BrokenImage(reasons.CUT_SHORT)
    layout: dict[str, Any] = {
        "pixel_keyword": "PixelData",
        "pixel_vr": dataset["PixelData"].VR,
        "number_of_frames": 1,
        "rows": shape[0],
        "columns": shape[1],
        "samples_per_pixel": samples,
        "bits_allocated": allocated,
        "bits_stored": allocated,
        "pixel_representation": 0,
        "photometric_interpretation": "YBR_FULL_422" if subsampled else "",
        "planar_configuration": fields.integer(dataset, "PlanarConfiguration"),
        "view_only": True,
    }
    # Given the bytes alone, pydicom only lays them out, and never objects to the rest of the header.
    decoder = get_decoder(transfer_syntax(dataset))
    return decoder.as_array(dataset.PixelData, validate=False, raw=True, **layout)[0]


def _run_length(stream: bytes, shape: tuple[int, int], samples: int, allocated: int) -> np.ndarray:
    """One PackBits segment per byte of each sample, the high byte first (PS3.5 annex G)."""
    count, *offsets = struct.unpack_from("<16I", stream)
    if count != samples * allocated // 8:
        raise BrokenImage(reasons.CORRUPT)
    size = shape[0] * shape[1]
    planes = np.empty((count, size + 256), np.uint8)  # Some writers' padding decodes to extra bytes.
    for plane, (start, end) in zip(planes, pairwise([*offsets[:count], len(stream)]), strict=True):
        segment: Any = memoryview(stream)[start:end]  # Not copied. The decoder takes more than it declares.
        if len(imagecodecs.packbits_decode(segment, out=plane.data)) < size:
            raise BrokenImage(reasons.CUT_SHORT)
    values = planes[:, :size]
    if allocated == 16:
        values = values[::2].astype(np.uint16)
        values <<= 8
        values |= planes[1::2, :size]
    return values.reshape(shape) if samples == 1 else values.T.reshape(*shape, samples)


def _may_overshoot(dataset: Dataset, stream: bytes) -> bool:
    """Whether a bit above Bits Stored is a lossy codec's error, so that to drop it would turn white to black.

    In an exact stream it is an overlay. The syntax does not tell them apart: some allow either.
    """
    if transfer_syntax(dataset) not in _MAY_OVERSHOOT:
        return False
    if not streams.is_reversible(stream):
        return True
    # A reversible JPEG 2000 stream is still lossy if it was cut to a bit rate.
    declares_overlay = any(dataset[tag].value for tag in _OVERLAY_BIT_POSITIONS if tag in dataset)
    return fields.number(dataset, "LossyImageCompression") == 1 and not declares_overlay


def _as_declared(pixels: np.ndarray, dataset: Dataset, low_bit: int, *, overshoots: bool) -> np.ndarray:
    """Give values the header's width and sign, and drop the bits outside Bits Stored (PS3.5 8.1.1)."""
    signed = fields.integer(dataset, "PixelRepresentation") == 1 and pixels.ndim == 2
    width = max(pixels.itemsize, fields.integer(dataset, "BitsAllocated") // 8)
    overshoots &= signed == (pixels.dtype.kind == "i")
    pixels = np.ascontiguousarray(pixels, f"={pixels.dtype.kind}{width}").view(f"{'ui'[signed]}{width}")
    unused = 8 * width - bits_stored(dataset)
    if overshoots or not unused:
        return pixels
    if not signed and not low_bit and pixels.max() < 1 << bits_stored(dataset):
        return pixels
    shifted = pixels << (unused - low_bit)
    shifted >>= unused
    return shifted
