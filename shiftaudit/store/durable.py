"""Files that are whole or absent, whenever the power fails, and that only their owner can read."""

import os
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from shiftaudit.errors import ShiftAuditError


def lock_file(path: Path) -> FileLock:
    """A lock that waits for its holder, and that the system releases when the holder dies."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    return FileLock(path, mode=0o600)


def write_whole(path: Path, content: bytes) -> None:
    """The caller holds a lock on the folder, so one draft name serves and a dead writer's is reused."""
    draft = path.with_name("draft.tmp")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@dataclass(frozen=True)
class Series:
    """A folder of Parquet files numbered from 1 in the order written: the first n are a past state."""

    folder: Path
    schema: pa.Schema

    def path(self, batch: int) -> Path:
        return self.folder / f"{batch:08d}.parquet"

    def last(self) -> int:
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208  Five times quicker.
        return max((int(n[:8]) for n in names if n[8:] == ".parquet" and n[:8].isdecimal()), default=0)

    def paths(self, first: int, last: int) -> list[Path]:
        paths = [self.path(batch) for batch in range(first, last + 1)]
        if lost := next((path for path in paths if not path.exists()), None):
            raise ShiftAuditError("A file of the store is missing; restore it from a backup.", str(lost))
        return paths

    def lock(self) -> FileLock:
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        return lock_file(self.folder / "writer.lock")

    def append(self, rows: pa.Table) -> None:
        """Write the next file. The caller holds `lock`."""
        batch = self.last() + 1
        sink = pa.BufferOutputStream()
        pq.write_table(numbered(rows, batch), sink, compression="zstd", write_page_checksum=True)
        write_whole(self.path(batch), sink.getvalue())


def numbered(rows: pa.Table, batch: int) -> pa.Table:
    return rows.set_column(0, "batch", pa.repeat(pa.scalar(batch, pa.int32()), len(rows)))
