"""One store: a folder of Parquet files that any number of processes may read and add to at once."""

import json
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import Timeout

from shiftaudit.durable import lock_file
from shiftaudit.plan import Plan
from shiftaudit.store.database import reading
from shiftaudit.store.hashing import Key
from shiftaudit.store.journal import ActKind, Journal
from shiftaudit.store.manifest import MANIFEST, Manifest, Segment, lost_files, unlisted
from shiftaudit.store.schema import SCHEMAS, Relation

SETTLED = "settled"
"""The folder that keeps the results of the newest join. It is a cache."""


@dataclass(frozen=True, repr=False)
class Store:
    root: Path
    key: Key
    plan: Plan

    @contextmanager
    def reading(self) -> Iterator[Manifest]:
        """The store as it is now. None of the manifest's files is deleted while the block runs."""
        self.root.mkdir(mode=0o700, exist_ok=True)
        lease = self.root / "readers" / f"{secrets.token_hex(8)}.lock"
        try:
            with lock_file(lease):
                manifest = Manifest.read(self.root)
                if damaged := manifest.damaged(self.root):
                    names = ", ".join(f"{segment.relation}/{segment.name}" for segment in damaged[:3])
                    raise lost_files(f"a file is missing or cut short ({names})", self.root)
                yield manifest
        finally:
            lease.unlink(missing_ok=True)

    @contextmanager
    def writing(self) -> Iterator["Commit"]:
        """All that the block adds takes effect together, or not at all."""
        with lock_file(self.root / "writer.lock"):
            manifest = Manifest.read(self.root)
            if not (self.root / MANIFEST).exists():  # Or a kill would leave files that look orphaned.
                manifest.write(self.root)
            before = repr(manifest)
            yield Commit(self.root, manifest)
            if repr(manifest) != before:
                manifest.write(self.root)

    def journal(self, manifest: Manifest | None = None) -> Journal:
        if manifest is not None:
            return _journal(self.root, tuple(manifest.of(Relation.ACTS)))
        with self.reading() as now:
            return self.journal(now)

    def sweep(self, *, wait: bool = False) -> None:
        """Delete the files that the manifest no longer lists, unless a reader may still need them."""
        if wait:  # Readers that come later have today's manifest.
            self._outlast_readers(blocking=True)
        with self.writing() as commit:
            if wait or self._outlast_readers(blocking=False):
                for path in list(unlisted(self.root, commit.manifest)):
                    path.unlink()
                for folder in (self.root / SETTLED).glob("*"):
                    if not folder.name.startswith(commit.manifest.contents):
                        shutil.rmtree(folder, ignore_errors=True)

    def _outlast_readers(self, *, blocking: bool) -> bool:
        for lease in list((self.root / "readers").glob("*.lock")):
            try:
                with lock_file(lease).acquire(blocking=blocking):
                    pass
            except Timeout:
                return False
            lease.unlink(missing_ok=True)
        return True


@dataclass(frozen=True)
class Commit:
    root: Path
    manifest: Manifest

    def add(self, relation: Relation, rows: pa.Table) -> None:
        if len(rows):
            self.manifest.segments.append(Segment.write(self.root, relation, rows))

    def replace(self, segments: Sequence[Segment], rows: pa.Table) -> None:
        self.add(Relation(segments[0].relation), rows)
        self.manifest.segments = [segment for segment in self.manifest.segments if segment not in segments]

    def record(
        self,
        kind: ActKind,
        detail: Mapping[str, Any],
        members: Sequence[int] | np.ndarray = (),
        time: datetime | None = None,
    ) -> int:
        """Add an act to the journal, and return its number."""
        manifest = self.manifest
        manifest.acts += 1
        manifest.tables += kind is not ActKind.INGEST
        if kind in (ActKind.WITHDRAWAL, ActKind.ERASURE, ActKind.LOSS):
            manifest.renew()
        row = act_row(manifest.acts, manifest.tables, time or datetime.now(UTC), kind, detail, members)
        self.add(Relation.ACTS, pa.Table.from_pylist([row], SCHEMAS[Relation.ACTS]))
        return manifest.acts


def act_row(
    number: int,
    batch: int,
    time: datetime,
    kind: ActKind,
    detail: Mapping[str, Any],
    members: Sequence[int] | np.ndarray = (),
) -> dict[str, Any]:
    return {
        "id": number,
        "batch": batch,
        "time": time,
        "kind": kind.value,
        "detail": json.dumps(detail, default=str),
        "members": np.array(members, np.uint64),
    }


def read_segments(root: Path, relation: Relation, segments: Sequence[Segment]) -> pa.Table:
    tables = [SCHEMAS[relation].empty_table()]
    for segment in segments:
        with reading(), pq.ParquetFile(segment.path(root), page_checksum_verification=True) as file:
            tables.append(file.read().cast(SCHEMAS[relation]))
    return pa.concat_tables(tables)


@lru_cache(maxsize=4)
def _journal(root: Path, segments: tuple[Segment, ...]) -> Journal:
    return Journal.of(read_segments(root, Relation.ACTS, segments))
