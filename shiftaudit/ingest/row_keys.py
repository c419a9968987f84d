"""A table's row is known by its key alone, so one key must mean one exam for good."""

from collections.abc import Sequence

import pyarrow as pa

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.pixelless import NO_PIXELS, Row, header_digest
from shiftaudit.ingest.shards import Job
from shiftaudit.ingest.sources import SourceFile
from shiftaudit.store.database import hashes, reading
from shiftaudit.store.joins import Moment, open_relations
from shiftaudit.store.records import image_id

_FEWEST_ALIKE = 10
"""Without patients to go by, fewer rows than this may be corrections, or chance."""
_NEAR_DAYS = 7

_REUSED = f"""
    SELECT count(new.patient <> old.patient), count(*) - count(new.patient <> old.patient), min(act)
    FROM listed new JOIN (
        SELECT image, arg_max(patient, id) AS patient, arg_max(day, id) AS day, max(act) AS act
        FROM readable SEMI JOIN listed USING (image) GROUP BY image
    ) old USING (image)
    WHERE abs(new.day - old.day) > {_NEAR_DAYS} AND coalesce(new.patient <> old.patient, true)"""
# Without patients, the same exams are told by each day's count.
_REKEYED = f"""
    WITH old AS (
        SELECT patient, day, count(DISTINCT image) AS images, min(act) AS act FROM readable
        WHERE list_contains(flags, '{NO_PIXELS}') AND site IS NOT DISTINCT FROM $site AND $key <> CASE
            WHEN sop_instance_uid NOT NULL THEN 'sop_instance_uid'
            WHEN study_instance_uid NOT NULL THEN 'study_instance_uid'
            WHEN accession_number NOT NULL THEN 'accession_number' ELSE 'file' END
        GROUP BY ALL
    ), new AS (
        SELECT patient, day, count(*) AS images FROM listed ANTI JOIN readable USING (image)
        WHERE day IN (SELECT day FROM old) GROUP BY ALL
    )
    SELECT coalesce(sum(new.images) FILTER (act NOT NULL), 0), coalesce(sum(new.images), 0), min(act)
    FROM new LEFT JOIN old ON new.day = old.day AND new.patient IS NOT DISTINCT FROM old.patient
        AND (new.patient NOT NULL OR new.images = old.images)"""


def require_lasting_keys(job: Job, entries: Sequence[SourceFile]) -> None:
    """Refuse a table whose rows would replace stored exams, or count them twice."""
    store, key = job.store, job.store.key
    rows = {e.id.removeprefix(str(job.folder)): e.file.header for e in entries if isinstance(e.file, Row)}
    if not rows or store != job.workspace.store:
        return
    listed = {
        "image": hashes([image_id(key, header_digest(h, key, job.site, name)) for name, h in rows.items()]),
        "patient": hashes([key.identifier("patient", header.patient_id) for header in rows.values()]),
        "day": pa.array([header.day for header in rows.values()], pa.date32()),
    }
    first, keys = next(iter(rows.values())), ("sop_instance_uid", "study_instance_uid", "accession_number")
    column = next((name for name in keys if getattr(first, name)), "file")
    with (
        store.reading() as manifest,
        open_relations(store, manifest, Moment.of(manifest), store.journal(manifest)) as database,
        reading(),
    ):
        database.register("listed", pa.table(listed))
        [(others, unnamed, reusing)] = database.execute(_REUSED).fetchall()
        [(alike, overlapping, rekeying)] = database.execute(
            _REKEYED, {"site": job.site, "key": column}
        ).fetchall()
    if others or unnamed >= _FEWEST_ALIKE:
        raise ShiftAuditError(
            f"{others + unnamed:,} rows have a key that ingest {reusing} gave to another exam. "
            "Give each exam a key that never comes again, such as its year and accession number. "
            f"If the earlier rows are wrong, run `shiftaudit withdraw {reusing}` first.",
            str(job.folder),
        )
    if alike >= max(_FEWEST_ALIKE, overlapping / 2):
        raise ShiftAuditError(
            f"{alike:,} rows seem to be exams that ingest {rekeying} took under another key than {column}, "
            "and would count twice. Keep to the earlier key column, or list only new exams under this one.",
            str(job.folder),
        )
