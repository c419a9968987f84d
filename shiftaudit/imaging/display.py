"""What a viewer does to stored values (PS3.4 N.2), folded into one table."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from shiftaudit.imaging import fields
from shiftaudit.imaging.dicom import photometric
from shiftaudit.imaging.picture import Picture, levels, patterns
from shiftaudit.imaging.results import UNUSABLE_WINDOW

_PERCENTILES = (0.001, 0.999)
_SAMPLED_SIDE = 64
_HIDDEN_SHARE, _HIDDEN_VALUES = 0.999, 8


def picture_of(stored: np.ndarray, bits: int, dataset: Dataset) -> Picture:
    """Fold the modality LUT, the VOI and inversion into a table of every value that `stored` could hold."""
    values = levels(stored)
    if stored.ndim == 3:
        white = 2 ** min(bits, 8 * stored.itemsize) - 1
        return Picture(stored, (values / white).clip(0, 1).astype(np.float32))
    if photometric(dataset) == "PALETTE COLOR":
        colours = apply_color_lut(values.astype(stored.dtype), dataset)[:, :3]
        return Picture(stored, (colours / (255 if colours.max() < 256 else 65535)).astype(np.float32))

    lowest = -(2 ** (bits - 1)) if stored.dtype.kind == "i" else 0
    padding = _padding(values, dataset)
    values = _modality(values.clip(lowest, lowest + 2**bits - 1), dataset)
    shown = _voi(values, dataset)
    unusable = shown is not None and _hides(stored, shown, padding)
    if shown is None or unusable:
        low, high = (values.min(), values.max()) if bits <= 8 else _occupied_range(stored, values, padding)
        shown = (values - low) / ((high - low) or 1)
    shown = shown.clip(0, 1)
    if photometric(dataset) == "MONOCHROME1" or fields.code(dataset, "PresentationLUTShape") == "INVERSE":
        shown = 1 - shown
    shown[padding] = 0
    return Picture(stored, shown.astype(np.float32), (UNUSABLE_WINDOW,) if unusable else ())


def first_window(dataset: Dataset) -> tuple[float, float] | None:
    """Centre and width of the first window that has both."""
    source = fields.frame_group(dataset, "FrameVOILUTSequence")
    windows = zip(fields.numbers(source, "WindowCenter"), fields.numbers(source, "WindowWidth"), strict=False)
    return next(((c, w) for c, w in windows if c is not None and w is not None and w > 0), None)


def _hides(stored: np.ndarray, shown: np.ndarray, padding: np.ndarray) -> bool:
    """Whether a window shows a picture in one flat grey, with at most a marker or a border in another."""
    down, across = (max(side // _SAMPLED_SIDE, 1) for side in stored.shape)
    sample = patterns(stored)[::down, ::across].ravel()
    sample = sample[~padding[sample]]
    greys = np.rint(255 * shown[sample].clip(0, 1)).astype(int)
    commonest = [sample[greys == grey] for grey in np.bincount(greys, minlength=2).argsort()[-2:]]
    varied = [len(np.unique(values)) > _HIDDEN_VALUES for values in commonest]
    return sum(map(len, commonest)) >= _HIDDEN_SHARE * len(sample) and sum(varied) == 1


def _padding(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Which stored values are padding (PS3.3 C.7.5.1.1.2)."""
    value = fields.number(dataset, "PixelPaddingValue")
    if value is None:
        return np.zeros(len(values), bool)
    limit = fields.number(dataset, "PixelPaddingRangeLimit")
    ends = [_as_16_bit(end, signed=values.min() < 0) for end in (value, value if limit is None else limit)]
    return (min(ends) <= values) & (values <= max(ends))


def _as_16_bit(value: float, *, signed: bool) -> int:
    """Writers mix up US and SS, so the bits count and the stated type does not."""
    unsigned = int(value) % 65536
    return unsigned - 65536 if signed and unsigned >= 32768 else unsigned


def _modality(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    if lut := _first_lut(values, dataset, "ModalityLUTSequence"):
        return lut[0]
    source = fields.frame_group(dataset, "PixelValueTransformationSequence")
    slope, intercept = fields.number(source, "RescaleSlope"), fields.number(source, "RescaleIntercept")
    return values * (slope or 1) + (intercept or 0)


def _voi(values: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """Brightness under the file's own LUT or window (PS3.3 C.11.2), not yet clipped to [0, 1]."""
    source = fields.frame_group(dataset, "FrameVOILUTSequence")
    if lut := _first_lut(values, source, "VOILUTSequence"):
        # The declared depth is often wrong, and no real LUT stays below mid-grey: go by its entries.
        mapped, highest = lut
        return mapped / (2 ** highest.bit_length() - 1)
    if not (window := first_window(dataset)):
        return None
    center, width = window
    function = fields.code(source, "VOILUTFunction")
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - center) / width)
    if function == "LINEAREXACT" or width < 1:
        return (values - center) / width + 0.5
    if width == 1:
        return (values > center - 0.5).astype(float)
    return (values - (center - 0.5)) / (width - 1) + 0.5


def _first_lut(values: np.ndarray, dataset: Dataset, keyword: str) -> tuple[np.ndarray, int] | None:
    """The values through the first usable LUT of a sequence, and that LUT's highest entry."""
    for item in fields.items(dataset, keyword):
        descriptor = _words(item, "LUTDescriptor")
        entries = _words(item, "LUTData")
        if len(descriptor) != 3 or not len(entries):
            continue
        count = int(descriptor[0]) or 65536
        if len(entries) == (count + 1) // 2 and (descriptor[2] <= 8 or _rises_bytewise(entries, count)):
            entries = entries.view(np.uint8)
        entries = entries[:count]
        if entries.min() == entries.max():
            continue
        first = _as_16_bit(descriptor[1], signed=values.min() < 0 or descriptor[1] > values.max())
        index = np.floor(values - first).clip(0, len(entries) - 1).astype(int)
        return entries[index].astype(float), int(entries.max())
    return None


def _rises_bytewise(entries: np.ndarray, count: int) -> bool:
    """Whether a LUT that claims more than 8 bits holds one byte per entry."""
    return bool((np.diff(entries.view(np.uint8)[:count].astype(int)) >= 0).all())


def _words(item: Dataset, keyword: str) -> np.ndarray:
    """An element's 16-bit words, whether it was written as US, SS or OW."""
    values = fields.values(item, keyword)
    if values and isinstance(values[0], bytes):
        order = ">" if item.original_encoding[1] is False else "<"
        return np.frombuffer(values[0], f"{order}u2", len(values[0]) // 2).astype("<u2")
    return np.array([value for value in values if isinstance(value, int)], int).astype("<u2")


def _occupied_range(stored: np.ndarray, values: np.ndarray, padding: np.ndarray) -> tuple[float, float]:
    """The 0.1 to 99.9 percentile range outside padding; the whole range if that one is empty."""
    bands = np.array_split(patterns(stored).ravel(), stored.size // 2**18 + 1)
    counts = np.sum([np.bincount(band, minlength=len(values)) for band in bands], axis=0)
    present = (counts > 0) & ~padding
    if not present.any():
        return 0, 1
    low, high = np.quantile(values[present], _PERCENTILES, weights=counts[present], method="inverted_cdf")
    return (low, high) if low < high else (values[present].min(), values[present].max())
