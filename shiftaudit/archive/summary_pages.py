"""The pages of a period's summary."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from shiftaudit.archive import fleet
from shiftaudit.archive.archive import Archive
from shiftaudit.archive.links import TO_INDEX, to_report
from shiftaudit.archive.seal import write_sealed
from shiftaudit.archive.summary_model import AlarmTotal, Summary
from shiftaudit.report import charts, products, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import (
    Block,
    Bullets,
    Document,
    Facts,
    Figure,
    Figures,
    Heading,
    Link,
    Links,
    Paragraph,
    Row,
    Statement,
    Table,
)
from shiftaudit.report.model import Level
from shiftaudit.report.pages import coverage
from shiftaudit.report.performance import STATUSES
from shiftaudit.report.render import render
from shiftaudit.report.sections import pooled_row
from shiftaudit.report.withholding import SMALLEST_CELL

_RANGES = (
    "Sensitivity and specificity are shown with their likely ranges. "
    "A row for several scanners has the status of the worst."
)


def write_summary(summary: Summary, folder: Path) -> None:
    """Write its three forms to a folder of its own, to be sent on."""
    write_sealed(render(summary, summary_document(summary)), folder)


def file_summary(summary: Summary, archive: Archive) -> Path:
    """Seal it in the archive, where the index links to it, and return its folder."""
    forms = render(summary, summary_document(summary, filed=True))
    return archive.file_summary(summary.first_day, summary.last_day, headline(summary), forms)


def headline(summary: Summary) -> str:
    if not summary.alarms:
        return "No alarm in this period"
    still_open = sum(alarm.open for alarm in summary.alarms)
    return f"{f.count(len(summary.alarms), 'alarm')} in this period, {still_open or 'none'} still open"


def summary_document(summary: Summary, *, filed: bool = False) -> Document:
    """A summary that is `filed` in the archive links to the index and to its reports."""
    decisions = [(f.day(made.day), made.text, str(made.entry)) for made in summary.decisions]
    images, last = sum(week.images for week in summary.weeks), summary.weeks[-1].week
    extent = (
        f"{f.count(images, 'image')} from {f.count(len(summary.scanners), 'scanner')}, "
        f"in {f.count(len(summary.weeks), 'weekly report')}. The last is on the week of {f.week_days(last)}"
    )
    reports = [Link(week.report, to_report(week.report)) for week in summary.weeks]
    blocks: list[Block] = [
        Paragraph(extent + (", and says:" if summary.answers else ".")),
        *map(products.banner, summary.answers),
        *_alarms(summary),
        *_performance(summary),
        Heading("Gaps"),
        Bullets(
            _gaps(summary) or ["None: every week was reported and signed off, and every scanner measured."]
        ),
        *coverage(summary.coverage),
        *_events(summary),
        *_volumes(summary),
        *_population(summary),
        Heading("Decisions"),
        Table(("Recorded", "Decision", "Entry"), decisions, "stn") if decisions else Paragraph("None."),
        *((Heading("Weekly reports"), Links(reports)) if filed else ()),
        Heading("Terms"),
        Facts(wording.GLOSSARY),
        Heading("Provenance"),
        Facts(
            [("Ledger head", summary.ledger_head), *((w.report, w.hash) for w in summary.weeks)], code=True
        ),
        Paragraph(wording.STANDING, quiet=True),
    ]
    subtitle = f"In aggregate only \u00b7 written {f.moment(summary.created)}"
    title = f"Monitoring from {f.days(summary.first_day, summary.last_day)}"
    links = [TO_INDEX, Link("PDF", "report.pdf")] if filed else []
    return Document("Periodic summary", title, subtitle, summary.created, blocks, links)


def _alarms(summary: Summary) -> list[Block]:
    def row(alarm: AlarmTotal) -> Row:
        said = [
            f"Since about {f.week_start(alarm.onset)}." if alarm.onset else "",
            wording.continuing(alarm.continues),
            alarm.action if alarm.open else f"{wording.ending(alarm.continued_as, alarm.ended_by)}.",
        ]
        raised = f"Before {alarm.first_week}" if alarm.earlier else alarm.first_week
        return (
            f.name(alarm.where),
            Statement(f"{alarm.plain}.", " ".join(filter(None, said))),
            raised,
            alarm.last_week,
        )

    blocks: list[Block] = [Heading(headline(summary))]
    for title, is_open in (("Still open", True), ("Earlier", False)):
        if rows := [row(alarm) for alarm in summary.alarms if alarm.open == is_open]:
            blocks += [
                Heading(title, minor=True),
                Table(("Where", "What", "Raised", "Last seen"), rows, "stss"),
            ]
    return blocks


def _performance(summary: Summary) -> list[Block]:
    """Of a product with many findings, a scanner is listed only where it is not holding."""
    shown = [
        one for one in summary.performance if not (one.label and one.scanner and not one.measured.failures)
    ]
    rows: list[Row] = [
        (
            Link(
                f.name(one.scanner or _pool(one.scanners or 1, len(summary.scanners))),
                "",
                wording.aside("scanner", one.product, one.label),
            ),
            wording.status(one.status, one.basis),
            f.week_span(one.measured.first_week, one.measured.last_week),
            *pooled_row(one.measured),
        )
        for one in sorted(shown, key=lambda one: (STATUSES.index(one.status), one.product, one.scanner or ""))
    ]
    columns = ("Where", "Status", "Weeks", "Labelled", "Missed", "Sensitivity", "Specificity")
    blocks: list[Block] = [Heading("Measured performance")]
    if rows:
        blocks += [Table(columns, rows, "tssnnnn"), Paragraph(_RANGES, quiet=True)]
    if named := sorted({wording.subject(one.product) for one in shown if one.from_reports}):
        note = f"For {f.series(named)}, some labels are model-labelled, from report text, so the figures are "
        blocks.append(Paragraph(f"{note}agreement with reports, and not accuracy.", quiet=True))
    return blocks + (
        fleet.trend_charts(summary.trends, summary.weeks[-1].week) if summary.trends or not rows else []
    )


def _pool(labelled: int, scanners: int) -> str:
    return "All scanners" if labelled == scanners else f"{labelled:,} of {scanners:,} scanners"


def _events(summary: Summary) -> list[Block]:
    rows = [(f.name(e.where), wording.EVENTS[e.kind], _ranges(e.weeks)) for e in summary.events]
    return [Heading("Events"), Table(("Where", "What", "Weeks"), rows, "stt")] if rows else []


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
    if lost := [f.day(made.day) for made in summary.decisions if made.kind == "loss"]:
        gaps.append(
            f"A loss of stored data was accepted on {f.series(list(dict.fromkeys(lost)))}. "
            "Reports from before it may no longer be reproduced."
        )
    measured = {one.scanner for one in summary.performance}
    if unmeasured := sum(scanner.scanner not in measured for scanner in summary.scanners):
        gaps.append(
            f"No labels, and so no measured performance, on {unmeasured:,} of "
            f"{f.count(len(summary.scanners), 'scanner')}."
        )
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
