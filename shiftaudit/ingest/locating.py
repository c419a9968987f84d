"""Find reported cases again in a folder, a ZIP file or a PACS, wherever they have moved within it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Header, Reading, read_header
from shiftaudit.ingest.pixelless import counting_headers, is_table, list_rows, read_listed
from shiftaudit.ingest.sources import Entry, list_files
from shiftaudit.pacs import DicomWeb
from shiftaudit.store import Workspace
from shiftaudit.store.database import connect, define_view, reading
from shiftaudit.store.schema import CASE_LENGTH, SCHEMAS, Relation

_AROUND = timedelta(days=7)
"""A PACS is searched by the study's date, which need not be the day of the image."""


@dataclass(frozen=True, repr=False)
class Located:
    """For the operator's terminal only."""

    case: str
    path: str
    header: Header


def is_case_id(typed: str) -> bool:
    return bool(re.fullmatch(f"[0-9a-f]{{{CASE_LENGTH}}}", typed.strip(" ,").lower()))


def case_id(typed: str) -> str:
    if not is_case_id(case := typed.strip(" ,").lower()):
        raise ShiftAuditError(f"A case id is {CASE_LENGTH} letters and digits; copy it from a report.", case)
    return case


class _Stored(NamedTuple):
    case: str
    instance: int | None
    study: int | None
    day: date | None
    site: str | None


def locate(workspace: Workspace, cases: Sequence[str], place: Path | DicomWeb | None = None) -> list[Located]:
    """Search one place, or else each of the plan's sources.

    A case id comes from the pixels. Stored UID hashes spare reading the files that cannot be it.
    """
    wanted, plan = set(map(case_id, cases)), workspace.plan
    if not (places := [place] if place else [source.place for source in plan.sources]):
        raise ShiftAuditError("The plan has no sources; name the folder or the PACS to search.")
    stored, found = _stored(workspace, wanted), []
    for one in places:
        if isinstance(one, DicomWeb):
            entries, most = _in_pacs(workspace, one, stored), one.connections
        elif is_table(one):
            entries, most = list_rows(one.resolve(), plan.columns, plan.assume).entries, None
        else:
            entries, most = list_files(one).entries, None
            if {row.case for row in stored} == wanted:
                uids = {row.instance for row in stored}
                entries = [entry for entry in entries if _may_be(workspace, entry, uids)]
        results = read_listed([entry.file for entry in entries], (), plan, most)
        start = str(one.resolve()) if isinstance(one, Path) else ""
        for entry, result in zip(entries, results, strict=True):
            name = entry.id.removeprefix(start)
            readings = (
                counting_headers(result, workspace.key, site, name)
                for site in {r.site for r in stored} or [None]
            )
            cases_here = {r.digest[:CASE_LENGTH]: r.header for r in readings if isinstance(r, Reading)}
            found += [
                Located(case, entry.id, header) for case, header in cases_here.items() if case in wanted
            ]
    return found


def _stored(workspace: Workspace, cases: set[str]) -> list[_Stored]:
    query = """
        SELECT DISTINCT left(digest, ?) AS short, sop_instance_uid, study_instance_uid, day, site
        FROM stored WHERE short IN ?"""
    found = []
    for store in (workspace.store, workspace.adhoc):
        with store.reading() as manifest, connect(store.root) as database, reading():
            paths = [segment.path(store.root) for segment in manifest.of(Relation.IMAGES)]
            define_view(database, "stored", paths, SCHEMAS[Relation.IMAGES])
            found += database.execute(query, [CASE_LENGTH, list(cases)]).fetchall()
    return [_Stored(*row) for row in found]


def _may_be(workspace: Workspace, entry: Entry, uids: set[int | None]) -> bool:
    with suppress(ShiftAuditError):
        return workspace.key.identifier("sop_instance_uid", read_header(entry.file).sop_instance_uid) in uids
    return False


def _in_pacs(workspace: Workspace, pacs: DicomWeb, stored: Sequence[_Stored]) -> list[Entry]:
    """Only the stored cases' own instances, from a search of the days around theirs."""
    from shiftaudit.ingest.sources.dicomweb import list_pacs

    if not stored:
        return []
    days = [row.day for row in stored if row.day]
    if len(days) == len(stored):
        pacs = pacs.model_copy(update={"since": min(days) - _AROUND, "until": max(days) + _AROUND})
    studies, instances = {row.study for row in stored}, {row.instance for row in stored}
    hashed = workspace.key.identifier
    listing = list_pacs(pacs, only=lambda uid: hashed("study_instance_uid", uid) in studies)
    found = [e for e in listing.entries if hashed("sop_instance_uid", e.id.rpartition("/")[2]) in instances]
    if listing.doubt and len(found) < len({row.case for row in stored}):
        raise listing.doubt
    return found
