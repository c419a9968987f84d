"""The geometry of the charts. They hold no user's text, and the HTML and the PDF embed the same SVG."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from markupsafe import Markup

from shiftaudit.report import formats, wording
from shiftaudit.report.document import Tone, templates
from shiftaudit.report.model import Map

LEFT, RIGHT, TOP, BOTTOM = 36, 228, 24, 116
STRIP, _WIDEST_CELL = 416, 104
_MOST_POINTS = 300
Ticks = list[tuple[float, str]]
Legend = tuple[str, str]
"""What to call the two sides of a comparison."""


class GridCell(NamedTuple):
    """One week of one row of the grid."""

    level: Tone
    to: str
    upgraded: bool


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + min(1, max(0, share)) * (self.end - self.start), 1)

    def ticks(self, label: Callable[[float], str]) -> Ticks:
        return [(self(value), label(value)) for value in (0, self.high / 2, self.high)]


def _draw(chart: str, **values: Any) -> Markup:
    macro = getattr(templates().get_template("charts.svg").module, chart)
    return Markup(macro(**values).strip())


def _ceiling(values: Iterable[float | None], least: float) -> float:
    """A round top for an axis, whose half is round too."""
    top = max([least, *(value for value in values if value is not None and math.isfinite(value))])
    unit = 10.0 ** math.floor(math.log10(top))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= top * 0.999)


def _share(value: float) -> str:
    return f"{100 * value:.3g}%"


def icons() -> dict[str, Markup]:
    return {level: _draw("icon", level=level) for level in wording.MARKS}


def scores(before: Sequence[float], after: Sequence[float], threshold: float | None, sides: Legend) -> Markup:
    x, y = Scale(0, 1, LEFT, RIGHT), Scale(0, _ceiling([*before, *after], 0.05), BOTTOM, TOP)

    def steps(shares: Sequence[float]) -> str:
        tops = "".join(f"V{y(share)}H{x((n + 1) / len(shares))}" for n, share in enumerate(shares))
        return f"M{LEFT} {BOTTOM}{tops}V{BOTTOM}"

    return _draw(
        "scores",
        before=steps(before),
        after=steps(after),
        threshold=None if threshold is None else x(threshold),
        sides=sides,
        xs=x.ticks("{:g}".format),
        ys=y.ticks(_share),
    )


def interval(reference: float, estimate: float, low: float, high: float, sides: Legend) -> Markup:
    x = Scale(0, min(1, _ceiling([reference, high * 1.1], 0.02)), LEFT, RIGHT - 8)
    return _draw(
        "interval",
        before=(x(reference), f"{sides[0]} {formats.percent(reference)}"),
        after=(x(estimate), f"{sides[1]} {formats.percent(estimate)}"),
        span=(x(low), x(high)),
        xs=x.ticks(_share),
    )


def scatter(embeddings: Map, sides: Legend) -> Markup:
    clouds = [
        [point for point in cloud[:: len(cloud) // (_MOST_POINTS + 1) + 1] if math.isfinite(sum(point))]
        for cloud in (embeddings.reference, embeddings.target)
    ]
    across, up = zip(*(clouds[0] + clouds[1] or [(0.0, 0.0)]), strict=True)
    x, y = Scale(min(across), max(across), 10, RIGHT - 2), Scale(min(up), max(up), BOTTOM + 10, TOP + 2)
    before, after = ([f"M{x(a):.0f} {y(b):.0f}" for a, b in cloud] for cloud in clouds)
    return _draw("scatter", before=before, after=after, sides=sides)


def _week_ticks(weeks: Sequence[str], x: Callable[[float], float], most: int) -> Ticks:
    step = math.ceil(len(weeks) / most)
    return [(x(n), formats.short_week(weeks[n])) for n in range(len(weeks) - 1, -1, -step)]


def _line(weeks: Sequence[str], values: Mapping[str, float | None], x: Scale, y: Scale) -> tuple[str, str]:
    """The paths of a line and of its dots."""
    line, dots, pen = "", "", "M"
    for n, week in enumerate(weeks):
        if (value := values.get(week)) is None or not math.isfinite(value):
            pen = "M"
            continue
        line, dots, pen = f"{line}{pen}{x(n)} {y(value)}", f"{dots}M{x(n)} {y(value)}h.01", "L"
    return line, dots


def accuracy(shares: Mapping[str, Mapping[str, float]], last_week: str) -> Markup:
    """Sensitivity and specificity, from their values by week."""
    weeks = formats.weeks_between(formats.monday(min(shares)), formats.monday(last_week))
    x, y = Scale(-0.5, len(weeks) - 0.5, LEFT, RIGHT), Scale(0, 1, BOTTOM, TOP)
    lines = {
        name: _line(weeks, {week: own.get(name) for week, own in shares.items()}, x, y)
        for name in ("sensitivity", "specificity")
    }
    return _draw("accuracy", **lines, xs=_week_ticks(weeks, x, most=5), ys=y.ticks(_share))


def trend(
    values: dict[str, float | None],
    *,
    shares: bool,
    baseline: float | None = None,
    onset: str | None = None,
    upgrades: Sequence[str] = (),
) -> Markup:
    """A line over weeks, broken where a week has no value."""
    weeks = formats.weeks_between(formats.monday(min(values)), formats.monday(max(values)))
    top = _ceiling([*values.values(), baseline], 0.02 if shares else 1)
    x, y = Scale(-0.5, len(weeks) - 0.5, LEFT, RIGHT), Scale(0, top, BOTTOM, TOP)
    line, dots = _line(weeks, values, x, y)
    return _draw(
        "trend",
        line=line,
        dots=dots,
        baseline=None if baseline is None else y(baseline),
        onset=x(weeks.index(onset) - 0.5) if onset in weeks else None,
        upgrades=[x(weeks.index(week)) for week in upgrades if week in weeks],
        xs=_week_ticks(weeks, x, most=5),
        ys=y.ticks(
            _share if shares else lambda value: f"{value / 1000:g}k" if value >= 1000 else f"{value:g}"
        ),
    )


def calibration(bins: Sequence[tuple[float, float, int]]) -> Markup:
    x, y = Scale(0, 1, LEFT, RIGHT), Scale(0, 1, BOTTOM, TOP)
    most = max(1, *(cases for *_, cases in bins))
    dots = [
        (x(score), y(share), round(1.5 + 3.5 * (cases / most) ** 0.5, 1))
        for score, share, cases in bins
        if cases
    ]
    return _draw("calibration", dots=dots, xs=x.ticks("{:g}".format), ys=y.ticks(_share))


def strip(weeks: Sequence[str], cells: Mapping[str, GridCell]) -> Markup:
    """One scanner's row of the grid."""
    width = _cell_width(weeks)
    drawn = [
        (round(n * width, 1), f"{week}: {wording.MARKS[cells[week].level]}", cells[week])
        for n, week in enumerate(weeks)
        if week in cells
    ]
    return _draw("strip", cells=drawn, width=round(width - 2, 1))


def _cell_width(weeks: Sequence[str]) -> float:
    return min(STRIP / len(weeks), _WIDEST_CELL)


def strip_axis(weeks: Sequence[str]) -> Markup:
    width = _cell_width(weeks)
    return _draw(
        "strip_axis", xs=_week_ticks(weeks, lambda n: min(STRIP - 12, max(12, (n + 0.5) * width - 1)), 9)
    )
