import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import convert_color_space

from shiftaudit.errors import BrokenImage, UnsupportedImage
from shiftaudit.imaging import read_image

STREAMS = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.HTJ2KLossless, uid.RLELossless]
LOSSLESS = [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, *STREAMS]
ORANGE = np.tile(np.array([220, 120, 30], np.uint8), (16, 16, 1))


def with_stream(path, edit, *, fragments=1, syntax=None):
    dataset = pydicom.dcmread(path)
    dataset.PixelData = encapsulate([bytes(edit(get_frame(dataset.PixelData, 0)))], fragments, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax or dataset.file_meta.TransferSyntaxUID
    dataset.save_as(path)
    return path


@pytest.mark.parametrize("syntax", LOSSLESS)
@pytest.mark.parametrize("kind", ["12-bit", "8-bit", "signed", "colour"])
def test_lossless_copies_are_bit_identical(dicom, ingest, noise, syntax, kind):
    pixels = {
        "12-bit": noise,
        "8-bit": noise.astype(np.uint8),
        "signed": noise.astype(np.int16) - 2000,
        "colour": np.dstack([noise, noise // 3, noise // 9]).astype(np.uint8),
    }[kind]
    original, copy = ingest(dicom(pixels)), ingest(dicom(pixels, transfer_syntax=syntax))
    assert copy.digest == original.digest
    assert copy.properties == original.properties
    assert_array_equal(copy.images[8, 8], original.images[8, 8])


def test_the_digest_follows_pixels_and_shape_but_not_the_window(dicom, ingest, noise):
    digest = ingest(dicom(noise)).digest
    assert ingest(dicom(noise, WindowWidth=100)).digest == digest
    assert ingest(dicom(noise.reshape(40, 48))).digest != digest
    noise[0, 0] ^= 1
    assert ingest(dicom(noise)).digest != digest


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit])
def test_lossy_jpeg_is_close(dicom, noise, syntax):
    assert_allclose(read_image(dicom(noise / 4095, transfer_syntax=syntax), None), noise / 4095, atol=0.05)


def test_lossy_overshoot_stays_white(dicom):
    path = dicom(np.full((8, 8), 1030, np.uint16), transfer_syntax=uid.JPEGExtended12Bit, BitsStored=10)
    assert read_image(path, None).min() == 1


@pytest.mark.parametrize(
    ("written", "stated"),
    [
        (uid.JPEG2000Lossless, uid.JPEG2000Lossless),
        (uid.JPEG2000Lossless, uid.JPEG2000),
        (uid.HTJ2KLossless, uid.HTJ2K),
        (uid.JPEGLSLossless, uid.JPEGLSNearLossless),
        (uid.JPEGLosslessSV1, uid.JPEGExtended12Bit),
    ],
)
def test_overlay_bits_in_an_exact_stream_are_dropped_under_any_syntax(dicom, noise, written, stated):
    path = dicom(noise | (noise > 2000).astype(np.uint16) << 12, transfer_syntax=written)
    dataset = pydicom.dcmread(path)
    dataset.BitsStored, dataset.HighBit, dataset.WindowCenter, dataset.WindowWidth = 12, 11, 2048, 4096
    dataset.file_meta.TransferSyntaxUID = stated
    dataset.save_as(path)
    assert_allclose(read_image(path, None), noise / 4095, 1e-6)


def test_high_bit_places_the_stored_bits(dicom, noise):
    assert_allclose(read_image(dicom(noise << 4 | 5, BitsStored=12, HighBit=15), None), noise / 4095, 1e-6)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, *STREAMS])
def test_ybr_is_converted_once(dicom, syntax):
    ybr = convert_color_space(ORANGE, "RGB", "YBR_FULL")
    path = dicom(ybr, transfer_syntax=syntax, PhotometricInterpretation="YBR_FULL")
    assert_allclose(read_image(path, None), ORANGE / 255, atol=0.01)


@pytest.mark.parametrize("photometric", ["YBR_FULL_422", "RGB"])
def test_a_jpeg_stream_that_states_its_colour_space_overrules_the_header(dicom, photometric):
    path = dicom(ORANGE, transfer_syntax=uid.JPEGBaseline8Bit, PhotometricInterpretation=photometric)
    assert_allclose(read_image(path, None), ORANGE / 255, atol=0.01)


def test_a_jpeg_stream_that_does_not_is_as_the_header_says(dicom):
    stream = imagecodecs.jpeg8_encode(
        ORANGE, 95, colorspace="YCbCr", outcolorspace="YCbCr", subsampling="444"
    )
    path = dicom(ORANGE, transfer_syntax=uid.JPEGBaseline8Bit, PhotometricInterpretation="RGB")
    with_stream(path, lambda _: stream.replace(b"JFIF", b"none"))
    assert_allclose(read_image(path, None), ORANGE / 255, atol=0.01)


@pytest.mark.parametrize("syntax", STREAMS[:4])
def test_a_stream_may_be_fragmented_and_padded(dicom, syntax):
    path = with_stream(dicom(transfer_syntax=syntax), lambda stream: stream + bytes(20), fragments=5)
    assert_array_equal(read_image(path), read_image(dicom()))


def test_rle_padding_that_decodes_to_extra_bytes_is_dropped(dicom):
    stream = struct.pack("<16I", 2, 64, 68, *[0] * 13) + b"\xfe\x01\0\0" + b"\xfe\x02\0\0"
    path = with_stream(dicom(np.zeros((1, 3), np.uint16), transfer_syntax=uid.RLELossless), lambda _: stream)
    assert_allclose(read_image(path, None), np.full((1, 3), 258 / 4095), 1e-6)


@pytest.mark.parametrize("syntax", [*STREAMS, uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit])
def test_a_stream_cut_inside_a_whole_file_is_broken(dicom, noise, syntax):
    path = with_stream(dicom(noise / 4095, transfer_syntax=syntax), lambda stream: stream[:-200])
    with pytest.raises(BrokenImage):
        read_image(path)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_error_that_the_htj2k_decoder_swallows_is_broken(dicom):
    path = with_stream(dicom(transfer_syntax=uid.HTJ2KLossless), lambda s: s[:-300] + b"\xfe" * 298 + s[-2:])
    with pytest.raises(BrokenImage):
        read_image(path)


def test_an_htj2k_image_may_end_in_black_rows(dicom, noise):
    noise[-3:] = 0
    assert_array_equal(read_image(dicom(noise, transfer_syntax=uid.HTJ2KLossless)), read_image(dicom(noise)))


def test_a_stream_of_another_shape_than_its_header_is_broken(dicom):
    with pytest.raises(BrokenImage, match="corrupt"):
        read_image(dicom(transfer_syntax=uid.JPEGLosslessSV1, Rows=47))


def test_an_unknown_compression_is_unsupported(dicom):
    path = with_stream(dicom(transfer_syntax=uid.RLELossless), bytes, syntax=uid.MPEG2MPML)
    with pytest.raises(UnsupportedImage, match="unsupported compression"):
        read_image(path)
