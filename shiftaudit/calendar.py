"""ISO weeks as consecutive integers, which is how the statistics count them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from shiftaudit.errors import ShiftAuditError

_FIRST_MONDAY = date(1900, 1, 1)


def week_of(day: date) -> int:
    return (day - _FIRST_MONDAY).days // 7


def weeks_of(days: np.ndarray) -> np.ndarray:
    return (days - np.datetime64(_FIRST_MONDAY)).astype(int) // 7


def monday(week: int) -> date:
    return _FIRST_MONDAY + timedelta(weeks=week)


def sunday(week: int) -> date:
    return monday(week) + timedelta(days=6)


def week_name(week: int) -> str:
    return f"{monday(week):%G-W%V}"


def parse_week(name: str) -> int:
    if match := re.fullmatch(r"(\d{4})-?W(\d{1,2})", name.strip(), re.IGNORECASE):
        with suppress(ValueError):
            return week_of(date.fromisocalendar(int(match[1]), int(match[2]), 1))
    raise ShiftAuditError("That is not a week of the year; write it as 2026-W14.", name)


def this_week(zone: ZoneInfo) -> int:
    return week_of(datetime.now(zone).date())
