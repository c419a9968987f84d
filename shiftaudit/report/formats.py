"""Numbers, dates and names as a reader wants them, whatever the machine's locale."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta

from shiftaudit import calendar

ABSENT, ARROW = "\u2013", " \u2192 "
_COMMON, _ONE_IN_A_MILLION = 0.1, 1e-6
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_LONGEST_NAME = 160


def percent(share: float | None) -> str:
    """With a decimal near either end, where a screening programme's rates lie."""
    if share is None or not math.isfinite(share):
        return ABSENT
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def number(value: float | None, decimals: int = 0) -> str:
    return ABSENT if value is None or not math.isfinite(value) else f"{value:z,.{decimals}f}"


def between(low: float, high: float, show: Callable[[float], str] = percent) -> str:
    """A range. One of no width comes from resampling cases that are all alike, and claims too much."""
    if low == high:
        return ""
    return f"about {show(low)}" if show(low) == show(high) else f"{show(low)} to {show(high)}"


def rate(per_week: float) -> str:
    return number(per_week, 1 if 0 < round(per_week, 1) < 3 else 0)


def points(change: float) -> str:
    return f"{number(100 * change, 1 if change < 0.0995 else 0)} percentage points"


def change(before: float, after: float) -> str:
    return f"{percent(before)}{ARROW}{percent(after)}"


def chance(value: float) -> str:
    """A probability as a reader who is no statistician would say it."""
    if not math.isfinite(value):
        return ABSENT
    if value >= _COMMON:
        return f"{value:.0%}"
    return f"1 in {float(f'{1 / value:.2g}'):,.0f}" if value > _ONE_IN_A_MILLION else "<1 in a million"


def minutes(delay: float | None) -> str:
    return ABSENT if delay is None else f"{number(delay, 1 if delay < 10 else 0)} min"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def series(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def sentence(text: str) -> str:
    return text if not text or text[-1] in ".?!" else f"{text}."


def name(text: str) -> str:
    """The JSON keeps a name whole."""
    return text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}\u2026"


def day(value: date) -> str:
    return f"{value.day} {_MONTHS[value.month - 1]} {value.year}"


def days(first: date | None, last: date | None) -> str:
    if not first or not last:
        return ABSENT
    start = day(first)
    if first.year == last.year:
        start = f"{first.day}" if first.month == last.month else f"{first.day} {_MONTHS[first.month - 1]}"
    return day(last) if first == last else f"{start} to {day(last)}"


def moment(value: datetime) -> str:
    return f"{day(value.astimezone(UTC))}, {value.astimezone(UTC):%H:%M} UTC"


def monday(week: str) -> date:
    return calendar.monday(calendar.parse_week(week))


def weeks_between(first: date, last: date) -> list[str]:
    """The week of `first`, and of every seventh day after it up to `last`."""
    start = calendar.week_of(first)
    return [calendar.week_name(start + step) for step in range((last - first).days // 7 + 1)]


def short_week(week: str) -> str:
    return f"W{monday(week).isocalendar().week:02}"


def week_start(week: str) -> str:
    return f"{day(monday(week))} ({short_week(week)})"


def week_span(first: str | None, last: str | None) -> str:
    return " to ".join(dict.fromkeys(filter(None, (first, last))))


def week_days(first: str, last: str | None = None) -> str:
    """The days of a week, or of all from `first` to `last`."""
    return days(monday(first), monday(last or first) + timedelta(days=6))
