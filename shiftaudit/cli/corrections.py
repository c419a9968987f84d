"""Commands that put a mistake right, on the record."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from shiftaudit.cli.terminal import (
    ByOption,
    JsonOption,
    ReasonOption,
    WorkspaceOption,
    notice,
    print_json,
    print_table,
    say,
)


def history(workspace: WorkspaceOption = Path(), as_json: JsonOption = False) -> None:
    """List every ingest, import and decision, with the number by which it can be withdrawn."""
    from shiftaudit.monitor import corrections
    from shiftaudit.store import Workspace

    steps = corrections.history(Workspace.open(workspace))
    if as_json:
        print_json({"history": list(map(asdict, steps))})
        return
    rows = [
        (
            step.number,
            f"{step.time:%Y-%m-%d %H:%M}",
            step.kind,
            step.what + (f" Withdrawn by number {step.withdrawn_by}." if step.withdrawn_by else ""),
            step.by,
        )
        for step in steps
    ]
    print_table(("Number", "When (UTC)", "Kind", "What", "By"), rows)


def withdraw(
    by: ByOption,
    reason: ReasonOption,
    number: Annotated[int | None, typer.Argument(help="A number from `shiftaudit history`.")] = None,
    case: Annotated[list[str] | None, typer.Option(help="One image's case id. Repeatable.")] = None,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Make an ingest, an import, a decision or single images count no more."""
    if (number is None) == (not case):
        raise typer.BadParameter("Give either a NUMBER from `shiftaudit history`, or --case.")

    from shiftaudit.monitor import corrections
    from shiftaudit.store import Workspace

    opened = Workspace.open(workspace)
    if number is None:
        _done(corrections.withdraw_cases(opened, case or (), by=by, reason=reason), "Withdrawn", as_json)
    else:
        _done(corrections.withdraw(opened, number, by=by, reason=reason), "Withdrawn", as_json)


def retire(
    by: ByOption,
    reason: ReasonOption,
    scanner: Annotated[str | None, typer.Argument(help="A scanner's name, or part of it.")] = None,
    product: Annotated[
        str | None, typer.Option(help="Retire this product: on SCANNER, or everywhere.")
    ] = None,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Stop monitoring a scanner or a product, and close its alarms."""
    if not scanner and not product:
        raise typer.BadParameter("Name a SCANNER, a --product, or both.")

    from shiftaudit.monitor import corrections
    from shiftaudit.store import Workspace

    _done(
        corrections.retire(Workspace.open(workspace), scanner, product, by=by, reason=reason),
        "Retired",
        as_json,
    )


def erase(
    patient: Annotated[str, typer.Option(help="The patient's id, as the images have it.")],
    site: Annotated[str, typer.Option(help="The site at which the id is theirs.")],
    by: ByOption,
    reason: ReasonOption,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Remove a patient from every file of the workspace, and keep them out. It cannot be undone."""
    from shiftaudit.monitor import corrections
    from shiftaudit.store import Workspace

    _done(
        corrections.erase(Workspace.open(workspace), patient, site, by=by, reason=reason), "Erased", as_json
    )


def accept_loss(
    by: ByOption, reason: ReasonOption, workspace: WorkspaceOption = Path(), as_json: JsonOption = False
) -> None:
    """Carry on with a store that has lost files and has no backup."""
    from shiftaudit.archive.decisions import loss
    from shiftaudit.monitor import corrections
    from shiftaudit.store import Workspace

    act = corrections.accept_loss(Workspace.open(workspace), by=by, reason=reason)
    if as_json:
        print_json(
            {"number": act.number} | {part: act.detail[part] for part in ("lost", "restored", "to_repeat")}
        )
    else:
        say("\n".join(loss(act.detail)))
        _done(act.number, "Accepted", as_json)
    notice("Before you audit, ingest and import again what `shiftaudit history` no longer lists.")


def _done(number: int, verb: str, as_json: bool) -> None:
    if as_json:
        print_json({"number": number})
    else:
        say(f"{verb}. This decision is number {number} in the history, and is in the ledger.")
        say("The next `shiftaudit audit` supersedes every report that it changes.")
