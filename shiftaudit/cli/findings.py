"""How a report's findings appear on the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shiftaudit.cli.terminal import notice, print_json, print_table, say

if TYPE_CHECKING:
    from shiftaudit.report.model import Entry, Report

FailOption = Annotated[bool, typer.Option("--fail-on-shift", help="Exit with 3 if there is an alarm.")]
SHIFT_FOUND = 3
_MOST_ROWS = 40
"""Beyond this, findings with no shift are only counted."""


def show(report: "Report", folder: Path, *, as_json: bool = False, **more: Any) -> None:
    if as_json:
        parts = {"week", "answers", "alarms", "findings", "events", "arrivals", "label_agreement", "notices"}
        print_json(report.model_dump(mode="json", include=parts) | {"report": folder} | more)
        return
    from shiftaudit.report import formats, harm, wording
    from shiftaudit.report.places import speaks_for_itself

    entries = [entry for entry in report.findings if speaks_for_itself(report, entry) or entry.explanation]
    listed = entries if len(entries) <= _MOST_ROWS else [e for e in entries if e.level != "clear"]
    rows: list[tuple[str, ...]] = [
        (e.scope, _named(e.name, e.product, e.label), e.verdict, e.level, _performance(e), _gist(e))
        for e in listed
    ]
    rows += [
        ("event", _named(e.name, e.product), e.kind.replace("_", " "), e.level, "", e.detail)
        for e in report.events
    ]
    print_table(("Scope", "Name", "Verdict", "Status", "Performance", "Detail"), rows, report.week or "")
    if unlisted := len(entries) - len(listed):
        say(f"{formats.count(unlisted, 'finding')} with no shift not listed.")
    for entry in listed[:_MOST_ROWS]:
        if entry.performance and (readings := entry.performance.readings):
            say(f"{_named(entry.name, entry.product, entry.label)}: {harm.readings(readings)}")
    for line in _conclusions(report):
        say(line)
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
    levels = {entry.level for entry in report.findings} | {event.level for event in report.events}
    if levels & {"alarm", "ongoing"}:
        raise typer.Exit(SHIFT_FOUND)


def _conclusions(report: "Report") -> list[str]:
    """What page one says first."""
    from shiftaudit.report import onboarding, wording

    if not report.week:
        return [f"{banner.headline} {banner.text}" for banner in onboarding.banners(report)]
    lines = [f"{answer.sentence} {answer.how_sure}" for answer in report.answers]
    if report.kind == "weekly" and report.answers:
        lines.append(f"{wording.open_alarms(alarm.level for alarm in report.alarms)}.")
    for alarm in report.alarms[:_MOST_ROWS]:
        lines.append(f"- {_named(alarm.name, alarm.product, alarm.label)}: {alarm.what}. {alarm.action}")
    return lines


def _named(name: str, product: str | None, label: str | None = None) -> str:
    from shiftaudit.report.wording import product_name

    aside = ", ".join(filter(None, [product_name(product), label]))
    return f"{name} ({aside})" if aside else name


def _performance(entry: "Entry") -> str:
    if entry.performance is None:
        return ""
    estimated = " (estimated)" * (entry.performance.basis == "estimated")
    return f"{entry.performance.status}{estimated}" + f": {entry.recommendation}" * bool(entry.recommendation)


def _gist(entry: "Entry") -> str:
    from shiftaudit.report import answers

    parts = ["New scanner."] * entry.new_scanner + answers.harm_in_a_line(entry)
    if entry.verdict in ("undetermined", "insufficient_data") and entry.missing:
        parts.append(f"Needs: {entry.missing[-1]}")
    if entry.explanation and entry.explanation.origin and entry.explanation.causes:
        cause = entry.explanation.causes[0]
        parts.append(f"{cause.name.replace('_', ' ').capitalize()} changed.")
    if entry.verdict == "prevalence" and entry.prevalence:
        p = entry.prevalence
        c = max(range(1, len(p.classes)), key=lambda c: abs(p.estimate[c] - p.reference[c]))
        parts.append(f"Class {p.classes[c]}: {p.reference[c]:.0%} to {p.low[c]:.0%}-{p.high[c]:.0%}.")
    if entry.observed and entry.observed.concept_shift:
        parts.append("The labels show concept shift.")
    return " ".join(parts)
