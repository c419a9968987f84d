"""An evaluation as a sentence, tables, a page with plots, JSON and CSV."""

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from markupsafe import Markup

from shiftaudit.errors import ShiftAuditError
from shiftaudit.report import formats
from shiftaudit.report.charts import BOTTOM, LEFT, RIGHT, TOP, Scale
from shiftaudit.report.document import (
    Banner,
    Block,
    Bullets,
    Document,
    Facts,
    Figure,
    Figures,
    Heading,
    Paragraph,
    Table,
    html,
    templates,
)
from shiftaudit.stats.evaluation import IDENTIFIERS, Cell, Rate
from shiftaudit.stats.scenarios import ODDS, Scenario

GOAL = 0.8
MOST_ENCODERS = 7
"""As many as a plot has pens."""
FILES = ("evaluation.html", "evaluation.json", "evaluation.csv")
NAMES = {
    "auto": "Default",
    "paper": "Paper",
    "duo": "Duo",
    "mmd": "MMD",
    "bbsd": "BBSD",
    "means": "Means",
    "classifier": "Classifier",
}
"""The first of these that was run gives the answer."""

Measure = Literal["identification", "detection"]
_TITLES: dict[Measure, str] = {"identification": "Right verdict", "detection": "Shift found, of any kind"}
_UNSUPPLIED = "n/a"
_KEY = (
    "Default is the method that audits use, and Paper the published one. The others only detect: BBSD "
    "compares scores; MMD, Classifier and Means compare embeddings; Duo is BBSD with MMD, which is how Paper "
    f"detects. Brackets and whiskers are 95% intervals. {_UNSUPPLIED} means too few images to draw from."
)


@dataclass(frozen=True)
class Evaluation:
    cells: Mapping[str, Sequence[Cell]]
    """By encoder. The answer is for the first."""
    classes: tuple[str, ...]
    images: int
    patients: int
    draws: int
    alpha: float
    seed: int
    notices: tuple[str, ...] = ()

    @property
    def first(self) -> Sequence[Cell]:
        return next(iter(self.cells.values()))

    @property
    def scenarios(self) -> list[Scenario]:
        return list(dict.fromkeys(cell.scenario for cell in self.first))

    @property
    def shifts(self) -> list[Scenario]:
        return [scenario for scenario in self.scenarios if scenario.truth.is_shift]

    @property
    def sizes(self) -> list[int]:
        return sorted({cell.size for cell in self.first})

    def methods(self, measure: Measure = "detection") -> list[str]:
        run = {cell.method for cell in self.first}
        return [name for name in NAMES if name in run and (measure == "detection" or name in IDENTIFIERS)]

    @property
    def measures(self) -> list[Measure]:
        return [measure for measure in _TITLES if self.methods(measure)]

    def curve(self, encoder: str, scenario: Scenario, method: str, measure: Measure) -> dict[int, Rate]:
        """Rates by target size, without the sizes that the data could not supply."""
        cells = [cell for cell in self.cells[encoder] if (cell.scenario, cell.method) == (scenario, method)]
        rates = {cell.size: getattr(cell, measure) for cell in cells if not cell.shortage}
        return dict(sorted(rates.items()))

    def name(self, scenario: Scenario) -> str:
        """It never starts with a user's text, which a spreadsheet might run."""
        if not scenario.truth.is_shift:
            return "No shift"
        return f"{scenario.truth.capitalize()}: {formats.name(scenario.describe(self.classes))}"


def needed(curve: Mapping[int, Rate]) -> int | None:
    """The smallest size from which the rate stays at the goal."""
    missed = max((size for size, rate in curve.items() if rate.value < GOAL), default=0)
    return min((size for size in curve if size > missed), default=None)


def answer(evaluation: Evaluation) -> Banner:
    """How many images are needed."""
    encoder, method, measure = next(iter(evaluation.cells)), evaluation.methods()[0], evaluation.measures[0]
    curves = [evaluation.curve(encoder, scenario, method, measure) for scenario in evaluation.shifts]
    reached = [size for curve in curves if (size := needed(curve))]
    who = {"auto": "the default method", "paper": "the paper's method"}.get(
        method, f"the {NAMES[method]} test"
    )
    does, often = "names" if method in IDENTIFIERS else "finds", f"in at least {GOAL:.0%} of draws"
    if not any(curves):
        return Banner(
            "waiting",
            "Too few images to tell",
            "These data supplied no shift; add images or try smaller sizes.",
        )
    if not reached:
        most = max(size for curve in curves for size in curve)
        text = f"With up to {most:,} images, {who} {does} none of the shifts {often}."
        return Banner("watch", f"More than {most:,} images are needed", text)
    size = max(reached)
    if len(reached) == len(curves):
        text = f"With {size:,} images, {who} {does} each of the {len(curves)} shifts {often}."
        return Banner("clear", f"{size:,} images are enough for every shift tried", text)
    text = (
        f"With {size:,} images, {who} {does} {len(reached)} of the {len(curves)} shifts {often}; "
        "for the rest, no size that was drawn is enough."
    )
    return Banner("watch", f"{size:,} images are enough for {len(reached)} of {len(curves)} shifts", text)


def needed_table(evaluation: Evaluation, measure: Measure) -> Table:
    def images(curve: Mapping[int, Rate]) -> str:
        size = needed(curve)
        return f"{size:,}" if size else f"over {max(curve):,}" if curve else _UNSUPPLIED

    methods, several = evaluation.methods(measure), len(evaluation.cells) > 1
    rows = [
        [
            "" if number > 1 else evaluation.name(scenario),
            *[str(number)] * several,
            *(images(evaluation.curve(encoder, scenario, method, measure)) for method in methods),
        ]
        for scenario in evaluation.shifts
        for number, encoder in enumerate(evaluation.cells, 1)
    ]
    columns = ["Shift", *["Encoder"] * several, *(NAMES[method] for method in methods)]
    return Table(columns, rows, "t" + "n" * (len(columns) - 1))


def rates_table(evaluation: Evaluation, encoder: str, measure: Measure, *, intervals: bool) -> Table:
    def shown(rate: Rate | None) -> str:
        if rate is None:
            return _UNSUPPLIED
        return f"{rate.value:.0%}" + f" ({100 * rate.low:.0f}\u2013{100 * rate.high:.0f})" * intervals

    rows = []
    for scenario in evaluation.scenarios:
        for place, method in enumerate(evaluation.methods(measure)):
            curve = evaluation.curve(encoder, scenario, method, measure)
            rates = (shown(curve.get(size)) for size in evaluation.sizes)
            rows.append(["" if place else evaluation.name(scenario), NAMES[method], *rates])
    sizes = [f"{size:,} images" if intervals else f"{size:,}" for size in evaluation.sizes]
    return Table(["Scenario", "Method", *sizes], rows, "ts" + "n" * len(sizes))


def tables(evaluation: Evaluation) -> Iterator[tuple[str, Table]]:
    """For a terminal, with their titles."""
    for number, encoder in enumerate(evaluation.cells, 1):
        for measure in reversed(evaluation.measures):
            title = f"{_TITLES[measure]}, by target images (encoder {number}: {encoder})"
            yield title, rates_table(evaluation, encoder, measure, intervals=False)
    measure = evaluation.measures[0]
    yield _needed_title(measure), needed_table(evaluation, measure)


def _needed_title(measure: Measure) -> str:
    aim = "name the shift" if measure == "identification" else "find the shift"
    return f"Images needed to {aim} in {GOAL:.0%} of draws"


def _plot(curves: Mapping[str, Mapping[int, Rate]], pens: Sequence[int], sizes: Sequence[int]) -> Markup:
    x = Scale(math.log(sizes[0]), math.log(sizes[-1]), LEFT + 12, RIGHT - 12)
    y = Scale(0, 1, BOTTOM, TOP)
    lines = []
    for place, ((name, curve), pen) in enumerate(zip(curves.items(), pens, strict=True)):
        # Intervals are drawn for up to two lines, side by side. More would hide the lines.
        aside = 3 * place - 1.5 if len(curves) == 2 else 0
        points = [(round(x(math.log(size)) + aside, 1), rate) for size, rate in curve.items()]
        lines.append(
            {
                "name": name,
                "pen": pen,
                "path": "".join(f"{'L' if n else 'M'}{at} {y(r.value)}" for n, (at, r) in enumerate(points)),
                "dots": "".join(f"M{at} {y(r.value)}h.01" for at, r in points),
                "whiskers": "".join(f"M{at} {y(r.low)}V{y(r.high)}" for at, r in points if len(curves) < 3),
            }
        )
    xs = [(x(math.log(size)), f"{size:,}") for size in sizes[:: math.ceil(len(sizes) / 6)]]
    template = templates().get_template("rates.svg")
    return Markup(template.render(lines=lines, xs=xs, ys=y.ticks("{:.0%}".format), goal=y(GOAL)).strip())


def _figures(evaluation: Evaluation, measure: Measure, lines: Mapping[str, tuple[str, str, int]]) -> Figures:
    """A plot for each scenario. `lines` gives each line's encoder, method and pen."""
    figures = []
    for scenario in evaluation.scenarios:
        curves = {name: evaluation.curve(e, scenario, m, measure) for name, (e, m, _) in lines.items()}
        if any(curves.values()):
            kind, _, change = evaluation.name(scenario).partition(": ")
            plot = _plot(curves, [pen for *_, pen in lines.values()], evaluation.sizes)
            figures.append(Figure(kind, plot, change or "false alarms" * (measure == "detection")))
    return Figures(figures)


def document(evaluation: Evaluation) -> Document:
    several, method = len(evaluation.cells) > 1, evaluation.methods()[0]
    blocks: list[Block] = [answer(evaluation)]
    if several:
        blocks.append(Facts([(f"Encoder {n}", name) for n, name in enumerate(evaluation.cells, 1)]))
    for measure in evaluation.measures:
        blocks += [Heading(_needed_title(measure)), needed_table(evaluation, measure)]
    blocks.append(Paragraph(_KEY, quiet=True))
    if several:
        measure = evaluation.measures[0]
        lines = {f"No. {n + 1}": (encoder, method, n) for n, encoder in enumerate(evaluation.cells)}
        blocks += [
            Heading(f"Encoders compared: {_TITLES[measure].lower()} ({NAMES[method]})"),
            _figures(evaluation, measure, lines),
        ]
    for number, encoder in enumerate(evaluation.cells, 1):
        for measure in evaluation.measures:
            lines = {NAMES[m]: (encoder, m, list(NAMES).index(m)) for m in evaluation.methods(measure)}
            blocks += [
                Heading(f"{_TITLES[measure]}, by target images" + f" (encoder {number})" * several),
                _figures(evaluation, measure, lines),
                rates_table(evaluation, encoder, measure, intervals=True),
            ]
    reference = formats.count(evaluation.scenarios[0].reference_size, "image")
    facts = [
        ("Draws", f"{evaluation.draws:,} for each scenario and size, the same for every method and encoder"),
        (
            "Shifts",
            f"Each multiplies or divides by {ODDS} the odds of a class, an attribute's value, or both",
        ),
        ("Reference", f"About {reference}, drawn afresh each time, with no patient of the target"),
        (
            "Alpha",
            f"{evaluation.alpha:g} for one comparison. Weekly alarms are stricter and need more images.",
        ),
        ("Encoders" if several else "Encoder", "; ".join(evaluation.cells)),
        ("Seed", str(evaluation.seed)),
    ]
    blocks += [Heading("How this was measured"), Facts(facts), Bullets(evaluation.notices)]
    subtitle = (
        f"Shifts of a known kind, resampled from {evaluation.images:,} labelled images "
        f"of {evaluation.patients:,} patients"
    )
    return Document("Evaluation", "How many images do we need?", subtitle, datetime.now(UTC), blocks)


def records(evaluation: Evaluation) -> list[dict[str, Any]]:
    rows = []
    for encoder, cells in evaluation.cells.items():
        for cell in cells:
            row: dict[str, Any] = {
                "encoder": encoder,
                "scenario": evaluation.name(cell.scenario),
                "truth": cell.scenario.truth,
            }
            row |= {"size": cell.size, "method": cell.method, "draws": len(cell.alarms)}
            for measure in ("detection", "identification"):
                rate = getattr(cell, measure)
                for suffix, field in (("", "value"), ("_low", "low"), ("_high", "high")):
                    row[measure + suffix] = rate and round(getattr(rate, field), 4)
            rows.append(row | {"shortage": cell.shortage})
    return rows


def content(evaluation: Evaluation) -> dict[str, Any]:
    """What evaluation.json holds."""
    return {
        "answer": answer(evaluation).text,
        **{name: value for name, value in vars(evaluation).items() if name != "cells"},
        "scenarios": [{"name": evaluation.name(one), **asdict(one)} for one in evaluation.scenarios],
        "rates": records(evaluation),
    }


def prepare_folder(folder: Path) -> None:
    """Refuse before the draws, not after."""
    folder.mkdir(parents=True, exist_ok=True)
    if any((folder / name).exists() for name in FILES):
        raise ShiftAuditError("The folder already holds an evaluation; choose another.", str(folder))


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    rows, sheet = records(evaluation), io.StringIO()
    csv.writer(sheet).writerows([rows[0].keys(), *(row.values() for row in rows)])
    forms = (
        html(document(evaluation)),
        json.dumps(content(evaluation), indent=1).encode() + b"\n",
        sheet.getvalue().encode("utf-8-sig", "replace"),  # Excel needs the mark.
    )
    prepare_folder(folder)
    for name, form in zip(FILES, forms, strict=True):
        (folder / name).write_bytes(form)
