"""The command line: argument parsing and terminal output only.

Commands import the library inside their bodies, so that `--help` stays quick.
"""

import atexit
import gc
import sys
from collections.abc import Callable

import typer

from shiftaudit.cli import (
    actions,
    archive,
    compare,
    corrections,
    data,
    demo,
    evaluate,
    gpu,
    monitor,
    names,
    parity,
    preview,
    serve,
    train,
)
from shiftaudit.cli.terminal import complain
from shiftaudit.errors import ShiftAuditError

app = typer.Typer(
    help="Find and name dataset shift in medical imaging AI.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Compare": (demo.demo, compare.compare, evaluate.evaluate),
    "Monitor": (
        data.init,
        data.ingest,
        preview.preview,
        data.import_table,
        monitor.audit,
        monitor.status,
        data.query,
    ),
    "Check": (parity.parity, gpu.check_gpu),
    "Schedule": (serve.serve, serve.notify),
    "Act": (data.locate, names.names, actions.recalibrate, actions.review),
    "Put right": (
        corrections.history,
        corrections.withdraw,
        corrections.retire,
        corrections.erase,
        corrections.accept_loss,
    ),
    "Archive": (archive.verify, archive.sign, actions.reproduce, archive.summary),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(command.__name__.removesuffix("_table").replace("_", "-"), rich_help_panel=panel)(command)
app.add_typer(monitor.baseline, name="baseline", rich_help_panel="Monitor")
app.add_typer(train.app, name="train", rich_help_panel="Compare")


def main() -> None:
    # Importing torch makes half a million lasting objects. Searching them for cycles costs two seconds a run.
    gc.set_threshold(2000, 10, 100)
    atexit.register(gc.freeze)
    try:
        app()
    except ShiftAuditError as error:
        complain(f"{error} ({error.private})" if error.private else str(error))
        sys.exit(1)
    except OSError as error:
        complain(f"{error}. Check the path, its permissions and the free disk space.")
        sys.exit(1)
