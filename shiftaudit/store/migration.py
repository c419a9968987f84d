"""Rewrite a format 1 store as format 2. Batches keep their numbers, so every report's moment still opens.

The old files go last, after the new manifest is in place, so a kill at any point loses nothing.
"""

import heapq
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shiftaudit.durable import lock_file
from shiftaudit.errors import ShiftAuditError
from shiftaudit.plan import SOLE_PRODUCT
from shiftaudit.store.compaction import ROWS_IN_FILE
from shiftaudit.store.database import hashes, reading
from shiftaudit.store.imports import score_columns, typed_cells
from shiftaudit.store.joins import with_ids
from shiftaudit.store.journal import ActKind
from shiftaudit.store.manifest import MANIFEST, Manifest
from shiftaudit.store.products import Import
from shiftaudit.store.records import image_id
from shiftaudit.store.schema import SCHEMAS, Relation, first_id
from shiftaudit.store.store import Commit, Store, act_row

_LONGEST_PAUSE = timedelta(minutes=10)
"""Format 1 did not number its ingests. Batches of one folder that follow closely are taken for one."""


@dataclass
class _Act:
    kind: ActKind
    time: datetime
    paths: list[Path]
    detail: dict[str, Any]


def migrate(store: Store) -> None:
    old = store.root / "files", store.root / "tables"
    with lock_file(store.root / "writer.lock"):
        if not any(folder.exists() for folder in old):  # Another process did it meanwhile.
            return
        done = Manifest.read(store.root) if (store.root / MANIFEST).exists() else None
        # An older release may still be writing its last batch.
        with lock_file(old[0] / "writer.lock"), lock_file(old[1] / "writer.lock"):
            files, tables = (sorted(folder.glob("*.parquet")) for folder in old)
            if done is None or len(files) > done.files or len(tables) > done.tables:
                with reading():
                    done = _convert(store, _unbroken(files), _unbroken(tables))
        # If the newest batches are missing, the rest stay, so that restoring those few is enough.
        if store.root.name != "store" or _covers_ledger(done, store.root.parent):
            for folder in old:
                shutil.rmtree(folder)
    store.sweep()


def _unbroken(paths: list[Path]) -> list[Path]:
    for number, path in enumerate(paths, 1):
        if path.stem != f"{number:08d}":
            lost = path.with_stem(f"{number:08d}")
            raise ShiftAuditError("A file of the store is missing; restore it from a backup.", str(lost))
    return paths


def _covers_ledger(manifest: Manifest, root: Path) -> bool:
    ledger = root / "ledger.jsonl"
    moments = re.findall(rb'"as_of":"f(\d+)-t(\d+)-', ledger.read_bytes() if ledger.exists() else b"")
    return all(int(files) <= manifest.files and int(tables) <= manifest.tables for files, tables in moments)


def _convert(store: Store, files: list[Path], tables: list[Path]) -> Manifest:
    commit = Commit(store.root, Manifest(len(files), len(tables)))
    waiting: dict[Relation, list[pa.Table]] = {relation: [] for relation in Relation}

    def add(relation: Relation, rows: pa.Table | None) -> None:
        if waiting[relation] and (rows is None or sum(map(len, [rows, *waiting[relation]])) > ROWS_IN_FILE):
            commit.add(relation, pa.concat_tables(waiting[relation]))
            waiting[relation].clear()
        if rows is not None:
            waiting[relation].append(rows.select(SCHEMAS[relation].names).cast(SCHEMAS[relation]))

    batch = 0
    for number, act in enumerate(_in_order(list(_ingests(files)), list(map(_import, tables))), 1):
        for path in act.paths:
            if act.kind is ActKind.INGEST:
                for relation, rows in _split(store, _read(path), number).items():
                    add(relation, rows)
            else:
                batch = int(path.stem)
                rows, act.detail = _table_rows(_read(path), batch, number)
                add(Relation.ROWS, rows)
        row = act_row(number, batch, act.time.replace(tzinfo=UTC), act.kind, act.detail)
        add(Relation.ACTS, pa.Table.from_pylist([row], SCHEMAS[Relation.ACTS]))
        commit.manifest.acts = number
    for relation in Relation:
        add(relation, None)
    commit.manifest.write(store.root)
    return commit.manifest


def _read(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read(columns, use_threads=False)


def _ingests(files: Sequence[Path]) -> Iterator[_Act]:
    act, last = None, datetime.min
    for path in files:
        rows = _read(path, ["time", "site", "folder"])
        time, site, folder = rows["time"][0].as_py(), rows["site"][0].as_py(), pc.max(rows["folder"]).as_py()
        same = act and act.detail["site"] == site and len({folder, act.detail["folder"]} - {None}) < 2
        if act is None or not same or time - last > _LONGEST_PAUSE:
            yield (act := _Act(ActKind.INGEST, time, [], {"site": site, "folder": None}))
        act.detail["folder"] = act.detail["folder"] or folder
        act.paths.append(path)
        last = time


def _import(path: Path) -> _Act:
    return _Act(ActKind.IMPORT, _read(path, ["time"])["time"][0].as_py(), [path], {})


def _in_order(ingests: list[_Act], imports: list[_Act]) -> Iterator[_Act]:
    """By time, but each kind stays in the order of its batches, even if the clock was once put back."""
    return heapq.merge(ingests, imports, key=lambda act: act.time)


def _split(store: Store, old: pa.Table, act: int) -> dict[Relation, pa.Table]:
    digests, count = old["digest"].to_pylist(), len(old)
    added = {
        "id": pc.add(old["position"].cast(pa.int64()), first_id(old["batch"][0].as_py())),
        "act": pa.repeat(act, count),
        "image": hashes([digest and image_id(store.key, digest) for digest in digests]),
        "series_instance_uid": pa.nulls(count, pa.uint64()),
        "second": pa.nulls(count, pa.int32()),
        "lossy": pc.match_substring(old["attributes"], '"lossy":"yes"'),
    }
    columns = dict(zip(old.column_names, old.columns, strict=True)) | added
    rows = pa.table(columns)
    return {
        Relation.RECEIPTS: pa.table(columns | {"site": pc.coalesce(old["site"], old["institution"])}),
        Relation.IMAGES: rows.filter(rows["image"].is_valid()),
        Relation.EMBEDDINGS: rows.filter(rows["encoder"].is_valid()),
        Relation.SCORES: rows.filter(rows["model"].is_valid()),
    }


def _table_rows(old: pa.Table, batch: int, act: int) -> tuple[pa.Table, dict[str, Any]]:
    [first] = old.slice(0, 1).to_pylist()
    old = old.filter(old["cells"].is_valid())  # A row without cells recorded an import that changed nothing.
    product, schema = None if first["kind"] == "attributes" else SOLE_PRODUCT, SCHEMAS[Relation.ROWS]
    columns = {field.name: pa.nulls(len(old), field.type) for field in schema}
    columns |= {name: old[name] for name in schema.names if name in old.column_names}
    columns |= typed_cells(first["kind"], list(map(json.loads, old["cells"].to_pylist())))
    rows = with_ids(pa.table(columns | {"product": [product] * len(old)}, schema), batch, act)
    place = first["site"], first["origin"], first["content"]
    return rows, asdict(Import(first["kind"], product, product, *place, len(rows), *score_columns(rows)))
