"""The ad hoc audit of one folder against another."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from shiftaudit.cli.findings import FailOption, exit_on_shift, show
from shiftaudit.cli.terminal import AssumeOption, ColumnOption, JsonOption, ProductOption, progress_bars

Files = list[Path] | None


def compare(
    folders: Annotated[
        list[str],
        typer.Argument(
            metavar="[REFERENCE] TARGET",
            help="Folders, ZIP files or PACS addresses. Without REFERENCE, the plan's validation set.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the report, which is safe to send on.")],
    labels: Annotated[Files, typer.Option(help="A table of the reference's labels. Repeatable.")] = None,
    scores: Annotated[Files, typer.Option(help="A table of the model's scores. Repeatable.")] = None,
    model: Annotated[Path | None, typer.Option(help="A model.toml or a model's folder, to run.")] = None,
    attributes: Annotated[Files, typer.Option(help="A table of site, scanner, sex and the like.")] = None,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    site: Annotated[str | None, typer.Option(help="The site that the target comes from.")] = None,
    threshold: Annotated[float | None, typer.Option(help="The score at which the model flags. [0.5]")] = None,
    encoder: Annotated[str | None, typer.Option(help="A timm name, task-model, or a weights folder.")] = None,
    method: Annotated[Literal["auto", "paper"], typer.Option(help="paper is the published method.")] = "auto",
    alpha: Annotated[float, typer.Option(help="The chance of a false alarm in each scope.")] = 0.05,
    seed: Annotated[int, typer.Option(min=0, help="For the paper's method, which resamples.")] = 0,
    workspace: Annotated[
        Path | None, typer.Option("--workspace", "-w", help="Use this workspace's plan and store.")
    ] = None,
    product: ProductOption = None,
    fail_on_shift: FailOption = False,
    as_json: JsonOption = False,
) -> None:
    """Say whether, and how, a target folder of images has shifted from a reference."""
    if len(folders) > 2 or (len(folders) == 1 and workspace is None):
        raise typer.BadParameter("Give REFERENCE and TARGET, or TARGET and -w with a validation set.")
    if scores and model:
        raise typer.BadParameter("Give --scores or --model, not both.")
    if threshold is not None and not math.isfinite(threshold):
        raise typer.BadParameter("It must be a number, such as 0.35.", param_hint="--threshold")
    if not 0 < alpha < 1:
        raise typer.BadParameter("It must lie between 0 and 1, such as 0.05.", param_hint="--alpha")

    from shiftaudit.audit import compare as comparing
    from shiftaudit.plan import Encoder, parse_place
    from shiftaudit.results.tables import Assumptions, parse_mapping

    request = comparing.Request(
        reference=parse_place(folders[0]) if len(folders) == 2 else None,
        target=parse_place(folders[-1]),
        out=out,
        labels=tuple(labels or ()),
        scores=tuple(scores or ()),
        attributes=tuple(attributes or ()),
        model=model,
        workspace=workspace,
        site=site,
        encoder=Encoder.named(encoder) if encoder else None,
        columns=parse_mapping(column or ()),
        assume=Assumptions.parse(assume or ()),
        product=product,
        threshold=threshold,
        method=method,
        alpha=alpha,
        seed=seed,
    )
    with progress_bars() as progress:
        report = comparing.compare(request, progress=progress)
    show(report, out, as_json=as_json)
    if fail_on_shift:
        exit_on_shift(report)
