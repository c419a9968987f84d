"""Page one: did anything change, where, of what kind, since when, how much, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from shiftaudit.plan import SOLE_PRODUCT
from shiftaudit.report import answers, charts, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import (
    Badge,
    Banner,
    Block,
    Card,
    Grid,
    GridRow,
    Heading,
    Link,
    Pairs,
    Paragraph,
    Table,
)
from shiftaudit.report.model import Entry, Event, Level, Observed, Report
from shiftaudit.report.wording import URGENT

_MOST_CARDS = 3
_MOST_WEEKS = 26


@dataclass(frozen=True)
class Item:
    """One thing to tell the reader: a finding, an event, or what late labels showed."""

    level: Level
    place: Link | str
    title: str
    facts: list[tuple[str, str]]
    scope: str
    is_shift: bool = False
    figures: Pairs = ()

    @property
    def where(self) -> str:
        if isinstance(self.place, str):
            return self.place
        return f"{self.place.text} ({self.place.aside})" if self.place.aside else self.place.text

    @property
    def badge(self) -> Badge:
        return (
            Badge("clear", "Noted")
            if (self.scope, self.level) == ("event", "clear")
            else wording.badge(self.level)
        )


def ranked(report: Report) -> list[tuple[Link, Entry]]:
    """The findings, worst first, each with the link to its evidence."""

    def order(entry: Entry) -> tuple[object, ...]:
        past = min((wording.rank(week.level) for week in entry.trend if week.level in URGENT), default=9)
        return (
            entry.scope != "overall" or report.kind != "comparison",
            wording.rank(level_in(report, entry)),
            entry.performance.order if entry.performance and entry.level in URGENT else (),
            entry.scope != "scanner",
            past,
        )

    entries = sorted(report.findings, key=order)
    places = map(wording.place, entries)
    return [
        (Link(name, f"#finding-{n}", aside), entries[n - 1])
        for n, (name, aside) in enumerate(places, start=1)
    ]


def level_in(report: Report, entry: Entry) -> Level:
    """An addendum of schema version 1 is about the labels, whatever the week's verdict was."""
    return _label_level(entry.observed) if _labels_only(report, entry) else wording.level(entry)


def _labels_only(report: Report, entry: Entry) -> bool:
    return report.kind == "addendum" and entry.performance is None


def outcome(report: Report) -> dict[str, str]:
    """The report in one line, for the ledger and the index."""
    items = _items(report)
    banner = _banner(report, items)
    titles = [item.title for item in _leading(items) if item.level in URGENT and item.scope != "overall"]
    return {"level": banner.level, "headline": ". ".join([banner.headline, *dict.fromkeys(titles)])}


def carded(report: Report) -> list[Item]:
    """The items that page one answers in full."""
    items = _items(report)
    if len(items) == 1:
        return items
    overall = [item for item in items if item.scope == "overall"]
    urgent = [item for item in items if item.level in URGENT and item.scope != "overall"]
    # A site's alarm usually repeats that of one of its scanners, and a scanner's that of the whole.
    if any(item.level in URGENT for item in overall):
        urgent = [item for item in urgent if not item.is_shift]
    elif any(item.scope == "scanner" for item in urgent):
        urgent = [item for item in urgent if item.scope != "site"]
    return [*overall, *urgent][:_MOST_CARDS]


def overview(report: Report) -> list[Block]:
    items, cards = _items(report), carded(report)
    banner = _banner(report, items)
    blocks: list[Block] = [banner, *(_card(item, banner) for item in cards)]
    grid = _grid(report)
    rest = [item for item in items if item not in cards]
    if grid:
        rest = [item for item in rest if not (item.is_shift and item.level == "clear")]
    # What calls for action comes before the grid, which may fill a page.
    pressing = [item for item in rest if item.level in URGENT] if grid else []
    blocks += _listing("Also needing attention", pressing) + grid
    return blocks + _listing("Also of note" if grid else "Other findings", rest[len(pressing) :])


def _card(item: Item, banner: Banner) -> Card:
    facts = [fact for fact in item.facts if not (item.figures and fact[0] in ("How much", "Since"))]
    return Card(
        item.badge, item.place, "" if item.title == banner.headline else item.title, item.figures, facts
    )


def _listing(title: str, items: Sequence[Item]) -> list[Block]:
    def brief(item: Item) -> str:
        facts = dict(item.facts)
        keys = ["Detail", "Measured", "Recommendation"] + ["Performance"] * (item.level != "clear")
        keys += ["Since", "How much"] if item.level != "clear" else []
        keys += ["What to do"] if item.level in URGENT or item.scope == "event" else []
        return " ".join([f"{item.title}.", *(facts[key] for key in keys if key in facts)])

    rows = [(item.badge, item.place, brief(item)) for item in items]
    return [Heading(title), Table(("Status", "Where", "What"), rows, "sst")] if rows else []


def _label_level(observed: Observed | None) -> Level:
    if observed and observed.concept_shift:
        return "alarm"
    return "clear" if observed and observed.concept_p_value is not None else "waiting"


def _event(event: Event) -> Item:
    title, action = wording.EVENTS[event.kind]
    facts = [("Detail", f.sentence(event.detail)), ("What to do", action)]
    return Item(event.level, wording.event_place(event), title, facts, "event")


def _items(report: Report) -> list[Item]:
    items = []
    for link, entry in ranked(report):
        if not _labels_only(report, entry):
            title, level = wording.phrases(entry).title, wording.level(entry)
            # Such a site only sums up its scanners, whose own advice is the one to follow.
            rolled_up = (
                report.kind == "weekly"
                and entry.scope != "scanner"
                and not (entry.explanation or entry.own_alarm)
            )
            facts = [("Detail", f.sentence(entry.rule))] if rolled_up else answers.answers(entry)
            scope = "scanner" if entry.own_alarm else "site" if rolled_up else entry.scope
            items.append(Item(level, link, title, facts, scope, True, answers.at_a_glance(entry)))
        if (
            (seen := entry.observed)
            and not entry.performance
            and (seen.concept_shift or report.kind == "addendum")
        ):
            title = answers.concept(seen).title
            items.append(Item(_label_level(seen), link, title, answers.label_answers(seen), entry.scope))
    return sorted([*items, *map(_event, report.events)], key=lambda item: wording.rank(item.level))


def _banner(report: Report, items: list[Item]) -> Banner:
    findings = [item for item in items if item.scope != "event"]
    if all(item.level == "waiting" for item in findings) and not any(item.level in URGENT for item in items):
        titles = {item.title for item in findings}
        headline = titles.pop() if len(titles) == 1 else "Nothing could be assessed"
        return Banner("waiting", headline, f"This is not an all-clear. {_tally(report)}".strip())
    return Banner(items[0].level, _headline(report, _leading(items)), _tally(report))


def _leading(items: list[Item]) -> list[Item]:
    """The worst items, without the sites that only repeat their scanners."""
    worst = [item for item in items if item.level == items[0].level]
    return [item for item in worst if item.scope != "site" or worst[0].scope != "scanner"]


def _headline(report: Report, worst: list[Item]) -> str:
    first = worst[0]
    if first.level == "clear":
        return wording.NO_CONCEPT_SHIFT.title if report.kind == "addendum" else "No shift found"
    if first.level == "waiting":
        return "No shift found, but not everything could be assessed"
    if first.scope == "overall":
        label = first.place.aside if isinstance(first.place, Link) else ""
        return f"{first.title} ({label})" if label else first.title
    if first.level == "watch":
        return f"No alarm, and {f.count(len(worst), 'thing')} to watch"
    noun = (
        "ongoing alarm" if first.level == "ongoing" else "new alarm" if report.kind == "weekly" else "alarm"
    )
    return f"{noun.capitalize()} on {first.where}" if len(worst) == 1 else f.count(len(worst), noun)


def _scanners(report: Report) -> list[list[tuple[Link, Entry]]]:
    """Each scanner's findings, worst first. A multi-label model gives it several."""
    groups = defaultdict(list)
    for link, entry in ranked(report):
        if entry.scope == "scanner":
            groups[entry.site, entry.name].append((link, entry))
    return list(groups.values())


def _tally(report: Report) -> str:
    worst = [level_in(report, entry) for (_, entry), *_ in _scanners(report)]
    counts = Counter(worst)
    phrases: dict[Level, str] = {
        "alarm": "newly in alarm" if report.kind == "weekly" else "in alarm",
        "ongoing": "still in alarm",
        "watch": "to watch",
        "waiting": "not assessed",
        "clear": "with no shift",
    }
    parts = [f"{counts[level]} {phrase}" for level, phrase in phrases.items() if counts[level]]
    text = f"Of {len(worst)} scanners: {f.series(parts)}." if len(parts) > 1 else ""
    if len(parts) == 1 and len(worst) > 1:
        text = f"{len(worst)} scanners, all {phrases[worst[0]]}."
    for entry in report.findings:
        if report.kind == "comparison" and entry.scope == "overall" and entry.target and entry.reference:
            sizes = f"{f.count(entry.target.patients, 'patient')} against {entry.reference.patients:,}"
            return f"{sizes} in the reference. {text}".strip()
    return text


def _grid_row(findings: list[tuple[Link, Entry]], weeks: list[str]) -> GridRow:
    link, worst = findings[0]
    name, site = wording.place(worst.model_copy(update={"label": None, "product": SOLE_PRODUCT}))
    history = sorted(
        (w for _, entry in findings for w in entry.trend), key=lambda w: -wording.rank(wording.level(w))
    )
    strip = charts.strip(weeks, sorted({week.week: week for week in history}.values(), key=lambda w: w.week))
    return GridRow(Link(name, link.to, site), strip, wording.badge(wording.level(worst)))


def _grid(report: Report) -> list[Block]:
    known = sorted({w.week for entry in report.findings if entry.scope == "scanner" for w in entry.trend})
    if report.kind != "weekly" or not known:
        return []
    weeks = f.weeks_between(f.monday(known[0]), f.monday(known[-1]))[-_MOST_WEEKS:]
    rows = [_grid_row(findings, weeks) for findings in _scanners(report)]
    return [
        Heading("Scanners by week"),
        Grid(charts.strip_axis(weeks), rows, [wording.badge(level) for level in wording.LEVELS]),
        Paragraph(
            "Worst first. A dark bar marks a software upgrade, and a gap a week with no result.", quiet=True
        ),
    ]
