"""What a cell means, however it was typed."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from dateutil import parser

from shiftaudit.imaging import parse_date
from shiftaudit.results.words import NO, YES
from shiftaudit.results.words import slug as slug
from shiftaudit.results.words import tidy as tidy

_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)", re.IGNORECASE | re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[-./]?(\d\d)[-./]?(\d\d)(\.0|\d{6}(\.\d+)?)?")
_SPREADSHEET_DAY = re.compile(r"([3-6]\d{4})([.,]\d+)?")
_SPREADSHEET_START = datetime(1899, 12, 30)
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)

Reader = Callable[[Collection[str]], Mapping[str, Any]]
"""From a column's distinct cells to their values. A cell that is left out has no value."""


class BadCell(Exception):
    """The value, and what is wrong with it."""


def number(text: str) -> float | None:
    """A comma is a decimal mark, since no score, weight or age runs into thousands."""
    if not (match := _NUMBER.fullmatch(text)):
        return None
    value = float(match[1].replace(",", "."))
    return None if not math.isfinite(value) else percent(value) if match[2] else value


def threshold_of_percentages(value: float) -> float:
    """A threshold on the scale of scores that were divided by 100, where none is above 1."""
    return percent(value) if value > 1 else value


def percent(value: float) -> float:
    """Rounded, so that 7% is exactly 0.07."""
    return float(f"{value / 100:.15g}")


def flag(text: str) -> int | None:
    value, word = number(text), text.casefold()
    return 1 if value == 1 or word in YES else 0 if value == 0 or word in NO else None


def numbers(texts: Collection[str]) -> dict[str, float]:
    """The value of each of a column's distinct cells. Yes is 1 and no is 0."""
    values = {}
    for text in texts:
        if (value := number(text)) is None and (value := flag(text)) is None:
            raise BadCell(text, "is not a number; correct it or leave the cell empty")
        values[text] = float(value)
    if any(text.endswith("%") for text in values):
        for text, value in values.items():
            if value > 1 and not text.endswith("%"):
                raise BadCell(text, "has no % sign where others do; write the whole column one way")
    if any("." in text for text in values):
        for text in values:
            if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
                raise BadCell(text, "could hold a decimal comma or thousands; write the whole column one way")
    return values


def identifiers(texts: Collection[str]) -> dict[str, str]:
    for text in texts:
        if _ROUNDED.fullmatch(text):
            raise BadCell(text, "is an identifier that a spreadsheet has rounded; export that column as text")
    return {text: text[:-2] if re.fullmatch(r"\d+[.,]0", text) else text.casefold() for text in texts}


def days(texts: Collection[str]) -> dict[str, date]:
    """The day of each of a column's distinct cells. One date such as 25/03/2026 settles the order of all."""
    readings = {text: (_day(text, day_first=True), _day(text, day_first=False)) for text in texts}
    for text, both in readings.items():
        if both == (None, None):
            raise BadCell(text, "is not a date; write it as YYYY-MM-DD")
    orders = [order for order in (0, 1) if all(both[order] for both in readings.values())]
    doubtful = [text for text, (first, second) in readings.items() if first != second]
    if len(orders) != 1 and doubtful:
        raise BadCell(doubtful[0], "could have the day or the month first; write dates as YYYY-MM-DD")
    # As in a header, a placeholder such as 9999-12-31 is no date.
    plausible = {text: parse_date(str(both[orders[0]])) for text, both in readings.items()}
    return {text: day for text, day in plausible.items() if day}


def _day(text: str, *, day_first: bool) -> date | None:
    with suppress(ValueError, OverflowError):
        if match := _YEAR_FIRST.fullmatch(text):
            return date(*map(int, match.groups()[:3]))
        if match := _SPREADSHEET_DAY.fullmatch(text):
            return _SPREADSHEET_START.date() + timedelta(int(match[1]))
        digits = re.match(r"(\d\d?)[-./ ]+(\d\d?)[-./ ]+\d\d", text)
        # Two defaults expose a date that lacks its year, month or day.
        [day] = {
            parser.parse(text, default=default, dayfirst=day_first and bool(digits), ignoretz=True).date()
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        }
        # dateutil swaps day and month when the order asked for is impossible.
        return None if digits and day.day != int(digits[1 if day_first else 2]) else day
    return None


def moments(texts: Collection[str]) -> dict[str, str]:
    """Each date and time in ISO 8601, with its offset if it has one. Those that are unclear are left out."""
    read = {}
    for text in texts:
        with suppress(ValueError):
            read[text] = datetime.fromisoformat(re.sub(r"^(\d{8})(?=\d{4})", r"\1T", text)).isoformat()
        if (match := _SPREADSHEET_DAY.fullmatch(text)) and match[2]:
            seconds = round(86_400 * float(text.replace(",", ".")))
            read[text] = (_SPREADSHEET_START + timedelta(seconds=seconds)).isoformat()
    with suppress(BadCell):
        for text, day in days([text for text in texts if text not in read and ":" in text]).items():
            read[text] = datetime.combine(day, parser.parse(text, ignoretz=True).time()).isoformat()
    return read
