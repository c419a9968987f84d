"""The demonstration."""

from pathlib import Path
from typing import Annotated

import typer

from shiftaudit.cli.findings import show
from shiftaudit.cli.terminal import print_table, progress_bars, say


def demo(
    out: Annotated[Path, typer.Option(help="Where to put its files.")] = Path("shiftaudit-demo"),
) -> None:
    """Draw DICOM phantoms for five scanners, audit them, and monitor them for three weeks."""
    from shiftaudit.demo.demo import FAILING, SCANNERS, demonstrate

    say(
        "Planted: "
        + ", ".join(f"{verdict} in {scanner.model}" for verdict, scanner in SCANNERS.items())
        + f", and missed cases in {FAILING.model}."
    )
    with progress_bars() as progress:
        result = demonstrate(out, progress)
    say("\nThe last three weeks, compared with the first four:")
    show(result.comparison, result.comparison_folder)

    say("\nThe same images, monitored week by week:")
    cells: dict[str, list[str]] = {}
    for entry in (e for report in result.weeks for e in report.findings if e.scope == "scanner"):
        status = entry.performance.status if entry.performance else "unknown"
        cells.setdefault(entry.name, []).append(f"{entry.verdict}, {status} ({entry.level})")
    print_table(
        ("Scanner", *(str(report.week) for report in result.weeks)), ([n, *c] for n, c in cells.items())
    )
    say(f"Weekly reports: {result.workspace / 'reports' / 'index.html'}")
