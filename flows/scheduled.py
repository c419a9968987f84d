"""What the nightly and the weekly flow both do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flows.credentials import load_credentials
from shiftaudit.errors import ShiftAuditError
from shiftaudit.store import Workspace
from tasks.notifications import notify


@contextmanager
def turn_in(path: str) -> Iterator[Workspace]:
    """One scheduled run at a time."""
    workspace = Workspace.open(path)
    load_credentials(workspace.plan.places)
    with workspace.lock("scheduled-run"):
        yield workspace


@contextmanager
def notifying(workspace: Workspace) -> Iterator[None]:
    """However the run ends, send every sealed alarm that has not been sent."""
    try:
        yield
    finally:
        # A block that fails does not hold up the others.
        sent = [notify(workspace, name, return_state=True) for name in workspace.plan.alarms.notify]
    for state in sent:
        state.result()


def fail_on(problems: Sequence[ShiftAuditError]) -> None:
    if problems:
        raise ShiftAuditError(" ".join(map(str, problems)), " ".join(p.private for p in problems).strip())
