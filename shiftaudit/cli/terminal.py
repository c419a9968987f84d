"""What every command shares: common options, messages, tables and progress bars."""

import csv
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from shiftaudit.ingest.accounting import Accounting

WorkspaceOption = Annotated[Path, typer.Option("--workspace", "-w", help="The workspace folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
ProductOption = Annotated[
    str | None, typer.Option("--product", help="Which product of the plan. Not needed with only one.")
]
ByOption = Annotated[str, typer.Option("--by", help="Who decides.")]
ReasonOption = Annotated[str, typer.Option("--reason", help="Why. The ledger keeps it, so name no patient.")]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option("--column", help='Map a table\'s column to ours, as in "AI result=score". Repeatable.'),
]
AssumeOption = Annotated[
    list[str] | None,
    typer.Option("--assume", help="Settle an ambiguous table, as in blank=negative. Repeatable."),
]
AttributesOption = Annotated[
    Path | None,
    typer.Option(help="A table of patient, sex, view and so on, for files whose headers lack them."),
]
PlanOption = Annotated[
    Path | None, typer.Option("--workspace", "-w", help="A workspace whose plan to follow.")
]

_out = Console(highlight=False)
_err = Console(highlight=False, stderr=True)


def _literal(value: object) -> Text:
    """Headers and file names may hold markup, escape sequences or bytes that are not text."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", str(value)))


def say(message: object) -> None:
    _out.print(_literal(message), soft_wrap=True)


def say_wrapped(paragraph: str) -> None:
    """On a terminal, lines end between words and hang under the first. A pipe gets one line."""
    lines = textwrap.wrap(
        paragraph, _out.width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    say("\n".join(lines) if _out.is_terminal else paragraph)


def notice(message: object) -> None:
    _err.print(Text("Note: ", style="yellow") + _literal(message), soft_wrap=True)


def complain(message: object) -> None:
    _err.print(Text("Error: ", style="bold red") + _literal(message), soft_wrap=True)


def note_lost_files(accounting: "Accounting") -> None:
    for (outcome, reason), count in accounting.reasons.items():
        if outcome in ("duplicate", "skipped", "broken"):
            notice(f"{count:,} of {len(accounting):,} files left out as {outcome}: {reason}")


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, default=str, allow_nan=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    table = Table(title=_literal(title) if title else None, title_justify="left")
    for column in columns:
        table.add_column(_literal(column), overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else _literal(cell) for cell in row))
    _out.print(table)


def write_csv(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield `progress(step, done, total)`, which keeps one bar per step on standard error."""
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    tasks: dict[str, TaskID] = {}
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=_err, disable=not _err.is_terminal, redirect_stdout=False) as bars:

        def progress(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step)
            bars.update(tasks[step], completed=done, total=total)

        yield progress
