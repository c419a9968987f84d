"""Full-size radiographs for benchmarks, in each transfer syntax that hospitals send."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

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


def write_radiographs(
    folder: Path,
    transfer_syntax: str,
    count: int,
    *,
    shape: tuple[int, int] = FULL_SIZE,
    **dicom_keywords: Any,
) -> list[Path]:
    """Write distinct 12-bit radiographs of distinct patients; 8-bit for baseline JPEG."""
    scanner = {"Manufacturer": "Phantom", "ManufacturerModelName": "DR 1", "ViewPosition": "PA"}

    def write(index: int) -> Path:
        keywords = scanner | {"PatientID": f"P{index:05}"} | dicom_keywords
        pixels = radiograph(shape, rng=index)
        return write_dicom(folder / f"{index:05}.dcm", pixels, transfer_syntax=transfer_syntax, **keywords)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(write, range(count)))


def write_jpegs(folder: Path, count: int, *, shape: tuple[int, int] = (1024, 1024)) -> list[Path]:
    """Write distinct 8-bit JPEG files, as public data sets come."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{index:05}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        pixels = np.rint(255 * radiograph(shape, rng=index)).astype(np.uint8)
        path.write_bytes(imagecodecs.jpeg8_encode(pixels, level=95))
    return paths
