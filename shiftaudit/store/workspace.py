"""A workspace: the plan, the hashing key and the stores, in one owner-only folder."""

import json
import os
import secrets
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Self

from filelock import FileLock
from platformdirs import user_data_path

from shiftaudit.assumptions import Assumptions
from shiftaudit.durable import lock_file, write_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.plan import Plan
from shiftaudit.store.hashing import Key
from shiftaudit.store.schema import FORMAT
from shiftaudit.store.store import Store

PLAN, KEY, MARK = "shiftaudit.toml", "hashing.key", "workspace.json"


@dataclass(frozen=True, repr=False)
class Workspace:
    root: Path
    plan: Plan
    key: Key

    @classmethod
    def create(cls, path: str | os.PathLike[str]) -> Self:
        """Make a workspace. A plan or a key that is already in the folder is kept."""
        root = Path(path).expanduser().resolve()
        if not _furnish(root):
            raise ShiftAuditError("This folder is already a workspace; choose another.", str(root))
        return cls.open(root)

    @classmethod
    def open(cls, path: str | os.PathLike[str], plan: Plan | None = None) -> Self:
        """A workspace of an older format is migrated. `plan` stands in for the workspace's own."""
        root = Path(path).expanduser().resolve()
        key = _checked_key(root)
        workspace = cls(root, Plan.from_toml(root / PLAN) if plan is None else plan, key)
        for store in (workspace.store, workspace.adhoc):
            if (store.root / "files").exists() or (store.root / "tables").exists():
                from shiftaudit.store.migration import migrate

                migrate(store)
        return workspace

    @classmethod
    def personal(cls) -> Self:
        """The workspace of commands that are given none, made on first use."""
        home = os.environ.get("SHIFTAUDIT_HOME") or user_data_path("shiftaudit", appauthor=False)
        root = Path(home).expanduser().resolve()
        _furnish(root)
        return cls.open(root)

    @property
    def store(self) -> Store:
        """The monitoring history."""
        return Store(self.root / "store", self.key, self.plan)

    @property
    def adhoc(self) -> Store:
        """Work done for comparisons and the validation set, kept apart from the history."""
        return Store(self.root / "adhoc", self.key, self.plan)

    def assuming(self, answers: Assumptions) -> Self:
        """The workspace as one command sees it, with that command's answers about its tables."""
        return replace(self, plan=self.plan.assuming(answers))

    def lock(self, name: str) -> FileLock:
        """Use in a `with` statement. It waits for any other holder, even one in this process."""
        return lock_file(self.root / "locks" / f"{name}.lock")


def _furnish(root: Path) -> bool:
    """Return False if `root` was a workspace already. The mark comes last, so a cut attempt can be redone."""
    if (root / MARK).exists():
        return False
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock_file(root / "locks" / "create.lock"):
        if (root / MARK).exists():
            return False
        if any(root.glob("*/*/*.parquet")) and not (root / KEY).exists():
            raise _lost_key(root)
        root.chmod(0o700)
        if not (root / KEY).exists():
            write_whole(root / KEY, secrets.token_hex(32).encode() + b"\n")
        if not (root / PLAN).exists():
            write_whole(root / PLAN, (files("shiftaudit.store") / PLAN).read_bytes())
        _mark(root, _read_key(root))
    return True


def _checked_key(root: Path) -> Key:
    try:
        mark = json.loads((root / MARK).read_bytes())
        newer = mark["format"] > FORMAT
    except (FileNotFoundError, NotADirectoryError):
        problem = "This folder is not a workspace; name one with -w, or make one with `shiftaudit init`."
        raise ShiftAuditError(problem, str(root)) from None
    except (ValueError, KeyError, TypeError):
        raise ShiftAuditError(f"{MARK} is damaged; restore it from a backup.", str(root)) from None
    if newer:
        raise ShiftAuditError(
            f"This workspace has format {mark['format']}, and this version reads up to format {FORMAT}; "
            "upgrade shiftaudit.",
            str(root),
        )
    key = _read_key(root)
    if _check(key) != mark.get("key_check"):
        raise _lost_key(root)
    if mark["format"] < FORMAT:  # First of all, so that an older release keeps out from here on.
        with lock_file(root / "locks" / "create.lock"):
            _mark(root, key)
    return key


def _mark(root: Path, key: Key) -> None:
    write_whole(root / MARK, json.dumps({"format": FORMAT, "key_check": _check(key)}).encode() + b"\n")


def _read_key(root: Path) -> Key:
    try:
        return Key(bytes.fromhex((root / KEY).read_text(encoding="ascii"))[:64])
    except (FileNotFoundError, ValueError):
        raise _lost_key(root) from None


def _check(key: Key) -> str:
    return f"{key.hash('key check'):016x}"


def _lost_key(root: Path) -> ShiftAuditError:
    return ShiftAuditError(
        f"{KEY} is missing or is not this workspace's, and a new key would not recognise stored patients "
        "or images; restore it from a backup.",
        str(root),
    )
