"""Find reported cases again in a folder of images, wherever they have moved within it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Header, Reading, read_files, read_header
from shiftaudit.ingest.sources.folder import find_files
from shiftaudit.plan import Eligibility
from shiftaudit.store import Workspace
from shiftaudit.store.database import connect, define_view, reading
from shiftaudit.store.schema import CASE_LENGTH

_EVERYTHING = Eligibility(for_processing=True, synthetic=True)


@dataclass(frozen=True, repr=False)
class Located:
    """For the operator's terminal only."""

    case: str
    path: Path
    header: Header


def locate(workspace: Workspace, cases: Sequence[str], folder: Path) -> list[Located]:
    """A case id comes from the pixels. Stored UID hashes spare decoding the files that cannot be it."""
    wanted = {case.strip(" ,").lower() for case in cases}
    for case in wanted:
        if not re.fullmatch(f"[0-9a-f]{{{CASE_LENGTH}}}", case):
            raise ShiftAuditError(
                f"A case id is {CASE_LENGTH} letters and digits; copy it from a report.", case
            )
    paths = [file.path for file in find_files(folder).files]
    stored = _stored_uids(workspace, wanted)
    if {case for case, _ in stored} == wanted:
        uids = {uid for _, uid in stored}
        paths = [path for path in paths if _may_be(workspace, path, uids)]
    plan = workspace.plan
    results = read_files(paths, (), _EVERYTHING, plan.time_zone, workers=plan.compute.workers)
    return [
        Located(result.digest[:CASE_LENGTH], Path(path), result.header)
        for path, result in zip(paths, results, strict=True)
        if isinstance(result, Reading) and result.digest[:CASE_LENGTH] in wanted
    ]


def _stored_uids(workspace: Workspace, cases: set[str]) -> list[tuple[str, int | None]]:
    found = []
    for store in (workspace.store, workspace.adhoc):
        with connect(store.root) as database, reading():
            define_view(database, "stored", store.files, 1, store.files.last())
            query = "SELECT DISTINCT left(digest, ?) AS id, sop_instance_uid FROM stored WHERE id IN ?"
            found += database.execute(query, [CASE_LENGTH, list(cases)]).fetchall()
    return found


def _may_be(workspace: Workspace, path: str, uids: set[int | None]) -> bool:
    with suppress(ShiftAuditError):
        return workspace.key.identifier("sop_instance_uid", read_header(path).sop_instance_uid) in uids
    return False
