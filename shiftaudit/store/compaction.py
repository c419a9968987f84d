"""Merge a store's small files, so that reading it does not slow down as the nights go by."""

from collections.abc import Iterator, Sequence

from shiftaudit.store.joins import joined_before
from shiftaudit.store.manifest import ROWS_IN_GROUP, Segment
from shiftaudit.store.schema import Relation
from shiftaudit.store.store import Store, read_segments

ROWS_IN_FILE = 4 * ROWS_IN_GROUP
FEWEST_MERGED = 8
"""The last file is rewritten with each merge, so about once a week is often enough."""


def compact(store: Store, fewest: int = FEWEST_MERGED) -> None:
    """Rows keep their ids, so every past moment reads as it did."""
    with store.writing() as commit:
        for relation in Relation:
            for run in _runs(commit.manifest.of(relation), fewest):
                commit.replace(run, read_segments(store.root, relation, run))
    store.sweep()


def _runs(segments: Sequence[Segment], fewest: int) -> Iterator[list[Segment]]:
    """Neighbours that fit in one file together."""
    run, rows = list[Segment](), 0
    for segment in segments:
        if rows + segment.rows > ROWS_IN_FILE:
            if len(run) > 1:
                yield run
            run, rows = [], 0
        run.append(segment)
        rows += segment.rows
    if len(run) >= fewest:
        yield run


def tidy_up(store: Store) -> None:
    """Compact the store and, if it is large, join it, so that whoever reads it next need not wait."""
    compact(store)
    with store.reading() as manifest:
        if sum(segment.rows for segment in manifest.of(Relation.IMAGES)) > ROWS_IN_GROUP:
            joined_before(store, manifest)
