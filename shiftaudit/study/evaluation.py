"""The rates that an evaluation measured, and its answer to how many images are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from shiftaudit.report import formats
from shiftaudit.report.document import Banner
from shiftaudit.stats.evaluation import IDENTIFIERS, Cell, Rate
from shiftaudit.stats.scenarios import Scenario

GOAL = 0.8
MOST_ENCODERS = 7
"""As many as a plot has pens."""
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
        return [measure for measure in get_args(Measure) if self.methods(measure)]

    def curve(self, encoder: str, scenario: Scenario, method: str, measure: Measure) -> dict[int, Rate]:
        """Rates by target size, without the sizes that the data could not supply."""
        cells = [cell for cell in self.cells[encoder] if (cell.scenario, cell.method) == (scenario, method)]
        rates = {cell.size: getattr(cell, measure) for cell in cells if not cell.shortage}
        return dict(sorted(rates.items()))

    def title(self, scenario: Scenario) -> tuple[str, ...]:
        """The kind of shift, and then what changed if anything did."""
        if not scenario.truth.is_shift:
            return ("No shift",)
        return scenario.truth.capitalize(), formats.name(scenario.describe(self.classes))

    def name(self, scenario: Scenario) -> str:
        """It never starts with a user's text, which a spreadsheet might run."""
        return ": ".join(self.title(scenario))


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
