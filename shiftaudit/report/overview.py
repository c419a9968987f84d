"""Page one of a week: is each product working, and if not, where, since when, why, and who should act."""

from collections.abc import Sequence

from shiftaudit.report import cards, products, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import Banner, Block, Heading, Paragraph, Table
from shiftaudit.report.model import Level, Report
from shiftaudit.report.places import Place, places_of
from shiftaudit.report.sections import measured_table

# What one A4 sheet holds, and the most that each part takes of it, in millimetres.
_SHEET, _BANNER, _CARD, _LINE = 222, 25, 68, 14
_MOST_UNSETTLED = 10
"""Beyond this, places with no shift are only counted on page one."""
_COLUMNS = ("Status", "Where", "What, and what to do")


def outcome(report: Report) -> dict[str, str]:
    """The report in one line, for the ledger, the index and `status`."""
    levels: list[Level] = [place.level for place in places_of(report)]
    level = wording.worst(levels + ["watch" for _ in report.alarms])
    count = [f"{wording.open_alarms(a.level for a in report.alarms)}."] if report.kind == "weekly" else []
    headline = " ".join([*count, *(answer.sentence for answer in report.answers)])
    return {
        "level": level,
        "status": report.answers[0].status if report.answers else "unknown",
        "headline": headline,
    }


def overview(report: Report, places: list[Place]) -> tuple[list[Block], list[Block]]:
    """What goes on the first sheet, and the lists for which it has no room."""
    banners = list(map(products.banner, report.answers)) or [
        Banner("waiting", "Nothing could be assessed", "This is not an all-clear.")
    ]
    pressing = [place for place in places if place.alarms or place.level in wording.URGENT]
    troubled = {place.name for place in pressing}
    # What else happened to a scanner in alarm belongs to that alarm, and has no status of its own.
    folded = [p for p in places if p not in pressing and p.product is None and p.name in troubled]
    room = _SHEET - _BANNER * len(banners)
    shown = _cards_that_fit(len(pressing), room)
    lines = max((room - _CARD * shown) // _LINE, 0)

    first: list[Block] = [*banners, *_heading(report)]
    for place in pressing[:shown]:
        also = [event for other in folded if other.name == place.name for event in other.events]
        first.append(cards.card(report, place, also))
    first += _table(pressing[shown : shown + lines])
    rest: list[Block] = []
    if more := pressing[shown + lines :]:
        first.append(Paragraph(f"{len(more):,} more follow, under \u201cAlso in alarm\u201d.", quiet=True))
        rest += [Heading("Also in alarm", new_sheet=True), *_table(more)]
    if report.kind == "addendum":
        worst = [place.entries[0] for place in places if place.entries]
        rest += [Heading("What the labels show"), *measured_table(worst)]
    elif noted := [p for p in places if p not in pressing and p not in folded and _is_of_note(p)]:
        fits = len(pressing) - shown + len(noted) < lines
        (first if fits else rest).extend(_of_note(noted))
    return first, rest


def _cards_that_fit(wanted: int, room: int) -> int:
    """A card gives way to lines for the other places, but the worst always has one."""
    fitting = (n for n in range(wanted, 1, -1) if _CARD * n + _LINE * (wanted - n) <= room)
    return next(fitting, min(wanted, 1))


def _heading(report: Report) -> list[Block]:
    if report.kind == "weekly":
        return [Heading(wording.open_alarms(alarm.level for alarm in report.alarms))]
    note = (
        f"Labels arrived or changed after the report on {f.week_days(str(report.week))} was sealed. "
        "Only the scanners with enough labels of that week are here. "
        "Any alarm that they raise is counted in the newest weekly report."
    )
    return [Paragraph(note, quiet=True)]


def _of_note(noted: Sequence[Place]) -> list[Block]:
    listed = [place for place in noted if place.level != "clear" or place.events]
    if (unsettled := len(noted) - len(listed)) <= _MOST_UNSETTLED:
        return [Heading("Also of note"), *_table(noted)]
    text = (
        f"In {unsettled:,} places no shift was found, but performance is not known. "
        "The evidence says how many cases to read for each."
    )
    return [Heading("Also of note"), *_table(listed), Paragraph(text)]


def _is_of_note(place: Place) -> bool:
    unsettled = any(e.performance and e.performance.cases_to_read for e in place.entries)
    return place.level != "clear" or bool(place.events) or unsettled


def _table(places: Sequence[Place]) -> list[Block]:
    return [Table(_COLUMNS, list(map(cards.line, places)), "sst")] if places else []
