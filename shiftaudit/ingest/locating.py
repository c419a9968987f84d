"""Find reported cases again in a folder, a ZIP file or a PACS, wherever they have moved within it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Header, Reading, read_header
from shiftaudit.ingest.pixelless import Row, counting_headers, is_table, list_rows, read_listed
from shiftaudit.ingest.sources import SourceFile, list_files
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

    A case id comes from the pixels. Files with a stored UID are read first, and the others only for a case
    that is still missing, since an export may have given it a new UID.
    """
    wanted, plan = set(map(case_id, cases)), workspace.plan
    if not (places := [place] if place else [source.place for source in plan.sources]):
        raise ShiftAuditError("The plan has no sources; name the folder or the PACS to search.")
    stored, found, passed_over = _stored(workspace, wanted), list[Located](), []
    for one in places:
        if isinstance(one, DicomWeb):
            entries = _in_pacs(workspace, one, stored)
        elif is_table(one):
            entries = list_rows(one.resolve(), plan.columns, plan.assume).entries
        else:
            entries = list_files(one).entries
            if {row.case for row in stored} == wanted:
                uids = {row.instance for row in stored}
                likely = {entry.id for entry in entries if _may_be(workspace, entry, uids)}
                passed_over.append((one, [entry for entry in entries if entry.id not in likely]))
                entries = [entry for entry in entries if entry.id in likely]
        found += _read(workspace, one, entries, wanted, stored)
    for one, entries in passed_over:
        if missing := wanted - {located.case for located in found}:
            found += _read(workspace, one, entries, missing, stored)
    return found


def _read(
    workspace: Workspace,
    place: Path | DicomWeb,
    entries: Sequence[SourceFile],
    wanted: set[str],
    stored: Sequence[_Stored],
) -> Iterator[Located]:
    most, start = (place.connections, "") if isinstance(place, DicomWeb) else (None, str(place.resolve()))
    sites = {row.site for row in stored} or {None}
    results = read_listed([entry.file for entry in entries], (), workspace.plan, most)
    for entry, result in zip(entries, results, strict=True):
        name = entry.id.removeprefix(start)
        readings = (counting_headers(result, workspace.key, site, name) for site in sites)
        typed = entry.file.typed if isinstance(entry.file, Row) else {}
        cases = {
            r.digest[:CASE_LENGTH]: replace(r.header, **typed) for r in readings if isinstance(r, Reading)
        }
        yield from (Located(case, entry.id, header) for case, header in cases.items() if case in wanted)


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


def _may_be(workspace: Workspace, entry: SourceFile, uids: set[int | None]) -> bool:
    with suppress(ShiftAuditError):
        return workspace.key.identifier("sop_instance_uid", read_header(entry.file).sop_instance_uid) in uids
    return False


def _in_pacs(workspace: Workspace, pacs: DicomWeb, stored: Sequence[_Stored]) -> list[SourceFile]:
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
