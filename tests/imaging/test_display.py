import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose
from pydicom import Dataset, uid

from shiftaudit.imaging import read_header, read_image

RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)
NO_WINDOW = {"WindowCenter": None, "WindowWidth": None}


def lut(descriptor, entries, vr="US"):
    item = Dataset()
    item.add_new("LUTDescriptor", vr, descriptor)
    item.add_new("LUTData", "OW", entries.tobytes())
    return item


def assert_shows(path, expected, atol=1e-6):
    assert_allclose(read_image(path, None), np.clip(expected, 0, 1), atol=atol)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (None, (RAMP - 999.5) / 499 + 0.5),
        ("LINEAR_EXACT", (RAMP - 1000.0) / 500 + 0.5),
        ("SIGMOID", 1 / (1 + np.exp(-4 * (RAMP - 1000.0) / 500))),
    ],
)
def test_the_first_window_is_applied_with_its_function(dicom, function, expected):
    path = dicom(RAMP, WindowCenter=[1000, 3000], WindowWidth=[500, 90], VOILUTFunction=function)
    assert_shows(path, expected)


def test_a_window_of_width_one_is_a_threshold(dicom):
    assert_shows(dicom(RAMP, WindowCenter=100, WindowWidth=1), RAMP >= 100)


def test_the_window_applies_to_rescaled_values(dicom):
    path = dicom(RAMP, RescaleSlope=2, RescaleIntercept=-1000, WindowCenter=0, WindowWidth=1001)
    assert_shows(path, (2.0 * RAMP - 1000 + 0.5) / 1000 + 0.5)


def test_a_modality_lut_comes_before_the_window(dicom):
    assert_shows(dicom(RAMP, ModalityLUTSequence=[lut([4096, 0, 16], RAMP // 2)]), RAMP // 2 / 4095)


def test_an_enhanced_image_has_its_window_in_a_functional_group(dicom):
    window, group = Dataset(), Dataset()
    window.WindowCenter, window.WindowWidth = 1024, 2048
    group.FrameVOILUTSequence = [window]
    assert_shows(dicom(RAMP, SharedFunctionalGroupsSequence=[group], **NO_WINDOW), RAMP / 2047)


@pytest.mark.parametrize(
    ("photometric", "shape", "flags"),
    [
        ("MONOCHROME1", None, ()),
        ("MONOCHROME1", "INVERSE", ()),
        ("MONOCHROME1", "IDENTITY", ("conflicting polarity",)),
        ("MONOCHROME2", "INVERSE", ("conflicting polarity",)),
    ],
)
def test_inversion_happens_once_after_the_window(dicom, photometric, shape, flags):
    window = {"WindowCenter": 512, "WindowWidth": 1024}
    path = dicom(RAMP, PhotometricInterpretation=photometric, PresentationLUTShape=shape, **window)
    assert_shows(path, 1 - RAMP / 1023)
    assert read_header(path).flags == flags


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_the_first_usable_lut_wins_over_a_window(dicom, syntax):
    luts = [
        Dataset(),
        lut([4096, 0, 12], 0 * RAMP),
        lut([4096, 0, 12], 4095 - RAMP),
        lut([4096, 0, 12], RAMP),
    ]
    path = dicom(RAMP, transfer_syntax=syntax, VOILUTSequence=luts, WindowCenter=10, WindowWidth=5)
    assert_shows(path, 1 - RAMP / 4095)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        pytest.param(lut([4096, 0, 8], RAMP // 16), RAMP // 16 / 255, id="8-bit in words"),
        pytest.param(lut([4096, 0, 8], (RAMP // 16).astype("u1")), RAMP // 16 / 255, id="8-bit in bytes"),
        pytest.param(lut([4096, 0, 16], (RAMP // 16).astype("u1")), RAMP // 16 / 255, id="bytes called 16"),
        pytest.param(lut([4096, 0, 16], RAMP), RAMP / 4095, id="narrower than declared"),
        pytest.param(lut([4096, 0, 8], RAMP), RAMP / 4095, id="wider than declared"),
        pytest.param(lut([4096, 0, 10], RAMP[:16]), RAMP / 1023, id="shorter than declared"),
        pytest.param(lut([1024, 500, 10], RAMP[:16]), (RAMP - 500.0) / 1023, id="starting above zero"),
        pytest.param(lut([0, 0, 16], np.arange(65536, dtype="u2")), RAMP / 65535, id="0 means 65536"),
    ],
)
def test_luts_are_read_as_vendors_write_them(dicom, item, expected):
    assert_shows(dicom(RAMP, VOILUTSequence=[item]), expected)


@pytest.mark.parametrize(("first", "vr"), [(-2048, "SS"), (65536 - 2048, "US")])
def test_a_lut_may_start_below_zero(dicom, first, vr):
    path = dicom(RAMP.astype(np.int16) - 2048, VOILUTSequence=[lut([4096, first, 12], RAMP, vr)])
    assert_shows(path, RAMP / 4095)


def test_8_bit_pixels_without_voi_use_the_full_range(dicom):
    pixels = (RAMP // 64 + 50).astype(np.uint8)
    assert_shows(dicom(pixels, **NO_WINDOW), pixels / 255)


@pytest.mark.parametrize(
    "keywords",
    [
        NO_WINDOW,
        {"WindowCenter": 100, "WindowWidth": 0},
        {"WindowCenter": "", "WindowWidth": "", "RescaleSlope": "", "RescaleIntercept": ""},
        {"VOILUTSequence": [], "ModalityLUTSequence": [], "RescaleSlope": 0, **NO_WINDOW},
    ],
)
def test_deep_pixels_without_usable_voi_use_percentiles(dicom, keywords):
    pixels = RAMP.copy()
    pixels[-1, -1] = 60000
    assert_shows(dicom(pixels, **keywords), (pixels - 4.0) / (4091 - 4))


def test_a_flat_image_is_black(dicom):
    assert_shows(dicom(0 * RAMP + 7, **NO_WINDOW), 0 * RAMP)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_padding_is_black_and_left_out_of_the_range(dicom, photometric):
    keywords = {"PhotometricInterpretation": photometric, **NO_WINDOW}
    padding = np.where(RAMP % 2, 0, 9000 + RAMP % 7) + 8000 * (RAMP % 2)
    path = dicom(np.vstack([RAMP, padding]), PixelPaddingValue=9006, PixelPaddingRangeLimit=8000, **keywords)
    assert_shows(path, np.vstack([read_image(dicom(RAMP, **keywords), None), 0 * RAMP]))


def test_negative_padding_written_as_unsigned_is_recognised(dicom):
    path = dicom(np.array([[-2000, -32768]], np.int16), PhotometricInterpretation="MONOCHROME1")
    dataset = pydicom.dcmread(path)
    dataset.add_new("PixelPaddingValue", "US", 65536 - 2000)
    dataset.save_as(path)
    assert_shows(path, [[0, 1]])


def test_overlays_and_shutters_are_not_applied(dicom):
    edges = {"ShutterLeftVerticalEdge": 20, "ShutterRightVerticalEdge": 30}
    path = dicom(RAMP | 0x8000, BitsStored=12, ShutterShape="RECTANGULAR", **edges)
    dataset = pydicom.dcmread(path)
    dataset.add_new(0x60003000, "OW", b"\xff" * 512)
    dataset.save_as(path)
    assert_shows(path, RAMP / 4095)


def test_a_palette_gives_rgb(dicom):
    steps = np.arange(256, dtype=np.uint16) * 257
    palette = {}
    for colour, entries in {"Red": steps, "Green": 65535 - steps, "Blue": 0 * steps}.items():
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        palette[f"{colour}PaletteColorLookupTableData"] = entries.tobytes()
    path = dicom(np.array([[0, 51]], np.uint8), PhotometricInterpretation="PALETTE COLOR", **palette)
    assert_shows(path, [[[0, 1, 0], [0.2, 0.8, 0]]])
    assert_allclose(read_image(path, (1, 1)), [[[0.1, 0.9, 0]]], atol=1e-6)


@pytest.mark.parametrize(("center", "width"), [(500, 900), (60_000, 900), (0, 1)])
def test_a_window_that_misses_the_data_is_set_aside_and_flagged(dicom, ingest, noise, center, width):
    pixels = np.pad(noise + 30_000, 2)
    path = dicom(pixels, WindowCenter=center, WindowWidth=width)
    assert_allclose(read_image(path), read_image(dicom(pixels, WindowCenter=None, WindowWidth=None)))
    assert ingest(path).header.flags == ("unusable window",)


def test_a_small_part_on_a_large_plate_keeps_its_window(dicom, ingest, noise):
    plate = np.random.default_rng(1).integers(5000, 6000, (500, 500), np.uint16)
    plate[:48, :40] = noise
    assert ingest(dicom(plate, WindowCenter=2048, WindowWidth=4096)).header.flags == ()


def test_an_image_that_shows_nothing_is_flagged(dicom, ingest):
    assert ingest(dicom(np.full((8, 8), 0.5))).header.flags == ("blank",)
