"""Header values as plain text and numbers. A value that cannot be parsed counts as absent."""

import math
from collections.abc import MutableSequence
from typing import Any

from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

from shiftaudit.imaging.vocabulary import squash


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """The values of an element, or the items of a sequence."""
    try:
        value = dataset.get(keyword)
    except Exception:  # pydicom converts on access, and raises many kinds of error on bad bytes.
        return []
    if value is None:
        return []
    return list(value) if isinstance(value, MutableSequence) else [value]


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return [item for item in values(dataset, keyword) if isinstance(item, Dataset)]


def texts(dataset: Dataset, keyword: str) -> list[str]:
    decoded = (v.decode("latin-1") if isinstance(v, bytes) else str(v) for v in values(dataset, keyword))
    return [value.replace("\0", " ").strip() for value in decoded]


def text(dataset: Dataset, keyword: str) -> str:
    return " ".join(texts(dataset, keyword)).strip()


def numbers(dataset: Dataset, keyword: str) -> list[float | None]:
    return [_number(value) for value in texts(dataset, keyword)]


def number(dataset: Dataset, keyword: str) -> float | None:
    return next(iter(numbers(dataset, keyword)), None)


def integer(dataset: Dataset, keyword: str, default: int = 0) -> int:
    return int(number(dataset, keyword) or default)


def code(dataset: Dataset, keyword: str) -> str:
    return squash(text(dataset, keyword))


def frame_group(dataset: Dataset, keyword: str) -> Dataset:
    """Where an enhanced object keeps a group of elements (PS3.3 C.7.6.16); else the dataset itself."""
    for frame in _frames(dataset):
        if found := items(frame, keyword):
            return found[0]
    return dataset


def holder(dataset: Dataset, keyword: str) -> Dataset:
    """Whichever holds an element: the dataset, or a group into which an enhanced object moves it."""
    if keyword in dataset:
        return dataset
    groups = items(dataset, "XRay3DAcquisitionSequence")[:1]
    for frame in _frames(dataset):
        groups += [group for tag in frame.keys() for group in items(frame, keyword_for_tag(tag))[:1]]  # noqa: SIM118
    return next((group for group in groups if keyword in group), dataset)


def _frames(dataset: Dataset) -> list[Dataset]:
    own = items(dataset, "PerFrameFunctionalGroupsSequence")[:1]
    return own + items(dataset, "SharedFunctionalGroupsSequence")[:1]


def _number(value: str) -> float | None:
    try:
        parsed = float(value.replace(",", "."))  # Some consoles write their locale's decimal comma.
    except ValueError:
        return None
    return parsed if math.isfinite(parsed) and abs(parsed) < 1e15 else None
