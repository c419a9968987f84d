"""Keep a workspace's store and its ledger in step.

A decision is committed to the store first. Whatever follows from it can be done again after a kill.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from shiftaudit.archive.archive import Archive, state_path
from shiftaudit.archive.ledger import LedgerEntry
from shiftaudit.archive.losses import require_whole
from shiftaudit.archive.spares import keep_spare, spare_path
from shiftaudit.store import Workspace
from shiftaudit.store.journal import Act, ActKind, Journal


def open_record(workspace: Workspace) -> Archive:
    """The workspace's archive, brought into step with its store. It waits for an audit only if it must."""
    archive = Archive(workspace.root)
    require_whole(workspace)
    entries, journal = archive.entries(), workspace.store.journal()
    if _unrecorded(journal, entries) or _unadopted(workspace, journal, entries):
        with workspace.lock("audit"):
            _catch_up(workspace, archive)
    return archive


@contextmanager
def deciding(workspace: Workspace) -> Iterator[Archive]:
    """One audit or decision at a time. The decisions that the block commits then enter the ledger."""
    with workspace.lock("audit"):
        require_whole(workspace)
        _catch_up(workspace, archive := Archive(workspace.root))
        yield archive
        _catch_up(workspace, archive)


def baselines_without_act(journal: Journal, entries: Sequence[LedgerEntry]) -> list[LedgerEntry]:
    """Those of a format 1 workspace, and those that the store has lost."""
    acts = [act for act in journal.acts if act.kind is ActKind.BASELINE]
    numbers, adopted = {act.number for act in acts}, {act.detail.get("entry") for act in acts}
    baselines = (entry for entry in entries if entry.kind == "baseline")
    return [e for e in baselines if e.content.get("number") not in numbers and e.number not in adopted]


def reports_without_state(workspace: Workspace, entries: Sequence[LedgerEntry]) -> bool:
    """Format 1 kept a report's state in the ledger. The last one's is written last."""
    old = [
        entry.content for entry in entries if entry.kind == "report" and "inputs" in entry.content["state"]
    ]
    return bool(old) and not state_path(workspace.root, old[-1]["id"], "standing").exists()


def _catch_up(workspace: Workspace, archive: Archive) -> None:
    entries, journal = archive.entries(), workspace.store.journal()
    if _unadopted(workspace, journal, entries):
        from shiftaudit.monitor.migration import adopt  # It brings the statistics, which are slow to import.

        adopt(workspace, archive)
    unrecorded = _unrecorded(journal, entries)
    for act in (act for act in journal.acts if act.kind.is_decision):
        if act in unrecorded or not spare_path(workspace.root, act.number).exists():
            keep_spare(workspace.root, act)
    for act in unrecorded:
        # A store that was restored from a backup may hold a patient who was erased since.
        if act.kind in (ActKind.ERASURE, ActKind.LOSS) and any(journal.standing(ActKind.ERASURE)):
            from shiftaudit.store.erasure import purge

            purge(workspace)
        archive.record(act.kind.value, {"number": act.number} | act.detail)  # type: ignore[arg-type]


def _unrecorded(journal: Journal, entries: Sequence[LedgerEntry]) -> list[Act]:
    recorded = {entry.content.get("number") for entry in entries}
    return [
        a for a in journal.acts if a.kind.is_decision and a.number not in recorded and "entry" not in a.detail
    ]


def _unadopted(workspace: Workspace, journal: Journal, entries: Sequence[LedgerEntry]) -> bool:
    return bool(baselines_without_act(journal, entries)) or reports_without_state(workspace, entries)
