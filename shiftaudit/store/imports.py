"""Imported tables as stored rows, and how those rows met the images."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from pathlib import Path

import pyarrow as pa

from shiftaudit.imaging import ATTRIBUTES, parse_age, parse_sex
from shiftaudit.results.tables import Kind, Table
from shiftaudit.results.tables.attributes import names
from shiftaudit.results.tables.cells import BadCell, Reader, flag, number, numbers
from shiftaudit.results.tables.table import about_rows
from shiftaudit.store.database import connect, define_view, hashes, reading
from shiftaudit.store.hashing import Key
from shiftaudit.store.schema import TABLES
from shiftaudit.store.snapshot import Snapshot
from shiftaudit.store.store import Store


@dataclass(frozen=True)
class Matching:
    """Both sides of a join. The rows are given by their numbers in the table."""

    kind: Kind
    matched: int
    images: int
    unmatched: list[int]
    ambiguous: list[int]
    conflicting: list[int]

    @property
    def notices(self) -> Iterator[str]:
        yield from about_rows(self.kind, self.unmatched, "match no image")
        yield from about_rows(self.kind, self.ambiguous, "could mean several files, patients or sites")
        yield from about_rows(self.kind, self.conflicting, "give one image different values")


def attribute_readers() -> dict[str, Reader]:
    """Read allow-listed attributes as a header's are, so that the two can be compared."""
    from shiftaudit.imaging import vocabulary

    def terms(known: dict[str, str], texts: Collection[str]) -> dict[str, str | None]:
        return {text: vocabulary.term(text, known) for text in texts}

    return {name: numbers if attribute.numeric else names for name, attribute in ATTRIBUTES.items()} | {
        "sex": _sexes,
        "age": _ages,
        "implant": _yes_or_no,
        "lossy": _yes_or_no,
        "view": partial(terms, vocabulary.VIEWS),
        "modality": partial(terms, vocabulary.MODALITIES),
        "body_part": partial(terms, vocabulary.BODY_PARTS),
        "laterality": partial(terms, vocabulary.LATERALITIES),
    }


def _sexes(texts: Collection[str]) -> dict[str, str | None]:
    for text in texts:
        if not parse_sex(text) and text.upper() != "U":
            raise BadCell(text, "is not a sex; write M, F or O, or leave the cell empty")
    return {text: parse_sex(text) for text in texts}


def _ages(texts: Collection[str]) -> dict[str, float | None]:
    """An impossible age is missing. De-identified sets write the oldest as 90+ or >89."""
    ages = {}
    for text in texts:
        age = text.strip("> +") if (years := number(text)) is None else f"{years:f}"
        if parse_age(re.sub(r"^-?[0-9]+([.,][0-9]+)?", "1", age)) is None:  # The form, whatever the number.
            raise BadCell(text, "is not an age; write it in years, or name the column age_group")
        ages[text] = parse_age(age)
    return ages


def _yes_or_no(texts: Collection[str]) -> dict[str, str | None]:
    return {text: {1: "yes", 0: "no", None: None}[flag(text)] for text in texts}


def hashed_rows(
    key: Key, table: Table, site: str | None = None, origin: int = 0, content: int = 0
) -> pa.Table:
    """The table as the store keeps it. `site` limits it to that site's images."""
    if table.key_column == "file":
        endings = [key.path_endings(path) for path in table.keys]
        keys = {"key": hashes([e[-1] for e in endings]), "tails": [e[1:-1] for e in endings]}
    else:
        keys = {"key": hashes([key.identifier(table.key_column, value) for value in table.keys])}
    encode = json.JSONEncoder(separators=(",", ":")).encode
    cells = [
        encode(row | {"patient": key.identifier("patient", row["patient"])} if "patient" in row else row)
        for row in table.cells
    ]
    time = datetime.now(UTC).replace(tzinfo=None)
    same = {"time": time, "site": site, "origin": origin, "content": content}
    same |= {"kind": table.kind.value, "key_column": table.key_column}
    columns = {
        field.name: pa.repeat(pa.scalar(same.get(field.name), field.type), len(cells)) for field in TABLES
    }
    return pa.table(columns | keys | {"line": table.lines, "cells": cells}, TABLES)


class ImportLog:
    """Which contents were imported, and from where."""

    def __init__(self, store: Store) -> None:
        self._key = store.key
        with connect(store.root) as database, reading():
            define_view(database, "stored", store.tables, 1, store.tables.last())
            imports = database.execute(
                "SELECT DISTINCT origin, content, batch FROM stored ORDER BY batch"
            ).fetchall()
        self._newest = {origin: content for origin, content, _ in imports}
        self._contents = {content for _, content, _ in imports}

    def identify(self, path: Path, data: bytes, *settings: object) -> tuple[int, int]:
        """The hashes of a table's place and content, when it is read with these settings."""
        return self._key.hash("origin", path.resolve(), *settings), self._key.hash(
            "content", sha256(data).hexdigest(), *settings
        )

    def has(self, origin: int, content: int) -> bool:
        """A file that was edited and then put back is new again. A copy of an imported file is not."""
        return self._newest[origin] == content if origin in self._newest else content in self._contents


def append_import(store: Store, rows: pa.Table) -> None:
    """A file that grows each night is stored by its changes. A keyless row records the import itself."""
    with store.tables.lock():
        with connect(store.root) as database, reading():
            define_view(database, "stored", store.tables, 1, store.tables.last())
            database.register("fresh", rows)
            changed = database.sql("""
                FROM fresh ANTI JOIN (
                    SELECT key, arg_max(cells, batch) AS cells, arg_max(origin, batch) AS origin
                    FROM stored WHERE kind IN (SELECT kind FROM fresh LIMIT 1) GROUP BY key
                ) USING (key, cells, origin) ORDER BY line""").to_arrow_table()
        record = rows.slice(0, 1).drop_columns(["line", "key", "tails", "cells"]).to_pylist()
        store.tables.append(changed.cast(TABLES) if len(changed) else pa.Table.from_pylist(record, TABLES))


def matching(snapshot: Snapshot, table: Table, number: int) -> Matching:
    """How the snapshot's pending table of this number, counted from 0, met the images."""
    batch = snapshot.moment.tables + 1 + number
    statuses = dict(
        snapshot.rows("SELECT line, min(status) FROM matches WHERE batch = ? GROUP BY line", batch)
    )
    lines: dict[str, list[int]] = {"matched": [], "unmatched": [], "ambiguous": [], "conflicting": []}
    for line in table.lines:
        lines[statuses.get(line, "unmatched")].append(line)
    [(images,)] = snapshot.rows("SELECT count(DISTINCT (part, image)) FROM applied WHERE batch = ?", batch)
    return Matching(table.kind, len(lines.pop("matched")), images, **lines)


def images_without(snapshot: Snapshot, kind: Kind, part: int = 0) -> list[str]:
    """The case ids of the images that no table of this kind describes."""
    query = """
        SELECT case_id FROM described ANTI JOIN (FROM applied WHERE kind = ?) USING (part, image)
        WHERE part = ? ORDER BY ALL"""
    return [case for (case,) in snapshot.rows(query, kind.value, part)]


def misfits(snapshot: Snapshot, table: Table) -> list[str]:
    """This table's labels that fit no scored class."""
    own = {row.get("label") for row in table.cells}.union(*table.cells) if table.kind == Kind.LABELS else ()
    return [word for word in snapshot.classes.strangers if word in own]
