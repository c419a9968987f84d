"""The fleet over the weeks, for the index and for each weekly report: a grid of links, and charts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shiftaudit.archive.standing import (
    FleetStanding,
    MeasuredFinding,
    ScannerStanding,
    product_names,
    renamed,
)
from shiftaudit.report import charts, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import Badge, Block, Figure, Figures, Grid, GridRow, Heading, Link, Paragraph
from shiftaudit.report.model import Record
from shiftaudit.report.performance import Status

MOST_WEEKS = 26
_MOST_CHARTS = 3
"""For each product."""


class Trend(Record):
    """One finding's measured performance over time."""

    product: str
    label: str | None = None
    scanner: str | None = None
    """Absent for the labelled scanners together."""
    worse: bool
    """Whether labels showed a loss in any of these weeks."""
    weeks: dict[str, dict[str, float]]
    """Sensitivity and specificity, by week."""


@dataclass(frozen=True)
class WeekPage:
    """One week's report or addendum in force."""

    week: str
    address: str
    """From the page that links to it, and empty for that page itself."""
    standing: FleetStanding

    def to(self, scope: str, name: str, product: str) -> str:
        """The address of a place's evidence. A report of the first release has no such anchors."""
        return self.address + f"#{wording.anchor(scope, name, product)}" * bool(self.standing.answers)


def grid(pages: Sequence[WeekPage], addenda: Sequence[WeekPage]) -> list[Block]:
    """Products by scanners by weeks, from pages in order of week. A scanner goes by its newest name."""
    weeks = f.weeks_between(f.monday(pages[0].week), f.monday(pages[-1].week))[-MOST_WEEKS:]
    pages, ids = [page for page in pages if page.week in weeks], renamed(page.standing for page in pages)
    scanners = {ids.get(key, key): s for page in pages for key, s in page.standing.scanners.items()}
    products = {key: name for page in pages for key, name in page.standing.products.items()}
    if not (cells := _cells(pages, addenda, ids)):
        return []
    blocks: list[Block] = [Heading("Scanners by week")]
    worst_first = {answer.product: n for n, answer in enumerate(pages[-1].standing.answers)}
    in_order = sorted(cells, key=lambda one: worst_first.get(products.get(one) or one, len(worst_first)))
    for product in in_order:
        rows = [_row(scanners[key], by_week, weeks) for key, by_week in cells[product].items()]
        order = [*wording.MARKS, None]
        rows.sort(key=lambda row: (order.index(row.badge.level if row.badge else None), row.place.text))
        title = f.name(wording.product_name(products.get(product, product)) or "")
        key = [Badge(*mark) for mark in wording.MARKS.items()] if product == in_order[-1] else []
        blocks.append(Grid(title, charts.strip_axis(weeks), rows, key))
    return blocks


def _cells(
    pages: Sequence[WeekPage], addenda: Sequence[WeekPage], ids: Mapping[str, str]
) -> dict[str, dict[str, dict[str, charts.GridCell]]]:
    """By product id, scanner id and week. No week stays green once late labels show that it was not."""
    by_name = {s.name: ids.get(key, key) for page in pages for key, s in page.standing.scanners.items()}
    failed = {
        (page.week, one.product, by_name.get(one.scanner)): page.to("scanner", one.scanner, one.product)
        for page in addenda
        for one in page.standing.readings
        if one.worse and one.scanner
    }
    cells: dict[str, dict[str, dict[str, charts.GridCell]]] = defaultdict(lambda: defaultdict(dict))
    for page in pages:
        standing, unproven, measured = page.standing, set(page.standing.unproven), set(page.standing.measured)
        for key, scanner in standing.scanners.items():
            for product, level in scanner.levels.items():
                name, today = standing.products.get(product, product), ids.get(key, key)
                status: Status = "unknown" if (scanner.name, name) in unproven else "holding"
                tone = wording.tone(level, status, "measured" if (scanner.name, name) in measured else None)
                cell = charts.GridCell(tone, page.to("scanner", scanner.name, name), key in standing.upgraded)
                # The newest week's report has all the labels itself.
                late = failed.get((page.week, name, today)) if page is not pages[-1] else None
                if late and level not in wording.URGENT:
                    cell = cell._replace(level="ongoing", to=late)
                cells[product][today][page.week] = cell
    return cells


def _row(scanner: ScannerStanding, cells: Mapping[str, charts.GridCell], weeks: Sequence[str]) -> GridRow:
    newest = cells[max(cells)]
    link = Link(f.name(scanner.name), newest.to, "" if scanner.site in scanner.name else f.name(scanner.site))
    said = wording.LEVELS["clear" if newest.level in ("unproven", "estimated") else newest.level]
    return GridRow(
        link, charts.strip(weeks, cells), Badge(newest.level, said) if weeks[-1] in cells else None
    )


def trends(standings: Sequence[FleetStanding]) -> list[Trend]:
    """From standings in the order written, so that a later one on the same week counts."""
    ids = renamed(standings)
    names = {ids.get(key, key): s.name for standing in standings for key, s in standing.scanners.items()}
    today = {
        s.name: names[ids.get(key, key)] for standing in standings for key, s in standing.scanners.items()
    }
    readings: dict[tuple[str, str | None, str | None], dict[str, MeasuredFinding]] = defaultdict(dict)
    products = product_names(standings)
    for one in (one for standing in standings for one in standing.readings):
        scanner = one.scanner and today.get(one.scanner, one.scanner)
        by_week = readings[products.get(one.product, one.product), one.label, scanner]
        # A scanner that is retired, or gets a new baseline, drops out of later pools of the same weeks.
        if one.scanners >= by_week.get(one.week, one).scanners:
            by_week[one.week] = one
    return [
        Trend(
            product=product,
            label=label,
            scanner=scanner,
            worse=any(one.worse for one in own.values()),
            weeks={week: own[week].shares for week in sorted(own)},
        )
        for (product, label, scanner), own in readings.items()
    ]


def trend_charts(all_trends: Sequence[Trend], last_week: str) -> list[Block]:
    """For each product, first wherever it has been worse, and then as a whole."""
    figures = []
    for product in dict.fromkeys(trend.product for trend in sorted(all_trends, key=lambda t: not t.worse)):
        own = [trend for trend in all_trends if trend.product == product]
        own = [trend for trend in own if len(trend.weeks) > 1] or own
        for trend in sorted(own, key=lambda t: (not t.worse, t.scanner is not None))[:_MOST_CHARTS]:
            where = f.name(trend.scanner or "Labelled scanners together")
            title = wording.named(where, wording.aside("scanner", product, trend.label))
            week, shares = max(trend.weeks.items(), key=lambda pair: pair[0])
            latest = f.series([f"{name} was {f.percent(share)}" for name, share in shares.items()])
            caption = f"In {f.short_week(week)}, {latest}." if shares else ""
            figures.append(Figure(title, charts.accuracy(trend.weeks, last_week), caption))
    if not figures:
        note = (
            "No week has labels, so nothing is measured. \u201cshiftaudit review\u201d picks cases to read."
        )
        return [Paragraph(note, quiet=True)]
    note = "Each point is measured on the labels of its week and of the weeks before it."
    return [Figures(figures), Paragraph(note, quiet=True)]
