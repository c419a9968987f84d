"""How a report's findings appear on the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shiftaudit.cli.terminal import notice, print_json, print_table, say, say_wrapped

if TYPE_CHECKING:
    from shiftaudit.report.model import Report

FailOption = Annotated[bool, typer.Option("--fail-on-shift", help="Exit with 3 if there is an alarm.")]
SHIFT_FOUND = 3
_MOST_ROWS = 40
"""Beyond this, the table lists only the worst findings."""


def show(report: "Report", folder: Path, *, as_json: bool = False, **more: Any) -> None:
    if as_json:
        parts = {"week", "answers", "alarms", "findings", "events", "arrivals", "label_agreement", "notices"}
        print_json(report.model_dump(mode="json", include=parts) | {"report": folder} | more)
        return
    from shiftaudit.report import text, wording

    rows = text.rows(report)
    print_table(text.COLUMNS, rows[:_MOST_ROWS], report.week or "")
    if len(rows) > _MOST_ROWS:
        say(f"These are the worst {_MOST_ROWS} of {len(rows):,} findings.")
    for paragraph in [*text.paragraphs(report), ""]:
        say_wrapped(paragraph)
    rejected = [count for count in report.files if count.outcome in ("skipped", "broken")]
    for message in [*(f"{c.source}: {c.files:,} {c.outcome}. {c.reason}" for c in rejected), *report.notices]:
        notice(message)
    if any(one.from_reports for one in report.label_agreement):
        notice("Some labels are model-labelled, from reports: they show agreement with those, not accuracy.")
    if any(entry.threshold_assumed for entry in report.findings):
        where = "in the plan" if report.week else "with --threshold, or in the plan"
        notice(f"{wording.ASSUMED_THRESHOLD} Give it {where}.")
    say(f"Report: {folder / 'report.html'}")


def exit_on_shift(report: "Report") -> None:
    """An alarm that is still open counts, even in a week that does not show it."""
    levels = {entry.level for entry in report.findings} | {event.level for event in report.events}
    if report.alarms or levels & {"alarm", "ongoing"}:
        raise typer.Exit(SHIFT_FOUND)
