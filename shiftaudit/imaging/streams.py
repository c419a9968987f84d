"""Decode JPEG, JPEG-LS and JPEG 2000 streams.

Decoders allocate whatever a stream claims, and fill in what a cut one lacks, so both are checked first.
"""

import struct
from dataclasses import dataclass

import imagecodecs
import numpy as np

from shiftaudit.errors import BrokenImage, UnsupportedImage
from shiftaudit.imaging import reasons
from shiftaudit.imaging.dicom import check_size

JPEG_START = b"\xff\xd8\xff"
_JPEG_2000_START = b"\xff\x4f\xff\x51"
_CODING_STYLE, _SIZE_SEGMENT_BYTES = b"\xff\x52", 42
_END = b"\xff\xd9"  # Cannot occur inside the coded data of any of these formats.

# Markers: ITU-T T.81 table B.1, and T.87 for JPEG-LS.
_SCAN, _JFIF, _ADOBE, _LOSSLESS, _JPEG_LS = 0xDA, 0xE0, 0xEE, 0xC3, 0xF7
_FRAMES = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}


@dataclass(frozen=True)
class JpegFrame:
    """What a JPEG or JPEG-LS stream says of itself before its first scan."""

    marker: int
    bits: int
    rows: int
    columns: int
    samples: int
    ybr: bool | None
    scan_offset: int


def jpeg_frame(stream: bytes) -> JpegFrame:
    segments: dict[int, bytes] = {}
    at = 2
    while _SCAN not in segments:
        at = stream.find(b"\xff", at)
        if not 0 <= at <= len(stream) - 4:
            raise BrokenImage(reasons.CUT_SHORT)
        marker, length = struct.unpack_from(">BH", stream, at + 1)
        if marker in {0x00, 0xFF}:  # Fill bytes.
            at += 1
            continue
        segments.setdefault(marker, stream[at + 4 : at + 2 + length])
        at += 2 + length
    (marker,) = segments.keys() & _FRAMES
    bits, rows, columns, samples = struct.unpack_from(">BHHB", segments[marker])
    _check_shape(rows, columns, samples)
    return JpegFrame(marker, bits, rows, columns, samples, _says_ybr(segments, segments[marker][6:]), at)


def _says_ybr(segments: dict[int, bytes], components: bytes) -> bool | None:
    adobe = segments.get(_ADOBE, b"")
    if components[::3].upper() == b"RGB":
        return False
    if segments.get(_JFIF, b"").startswith(b"JFIF"):
        return True
    if adobe.startswith(b"Adobe") and len(adobe) >= 12:
        return adobe[11] != 0
    return True if len(set(components[1::3])) > 1 else None  # Only chroma is ever subsampled.


def decode_jpeg(stream: bytes, *, ybr: bool) -> tuple[np.ndarray, bool]:
    """Return the pixels and whether they are YBR. `ybr` is believed where the stream does not say."""
    frame = jpeg_frame(stream)
    _check_end(stream, frame.scan_offset)
    if frame.marker == _JPEG_LS:
        return imagecodecs.jpegls_decode(stream), ybr
    if frame.samples == 1:
        return imagecodecs.jpeg_decode(stream), False
    if frame.marker == _LOSSLESS:  # The decoder converts no colours in this mode.
        return imagecodecs.jpeg_decode(stream, colorspace="RGB", outcolorspace="RGB"), ybr
    coded = "YCbCr" if (ybr if frame.ybr is None else frame.ybr) else "RGB"
    return imagecodecs.jpeg_decode(stream, colorspace=coded, outcolorspace="RGB"), False


def decode_jpeg_2000(stream: bytes, *, high_throughput: bool) -> np.ndarray:
    stream = stream[stream.index(_JPEG_2000_START) :]  # Some writers wrap the codestream in JP2 boxes.
    right, bottom, left, top, samples = struct.unpack_from(">4I16xH", stream, 8)  # T.800 A.5.1
    _check_shape(bottom - top, right - left, samples)
    _check_end(stream, 0)
    if high_throughput:
        # This decoder is twice as fast as the general one, but on an error it leaves the remaining
        # rows at zero and does not raise. The general one tells that from a black edge.
        pixels = imagecodecs.htj2k_decode(stream, planar=False)
        if np.atleast_3d(pixels)[-1, :, -1].any():
            return pixels
    return imagecodecs.jpeg2k_decode(stream, planar=False, numthreads=1)


def is_reversible(stream: bytes) -> bool:
    """Whether a stream was coded by a method that can give the values back exactly."""
    if not stream.startswith(JPEG_START):
        style = stream.index(_CODING_STYLE, stream.index(_JPEG_2000_START) + _SIZE_SEGMENT_BYTES)
        return stream[style + 13] == 1  # The 5-3 wavelet: T.800 A.6.1.
    frame = jpeg_frame(stream)
    if frame.marker == _JPEG_LS:
        return stream[frame.scan_offset - 3] == 0  # NEAR: T.87 C.2.3.
    return frame.marker == _LOSSLESS


def _check_shape(rows: int, columns: int, samples: int) -> None:
    check_size(rows, columns)
    if samples not in {1, 3}:
        raise UnsupportedImage(reasons.OTHER_PIXELS)


def _check_end(stream: bytes, start: int) -> None:
    if stream.rfind(_END, start) < 0:
        raise BrokenImage(reasons.CUT_SHORT)
