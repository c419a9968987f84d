"""The page that lists an archive, made from the ledger alone."""

from collections import defaultdict
from collections.abc import Sequence

from shiftaudit.archive.decisions import describe
from shiftaudit.archive.ledger import LedgerEntry
from shiftaudit.report import formats as f
from shiftaudit.report import wording
from shiftaudit.report.document import Block, Document, Heading, Link, Paragraph, Table, html


def index_page(entries: Sequence[LedgerEntry]) -> bytes:
    reports = [entry.content for entry in entries if entry.kind == "report"]
    notes = defaultdict(list)
    for entry in entries:
        if entry.kind == "sign-off":
            notes[entry.content["report"]].append(f"Signed off by {f.name(entry.content['by'])}.")
        elif entry.kind == "report" and entry.content["supersedes"]:
            notes[entry.content["supersedes"]].insert(0, f"Superseded by {entry.content['id']}.")
    rows = [
        (
            Link(
                report["id"],
                f"{report['id']}/report.html",
                "Late labels" if report["kind"] == "addendum" else f.week_days(report["week"]),
            ),
            wording.badge(report["outcome"]["level"]),
            " ".join([f"{report['outcome']['headline']}.", *notes[report["id"]]]),
            Link("PDF", f"{report['id']}/report.pdf"),
        )
        for report in sorted(reports, key=lambda report: report["week"])[::-1]
    ]
    decisions = [
        (
            f.moment(entry.time),
            describe(entry.kind, entry.content),
            str(entry.content.get("by", "")),
            str(entry.number),
        )
        for entry in reversed(entries)
        if entry.kind != "report"
    ]
    blocks: list[Block] = [
        Table(("Report", "Status", "Finding", "Print"), rows, "ssts") if rows else Paragraph("No report yet.")
    ]
    if decisions:
        blocks += [Heading("Decisions"), Table(("When", "What", "By", "Entry"), decisions, "stsn")]
    blocks.append(Paragraph("A sign-off is a record, not an authenticated electronic signature.", quiet=True))
    subtitle = f"{f.count(len(reports), 'report')} \u00b7 updated {f.moment(entries[-1].time)}"
    page = Document("Archive", "Monitoring reports", subtitle, entries[-1].time, blocks)
    return html(page, **{"ledger-entries": len(entries)})
