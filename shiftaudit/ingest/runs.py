"""When each scheduled job last finished, so that a dead scheduler can be noticed from outside."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from shiftaudit.store import Workspace
from shiftaudit.store.durable import lock_file, write_whole
from shiftaudit.store.workspace import MARK

Job = Literal["ingest", "audit"]
PATIENCE: dict[Job, timedelta] = {"ingest": timedelta(days=2), "audit": timedelta(days=8)}


@dataclass(frozen=True)
class LastRun:
    time: datetime | None
    stale: bool


def note_run(workspace: Workspace, job: Job) -> None:
    folder = workspace.root / "runs"
    with lock_file(folder / "writer.lock"):
        write_whole(folder / job, datetime.now(UTC).isoformat(timespec="seconds").encode())


def last_run(workspace: Workspace, job: Job, expected_since: datetime | None = None) -> LastRun:
    """A job that has never run is stale only once it has been expected for too long."""
    path = workspace.root / "runs" / job
    time = datetime.fromisoformat(path.read_text()) if path.exists() else None
    if job == "ingest" and workspace.plan.sources:
        expected_since = datetime.fromtimestamp((workspace.root / MARK).stat().st_mtime, UTC)
    since = time or expected_since
    return LastRun(time, since is not None and datetime.now(UTC) - since > PATIENCE[job])
