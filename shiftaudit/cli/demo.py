"""The demonstration."""

from pathlib import Path
from typing import Annotated

import typer

from shiftaudit.cli.findings import show
from shiftaudit.cli.terminal import print_table, progress_bars, say, say_wrapped


def demo(
    out: Annotated[Path, typer.Option(help="Where to put its files.")] = Path("shiftaudit-demo"),
) -> None:
    """Draw DICOM phantoms for five scanners, audit them, and monitor them for three weeks."""
    from shiftaudit.demo.demo import FAILING, SCANNERS, demonstrate
    from shiftaudit.report import text

    say_wrapped(
        "Planted: "
        + ", ".join(f"{verdict} in {scanner.model}" for verdict, scanner in SCANNERS.items())
        + f", and missed cases in {FAILING.model}."
    )
    with progress_bars() as progress:
        result = demonstrate(out, progress)
    say("\nThe last three weeks, compared with the first four:")
    show(result.comparison, result.comparison_folder)

    say("\nThe same images, monitored week by week. The last week:")
    print_table(text.COLUMNS, text.rows(last := result.weeks[-1]), last.week or "")
    for answer in last.answers:
        say_wrapped(f"{answer.sentence} {answer.how_sure}")
    say(f"Weekly reports: {result.workspace / 'reports' / 'index.html'}")
