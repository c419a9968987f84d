"""Images that come a second time in a way that their own file does not show."""

from collections.abc import Mapping, Sequence

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.pixelless import Row
from shiftaudit.ingest.shards import Job
from shiftaudit.ingest.sources import SourceFile
from shiftaudit.store import Snapshot
from shiftaudit.store.journal import ActKind
from shiftaudit.store.schema import Outcome
from shiftaudit.store.seen import any_lossy, last_ingests
from shiftaudit.store.snapshot import LOSSY_COPY


def changing_site(job: Job, entries: Sequence[SourceFile]) -> set[str]:
    """The files that were last ingested from this source under another site, and now move to this one."""
    store, folder = job.store, job.store.key.hash("folder", job.folder)
    acts = store.journal().standing(ActKind.INGEST) if store == job.workspace.store else ()
    others = {act.number for act in acts if act.detail["folder"] == folder and act.detail["site"] != job.site}
    if not others:
        return set()
    files = {store.key.hash("file", entry.id): entry for entry in entries}
    moving = {file: act for file, act in last_ingests(store, list(files)).items() if act in others}
    for file, act in moving.items():
        row = files[file].file
        if isinstance(row, Row) and not (row.header.sop_instance_uid or row.header.study_instance_uid):
            raise ShiftAuditError(
                f"Ingest {act} took rows of this table under another site, and without UIDs they would count "
                f"twice. If that site was wrong, run `shiftaudit withdraw {act}` first. If this is another "
                "site's table, give it a file name of its own.",
                str(job.folder),
            )
    return {files[file].id for file in moving} if job.site else set()


def count_lossy_copies(job: Job, stamps: Mapping[str, int], accounting: Accounting) -> None:
    """A lossy copy has pixels of its own, so only the join of the whole store shows it to be a duplicate."""
    if not accounting.counts[Outcome.INGESTED] or not any_lossy(job.store):
        return
    with Snapshot(job.store) as snapshot:
        query = "SELECT stamp FROM stored_receipts SEMI JOIN lossy_copies USING (image)"
        copies = {stamp for (stamp,) in snapshot.rows(query)}
    for place, (path, outcome, _) in enumerate(accounting.entries):
        if outcome == Outcome.INGESTED and stamps[path] in copies:
            accounting.entries[place] = path, Outcome.DUPLICATE, LOSSY_COPY
