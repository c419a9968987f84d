"""Fetch the bulky columns of single stored rows, decoding each Parquet file at most once.

A night's batch holds a few images of every scanner, so reading scanner by scanner would decode every
file again and again. Decoded columns go to a nameless temporary file instead, and memory stays flat.
"""

import os
from tempfile import SpooledTemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shiftaudit.store.database import reading
from shiftaudit.store.durable import Series

COLUMNS = ("digest", "attributes", "properties", "embedding", "scores")


class Details:
    def __init__(self, series: Series) -> None:
        self._series = series
        workspace = str(series.folder.parents[1])
        self._spool = SpooledTemporaryFile(32 << 20, buffering=0, dir=workspace)  # noqa: SIM115
        self._offsets: dict[int, dict[str, np.ndarray]] = {}

    def fetch(self, column: str, addresses: np.ndarray) -> list[bytes]:
        """An address is a row's batch in the high 32 bits, and its position in the low."""
        values = []
        for address in addresses.tolist():
            batch, position = divmod(address, 1 << 32)
            offsets = (self._offsets.get(batch) or self._load(batch))[column]
            start = offsets.item(position)
            self._spool.seek(start)
            values.append(self._spool.read(offsets.item(position + 1) - start))
        return values

    def close(self) -> None:
        self._spool.close()

    def _load(self, batch: int) -> dict[str, np.ndarray]:
        with reading(), pq.ParquetFile(self._series.path(batch), page_checksum_verification=True) as file:
            rows = file.read(COLUMNS, use_threads=False)
        offsets = {}
        for name in COLUMNS:
            column = rows[name].combine_chunks()
            if pa.types.is_string(column.type):
                content, width = column.buffers()[2], 1
            else:
                content, width = column.values.buffers()[1], column.type.value_type.byte_width
            starts = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1).astype(np.int64)
            offsets[name] = self._spool.seek(0, os.SEEK_END) + starts * width
            if content and self._spool.write(content) != len(content):
                raise OSError("The disk is full")
        self._offsets[batch] = offsets
        return offsets
