"""What the nightly and the weekly flow both do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prefect import get_run_logger

from flows.credentials import load_credentials
from flows.fan_out import FanOut
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import ingest_sources
from shiftaudit.ingest.requests import about_strays
from shiftaudit.store import Workspace
from tasks.notifications import notify


@contextmanager
def turn_in(path: str) -> Iterator[Workspace]:
    """One scheduled run at a time. However it ends, every sealed alarm that is still untold is sent."""
    workspace = Workspace.open(path)
    load_credentials(workspace.plan.places)
    with workspace.lock("scheduled-run"):
        try:
            yield workspace
        finally:
            # A block that fails does not hold up the others.
            sent = [notify(workspace, name, return_state=True) for name in workspace.plan.alarms.notify]
    for state in sent:
        state.result()


def ingest(workspace: Workspace, tasks: FanOut) -> list[ShiftAuditError]:
    done = ingest_sources(workspace, run=tasks.run)
    get_run_logger().info("Files: %s. Tables imported: %d.", done.accounting.counts, len(done.tables))
    for notice in (*done.accounting.notices, *about_strays(done.strays)):
        get_run_logger().warning("%s", notice)
    return done.problems


def fail_on(problems: Sequence[ShiftAuditError]) -> None:
    if problems:
        raise ShiftAuditError(" ".join(map(str, problems)), " ".join(p.private for p in problems).strip())
