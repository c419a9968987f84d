"""Fetch the bulky columns of stored rows by id, decoding each part of a Parquet file at most once.

A night's batch holds a few images of every scanner, so reading scanner by scanner would decode every
file again and again. Decoded rows go to a nameless temporary file instead, and memory stays flat.
"""

import mmap
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shiftaudit.store.database import reading
from shiftaudit.store.manifest import Segment
from shiftaudit.store.schema import SCHEMAS, Relation


class _Group(NamedTuple):
    first: int
    path: Path
    number: int


class _Decoded(NamedTuple):
    ids: np.ndarray
    start: int
    size: int


class Details:
    def __init__(
        self, root: Path, relation: Relation, segments: Sequence[Segment], columns: Sequence[str]
    ) -> None:
        self._schema = pa.schema(SCHEMAS[relation].field(name) for name in columns)
        with reading():
            self._groups = [group for segment in segments for group in _groups(segment.path(root))]
        self._firsts = np.array([group.first for group in self._groups], np.int64)
        self._spool = TemporaryFile(dir=root)  # noqa: SIM115
        self._decoded: dict[int, _Decoded] = {}

    def fetch(self, ids: np.ndarray) -> pa.Table:
        """The rows with these ids, in this order."""
        wanted, order = np.unique(ids, return_inverse=True)
        homes = np.searchsorted(self._firsts, wanted, "right") - 1
        parts = []
        for home in np.unique(homes).tolist():
            known, start, size = self._decoded.get(home) or self._decode(home)
            # Mapped anew each time, so that the pages do not stay in this process's memory.
            mapped = mmap.mmap(self._spool.fileno(), size, access=mmap.ACCESS_READ, offset=start)
            rows = pa.ipc.read_record_batch(pa.py_buffer(mapped), self._schema)
            parts.append(rows.take(np.searchsorted(known, wanted[homes == home])))
        return pa.Table.from_batches(parts, self._schema).take(order)

    def close(self) -> None:
        self._spool.close()

    def _decode(self, home: int) -> _Decoded:
        _, path, number = self._groups[home]
        with reading(), pq.ParquetFile(path, page_checksum_verification=True) as file:
            rows = file.read_row_group(number, ["id", *self._schema.names], use_threads=False)
        content = rows.drop_columns("id").cast(self._schema).combine_chunks().to_batches()[0].serialize()
        end = self._spool.seek(0, os.SEEK_END)
        start = self._spool.seek(end + -end % mmap.ALLOCATIONGRANULARITY)
        self._spool.write(content)
        self._spool.flush()
        self._decoded[home] = _Decoded(rows["id"].to_numpy(), start, len(content))
        return self._decoded[home]


def _groups(path: Path) -> list[_Group]:
    layout = pq.read_metadata(path)
    return [
        _Group(layout.row_group(n).column(0).statistics.min, path, n) for n in range(layout.num_row_groups)
    ]
