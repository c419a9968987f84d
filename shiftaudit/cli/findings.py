"""How a report's findings appear on the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shiftaudit.cli.terminal import notice, print_json, print_table, say

if TYPE_CHECKING:
    from shiftaudit.report.model import Entry, Report

FailOption = Annotated[bool, typer.Option("--fail-on-shift", help="Exit with 3 if there is an alarm.")]
SHIFT_FOUND = 3


def show(report: "Report", folder: Path, *, as_json: bool = False, **more: Any) -> None:
    if as_json:
        content = report.model_dump(
            mode="json", include={"week", "findings", "events", "arrivals", "label_agreement", "notices"}
        )
        print_json(content | {"report": folder} | more)
        return
    from shiftaudit.report.harm import ASSUMED_THRESHOLD

    rows: list[tuple[str, ...]] = [
        (e.scope, _named(e.name, e.product, e.label), e.verdict, e.level, _performance(e), _gist(e))
        for e in report.findings
    ]
    rows += [
        ("event", _named(e.name, e.product), e.kind.replace("_", " "), e.level, "", e.detail)
        for e in report.events
    ]
    print_table(("Scope", "Name", "Verdict", "Status", "Performance", "Detail"), rows, report.week or "")
    rejected = [count for count in report.files if count.outcome in ("skipped", "broken")]
    for message in [*(f"{c.source}: {c.files:,} {c.outcome}. {c.reason}" for c in rejected), *report.notices]:
        notice(message)
    if any(one.from_reports for one in report.label_agreement):
        notice("Some labels are model-labelled, from reports: they show agreement with those, not accuracy.")
    if any(entry.threshold_assumed for entry in report.findings):
        notice(f"{ASSUMED_THRESHOLD} Give it with --threshold, or in the plan.")
    say(f"Report: {folder / 'report.html'}")


def exit_on_shift(report: "Report") -> None:
    levels = {entry.level for entry in report.findings} | {event.level for event in report.events}
    if levels & {"alarm", "ongoing"}:
        raise typer.Exit(SHIFT_FOUND)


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
    from shiftaudit.report import harm

    parts = ["New scanner."] * entry.new_scanner
    if (performance := entry.performance) and performance.status != "holding":
        parts += filter(
            None, [harm.gist(entry), harm.readings(performance.readings) if performance.readings else None]
        )
        parts += [f"Have {performance.cases_to_read} cases read."] if performance.cases_to_read else []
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
