"""Whether a workspace's store still holds all that its ledger was made from."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.ledger import LedgerEntry, scan
from shiftaudit.archive.spares import read_spare
from shiftaudit.durable import lock_file
from shiftaudit.errors import ShiftAuditError
from shiftaudit.store import Store, Workspace
from shiftaudit.store.joins import Moment
from shiftaudit.store.journal import ActKind
from shiftaudit.store.manifest import MANIFEST, Manifest, Segment, lost_files, unlisted
from shiftaudit.store.schema import Relation
from shiftaudit.store.store import Commit, read_segments

CHECKED = "runs/checked.json"


class _Reach(NamedTuple):
    files: int = 0
    tables: int = 0
    acts: int = 0


def store_faults(store: Store, entries: Sequence[LedgerEntry], *, thorough: bool = False) -> list[str]:
    """`thorough` reads every byte of the store."""
    try:
        with lock_file(store.root / "writer.lock") if thorough else store.reading():
            manifest = Manifest.read(store.root)
            damaged = manifest.damaged(store.root, thorough=True) if thorough else []
    except ShiftAuditError:
        if not thorough:
            raise
        return [f"store/{MANIFEST} is missing or damaged"]
    faults = [f"store/{segment.relation}/{segment.name} is missing or damaged" for segment in damaged]
    if lost := _reports_lost(store.root.parent):
        faults.append(f"the ledger is older than the store, and lacks {lost:,} reports that were sealed")
    for name, what, needed in zip(
        _Reach._fields, ("batches of files", "imports and decisions", "acts"), _reach(entries), strict=True
    ):
        if (held := getattr(manifest, name)) < needed:
            return [
                *faults,
                f"the store has {held:,} {what}, and the ledger was written when it had {needed:,}",
                *_made_from_lost(manifest, entries),
            ]
    return faults


def require_whole(workspace: Workspace) -> None:
    """To audit or add to a store that has lost data would hide the loss."""
    if faults := store_faults(workspace.store, Archive(workspace.root).entries()):
        raise lost_files(faults[0], workspace.root)


def carry_on_without(store: Store, entries: Sequence[LedgerEntry], decision: Mapping[str, Any]) -> int:
    """Make the store whole again as it is, record what it lost, and return that decision's number.

    Lost decisions come back from their spare copies. No number that the ledger knows is used again.
    """
    with lock_file(store.root / "writer.lock"):
        try:
            manifest = Manifest.read(store.root)
        except ShiftAuditError:
            manifest = _from_files(store)
        damaged = manifest.damaged(store.root, thorough=True)
        manifest.segments = [segment for segment in manifest.segments if segment not in damaged]
        _forget_receipts(commit := Commit(store.root, manifest))
        for name, needed in _reach(entries)._asdict().items():
            setattr(manifest, name, max(getattr(manifest, name), needed))
        number = commit.record(ActKind.LOSS, {**decision, **_restore_decisions(store, commit, entries)})
        manifest.write(store.root)
    (store.root.parent / CHECKED).unlink(missing_ok=True)
    return number


def _restore_decisions(store: Store, commit: Commit, entries: Sequence[LedgerEntry]) -> dict[str, list[str]]:
    """Gives the decisions that were restored, and those that a person must take again."""
    acts = store.journal(commit.manifest).acts
    held, adopted = {act.number for act in acts}, {act.detail.get("entry") for act in acts}
    decisions = {e.content["number"]: e for e in entries if "number" in e.content and e.number not in adopted}
    restored, to_repeat = [], []
    for number in sorted(decisions.keys() - held):
        entry = decisions[number]
        name = f"{entry.kind} {number} of {entry.time:%Y-%m-%d}"
        if (spare := read_spare(store.root.parent, number)) is not None:
            commit.add(Relation.ACTS, spare)
            commit.manifest.tables = max(commit.manifest.tables, spare["batch"][0].as_py())
            held.add(number)
            restored.append(name)
        elif entry.kind not in ("baseline", "loss"):  # The ledger says enough to rebuild a baseline.
            to_repeat.append(name)
    # What was withdrawn is known by its number, so data that are taken in again would count.
    for entry in decisions.values():
        said = entry.content
        if said["number"] in held and said.get("withdraws", said["number"]) not in held:
            to_repeat.append(f"the withdrawal of {said['what']}, if that is taken in again")
    return {"restored": restored, "to_repeat": to_repeat}


def _made_from_lost(manifest: Manifest, entries: Sequence[LedgerEntry]) -> list[str]:
    reports = {entry.content["id"]: _reach([entry]) for entry in entries if entry.kind == "report"}
    ids = [
        key for key, then in reports.items() if then.files > manifest.files or then.tables > manifest.tables
    ]
    return [f"{ids[0]} and every report sealed after it may no longer reproduce"] if ids else []


def _reports_lost(root: Path) -> int:
    """The audit notes each report after sealing it, so the notes are read before the ledger is."""
    noted = json.loads((root / CHECKED).read_bytes()) if (root / CHECKED).exists() else {}
    return len(noted.keys() - {entry.content.get("hash") for entry in scan(root)[0]}) if noted else 0


def _forget_receipts(commit: Commit) -> None:
    """Those of images that were lost, so that their files are read again."""
    held = [
        pq.read_table(s.path(commit.root), columns=["image"]) for s in commit.manifest.of(Relation.IMAGES)
    ]
    images = pa.array([None, *(image for rows in held for image in rows["image"].to_pylist())], pa.uint64())
    for segment in commit.manifest.of(Relation.RECEIPTS):
        rows = read_segments(commit.root, Relation.RECEIPTS, [segment])
        if len(kept := rows.filter(pc.is_in(rows["image"], images))) < len(rows):
            commit.replace([segment], kept)


def _reach(entries: Sequence[LedgerEntry]) -> _Reach:
    states = [entry.content["state"] for entry in entries if entry.kind == "report"]
    moments = [Moment.parse(state["sources"]["as_of"]) for state in states]
    return _Reach(
        max((moment.files for moment in moments), default=0),
        max((moment.tables for moment in moments), default=0),
        max((entry.content.get("number", 0) for entry in entries), default=0),
    )


def _from_files(store: Store) -> Manifest:
    """Where two files hold the same rows, the newer was written in the older's place."""
    manifest = Manifest()
    for path in sorted(unlisted(store.root, manifest), key=lambda path: -path.stat().st_mtime_ns):
        try:
            rows = pq.read_table(pa.BufferReader(content := path.read_bytes()))
        except pa.ArrowException:
            continue
        found = Segment.of(path.parent.name, path.name, rows, content)
        others = (other for other in manifest.segments if other.relation == found.relation)
        if all(found.last < other.first or other.last < found.first for other in others):
            manifest.segments.append(found)
            if found.relation == "acts":
                manifest.acts = max(manifest.acts, found.last)
                manifest.tables = max(manifest.tables, *rows["batch"].to_pylist())
            elif found.relation == "rows":
                manifest.tables = max(manifest.tables, found.last >> 32)
            else:
                manifest.files = max(manifest.files, found.last >> 32)
    return manifest
