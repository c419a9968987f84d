import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from shiftaudit.imaging import read_image
from shiftaudit.imaging.picture import Picture
from shiftaudit.imaging.properties import measure_properties

TABLE = np.linspace(0, 1, 256, dtype=np.float32)
sizes = st.tuples(st.integers(1, 70), st.integers(1, 70))


@given(sizes, sizes, st.sampled_from([(), (3,)]))
def test_resizing_is_the_exact_area_average_in_both_directions(shape, size, channels):
    stored = np.random.default_rng(0).integers(0, 256, shape + channels, np.uint8)
    expected = stored / 255
    for height, source in zip(size, shape, strict=True):
        expected = expected.repeat(height, axis=0).reshape(height, source, *expected.shape[1:])
        expected = expected.mean(axis=1).swapaxes(0, 1)
    image = Picture(stored, TABLE).resized([size])[size]
    assert image.dtype == np.float32
    assert_allclose(image, expected, atol=1e-6)


def test_each_size_is_made_from_the_full_image(noise):
    picture = Picture(noise.astype(np.uint8), TABLE)
    together = picture.resized([(7, 9), (7, 5), (100, 100)])
    for size, image in together.items():
        assert_array_equal(image, picture.resized([size])[size])


def test_properties_measure_what_they_name():
    image = 0.4 + 0.02 * np.random.default_rng(0).standard_normal((224, 224))
    expected = {"brightness": 0.4, "contrast": 0.02, "sharpness": 0.04, "noise": 0.02}
    assert measure_properties(image) == pytest.approx(expected, rel=0.03)
    image[:, 100:] = 0
    assert measure_properties(image)["noise"] == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_a_window_applied_after_averaging_gives_the_average_of_the_display(dicom, dtype, photometric):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    for _ in range(10):
        center, width = rng.uniform(limits.min, limits.max), limits.max * rng.uniform(0.1, 1.5) ** 3
        pixels = rng.normal(center, width, (70, 60)).clip(limits.min, limits.max).astype(dtype)
        window = {"WindowCenter": round(center, 1), "WindowWidth": round(width, 1)}
        path = dicom(pixels, PhotometricInterpretation=photometric, **window)
        expected = read_image(path, None).reshape(7, 10, 6, 10).mean(axis=(1, 3), dtype=float)
        assert_allclose(read_image(path, (7, 6)), expected, atol=2e-6)
