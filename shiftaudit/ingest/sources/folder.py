"""List the files under a folder."""

import os
import stat
from collections import deque

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.sources.entries import Listing, SourceFile


def list_folder(folder: str | os.PathLike[str]) -> Listing:
    """List regular files at any depth, sorted by path, and count what could not be looked at.

    Links are followed, and each folder is visited once, under its real name if it has one here.
    """
    root = os.fspath(folder)
    if not os.access(root, os.R_OK | os.X_OK) or not os.path.isdir(root):  # noqa: PTH112
        raise ShiftAuditError("The image folder cannot be opened; check its path and permissions.", root)
    files, unreadable = [], 0
    pending, visited = deque([root]), set()
    while pending:
        current = pending.pop()
        try:
            real = os.path.realpath(current)  # Inode numbers are not unique on some network shares.
            if real in visited:
                continue
            visited.add(real)
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError:
            unreadable += 1
            continue
        for entry in entries:
            try:
                status = entry.stat()
            except OSError:
                unreadable += 1
                continue
            if stat.S_ISREG(status.st_mode):
                # As text, since making 100,000 Path objects takes longer than listing them.
                files.append(SourceFile(entry.path, (status.st_size, status.st_mtime_ns), entry.path))
            elif stat.S_ISDIR(status.st_mode):
                (pending.appendleft if entry.is_symlink() else pending.append)(entry.path)
    return Listing(sorted(files), unreadable)
