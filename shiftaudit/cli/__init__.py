"""The command line: argument parsing and terminal output only.

Commands import the library inside their bodies, so that `--help` stays quick.
"""

import sys

import typer

from shiftaudit.cli.terminal import complain
from shiftaudit.errors import ShiftAuditError

app = typer.Typer(
    help="Find and name dataset shift in medical imaging AI.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except ShiftAuditError as error:
        complain(f"{error} ({error.private})" if error.private else str(error))
        sys.exit(1)
    except OSError as error:
        complain(f"{error}. Check the path, its permissions and the free disk space.")
        sys.exit(1)
