"""The fleet over the weeks, for the index and for each weekly report: a grid of links, and charts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from shiftaudit.archive.standing import Reading, Standing, renamed
from shiftaudit.report import charts, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import Block, Figure, Figures, Grid, GridRow, Heading, Link, Paragraph
from shiftaudit.report.model import Record

MOST_WEEKS = 26
_MOST_CHARTS = 3
"""For each product."""


class Trend(Record):
    """One finding's measured performance over time."""

    product: str
    label: str | None = None
    scanner: str | None = None
    """Absent for all scanners together."""
    worse: bool
    """Whether labels showed a loss in any of these weeks."""
    weeks: dict[str, dict[str, float]]
    """Sensitivity and specificity, by week."""


@dataclass(frozen=True)
class Page:
    """One week's report in force."""

    week: str
    address: str
    """From the page that links to it, and empty for that page itself."""
    standing: Standing

    def to(self, scope: str, name: str, product: str) -> str:
        """The address of a place's evidence. A report of the first release has no such anchors."""
        return self.address + f"#{wording.anchor(scope, name, product)}" * bool(self.standing.answers)


def grid(pages: Sequence[Page]) -> list[Block]:
    """Products by scanners by weeks, from pages in order of week. A scanner goes by its newest name."""
    if not pages:
        return []
    weeks = f.weeks_between(f.monday(pages[0].week), f.monday(pages[-1].week))[-MOST_WEEKS:]
    ids, last = renamed(page.standing for page in pages), pages[-1]
    cells: dict[str, dict[str, dict[str, charts.Cell]]] = defaultdict(lambda: defaultdict(dict))
    scanners, products = {}, {}
    for page in (page for page in pages if page.week in weeks):
        standing = page.standing
        products |= standing.products
        for key, scanner in standing.scanners.items():
            scanners[ids.get(key, key)] = scanner
            for product, level in scanner.levels.items():
                to = page.to("scanner", scanner.name, standing.products.get(product, product))
                cells[product][ids.get(key, key)][page.week] = charts.Cell(
                    level, to, key in standing.upgraded
                )
    if not cells:
        return []
    blocks: list[Block] = [Heading("Scanners by week")]
    for product, own in cells.items():
        rows = []
        for key, by_week in own.items():
            scanner, newest = scanners[key], by_week[max(by_week)]
            link = Link(
                f.name(scanner.name), newest.to, "" if scanner.site in scanner.name else f.name(scanner.site)
            )
            badge = wording.badge(newest.level) if last.week in by_week else None
            rows.append(GridRow(link, charts.strip(weeks, by_week), badge))
        rows.sort(
            key=lambda row: (
                wording.rank(row.badge.level) if row.badge else len(wording.LEVELS),
                row.place.text,
            )
        )
        title = f.name(wording.product_name(products.get(product, product)) or "")
        key_ = [wording.badge(level) for level in wording.LEVELS] if product == list(cells)[-1] else []
        blocks.append(Grid(title, charts.strip_axis(weeks), rows, key_))
    note = "Each mark links to its week. A dark bar is a software upgrade, and a gap a week not monitored."
    return [*blocks, Paragraph(note, quiet=True)]


def trends(weeks: Sequence[tuple[str, Standing]]) -> list[Trend]:
    """From standings in the order written, so that a later one on the same week counts."""
    ids = renamed(standing for _, standing in weeks)
    names = {ids.get(key, key): s.name for _, standing in weeks for key, s in standing.scanners.items()}
    today = {
        s.name: names[ids.get(key, key)] for _, standing in weeks for key, s in standing.scanners.items()
    }
    readings: dict[tuple[str, str | None, str | None], dict[str, Reading]] = defaultdict(dict)
    for week, standing in weeks:
        for one in standing.readings:
            readings[one.product, one.label, one.scanner and today.get(one.scanner, one.scanner)][week] = one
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
    figures, drawn = [], Counter[str]()
    for trend in sorted(all_trends, key=lambda trend: (not trend.worse, trend.scanner is not None)):
        drawn[trend.product] += 1
        if drawn[trend.product] <= _MOST_CHARTS:
            title = f.name(trend.scanner or "All scanners together")
            where = f.capital(wording.named(wording.subject(trend.product), f.name(trend.label or ""))) + "."
            figures.append(Figure(title, charts.accuracy(trend.weeks, last_week), where))
    if not figures:
        note = (
            "No week has labels, so nothing is measured. \u201cshiftaudit review\u201d picks cases to read."
        )
        return [Paragraph(note, quiet=True)]
    note = "Each point is measured on the labels of its week and of the weeks before it."
    return [Figures(figures), Paragraph(note, quiet=True)]
