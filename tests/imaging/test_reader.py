import csv
import logging
import os
import struct
import subprocess
import sys
import traceback
import warnings
import zlib
from datetime import UTC
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from pydicom import uid

from shiftaudit.errors import BrokenImage, NotAnImage, ShiftAuditError, UnsupportedImage
from shiftaudit.imaging import Reading, Rejection, read_file, read_header, read_image, reasons

SYNTAXES = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.JPEGBaseline8Bit,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.RLELossless,
]
FIXED_UIDS = dict.fromkeys(["SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"], "1.2.3")


def test_every_zoo_file_gets_its_outcome(public_data):
    zoo = public_data / "dicom_zoo"
    errors = {"broken": BrokenImage, "not an image": NotAnImage, "unsupported volume": UnsupportedImage}
    rows = list(csv.DictReader((zoo / "manifest.csv").read_text().splitlines()))
    assert len(rows) == 35
    for row in rows:
        if row["expected_outcome"] == "image":
            expected = imagecodecs.imread(zoo / row["expected_png"])
            assert np.abs(255 * read_image(zoo / row["file"], (64, 64)) - expected).mean() < 1, row["file"]
        else:
            with pytest.raises(errors[row["expected_outcome"]]):
                read_image(zoo / row["file"])


@pytest.mark.parametrize(
    "names",
    [
        (
            "MR_small",
            "MR_small_bigendian",
            "MR_small_RLE",
            "MR_small_jp2klossless",
            "MR_small_jpeg_ls_lossless",
        ),
        ("SC_rgb_rle", "SC_rgb_jpeg_gdcm", "SC_rgb_gdcm_KY"),
    ],
)
def test_pydicoms_own_copies_of_one_picture_have_one_digest(ingest, names):
    folder = Path(pydicom.__file__).parent / "data" / "test_files"
    assert len({ingest(folder / f"{name}.dcm").digest for name in names}) == 1


def test_an_odd_number_of_bytes_is_read_in_either_byte_order():
    folder = Path(pydicom.__file__).parent / "data" / "test_files"
    little, big = (read_image(folder / f"SC_rgb_small_odd{end}.dcm", None) for end in ("", "_big_endian"))
    assert_array_equal(little, big)


def test_the_default_size_is_224_and_a_size_is_rows_then_columns(dicom):
    shapes = [read_image(dicom()).shape, read_image(dicom(), (5, 9)).shape, read_image(dicom(), None).shape]
    assert shapes == [(224, 224), (5, 9), (48, 40)]


@pytest.mark.parametrize("size", [224, (0, 4), (2.5, 4), (4, 4, 4)])
def test_a_wrong_size_is_not_blamed_on_the_file(dicom, size):
    with pytest.raises(ShiftAuditError, match="two positive whole numbers"):
        read_image(dicom(), size)


def test_properties_do_not_depend_on_the_sizes_asked_for(dicom, ingest):
    reading = read_file(dicom(), [(30, 20), (224, 224)], UTC)
    assert list(reading.images) == [(30, 20), (224, 224)]
    assert reading.properties == ingest(dicom()).properties


@pytest.mark.parametrize("implicit", [True, False])
def test_a_file_needs_neither_preamble_nor_meta_and_may_end_in_zeros(dicom, tmp_path, implicit):
    pydicom.dcmwrite(
        tmp_path / "bare", pydicom.Dataset(dict(pydicom.dcmread(dicom()).items())), implicit_vr=implicit
    )
    (tmp_path / "bare").write_bytes((tmp_path / "bare").read_bytes() + bytes(1001))
    assert_array_equal(read_image(tmp_path / "bare"), read_image(dicom()))


@pytest.mark.parametrize(
    "content", [b"Read me\n" * 40, b"MZ\x90\0" * 99, b"\0\0\0\x01Bud1" * 30, b"PK\x03\x04"]
)
def test_other_files_are_not_images_whatever_their_name(tmp_path, content):
    (tmp_path / "image.dcm").write_bytes(content)
    with pytest.raises(NotAnImage):
        read_image(tmp_path / "image.dcm")


def test_a_fifo_is_skipped_and_a_missing_file_is_broken(tmp_path, ingest):
    os.mkfifo(tmp_path / "fifo")
    assert ingest(tmp_path / "fifo") == Rejection("skipped", reasons.OTHER_FILE)
    assert ingest(tmp_path / "gone") == Rejection("broken", reasons.UNREADABLE)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_file_cut_anywhere_is_broken(dicom, ingest, noise, syntax):
    path = dicom(noise[:8, :8] / 4095, transfer_syntax=syntax, **FIXED_UIDS)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 9, 7):  # The delimiter and a byte of padding may be missing.
        path.write_bytes(whole[:length])
        assert ingest(path).outcome == "broken", length


@pytest.mark.parametrize("syntax", SYNTAXES[3:])
def test_a_whole_stream_needs_no_closing_delimiter(dicom, noise, syntax):
    path = dicom(noise / 4095, transfer_syntax=syntax)
    assert_array_equal(read_image(path.read_bytes()[:-8]), read_image(path))


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_bytes_are_read_as_their_file_is(dicom, ingest, syntax):
    path = dicom(np.random.default_rng(0).random((400, 400)), transfer_syntax=syntax)
    assert ingest(path.read_bytes()).digest == ingest(path).digest


def test_a_header_is_read_without_pixels_unless_it_is_cut(dicom, ingest):
    header = dicom(PatientSex="F").read_bytes().partition(b"\xe0\x7f\x10\x00")[0]
    assert ingest(header) == Rejection("broken", reasons.NO_PIXELS)
    assert ingest(header).header.attributes["sex"] == read_header(header).attributes["sex"] == "F"
    assert ingest(header[:-1]) == Rejection("broken", reasons.CUT_SHORT)


def test_a_structured_report_is_handed_on_whole_within_a_limit(dicom, ingest, monkeypatch):
    path = dicom(SOPClassUID=uid.MammographyCADSRStorage)
    assert (ingest(path).reason, ingest(path).content) == (reasons.STRUCTURED_REPORT, path.read_bytes())
    monkeypatch.setattr(reasons, "MAX_REPORT_BYTES", 100)
    assert (ingest(path).reason, ingest(path).content) == (reasons.REPORT_TOO_LARGE, None)


def test_a_preparation_gets_the_whole_picture_and_its_error_is_not_the_files(dicom, noise):
    def stored(picture, header, dataset):
        return picture.stored, header.attributes["laterality"], dataset.Modality

    def wrong(*_):
        raise ShiftAuditError("Correct model.toml.")

    pixels, *facts = read_file(dicom(Laterality="R"), [stored], UTC).images[stored]
    assert_array_equal(pixels, noise)
    assert facts == ["R", "DX"]
    with pytest.raises(ShiftAuditError, match="Correct model"):
        read_file(dicom(), [wrong], UTC)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("syntax", [*SYNTAXES, "png", "jpeg"])
def test_corrupt_bytes_give_a_reading_or_a_fixed_reason(dicom, ingest, noise, syntax, tmp_path):
    path = tmp_path / "photo"
    if syntax in {"png", "jpeg"}:
        Image.fromarray(noise[:8, :8].astype(np.uint8)).save(path, syntax)
    else:
        path = dicom(noise[:8, :8] / 4095, transfer_syntax=syntax, **FIXED_UIDS)
    whole, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)
    for _ in range(40):
        corrupt = whole.copy()
        corrupt[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        corrupt.tofile(path)
        result = ingest(path)
        if isinstance(result, Reading):
            assert 0 <= result.images[8, 8].min() <= result.images[8, 8].max() <= 1
        else:
            assert result.reason in vars(reasons).values()


def test_header_values_reach_no_warning_log_or_traceback(dicom, caplog):
    path = dicom(SOPInstanceUID="1.2.3.4.56", NumberOfFrames="123456", Rows=999)
    marked = path.read_bytes().replace(b"1.2.3.4.56", b"MARKERNAME").replace(b"ISO_IR 192", b"MARKERNAME")
    path = path.with_name("MARKERNAME")
    path.write_bytes(marked.replace(b"123456", b"MARKER"))
    with caplog.at_level(logging.DEBUG), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with pytest.raises(BrokenImage) as raised:
            read_image(path)
        assert not warned
        assert not caplog.records
        pydicom.dcmread(path)  # The caller's own use of pydicom is not silenced.
        assert "MARKER" in caplog.text
    assert "MARKER" not in "".join(traceback.format_exception(raised.value))
    assert raised.value.private == str(path)


def test_a_file_past_the_size_limit_is_refused(dicom, ingest):
    path = dicom()
    os.truncate(path, reasons.MAX_FILE_BYTES + 1)
    assert ingest(path) == Rejection("skipped", reasons.TOO_LARGE)


def test_a_file_that_inflates_past_the_limit_is_refused(dicom, ingest, monkeypatch):
    monkeypatch.setattr(reasons, "MAX_INFLATED_BYTES", 10_000)
    path = dicom(np.zeros((100, 100)), transfer_syntax=uid.DeflatedExplicitVRLittleEndian)
    assert ingest(path) == Rejection("skipped", reasons.INFLATES_TOO_FAR)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_a_claim_of_65535_squared_is_refused_within_2_gb(dicom, noise, tmp_path):
    paths = [dicom(transfer_syntax=syntax, Rows=65535, Columns=65535) for syntax in SYNTAXES[1:3]]
    for syntax in SYNTAXES[3:8]:
        path = dicom(noise / 4095, transfer_syntax=syntax)
        header, tag, stream = path.read_bytes().partition(b"\xe0\x7f\x10\x00")
        stream = stream.replace(struct.pack(">II", 40, 48), struct.pack(">II", 65535, 65535))
        path.write_bytes(header + tag + stream.replace(struct.pack(">HH", 48, 40), b"\xff" * 4))
        paths.append(path)
    png = bytearray(imagecodecs.png_encode(noise))
    png[16:24] = struct.pack(">II", 65535, 65535)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "png").write_bytes(png)
    paths.append(tmp_path / "png")
    script = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
import shiftaudit
for path in sys.argv[1:]:
    try:
        shiftaudit.read_image(path)
    except shiftaudit.UnsupportedImage as error:
        print(error)
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script, *paths], env=environment, text=True)
    assert printed.splitlines() == [reasons.TOO_MANY_PIXELS] * len(paths)
