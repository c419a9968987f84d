"""The command that checks our scores against the deployed model's."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shiftaudit.cli.terminal import (
    ColumnOption,
    JsonOption,
    PlanOption,
    ProductOption,
    note_lost_files,
    notice,
    print_json,
    print_table,
    progress_bars,
    say,
)

if TYPE_CHECKING:
    from shiftaudit.store import Workspace

DISAGREES = 3
_WORST_SHOWN = 5


def parity(
    folder: Annotated[Path, typer.Argument(help="Images that the deployed model has scored.")],
    scores: Annotated[list[Path], typer.Option(help="A table of the deployed model's scores. Repeatable.")],
    model: Annotated[
        Path | None, typer.Option(help="A model.toml, a MONAI bundle or a Hugging Face classifier.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="The score at which it flags.")
    ] = None,
    column: ColumnOption = None,
    workspace: PlanOption = None,
    product: ProductOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that the model gives the deployed model's scores here. Exits with 3 if it does not."""
    from shiftaudit.audit.parity import folder_parity
    from shiftaudit.models import describe_model
    from shiftaudit.results.tables import parse_mapping
    from shiftaudit.store import Workspace
    from shiftaudit.store.products import choose, products

    opened = Workspace.open(workspace) if workspace else Workspace.personal()
    chosen = choose(products(opened.plan, opened.store.journal()), product)
    if not (model := model or chosen.settings.path):
        raise typer.BadParameter("Give the model with --model, or a workspace whose product has a `path`.")
    if threshold is not None:
        settings = chosen.settings.model_copy(update={"threshold": threshold})
        chosen = chosen.model_copy(update={"settings": settings})
    described, columns = describe_model(model), parse_mapping(column or ())
    with progress_bars() as progress:
        found, ours, theirs = folder_parity(
            opened, chosen, described, folder, scores, columns=columns, progress=progress
        )

    note_lost_files(ours.accounting)
    for message in theirs.cases.notices:
        notice(message)
    if left_out := len(ours.cases) - len(found.rows):
        notice(f"{left_out:,} of {len(ours.cases):,} images lack one of the two scores, and were left out.")
    if as_json:
        print_json(found.figures())
    elif found.agrees:
        say(f"{found}\nThey agree, to within {found.tolerance:g}.")
    else:
        say(found)
        worst = (-found.differences).argsort()[:_WORST_SHOWN]
        rows = ((ours.paths[found.rows[i]].name, f"{found.differences[i]:.4f}") for i in worst)
        print_table(("File", "Difference"), rows)
        say("They disagree. Check the model's resize, crop, `pixels`, normalisation and activation.")
    raise typer.Exit(0 if found.agrees else DISAGREES)


def note_parity(workspace: "Workspace") -> None:
    if any(product.path for product in workspace.plan.monitored.values()):
        from shiftaudit.audit.parity import parity_notices

        for message in parity_notices(workspace):
            notice(message)
