"""Imported tables as stored rows, and how those rows met the images."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from shiftaudit.results.tables import KeyedTable, Kind
from shiftaudit.results.tables.table import about_rows
from shiftaudit.store.database import hashes
from shiftaudit.store.hashing import Key
from shiftaudit.store.joins import Pending, with_ids
from shiftaudit.store.journal import ActKind
from shiftaudit.store.products import Import, Product
from shiftaudit.store.schema import SCHEMAS, Relation
from shiftaudit.store.selection import Selection
from shiftaudit.store.snapshot import Snapshot
from shiftaudit.store.store import Store

_encode = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True)
class RowMatches:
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


def prepare(
    key: Key, table: KeyedTable, product: Product, site: str | None = None, origin: int = 0, content: int = 0
) -> Pending:
    """The table as the store keeps it. `site` limits it to that site's images."""
    if table.key_column == "file":
        endings = [key.path_endings(path) for path in table.keys]
        keys = {"key": hashes([e[-1] for e in endings]), "tails": [e[1:-1] for e in endings]}
    else:
        keys = {"key": hashes([key.identifier(table.key_column, value) for value in table.keys])}
    cells = [
        row | {"patient": key.identifier("patient", row["patient"])} if "patient" in row else row
        for row in table.cells
    ]
    owner, name = (None, None) if table.kind.is_shared else (product.id, product.name)
    same = {"kind": table.kind.value, "product": owner, "site": site, "key_column": table.key_column}
    schema = SCHEMAS[Relation.ROWS]
    columns = {
        field.name: pa.repeat(pa.scalar(same.get(field.name), field.type), len(cells)) for field in schema
    }
    rows = pa.table(columns | keys | {"line": table.lines} | typed_cells(table.kind, cells), schema)
    scored, unit_scale = score_columns(rows)
    named = sorted(set().union(*cells)) if table.kind is Kind.ATTRIBUTES else []
    about = Import(table.kind.value, owner, name, site, origin, content, len(rows), scored, unit_scale, named)
    return Pending(about, rows)


def typed_cells(kind: str, cells: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The columns that hold rows' values: scores as numbers, the rest as JSON, and a hash of them all."""
    texts = list(map(_encode, cells))
    columns = {"mark": hashes([xxhash.xxh3_64_intdigest(text.encode()) for text in texts]), "cells": texts}
    if kind != Kind.SCORES:
        return columns
    scored = [{n: v for n, v in row.items() if n == "score" or n.startswith("score_")} for row in cells]
    rest = ({n: v for n, v in row.items() if n not in own} for row, own in zip(cells, scored, strict=True))
    return columns | {
        "classes": [list(row) for row in scored],
        "scores": [list(row.values()) for row in scored],
        "cells": list(map(_encode, rest)),
    }


def score_columns(rows: pa.Table) -> tuple[list[str], bool]:
    """The rows' columns of scores, and whether all stay within 0 and 1."""
    scores = rows["scores"].combine_chunks().flatten().drop_null().to_numpy()
    return rows["classes"].combine_chunks().flatten().unique().to_pylist(), bool(
        ((scores >= 0) & (scores <= 1)).all()
    )


def unchanged(snapshot: Snapshot, table: Pending) -> np.ndarray:
    """Which of its rows are as they were when a table was last imported from the same place."""
    earlier = [
        act.number
        for act in snapshot.journal.standing(ActKind.IMPORT)
        if table.about.follows(Import(**act.detail))
    ]
    query = """
        SELECT xor(key, arg_max(mark, id)) AS row FROM stored_rows
        WHERE act IN ? AND key NOT NULL GROUP BY key"""
    known = snapshot.table(query, earlier or [0])["row"].to_numpy()
    return np.isin(table.rows["key"].fill_null(0).to_numpy() ^ table.rows["mark"].to_numpy(), known)


def append_import(
    store: Store, table: Pending, kept: np.ndarray, *, whole: bool, files: Sequence[int] = ()
) -> int:
    """Store the rows under the mask `kept`, and return the import's number.

    `files` are the stamps of the files of messages that it was gathered from.
    """
    rows = table.rows.filter(kept)
    with store.writing() as commit:
        act = commit.record(
            ActKind.IMPORT,
            asdict(table.about) | {"rows": len(rows), "whole": whole or bool(kept.all())},
            files,
        )
        commit.add(Relation.ROWS, with_ids(rows, commit.manifest.tables, act))
    return act


def matching(snapshot: Snapshot, table: KeyedTable, number: int) -> RowMatches:
    """How the snapshot's pending table of this number, counted from 0, met the images."""
    batch = snapshot.moment.tables + 1 + number
    query = "SELECT row & 4294967295, min(status) FROM matches WHERE row >> 32 = ? GROUP BY ALL"
    statuses = dict(snapshot.rows(query, batch))
    lines: dict[str, list[int]] = {"matched": [], "unmatched": [], "ambiguous": [], "conflicting": []}
    for place, line in enumerate(table.lines):
        lines.get(statuses.get(place, "unmatched"), lines["matched"]).append(line)
    [(images,)] = snapshot.rows("SELECT count(DISTINCT slot) FROM applied WHERE row >> 32 = ?", batch)
    return RowMatches(table.kind, len(lines.pop("matched")), images, **lines)


def misfits(selection: Selection, table: KeyedTable) -> list[str]:
    """This table's labels that fit no scored class."""
    own = {row.get("label") for row in table.cells}.union(*table.cells) if table.kind == Kind.LABELS else ()
    return [word for word in selection.classes.strangers if word in own]
