"""Stored pixels with the table that displays them, and their exact area average at any size."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import xxhash

from shiftaudit.imaging.results import Size

_BAND = 32
"""Rows displayed at a time. A band stays in the CPU's cache, where a whole float image would not."""
_ROUNDING = 5e-7
_FARTHEST_RAMP = 4
"""In widths from zero. Farther out, float32 would lose digits of the brightness in averaging."""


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
        ramp, strips = _ramp(self), [slice(top, top + _BAND) for top in range(0, rows, _BAND)]
        bands = (ramp.clipped(self.stored[strip]) if ramp else self.displayed(strip) for strip in strips)
        shortened = _average_rows(bands, (rows, columns, *channels), {height for height, _ in sizes})
        images = {}
        for height, width in sizes:
            turned = shortened[height].swapaxes(0, 1)
            bands = (turned[left : left + _BAND] for left in range(0, columns, _BAND))
            image = _average_rows(bands, turned.shape, {width})[width].swapaxes(0, 1)
            images[height, width] = np.ascontiguousarray((ramp.shown(image) if ramp else image).clip(0, 1))
        return images


@dataclass(frozen=True)
class _Ramp:
    """A table that is a straight line between two stored values, and flat outside them, as a window is.

    The line can be applied after averaging, which spares looking up each pixel.
    """

    low: float
    high: float
    slope: float
    at_low: float

    def clipped(self, stored: np.ndarray) -> np.ndarray:
        values = stored.astype(np.float32)
        return values.clip(self.low, self.high, out=values)

    def shown(self, clipped: np.ndarray) -> np.ndarray:
        return (clipped - self.low) * self.slope + self.at_low


def _ramp(picture: Picture) -> _Ramp | None:
    if picture.table.ndim > 1:
        return None
    limits = np.iinfo(picture.stored.dtype)
    table = np.roll(picture.table, limits.min)  # In the order of the stored values.
    at_low, at_high = float(table[0]), float(table[-1])
    (rising,) = np.nonzero((table != at_low) & (table != at_high))
    if len(rising) < 2 or table[rising[0]] == table[rising[-1]]:
        return None
    first, last = int(rising[0]), int(rising[-1])
    slope = (float(table[last]) - float(table[first])) / (last - first)
    low, high = (limits.min + first + (end - float(table[first])) / slope for end in (at_low, at_high))
    ramp = _Ramp(low, high, slope, at_low)
    if max(-low, high) * abs(slope) > _FARTHEST_RAMP:
        return None
    line = ramp.shown(ramp.clipped(np.arange(limits.min, limits.max + 1, dtype=picture.stored.dtype)))
    return ramp if np.abs(line - table).max() < _ROUNDING else None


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
