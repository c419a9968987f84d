"""The command that turns a report's neutral labels back into text."""

import re
from pathlib import Path
from typing import Annotated

import typer

from shiftaudit.cli.terminal import JsonOption, WorkspaceOption, print_json, say
from shiftaudit.errors import ShiftAuditError


def names(
    labels: Annotated[
        list[str] | None, typer.Argument(help='Such as "unnamed 3f9a12c0". Default: all that are in use.')
    ] = None,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Say what the neutral labels in reports stand for. The answer may name a person."""
    from shiftaudit.store import unnamed
    from shiftaudit.store.workspace import MARK, Workspace

    after_compare = workspace == Path() and not Path(MARK).exists()
    known = unnamed.labels(Workspace.personal() if after_compare else Workspace.open(workspace))
    codes = re.findall(r"\b[0-9a-f]{8}\b", " ".join(labels or ()).lower())
    found = {one.label: one.text for one in known if (one.label[-8:] in codes if labels else not one.shown)}
    if labels and len(found) < max(len(set(codes)), 1):
        raise ShiftAuditError("A label is not this workspace's; copy it from the report, and check -w.")
    if as_json:
        print_json({"names": found})
    else:
        say("\n".join(f"{label}  {text}" for label, text in found.items()) or "No text is withheld.")
