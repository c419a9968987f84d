"""Find reported cases again in a folder of images, wherever they have moved within it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Header, Reading, read_files, read_header
from shiftaudit.ingest.sources.folder import find_files
from shiftaudit.store import Workspace
from shiftaudit.store.database import connect, define_view, reading
from shiftaudit.store.eligibility import EVERYTHING
from shiftaudit.store.schema import CASE_LENGTH, SCHEMAS, Relation


@dataclass(frozen=True, repr=False)
class Located:
    """For the operator's terminal only."""

    case: str
    path: Path
    header: Header


def case_id(typed: str) -> str:
    if not re.fullmatch(f"[0-9a-f]{{{CASE_LENGTH}}}", case := typed.strip(" ,").lower()):
        raise ShiftAuditError(f"A case id is {CASE_LENGTH} letters and digits; copy it from a report.", case)
    return case


def locate(workspace: Workspace, cases: Sequence[str], folder: Path) -> list[Located]:
    """A case id comes from the pixels. Stored UID hashes spare decoding the files that cannot be it."""
    wanted = set(map(case_id, cases))
    paths = [file.path for file in find_files(folder).files]
    stored = _stored_uids(workspace, wanted)
    if {case for case, _ in stored} == wanted:
        uids = {uid for _, uid in stored}
        paths = [path for path in paths if _may_be(workspace, path, uids)]
    plan = workspace.plan
    results = read_files(paths, (), EVERYTHING, plan.time_zone, workers=plan.compute.workers)
    return [
        Located(result.digest[:CASE_LENGTH], Path(path), result.header)
        for path, result in zip(paths, results, strict=True)
        if isinstance(result, Reading) and result.digest[:CASE_LENGTH] in wanted
    ]


def _stored_uids(workspace: Workspace, cases: set[str]) -> list[tuple[str, int | None]]:
    found = []
    for store in (workspace.store, workspace.adhoc):
        with store.reading() as manifest, connect(store.root) as database, reading():
            paths = [segment.path(store.root) for segment in manifest.of(Relation.IMAGES)]
            define_view(database, "stored", paths, SCHEMAS[Relation.IMAGES])
            query = (
                "SELECT DISTINCT left(digest, ?) AS case_id, sop_instance_uid FROM stored WHERE case_id IN ?"
            )
            found += database.execute(query, [CASE_LENGTH, list(cases)]).fetchall()
    return found


def _may_be(workspace: Workspace, path: str, uids: set[int | None]) -> bool:
    with suppress(ShiftAuditError):
        return workspace.key.identifier("sop_instance_uid", read_header(path).sop_instance_uid) in uids
    return False
