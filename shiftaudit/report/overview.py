"""Page one: did anything change, where, of what kind, since when, how much, and what to do next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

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
            entry.scope != "overall",
            wording.rank(level_in(report, entry)),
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
    """An addendum is about the labels, whatever the week's verdict was."""
    return _label_level(entry.observed) if report.kind == "addendum" else wording.level(entry)


def outcome(report: Report) -> dict[str, str]:
    """The report in one line, for the ledger and the index."""
    banner = _banner(report, _items(report))
    return {"level": banner.level, "headline": banner.headline}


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
    blocks: list[Block] = [_banner(report, items)]
    blocks += [Card(item.badge, item.place, item.title, item.facts) for item in cards]
    grid = _grid(report)
    rest = [item for item in items if item not in cards]
    if grid:
        rest = [item for item in rest if not (item.is_shift and item.level == "clear")]
    # What calls for action comes before the grid, which may fill a page.
    pressing = [item for item in rest if item.level in URGENT] if grid else []
    blocks += _listing("Also needing attention", pressing) + grid
    return blocks + _listing("Also of note" if grid else "Other findings", rest[len(pressing) :])


def _listing(title: str, items: Sequence[Item]) -> list[Block]:
    def brief(item: Item) -> str:
        facts = dict(item.facts)
        keys = ["Detail", "Measured"]
        keys += ["Since", "How much"] if item.level != "clear" else []
        keys += ["What to do"] if item.level in URGENT or item.scope == "event" else []
        since = {"Since": f"Since a{facts.get('Since', '')[1:]}"}
        return " ".join([f"{item.title}.", *((facts | since)[key] for key in keys if key in facts)])

    rows = [(item.badge, item.place, brief(item)) for item in items]
    return [Heading(title), Table(("Status", "Where", "What"), rows, "sst")] if rows else []


def _label_level(observed: Observed | None) -> Level:
    if observed and observed.concept_shift:
        return "alarm"
    return "clear" if observed and observed.concept_p_value is not None else "waiting"


def _event(event: Event) -> Item:
    title, action = wording.EVENTS[event.kind]
    facts = [("Detail", f.sentence(event.detail)), ("What to do", action)]
    return Item(event.level, f.name(event.name), title, facts, "event")


def _items(report: Report) -> list[Item]:
    items = []
    for link, entry in ranked(report):
        if report.kind != "addendum":
            title = wording.phrases(entry).title
            items.append(Item(wording.level(entry), link, title, answers.answers(entry), entry.scope, True))
        if (seen := entry.observed) and (seen.concept_shift or report.kind == "addendum"):
            title = answers.concept(seen).title
            items.append(Item(_label_level(seen), link, title, answers.label_answers(seen), entry.scope))
    return sorted([*items, *map(_event, report.events)], key=lambda item: wording.rank(item.level))


def _banner(report: Report, items: list[Item]) -> Banner:
    findings = [item for item in items if item.scope != "event"]
    level = items[0].level if items else "waiting"
    if not findings and level not in URGENT:
        return Banner(
            "waiting", "Nothing could be assessed", "There was no data to test. This is not an all-clear."
        )
    return Banner(level, _headline(report, level, items), _tally(report))


def _headline(report: Report, level: Level, items: list[Item]) -> str:
    worst = [item for item in items if item.level == level]
    distinct = [item for item in worst if item.scope != "site"] if worst[0].scope == "scanner" else worst
    if level in URGENT:
        if worst[0].scope == "overall":
            label = worst[0].place.aside if isinstance(worst[0].place, Link) else ""
            return f"{worst[0].title} ({label})" if label else worst[0].title
        if len(distinct) == 1:
            lead = "New alarm" if report.kind == "weekly" else "Alarm"
            return f"{lead if level == 'alarm' else 'Alarm continues'} on {worst[0].where}"
        places = len({item.where for item in distinct})
        what = "Earlier alarms continue" if level == "ongoing" else "New alarms"
        return f"{what if report.kind == 'weekly' else 'Alarms'} in {f.count(places, 'place')}"
    if level == "watch":
        return f"No alarm, and {f.count(len(distinct), 'thing')} to watch"
    if level == "clear":
        return wording.NO_CONCEPT_SHIFT.title if report.kind == "addendum" else "No shift found"
    if any(item.level == "clear" and item.scope != "event" for item in items):
        return "No shift found, but not everything could be assessed"
    return (
        f"{worst[0].title}: this is not an all-clear" if len(worst) == 1 else "Nothing could be assessed yet"
    )


def _tally(report: Report) -> str:
    worst: dict[tuple[str | None, str], Level] = {}
    for entry in report.findings:
        if entry.scope == "scanner":
            key, level = (entry.site, entry.name), level_in(report, entry)
            worst[key] = min(worst.get(key, level), level, key=wording.rank)
    counts = Counter(worst.values())
    phrases: dict[Level, str] = {
        "alarm": "with a new alarm" if report.kind == "weekly" else "with an alarm",
        "ongoing": "with an ongoing alarm",
        "watch": "to watch",
        "waiting": "not assessed",
        "clear": "with no shift found",
    }
    parts = [f"{counts[level]} {phrase}" for level, phrase in phrases.items() if counts[level]]
    sentences = [f"Of {len(worst)} scanners: {f.series(parts)}."] if len(worst) > 1 else []
    if report.kind == "comparison":
        sentences[:0] = [
            f"{f.count(e.target.patients, 'patient')} compared with {e.reference.patients:,} in the reference."
            for e in report.findings
            if e.scope == "overall" and e.target and e.reference
        ][:1]
    return " ".join(sentences)


def _grid(report: Report) -> list[Block]:
    scanners = [(link, entry) for link, entry in ranked(report) if entry.scope == "scanner"]
    known = sorted({week.week for _, entry in scanners for week in entry.trend})
    if report.kind != "weekly" or not known:
        return []
    weeks = f.weeks_between(f.monday(known[0]), f.monday(known[-1]))[-_MOST_WEEKS:]
    rows = [
        GridRow(link, charts.strip(weeks, entry.trend), wording.badge(wording.level(entry)))
        for link, entry in scanners
    ]
    return [
        Heading("Scanners by week"),
        Grid(charts.strip_axis(weeks), rows, [wording.badge(level) for level in wording.LEVELS]),
        Paragraph(
            "Worst first. A dark bar marks a software upgrade, and a gap a week with no result.", quiet=True
        ),
    ]
