"""The list of a store's Parquet files. Replacing it is what commits a change."""

import json
import secrets
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from shiftaudit.durable import write_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.store.schema import Relation

MANIFEST = "manifest.json"
ROWS_IN_GROUP = 16_384
"""The unit in which a file is decoded: 12 MB of embeddings."""


class Segment(NamedTuple):
    """One Parquet file, which holds a relation's rows from one id to another."""

    relation: str
    name: str
    first: int
    last: int
    rows: int
    size: int
    checksum: str

    @classmethod
    def write(cls, root: Path, relation: str, rows: pa.Table) -> Self:
        """The caller holds the store's lock. The file counts once a manifest lists it."""
        sink = pa.BufferOutputStream()
        words = ["site", "outcome", "reason", "reader", "encoder", "model", "kind", "classes.list.element"]
        pq.write_table(
            rows, sink, ROWS_IN_GROUP, use_dictionary=words, compression="zstd", write_page_checksum=True
        )
        content, name = sink.getvalue(), f"{rows['id'][0].as_py():016x}-{secrets.token_hex(4)}.parquet"
        write_whole(root / relation / name, content)
        return cls.of(relation, name, rows, content)

    @classmethod
    def of(cls, relation: str, name: str, rows: pa.Table, content: bytes) -> Self:
        ids, checksum = rows["id"], xxhash.xxh3_64_hexdigest(content)
        return cls(str(relation), name, ids[0].as_py(), ids[-1].as_py(), len(rows), len(content), checksum)

    def path(self, root: Path) -> Path:
        return root / self.relation / self.name


@dataclass
class Manifest:
    files: int = 0
    """How many batches of files have been stored."""
    tables: int = 0
    """How many imports and decisions."""
    acts: int = 0
    epoch: str = field(default_factory=lambda: secrets.token_hex(8))
    """Changes whenever stored rows stop counting, so that nothing remembered about them is used again."""
    segments: list[Segment] = field(default_factory=list)

    @classmethod
    def read(cls, root: Path) -> Self:
        try:
            content = json.loads((root / MANIFEST).read_bytes())
            return cls(**content | {"segments": [Segment(*segment) for segment in content["segments"]]})
        except FileNotFoundError:
            if not any(unlisted(root, cls())):
                return cls()
        except (ValueError, TypeError, KeyError):
            pass
        raise lost_files(f"{MANIFEST} is missing or damaged", root)

    def write(self, root: Path) -> None:
        self.segments.sort(key=lambda segment: (segment.relation, segment.first))
        write_whole(root / MANIFEST, json.dumps(asdict(self)).encode())

    def of(self, relation: Relation) -> list[Segment]:
        return [segment for segment in self.segments if segment.relation == relation]

    @property
    def contents(self) -> str:
        """Changes whenever the images or the table rows that count do."""
        last_row = max((segment.last for segment in self.of(Relation.ROWS)), default=0)
        return f"{self.epoch}-{self.files:09d}-{last_row:016x}"

    def renew(self) -> None:
        self.epoch = Manifest().epoch

    def damaged(self, root: Path, *, thorough: bool = False) -> list[Segment]:
        """The files that are gone or cut short. `thorough` reads every byte too."""

        def whole(segment: Segment) -> bool:
            path = segment.path(root)
            if not path.is_file() or path.stat().st_size != segment.size:
                return False
            return not thorough or xxhash.xxh3_64_hexdigest(path.read_bytes()) == segment.checksum

        return [segment for segment in self.segments if not whole(segment)]


def unlisted(root: Path, manifest: Manifest) -> Iterator[Path]:
    """What compaction, erasure or a killed writer left behind."""
    listed = {segment.path(root) for segment in manifest.segments}
    return (path for relation in Relation for path in (root / relation).glob("*") if path not in listed)


def lost_files(fault: str, where: object) -> ShiftAuditError:
    return ShiftAuditError(
        f"The store has lost data: {fault}. Restore it from a backup or, if there is none, "
        "record the loss with `shiftaudit accept-loss`.",
        str(where),
    )
