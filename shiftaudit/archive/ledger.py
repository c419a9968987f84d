"""The hash-chained ledger, and how an entry and its files enter the archive together.

Each entry holds the hash of the index page written with it, and that page holds the number of
entries. So the index anchors the ledger's end, which a chain alone does not.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from shiftaudit.archive.seal import digest, file_digest, folder_faults
from shiftaudit.durable import sync_folder, write_synced
from shiftaudit.errors import ShiftAuditError

Kind = Literal[
    "report",
    "summary",
    "baseline",
    "amendment",
    "plan",
    "sign-off",
    "withdrawal",
    "retirement",
    "erasure",
    "loss",
]
LEDGER, REPORTS, INDEX, LOCK = "ledger.jsonl", "reports", "index.html", ".ledger-lock"
GENESIS = "0" * 64
REPORT_ID = re.compile(r"[0-9]{4}-W[0-9]{2}(-[ra][0-9]+)?")
FOLDER_NAMES = {"report": REPORT_ID, "summary": re.compile(r"summary-[0-9-]{10}-to-[0-9-]{10}(-r[0-9]+)?")}
"""The kinds of entry that have a sealed folder, and what it may be called."""
_STAGING = ".ledger-staging"
_LINE = re.compile(rb'\{"hash":"([0-9a-f]{64})",(.*\n)')


@dataclass(frozen=True)
class LedgerEntry:
    number: int
    time: datetime
    kind: Kind
    content: dict[str, Any]
    previous: str
    index: str = ""
    hash: str = ""


def head(entries: Sequence[LedgerEntry]) -> str:
    return entries[-1].hash if entries else GENESIS


def draft(entries: Sequence[LedgerEntry], kind: Kind, content: Mapping[str, Any]) -> LedgerEntry:
    """The next entry, with its content as it will read back."""
    plain = json.loads(json.dumps(content, default=str, allow_nan=False))
    return LedgerEntry(len(entries) + 1, datetime.now(UTC).replace(microsecond=0), kind, plain, head(entries))


def _encode(entry: LedgerEntry, index: bytes) -> bytes:
    fields = {**vars(entry), "time": entry.time.isoformat(), "index": digest(index)}
    del fields["hash"]
    rest = json.dumps(fields, separators=(",", ":")).encode()[1:] + b"\n"
    return b'{"hash":"%s",%s' % (digest(rest).encode(), rest)


def _decode(line: bytes) -> LedgerEntry | None:
    parts = _LINE.fullmatch(line)
    if not parts or digest(parts[2]) != parts[1].decode():
        return None
    try:
        fields = json.loads(line)
        entry = LedgerEntry(**{**fields, "time": datetime.fromisoformat(fields["time"])})
        if entry.kind in FOLDER_NAMES and not (
            FOLDER_NAMES[entry.kind].fullmatch(entry.content["id"]) and entry.content["hash"]
        ):
            return None
    except (ValueError, TypeError, KeyError):
        return None
    return entry if isinstance(entry.number, int) else None


def _bytes(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def scan(root: Path) -> tuple[list[LedgerEntry], list[str]]:
    """The entries that are intact, and every break in the chain."""
    entries: list[LedgerEntry] = []
    faults = []
    due, previous = 1, GENESIS
    for position, line in enumerate(_bytes(root / LEDGER).splitlines(keepends=True), start=1):
        entry, place = _decode(line), f"{LEDGER} line {position}"
        if entry is None:
            faults.append(f"{place} does not match its hash: it was changed or added")
            due, previous = due + 1, ""
            continue
        if entry.number != due:
            faults.append(
                f"{place} holds entry {entry.number} where entry {due} is due: "
                "an entry was removed, added or moved"
            )
        elif previous and entry.previous != previous:
            faults.append(f"{place} does not follow from line {position - 1}: one of them was rewritten")
        entries.append(entry)
        due, previous = entry.number + 1, entry.hash
    return entries, faults


def tail_faults(root: Path, entries: Sequence[LedgerEntry]) -> list[str]:
    """Whether the ledger ends where the index page says."""
    stated = re.search(rb'name="ledger-entries" content="(\d{1,9})"', _bytes(root / REPORTS / INDEX))
    last = max((entry.number for entry in entries), default=0)
    if not stated or (count := int(stated[1])) == last:
        return []
    ends = f"{LEDGER} ends at entry {last} but {REPORTS}/{INDEX} counts {count}"
    if count > last:
        return [f"{ends}: entry {last + 1} was removed or changed"]
    return [f"{ends}: entry {count + 1} was added, or the index was replaced"]


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Keep other processes out, after settling whatever a killed one left."""
    with FileLock(root / LOCK, mode=0o600):
        _settle(root)
        yield


def read(root: Path) -> list[LedgerEntry]:
    """The entries, or a refusal: to write to a damaged ledger would hide the damage. Needs the lock."""
    entries, faults = scan(root)
    if faults := faults or tail_faults(root, entries):
        raise ShiftAuditError(
            f"The archive is damaged ({faults[0]}); run `shiftaudit verify` and restore it from a backup.",
            str(root),
        )
    return entries


def append(root: Path, entry: LedgerEntry, index: bytes, files: Mapping[str, bytes]) -> LedgerEntry:
    """Stage everything, then commit by one rename of the ledger. Needs the lock."""
    staging, line = root / _STAGING, _encode(entry, index)
    try:
        staging.mkdir(0o700)
        (staging / "report").mkdir(0o700)
        (root / REPORTS).mkdir(0o700, exist_ok=True)
        for name, content in files.items():
            write_synced(staging / "report" / name, content)
        write_synced(staging / INDEX, index)
        write_synced(staging / LEDGER, _bytes(root / LEDGER) + line)
        _share(root / REPORTS, [staging / "report", staging / INDEX, *(staging / "report").iterdir()])
        sync_folder(staging / "report")
        sync_folder(staging)
        (staging / LEDGER).replace(root / LEDGER)
        sync_folder(root)
    finally:
        _settle(root)
    written = _decode(line)
    assert written
    return written


def _share(reports: Path, paths: Sequence[Path]) -> None:
    """Whoever may read the folder of reports may read what is added to it."""
    folder = reports.stat()
    for path in paths:
        if path.stat().st_gid != folder.st_gid:
            os.chown(path, -1, folder.st_gid)
        path.chmod(0o700 | folder.st_mode & 0o055 if path.is_dir() else 0o600 | folder.st_mode & 0o044)


def _settle(root: Path) -> None:
    """Move into place the staged files whose hashes the last entry holds, and drop all others."""
    staging = root / _STAGING
    if not staging.exists():
        return
    lines = _bytes(root / LEDGER).splitlines(keepends=True)
    last = _decode(lines[-1]) if lines else None
    if last and file_digest(staging / INDEX) == last.index:
        report = staging / "report"
        if last.kind in FOLDER_NAMES and report.is_dir() and not folder_faults(report, last.content["hash"]):
            report.rename(root / REPORTS / last.content["id"])
        (staging / INDEX).replace(root / REPORTS / INDEX)
        sync_folder(root / REPORTS)
    shutil.rmtree(staging)
