"""Set up the relations of joins.sql over a store as it was at one moment."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple, Self

import duckdb
import pyarrow as pa
import xxhash

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging.results import READER_VERSION
from shiftaudit.store.database import connect, define_view, hashes, reading
from shiftaudit.store.journal import ActKind, Journal
from shiftaudit.store.manifest import Manifest
from shiftaudit.store.products import Import
from shiftaudit.store.schema import CASE_LENGTH, SCHEMAS, Relation, first_id
from shiftaudit.store.store import SETTLED, Store

RESULTS = ("catalogue", "matches", "origins", "texts", "lossy_copies")


class Moment(NamedTuple):
    """How many batches of files and of tables there were, and which reader made the rows that count."""

    files: int
    tables: int
    reader: str

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(manifest.files, manifest.tables, str(READER_VERSION))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"f(\d{1,9})-t(\d{1,9})-r(.+)", text)):
            raise ShiftAuditError("That is not a moment of the store; copy one from a report's provenance.")
        return cls(int(match[1]), int(match[2]), match[3])

    def __str__(self) -> str:
        return f"f{self.files}-t{self.tables}-r{self.reader}"


class Pending(NamedTuple):
    """A table that is joined as if it had just been imported, to one part or to all."""

    about: Import
    rows: pa.Table
    part: int | None = None


def open_relations(
    store: Store,
    manifest: Manifest,
    moment: Moment,
    journal: Journal,
    pending: pa.Table | None = None,
    only: pa.Table | None = None,
) -> duckdb.DuckDBPyConnection:
    """`stored_<relation>` for each relation, and `readable` and `table_rows`: the rows that still count.

    `only` narrows the images to some files, with the columns `stamp` and `part`.
    """
    database = connect(store.root)
    for relation in set(Relation) - {Relation.ACTS}:
        end = first_id((moment.tables if relation is Relation.ROWS else moment.files) + 1)
        paths = [segment.path(store.root) for segment in manifest.of(relation) if segment.first < end]
        define_view(database, f"all_{relation}", paths, SCHEMAS[relation])
        database.execute(f"CREATE VIEW stored_{relation} AS FROM all_{relation} WHERE id < {end}")
    aliases = {name.lower(): alias for name, alias in store.plan.aliases.items()}
    database.execute("SET VARIABLE aliases = map(?::TEXT[], ?::TEXT[])", [[*aliases], [*aliases.values()]])
    database.register("withdrawn_acts", pa.table({"act": pa.array(list(journal.withdrawn), pa.int32())}))
    database.register("withdrawn_images", pa.table({"image": hashes(journal.members(ActKind.WITHDRAWAL))}))
    database.register(
        "pending", pending or SCHEMAS[Relation.ROWS].append(pa.field("part", "int32")).empty_table()
    )
    images = "SELECT *, 0 AS part FROM stored_images"
    if only is not None:
        database.register("chosen", only)
        images = "FROM stored_images JOIN chosen USING (stamp)"
    database.execute(f"""
        CREATE MACRO renamed(site) AS coalesce(getvariable('aliases')[lower(site)], site);
        CREATE VIEW readable AS FROM ({images})
            ANTI JOIN withdrawn_acts USING (act) ANTI JOIN withdrawn_images USING (image);
        CREATE VIEW table_rows AS SELECT *, NULL::INT AS part FROM stored_rows
            ANTI JOIN withdrawn_acts USING (act) UNION ALL BY NAME FROM pending""")
    return database


def numbered(pending: Sequence[Pending], after: int) -> pa.Table | None:
    """The pending tables' rows, with the ids that they would get."""
    parts = [
        with_ids(one.rows, batch, 0).append_column(
            "part", pa.repeat(pa.scalar(one.part, pa.int32()), len(one.rows))
        )
        for batch, one in enumerate(pending, after + 1)
    ]
    return pa.concat_tables(parts) if parts else None


def with_ids(rows: pa.Table, batch: int, act: int) -> pa.Table:
    ids = pa.arange(first_id(batch), first_id(batch) + len(rows))
    return rows.set_column(0, "id", ids).set_column(
        1, "act", pa.repeat(pa.scalar(act, pa.int32()), len(rows))
    )


def join(database: duckdb.DuckDBPyConnection) -> None:
    with reading():
        by_file = database.execute("SELECT 1 FROM table_rows WHERE key_column = 'file' LIMIT 1").fetchall()
        database.execute(_script().format(case_length=CASE_LENGTH, by_file=bool(by_file)))


def joined_before(store: Store, manifest: Manifest) -> Path | None:
    """The folder with the join of the store as it is now, made if need be, which may take seconds."""
    inputs = [store.plan.aliases, RESULTS, _script(), duckdb.__version__]
    digest = xxhash.xxh3_64_hexdigest(json.dumps(inputs).encode())
    folder = store.root / SETTLED / f"{manifest.contents}-{digest}"
    if not folder.exists() and manifest.segments:
        draft = folder.with_name(secrets.token_hex(8))
        # On a full disk, the caller joins in memory.
        with suppress(OSError, duckdb.IOException):
            folder.parent.mkdir(0o700, exist_ok=True)
            draft.mkdir(0o700)
            with open_relations(store, manifest, Moment.of(manifest), store.journal(manifest)) as database:
                join(database)
                for name in RESULTS:
                    database.table(name).to_parquet(str(draft / name), compression="lz4")
                    (draft / name).chmod(0o600)
                    with (draft / name).open("rb+") as file:
                        os.fsync(file.fileno())
            draft.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
    return folder if folder.exists() else None


def _script() -> str:
    return (files("shiftaudit.store") / "joins.sql").read_text(encoding="utf-8")
