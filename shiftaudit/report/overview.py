"""Page one of a week: is each product working, and if not, where, since when, why, and who should act."""

import math
from collections.abc import Sequence
from itertools import accumulate

from shiftaudit.report import cards, products, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import Badge, Banner, Block, Card, Heading, Link, Paragraph, Statement, Table
from shiftaudit.report.model import Event, Level, Report
from shiftaudit.report.places import Place, places_of
from shiftaudit.report.sections import measured_table

# As page.typ lays them out, in millimetres: the room on the first sheet, a line of text, and what a banner,
# a card and a row take besides their text.
_SHEET, _TEXT, _BANNER, _CARD, _ROW = 218, 4.2, 8, 33, 1.5
# How many characters fit on a line of each.
_IN_HEADLINE, _IN_BANNER, _IN_CARD, _IN_PLACE, _IN_ROW = 76, 106, 86, 28, 68
_Line = tuple[Badge, Link, Statement]
_MOST_UNSETTLED = 10
"""Beyond this, places with no shift are only counted on page one."""
_COLUMNS = ("Status", "Where", "What, and what to do")
_NOTHING = Banner("waiting", "Nothing could be assessed", "This is not an all-clear.")
_WITHDRAWN = Banner(
    "waiting",
    "This week's labels were withdrawn, or too few are left.",
    "What the earlier addendum showed no longer stands.",
)


def outcome(report: Report) -> dict[str, str]:
    """The report in one line, for the ledger, the index and `status`."""
    levels: list[Level] = [place.level for place in places_of(report)]
    level = wording.worst(levels + ["watch" for _ in report.alarms])
    count = [f"{wording.open_alarms(a.level for a in report.alarms)}."] if report.kind == "weekly" else []
    headline = " ".join([*count, *(answer.sentence for answer in report.answers)]) or _WITHDRAWN.headline
    statuses = [(answer.status, answer.basis) for answer in report.answers] or [("unknown", "none")]
    # Among products that are all holding, one estimate keeps the whole from being measured.
    status, basis = min(statuses, key=lambda pair: (pair[0] != statuses[0][0], pair[1] == "measured"))
    return {"level": level, "status": status, "basis": basis or "none", "headline": headline}


def overview(report: Report, places: list[Place]) -> list[Block]:
    """The answers and the worst alarms, which fit on one sheet, and then all else that is of note."""
    if report.kind == "addendum" and not report.findings:
        return [_WITHDRAWN]
    banners = list(map(products.banner, report.answers)) or [_NOTHING]
    pressing = [place for place in places if place.alarms or place.level in wording.URGENT]
    if report.kind == "addendum":  # Other alarms are in the weekly reports, which know more of them.
        pressing = [place for place in pressing if place.weakest and place.weakest.status == "worse"]
    troubled = {place.name for place in pressing}
    # What else happened to a scanner in alarm belongs to that alarm, and has no status of its own.
    folded = [p for p in places if p not in pressing and p.product is None and p.name in troubled]
    also = [[event for p in folded if p.name == place.name for event in p.events] for place in pressing]
    lines = list(map(cards.line, pressing, also))
    room = _SHEET - sum(map(_banner_height, banners))
    shown = _cards(report, pressing, also, lines, room)
    room -= sum(map(_card_height, shown))
    lines = lines[len(shown) :]
    fitting = sum(height <= room for height in accumulate(map(_row_height, lines)))

    blocks: list[Block] = [*banners, *_heading(report), *shown, *_table(lines[:fitting])]
    if more := lines[fitting:]:
        blocks.append(Paragraph(f"{len(more):,} more follow, under \u201cAlso in alarm\u201d.", quiet=True))
        blocks += [Heading("Also in alarm", new_sheet=True), *_table(more)]
    if report.kind == "addendum":
        worst = [place.entries[0] for place in places if place.entries]
        blocks += [Heading("What the labels show"), *measured_table(worst)]
    elif noted := [p for p in places if p not in pressing and p not in folded and _is_of_note(p)]:
        blocks += _of_note(noted)
    return blocks


def _cards(
    report: Report, places: list[Place], also: list[list[Event]], lines: list[_Line], room: float
) -> list[Card]:
    """A card gives way to lines for the other places, but the worst always has one."""
    shown: list[Card] = []
    room -= sum(map(_row_height, lines))
    for place, events, line in zip(places, also, lines, strict=True):
        card = cards.card(report, place, events)
        room -= _card_height(card) - _row_height(line)
        if shown and room < 0:
            break
        shown.append(card)
    return shown


def _text_height(text: str, width: int) -> float:
    return _TEXT * math.ceil(len(text) / width)


def _banner_height(banner: Banner) -> float:
    return _BANNER + _text_height(banner.headline, _IN_HEADLINE) + _text_height(banner.text, _IN_BANNER)


def _card_height(card: Card) -> float:
    return _CARD + sum(_text_height(text, _IN_CARD) for _, text in card.facts)


def _row_height(line: _Line) -> float:
    _, where, what = line
    return _ROW + max(
        _text_height(f"{where.text} {where.aside}", _IN_PLACE),
        _text_height(f"{what.lead} {what.text}", _IN_ROW),
    )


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
        return [Heading("Also of note"), *_table(list(map(cards.line, noted)))]
    text = (
        f"In {unsettled:,} places no shift was found, but performance is not known. "
        "The evidence says how many cases to read for each."
    )
    return [Heading("Also of note"), *_table(list(map(cards.line, listed))), Paragraph(text)]


def _is_of_note(place: Place) -> bool:
    unsettled = any(e.performance and e.performance.cases_to_read for e in place.entries)
    return place.level != "clear" or bool(place.events) or unsettled


def _table(lines: Sequence[_Line]) -> list[Block]:
    return [Table(_COLUMNS, lines, "sst")] if lines else []
