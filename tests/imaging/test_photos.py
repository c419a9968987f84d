import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from shiftaudit.errors import BrokenImage, UnsupportedImage
from shiftaudit.imaging import ATTRIBUTES, read_header, read_image

COLOURS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


@pytest.fixture
def save(tmp_path):
    def save(image, kind, **options):
        image.save(tmp_path / "misnamed.dcm", kind, **options)
        return tmp_path / "misnamed.dcm"

    return save


@pytest.mark.parametrize(
    ("kind", "mode", "shown_as"),
    [
        ("PNG", "L", "L"),
        ("PNG", "1", "L"),
        ("PNG", "LA", "L"),
        ("PNG", "RGB", "RGB"),
        ("PNG", "RGBA", "RGB"),
        ("PNG", "P", "RGB"),
        ("JPEG", "L", "L"),
        ("JPEG", "RGB", "RGB"),
    ],
)
def test_photos_look_as_pillow_shows_them(save, kind, mode, shown_as):
    path = save(Image.fromarray(COLOURS).convert(mode), kind, progressive=True)
    with Image.open(path) as image:
        assert_allclose(read_image(path, None), np.asarray(image.convert(shown_as)) / 255, atol=0.005)


def test_transparency_is_laid_on_black(save):
    pixels = np.array([[[255, 255, 0, 51], [255, 255, 255, 0]]], np.uint8)
    assert_allclose(read_image(save(Image.fromarray(pixels), "PNG"), None), [[[0.2, 0.2, 0], [0, 0, 0]]])


def test_a_16_bit_png_looks_like_the_same_dicom_without_a_window(save, dicom, noise):
    assert_array_equal(read_image(save(Image.fromarray(noise), "PNG")), read_image(dicom(WindowWidth=None)))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(save, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(Image.fromarray(COLOURS[..., 0]), kind, exif=exif)
    with Image.open(path) as image:
        assert_allclose(read_image(path, None), np.asarray(ImageOps.exif_transpose(image)) / 255, atol=0.005)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_cut_photo_is_broken(save, kind):
    path = save(Image.fromarray(COLOURS), kind, comment=b"a thumbnail's end marker \xff\xd9")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(BrokenImage, match="cut short"):
        read_image(path)


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "CMYK"), ("TIFF", "L")])
def test_other_images_are_unsupported(save, kind, mode):
    with pytest.raises(UnsupportedImage):
        read_image(save(Image.fromarray(COLOURS).convert(mode), kind))


def test_a_photo_has_only_its_encoding_for_a_header(save):
    header = read_header(save(Image.fromarray(COLOURS), "PNG"))
    assert (header.scanner_model, header.patient_id, header.day) == ("Unknown scanner", None, None)
    assert header.attributes.keys() == ATTRIBUTES.keys()
    assert (header.attributes["rows"], header.attributes["columns"]) == (20, 30)
