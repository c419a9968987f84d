"""Commands that train an encoder, or a classifier to try the audit with."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shiftaudit.cli.terminal import (
    AssumeOption,
    AttributesOption,
    ColumnOption,
    JsonOption,
    PlanOption,
    note_lost_files,
    notice,
    print_json,
    progress_bars,
    say,
)

if TYPE_CHECKING:
    from shiftaudit.plan import Source
    from shiftaudit.study.training import TrainingSet

app = typer.Typer(help="Train an encoder, or a classifier, on your own images.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(help="The images to train on.")]
Out = Annotated[Path, typer.Option(help="The folder for the trained network.")]
Architecture = Annotated[str, typer.Option(help="A timm name.")]
Weights = Annotated[str, typer.Option(help="Where to start: pretrained, random, or a local checkpoint.")]
Size = Annotated[int, typer.Option(min=16, max=2048, help="The side of the network's input, in pixels.")]
Epochs = Annotated[int, typer.Option(min=1, help="Passes over the images.")]
BatchSize = Annotated[int, typer.Option(min=2, help="Images in each step.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed trains the same network.")]


@app.command()
def encoder(
    folder: Folder,
    out: Out,
    architecture: Architecture = "resnet50",
    weights: Weights = "pretrained",
    size: Size = 224,
    epochs: Epochs = 100,
    batch_size: BatchSize = 64,
    seed: Seed = 0,
    workspace: PlanOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train an encoder for your kind of image, by SimCLR. It needs no labels."""
    from shiftaudit.models import train_encoder
    from shiftaudit.plan import Source

    data, start, device = _load(Source(folder=folder), out, architecture, weights, size, workspace)
    with progress_bars() as progress:
        trained = train_encoder(
            data.images,
            out,
            architecture=architecture,
            pretrained=start,
            epochs=epochs,
            batch_size=batch_size,
            device=device,
            seed=seed,
            progress=progress,
        )
    if as_json:
        counts = {**data.accounting.counts, "images": len(data.images)}
        print_json({"path": trained.path, **counts, "losses": trained.losses})
        return
    say(f"Trained on {len(data.images):,} images. The last epoch's loss was {trained.losses[-1]:.2f}.")
    say(f"Try it with `shiftaudit evaluate --encoder {shlex.quote(str(out))}`.")
    say("To audit with it, name that folder as `weights` under [encoder] in shiftaudit.toml.")


@app.command()
def classifier(
    folder: Folder,
    labels: Annotated[Path, typer.Option(help="A table with a label for each image.")],
    out: Out,
    attributes: AttributesOption = None,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    architecture: Architecture = "resnet50",
    weights: Weights = "pretrained",
    size: Size = 224,
    epochs: Epochs = 10,
    batch_size: BatchSize = 32,
    seed: Seed = 0,
    workspace: PlanOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fine-tune a classifier, to try the audit with no model at hand. It is not for clinical use."""
    from shiftaudit.models import train_classifier
    from shiftaudit.plan import Source

    source = Source(folder=folder, labels=(labels,), attributes=(attributes,) if attributes else ())
    everything, start, device = _load(source, out, architecture, weights, size, workspace, column, assume)
    data, truth = everything.labelled()
    with progress_bars() as progress:
        trained = train_classifier(
            data.images,
            truth,
            data.cases.classes,
            out,
            groups=data.cases.patient,
            architecture=architecture,
            pretrained=start,
            epochs=epochs,
            batch_size=batch_size,
            device=device,
            seed=seed,
            progress=progress,
        )
    held_out = len(trained.held_out)
    if as_json:
        counts = {**data.accounting.counts, "images": len(truth), "held_out": held_out}
        print_json({"path": trained.path, **counts, "auc": trained.auc, "losses": trained.losses})
        return
    say(
        f"Trained on {len(truth) - held_out:,} images. "
        f"The AUC is {trained.auc:.2f} on {held_out:,} images of other patients."
    )
    say(f"Use it with --model {shlex.quote(str(out))}, on other images: its scores on these are optimistic.")


def _load(
    source: "Source",
    out: Path,
    architecture: str,
    weights: str,
    size: int,
    workspace: Path | None,
    column: list[str] | None = None,
    assume: list[str] | None = None,
) -> tuple["TrainingSet", bool | Path, str]:
    """The images, the weights to start from and the device."""
    from shiftaudit import plan
    from shiftaudit.models.training.loop import prepare_folder
    from shiftaudit.results.tables import Assumptions, parse_mapping
    from shiftaudit.store import Workspace
    from shiftaudit.study.training import load_training_set

    settings = Workspace.open(workspace).plan if workspace else plan.Plan()
    settings = settings.assuming(Assumptions.parse(assume or ()))
    start = plan.Encoder.model_validate({"name": architecture, "weights": weights})
    prepare_folder(out)
    with progress_bars() as progress:
        data = load_training_set(
            settings, source, start, size, columns=parse_mapping(column or ()), progress=progress
        )
    note_lost_files(data.accounting)
    for message in (*data.accounting.notices, *(data.cases.notices if source.labels else ())):
        notice(message)
    pretrained = start.weights if isinstance(start.weights, Path) else start.weights == "pretrained"
    return data, pretrained, settings.compute.device
