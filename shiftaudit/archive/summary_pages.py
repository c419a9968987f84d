"""The pages of a period's summary."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from shiftaudit.archive.seal import write_sealed
from shiftaudit.archive.summary import Summary
from shiftaudit.report import charts, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import (
    Banner,
    Block,
    Bullets,
    Document,
    Facts,
    Figure,
    Figures,
    Heading,
    Paragraph,
    Table,
)
from shiftaudit.report.model import Level
from shiftaudit.report.render import render
from shiftaudit.report.withholding import SMALLEST_CELL


def write_summary(summary: Summary, folder: Path) -> None:
    write_sealed(render(summary, summary_document(summary)), folder)


def summary_document(summary: Summary) -> Document:
    decisions = [(f.day(made.day), made.text, str(made.entry)) for made in summary.decisions]
    blocks = [
        _banner(summary),
        *_alarms(summary),
        Heading("Gaps"),
        Bullets(_gaps(summary) or ["None: every week was reported, assessed and signed off."]),
        *_volumes(summary),
        *_population(summary),
        Heading("Decisions"),
        Table(("Recorded", "Decision", "Entry"), decisions, "stn") if decisions else Paragraph("None."),
        Heading("Provenance"),
        Facts(
            [("Ledger head", summary.ledger_head), *((w.report, w.hash) for w in summary.weeks)], code=True
        ),
        Paragraph(wording.STANDING, quiet=True),
    ]
    subtitle = f"In aggregate only \u00b7 written {f.moment(summary.created)}"
    title = f"Monitoring from {f.days(summary.first_day, summary.last_day)}"
    return Document("Periodic summary", title, subtitle, summary.created, blocks)


def _banner(summary: Summary) -> Banner:
    images = sum(week.images for week in summary.weeks)
    text = (
        f"{f.count(images, 'image')} from {f.count(len(summary.scanners), 'scanner')}, "
        f"in {f.count(len(summary.weeks), 'weekly report')}."
    )
    unassessed = (
        summary.missing_weeks or not summary.scanners or any(s.weeks.get("waiting") for s in summary.scanners)
    )
    if summary.alarms:
        return Banner("alarm", f"{f.count(len(summary.alarms), 'alarm')} in this period", text)
    if unassessed:
        return Banner("waiting", "No alarm, but not everything was assessed", text)
    return Banner("clear", "No alarm in this period", text)


def _alarms(summary: Summary) -> list[Block]:
    rows = [
        (
            a.where,
            a.what,
            a.onset or f.ABSENT,
            f"Before {a.first_week}" if a.earlier else a.first_week,
            a.last_week,
        )
        for a in summary.alarms
    ]
    blocks: list[Block] = []
    if rows:
        blocks += [Heading("Alarms"), Table(("Where", "What", "Onset", "Raised", "Last seen"), rows, "ttsss")]
    if summary.events:
        events = [(f.name(e.where), wording.EVENTS[e.kind][0], _ranges(e.weeks)) for e in summary.events]
        blocks += [Heading("Events"), Table(("Where", "What", "Weeks"), events, "stt")]
    return blocks


def _ranges(weeks: Sequence[str]) -> str:
    runs = groupby(enumerate(weeks), lambda pair: f.monday(pair[1]).toordinal() - 7 * pair[0])
    spans = [[week for _, week in run] for _, run in runs]
    return ", ".join(span[0] if len(span) == 1 else f"{span[0]} to {span[-1]}" for span in spans)


def _gaps(summary: Summary) -> list[str]:
    gaps = []
    if missing := summary.missing_weeks:
        gaps.append(f"No report for {f.count(len(missing), 'week')}: {_ranges(missing)}.")
    if waits := [scanner.weeks["waiting"] for scanner in summary.scanners if scanner.weeks.get("waiting")]:
        gaps.append(
            f"{f.count(len(waits), 'scanner')} could not be assessed in some weeks, "
            f"{f.count(sum(waits), 'scanner-week')} in all."
        )
    if silent := sum(len(event.weeks) for event in summary.events if event.kind == "silent_scanner"):
        gaps.append(f"No images arrived in {f.count(silent, 'scanner-week')}.")
    if unsigned := [week.week for week in summary.weeks if not week.signed]:
        gaps.append(
            f"No sign-off on the latest report of {f.count(len(unsigned), 'week')}: {_ranges(unsigned)}."
        )
    return gaps


def _volumes(summary: Summary) -> list[Block]:
    groups: tuple[tuple[Level, ...], ...] = (("alarm", "ongoing"), ("watch",), ("waiting",), ("clear",))
    rows = [
        (
            f.name(s.scanner),
            f.name(s.site),
            f"{s.images:,}",
            f"{s.patient_weeks:,}",
            *(str(sum(s.weeks.get(level, 0) for level in group)) for group in groups),
        )
        for s in summary.scanners
    ]
    columns = ("Scanner", "Site", "Images", "Patients", *(wording.LEVELS[group[0]] for group in groups))
    chart = charts.trend({week.week: week.images for week in summary.weeks}, shares=False)
    note = "The last four columns count weeks. A patient counts once in each week of attendance."
    return [
        Heading("Volumes"),
        Table(columns, rows, "ttnnnnnn"),
        Paragraph(note, quiet=True),
        Figures([Figure("Images by week", chart, "All scanners together.")]),
    ]


def _population(summary: Summary) -> list[Block]:
    total = max(1, sum(week.images for week in summary.weeks))
    rows = [
        (
            attribute.replace("_", " ").capitalize(),
            f.name(group),
            "Withheld" if images is None else f"{images:,}",
            f.percent(None if images is None else images / total),
        )
        for attribute, cells in summary.population.items()
        for group, images in cells.items()
    ]
    note = f"Counts under {SMALLEST_CELL} are withheld, with any others that would give them away."
    table = Table(("Attribute", "Group", "Images", "Share"), rows, "stnn")
    return [Heading("Population"), table, Paragraph(note, quiet=True)] if rows else []
