"""Check a report's folder, or a whole archive, against its hashes."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from shiftaudit.archive import ledger
from shiftaudit.archive.ledger import INDEX, LEDGER, REPORTS
from shiftaudit.archive.seal import FORMS, SUMS, file_digest, folder_faults
from shiftaudit.errors import ShiftAuditError
from shiftaudit.plan import Plan


@dataclass(frozen=True)
class Verification:
    faults: list[str]
    head: str | None
    """The hash of the ledger's last entry or, for one report, of its SHA256SUMS."""
    reports: int
    entries: int | None = None


def verify(path: Path, head: str | None = None) -> Verification:
    """`head` is a hash noted earlier and kept elsewhere, which the archive must still contain."""
    path = (
        path.resolve() if path.is_dir() or path.name not in (*FORMS, SUMS, LEDGER) else path.parent.resolve()
    )
    if path.is_dir() and path.name == REPORTS and (path.parent / LEDGER).exists():
        path = path.parent
    is_report = any(os.path.lexists(path / name) for name in (*FORMS, SUMS))
    if (path / LEDGER).exists() or ((path / REPORTS).is_dir() and not is_report):
        # A live workspace may be in mid-write. An inspector's copy has no lock, and is left untouched.
        with ledger.locked(path) if os.access(path / ledger.LOCK, os.W_OK) else nullcontext():
            found = _verify_archive(path, head)
        return replace(found, faults=found.faults + _workspace_faults(path))
    if is_report:
        faults = folder_faults(path, head or _recorded_hash(path))
        return Verification(faults, file_digest(path / SUMS), reports=1)
    raise ShiftAuditError(
        f"There is no report and no {LEDGER} here; name a report's folder, or a workspace with an archive.",
        str(path),
    )


def _recorded_hash(folder: Path) -> str | None:
    entries, _ = ledger.scan(folder.parent.parent)
    return _report_hashes(entries).get(folder.name) if folder.parent.name == REPORTS else None


def _report_hashes(entries: list[ledger.LedgerEntry]) -> dict[str, str]:
    return {
        entry.content["id"]: entry.content["hash"] for entry in entries if entry.kind in ledger.FOLDER_NAMES
    }


def _verify_archive(root: Path, head: str | None) -> Verification:
    entries, faults = ledger.scan(root)
    reports, hashes = root / REPORTS, _report_hashes(entries)
    present = {path.name for path in reports.iterdir()} if reports.is_dir() else set()
    if not entries and (present or (root / LEDGER).exists()):
        faults.append(f"{LEDGER} is missing, or holds no intact entry")
    if tail := ledger.tail_faults(root, entries):
        faults += tail
    elif entries and INDEX not in present:
        faults.append(f"{REPORTS}/{INDEX} is missing")
    elif entries and file_digest(reports / INDEX) != max(entries, key=lambda entry: entry.number).index:
        faults.append(f"{REPORTS}/{INDEX} does not match the last entry of {LEDGER}: one of them was changed")
    for name, expected in hashes.items():
        if (reports / name).is_symlink() or not (reports / name).is_dir():
            faults.append(f"{REPORTS}/{name} is missing, or is not a plain folder")
        else:
            faults += [f"{REPORTS}/{name}/{fault}" for fault in folder_faults(reports / name, expected)]
    faults += [f"{REPORTS}/{name} is not in the ledger" for name in sorted(present - {INDEX, *hashes})]
    if head and head not in {entry.hash for entry in entries}:
        faults.append(f"{LEDGER} has no entry with the given head: it was cut short or rewritten")
    return Verification(faults, ledger.head(entries), len(hashes), len(entries))


def _workspace_faults(root: Path) -> list[str]:
    """What a live workspace needs beyond an inspector's copy: the store, and the audit's states."""
    if not (root / "workspace.json").exists():
        return []
    from shiftaudit.archive.archive import Part, state_path
    from shiftaudit.archive.losses import store_faults  # An inspector's copy is checked without DuckDB.
    from shiftaudit.store import Workspace

    entries, _ = ledger.scan(root)
    try:
        faults = store_faults(Workspace.open(root, Plan()).store, entries, thorough=True)
    except ShiftAuditError as error:
        faults = [str(error).rstrip(".")]
    for report in (entry.content for entry in entries if entry.kind == "report"):
        for part in get_args(Part):
            path, expected = state_path(root, report["id"], part), report["state"].get(f"{part}_hash")
            if expected and file_digest(path) != expected:
                faults.append(f"{path.relative_to(root)} is missing or was changed")
    return faults
