"""Remove a patient from a workspace, and keep them out.

An erasure's act holds keyed hashes of the patient, their images and the keys of their table rows. The
removal works from those alone, so one that was cut short can be finished.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from shiftaudit.errors import ShiftAuditError
from shiftaudit.store.database import hashes
from shiftaudit.store.frozen import erase_from_frozen
from shiftaudit.store.hashing import Key
from shiftaudit.store.joins import Moment, Pending, join, open_relations
from shiftaudit.store.journal import ActKind, Journal, joined
from shiftaudit.store.records import image_id
from shiftaudit.store.scanners import site_name
from shiftaudit.store.schema import Relation
from shiftaudit.store.snapshot import Snapshot
from shiftaudit.store.store import Store, read_segments
from shiftaudit.store.unnamed import KEPT
from shiftaudit.store.workspace import Workspace

ERASED = "Its patient was erased."
_NO_SITE = "unknown site"


@dataclass(frozen=True)
class Traces:
    """What the stores hold of one patient."""

    images: int
    hashes: np.ndarray


@dataclass(frozen=True, repr=False)
class Tombstones:
    key: Key
    hashes: frozenset[int]
    aliases: dict[str, str]

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        kept_out = workspace.store.journal().members(ActKind.ERASURE)
        return cls(workspace.key, frozenset(kept_out.tolist()), workspace.plan.aliases)

    def cover(self, image: int, patient: int | None, site: str | None) -> bool:
        """Whether this is an erased image, or a new one of an erased patient."""
        if not self.hashes:
            return False
        return not self.hashes.isdisjoint([image, *_patient_marks(self.key, patient, site, self.aliases)])

    def rows(self, snapshot: Snapshot, table: Pending, number: int) -> np.ndarray:
        """Which rows of a pending table are an erased patient's. A key that names another image is not."""
        named = np.isin(table.rows["key"].fill_null(0).to_numpy(), np.fromiter(self.hashes, np.uint64))
        if self.hashes:
            query = "SELECT row & 4294967295 AS place FROM matches WHERE row >> 32 = ?"
            named[snapshot.table(query, snapshot.moment.tables + 1 + number)["place"].to_numpy()] = False
        return named


def find_patient(workspace: Workspace, patient_id: str, site: str) -> Traces:
    """Withdrawn and replaced rows are searched too, and comparisons, whose folders often have no site."""
    patient, aliases = workspace.key.identifier("patient", patient_id), workspace.plan.aliases
    sites = {site.lower(), site_name(site, aliases).lower()}
    images, keys = np.empty(0, np.uint64), []
    for store, unplaced in ((workspace.store, []), (workspace.adhoc, [_NO_SITE])):
        with _everything(store) as database:
            if database.execute("FROM crowds WHERE patient = ?::UBIGINT", [patient]).fetchall():
                raise ShiftAuditError(
                    "That id is a placeholder that hundreds of studies share, so it names no one patient."
                )
            database.register("known", pa.table({"image": hashes(images)}))
            database.execute(_THEIRS, {"patient": patient, "sites": [*sites, *unplaced]})
            theirs = database.table("theirs").to_arrow_table()
            images = np.union1d(images, theirs["image"].to_numpy())
            sites |= {name.lower() for name in theirs["site"].drop_null().to_pylist()} - {*unplaced}
            keys.append(database.sql(_KEYS).to_arrow_table()["key"].to_numpy())
    marks = [mark for name in sites for mark in _patient_marks(workspace.key, patient, name, aliases)]
    return Traces(len(images), np.unique(joined([images, *keys, np.array(marks, np.uint64)])))


@contextmanager
def _everything(store: Store) -> Iterator[DuckDBPyConnection]:
    """The store joined as if nothing had been withdrawn."""
    with (
        store.reading() as manifest,
        open_relations(store, manifest, Moment.of(manifest), Journal([])) as database,
    ):
        join(database)
        yield database


_THEIRS = """
    CREATE TABLE theirs AS
    WITH stated AS (
        SELECT image, patient, coalesce(site, institution, 'Unknown site') AS site FROM stored_images
        UNION ALL SELECT image, patient, site FROM described
    ), named AS (
        SELECT image, site FROM stated
        WHERE patient = $patient::UBIGINT AND (lower(site) IN $sites OR lower(renamed(site)) IN $sites)
        UNION SELECT image, NULL FROM known
    )
    FROM named UNION SELECT image, NULL FROM lossy_copies WHERE original IN (SELECT image FROM named)"""
# A key that also names another patient's image stays.
_KEYS = """
    SELECT key FROM (
        SELECT unnest([sop_instance_uid, study_instance_uid, accession_number] || names) AS key,
            image IN (SELECT image FROM theirs) AS own FROM stored_images
        UNION ALL
        SELECT key, image IN (SELECT image FROM theirs) FROM met JOIN stored_rows ON id = row
    ) WHERE key NOT NULL GROUP BY key HAVING bool_and(own)"""


def purge(workspace: Workspace) -> None:
    """Remove from every file all that the workspace's erasures name. It is safe to repeat."""
    kept_out = workspace.store.journal().members(ActKind.ERASURE)
    for store in (workspace.store, workspace.adhoc):
        _purge_store(store, hashes(kept_out))
    erased = set(kept_out.tolist())
    erase_from_frozen(workspace.root, lambda digest: image_id(workspace.key, digest) in erased)
    shutil.rmtree(workspace.root / "back-tests", ignore_errors=True)
    (workspace.root / KEPT).unlink(missing_ok=True)
    for scratch in workspace.root.glob("tmp-*"):
        shutil.rmtree(scratch, ignore_errors=True)


def _purge_store(store: Store, kept_out: pa.Array) -> None:
    with _everything(store) as database:
        database.register("kept_out", pa.table({"hash": kept_out}))
        query = """
            SELECT id FROM stored_rows WHERE key IN (FROM kept_out)
            UNION SELECT row FROM met GROUP BY row HAVING bool_and(image IN (FROM kept_out))"""
        rows = database.sql(query).to_arrow_table()["id"].combine_chunks()
    with store.writing() as commit:
        for relation in set(Relation) - {Relation.ACTS}:
            column, values = ("id", rows) if relation is Relation.ROWS else ("image", kept_out)
            for segment in commit.manifest.of(relation):
                with pq.ParquetFile(segment.path(store.root)) as file:
                    theirs = pc.is_in(file.read([column])[column], values)
                if pc.any(theirs).as_py():
                    commit.replace(
                        [segment], read_segments(store.root, relation, [segment]).filter(pc.invert(theirs))
                    )
        commit.manifest.renew()
    store.sweep(wait=True)


def _patient_marks(key: Key, patient: int | None, site: str | None, aliases: dict[str, str]) -> Sequence[int]:
    site = site or _NO_SITE
    return (
        [key.hash("erased", patient, name.lower()) for name in (site, site_name(site, aliases))]
        if patient
        else []
    )
