"""The fleet's front page: how each product is doing, what is open, and a link to everything."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from shiftaudit.archive import fleet
from shiftaudit.archive.archive import Archived, episodes, in_force, reports_in
from shiftaudit.archive.decisions import describe
from shiftaudit.archive.ledger import LedgerEntry
from shiftaudit.archive.standing import Episode, EpisodeSpan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.report import formats as f
from shiftaudit.report import products, wording
from shiftaudit.report.document import (
    Banner,
    Block,
    Document,
    Heading,
    Link,
    Links,
    Paragraph,
    Row,
    Statement,
    Table,
    html,
)
from shiftaudit.report.places import findings

_MOST_WEEKS_CHARTED = 52
_NOTE = "A sign-off is a record, not an authenticated electronic signature."


def index_page(root: Path, entries: Sequence[LedgerEntry]) -> bytes:
    reports = reports_in(root, entries)
    weekly = list(in_force(reports).values())
    blocks: list[Block]
    try:
        blocks = _standing(reports, entries) if weekly else [Paragraph("No week has been audited yet.")]
    except ShiftAuditError as error:  # A lost state must not keep a decision out of the ledger.
        blocks = [Banner("waiting", "How the fleet stands cannot be shown", str(error))]
    blocks += [*_unsigned(weekly, entries), *_summaries(entries), *_reports(entries), *_decisions(entries)]
    links = [Link("Latest report", _address(weekly[-1].id), weekly[-1].week)] if weekly else []
    links += [Link(b.text, f"#{b.anchor}") for b in blocks if isinstance(b, Heading) and b.anchor]
    about = [f"As of the week of {f.week_days(weekly[-1].week)}"] if weekly else []
    subtitle = " \u00b7 ".join([*about, f"updated {f.moment(entries[-1].time)}"])
    page = Document(
        "Monitoring reports", "Is each product working?", subtitle, entries[-1].time, blocks, links
    )
    return html(page, **{"ledger-entries": len(entries)})


def _address(report_id: str, form: str = "html") -> str:
    return f"{report_id}/report.{form}"


def _standing(reports: Sequence[Archived], entries: Sequence[LedgerEntry]) -> list[Block]:
    pages, addenda = (
        [fleet.WeekPage(r.week, _address(r.id), r.standing) for r in in_force(reports, kind).values()]
        for kind in ("weekly", "addendum")
    )
    last, spans = pages[-1], episodes(reports, entries)
    still_open = [span for span in spans if span.open]
    shown = {r.id for kind in ("weekly", "addendum") for r in in_force(reports, kind).values()}
    since = pages[-_MOST_WEEKS_CHARTED:][0].week
    trends = fleet.trends([r.standing for r in reports if r.id in shown and r.week >= since])
    return [
        *map(products.banner, last.standing.answers),
        Heading(wording.open_alarms(span.now.level for span in still_open)),
        *_open(last, still_open),
        *fleet.grid(pages, addenda),
        Heading("Performance over time"),
        *fleet.trend_charts(trends, last.week),
        *_earlier([span for span in spans if not span.open]),
    ]


def _open(last: fleet.WeekPage, still_open: Sequence[EpisodeSpan]) -> list[Block]:
    """Alarms that differ only in the finding share a line."""
    alike: dict[tuple[str, object], list[Episode]] = defaultdict(list)
    for span in sorted(
        still_open, key=lambda s: (s.now.ground not in wording.HARMS, wording.rank(s.now.level))
    ):
        one = span.now
        alike[wording.continuing(span.continues), (*one.topic[:3], one.level, one.plain, one.raised)].append(
            one
        )
    rows: list[Row] = [
        (
            wording.alarm_badge(first.level),
            _link(last, first, [one.topic.label for one in (first, *rest) if one.topic.label]),
            Statement(f"{first.plain}.", f"{continuing} {first.action}".strip()),
            first.raised,
        )
        for (continuing, _), (first, *rest) in alike.items()
    ]
    return [Table(("Status", "Where", "What, and what to do", "Raised"), rows, "ssts")] if rows else []


def _link(page: fleet.WeekPage, episode: Episode, labels: list[str]) -> Link:
    (scope, name), product = (
        page.standing.place(episode),
        page.standing.products.get(episode.topic.product or ""),
    )
    audited = product and episode.topic.kind in ("shift", "pooled_labels")
    to = page.to(scope, name, product) if product and audited and episode.level != "waiting" else page.address
    return Link(f.name(name), to, wording.aside(scope, product, findings(labels)))


def _earlier(spans: Sequence[EpisodeSpan]) -> list[Block]:
    rows = [
        (
            Link(f.name(span.where), _address(span.report)),
            span.latest.plain,
            span.first.raised,
            span.last_week,
            wording.ending(span.continued_as, span.ended_by),
        )
        for span in reversed(spans)
    ]
    table = Table(("Where", "What", "Raised", "Last seen", "Then"), rows, "ttsss")
    return [Heading(f.count(len(rows), "earlier alarm")), table] if rows else []


def _unsigned(weekly: Sequence[Archived], entries: Sequence[LedgerEntry]) -> list[Block]:
    signed = {entry.content["report"] for entry in entries if entry.kind == "sign-off"}
    links = [Link(report.id, _address(report.id)) for report in reversed(weekly) if report.id not in signed]
    return [Heading(f"{f.count(len(links), 'week')} not yet signed off"), Links(links)] if links else []


def _summaries(entries: Sequence[LedgerEntry]) -> list[Block]:
    rows = [
        (
            Link(f.days(*map(date.fromisoformat, said["period"])), _address(said["id"])),
            f"{said['headline']}.",
            Link("PDF", _address(said["id"], "pdf")),
        )
        for said in (entry.content for entry in reversed(entries) if entry.kind == "summary")
    ]
    return (
        [Heading("Summaries", anchor="summaries"), Table(("Period", "Finding", "Print"), rows, "sts")]
        if rows
        else []
    )


def _reports(entries: Sequence[LedgerEntry]) -> list[Block]:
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
                said["id"],
                _address(said["id"]),
                "Addendum" if said["kind"] == "addendum" else f.week_days(said["week"]),
            ),
            wording.badge(*map(said["outcome"].get, ("level", "status", "basis"))),
            " ".join([*notes[said["id"]], f.sentence(said["outcome"]["headline"])]),
            Link("PDF", _address(said["id"], "pdf")),
        )
        for said in sorted(reports, key=lambda report: report["week"])[::-1]
    ]
    table = Table(("Report", "Status", "Finding", "Print"), rows, "ssts")
    return [Heading("Every report", anchor="reports"), table] if rows else []


def _decisions(entries: Sequence[LedgerEntry]) -> list[Block]:
    rows = [
        (f.moment(e.time), describe(e.kind, e.content), str(e.content.get("by", "")), str(e.number))
        for e in reversed(entries)
        if e.kind not in ("report", "summary")
    ]
    table = Table(("When", "What", "By", "Entry"), rows, "stsn")
    return [Heading("Decisions", anchor="decisions"), table, Paragraph(_NOTE, quiet=True)] if rows else []
