"""The command that answers "how many images do we need?"."""

from pathlib import Path
from typing import Annotated

import typer

from shiftaudit.cli.terminal import (
    AssumeOption,
    AttributesOption,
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


def evaluate(
    folder: Annotated[Path, typer.Argument(help="Labelled images that the model was not trained on.")],
    labels: Annotated[Path, typer.Option(help="A table with a label for each image.")],
    out: Annotated[Path, typer.Option(help="The folder for the page, the JSON and the CSV.")],
    scores: Annotated[Path | None, typer.Option(help="A table of the model's scores.")] = None,
    model: Annotated[Path | None, typer.Option(help="A model to run, in place of --scores.")] = None,
    attributes: AttributesOption = None,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    sizes: Annotated[str, typer.Option(help="Target sizes, in images.")] = "50,100,250,500",
    draws: Annotated[int, typer.Option(help="Draws of each scenario at each size.")] = 50,
    methods: Annotated[
        str, typer.Option(help="Any of auto, paper, duo, mmd, bbsd, classifier and means.")
    ] = "auto,paper,duo,mmd,bbsd",
    encoder: Annotated[
        list[str] | None,
        typer.Option(
            help="A timm name, random:NAME, task-model or a folder; add @LAYER to cut it. Repeatable."
        ),
    ] = None,
    vary: Annotated[list[str] | None, typer.Option(help="An attribute to shift. Repeatable.")] = None,
    finding: Annotated[str | None, typer.Option(help="Which finding of a multi-label model.")] = None,
    reference_size: Annotated[
        int | None, typer.Option(min=25, help="Reference images. Default: half of all, up to 1,000.")
    ] = None,
    alpha: Annotated[float, typer.Option(help="The chance of a false alarm in one comparison.")] = 0.05,
    seed: Annotated[int, typer.Option(help="The same seed gives the same draws.")] = 0,
    workspace: PlanOption = None,
    product: ProductOption = None,
    as_json: JsonOption = False,
) -> None:
    """Resample known shifts from your own labelled images, to learn how many images an audit needs."""
    from shiftaudit import plan
    from shiftaudit.models import describe_model
    from shiftaudit.plan import Encoder
    from shiftaudit.results.tables import Assumptions, parse_mapping
    from shiftaudit.store import Workspace
    from shiftaudit.store.products import choose, products
    from shiftaudit.study import evaluation_files, evaluation_pages
    from shiftaudit.study.evaluating import Design, evaluate_folder
    from shiftaudit.study.evaluation import answer

    if scores and model:
        raise typer.BadParameter("Give --scores or --model, not both.")
    if not all(size.isdecimal() and not size.startswith("0") for size in _words(sizes)):
        raise typer.BadParameter("Write --sizes as whole numbers with no thousands marks: 250,500,1000.")
    opened = Workspace.open(workspace) if workspace else Workspace.personal()
    chosen = choose(products(opened.plan, opened.store.journal()), product)
    if not scores and not (model := model or chosen.settings.path):
        raise typer.BadParameter("Give the model's scores with --scores, or the model with --model.")
    design = Design(
        sizes=[int(size) for size in _words(sizes)],
        methods=_words(methods.lower()),
        draws=draws,
        alpha=alpha,
        seed=seed,
        reference_size=reference_size,
        encoders=[Encoder.named(text) for text in encoder or ()],
        vary=vary or (),
        finding=finding,
    )
    tables = plan.Tables(
        labels=(labels,), scores=(scores,) if scores else (), attributes=(attributes,) if attributes else ()
    )
    evaluation_files.prepare_folder(out)
    with progress_bars() as progress:
        evaluation, accounting = evaluate_folder(
            opened.assuming(Assumptions.parse(assume or ())),
            folder,
            tables,
            design,
            chosen,
            model=describe_model(model) if model else None,
            columns={name: name for name in vary or ()} | opened.plan.columns | parse_mapping(column or ()),
            progress=progress,
        )
    evaluation_files.write_evaluation(evaluation, out)

    note_lost_files(accounting)
    for message in evaluation.notices:
        notice(message)
    if as_json:
        print_json(evaluation_files.content(evaluation))
        return
    for title, table in evaluation_pages.tables(evaluation):
        print_table(table.columns, table.rows, title)
    say(answer(evaluation).text)
    say(f"Plots and intervals: {out / evaluation_files.FILES[0]}")


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()
