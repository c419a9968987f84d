"""What a store already holds, so that no work is done twice and no image is counted twice."""

import os
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from shiftaudit.imaging import READER_VERSION
from shiftaudit.store.database import connect, define_view, hashes, reading
from shiftaudit.store.durable import Series
from shiftaudit.store.schema import FILES, Outcome
from shiftaudit.store.store import Store

_KNOWN = """
    SELECT image, list(file) FILTER (outcome = 'ingested') AS originals,
        count(*) FILTER (encoder = $encoder AND reader = $reader) > 0 AS embedded,
        $model IS NULL OR count(*) FILTER (model = $model AND reader = $reader) > 0 AS scored
    FROM seen WHERE image IN ({images}) GROUP BY image"""


class Attempt(NamedTuple):
    """The last time that a file was read, as it is now."""

    outcome: Outcome
    reason: str
    rules: int
    complete: bool
    """Whether its image has the embedding and the scores that were asked about."""


class Known(NamedTuple):
    originals: list[int]
    embedded: bool
    scored: bool


def last_attempts(store: Store, stamps: Sequence[int], encoder: str, model: str | None) -> dict[int, Attempt]:
    query = f"""
        WITH last AS MATERIALIZED (
            FROM seen WHERE stamp IN (FROM asked)
            QUALIFY row_number() OVER (PARTITION BY stamp ORDER BY batch DESC) = 1
        )
        SELECT stamp, outcome, reason, rules, coalesce(embedded AND scored, false)
        FROM last LEFT JOIN ({_KNOWN.format(images="SELECT image FROM last")}) USING (image)"""
    rows = _index(store.files.folder, os.getpid()).ask(query, stamps, encoder, model)
    return {stamp: Attempt(Outcome(outcome), *rest) for stamp, outcome, *rest in rows}


def known_images(store: Store, images: Sequence[int], encoder: str, model: str | None) -> dict[int, Known]:
    rows = _index(store.files.folder, os.getpid()).ask(
        _KNOWN.format(images="FROM asked"), images, encoder, model
    )
    return {image: Known(*rest) for image, *rest in rows}


class _Index:
    """A few columns of every row. It catches up with other writers before each answer."""

    def __init__(self, series: Series) -> None:
        self._series, self._turn = series, threading.Lock()
        self._database = connect(series.folder.parent)
        self._last, self._written = 0, 0

    def ask(
        self, query: str, values: Sequence[int], encoder: str, model: str | None
    ) -> list[tuple[Any, ...]]:
        with self._turn, reading():
            self._catch_up()
            self._database.register("asked", pa.table({"value": hashes(values)}))
            makers = {"encoder": encoder, "model": model, "reader": str(READER_VERSION)}
            return self._database.execute(query, makers).fetchall()

    def _catch_up(self) -> None:
        last = self._series.last()
        if self._time_of(self._last) != self._written:  # The store was deleted or restored meanwhile.
            self._last = 0
        if self._last == 0 or last > self._last:
            define_view(self._database, "fresh", self._series, self._last + 1, last)
            into = "INSERT INTO seen" if self._last else "CREATE OR REPLACE TABLE seen AS"
            columns = "batch, file, stamp, rules, outcome, reason, image, reader, encoder, model"
            self._database.execute(f"{into} SELECT {columns} FROM fresh")
            self._last, self._written = last, self._time_of(last)

    def _time_of(self, batch: int) -> int:
        path = self._series.path(batch)
        return path.stat().st_mtime_ns if path.exists() else 0


@lru_cache(maxsize=4)
def _index(folder: Path, process: int) -> _Index:
    """One for each process, since a connection does not survive a fork."""
    return _Index(Series(folder, FILES))
