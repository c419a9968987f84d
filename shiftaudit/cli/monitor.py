"""Commands that monitor a fleet."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from shiftaudit.cli.findings import FailOption, exit_on_shift, show
from shiftaudit.cli.terminal import (
    ByOption,
    JsonOption,
    ReasonOption,
    WorkspaceOption,
    complain,
    notice,
    print_json,
    print_table,
    progress_bars,
    say,
)

baseline = typer.Typer(help="Freeze what each scanner is compared with.", no_args_is_help=True)


@baseline.command("set")
def set_baseline(
    first: Annotated[datetime, typer.Option("--from", formats=["%Y-%m-%d"], help="The period's first day.")],
    last: Annotated[datetime, typer.Option("--to", formats=["%Y-%m-%d"], help="The period's last day.")],
    by: ByOption,
    reason: ReasonOption,
    scanner: Annotated[
        list[str] | None, typer.Option(help="A scanner's name, or part of it. Repeatable. Default: all.")
    ] = None,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Set or replace baselines, as a recorded decision, and back-test each on its own weeks."""
    from shiftaudit.monitor.freezing import set_baselines
    from shiftaudit.store import Workspace

    opened = Workspace.open(workspace)
    with progress_bars() as progress:
        decisions = set_baselines(
            opened, first.date(), last.date(), by=by, reason=reason, scanners=scanner or (), progress=progress
        )
    if as_json:
        print_json({"baselines": list(map(asdict, decisions))})
    else:
        rows = [
            (
                d.scanner,
                d.images,
                d.patients,
                d.labelled,
                f"Not set. {d.refusal}" if d.refusal else _back_test(asdict(d)),
            )
            for d in decisions
        ]
        print_table(("Scanner", "Images", "Patients", "Labelled", "Back-test"), rows)
    for alarm in (alarm for decision in decisions for alarm in decision.hides):
        notice(
            f"These weeks are under an alarm: {alarm.rstrip('.')}. The new baseline takes that as normal, "
            "and will hide it. If the change is not known to be harmless, choose other weeks."
        )
    if any(decision.alarms for decision in decisions):
        notice("A baseline whose own weeks raise alarms hides real shifts; consider a steadier period.")
    if not any(p.validation for p in opened.plan.monitored.values()) and not all(
        d.labelled or d.refusal for d in decisions
    ):
        notice("Without labels, a shift is found but not named. Add a [validation] set to the plan.")


def audit(
    week: Annotated[
        str | None, typer.Option(help="Such as 2026-W14. Default: the last that is over.")
    ] = None,
    workspace: WorkspaceOption = Path(),
    fail_on_shift: FailOption = False,
    as_json: JsonOption = False,
) -> None:
    """Audit every outstanding week, seal the reports, and show the last."""
    from shiftaudit.archive.archive import read_archived
    from shiftaudit.monitor import monitoring
    from shiftaudit.store import Workspace

    with progress_bars() as progress:
        run = monitoring.audit(Workspace.open(workspace), week, progress=progress)
    for mistake in run.mistakes:
        notice(mistake)
    if run.latest is None:
        notice("No week after the baseline is over and has images. --week audits one that is not over.")
        if as_json:
            print_json({"findings": [], "events": [], "written": []})
        return
    report = read_archived(run.latest)
    show(report, run.latest.folder, as_json=as_json, written=run.written)
    if not as_json:
        say(f"New reports: {', '.join(run.written) or 'none, as nothing has changed since the last audit'}.")
    if fail_on_shift:
        exit_on_shift(report)


def status(workspace: WorkspaceOption = Path(), as_json: JsonOption = False) -> None:
    """Show what a workspace holds. Exit with 1 if monitoring has stopped, or its runs are late or failing."""
    from shiftaudit.monitor import status as checking
    from shiftaudit.store import Workspace

    found = checking.status(Workspace.open(workspace))
    runs = {"ingest": found.ingest, "audit": found.audit}
    if as_json:
        print_json(asdict(found) | {"stale": found.stale, "healthy": found.healthy})
    else:
        say(f"Images: {found.images:,}. Reports: {found.reports:,}.")
        for job, run in runs.items():
            say(f"Last {job}: " + (f"{run.time:%Y-%m-%d %H:%M} UTC" if run.time else "never"))
        if found.latest:
            say(f"{found.latest['id']} ({found.latest['level']}): {found.latest['headline']}")
        for alarm in found.alarms:
            say(f"Open alarm: {alarm}")
        if found.baselines:
            rows = [
                (b["scanner"], f"{b['first_day']} to {b['last_day']}", b["by"], _back_test(b))
                for b in found.baselines
            ]
            print_table(("Scanner", "Baseline", "Set by", "Back-test"), rows)
    for message in found.notices:
        notice(message)
    if weeks := found.unaudited:
        which = weeks[0] if len(weeks) == 1 else f"{len(weeks):,} weeks, from {weeks[0]} to {weeks[-1]}"
        message = f"There are images but no report for {which}; run `shiftaudit audit`."
        (complain if found.behind else notice)(message)
    for message in found.off:
        complain(message)
    for job, run in runs.items():
        if run.failure:
            complain(f"The last {job} failed. {run.failure.problem}")
        if run.stale:
            complain(f"The {job} is overdue; check that `shiftaudit serve` is running and its runs succeed.")
    if not found.healthy:
        raise typer.Exit(1)


def _back_test(decision: dict[str, int]) -> str:
    weeks, alarms = decision["weeks_tested"], decision["alarms"]
    return f"{alarms} of {weeks} weeks alarm ({alarms / weeks:.0%})" if weeks else "Too few weeks"
