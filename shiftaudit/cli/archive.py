"""Commands on the sealed archive."""

import re
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from shiftaudit.cli.terminal import JsonOption, WorkspaceOption, complain, print_json, say


def verify(
    path: Annotated[
        Path, typer.Argument(help="A report's folder, a workspace, or a copy of its archive.")
    ] = Path(),
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="A hash that `verify` printed earlier, kept elsewhere.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check that nothing in a report or an archive was changed, removed, added or reordered."""
    from shiftaudit.archive.verify import verify as check

    if head is not None and not re.fullmatch("[0-9a-f]{64}", head := head.strip().lower()):
        raise typer.BadParameter("A head is 64 hexadecimal digits.", param_hint="--head")
    result = check(path, head)
    if as_json:
        print_json({"intact": not result.faults, **asdict(result)})
    elif result.faults:
        for fault in result.faults:
            complain(f"{fault}.")
    elif result.entries is None:
        say(f"The report is intact.\nHash: {result.head}")
    else:
        say(f"The archive is intact. Reports: {result.reports}. Ledger entries: {result.entries}.")
        say(f"Head: {result.head}\nKeep the head elsewhere: with --head, it shows that no entry was cut off.")
    if result.faults:
        raise typer.Exit(1)


def sign(
    report: Annotated[str, typer.Argument(help="The report's id, such as 2026-W14, or its folder.")],
    by: Annotated[str, typer.Option(help="Who signs.")],
    decision: Annotated[str, typer.Option(help="What was decided. Summaries quote it, so name no patient.")],
    meaning: Annotated[str, typer.Option(help="What the sign-off means, such as approved.")] = "reviewed",
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Record a sign-off on a report. It is a record, not an authenticated electronic signature."""
    from shiftaudit.monitor.record import open_record
    from shiftaudit.store.workspace import Workspace

    entry = open_record(Workspace.open(workspace)).sign(Path(report).name, by, meaning, decision)
    if as_json:
        print_json({**entry.content, "time": entry.time.isoformat(), "entry": entry.hash})
    else:
        say(f"The sign-off on {entry.content['report']} is ledger entry {entry.number}: {entry.hash}")


def summary(
    first: Annotated[datetime, typer.Option("--from", formats=["%Y-%m-%d"], help="The period's first day.")],
    last: Annotated[datetime, typer.Option("--to", formats=["%Y-%m-%d"], help="The period's last day.")],
    out: Annotated[
        Path | None, typer.Option(help="A folder for a summary to send on. [filed in the archive]")
    ] = None,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Roll a period up for a periodic safety report, in aggregate only."""
    from shiftaudit.archive.summary import summarise
    from shiftaudit.archive.summary_pages import file_summary, headline, write_summary
    from shiftaudit.monitor.record import open_record
    from shiftaudit.store.workspace import Workspace

    if last < first:
        raise typer.BadParameter("The period ends before it begins.", param_hint="--to")
    archive = open_record(Workspace.open(workspace))
    result = summarise(archive, first.date(), last.date())
    if out:
        write_summary(result, out)
    else:
        out = file_summary(result, archive)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        say(f"{headline(result)}.\nWrote {out / 'report.html'}, with its PDF and JSON forms.")
