"""The cells of stored table rows. Most rows say one of a few things, so each thing is read only once."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

Values = Mapping[str, Any]


@dataclass(frozen=True, repr=False)
class TableRows:
    """Oldest import first, so that the newest row counts in `array[rows.images] = ...`."""

    images: np.ndarray
    """The row of Cases that each describes."""
    codes: np.ndarray
    """The place of its cells in `distinct`."""
    distinct: Sequence[Values]

    @classmethod
    def parse(cls, images: np.ndarray, documents: pa.ChunkedArray) -> Self:
        coded = documents.combine_chunks().dictionary_encode()
        distinct = json.loads(f"[{','.join(coded.dictionary.to_pylist())}]")
        return cls(images, coded.indices.to_numpy(), distinct)

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[tuple[int, Values]]:
        return zip(self.images.tolist(), map(self.distinct.__getitem__, self.codes.tolist()), strict=True)

    def each(self, read: Callable[[Values], Any], dtype: DTypeLike) -> np.ndarray:
        """What `read` makes of each row's cells."""
        return np.array([read(values) for values in self.distinct], dtype)[self.codes]

    def having(self, start: str) -> "TableRows":
        """The rows with a column whose name starts so."""
        return self._where(self.each(lambda values: any(name.startswith(start) for name in values), bool))

    def newest(self) -> "TableRows":
        """The last row about each image."""
        return self._where(len(self) - 1 - np.unique(self.images[::-1], return_index=True)[1])

    def merged(self) -> "TableRows":
        """One row about each image, with the last value that any of its rows gives each column."""
        repeated = np.bincount(self.images)[self.images] > 1
        whole: dict[int, Values] = {}
        for image, values in self._where(repeated):
            whole[image] = {**whole.get(image, {}), **values}
        return TableRows(
            np.append(self.images[~repeated], np.fromiter(whole, int)),
            np.append(self.codes[~repeated], len(self.distinct) + np.arange(len(whole))),
            [*self.distinct, *whole.values()],
        )

    def _where(self, chosen: np.ndarray) -> "TableRows":
        return TableRows(self.images[chosen], self.codes[chosen], self.distinct)
