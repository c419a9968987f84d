"""The command that checks a GPU against the CPU."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from shiftaudit.cli.parity import DISAGREES
from shiftaudit.cli.terminal import JsonOption, PlanOption, print_json, print_table, say


def check_gpu(
    folder: Annotated[Path, typer.Argument(help="At least 32 images like those that you monitor.")],
    model: Annotated[list[Path] | None, typer.Option(help="A model to check as well. Repeatable.")] = None,
    device: Annotated[str, typer.Option(help="The GPU, as cuda:N.")] = "cuda:0",
    images: Annotated[int, typer.Option(min=32, help="How many images to use.")] = 256,
    workspace: PlanOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that a GPU gives the CPU's features and scores, and time both. Exits with 3 if it does not."""
    from shiftaudit.models import describe_model
    from shiftaudit.plan import Plan
    from shiftaudit.store import Workspace
    from shiftaudit.study import gpu_check

    plan = Workspace.open(workspace).plan if workspace else Plan()
    paths = {str(path): path for path in model or filter(None, (p.path for p in plan.monitored.values()))}
    models = {name: describe_model(path) for name, path in paths.items()}
    check = gpu_check.check_gpu(folder, plan, models, device=device, most=images)
    if as_json:
        print_json(asdict(check) | {"passed": check.passed})
    else:
        rows = (
            (
                n.name,
                f"{n.difference:.6f}",
                n.tolerance,
                f"{n.cpu_per_second:,.0f}",
                f"{n.gpu_per_second:,.0f}",
            )
            for n in check.networks
        )
        columns = ("Network", "Difference", "Tolerance", "CPU, images/s", "GPU, images/s")
        print_table(columns, rows, f"{check.gpu} against the CPU, on {check.images:,} images")
        say(f"Shift between the CPU's features and the GPU's: {check.verdict}.")
        say("The GPU agrees." if check.passed else 'The GPU disagrees. Set device = "cpu" under [compute].')
    raise typer.Exit(0 if check.passed else DISAGREES)
