"""A folder of files with a SHA256SUMS, written whole or not at all and never overwritten."""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from shiftaudit.durable import sync_folder, write_synced
from shiftaudit.errors import ShiftAuditError
from shiftaudit.report.model import Report

FORMS = ("report.html", "report.json", "report.pdf")
SUMS = "SHA256SUMS"
_PARTIAL, _LOCK = ".report-partial", ".report-lock"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str | None:
    """None where there is no plain file: a link could be pointed elsewhere tomorrow."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sealed(forms: Mapping[str, bytes]) -> dict[str, bytes]:
    """The three forms, followed by their SHA256SUMS."""
    return {**forms, SUMS: "".join(f"{digest(forms[name])}  {name}\n" for name in FORMS).encode()}


def _interrupted(folder: Path) -> bool:
    return (folder / _PARTIAL / SUMS).exists() and not (folder / SUMS).exists()


def require_vacant(folder: Path) -> None:
    """Refuse a place that cannot take a report, or that holds one."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise ShiftAuditError("A file is where the report's folder should be; choose another.", str(nearest))
    if not os.access(nearest, os.W_OK):
        raise ShiftAuditError("The report's folder cannot be written to; choose another.", str(nearest))
    if any(os.path.lexists(folder / name) for name in (*FORMS, SUMS)) and not _interrupted(folder):
        raise ShiftAuditError(
            "The folder already holds a report, and reports are never overwritten; choose another.",
            str(folder),
        )


def write_report(report: Report, folder: Path) -> None:
    """Write report.html, report.pdf, report.json and SHA256SUMS, never over an earlier report."""
    from shiftaudit.report.render import render_report  # Slow to import, and most commands only read.

    require_vacant(folder)
    write_sealed(render_report(report), folder)


def write_sealed(forms: Mapping[str, bytes], folder: Path) -> None:
    """No file takes its name until all are on disk, and SHA256SUMS does so last."""
    require_vacant(folder)
    folder.mkdir(parents=True, exist_ok=True)
    partial, lock = folder / _PARTIAL, folder / _LOCK
    files = sealed(forms)
    try:
        with FileLock(lock):
            require_vacant(folder)
            _discard_partial(folder)
            try:
                partial.mkdir()
                for name, content in files.items():
                    write_synced(partial / name, content, 0o666)
                for name in files:
                    (partial / name).rename(folder / name)
            finally:
                _discard_partial(folder)
    finally:
        lock.unlink(missing_ok=True)
    sync_folder(folder)


def _discard_partial(folder: Path) -> None:
    if _interrupted(folder):
        for name in FORMS:
            (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / _PARTIAL, ignore_errors=True)


def _spent(path: Path) -> bool:
    """The empty scratch that a writer leaves if it is killed just after sealing."""
    if path.name == _LOCK:
        return path.lstat().st_size == 0
    return path.name == _PARTIAL and path.is_dir() and not any(path.iterdir())


def folder_faults(folder: Path, expected: str | None = None, *, strangers: bool = True) -> list[str]:
    """What is wrong with a report's folder. `expected` is the hash of its SHA256SUMS, kept elsewhere."""
    found = {name: file_digest(folder / name) for name in (*FORMS, SUMS)}
    faults = [f"{name} is missing, or is not a plain file" for name in found if not found[name]]
    if strangers:
        faults += [
            f"{name} is not part of the report"
            for name in sorted({path.name for path in folder.iterdir() if not _spent(path)} - {*found})
        ]
    if not found[SUMS]:
        return faults
    with (folder / SUMS).open("rb") as file:
        text = file.read(1024).decode("ascii", "replace")
    listed = re.fullmatch("".join(f"([0-9a-f]{{64}})  {re.escape(name)}\n" for name in FORMS), text)
    if not listed:
        return [*faults, f"{SUMS} was changed"]
    if expected and found[SUMS] != expected:
        faults.append(f"{SUMS} does not have the recorded hash: it was changed, alone or with the report")
    return faults + [
        f"{name} does not match {SUMS}: one of them was changed"
        for name, wanted in zip(FORMS, listed.groups(), strict=True)
        if found[name] not in (None, wanted)
    ]
