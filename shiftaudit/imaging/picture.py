"""Stored pixels with the table that displays them, and their exact area average at any size."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import xxhash

from shiftaudit.imaging.results import Size

_BAND = 32
"""Rows displayed at a time. A band stays in the CPU's cache, where a whole float image would not."""


@dataclass(frozen=True)
class Picture:
    """`table` holds the float32 brightness, or RGB triple, of each bit pattern in `stored`."""

    stored: np.ndarray
    table: np.ndarray
    flags: tuple[str, ...] = ()

    def digest(self) -> str:
        hasher = xxhash.xxh3_128(str(self.stored.shape).encode())
        hasher.update(np.ascontiguousarray(self.stored).data)
        return hasher.hexdigest()

    def displayed(self, rows: slice = slice(None)) -> np.ndarray:
        return self.table.take(patterns(self.stored[rows]), axis=0, mode="wrap")

    def resized(self, sizes: Iterable[Size]) -> dict[Size, np.ndarray]:
        """Each output pixel is the mean of the displayed image over the area that it covers."""
        sizes = list(sizes)
        rows, columns = self.stored.shape[:2]
        channels = self.stored.shape[2:] + self.table.shape[1:]
        bands = (self.displayed(slice(top, top + _BAND)) for top in range(0, rows, _BAND))
        shortened = _average_rows(bands, (rows, columns, *channels), {height for height, _ in sizes})
        images = {}
        for height, width in sizes:
            turned = shortened[height].swapaxes(0, 1)
            bands = (turned[left : left + _BAND] for left in range(0, columns, _BAND))
            image = _average_rows(bands, turned.shape, {width})[width].swapaxes(0, 1)
            images[height, width] = np.ascontiguousarray(image.clip(0, 1))
        return images


def patterns(stored: np.ndarray) -> np.ndarray:
    """Stored values as indices into a table."""
    return stored.view(f"u{stored.itemsize}")


def levels(stored: np.ndarray) -> np.ndarray:
    """The stored value that each entry of a table stands for."""
    return np.arange(256**stored.itemsize, dtype=f"u{stored.itemsize}").view(stored.dtype).astype(float)


def _average_rows(
    bands: Iterable[np.ndarray], shape: tuple[int, ...], heights: set[int]
) -> dict[int, np.ndarray]:
    means = {height: np.zeros((height, np.prod(shape[1:])), np.float32) for height in heights}
    for index, band in enumerate(bands):
        for height, mean in means.items():
            first, weights = _overlaps(shape[0], height)[index]
            mean[first : first + len(weights)] += weights @ band.reshape(len(band), -1)
    return {height: mean.reshape(height, *shape[1:]) for height, mean in means.items()}


@lru_cache(maxsize=64)
def _overlaps(source: int, target: int) -> list[tuple[int, np.ndarray]]:
    """Per band: the first output row that it touches, and each input row's share of those it touches."""
    overlaps = []
    for top in range(0, source, _BAND):
        bottom = min(top + _BAND, source)
        first, last = top * target // source, -(-bottom * target // source)
        # In units of 1 / (source * target) of the image, every edge is an integer.
        inputs, outputs = np.arange(top, bottom) * target, np.arange(first, last)[:, None] * source
        shared = np.minimum(inputs + target, outputs + source) - np.maximum(inputs, outputs)
        overlaps.append((first, (np.maximum(shared, 0) / source).astype(np.float32)))
    return overlaps
