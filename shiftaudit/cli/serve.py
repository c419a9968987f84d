"""Commands that leave a workspace running by itself."""

import re
from pathlib import Path
from typing import Annotated

import typer

from shiftaudit.cli.terminal import WorkspaceOption, notice, say


def serve(
    workspace: WorkspaceOption = Path(),
    port: Annotated[int, typer.Option(min=1, max=65535, help="The server's port, on loopback.")] = 4200,
    api_url: Annotated[
        str | None, typer.Option(help="Use this Prefect server, and start only a worker.")
    ] = None,
) -> None:
    """Ingest every night and audit every Monday, on Prefect, until stopped."""
    from shiftaudit.serve import serving
    from shiftaudit.serve.prefect_home import LOOPBACK, PrefectHome
    from shiftaudit.store import Workspace

    opened = Workspace.open(workspace)
    home = PrefectHome(opened)

    def ready() -> None:
        if not api_url:
            say(f"Prefect: http://{LOOPBACK}:{port}, with the password in {home.password}")
        say(f"Serving. Schedules are in {opened.plan.time_zone.key} time. Stop with Ctrl-C.")

    if not opened.plan.sources:
        notice("The plan has no [[sources]], so the nightly ingest will fail until it has.")
    if not opened.plan.alarms.notify:
        notice("Nobody will be told of an alarm; see `shiftaudit notify --help`.")
    say("Starting Prefect...")
    serving.serve(opened, port=port, api_url=api_url or None, ready=ready)
    say("Stopped.")


def notify(
    name: Annotated[str, typer.Argument(help="The block's name, such as safety-team.")],
    url: Annotated[
        str,
        typer.Option(
            prompt="URL",
            hide_input=True,
            help="A webhook's https:// URL, or mailtos://user:password@host?to=address. Asked for if absent.",
        ),
    ],
    workspace: WorkspaceOption = Path(),
) -> None:
    """Send a test message to a webhook or mailbox, and save it for alarms. `serve` must be running."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name):
        raise typer.BadParameter("Use lower-case letters, digits and dashes.", param_hint="NAME")

    from shiftaudit.serve.prefect_home import PrefectHome
    from shiftaudit.store import Workspace

    opened = Workspace.open(workspace)
    PrefectHome(opened).save_block(name, url)
    say(f"Sent a test message, and saved {name}.")
    if name not in opened.plan.alarms.notify:
        names = ", ".join(f'"{each}"' for each in (*opened.plan.alarms.notify, name))
        say(f"Now set this under [alarms] in shiftaudit.toml: notify = [{names}]")
