"""What neutral labels stand for. All of it is for the operator's terminal only."""

import json

from shiftaudit.durable import lock_file, write_whole
from shiftaudit.store.disclosure import Disclosure, NeutralLabel
from shiftaudit.store.products import products
from shiftaudit.store.selection import Selection
from shiftaudit.store.snapshot import Snapshot
from shiftaudit.store.workspace import Workspace

KEPT = "runs/unnamed.json"


def keep_labels(workspace: Workspace, disclosure: Disclosure) -> None:
    """A comparison's tables are not stored, so its labels could not be worked out again."""
    fresh = {one.label: one.text for one in disclosure.labels() if not one.shown}
    if not fresh.keys() <= _kept(workspace).keys():
        with lock_file((workspace.root / KEPT).with_name("writer.lock")):
            write_whole(workspace.root / KEPT, json.dumps(_kept(workspace) | fresh).encode())


def labels(workspace: Workspace) -> list[NeutralLabel]:
    """Every label that a report of this workspace can hold. Some texts have come to be shown since."""
    with Snapshot(workspace.store) as snapshot:
        for product in products(workspace.plan, snapshot.journal):
            _ = Selection(snapshot, product).classes
        stored = {one.label: one for one in snapshot.disclosure.labels()}
    compared = {label: NeutralLabel(label, text, shown=False) for label, text in _kept(workspace).items()}
    return list((compared | stored).values())


def _kept(workspace: Workspace) -> dict[str, str]:
    path = workspace.root / KEPT
    return json.loads(path.read_bytes()) if path.exists() else {}
