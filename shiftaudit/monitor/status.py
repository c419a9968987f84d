"""A workspace at a glance. Quick: it reads the ledger and one column of the store."""

from dataclasses import dataclass
from typing import Any

from shiftaudit.archive.archive import Archive
from shiftaudit.ingest.runs import LastRun, last_run
from shiftaudit.store import Workspace


@dataclass(frozen=True)
class Status:
    images: int
    baselines: list[dict[str, Any]]
    """The latest decision for each scanner."""
    reports: int
    latest: dict[str, str] | None
    """The id, level and headline of the last week's report."""
    ingest: LastRun
    audit: LastRun

    @property
    def stale(self) -> bool:
        return self.ingest.stale or self.audit.stale


def status(workspace: Workspace) -> Status:
    entries = Archive(workspace.root).entries()
    decisions = [entry for entry in entries if entry.kind == "baseline"]
    reports = [entry.content for entry in entries if entry.kind == "report"]
    last = max(reversed([r for r in reports if r["kind"] == "weekly"]), key=lambda r: r["week"], default=None)
    return Status(
        images=workspace.store.count_images(),
        baselines=list({entry.content["scanner"]: entry.content for entry in decisions}.values()),
        reports=len(reports),
        latest=last and {"id": last["id"], **last["outcome"]},
        ingest=last_run(workspace, "ingest"),
        audit=last_run(workspace, "audit", decisions[0].time if decisions else None),
    )
