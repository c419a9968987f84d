"""How each scheduled job last went, so that a dead scheduler or a dead feed can be noticed from outside."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from shiftaudit.durable import lock_file, write_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.store import Workspace
from shiftaudit.store.workspace import KEY

Job = Literal["ingest", "audit"]
PATIENCE: dict[Job, timedelta] = {"ingest": timedelta(days=2), "audit": timedelta(days=8)}


@dataclass(frozen=True)
class Failure:
    since: str
    """When the job first failed in this way."""
    problem: str


@dataclass(frozen=True)
class LastRun:
    time: datetime | None
    """When it last succeeded."""
    stale: bool
    failure: Failure | None


def note_run(workspace: Workspace, job: Job) -> None:
    with lock_file(workspace.root / "runs" / "writer.lock"):
        write_whole(workspace.root / "runs" / job, _now().encode())


def note_problems(workspace: Workspace, job: Job, problems: Sequence[ShiftAuditError]) -> None:
    """They stand until a run has none."""
    path, problem = workspace.root / "runs" / f"{job}-failure", " ".join(dict.fromkeys(map(str, problems)))
    with lock_file(path.with_name("writer.lock")):
        if not problems:
            path.unlink(missing_ok=True)
        elif not (last := failure(workspace, job)) or last.problem != problem:
            write_whole(path, json.dumps({"since": _now(), "problem": problem}).encode())


def failure(workspace: Workspace, job: Job) -> Failure | None:
    path = workspace.root / "runs" / f"{job}-failure"
    return Failure(**json.loads(path.read_bytes())) if path.exists() else None


def last_run(workspace: Workspace, job: Job, expected_since: datetime | None = None) -> LastRun:
    """A job that has never run is stale only once it has been expected for too long."""
    path = workspace.root / "runs" / job
    time = datetime.fromisoformat(path.read_text()) if path.exists() else None
    if job == "ingest" and workspace.plan.sources:
        expected_since = datetime.fromtimestamp((workspace.root / KEY).stat().st_mtime, UTC)
    since = time or expected_since
    stale = since is not None and datetime.now(UTC) - since > PATIENCE[job]
    return LastRun(time, stale, failure(workspace, job))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
