"""Files that are whole or absent, whenever the power fails, and that only their owner can read."""

import os
from pathlib import Path

from filelock import FileLock

DRAFT = "draft.tmp"


def lock_file(path: Path) -> FileLock:
    """A lock that waits for its holder, and that the system releases when the holder dies."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    return FileLock(path, mode=0o600, thread_local=False)


def write_synced(path: Path, content: bytes, mode: int = 0o600) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make the folder's renames survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_whole(path: Path, content: bytes) -> None:
    """The caller holds a lock on the folder, so one draft name serves and a dead writer's is reused."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_name(DRAFT)
    try:
        write_synced(draft, content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
