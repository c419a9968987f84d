"""An evaluation as tables, and as a page with plots."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from markupsafe import Markup

from shiftaudit.report import formats
from shiftaudit.report.charts import BOTTOM, LEFT, RIGHT, TOP, Scale
from shiftaudit.report.document import (
    Block,
    Bullets,
    Document,
    Facts,
    Figure,
    Figures,
    Heading,
    Paragraph,
    Table,
    templates,
)
from shiftaudit.stats.evaluation import Rate
from shiftaudit.stats.scenarios import ODDS
from shiftaudit.study.evaluation import GOAL, NAMES, Evaluation, Measure, answer, needed

_TITLES: dict[Measure, str] = {"identification": "Right verdict", "detection": "Shift found, of any kind"}
_UNSHIFTED: dict[Measure, str] = {"identification": "", "detection": "false alarms"}
_UNSUPPLIED = "n/a"
_METHODS = {
    "auto": "is the method that audits use, and the only one that also sees the headers",
    "paper": "is the published method",
    "duo": "is BBSD with MMD, which is how Paper detects",
    "mmd": "compares embeddings",
    "bbsd": "compares scores",
    "means": "compares the mean embeddings",
    "classifier": "learns to tell the two sides' embeddings apart",
}
_MARKS = (
    f"Brackets and whiskers are 95% intervals, and the dotted line across each plot is {GOAL:.0%}. "
    f"{_UNSUPPLIED} means too few images to draw from."
)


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
    figures, drawn = [], sorted({cell.size for cell in evaluation.first if not cell.shortage})
    for scenario in evaluation.scenarios:
        curves = {name: evaluation.curve(e, scenario, m, measure) for name, (e, m, _) in lines.items()}
        if any(curves.values()):
            kind, *change = evaluation.title(scenario)
            plot = _plot(curves, [pen for *_, pen in lines.values()], drawn)
            figures.append(Figure(kind, plot, change[0] if change else _UNSHIFTED[measure]))
    return Figures(figures)


def document(evaluation: Evaluation) -> Document:
    several, method = len(evaluation.cells) > 1, evaluation.methods()[0]
    blocks: list[Block] = [answer(evaluation), Bullets(evaluation.notices)]
    if several:
        blocks.append(Facts([(f"Encoder {n}", name) for n, name in enumerate(evaluation.cells, 1)]))
    for measure in evaluation.measures:
        blocks += [Heading(_needed_title(measure)), needed_table(evaluation, measure)]
    methods = (f"{NAMES[name]} {_METHODS[name]}." for name in evaluation.methods())
    blocks.append(Paragraph(" ".join([*methods, _MARKS]), quiet=True))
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
    blocks += [Heading("How this was measured"), Facts(facts)]
    subtitle = (
        f"Shifts of a known kind, resampled from {evaluation.images:,} labelled images "
        f"of {evaluation.patients:,} patients"
    )
    return Document("Evaluation", "How many images do we need?", subtitle, datetime.now(UTC), blocks)
