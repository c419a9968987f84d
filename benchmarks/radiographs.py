"""Full-size radiographs for benchmarks, in each transfer syntax that hospitals send."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import uid

from shiftaudit.imaging.writing import write_dicom

FULL_SIZE = (3000, 2500)
SYNTAXES = {
    "Uncompressed": uid.ExplicitVRLittleEndian,
    "JPEG lossless": uid.JPEGLosslessSV1,
    "JPEG-LS": uid.JPEGLSLossless,
    "HTJ2K": uid.HTJ2KLossless,
    "RLE": uid.RLELossless,
    "JPEG 2000": uid.JPEG2000Lossless,
}
_CROPS = 100


def radiograph(shape: tuple[int, int] = FULL_SIZE, *, rng: int = 0) -> np.ndarray:
    """A chest phantom in [0, 1]. Its noise sets the cost of decoding: it compresses about 2.5 to 1."""
    generator = np.random.default_rng(rng)
    y = np.linspace(-1, 1, shape[0], dtype=np.float32)[:, None]
    x = np.linspace(-1, 1, shape[1], dtype=np.float32)
    width, phase = generator.uniform(0.75, 0.9), generator.uniform(0, 6)
    body = np.exp(-((x / width) ** 8))
    lungs = np.exp(-(((np.abs(x) - 0.38) / 0.25) ** 4) - (y / 0.65) ** 4)
    ribs = np.sin(28 * (y + 0.3 * x**2) + phase)
    image = 0.08 + 0.7 * body - lungs * (0.42 - 0.06 * ribs)
    return (image + 0.004 * np.sqrt(image) * generator.standard_normal(shape, np.float32)).clip(0, 1)


def distinct(count: int, shape: tuple[int, int], bits: int) -> Iterator[np.ndarray]:
    """Stored values of radiographs that all differ. Drawing one is slow, so each gives many crops."""
    for first in range(0, count, _CROPS):
        drawn = radiograph((shape[0] + _CROPS, shape[1]), rng=first)
        stored = np.rint((2**bits - 1) * drawn).astype(np.uint8 if bits == 8 else np.uint16)
        yield from (stored[top : top + shape[0]] for top in range(min(_CROPS, count - first)))


def write_radiographs(
    folder: Path, transfer_syntax: str, count: int, *, shape: tuple[int, int] = FULL_SIZE
) -> list[Path]:
    """Write distinct 12-bit radiographs of distinct patients; 8-bit for baseline JPEG."""
    scanner = {"Manufacturer": "Phantom", "ManufacturerModelName": "DR 1", "ViewPosition": "PA"}
    write = partial(write_dicom, transfer_syntax=transfer_syntax, **scanner)
    images = distinct(count, shape, 8 if transfer_syntax == uid.JPEGBaseline8Bit else 12)
    return [write(folder / f"{i:05}.dcm", pixels, PatientID=f"P{i:05}") for i, pixels in enumerate(images)]


def write_jpegs(folder: Path, count: int, *, shape: tuple[int, int] = (1024, 1024)) -> list[Path]:
    """Write distinct 8-bit JPEG files, as public data sets come."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{index:05}.jpg" for index in range(count)]
    for path, pixels in zip(paths, distinct(count, shape, 8), strict=True):
        path.write_bytes(imagecodecs.jpeg8_encode(pixels, level=95))
    return paths
