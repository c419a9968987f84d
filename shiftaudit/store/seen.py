"""What a store already holds, so that no work is done twice and no image is counted twice."""

import os
import threading
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shiftaudit.imaging import READER_VERSION
from shiftaudit.store.database import connect, define_view, hashes, reading
from shiftaudit.store.schema import SCHEMAS, Outcome, Relation, first_id
from shiftaudit.store.store import Store

_STANDING = "act NOT IN (FROM withdrawn)"


class Attempt(NamedTuple):
    """The last time that a file was read, as it is now."""

    outcome: Outcome
    reason: str
    rules: int
    image: int | None
    withdrawn: bool
    complete: bool
    """Whether every network that was asked about has been run on its image."""


class Known(NamedTuple):
    originals: Sequence[int] = ()
    """The files from which the image was ingested."""
    makers: Collection[str] = ()
    """The encoders and models that have been run on it."""


def last_attempts(store: Store, stamps: Sequence[int], makers: Collection[str]) -> dict[int, Attempt]:
    query = f"""
        WITH last AS MATERIALIZED (
            FROM receipts WHERE stamp IN (FROM asked)
            QUALIFY row_number() OVER (PARTITION BY stamp ORDER BY {_STANDING} DESC, id DESC) = 1
        ), done AS (
            SELECT image FROM made WHERE image IN (SELECT image FROM last) AND maker IN ? AND {_STANDING}
            GROUP BY image HAVING count(DISTINCT maker) = ?
        )
        SELECT stamp, outcome, reason, rules, image, NOT {_STANDING}, coalesce(image IN (FROM done), false)
        FROM last"""
    rows = _index(store.root, os.getpid()).ask(store, query, stamps, list(makers), len(makers))
    return {stamp: Attempt(Outcome(outcome), *rest) for stamp, outcome, *rest in rows}


def known_images(store: Store, images: Sequence[int]) -> dict[int, Known]:
    asked = f"image IN (FROM asked) AND {_STANDING}"
    query = f"""
        SELECT image, coalesce(files, []), coalesce(makers, [])
        FROM (
            SELECT image, list(file) AS files FROM receipts
            WHERE outcome = 'ingested' AND {asked} GROUP BY ALL
        )
        FULL JOIN (SELECT image, list(maker) AS makers FROM made WHERE {asked} GROUP BY ALL) USING (image)"""
    return {image: Known(*rest) for image, *rest in _index(store.root, os.getpid()).ask(store, query, images)}


def last_ingests(store: Store, files: Sequence[int]) -> dict[int, int]:
    """For each of these paths that has given an image, the number of the last ingest that read it."""
    query = f"""
        SELECT file, arg_max(act, id) FROM receipts
        WHERE file IN (FROM asked) AND image NOT NULL AND {_STANDING} GROUP BY file"""
    return dict(_index(store.root, os.getpid()).ask(store, query, files))


def any_lossy(store: Store) -> bool:
    with store.reading() as manifest, reading():
        columns = (pq.read_table(s.path(store.root), columns=["lossy"]) for s in manifest.of(Relation.IMAGES))
        return any(pc.any(rows["lossy"]).as_py() for rows in columns)


class _Index:
    """A few columns of every row. It catches up with other writers before each answer."""

    def __init__(self, root: Path) -> None:
        self._database, self._turn = connect(root), threading.Lock()
        self._epoch, self._files = "", 0

    def ask(
        self, store: Store, query: str, values: Sequence[int], *parameters: object
    ) -> list[tuple[Any, ...]]:
        with self._turn, reading():
            self._catch_up(store)
            self._database.register("asked", pa.table({"value": hashes(values)}))
            return self._database.execute(query, parameters).fetchall()

    def _catch_up(self, store: Store) -> None:
        with store.reading() as manifest:
            afresh = manifest.epoch != self._epoch or manifest.files < self._files
            if not afresh and manifest.files == self._files:
                return
            start = 0 if afresh else first_id(self._files + 1)
            self._epoch = ""  # Until it is whole again.
            for relation in (Relation.RECEIPTS, Relation.EMBEDDINGS, Relation.SCORES):
                paths = [
                    segment.path(store.root) for segment in manifest.of(relation) if segment.last >= start
                ]
                define_view(self._database, f"fresh_{relation}", paths, SCHEMAS[relation])
            into = "CREATE OR REPLACE TABLE {} AS" if afresh else "INSERT INTO {}"
            made = f"WHERE id >= {start} AND reader = '{READER_VERSION}'"
            self._database.execute(f"""
                {into.format("receipts")}
                    SELECT * EXCLUDE (time, site) FROM fresh_receipts WHERE id >= {start};
                {into.format("made")} SELECT act, image, encoder AS maker FROM fresh_embeddings {made}
                    UNION ALL SELECT act, image, model FROM fresh_scores {made}""")
            withdrawn = pa.array(list(store.journal(manifest).withdrawn), pa.int32())
            self._database.register("withdrawn", pa.table({"act": withdrawn}))
            self._epoch, self._files = manifest.epoch, manifest.files


@lru_cache(maxsize=4)
def _index(root: Path, process: int) -> _Index:
    """One for each process, since a connection does not survive a fork."""
    return _Index(root)
